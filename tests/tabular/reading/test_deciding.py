"""Which reading a column gets, and what is said where two fit."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import talweg
from talweg import InputError
from talweg.cli import main
from talweg.io import delimited, origin, streaming
from talweg.tabular.store import joining


@pytest.fixture
def file(write):
    """A file of these columns, and of a target of whole numbers."""

    def file(sep=";", name="data.csv", **columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        lines = [[*(f'"{cell}"' for cell in row), str(i * i % 7) if i else "y"] for i, row in enumerate(rows)]
        return write("".join(sep.join(line) + "\n" for line in lines), name)

    return file


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited.DelimitedTable, "_block_bytes", 2**9)
    monkeypatch.setattr(joining, "JOINED_ROWS", 50)
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 2**9)


def mean(path, **options):
    return talweg.fit(path, "y", **options).encoding["x"].mean


THOUSANDS = ["400", "950", "1.200", "12.350"]
COMMAS = [each.replace(".", ",") for each in THOUSANDS]
GROUPED, FRACTIONS = 3725, 340.8875


@pytest.mark.parametrize(
    ("sep", "columns"),
    [
        (";", {"x": THOUSANDS}),
        (";", {"x": COMMAS}),
        (",", {"x": COMMAS[2:] * 2}),
        (";", {"x": [f"{each} €" for each in THOUSANDS]}),
    ],
)
def test_two_readings_of_a_number(file, sep, columns):
    path = file(sep, **columns)
    with pytest.raises(InputError, match=r"'1[.,]200( €)?' may be (1.2 or 1200|1200 or 1.2).*decimal='.'.*decimal=','"):
        mean(path)
    low, high = sorted(mean(path, decimal=mark) for mark in ".,")
    assert (low, high) in (pytest.approx((FRACTIONS, GROUPED)), pytest.approx((6.775, 6775)))


@pytest.mark.parametrize(
    ("sep", "columns", "expected"),
    [
        (";", {"x": THOUSANDS, "z": ["0,5"] * 4}, GROUPED),
        (";", {"x": COMMAS, "z": ["0,5"] * 4}, FRACTIONS),
        (";", {"x": COMMAS, "z": ["0.5"] * 4}, GROUPED),
        (";", {"x": THOUSANDS[2:], "z": ["0.5"] * 2}, 6.775),
        (";", {"x": ["1.200", "0.350"]}, 0.775),
        (";", {"x": ["1.200", "1.000.000"]}, 500_600),
        (";", {"x": ["$1,200", "$2,000"]}, 1600),
        (",", {"x": COMMAS}, GROUPED),
        (",", {"x": THOUSANDS, "z": ["0,5"] * 4}, GROUPED),
        ("\t", {"x": THOUSANDS[2:]}, 6.775),
    ],
)
def test_what_decides_a_number(file, sep, columns, expected):
    assert mean(file(sep, **columns)) == pytest.approx(expected)


def test_points_in_another_column_do_not_explain_whole_numbers_beside_three_decimals(file):
    with pytest.raises(InputError, match=r"may be 1\.2 or 1200"):
        mean(file(x=THOUSANDS, z=["0.5"] * 4))


@pytest.mark.parametrize(("sep", "cells"), [(",", THOUSANDS), (";", THOUSANDS[2:] * 2)])
def test_points_that_may_be_thousands_get_a_note(file, sep, cells):
    assert "'1.200', which was read as 1.2." in talweg.fit(file(sep, x=cells), "y").training.remarks[0]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("options", [{}, {"memory": "1MB"}, {"weight": "x"}])
@pytest.mark.parametrize(
    ("sep", "first", "last", "values"),
    [(";", "1.200", "2,5", (1200, 2.5)), (",", "1.200", "2,5", (1200, 2.5)), (";", "7", "$1,000.5", (7, 1000.5))],
)
def test_the_last_row_decides(file, options, sep, first, last, values):
    if sep == "," and "weight" in options:  # it is needed before the last row has been seen
        with pytest.raises(InputError, match="check decimal"):
            talweg.fit(file(sep, x=[first] * 300 + [last], z=range(301)), "y", **options)
        return
    z = [str(i % 5) for i in range(301)]
    model = talweg.fit(file(sep, x=[first] * 300 + [last], z=z), "y", **options)
    clean = talweg.fit(file(",", "clean.csv", x=[values[0]] * 300 + [values[1]], z=z), "y", **options)
    assert model.coefficients == pytest.approx(clean.coefficients)


DAYS = [f"{day:02}/{month:02}/2024" for month in (1, 2, 3) for day in range(1, 13)]


def months(model):
    return sorted(name.partition("=")[2] for name in model.coefficients if name.startswith("x month"))


def test_two_readings_of_a_date(file):
    path = file(x=[f"{day} 09:30" for day in DAYS])
    with pytest.raises(InputError, match=r"2 January 2024 or 1 February 2024.*'%d/%m/%Y'.*'%m/%d/%Y'"):
        talweg.fit(path, "y")
    assert months(talweg.fit(path, "y", date_format="%d/%m/%Y")) == ["February", "January", "March"]
    assert len(months(talweg.fit(path, "y", date_format="%m/%d/%Y"))) == 12
    assert len(months(talweg.fit(file(x=DAYS, z=["12/31/2024"] * len(DAYS)), "y"))) == 12


def test_a_short_year_that_may_come_first(file):
    with pytest.raises(InputError, match="date_format='%y/%m/%d'"):
        talweg.fit(file(x=[f"24/03/{day:02}" for day in range(1, 29)]), "y")


@pytest.mark.usefixtures("small_batches")
def test_a_late_day_decides_for_a_fit_a_prediction_and_a_stream(file, tmp_path):
    days = [*DAYS * 8, "03/13/2024"]
    path, iso = file(x=days), file(",", "iso.csv", x=[f"{day[6:]}-{day[:2]}-{day[3:5]}" for day in days])
    model = talweg.fit(iso, "y")
    assert talweg.fit(path, "y").coefficients == pytest.approx(model.coefficients)
    np.testing.assert_array_equal(model.predict(path), model.predict(iso))
    for each in path, iso:
        assert main(["stream", str(each), "--target", "y", "-o", str(tmp_path / each.stem)]) == 0
    np.testing.assert_array_equal(*(talweg.load(tmp_path / name).predict(iso) for name in ("data", "iso")))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["31/01/2024", "30/01/2024", "01/31/2024"], "has the month first, and other cells have the day first"),
        (["1,5", "2,5", "3.5"], "has a decimal point, and other cells have a comma"),
        (["$1", "$2", "€3"], "has '€', and other cells have '\\$'"),
        (["5%", "6%", "7"], "has no unit, and other cells have '%'"),
    ],
)
@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.usefixtures("small_batches")
def test_two_spellings_in_one_column(file, cells, message, repeats):
    with pytest.raises(InputError, match=f"row {2 * repeats + 1}, column 'x'.*{message}"):
        talweg.fit(file(x=cells[:2] * repeats + cells[2:]), "y")


def test_a_cluster_decides_from_all_of_its_pieces(file, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(origin, "MIN_PIECE_BYTES", 2**10)
    path = file(x=[*DAYS * 8, "03/13/2024"], z=[*THOUSANDS * 72, "2,5"])
    path.write_text("Title\n" + path.read_text() + "\nSource: the shop\n")
    with distributed.Client(n_workers=1, threads_per_worker=3, processes=False, dashboard_address=None) as client:
        model = talweg.fit(path, "y", cluster=client, tol=1e-12)
    local = talweg.fit(path, "y", tol=1e-12)
    assert model.training.reading == local.training.reading
    assert model.predict(path) == pytest.approx(local.predict(path), abs=1e-4)


def test_the_model_remembers(file, caplog):
    model = talweg.fit(file(x=["1.200,5", "7,25", "950", "3"], day=["31/01/2024", *DAYS[13:16]]), "y")
    summary = " ".join(model.summary().split())
    assert "'x' has '1.200,5' for 1200.5, with a decimal comma; 'day' has '31/01/2024' for 2024-01-31" in summary
    model = pickle.loads(pickle.dumps(model))
    for sep, x, day, value in [
        (";", "1.200", "01/02/2024", 1200),
        (";", "1,200", "01/02/2024", 1.2),
        (";", "1.25", "2024-02-01", 1.25),
        (",", "1.200", "2024-02-01", 1.2),
    ]:
        assert model.predict(file(sep, x=[x], day=[day])) == model.predict({"x": [value], "day": ["2024-02-01"]})
    assert sum("'1.200', which was read as 1.2" in each for each in caplog.messages) == 1


def test_a_model_of_clean_data_does_not_guess(file):
    model = talweg.fit({"x": [1, 2, 3], "day": ["2024-01-01", "2024-02-01", "2024-03-01"], "y": [1, 2, 4]}, "y")
    with pytest.raises(InputError, match=r"(?s)2 problems.*may be 1.2 or 1200.*1 February 2024 or 2 January"):
        model.predict(file(x=["1.200"], day=["01/02/2024"]))
    given = model.predict(file(x=["1.200"], day=["01/02/2024"]), decimal=",", date_format="%d/%m/%Y")
    assert given == model.predict({"x": [1200], "day": ["2024-02-01"]})


def test_other_units_than_in_training(file, caplog):
    model = talweg.fit(file(x=["$1", "$2", "$4"], z=["5%", "7%", "1%"]), "y")
    with pytest.raises(InputError, match="'€1', and training had '\\$1'"):
        model.predict({"x": ["€1"], "z": ["5%"]})
    assert model.predict({"x": [1], "z": [0.05]}) == model.predict({"x": ["$1"], "z": ["5%"]})
    assert not caplog.messages
    model.predict({"x": [1], "z": [5]})
    assert "5 as 500%" in caplog.messages[0]
    talweg.fit({"z": [5, 7, 1], "y": [1, 2, 4]}, "y").predict({"z": ["5%"]})
    assert "5% counts as 0.05" in caplog.messages[1]


def test_classes_that_are_spelled_numbers(write):
    path = write("x;y\n1;0,0\n2;1,0\n3;0,0\n4;1,0\n")
    model = talweg.fit(path, "y")
    assert model.classes == (0, 1)
    assert model.evaluate(path) == model.evaluate({"x": [1, 2, 3, 4], "y": [0, 1, 0, 1]})


@pytest.mark.parametrize(
    "cells",
    [
        ["<18", "18-64", "65+"],
        ["0", "1", "2", "3+"],
        ["1", "2", "3", "4 or more"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["0", "1-2", "3-5", ">5"],
        ["1e5f0a20", "28905ebd", "50219e01"],
        ["12345678", "50219e01", "28905ebd"],
    ],
)
@pytest.mark.usefixtures("small_batches")
def test_labels_that_look_like_numbers(file, cells):
    assert talweg.fit(file(x=np.repeat(cells, 80)), "y").encoding["x"].levels == tuple(sorted(cells))


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(10)), "3+"],
        [*map(str, range(1, 6)), "3-4"],
        [*map(str, range(90)), "90+"],
        ["0.5", "1.5", "2.25", "<0.1"],
        [*map(str, range(100_000, 100_050)), "10005a"],
    ],
)
def test_a_stray_cell_makes_no_labels(file, cells):
    with pytest.raises(InputError, match="categorical='x'"):
        talweg.fit(file(x=cells), "y")


@pytest.mark.parametrize(
    ("cells", "mark"),
    [
        (["1,5", "2,5", "-999,00"], "-999"),
        (["1,5", "2,5", "-99,90"], "-99.9"),
        (["1,5", "2,5", "-99.9"], "-99.9"),
        (["1.5", "2.5", "-99.9"], "-99,9"),
        (["$1.50", "$2.50", "($9,999.00)"], "-9999"),
        (["150%", "250%", "-99%"], "-99"),
        (["1.5", "2.5", "MISSING"], "missing"),
        ([" $1.50 ", " $2.50 ", " $- "], "$-"),
    ],
)
def test_a_mark_matches_however_it_is_written(file, cells, mark):
    assert mean(file(x=cells), na=mark) == 2


def test_a_date_as_a_mark(file):
    model = talweg.fit(file(x=["31/01/2024", "01/01/1900 00:00", "15/02/2024"]), "y", na="1900-01-01")
    assert model.encoding["x"].mean == 2024


def test_day_numbers_get_a_note(file):
    assert "spreadsheet's day numbers" in talweg.fit(file(order_date=[45300, 45292, 45400]), "y").summary()
    assert "day numbers" not in talweg.fit(file(salary=[45300, 45292, 45400]), "y").summary()


MESSY = """Title

x,day,town,y
1,2024-01-31,Ely,1
-,2024-01-30,Ely,2

3,soon,Lyon,3
4,2024-01-28,Lyon
5,2024-01-27,"Lyon,
2e",#DIV/0!
-,2024-01-26,Ely,6
7,2024-01-25,Ely,7
"""


def test_one_message_names_every_problem(write, capsys):
    path = write(MESSY)
    assert main(["fit", str(path), "--target", "y"]) == 2
    first, *lines = capsys.readouterr().err.splitlines()
    assert first.endswith("has 4 problems:")
    places = ["line 5, row 2, column 'x'", "line 7, row 3, column 'day'", "line 8", "line 9, row 4, column 'y'"]
    assert [line.strip().partition(":")[0] for line in lines] == places
    assert "--na=-" in lines[0]
    assert "1 more cell like it" in lines[0]
    model = talweg.fit({"x": [1, 2], "day": ["2024-01-01"] * 2, "y": [0.5, 3]}, "y", loss="squared")
    with pytest.raises(InputError, match=r"(?s)3 problems.*na='-'"):
        model.predict(path)
    with pytest.raises(InputError, match="4 problems"):
        model.evaluate(path)


@pytest.mark.parametrize("size", [20, 2**20])
def test_a_stream_refuses_a_last_row_of_totals(write, monkeypatch, capsys, tmp_path, size):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", size)
    monkeypatch.chdir(tmp_path)
    text = "town,y\n" + "".join(f"Ely,{i}.5\n" for i in range(10)) + "All,50\n"
    assert main(["stream", str(write(text + "\nSource: the shop\n")), "--target", "y", "-o", "m"]) == 2
    assert "row 11, column 'y': 50 is the sum" in capsys.readouterr().err
    assert talweg.load(next(Path().glob("m*"))).rows_read == 10
    assert main(["stream", str(write(text)), "--target", "y", "--skip-bad-lines", "-o", "skipped"]) == 0
    assert talweg.load("skipped").skipped == 1
    assert main(["stream", str(write(text + "Ely,3\n")), "--target", "y", "-o", "whole"]) == 0
    assert talweg.load("whole").rows_read == 12


@pytest.mark.parametrize("size", [7, 2**20])
def test_a_stream_notes_a_file_that_is_cut_off(write, monkeypatch, capsys, size):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", size)
    text = "A title\nand more\n\nx,y\n" + "".join(f"{i},{i % 4}.25\n" for i in range(10))
    for cut, is_noted in (1, False), (2, True):
        assert main(["stream", str(write(text[:-cut])), "--target", "y", "--loss", "squared"]) == 0
        assert ("may be cut off" in capsys.readouterr().err) == is_noted


def test_a_stream_names_every_problem_of_a_file(write, capsys):
    assert main(["stream", str(write(MESSY)), "--target", "y"]) == 2
    assert "has 4 problems" in capsys.readouterr().err


def test_a_stream_notes_what_a_fit_does(file, capsys):
    path = file(town=["North", "South", "north."], order_date=[45300, 45292, 45400])
    assert main(["stream", str(path), "--target", "y", "--loss", "squared"]) == 0
    said = capsys.readouterr().err
    assert "both 'North' and 'north.'" in said
    assert "spreadsheet's day numbers" in said


@pytest.mark.parametrize("cells", [["0", "1", "2", "3+"], ["50219e01", "28905ebd"]])
def test_a_stream_takes_labels_that_look_like_numbers(file, tmp_path, cells):
    assert main(["stream", str(file(x=cells * 20)), "--target", "y", "-o", str(tmp_path / "model")]) == 0
    assert talweg.load(tmp_path / "model").columns["x"].holds == "categories"


def test_a_resumed_stream_remembers(file, tmp_path):
    model = str(tmp_path / "model")
    first = file(name="first.csv", x=["1.200,5", "7,25"], day=["31/01/2024", "01/02/2024"])
    assert main(["stream", str(first), "--target", "y", "--loss", "squared", "-o", model]) == 0
    for path in file(x=["1.200"], day=["01/03/2024"]), file(",", "clean.csv", x=[1200], day=["2024-03-01"]):
        assert main(["stream", str(path), "--resume", model, "-o", str(tmp_path / path.stem)]) == 0
    np.testing.assert_array_equal(*(talweg.load(tmp_path / name).predict(first) for name in ("data", "clean")))


@pytest.mark.parametrize("after", [",\n", ",\n\nSource: the shop\n"])
def test_an_empty_row_does_not_hide_a_total(write, capsys, caplog, after):
    text = "town,y\n" + "".join(f"Ely,{i}.5\n" for i in range(10))
    model = talweg.fit(write(text), "y")
    path = write(text + "All,50\n" + after)
    assert model.evaluate(path)["rows"] == 11
    assert any("row 11, column 'y': 50 is the sum" in each for each in caplog.messages)
    assert main(["stream", str(path), "--target", "y"]) == 2
    assert "row 11, column 'y': 50 is the sum" in capsys.readouterr().err


@pytest.mark.usefixtures("small_batches")
def test_no_line_is_passed_over_in_silence(write, capsys, tmp_path):
    path = str(write("x,z,y\n(m),(s),(kg)\n" + "1,2,3\n4,4,5\n# checked\n7,1,2\n" * 40))
    model = str(tmp_path / "model")
    for command in (
        ["fit", path, "--target", "y", "-o", model],
        ["predict", model, path],
        ["evaluate", model, path],
        ["stream", path, "--target", "y"],
        ["stream", path, "--target", "y", "--skip-bad-lines"],
    ):
        assert main(command) == 0
        said = " ".join("".join(capsys.readouterr()).split())
        assert "40 lines of comments" in said
        assert "1 line below the header" in said


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ((";", ["1.200", "3,5"]), (",", ["1.200", "2.125"]), "'1.200' is not spelled as the column is"),
        ((",", ["1.25", "3.5"]), (";", THOUSANDS), "may be 1.2 or 1200"),
        ((";", ["31/01/2024", "01/02/2024"]), (",", ["01/03/2024"]), "1 March 2024 or 3 January 2024"),
    ],
)
def test_a_file_with_another_separator_decides_nothing(file, first, second, message):
    paths = [file(sep, f"{i}.csv", x=cells) for i, (sep, cells) in enumerate([first, second])]
    with pytest.raises(InputError, match=rf"1\.csv, row .*{message}"):
        talweg.fit(paths, "y")


def test_files_with_two_separators(file):
    paths = [file(",", "a.csv", x=["1.25", "3.5"]), file("\t", "b.csv", x=["1.125", "2.125"])]
    assert mean(paths) == 2
    model = talweg.fit(paths, "y")
    mixed = [file(";", "c.csv", x=["1.200", "3,5"]), paths[1]]
    np.testing.assert_array_equal(model.predict(mixed), model.predict({"x": [1200, 3.5, 1.125, 2.125]}))


@pytest.mark.parametrize(
    "cells", [["RON95", "RON98"], ["Diesel", "RON95", "RON98"], ["PHP5", "PHP7"], ["RM 1", "RM 2"]]
)
def test_codes_that_start_like_a_currency(file, tmp_path, cells):
    path = file(x=cells * 9)
    assert talweg.fit(path, "y").encoding["x"].levels == tuple(cells)
    assert main(["stream", str(path), "--target", "y", "-o", str(tmp_path / "model")]) == 0
    assert talweg.load(tmp_path / "model").columns["x"].holds == "categories"


def test_amounts_that_start_with_letters(file):
    assert mean(file(x=[f"Rs{i * 10}" for i in range(41)])) == pytest.approx(200)
    assert mean(file(x=["RM1,200.50", "RM3.50"])) == 602
    for cells in ["R1,200.50", "R2,000.00", "R3.50"], ["R 1 200,50", "R 2 000,00", "R 3,50"]:
        with pytest.raises(InputError, match="mostly numbers"):
            mean(file(x=cells))


def test_eighths_beside_small_whole_numbers_follow_the_other_columns(file):
    assert mean(file(x=["1", "1.125", "2.875", "3"], z=["0.5"] * 4)) == 2


def test_a_percentage_is_not_assumed_to_be_in_thousands(file):
    with pytest.raises(InputError, match="'1,125%' may be"):
        mean(file(",", x=["2%", "1,125%"]))


@pytest.mark.usefixtures("small_batches")
def test_a_late_comma_decides_for_a_prediction_in_a_file_with_tabs(file):
    model = talweg.fit({"x": [1, 2, 3], "y": [1, 2, 4]}, "y")
    predicted = model.predict(file("\t", x=[*THOUSANDS * 50, "2,5"]))
    np.testing.assert_array_equal(predicted, model.predict({"x": [400, 950, 1200, 12350] * 50 + [2.5]}))


def test_a_stream_decides_for_each_file(file, tmp_path):
    last = file(",", "last.csv", x=["1.125", "2.125"])
    for first in file(";", "local.csv", x=["1.200", "3,5"]), file(",", "clean.csv", x=[1200, 3.5]):
        command = ["stream", str(first), str(last), "--target", "y", "--loss", "squared"]
        assert main([*command, "-o", str(tmp_path / first.stem)]) == 0
    np.testing.assert_array_equal(*(talweg.load(tmp_path / name).predict({"x": [2]}) for name in ("local", "clean")))
