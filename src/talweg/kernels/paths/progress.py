"""The loss at given scores, and how far a point on a path is from being proved."""

import numpy as np

from talweg.compiler.intrinsics import call, pointer, select
from talweg.compiler.jit import kernel, loop
from talweg.kernels.paths.descent import Terms
from talweg.maths.elementary import sqrt

#: So many rows' numbers stay in the first cache. Sums are taken by runs, which also keeps their rounding small.
RUN = 256
#: Balancing a column costs about this many times its own imbalance, since the certificate goes by its furthest row.
LEVERAGE = 100


@kernel
def weighted_derivatives(
    y: np.ndarray,
    weight: np.ndarray,
    scores: np.ndarray,
    loss: int,
    settings: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Each row's slope and curvature, times its weight.

    `sums` has a column for each run, and rows for the loss, the slopes, their sizes, their squares and the curvatures.
    """
    values = pointer(scratch, 0)
    for first in range(0, len(y), RUN):
        count, s = min(RUN, len(y) - first), pointer(weight, first)
        slope, curvature = pointer(slopes, first), pointer(curvatures, first)
        call(loss, (pointer(settings, 0), count, pointer(y, first), pointer(scores, first), values, slope, curvature))
        value = total = mass = squares = curved = 0.0
        for r in range(count):  # a row of no weight counts for nothing even if its numbers overflowed
            g, h = select(s[r] > 0, s[r] * slope[r], 0.0), select(s[r] > 0, s[r] * curvature[r], 0.0)
            value += select(s[r] > 0, s[r] * values[r], 0.0)
            total, mass, squares, curved = total + g, mass + abs(g), squares + g * g, curved + h
            slope[r], curvature[r] = g, h
        run = first // RUN
        sums[0, run], sums[1, run], sums[2, run], sums[3, run], sums[4, run] = value, total, mass, squares, curved


@kernel
def penalty_value(terms: Terms, x: np.ndarray) -> float:
    total = 0.0
    for group in range(len(terms.edges) - 1):
        total += _length(terms, x, group)
    for j in range(len(x)):
        total += terms.l2[j] * x[j] * x[j] / 2
    return total


@kernel
def expected_gap(
    terms: Terms,
    alpha: float,
    x: np.ndarray,
    gradient: np.ndarray,
    norms: np.ndarray,
    drift: float,
    slope_length: float,
    objective: float,
) -> float:
    """About the gap that the slopes would prove, if these were all the columns. It is no bound itself.

    To balance the intercept, the certificate moves each column's gradient by up to `drift` times the column's norm.
    """
    edges, weights = terms.edges, terms.weights
    gap = worst = 0.0
    for j in range(len(x)):  # and likewise to balance a column that has no penalty
        if weights[j] == 0 and terms.l2[j] == 0 and norms[j] > 0:
            left = LEVERAGE * _excess(terms, alpha, j, x[j], gradient[j], 0.0) / norms[j]
            drift, worst = max(drift, left), max(worst, left / slope_length if left > 0 else 0.0)
    for group in range(len(edges) - 1):
        first, length = edges[group], _length(terms, x, group)
        if edges[group + 1] == first + 1:
            excess = _excess(terms, alpha, first, x[first], gradient[first], drift * norms[first])
        else:
            squares = 0.0
            for j in range(first, edges[group + 1]):
                own = terms.l2[j] * x[j] + (weights[j] ** 2 * x[j] / length if length > 0 else 0.0)
                squares += ((abs(gradient[j] + alpha * own) + drift * norms[j]) / weights[j]) ** 2
            excess = weights[first] * max(sqrt(squares) - (0.0 if length > 0 else alpha), 0.0)
        if terms.l2[first] > 0:
            gap += excess * excess / (2 * alpha * terms.l2[first])
        elif weights[first] > 0:
            gap += excess / weights[first] * length
            worst = max(worst, excess / (alpha * weights[first]))
    return gap + worst * objective


@loop
def _length(terms: Terms, x: np.ndarray, group: int) -> float:
    squares = 0.0
    for j in range(terms.edges[group], terms.edges[group + 1]):
        squares += (terms.weights[j] * x[j]) ** 2
    return sqrt(squares)


@loop
def _excess(terms: Terms, alpha: float, j: int, x: float, gradient: float, error: float) -> float:
    """The steepest descent that one variable has, within its bounds, for any gradient within the error."""
    slope, l1 = gradient + alpha * terms.l2[j] * x, alpha * terms.weights[j]
    up = error - slope - (l1 if x >= 0 else -l1) if x < terms.high[j] else 0.0
    down = error + slope + (l1 if x > 0 else -l1) if x > terms.low[j] else 0.0
    return max(up, down, 0.0)


@kernel
def largest_ratios(v: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Raise each column's entry of `out` to the largest |v| × factor over the rows. A NaN counts as infinite."""
    for j in range(v.shape[1]):
        top = out[j]
        for k in range(v.shape[0]):
            size = abs(v[k, j]) * factors[k]
            top = select(size <= top, top, select(size == size, size, np.inf))
        out[j] = top
