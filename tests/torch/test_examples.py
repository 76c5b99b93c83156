"""The two examples run, cut short, and show what the manual says that they show."""

import math
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest


@pytest.fixture
def example(monkeypatch):
    def run(name, *options):
        path = str(Path(__file__).parents[2] / "examples" / f"{name}.py")
        monkeypatch.setattr("sys.argv", [path, *options])
        return runpy.run_path(path, run_name="__main__")

    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().draw_without_rendering())
    yield run
    plt.close("all")


def test_the_rules_learn_the_digits(example):
    runs = example("digits_network", "--epochs=4")["runs"]
    assert len(runs) == 12
    erratic, _ = runs.pop("Newton rate")  # it is meant for full batches, and on these rounding decides how far it gets
    assert all(map(math.isfinite, erratic))
    for name, (losses, accuracy) in runs.items():
        assert losses[-1] < 0.6 * losses[0] and accuracy > 0.7, name


def test_skip_connections_widen_the_valley(example):
    found = example("skip_connections", "--depth=8", "--steps=100", "--points=5")["found"]
    (plain, plain_sharpness), (skipping, skipping_sharpness) = found.values()
    assert plain.loss.argmin() == skipping.loss.argmin() == 12
    assert skipping.loss[1:4, 1:4].mean() < plain.loss[1:4, 1:4].mean()
    assert skipping_sharpness.value < plain_sharpness.value
