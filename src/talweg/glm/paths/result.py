"""What a path reports."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """Certified fits for a falling sequence of alphas. Each array has one row for each alpha.

    Attributes
    ----------
    alphas : ndarray of shape (alphas,)
        The strengths of the penalty, largest first.
    coefs : ndarray of shape (alphas, columns), or (alphas, classes, columns) for more than two classes
        The coefficients, in the columns' own units.
    intercepts : ndarray of shape (alphas,), or (alphas, classes) for more than two classes
        They are zero if no intercept was fitted.
    objectives : ndarray of shape (alphas,)
        The objective at those coefficients.
    gaps : ndarray of shape (alphas,)
        A proved bound on how far each objective is above its minimum over all the columns.
    converged : ndarray of bool of shape (alphas,)
        Whether each gap is within the tolerance.
    classes : ndarray or None
        The sorted labels, if the targets are classes. With two, the scores are those of the second.
    feature_names : ndarray or None
        The names of the columns, if X was a data frame.
    """

    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    converged: np.ndarray
    classes: np.ndarray | None = None
    feature_names: np.ndarray | None = None

    @property
    def nonzero(self) -> np.ndarray:
        """How many columns are in use at each alpha."""
        return (self.coefs != 0).reshape(len(self.alphas), -1, self.coefs.shape[-1]).any(axis=1).sum(axis=1)

    def __repr__(self) -> str:
        alphas, used = self.alphas, self.nonzero
        return (
            f"PenaltyPath({len(alphas)} alphas from {alphas[0]:.3g} to {alphas[-1]:.3g}, {used[0]} to {used[-1]} of "
            f"{self.coefs.shape[-1]} columns in use, {self.converged.sum()} converged)"
        )
