"""Some rows of the weighted Gram matrix Σ ω(x − c)(x − c)ᵀ, where each x ends in the intercept's 1."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.access import column, prefetch_row, row
from talweg.blocks.coded import CodedMatrix, by_rows, row_runs
from talweg.blocks.matrix import Csr, Matrix
from talweg.compiler.intrinsics import add_lanes, advanced, pointer, select, trailing_zeros
from talweg.compiler.jit import kernel, loop
from talweg.kernels.coded_gram import coded_gram
from talweg.kernels.tiles import VECTOR

#: With more pivots than this, a sparse row has few of them, and it is quicker to list those.
MAX_VECTOR_PIVOTS = 4 * VECTOR - 1


class GramRequest(NamedTuple):
    #: The columns whose rows of the matrix are wanted, rising. The last is the intercept's.
    pivots: np.ndarray
    #: c, with a zero for the intercept. Each column with c ≠ 0 costs as much as a full one.
    centre: np.ndarray
    #: Whether to cross the pivots with every column, or only with each other.
    wide: bool
    #: Whether to multiply non-zeros pair by pair, or hand whole rows to BLAS.
    pairwise: bool


@singledispatch
def gram(X: Matrix, index: np.ndarray, omega: np.ndarray, request: GramRequest) -> tuple[np.ndarray, np.ndarray]:
    """The matrix's columns at the pivots, cut to the pivots' rows unless `wide`, and the matching diagonal."""
    pivots, p = request.pivots, X.shape[1] + 1
    wide = request.wide and len(pivots) < p
    if isinstance(X, CodedMatrix) and not X.rest:
        return coded_gram(X, index, omega, pivots, np.arange(p) if wide else pivots, request.centre)
    if wide and request.pairwise and isinstance(X, Csr) and suits_vectors(pivots, request.centre):
        return _by_vectors(X, index, omega, request)
    out, diagonal = np.zeros((p if wide else len(pivots), len(pivots))), np.zeros(p)
    (_by_pairs if request.pairwise else _by_blas)(X, index, omega, request, wide, out, diagonal)
    if not wide:
        return out, out.diagonal().copy()
    diagonal[pivots] = out[pivots, np.arange(len(pivots))]
    return out, diagonal


def suits_vectors(pivots: np.ndarray, centre: np.ndarray) -> bool:
    """Whether a sparse entry's products with all the pivots are a few vector operations."""
    return len(pivots) <= MAX_VECTOR_PIVOTS and np.count_nonzero(centre) == np.count_nonzero(centre[pivots])


def _by_vectors(X: Csr, index: np.ndarray, omega: np.ndarray, request: GramRequest) -> tuple[np.ndarray, np.ndarray]:
    pivots, p = request.pivots, X.shape[1] + 1
    k, lanes = len(pivots), VECTOR * (len(pivots) // VECTOR + 1)
    slot = np.full(p, k, np.uint8)
    slot[pivots] = np.arange(k)
    table, inner = np.zeros((p, lanes)), np.zeros((k, lanes))
    _vectors(X, index, omega, slot, request.centre[pivots], table, inner, np.zeros((3, lanes)))
    table[pivots] = inner
    table[pivots, k] = inner.diagonal()
    return table[:, :k], table[:, k].copy()


def _by_blas(
    X: Matrix,
    index: np.ndarray,
    omega: np.ndarray,
    request: GramRequest,
    wide: bool,
    out: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    p = X.shape[1] + 1
    # BLAS wants as many rows as pivots, within reason, and otherwise 32,768 numbers fill the second cache.
    run = max(min(len(request.pivots), 512), 32768 // p, 16)
    buffer, root = np.empty((min(run, len(index)), p)), np.sqrt(omega)
    for first in range(0, len(index), run):
        rows = buffer[: len(index) - first]
        _gather(*by_rows(X, index[first : first + run]), root[first:], request.centre, rows)
        chosen = rows if len(request.pivots) == p else rows.take(request.pivots, axis=1)
        out += (rows if wide else chosen).T @ chosen
        if wide:
            diagonal += np.einsum("ij,ij->j", rows, rows)


def _by_pairs(
    X: Matrix,
    index: np.ndarray,
    omega: np.ndarray,
    request: GramRequest,
    wide: bool,
    out: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    pivots, p = request.pivots, X.shape[1] + 1
    slot = np.full(p, -1, np.int32)
    slot[pivots] = np.arange(len(pivots))
    shifted = np.flatnonzero((request.centre != 0) & ((slot >= 0) | wide))
    inner = np.zeros((len(pivots), len(pivots)))
    places, values = np.zeros((2, p + 4), np.intp), np.zeros((2, p + 4))
    for part, rows, lines in row_runs(X, index):
        _pairs(rows, lines, omega[part], slot, shifted, request.centre, wide, inner, out, diagonal, places, values)
    out[pivots if wide else slice(None)] = inner + inner.T


@kernel
def _gather(X: Any, index: np.ndarray, root: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    d, c = X.shape[1], pointer(centre, 0)
    for r in range(len(out)):
        prefetch_row(X, index[min(r + 4, len(index) - 1)])
        values, columns, count = row(X, index[r])
        target, factor = pointer(out, r * (d + 1)), root[r]
        if count < d:
            for j in range(d):
                target[j] = -factor * c[j]
        for p in range(count):
            j = column(columns, p)
            target[j] = factor * (values[p] - c[j])
        target[d] = factor


@kernel
def _vectors(
    X: Any,
    index: np.ndarray,
    omega: np.ndarray,
    slot: np.ndarray,
    centre: np.ndarray,
    table: np.ndarray,
    inner: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add each entry's products with the k pivots, and then its square, to its column's line of the table."""
    (k, lanes), slots = inner.shape, pointer(slot, 0)
    pivot_x, weighted, square = pointer(scratch, 0), pointer(scratch, lanes), pointer(scratch, 2 * lanes)
    for r in range(len(index)):
        prefetch_row(X, index[min(r + 4, len(index) - 1)])
        values, columns, count = row(X, index[r])
        for a in range(k):
            pivot_x[a] = np.float64(a == k - 1)
        for p in range(count):  # every other column has the slot after the pivots'
            pivot_x[slots[column(columns, p)]] = values[p]
        for a in range(k):
            pivot_x[a] -= centre[a]
            weighted[a] = omega[r] * pivot_x[a]
        square[k] = omega[r]
        for at in range(0, lanes, VECTOR):
            for a in range(k):
                add_lanes(VECTOR, at, pointer(inner, a * lanes), (pivot_x[a],), (weighted,))
            for p in range(count):
                x = np.float64(values[p])
                add_lanes(VECTOR, at, pointer(table, column(columns, p) * lanes), (x, x * x), (weighted, square))


@kernel
def _pairs(
    X: Any,
    index: np.ndarray,
    omega: np.ndarray,
    slot: np.ndarray,
    shifted: np.ndarray,
    centre: np.ndarray,
    wide: bool,
    inner: np.ndarray,
    outer: np.ndarray,
    diagonal: np.ndarray,
    places: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Add each pair of pivots to `inner`, which with its transpose is their block, and other pairs to `outer`."""
    k, room, c = len(inner), places.shape[1], pointer(centre, 0)
    pivot, other = pointer(places, 0), pointer(places, room)
    pivot_x, other_x = pointer(numbers, 0), pointer(numbers, room)
    slots, squares = pointer(slot, 0), pointer(diagonal, 0)
    for r in range(len(index)):
        prefetch_row(X, index[min(r + 4, len(index) - 1)])
        found = list_nonzeros(X, index[r], c, shifted, other, other_x)
        pivot_count = other_count = 0
        for p in range(found):
            j, x = other[p], other_x[p]
            if slots[j] >= 0:
                pivot[pivot_count], pivot_x[pivot_count] = slots[j], x
                pivot_count += 1
            elif wide:
                other[other_count], other_x[other_count] = j, x
                squares[j] += omega[r] * x * x
                other_count += 1
        for p in range(4):  # the intercept, then zeros to fill the last group
            pivot[pivot_count + p], pivot_x[pivot_count + p] = k - 1, np.float64(p == 0)
        for b in range(0, pivot_count + 1, 4):  # four pivots at a time stay in registers
            group = pivot[b], pivot[b + 1], pivot[b + 2], pivot[b + 3]
            s = omega[r]
            sizes = s * pivot_x[b], s * pivot_x[b + 1], s * pivot_x[b + 2], s * pivot_x[b + 3]
            for a in range(b, pivot_count + 1):  # a pair within the group comes up twice
                _add_four(pointer(inner, pivot[a] * k), group, sizes, pivot_x[a] * select(a < b + 4, 0.5, 1.0))
            for a in range(other_count):
                _add_four(pointer(outer, other[a] * k), group, sizes, other_x[a])


@loop
def _add_four(target: Any, group: Any, sizes: Any, factor: float) -> None:
    target[group[0]] += factor * sizes[0]
    target[group[1]] += factor * sizes[1]
    target[group[2]] += factor * sizes[2]
    target[group[3]] += factor * sizes[3]


@loop
def list_nonzeros(X: Any, i: int, c: Any, shifted: Any, found: Any, found_x: Any) -> int:
    """List the non-zeros of row i minus the centre, and return how many. Sparse rows need the centre's, `shifted`."""
    values, columns, count = row(X, i)
    length = 0
    if columns is None:
        for first in range(0, count, 64):
            here, middle, marks = advanced(values, first), advanced(c, first), np.uint64(0)
            for p in range(min(64, count - first)):
                marks |= np.uint64(here[p] != middle[p]) << np.uint64(p)
            while marks:
                p = first + trailing_zeros(marks)
                found[length], found_x[length] = p, values[p] - c[p]
                length += 1
                marks &= marks - np.uint64(1)
        return length
    for p in range(count):
        found[p], found_x[p] = column(columns, p), values[p] - c[column(columns, p)]
    p, length = 0, count
    if shifted is None:
        return length
    for j in shifted:
        while p < count and found[p] < j:
            p += 1
        if p == count or found[p] != j:
            found[length], found_x[length] = j, -c[j]
            length += 1
    return length
