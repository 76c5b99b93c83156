"""The loop that runs any method on a caller's function, and says why it stopped."""

import math
from collections.abc import Callable
from copy import copy

import numpy as np

from talweg.maths.line_search import ROUNDING
from talweg.maths.methods.full_gradient import Nesterov
from talweg.maths.methods.full_matrix import Newton
from talweg.maths.methods.rule import Geometry, Method
from talweg.maths.methods.sgd import AveragedSGD
from talweg.maths.methods.stepper import Stepper
from talweg.maths.schedules import Constant
from talweg.optimize.function import Function
from talweg.optimize.termination import (
    MAX_MAGNITUDE,
    STOPPED,
    UNBOUNDED,
    UNDEFINED_AHEAD,
    ConvergenceTest,
    Status,
    Termination,
)

#: A gradient this many times the first, at a higher value, is divergence.
DIVERGED_GROWTH = 1e8
#: The growth at which a guessed rate is halved instead.
BACK_OFF_GROWTH = 100.0
#: Halvings of a step before it is given up. They take it below the rounding of the first.
MAX_HALVINGS = 60
#: Steps without a new low after which a guessed rate is halved.
PATIENCE = 50
#: Points that differ by less than this fraction are the same but for rounding.
SAME_POINT = 1e-12
#: A Hessian that takes a call for each column is worth forming up to this size. It is then decomposed in about 0.1 s.
MAX_ASSEMBLED = 500


def automatic_method(function: Function, dimension: int, assembled: bool, smoothness: float | None) -> Method | None:
    """The method for optimizer="auto", or None for the quasi-Newton method, which has a loop of its own.

    `assembled` says that the caller does not give the Hessian as a whole.
    """
    if function.noisy:
        return AveragedSGD()
    if function.hess and dimension <= (MAX_ASSEMBLED if assembled else Newton.max_dimensions):
        return Newton()
    return Nesterov(restart=True) if smoothness or not function.in_box else None


class CycleDetector:
    """Brent's search for a cycle. Two points in a row must recur, since a method may remember one."""

    def __init__(self, w: np.ndarray) -> None:
        self.last = w
        self.mark((w, w), span=1)

    def mark(self, pair: tuple[np.ndarray, np.ndarray], span: int) -> None:
        """Compare the next `span` pairs of points with this one."""
        self.marked = pair
        self.span = span
        self.since = 0
        self.longest_step = 0.0

    def period(self, w: np.ndarray) -> int:
        """The length of the cycle that w closes, or zero."""
        pair = (self.last, w)
        self.last = w
        self.since += 1
        self.longest_step = max(self.longest_step, float(np.linalg.norm(w - pair[0])))
        distances = (np.linalg.norm(a - b) for a, b in zip(pair, self.marked, strict=True))
        if self.span > 1 and all(each <= SAME_POINT * self.longest_step for each in distances):
            return self.since
        if self.since == self.span:
            self.mark(pair, 2 * self.span)
        return 0


class Driver:
    """One run of a method. Each `check_*` returns how the run ends, or None if it goes on."""

    def __init__(self, function: Function, method: Method, w: np.ndarray, geometry: Geometry, tol: float) -> None:
        self.function = function
        self.geometry = geometry
        self.tol = tol
        self.test = ConvergenceTest(function, w, tol)
        self.stepper = Stepper(method.tuned(geometry), function, w)
        #: Whether the rate rests on a guess, so that the driver may halve it.
        self.rate_is_guessed = method.rate is None and not (geometry.bounded or self.stepper.search)
        steady = isinstance(self.stepper.pace.schedule, Constant)
        self.cycles = CycleDetector(w) if steady and not (function.noisy or method.averaging) else None
        self.first = self.lowest = function.value(w)
        self.best = w
        self.best_step = 0

    @property
    def point(self) -> np.ndarray:
        return self.stepper.point

    @property
    def steps(self) -> int:
        return self.stepper.steps

    def run(self, max_iter: int, observe: Callable[[np.ndarray], None] | None) -> Termination:
        termination = self.check_convergence()
        while not termination and self.stepper.steps < max_iter:
            before = copy(self.stepper)
            termination = self.step(before)
            if termination:
                break
            termination = self.check_divergence(before) or self.check_convergence() or self.check_cycle()
            if self.stepper.pace.watches:
                self.stepper.pace.observe(self.function.value(self.stepper.point))
            if observe:
                try:
                    observe(self.stepper.point)
                except StopIteration:
                    return STOPPED
        return (
            termination or self.test.at_end(self.point, stalled=False) or self.test.at_max_iter(self.point, self.steps)
        )

    def step(self, before: Stepper) -> Termination | None:
        """Step, and as long as that lands where the function is undefined, try half as far."""
        function = self.function
        for halvings in range(MAX_HALVINGS):
            if halvings:
                self.stepper = copy(before)
                self.stepper.reset_memory()
            self.stepper.step(0.5**halvings)
            w = self.stepper.w
            if halvings and np.array_equal(w, before.w):
                break
            if np.isfinite(w).all() and function.has_value(w) and function.defined(self.stepper.query_point):
                if halvings > 1 and self.rate_is_guessed:
                    self.stepper.pace.scale /= 2
                return None
        self.stepper = before
        return UNDEFINED_AHEAD

    def check_divergence(self, before: Stepper) -> Termination | None:
        function, stepper = self.function, self.stepper
        if not function.noisy and function.value(stepper.w) < self.lowest:
            self.best = stepper.w
            self.best_step = stepper.steps
            self.lowest = function.value(stepper.w)
        if np.abs(stepper.w).max() > MAX_MAGNITUDE or self.lowest < -MAX_MAGNITUDE:
            return UNBOUNDED
        g = function.gradient(stepper.query_point)
        growth = np.linalg.norm(g) / self.geometry.gradient
        should_fall = not (function.noisy or stepper.averaging or math.isinf(self.geometry.smoothness))
        may_halve = self.rate_is_guessed and stepper.pace.scale > 0.5**MAX_HALVINGS
        if may_halve and should_fall:
            stuck = stepper.steps > self.best_step + PATIENCE
            ceiling = self.lowest + ROUNDING * abs(self.lowest) if stuck else self.first
            if function.value(stepper.w) > ceiling:
                self.back_off()
            return None
        if growth <= (BACK_OFF_GROWTH if may_halve else DIVERGED_GROWTH) or function.value(stepper.w) < self.first:
            return None
        if may_halve:
            self.back_off()
            return None
        moved = np.linalg.norm(stepper.query_point - before.query_point)
        curvature = float(np.linalg.norm(g - function.gradient(before.query_point)) / moved)
        limit = stepper.method.stable_rate(curvature) if 0 < curvature < math.inf else None
        stepper.restart(self.best)
        advice = f"At the curvature last met, {curvature:.3g}, rates below {limit:.3g} are stable. " if limit else ""
        return Status.DIVERGED, (
            f"The run diverged, and x is the lowest point that it saw. {advice}"
            "Lower the rate, or leave rate and smoothness unset."
        )

    def back_off(self) -> None:
        """Halve the rate, and go on from the lowest point."""
        self.best_step = self.stepper.steps
        self.stepper.pace.scale /= 2
        self.restart(self.best)

    def restart(self, w: np.ndarray) -> None:
        self.stepper.restart(w)
        if self.cycles:
            self.cycles = CycleDetector(w)

    def check_convergence(self) -> Termination | None:
        stepper = self.stepper
        if not self.test.is_due(stepper.query_point, stepper.point, stepper.steps):
            return None
        if self.function.grow_units(stepper.point):
            self.restart(stepper.point)
            return None
        ending = self.test.on_the_way(stepper.point, stepper.steps)
        if ending is None and self.test.differences_too_wide(stepper.point, self.tol):
            self.narrow_differences()
        return ending

    def narrow_differences(self) -> None:
        self.function.narrow()
        self.restart(self.stepper.point)

    def check_cycle(self) -> Termination | None:
        w = self.stepper.w
        if self.cycles is None:
            return None
        period = self.cycles.period(w)
        if not period:
            return None
        if self.cycles.longest_step > SAME_POINT * np.linalg.norm(w):  # otherwise it stands still
            if ending := self.test.at_end(w, stalled=False):  # it goes round within the tolerance
                return ending
            if self.rate_is_guessed:
                self.back_off()
                return None
            return Status.CYCLING, (
                f"The iterates cycle with period {period} and will never converge. "
                "Lower the rate or the momentum, or use nesterov."
            )
        if self.function.grow_units(w):
            self.restart(w)
            return None
        if ending := self.test.at_end(w, stalled=True):
            return ending
        if self.test.differences_too_wide(w, 0.0):
            self.narrow_differences()
            return None
        return self.test.at_stall(w)
