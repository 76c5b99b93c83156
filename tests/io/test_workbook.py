import sys
from datetime import date, datetime, timedelta

import numpy as np
import pytest

import talweg
from talweg import InputError
from talweg.cli import main

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")

NAMES = ["day", "town", "x", "paid", "y"]
ROWS = [
    [datetime(2024, 1, 1) + timedelta(hours=173 * i), ["Ely", "Lyon, 2e", 7][i % 3], i * 1.125, i % 2 == 0, i * i % 11]
    for i in range(40)
]


@pytest.fixture
def book(tmp_path):
    def book(name="book.xlsx", **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            sheet.sheet_state = "hidden" if title == "hidden" else "visible"
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / name)
        return tmp_path / name

    return book


@pytest.fixture(scope="module")
def clean():
    return talweg.fit(dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True)), "y").coefficients


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": [NAMES, *ROWS]},
        {"data": [["Sales"], [], NAMES, *ROWS, [], ["Source: the shop"]]},
        {"data": [[], *([None, None, *row] for row in [NAMES, *ROWS])]},
        {"about": [["Made on", date(2024, 1, 1)], ["By", "the shop"]], "data": [NAMES, *ROWS], "empty": []},
        {"data": [NAMES, *ROWS], "hidden": [NAMES, *ROWS[:9]]},
        {"data": [NAMES, *([f"{day:%d/%m/%Y %H:%M}", town, f"{x:.4f} €", *rest] for day, town, x, *rest in ROWS)]},
    ],
)
def test_a_sheet_gives_the_fit_of_its_table(book, clean, sheets):
    model = talweg.fit(book(**sheets), "y")
    assert list(model.coefficients.values()) == pytest.approx(list(clean.values()), rel=1e-9)
    assert "sheet 'data'" in " ".join(model.summary().split())


def test_a_decimal_comma_is_only_about_text(book, clean):
    assert talweg.fit(book(data=[NAMES, *ROWS]), "y", decimal=",").coefficients["x"] == pytest.approx(clean["x"])


def test_a_number_is_not_read_as_the_text_beside_it_is(book):
    path = book(data=[["x", "z", "y"], [1.125, "1,5", 1], [2.375, "2,5", 2], [4, "4,5", 4]])
    assert [term.mean for term in talweg.fit(path, "y").encoding.columns] == pytest.approx([2.5, 8.5 / 3])


def test_several_sheets(book):
    path = book(old=[NAMES, *ROWS[:20]], new=[NAMES, *ROWS])
    with pytest.raises(InputError, match=r"'old', 'new'.*sheet='old'"):
        talweg.fit(path, "y")
    with pytest.raises(InputError, match="no sheet 'older'"):
        talweg.fit(path, "y", sheet="older")
    model = talweg.fit(path, "y", sheet="NEW")
    assert [len(model.predict(path, **each)) for each in ({}, {"sheet": "old"}, {"sheet": 1})] == [40, 20, 20]


def test_an_error_is_not_taken_for_an_empty_cell(book):
    path = book(data=[["Title"], NAMES, *ROWS[:5], [*ROWS[5][:2], "#DIV/0!", True, 1], *ROWS[6:]])
    with pytest.raises(InputError, match=r"column 'x'.*na='#DIV/0!'.*line 8"):
        talweg.fit(path, "y")
    assert talweg.fit(path, "y", na="#DIV/0!").encoding["x"].missing == 1


def test_a_stream_reads_a_workbook(book, write, tmp_path):
    text = write("x,y\n" + "".join(f"{row[2]},{row[4]}\n" for row in ROWS))
    sheet = book(data=[["Title"], ["x", "y"], *([row[2], row[4]] for row in ROWS)])
    for path in text, sheet:
        assert main(["stream", str(path), "--target", "y", "-o", str(tmp_path / path.stem)]) == 0
    np.testing.assert_array_equal(*(talweg.load(tmp_path / name).predict(sheet) for name in ("data", "book")))


def test_a_cell_in_a_far_corner_is_refused(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="the limit is 30,000,000"):
        talweg.fit(tmp_path / "book.xlsx", "y")


def test_without_the_extra(book, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match="needs the excel extra"):
        talweg.fit(book(data=[NAMES, *ROWS]), "y")


def test_a_formula_that_was_never_calculated_gets_a_note(book):
    rows = [["x", "y"], [1, 2], [2, 3], ["=A2+A3", 7], [4, 1]]
    assert "Cell A4 has a formula without a result" in talweg.fit(book(data=rows), "y").training.remarks[0]
