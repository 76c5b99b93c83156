"""Line searches: the length of a step, once a method has chosen its direction."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from talweg.inputs import check_range
from talweg.maths.objective import Objective

#: Two values that differ by less than this fraction say more about rounding than about the function.
ROUNDING = 1e-12
#: In float32 that fraction is this many machine epsilons instead, since a value is a sum of rounded terms.
ROUNDING_EPSILONS = 8
#: Doublings or halvings of a step before a search gives up. They span 60 orders of magnitude.
MAX_TRIALS = 200
#: A backtracked step that shows less than this fraction of the curvature that its rejection implies is inconsistent.
MIN_CURVATURE_SHARE = 1e-3
#: A relative bracket cannot be narrower than a few machine epsilons.
MIN_TOL = 1e-15


class SearchLine:
    """The points w + td for t ≥ 0. With an h, `end` is w + d and meets the constraints."""

    def __init__(self, objective: Objective, w: np.ndarray, end: np.ndarray) -> None:
        self.objective = objective
        self.w = w
        self.direction = end - w
        self.gradient = objective.gradient(w)
        self.points = {0.0: w, 1.0: end}

    def locate(self, t: float) -> np.ndarray:
        return self.objective.project(self.w + t * self.direction)

    def point(self, t: float) -> np.ndarray:
        """The same array each time, so that the objective can answer from memory."""
        if t not in self.points:
            self.points = {0.0: self.w, t: self.locate(t)}
        return self.points[t]

    def value(self, t: float) -> float:
        """f, and infinity wherever it is undefined."""
        value = self.objective.value(self.point(t))
        return value if math.isfinite(value) else math.inf

    def slope(self, t: float) -> float:
        return float(np.vdot(self.objective.gradient(self.point(t)), self.direction))

    def predicted_decrease(self, t: float) -> float:
        """The fall in F that the gradient at w predicts."""
        x, penalty = self.point(t), self.objective.penalty
        return float(np.vdot(self.gradient, self.w - x)) + (penalty(self.w) - penalty(x))


class GradientLine(SearchLine):
    """The points prox(w − tg): a straight line until it meets a constraint or a penalty's kink."""

    def __init__(self, objective: Objective, w: np.ndarray) -> None:
        self.objective = objective
        self.w = w
        self.gradient = objective.gradient(w)
        self.direction = -self.gradient
        self.points = {0.0: w}

    def locate(self, t: float) -> np.ndarray:
        return self.objective.prox(self.w + t * self.direction, t)

    def predicted_decrease(self, t: float) -> float:
        move = self.point(t) - self.w
        return float(np.vdot(move, move)) / t


class LineSearch:
    """Finds a step along a line from a first guess. It returns zero if no step leads downhill."""

    #: Whether it seeks the minimum, which takes a line that is straight and unconstrained.
    exact: ClassVar[bool] = True

    def __call__(self, line: SearchLine, t: float) -> float:
        raise NotImplementedError


@dataclass(frozen=True)
class Armijo(LineSearch):
    """t ← shrink × t until f(w + td) ≤ f(w) + c t gᵀd.

    Parameters
    ----------
    decrease : float, default 0.5
        c, between 0 and 1. At c = 1/2 along the gradient this is the inequality that the proofs draw from t ≤ 1/L.
    shrink : float, default 0.5
        What each rejection multiplies the step by, between 0 and 1.

    Examples
    --------
    >>> from talweg import minimize, optim
    >>> method = optim.GradientDescent(4.0, search=Armijo())
    >>> minimize(lambda w: w @ w / 2, [3.0], jac=lambda w: w, optimizer=method, max_iter=1).x
    array([0.])

    References
    ----------
    Armijo (1966), Minimization of functions having Lipschitz continuous first partial derivatives.
    """

    exact = False
    decrease: float = 0.5
    shrink: float = 0.5

    def __post_init__(self) -> None:
        check_range(self, "decrease", 0, 1)
        check_range(self, "shrink", 0, 1)

    def __call__(self, line: SearchLine, t: float) -> float:
        start = line.value(0.0)
        rounding = max(ROUNDING, ROUNDING_EPSILONS * line.objective.epsilon)
        for trial in range(math.ceil(MAX_TRIALS / -math.log2(self.shrink))):
            move = line.point(t) - line.w
            predicted = line.predicted_decrease(t)
            if not move.any():
                return 0.0 if trial else t
            value = line.value(t)
            above_tangent = value - start - np.vdot(line.gradient, move)
            if max(abs(value - start), predicted) <= rounding * abs(start):
                # The gradients still show the curvature. A step that was too long when twice this size must show
                # some: otherwise the values and the gradients disagree, and ever smaller steps would pass.
                above_tangent = np.vdot(line.objective.gradient(line.point(t)) - line.gradient, move) / 2
                if trial and above_tangent < MIN_CURVATURE_SHARE * self.shrink * predicted:
                    return 0.0
            if above_tangent <= (1 - self.decrease) * predicted * (1 + ROUNDING):
                return t
            t *= self.shrink
        return 0.0


@dataclass(frozen=True)
class GoldenSection(LineSearch):
    """t = argmin f(w + td), by bracketing the minimum and cutting the bracket in the golden ratio.

    It compares values, and takes no gradient beyond the one at w.

    Parameters
    ----------
    tol : float, default 1e-8
        It stops when the bracket is narrower than this times the step.

    Examples
    --------
    >>> from talweg import minimize, optim
    >>> method = optim.GradientDescent(search=GoldenSection())
    >>> minimize(lambda w: 5 * (w[0] - 1) ** 2, [3.0], optimizer=method, max_iter=1).x.round(6)
    array([1.])

    References
    ----------
    Kiefer (1953), Sequential minimax search for a maximum.
    """

    tol: float = 1e-8

    def __post_init__(self) -> None:
        check_range(self, "tol", MIN_TOL, 1)

    def __call__(self, line: SearchLine, t: float) -> float:
        start = line.value(0.0)
        t = max(t, self.tol * abs(start) / (-line.slope(0.0) or math.inf))  # far enough for the value to change
        value = line.value(t)
        low, high = 0.0, math.inf
        ratio = (3 - math.sqrt(5)) / 2  # the smaller part of a golden section
        for _ in range(2 * MAX_TRIALS):
            if high - low <= self.tol * t:
                break
            if value >= start:
                if not (line.point(t) - line.w).any():
                    break
                high = t
                t *= ratio
                value = line.value(t)
                continue
            if math.isinf(high):
                probe = low + (t - low) / ratio
            else:
                probe = t + ratio * (high - t if high - t > t - low else low - t)
            probed = line.value(probe)
            if probed < value:
                low, high = (t, high) if probe > t else (low, t)
                t, value = probe, probed
            else:
                low, high = (low, probe) if probe > t else (probe, high)
        return t if value < start else 0.0


@dataclass(frozen=True)
class Bisection(LineSearch):
    """t solves ∇f(w + td)ᵀd = 0, by bracketing the change of sign and halving the bracket.

    Parameters
    ----------
    tol : float, default 1e-10
        It stops when the bracket is narrower than this times the step.

    Examples
    --------
    >>> from talweg import minimize, optim
    >>> method = optim.GradientDescent(search=Bisection())
    >>> minimize(lambda w: 5 * (w[0] - 1) ** 2, [3.0], optimizer=method, max_iter=1).x.round(6)
    array([1.])

    References
    ----------
    Bazaraa, Sherali and Shetty (2006), Nonlinear programming, section 8.2.
    """

    tol: float = 1e-10

    def __post_init__(self) -> None:
        check_range(self, "tol", MIN_TOL, 1)

    def __call__(self, line: SearchLine, t: float) -> float:
        start = line.value(0.0)
        low, high = 0.0, math.inf
        for _ in range(2 * MAX_TRIALS):
            # A falling slope above the start belongs to another valley.
            if line.value(t) <= start + ROUNDING * abs(start) and line.slope(t) <= 0:
                low = t
            else:
                high = t
            if high - low <= self.tol * low:
                break
            t = 2 * t if math.isinf(high) else (low + high) / 2
        return low
