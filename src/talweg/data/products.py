"""Products of a short run of rows with the coefficients, arranged for each layout's strengths.

Coefficients have a row per score, with the intercept last. `rows` points to row numbers, and per-row numbers
lie flat behind a pointer, a row's scores side by side.
"""

from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import ANY_ORDER, compiled_as
from talweg.data.access import add_row, dot, is_dense, prefetch_row, row
from talweg.data.matrix import Csr, Matrix


def arranged(X: Matrix, W: np.ndarray) -> np.ndarray:
    """Coefficients in the order that suits X: a sparse entry wants all its classes in one cache line."""
    return np.array(W, dtype=float, order="F" if isinstance(X, Csr) else "C")


def score_rows(X: Any, rows: Any, count: int, W: Any, z: Any) -> None:
    """z ← X[rows] Wᵀ"""
    raise NotImplementedError("only inside a kernel")


def add_rows(X: Any, rows: Any, count: int, theta: Any, G: Any, left: int) -> None:
    """G ← G + θᵀX[rows]. These rows are in the cache, so meanwhile it sends for the next of the `left` rows."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(score_rows, ANY_ORDER)
def _score_rows(X: Any, rows: Any, count: Any, W: Any, z: Any) -> Any:
    def dense(X: Any, rows: Any, count: int, W: Any, z: Any) -> None:
        K, d = W.shape[0], X.shape[1]
        for r in range(0, count, 4):  # four rows share each load of w; a short last group repeats a row
            r1, r2, r3 = min(r + 1, count - 1), min(r + 2, count - 1), min(r + 3, count - 1)
            x0, x1 = pointer(X, rows[r] * d), pointer(X, rows[r1] * d)
            x2, x3 = pointer(X, rows[r2] * d), pointer(X, rows[r3] * d)
            for k in range(K):
                w = pointer(W, k * (d + 1))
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
            for p in range(length):
                x, w = values[p], pointer(W, np.intp(columns[p]) * K)
                for k in range(K):
                    z[r * K + k] += x * w[k]

    return dense if is_dense(X) else sparse if W.layout == "C" else sparse_classes


@compiled_as(add_rows, ANY_ORDER)
def _add_rows(X: Any, rows: Any, count: Any, theta: Any, G: Any, left: int) -> Any:
    def dense(X: Any, rows: Any, count: int, theta: Any, G: Any, left: int) -> None:
        K, d = G.shape[0], X.shape[1]
        for r in range(0, count, 4):
            r1, r2, r3 = min(r + 1, count - 1), min(r + 2, count - 1), min(r + 3, count - 1)
            x0, x1 = pointer(X, rows[r] * d), pointer(X, rows[r1] * d)
            x2, x3 = pointer(X, rows[r2] * d), pointer(X, rows[r3] * d)
            for ahead in range(count + r, min(count + r + 4, left)):
                prefetch_row(X, rows[ahead])
            for k in range(K):
                g = pointer(G, k * (d + 1))
                t0, t1 = theta[r * K + k], theta[r1 * K + k] * (r1 > r)
                t2, t3 = theta[r2 * K + k] * (r2 > r1), theta[r3 * K + k] * (r3 > r2)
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
                x, g = values[p], pointer(G, np.intp(columns[p]) * K)
                for k in range(K):
                    g[k] += x * theta[r * K + k]

    return dense if is_dense(X) else sparse if G.layout == "C" else sparse_classes
