"""Row blocks that are views of arrays in memory."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, singledispatch
from itertools import pairwise
from typing import Any

import numpy as np

from talweg.blocks.coded import CodedMatrix, coded_width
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
from talweg.blocks.rows import BRIEF, Block, Rows, summed
from talweg.blocks.threads import in_parallel
from talweg.blocks.workspace import Allocated, SampleName, Workspace

#: A thread is worth waking for this many stored numbers, and a row costs as much as this many more.
MIN_WORK, ROW_WORK = 600_000, 20
#: One kernel call reads no more than this, so that Ctrl-C is answered promptly.
MAX_WORK = 1 << 26
#: A run of a sweep: long enough to hide the cost of a call, and short enough that its order stays in the cache.
RUN_WORK = 1 << 22
#: Coded rows are so small that temporary arrays would outweigh them, so their blocks have at most this many.
MAX_CODED_ROWS = 1 << 19
#: On fewer rows than this, threads that run a `brief` function would only wait for each other.
MAX_BRIEF_ROWS = 100_000


@singledispatch
def rows_of(X: Any, y: np.ndarray, weight: np.ndarray | None, offset: np.ndarray | None, threads: int) -> Rows:
    """The kind of rows that suits X."""
    return MemoryRows(X, y, weight, offset, threads)


class MemoryBlocks:
    """Blocks in memory, which threads read side by side."""

    blocks: list[Block]
    count: int
    sparse: bool
    threads: int
    _workspace: Workspace
    memory = math.inf

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(self._results(function, arguments))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return summed(self._results(function, arguments))

    def _results(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
        threads = 1 if function in BRIEF and self.count < MAX_BRIEF_ROWS else self.threads
        for start in range(0, len(self.blocks), threads):
            blocks = self.blocks[start : start + threads]
            yield from in_parallel(lambda block: function(block, *arguments), blocks, threads)

    def allocate(self, name: Allocated, width: int) -> None:
        array = np.zeros((self.count, width))
        setattr(self._workspace, name, array)
        for block in self.blocks:
            setattr(block.workspace, name, array[block.first : block.first + len(block)])


class MemoryRows(MemoryBlocks):
    """Arrays in memory, cut into a block for each thread without a copy."""

    sweeps = True

    def __init__(
        self, X: Any, y: np.ndarray, weight: np.ndarray | None, offset: np.ndarray | None, threads: int
    ) -> None:
        X = as_matrix(X)
        self.count, self.columns = X.shape
        self.sparse, self.coded = not isinstance(X, np.ndarray), coded_width(X)
        self.threads, self.prefetches = threads, threads > 1
        self._X, self._y = X, read_only(y, float)
        self._weight = None if weight is None else read_only(weight / weight.sum())
        self._offset = read_only(np.empty((0, 1)) if offset is None else offset.reshape(self.count, -1))
        self._workspace = Workspace()
        self._cut()
        if isinstance(X, Csr) and not all(self.each(lambda block: is_canonical(block.X))):
            self._X = canonical_copy(X)
            self._cut()

    @cached_property
    def whole(self) -> Block:
        """All the rows as one block, for sweeps."""
        weight = self._even_weights(self.count) if self._weight is None else self._weight
        return Block(self._X, self._y, weight, self._offset, np.arange(self.count), 0, self._workspace)

    def _even_weights(self, count: int) -> np.ndarray:
        return read_only(np.full(count, 1 / max(self.count, 1)))

    def _cut(self) -> None:
        X = self._X
        self.stored = stored(X)
        work = self.stored + ROW_WORK * self.count
        parts = max(1, min(self.threads, work // MIN_WORK))
        coded_rows = self.count if isinstance(X, CodedMatrix) else 0
        parts *= 1 + max(work // (parts * MAX_WORK), coded_rows // (parts * MAX_CODED_ROWS))
        edges = np.linspace(0, self.count, parts + 1).astype(int)
        if isinstance(X, Csr) and parts > 1:  # equal work, not equal rows
            starts, rows = X.indptr, range(self.count)
            for n in range(1, parts):
                edges[n] = bisect_left(rows, work * n // parts, key=lambda i: starts[i] - starts[0] + ROW_WORK * i)
        every = np.arange(np.diff(edges).max())  # the blocks share it, and their weights if those are even
        even = self._even_weights(len(every) if self._weight is None else 0)
        self.blocks = [
            Block(
                row_range(X, a, b),
                self._y[a:b],
                even[: b - a] if self._weight is None else self._weight[a:b],
                self._offset[a:b],
                every[: b - a],
                a,
            )
            for a, b in pairwise(sorted(set(edges.tolist())))
        ]

    def total_on_sample(self, function: Callable[..., Any], name: SampleName, *arguments: Any) -> Any:
        """As `total`, for a function that reads only a block's rows and its sample. Neighbours' samples are joined."""
        sizes = np.cumsum([len(getattr(block.workspace, name)[0]) for block in self.blocks])
        parts = self.threads * (1 + int(sizes[-1]) // (self.threads * MAX_CODED_ROWS))
        if parts >= len(self.blocks):
            return self.total(function, name, *arguments)

        def on_joined(numbers: np.ndarray) -> Any:
            blocks = self.blocks[numbers[0] : numbers[-1] + 1]
            samples = [getattr(block.workspace, name) for block in blocks]
            index = np.concatenate([rows + block.first for (rows, _), block in zip(samples, blocks, strict=True)])
            joined = replace(blocks[0], X=self._X, first=0, workspace=Workspace())
            setattr(joined.workspace, name, (index, np.concatenate([omega for _, omega in samples])))
            return function(joined, name, *arguments)

        groups = np.array_split(np.arange(len(self.blocks)), parts)
        rounds = (groups[start : start + self.threads] for start in range(0, parts, self.threads))
        return summed(each for some in rounds for each in in_parallel(on_joined, some, self.threads))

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
        index = spread(self.count, count, seed)
        weight = self._weight[index] if self._weight is not None and self._weight[index].any() else None
        offset = self._offset[index] if len(self._offset) else None
        return MemoryRows(take_rows(self._X, index), self._y[index], weight, offset, self.threads)

    def check_finite(self) -> None:
        check_finite(self._X)
