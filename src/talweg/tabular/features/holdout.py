"""Which rows are set aside as they are read, before anything is learned from them."""

import contextlib
from dataclasses import dataclass, replace
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np

from talweg.blocks.random import key_of
from talweg.errors import InputError, Message, Option
from talweg.glm.selection.folds import FOLDS, folds_in_turn
from talweg.io.arrays import from_numpy
from talweg.io.cells import MISSING, Cells, category_key
from talweg.io.notation.numbers import read_number
from talweg.io.options import as_strings
from talweg.io.table import Batch, Table
from talweg.options import ValidationOptions
from talweg.tabular.features.dates import parse_date, read_dates
from talweg.tabular.features.hashed import text_keys
from talweg.tabular.features.target import Roles, own_numbers, with_counts
from talweg.wording import listed, quoted

#: Less would hold out no row of any table, and makes strata too long to number exactly.
MIN_FRACTION = 1e-9
#: The column that takes the place of `split_by`: a draw from 0 to 1, which the rows of one value share.
GROUP_DRAWS = "\0groups"


class Split:
    """A rule for the rows to hold out. It gives the same answer however the table is cut into batches."""

    #: The options that asked for it, for a message.
    asked: Message = ("the split",)
    #: Which rows it holds out, as a clause that follows "the rows". It is empty for rows drawn at random.
    described = ""

    def chooses(self, batch: Batch) -> np.ndarray:
        """Whether each row is held out."""
        raise NotImplementedError

    def divide(self, batch: Batch, roles: Roles) -> tuple[Batch, Batch]:
        """The rows to fit, and the rows that are held out."""
        held = self.chooses(batch)
        return batch.where(~held), batch.where(held)


class RandomRows(Split):
    """A split by the rows' numbers. It divides the copies of a row that stands for several."""

    def is_held_out(self, rows: np.ndarray) -> np.ndarray:
        """Whether each of these rising row numbers, counted from 1, is held out."""
        raise NotImplementedError

    def other_copies(self, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """How many are held out of so many more copies of each row."""
        raise NotImplementedError

    def copies_held_out(self, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Of each row's copies, how many are held out: one as `is_held_out` says, and the others at random."""
        return self.is_held_out(rows) + self.other_copies(rows, counts - 1)

    def chooses(self, batch: Batch) -> np.ndarray:
        return self.is_held_out(batch.rows)

    def divide(self, batch: Batch, roles: Roles) -> tuple[Batch, Batch]:
        if not roles.has_counts:
            return super().divide(batch, roles)
        counts = roles.weights(batch)
        held = self.copies_held_out(batch.rows, counts)
        return with_counts(batch, counts - held), with_counts(batch, held)


@dataclass(frozen=True)
class RandomShare(RandomRows):
    """One row at random from each run of 1/fraction, so that sorted rows are covered evenly.

    Parameters
    ----------
    fraction : float
        The share of the rows to hold out.
    seed : int
        The same seed chooses the same rows.
    """

    fraction: float
    seed: int

    @property
    def asked(self) -> Message:  # type: ignore[override]
        return (Option("holdout", self.fraction),)

    def is_held_out(self, rows: np.ndarray) -> np.ndarray:
        share = min(self.fraction, 1 - self.fraction)  # above a half, it is the rows to keep that are drawn
        stratum = ((rows - 1) * share).astype(np.intp)
        start, stop = np.ceil(stratum / share), np.ceil((stratum + 1) / share)
        first = int(stratum[0])
        generator = np.random.Generator(np.random.PCG64(self.seed).advance(first))
        draws = generator.random(stratum[-1] - first + 1)
        picked = rows - 1 == start + np.floor(draws[stratum - first] * (stop - start))
        return picked if share == self.fraction else ~picked

    def other_copies(self, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return _binomial(rows, counts, self.fraction, np.random.PCG64(self.seed).jumped())


@dataclass(frozen=True)
class RandomFold(RandomRows):
    """One of `FOLDS` parts, which between them have each row, and each copy of a row, once."""

    fold: int
    seed: int

    def is_held_out(self, rows: np.ndarray) -> np.ndarray:
        return folds_in_turn(rows - 1, key_of((self.seed, FOLDS))) == self.fold

    def other_copies(self, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        for fold in range(self.fold + 1):  # each takes its share of what the earlier ones left
            taken = _binomial(rows, counts, 1 / (FOLDS - fold), np.random.PCG64(self.seed).jumped(fold + 1))
            counts = counts - taken
        return taken


@dataclass(frozen=True)
class RandomGroups(Split):
    """All the rows of the values whose draws are from `low` up to `high`."""

    column: str
    low: float
    high: float

    @property
    def asked(self) -> Message:  # type: ignore[override]
        return Option("holdout", self.high), ", which draws whole values of ", Option("split_by", self.column), ","

    @property
    def described(self) -> str:  # type: ignore[override]
        return f"of some values of {quoted(self.column)}, drawn at random"

    def chooses(self, batch: Batch) -> np.ndarray:
        draws = group_draws(batch)
        return (self.low <= draws) & (draws < self.high)


@dataclass(frozen=True)
class NamedValues(Split):
    """The rows in which a column has one of some values."""

    column: str
    values: tuple[str, ...]

    @property
    def asked(self) -> Message:  # type: ignore[override]
        return Option("holdout_value"), f", with {listed(self.values)},"

    @property
    def described(self) -> str:  # type: ignore[override]
        return f"in which {quoted(self.column)} is {'one of ' * (len(self.values) > 1)}{listed(self.values)}"

    def chooses(self, batch: Batch) -> np.ndarray:
        positions, texts = batch[self.column].categories()
        wanted = set(map(category_key, self.values))
        return np.array([category_key(text) in wanted for text in texts])[positions]


@dataclass(frozen=True)
class LaterPeriod(Split):
    """The rows in which a column has a certain number or date, or a later one."""

    column: str
    #: As the user wrote it, and as it was read.
    text: str
    start: float | datetime
    date_format: str | None

    @property
    def asked(self) -> Message:  # type: ignore[override]
        return (Option("holdout_from", self.text),)

    @property
    def described(self) -> str:  # type: ignore[override]
        return f"in which {quoted(self.column)} is {self.text} or later"

    def chooses(self, batch: Batch) -> np.ndarray:
        cells, start = batch[self.column], self.start
        if isinstance(start, datetime):
            positions, dates = read_dates(cells, self.date_format)
            after = np.array([np.nan if when is None else _seconds_after(start, when) for when in dates])[positions]
        else:
            after = cells.numbers() - start
        if np.isnan(after).any():
            problem = "the cell is missing, so ", Option("holdout_from"), " cannot tell whether to hold its row out"
            raise cells.error(int(np.isnan(after).argmax()), *problem)
        return after >= 0


@dataclass(frozen=True)
class Grouping:
    """The column whose rows of one value are never divided, by a holdout or by folds."""

    column: str
    seed: int

    def with_draws(self, batch: Batch) -> Batch:
        """The batch with the column `GROUP_DRAWS`."""
        return replace(
            batch, records=batch.records.append_column(GROUP_DRAWS, from_numpy(self._draws(batch[self.column])))
        )

    def _draws(self, cells: Cells) -> np.ndarray:
        positions, texts = cells.categories()
        return text_keys(f"{self.seed} {_group_key(text)}" for text in texts)[positions] / 2.0**32

    def folds(self, draws: np.ndarray) -> list[RandomGroups]:
        """Up to `FOLDS` parts with equally many of these rows' values, so that five values are five folds."""
        distinct = np.unique(draws)
        starts = [float(each[0]) for each in np.array_split(distinct, min(FOLDS, len(distinct)))]
        return [RandomGroups(self.column, low, high) for low, high in zip(starts, [*starts[1:], 1.0], strict=True)]


def group_draws(batch: Batch) -> np.ndarray:
    """What `Grouping.with_draws` added to a batch."""
    return own_numbers(batch, GROUP_DRAWS)


def check_split(options: ValidationOptions) -> None:
    """Refuse what is wrong with the options about held-out rows whatever the table is."""
    fraction: Any = options.holdout
    if fraction is not None and not (isinstance(fraction, Real) and MIN_FRACTION <= float(fraction) < 1):
        raise InputError(
            Option("holdout"), f" takes a share of the rows between 0 and 1, such as 0.2, not {fraction!r}"
        )
    given = [name for name in ("holdout", "holdout_from", "holdout_value") if getattr(options, name) is not None]
    if len(given) > 1:
        raise InputError("give ", Option(given[0]), " or ", Option(given[1]), ", and not both")
    if given and given != ["holdout"] and options.split_by is None:
        raise InputError(Option(given[0]), " needs a column to look in: name it with ", Option("split_by"))


def requested_grouping(table: Table, options: ValidationOptions, target: str | None, seed: int) -> Grouping | None:
    """The user's `split_by`, matched to a column of the table."""
    if options.split_by is None:
        return None
    if table.sparse:
        raise InputError(Option("split_by"), f" is for tables, and {table.source} is {table.layout} text")
    column = table.find(str(options.split_by))
    if column == table.match(str(target)):
        raise InputError(f"column {quoted(column)} is the target, so it cannot be ", Option("split_by"))
    return Grouping(column, int(seed))


def requested_split(
    options: ValidationOptions, grouping: Grouping | None, date_format: str | None, seed: int
) -> Split | None:
    """The rows that the user asked to hold out, if any, from options that `check_split` has passed."""
    if options.holdout is not None:
        fraction = float(options.holdout)
        return RandomGroups(grouping.column, 0.0, fraction) if grouping else RandomShare(fraction, int(seed))
    if grouping and options.holdout_value is not None:
        return NamedValues(grouping.column, tuple(each.strip() for each in as_strings(options.holdout_value)))
    if grouping and options.holdout_from is not None:
        text = str(options.holdout_from).strip()
        start = (date_format and parse_date(text, date_format)) or read_number(text, ".")
        if start is None and (start := parse_date(text, None)) is None:
            raise InputError(Option("holdout_from"), f" takes a number or a date like 2024-01-31, not {quoted(text)}")
        return LaterPeriod(grouping.column, text, start, date_format)
    return None


def _binomial(rows: np.ndarray, counts: np.ndarray, chance: float, source: "np.random.PCG64") -> np.ndarray:
    """Successes in each row's trials, by a draw that depends on the row's number alone."""
    from scipy.stats import binom  # slow to import, and most fits never need it

    draws = np.random.Generator(source.advance(int(rows[0]))).random(rows[-1] - rows[0] + 1)[rows - rows[0]]
    found, some = np.zeros(len(rows)), counts > 0
    found[some] = binom.ppf(draws[some], counts[some], chance).clip(min=0)
    return found


def _group_key(text: str) -> str:
    """One file may have 007 as text and the next as a number, and joining two groups does no harm."""
    if text in MISSING:
        return ""
    with contextlib.suppress(ValueError):
        return repr(float(text))
    return category_key(text)


def _seconds_after(start: datetime, when: datetime) -> float:
    """By the clock as written, unless both have a time zone."""
    if not (start.tzinfo and when.tzinfo):
        start, when = start.replace(tzinfo=None), when.replace(tzinfo=None)
    return (when - start).total_seconds()
