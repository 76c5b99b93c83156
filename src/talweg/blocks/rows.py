"""Rows in blocks. Solvers reach data only through `Rows`, so they do not know where it lives."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from functools import reduce, singledispatch
from itertools import pairwise
from typing import Any, ClassVar, Protocol

import numpy as np

from talweg.blocks.matrix import (
    Matrix,
    as_matrix,
    check_finite,
    is_tidy,
    read_only,
    row_range,
    stored,
    take_rows,
    tidied,
)
from talweg.blocks.random import key_of, shuffle_part, spread
from talweg.blocks.threads import in_parallel

#: A thread is worth waking for this many stored numbers, and a row costs as much as this many more.
MIN_WORK, ROW_WORK = 200_000, 20
#: One kernel call reads no more than this, so that Ctrl-C is answered promptly.
MAX_WORK = 1 << 26
#: A run of a sweep.
RUN_WORK = 1 << 22


@dataclass
class Block:
    #: Rows at a time for array code, so that its temporaries stay in the cache.
    stretch: ClassVar[int] = 16384

    X: Matrix
    y: np.ndarray
    #: The weights of all blocks together sum to one.
    weight: np.ndarray
    #: A row per row and a column per score, or no rows at all.
    offset: np.ndarray
    #: 0, 1, 2, ... for kernels that take a list of rows.
    every: np.ndarray
    #: The number of its first row among all rows.
    first: int = 0
    #: What solvers keep beside the rows, by name: arrays, and tuples of them.
    state: MutableMapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: np.ndarray) -> "Block":
        """A copy of some rows, with their weights as they are and no state."""
        per_row = self.y.take(index), self.weight.take(index), self.offset[index] if len(self.offset) else self.offset
        y, weight, offset = map(read_only, per_row)
        return Block(take_rows(self.X, index), y, weight, offset, np.arange(len(index)))


class RowsLost(ConnectionError):
    """Some blocks have gone, and their state with them."""


class Rows(Protocol):
    count: int
    columns: int
    #: How many numbers a pass reads, and whether it reads their column numbers too.
    stored: int
    sparse: bool
    #: Whether `sweep` is on offer.
    sweeps: bool
    #: The bytes that the fit is asked to stay within.
    memory: float

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """function(block, *arguments) for every block, in block order. On a cluster both must pickle."""

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of what `each` gives, in block order and never all held at once: numbers, arrays or tuples."""

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        """Every row once, in runs of whole batches within a block: shuffled by the seed, or in order."""

    def sample(self, count: int, seed: int) -> "Rows":
        """A copy of about `count` random rows."""

    def allocate(self, name: str, width: int) -> None:
        """Keep `width` zeros beside each row, as `block.state[name]`."""

    def check_finite(self) -> None:
        """Raise an error that names the first value which is no usable number, if there is one."""


def summed(parts: Iterable[Any]) -> Any:
    return reduce(lambda a, b: tuple(map(operator.add, a, b)) if isinstance(a, tuple) else a + b, parts)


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
        self.threads = threads
        weight = np.full(self.count, 1 / max(self.count, 1)) if weight is None else weight / weight.sum()
        offset = np.empty((0, 1)) if offset is None else offset.reshape(self.count, -1)
        self.whole = Block(X, read_only(y, float), read_only(weight), read_only(offset), np.arange(self.count))
        self._cut()
        if self.sparse and not all(self.each(lambda block: is_tidy(block.X))):
            self.whole.X = tidied(X)
            self._cut()

    def _cut(self) -> None:
        whole = self.whole
        self.stored = stored(whole.X)
        work = self.stored + ROW_WORK * self.count
        parts = max(1, min(self.threads, work // MIN_WORK))
        parts *= 1 + work // (parts * MAX_WORK)
        edges = np.linspace(0, self.count, parts + 1).astype(int)
        if not isinstance(whole.X, np.ndarray) and parts > 1:  # equal work, not equal rows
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
        length = batch * max(1, max(RUN_WORK, 16 * self.columns) // (ROW_WORK + self.stored // self.count) // batch)
        order, key = (self.whole.every, None) if seed is None else (self.whole.every.copy(), key_of(seed))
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

    def allocate(self, name: str, width: int) -> None:
        array = self.whole.state[name] = np.zeros((self.count, width))
        for block in self.blocks:
            block.state[name] = array[block.first : block.first + len(block)]

    def check_finite(self) -> None:
        check_finite(self.whole.X)
