"""Numbering the keys that occur, so that a model has a column for each of those and for no others."""

from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer, prefetch
from talweg.compiler.jit import formula, kernel, loop

#: The number that `find` gives for a key that was never added.
ABSENT = 2**32 - 1
#: A power of two, so that a probe wraps around by a mask. The table doubles from here.
INITIAL_CELLS = 1024
#: How many keys ahead a cell is fetched, so that it has come from memory when its turn does.
PREFETCH_DISTANCE = 16
#: 2⁶⁴ over the golden ratio, for Fibonacci hashing: it spreads consecutive keys evenly.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: The multipliers of SplitMix64. Saved models depend on them.
MIX_MULTIPLIERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))
_MIX_FIRST, _MIX_SECOND = map(int, MIX_MULTIPLIERS)


class KeyTable:
    """A hash table that numbers keys of 32 bits in the order in which they were added.

    Parameters
    ----------
    keys : ndarray of uint32, optional
        The keys to start with.
    """

    def __init__(self, keys: np.ndarray | None = None) -> None:
        self.count = 0
        #: Open addressing, at most half full. A cell holds key × 2³² + number + 1, or zero.
        self._cells = np.zeros(INITIAL_CELLS, np.uint64)
        if keys is not None:
            self.add(keys)

    @property
    def keys(self) -> np.ndarray:
        """The keys, in the order of their numbers."""
        cells = self._cells[self._cells != 0]
        keys = np.empty(self.count, np.uint32)
        keys[(cells & ABSENT) - 1] = cells >> 32
        return keys

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Add keys, and return the places among them where new ones first stand."""
        keys = np.require(keys, np.uint32, ["C", "W"])
        places = np.empty(len(keys), np.intp)
        done = new = 0
        while True:
            done, added = _add(self._cells, self.count, keys, done, places[new:])
            self.count += added
            new += added
            if done == len(keys):
                return places[:new]
            known = self.keys
            self._cells = np.zeros(2 * len(self._cells), np.uint64)
            _add(self._cells, 0, known, 0, np.empty(len(known), np.intp))

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The number of each key, or `ABSENT`."""
        numbers = np.empty(len(keys), np.uint32)
        _find(self._cells, np.require(keys, np.uint32, ["C", "W"]), numbers)
        return numbers


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Combine two hashes into one, in which their order counts.

    Parameters
    ----------
    first, second : ndarray of uint32
        Of the same shape.

    Returns
    -------
    ndarray of uint32
    """
    return mixed(first, second).astype(np.uint32)


@formula
def mixed(first: Any, second: Any) -> Any:
    """As `paired`, in uint64. It serves kernels too."""
    both = (np.uint64(first) << np.uint64(32) | np.uint64(second)) * MIX_MULTIPLIERS[0]
    return (both ^ both >> np.uint64(31)) * MIX_MULTIPLIERS[1] >> np.uint64(32)


def paired_once(first: int, second: int) -> int:
    """As `paired`, for two Python integers, on which it takes a tenth of NumPy's time."""
    both = (first << 32 | second) * _MIX_FIRST & 2**64 - 1
    return ((both ^ both >> 31) * _MIX_SECOND & 2**64 - 1) >> 32


@loop
def _first_cell(size: int, key: np.uint32) -> Any:
    spread = (np.uint64(key) * GOLDEN) >> np.uint64(32)
    return np.int64((spread * np.uint64(size)) >> np.uint64(32))


@loop
def _probe(cells: Any, size: int, key: np.uint32) -> int:
    """The cell that holds the key, or the empty one where it belongs."""
    at = _first_cell(size, key)
    while cells[at] and cells[at] >> np.uint64(32) != key:
        at = (at + 1) & (size - 1)
    return at


@kernel
def _add(table: np.ndarray, count: int, keys: np.ndarray, start: int, places: np.ndarray) -> tuple[int, int]:
    """Stops when the table is half full. Returns how far it got, and how many keys were new."""
    cells, key = pointer(table, 0), pointer(keys, 0)
    new = 0
    for p in range(start, len(keys)):
        at = _probe(cells, len(table), key[p])
        if not cells[at]:
            if 2 * (count + new) >= len(table):
                return p, new
            places[new] = p
            new += 1
            cells[at] = np.uint64(key[p]) << np.uint64(32) | np.uint64(count + new)
    return len(keys), new


@kernel
def _find(table: np.ndarray, keys: np.ndarray, numbers: np.ndarray) -> None:
    cells, key, number = pointer(table, 0), pointer(keys, 0), pointer(numbers, 0)
    for p in range(len(keys)):
        prefetch(table, _first_cell(len(table), key[min(p + PREFETCH_DISTANCE, len(keys) - 1)]))
        number[p] = cells[_probe(cells, len(table), key[p])] - np.uint64(1)  # an empty cell wraps to ABSENT
