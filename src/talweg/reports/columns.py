"""The columns that a model is checked by, as one number for each row, and those numbers cut into bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np

from talweg.io.table import Batch
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates, read_dates
from talweg.tabular.features.encoding import Column
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.holdout import GROUP_DRAWS, group_draws
from talweg.tabular.features.surfaces import indicated
from talweg.tabular.features.terms import Categories, Numbers
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.model.layout import MIN_WITH_EXPONENT, figures

#: So many columns are checked at most, the most important first.
MAX_CHECKED = 200
#: From this many rows on, the outer hundredths of a number are bands of their own, since a line misses most there.
ROWS_FOR_TAILS, TAIL = 20_000, 0.01
DAY = timedelta(days=1)
OTHERS, GAP = "(others)", "(missing)"
Role = Literal["feature", "exposure", "offset"]


class Bands(NamedTuple):
    """A division of some rows."""

    #: Each row's band.
    codes: np.ndarray
    #: For each band, its range or its category, and a shorter name for an axis.
    names: list[str]
    ticks: list[str]


@dataclass(frozen=True, eq=False)
class CheckedColumn:
    """One of a model's columns of numbers, dates or categories, or its exposure or offset."""

    term: Column
    role: Role = "feature"

    @property
    def name(self) -> str:
        return self.term.name

    @property
    def holds(self) -> Literal["numbers", "dates", "categories"]:
        if isinstance(self.term, Numbers | Curve | Bins):
            return "numbers"
        return "dates" if isinstance(self.term, Dates) else "categories"

    def read(self, batch: Batch) -> np.ndarray:
        """Numbers, days, or the features of categories, with −1 for a category that has none."""
        term = self.term
        if self.holds == "numbers":
            return batch[term.name].numbers()
        if isinstance(term, Dates):
            positions, dates = read_dates(batch[term.name], term.format)
            days = [(when.replace(tzinfo=None) - datetime.min) / DAY if when else np.nan for when in dates]
            return np.array(days)[positions]
        return indicated(term.encode(batch)[0], 0, len(batch)).astype(float)

    def bands(self, values: np.ndarray, weight: np.ndarray, count: int) -> Bands:
        """About so many bands of what `read` gave: ranges of equal weight, or the heaviest categories and the rest."""
        if self.holds == "categories":
            return self._commonest(values.astype(np.intp), weight, count)
        return ranges(values, weight, count, are_days=self.holds == "dates")

    def level(self, feature: int) -> str:
        """The name of a category, by what `read` gives for it."""
        term = self.term
        if feature >= 0:
            return short_label(term.name, term.label(feature))
        return (term.reference or GAP) if isinstance(term, Categories) and term.reference is not None else "(unseen)"

    def _commonest(self, features: np.ndarray, weight: np.ndarray, count: int) -> Bands:
        totals = np.bincount(features + 1, weight)
        kept = np.argsort(-totals, kind="stable")[: min(count, np.count_nonzero(totals))]
        places = np.full(len(totals), len(kept))
        places[kept] = np.arange(len(kept))
        names = [self.level(each - 1) for each in kept.tolist()] + [OTHERS] * bool(np.count_nonzero(totals) > len(kept))
        return Bands(places[features + 1], names, names)


@dataclass(frozen=True)
class ColumnReader:
    """Gives a row for each row: a value for each of `columns`, and last the draw of its group, or NaN."""

    columns: Sequence[CheckedColumn]

    def __call__(self, batch: Batch) -> np.ndarray:
        draws = group_draws(batch) if GROUP_DRAWS in batch else np.full(len(batch), np.nan)
        return np.column_stack([*(column.read(batch) for column in self.columns), draws])


def checkable_columns(model: FittedTable) -> list[CheckedColumn]:
    """All the model's columns but free text, the most important first."""
    ranked = sorted(
        zip(model.encoding.columns, model.fits.values(), strict=False), key=lambda each: -(each[1].importance or 0)
    )
    return [CheckedColumn(term) for term, _ in ranked if not isinstance(term, Hashed) or term.unit == "categories"]


def role_columns(model: FittedTable) -> list[CheckedColumn]:
    """The exposure and the offset, whose effects the model assumes and does not fit."""
    roles = model.target.roles
    named: dict[Role, str | None] = {"exposure": roles.exposure, "offset": roles.offset}
    return [CheckedColumn(Numbers(name, 0.0, 1.0, 0), role) for role, name in named.items() if name is not None]


def ranges(values: np.ndarray, weight: np.ndarray, count: int, are_days: bool = False) -> Bands:
    """About `count` ranges of equal weight, and then a band for any NaN. Equal values stay together."""
    present = ~np.isnan(values)
    distinct, place = np.unique(values[present], return_inverse=True)
    band_of = np.arange(len(distinct))
    if len(distinct) > count:
        mass = np.bincount(place, weight[present])
        cuts = np.arange(1, count) / count
        if len(values) >= ROWS_FOR_TAILS and count >= 10:
            cuts = np.concatenate([[TAIL], cuts, [1 - TAIL]])
        # By the middle of each value's own weight, so that a heavy value is a band by itself.
        _, band_of = np.unique(np.searchsorted(cuts, (mass.cumsum() - mass / 2) / mass.sum()), return_inverse=True)
    firsts = np.flatnonzero(np.diff(band_of, prepend=-1))
    lasts = np.append(firsts[1:], len(distinct))[: len(firsts)] - 1
    codes = np.full(len(values), len(firsts))
    codes[present] = band_of[place]
    lows, highs = (_spelled(distinct[ends].tolist(), are_days) for ends in (firsts, lasts))
    names = [low if low == high else f"{low} to {high}" for low, high in zip(lows, highs, strict=True)]
    gap = [] if present.all() else [GAP]
    return Bands(codes, names + gap, lows + gap)


def short_label(column: str, label: str) -> str:
    """A feature's name without that of its column."""
    if label == f"{column} is missing":
        return GAP
    if label.startswith((f"{column}=", f"{column}: ", f"{column} ")):
        return label[len(column) + 1 :].strip().replace("<=", "≤")
    return f"({label.replace(between, ', ')}]" if (between := f" < {column} <= ") in label else label


def _spelled(values: list[float], are_days: bool) -> list[str]:
    """Whole numbers may be years or codes, so they keep their digits."""
    if are_days:
        return [date.fromordinal(min(int(days) + 1, date.max.toordinal())).isoformat() for days in values]
    if all(value.is_integer() and abs(value) < MIN_WITH_EXPONENT for value in values):
        return [f"{value:.0f}" for value in values]
    return figures(values)
