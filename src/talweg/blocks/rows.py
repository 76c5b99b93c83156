"""Rows in blocks. Solvers reach data only through `Rows`, so they do not know where it lives."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from talweg.blocks.matrix import (
    Matrix,
    read_only,
    take_rows,
)
from talweg.blocks.workspace import Allocated, Workspace

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Block:
    #: Rows at a time for array code, so that its temporaries stay in the cache.
    batch_rows: ClassVar[int] = 16384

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
    workspace: Workspace = field(default_factory=Workspace)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: np.ndarray) -> "Block":
        """A copy of some rows, with their weights as they are and an empty workspace."""
        y, weight = read_only(self.y.take(index)), read_only(self.weight.take(index))
        offset = read_only(self.offset[index] if len(self.offset) else self.offset)
        return Block(take_rows(self.X, index), y, weight, offset, np.arange(len(index)))


#: The functions that `brief` has marked.
BRIEF: set[Callable[..., Any]] = set()


def brief(function: Function) -> Function:
    """Mark a function of a block that makes a few small NumPy calls, and so holds the GIL for most of its time."""
    BRIEF.add(function)
    return function


class RowsLost(ConnectionError):
    """Some blocks have gone, and their workspaces with them."""


class Rows(Protocol):
    count: int
    columns: int
    #: How many numbers a pass reads, and whether it reads their column numbers too.
    stored: int
    sparse: bool
    #: The numbers and codes in a row, if the rows are coded and have no sparse part. Otherwise it is zero.
    coded: int
    #: Whether `sweep` is on offer.
    sweeps: bool
    #: Whether the next run of a sweep may be prepared while one is in use. On disk that would hold a second block.
    prefetches: bool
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

    def allocate(self, name: Allocated, width: int) -> None:
        """Keep `width` zeros beside each row, in this field of the workspace."""

    def check_finite(self) -> None:
        """Raise an error that names the first value which is no usable number, if there is one."""


def summed(parts: Iterable[Any]) -> Any:
    return reduce(lambda a, b: tuple(map(operator.add, a, b)) if isinstance(a, tuple) else a + b, parts)
