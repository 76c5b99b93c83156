"""`n_jobs` bounds every pool of threads while a table is fitted, and leaves each as it was."""

import numpy as np
import pyarrow as pa
import pytest

import talweg
from talweg import InputError
from talweg.blocks import threads
from talweg.cli import main
from talweg.options import FitOptions
from talweg.tabular.fit.preparing import with_prepared_table
from talweg.tabular.fit.thread_limit import ArrowLimit


def pools():
    return pa.cpu_count(), pa.io_thread_count(), threads.thread_count(-1)


@pytest.mark.parametrize("options", [{}, {"memory": "1MB"}], ids=str)
@pytest.mark.parametrize("name", ["rows.csv", "rows.svm"])
def test_one_job_starts_no_thread(write, monkeypatch, name, options):
    X = np.random.default_rng(0).normal(size=(60_000, 3))
    header, line = ("y,a,b\n", "{},{},{}\n") if name.endswith("csv") else ("", "{} 1:{} 2:{}\n")
    path, target = write(header + "".join(line.format(*row) for row in X), name), "y" if header else None
    submitted, submit = [], threads._pool.submit
    monkeypatch.setattr(threads._pool, "submit", lambda *call: submitted.append(call) or submit(*call))
    alone = talweg.fit(path, target, n_jobs=1, **options)
    assert not submitted
    assert talweg.fit(path, target, n_jobs=3, **options).coefficients == pytest.approx(alone.coefficients, abs=1e-6)
    assert submitted


def test_the_pools_are_limited_and_restored(penguins):
    before = pools()
    options = FitOptions.from_keywords({"target": "species", "n_jobs": 1})
    assert with_prepared_table(lambda prepared: (*pools(), prepared.settings.n_jobs), penguins, options) == (1, 1, 1, 1)
    with pytest.raises(InputError):
        talweg.fit(penguins, "absent", n_jobs=1)
    assert pools() == before


def test_fits_that_overlap_restore_arrow_in_any_order():
    before = pools()
    limit = ArrowLimit()
    limit.enter(2)
    limit.enter(1)
    limit.leave(2)
    assert pools()[:2] == (1, 1)
    limit.leave(1)
    assert pools()[:2] == before[:2]


@pytest.mark.parametrize("command", ["fit", "explain", "compare"])
def test_the_commands_call_it_threads(penguins, capsys, command):
    assert main([command, str(penguins), "--target", "species", "--threads", "0"]) == 2
    assert "--threads must not be 0" in capsys.readouterr().err
