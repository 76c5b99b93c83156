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

    def lowest(self, first: float) -> float:
        return self.floor or 1e-6 * first  # any absolute default would exceed 2/L in some units

    def automatic_rate(self, geometry: Geometry) -> Rate:
        return geometry.safe_rate


class Trail(NamedTuple):
    rate: float
    gradient: np.ndarray
    #: The largest ‖g‖² so far.
    peak: float


class Hypergradient(LearnedRate):
    """η ← max(η + a g·g_prev, δ); w ← w − ηg.

    `rate` is the first η, δ is `floor`, and a is `hyper_rate`. By default a is a fiftieth of the first rate
    over the largest ‖g‖² so far, so that in any units one step changes η by at most that fiftieth.

    >>> from talweg import minimize
    >>> method = Hypergradient(0.5, hyper_rate=0.125)
    >>> minimize(lambda w: w @ w / 2, [2.0], jac=lambda w: w, optimizer=method, max_iter=2).x
    array([0.25])

    Baydin and others (2018), Online learning rate adaptation with hypergradient descent.
    """

    name = "hypergradient"
    takes_kinks = True
    remembers = Trail
    hyper_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hyper_rate is not None:
            check_range(self, "hyper_rate", 0)

    def advance(
        self, objective: Objective, w: np.ndarray, memory: Trail | None, rate: float, k: int
    ) -> tuple[np.ndarray, Trail]:
        g = objective.gradient(w)
        last = memory or Trail(rate, np.zeros_like(g), 0.0)
        # What a constraint blocks of the gradient agrees with itself for ever, and says nothing of the rate.
        free = (w - objective.prox(w - last.rate * g, last.rate)) / last.rate if objective.composite else g
        peak = max(last.peak, float(np.vdot(free, free)))
        hyper_rate = self.hyper_rate or 0.02 * rate / (peak or 1.0)
        eta = max(last.rate + hyper_rate * float(np.vdot(free, last.gradient)), self.lowest(rate))
        return objective.prox(w - eta * g, eta), Trail(eta, free, peak)


class Learned(NamedTuple):
    rate: float


class NewtonRate(LearnedRate):
    """η ← max(η − 2ε(φ(η + ε) − φ(η − ε))/(φ(η + 2ε) + φ(η − 2ε) − 2φ(η)), δ); w ← w − ηg.

    φ(η) is the objective at w − ηg on the current batch, so this is a Newton step on η by differences.
    `rate` is the first η, δ is `floor`, and ε is `spacing` times η. Where the denominator is negative or
    lost in rounding, or φ is undefined at the new η, it stays as it is; if that would leave it on the floor
    for good, the next step starts again from `rate`.

    >>> from talweg import minimize
    >>> minimize(lambda w: 2 * w @ w, [8.0], jac=lambda w: 4 * w, optimizer=NewtonRate(0.1)).nit
    1

    Ravaut and Gorti (2018), Gradient descent revisited via an adaptive online learning rate.
    """

    name = "newton-rate"
    remembers = Learned
    spacing: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "spacing", 0, 0.5)

    @property
    def compares_values(self) -> bool:
        return True

    def advance(
        self, objective: Objective, w: np.ndarray, memory: Learned | None, rate: float, k: int
    ) -> tuple[np.ndarray, Learned]:
        line, eta = GradientLine(objective, w), memory.rate if memory else rate
        epsilon = self.spacing * eta
        far_left, left, middle, right, far_right = (
            line.value(t) + objective.penalty(line.point(t)) for t in eta + epsilon * np.arange(-2, 3)
        )
        bend = far_right + far_left - 2 * middle
        if 32 * objective.epsilon * abs(middle) < bend < math.inf:
            better = max(eta - 2 * epsilon * (right - left) / bend, self.lowest(rate))
            if line.value(better) < math.inf:
                return line.point(better), Learned(better)
        return line.point(eta), Learned(eta if eta > self.lowest(rate) else rate)
