"""The values of alpha that cross-validation tries."""

import math
from typing import NamedTuple

import numpy as np

from talweg.glm.oracle import Oracle
from talweg.glm.quadratic.hessians import slope_moments

#: The grid has two values for each power of ten, within these counts, and spans at least this ratio.
MIN_VALUES, MAX_VALUES, MIN_SPAN = 20, 80, 1000
#: It starts at this multiple of the alpha that halves a coefficient, which leaves 3% of it.
STRONG = 30
#: It ends where a ridge shrinks a coefficient by a thousandth of one row's worth, and a lasso by this share of its
#: standard error, for all but this share of the columns.
WEAK_RIDGE, WEAK_LASSO, FAINT_COLUMNS = 1e-3, 3e-3, 0.02


class AlphaGrid(NamedTuple):
    #: Falling, from one that leaves next to nothing of any coefficient to one that barely touches most.
    alphas: np.ndarray
    #: Below this, most columns are free of the penalty. Above it, a rise in the held-out loss may be passing.
    settled: float


def alpha_grid(oracle: Oracle, effective_rows: float) -> AlphaGrid:
    """For a problem that has the penalty of alpha = 1. It leaves the oracle at the null model."""
    problem, penalty = oracle.problem, oracle.problem.penalty
    point = oracle.evaluate(oracle.null_model())
    curvature, squared_slope = problem.rows.total(slope_moments)
    if not (problem.loss.smooth and curvature > 0):  # the parabola with the loss's typical slope at its typical height
        curvature = squared_slope / (2 * abs(point.objective - penalty.value(point.W)) or 1.0)
    live = np.flatnonzero((oracle.mean_squares > 0) & ~penalty.unpenalised[:-1])
    if not (len(live) and curvature > 0 and squared_slope > 0):
        return AlphaGrid(np.ones(1), 1.0)
    l1, l2, size = penalty.l1[live], penalty.l2[live], oracle.mean_squares[live]
    gradient = np.abs(oracle.centred(point.gradient)[:, live]).max(axis=0)
    # For each column: the alpha that halves its coefficient, and the alpha that would hold it at zero if it were noise.
    halving = curvature * size / l2
    noise = np.sqrt(squared_slope * size / effective_rows) / l1
    zeroing = gradient / l1 + 2 * noise if penalty.has_norm else math.inf
    top = np.minimum(STRONG * halving, zeroing).max()
    weak = np.minimum(WEAK_RIDGE * halving / effective_rows, WEAK_LASSO * noise)
    bottom = np.quantile(weak, FAINT_COLUMNS, method="lower")
    top = max(top, bottom)
    bottom = min(bottom, top / MIN_SPAN)
    count = int(np.clip(2 * math.log10(top / bottom), MIN_VALUES, MAX_VALUES))
    rounded = [float(f"{alpha:.2g}") for alpha in np.geomspace(top, bottom, count)]  # so that a choice can be typed
    return AlphaGrid(np.array(rounded), float(np.median(np.minimum(halving, noise))))
