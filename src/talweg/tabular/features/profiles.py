"""Profiles of columns. Each accumulator takes batches, and merges with one that took the rows after its own."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from random import Random
from typing import Any, Protocol, Self

import numpy as np

from talweg.errors import InputError, Option
from talweg.io.cells import MISSING, Cells, NotANumber, category_key
from talweg.io.notation.labels import are_labels, lettered_codes
from talweg.io.notation.numbers import number_form
from talweg.io.table import Batch
from talweg.kernels.codes import code_counts
from talweg.maths.moments import merged_moments
from talweg.wording import quoted

#: A number as people format it: 1,5 or $1,200 or USD 12 or <0.1 or 12 kg/m2. Not B12, 18-25 or 3rd.
FORMATTED_NUMBER = re.compile(
    r"""[+-]?(?i:inf|infinity)
    | (?:[A-Z]{3}\s | [A-Za-z]{1,2}(?=\$) | [A-Za-z]{1,3}\.?\s(?=[\d.,\s]+[.,]\d\d$)
         | [A-Za-z]{1,3}(?=\d{1,3}(?:[.,\s]\d{3})+[.,]\d\d$))? \W{0,6}
      \d[\d.,'’_\s]{0,40} (?:[eEdD][+-]?\d+)?
      (?!(?:st|nd|rd|th)$) (?:[^\d]{1,12}|[^\d]{0,10}[m^][23])?""",
    re.VERBOSE,
)
#: What looks like a date in any usual layout, whether or not it can be read.
DATE = re.compile(
    r"""\d{4}([-/.])\d\d?\1\d\d? | \d\d?([-/.])\d\d?\2\d{2,4}
    | \d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4} | [A-Z][a-z]{2,8}\.?\ \d\d?,?\ \d{4}""",
    re.VERBOSE,
)
#: What programs and people write where they have no value. It says nothing of what the other cells hold.
PLACEHOLDER = re.compile(r"(?i)\W{0,3}(?:none|nil|null|missing|unknown|n\W?[ad]|nat)?\W{0,3}|\\N|#[A-Z/0]+[!?]")
#: The name of a column of identifiers, such as user_id, customerID or the index that pandas saves.
IDENTIFIER = re.compile(r"(?i:(?:^|[\W_])(?:id|key|index)(?:$|[\W_]))|[a-z]I[dD]$|^I[dD][A-Z]|^ID|^Unnamed: 0$")
#: The name of a column of dates, in some languages.
DATE_NAME = re.compile(
    r"(?i)date|datum|fecha|time|(?:^|[\W_])(?:day|data|when|month|created|updated|at|on|dob)(?:$|[\W_])"
)
#: How a spreadsheet numbers the days from 1927 to 2064.
SERIAL_DAYS = (10_000, 60_000)
#: Distinct numbers that a profile needs: three tell a constant, two classes and a quantity apart.
DISTINCT_VALUES = 3
#: With fewer rows, a column of measurements may rise, or have no repeats, by chance.
MIN_IDENTIFIER_ROWS = 20
#: Fewer distinct values than this say nothing by their number, apart from how many cells hold them.
MIN_TELLING_LEVELS = 5
#: A cell with this many spaces is a phrase, and not a name.
MIN_PROSE_SPACES = 3
#: Of many levels, so many are drawn and tested first. If half of all would pass, under a quarter of these do with a
#: chance below e⁻⁵⁰, by Hoeffding's inequality.
SCREENED_LEVELS = 400
#: So many levels tell what a column is like, once there are too many to list.
TELLING_LEVELS = 2**15


class Accumulator(Protocol):
    """Something that is learned from all the rows, a batch at a time and perhaps in several processes."""

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        """Take in some rows, each with its weight."""

    def merge(self, other: Any) -> None:
        """Take in what one of the same class found in the rows that follow."""


class OfOneColumn:
    """An accumulator that reads a single column, so that it can be given each distinct value once, with its weight."""

    name: str


#: Makes one pass that adds every row to some accumulators, wherever the rows are.
Gather = Callable[[Sequence[Accumulator]], None]


class RunningMoments:
    """The weighted mean and standard deviation of a column, at scales whose squares would underflow too.

    Parameters
    ----------
    weight : float
        The total weight of the numbers so far.
    mean, deviation : float
        Their mean and standard deviation.
    """

    def __init__(self, weight: float = 0.0, mean: float = 0.0, deviation: float = 0.0) -> None:
        self.weight = weight
        self.mean = mean
        self.deviation = deviation

    def add(self, values: np.ndarray, weight: np.ndarray) -> None:
        """Take in some numbers, each with its weight. NaN is passed over."""
        missing = np.isnan(values)
        if missing.any():
            values, weight = values[~missing], weight[~missing]
        if not len(values):
            return
        total = float(weight.sum())
        share = weight / total
        mean = float(values[0] + np.sum((values - values[0]) * share))  # exact for a constant
        residuals = values - mean
        unit = float(np.abs(residuals).max()) or 1.0
        self.merge(RunningMoments(total, mean, unit * math.sqrt(np.sum((residuals / unit) ** 2 * share))))

    def merge(self, other: "RunningMoments") -> None:
        if not other.weight:
            return
        if not self.weight:
            self.weight, self.mean, self.deviation = other.weight, other.mean, other.deviation
            return
        # In units of the spread no square underflows, and a power of two as the unit adds no rounding.
        spread = max(self.deviation, other.deviation, abs(other.mean - self.mean))
        unit = math.ldexp(1.0, math.frexp(spread)[1])
        mean, variance = merged_moments(
            self.weight,
            self.mean / unit,
            (self.deviation / unit) ** 2,
            other.weight,
            other.mean / unit,
            (other.deviation / unit) ** 2,
        )
        self.weight += other.weight
        self.mean = unit * float(mean)
        self.deviation = unit * math.sqrt(variance)

    def scale(self, weight: float) -> float:
        """The standard deviation among rows of this weight once missing cells hold the mean, or 1 for a constant."""
        return self.deviation * math.sqrt(self.weight / weight) or 1.0


class ColumnProfile:
    """One column, taken for numbers until a cell or the user says otherwise.

    Parameters
    ----------
    name : str
        The column.
    declared : bool
        Whether the user said that these are not numbers. The table's own types may say so later.
    """

    def __init__(self, name: str, declared: bool) -> None:
        self.name = name
        self.declared = declared
        #: The error for the first cell that is not a number.
        self.error: InputError | None = None
        #: Cells that were read as numbers, and as missing, in batches without such a cell.
        self.present = self.missing = 0
        self.moments = RunningMoments()
        #: Some distinct numbers: all of them, if there are fewer than `DISTINCT_VALUES`.
        self.some_values: set[float] = set()
        self.low, self.high = math.inf, -math.inf
        #: Whether the numbers are all whole, and whether each is above all that came before.
        self.whole = self.rising = True

    @property
    def numeric(self) -> bool:
        return not self.declared and self.error is None

    def add(self, cells: Cells, weight: np.ndarray | None) -> np.ndarray | None:
        """Take in some cells, with any weights. Unless they are coded, returns them as numbers while they are such."""
        self.declared |= cells.typed_as_categories
        if not self.numeric:
            return None
        try:
            values = cells.dictionary_numbers() if cells.is_coded else cells.numbers()
        except NotANumber as error:
            self.error = copy(error)  # without its traceback, which holds the batch
            return None
        if not cells.is_coded:
            self.moments.add(values, np.ones(len(values)) if weight is None else weight)
            self._add_values(values, len(values), int(np.isnan(values).sum()))
            return values
        counts = code_counts(cells.codes, len(values))
        totals = counts.astype(float) if weight is None else np.bincount(cells.codes, weight, len(values))
        used = counts > 0
        self.moments.add(values[used], totals[used])
        self._add_values(values[used], len(cells.array), int(counts[np.isnan(values)].sum()))
        return None

    def _add_values(self, values: np.ndarray, cells: int, missing: int) -> None:
        """The values of so many cells, in the order in which they first occur."""
        if missing:
            self.missing += missing
            values = values[~np.isnan(values)]
        if len(values):
            low, high = float(values.min()), float(values.max())
            if len(self.some_values) < DISTINCT_VALUES:
                between = (values > low) & (values < high)
                self.some_values.update([low, high, values[between.argmax()]])
            self.whole = self.whole and bool((values == np.rint(values)).all())
            rising = self.rising and len(values) == cells - missing and bool((values[1:] > values[:-1]).all())
            self._extend(cells - missing, low, high, rising)

    def merge(self, other: Self) -> None:
        self.declared |= other.declared
        self.error = self.error or other.error
        self.missing += other.missing
        self.whole &= other.whole
        self.some_values |= other.some_values
        self.moments.merge(other.moments)
        self._extend(other.present, other.low, other.high, other.rising)

    def _extend(self, count: int, low: float, high: float, rising: bool) -> None:
        self.rising = self.rising and rising and low > self.high
        self.present += count
        self.low, self.high = min(self.low, low), max(self.high, high)

    def mostly_numbers_error(self) -> InputError:
        """The error for a column that is mostly numbers, but has a cell that is none."""
        assert self.error
        return InputError(
            *self.error.message,
            ". The column is mostly numbers: to read it as categories all the same, give ",
            Option("categorical", self.name),
            source=self.error.source,
            line=self.error.line,
            column=self.name,
        )

    def remarks(self) -> list[str]:
        """What a user may not have meant by a column of numbers."""
        name = quoted(self.name)
        if not self.present:
            return [f"Column {name} has no values, and was left out."]
        if len(self.some_values) == 1:
            return [f"Column {name} has a single value, so its coefficient is 0."]
        if self._looks_like_identifier():
            return [f"Column {name} looks like an identifier, and was fitted as a quantity. {_consider('ignore')}"]
        return day_number_remarks(self.name, self.low, self.high)

    def _looks_like_identifier(self) -> bool:
        if not self.whole or self.present < MIN_IDENTIFIER_ROWS:
            return False
        span = self.high - self.low + 1
        # A name alone is not enough: an index that ranges over few values is a quantity or a category.
        named = bool(IDENTIFIER.search(self.name)) and 2 * span > self.present
        return self.rising or span == self.present or named


class Levels(OfOneColumn):
    """Counts the categories of one column.

    Parameters
    ----------
    name : str
        The column.
    max_levels : int
        Counting stops once there are more categories than this.
    """

    def __init__(self, name: str, max_levels: int) -> None:
        self.name = name
        self.max_levels = max_levels
        #: The weight of each category, under the first spelling met.
        self.weights: dict[str, float] = {}
        #: The number of cells of each.
        self.cells: Counter[str] = Counter()
        self._spelling: dict[str, str] = {}

    @property
    def too_many(self) -> bool:
        """Whether counting has stopped."""
        return len(self.weights) > self.max_levels

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        if not self.too_many:
            codes, texts = batch[self.name].categories()
            counts = np.bincount(codes, batch.repeats).astype(np.intp)
            self._count(texts, counts.tolist(), np.bincount(codes, weight).tolist())

    def merge(self, other: Self) -> None:
        if not self.too_many:
            self._count(list(other.weights), list(other.cells.values()), list(other.weights.values()))

    def _count(self, texts: list[str], counts: list[int], weights: list[float]) -> None:
        most = max(self.max_levels + 1, TELLING_LEVELS)
        for text, count, total in zip(texts, counts, weights, strict=True):
            if len(self.weights) >= most:
                return
            level = self._spelling.setdefault(category_key(text), text)
            self.cells[level] += count
            self.weights[level] = self.weights.get(level, 0.0) + total

    @property
    def present(self) -> list[str]:
        """The categories that do not stand for a missing cell."""
        return [level for level in self.cells if level not in MISSING and not PLACEHOLDER.fullmatch(level)]

    def mostly(self, test: Callable[[str], Any]) -> bool:
        """Whether half the cells that are not missing pass the test, or most of many distinct values do."""
        present = self.present
        if len(present) > 2 * SCREENED_LEVELS:
            draws = partial(Random(0).choices, present, k=SCREENED_LEVELS)
            samples = draws(), draws([self.cells[level] for level in present])
            if all(4 * len(list(filter(test, sample))) < SCREENED_LEVELS for sample in samples):
                return False
        passing = list(filter(test, present))
        if all(level[0] in "<>≤≥" for level in passing):  # bounds alone, such as <=50K and >50K, are labels
            return False
        if 2 * sum(self.cells[level] for level in passing) >= sum(self.cells[level] for level in present):
            return True
        return len(passing) >= MIN_TELLING_LEVELS and 2 * len(passing) > len(present)

    def check_not_mostly_numbers(self, profile: ColumnProfile) -> None:
        """Raise if the column is mostly numbers, however they are formatted, and was not declared to be categories."""
        if profile.declared:
            return
        codes = lettered_codes(self.cells)
        is_mostly_numbers = self.mostly(lambda level: level not in codes and looks_like_number(level))
        if is_mostly_numbers and not are_labels(self.present):
            raise profile.mostly_numbers_error()

    def remarks(self) -> list[str]:
        """What a user may not have meant by a column of categories."""
        name = quoted(self.name)
        remarks = []
        if len(self.cells) > max(self.cells.total() / 2, MIN_IDENTIFIER_ROWS):
            is_prose = self.mostly(lambda level: level.count(" ") >= MIN_PROSE_SPACES)
            like, option = ("text", "text") if is_prose else ("an identifier", "ignore")
            remarks.append(
                f"Column {name} looks like {like}: most rows have a category of their own. {_consider(option)}"
            )
        return remarks + near_duplicate_remarks(self.name, self.cells)


def day_number_remarks(name: str, low: float, high: float) -> list[str]:
    """A remark, if a column of numbers in this range is likely to be a spreadsheet's dates."""
    if not (DATE_NAME.search(name) and SERIAL_DAYS[0] <= low <= high <= SERIAL_DAYS[1]):
        return []
    return [
        f"Column {quoted(name)} looks like a spreadsheet's day numbers, and was fitted as a quantity. "
        "For its months and weekdays, save it as dates."
    ]


def near_duplicate_remarks(name: str, levels: Iterable[str]) -> list[str]:
    """A remark on the first two categories that differ only in letter case, Unicode form, blanks or a final stop."""
    first_with_key: dict[str, str] = {}
    for level in levels:
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".\0").split())
        first = first_with_key.setdefault(key, level)
        if first != level:
            return [f"Column {quoted(name)} has both {quoted(first)} and {quoted(level)}, which count as different."]
    return []


def looks_like_number(text: str) -> bool:
    """Whether a cell is a number in some format, whether or not it can be read."""
    return bool(FORMATTED_NUMBER.fullmatch(text) or number_form(text)) and not DATE.match(text)


def _consider(option: str) -> str:
    """A model stores its remarks, and shows them in Python and in the command alike, so they use neither spelling."""
    return f'Consider the "{option}" option.'
