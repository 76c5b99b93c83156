"""Numbering the keys that occur, so that a model has a column for each of those and for no others."""

from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer, prefetch
from talweg.compiler.jit import kernel, loop

#: The number that `find` gives for a key that was never added.
ABSENT = 2**32 - 1


class KeyTable:
    """Keys of 32 bits, numbered in the order in which they were added."""

    def __init__(self, keys: np.ndarray | None = None) -> None:
        self.count = 0
        #: Open addressing, at most half full. A cell holds key × 2³² + number + 1, or zero.
        self._cells = np.zeros(1024, np.uint64)
        if keys is not None:
            self.add(keys)

    @property
    def keys(self) -> np.ndarray:
        cells = self._cells[self._cells != 0]
        keys = np.empty(self.count, np.uint32)
        keys[(cells & ABSENT) - 1] = cells >> 32
        return keys

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Returns the places in `keys` where new ones first stand."""
        keys, places = np.require(keys, np.uint32, ["C", "W"]), np.empty(len(keys), np.intp)
        done = new = 0
        while True:
            done, added = _add(self._cells, self.count, keys, done, places[new:])
            self.count, new = self.count + added, new + added
            if done == len(keys):
                return places[:new]
            known, self._cells = self.keys, np.zeros(2 * len(self._cells), np.uint64)
            _add(self._cells, 0, known, 0, np.empty(len(known), np.intp))

    def find(self, keys: np.ndarray) -> np.ndarray:
        numbers = np.empty(len(keys), np.uint32)
        _find(self._cells, np.require(keys, np.uint32, ["C", "W"]), numbers)
        return numbers


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One hash from two, in which their order counts."""
    x = (first.astype(np.uint64) << 32 | second) * np.uint64(0xBF58476D1CE4E5B9)
    return ((x ^ x >> 31) * np.uint64(0x94D049BB133111EB) >> 32).astype(np.uint32)


@loop
def _home(size: int, key: np.uint32) -> Any:
    spread = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    return np.int64((spread * np.uint64(size)) >> np.uint64(32))


@loop
def _place(cells: Any, size: int, key: np.uint32) -> int:
    """The cell that holds the key, or the empty one where it belongs."""
    at = _home(size, key)
    while cells[at] and cells[at] >> np.uint64(32) != key:
        at = (at + 1) & (size - 1)
    return at


@kernel
def _add(table: np.ndarray, count: int, keys: np.ndarray, start: int, places: np.ndarray) -> tuple[int, int]:
    """Stops when the table is half full. Returns how far it got, and how many keys were new."""
    cells, key, new = pointer(table, 0), pointer(keys, 0), 0
    for p in range(start, len(keys)):
        at = _place(cells, len(table), key[p])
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
        prefetch(table, _home(len(table), key[min(p + 16, len(keys) - 1)]))
        number[p] = cells[_place(cells, len(table), key[p])] - np.uint64(1)
