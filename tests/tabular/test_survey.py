from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import talweg
from talweg import InputError
from talweg.tabular.features.terms import Numbers


def surveyed(data, categorical=(), **options):
    """What a fit makes of column x."""
    if not hasattr(data, "exists"):
        columns = {"x": data} if isinstance(data, list) else {"x": data["x"]}
        data = pa.table(columns | dict.fromkeys("yz", np.arange(len(columns["x"])) % 3))
    model = talweg.fit(data, "y", categorical=categorical, tol=0, max_epochs=1, **options)
    column = next((each for each in model.encoding.columns if each.name == "x"), None)
    remarks = [remark for remark in model.training.remarks if "'x'" in remark]
    return SimpleNamespace(**vars(column) if column else {}, numeric=isinstance(column, Numbers), remarks=remarks)


def test_marks_of_missing_cells_leave_a_column_numeric():
    survey = surveyed([" 1 ", "+3.", "", "NA", "N/A", "NaN", "nan", "null", "NULL", " ? ", None, ".5e1"])
    assert (survey.numeric, survey.missing, survey.mean) == (True, 9, 3.0)


@pytest.mark.parametrize("cells", [["1", "-999.0", "3"], [1, -999, 3], ["1", "none", "3"]])
def test_the_users_marks(cells):
    survey = surveyed(cells, na=["-999", "none"])
    assert (survey.missing, survey.mean) == (1, 2.0)


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        (["1,5", "2.25", "3.5"], "decimal comma, and other cells have a point"),
        (["12 kg", "13kg", "2 m2"], "units"),
        (["$12", "€ 3.50", "USD 4", "R$ 5"], "same units"),
        (["kr 12.50", "Rs. 1,200.00"], "same units"),
        (["5%", "7"], "units"),
        (["12.5", "3", "<0.1"], "plain number"),
        (['"1.5"', '"2"'], "plain number"),
        (["１２", "３"], "plain number"),
        (["1", "2", "-"], "na='-'"),
        (["1", "#DIV/0!", "3"], "row 2.*give na="),
        (["unknown"] * 90 + [str(i) for i in range(10)], "na='unknown'"),
        (["1", "inf"], "finite"),
        (["1", "1e999"], "finite"),
        ([1.0, float("inf")], "row 2.*finite"),
    ],
)
def test_numbers_never_become_categories_silently(cells, advice):
    with pytest.raises(InputError, match=f"{advice}.*categorical='x'"):
        surveyed(cells)
    assert not surveyed(cells, ["x"]).numeric


@pytest.mark.parametrize(
    "cells",
    [["B12", "B3"], ["<=50K", ">50K"], ["18-25", "26-35"], ["1st", "2nd", "3rd"], ["a", "b", "1"]],
)
def test_digits_do_not_make_a_category_a_number(cells):
    assert list(surveyed(cells).levels) == sorted(cells)


def test_decimal_commas():
    assert surveyed(["1,5", "2,5e1", "-2,5"], decimal=",").mean == 8.0
    with pytest.raises(InputError, match=r"'1.23' has a point"):
        surveyed(["1,5", "1.23"], decimal=",")


def test_one_word_a_million_rows_down(write):
    path = write("x,y\n" + "1.5,0\n2.5,1\n" * 500_000 + "oops,0\n")
    with pytest.raises(InputError, match="row 1,000,001, column 'x': 'oops' is not a number"):
        surveyed(path)


def test_a_word_is_found_among_more_numbers_than_there_can_be_categories():
    with pytest.raises(InputError, match="'oops' is not a number"):
        surveyed(["oops", *map(str, range(120_000))])


@pytest.mark.parametrize("late", ["7", "seven"])
def test_a_column_that_is_empty_for_the_first_block(write, late):
    survey = surveyed(write("x,y\n" + f",{'a' * 100}\n" * 50_000 + f"{late},b\n"))
    if late == "7":
        assert (survey.missing, survey.mean) == (50_000, 7.0)
    else:
        assert survey.levels == ("", "seven")


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e9, 1), (0, 1e-200), (0, 1e90)])
def test_moments_merge_across_batches_at_any_scale(shift, unit):
    values = np.sort(np.random.default_rng(0).normal(size=150_000))
    survey = surveyed(pa.table({"x": values * unit + shift}))
    assert survey.scale / unit == pytest.approx(values.std(), rel=1e-7)
    assert (survey.mean - shift) / unit == pytest.approx(values.mean(), abs=1e-6)


def test_spellings_of_one_value_are_one_category():
    cells = ["7", "7.0", "007", "é", "e\u0301", "True", "TRUE", "1.1", "1.10"]
    assert surveyed(cells, ["x"]).levels == ("007", "1.1", "1.10", "7", "True", "é")


def test_numbers_that_turn_out_to_be_categories_keep_their_spelling(write):
    pad = "a" * 500
    rows = f"007,{pad},0\n7.50,{pad},1\n" * 5000 + "x,a,0\ny,a,1\n" * 6000
    assert surveyed(write("x,pad,y\n" + rows)).levels == ("007", "7.50", "x", "y")


@pytest.mark.parametrize("date", ["2024/13/31", "03.01.2024", "32 Jan 2024", "2024-02-30"])
def test_dates_never_become_categories_silently(date):
    with pytest.raises(InputError, match=r"row 2, column 'x'.*date_format="):
        surveyed(["2024-01-31", date])


def test_counts_are_not_taken_for_identifiers():
    assert not surveyed(np.random.default_rng(0).integers(0, 10**6, 50).tolist()).remarks


@pytest.mark.parametrize(
    ("cells", "remark"),
    [
        (["Dream", "dream"], "both 'Dream' and 'dream'"),
        ([f"id{i}" for i in range(30)], "looks like an identifier"),
        ([3 * i for i in range(30)], "looks like an identifier"),
        ([7 * i % 30 for i in range(30)], "looks like an identifier"),
        ([f"this is note number {i}" for i in range(30)], 'the "text" option'),
        (["", "NA"], "no values"),
        ([0.1, 0.1, 0.1], "single value"),
    ],
)
def test_remarks(cells, remark):
    (found,) = surveyed(cells).remarks
    assert remark in found
