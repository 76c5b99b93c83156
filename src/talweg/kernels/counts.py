"""How often each code occurs."""

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel

#: Fewer codes are left to NumPy, so that a small table never waits for the compiler.
MIN_CODES = 2**16


def code_counts(codes: np.ndarray, levels: int) -> np.ndarray:
    """As `np.bincount` for unsigned codes below `levels`, without its widened copy of them."""
    if len(codes) < MIN_CODES or codes.itemsize > 2:
        return np.bincount(codes, minlength=levels)
    counts = np.zeros((2, max(levels, 2 ** (8 * codes.itemsize))), np.intp)
    _count(read_only(codes), counts)
    return counts[0, :levels] + counts[1, :levels]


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
