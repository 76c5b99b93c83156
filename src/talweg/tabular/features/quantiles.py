"""Exact weighted quantiles of rows that may be anywhere, by radix selection."""

from collections.abc import Callable
from typing import Self

import numpy as np

from talweg.io.table import Batch
from talweg.tabular.features.profiles import Gather

SIGN_BIT = np.uint64(1 << 63)
#: A quantile is sought this share below its weight, so that a tie is not decided by the rounding of a sum.
TIE_MARGIN = 1e-12

#: Gives a number for each row of a batch, or NaN for a row to pass over. On a cluster it must pickle.
Values = Callable[[Batch], np.ndarray]


class RadixHistogram:
    """One pass of a radix selection: among numbers with given leading bits, the weight of each next digit.

    Parameters
    ----------
    values : callable
        Gives the numbers of a batch.
    prefixes : ndarray of uint64
        The leading bits of the numbers' sort keys, distinct and rising.
    bits, shift : int
        The bits of a digit, and those of a sort key that come after the next digit.
    """

    def __init__(self, values: Values, prefixes: np.ndarray, bits: int, shift: int) -> None:
        self.values = values
        self.prefixes = prefixes
        self.bits = bits
        self.shift = shift
        self.weights = np.zeros((len(prefixes), 2**bits))

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        values, radix = self.values(batch), 2**self.bits
        leading = _sort_keys(values) >> self.shift
        prefix = leading >> self.bits
        row = np.searchsorted(self.prefixes, prefix).clip(max=len(self.prefixes) - 1)
        among = (self.prefixes[row] == prefix) & ~np.isnan(values)
        cells = radix * row[among] + (leading[among] & (radix - 1)).astype(np.intp)
        self.weights += np.bincount(cells, weight[among], self.weights.size).reshape(-1, radix)

    def merge(self, other: Self) -> None:
        self.weights += other.weights


def quantiles(gather: Gather, values: Values, count: int) -> np.ndarray:
    """Find the values that cut some numbers into parts of equal weight.

    It takes a digit of the answers in each pass, and is exact however the rows are ordered or spread.

    Parameters
    ----------
    gather : Gather
        Makes a pass over the rows.
    values : callable
        Gives the numbers of a batch, of which some row must have one.
    count : int
        The number of parts.

    Returns
    -------
    ndarray
        At most `count - 1` distinct values, rising.
    """
    bits = 16 if count == 2 else 8  # wide digits halve the passes, but each quantile needs a histogram of its own
    found = np.zeros(count - 1, np.uint64)
    # For each quantile, the weight below it among the numbers that start as it does.
    wanted = np.arange(1, count) / count
    for known in range(0, 64, bits):
        prefixes, rows = np.unique(found, return_inverse=True)
        histogram = RadixHistogram(values, prefixes, bits, shift=64 - known - bits)
        gather([histogram])
        below = np.pad(histogram.weights.cumsum(axis=1), ((0, 0), (1, 0)))[rows]
        total = below[:, -1]
        if known == 0:  # the total weight is known only now
            wanted = wanted * total * (1 - TIE_MARGIN)
        digit = (below[:, 1:] < np.minimum(wanted, total)[:, None]).sum(axis=1)
        wanted = wanted - below[np.arange(len(digit)), digit]
        found = (found << bits) | digit.astype(np.uint64)
    return np.unique(_from_sort_keys(found))


def median(gather: Gather, values: Values) -> float:
    """The lowest of some numbers that has half of their weight at or below it."""
    return float(quantiles(gather, values, 2)[0])


def _sort_keys(values: np.ndarray) -> np.ndarray:
    """Unsigned integers that sort as the floats do."""
    bits = (values + 0.0).view(np.uint64)  # the sum turns negative zero into zero
    return np.where(values < 0, ~bits, bits | SIGN_BIT)


def _from_sort_keys(keys: np.ndarray) -> np.ndarray:
    return np.where(keys >= SIGN_BIT, keys ^ SIGN_BIT, ~keys).view(float)
