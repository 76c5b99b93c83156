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

SIGN_BIT = np.uint64(1 << 63)
#: A quantile is sought this share below its weight, so that a tie is not decided by the rounding of a sum.
TIE_MARGIN = 1e-12


@dataclass(frozen=True)
class Bins(Term):
    """An indicator for each range of a column of numbers.

    Parameters
    ----------
    name : str
        The column.
    edges : tuple of float
        Each is the largest number of its bin. The last bin has no end.
    missing : bool
        Whether there is a feature for a missing cell, after the others.
    against_first : bool
        Whether the first bin has no feature, so that the others are measured against it.
    """

    edges: tuple[float, ...]
    missing: bool
    against_first: bool
    kind: Literal["bins"] = "bins"

    def __post_init__(self) -> None:
        if not all(low < high for low, high in pairwise((-math.inf, *self.edges, math.inf))):
            raise ValueError(f"the bins of column {quoted(self.name)} are out of order")

    @property
    def width(self) -> int:
        return len(self.edges) + 1 + int(self.missing) - int(self.against_first)

    def label(self, feature: int) -> str:
        place = feature + int(self.against_first)
        edges = self.edges
        if place > len(edges):
            return f"{self.name} is missing"
        if not edges:
            return self.name
        if place == len(edges):
            return f"{self.name} > {edges[-1]:.10g}"
        upper = f"{self.name} <= {edges[place]:.10g}"
        return f"{edges[place - 1]:.10g} < {upper}" if place else upper

    def encode(self, batch: Batch) -> tuple[Encoded, int]:
        values = batch[self.name].numbers()
        missing = np.isnan(values)
        missing_bin = len(self.edges) + 1 if self.missing else -1
        places = np.where(missing, missing_bin, np.searchsorted(self.edges, values))
        slots = [one_hot(places - int(self.against_first))] if self.width else []
        return slots, 0 if self.missing else int(missing.sum())

    def remark(self, unseen: int) -> str:
        return f"column {quoted(self.name)}: {counted(unseen, 'missing cell')} went in no bin"


class RadixHistogram:
    """One pass of a radix selection: among numbers with given leading bytes, the weight of each next byte.

    Parameters
    ----------
    name : str
        The column.
    prefixes : ndarray of uint64
        The leading bytes of the numbers' sort keys, distinct and rising.
    shift : int
        The bits of a sort key that come after the next byte.
    """

    def __init__(self, name: str, prefixes: np.ndarray, shift: int) -> None:
        self.name = name
        self.prefixes = prefixes
        self.shift = shift
        self.weights = np.zeros((len(prefixes), 256))

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        values = batch[self.name].numbers()
        leading = _sort_keys(values) >> self.shift
        prefix = leading >> 8
        row = np.searchsorted(self.prefixes, prefix).clip(max=len(self.prefixes) - 1)
        among = (self.prefixes[row] == prefix) & ~np.isnan(values)
        cells = 256 * row[among] + (leading[among] & 255).astype(np.intp)
        self.weights += np.bincount(cells, weight[among], self.weights.size).reshape(-1, 256)

    def merge(self, other: Self) -> None:
        self.weights += other.weights


def quantiles(gather: Gather, name: str, count: int) -> np.ndarray:
    """Find the values that cut a column into parts of equal weight.

    This is radix selection: a byte at a time, in eight passes. It is exact however the rows are ordered or spread.

    Parameters
    ----------
    gather : Gather
        Makes a pass over the rows.
    name : str
        The column.
    count : int
        The number of parts.

    Returns
    -------
    ndarray
        At most `count - 1` distinct values, rising.
    """
    found = np.zeros(count - 1, np.uint64)
    # For each quantile, the weight below it among the numbers that start as it does.
    wanted = np.arange(1, count) / count
    for known_bytes in range(8):
        prefixes, rows = np.unique(found, return_inverse=True)
        histogram = RadixHistogram(name, prefixes, shift=8 * (7 - known_bytes))
        gather([histogram])
        below = np.pad(histogram.weights.cumsum(axis=1), ((0, 0), (1, 0)))[rows]
        total = below[:, -1]
        if known_bytes == 0:  # the total weight is known only now
            wanted = wanted * total * (1 - TIE_MARGIN)
        byte = (below[:, 1:] < np.minimum(wanted, total)[:, None]).sum(axis=1)
        wanted = wanted - below[np.arange(len(byte)), byte]
        found = (found << 8) | byte.astype(np.uint64)
    return np.unique(_from_sort_keys(found))


def _sort_keys(values: np.ndarray) -> np.ndarray:
    """Unsigned integers that sort as the floats do."""
    bits = (values + 0.0).view(np.uint64)  # the sum turns negative zero into zero
    return np.where(values < 0, ~bits, bits | SIGN_BIT)


def _from_sort_keys(keys: np.ndarray) -> np.ndarray:
    return np.where(keys >= SIGN_BIT, keys ^ SIGN_BIT, ~keys).view(float)
