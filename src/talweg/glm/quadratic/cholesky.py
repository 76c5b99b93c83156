"""A Cholesky factorisation that may stop after some columns."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack


class PartialCholesky:
    """Inverts P, which equals a positive semidefinite H in the pivots' rows and columns and on the diagonal.

    Elsewhere P is what the pivots imply of H, so it is a diagonal plus a matrix of low rank. With every column
    a pivot, P is H. `cross` is H[:, pivots]. `ridge` is added to the diagonal, and variables that are not
    `free` are held at zero.
    """

    def __init__(
        self, cross: np.ndarray, diagonal: np.ndarray, pivots: np.ndarray, ridge: np.ndarray, free: np.ndarray
    ) -> None:
        self.size, size = len(diagonal), diagonal + ridge
        free = free & (size > 0)
        chosen = np.flatnonzero(free[pivots])
        self.heavy = pivots[chosen]
        free[pivots] = False
        self.light = np.flatnonzero(free)
        self.unit = size[self.heavy] ** -0.5  # on a unit diagonal, a column's scale costs no digits
        if len(chosen) < len(pivots):
            cross = cross.take(chosen, axis=1)
        self.lower = _cholesky(cross.take(self.heavy, axis=0) * self.unit * self.unit[:, None])
        self.coupling = cross.take(self.light, axis=0) * self.unit
        if self.coupling.size:
            self.coupling = blas.dtrsm(1.0, self.lower, self.coupling.T, lower=1, overwrite_b=1).T
        unexplained = diagonal[self.light] - np.einsum("ij,ij->i", self.coupling, self.coupling)
        self.rest = 1 / (np.maximum(unexplained, 1e-12 * diagonal[self.light]) + ridge[self.light])

    def solve(self, G: np.ndarray) -> np.ndarray:
        """P⁻¹ times each row of G."""
        out = np.zeros(G.shape)
        if not len(self.heavy):
            out[:, self.light] = G.take(self.light, axis=1) * self.rest
            return out
        half = blas.dtrsm(1.0, self.lower, (G.take(self.heavy, axis=1) * self.unit).T, lower=1).T
        if len(self.light):
            out[:, self.light] = light = (G.take(self.light, axis=1) - half @ self.coupling.T) * self.rest
            half = half - light @ self.coupling
        out[:, self.heavy] = blas.dtrsm(1.0, self.lower, half.T, lower=1, trans_a=1).T * self.unit
        return out

    def holding_last(self) -> Callable[[np.ndarray], np.ndarray]:
        """`solve` for P without its last row and column."""
        response = self.solve(np.eye(1, self.size, self.size - 1))

        def solve(G: np.ndarray) -> np.ndarray:
            out = self.solve(G)
            out -= out[:, -1:] * (response / (response[0, -1] or 1.0))
            return out

        return solve


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower factor, once the diagonal is set to one plus the least that rounding demands."""
    for jitter in np.geomspace(1e-15, 10, 9) * max(len(matrix), 1) ** 0.5:
        np.fill_diagonal(matrix, 1 + jitter)
        lower, failed = lapack.dpotrf(matrix.T, lower=1, clean=0)
        if not failed:
            return lower
    return np.eye(len(matrix), order="F")
