"""What the additive model is told of its input, which is coded rows whose numbers and codes are as they were read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from talweg.blocks.coded import CodedMatrix, basis_of, coded_matrix, coding_of
from talweg.blocks.matrix import as_matrix


@dataclass(frozen=True, eq=False)
class Covariate:
    """One column, and how it enters the model.

    Parameters
    ----------
    kind : {"curve", "linear", "bins", "category", "text"}
        Text is in the matrix's sparse part, whose features must be the first, in the order of these covariates.
    source : int
        A category's place among the matrix's codes, or a number's among its numbers, where NaN is a gap.
    levels : int
        How many features text has, or how many levels a category. The code after its last level is for none.
    direction : {0, 1, -1}
        Whether the score is free in this number, never falls as it rises, or never rises.
    edges : array, optional
        For bins, the highest value of each but the last.
    """

    kind: Literal["curve", "linear", "bins", "category", "text"]
    source: int = 0
    levels: int = 0
    direction: int = 0
    edges: np.ndarray | None = None

    @property
    def ordered(self) -> bool:
        return self.kind in ("curve", "linear", "bins")

    def read(self, X: CodedMatrix, index: Any = slice(None)) -> np.ndarray:
        """Its numbers in these rows, or a category's codes."""
        return (X.numbers if self.ordered else X.codes)[self.source][index]


def raw_matrix(
    rows: int, numbers: Sequence[np.ndarray], codes: Sequence[np.ndarray], levels: Sequence[int], text: Any = None
) -> CodedMatrix:
    """Columns as a block for the additive model. `text` is a sparse matrix of any further features."""
    width = 0 if text is None else text.shape[1]
    columns = width + len(numbers)
    coding = coding_of(columns, range(width, columns), [basis_of(count + 1, [], []) for count in levels])
    rest = None if text is None else as_matrix(text)._replace(shape=(rows, columns))  # type: ignore[union-attr]
    return coded_matrix(coding, rows, numbers, codes, rest)
