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
from talweg.optimize.termination import Status, Termination

#: A gradient this many times the first, at a higher value, is divergence.
DIVERGED_GROWTH = 1e8
#: The growth at which a guessed rate is halved instead.
BACK_OFF_GROWTH = 100.0
#: Halvings of a step before it is given up. They take it below the rounding of the first.
MAX_HALVINGS = 60
#: Steps without a new low after which a guessed rate is halved.
PATIENCE = 50
#: Points and values beyond this have left every real problem behind, and their squares still fit a float.
MAX_MAGNITUDE = 1e150
#: Points that differ by less than this fraction are the same but for rounding.
SAME_POINT = 1e-12
#: Two finite-difference gradients can disagree by this many times their resolution from rounding alone.
RESOLUTION_MARGIN = 8


def automatic_method(function: Function, dimension: int) -> Method:
    """The method for optimizer="auto"."""
    if function.noisy:
        return AveragedSGD()
    return Newton() if function.hess and dimension <= Newton.max_dimensions else Nesterov(restart=True)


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
        self.stepper = Stepper(method.tuned(geometry), function, w)
        #: Whether the rate rests on a guess, so that the driver may halve it.
        self.rate_is_guessed = method.rate is None and not (geometry.bounded or self.stepper.search)
        steady = isinstance(self.stepper.pace.schedule, Constant)
        self.cycles = CycleDetector(w) if steady and not (function.noisy or method.averaging) else None
        self.first = self.lowest = function.value(w)
        self.best = w
        self.best_step = 0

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
                    return Status.STOPPED, "The callback raised StopIteration."
        return termination or self.check_convergence(thorough=True) or self.at_max_iter()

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
        return Status.UNDEFINED, (
            "Every step from x, however short, met NaN or infinity in the function or its derivatives. "
            "If the minimum lies at the edge of where they are defined, give bounds or a domain."
        )

    def check_divergence(self, before: Stepper) -> Termination | None:
        function, stepper = self.function, self.stepper
        if not function.noisy and function.value(stepper.w) < self.lowest:
            self.best = stepper.w
            self.best_step = stepper.steps
            self.lowest = function.value(stepper.w)
        if np.abs(stepper.w).max() > MAX_MAGNITUDE or self.lowest < -MAX_MAGNITUDE:
            return Status.DIVERGED, "The iterates diverged to infinity: the function seems unbounded below."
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

    def check_convergence(self, thorough: bool = False) -> Termination | None:
        """The next step's gradient is free, so it decides whether to pay for the one at the answer."""
        function = self.function
        if function.noisy:
            return None
        points = [self.stepper.point] if thorough else [self.stepper.query_point, self.stepper.point]
        for w in points:
            gradient_norm = function.gradient_norm(w, function.gradient(w))
            if not gradient_norm <= self.tol:  # also when it is NaN
                return None
        resolution = function.resolution(w)
        if resolution > self.tol > 0:
            return Status.STALLED, (
                f"Differences of {'float32 values' if function.in_float32 else 'values this large'} cannot show a "
                f"gradient below {resolution:.1e}, which is above tol = {self.tol:g}. Give jac, or raise tol."
            )
        if self.refine_differences(w):
            return None
        return (
            Status.CONVERGED,
            f"The projected gradient's norm, {gradient_norm:.1e}, is within tol = {self.tol:g}.",
        )

    def refine_differences(self, w: np.ndarray) -> bool:
        """Whether the differences are too wide to judge w by. If so, the run goes on with narrower ones."""
        function = self.function
        if not (self.tol > 0 and function.truncation(w) > self.tol + RESOLUTION_MARGIN * function.resolution(w)):
            return False
        function.narrow()
        self.restart(w)
        return True

    def check_cycle(self) -> Termination | None:
        w = self.stepper.w
        if self.cycles is None:
            return None
        period = self.cycles.period(w)
        if not period:
            return None
        if self.cycles.longest_step > SAME_POINT * np.linalg.norm(w):  # otherwise it stands still
            if self.rate_is_guessed:
                self.back_off()
                return None
            return Status.CYCLING, (
                f"The iterates cycle with period {period} and will never converge. "
                "Lower the rate or the momentum, or use nesterov."
            )
        if self.refine_differences(w):
            return None
        gradient_norm = self.function.gradient_norm(w, self.function.gradient(w))
        return self.check_convergence(thorough=True) or (
            Status.STALLED,
            f"No step makes progress, though the projected gradient's norm, {gradient_norm:.1e}, is above "
            f"tol = {self.tol:g}. Either rounding hides the rest, jac does not match fun, the function turns "
            "NaN just ahead, or it has a kink here, for which use subgradient.",
        )

    def at_max_iter(self) -> Termination:
        w = self.stepper.point
        message = f"Stopped at max_iter = {self.stepper.steps}"
        if self.function.noisy:
            return Status.MAX_ITER, message + "."
        gradient_norm = self.function.gradient_norm(w, self.function.gradient(w))
        message += f" with the projected gradient's norm at {gradient_norm:.1e}, above tol = {self.tol:g}. "
        if self.function.value(w) > self.first:
            return Status.MAX_ITER, message + "The value ended above its start, so the run may be diverging."
        return Status.MAX_ITER, message + "Raise max_iter or tol."
