"""Some rows with all that a solver needs of them, on their way into a block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talweg.blocks.matrix import Matrix, stacked, stored_bytes, take_rows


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
        return stored_bytes(self.X) + len(self.y) * 8 * (6 + 12 * scores)

    def taken(self, index: np.ndarray) -> "RowChunk":
        offset = None if self.offset is None else self.offset[index]
        return RowChunk(take_rows(self.X, index), self.y[index], self.weight[index], offset)


def joined(pieces: Sequence[RowChunk]) -> RowChunk:
    if len(pieces) == 1:
        return pieces[0]
    matrices, y, weight, offset = zip(*pieces, strict=True)
    offsets = None if offset[0] is None else np.concatenate(offset)
    return RowChunk(stacked(*matrices), np.concatenate(y), np.concatenate(weight), offsets)
