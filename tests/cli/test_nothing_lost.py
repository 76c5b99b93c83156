"""No failure costs a good file, and a stream's model is never ahead of its predictions."""

import errno
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import talweg
from talweg.cli import answers
from talweg.io import streaming
from talweg.kernels import passes
from talweg.saving import container
from talweg.tabular.stream import journal

FIT = "fit penguins.csv --target species"
STREAM = "stream t.csv --target y"
GOOD = b"the earlier file"
ROWS = 400


@pytest.fixture(autouse=True)
def files(folder):
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=ROWS).round(3), rng.choice(list("abc"), ROWS)
    pd.DataFrame({"id": range(ROWS), "x": x, "kind": kind, "y": x + rng.normal(size=ROWS)}).to_csv("t.csv", index=False)
    Path("good.talweg").write_bytes(GOOD)


def state(path):
    return {name: array.tolist() for name, array in container.read(path).arrays.items()}


def signal_at_call(monkeypatch, owner, name, call, number):
    function, calls = getattr(owner, name), itertools.count()

    def wrapper(*arguments):
        if next(calls) == call:
            signal.raise_signal(number)
        return function(*arguments)

    monkeypatch.setattr(owner, name, wrapper)


def fill_disk(monkeypatch, room):
    """Let the predictions have so many bytes, and cut the write that passes them."""

    def emit(stream, chunk):
        if stream.write(chunk[: max(room - stream.tell(), 0)]) < len(chunk):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(answers, "emit", emit)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 3), (signal.SIGTERM, 143)])
def test_an_interrupted_fit_is_saved_beside_the_earlier_file(run, monkeypatch, number, status):
    for name in ("good.unfinished.talweg", "good.unfinished-2.talweg"):
        with monkeypatch.context() as patch:
            signal_at_call(patch, passes, "evaluate", 3, number)
            assert f"saved the model as {name}" in run(f"{FIT} -o good.talweg", status=status).err
        assert talweg.load(name).result.status == "interrupted"
    assert Path("good.talweg").read_bytes() == GOOD


def test_a_diverged_fit_is_saved_beside_the_earlier_file(run, monkeypatch):
    too_fast = talweg.optim.GradientDescent(1e3)
    monkeypatch.setattr("talweg.cli.commands.fit.fit_options", lambda flags: options(flags | {"optimizer": too_fast}))
    options = talweg.options.FitOptions.from_keywords
    Path("r.html").write_bytes(GOOD)
    run("fit t.csv --target y -o good.talweg --report r.html", status=3)
    assert Path("r.earlier.html").read_bytes() == GOOD != Path("r.html").read_bytes()
    assert talweg.load("good.unfinished.talweg").result.status == "diverged"
    assert Path("good.talweg").read_bytes() == GOOD


def test_sigterm_leaves_no_draft_of_predictions(run, monkeypatch):
    run(f"{FIT} -o model")
    before = set(os.listdir())
    signal_at_call(monkeypatch, os, "fsync", 0, signal.SIGTERM)
    run("predict model penguins.csv -o good.talweg", status=143)
    assert (set(os.listdir()), Path("good.talweg").read_bytes()) == (before, GOOD)


@pytest.mark.parametrize(
    "command",
    [
        "fit t.html --target y --report t.html",
        "explain t.html --target y --report link.html",
        "compare t.ht* --target y --report t.html",
        "stream --target y --predictions t.html",
        "stream --target y -o link.html",
        "fit - --target y -o t.html",
    ],
)
def test_no_output_may_be_an_input(run, command, monkeypatch):
    content = Path("t.csv").read_bytes()
    Path("t.html").write_bytes(content)
    os.link("t.html", "link.html")
    with open("t.html") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert "would overwrite" in run(command, status=2).err
    assert Path("t.html").read_bytes() == content


def test_predictions_are_not_added_to_the_input(run, monkeypatch):
    with open("t.csv", "a") as redirected, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", redirected)
        assert "a file that this command reads" in run(f"{STREAM} --predictions -", status=2).err


@pytest.mark.parametrize("ending", ["bad line", "signal"])
@pytest.mark.parametrize("checkpoints", [False, True])
def test_an_unfinished_stream_costs_no_earlier_file(run, monkeypatch, ending, checkpoints):
    Path("p.csv").write_bytes(GOOD)
    if ending == "signal":
        monkeypatch.setattr(streaming, "CHUNK_BYTES", 1000)
        signal_at_call(monkeypatch, answers, "emit", 4, signal.SIGTERM)
    else:
        Path("t.csv").write_text(Path("t.csv").read_text() + "1,2\n")
    command = f"{STREAM} -o good.talweg --predictions p.csv" + " --checkpoint-every 20" * checkpoints
    err = run(command, status=143 if ending == "signal" else 2).err
    earlier, new = ("good.earlier.talweg", "good.talweg") if checkpoints else ("good.talweg", "good.unfinished.talweg")
    assert Path(earlier).read_bytes() == Path("p.earlier.csv").read_bytes() == GOOD
    assert talweg.load(new).rows_read == len(pd.read_csv("p.csv")) > 0
    assert all(name in err for name in (earlier, new, "p.earlier.csv"))


def test_a_finished_stream_replaces_its_outputs_and_leaves_nothing_else(run):
    Path("p.csv").write_bytes(GOOD)
    Path("p.csv").chmod(0o600)
    before = set(os.listdir())
    run(f"{STREAM} -o good.talweg --predictions p.csv --checkpoint-every 100")
    assert set(os.listdir()) == before
    assert talweg.load("good.talweg").rows_read == len(pd.read_csv("p.csv")) == ROWS
    assert os.name == "nt" or Path("p.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("room", [0, 20, 700, 5000, 8000])
@pytest.mark.parametrize("options", ["", "--delay 9 --checkpoint-every 70"])
@pytest.mark.parametrize("size", [900, streaming.CHUNK_BYTES])
def test_after_a_full_disk_a_resume_misses_no_row_and_repeats_none(run, monkeypatch, room, options, size):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", size)
    monkeypatch.setattr(journal, "MIN_JOURNAL_BYTES", 3 * journal.BATCH_OVERHEAD_BYTES)
    command = f"{STREAM} {options} --keep id"
    run(f"{command} -o whole --predictions whole.csv")
    with monkeypatch.context() as patch:
        fill_disk(patch, room)
        assert "p.csv: No space" in run(f"{command} -o part --predictions p.csv", status=2).err
    first = Path("p.csv").read_text().splitlines()[1:]
    assert talweg.load("part").rows_read == len(first)
    run(f"{command} --resume part -o part --predictions p.csv")
    assert first + Path("p.csv").read_text().splitlines()[1:] == Path("whole.csv").read_text().splitlines()[1:]
    assert state("part") == state("whole")
    assert not first or Path("p.earlier.csv").read_text().splitlines()[1:] == first


def test_no_checkpoint_passes_predictions_that_did_not_reach_the_disk(run, monkeypatch):
    fsync, calls = os.fsync, itertools.count()

    def failing(descriptor):
        if os.path.samestat(os.fstat(descriptor), os.stat("p.csv")) and next(calls) >= 2:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)
    run(f"{STREAM} -o model --predictions p.csv --checkpoint-every 50", status=2)
    assert talweg.load("model").rows_read == 100


def test_a_wrong_column_to_keep_leaves_the_model_at_the_start(run):
    run(f"{STREAM} -o model --predictions p.csv --keep absent", status=2)
    run("stream t.csv --resume model -o model --predictions p.csv")
    assert len(pd.read_csv("p.csv")) == ROWS


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        f"{FIT} -o saved",
        "show model",
        "evaluate model penguins.csv",
        "predict model penguins.csv",
        "explain penguins.csv --target species --report saved.html",
        f"{STREAM} -o saved",
        f"{STREAM} --predictions -",
    ],
)
@pytest.mark.parametrize("closed", ["by the reader", "from the start"])
def test_a_closed_standard_output_is_a_quiet_exit(run, capsys, monkeypatch, command, closed):
    run(f"{FIT} -o model")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe if closed == "by the reader" else None)
        assert "error" not in run(command, status=0 if command == "--help" else 141).err
        sys.stdout.close()  # raises if anything is left that Python would fail to flush on exit
    assert "saved" not in command or list(Path().glob("saved*"))


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_a_process_with_no_standard_streams_does_not_pass_rows_that_nobody_got():
    command = f'"$0" -m talweg {STREAM} -o model --predictions - <&- >&- 2>&-'
    assert subprocess.run(["sh", "-c", command, sys.executable]).returncode == 141
    assert talweg.load("model").rows_read == 0
