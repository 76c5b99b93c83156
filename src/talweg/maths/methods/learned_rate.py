"""Gradient steps whose rate is itself optimised as the run goes."""

import math
from dataclasses import field
from typing import NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.inputs import check_range
from talweg.maths.line_search import GradientLine
from talweg.maths.methods.rule import LARGE_BATCH, Geometry, Method
from talweg.maths.objective import Objective
from talweg.maths.schedules import Rate

#: The default floor, as a fraction of the first rate. Any absolute default would exceed 2/L in some units.
RELATIVE_FLOOR = 1e-6
#: By default one hypergradient step changes the rate by at most this fraction of the first, so noise moves it little.
MAX_RATE_CHANGE = 0.02
#: A second difference within this many roundings of the value may be rounding alone.
ROUNDING_MARGIN = 32


class LearnedRate(Method):
    """`rate` is only the first η. No later one is below `floor`, by default a millionth of the first."""

    batch = LARGE_BATCH
    floor: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if callable(self.rate):
            raise InputError(f"{self.name} sets its own rates: give the first as a number, not a schedule")
        if self.floor is not None:
            check_range(self, "floor", 0)

    def min_rate(self, first: float) -> float:
        return self.floor or RELATIVE_FLOOR * first

    def automatic_rate(self, geometry: Geometry) -> Rate:
        return geometry.safe_rate


class HypergradientState(NamedTuple):
    rate: float
    gradient: np.ndarray
    #: The largest ‖g‖² so far.
    peak: float


class Hypergradient(LearnedRate):
    """η ← max(η + a g·g_prev, δ); w ← w − ηg.

    Parameters
    ----------
    rate : float, optional
        The first η. By default it is 1/L.
    hyper_rate : float, optional
        a. By default it is a fiftieth of the first rate over the largest ‖g‖² so far, so that in any units one step
        changes η by at most that fiftieth.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.
    floor : float, optional
        δ, the lowest η. By default it is a millionth of the first.

    Examples
    --------
    >>> from talweg import minimize
    >>> method = Hypergradient(0.5, hyper_rate=0.125)
    >>> minimize(lambda w: w @ w / 2, [2.0], jac=lambda w: w, optimizer=method, max_iter=2).x
    array([0.25])

    References
    ----------
    Baydin and others (2018), Online learning rate adaptation with hypergradient descent.
    """

    name = "hypergradient"
    takes_kinks = True
    memory_type = HypergradientState
    hyper_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hyper_rate is not None:
            check_range(self, "hyper_rate", 0)

    def advance(
        self, objective: Objective, w: np.ndarray, memory: HypergradientState | None, rate: float, k: int
    ) -> tuple[np.ndarray, HypergradientState]:
        g = objective.gradient(w)
        last = memory or HypergradientState(rate, np.zeros_like(g), 0.0)
        # What a constraint blocks of the gradient agrees with itself for ever, and says nothing of the rate.
        free = (w - objective.prox(w - last.rate * g, last.rate)) / last.rate if objective.composite else g
        peak = max(last.peak, float(np.vdot(free, free)))
        hyper_rate = self.hyper_rate or MAX_RATE_CHANGE * rate / (peak or 1.0)
        eta = max(last.rate + hyper_rate * float(np.vdot(free, last.gradient)), self.min_rate(rate))
        return objective.prox(w - eta * g, eta), HypergradientState(eta, free, peak)


class NewtonRateState(NamedTuple):
    rate: float


class NewtonRate(LearnedRate):
    """η ← max(η − 2ε(φ(η + ε) − φ(η − ε))/(φ(η + 2ε) + φ(η − 2ε) − 2φ(η)), δ); w ← w − ηg.

    φ(η) is the objective at w − ηg on the current batch, so this is a Newton step on η by finite differences. Where the
    denominator is negative or lost in rounding, or φ is undefined at the new η, η stays as it is. If that would leave
    it on the floor for good, the next step starts again from `rate`.

    Parameters
    ----------
    rate : float, optional
        The first η. By default it is 1/L.
    spacing : float, default 0.25
        ε/η, between 0 and 0.5.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.
    floor : float, optional
        δ, the lowest η. By default it is a millionth of the first.

    Examples
    --------
    >>> from talweg import minimize
    >>> minimize(lambda w: 2 * w @ w, [8.0], jac=lambda w: 4 * w, optimizer=NewtonRate(0.1)).nit
    1

    References
    ----------
    Ravaut and Gorti (2018), Gradient descent revisited via an adaptive online learning rate.
    """

    name = "newton-rate"
    memory_type = NewtonRateState
    spacing: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "spacing", 0, 0.5)

    @property
    def compares_values(self) -> bool:
        return True

    def advance(
        self, objective: Objective, w: np.ndarray, memory: NewtonRateState | None, rate: float, k: int
    ) -> tuple[np.ndarray, NewtonRateState]:
        line = GradientLine(objective, w)
        eta = memory.rate if memory else rate
        epsilon = self.spacing * eta
        far_left, left, middle, right, far_right = (
            line.value(t) + objective.penalty(line.point(t)) for t in eta + epsilon * np.arange(-2, 3)
        )
        second_difference = far_right + far_left - 2 * middle
        if ROUNDING_MARGIN * objective.epsilon * abs(middle) < second_difference < math.inf:
            better = max(eta - 2 * epsilon * (right - left) / second_difference, self.min_rate(rate))
            if line.value(better) < math.inf:
                return line.point(better), NewtonRateState(better)
        return line.point(eta), NewtonRateState(eta if eta > self.min_rate(rate) else rate)
