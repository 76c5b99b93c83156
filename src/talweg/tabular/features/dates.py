"""Dates as calendar parts: the year as a number, and the month, weekday and hour as categories."""

import contextlib
import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import MISSING, Cells
from talweg.io.notation.dates import read_date, read_iso, split_clock
from talweg.io.table import Batch
from talweg.tabular.features.description import TermDescription
from talweg.tabular.features.hours import cut_to_hours
from talweg.tabular.features.profiles import OfOneColumn, RunningMoments
from talweg.tabular.features.terms import Encoded, Note, Notes, Scaled, one_hot
from talweg.wording import quoted

MONTHS = "January February March April May June July August September October November December"
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
LEVELS = (
    *(f"month={month}" for month in MONTHS.split()),
    *(f"weekday={day}" for day in WEEKDAYS.split()),
    *(f"hour={hour}" for hour in range(24)),
    "is missing",
)
#: Where the levels of each part start in `LEVELS`. The one for a missing cell comes last.
FIRST_MONTH = 0
FIRST_WEEKDAY = FIRST_MONTH + 12
FIRST_HOUR = FIRST_WEEKDAY + 7
MISSING_LEVEL = FIRST_HOUR + 24
PARTS = {
    "a month": range(FIRST_MONTH, FIRST_WEEKDAY),
    "a weekday": range(FIRST_WEEKDAY, FIRST_HOUR),
    "an hour": range(FIRST_HOUR, MISSING_LEVEL),
}
#: What the slots of an encoded date hold.
DATE_PARTS = ("year", "month", "weekday", "hour")
SECONDS_IN_DAY = 86_400
ZONE_CONVERTED = Note("row", "had a time zone that training did not see, and got the same instant in training's")
ZONE_KEPT = Note("row", "differed from training in time zone, or in having one, and kept the hour as written")
YEAR_EXTENDED = Note("row", "had a year that training did not see, to which the trend was extended")
YEAR_REPLACED = Note("row", "had a year that training did not see in that month, and got the one that it did")


@dataclass(frozen=True)
class Dates(Scaled):
    """A column of dates, as its standardised year and indicators of its other parts.

    Parameters
    ----------
    name : str
        The column.
    mean, scale : float
        Of the year.
    levels : tuple of int
        The features after the year's, as places in `LEVELS`.
    format : str or None
        How dates are written where they are not in ISO 8601, as for `strptime`.
    seen : tuple of int
        The places in `LEVELS` that training had. Any other month, weekday or hour gets the nearest of these. In a
        model that has none, it gets no feature.
    span : tuple of int
        Training's first and last months, as 12 × year + the month counted from 0.
    offsets : tuple of int or None
        The seconds by which training's times were ahead of UTC, with None for times that did not say.
    zone : str or None
        The time zone, such as Europe/Paris, that the column's type named in training.
    """

    levels: tuple[int, ...]
    format: str | None
    kind: Literal["dates"] = "dates"
    seen: tuple[int, ...] = ()
    span: tuple[int, ...] = ()
    offsets: tuple[int | None, ...] = ()
    zone: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(low < high for low, high in pairwise((-1, *self.levels, len(LEVELS)))):
            raise ValueError(f"the calendar parts of column {quoted(self.name)} are out of order")
        has_every_part = all(set(self.seen).intersection(part) for part in PARTS.values())
        if self.seen and not (has_every_part and len(self.span) == 2 and self.span[0] <= self.span[1]):
            raise ValueError(f"the record of the dates in column {quoted(self.name)} is incomplete")
        if any(abs(offset or 0) >= SECONDS_IN_DAY for offset in self.offsets):
            raise ValueError(f"column {quoted(self.name)} has an impossible time zone")

    @property
    def width(self) -> int:
        return 1 + len(self.levels)

    @property
    def description(self) -> TermDescription:
        return TermDescription(self.name, "dates")

    def label(self, feature: int) -> str:
        described = self.description
        return described.part_label(LEVELS[self.levels[feature - 1]]) if feature else described.number_label

    def encode(self, batch: Batch) -> tuple[Encoded, Notes]:
        positions, dates = _read_hours(batch[self.name], self.format, self.clock)
        found: dict[Note, np.ndarray] = {}  # for each distinct date, whether the note is true of it
        if self.seen:
            dates = self._in_training_zone(dates, found)
        years, levels = _parts_of(dates)
        if self.seen:
            self._move_to_seen(years, levels, found)
        if MISSING_LEVEL not in self.levels:
            found[Note("missing date", "got the mean year and no other part")] = np.isnan(years)
        features = np.full(len(LEVELS) + 1, -1)  # the extra place is where the level −1 lands
        features[list(self.levels)] = np.arange(1, self.width)
        year, _ = self.standardised(years[positions])
        cells = np.bincount(positions, minlength=len(dates))
        notes = {note: int(cells[is_true].sum()) for note, is_true in found.items()}
        return [year, *map(one_hot, features[levels][:, positions])], notes

    @property
    def clock(self) -> tzinfo | None:
        """The zone that a time which has one is converted to, if training had just one."""
        zone = _named_zone(self.zone) if self.seen else None
        if self.seen and not zone and len(self.offsets) == 1 and self.offsets[0] is not None:
            return timezone(timedelta(seconds=self.offsets[0]))
        return zone

    @property
    def spans_a_year(self) -> bool:
        """Whether a month came twice in training, so that the effect of the year is one of its own."""
        return not self.seen or self.span[1] - self.span[0] >= 12

    def _in_training_zone(self, dates: list[datetime | None], found: dict[Note, np.ndarray]) -> list[datetime | None]:
        """One instant has one hour, if training had one zone. If it had several, it went by each row's own clock."""
        zone = self.clock
        if isinstance(zone, ZoneInfo):  # which may have offsets that training's season lacked
            is_new = [when is not None and when.tzinfo is None for when in dates]
        else:
            is_new = [when is not None and _offset(when) not in self.offsets for when in dates]
        new = np.array(is_new, bool)
        moved = np.array([bool(zone and when and when.tzinfo) for when in dates], bool)
        found[ZONE_CONVERTED], found[ZONE_KEPT] = new & moved, new & ~moved
        return [_converted(when, zone) if when and move else when for when, move in zip(dates, moved, strict=True)]

    def _move_to_seen(self, years: np.ndarray, levels: np.ndarray, found: dict[Note, np.ndarray]) -> None:
        """Replace, in place, the parts whose effects training could not measure."""
        (first, last), nearest = self.span, self._nearest_seen
        is_new = nearest[levels] != levels
        for part, rows in zip(PARTS, is_new, strict=True):
            found[Note("row", f"had {part} that training did not see, and got the nearest that it did")] = rows
        if self.spans_a_year:
            found[YEAR_EXTENDED] = (years < first // 12) | (years > last // 12)
        else:  # no month came twice, so the effect of the year cannot be told from that of the month
            present, given = ~np.isnan(years), years.copy()
            months = _months(years, levels)[present]
            months = np.where(is_new[0, present], months.clip(first, last), months)
            levels[0, present] = nearest[FIRST_MONTH + months.astype(np.intp) % 12]
            years[present] = first // 12 + (levels[0, present] - FIRST_MONTH < first % 12)
            found[YEAR_REPLACED] = present & ~is_new[0] & (years != given)
        levels[:] = nearest[levels]

    @cached_property
    def _nearest_seen(self) -> np.ndarray:
        """For each level, the nearest that training had, round the year, week or day. A tie goes to the earlier."""
        nearest = np.append(np.arange(len(LEVELS)), -1)  # the extra place is where the level −1 lands
        for part in PARTS.values():
            steps = sorted(range(-len(part), len(part)), key=abs)
            for i, level in enumerate(part):
                nearest[level] = next(each for step in steps if (each := part[(i + step) % len(part)]) in self.seen)
        return nearest


def _months(years: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Dates as `Dates.span` counts them, with NaN for a missing one."""
    return 12 * years + levels[0] - FIRST_MONTH


def _offset(when: datetime) -> int | None:
    offset = when.utcoffset()
    return None if offset is None else int(offset.total_seconds())


def _named_zone(name: str | None) -> tzinfo | None:
    """None for a name such as +01:00, or one that this system's database of zones lacks."""
    with contextlib.suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name) if name else None
    return None


def _converted(when: datetime, zone: tzinfo | None) -> datetime:
    with contextlib.suppress(OverflowError):  # 9999-12-31, which often stands for never, has no next day
        return when.astimezone(zone)
    return when


def parse_date(text: str, layout: str | None, order: str = "") -> datetime | None:
    """Read a date, with any time of day.

    Parameters
    ----------
    text : str
        One cell.
    layout : str or None
        A format for `strptime`, which is tried before ISO 8601. A time of day may follow it. Other spellings are
        then read only if they name the month or start with the year.
    order : {"", "dmy", "mdy"}
        Without a layout, what comes first in 01/02/2024.

    Returns
    -------
    datetime or None
        None if the cell is no date.
    """
    if not layout:
        return read_iso(text) or read_date(text, order)
    with contextlib.suppress(ValueError):
        if text.isdecimal():  # as a number it may have lost a zero in front, and no other digit
            padded = text.zfill(len(text) + len(text) % 2)
            when = datetime.strptime(padded, layout)
            return when if when.strftime(layout) == padded else None
        return datetime.strptime(text, layout)
    day, clock = split_clock(text)
    with contextlib.suppress(ValueError):
        return read_date(f"{_day_in_layout(day, layout)} {clock}", "")
    return read_iso(text) or read_date(text, "")


@lru_cache(maxsize=2**16)
def _day_in_layout(text: str, layout: str) -> str:
    return datetime.strptime(text.rstrip(" ,T-"), layout).date().isoformat()


def are_digit_dates(cells: Cells, layout: str) -> bool:
    """Whether these are dates such as 20240131, which would pass for numbers.

    Parameters
    ----------
    cells : Cells
        Missing ones are passed over.
    layout : str
        A format for `strptime`.

    Returns
    -------
    bool
    """
    texts = set(cells.categories()[1]) - MISSING
    return bool(texts) and all(text.isdecimal() and parse_date(text, layout) for text in texts)


def calendar_parts(cells: Cells, layout: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Split dates into their parts. A time stays in its own zone.

    Parameters
    ----------
    cells : Cells
        One that is neither a date nor missing is an error.
    layout : str or None
        A format for `strptime`, which is tried before ISO 8601.

    Returns
    -------
    years : ndarray of shape (n,)
        NaN for a missing cell.
    levels : ndarray of shape (3, n)
        The places in `LEVELS` of the month, the weekday and the hour. A missing cell has −1, −1 and its own level.
    """
    positions, dates = _read_hours(cells, layout)
    years, levels = _parts_of(dates)
    return years[positions], levels[:, positions]


def read_dates(cells: Cells, layout: str | None) -> tuple[np.ndarray, list[datetime | None]]:
    """Each cell's position in a list of dates, and that list, in which None is a missing one."""
    positions, texts = cells.categories()
    layout, order = cells.options.date_format or layout, cells.spelling.order
    dates = []
    for position, text in enumerate(texts):
        when = None if text in MISSING else parse_date(text, layout, order)
        if when is None and text not in MISSING and text.lower() not in map(str.lower, cells.options.na):
            raise cells.error(int((positions == position).argmax()), why_not_a_date(text, layout, order))
        dates.append(when)
    if cells.options.na and cells.options.decodes_extensions:  # the first release matched a mark by its text alone
        marks = {parse_date(mark, layout, order) for mark in cells.options.na}
        dates = [None if when in marks else when for when in dates]
    return positions, dates


def _read_hours(
    cells: Cells, layout: str | None, zone: tzinfo | None = None
) -> tuple[np.ndarray, list[datetime | None]]:
    """As `read_dates`, but right only to the hour, by each time's own clock and by that of any zone."""
    if not (layout or cells.options.date_format) and (cut := cut_to_hours(cells)) is not cells:
        with contextlib.suppress(InputError):  # the message must quote the cell as it was
            positions, dates = read_dates(cut, None)
            if not zone or all(_is_one_hour(when, zone) for when in dates if when and when.tzinfo):
                return positions, dates
    return read_dates(cells, layout)


def _is_one_hour(when: datetime, zone: tzinfo) -> bool:
    """Whether the hour of this time is a single hour in the zone too."""
    first, last = (
        _converted(when.replace(minute=0, second=0), zone),
        _converted(when.replace(minute=59, second=59), zone),
    )
    return first.minute == first.second == 0 and first.utcoffset() == last.utcoffset()


def why_not_a_date(text: str, layout: str | None, order: str) -> str:
    """What is wrong with a cell that `parse_date` cannot read."""
    if order and not layout and read_date(text, "mdy" if order == "dmy" else "dmy"):
        own, usual = ("month", "day") if order == "dmy" else ("day", "month")
        return f"{quoted(text)} has the {own} first, and other cells have the {usual} first"
    return f"{quoted(text)} is not a date like 2024-01-31" + (f" or {layout}" if layout else "")


def _parts_of(dates: Sequence[datetime | None]) -> tuple[np.ndarray, np.ndarray]:
    parts = [
        (when.year, FIRST_MONTH + when.month - 1, FIRST_WEEKDAY + when.weekday(), FIRST_HOUR + when.hour)
        if when
        else (np.nan, -1, -1, MISSING_LEVEL)
        for when in dates
    ]
    found = np.array(parts, float).reshape(-1, 4)
    return found[:, 0], found[:, 1:].T.astype(np.intp)


class DateProfile(OfOneColumn):
    """The profile of a column that is taken for dates until a cell says otherwise.

    Parameters
    ----------
    name : str
        The column.
    layout : str or None
        A format for `strptime`, which is tried before ISO 8601.
    """

    def __init__(self, name: str, layout: str | None) -> None:
        self.name = name
        self.layout = layout
        #: The error for the first cell that is not a date.
        self.error: InputError | None = None
        self.years = RunningMoments()
        #: Which of `LEVELS` occur. The extra place is where the level −1 lands.
        self.seen = np.zeros(len(LEVELS) + 1, bool)
        #: The first and last months, the offsets from UTC and the named zones, as `Dates` describes them.
        self.first, self.last = math.inf, -math.inf
        self.offsets: set[int | None] = set()
        self.zones: set[str | None] = set()

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        if self.error is None:
            try:
                positions, dates = _read_hours(batch[self.name], self.layout)
            except InputError as error:
                self.error = copy(error)  # without its traceback, which holds the batch
                return
            years, levels = _parts_of(dates)
            self.years.add(years[positions], weight)
            self.seen[levels] = True
            months = _months(years, levels)
            self.first = np.fmin.reduce(months, initial=self.first)
            self.last = np.fmax.reduce(months, initial=self.last)
            self.offsets |= {_offset(when) for when in dates if when}
            self.zones.add(getattr(batch[self.name].kind, "tz", None))

    def merge(self, other: Self) -> None:
        self.error = self.error or other.error
        self.years.merge(other.years)
        self.seen |= other.seen
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.offsets |= other.offsets
        self.zones |= other.zones

    def term(self, weight: float, penalised: bool) -> Dates:
        """A part that never varies is left out. Without a penalty, each is measured against its first level."""
        levels = []
        for part in PARTS.values():
            seen = [level for level in part if self.seen[level]]
            levels += seen if penalised and len(seen) > 1 else seen[1:]
        if self.seen[MISSING_LEVEL]:
            levels.append(MISSING_LEVEL)
        return Dates(
            name=self.name,
            mean=self.years.mean,
            scale=self.years.scale(weight),
            levels=tuple(levels),
            format=self.layout,
            seen=tuple(np.flatnonzero(self.seen[:MISSING_LEVEL]).tolist()),
            span=(int(self.first), int(self.last)) if self.first <= self.last else (),
            offsets=tuple(sorted(self.offsets, key=str)),
            zone=next(iter(self.zones)) if len(self.zones) == 1 else None,
        )
