"""Reading cells with nothing but the operations of a formula, for engines that cannot call Python.

The engine gives a column as a `number` or as trimmed `text`. It can match text with a pattern of SQLite's GLOB
(`like`), read some of its `digits`, and give the number that it spells (`spelled`).
"""

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import reduce
from itertools import pairwise
from operator import or_

import numpy as np

from talweg.errors import InputError, Option
from talweg.inputs import LARGEST
from talweg.io.cells import MISSING, NUMBER, WHOLE_NUMBER, category_key
from talweg.tabular.deploy.formula import (
    MISSING_NUMBER,
    Node,
    apply,
    equal,
    filled,
    find,
    lookup,
    steps,
    take,
    where,
)
from talweg.tabular.deploy.parts import Calendar, Reading
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.tabular.features.dates import Dates, parse_date
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.terms import Categories
from talweg.wording import quoted

#: What is trimmed from a cell. Unicode's last blank is U+3000.
BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))
#: A whole number without zeros in front, which has one `category_key` however it is spelled.
PLAIN_WHOLE_NUMBER = r"^\+?(0|-?[1-9][0-9]*)(\.0+)?$"
#: From here on, two whole numbers may be the same float.
MAX_EXACT = 2**53
TWO_DIGITS = "[0-9][0-9]"
DAY = f"{TWO_DIGITS}{TWO_DIGITS}[-/]{TWO_DIGITS}[-/]{TWO_DIGITS}"
#: What stands in for a date that is missing or wrong, so that no arithmetic fails.
ANY_DATE = "2001-01-01"
MINUTES_IN_DAY = 1440
#: A zone's changes of offset are listed for these years. Outside them, it keeps the nearest offset.
ZONE_YEARS = 1970, 2100
#: The day that `_first_day` counts from. It is a Wednesday.
FIRST_WEEKDAY = 2
#: Days from there to the one before Python's first.
DAYS_BEFORE_YEAR_ONE = 305


class PortableReading(Reading):
    """Reads typed numbers, categories as text, and dates in ISO 8601.

    Parameters
    ----------
    card : Scorecard
    has_booleans : bool
        Whether the engine has truth values. SQLite holds them as 1 and 0.
    """

    def __init__(self, card: Scorecard, has_booleans: bool = True) -> None:
        super().__init__(card)
        self.has_booleans = has_booleans
        #: The columns that have been read, by name.
        self.inputs: dict[str, Node] = {}

    def number(self, name: str, as_written: bool = False) -> Node:
        number = self.inputs.setdefault(name, Node("number", data=(name, as_written)))
        if marks := self.card.number_marks:
            with np.errstate(over="ignore"):  # a column in single precision has its marks rounded
                marks = sorted({*marks, *np.array(marks, np.float32).tolist()})
            number = where(reduce(or_, (equal(number, mark) for mark in marks)), MISSING_NUMBER, number)
        self.refuse(apply("absolute", number) > LARGEST, name, "must have finite numbers")
        return number

    def _text(self, name: str) -> Node:
        self.inputs[name] = Node("text", data=(name,))
        return self.inputs[name]

    def category(self, term: Categories | Hashed) -> Node:
        assert isinstance(term, Categories)
        text, marks = self._text(term.name), self.card.category_marks

        def place(cell: str) -> int:
            return term.feature_of("" if category_key(cell) in marks else cell) + 1

        keys = {category_key(each) for each in (*term.levels, term.reference or "", *MISSING, *marks)}
        truths = {key for key in ("true", "false") if place(key)}  # they may take the categories 1 and 0
        places = {spelling: place(spelling) for key in sorted(keys | truths) for spelling in _spellings(key)}
        values = sorted({value for key in keys if (value := _exact_value(key)) is not None})
        # A spelling with zeros in front and an exponent can only be known by its value.
        by_value = {float(value): place(f"{'-' * (value < 0)}000{abs(value):e}") for value in values}
        whole = {float(value): place(f"{value:.1f}") for value in values if value == int(value)}
        if not self.has_booleans and "true" in keys and not keys & {"0", "1"}:
            whole |= {0.0: place("false"), 1.0: place("true")}
        whole = {value: found for value, found in whole.items() if found != by_value.get(value, 0)}
        by_value = {value: found for value, found in by_value.items() if found}
        if not (by_value or whole):
            return lookup(text, {spelling: found for spelling, found in places.items() if found}, 0)
        respelled = find(apply("spelled", text, data=NUMBER), by_value, 0)
        respelled = find(apply("spelled", text, data=PLAIN_WHOLE_NUMBER), whole, respelled)
        return filled(lookup(text, places, math.nan), respelled)

    def date(self, term: Dates) -> Calendar:
        if any(parse_date(f"2001{mark}02{mark}03", term.format) != datetime(2001, 2, 3) for mark in "-/"):
            raise InputError(
                f"column {quoted(term.name)} cannot be exported, since an export reads 2001-02-03 as 3 February and ",
                Option("date_format", term.format),
                " does not. Convert the dates, and fit again",
                column=term.name,
            )
        text, marks = self._text(term.name), set(self.card.text_marks)
        for mark in self.card.na:
            marks.update(_date_spellings(when) if (when := parse_date(mark, term.format)) else ())
        missing = equal(lookup(text, dict.fromkeys(sorted(marks), 1), 0), 1)
        has_time = _like(text, f"{DAY}[T ]{TWO_DIGITS}:{TWO_DIGITS}*") & ~_like(text, "???????????*[A-Ya-z]*")
        is_iso = _like(text, DAY) | has_time
        clock = where(has_time, text, f"{ANY_DATE} 00:00")
        text = where(is_iso, text, ANY_DATE)
        year, month, day = _digits(text, 0, 4), _digits(text, 5, 2), _digits(text, 8, 2)
        hour, minute = _digits(clock, 11, 2), _digits(clock, 14, 2)

        months = year * 12 + month - 1
        first, following = _first_day(months), _first_day(months + 1)
        wrong = ~is_iso | (year < 1) | (month < 1) | (month > 12) | (day < 1) | (day > following - first)
        wrong = (wrong | (hour > 23) | (minute > 59)) & ~missing
        self.refuse(wrong, term.name, "must have dates like 2024-01-31 or 2024-01-31 14:30")
        days = first + day - 1
        if term.clock:
            minutes = _converted(days * float(MINUTES_IN_DAY) + hour * 60 + minute, clock, term.clock)
            days = minutes // MINUTES_IN_DAY
            hour = (minutes - days * MINUTES_IN_DAY) // 60
            months = months + where(days < first, -1, where(days < following, 0, 1))
        year, weeks, absent = months // 12, (days + FIRST_WEEKDAY) // 7, missing | wrong
        return Calendar(
            where(absent, MISSING_NUMBER, year),
            where(absent, 12, months - year * 12),
            where(absent, 7, days + FIRST_WEEKDAY - weeks * 7),
            where(absent, 24, hour),
        )


def _like(text: Node, pattern: str) -> Node:
    return apply("like", text, data=pattern)


def _digits(text: Node, start: int, count: int) -> Node:
    """A start below zero counts from the end."""
    return apply("digits", text, data=(start, count))


def glob_as_regex(pattern: str) -> str:
    """A pattern of `like`, as a regular expression for the whole text."""
    return "^" + pattern.replace("?", ".").replace("*", ".*") + "$"


def _spellings(key: str) -> Iterator[str]:
    """Those that programs give a category, but for the spellings of a number, which have no end."""
    yield from (key, unicodedata.normalize("NFD", key))
    if key in ("true", "false"):
        yield from (key.upper(), key.title())
    elif WHOLE_NUMBER.fullmatch(key) and (_exact_value(key) is None or not re.match(PLAIN_WHOLE_NUMBER, key)):
        yield from (f"{key}.0", f"{key}.00", f"+{key}")
    elif re.match(r"\d{4}-\d\d-\d\d", key):
        with contextlib.suppress(ValueError):
            yield from _date_spellings(datetime.fromisoformat(key))
    elif re.fullmatch(r"\d\d:\d\d:\d\d", key):
        yield from (f"{key}.000", f"{key}.000000")


def _date_spellings(when: datetime) -> Iterator[str]:
    if when.time() == time() and not when.tzinfo:
        yield when.date().isoformat()
    for separator in " T":
        for precision in ("minutes", "seconds", "milliseconds", "microseconds"):
            text = when.isoformat(separator, precision)
            if datetime.fromisoformat(text) == when:
                yield text
                if when.tzinfo:
                    yield from (text.removesuffix(":00"), text.replace("+00:00", "Z"))


def _exact_value(key: str) -> Decimal | None:
    """The number that a category spells, unless a float would confuse it with another."""
    if key in ("true", "false"):
        return Decimal(key == "true")
    if not re.match(NUMBER, key) or not abs(float(key)) < MAX_EXACT:
        return None
    with contextlib.suppress(ArithmeticError):
        return Decimal(key) if Decimal(key) == Decimal(repr(float(key))) else None
    return None


def _first_day(months: Node) -> Node:
    """The first day of the month 12 × year + month − 1, counted from 1 March of the year 0.

    In a year that starts in March the leap day comes last, and each five months have 153 days.
    """
    year = (months - 2) // 12
    month = months - 2 - year * 12
    return year * 365 + year // 4 - year // 100 + year // 400 + (month * 153 + 2) // 5


def _converted(minutes: Node, text: Node, zone: tzinfo) -> Node:
    """Minutes by the zone's clock, for a time that ends in Z, +01, +0100 or +01:00. Any other stays as it is."""
    ahead = where(_like(text, "*Z"), 0, MISSING_NUMBER)
    for form, example in ((TWO_DIGITS, "00"), (TWO_DIGITS * 2, "0000"), (f"{TWO_DIGITS}:{TWO_DIGITS}", "00:00")):
        has_form = _like(text, f"???????????*[-+]{form}")
        end = where(has_form, text, example)
        size = _digits(end, -len(example), 2) * 60 + (_digits(end, -2, 2) if len(example) > 2 else 0)
        ahead = where(has_form, size * where(_like(text, f"*-{form}"), -1, 1), ahead)
    universal = minutes - ahead
    edges, offsets = _changes(zone)
    return filled(universal + take([*offsets, 0], steps(universal, edges)), minutes)


def _changes(zone: tzinfo) -> tuple[list[int], list[float]]:
    """The last minute of UTC before each change of a zone's offset, and the offsets in minutes."""

    def offset(minute: int) -> float:
        when = datetime.min.replace(tzinfo=UTC) + timedelta(minutes=minute, days=-DAYS_BEFORE_YEAR_ONE - 1)
        return (when.astimezone(zone).utcoffset() or timedelta()) / timedelta(minutes=1)

    first, last = ((datetime(year, 1, 1).toordinal() + DAYS_BEFORE_YEAR_ONE) * MINUTES_IN_DAY for year in ZONE_YEARS)
    edges, offsets = [], [offset(first)]
    for low, high in pairwise(range(first, last, MINUTES_IN_DAY)):
        if offset(high) != offsets[-1]:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == offsets[-1] else (low, middle)
            edges.append(low)
            offsets.append(offset(high))
    return edges, offsets
