import numpy as np
import pytest

from talweg.io.arrays import from_strings
from talweg.io.notation.numbers import UNREADABLE, number_form, read_number, read_numbers


@pytest.mark.parametrize(
    ("text", "decimal", "unit", "value"),
    [
        ("1,5", ",", "", 1.5),
        (",5", ",", "", 0.5),
        ("5.", ".", "", 5),
        ("-1,5E-03", ",", "", -0.0015),
        ("1,234.50", ".", "", 1234.5),
        ("1.234.567,50", ",", "", 1234567.5),
        ("12,34,567.5", ".", "", 1234567.5),
        ("1 234", ".", "", 1234),
        ("1\u202f234,5", ",", "", 1234.5),
        ("1'234.50", ".", "", 1234.5),
        ("$1,000.00", ".", "$", 1000),
        (" $ 1,000.00 ", ".", "$", 1000),
        ("-$5", ".", "$", -5),
        ("$-5", ".", "$", -5),
        ("($45.50)", ".", "$", -45.5),
        (" $(45.50)", ".", "$", -45.5),
        ("(45,50 €)", ",", "€", -45.5),
        ("12\xa0€", ".", "€", 12),
        ("$-", ".", "$", 0),
        (" $ -   ", ".", "$", 0),
        ("- €", ",", "€", 0),
        ("R$ 1.200,00", ",", "R$", 1200),
        ("EUR 12,5", ",", "EUR", 12.5),
        ("Rs.500", ".", "Rs.", 500),
        ("12,5 kr.", ",", "kr.", 12.5),
        ("12.5%", ".", "%", 0.125),
        ("-12,5 %", ",", "%", -0.125),
        ("45.50-", ".", "", -45.5),
        ("−3", ".", "", -3),
        ("+3", ".", "", 3),
        ("12 kg", ".", "kg", 12),
    ],
)
def test_a_spelling_has_its_value(text, decimal, unit, value):
    assert number_form(text).unit == unit
    assert read_number(text, decimal) == value
    column = from_strings(["skipped", "word", text, "", text])[1:]
    assert read_numbers(column, decimal, unit).tolist() == [UNREADABLE, value, UNREADABLE, value]


@pytest.mark.parametrize(
    "text",
    ["", "-", ".", "$", "1,23,4", "12 34", "1.2.3", "1,234,56", "0,123.5", "--5", "-5-", "(-5)", "(5", "5k", "4G", "3+",
     "<5", "$5€", "18-25", "B12", "1e", "5 apples", "１２", "2024-01-31", "31.01.2024", "1 234.567,8"],
)  # fmt: skip
def test_what_is_no_number(text):
    assert number_form(text) is None
    assert read_numbers(from_strings([text]), ".", "")[0] == UNREADABLE


def test_a_group_never_starts_with_zero():
    assert read_numbers(from_strings(["0.125", "1.125", "10", "0.125"]), ",", "").tolist() == [
        UNREADABLE, 1125, 10, UNREADABLE,
    ]  # fmt: skip


def test_only_a_currency_may_be_left_out():
    assert read_numbers(from_strings(["5", "0", "5%"]), ".", "%").tolist() == [UNREADABLE, 0, 0.05]
    assert read_numbers(from_strings(["5", "€5", "$5"]), ".", "$").tolist() == [5, UNREADABLE, 5]


def test_formatted_amounts_round_as_plain_ones_do():
    random = np.random.default_rng(0)
    amounts = random.normal(size=3000) * 10.0 ** random.integers(-2, 13, 3000)
    texts = [f"{each:,.4f} €".translate(str.maketrans(".,", ",.")) for each in amounts]
    assert read_numbers(from_strings(texts), ",", "€").tolist() == [float(f"{each:.4f}") for each in amounts]
