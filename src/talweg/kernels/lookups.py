"""Products of a run of coded rows with the coefficients: look-ups for scores, and histograms for gradients.

Coefficients are first extended by each level's score, and sums by level are folded back into sums by feature. Columns
are reached by address, so that one compiled kernel serves any number of them, of any types.
"""

from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.access import column, row
from talweg.blocks.coded import CodedMatrix
from talweg.blocks.matrix import Csr, read_only
from talweg.compiler.intrinsics import advanced, bits_to_float, float_to_bits, pointer, pointer_at
from talweg.compiler.jit import kernel, loop

#: The rows in a run: enough for the processor to prefetch each column, while all of them stay in the second cache.
RUN = 2048
#: Terms go four at a time, so that repeated additions to one level need not wait for each other. A short last group
#: is filled with a term that visits this many unused places in turn.
SPARE = 8
NO_REST = Csr(read_only([], np.float64), read_only([], np.uint32), read_only([], np.int64), (0, 0))


class Lookup(NamedTuple):
    """A `CodedMatrix` as kernels read it, for as long as that lives."""

    #: For each plain number and each term: its address, the bytes of an item, and its first place in a table.
    numbers: np.ndarray
    terms: np.ndarray
    rest: Csr
    shape: tuple[int, int]
    #: Room for a run of one number, and of four terms' places.
    values: np.ndarray
    places: np.ndarray


def lookup(X: CodedMatrix) -> Lookup:
    def described(arrays: tuple[np.ndarray, ...], firsts: np.ndarray) -> list[tuple[int, int, int]]:
        return [(each.ctypes.data, each.itemsize, first) for each, first in zip(arrays, firsts.tolist(), strict=True)]

    p = X.shape[1] + 1
    terms = described(X.codes, p + SPARE + X.coding.starts[:-1]) + [(0, 0, p)] * (-len(X.codes) % 4)
    numbers = described(X.numbers, X.coding.numeric)
    plain, coded = (np.array(each, np.intp).reshape(-1, 3) for each in (numbers, terms))
    return Lookup(plain, coded, X.rest or NO_REST, X.shape, np.empty(RUN), np.empty(4 * RUN, np.uint32))


def empty_table(X: CodedMatrix, K: int) -> np.ndarray:
    """A line of K zeros for each coefficient, each spare place and each level."""
    return np.zeros((X.shape[1] + 1 + SPARE + X.coding.basis.shape[0], K))


def table_of(X: CodedMatrix, W: np.ndarray) -> np.ndarray:
    """Such a table with the coefficients, and each level's score."""
    table, p = empty_table(X, len(W)), W.shape[1]
    table[:p] = W.T
    if W.any():
        _add_products(X.coding.basis, table[:p], table[p + SPARE :], False)
    return table


def folded(X: CodedMatrix, table: np.ndarray) -> np.ndarray:
    """Sums by feature, from sums that are laid out as a table."""
    p = X.shape[1] + 1
    add_transposed(X.coding.basis, table[p + SPARE :], table[:p])
    return table[:p].T.copy()


def add_transposed(basis: Csr, by_level: np.ndarray, by_feature: np.ndarray) -> None:
    """by_feature += basisᵀ by_level"""
    _add_products(basis, by_feature, by_level, True)


@kernel
def _add_products(basis: Csr, by_feature: np.ndarray, by_level: np.ndarray, transposed: bool) -> None:
    K, w = by_level.shape[1], pointer(by_feature, 0)
    for level in range(len(by_level)):
        values, columns, count = row(basis, level)
        own = pointer(by_level, level * K)
        if K == 1 and count and column(columns, count - 1) - column(columns, 0) == count - 1:
            span, total = advanced(w, column(columns, 0)), own[0]
            if transposed:
                for p in range(count):
                    span[p] += values[p] * total
            else:
                for p in range(count):
                    total += values[p] * span[p]
                own[0] = total
            continue
        for p in range(count):
            other, value = advanced(w, column(columns, p) * K), values[p]
            source, target = (own, other) if transposed else (other, own)
            for k in range(K):
                target[k] += value * source[k]


@loop
def _start(rows: Any, count: int) -> int:
    """The first of these rows if they are consecutive, and otherwise −1."""
    gaps = 0
    for r in range(count):
        gaps |= rows[r] - r - rows[0]
    return -1 if gaps else rows[0]


@loop
def _copy(source: Any, rows: Any, start: int, count: int, shift: Any, target: Any) -> None:
    if start >= 0:
        here = advanced(source, start)
        for r in range(count):
            target[r] = here[r] + shift
    else:
        for r in range(count):
            target[r] = source[rows[r]] + shift


@loop
def _number(X: Lookup, j: int, rows: Any, start: int, count: int) -> Any:
    """A pointer to a plain number's values in these rows."""
    address, values = X.numbers[j, 0], pointer(X.values, 0)
    if X.numbers[j, 1] == 4:
        _copy(pointer_at(address, np.float32), rows, start, count, 0.0, values)
    elif start < 0:
        _copy(pointer_at(address, np.float64), rows, -1, count, 0.0, values)
    else:
        values = advanced(pointer_at(address, np.float64), start)
    return values


@loop
def _four_terms(X: Lookup, first: int, rows: Any, start: int, count: int) -> tuple[Any, Any, Any, Any]:
    """Pointers to the places in a table that four terms give these rows."""
    for t in range(first, first + 4):
        address, size, shift = X.terms[t, 0], X.terms[t, 1], np.uint32(X.terms[t, 2])
        places = pointer(X.places, (t - first) * RUN)
        if size == 1:
            _copy(pointer_at(address, np.uint8), rows, start, count, shift, places)
        elif size == 2:
            _copy(pointer_at(address, np.uint16), rows, start, count, shift, places)
        elif size == 4:
            _copy(pointer_at(address, np.uint32), rows, start, count, shift, places)
        else:
            for r in range(count):
                places[r] = shift + (r & (SPARE - 1))
    return pointer(X.places, 0), pointer(X.places, RUN), pointer(X.places, 2 * RUN), pointer(X.places, 3 * RUN)


@loop
def look_up(X: Lookup, rows: Any, count: int, table: np.ndarray, z: Any) -> None:
    """z ← the scores of at most `RUN` rows."""
    K, w, start = table.shape[1], pointer(table, 0), _start(rows, count)
    for k in range(K):
        intercept = w[X.shape[1] * K + k]
        for r in range(count):
            z[r * K + k] = intercept
    for j in range(len(X.numbers)):
        x, own = _number(X, j, rows, start, count), advanced(w, X.numbers[j, 2] * K)
        if K == 1:
            factor = own[0]
            for r in range(count):
                z[r] += factor * x[r]
        else:
            for r in range(count):
                for k in range(K):
                    z[r * K + k] += own[k] * x[r]
    for first in range(0, len(X.terms), 4):
        a, b, c, d = _four_terms(X, first, rows, start, count)
        if K == 1:
            for r in range(count):
                z[r] += (w[a[r]] + w[b[r]]) + (w[c[r]] + w[d[r]])
        else:
            for r in range(count):
                for k in range(K):
                    z[r * K + k] += (w[a[r] * K + k] + w[b[r] * K + k]) + (w[c[r] * K + k] + w[d[r] * K + k])
    for r in range(count if X.rest.shape[0] else 0):
        values, columns, length = row(X.rest, rows[r])
        for k in range(K):
            total = 0.0
            for p in range(length):
                total += values[p] * w[column(columns, p) * K + k]
            z[r * K + k] += total


@loop
def tally(X: Lookup, rows: Any, count: int, theta: Any, sums: np.ndarray) -> None:
    """Add θ of at most `RUN` rows to sums that are laid out as a table."""
    K, g, start = sums.shape[1], pointer(sums, 0), _start(rows, count)
    for k in range(K):
        total = 0.0
        for r in range(count):
            total += theta[r * K + k]
        g[X.shape[1] * K + k] += total
    for j in range(len(X.numbers)):
        x, own = _number(X, j, rows, start, count), advanced(g, X.numbers[j, 2] * K)
        if K == 1:
            total = 0.0
            for r in range(count):
                total += theta[r] * x[r]
            own[0] += total
        else:
            for r in range(count):
                for k in range(K):
                    own[k] += theta[r * K + k] * x[r]
    for first in range(0, len(X.terms), 4):
        a, b, c, d = _four_terms(X, first, rows, start, count)
        for k in range(K):
            own = advanced(g, k)
            for r in range(count):
                share = theta[r * K + k]
                own[a[r] * K] += share
                own[b[r] * K] += share
                own[c[r] * K] += share
                own[d[r] * K] += share
    for r in range(count if X.rest.shape[0] else 0):
        values, columns, length = row(X.rest, rows[r])
        for k in range(K):
            for p in range(length):
                g[column(columns, p) * K + k] += theta[r * K + k] * values[p]


@loop
def note_largest_numbers(X: Lookup, first: int, count: int, largest: np.ndarray) -> None:
    for j in range(len(X.numbers)):
        x, feature = _number(X, j, pointer(X.numbers, 0), first, count), X.numbers[j, 2]
        top = float_to_bits(largest[feature])  # positive floats are in the order of their bits
        for r in range(count):
            top = max(top, float_to_bits(abs(x[r])))
        largest[feature] = bits_to_float(top)
