"""Counting codes, and numbering integers that lie close together."""

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel

#: Fewer codes are left to NumPy, so that a small table never waits for the compiler.
MIN_CODES = 2**13
#: Integers are numbered through a table with a place for each in their range, if it has at most so many.
MAX_RANGE = 2**16


def code_counts(codes: np.ndarray, levels: int) -> np.ndarray:
    """As `np.bincount` for unsigned codes below `levels`, without its widened copy of them."""
    if len(codes) < max(MIN_CODES, 2 ** (8 * codes.itemsize)) or codes.itemsize > 2:
        return np.bincount(codes, minlength=levels)
    counts = np.zeros((2, max(levels, 2 ** (8 * codes.itemsize))), np.intp)
    _count(read_only(codes), counts)
    return counts[0, :levels] + counts[1, :levels]


def numbered_by_first_use(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each integer's number among the distinct ones, and where each first occurs. None if they are few or far apart."""
    if len(values) < MIN_CODES or (span := int(values.max()) - int(low := values.min()) + 1) > MAX_RANGE:
        return None
    places = np.subtract(values, low, dtype=np.uint16, casting="unsafe")  # exact, since it wraps round
    numbers, firsts = np.empty(len(values), np.int32), np.empty(span, np.intp)
    count = _number(places, np.full(span, -1, np.int32), numbers, firsts)
    return numbers, firsts[:count]


@kernel
def _number(places: np.ndarray, all_known: np.ndarray, all_numbers: np.ndarray, firsts: np.ndarray) -> int:
    place, known, numbers, count = pointer(places, 0), pointer(all_known, 0), pointer(all_numbers, 0), 0
    for i in range(len(places)):
        if known[place[i]] < 0:
            known[place[i]], firsts[count] = count, i
            count += 1
        numbers[i] = known[place[i]]
    return count


@kernel
def _count(all_codes: np.ndarray, counts: np.ndarray) -> None:
    """The two halves take turns, since neighbours often share a code and would wait for each other."""
    codes, half = pointer(all_codes, 0), len(all_codes) // 2
    first, second = pointer(counts, 0), pointer(counts, counts.shape[1])
    for i in range(half):
        first[codes[i]] += 1
        second[codes[half + i]] += 1
    if len(all_codes) % 2:
        first[codes[2 * half]] += 1
