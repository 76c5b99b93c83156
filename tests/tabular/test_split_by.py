"""Holding rows out, and making folds, by a column."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.linear_model import Ridge

import talweg
from talweg import InputError
from talweg.cli import main
from talweg.tabular.features.holdout import RandomFold

ROWS = 3000
X, NOISE = np.random.default_rng(0).normal(size=(2, ROWS))
DAYS = [datetime.date(2023, 1, 1) + datetime.timedelta(i // 10) for i in range(ROWS)]


def part(table, keep):
    return {name: np.asarray(column)[keep] for name, column in table.items()}


@pytest.mark.parametrize("kind", ["linear", "additive"])
@pytest.mark.parametrize(
    ("column", "options"),
    [
        (np.arange(ROWS), {"holdout_from": 2000}),
        (np.arange(ROWS) - 1999.5, {"holdout_from": "0"}),
        (DAYS, {"holdout_from": DAYS[2000]}),
        ([f"{day:%d/%m/%Y}" for day in DAYS], {"holdout_from": str(DAYS[2000])}),
        ([f"{day:%Y%m%d}" for day in DAYS], {"holdout_from": f"{DAYS[2000]:%Y%m%d}", "date_format": "%Y%m%d"}),
        (np.where(np.arange(ROWS) < 2000, "train", "test"), {"holdout_value": "test"}),
        (np.arange(ROWS) // 500 * 1.0, {"holdout_value": [4, "5"]}),
    ],
)
def test_a_given_split_is_a_fit_on_one_part_and_a_test_on_the_other(column, options, kind):
    table, early = {"x": X, "y": X + NOISE}, np.arange(ROWS) < 2000
    model = talweg.fit(table | {"s": column}, "y", model=kind, split_by="s", **options)
    by_hand = talweg.fit(part(table, early), "y", model=kind)
    assert list(model.terms) == ["x"]
    assert model.predict(table) == pytest.approx(by_hand.predict(table), abs=1e-6)
    assert model.holdout == pytest.approx(by_hand.evaluate(part(table, ~early)))
    assert "The rows held out are those in which 's' is" in " ".join(model.summary().split())


@pytest.mark.parametrize("seed", range(3))
def test_a_group_is_never_divided(seed):
    group = np.random.default_rng(1).permutation(ROWS) % 300
    table = {"id": [f"c{each}" for each in group], "twin": [f"t{each}" for each in group], "y": X}
    model = talweg.fit(table, "y", split_by="id", holdout=0.25, seed=seed)
    learned = model.encoding["twin"].width
    assert (model.training.rows, model.holdout["rows"]) == (10 * learned, 10 * (300 - learned))
    assert 50 < 300 - learned < 100


@pytest.mark.parametrize("options", [{}, {"memory": "1MB"}, {"cluster": "local", "n_jobs": 2}])
def test_a_column_of_folds_gives_the_losses_of_independent_refits(options, tmp_path):
    random = np.random.default_rng(2)
    fold, columns = random.integers(4, size=12_000), random.normal(size=(12_000, 3))
    y = columns @ [1, 0.1, 0] + fold * columns[:, 1] + random.normal(size=12_000)
    pyarrow.csv.write_csv(pa.table(dict(zip("abc", columns.T, strict=True)) | {"k": fold, "y": y}), tmp_path / "d.csv")
    search = talweg.fit(tmp_path / "d.csv", "y", alpha="auto", split_by="k", **options).result.search
    columns, y = columns / columns.std(axis=0), y / y.std()
    misses = [
        Ridge(search.alpha * (fold != k).sum()).fit(columns[fold != k], y[fold != k]).predict(columns[fold == k])
        - y[fold == k]
        for k in range(4)
    ]
    assert search.folds == 4
    assert search.losses[search.alphas.index(search.alpha)] == pytest.approx(
        np.mean(np.concatenate(misses) ** 2) / 2, rel=2e-3
    )


def test_random_folds_have_every_row_and_every_copy_once():
    rows, counts = np.arange(3, 4003), np.random.default_rng(0).integers(1, 50, 4000).astype(float)
    copies = np.array([RandomFold(fold, 1).copies_held_out(rows, counts) for fold in range(5)])
    assert (copies.sum(axis=0) == counts).all()
    assert copies.sum(axis=1) / counts.sum() == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout_from": 3}, "needs a column to look in"),
        ({"split_by": "s", "holdout": 0.2, "holdout_value": 1}, "not both"),
        ({"split_by": "absent"}, "has no column 'absent'"),
        ({"split_by": "y"}, "is the target"),
        ({"split_by": "s", "log": "s"}, "not among the features"),
        ({"split_by": "s", "model": "additive", "increasing": "s"}, "not among the features"),
        ({"split_by": "same"}, "needs two values or more"),
        ({"split_by": "s", "holdout_from": "soon"}, "takes a number or a date"),
        ({"split_by": "s", "holdout_from": 99}, "leaves no row to test on"),
        ({"split_by": "s", "holdout_from": -1}, "leaves no row to fit"),
        ({"split_by": "s", "holdout_value": "Test"}, "with 'Test', leaves no row to test on"),
        ({"split_by": "s", "holdout_from": "2024-01-01"}, "is not a date"),
        ({"split_by": "gaps", "holdout_from": 2}, "row 3, column 'gaps': the cell is missing"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(options, message):
    table = {"x": X[:4], "s": [1, 2, 3, 4], "same": [1] * 4, "gaps": [1, 2, None, 4], "y": NOISE[:4]}
    with pytest.raises(InputError, match=message):
        talweg.fit(table, "y", **options)


def test_the_command_splits_by_a_column_that_predictions_do_not_need(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(pa.table({"x": X, "day": DAYS, "y": X + NOISE}), "d.csv")
    assert main(f"fit d.csv --target y --split-by day --holdout-from {DAYS[2500]} -o m".split()) == 0
    model = talweg.load("m")
    assert (model.holdout["rows"], model.training.split_by) == (500, "day")
    assert model.predict({"x": [1.0]}) == pytest.approx(1, abs=0.1)
