"""Parquet files and data frames, whose types must not change what a value means."""

from datetime import datetime, time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import talweg
from talweg import InputError
from talweg.io.cells import category_key
from talweg.io.options import ReadOptions, UndecodedOptions
from talweg.io.sources import open_table

Y = [1.0, 2.0, 3.0, 5.0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "part-0"


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_seconds(path, unit):
    pq.write_table(pa.table({"x": pd.to_timedelta([*Y, None], "s").as_unit(unit), "y": [*Y, 0]}), path)
    found = talweg.fit(path, "y", alpha=0).coefficients
    assert found == pytest.approx({"(intercept)": 0, "x": 1, "x is missing": -2.75}, abs=1e-9)


def test_a_long_code_is_one_category_as_an_integer_and_as_a_float():
    codes = np.array([12345678901, 12345678902] * 2)
    model = talweg.fit({"code": codes, "y": Y}, "y", categorical="code", alpha=0)
    assert model.predict({"code": codes.astype(float)}) == pytest.approx([2, 3.5] * 2)


def test_a_mark_of_a_missing_number_in_single_precision():
    model = talweg.fit({"x": np.array([1, 2, -999.9, 5], np.float32), "y": Y}, "y", na="-999.9", alpha=0)
    assert model.coefficients["x"] == pytest.approx(1)


def test_categories_that_are_numbers_survive_parquet(path):
    pd.DataFrame({"x": pd.Categorical([1, 2, 3, 1]), "y": Y}).to_parquet(path)
    assert list(talweg.fit(path, "y").coefficients)[1:] == ["x=1", "x=2", "x=3"]


def test_a_distant_date_in_the_old_layout_of_times(path):
    table = pa.table({"x": [datetime(2000, 1, 1), datetime(9999, 1, 1)] * 2, "y": Y})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    assert talweg.fit(path, "y").encoding["x"].mean == 5999.5


def test_a_checksum_is_verified(path):
    plain = {"compression": "none", "use_dictionary": False}
    pq.write_table(pa.table({"x": Y, "y": Y[::-1]}), path, write_page_checksum=True, **plain)
    path.write_bytes(path.read_bytes().replace(np.array(Y).tobytes(), bytes(32)))
    with pytest.raises(InputError, match="checksum"):
        talweg.fit(path, "y")


def texts(data, options=None):
    cells = next(open_table(data, options or ReadOptions(), ["x"]).batches(["x"]))["x"]
    codes, distinct = cells.categories()
    return [category_key(distinct[code]) for code in codes]


DECIMALS = [Decimal(0), Decimal(7), None]
TOKYO = pd.Timestamp("2024-01-31 23:30", tz="Asia/Tokyo")
ID = UUID(int=2**127 + 5)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array(DECIMALS, pa.decimal128(20, 10)), ["0", "7", ""]),
        (pa.array(DECIMALS, pa.decimal256(60, 30)), ["0", "7", ""]),
        (pa.array([time(1, 2, 30), time(1, 2, 3, 500_000)], pa.time64("ns")), ["01:02:30", "01:02:03.5"]),
        (pa.array([time(1, 2, 30)], pa.time32("s")), ["01:02:30"]),
        (pa.array([ID.bytes, None], pa.uuid()), [str(ID), ""]),
        (pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 2, None], pa.int8())), ["false", "true", ""]),
    ],
)
def test_arrow_types_are_spelled_as_in_text(path, column, expected):
    pq.write_table(table := pa.table({"x": column}), path)
    assert texts(table) == texts(path) == expected


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
        (pd.IntervalIndex([pd.Interval(0.5, 2, "left"), None]), ["[0.5, 2.0)", ""]),
        (pd.Categorical(pd.to_timedelta([1, 90], "s")), ["1", "90"]),
    ],
)
def test_pandas_types_mean_the_same_in_parquet(path, column, expected):
    (frame := pd.DataFrame({"x": column})).to_parquet(path)
    assert texts(frame) == texts(path) == texts({"x": column}) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([TOKYO.tz_convert("UTC"), TOKYO], ["2024-01-31 14:30:00+00:00", "2024-01-31 23:30:00+09:00"]),
        ([TOKYO.date(), datetime(2024, 1, 31, 23), None], ["2024-01-31", "2024-01-31 23:00:00", ""]),
        ([2.5, True], ["2.5", "true"]),
        ([2**70, "a"], [str(2**70), "a"]),
        ([pd.Period("2024Q2"), None], ["2024-04-01 00:00:00", ""]),
        ([pd.Period("2024Q2"), pd.Period("2023")], ["2024-04-01 00:00:00", "2023-01-01 00:00:00"]),
    ],
)
def test_mixed_objects_keep_their_own_values(cells, expected):
    assert texts({"x": cells}) == texts(pd.DataFrame({"x": cells}, dtype=object)) == expected


def test_types_that_arrow_does_not_take_as_they_are():
    assert texts(pa.table({"x": pc.run_end_encode(pa.array([1.5, 1.5, 2]))})) == ["1.5", "1.5", "2"]
    assert texts({"x": np.array(["2024-02"], "M8[M]")}) == ["2024-02-01"]
    assert texts({"x": np.array([2], "m8[D]")}) == ["172800"]
    polars = pytest.importorskip("polars")
    assert texts(polars.DataFrame({"x": polars.Series([2**70, None], dtype=polars.Int128)})) == [str(2**70), ""]
    assert texts({"x": polars.Series([ID], dtype=polars.Object)}) == [str(ID)]


def test_decimals_are_the_numbers_that_their_text_is():
    spelled = [f"{x:.10f}" for x in np.random.default_rng(0).normal(size=500) * 1e9]
    table = pa.table({"x": pa.array(map(Decimal, spelled), pa.decimal128(38, 10))})
    assert next(open_table(table, ReadOptions(), []).batches(["x"]))["x"].numbers().tolist() == list(
        map(float, spelled)
    )


def test_a_decimal_zero_is_a_label():
    y = pa.array([Decimal(0), Decimal(0), Decimal(1), Decimal(1)], pa.decimal128(20, 10))
    model = talweg.fit({"x": Y, "y": y}, "y")
    assert model.classes == (0, 1)
    assert model.evaluate({"x": Y, "y": [0, 0, 1, 1]}) == model.evaluate({"x": Y, "y": y})


def test_a_mark_of_a_missing_number_in_half_precision():
    model = talweg.fit({"x": np.array([1, 2, -99.9, 5], np.float16), "y": Y}, "y", na="-99.9", alpha=0)
    assert model.coefficients["x"] == pytest.approx(1)


@pytest.mark.parametrize("frequency", ["h", "D", "W", "M", "Q-MAR", "Y"])
def test_a_period_is_the_date_of_its_start(path, frequency):
    periods = pd.period_range("2023-12-30", periods=4, freq=frequency).insert(4, pd.NaT)
    (frame := pd.DataFrame({"x": periods, "y": [*Y, 0]})).to_parquet(path)
    expected = talweg.fit(frame.assign(x=periods.start_time), "y").coefficients
    for data in frame, path, pa.table(frame), dict(frame):
        assert talweg.fit(data, "y").coefficients == expected


def test_periods_as_the_first_release_read_them(path):
    (frame := pd.DataFrame({"x": pd.period_range("2024-01", periods=1, freq="M")})).to_parquet(path)
    assert (texts(frame, UndecodedOptions()), texts(path, UndecodedOptions())) == (["2024-01"], ["648"])


def test_periods_in_a_process_that_has_not_loaded_their_type():
    described = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "M"}'}
    table = pa.table({"x": [648]}, pa.schema([pa.field("x", pa.int64(), metadata=described)]))
    assert texts(table) == ["2024-01-01 00:00:00"]


@pytest.mark.parametrize("index", [[None], ["id"], ["id", None], ["__null_dask_index__"]])
def test_an_index_is_no_feature(path, index):
    frame = pd.DataFrame({"x": [1, 3, 2, 4], "y": Y}).set_index([pd.Index([9, 2, 4, 7], name=name) for name in index])
    frame.to_parquet(path)
    for data in path, [path, path], pa.table(frame):
        assert list(talweg.fit(data, "y").coefficients) == ["(intercept)", "x"]


def test_an_index_is_there_for_whoever_names_it(path):
    frame = pd.DataFrame({"id": [9, 2, 4, 7], "x": [1, 3, 2, 4], "y": Y})
    frame.set_index("id").to_parquet(path)
    model = talweg.fit(frame, "y")
    assert model.predict(path) == pytest.approx(model.predict(frame))
    assert "without its index 'id'" in talweg.fit(path, "y").training.layout
    for target, options in ("id", {}), ("y", {"weight": "id"}), ("y", {"ignore": "id"}):
        found = talweg.fit([path, path], target, **options).coefficients
        assert found == pytest.approx(talweg.fit(frame, target, **options).coefficients)


def test_an_index_that_is_given_a_treatment_is_a_feature(path):
    pd.DataFrame({"id": [1, 1, 2, 2], "x": [1, 3, 2, 4], "y": Y}).set_index("id").to_parquet(path)
    assert list(talweg.fit(path, "y", categorical="id").coefficients)[1:] == ["x", "id=1", "id=2"]
