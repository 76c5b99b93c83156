"""Sparse rows before they are columns of a model: each row is some keys, each with a value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel, loop
from talweg.wording import product_label

#: Rows up to this long are sorted by counting each key's rank, which is quadratic but has no branch to mispredict.
MAX_RANK_SORT = 1024

NameLookup = Callable[[np.ndarray], list[str]]


@dataclass(frozen=True)
class Entries:
    """Sparse rows, laid out as in a CSR matrix but with keys in place of column indices.

    Parameters
    ----------
    ends : ndarray of int64
        Row i has the entries from ends[i] to ends[i + 1], and ends[0] is zero.
    keys : ndarray of uint32
        Each entry's key.
    values : ndarray of float64
        Each entry's value.
    spaces : ndarray of uint32, optional
        The hash of each entry's namespace, where there are namespaces.
    spell : callable, optional
        Gives the names of the entries at some places, for as long as their text is at hand.
    """

    ends: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    spaces: np.ndarray | None = None
    spell: NameLookup | None = None

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self.ends, self.keys, self.values, self.spaces) if each is not None)

    def rows(self, start: int, stop: int) -> "Entries":
        """The rows from `start` up to `stop`, as in a slice."""
        ends = self.ends[start : stop + 1]
        return self._taken(slice(ends[0], ends[-1]), ends - ends[0])

    def where_rows(self, keep: np.ndarray) -> "Entries":
        """The rows at which `keep` is true."""
        lengths = np.diff(self.ends)
        return self._taken(np.repeat(keep, lengths), _offsets(lengths[keep]))

    def where(self, keep: np.ndarray) -> "Entries":
        """All the rows, with only some of their entries."""
        return self if keep.all() else self._taken(np.flatnonzero(keep), self.ends_where(keep))

    def ends_where(self, keep: np.ndarray) -> np.ndarray:
        """What `ends` would be with only some of the entries."""
        ends = np.empty(len(self.ends), np.int64)
        _count_kept(_plain(self.ends, np.int64), _plain(keep, np.bool_).view(np.uint8), ends)
        return ends

    def canonical(self) -> "Entries":
        """With each row's keys rising, and the values of a repeated key summed."""
        if _is_canonical(self.ends, self.keys):
            return Entries(self.ends, self.keys, self.values)
        keys, values = self.keys.copy(), self.values.copy()
        for row in np.flatnonzero(np.diff(self.ends) > MAX_RANK_SORT):
            span = slice(self.ends[row], self.ends[row + 1])
            order = keys[span].argsort(kind="stable")
            keys[span], values[span] = keys[span][order], values[span][order]
        ends = self.ends.copy()
        _sort_and_merge(ends, keys, values, np.empty(MAX_RANK_SORT, np.int64), np.empty(MAX_RANK_SORT))
        return Entries(ends, keys[: ends[-1]], values[: ends[-1]])

    def _taken(self, which: Any, ends: np.ndarray) -> "Entries":
        spell = self.spell
        count = len(self.keys)
        return replace(
            self,
            ends=ends,
            keys=self.keys[which],
            values=self.values[which],
            spaces=None if self.spaces is None else self.spaces[which],
            spell=None if spell is None else lambda places: spell(np.arange(count)[which][places]),
        )


def side_by_side(parts: Sequence[Entries], widths: Sequence[int]) -> Entries:
    """Stack sparse rows horizontally.

    Parameters
    ----------
    parts : sequence of Entries
        Each has the same rows.
    widths : sequence of int
        For each part, a number above all its keys.

    Returns
    -------
    Entries
        Each row's entries from one part after another, with keys moved up by the widths of the earlier parts.
    """
    if len(parts) == 1:
        return parts[0]
    ends = np.zeros(len(parts[0].ends), np.int64)
    for part in parts:
        ends += part.ends
    keys, values = np.empty(ends[-1], np.uint32), np.empty(ends[-1])
    filled = ends[:-1].copy()
    for part, first in zip(parts, _offsets(widths)[:-1].tolist(), strict=True):
        if len(part.keys):
            given = _plain(part.ends, np.int64), _plain(part.keys, np.uint32), _plain(part.values, np.float64)
            _append_to_rows(*given, first, filled, keys, values)
    return Entries(ends, keys, values)


def crossed(left: Entries, right: Entries, key: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Entries:
    """Multiply each entry on the left by each on the right in the same row.

    Parameters
    ----------
    left, right : Entries
        They have the same rows. If they are the same object, each pair comes once.
    key : callable
        Gives the keys of the products from those of their left and their right factors.

    Returns
    -------
    Entries
    """
    lengths = np.diff(left.ends)
    ends = _offsets(lengths * (lengths + 1) // 2 if left is right else lengths * np.diff(right.ends))
    # Product k is of the left entry a[k] and the right entry b[k].
    a, b = np.empty(ends[-1], np.int64), np.empty(ends[-1], np.int64)
    _list_pairs(_plain(left.ends, np.int64), _plain(right.ends, np.int64), left is right, a, b)

    def spell(places: np.ndarray) -> list[str]:
        assert left.spell and right.spell
        return list(map(product_label, left.spell(a[places]), right.spell(b[places])))

    return Entries(ends, key(left.keys[a], right.keys[b]), left.values[a] * right.values[b], spell=spell)


def _offsets(lengths: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _plain(array: np.ndarray, dtype: type) -> np.ndarray:
    """In the one form for which the kernels are compiled."""
    return np.require(array, dtype, ["C", "W"])


@kernel
def _count_kept(ends: np.ndarray, keep: np.ndarray, out: np.ndarray) -> None:
    count = out[0] = 0
    for i in range(1, len(ends)):
        for p in range(ends[i - 1], ends[i]):
            count += pointer(keep, 0)[p] != 0
        out[i] = count


@kernel
def _append_to_rows(
    ends: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    shift: int,
    filled: np.ndarray,
    out_keys: np.ndarray,
    out_values: np.ndarray,
) -> None:
    """Copy each row's entries to where `filled` says, and move that on."""
    for i in range(len(filled)):
        at = filled[i]
        for p in range(ends[i], ends[i + 1]):
            out_keys[at], out_values[at] = keys[p] + shift, values[p]
            at += 1
        filled[i] = at


@kernel
def _list_pairs(left_ends: np.ndarray, right_ends: np.ndarray, once: bool, a: np.ndarray, b: np.ndarray) -> None:
    k = 0
    for i in range(len(left_ends) - 1):
        for p in range(left_ends[i], left_ends[i + 1]):
            for q in range(p if once else right_ends[i], right_ends[i + 1]):
                a[k], b[k] = p, q
                k += 1


@loop
def _count_descents(keys: Any, count: int) -> int:
    descents = 0
    for p in range(1, count):
        descents += keys[p] <= keys[p - 1]
    return descents


@kernel
def _is_canonical(ends: np.ndarray, keys: np.ndarray) -> bool:
    for i in range(len(ends) - 1):  # noqa: SIM110
        if _count_descents(pointer(keys, ends[i]), ends[i + 1] - ends[i]):
            return False
    return True


@kernel
def _sort_and_merge(
    ends: np.ndarray, keys: np.ndarray, values: np.ndarray, ranked: np.ndarray, sums: np.ndarray
) -> None:
    """Sort the short rows and merge repeats in all, in place. The long rows are already sorted."""
    out_keys, out_values = pointer(keys, 0), pointer(values, 0)
    slot, total = pointer(ranked, 0), pointer(sums, 0)
    start = done = 0
    for i in range(1, len(ends)):
        key, value = pointer(keys, start), pointer(values, start)
        count = ends[i] - start
        if count > MAX_RANK_SORT:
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
                done += slot[p] >= 0  # a hole is overwritten by the next entry, without a branch
        start = ends[i]
        ends[i] = done
