"""A stream that learns from one batch while it prepares the next, against one that waits for each."""

from pathlib import Path

import numpy as np
import pytest

from talweg.incremental import steps
from talweg.incremental.learner import OnlineLearner
from talweg.io import streaming
from talweg.tabular.stream import model


@pytest.fixture
def rows(monkeypatch):
    """New features and new classes keep coming, in many batches."""
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 333)
    rng = np.random.default_rng(0)
    return [f"{rng.integers(2 + i // 150)} |f a:{rng.normal():.3f} w{rng.integers(i + 1)}\n" for i in range(400)]


@pytest.mark.parametrize(
    ("options", "bad_line", "status"),
    [("", "", 0), ("--checkpoint-every 70", "", 0), ("--threads 1", "", 0), ("", "1 |f a:1x\n", 2)],
)
def test_the_model_has_the_same_bytes(run, rows, monkeypatch, options, bad_line, status):
    Path("t.vw").write_text("".join([*rows[:350], bad_line, *rows[350:]]))
    run(f"stream t.vw --loss logistic {options} -o waited", status=status)
    monkeypatch.setattr(model, "BACKGROUND_ENTRIES", 0)
    run(f"stream t.vw --loss logistic {options} -o overlapped", status=status)
    assert Path("overlapped").read_bytes() == Path("waited").read_bytes()


def test_divergence_is_reported_and_saves_nothing(run, monkeypatch):
    monkeypatch.setattr(model, "BACKGROUND_ENTRIES", 0)
    monkeypatch.setattr(OnlineLearner, "bind", lambda *_: lambda *_: (steps.DIVERGED, 0))
    Path("t.vw").write_text("1 |f a:100\n" * 500)
    assert "diverged" in run("stream t.vw --loss squared -o m", status=2).err
    assert not Path("m").exists()
