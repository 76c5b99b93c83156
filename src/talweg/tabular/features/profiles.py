"""Learning what columns hold. Each tally takes batches, and merges with one that took the rows after its own."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import MISSING, Cells, NotANumber, category_key
from talweg.io.table import Batch
from talweg.wording import quoted

#: A number as people dress it: 1,5 or $1,200 or USD 12 or <0.1 or 12 kg/m2. Not B12, 18-25 or 3rd.
DRESSED_NUMBER = re.compile(
    r"""[+-]?(?i:inf|infinity)
    | (?:[A-Z]{3}\s | [A-Za-z]{1,2}(?=\$) | [A-Za-z]{1,3}\.?\s(?=[\d.,]+[.,]\d\d$))? \W{0,6}
      \d[\d.,'’_\s]{0,40} (?:[eEdD][+-]?\d+)?
      (?!(?:st|nd|rd|th)$) (?:[^\d]{1,12}|[^\d]{0,10}[m^][23])?""",
    re.VERBOSE,
)
DATE = re.compile(
    r"""\d{4}([-/.])\d\d?\1\d\d? | \d\d?([-/.])\d\d?\2\d{2,4}
    | \d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4} | [A-Z][a-z]{2,8}\.?\ \d\d?,?\ \d{4}""",
    re.VERBOSE,
)
#: What programs and people write where they have no value. It says nothing of what the other cells hold.
PLACEHOLDER = re.compile(r"(?i)\W{0,3}(?:none|nil|null|missing|unknown|n\W?[ad]|nat)?\W{0,3}|\\N|#[A-Z/0]+[!?]")
IDENTIFIER = re.compile(r"(?i:(?:^|[\W_])(?:id|key|index)(?:$|[\W_]))|[a-z]I[dD]$|^I[dD][A-Z]|^ID|^Unnamed: 0$")


class Accumulator(Protocol):
    def add(self, batch: Batch, weight: np.ndarray) -> None: ...

    def merge(self, other: Any) -> None: ...


#: Puts every row to some tallies, wherever the rows are.
Gather = Callable[[Sequence[Accumulator]], None]


class Moments:
    """A weighted mean and spread, merged batch by batch with no sum of squares to cancel or underflow."""

    def __init__(self, weight: float = 0.0, mean: float = 0.0, root_of_squares: float = 0.0) -> None:
        self.weight, self.mean, self.root_of_squares = weight, mean, root_of_squares

    def add(self, values: np.ndarray, weight: np.ndarray) -> None:
        """NaN is passed over."""
        if (missing := np.isnan(values)).any():
            values, weight = values[~missing], weight[~missing]
        if len(values):
            total = float(weight.sum())
            mean = float(values[0] + np.sum((values - values[0]) * (weight / total)))  # exact for a constant
            deviations = values - mean
            size = float(np.abs(deviations).max()) or 1.0
            self.merge(Moments(total, mean, size * math.sqrt(np.sum((deviations / size) ** 2 * weight))))

    def merge(self, other: "Moments") -> None:
        if other.weight:
            share, shift = other.weight / (self.weight + other.weight), other.mean - self.mean
            roots = self.root_of_squares, other.root_of_squares, shift * math.sqrt(self.weight * share)
            self.root_of_squares = math.hypot(*roots)
            self.mean += shift * share
            self.weight += other.weight

    def scale(self, weight: float) -> float:
        """The standard deviation among rows of this weight once missing cells hold the mean, or 1 for a constant."""
        return self.root_of_squares / math.sqrt(weight) or 1.0


class ColumnProfile:
    """One column, taken for numbers until a cell or the user says otherwise."""

    def __init__(self, name: str, declared: bool) -> None:
        self.name = name
        #: Whether the user or the table's own types said that these are not numbers.
        self.declared = declared
        #: The first cell that is not a number.
        self.fault: NotANumber | None = None
        #: Cells that were read as numbers, and as missing, in batches without a fault.
        self.present = self.missing = 0
        self.moments = Moments()
        #: Up to three distinct numbers, and the two extremes.
        self.some_values: set[float] = set()
        self.low, self.high = math.inf, -math.inf
        #: Whether the numbers are all whole, and whether each is above all that came before.
        self.whole = self.rising = True

    @property
    def numeric(self) -> bool:
        return not self.declared and self.fault is None

    def add(self, cells: Cells, weight: np.ndarray) -> np.ndarray | None:
        """Returns the numbers, for as long as the column is that."""
        self.declared |= cells.typed_as_categories
        if not self.numeric:
            return None
        try:
            numbers = values = cells.numbers()
        except NotANumber as fault:
            self.fault = NotANumber(str(fault))
            return None
        self.moments.add(values, weight)
        if (missing := np.isnan(values)).any():
            self.missing += int(missing.sum())
            values = values[~missing]
        if len(values):
            low, high = float(values.min()), float(values.max())
            if len(self.some_values) < 3:
                self.some_values.update([low, high, values[((values > low) & (values < high)).argmax()]])
            self.whole = self.whole and bool((values == np.rint(values)).all())
            self._extend(len(values), low, high, self.rising and bool((values[1:] > values[:-1]).all()))
        return numbers

    def merge(self, other: Self) -> None:
        self.declared, self.fault = self.declared or other.declared, self.fault or other.fault
        self.missing, self.whole = self.missing + other.missing, self.whole and other.whole
        self.some_values |= other.some_values
        self.moments.merge(other.moments)
        self._extend(other.present, other.low, other.high, other.rising)

    def _extend(self, count: int, low: float, high: float, rising: bool) -> None:
        self.rising = self.rising and rising and low > self.high
        self.present, self.low, self.high = self.present + count, min(self.low, low), max(self.high, high)

    def refusal(self) -> InputError:
        return InputError(
            f"{self.fault}. The column is mostly numbers: to read it as categories all the same, "
            f"give --categorical {quoted(self.name)}"
        )

    def remarks(self) -> list[str]:
        """What a user may not have meant by a column of numbers."""
        name, span = quoted(self.name), self.high - self.low + 1
        if not self.present:
            return [f"Column {name} has no values, and was left out."]
        if len(self.some_values) == 1:
            return [f"Column {name} has a single value, so its coefficient is 0."]
        named = IDENTIFIER.search(self.name) and 2 * span > self.present
        if self.whole and self.present >= 20 and (self.rising or span == self.present or named):
            return [f"Column {name} looks like an identifier, and was fitted as a quantity. Consider --ignore."]
        return []


class Levels:
    """The categories of one column. Counting stops once there are more than `most`."""

    def __init__(self, name: str, most: int) -> None:
        self.name, self.most = name, most
        #: The weight of each category, under the first spelling met.
        self.weights: dict[str, float] = {}
        #: The number of cells of each.
        self.cells: Counter[str] = Counter()
        self._spelling: dict[str, str] = {}

    @property
    def many(self) -> bool:
        return len(self.weights) > self.most

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        if not self.many:
            codes, texts = batch[self.name].categories()
            self._count(texts, np.bincount(codes).tolist(), np.bincount(codes, weight).tolist())

    def merge(self, other: Self) -> None:
        if not self.many:
            self._count(list(other.weights), list(other.cells.values()), list(other.weights.values()))

    def _count(self, texts: list[str], counts: list[int], weights: list[float]) -> None:
        for text, count, total in zip(texts, counts, weights, strict=True):
            level = self._spelling.setdefault(category_key(text), text)
            self.cells[level] += count
            self.weights[level] = self.weights.get(level, 0.0) + total

    def mostly(self, test: Callable[[str], Any]) -> bool:
        """Whether half the cells that are not missing pass the test, or most of many distinct values do."""
        present = [level for level in self.cells if level not in MISSING and not PLACEHOLDER.fullmatch(level)]
        passing, cells = list(filter(test, present)), self.cells.__getitem__
        if all(level[0] in "<>≤≥" for level in passing):  # bounds alone, such as <=50K and >50K, are labels
            return False
        return 2 * sum(map(cells, passing)) >= sum(map(cells, present)) or 2 * len(passing) > max(len(present), 9)

    def refuse_spoiled_numbers(self, survey: ColumnProfile) -> None:
        if not survey.declared and self.mostly(lambda level: DRESSED_NUMBER.fullmatch(level) and not DATE.match(level)):
            raise survey.refusal()

    def remarks(self) -> list[str]:
        """What a user may not have meant by a column of categories."""
        name, remarks = quoted(self.name), []
        if len(self.cells) > max(self.cells.total() / 2, 20):
            prose = self.mostly(lambda level: level.count(" ") >= 3)
            like, option = ("text", "--text") if prose else ("an identifier", "--ignore")
            remarks.append(
                f"Column {name} looks like {like}: most rows have a category of their own. Consider {option}."
            )
        loose: dict[str, str] = {}
        for level in self.cells:
            key = unicodedata.normalize("NFKC", level).casefold().rstrip(".\0")
            if loose.setdefault(key, level) != level:
                pair = f"{quoted(loose[key])} and {quoted(level)}"
                return [*remarks, f"Column {name} has both {pair}, which count as different."]
        return remarks
