"""Dates and times in the spellings of spreadsheets, banks and statistics offices."""

import re
from datetime import date, datetime, time
from functools import lru_cache
from typing import NamedTuple

ISO_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
#: In English, German, French, Spanish, Italian, Portuguese and Dutch. The start of a name will do, if it is unique.
MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
#: As in POSIX, a year of two digits lies in the hundred that start here.
FIRST_SHORT_YEAR = 1969
#: No date is longer, with its weekday, its time and its zone.
MAX_LENGTH = 64

WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
MONTH = r"(?P<month>[^\W\d_]{3,10})\.?"
YEAR = r"(?P<year>\d{4}|\d\d)"
WITH_NAMES = [
    re.compile(WEEKDAY + pattern, re.IGNORECASE)
    for pattern in (
        rf"{DAY}(?:[-/ ]| of | de )?{MONTH}(?:[-/ ]|, | de )?{YEAR}",
        rf"{MONTH}[-/ ]{DAY}(?:[-/ ]|, ?){YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{MONTH}[-/ ]{DAY}",
    )
]
YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年]|\. )(\d\d?)(?:[-/.月]|\. )(\d\d?)[.日]?")
#: With stops and a short year, all parts must have two digits: 1.2.10 is a version.
YEAR_LAST = re.compile(r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(\d\d?)([-/.]|\. )(\d\d?)\2(\d{4}|\d\d)")
CLOCK = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*(?:([ap])\.?m\.?|uhr|h)?\s*(z|utc|gmt)?\s*([+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
#: After a date, a time that has no colon: 09.30, 09.30.15, 9h30 or 9 AM.
OTHER_CLOCK = re.compile(
    r"(?<=[\d.,-] )(\d\d?)(?:[.h](\d\d)(?:\.(\d\d(?:[.,]\d+)?))?|(?= ?[ap]m))( ?[a-z]{2,3})?$", re.IGNORECASE
)


class WrittenDay(NamedTuple):
    """What a cell's date is if the day comes first, and if the month does. Most spellings give one date for both."""

    dmy: date | None
    mdy: date | None
    #: For a date like 24/12/31, whose year may be at either end, its first and last numbers.
    ends: tuple[int, int] | None = None
    #: Whether it is in figures with the year last, so that other dates of its column have the same order.
    has_order: bool = False


def read_iso(text: str) -> datetime | None:
    """A date in ISO 8601, or with slashes for its hyphens."""
    if ISO_DATE.match(text):
        try:
            return datetime.fromisoformat(text.replace("/", "-"))
        except ValueError:
            return None
    return None


def read_date(text: str, order: str) -> datetime | None:
    """Read a date, with any time of day.

    Parameters
    ----------
    text : str
        A cell, without the blanks around it.
    order : {"", "dmy", "mdy"}
        What comes first in 01/02/2024. Without it, such a date must be the same either way.

    Returns
    -------
    datetime or None
        None if the cell is no date.
    """
    day_text, clock_text = split_clock(text)
    written, clock = written_day(day_text), _clock(clock_text)
    if written is None or clock is None:
        return None
    day = written.mdy if order == "mdy" else written.dmy if order or written.dmy == written.mdy else None
    return datetime.combine(day, clock) if day else None


def split_clock(text: str) -> tuple[str, str]:
    """The date and the time of day. Each repeats, even in a column whose cells do not, and so is parsed once."""
    start = text.find(":") - 2
    if start < 0:
        found = OTHER_CLOCK.search(text) if " " in text and len(text) <= MAX_LENGTH else None
        if not (found and written_day(text[: found.start()])):
            return text, ""
        hour, minute, second, suffix = found.groups("")
        return text[: found.start()], f"{hour}:{minute or '00'}:{second or '00'}{suffix}"
    if start > 2 and text[start - 2 : start + 2].isdigit():  # as in SAS's 31DEC2024:09:30
        return text[: start + 2], text[start + 3 :]
    start += not text[start].isdigit()
    if text[-5:-4] == " " and text[-4:].isdigit():  # as in C's Tue Dec 31 09:30:00 2024
        return text[:start] + text[-4:], text[start:-5]
    return text[:start], text[start:]


@lru_cache(maxsize=2**16)
def written_day(text: str) -> WrittenDay | None:
    """The readings of the first part that `split_clock` gives, or None if it has none."""
    if len(text) > MAX_LENGTH:
        return None
    text = " ".join(text.split()).removesuffix(" at").removesuffix("T").rstrip(", -")
    if found := YEAR_LAST.fullmatch(text):
        first, second, year = int(found[1]), int(found[3]), found[4]
        dmy, mdy = _day(year, second, first), _day(year, first, second)
        ends = (first, int(year)) if len(year) == 2 and _day(found[1].zfill(2), second, int(year)) else None
        return WrittenDay(dmy, mdy, ends, has_order=True) if dmy or mdy else None
    day = None
    if found := YEAR_FIRST.fullmatch(text):
        day = _day(found[1], int(found[2]), int(found[3]))
    elif found := next(filter(None, (pattern.fullmatch(text) for pattern in WITH_NAMES)), None):
        day = _day(found["year"], _month(found["month"].casefold()), int(found["day"]))
    return WrittenDay(day, day) if day else None


def _day(year: str, month: int, day: int) -> date | None:
    full_year = int(year) if len(year) == 4 else FIRST_SHORT_YEAR + (int(year) - FIRST_SHORT_YEAR) % 100
    try:
        return date(full_year, month, day)
    except ValueError:
        return None


def _month(start: str) -> int:
    """Zero if no month's name starts so, or those of several do."""
    months = [number for number, names in enumerate(MONTH_NAMES, 1) if f" {start}" in f" {names}"]
    return months[0] if len(months) == 1 else 0


@lru_cache(maxsize=2**17)  # room for every second of the day
def _clock(text: str) -> time | None:
    found = CLOCK.fullmatch(text or "0:00")
    if not found:
        return None
    hour, minute, second, fraction, half, utc, offset = found.groups("")
    if half and not 1 <= int(hour) <= 12:
        return None
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    try:
        return time.fromisoformat(f"{hours:02}:{minute}:{second or '00'}{fraction}{offset or ('Z' if utc else '')}")
    except ValueError:
        return None
