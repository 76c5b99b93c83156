"""The alpha at which a column leaves zero, given its gradient."""

import numpy as np

from talweg.glm.quadratic.working_set import NEARLY_VIOLATING
from talweg.kernels.paths.descent import Terms
from talweg.maths.penalties.base import Penalty
from talweg.maths.penalties.group_lasso import GroupLasso


class Entering:
    """The penalty of alpha = 1, in a form that is quick to ask about a few columns. They must be whole groups."""

    def __init__(self, unit: Penalty) -> None:
        self.unit, count = unit, len(unit.l1) - 1
        self.grouped = isinstance(unit, GroupLasso)
        self.weights, self.group = unit.l1[:-1], np.arange(count)
        if isinstance(unit, GroupLasso):
            self.weights = unit.weights[:-1]
            self.group = np.where(self.weights > 0, unit.groups[:-1], count + self.group)
        #: The columns that no alpha holds at zero.
        self.always = (self.weights == 0) | (unit.low[:-1] > 0) | (unit.high[:-1] < 0)
        self.has_unpenalised = bool(unit.unpenalised.any())
        self._inverse = 1 / np.where(self.weights > 0, self.weights, np.inf)

    def alphas(self, v: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each of these columns, the least alpha that holds its group at zero under the gradient v."""
        size = np.abs(v) * self._inverse[columns]
        if self.unit.bounds:
            size[np.where(v > 0, self.unit.low[:-1][columns] >= 0, self.unit.high[:-1][columns] <= 0)] = 0.0
        if not self.grouped:
            return size
        group = self.group[columns]
        return np.sqrt(np.bincount(group, size * size))[group]

    def largest_alpha(self, w: np.ndarray | float, v: np.ndarray) -> float:
        """The least alpha that holds every penalised coefficient at w, which is as near zero as the bounds allow."""
        alphas = self.alphas(v)
        if not self.grouped:  # away from zero, the quadratic term holds a coefficient too
            alphas = alphas / (1 + self.unit.l2[:-1] * np.abs(w) * self._inverse)
        return float(alphas.max())

    def whole_groups(self, mask: np.ndarray) -> np.ndarray:
        """The mask of all the columns, with the rest of each group that it touches."""
        return np.isin(self.group, self.group[mask]) if self.grouped else mask

    def free(self, columns: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Those of the columns that have no penalty, and whose coefficients w are not on a bound."""
        if not self.has_unpenalised:
            return columns[:0]
        unit = self.unit
        return columns[unit.unpenalised[columns] & (unit.low[columns] < w) & (w < unit.high[columns])]

    def without_reversals(self, w: np.ndarray, before: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """w, with each penalised group at zero that has turned away from where it was, or that was at zero."""
        agreement = w * before
        if self.grouped:
            agreement = np.bincount(self.group[columns], agreement)[self.group[columns]]
        return np.where((agreement > 0) | (self.weights[columns] == 0), w, 0.0)

    def terms(self, columns: np.ndarray) -> Terms:
        """For columns in which each group's are consecutive."""
        edges = np.arange(len(columns) + 1)
        if self.grouped:
            edges = np.flatnonzero(np.diff(self.group[columns], prepend=-1, append=-2))[: len(columns) + 1]
        unit = self.unit
        return Terms(edges, self.weights[columns], unit.l2[columns], unit.low[columns], unit.high[columns])


def strong_rule(alpha: float, last_alpha: float) -> float:
    """A column is expected to enter by `alpha` if, at the fit for `last_alpha`, it would have entered above this.

    Tibshirani and others (2012), Strong rules for discarding predictors in lasso-type problems.
    """
    return max(2 * alpha - last_alpha, NEARLY_VIOLATING * alpha)
