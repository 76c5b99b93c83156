"""What the additive model is told of its input, which is coded rows whose numbers and codes are as they were read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from talweg.blocks.coded import CodedMatrix, basis_of, coded_matrix, coding_of
from talweg.blocks.matrix import as_matrix


@dataclass(frozen=True, eq=False)
class Predictor:
    """One column, and how it enters the model.

    Parameters
    ----------
    kind : {"curve", "linear", "bins", "category", "text"}
        Text is the matrix's sparse part, whose features must be the first.
    source : int
        Its place among the matrix's codes if it has `levels`, and otherwise among its numbers, where NaN is a gap.
    levels : int
        How many codes it has, or for text how many features.
    values : array, optional
        For a number that is held as codes, the value of each code.
    direction : {0, 1, -1}
        Whether the score is free in this number, never falls as it rises, or never rises.
    edges : array, optional
        For bins, the highest value of each but the last.
    features : array, optional
        For a category whose levels share effects, as dates do, a row of features for each level.
    """

    kind: Literal["curve", "linear", "bins", "category", "text"]
    source: int = 0
    levels: int = 0
    values: np.ndarray | None = None
    direction: int = 0
    edges: np.ndarray | None = None
    features: np.ndarray | None = None

    @property
    def ordered(self) -> bool:
        return self.kind in ("curve", "linear", "bins")

    def read(self, X: CodedMatrix, index: Any = slice(None)) -> np.ndarray:
        """Its numbers in these rows, or a category's codes."""
        column = (X.codes if self.levels else X.numbers)[self.source][index]
        return column if self.values is None else self.values.take(column)


def raw_matrix(
    rows: int, numbers: Sequence[np.ndarray], codes: Sequence[np.ndarray], levels: Sequence[int], text: Any = None
) -> CodedMatrix:
    """Columns as a block for the additive model. `text` is a sparse matrix of any further features."""
    width = 0 if text is None else text.shape[1]
    columns = width + len(numbers)
    coding = coding_of(columns, range(width, columns), [basis_of(count, [], []) for count in levels])
    rest = None if text is None else as_matrix(text)._replace(shape=(rows, columns))  # type: ignore[union-attr]
    return coded_matrix(coding, rows, numbers, codes, rest)
