import errno
import io
import tempfile
import tracemalloc

import numpy as np
import pytest

import talweg
from talweg.blocks.disk import DiskRows
from talweg.blocks.pieces import RowChunk
from talweg.glm.result import Progress
from talweg.io.sparse.keys import KeyTable
from talweg.tabular.features import hashed
from talweg.tabular.fit import linear, tame_rows

UP = {"target": "up", "ignore": "y,kind"}
AMOUNT = {"target": "y", "ignore": "up,kind"}
KIND = {"target": "kind", "ignore": "up,y"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("d.csv", UP | {"weight": "w", "class_weight": "balanced", "bins": "b", "interact": "a:town"}),
        ("d.csv", AMOUNT | {"alpha": 0, "offset": "d"}),
        ("d.parquet", AMOUNT | {"alpha": 0.01, "l1_ratio": 1}),
        ("d.parquet", AMOUNT | {"loss": "quantile"}),
        ("d.parquet", KIND | {"loss": "logistic"}),
        ("d.parquet", KIND | {"loss": "squared_hinge"}),
        ("d.parquet", UP | {"optimizer": "saga", "alpha": 0.001}),
        ("d.vw", {"interact": "n:t"}),
        ("d.svm", {}),
    ],
)
def test_rows_on_disk_give_the_optimum_of_rows_in_memory(files, agree, name, options):
    model, expected = (talweg.fit(files / name, memory=memory, **options) for memory in ("4MB", None))
    assert (model.training.held, expected.training.held) == ("from a temporary file", "in memory")
    agree(model.result, expected.result)
    assert model.coefficients.keys() == expected.coefficients.keys()


@pytest.mark.parametrize("seed", range(3))
def test_sgd_is_not_misled_by_rows_sorted_by_label(files, seed):
    options = UP | {"optimizer": "sgd", "tol": 0, "max_epochs": 10, "seed": seed}
    best = talweg.fit(files / "d.parquet", **UP).result.objective
    assert talweg.fit(files / "d.parquet", memory="4MB", **options).result.objective < 1.05 * best


def test_the_solver_holds_neither_the_rows_nor_their_state(files, monkeypatch):
    solve, peaks = tame_rows.fit_rows, []

    def measured(*arguments, **options):
        solve(*arguments, **options)  # compiling takes memory too
        tracemalloc.start()
        solution = solve(*arguments, **options)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return solution

    monkeypatch.setattr(tame_rows, "fit_rows", measured)
    talweg.fit(files / "d.parquet", memory="2MB", loss="logistic", **KIND)
    assert peaks[0] < 2e6 < 30_000 * 3 * 4 * 8


def test_a_workspace_keeps_every_kind_of_change():
    pieces = [RowChunk(np.ones((5000, 2)), np.zeros(5000), np.ones(5000), None)] * 3
    rows = DiskRows(pieces, 1, 1e6, on_disk=True, threads=2)

    def start(block):
        block.workspace.scores += block.first
        block.workspace.sample = block.every[::2], np.ones((4, 2))[::2]

    def change(block):
        workspace = block.workspace
        workspace.sample[1][:] = 7
        workspace.scores, workspace.leverage = workspace.slopes, workspace.scores[:10]

    def move(block):
        block.workspace.importance = block.workspace.leverage
        block.workspace.discard("leverage")
        assert not hasattr(block.workspace, "leverage")

    def found(block):
        fields = {name: getattr(block.workspace, name, None) for name in ("scores", "sample", "leverage", "importance")}
        return {name: np.sum(value[-1]) for name, value in fields.items() if value is not None}

    for name in "scores", "slopes":
        rows.allocate(name, 1)
    for step in start, change, move:
        rows.each(step)
    assert rows.each(found) == [{"scores": 0, "sample": 28, "importance": first} for first in (0, 5000, 10_000)]
    assert rows.total(lambda block: block.weight.sum()) == pytest.approx(1)
    rows.close()


@pytest.fixture
def caches(monkeypatch):
    made, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: made.append(make(**options)) or made[-1])
    return made


@pytest.mark.parametrize("ending", ["success", "error", "interrupt"])
def test_the_cache_goes_away(files, caches, monkeypatch, ending):
    def interrupt(state: Progress):
        raise KeyboardInterrupt

    if ending == "error":
        with pytest.raises(talweg.InputError, match="zero or more"):
            talweg.fit(files / "d.csv", memory="2MB", loss="poisson", **AMOUNT)
    elif ending == "interrupt":
        monkeypatch.setattr(linear, "show_progress", interrupt)
        with pytest.warns(talweg.ConvergenceWarning, match="Interrupted"):
            talweg.fit(files / "d.csv", memory="2MB", **AMOUNT)
    else:
        talweg.fit(files / "d.csv", memory="2MB", **AMOUNT)
    assert caches
    assert all(cache.closed for cache in caches)


def test_a_full_disk_says_where_the_cache_is(files, monkeypatch):
    class Full(io.BytesIO):
        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: Full())
    with pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        talweg.fit(files / "d.csv", memory="2MB", **AMOUNT)


def test_the_words_of_a_text_count_against_the_memory(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "notes.csv"
    notes = (" ".join(rng.choice(list("abcdefghijklmnop"), 60)) for _ in range(4000))
    path.write_text("y,note\n" + "".join(f"{i % 2},{note}\n" for i, note in enumerate(notes)))
    assert talweg.fit(path, "y", text="note", memory="4MB").training.held == "from a temporary file"


@pytest.mark.parametrize(
    ("line", "options"),
    [("{} |a {} |b {}\n", {"interact": "a:b"}), ("{},{},{}\n", {"target": "c1", "text": "c2,c3", "interact": "c2:c3"})],
)
def test_products_are_found_a_few_rows_at_a_time(tmp_path, monkeypatch, line, options):
    rng, path, sizes = np.random.default_rng(0), tmp_path / "rows", []
    words = (" ".join(rng.choice(list("abcdefgh"), 5)) for _ in range(800))
    path.write_text("".join(line.format(i % 2, next(words), next(words)) for i in range(400)))
    expected, add = talweg.fit(path, **options), KeyTable.add
    monkeypatch.setattr(hashed, "PRODUCTS_AT_ONCE", 1000)
    monkeypatch.setattr(KeyTable, "add", lambda self, keys: sizes.append(len(keys)) or add(self, keys))
    assert talweg.fit(path, **options).coefficients == expected.coefficients
    assert max(sizes) < 400 * 5 * 5
