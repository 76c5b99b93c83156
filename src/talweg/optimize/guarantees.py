"""What is proved of a run of `minimize`: the gap at its answer, and what a theorem promises at each step."""

import math
from numbers import Real

import numpy as np

from talweg.maths import bounds
from talweg.maths.methods.full_gradient import GradientDescent, Nesterov
from talweg.maths.methods.rule import Method
from talweg.optimize.function import Function


def promise(
    method: Method, steps: int, L: float, m: float, travelled: float, gap: float, constrained: bool
) -> np.ndarray | None:
    """For a tuned method on a convex function, a bound on each iterate's height, or None if no theorem applies.

    With a finite gap, the optimum is within √(2 gap/m) of the answer, and heights are above the optimum. Without one
    they are above the answer: the two sublinear theorems hold with any point in the optimum's place.
    """
    if type(method) not in (GradientDescent, Nesterov) or not isinstance(method.rate, Real):
        return None
    if method.averaging or method.compares_values:
        return None
    k, rate, proved = np.arange(1, steps + 1), float(method.rate), gap < math.inf
    distance = travelled + (math.sqrt(2 * gap / m) if proved else 0.0)
    short, linear, found = rate * L <= 1 + 1e-12, proved and not constrained, None
    if not isinstance(method, Nesterov):
        if linear and math.isclose(rate, 2 / (L + m)):
            found = bounds.strongly_convex_bound(k, L, m, distance)
        elif short:
            found = bounds.gradient_descent_bound(k, rate, distance)
    elif short and not method.restart:  # a function that is L-smooth is also 1/rate-smooth
        root = math.sqrt(rate * m)
        if method.momentum is None:
            found = bounds.nesterov_bound(k, 1 / rate, distance)
        elif linear and math.isclose(method.momentum, (1 - root) / (1 + root)):
            found = bounds.nesterov_strongly_convex_bound(k, 1 / rate, m, distance)
    return None if found is None else np.append(math.inf, found)


def proved_gap(function: Function, w: np.ndarray, strong_convexity: float | None) -> float:
    """f(w) less the least that f(w) + gᵀ(x − w) + m‖x − w‖²/2 can be in the domain. It takes an exact g."""
    if not (strong_convexity and function.jac) or function.noisy or not function.defined(w):
        return math.inf
    g = function.gradient(w)
    back = function.domain.projected_gradient(w, g / strong_convexity) if function.domain else g / strong_convexity
    return max(float(np.vdot(back, g - strong_convexity / 2 * back)), 0.0)


def refutes(function: Function, w: np.ndarray, other: np.ndarray, strong_convexity: float) -> bool:
    """Whether the value at one of two points lies below the bowl that this m sets on the other's tangent."""
    for a, b in ((w, other), (other, w)):
        terms = function.value(a), np.vdot(function.gradient(a), b - a), strong_convexity / 2 * np.vdot(b - a, b - a)
        if sum(terms) - function.value(b) > 1e-6 * np.abs(terms).sum() + 1e-12:
            return True
    return False
