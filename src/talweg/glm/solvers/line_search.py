"""How far to go along a direction. After the first trial it works on the kept scores and reads no features."""

import math

import numpy as np

from talweg.glm.problem import Point, Problem
from talweg.maths.elementary import EPSILON


def search(problem: Problem, point: Point, direction: np.ndarray, damping: float, slack: float) -> tuple[Point, float]:
    """A lower point on the line and its step length, which is zero if there is none.

    The whole step is taken unless it leaves more than the share `slack` of the first derivative, either way.
    """
    W, penalty, loss = point.W, problem.penalty, point.loss

    def penalty_slope(t: float) -> float:
        there = W + t * direction
        slope = np.vdot(penalty.l2 * there, direction)
        if penalty.has_l1:  # at a kink, the side that faces the middle of the step
            slope += np.vdot(penalty.l1 * np.sign(np.where(there == 0, W + direction / 2, there)), direction)
        return float(slope)

    first = float(np.vdot(point.gradient, direction)) + penalty_slope(0.0)
    if not first < 0:
        return point, 0.0
    ceiling = point.value + 8 * EPSILON * abs(point.value)  # a rise lost in rounding is no reason to refuse
    problem.start_line()
    trial = problem.evaluate(W + direction, loss, damping)
    slope = float(np.vdot(trial.gradient, direction)) + penalty_slope(1.0)
    if trial.value <= ceiling and (abs(slope) <= -slack * first or penalty.has_l1):
        return trial, 1.0

    low, low_slope, high, high_slope, t, value = 0.0, first, math.inf, math.nan, 1.0, trial.value
    for tries in range(60):
        if value <= ceiling and slope <= -0.1 * first:
            if slope >= 0.1 * first:
                low = t
                break
            low, low_slope = t, slope
        else:
            high, high_slope = t, slope
        if low >= 0.95 * high or low > 1000:
            break
        if math.isinf(high):
            t = low * min(4.0, max(1.5, first / min(first - slope, -1e-300)))
        else:  # the secant's root, kept away from both ends
            share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.0
            # Past a sharp corner the slope is nearly flat, and the secant would creep in from the far end.
            t = low + (high - low) * min(max(share, 0.1), 0.9 if tries < 8 else 0.5)
        value, slope = problem.along(t, loss)
        value, slope = value + penalty.value(W + t * direction), slope + penalty_slope(t)
    there = W + low * direction if low else W  # an infinite direction times zero would be NaN
    return trial if low == 1 else problem.evaluate(there, loss, damping), low
