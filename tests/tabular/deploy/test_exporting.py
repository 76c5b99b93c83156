"""What an export refuses, and what it leaves alone."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import talweg
from talweg.cli import main
from talweg.maths.losses.squared import Squared

DATA = {"note": ["red car", "blue car", "red van", "van"], "x": [1.0, 2.0, 3.0, 5.0], "y": [1.0, 3.0, 2.0, 7.0]}
ENDINGS = ["sql", "onnx", "csv"]


@pytest.fixture
def saved(penguins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(penguins, "penguins.csv")
    model = talweg.fit("penguins.csv", "species")
    model.save("model.talweg")
    return model


class OwnLink(Squared):
    def mean(self, z):
        return z**3


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "note"}, "column 'note' cannot be exported, since its words are hashed"),
        ({"max_categories": 2}, "column 'note' cannot be exported, since its categories .* higher max_categories"),
        ({"loss": OwnLink()}, "a link of its own"),
    ],
)
def test_what_cannot_be_exported_is_named(ending, options, message, tmp_path):
    with pytest.raises(talweg.InputError, match=message):
        talweg.fit(DATA, "y", **options).export(tmp_path / f"model.{ending}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("model.txt", {}, "ends in .sql, .onnx or .csv"),
        ("model.sql", {"dialect": "oracle"}, "one of sqlite, duckdb, postgres"),
        ("model.onnx", {"dialect": "duckdb"}, "only for an export to SQL"),
        ("model.sql", {"table": ""}, "takes a name"),
        ("model.sql", {"keep": "prediction"}, "already has a column"),
        ("nowhere/model.sql", {}, "there is no folder"),
    ],
)
def test_bad_options(saved, name, options, message):
    with pytest.raises(talweg.InputError, match=message):
        saved.export(name, **options)
    assert not Path(name).exists()


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    talweg.fit(DATA, "y").export(path := tmp_path / "model.sql")
    before = path.read_bytes()
    with pytest.raises(talweg.InputError, match="null character"):
        talweg.fit(DATA | {"note": ["a\0b", "c", "c", "d"]}, "y").export(path)
    assert path.read_bytes() == before


def test_an_input_of_onnx_cannot_be_named_like_an_output(tmp_path):
    with pytest.raises(talweg.InputError, match="column 'prediction'"):
        talweg.fit(DATA | {"prediction": DATA["x"]}, "y").export(tmp_path / "model.onnx")


def test_too_many_columns_for_a_database(tmp_path):
    random = np.random.default_rng(0)
    model = talweg.fit({f"x{i}": random.normal(size=5) for i in range(1602)}, "x0", errors="none")
    with pytest.raises(talweg.InputError, match="at most 1,600 columns: it needs 1,601"):
        model.export(tmp_path / "model.sql", dialect="postgres")


def test_neither_data_nor_a_model_is_overwritten(saved):
    shutil.copy("penguins.csv", "new.csv")
    Path("data.sql").symlink_to("penguins.csv")
    Path("model.onnx").symlink_to("model.talweg")
    for name in ("penguins.csv", "new.csv", "data.sql", "model.onnx"):
        before = Path(name).read_bytes()
        with pytest.raises(talweg.InputError, match="would overwrite"):
            saved.export(name)
        assert main(["export", "model.talweg", "-o", name]) == 2
        assert Path(name).read_bytes() == before


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_command_writes_the_same_bytes_over_an_earlier_export(saved, ending):
    saved.export(f"first.{ending}")
    talweg.fit(DATA, "y").export(f"second.{ending}")
    subprocess.run([sys.executable, "-m", "talweg", "export", "model.talweg", "-o", f"second.{ending}"], check=True)
    assert Path(f"second.{ending}").read_bytes() == Path(f"first.{ending}").read_bytes()


def test_the_command_with_a_csv_file_that_was_imported_as_text(saved):
    assert main(["export", "model.talweg", "-o", "m.sql", "--table", "main.birds", "--keep", "species,year"]) == 0
    header, *rows = (line.split(",") for line in Path("penguins.csv").read_text().splitlines())
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE birds ({', '.join(f'{name} TEXT' for name in header)})")
        database.executemany(f"INSERT INTO birds VALUES ({', '.join('?' * len(header))})", rows)
        found = database.execute(Path("m.sql").read_text()).fetchall()
    assert [row[:2] for row in found] == [(row[0], row[-1]) for row in rows]
    np.testing.assert_allclose([row[3:] for row in found], saved.predict_proba("penguins.csv"), rtol=1e-9)


def test_the_model_of_a_stream_is_refused(tmp_path, capsys):
    stream = Path(__file__).parents[2] / "released/format1/stream.talweg"
    assert main(["export", str(stream), "-o", str(tmp_path / "model.sql")]) == 2
    assert "only a model from talweg fit" in capsys.readouterr().err


@pytest.mark.parametrize(("ending", "package", "module"), [("sql", "sqlglot", "sql"), ("onnx", "onnx", "onnx_graph")])
def test_a_missing_extra_is_named(saved, ending, package, module, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"talweg.tabular.deploy.{module}", raising=False)
    assert main(["export", "model.talweg", "-o", f"model.{ending}"]) == 2
    assert f"needs the {ending} extra: pip install {package}" in capsys.readouterr().err


def test_a_column_that_was_spelled_otherwise_is_noted(tmp_path, caplog):
    talweg.fit(DATA | {"x": ["5%", "7%", "10%", "2%"]}, "y").export(tmp_path / "model.sql")
    assert "Training spelled these columns otherwise: 'x'" in caplog.text
