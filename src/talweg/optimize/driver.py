"""The loop that runs any method on a caller's function, and says why it stopped."""

import math
from collections.abc import Callable
from copy import copy

import numpy as np

from talweg.errors import InputError
from talweg.maths.line_search import ROUNDING
from talweg.maths.methods.full_gradient import Nesterov
from talweg.maths.methods.full_matrix import Newton
from talweg.maths.methods.rule import Geometry, Method
from talweg.maths.methods.sgd import AveragedSGD
from talweg.maths.methods.stepper import Stepper
from talweg.maths.schedules import Constant
from talweg.optimize.endings import Ending, Status
from talweg.optimize.function import Function

#: A gradient this many times the first, at a higher value, is divergence.
RUNAWAY = 1e8
#: The growth at which a guessed rate is halved instead.
WARNING = 100.0
MAX_HALVINGS = 60
#: Steps without a new low after which a guessed rate is halved.
PATIENCE = 50
#: Points and values beyond this have left every real problem behind, and their squares still fit a float.
FAR = 1e150


def choose(function: Function, dimension: int) -> Method:
    """The method for optimizer="auto"."""
    if function.noisy:
        return AveragedSGD()
    return Newton() if function.hess and dimension <= Newton.most_dimensions else Nesterov(restart=True)


def check_pairing(method: Method, function: Function) -> None:
    if method.needs == "rows":
        raise InputError(
            f"{method.name} needs the separate rows of a data set: use it in LinearClassifier, "
            "LinearRegressor or talweg.fit, or choose sgd here"
        )
    if method.needs != "gradient" and function.hess is None:
        matrix = "Hessian" if method.needs == "hessian" else "Fisher matrix"
        raise InputError(f"{method.name} needs the {matrix}: pass it as hess=, or choose nesterov")
    if function.noisy and method.compares_values:
        raise InputError(
            f"{method.name} would choose its step by comparing values, which noisy=True rules out: "
            "use sgd or averaged-sgd, and no line search"
        )


class CycleWatch:
    """Brent's search for a cycle. Two points in a row must recur, since a method may remember one."""

    def __init__(self, w: np.ndarray) -> None:
        self.last, self.marked = w, (w, w)
        self.since, self.span, self.swing = 0, 1, 0.0

    def period(self, w: np.ndarray) -> int:
        """The length of the cycle that w closes, or zero."""
        pair, self.last = (self.last, w), w
        self.since += 1
        self.swing = max(self.swing, float(np.linalg.norm(w - pair[0])))
        near = (np.linalg.norm(a - b) <= 1e-12 * self.swing for a, b in zip(pair, self.marked, strict=True))
        if self.span > 1 and all(near):
            return self.since
        if self.since == self.span:
            self.marked, self.since, self.span, self.swing = pair, 0, 2 * self.span, 0.0
        return 0


class Run:
    """A descent, watched for every way in which it can end."""

    def __init__(self, function: Function, method: Method, w: np.ndarray, geometry: Geometry, tol: float) -> None:
        self.function, self.geometry, self.tol = function, geometry, tol
        self.stepper = Stepper(method.tuned(geometry), function, w)
        #: Whether the rate rests on a guess, and so is ours to change.
        self.guessed = method.rate is None and not (geometry.bounded or self.stepper.search)
        steady = isinstance(self.stepper.pace.schedule, Constant)
        self.cycles = CycleWatch(w) if steady and not (function.noisy or method.averaging) else None
        self.first = self.lowest = function.value(w)
        self.best, self.best_step = w, 0

    def __call__(self, max_iter: int, observe: Callable[[np.ndarray], None] | None) -> Ending:
        ending = self.converged()
        while not ending and self.stepper.steps < max_iter:
            before = copy(self.stepper)
            if ending := self.step(before):
                break
            ending = self.runs_away(before) or self.converged() or self.repeats()
            if self.stepper.pace.watches:
                self.stepper.pace.observe(self.function.value(self.stepper.point))
            if observe:
                try:
                    observe(self.stepper.point)
                except StopIteration:
                    return Status.STOPPED, "The callback raised StopIteration."
        return ending or self.converged(thorough=True) or self.out_of_steps()

    def step(self, before: Stepper) -> Ending | None:
        """Step, and as long as that lands where the function is undefined, try half as far."""
        function = self.function
        for halvings in range(MAX_HALVINGS):
            if halvings:
                self.stepper = copy(before)
                self.stepper.forget()
            self.stepper.step(0.5**halvings)
            w = self.stepper.w
            if halvings and np.array_equal(w, before.w):
                break
            if np.isfinite(w).all() and function.has_value(w) and function.defined(self.stepper.lookout):
                if halvings > 1 and self.guessed:
                    self.stepper.pace.scale /= 2
                return None
        self.stepper = before
        return Status.UNDEFINED, (
            "Every step from x, however short, met NaN or infinity in the function or its derivatives. "
            "If the minimum lies at the edge of where they are defined, give bounds or a domain."
        )

    def runs_away(self, before: Stepper) -> Ending | None:
        function, stepper = self.function, self.stepper
        if not function.noisy and function.value(stepper.w) < self.lowest:
            self.best, self.lowest, self.best_step = stepper.w, function.value(stepper.w), stepper.steps
        if np.abs(stepper.w).max() > FAR or self.lowest < -FAR:
            return Status.DIVERGED, "The iterates diverged to infinity: the function seems unbounded below."
        g = function.gradient(stepper.lookout)
        growth = np.linalg.norm(g) / self.geometry.gradient
        should_fall = not (function.noisy or stepper.averaging or math.isinf(self.geometry.smoothness))
        ours = self.guessed and stepper.pace.scale > 0.5**MAX_HALVINGS
        if ours and should_fall:
            stuck = stepper.steps > self.best_step + PATIENCE
            ceiling = self.lowest + ROUNDING * abs(self.lowest) if stuck else self.first
            return self.back_off() if function.value(stepper.w) > ceiling else None
        if growth <= (WARNING if ours else RUNAWAY) or function.value(stepper.w) < self.first:
            return None
        if ours:
            return self.back_off()
        moved = np.linalg.norm(stepper.lookout - before.lookout)
        curvature = float(np.linalg.norm(g - function.gradient(before.lookout)) / moved)
        limit = (0 < curvature < math.inf and stepper.method.stable_rate(curvature)) or 0.0
        stepper.restart(self.best)
        advice = f"At the curvature last met, {curvature:.3g}, rates below {limit:.3g} are stable. " if limit else ""
        return Status.DIVERGED, (
            f"The run diverged, and x is the lowest point that it saw. {advice}"
            "Lower the rate, or leave rate and smoothness unset."
        )

    def back_off(self) -> Ending | None:
        """Halve the rate and go on from the lowest point, which ends nothing."""
        self.best_step = self.stepper.steps
        self.stepper.pace.scale /= 2
        self.stepper.restart(self.best)
        self.cycles = self.cycles and CycleWatch(self.best)
        return None

    def converged(self, thorough: bool = False) -> Ending | None:
        """The next step's gradient is free, so it decides whether to pay for the one at the answer."""
        function = self.function
        if function.noisy:
            return None
        for w in [self.stepper.point] if thorough else [self.stepper.lookout, self.stepper.point]:
            if not (steepness := function.steepness(w, function.gradient(w))) <= self.tol:
                return None
        if (lost := function.resolution(w)) > self.tol > 0:
            return Status.STALLED, (
                f"Differences of {'float32 values' if function.single else 'values this large'} cannot show a "
                f"gradient below {lost:.1e}, which is above tol = {self.tol:g}. Give jac, or raise tol."
            )
        if self.looks_closer(w):
            return None
        return (
            Status.CONVERGED,
            f"The projected gradient's norm, {steepness:.1e}, is within tol = {self.tol:g}.",
        )

    def looks_closer(self, w: np.ndarray) -> bool:
        """Whether the differences are too wide to judge w by. If so, the run goes on with narrower ones."""
        function = self.function
        if not (self.tol > 0 and function.truncation(w) > self.tol + 8 * function.resolution(w)):
            return False
        function.narrow()
        self.stepper.restart(w)
        self.cycles = self.cycles and CycleWatch(w)
        return True

    def repeats(self) -> Ending | None:
        w = self.stepper.w
        if not (self.cycles and (period := self.cycles.period(w))):
            return None
        if self.cycles.swing > 1e-12 * np.linalg.norm(w):
            if self.guessed:
                return self.back_off()
            return Status.CYCLING, (
                f"The iterates cycle with period {period} and will never converge. "
                "Lower the rate or the momentum, or use nesterov."
            )
        if self.looks_closer(w):
            return None
        steepness = self.function.steepness(w, self.function.gradient(w))
        return self.converged(thorough=True) or (
            Status.STALLED,
            f"No step makes progress, though the projected gradient's norm, {steepness:.1e}, is above "
            f"tol = {self.tol:g}. Either rounding hides the rest, jac does not match fun, the function turns "
            "NaN just ahead, or it has a kink here, for which use subgradient.",
        )

    def out_of_steps(self) -> Ending:
        w = self.stepper.point
        message = f"Stopped at max_iter = {self.stepper.steps}"
        if self.function.noisy:
            return Status.MAX_ITER, message + "."
        steepness = self.function.steepness(w, self.function.gradient(w))
        message += f" with the projected gradient's norm at {steepness:.1e}, above tol = {self.tol:g}. "
        if self.function.value(w) > self.first:
            return Status.MAX_ITER, message + "The value ended above its start, so the run may be diverging."
        return Status.MAX_ITER, message + "Raise max_iter or tol."
