"""Dates as calendar parts: the year as a number, and the month, weekday and hour as categories."""

import contextlib
import re
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import MISSING, Cells
from talweg.io.table import Batch
from talweg.tabular.features.profiles import Moments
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
#: Where the levels of each part start: month, weekday, hour, and the one for a missing cell.
STARTS = (0, 12, 19, 43)


@dataclass(frozen=True)
class Dates(Scaled):
    #: The features after the year's, as places in `LEVELS`.
    levels: tuple[int, ...]
    #: How dates are written where they are not in ISO 8601.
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
        years, levels = calendar(batch[self.name], self.format)
        features = np.full(len(LEVELS) + 1, -1)
        features[list(self.levels)] = np.arange(1, self.width)
        year, missing = self.standardised(years)
        return [year, *map(one_hot, features[levels])], 0 if STARTS[-1] in self.levels else int(missing.sum())

    def remark(self, unseen: int) -> str:
        return f"column {quoted(self.name)}: {counted(unseen, 'missing date')} got the mean year and no other part"


def moment(text: str, layout: str | None) -> datetime | None:
    with contextlib.suppress(ValueError):
        if layout and text.isdecimal():  # as a number it may have lost a zero in front, and no other digit
            when = datetime.strptime(whole := text.zfill(len(text) + len(text) % 2), layout)
            return when if when.strftime(layout) == whole else None
        if layout:
            return datetime.strptime(text, layout)
    with contextlib.suppress(ValueError):
        if ISO_DATE.match(text):
            return datetime.fromisoformat(text.replace("/", "-"))
    return None


def in_digits(cells: Cells, layout: str) -> bool:
    """Whether these are dates such as 20240131, which would pass for numbers."""
    texts = set(cells.categories()[1]) - MISSING
    return bool(texts) and all(text.isdecimal() and moment(text, layout) for text in texts)


def calendar(cells: Cells, layout: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's year, and three rows of its places in `LEVELS`, or −1. A time stays in its own zone."""
    positions, texts = cells.categories()
    parts: list[tuple[float, int, int, int]] = []
    for text in texts:
        if text in MISSING:
            parts.append((np.nan, -1, -1, STARTS[3]))
        elif when := moment(text, layout):
            parts.append((when.year, when.month - 1, STARTS[1] + when.weekday(), STARTS[2] + when.hour))
        else:
            like = "2024-01-31" + (f" or {layout}" if layout else "")
            place = cells.place(int((positions == len(parts)).argmax()))
            raise InputError(f"{place}: {quoted(text)} is not a date like {like}")
    found = np.array(parts)[positions]
    return found[:, 0], found[:, 1:].T.astype(np.intp)


class Calendar:
    """One column, taken for dates until a cell says otherwise."""

    def __init__(self, name: str, layout: str | None) -> None:
        self.name, self.layout = name, layout
        #: The first cell that is not a date.
        self.fault: InputError | None = None
        self.years, self.seen = Moments(), np.zeros(len(LEVELS) + 1, bool)

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        if self.fault is None:
            try:
                years, levels = calendar(batch[self.name], self.layout)
            except InputError as fault:
                self.fault = fault.with_traceback(None)
                return
            self.years.add(years, weight)
            self.seen[levels] = True

    def merge(self, other: Self) -> None:
        self.fault = self.fault or other.fault
        self.years.merge(other.years)
        self.seen |= other.seen

    def term(self, weight: float, penalised: bool) -> Dates:
        """A part that never varies is left out. Without a penalty, each is measured against its first level."""
        levels = []
        for start, stop in pairwise(STARTS):
            seen = (start + np.flatnonzero(self.seen[start:stop])).tolist()
            levels += seen if penalised and len(seen) > 1 else seen[1:]
        levels += [STARTS[-1]] * bool(self.seen[STARTS[-1]])
        return Dates(self.name, self.years.mean, self.years.scale(weight), tuple(levels), self.layout)
