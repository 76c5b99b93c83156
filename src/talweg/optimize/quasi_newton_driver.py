"""The loop of `minimize` on a smooth function: a step of the quasi-Newton model, a line search, and an update."""

import math
from collections.abc import Callable

import numpy as np

from talweg.maths.quasi_newton import QuasiNewtonModel
from talweg.maths.wolfe import Trial, curvature_ratio, wolfe_search
from talweg.optimize.function import Function
from talweg.optimize.stationarity import MIN_SPAN
from talweg.optimize.survey import Flaw, Survey
from talweg.optimize.termination import (
    MAX_MAGNITUDE,
    RETEST_GROWTH,
    STOPPED,
    UNBOUNDED,
    UNDEFINED_AHEAD,
    ConvergenceTest,
    Status,
    Termination,
)

#: The pairs that the model keeps: as many as fit in so many numbers, within these limits.
PAIR_NUMBERS, MIN_PAIRS, MAX_PAIRS = 2_000_000, 8, 40
#: With few parameters, further pairs are only stale.
PAIRS_A_PARAMETER = 5
#: A first trial is at most this many times as long as the last step.
MAX_STRIDE = 6.0
#: A `Survey` costs a gradient for each parameter. It is made for the first number of them, or up to the second in a run
#: that has taken as many steps.
ALWAYS_SURVEYED, MAX_SURVEYED = 30, 500
#: A long run is surveyed after this many steps for each parameter, which mends units that the model has not learned.
SURVEY_PERIOD, MIN_PERIOD = 5, 100
#: A run has stalled after so many steps, and a tenth of its length, with no new low in the value or the gradient.
PATIENCE = 5
#: Fresh starts from a stall that may fail to find a new low before the run ends.
MAX_RETRIES = 2

TOO_NARROW = (
    Status.STALLED,
    "x lies far along a valley too narrow to follow. The function may be unbounded below, or need an exact jac.",
)


class BoxLine:
    """The points w + td, projected onto the bounds."""

    def __init__(self, function: Function, w: np.ndarray, direction: np.ndarray) -> None:
        self.function, self.w, self.direction = function, w, direction
        self.start = Trial(0.0, function.value(w), float(np.vdot(function.gradient(w), direction)))
        self.points = {0.0: w}
        #: Whether a trial met NaN or infinity.
        self.met_undefined = False

    def point(self, t: float) -> np.ndarray:
        """The same array each time while the function may still remember it."""
        if t not in self.points:
            for old in list(self.points)[1:-2]:
                del self.points[old]
            x = t * self.direction
            x += self.w
            self.points[t] = self.function.project(x)
        return self.points[t]

    def __call__(self, t: float, ceiling: float) -> Trial:
        function, x = self.function, self.point(t)
        value, slope = function.value(x) if np.isfinite(x).all() else math.nan, math.nan
        if math.isfinite(value) and (value <= ceiling or function.jac is True):
            moving = self.direction
            if function.domain and t > 1:
                moving = moving * ((function.box.low < x) & (x < function.box.high))
            slope = float(np.vdot(function.gradient(x), moving))
            value = value if math.isfinite(slope) else math.nan
        self.met_undefined |= not math.isfinite(value)
        return Trial(t, value if math.isfinite(value) else math.inf, slope)


class QuasiNewtonDriver:
    """One run. Methods that return a `Termination` return None if the run goes on."""

    name = "lbfgs"

    def __init__(self, function: Function, w: np.ndarray, tol: float) -> None:
        self.function, self.tol = function, tol
        self.start = self.point = w
        self.steps = 0
        self.test = ConvergenceTest(function, w, tol)
        self.first = function.value(w)
        pairs = min(max(PAIR_NUMBERS // w.size, MIN_PAIRS), MAX_PAIRS, PAIRS_A_PARAMETER * w.size)
        self.model = QuasiNewtonModel(self.guess_diagonal(), pairs)
        #: The last step, while it limits the next.
        self.last_step: np.ndarray | None = None
        self.lowest_value, self.lowest_norm = self.first, self.test.norm(w)
        #: Steps, and fresh starts, since the last new low in the value or in the gradient's norm.
        self.idle = self.retries = 0
        self.surveyed_at, self.narrowed_at = 0, -1
        self.met_undefined = False

    def guess_diagonal(self) -> np.ndarray:
        """Curvatures that make the first step as long as the point, or take a parabola to zero if that is shorter.

        A parameter's size at the start is only a hint of its unit, so its square root is taken.
        """
        function, w = self.function, self.point
        size = np.abs(w.ravel())
        scale = np.sqrt(np.where(size > 0, size / (size.max() or 1.0), 1.0))
        g = function.gradient(w)
        slopes = np.abs(scale * np.where(function.blocked(w, g, 0.0), 0.0, g).ravel())
        slope = slopes.max() * np.linalg.norm(slopes / slopes.max()) if slopes.any() else 1.0  # squares may overflow
        length = min(max(float(np.linalg.norm(size / scale)), 1.0), 2 * abs(function.value(w)) / slope or math.inf)
        return slope / length / scale**2

    def run(self, max_iter: int, observe: Callable[[np.ndarray], None] | None) -> Termination:
        while True:
            steps = self.steps
            ending = self.iterate(may_step=steps < max_iter)
            if observe and self.steps > steps:
                try:
                    observe(self.point)
                except StopIteration:
                    return STOPPED
            if ending:
                return ending

    def iterate(self, may_step: bool) -> Termination | None:
        """Take at most one step."""
        function, w = self.function, self.point
        due = self.test.is_due(w, w, self.steps)
        if not may_step:
            return self.at_max_iter()
        if self.may_survey and self.steps - self.surveyed_at >= MIN_PERIOD + SURVEY_PERIOD * w.size:
            function.tune_widths(w)
            self.survey()
        g = function.gradient(w).ravel()
        room = ((function.box.low - w).ravel(), (function.box.high - w).ravel()) if function.domain else None
        step = self.model.step(g, room)
        if due and (self.is_short(step) or not step @ g < -self.rounding()):
            self.test.next_step = math.floor(RETEST_GROWTH * self.steps) + 1
            return self.judge(stalled=False)
        if self.idle > PATIENCE + self.steps // 10 or not self.search(step.reshape(w.shape)):
            return self.judge(stalled=True)
        if self.lowest_value < -MAX_MAGNITUDE or max(self.point.max(), -self.point.min()) > MAX_MAGNITUDE:
            return UNBOUNDED
        return None

    def rounding(self) -> float:
        return self.test.rounding(self.point)

    def is_short(self, step: np.ndarray) -> bool:
        """Whether the model expects so little more that the probes of a test are worth their cost."""
        span = self.test.stationarity.span(self.point).ravel()
        size = np.minimum(span, np.maximum(np.abs(self.point.ravel()), MIN_SPAN * span))
        return bool((np.abs(step) <= self.tol * (size if self.may_survey else span)).all())

    def search(self, step: np.ndarray) -> bool:
        """Move along the step and learn from it. False if that gains nothing."""
        function, model = self.function, self.model
        if self.last_step is not None:
            longest, length = MAX_STRIDE * model.length(self.last_step), model.length(step.ravel())
            if 0 < longest < length:
                step *= longest / length
        line, rounding = BoxLine(function, self.point, step), self.rounding()
        if not -math.inf < line.start.slope < 0:
            return False
        found, neighbour = wolfe_search(line, line.start, rounding)
        x, other = line.point(found.t), line.point(neighbour.t)
        self.met_undefined = line.met_undefined
        if np.array_equal(x, self.point):
            return False
        self.last_step = (x - self.point).ravel()
        change = (function.gradient(x) - function.gradient(other)).ravel()
        change *= curvature_ratio(neighbour, found, rounding)
        model.learn((x - other).ravel() if neighbour.t else self.last_step, change)
        self.move_to(x)
        return True

    def move_to(self, x: np.ndarray) -> None:
        self.function.forget_all_but(x)
        self.point = x
        self.steps += 1
        self.idle += 1
        value, norm = self.function.value(x), self.test.norm(x)
        if value < self.lowest_value or norm < self.lowest_norm:
            self.idle = 0
        if value < self.lowest_value - self.rounding() or norm < self.lowest_norm / 2:
            self.retries = 0
        self.lowest_value, self.lowest_norm = min(value, self.lowest_value), min(norm, self.lowest_norm)

    def judge(self, stalled: bool) -> Termination | None:
        """At a point that seems to be a minimum, or from which the model leads no further: end, or find a way on."""
        function, w = self.function, self.point
        self.last_step, self.idle = None, 0
        if function.grow_units(w):
            self.model.restart(self.guess_diagonal())
            return None
        if (lower := self.test.point_in_dip(w)) is not None and function.defined(lower):
            self.move_to(lower)
            self.model.restart(self.guess_diagonal())
            return None
        function.tune_widths(w)
        survey = self.survey()
        if survey.flaw is Flaw.WRONG_GRADIENT and not function.jac and self.narrowed_at < self.steps:
            self.narrowed_at = self.steps  # once at a point, since `grow_units` may widen them again
            if function.narrow_to_point(w):
                self.model.restart(self.guess_diagonal())
                return None
        if (lower := survey.lower_point()) is not None:
            if survey.flaw is Flaw.WRONG_GRADIENT and function.jac and survey.is_far(lower):
                return Status.STALLED, "jac does not match fun: near x the values fall where it says that they do not."
            if function.defined(lower):
                self.move_to(lower)
                return None
        ending = self.verdict(survey, stalled)
        if ending or not stalled:
            return ending
        self.retries += 1
        if self.retries > MAX_RETRIES:
            return UNDEFINED_AHEAD if self.met_undefined else self.test.too_coarse(w, True) or self.test.at_stall(w)
        if not len(survey.steps) or self.retries == MAX_RETRIES:
            self.model.restart(self.guess_diagonal())
        return None

    @property
    def may_survey(self) -> bool:
        """Whether a gradient for each parameter costs little, in itself or beside the run so far."""
        return self.point.size <= min(max(self.steps, ALWAYS_SURVEYED), MAX_SURVEYED)

    def survey(self) -> Survey:
        """Probe the point. If that measures the whole Hessian, the model takes as much of it as it can hold."""
        w = self.point
        if w.size * MIN_PAIRS > PAIR_NUMBERS:  # the probes need the memory more than a few pairs do
            self.model.drop_pairs()
        survey = Survey(self.function, w, self.test.stationarity.span(w), self.first, self.tol)
        if self.may_survey:
            diagonal = survey.measure()
            self.model.adopt(diagonal, survey.steps, survey.changes)
        else:
            survey.inspect_at_large(survey.free)
            survey.doubt_zeros()
        survey.inspect_at_large(~survey.free)
        survey.look_ahead(self.start)
        self.surveyed_at = self.steps
        return survey

    def verdict(self, survey: Survey, stalled: bool) -> Termination | None:
        """Success, or rounding too coarse to show it."""
        ending = self.local_verdict(survey, stalled)
        return TOO_NARROW if ending and survey.valley_is_too_narrow(self.start) else ending

    def local_verdict(self, survey: Survey, stalled: bool) -> Termination | None:
        """The test of the named methods serves where no survey can."""
        w = self.point
        if not (self.may_survey and self.tol):
            return self.test.at_end(w, stalled)
        if survey.flaw in (Flaw.KINK, Flaw.UNDEFINED) or not survey.settled(stalled):
            return None
        trusted = self.function.jac or survey.noise <= self.tol * survey.fall
        return self.test.converged(w) if trusted else self.test.at_end(w, stalled)

    def at_max_iter(self) -> Termination:
        if self.test.is_worth_probing(self.point) and self.test.point_in_dip(self.point) is None:
            self.function.tune_widths(self.point)
            survey = self.survey()
            if survey.lower_point() is None and (ending := self.verdict(survey, stalled=False)):
                return ending
        return self.test.at_max_iter(self.point, self.steps)
