from datetime import UTC, datetime, timedelta

import pytest

from talweg.io.notation.dates import read_date

DAY = datetime(2024, 12, 31)


@pytest.mark.parametrize(
    "text",
    ["31/12/2024", "12/31/2024", "31.12.2024", "31. 12. 2024", "31-12-2024", "31/12/24", "31-Dec-2024", "31-DEC-24",
     "31DEC2024", "Dec 31, 2024", "December 31st, 2024", "Tuesday, December 31, 2024", "31 déc. 2024", "2024.12.31",
     "31. Dezember 2024", "31 de diciembre de 2024", "2024-Dec-31", "2024年12月31日"],
)  # fmt: skip
@pytest.mark.parametrize(
    ("clock", "seconds"),
    [("", 0), (" 9:05", 32700), (", 21:05:07", 75907), (" 9:05 PM", 75900), (" 12:00:01 am", 1), ("T00:00:00.5", 0.5)],
)
def test_a_spelling_has_its_date(text, clock, seconds):
    order = "mdy" if text.startswith("12/") else "dmy"
    assert read_date(text + clock, order) == DAY + timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["31DEC2024:09:30:00", "Tue Dec 31 09:30:00 2024"])
def test_the_times_of_sas_and_of_c(text):
    assert read_date(text, "") == datetime(2024, 12, 31, 9, 30)


def test_zones():
    noon = datetime(2024, 12, 31, 12, tzinfo=UTC)
    assert read_date("2024-12-31 12:00:00 UTC", "") == read_date("Tue, 31 Dec 2024 13:00:00 +0100", "") == noon


def test_the_order_matters_only_in_figures():
    assert [read_date("01/02/2024", order) for order in ("dmy", "mdy", "")] == [
        datetime(2024, 2, 1), datetime(2024, 1, 2), None,
    ]  # fmt: skip
    assert read_date("1 Feb 2024", "mdy") == datetime(2024, 2, 1)


@pytest.mark.parametrize(
    "text",
    ["", "12:30", ":", "30/02/2024", "13/13/2024", "1.2.10", "1/2-2024", "Dec 2024", "1 jui 2024", "1 foo 2024",
     "31/12/2024 25:00", "31/12/2024 13:00 PM", "31/12/2024 noon", "12/31/2024"],
)  # fmt: skip
def test_what_is_no_date(text):
    assert read_date(text, "dmy") is None


@pytest.mark.parametrize(
    ("text", "clock"),
    [
        ("31.12.2024 09.30", (9, 30)),
        ("31.12.24 9.30.15", (9, 30, 15)),
        ("31/12/2024 9h30", (9, 30)),
        ("31-DEC-24 09.30.00.000000 PM", (21, 30)),
        ("Dec 31, 2024 9 PM", (21, 0)),
        ("31.12.2024, 09:30 Uhr", (9, 30)),
        ("31/12/2024 - 09:30", (9, 30)),
    ],
)
def test_other_ways_to_write_a_time(text, clock):
    assert read_date(text, "dmy") == datetime(2024, 12, 31, *clock)
