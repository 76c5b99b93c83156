"""Sparse rows before they are columns of a model: each row is some keys, each with a value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel, loop

#: Rows up to this long are sorted by counting, which is quadratic but has no branch to mispredict.
SHORT = 1024

Spell = Callable[[np.ndarray], list[str]]


@dataclass(frozen=True)
class Entries:
    #: Row i has the entries from ends[i] to ends[i + 1], and ends[0] is zero.
    ends: np.ndarray
    #: As uint32.
    keys: np.ndarray
    values: np.ndarray
    #: The hash of each entry's namespace, where there are namespaces.
    spaces: np.ndarray | None = None
    #: The names of the entries at some places, for as long as their text is at hand.
    spell: Spell | None = None

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self.ends, self.keys, self.values, self.spaces) if each is not None)

    def rows(self, start: int, stop: int) -> "Entries":
        ends = self.ends[start : stop + 1]
        return self._taken(slice(ends[0], ends[-1]), ends - ends[0])

    def where_rows(self, keep: np.ndarray) -> "Entries":
        lengths = np.diff(self.ends)
        return self._taken(np.repeat(keep, lengths), _ends(lengths[keep]))

    def where(self, keep: np.ndarray) -> "Entries":
        """All the rows, with only some of their entries."""
        return self if keep.all() else self._taken(keep, _ends(keep)[self.ends])

    def tidied(self) -> "Entries":
        """With each row's keys rising, and the values of a repeated key summed."""
        if _rising(self.ends, self.keys):
            return Entries(self.ends, self.keys, self.values)
        keys, values, lengths = self.keys.copy(), self.values.copy(), np.diff(self.ends)
        for row in np.flatnonzero(lengths > SHORT):
            span = slice(*self.ends[row : row + 2])
            order = keys[span].argsort(kind="stable")
            keys[span], values[span] = keys[span][order], values[span][order]
        ends = self.ends.copy()
        _tidy(ends, keys, values, np.empty(SHORT, np.int64), np.empty(SHORT))
        return Entries(ends, keys[: ends[-1]], values[: ends[-1]])

    def _taken(self, which: Any, ends: np.ndarray) -> "Entries":
        spell, count = self.spell, len(self.keys)
        return replace(
            self,
            ends=ends,
            keys=self.keys[which],
            values=self.values[which],
            spaces=None if self.spaces is None else self.spaces[which],
            spell=None if spell is None else lambda places: spell(np.arange(count)[which][places]),
        )


def side_by_side(parts: Sequence[Entries], widths: Sequence[int]) -> Entries:
    """Each row's entries from one part after another, with keys moved up by the widths of the earlier parts."""
    if len(parts) == 1:
        return parts[0]
    ends = np.sum([part.ends for part in parts], axis=0)
    keys, values, filled = np.empty(ends[-1], np.uint32), np.empty(ends[-1]), ends[:-1].copy()
    for part, (first, _) in zip(parts, pairwise(_ends(widths).tolist()), strict=True):
        lengths = np.diff(part.ends)
        places = np.repeat(filled - part.ends[:-1], lengths) + np.arange(len(part.keys))
        keys[places], values[places] = part.keys + first, part.values
        filled += lengths
    return Entries(ends, keys, values)


def crossed(left: Entries, right: Entries, key: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Entries:
    """The product of each entry on the left with each on the right in the same row. A square has each pair once."""
    rows = np.repeat(np.arange(len(left.ends) - 1), np.diff(left.ends))
    first = np.arange(len(rows)) if left is right else right.ends[rows]
    partners = right.ends[rows + 1] - first
    starts = _ends(partners)
    a = np.repeat(np.arange(len(rows)), partners)
    b = np.arange(len(a)) + (first - starts[:-1])[a]

    def spell(places: np.ndarray) -> list[str]:
        assert left.spell and right.spell
        return list(map("{} × {}".format, left.spell(a[places]), right.spell(b[places])))

    return Entries(starts[left.ends], key(left.keys[a], right.keys[b]), left.values[a] * right.values[b], None, spell)


def _ends(lengths: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@loop
def _falls(keys: Any, count: int) -> int:
    falls = 0
    for p in range(1, count):
        falls += keys[p] <= keys[p - 1]
    return falls


@kernel
def _rising(ends: np.ndarray, keys: np.ndarray) -> bool:
    for i in range(len(ends) - 1):  # noqa: SIM110
        if _falls(pointer(keys, ends[i]), ends[i + 1] - ends[i]):
            return False
    return True


@kernel
def _tidy(ends: np.ndarray, keys: np.ndarray, values: np.ndarray, ranked: np.ndarray, sums: np.ndarray) -> None:
    """Sort the short rows and merge repeats in all, in place. The long rows are already sorted."""
    out_keys, out_values, slot, total = pointer(keys, 0), pointer(values, 0), pointer(ranked, 0), pointer(sums, 0)
    start = done = 0
    for i in range(1, len(ends)):
        key, value, count = pointer(keys, start), pointer(values, start), ends[i] - start
        if count > SHORT:
            for p in range(count):
                if p and key[p] == out_keys[done - 1]:
                    out_values[done - 1] += value[p]
                else:
                    out_keys[done], out_values[done] = key[p], value[p]
                    done += 1
        else:
            for p in range(count):
                slot[p], total[p] = -1, 0.0
            for p in range(count):  # a key's rank is the number below it, so repeats meet and leave a hole
                rank = np.int32(0)
                for q in range(count):
                    rank = np.int32(rank + (key[q] < key[p]))
                slot[rank] = key[p]
                total[rank] += value[p]
            for p in range(count):
                out_keys[done], out_values[done] = slot[p], total[p]
                done += slot[p] >= 0
        start, ends[i] = ends[i], done
