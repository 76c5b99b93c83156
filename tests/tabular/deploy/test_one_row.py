"""`predict_one` on values of every type, on hashed columns and on sparse text. test_engines.py has the other terms."""

import pickle
from collections import defaultdict
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deployed_models import ODD, OPTIONS, fitted, hard_rows

import talweg
from talweg.tabular.model.predicting import Predictor

RELEASED = Path(__file__).parents[2] / "released" / "format1"
ROWS = [dict(zip(hard_rows(), cells, strict=True)) for cells in zip(*hard_rows().values(), strict=True)]
VALUES = [
    *(None, float("nan"), np.nan, pd.NA, pd.NaT, "", " ", "NA", "-999", -999, "word", b"3", [3], True, np.True_),
    *(3, 3.0, 3.5, -0.0, 1e-7, 1e15, 2**70, 1e200, float("inf"), np.int32(3), np.float32(40.1), np.float64(3)),
    *("3", " 3 ", "3.000", "3,5", "1e1", "nan", "$3", "3%", np.str_("3"), Decimal("3.00"), "TRUE", "\ud800"),
    *(date(2020, 3, 1), pd.Timestamp("2020-03-01 14:00", tz="Asia/Tokyo"), np.datetime64("2020-03-01T05")),
    *("2020-03-01", "2020/03/01 14:30", "1 March 2020", "13/03/2020", "01/03/2020", datetime(9999, 12, 31)),
]


def outcome(call, *arguments):
    try:
        return pytest.approx(np.asarray(call(*arguments)).item(), rel=1e-11)
    except talweg.InputError as error:
        return str(error)


def assert_as_predict(model, row):
    expected = outcome(model.predict, {name: [cell] for name, cell in row.items()})
    found = outcome(model.predict_one, row)
    assert getattr(found, "expected", found) == expected, row


@pytest.mark.parametrize("column", ["age", "income", "grade", "member", ODD, "opened", "years"])
def test_any_value_gets_the_answer_or_the_error_of_predict(column):
    for value in VALUES:
        assert_as_predict(fitted("tariff"), ROWS[100] | {column: value})


def test_spellings_that_the_model_remembers(write):
    lines = [f"{i},5;{i}.200;{i + 9}/02/2024;{i % 3}" for i in range(1, 19)]
    model = talweg.fit(write("\n".join(["a;b;day;y", *lines])), "y")
    for a in ("1,5", "1.5", 1.5, "1.200"):
        for b in ("1.200", "1200", 1200):
            for day in ("03/02/2024", "02/13/2024", "2024-02-03"):
                assert_as_predict(model, {"a": a, "b": b, "day": day})


@pytest.mark.parametrize(
    "options", [{}, {"interact": "code:x", "hash_bits": 32}, {"interact": "note:x", "hash_bits": 5}]
)
def test_hashed_words_and_categories(options):
    random = np.random.default_rng(0)
    words = ["red", "Blue", "CAFÉ", "cafe\u0301,", "x2", "ﬁn", "中文", "it's", "-", "NA"]
    notes = [" ".join(random.choice(words, random.integers(5))) for _ in range(300)]
    data = {"note": notes, "code": [f"{i % 40}.0" for i in range(300)], "x": random.normal(size=300)}
    options = {"text": "note", "categorical": "code", "max_categories": 5, "na": "red", **options}
    model = talweg.fit(data | {"y": random.normal(size=300)}, "y", **options)
    for note, code in zip([*notes[:50], None, 3.5, "new words"], [*VALUES, *range(50)], strict=False):
        assert_as_predict(model, {"note": note, "code": code, "x": 0.5})


@pytest.mark.parametrize("name", OPTIONS)
def test_usual_values_need_no_table(name, monkeypatch):
    model = fitted(name)
    monkeypatch.delattr(Predictor, "open")
    assert len([model.predict_one(row) for row in ROWS]) == len(ROWS)


def test_rows_of_other_shapes():
    model, row = fitted("tariff"), ROWS[100]
    expected = pytest.approx(model.predict_one(row))
    assert model.predict_one(pd.Series(row)) == expected
    assert model.predict_one({name.upper(): cell for name, cell in row.items()} | {"other": object()}) == expected
    rest = {name: cell for name, cell in row.items() if name != "years"}
    assert model.predict_one(rest, per_exposure=True) * row["years"] == expected
    for wrong, message in ((rest, "no column 'years'"), (defaultdict(float, rest), "no column"), ([1], "is a dict")):
        with pytest.raises(talweg.InputError, match=message):
            model.predict_one(wrong)
    with pytest.raises(talweg.InputError):
        model.predict_one({})
    with pytest.raises(talweg.InputError, match="only logistic loss"):
        model.predict_proba_one(row)
    assert pickle.loads(pickle.dumps(model)).predict_one(row) == expected


def test_the_model_of_a_stream():
    model, rows = talweg.load(RELEASED / "stream.talweg"), pd.read_csv(RELEASED / "rows.csv")
    found = model.predict_proba_one(rows.iloc[0].to_dict())
    assert list(found.values()) == pytest.approx(model.predict_proba(rows)[0])


def as_dict(line, kind):
    if kind == "svm":
        return {int(index): float(value) for index, value in (word.split(":") for word in line.split()[1:])}
    size, words = (part.split()[1:] for part in line.split("|")[1:])
    return {"n": {"size": float(size[0].removeprefix("size:"))}, "t": words}


@pytest.mark.parametrize(("name", "kind"), [("libsvm", "svm"), ("vowpal", "vw"), ("stream-vowpal", "vw")])
def test_sparse_rows_in_memory_are_those_of_the_file(name, kind):
    model, path = talweg.load(RELEASED / f"{name}.talweg"), RELEASED / f"rows.{kind}"
    lines = path.read_text(encoding="utf-8").splitlines()
    whole = model.predict_proba if model.classes else model.predict
    for rows in (lines, [line.partition(" ")[2] for line in lines], [as_dict(line, kind) for line in lines]):
        np.testing.assert_allclose(whole(rows), whole(path))
        assert [model.predict_one(row) for row in rows] == pytest.approx(model.predict(path).tolist())
        if model.classes:
            np.testing.assert_allclose([list(model.predict_proba_one(row).values()) for row in rows], whole(path))
    assert model.evaluate(lines) == model.evaluate(path)
    assert len(whole([lines[0], "", {}, "# nothing"])) == 4
    with pytest.raises(talweg.InputError, match="no rows with a target"):
        model.evaluate([as_dict(lines[0], kind)])


def test_a_base_and_the_default_namespace(write):
    model = talweg.fit(write("1 1 0.5 | a b:2\n3 1 1 |n c\n0 | a\n5 |n c d\n", "rows.vw"))
    assert model.predict_one("0 1 2 | a") == pytest.approx(model.predict_one({"a": 1}) + 2)
    assert model.predict_one({"b": 2, "n": ["c", "d"]}) == pytest.approx(model.predict(["| b:2 |n c d"])[0])


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("libsvm", "1:2\n3:4", "one line"),
        ("libsvm", "1:x", "line 1"),
        ("libsvm", {"age": 1}, "is no index"),
        ("libsvm", {1: float("nan")}, "line 1"),
        ("vowpal", {"t": ["red |n size:9"]}, "no space and no bar"),
        ("vowpal", {"t": "red"}, "must be a number"),
        ("vowpal", 3, "a line of text or a dict"),
    ],
)
def test_bad_sparse_rows(name, row, message):
    with pytest.raises(talweg.InputError, match=message):
        talweg.load(RELEASED / f"{name}.talweg").predict_one(row)
