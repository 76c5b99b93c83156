"""The line search of a quasi-Newton method, which needs a step that shows the curvature as well as a decrease.

Nocedal and Wright (2006), Numerical optimization, section 3.5.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

#: The customary constants: the share of the predicted decrease to reach, and that of the slope which may be left.
DECREASE, FLATTENING = 1e-4, 0.9
#: A longer trial is between these multiples of the last. The second grows with each trial.
MIN_GROWTH, MAX_GROWTH = 1.1, 10.0
#: A trial stays this share of a bracket away from its ends. The share shrinks while trials stay far too long.
MARGIN = 0.1
#: Past so many trials, rounding or a kink is in the way. Their factors grow, so they span all of a float's range.
MAX_TRIALS = 40
#: Trials after which a bracket that holds a lower point is not worth narrowing further.
ENOUGH_TRIALS = 12
#: A lower power than this fits a kink, and says nothing of where its corner is.
MIN_POWER = 1.05
#: The curvature at the end of a step is taken to be within these multiples of its mean over the step.
MIN_RATIO, MAX_RATIO = 0.2, 10.0


class Trial(NamedTuple):
    """A function of the step t. The value is infinite where it is undefined, and a slope not taken is NaN."""

    t: float
    value: float
    slope: float


def wolfe_search(at: Callable[[float, float], Trial], start: Trial, rounding: float) -> tuple[Trial, Trial]:
    """Search from t = 1 for a sufficient decrease and a slope that has flattened.

    Parameters
    ----------
    at : callable
        `at(t, ceiling)` makes a trial. It need not take the slope if the value is above the ceiling.
    start : Trial
        At t = 0, with a negative slope.
    rounding : float
        Values this close say nothing, and the slopes decide alone (Hager and Zhang, 2005).

    Returns
    -------
    found : Trial
        If none meets both conditions, the lowest that meets the first. That may be the start.
    neighbour : Trial
        The nearest other trial with a slope, which shows the curvature there best.
    """
    low = before = start
    high: Trial | None = None
    t, growth, margin = 1.0, MAX_GROWTH, MARGIN
    for count in range(MAX_TRIALS):
        blurred = -start.slope * t <= rounding
        ceiling = start.value + rounding if blurred else min(start.value + DECREASE * t * start.slope, low.value)
        trial = at(t, ceiling)
        # On a parabola, a slope that has not steepened means a decrease.
        if not (trial.value <= ceiling and trial.slope < (-FLATTENING * start.slope if blurred else math.inf)):
            high = trial
        elif trial.slope >= FLATTENING * start.slope:
            nearer = high and math.isfinite(high.slope) and high.t - t < t - low.t
            return trial, high if high and nearer else low
        else:
            low, before = trial, low
        if high is None:
            guess = before.t + (t - before.t) * _cubic_minimum(before, low, rounding)
            t = min(max(guess, MIN_GROWTH * t), growth * t) if guess > t else growth * t
            growth *= 2
            continue
        share = _power_minimum(low, high, rounding) if high.value < math.inf else 0.0
        if share < margin:
            share, margin = margin, margin**1.5 if low is start else MARGIN
        t = low.t + (high.t - low.t) * (0.5 if math.isnan(share) else min(share, 1 - MARGIN))
        if not low.t < t < high.t or (count >= ENOUGH_TRIALS and low is not start and high.t < 2 * low.t):
            break
    return (low, before) if low.value < start.value else (start, start)


def curvature_ratio(first: Trial, last: Trial, rounding: float) -> float:
    """The curvature at the end of a step, by the cubic through its ends, as a multiple of the mean over the step.

    Zhang, Deng and Chen (1999), New quasi-Newton equation and related methods for unconstrained optimization.
    """
    slope, end_slope, rise = _over_bracket(first, last, rounding)
    if not end_slope > slope:
        return 1.0
    ratio = 1 + (3 * (slope + end_slope) - 6 * rise) / (end_slope - slope)
    return min(max(ratio, MIN_RATIO), MAX_RATIO) if math.isfinite(ratio) else 1.0


def _over_bracket(first: Trial, last: Trial, rounding: float) -> tuple[float, float, float]:
    """Both slopes, and the rise in value, for a bracket of width one. A parabola fills in what is not known."""
    width = last.t - first.t
    slope, end_slope, rise = first.slope * width, last.slope * width, last.value - first.value
    if not math.isfinite(end_slope):
        end_slope = 2 * rise - slope
    elif abs(rise - (slope + end_slope) / 2) <= rounding:
        rise = (slope + end_slope) / 2
    return slope, end_slope, rise


def _cubic_minimum(first: Trial, last: Trial, rounding: float) -> float:
    """Where the cubic through two trials is least, as a share of the way from one to the other. NaN if nowhere."""
    numbers = _over_bracket(first, last, rounding)
    size = max(map(abs, numbers))
    if not 0 < size < math.inf:
        return math.nan
    slope, end_slope, rise = (each / size for each in numbers)
    square, cube = 3 * rise - 2 * slope - end_slope, slope + end_slope - 2 * rise
    discriminant = square * square - 3 * cube * slope
    denominator = square + math.sqrt(discriminant) if discriminant >= 0 else 0.0
    return -slope / denominator if denominator > 0 else math.nan


def _power_minimum(first: Trial, last: Trial, rounding: float) -> float:
    """The same for the tangent plus atᵖ, which fits a steep wall where a cubic would cut the step by only a third."""
    slope, end_slope, rise = _over_bracket(first, last, rounding)
    if slope < 0 < rise and MIN_POWER < (power := (end_slope - slope) / (rise - slope)) < math.inf:
        return (slope / (slope - end_slope)) ** (1 / (power - 1))
    return _cubic_minimum(first, last, rounding)
