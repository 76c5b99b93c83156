"""Products of a short run of rows with the coefficients, arranged for each layout's strengths.

Coefficients have a row per score, with the intercept last. `rows` points to row numbers, and per-row numbers
lie flat behind a pointer, a row's scores side by side.
"""

from typing import Any

import numpy as np

from talweg.blocks.access import add_row, column, dot, is_dense, prefetch_row, row
from talweg.blocks.coded import CodedMatrix
from talweg.blocks.matrix import Csr, Matrix
from talweg.compiler.intrinsics import add_lanes, advanced, bits_to_float, float_to_bits, pointer, select
from talweg.compiler.jit import ANY_ORDER, compiled_as, loop
from talweg.kernels import lookups


def arranged(X: Matrix, W: np.ndarray) -> np.ndarray:
    """Coefficients in the order that suits X: a sparse entry wants all its classes in one cache line."""
    if isinstance(X, CodedMatrix):
        return lookups.table_of(X, W)
    return np.array(W, dtype=float, order="F" if isinstance(X, Csr) else "C")


def collected(X: Matrix, G: np.ndarray) -> np.ndarray:
    """Sums in the shape of the coefficients, from sums that are `arranged`."""
    return lookups.folded(X, G) if isinstance(X, CodedMatrix) else G


def readable(X: Matrix) -> Any:
    """X as a kernel's argument."""
    return lookups.lookup(X) if isinstance(X, CodedMatrix) else X


def _is_coded(X: Any) -> bool:
    return getattr(X, "instance_class", None) is lookups.Lookup


def prefetch_rows(X: Any, index: Any, start: int, stop: int) -> None:
    """Prefetch the rows index[start:stop]. Coded rows are read a column at a time, which needs no help."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(prefetch_rows, ANY_ORDER)
def _prefetch_rows(X: Any, index: Any, start: Any, stop: Any) -> Any:
    def each(X: Any, index: Any, start: int, stop: int) -> None:
        for ahead in range(start, stop):
            prefetch_row(X, index[ahead])

    return (lambda X, index, start, stop: None) if _is_coded(X) else each


def score_rows(X: Any, rows: Any, count: int, W: Any, z: Any) -> None:
    """z ← X[rows] Wᵀ"""
    raise NotImplementedError("only inside a kernel")


def add_rows(X: Any, rows: Any, count: int, theta: Any, G: Any, left: int) -> None:
    """G ← G + θᵀX[rows]. These rows are in the cache, so meanwhile it prefetches the next of the `left` rows."""
    raise NotImplementedError("only inside a kernel")


def note_largest(X: Any, first: int, count: int, largest: Any) -> None:
    """Raise `largest` to the sizes in consecutive rows: by column, or for sparse rows all together in largest[0]."""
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
        values, top = pointer(X.data, X.indptr[first]), float_to_bits(largest[0])
        for p in range(X.indptr[first + count] - X.indptr[first]):
            top = max(top, float_to_bits(abs(np.float64(values[p]))))
        largest[0] = bits_to_float(top)

    if _is_coded(X):
        return lambda X, first, count, largest: lookups.note_largest_numbers(X, first, count, largest)
    return dense if is_dense(X) else sparse


@loop
def _larger(a: float, b: float) -> float:
    return select(a > b, a, b)


@compiled_as(score_rows, ANY_ORDER)
def _score_rows(X: Any, rows: Any, count: Any, W: Any, z: Any) -> Any:
    def dense(X: Any, rows: Any, count: int, W: Any, z: Any) -> None:
        K, d = W.shape[0], X.shape[1]
        for r in range(0, count, 4):  # four rows share each load of w; a short last group repeats a row
            r1, r2, r3 = min(r + 1, count - 1), min(r + 2, count - 1), min(r + 3, count - 1)
            x0, x1 = pointer(X, rows[r] * d), pointer(X, rows[r1] * d)
            x2, x3 = pointer(X, rows[r2] * d), pointer(X, rows[r3] * d)
            for k in range(0, K - 1, 2):  # and two classes share each load of x
                w, v = pointer(W, k * (d + 1)), pointer(W, (k + 1) * (d + 1))
                z0 = z1 = z2 = z3 = u0 = u1 = u2 = u3 = 0.0
                for j in range(d):
                    z0, z1, z2, z3 = z0 + x0[j] * w[j], z1 + x1[j] * w[j], z2 + x2[j] * w[j], z3 + x3[j] * w[j]
                    u0, u1, u2, u3 = u0 + x0[j] * v[j], u1 + x1[j] * v[j], u2 + x2[j] * v[j], u3 + x3[j] * v[j]
                z[r3 * K + k], z[r3 * K + k + 1] = z3 + w[d], u3 + v[d]
                z[r2 * K + k], z[r2 * K + k + 1] = z2 + w[d], u2 + v[d]
                z[r1 * K + k], z[r1 * K + k + 1] = z1 + w[d], u1 + v[d]
                z[r * K + k], z[r * K + k + 1] = z0 + w[d], u0 + v[d]
            if K & 1:
                k, w = K - 1, pointer(W, (K - 1) * (d + 1))
                z0 = z1 = z2 = z3 = 0.0
                for j in range(d):
                    z0 += x0[j] * w[j]
                    z1 += x1[j] * w[j]
                    z2 += x2[j] * w[j]
                    z3 += x3[j] * w[j]
                z[r3 * K + k], z[r2 * K + k] = z3 + w[d], z2 + w[d]
                z[r1 * K + k], z[r * K + k] = z1 + w[d], z0 + w[d]

    def sparse(X: Any, rows: Any, count: int, W: Any, z: Any) -> None:
        w = pointer(W, 0)
        for r in range(count):
            z[r] = dot(X, rows[r], w) + w[X.shape[1]]

    def sparse_classes(X: Any, rows: Any, count: int, W: Any, z: Any) -> None:
        K = W.shape[0]
        for r in range(count):
            values, columns, length = row(X, rows[r])
            intercept = pointer(W, X.shape[1] * K)
            for k in range(K):
                z[r * K + k] = intercept[k]
            for p in range(0, length, 4):  # a short last group repeats an entry, with no weight
                p1, p2, p3 = min(p + 1, length - 1), min(p + 2, length - 1), min(p + 3, length - 1)
                x0, x1 = np.float64(values[p]), np.float64(values[p1]) * (p1 > p)
                x2, x3 = np.float64(values[p2]) * (p2 > p1), np.float64(values[p3]) * (p3 > p2)
                w0, w1 = pointer(W, column(columns, p) * K), pointer(W, column(columns, p1) * K)
                w2, w3 = pointer(W, column(columns, p2) * K), pointer(W, column(columns, p3) * K)
                _add_run(K, advanced(z, r * K), (x0, x1, x2, x3), (w0, w1, w2, w3))

    if _is_coded(X):
        return lambda X, rows, count, W, z: lookups.look_up(X, rows, count, W, z)
    return dense if is_dense(X) else sparse if W.layout == "C" else sparse_classes


@compiled_as(add_rows, ANY_ORDER)
def _add_rows(X: Any, rows: Any, count: Any, theta: Any, G: Any, left: Any) -> Any:
    def dense(X: Any, rows: Any, count: int, theta: Any, G: Any, left: int) -> None:
        K, d = G.shape[0], X.shape[1]
        for r in range(0, count, 4):
            r1, r2, r3 = min(r + 1, count - 1), min(r + 2, count - 1), min(r + 3, count - 1)
            x0, x1 = pointer(X, rows[r] * d), pointer(X, rows[r1] * d)
            x2, x3 = pointer(X, rows[r2] * d), pointer(X, rows[r3] * d)
            for ahead in range(count + r, min(count + r + 4, left)):
                prefetch_row(X, rows[ahead])
            for k in range(0, K - 1, 2):
                g, h = pointer(G, k * (d + 1)), pointer(G, (k + 1) * (d + 1))
                t0, t1, t2, t3 = _four_slopes(theta, r, count, K, k)
                s0, s1, s2, s3 = _four_slopes(theta, r, count, K, k + 1)
                for j in range(d):
                    a, b, c, e = x0[j], x1[j], x2[j], x3[j]
                    g[j], h[j] = g[j] + t0 * a + t1 * b + t2 * c + t3 * e, h[j] + s0 * a + s1 * b + s2 * c + s3 * e
                g[d], h[d] = g[d] + (t0 + t1) + (t2 + t3), h[d] + (s0 + s1) + (s2 + s3)
            if K & 1:
                g = pointer(G, (K - 1) * (d + 1))
                t0, t1, t2, t3 = _four_slopes(theta, r, count, K, K - 1)
                for j in range(d):
                    g[j] += (t0 * x0[j] + t1 * x1[j]) + (t2 * x2[j] + t3 * x3[j])
                g[d] += (t0 + t1) + (t2 + t3)

    def sparse(X: Any, rows: Any, count: int, theta: Any, G: Any, left: int) -> None:
        g = pointer(G, 0)
        for r in range(count):
            add_row(X, rows[r], theta[r], g)
            g[X.shape[1]] += theta[r]

    def sparse_classes(X: Any, rows: Any, count: int, theta: Any, G: Any, left: int) -> None:
        K = G.shape[0]
        for r in range(count):
            values, columns, length = row(X, rows[r])
            intercept = pointer(G, X.shape[1] * K)
            for k in range(K):
                intercept[k] += theta[r * K + k]
            for p in range(length):
                _add_run(K, pointer(G, column(columns, p) * K), (np.float64(values[p]),), (advanced(theta, r * K),))

    if _is_coded(X):
        return lambda X, rows, count, theta, G, left: lookups.tally(X, rows, count, theta, G)
    return dense if is_dense(X) else sparse if G.layout == "C" else sparse_classes


@loop
def _four_slopes(theta: Any, r: int, count: int, K: int, k: int) -> tuple[float, float, float, float]:
    """Class k's θ in four rows from r, and zeros past the last row."""
    second = theta[(r + 1) * K + k] if r + 1 < count else 0.0
    third = theta[(r + 2) * K + k] if r + 2 < count else 0.0
    return theta[r * K + k], second, third, theta[(r + 3) * K + k] if r + 3 < count else 0.0


@loop
def _add_run(count: int, target: Any, factors: Any, sources: Any) -> None:
    """target[:count] += Σ factor × source[:count]"""
    k = 0
    while k + 4 <= count:
        add_lanes(4, k, target, factors, sources)
        k += 4
    if count & 2:
        add_lanes(2, k, target, factors, sources)
    if count & 1:
        add_lanes(1, count - 1, target, factors, sources)
