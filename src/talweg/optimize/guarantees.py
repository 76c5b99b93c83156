"""What is proved of a run of `minimize`: the gap at its answer, and a theorem's bound at each step."""

import math
from numbers import Real

import numpy as np

from talweg.maths import bounds
from talweg.maths.line_search import ROUNDING
from talweg.maths.methods.full_gradient import GradientDescent, Nesterov
from talweg.maths.methods.rule import Method
from talweg.optimize.function import Function

#: Strong convexity is refuted only by more than these errors, which a function computed in float32 could make.
RELATIVE_SLACK = 1e-6
ABSOLUTE_SLACK = 1e-12


def theorem_bounds(
    method: Method, *, steps: int, L: float, m: float, travelled: float, gap: float, constrained: bool
) -> np.ndarray | None:
    """For a tuned method on a convex function, a bound on each iterate's excess value, or None if no theorem applies.

    With a finite gap, the optimum is within √(2 gap/m) of the answer, and the excess is over the optimum. Without one
    it is over the answer: the two sublinear theorems hold with any point in the optimum's place.
    """
    if type(method) not in (GradientDescent, Nesterov) or not isinstance(method.rate, Real):
        return None
    if method.averaging or method.compares_values:
        return None
    k = np.arange(1, steps + 1)
    rate = float(method.rate)
    proved = gap < math.inf
    distance = travelled + (math.sqrt(2 * gap / m) if proved else 0.0)
    short_step = rate * L <= 1 + ROUNDING
    linear_rate_applies = proved and not constrained
    found = None
    if not isinstance(method, Nesterov):
        if linear_rate_applies and math.isclose(rate, 2 / (L + m)):
            found = bounds.strongly_convex_bound(k, L, m, distance)
        elif short_step:
            found = bounds.gradient_descent_bound(k, rate, distance)
    elif short_step and not method.restart:  # a function that is L-smooth is also 1/rate-smooth
        root = math.sqrt(rate * m)
        if method.momentum is None:
            found = bounds.nesterov_bound(k, 1 / rate, distance)
        elif linear_rate_applies and math.isclose(method.momentum, (1 - root) / (1 + root)):
            found = bounds.nesterov_strongly_convex_bound(k, 1 / rate, m, distance)
    return None if found is None else np.append(math.inf, found)


def proved_gap(function: Function, w: np.ndarray, strong_convexity: float | None) -> float:
    """f(w) less the least that f(w) + gᵀ(x − w) + m‖x − w‖²/2 can be in the domain. It takes an exact g."""
    if not (strong_convexity and function.jac) or function.jac == "cs" or function.noisy or not function.defined(w):
        return math.inf
    g = function.gradient(w)
    step = g / strong_convexity  # w − x, for the x at which that lower bound is least
    if function.domain:
        step = function.domain.projected_gradient(w, step)
    return max(float(np.vdot(step, g - strong_convexity / 2 * step)), 0.0)


def refutes_strong_convexity(function: Function, w: np.ndarray, other: np.ndarray, strong_convexity: float) -> bool:
    """Whether f(b) < f(a) + ∇f(a)ᵀ(b − a) + m‖b − a‖²/2 for these two points, in either order."""
    for a, b in ((w, other), (other, w)):
        terms = function.value(a), np.vdot(function.gradient(a), b - a), strong_convexity / 2 * np.vdot(b - a, b - a)
        if sum(terms) - function.value(b) > RELATIVE_SLACK * np.abs(terms).sum() + ABSOLUTE_SLACK:
            return True
    return False
