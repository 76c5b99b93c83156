"""Row blocks on the workers of a cluster. Only a function's arguments and its sums travel."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from talweg.blocks.cluster import Cluster
from talweg.blocks.disk import DiskRows
from talweg.blocks.rows import Block, summed
from talweg.blocks.workspace import Allocated
from talweg.errors import InputError
from talweg.maths.methods.named import method_named

WHOLE, SAMPLE = "whole", "sample"


def check_full_batch(optimizer: Any, batch_size: int | None) -> None:
    method = method_named(optimizer)
    if method and (batch_size or method.batch):
        raise InputError(
            f"{method.name} goes through the rows one batch after another, which a cluster cannot do. "
            'Use "auto", or a method that takes all the rows in each step, such as nesterov'
        )


class Part:
    """What a worker holds. Before `ClusterRows` is made, `rows` must have the key `WHOLE`."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.rows: dict[str, DiskRows] = {}


class ClusterRows:
    """Making one restores any lost part, and empties the workspaces. Its methods raise `RowsLost`."""

    sweeps = prefetches = False

    def __init__(self, cluster: Cluster, against: int | None, name: str = WHOLE) -> None:
        self.cluster, self.against, self.name = cluster, against, name
        sizes = (cluster.ask if name == WHOLE else cluster.call)(_size, name)
        counts, columns, stored, sparse, coded, masses, memories = zip(*sizes, strict=True)
        self.count, self.columns, self.stored, self.sparse = sum(counts), max(columns), sum(stored), any(sparse)
        self.coded, self.memory = max(coded), min(memories)
        cluster.call(_begin, name, against, [0, *accumulate(counts)], sum(masses))

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [result for results in self._call("each", function, *arguments) for result in results]

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return summed(self._call("total", function, *arguments))

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        raise InputError("rows on a cluster cannot be swept one after another")

    def sample(self, count: int, seed: int) -> "ClusterRows":
        """It too stays on the workers."""
        self.cluster.call(_sample, self.name, count / self.count, seed)
        return ClusterRows(self.cluster, self.against, SAMPLE)

    def allocate(self, name: Allocated, width: int) -> None:
        self._call("allocate", name, width)

    def check_finite(self) -> None:
        self._call("check_finite")

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        return [each for answer in self.cluster.call(_apply, self.name, method, arguments) for each in answer]


def _size(part: Part, name: str) -> tuple[Any, ...]:
    rows = part.rows[name]
    return rows.count, rows.columns, rows.stored, rows.sparse, rows.coded, rows.mass, rows.memory


def _begin(part: Part, name: str, against: int | None, firsts: list[int], mass: float) -> None:
    part.rows[name].begin(against, firsts[part.number], mass)


def _sample(part: Part, name: str, share: float, seed: int) -> None:
    part.rows[SAMPLE] = part.rows[name].sample(math.ceil(share * part.rows[name].count), seed)


def _apply(part: Part, name: str, method: str, arguments: tuple[Any, ...]) -> list[Any]:
    """A part without rows has nothing to say."""
    return [getattr(part.rows[name], method)(*arguments)] if part.rows[name].count else []
