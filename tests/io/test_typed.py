"""Parquet files and data frames, whose types must not change what a value means."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import talweg
from talweg import InputError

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


def test_columns_in_the_names_of_folders(tmp_path):
    frame = pd.DataFrame({"town": ["a/b", "a/b", "c", None], "x": [1, 2, 1, 2], "y": Y})
    pq.write_to_dataset(pa.table(frame), folder := tmp_path / "run=1", ["town"])
    with pytest.raises(InputError, match=r"\*\*/\*\.parquet"):
        talweg.fit(folder, "y")
    model = talweg.fit(folder / "**/*.parquet", "y")
    assert model.coefficients == pytest.approx(talweg.fit(frame, "y").coefficients)
    assert model.predict(folder / "town=c/*") == pytest.approx(model.predict(frame[2:3]))
