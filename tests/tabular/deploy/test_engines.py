"""Each export is run, and gives what `predict` gives. So does `predict_one`."""

import unicodedata
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from deployed_models import ODD, OPTIONS, assert_predicts, fitted, hard_rows

import talweg
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.surfaces import Groups, PairTable, Ranges
from talweg.tabular.features.terms import Categories, Numbers
from talweg.tabular.model.term_fits import NO_TERM_FITS

RELEASED = Path(__file__).parents[2] / "released" / "format1"


def on_noise(columns, **options):
    """A model in which every feature has an effect of its own."""
    rows = len(next(iter(columns.values())))
    return talweg.fit(columns | {"y": np.random.default_rng(0).normal(size=rows)}, "y", errors="none", **options)


def with_encoding(encoding):
    coef = np.random.default_rng(0).normal(size=(1, encoding.width))
    return replace(on_noise({"x": np.arange(9.0)}), encoding=encoding, coef=coef, term_fits=NO_TERM_FITS)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_kind_of_model_on_hard_rows(engine, name):
    assert_predicts(engine(fitted(name), hard_rows()), fitted(name), hard_rows())


def test_the_models_have_every_kind_of_term():
    terms = [term for name in OPTIONS for term in fitted(name).encoding.terms]
    assert {type(term).__name__ for term in terms} == {
        *("Numbers", "Curve", "Bins", "Categories", "Dates", "Interaction", "PairTable")
    }
    additive = fitted("additive")
    assert {type(side) for pair in additive.encoding.surfaces for side in pair.sides} == {Ranges, Groups}
    assert all(additive.coef[:, span].any() for span in additive.encoding.spans)


@pytest.mark.parametrize(
    "path",
    [RELEASED / "claims.talweg", RELEASED / "classes.talweg", *sorted(RELEASED.glob("tables/*.talweg"))],
    ids=lambda path: path.stem,
)
def test_released_files(engine, path, tmp_path):
    model = talweg.load(path)
    hashed = [term.name for term in model.encoding.columns if isinstance(term, Hashed)]
    if model.training.sparse or (hashed and engine.name != "one_row"):
        with pytest.raises(
            talweg.InputError, match=f"{hashed[0]}' cannot be" if not model.training.sparse else "text cannot be"
        ):
            model.export(tmp_path / "model.sql")
        return
    source = RELEASED / ("inputs/table.csv" if path.parent.name == "tables" else "rows.csv")
    rows = pyarrow.csv.read_csv(source).slice(0, 40).to_pydict()
    rows |= {"user.age": rows["age"], "user.town": rows.get("town", rows["age"])}  # as nested JSON names them
    assert_predicts(engine(model, rows), model, rows)


SPELLINGS = [
    *("7", "7.0", "+7", "7.000", "07", "7e0", "007", "1.5", "1.50", "15e-1", "-3", "-3.00", "0", "-0", "0E-10", "8"),
    *(
        "1",
        "01",
        "1.00",
        "001",
        "true",
        "TRUE",
        "True",
        "tRUE",
        "1e999",
        "7x",
        "0x7",
        "seven",
        "-999",
        "-999.00",
        "N/A",
    ),
    *("12345678901234567890", "12345678901234567890.0", "12345678901234567891", "2024-01-31", "2024-01-31 00:00:00"),
]


@pytest.mark.parametrize("by_value", [True, False], ids=["present", "released"])
@pytest.mark.parametrize("more", [(), ("1", "01"), ("true", "false", "1"), ("", "N/A")], ids=str)
def test_spellings_of_categories(engine, by_value, more):
    levels = ("7", "1.5", "-3", "12345678901234567890", "2024-01-31", *more)
    model = with_encoding(Encoding((Categories("x", levels, "0", "" if "" in more else None, by_value=by_value),)))
    model = replace(model, training=replace(model.training, na=("-999",)))
    assert_predicts(engine(model, {"x": SPELLINGS}), model, {"x": SPELLINGS})


@pytest.mark.parametrize(
    "cells",
    [[7, 8, None], [7.0, 1.5, 0.1 + 0.2, 0.3, 1e15, None], [Decimal("7.0000"), Decimal("1.5000")], [True, False]],
    ids=["integers", "floats", "decimals", "truth values"],
)
def test_categories_in_a_column_of_another_type(engine, cells):
    if engine.name == "sqlite" and isinstance(cells[0], Decimal):
        cells = list(map(float, cells))
    levels = ("7", "1.5", "0.30000000000000004", "1000000000000000", "true", "false")
    model = with_encoding(Encoding((Categories("x", levels, None, None, by_value=True),)))
    assert_predicts(engine(model, {"x": cells}), model, {"x": cells})


def test_truth_values_take_the_categories_one_and_zero(engine):
    model, rows = on_noise({"x": [0, 1, 1, 2]}, categorical="x"), {"x": [True, False]}
    assert len(set(model.predict(rows))) == 2
    assert_predicts(engine(model, rows), model, rows)


def test_every_blank_is_trimmed_and_nothing_else(engine):
    characters = [chr(code) for code in range(1, 0x3100) if not chr(code).isprintable() or chr(code) == " "]
    characters = [each for each in characters if unicodedata.category(each) != "Cn"]
    model, rows = on_noise({"x": ["a", "b", "a b"]}), {"x": [f"{each}a{each * 2}" for each in characters] + [" a b "]}
    assert_predicts(engine(model, rows), model, rows)


def test_integers_that_no_float_holds(engine):
    rows = {"x": [2**60 + 1 + i * 10**15 for i in range(9)]}
    assert_predicts(engine(model := on_noise(rows), rows), model, rows)


@pytest.mark.parametrize("engine", ["onnx"], indirect=True)
def test_onnx_with_no_rows_and_with_only_blanks(engine):
    model = fitted("additive classes")
    assert engine(model, dict.fromkeys(hard_rows(), ()))["prediction"] == []
    rows = {name: cells[:1] for name, cells in hard_rows().items()} | dict.fromkeys([ODD, "grade", "opened"], (" ",))
    assert_predicts(engine(model, rows), model, rows)


def test_cells_on_an_edge_stay_on_their_side(engine):
    values = np.unique(np.random.default_rng(0).lognormal(size=600))
    sides = Ranges("x", np.log(values)), Ranges("z", np.log1p(values[:1]))
    columns = Numbers("x", 0.0, 1.0, 0, "log"), Numbers("z", 0.0, 1e-12, 0, "log1p")
    model = with_encoding(Encoding(columns, surfaces=(PairTable(*sides),)))
    x = np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, 99)])
    rows = {"x": x, "z": x * 1e-12}
    assert_predicts(engine(model, rows), model, rows)


@pytest.mark.parametrize("database", ["duckdb", "postgres"], indirect=True)
def test_single_precision_is_binned_as_it_is_written(database):
    rows = {name: pa.array([0.1, 0.2, 0.3, 0.4, -999.9] * 5, pa.float32()) for name in "xz"}
    model = on_noise(rows, bins={"x": [0.1, 0.2, 0.3]}, na="-999.9")
    assert_predicts(database(model, rows), model, rows)


@pytest.mark.parametrize("table", [3, "", "a..b"])
def test_a_table_needs_a_name(table, tmp_path):
    with pytest.raises(talweg.InputError, match="table takes"):
        fitted("tariff").export(tmp_path / "model.sql", table=table)


def test_the_largest_terms(engine):
    random = np.random.default_rng(0)
    levels = tuple(f"é{i}" if i % 2 else f"Z {i}" for i in range(3000))
    columns = Curve("a", np.linspace(-2, 2, 255), 1), Curve("b", np.zeros(1), 0), Categories("c", levels, None, None)
    cut = Ranges("a", np.linspace(-2, 2, 63))
    groups = Groups("c", random.integers(64, size=len(levels), dtype=np.int32))
    model = with_encoding(
        Encoding(columns, surfaces=(PairTable(cut, replace(cut, column="b")), PairTable(cut, groups)))
    )
    rows = {"a": random.normal(size=500), "b": random.normal(size=500), "c": random.choice([*levels, "new"], 500)}
    assert_predicts(engine(model, rows), model, rows)


def test_a_product_of_large_categories(engine):
    random = np.random.default_rng(0)
    rows = {name: [f"{name}{i}" for i in random.integers(80, size=900)] for name in "ab"}
    model = on_noise({name: cells[:400] for name, cells in rows.items()}, interact="a:b")
    assert_predicts(engine(model, rows), model, rows)


def test_many_columns_and_many_classes(engine):
    """More than the depth of an expression in SQLite and DuckDB, and more than one group of operands."""
    random = np.random.default_rng(0)
    rows = {f"x{i}": random.integers(9, size=20).astype(np.float32) for i in range(1001)}
    wide = with_encoding(Encoding(tuple(Numbers(name, 0.5, 2.0, 0) for name in rows)))
    assert_predicts(engine(wide, rows), wide, rows)
    rows = {"x": random.normal(size=600)}
    many = talweg.fit(rows | {"y": rows["x"].argsort().argsort() // 18}, "y", loss="logistic", alpha=0.01)
    assert_predicts(engine(many, rows), many, rows)


def moments(start, days, count=300):
    minutes = np.random.default_rng(days).integers(days * 1440, size=count)
    return [start + timedelta(minutes=int(each)) for each in minutes]


@pytest.mark.parametrize("days", [20, 200, 1000], ids="{} days".format)
def test_dates_beyond_those_of_training(engine, days):
    model = on_noise({"when": moments(datetime(2021, 11, 20), days)}, na="1900-01-01")
    new = [*moments(datetime(2018, 1, 1), 3000), *moments(datetime(1600, 1, 1), 200_000), datetime(1900, 1, 1), None]
    for cells in (new, [each and each.date() for each in new], [each and each.isoformat() for each in new]):
        assert_predicts(engine(model, {"when": cells}), model, {"when": cells})


@pytest.mark.parametrize("zone", ["America/New_York", "+05:30", "UTC", None])
def test_a_time_is_converted_to_the_zone_of_training(engine, zone):
    model = on_noise({"when": pa.array(moments(datetime(2020, 1, 1), 900), pa.timestamp("s", zone))})
    new = [*moments(datetime(2019, 1, 1), 1500), *moments(datetime(2022, 12, 31), 2, 50)]
    new += [datetime(2022, 3, 13, 6, 59), datetime(2022, 3, 13, 7), datetime(2024, 3, 1, 1)]
    endings = ["Z", "+01", "-0830", "+13:45", "", ".250-03:00"]
    rows = {"when": [each.isoformat() + ending for each in new for ending in endings]}
    assert_predicts(engine(model, rows), model, rows)
    if zone:
        rows = {"when": [each.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=2))) for each in new]}
        assert_predicts(engine(model, rows), model, rows)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *(("income", 0.0), ("visits", -1.0), ("age", float("inf")), ("years", None), ("years", -1.0), ("base", None)),
        *(("opened", "2023-02-29"), ("opened", "soon"), ("opened", "2023-13-01"), ("opened", "2023-01-01 25:00")),
    ],
)
def test_a_row_that_predict_refuses_gets_no_answer(engine, name, cell):
    model = fitted("exposure as offset")
    rows = {name: cells[100:102] for name, cells in hard_rows().items()}
    rows["opened"] = [date(2020, 1, 1).isoformat()] * 2
    rows[name][1] = cell
    with pytest.raises(talweg.InputError, match=name):
        model.predict(rows)
    if engine.name in ("onnx", "one_row"):
        with pytest.raises(Exception, match=f"column '{name}'"):
            engine(model, rows)
    else:
        first, second = engine(model, rows)["prediction"]
        assert first > 0 and second is None


def test_a_refused_row_has_no_class(database):
    rows = {name: cells[100:101] for name, cells in hard_rows().items()} | {"income": [-1.0]}
    for name in ("classes", "threshold"):
        assert {values[0] for values in database(fitted(name), rows).values()} == {None}


def test_numbers_in_a_column_of_text(database):
    model, rows = on_noise({"x": [1.0, 2.0, None, 5.0]}, na="-"), {"x": ["1.5", " 2 ", "NA", "", "-", None, "1e2"]}
    assert_predicts(database(model, rows), model, rows)
    model, rows = on_noise({"x": [1.0, 2.0, None, 5.0]}, na="unknown"), {"x": ["1", "UNKNOWN", "Unknown"]}
    assert_predicts(database(model, rows), model, rows)


def test_a_point_that_may_group_thousands_is_not_taken_for_a_decimal_one(database):
    model = on_noise({"x": ["1.200", "2.500,5", "950"]})
    found = database(model, {"x": ["1.200", "950"]})["prediction"]
    assert found == [None, pytest.approx(model.predict({"x": [950]})[0])]
    typed = {"x": [1.234, 1200.0] if database.name == "sqlite" else [Decimal("1.234"), Decimal("1200.000")]}
    assert_predicts(database(model, typed), model, typed)


@pytest.mark.parametrize("name", ["model.sql", "model.onnx"])
def test_a_layout_of_dates_that_contradicts_iso_is_refused(name, tmp_path):
    cells = [each.strftime("%Y/%d/%m") for each in moments(datetime(2020, 1, 1), 900)]
    with pytest.raises(talweg.InputError, match="'when' cannot be exported"):
        on_noise({"when": cells}, date_format="%Y/%d/%m").export(tmp_path / name)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_takes_no_word_for_zero_and_no_absent_column_for_a_text(database):
    assert database(on_noise({"x": [1.0, 2.0, 5.0]}), {"x": ["many", "3rd"]}) == {"prediction": [None, None]}
    with pytest.raises(Exception, match="no such column"):
        database(on_noise({"x": ["a", "b", "a"]}), {"z": ["a"]})


@pytest.mark.parametrize("table", ['my "table"; --', "step_1"])
def test_a_table_of_any_name_and_columns_that_are_kept(database, table):
    model, rows = fitted("tariff"), hard_rows() | {"id": list(range(150))}
    found = database(model, rows, table=table, keep=["id", ODD])
    assert [found.pop("id"), found.pop(ODD)] == [rows["id"], rows[ODD]]
    assert_predicts(found, model, rows)


def test_columns_named_like_the_exports_own_values(engine):
    random = np.random.default_rng(0)
    rows = {name: random.normal(size=30) for name in ("a", "b", "a_1", "value_2", "v1", "source", "a.b", "x\ny", "中")}
    assert_predicts(engine(model := on_noise(rows), rows), model, rows)
