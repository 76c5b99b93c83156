"""Each example runs, and shows what the gallery says that it shows."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

GALLERY = Path(__file__).parents[2] / "docs" / "gallery"
DRAW = SimpleNamespace(**runpy.run_path(str(GALLERY / "draw.py")))


def example(name):
    variables, figure = DRAW.run(name)
    figure.draw_without_rendering()
    assert any(ax.get_xlabel() for ax in figure.axes)
    return SimpleNamespace(**variables)


def test_each_example_in_the_gallery_has_a_small_picture_and_a_test():
    assert len(DRAW.shown()) >= 11
    for name in DRAW.shown():
        assert (GALLERY / f"{name}.png").stat().st_size < 60_000
        assert f"test_{name}" in globals()


def test_step_sizes():
    short, safe, best, long = (run.fun_path for run in example("step_sizes").runs.values())
    assert best[-1] < safe[-1] < short[-1] < short[0] < long[-1]


def test_narrow_valley():
    plain, ball, nesterov = example("narrow_valley").runs
    assert 100 * ball.fun < nesterov.fun < plain.fun / 100
    assert ball.fun_path.max() > ball.fun_path[0]


def test_heavy_ball_cycle():
    found = example("heavy_ball_cycle")
    assert sorted(found.ball.path[-3:, 0]) == pytest.approx([-1.8024, 0.6465, 2.1159], abs=1e-4)
    assert found.nesterov.success
    assert not found.ball.success


def test_noise_floor():
    found = example("noise_floor")
    batch, mini, single, averaged = (np.array(fit.result_.trace)[:, 3] - found.optimum for fit in found.fits)
    assert single[1] < batch[1]
    assert 10 * max(batch[-1], averaged[-1]) < mini[30:].mean() < single[30:].mean() / 10
    assert single[10:30].mean() < 2 * single[30:].mean()


def test_robbins_monro():
    constant, timid, best, averaged = (each[-1] * len(each) for each in example("robbins_monro").errors.values())
    assert [best, averaged] == pytest.approx([1, 1], abs=0.35)
    assert min(constant, timid) > 50


def test_warm_restart():
    decay, restarts = example("warm_restart").runs.values()
    assert [decay.x[0], restarts.x[0]] == pytest.approx([1.95, 0], abs=0.1)


def test_rare_features():
    found = example("rare_features")
    slow, noisy, adagrad = (abs(fit.coef_ - found.best.coef_) for fit in found.fits)
    assert 5 * adagrad[100:].mean() < slow[100:].mean()
    assert 3 * adagrad[:100].mean() < noisy[:100].mean()


def test_lms_tracking():
    constant, falling = example("lms_tracking").errors.values()
    assert falling[50:100].mean() < constant[50:100].mean()
    assert constant[110:].mean() < 0.013 < 0.1 < falling[110:].mean()


def test_echo_canceller():
    found = example("echo_canceller")
    assert found.cleaned[-8000:].std() < 0.02 * found.heard[-8000:].std()


def test_weighted_majority():
    history = example("weighted_majority").history
    assert history.probabilities[-1, 0] > 0.95
    assert (history.regret <= history.bound).all()


def test_zero_sum_game():
    game = example("zero_sum_game")
    assert game.lower.max() - 1e-9 <= game.exact.fun <= game.upper.min() + 1e-9
    assert game.upper[-1] - game.lower[-1] == pytest.approx((game.row.regret + game.column.regret) / game.ROUNDS)
    assert game.upper[-1] - game.lower[-1] <= (game.row.bound + game.column.bound) / game.ROUNDS < 0.1
