"""The engines that run an export. Each takes a model and a dict of columns, and gives a dict of output columns."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest


def identifier(name):
    return '"' + name.replace('"', '""') + '"'


def by_name(cursor):
    return {
        each[0]: list(values)
        for each, values in zip(cursor.description, zip(*cursor.fetchall(), strict=True), strict=True)
    }


def statement(model, folder, dialect, **options):
    model.export(folder / "model.sql", dialect=dialect, **options)
    return (folder / "model.sql").read_bytes().decode()


def run_sqlite(model, columns, folder, table="data", **options):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {identifier(table)} ({', '.join(map(identifier, columns))})")
        cells = (
            [each.isoformat() if isinstance(each, date) else each for each in plain(column)]
            for column in columns.values()
        )
        database.executemany(
            f"INSERT INTO {identifier(table)} VALUES ({', '.join('?' * len(columns))})", zip(*cells, strict=True)
        )
        return by_name(database.execute(statement(model, folder, "sqlite", table=table, **options)))


def run_duckdb(model, columns, folder, table="data", **options):
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        database.register("given", pa.table(columns))
        database.execute(f"CREATE TABLE {identifier(table)} AS SELECT * FROM given")
        return by_name(database.execute(statement(model, folder, "duckdb", table=table, **options)))


POSTGRES_TYPES = {"double": "FLOAT8", "float": "REAL", "int64": "BIGINT", "bool": "BOOLEAN", "date32[day]": "DATE"}


def postgres_type(kind):
    if pa.types.is_timestamp(kind):
        return "TIMESTAMPTZ" if kind.tz else "TIMESTAMP"
    return "NUMERIC" if pa.types.is_decimal(kind) else POSTGRES_TYPES.get(str(kind), "TEXT")


def run_postgres(database, model, columns, folder, table="data", **options):
    given = pa.table(columns)
    with database.transaction(force_rollback=True), database.cursor() as cursor:
        fields = ", ".join(f"{identifier(field.name)} {postgres_type(field.type)}" for field in given.schema)
        cursor.execute(f"CREATE TABLE {identifier(table)} ({fields})")
        with cursor.copy(f"COPY {identifier(table)} FROM STDIN") as copy:
            for row in zip(*map(plain, columns.values()), strict=True):
                copy.write_row(row)
        return by_name(cursor.execute(statement(model, folder, "postgres", table=table, **options)))


def run_onnx(model, columns, folder):
    import onnx
    import onnxruntime

    model.export(folder / "model.onnx")
    onnx.checker.check_model(str(folder / "model.onnx"), full_check=True)
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"), providers=["CPUExecutionProvider"])
    inputs = {
        each.name: np.array(plain(columns[each.name]), float)
        if each.type == "tensor(double)"
        else np.array(["" if cell is None else str(cell) for cell in plain(columns[each.name])], object)
        for each in session.get_inputs()
    }
    return {
        each.name: values.tolist()
        for each, values in zip(session.get_outputs(), session.run(None, inputs), strict=True)
    }


def run_one_row(model, columns, folder):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*map(plain, columns.values()), strict=True)]
    found = {"prediction": [model.predict_one(row) for row in rows]}
    if model.target.predicts_probabilities:
        chances = [model.predict_proba_one(row) for row in rows]
        found |= {f"p_{label}": [each[label] for each in chances] for label in model.classes}
    return found


def plain(column):
    return (
        column.to_pylist() if hasattr(column, "to_pylist") else column.tolist() if hasattr(column, "tolist") else column
    )


@pytest.fixture(scope="session")
def postgres():
    """A server of its own, which listens only on a socket in its own folder."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    control = shutil.which("pg_ctl", path=os.pathsep.join([os.environ["PATH"], *debian]))
    if control is None:
        pytest.skip("PostgreSQL is not installed")
    import psycopg

    user = "nobody" if os.geteuid() == 0 else None  # it does not run as root
    with tempfile.TemporaryDirectory(prefix="talweg-") as folder:  # a socket's path must be short
        if user:
            shutil.chown(folder, user)

        def command(*arguments):
            subprocess.run([control, "-s", "-D", f"{folder}/data", *arguments], check=True, user=user, cwd=folder)

        command("init", "-o", "-U talweg -A trust -E UTF8 --no-locale --no-sync")
        command("start", "-w", "-l", f"{folder}/log", "-o", f"-k {folder} -p 5432 -c listen_addresses= -c fsync=off")
        try:
            with psycopg.connect(host=folder, port=5432, user="talweg", dbname="postgres", autocommit=True) as database:
                yield database
        finally:
            command("stop", "-m", "immediate")


def runner(request, folder):
    def run(model, columns, **options):
        first = [request.getfixturevalue("postgres")] if request.param == "postgres" else []
        return globals()[f"run_{request.param}"](*first, model, columns, folder, **options)

    run.name = request.param
    return run


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request, tmp_path):
    return runner(request, tmp_path)


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "onnx", "one_row"])
def engine(request, tmp_path):
    return runner(request, tmp_path)
