"""Folders as Hive, Spark, Arrow and Dask write them."""

import glob
import shutil

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest

import talweg
from talweg import InputError
from talweg.io.folders import partition_of
from talweg.io.options import ReadOptions
from talweg.io.origin import stream_origins
from talweg.io.streaming import StreamReader
from talweg.io.table import Batch

FRAME = pd.DataFrame(
    {
        "x": [1, 2, 1, 2, 5, 3],
        "y": [1.0, 2.0, 3.0, 5.0, 4.0, 1.0],
        "town": ["a/b=%", "a/b=%", "é c", None, "007", "é c"],
        "year": [2023, 2024] * 3,
    }
)
WRITERS = {
    "csv": lambda part, path: part.to_csv(path, index=False),
    "json": lambda part, path: part.to_json(path, orient="records", lines=True),
    "parquet": lambda part, path: part.to_parquet(path),
}


@pytest.fixture(params=WRITERS)
def folder(request, tmp_path):
    """Arrow names the folders. Around the data is what an unfinished job leaves."""
    folder, suffix = tmp_path / "_runs" / "run=1", request.param
    layout = {"partitioning": ["town", "year"], "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(pa.table(FRAME), folder, format="parquet", **layout)
    for path in list(folder.rglob("*.parquet")):
        part = pd.read_parquet(path)[["x", "y"]]
        path.unlink()
        WRITERS[suffix](part, path := path.with_suffix(f".{suffix}"))
        path.with_name(f".{path.name}.crc").write_bytes(b"crc\0\xff")
    shutil.copy(path, f"{path}._COPYING_")
    shutil.copytree(path.parent, folder / "_temporary" / "0" / "town=z" / "year=1")
    (folder / "_SUCCESS").write_text('{"committer": "magic"}')
    return folder


def test_every_way_to_name_the_data_reads_the_same_rows(folder):
    expected = talweg.fit(FRAME, "y").coefficients
    suffix = next(folder.glob("town=007/*/part*[vnt]")).suffix
    patterns = [folder / "*", folder / "**", folder / f"**/*{suffix}", folder / "town=*"]
    by_a_shell = [glob.glob(str(pattern), recursive=True) for pattern in patterns[::2]]
    for data in folder, *patterns, *by_a_shell:
        model = talweg.fit(data, "y")
        assert model.training.rows == len(FRAME)
        assert model.coefficients == pytest.approx(expected)


def test_one_partition_has_the_columns_that_are_asked_for(folder):
    model = talweg.fit(FRAME, "y")
    assert model.predict(folder / "town=007") == pytest.approx(model.predict(FRAME[4:5]))
    model = talweg.fit(FRAME, "year", loss="squared")
    assert model.evaluate(folder / "town=007") == pytest.approx(model.evaluate(FRAME[4:5]))


def test_what_is_not_data_is_read_where_it_is_named(folder):
    for data in folder / "_temporary", folder / "_temp*/**/part*":
        assert len(talweg.fit(FRAME, "y").predict(data)) == 1


def test_parts_without_a_header(tmp_path):
    for year, part in FRAME.groupby("year"):
        (tmp_path / f"_year={year}").mkdir()
        part[["x", "y"]].to_csv(tmp_path / f"_year={year}" / "part-0", header=False, index=False)
    expected = list(talweg.fit(FRAME, "y", ignore="town").coefficients.values())
    for target, options in ("c2", {}), ("y", {"names": "x,y"}):
        model = talweg.fit(tmp_path, target, **options)
        assert list(model.coefficients.values()) == pytest.approx(expected)
        assert len(model.predict(tmp_path, **options)) == len(FRAME)


def test_a_folder_that_dask_wrote_with_a_partition_of_codes(tmp_path):
    frame = FRAME.assign(year=pd.Categorical([7, 12, 30] * 2))
    frame.to_parquet(tmp_path / "pandas", partition_cols=["year"])
    dd.from_pandas(frame, 2).to_parquet(tmp_path / "dask", write_metadata_file=True)
    for name in "pandas", "dask":
        assert talweg.fit(tmp_path / name, "y").coefficients == pytest.approx(talweg.fit(frame, "y").coefficients)


def test_a_name_is_cut_before_it_is_unescaped():
    assert partition_of("/d/a%3Db=c%3Dd+e/x%3D1/=2/part=0") == {"a=b": "c=d+e"}


def test_a_folder_without_data(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    with pytest.raises(InputError, match="no data files"):
        talweg.fit(tmp_path, "y")


def test_a_stream_has_the_columns_of_folders(folder):
    items = list(StreamReader(stream_origins([str(folder)]), ReadOptions(), ["y"], tags=False))
    years = [year for item in items if isinstance(item, Batch) for year in item["year"].numbers()]
    assert sorted(years) == sorted(FRAME["year"])
