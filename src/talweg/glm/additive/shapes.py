"""Fitted terms as plain tables, which predict by look-up and can be saved, drawn and exported."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.glm.additive.axes import Axis
from talweg.glm.predict import linear_scores


@dataclass(frozen=True, eq=False)
class Shape:
    """One term's part of the score. Its weighted mean over the training rows is zero.

    Attributes
    ----------
    kind : {"curve", "linear", "bins", "category", "text", "pair"}
        That of its predictor, if it has only one.
    predictors : tuple of int
        Their places in the list that the fit was given.
    axes : tuple of Axis
        One for each predictor. Text has none.
    values : array
        An index for each axis, and a last one for the score. Text has a row for each feature, and then a constant.
    errors : array or None
        The standard error of each value, from the posterior given the penalties.
    mass : array
        The share of the training weight at each place. For text it is empty.
    edf : float
        Its effective degrees of freedom.
    importance : float
        The standard deviation of its part of the score, over the training rows.
    penalty : float
        The ridge that its part of the objective amounts to, on a term of unit variance. Infinite if it is left out.
    p_value : float or None
        Approximate, for there being no such term. It is withheld for a pair that was searched for.
    found : bool
        Whether it is such a pair.
    """

    kind: str
    predictors: tuple[int, ...]
    axes: tuple[Axis, ...]
    values: np.ndarray
    errors: np.ndarray | None
    mass: np.ndarray
    edf: float = 0.0
    importance: float = 0.0
    penalty: float = math.inf
    p_value: float | None = None
    found: bool = False

    def scores(self, columns: Sequence[Any]) -> np.ndarray:
        """A row of scores for each row, given each of its predictors' numbers, codes or sparse matrix."""
        if not self.axes:
            return linear_scores(columns[0], self.values[:-1].T, self.values[-1])
        if self.axes[0].kind != "knots":
            return self.values[tuple(axis.places(each) for axis, each in zip(self.axes, columns, strict=True))]
        x, knots, values = np.asarray(columns[0], float), self.axes[0].points, self.values[:-1]
        if self.kind == "linear" and len(knots) > 1:
            scores = values[0] + (x - knots[0])[:, None] * ((values[-1] - values[0]) / (knots[-1] - knots[0]))
        else:
            scores = np.column_stack([np.interp(x, knots, each) for each in values.T])
        scores[np.isnan(x)] = self.values[-1]
        return scores
