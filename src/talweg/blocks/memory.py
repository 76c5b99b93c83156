"""Row blocks that are views of arrays in memory."""

import math
from collections.abc import Callable, Iterator
from functools import singledispatch
from itertools import pairwise
from typing import Any

import numpy as np

from talweg.blocks.matrix import (
    Csr,
    as_matrix,
    canonical_copy,
    check_finite,
    is_canonical,
    read_only,
    row_range,
    stored,
    take_rows,
)
from talweg.blocks.random import key_of, shuffle_part, spread
from talweg.blocks.rows import Block, Rows, summed
from talweg.blocks.threads import in_parallel
from talweg.blocks.workspace import Allocated

#: A thread is worth waking for this many stored numbers, and a row costs as much as this many more.
MIN_WORK, ROW_WORK = 200_000, 20
#: One kernel call reads no more than this, so that Ctrl-C is answered promptly.
MAX_WORK = 1 << 26
#: A run of a sweep: long enough to hide the cost of a call, and short enough that its order stays in the cache.
RUN_WORK = 1 << 22


@singledispatch
def rows_of(X: Any, y: np.ndarray, weight: np.ndarray | None, offset: np.ndarray | None, threads: int) -> Rows:
    """The kind of rows that suits X."""
    return MemoryRows(X, y, weight, offset, threads)


class MemoryRows:
    """Arrays in memory, cut into a block for each thread without a copy."""

    sweeps, memory = True, math.inf

    def __init__(
        self, X: Any, y: np.ndarray, weight: np.ndarray | None, offset: np.ndarray | None, threads: int
    ) -> None:
        X = as_matrix(X)
        self.count, self.columns = X.shape
        self.sparse = not isinstance(X, np.ndarray)
        self.threads, self.prefetches = threads, threads > 1
        weight = np.full(self.count, 1 / max(self.count, 1)) if weight is None else weight / weight.sum()
        offset = np.empty((0, 1)) if offset is None else offset.reshape(self.count, -1)
        self.whole = Block(X, read_only(y, float), read_only(weight), read_only(offset), np.arange(self.count))
        self._cut()
        if self.sparse and not all(self.each(lambda block: is_canonical(block.X))):
            self.whole.X = canonical_copy(X)
            self._cut()

    def _cut(self) -> None:
        whole = self.whole
        self.stored = stored(whole.X)
        work = self.stored + ROW_WORK * self.count
        parts = max(1, min(self.threads, work // MIN_WORK))
        parts *= 1 + work // (parts * MAX_WORK)
        edges = np.linspace(0, self.count, parts + 1).astype(int)
        if isinstance(whole.X, Csr) and parts > 1:  # equal work, not equal rows
            done = whole.X.indptr[:-1] - whole.X.indptr[0] + ROW_WORK * whole.every
            edges[1:-1] = np.searchsorted(done, work * np.arange(1, parts) // parts)
        self.blocks = [
            Block(
                row_range(whole.X, a, b),
                whole.y[a:b],
                whole.weight[a:b],
                whole.offset[a:b],
                whole.every[: b - a],
                a,
            )
            for a, b in pairwise(sorted(set(edges.tolist())))
        ]

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return in_parallel(lambda block: function(block, *arguments), self.blocks, self.threads)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return summed(self.each(function, *arguments))

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        work = max(RUN_WORK, 16 * self.columns)  # a run ends with a step on every column, which must not dominate
        length = batch * max(1, work // (ROW_WORK + self.stored // self.count) // batch)
        key = None if seed is None else key_of(seed)
        order = self.whole.every if key is None else self.whole.every.copy()
        for start in range(0, self.count, length):
            if key is not None:
                shuffle_part(order, start, length, key)
            yield self.whole, order[start : start + length]

    def sample(self, count: int, seed: int) -> Rows:
        whole = self.whole
        index = spread(self.count, count, seed)
        weight = whole.weight[index] if whole.weight[index].any() else None
        offset = whole.offset[index] if len(whole.offset) else None
        return MemoryRows(take_rows(whole.X, index), whole.y[index], weight, offset, self.threads)

    def allocate(self, name: Allocated, width: int) -> None:
        array = np.zeros((self.count, width))
        setattr(self.whole.workspace, name, array)
        for block in self.blocks:
            setattr(block.workspace, name, array[block.first : block.first + len(block)])

    def check_finite(self) -> None:
        check_finite(self.whole.X)
