"""A column of numbers cut at its quantiles, for an effect that is not linear."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from talweg.io.table import Batch
from talweg.tabular.features.profiles import Gather
from talweg.tabular.features.terms import Encoded, Term, one_hot
from talweg.wording import counted, quoted

SIGN = np.uint64(1 << 63)


@dataclass(frozen=True)
class Bins(Term):
    #: Each is the largest number of its bin. The last bin has no end.
    edges: tuple[float, ...]
    #: Whether there is a feature for a missing cell, after the others.
    missing: bool
    #: Whether the first bin has no feature, so that the others are measured against it.
    against_first: bool
    kind: Literal["bins"] = "bins"

    def __post_init__(self) -> None:
        if not all(low < high for low, high in pairwise((-math.inf, *self.edges, math.inf))):
            raise ValueError(f"the bins of column {quoted(self.name)} are out of order")

    @property
    def width(self) -> int:
        return len(self.edges) + 1 + self.missing - self.against_first

    def label(self, feature: int) -> str:
        place, edges = feature + self.against_first, self.edges
        if place >= len(edges):
            return self.name + (" is missing" if place > len(edges) else f" > {edges[-1]:.10g}" if edges else "")
        return f"{edges[place - 1]:.10g} < " * bool(place) + f"{self.name} <= {edges[place]:.10g}"

    def encode(self, batch: Batch) -> tuple[Encoded, int]:
        values = batch[self.name].numbers()
        missing = np.isnan(values)
        places = np.where(missing, len(self.edges) + 1 if self.missing else -1, np.searchsorted(self.edges, values))
        return [one_hot(places - self.against_first)] if self.width else [], 0 if self.missing else int(missing.sum())

    def remark(self, unseen: int) -> str:
        return f"column {quoted(self.name)}: {counted(unseen, 'missing cell')} went in no bin"


class NextByte:
    """Among the numbers that start with each of some prefixes, the weight of each value of the next byte."""

    def __init__(self, name: str, prefixes: np.ndarray, shift: int) -> None:
        self.name, self.prefixes, self.shift = name, prefixes, shift
        self.weights = np.zeros((len(prefixes), 256))

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        values = batch[self.name].numbers() + 0.0  # no negative zero
        bits = values.view(np.uint64)
        leading = np.where(values < 0, ~bits, bits | SIGN) >> self.shift  # these sort as the numbers do
        row = np.searchsorted(self.prefixes, leading >> 8).clip(max=len(self.prefixes) - 1)
        among = (self.prefixes[row] == leading >> 8) & ~np.isnan(values)
        cells = 256 * row[among] + (leading[among] & 255).astype(np.intp)
        self.weights += np.bincount(cells, weight[among], self.weights.size).reshape(-1, 256)

    def merge(self, other: Self) -> None:
        self.weights += other.weights


def quantiles(gather: Gather, name: str, count: int) -> np.ndarray:
    """The distinct values that cut a column into `count` parts of equal weight.

    They are found a byte at a time, in eight passes, so they are exact however the rows are ordered or spread.
    """
    found, wanted = np.zeros(count - 1, np.uint64), np.arange(1, count) / count
    for shift in range(56, -8, -8):
        prefixes, rows = np.unique(found, return_inverse=True)
        gather([tally := NextByte(name, prefixes, shift)])
        below = np.pad(tally.weights.cumsum(axis=1), ((0, 0), (1, 0)))[rows]
        if shift == 56:
            wanted = wanted * below[:, -1] * (1 - 1e-12)  # a tie must not be decided by the order of a sum
        byte = (below[:, 1:] < np.minimum(wanted, below[:, -1])[:, None]).sum(axis=1)
        wanted = wanted - below[np.arange(len(byte)), byte]
        found = found << 8 | byte.astype(np.uint64)
    return np.unique(np.where(found >= SIGN, found ^ SIGN, ~found).view(float))
