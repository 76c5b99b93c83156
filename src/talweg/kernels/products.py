"""Products of a short run of rows with the coefficients, arranged for each layout's strengths.

Coefficients and their sums are `arranged`. `rows` points to row numbers, and per-row numbers lie flat behind a
pointer, a row's K scores side by side.
"""

from typing import Any

import numpy as np

from talweg.blocks.access import ENTRIES_AHEAD, ROWS_AHEAD, add_row, dot, is_dense, prefetch_row, prefetch_share
from talweg.blocks.coded import CodedMatrix
from talweg.blocks.matrix import Matrix
from talweg.compiler.intrinsics import advanced, bits_to_float, float_to_bits, pointer, select
from talweg.compiler.jit import ANY_ORDER, compiled_as, loop
from talweg.kernels import lookups
from talweg.kernels.tiles import add_sparse_row, add_tiles, aligned_table, score_sparse_row, score_tiles

#: Sparse values up to this size, which most counts are, share one bound that costs almost nothing to find. If larger
#: ones shared it, an unscaled column would overstate the rounding of all others, which can spoil a proof.
ORDINARY_SIZE = 32.0


def zero_sums(X: Matrix, K: int) -> np.ndarray:
    """Zeros in the form that kernels take: a vector for one score, or else a table with a line for each column."""
    if isinstance(X, CodedMatrix):
        return lookups.empty_table(X, K)
    return np.zeros(X.shape[1] + 1) if K == 1 else aligned_table(X.shape[1] + 1, K)


def arranged(X: Matrix, W: np.ndarray) -> np.ndarray:
    """Coefficients in that form. Each value of X wants those of all its scores side by side."""
    if isinstance(X, CodedMatrix):
        return lookups.table_of(X, W)
    if len(W) == 1:
        return W[0].astype(float)
    table = zero_sums(X, len(W))
    table[:, : len(W)] = W.T
    return table


def collected(X: Matrix, G: np.ndarray, K: int) -> np.ndarray:
    """Sums in the shape of the coefficients, from sums in that form."""
    if isinstance(X, CodedMatrix):
        return lookups.folded(X, G)
    return G[None] if K == 1 else G[:, :K].T.copy()


def readable(X: Matrix) -> Any:
    """X as a kernel's argument."""
    return lookups.lookup(X) if isinstance(X, CodedMatrix) else X


def _is_coded(X: Any) -> bool:
    return getattr(X, "instance_class", None) is lookups.Lookup


def score_rows(X: Any, rows: Any, count: int, K: int, W: Any, z: Any, coming: tuple[int, int]) -> None:
    """z ← X[rows] Wᵀ. Meanwhile it prefetches the rows in the range `coming`, which lies past these in `rows`.

    A core has few loads from memory under way at a time, so they are spread evenly over the arithmetic.
    """
    raise NotImplementedError("only inside a kernel")


def add_rows(X: Any, rows: Any, count: int, K: int, theta: Any, G: Any, coming: tuple[int, int]) -> None:
    """G ← G + θᵀX[rows], prefetching as `score_rows` does.

    With several scores, θ must be followed by `tiles.OVERREAD` more numbers.
    """
    raise NotImplementedError("only inside a kernel")


@loop
def _prefetch_sparse(X: Any, rows: Any, r: int, count: int, coming: tuple[int, int]) -> int:
    """Prefetch for the r-th row of a sample. If the rows are neighbours, return how far ahead to prefetch entries."""
    if rows[count - 1] - rows[0] == count - 1:
        return ENTRIES_AHEAD
    _prefetch_row_ahead(X, rows, r, count, coming)
    return 0


@loop
def _prefetch_row_ahead(X: Any, rows: Any, r: int, count: int, coming: tuple[int, int]) -> None:
    prefetch_row(X, rows[min(r + ROWS_AHEAD, max(coming[1], count) - 1)])


def note_largest(X: Any, first: int, count: int, largest: Any) -> None:
    """Raise each column's entry of `largest` to its sizes in consecutive rows.

    Sparse values up to `ORDINARY_SIZE` raise one more entry instead, the last, which holds for all the columns.
    """
    raise NotImplementedError("only inside a kernel")


@compiled_as(note_largest, ANY_ORDER)
def _note_largest(X: Any, first: Any, count: Any, largest: Any) -> Any:
    def dense(X: Any, first: int, count: int, largest: Any) -> None:
        d, last, top = X.shape[1], first + count - 1, pointer(largest, 0)
        for r in range(first, last + 1, 4):
            x0, x1 = pointer(X, r * d), pointer(X, min(r + 1, last) * d)
            x2, x3 = pointer(X, min(r + 2, last) * d), pointer(X, min(r + 3, last) * d)
            for j in range(d):
                four = _larger(_larger(abs(x0[j]), abs(x1[j])), _larger(abs(x2[j]), abs(x3[j])))
                top[j] = _larger(four, top[j])

    def sparse(X: Any, first: int, count: int, largest: Any) -> None:
        # Positive floats are in the order of their bits, and the compiler vectorises only a maximum of integers.
        start, top = X.indptr[first], 0
        values, columns, length = pointer(X.data, start), pointer(X.indices, start), X.indptr[first + count] - start
        for p in range(length):
            top = max(top, float_to_bits(abs(np.float64(values[p]))))
        largest[-1] = _larger(largest[-1], min(bits_to_float(top), ORDINARY_SIZE))
        for p in range(0 if bits_to_float(top) <= ORDINARY_SIZE else length):
            if abs(values[p]) > ORDINARY_SIZE:
                largest[columns[p]] = _larger(largest[columns[p]], abs(values[p]))

    if _is_coded(X):
        return lambda X, first, count, largest: lookups.note_largest_numbers(X, first, count, largest)
    return dense if is_dense(X) else sparse


@loop
def _larger(a: float, b: float) -> float:
    return select(a > b, a, b)


@compiled_as(score_rows, ANY_ORDER)
def _score_rows(X: Any, rows: Any, count: Any, K: Any, W: Any, z: Any, coming: Any) -> Any:
    def dense(X: Any, rows: Any, count: int, K: int, W: Any, z: Any, coming: Any) -> None:
        d, w = X.shape[1], pointer(W, 0)
        for r in range(0, count, 4):  # four rows share each load of w; a short last group repeats a row
            r1, r2, r3 = min(r + 1, count - 1), min(r + 2, count - 1), min(r + 3, count - 1)
            x0, x1 = pointer(X, rows[r] * d), pointer(X, rows[r1] * d)
            x2, x3 = pointer(X, rows[r2] * d), pointer(X, rows[r3] * d)
            prefetch_share(X, rows, coming, r, count)
            z0 = z1 = z2 = z3 = 0.0
            for j in range(d):
                z0 += x0[j] * w[j]
                z1 += x1[j] * w[j]
                z2 += x2[j] * w[j]
                z3 += x3[j] * w[j]
            z[r3], z[r2], z[r1], z[r] = z3 + w[d], z2 + w[d], z1 + w[d], z0 + w[d]

    def sparse(X: Any, rows: Any, count: int, K: int, W: Any, z: Any, coming: Any) -> None:
        w = pointer(W, 0)
        for r in range(count):
            z[r] = dot(X, rows[r], w, _prefetch_sparse(X, rows, r, count, coming)) + w[X.shape[1]]

    def sparse_classes(X: Any, rows: Any, count: int, K: int, W: Any, z: Any, coming: Any) -> None:
        for r in range(count):
            _prefetch_row_ahead(X, rows, r, count, coming)
            score_sparse_row(X, rows[r], K, W, advanced(z, r * K))

    if _is_coded(X):
        return lambda X, rows, count, K, W, z, coming: lookups.look_up(X, rows, count, W, z)
    if W.ndim == 1:
        return dense if is_dense(X) else sparse
    if is_dense(X):
        return lambda X, rows, count, K, W, z, coming: score_tiles(X, rows, count, K, W, z, coming)
    return sparse_classes


@compiled_as(add_rows, ANY_ORDER)
def _add_rows(X: Any, rows: Any, count: Any, K: Any, theta: Any, G: Any, coming: Any) -> Any:
    def dense(X: Any, rows: Any, count: int, K: int, theta: Any, G: Any, coming: Any) -> None:
        d, g = X.shape[1], pointer(G, 0)
        for r in range(0, count, 4):
            r1, r2, r3 = min(r + 1, count - 1), min(r + 2, count - 1), min(r + 3, count - 1)
            x0, x1 = pointer(X, rows[r] * d), pointer(X, rows[r1] * d)
            x2, x3 = pointer(X, rows[r2] * d), pointer(X, rows[r3] * d)
            prefetch_share(X, rows, coming, r, count)
            t0, t1 = theta[r], theta[r1] if r1 > r else 0.0
            t2, t3 = theta[r2] if r2 > r1 else 0.0, theta[r3] if r3 > r2 else 0.0
            for j in range(d):
                g[j] += (t0 * x0[j] + t1 * x1[j]) + (t2 * x2[j] + t3 * x3[j])
            g[d] += (t0 + t1) + (t2 + t3)

    def sparse(X: Any, rows: Any, count: int, K: int, theta: Any, G: Any, coming: Any) -> None:
        g, total = pointer(G, 0), 0.0
        for r in range(count):
            add_row(X, rows[r], theta[r], g, _prefetch_sparse(X, rows, r, count, coming))
            total += theta[r]
        g[X.shape[1]] += total

    def sparse_classes(X: Any, rows: Any, count: int, K: int, theta: Any, G: Any, coming: Any) -> None:
        for r in range(count):
            add_sparse_row(X, rows[r], K, advanced(theta, r * K), G)

    if _is_coded(X):
        return lambda X, rows, count, K, theta, G, coming: lookups.tally(X, rows, count, theta, G)
    if G.ndim == 1:
        return dense if is_dense(X) else sparse
    if is_dense(X):
        return lambda X, rows, count, K, theta, G, coming: add_tiles(X, rows, count, K, theta, G, coming)
    return sparse_classes
