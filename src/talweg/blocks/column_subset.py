"""A copy of some columns of rows in memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from talweg.blocks.access import ENTRIES_AHEAD
from talweg.blocks.matrix import Csr, Matrix, read_only, stored
from talweg.blocks.memory import MemoryBlocks
from talweg.blocks.rows import Block
from talweg.blocks.workspace import Workspace
from talweg.compiler.intrinsics import pointer, prefetch_far
from talweg.compiler.jit import kernel


class ColumnSubset(MemoryBlocks):
    """The same blocks with only these columns, which must rise. It can be passed over, but not swept or sampled."""

    sweeps = prefetches = False

    def __init__(self, rows: MemoryBlocks, columns: np.ndarray) -> None:
        self.count, self.columns, self.threads = rows.count, len(columns), rows.threads
        self.sparse, self.coded = rows.sparse, 0
        self._workspace = Workspace()
        self.blocks = rows.each(_with_columns, columns)
        self.stored = sum(stored(block.X) for block in self.blocks)

    def check_finite(self) -> None:
        """The rows that it was copied from have been checked."""


def _with_columns(block: Block, columns: np.ndarray) -> Block:
    return replace(block, X=take_columns(block.X, columns), workspace=Workspace())


def take_columns(X: Matrix, columns: np.ndarray) -> Matrix:
    if not isinstance(X, Csr):
        return read_only(X.take(columns, axis=1))
    places = np.full(X.shape[1], -1, np.int32)
    places[columns] = np.arange(len(columns))
    # There is room for every entry, since pages that are never written cost nothing.
    data, indices = np.empty(stored(X) + 1, X.data.dtype), np.empty(stored(X) + 1, np.uint32)
    starts = np.zeros(X.shape[0] + 1, np.int64)
    _keep_entries(X, places, data, indices, starts)
    return Csr(
        read_only(data[: starts[-1]]), read_only(indices[: starts[-1]]), read_only(starts), (X.shape[0], len(columns))
    )


@kernel
def _keep_entries(X: Any, places: np.ndarray, data: np.ndarray, indices: np.ndarray, starts: np.ndarray) -> None:
    values, columns, place = pointer(X.data, 0), pointer(X.indices, 0), pointer(places, 0)
    new_values, new_columns, kept = pointer(data, 0), pointer(indices, 0), 0
    for i in range(X.shape[0]):
        for p in range(X.indptr[i], X.indptr[i + 1]):
            prefetch_far(values, p + ENTRIES_AHEAD)
            prefetch_far(columns, p + ENTRIES_AHEAD)
            j = place[np.intp(columns[p])]
            new_values[kept], new_columns[kept] = values[p], j  # a branch here could not be predicted
            kept += j >= 0
        starts[i + 1] = kept
