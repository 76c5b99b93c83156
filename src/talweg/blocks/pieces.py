"""Some rows with all that a solver needs of them, on their way into a block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talweg.blocks.matrix import Csr, Matrix, stored, take_rows


class RowChunk(NamedTuple):
    X: Matrix
    y: np.ndarray
    #: In any units.
    weight: np.ndarray
    #: A row per row and a column per score.
    offset: np.ndarray | None

    def cost(self, scores: int) -> int:
        """Bytes of memory while a solver works on these rows, with its workspace and its temporary arrays."""
        # A row has six numbers of its own, and each score up to twelve in the workspace and in temporary arrays.
        return stored(self.X) * (12 if isinstance(self.X, Csr) else 8) + len(self.y) * 8 * (6 + 12 * scores)

    def taken(self, index: np.ndarray) -> "RowChunk":
        offset = None if self.offset is None else self.offset[index]
        return RowChunk(take_rows(self.X, index), self.y[index], self.weight[index], offset)


def joined(pieces: Sequence[RowChunk]) -> RowChunk:
    if len(pieces) == 1:
        return pieces[0]
    matrices, y, weight, offset = zip(*pieces, strict=True)
    offsets = None if offset[0] is None else np.concatenate(offset)
    return RowChunk(_stacked(matrices), np.concatenate(y), np.concatenate(weight), offsets)


def _stacked(matrices: Sequence[Matrix]) -> Matrix:
    sparse = [X for X in matrices if isinstance(X, Csr)]
    if not sparse:
        return np.concatenate([np.asarray(X) for X in matrices])
    ends = np.concatenate([[0], *(np.diff(X.indptr) for X in sparse)]).cumsum()
    data, indices = np.concatenate([X.data for X in sparse]), np.concatenate([X.indices for X in sparse])
    return Csr(data, indices, ends, (len(ends) - 1, sparse[0].shape[1]))
