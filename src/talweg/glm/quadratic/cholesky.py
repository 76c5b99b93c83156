"""A Cholesky factorisation that may stop after some columns."""

from collections.abc import Callable

import numpy as np

from talweg.glm.quadratic.routines import blas, lapack


class PartialCholesky:
    """Inverts P, which equals a positive semidefinite H in the pivots' rows and columns and on the diagonal.

    Elsewhere P is what the pivots imply of H, so it is a diagonal plus a matrix of low rank. With every column
    a pivot, P is H. `cross` is H[:, pivots], or only the pivots' rows of it if the others are to count as zero.
    `ridge` is added to the diagonal, and variables that are not `free` are held at zero.
    """

    def __init__(
        self, cross: np.ndarray, diagonal: np.ndarray, pivots: np.ndarray, ridge: np.ndarray, free: np.ndarray
    ) -> None:
        self.size = len(diagonal)
        size = diagonal + ridge
        free = free & (size > 0)
        chosen = np.flatnonzero(free[pivots])
        self.pivots = pivots[chosen]
        free[pivots] = False
        self.others = np.flatnonzero(free)
        self.scale = size[self.pivots] ** -0.5  # on a unit diagonal, a column's scale costs no digits
        if len(chosen) < len(pivots):
            cross = cross.take(chosen, axis=1)
        is_wide = len(cross) == self.size
        inner = cross.take(self.pivots if is_wide else chosen, axis=0)
        self.lower = unit_cholesky(inner * self.scale * self.scale[:, None])
        self.coupling = cross.take(self.others, axis=0) * self.scale if is_wide else np.empty((len(self.others), 0))
        if self.coupling.size:
            self.coupling = blas.dtrsm(1.0, self.lower, self.coupling.T, lower=1, overwrite_b=1).T
        unexplained = diagonal[self.others] - np.einsum("ij,ij->i", self.coupling, self.coupling)
        # The subtraction may cancel, and what it leaves below twelve digits is rounding.
        self.inverse_diagonal = 1 / (np.maximum(unexplained, 1e-12 * diagonal[self.others]) + ridge[self.others])

    def solve(self, G: np.ndarray) -> np.ndarray:
        """P⁻¹ times each row of G."""
        out = np.zeros(G.shape)
        if not self.coupling.size:
            out[:, self.others] = G.take(self.others, axis=1) * self.inverse_diagonal
        if not len(self.pivots):  # BLAS refuses an empty matrix
            return out
        half = blas.dtrsm(1.0, self.lower, (G.take(self.pivots, axis=1) * self.scale).T, lower=1).T
        if self.coupling.size:
            out[:, self.others] = others = (
                G.take(self.others, axis=1) - half @ self.coupling.T
            ) * self.inverse_diagonal
            half = half - others @ self.coupling
        out[:, self.pivots] = blas.dtrsm(1.0, self.lower, half.T, lower=1, trans_a=1).T * self.scale
        return out

    def holding_last(self) -> Callable[[np.ndarray], np.ndarray]:
        """`solve` for P without its last row and column."""
        response = self.solve(np.eye(1, self.size, self.size - 1))

        def solve(G: np.ndarray) -> np.ndarray:
            out = self.solve(G)
            out -= out[:, -1:] * (response / (response[0, -1] or 1.0))
            return out

        return solve


def unit_cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower factor, once the diagonal is set to one plus the least that rounding demands."""
    for jitter in np.geomspace(1e-15, 10, 9) * max(len(matrix), 1) ** 0.5:
        np.fill_diagonal(matrix, 1 + jitter)
        lower, failed = lapack.dpotrf(matrix.T, lower=1, clean=1)
        if not failed:
            return lower
    return np.eye(len(matrix), order="F")
