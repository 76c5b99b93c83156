"""Fits and predictions from codes, against the same ones from every entry written out."""

import numpy as np
import pandas as pd
import pytest

import talweg
from talweg.io import delimited
from talweg.tabular.features import coding, hours
from talweg.tabular.model import scoring
from talweg.tabular.store import dictionary, joining

ROWS = 3000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "few": rng.choice([1.5, 2, 40, np.nan], ROWS),
            "many": np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(size=ROWS)),
            "spreads": np.where(np.arange(ROWS) < ROWS / 2, 1.0, rng.integers(1, 900, ROWS)),
            "city": rng.choice(["Oslo", " Oslo", "Lima", "NA", "Pune"], ROWS),
            "zip": rng.integers(40, size=ROWS),
            "day": rng.choice(pd.date_range("2020-01-01", periods=60, freq="17D").strftime("%Y-%m-%d"), ROWS),
            "note": rng.choice(["red fox", "slow dog", "red dog"], ROWS),
            "w": rng.integers(3, size=ROWS),
        }
    )
    frame.loc[frame.w == 0, "city"] = "only where there is no weight"
    return frame.assign(y=frame.few.fillna(0) / 20 + (frame.city == "Lima") + rng.normal(size=ROWS))


def use_codes(monkeypatch):
    """Treat a small table as a large one is treated."""
    monkeypatch.setattr(delimited.DelimitedTable, "_block_bytes", 2**13)
    monkeypatch.setattr(joining, "JOINED_BYTES", 2**16)
    monkeypatch.setattr(dictionary, "MAX_NUMBERS", 200)
    monkeypatch.setattr(dictionary, "BATCH_VALUES", 16)
    for module in (coding, scoring):
        monkeypatch.setattr(module, "MIN_CODED_ROWS", 1)


def saved(frame, folder, form):
    path = folder / f"table.{form}"
    if form == "csv":
        frame.to_csv(path, index=False)
    elif form == "parquet":
        frame.to_parquet(path)
    elif form == "jsonl":
        frame.to_json(path, orient="records", lines=True, double_precision=15)
    return frame if form == "frame" else path


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("csv", {"alpha": 0}),
        ("csv", {"memory": "1MB", "holdout": 0.2}),
        ("csv", {"text": "note", "interact": ["city:many", "few:zip"], "bins": {"many": 4}, "log": "few"}),
        ("csv", {"max_categories": 10}),
        ("csv", {"max_categories": 3, "memory": "1MB"}),
        ("parquet", {}),
        ("jsonl", {}),
        ("frame", {"holdout": 0.2}),
    ],
)
def test_codes_give_the_same_model(frame, tmp_path, monkeypatch, form, options):
    data = saved(frame, tmp_path, form)
    options = options | {"weight": "w", "categorical": "zip"}
    with monkeypatch.context() as patch:
        patch.setattr(dictionary, "_can_be_hashed", lambda kind: False)
        plain = talweg.fit(data, "y", **options)
    predictions = plain.predict(data)
    use_codes(monkeypatch)
    coded = talweg.fit(data, "y", **options)
    assert list(coded.coefficients) == list(plain.coefficients)
    assert coded.coefficients == pytest.approx(plain.coefficients, rel=1e-5, abs=1e-6)
    assert coded.training.remarks == plain.training.remarks
    assert coded.holdout == pytest.approx(plain.holdout)
    assert plain.predict(data) == pytest.approx(predictions, abs=1e-12)


@pytest.mark.parametrize(
    ("column", "cell", "options"),
    [("few", "oops", {}), ("many", "oops", {}), ("day", "2020-13-45", {}), ("few", -1, {"log": "few"}), ("w", -1, {})],
)
def test_an_error_names_the_first_row_with_the_value(frame, tmp_path, monkeypatch, column, cell, options):
    use_codes(monkeypatch)
    bad = frame.assign(w=1).astype({column: object})
    bad.loc[[2499, 2800], column] = cell
    path = saved(bad, tmp_path, "csv")
    model = talweg.fit(frame, "y", weight="w", **options)
    for call in (lambda: talweg.fit(path, "y", weight="w", **options), lambda: model.evaluate(path)):
        with pytest.raises(talweg.InputError) as caught:
            call()
        assert (caught.value.line, caught.value.column) == (2500, column)


def test_notes_count_rows_and_not_values(frame, tmp_path, monkeypatch, caplog):
    model = talweg.fit(frame, "y", weight="w")
    use_codes(monkeypatch)
    model.predict(saved(frame, tmp_path, "csv"))
    assert f"{(frame.w == 0).sum():,} rows had a category that training did not see" in caplog.text


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_dates_and_categories_that_outgrow_their_dictionaries_give_the_same_model(frame, monkeypatch, alpha):
    rng = np.random.default_rng(1)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=ROWS), "s")
    table = frame[["city", "y"]].assign(when=when.where(frame.few.notna()), shop=[f"s{i % 70}" for i in range(ROWS)])
    table["user"] = [f"u{i}" for i in rng.integers(200, size=ROWS)]
    options = {"alpha": alpha, "max_categories": 100 if alpha else 1000}
    plain = talweg.fit(table, "y", **options)
    use_codes(monkeypatch)
    monkeypatch.setattr(dictionary, "MAX_CATEGORIES", 10)
    assert talweg.fit(table, "y", **options).coefficients == pytest.approx(plain.coefficients, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("trained", ["", "Z", "+05:30", "Australia/Lord_Howe"])
def test_times_cut_to_their_hours_have_the_same_parts(monkeypatch, trained):
    rng = np.random.default_rng(2)
    when = pd.Series(pd.Timestamp("1969-01-01") + pd.to_timedelta(rng.integers(10**18, size=ROWS)))
    when[:2] = pd.NaT, pd.Timestamp("1969-12-31 23:59:59.9")

    def written(zone, unit="ms"):
        if "/" in zone:
            return when.dt.tz_localize("UTC").dt.tz_convert(zone)
        return pd.Series(np.datetime_as_string(when.to_numpy(), unit)).where(when.notna()) + zone

    forms = [when, when.fillna(pd.Timestamp.min), written("", "s"), written("", "m"), written("+01:00", "ns")]
    forms += map(written, ("Z", "+05:30", "-00:20", "Asia/Kathmandu"))
    table = pd.DataFrame({"when": written(trained), "y": rng.normal(size=ROWS)})

    def results():
        model = talweg.fit(table, "y")
        return np.concatenate([model.predict(table.assign(when=each)) for each in forms])

    cut = results()
    monkeypatch.setattr(hours, "MIN_CELLS", np.inf)
    assert cut == pytest.approx(results(), abs=1e-9)


@pytest.mark.parametrize("cell", ["2021-02-30 10:15:20", "2021-02-03 10:75:20", "2021-02-03 24:15:20"])
def test_a_bad_time_is_quoted_as_it_was_written(cell):
    when = [str(each) for each in pd.date_range("2020-01-01", periods=ROWS, freq="1001s")]
    when[2000] = cell
    with pytest.raises(talweg.InputError, match=cell):
        talweg.fit({"when": when, "y": np.arange(ROWS)}, "y")


def test_numbers_in_a_few_common_levels_are_found_among_many_rare_words():
    cells = [f"word{i}" for i in range(1000)] + ["1", "2"] * 1000
    with pytest.raises(talweg.InputError, match="mostly numbers"):
        talweg.fit({"x": cells, "y": np.arange(len(cells))}, "y")
