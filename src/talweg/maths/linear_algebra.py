"""Eigenvalues of symmetric matrices: all of them on a unit diagonal, or the largest few from products alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

#: On a unit diagonal, eigenvalues above this share of the largest are known to several digits.
RESOLVED = 1e-12


class ScaledEigh(NamedTuple):
    """A = S⁻¹ Q Λ Qᴴ S⁻¹, where the diagonal S gives SAS a unit diagonal.

    Scaling first means that no choice of units makes a direction look flat.
    """

    #: Λ, rising.
    values: np.ndarray
    #: Q, an eigenvector in each column.
    vectors: np.ndarray
    #: The diagonal of S.
    scale: np.ndarray

    @property
    def directions(self) -> np.ndarray:
        """SQ: the eigenvectors in the matrix's own units."""
        return self.scale[:, None] * self.vectors

    def resolved(self, threshold: float = RESOLVED) -> np.ndarray:
        """Which eigenvalues are above this share of the largest."""
        return self.values > threshold * self.values.max(initial=0.0)

    def root(self, kept: np.ndarray) -> np.ndarray:
        """R with RRᴴ = A among the eigenvectors that are kept."""
        return self.vectors[:, kept] * np.sqrt(self.values[kept]) / self.scale[:, None]

    def inverse_root(self, kept: np.ndarray) -> np.ndarray:
        """R with RRᴴ = A⁻¹ among the eigenvectors that are kept."""
        return self.scale[:, None] * self.vectors[:, kept] / np.sqrt(self.values[kept])


def scaled_eigh(matrix: np.ndarray, diagonal: np.ndarray | None = None) -> ScaledEigh:
    """Decompose a symmetric or Hermitian matrix after scaling it by its diagonal.

    A `diagonal` that is given stands in for the matrix's own. Entries that are not positive count as one, and an
    infinite one removes its variable.
    """
    diagonal = matrix.diagonal().real if diagonal is None else diagonal
    scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    return ScaledEigh(values, vectors, scale)


def largest_eigenpairs(
    times: Callable[[np.ndarray], np.ndarray], size: int, count: int, tol: float, restarts: int | None = None
) -> tuple[np.ndarray, np.ndarray] | None:
    """The `count` largest eigenvalues, rising, and their eigenvectors, by the Lanczos method.

    `times` multiplies by the matrix. The result is None if they have not settled within so many `restarts`.
    """
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh  # slow to load

    start = np.random.default_rng(0).standard_normal(size)
    if not times(start).any():  # ARPACK fails on a matrix of zeros
        return np.zeros(count), np.eye(size, count)
    operator = LinearOperator((size, size), times, dtype=np.float64)
    try:
        return eigsh(operator, count, which="LA", v0=start, tol=tol, maxiter=restarts)
    except ArpackNoConvergence:
        return None
