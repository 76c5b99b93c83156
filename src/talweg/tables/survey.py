"""Learning what columns hold, from batches that are gone through twice."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from talweg.errors import InputError
from talweg.tables.cells import MISSING, Cells, NotANumber, category_key
from talweg.tables.limits import MOST_CATEGORIES
from talweg.tables.table import Batch
from talweg.tables.wording import progress, quoted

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


class Moments:
    """A weighted mean and spread, merged batch by batch with no sum of squares to cancel or underflow."""

    def __init__(self) -> None:
        self.weight = self.mean = self.root_of_squares = 0.0

    def add(self, values: np.ndarray, weight: np.ndarray) -> None:
        if not len(values):
            return
        total = float(weight.sum())
        mean = float(values[0] + np.sum((values - values[0]) * (weight / total)))  # exact for a constant
        deviations = values - mean
        size = float(np.abs(deviations).max()) or 1.0
        root = size * math.sqrt(np.sum((deviations / size) ** 2 * weight))
        share, shift = total / (self.weight + total), mean - self.mean
        self.root_of_squares = math.hypot(self.root_of_squares, root, shift * math.sqrt(self.weight * share))
        self.mean += shift * share
        self.weight += total


class Survey:
    """One column, taken for numbers until a cell or the user says otherwise."""

    def __init__(self, name: str, categorical: bool) -> None:
        self.name = name
        #: Whether the user or the table's own types said that these are categories.
        self.declared = categorical
        #: The first cell that is not a number.
        self.fault: NotANumber | None = None
        self.rows = self.missing = 0
        self.weight = 0.0
        self.moments = Moments()
        #: Up to three distinct numbers.
        self.some_values: set[float] = set()
        #: The weight of each category, under the first spelling met.
        self.levels: dict[str, float] = {}
        #: The number of cells of each.
        self.cells: Counter[str] = Counter()
        self._spelling: dict[str, str] = {}

    @property
    def numeric(self) -> bool:
        return not self.declared and self.fault is None

    @property
    def scale(self) -> float:
        """The standard deviation once missing cells hold the mean, or 1 for a constant."""
        return self.moments.root_of_squares / math.sqrt(self.weight) or 1.0

    def add_numbers(self, cells: Cells, weight: np.ndarray) -> None:
        self.rows += len(weight)
        self.weight += float(weight.sum())
        self.declared |= cells.typed_as_categories
        if not self.numeric:
            return
        try:
            values = cells.numbers()
        except NotANumber as fault:
            self.fault = fault
            return
        if (missing := np.isnan(values)).any():
            self.missing += int(missing.sum())
            values, weight = values[~missing], weight[~missing]
        self.moments.add(values, weight)
        if len(self.some_values) < 3 and len(values):
            low, high = values.min(), values.max()
            self.some_values.update([low, high, values[((values > low) & (values < high)).argmax()]])

    def add_categories(self, cells: Cells, weight: np.ndarray) -> None:
        codes, texts = cells.categories()
        counts, weights = np.bincount(codes).tolist(), np.bincount(codes, weight).tolist()
        for text, count, total in zip(texts, counts, weights, strict=True):
            level = self._spelling.setdefault(category_key(text), text)
            self.cells[level] += count
            self.levels[level] = self.levels.get(level, 0.0) + total
        if len(self.levels) > MOST_CATEGORIES:
            self.refuse_spoiled_numbers()
            raise InputError(
                f"{cells.source}, column {quoted(self.name)}: more than {MOST_CATEGORIES:,} categories, "
                "which is the limit. Group them, or leave the column out with --ignore"
            )

    def refuse_spoiled_numbers(self) -> None:
        """Stop where most cells, or most of many distinct values, were meant as numbers."""
        if self.declared:
            return
        present = [level for level in self.cells if level not in MISSING]
        numbers = [level for level in present if DRESSED_NUMBER.fullmatch(level) and not DATE.match(level)]
        if all(level[0] in "<>≤≥" for level in numbers):  # bounds alone, such as <=50K and >50K, are labels
            return
        cells = self.cells.__getitem__
        if 2 * sum(map(cells, numbers)) >= sum(map(cells, present)) or 2 * len(numbers) > max(len(present), 9):
            raise InputError(
                f"{self.fault}. The column is mostly numbers: to read it as categories all the same, "
                f"give --categorical {quoted(self.name)}"
            )

    def remarks(self) -> list[str]:
        """What a user may not have meant."""
        name, remarks = quoted(self.name), []
        if self.numeric:
            if self.missing == self.rows:
                remarks.append(f"Column {name} has no values, and was left out.")
            elif len(self.some_values) == 1:
                remarks.append(f"Column {name} has a single value, so its coefficient is 0.")
        elif not self.declared and 2 * len(list(filter(DATE.match, self.levels))) > len(self.levels):
            remarks.append(f"Column {name} holds dates. Each is a category, so a new date has no effect.")
        elif len(self.levels) > max(self.rows / 2, 20):
            remarks.append(f"Most rows have a category of their own in column {name}. Consider --ignore.")
        loose: dict[str, str] = {}
        for level in self.levels:
            key = unicodedata.normalize("NFKC", level).casefold().rstrip(".\0")
            if loose.setdefault(key, level) != level:
                pair = f"{quoted(loose[key])} and {quoted(level)}"
                return [*remarks, f"Column {name} has both {pair}, which count as different."]
        return remarks


def survey_columns(
    batches: Iterable[Batch],
    names: Sequence[str],
    categorical: Collection[str],
    weigh: Callable[[Batch], np.ndarray],
) -> dict[str, Survey]:
    """`batches` is gone through twice, since the last cell of a column can show that it is not numbers."""
    surveys = {name: Survey(name, name in categorical) for name in names}
    for batch in batches:
        progress.info("examining the columns: row %s", f"{batch.rows[0]:,}")
        weight = weigh(batch)
        for name, survey in surveys.items():
            survey.add_numbers(batch[name], weight)
    if others := [survey for survey in surveys.values() if not survey.numeric]:
        for batch in batches:
            progress.info("counting categories: row %s", f"{batch.rows[0]:,}")
            weight = weigh(batch)
            for survey in others:
                survey.add_categories(batch[survey.name], weight)
    for survey in others:
        survey.refuse_spoiled_numbers()
    return surveys
