"""Dates as calendar parts: the year as a number, and the month, weekday and hour as categories."""

import contextlib
import re
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import MISSING, Cells
from talweg.io.table import Batch
from talweg.tabular.features.profiles import RunningMoments
from talweg.tabular.features.terms import Encoded, Scaled, one_hot
from talweg.wording import counted, quoted

ISO_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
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
    """

    levels: tuple[int, ...]
    format: str | None
    kind: Literal["dates"] = "dates"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(low < high for low, high in pairwise((-1, *self.levels, len(LEVELS)))):
            raise ValueError(f"the calendar parts of column {quoted(self.name)} are out of order")

    @property
    def width(self) -> int:
        return 1 + len(self.levels)

    def label(self, feature: int) -> str:
        return f"{self.name} {LEVELS[self.levels[feature - 1]] if feature else 'year'}"

    def encode(self, batch: Batch) -> tuple[Encoded, int]:
        years, levels = calendar_parts(batch[self.name], self.format)
        features = np.full(len(LEVELS) + 1, -1)  # the extra place is where the level −1 lands
        features[list(self.levels)] = np.arange(1, self.width)
        year, missing = self.standardised(years)
        unseen = 0 if MISSING_LEVEL in self.levels else int(missing.sum())
        return [year, *map(one_hot, features[levels])], unseen

    def remark(self, unseen: int) -> str:
        return f"column {quoted(self.name)}: {counted(unseen, 'missing date')} got the mean year and no other part"


def parse_date(text: str, layout: str | None) -> datetime | None:
    """Read a date, with any time of day.

    Parameters
    ----------
    text : str
        One cell.
    layout : str or None
        A format for `strptime`, which is tried before ISO 8601.

    Returns
    -------
    datetime or None
        None if the cell is no date.
    """
    with contextlib.suppress(ValueError):
        if layout and text.isdecimal():  # as a number it may have lost a zero in front, and no other digit
            padded = text.zfill(len(text) + len(text) % 2)
            when = datetime.strptime(padded, layout)
            return when if when.strftime(layout) == padded else None
        if layout:
            return datetime.strptime(text, layout)
    with contextlib.suppress(ValueError):
        if ISO_DATE.match(text):
            return datetime.fromisoformat(text.replace("/", "-"))
    return None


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
    positions, texts = cells.categories()
    parts: list[tuple[float, int, int, int]] = []
    for position, text in enumerate(texts):
        if text in MISSING:
            parts.append((np.nan, -1, -1, MISSING_LEVEL))
        elif when := parse_date(text, layout):
            month = FIRST_MONTH + when.month - 1
            parts.append((when.year, month, FIRST_WEEKDAY + when.weekday(), FIRST_HOUR + when.hour))
        else:
            like = f"2024-01-31 or {layout}" if layout else "2024-01-31"
            raise cells.error(int((positions == position).argmax()), f"{quoted(text)} is not a date like {like}")
    found = np.array(parts)[positions]
    return found[:, 0], found[:, 1:].T.astype(np.intp)


class DateProfile:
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

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        if self.error is None:
            try:
                years, levels = calendar_parts(batch[self.name], self.layout)
            except InputError as error:
                self.error = copy(error)  # without its traceback, which holds the batch
                return
            self.years.add(years, weight)
            self.seen[levels] = True

    def merge(self, other: Self) -> None:
        self.error = self.error or other.error
        self.years.merge(other.years)
        self.seen |= other.seen

    def term(self, weight: float, penalised: bool) -> Dates:
        """A part that never varies is left out. Without a penalty, each is measured against its first level."""
        levels = []
        for start, stop in pairwise((FIRST_MONTH, FIRST_WEEKDAY, FIRST_HOUR, MISSING_LEVEL)):
            seen = (start + np.flatnonzero(self.seen[start:stop])).tolist()
            levels += seen if penalised and len(seen) > 1 else seen[1:]
        if self.seen[MISSING_LEVEL]:
            levels.append(MISSING_LEVEL)
        return Dates(self.name, self.years.mean, self.years.scale(weight), tuple(levels), self.layout)
