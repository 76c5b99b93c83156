"""A Cholesky factorisation that may stop after some columns."""

from collections.abc import Callable

import numpy as np

from talweg.glm.quadratic.routines import blas, lapack

#: What is added to a unit diagonal, from the level of rounding up, until the factorisation succeeds.
JITTERS = np.geomspace(1e-15, 10, 9)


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
        self.scale = size[self.pivots] ** -0.5  # on a unit diagonal, a column's scale costs no digits
        if len(chosen) < len(pivots):
            cross = cross.take(chosen, axis=1)
        is_wide = len(cross) == self.size
        inner = self.scale * (cross if len(cross) == len(chosen) else cross[self.pivots if is_wide else chosen])
        inner *= self.scale[:, None]
        #: What lies above its diagonal means nothing.
        self.lower = unit_cholesky(inner, in_place=True)
        # These two cover every variable, so that a solve need not pick out those that are free and no pivots.
        self.coupling: np.ndarray | None = None
        self.inverse_diagonal = np.zeros(self.size)
        if not free.any():
            return
        unexplained = diagonal
        if is_wide and len(chosen):
            # A product with the factor's inverse takes half the time of a triangular solve.
            self.coupling = (np.tril(lapack.dtrtri(self.lower, lower=1)[0]) * self.scale) @ cross.T
            self.coupling[:, self.pivots] = 0.0
            unexplained = diagonal - np.einsum("ij,ij->j", self.coupling, self.coupling)
        # The subtraction may cancel, and what it leaves below twelve digits is rounding.
        np.divide(1.0, np.maximum(unexplained, 1e-12 * diagonal) + ridge, out=self.inverse_diagonal, where=free)

    def solve(self, G: np.ndarray) -> np.ndarray:
        """P⁻¹ times each row of G."""
        if not len(self.pivots):  # BLAS refuses an empty matrix
            return G * self.inverse_diagonal
        half = self._triangular(G.take(self.pivots, axis=1) * self.scale, transposed=False)
        if self.coupling is None:
            out = G * self.inverse_diagonal
        else:
            out = half @ self.coupling
            np.subtract(G, out, out=out)
            out *= self.inverse_diagonal
            half -= out @ self.coupling.T
        out[:, self.pivots] = self._triangular(half, transposed=True) * self.scale
        return out

    def _triangular(self, rows: np.ndarray, transposed: bool) -> np.ndarray:
        """The inverse of the factor, or of its transpose, times each row."""
        if len(rows) == 1:  # the routine for matrices would first copy the factor
            return blas.dtrsv(self.lower, rows[0], lower=1, trans=transposed)[None]
        return blas.dtrsm(1.0, self.lower, rows.T, lower=1, trans_a=transposed).T

    def holding_last(self) -> Callable[[np.ndarray], np.ndarray]:
        """`solve` for P without its last row and column."""
        response = self.solve(np.eye(1, self.size, self.size - 1))

        def solve(G: np.ndarray) -> np.ndarray:
            out = self.solve(G)
            out -= out[:, -1:] * (response / (response[0, -1] or 1.0))
            return out

        return solve


def unit_cholesky(matrix: np.ndarray, in_place: bool = False) -> np.ndarray:
    """The lower factor, once the diagonal is set to one plus the least that rounding demands.

    `in_place` saves a third of the time, and leaves entries of the matrix above the factor's diagonal.
    """
    for jitter in JITTERS * max(len(matrix), 1) ** 0.5:
        np.fill_diagonal(matrix, 1 + jitter)
        lower, failed = lapack.dpotrf(matrix.T, lower=1, clean=not in_place, overwrite_a=in_place)
        if not failed:
            return lower
        if in_place:  # the other triangle is untouched
            matrix = np.tril(matrix) + np.tril(matrix, -1).T
    return np.eye(len(matrix), order="F")
