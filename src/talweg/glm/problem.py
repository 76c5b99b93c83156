"""The objective F of a linear model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Rows
from talweg.glm.column_stats import column_stats
from talweg.glm.rounding import Rounding
from talweg.glm.settings import Settings
from talweg.maths.losses.base import Loss
from talweg.maths.penalties.base import Penalty
from talweg.maths.penalties.options import make_penalty


@dataclass(frozen=True)
class Problem:
    """Minimise F(w, b) = Σ s × loss(y, x·w + b + o) + penalty(w). An `Oracle` evaluates it."""

    rows: Rows
    loss: Loss
    penalty: Penalty
    #: Whether b is fitted, or held at zero.
    intercept: bool
    seed: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        """Of W, which has a row of coefficients for each score, with the intercept last."""
        return self.loss.outputs, self.rows.columns + 1


class Point(NamedTuple):
    W: np.ndarray
    #: F(W); infinite where it overflows.
    objective: float
    #: The loss that `value`, `gradient` and the rows' slopes belong to: the problem's, or a smoothed form of it.
    loss: Loss
    #: F(W) with that loss.
    value: float
    #: Of the weighted loss alone, without the penalty.
    gradient: np.ndarray
    rounding: Rounding

    @property
    def smoothing_error(self) -> float:
        return self.value - self.objective


def problem_of(rows: Rows, loss: Loss, settings: Settings) -> Problem:
    """The problem that these settings ask for. Their alpha must be a number."""
    penalty = penalty_of(rows.columns, lambda: rows, settings)
    return Problem(rows, loss, penalty, settings.fit_intercept, settings.random_state)


def penalty_of(columns: int, rows: Callable[[], Rows], settings: Settings) -> Penalty:
    """The rows are asked for only to standardise them."""
    scale = np.ones(columns)
    if settings.standardize:
        variance = column_stats(rows()).variance
        scale = np.sqrt(np.where(variance > 0, variance, 1.0))
    return make_penalty(
        float(settings.alpha), settings.l1_ratio, scale, settings.penalty_factor, settings.bounds, settings.groups
    )
