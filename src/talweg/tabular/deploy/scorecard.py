"""The part of a fitted model that decides its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from talweg.io.cells import MISSING, category_key, numeric_marks
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Target
from talweg.tabular.reading.speller import TableSpelling


@dataclass(frozen=True, eq=False)
class Scorecard:
    """What exports and the scorer of one row are made from.

    Parameters
    ----------
    encoding, target, coef, intercept
        As in `FittedTable`.
    names : sequence of str
        A name for each of the encoding's terms.
    na : tuple of str
        The user's marks of a missing cell.
    spelling : TableSpelling
        How training's table wrote its numbers and dates.
    sparse : str or None
        "libsvm" or "vw", for a model of sparse text.
    """

    encoding: Encoding
    target: Target
    coef: np.ndarray
    intercept: np.ndarray
    names: Sequence[str]
    na: tuple[str, ...]
    spelling: TableSpelling
    sparse: str | None

    @cached_property
    def effects(self) -> np.ndarray:
        """A row for each feature and a column for each score. The last row is zero, for the feature −1."""
        return np.ascontiguousarray(np.vstack([self.coef.T, np.zeros(len(self.coef))]))

    @cached_property
    def category_marks(self) -> frozenset[str]:
        """The `category_key` of each of the user's marks."""
        return frozenset(map(category_key, self.na))

    @cached_property
    def text_marks(self) -> list[str]:
        """The texts that stand for a missing number or date, in each usual case."""
        return sorted(MISSING.union(*((mark, mark.lower(), mark.upper(), mark.title()) for mark in self.na)))

    @cached_property
    def comma_columns(self) -> frozenset[str]:
        """Those that had a decimal comma in training, where the text 1.200 is not 1.2."""
        return frozenset(each.column for each in self.spelling.columns if each.decimal == ",")

    @cached_property
    def number_marks(self) -> list[float]:
        """The numbers that stand for a missing cell."""
        return sorted(set(numeric_marks(self.na, ".", "")))
