"""How far to go along a direction. After the first trial it works on the kept scores and reads no features."""

import math

import numpy as np

from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.maths.elementary import EPSILON

#: A search ends where the slope is within this share of the first, either way: the strong Wolfe condition.
WOLFE = 0.1
#: It also ends when the bracket's ends are within this ratio, at this many times the step, or after so many trials.
NARROW, MAX_LENGTH, MAX_TRIALS = 0.95, 1000, 60
#: Until the minimum is bracketed, each trial is between these multiples of the last.
MIN_GROWTH, MAX_GROWTH = 1.5, 4.0
#: A trial stays this share of the bracket away from its ends. Past a sharp kink the slope is nearly flat, and secants
#: would creep in from the far end, so after so many trials they may not pass the middle.
MARGIN, SECANT_TRIALS = 0.1, 8
#: The penalty's slope is taken this share of the way towards the middle of the step, which picks a kink's inner side.
INWARD = 1e-9


def line_search(
    oracle: Oracle, point: Point, direction: np.ndarray, damping: float, slack: float
) -> tuple[Point, float]:
    """A lower point on the line and its step length, which is zero if there is none.

    The whole step is taken unless it leaves more than the share `slack` of the first derivative, either way. Under a
    penalty that is not smooth, it is taken whenever it is no higher, and never exceeded.
    """
    W, penalty, loss = point.W, oracle.problem.penalty, point.loss

    def at(t: float) -> np.ndarray:
        return penalty.moved(W, t * direction) if t else W  # an infinite direction times zero would be NaN

    def penalty_slope(t: float) -> float:
        gradient = penalty.l2 * (W + t * direction)
        if penalty.has_norm:
            gradient += penalty.norm_gradient(W + (t + INWARD * (0.5 - t)) * direction)
        return float(np.vdot(gradient, direction))

    first = float(np.vdot(point.gradient, direction)) + penalty_slope(0.0)
    if not first < 0:
        return point, 0.0
    ceiling = point.value + 8 * EPSILON * abs(point.value)  # a rise lost in rounding is no reason to refuse
    oracle.start_line()
    trial = oracle.evaluate(at(1.0), loss, damping)
    if trial.value <= ceiling and not penalty.smooth:
        return trial, 1.0
    t, value, slope = 1.0, trial.value, float(np.vdot(trial.gradient, direction)) + penalty_slope(1.0)
    if value <= ceiling and abs(slope) <= -slack * first:
        return trial, 1.0

    low, low_slope = 0.0, first
    high, high_slope = math.inf, math.nan
    for trials in range(MAX_TRIALS):
        if value <= ceiling and slope <= -WOLFE * first:
            low, low_slope = t, slope
            if slope >= WOLFE * first:
                break
        else:
            high, high_slope = t, slope
        if low >= NARROW * high or low > MAX_LENGTH:
            break
        if math.isinf(high):
            t = low * min(MAX_GROWTH, max(MIN_GROWTH, first / min(first - slope, -1e-300)))
        else:
            root = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.0
            t = low + (high - low) * min(max(root, MARGIN), 1 - MARGIN if trials < SECANT_TRIALS else 0.5)
        value, slope = oracle.along(t, loss)
        value += penalty.value(at(t))
        slope += penalty_slope(t)
    if low == 1:
        return trial, 1.0
    found = oracle.evaluate(at(low), loss, damping)
    # The kept scores may mislead, if the whole step was so long that they are mostly rounding.
    if found.value > ceiling + 2 * point.rounding.objective:
        return oracle.evaluate(W, loss, damping), 0.0
    return found, low
