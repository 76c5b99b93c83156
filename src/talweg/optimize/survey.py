"""The curvature at a point, measured along conjugate directions, and what it says of whether the point is a minimum.

A model that is learned from steps knows only the directions that they took. A survey takes one gradient for each
parameter. Each direction is made conjugate to those before it and then measured itself, so the floor of a valley is
seen even when its curvature is 1e-14 of that across it. No unit changes the result.
"""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from talweg.maths.elementary import EPSILON
from talweg.optimize.function import Function
from talweg.optimize.stationarity import KINK_RATIO, MIN_SPAN, NARROWER, ROUNDING_ULPS, VALLEY_FACTOR

#: Probes move by this fraction of the spans: the first with an exact gradient, the second with a coarser one.
FINE_WIDTH, COARSE_WIDTH = 1e-5, 1e-3
#: A probe that shows nothing, or far too much, changes its length by this factor, at most so often.
#: A parameter that starts at zero in a unit of 1e30 is first moved by 1e-60 of that unit.
RESIZE, MAX_RESIZES = 100.0, 60
#: A change in the slope is rounding unless it is this many times the error of the slopes.
CLEAR = 10.0
#: On a parabola the slopes give the rise in value exactly. An error of this share of the curvature is looked into.
SUSPECT_SHARE = 0.1
#: A wrong gradient's error is in proportion to the probe's length, to within this share.
PROPORTIONAL = 0.1
#: A flat direction is followed for at most this many spans, unless it leads down.
FLAT_REACH = 2.0
#: Trials along a flat direction grow tenfold, and then so many halvings look for a dip at its edge.
EDGE_HALVINGS = 12
#: A valley cannot be followed if its walls rise by the run's whole height within this fraction of the distance covered.
NARROWEST_EXACT, NARROWEST_DIFFERENCED = 1e-12, 1e-6
#: Small parameters are essential if the value would rise by this fraction without them.
ESSENTIAL = 1e-3
#: Values below this have lost digits to underflow.
UNDERFLOW = float(np.finfo(float).tiny)


class Flaw(Enum):
    """Why the gradients along a probe do not account for the values."""

    KINK = auto()
    UNDEFINED = auto()
    WRONG_GRADIENT = auto()


class Probe(NamedTuple):
    """A short move from the point. The numbers are for a move of length one."""

    step: np.ndarray
    #: Of the gradient.
    change: np.ndarray
    slope: float
    curvature: float
    #: The rise in value, less what the gradients at the two ends predict.
    error: float


class Survey:
    """Probes around w. Vectors are flat, and `span` is each parameter's scale, as in `Stationarity`.

    `first` is the value at the start of the run.
    """

    def __init__(self, function: Function, w: np.ndarray, span: np.ndarray, first: float, tol: float) -> None:
        self.function, self.w, self.tol = function, w, tol
        self.value, self.gradient = function.value(w), function.gradient(w).ravel()
        self.fall = first - self.value
        #: A probe that changes the value by this much is not local.
        self.height = abs(self.value) + abs(self.fall) or math.inf
        self.span = span.ravel()
        #: The spans, but no more than the parameters themselves, unless those have all but vanished.
        self.size = np.minimum(self.span, np.maximum(np.abs(w.ravel()), MIN_SPAN * self.span))
        self.free = ~function.blocked(w, function.gradient(w), 0.0).ravel()
        self.width = FINE_WIDTH if function.jac and not function.in_float32 else COARSE_WIDTH
        #: The largest error of a value that the probes have revealed.
        self.noise_seen = 0.0
        #: The largest curvature along a probe so far. A kink that is faint beside it is the noise of a flat direction.
        self.steepest = 0.0
        self.flaw: Flaw | None = None
        #: In rows, conjugate moves along which the curvature is one, and the changes in the gradient across them.
        self.steps = self.changes = np.empty((0, w.size))
        #: Moves along which it is flat, curves down, or is far from a parabola.
        self.doubtful: list[np.ndarray] = []

    @property
    def noise(self) -> float:
        """The error of a value. The probes may yet show that the function does not compute in float32."""
        return max(ROUNDING_ULPS * max(self.function.precision * abs(self.value), UNDERFLOW), self.noise_seen)

    def moved(self, step: np.ndarray) -> np.ndarray:
        return self.function.project(self.w + step.reshape(self.w.shape))

    def probe(self, step: np.ndarray) -> Probe:
        """Its numbers are NaN where the function is undefined."""
        x = self.moved(step)
        step = (x - self.w).ravel()
        defined = self.function.defined(x)
        change = self.function.gradient(x).ravel() - self.gradient if defined else np.full_like(step, math.nan)
        slope, curvature = float(step @ self.gradient), float(step @ change)
        return Probe(step, change, slope, curvature, self.function.value(x) - self.value - slope - curvature / 2)

    def measure(self) -> np.ndarray:
        """Probe every free parameter, and return a rough diagonal of the Hessian that is NaN where none was seen."""
        function, count = self.function, 0
        self.keep_small_sizes()
        errors = ROUNDING_ULPS * function.precision * np.abs(self.gradient) + np.ravel(function.difference_errors)
        size = np.where(self.size > 0, self.size, math.inf)
        # The conjugate probes so far, scaled to a curvature of one.
        steps, changes = np.zeros((2, self.w.size, self.w.size))
        diagonal = np.full(self.w.size, math.nan)
        flat: list[Probe] = []
        for j in np.flatnonzero(self.free):
            direction = -changes[:, j] @ steps
            direction[j] += 1.0
            direction /= max(np.abs(direction / size).max(), 1 / (self.size[j] or 1.0)) / self.width
            found = self.sized_probe(self.inward(direction), errors)
            suspect = self.inspect(found)
            # Again, since a bound or rounding may have bent the probe.
            step, change = found.step - changes @ found.step @ steps, found.change - steps @ found.change @ changes
            curvature = step @ change
            if curved := curvature > CLEAR * (np.abs(step) @ errors):
                steps[count], changes[count] = step / math.sqrt(curvature), change / math.sqrt(curvature)
                diagonal[j] = changes[:, j] @ changes[:, j]
                count += 1
                if not function.jac and step[j]:  # the points of a difference are rounded too
                    column = EPSILON * np.abs(change / step[j])
                    errors = errors + abs(self.w.flat[j]) * column
                    errors[j] += np.abs(self.w.ravel()) @ column
            if not curved and math.isfinite(curvature):
                flat.append(found)
            if suspect or not curved or curvature <= self.noise * self.width**2:
                self.doubtful.append(found.step if found.step.any() else direction)
                if self.size[j] and not function.jac:  # differences that are too wide spoil the conjugate direction
                    self.doubtful.append(self.width * self.size[j] * (np.arange(self.w.size) == j))
        self.steps, self.changes = steps[:count], changes[:count]
        self.doubt_mixture(flat)
        return diagonal

    def doubt_mixture(self, flat: list[Probe]) -> None:
        """Moves that are each flat may curve down together, as in a product of parameters that all start at zero."""
        if not flat:
            return
        steps, changes = np.array([each.step for each in flat]), np.array([each.change for each in flat])
        steps, changes = steps - steps @ self.changes.T @ self.steps, changes - changes @ self.steps.T @ self.changes
        curvatures = steps @ changes.T
        if np.isfinite(curvatures).all():
            values, vectors = np.linalg.eigh(curvatures / 2 + curvatures.T / 2)
            if values[0] < 0:
                self.doubtful.append(vectors[:, 0] @ steps)

    def doubt_zeros(self) -> None:
        """Without `measure`, two steps of Lanczos look for such a mixture of the parameters that never left zero."""
        zeros = self.free & (self.size == 0)
        if not zeros.any():
            return
        first = self.probe(self.width * zeros * np.random.default_rng(0).normal(size=self.w.size))
        change = zeros * first.change
        if 0 < (largest := np.abs(change).max()) < math.inf:
            self.doubt_mixture([first, self.probe(self.width * (change / largest))])

    def keep_small_sizes(self) -> None:
        """A parameter that has shrunk far below its span has not vanished if the value depends on what is left."""
        w = self.w.ravel()
        small = (w != 0) & (np.abs(w) < self.size)
        if small.any():
            rise = self.function.value(self.moved(-w * small)) - self.value
            if not rise <= max(ESSENTIAL * abs(self.value), EPSILON**2 * self.fall):
                self.size = np.where(small, np.abs(w), self.size)

    def inward(self, direction: np.ndarray) -> np.ndarray:
        """The direction or its opposite: the one downhill, unless only the other stays within the bounds."""
        downhill = -direction if direction @ self.gradient > 0 else direction
        for each in (downhill, -downhill):
            if np.array_equal(self.moved(each).ravel(), self.w.ravel() + each):
                return each
        return downhill

    def sized_probe(self, step: np.ndarray, slope_errors: np.ndarray) -> Probe:
        """Long enough to show a change in the slope, and too short to change the value by its whole `height`."""
        found = first = self.probe(whole := step)
        for _ in range(MAX_RESIZES):
            if abs(found.curvature) <= self.height:
                break
            found = self.probe(step := step / RESIZE)
        if math.isnan(first.curvature) and not found.curvature > CLEAR * (np.abs(found.step) @ slope_errors):
            found = self.probe(-whole)  # w is at the edge of where the function is defined
            if found.slope and not found.curvature > found.slope:
                self.flaw = Flaw.UNDEFINED
            return found
        for _ in range(MAX_RESIZES):
            blur = np.abs(found.step) @ slope_errors
            if not (blur < abs(found.slope) < self.height and abs(found.curvature) <= CLEAR * blur):
                break
            longer = self.probe(step := step * RESIZE)
            if not abs(longer.curvature) + abs(longer.error) <= self.height or np.array_equal(longer.step, found.step):
                break
            found = longer
        return found

    def inspect(self, found: Probe) -> bool:
        """Whether the values and the gradients disagree along a probe. If so, narrower ones tell why.

        As a probe narrows, a wrong gradient's error shrinks in proportion, and a kink's jump in the slope stays.
        A smooth function's error vanishes, and leaves the noise of the values.
        """
        self.steepest = max(self.steepest, found.curvature)
        if not abs(found.error) > SUSPECT_SHARE * abs(found.curvature) + self.noise:
            return False
        narrow = self.probe(NARROWER * found.step)
        if abs(narrow.error / found.error / NARROWER - 1) < PROPORTIONAL:
            wide = self.probe(found.step / NARROWER)
            if abs(wide.error / found.error * NARROWER - 1) < PROPORTIONAL and abs(found.error) > abs(found.curvature):
                self.flaw = self.flaw or Flaw.WRONG_GRADIENT
                return True
        blur = max(abs(found.error), math.sqrt(EPSILON) * self.steepest)
        if blur < abs(found.curvature) < abs(narrow.curvature) / (KINK_RATIO * NARROWER**2):
            self.flaw = self.flaw or Flaw.KINK
        elif abs(narrow.error) > NARROWER / 2 * abs(found.error):
            self.noise_seen = max(self.noise_seen, min(abs(narrow.error), abs(found.error)))
        return True

    def inspect_at_large(self, chosen: np.ndarray) -> None:
        """Compare the values with the gradient along one move of all the chosen parameters, away from any bounds."""
        if not (chosen.any() and self.function.jac):
            return
        signs = np.random.default_rng(0).choice([-1.0, 1.0], self.w.size)
        w, box = self.w, self.function.box
        signs = np.where((w <= box.low).ravel(), 1.0, np.where((w >= box.high).ravel(), -1.0, signs))
        # A parameter that has never left zero has no size, so those are moved apart, as far as the values allow.
        for lengths in (chosen * self.size, chosen & (self.size == 0)):
            if not lengths.any():
                continue
            found = self.probe(step := self.width * signs * lengths)
            for _ in range(MAX_RESIZES):
                if abs(found.curvature) + abs(found.error) <= COARSE_WIDTH * self.height or not found.step.any():
                    break
                found = self.probe(step := step / RESIZE)
            if self.inspect(found) or found.curvature < 0:
                self.doubtful.append(found.step)

    def look_ahead(self, start: np.ndarray) -> None:
        """Doubt the run's own direction. Far down an endless valley, differences across it hide the slope along it."""
        if not self.function.jac and (travel := (self.w - start).ravel()).any():
            self.doubtful.append(self.width * travel)

    def valley_is_too_narrow(self, start: np.ndarray) -> bool:
        """Whether the run has come so far along a valley that rounding hides its floor, as in an endless one."""
        move = np.random.default_rng(0).exponential(size=self.w.size) * (self.w - start).ravel()
        move *= NARROWEST_EXACT if self.function.jac else NARROWEST_DIFFERENCED
        return bool(move.any()) and self.height < self.function.value(self.moved(move)) - self.value < math.inf

    def settled(self, stalled: bool) -> bool:
        """Whether Newton's step is within `tol` of the parameters, leaving out directions that only noise could gain.

        A value that is lower by less than its noise may still be found from the gradients, so that excuse waits until
        the step is within `tol` of the spans, or the run has `stalled`. Cancellation, as in log(cosh z), can hide a
        gain that is far above the value's rounding, so a stalled run is also excused a short step that gains nothing.
        """
        noise = max(self.noise, EPSILON**2 * self.fall)
        slopes = self.steps @ self.gradient
        whole, visible = slopes @ self.steps, slopes * (slopes**2 / 2 > noise) @ self.steps
        span = self.span if not stalled else np.where(self.noise < noise, self.span / math.sqrt(self.tol), math.inf)
        if (np.abs(visible) <= self.tol * self.size).all() and (np.abs(whole) <= self.tol * span).all():
            return True
        if stalled and self.is_level(-whole, float(slopes @ slopes) / 2):
            return True
        short = (np.abs(whole) <= min(VALLEY_FACTOR * self.tol, math.sqrt(self.tol)) * self.size).all()
        return bool(stalled and short and self.function.value(self.moved(-whole)) >= self.value)

    def is_level(self, step: np.ndarray, gain: float) -> bool:
        """Whether a minute predicted gain is only the noise of the slopes, since the step's values ignore it."""
        rises = (self.function.value(self.moved(share * step)) - self.value for share in (0.5, 1.0))
        return gain <= EPSILON * self.fall and all(abs(rise) < SUSPECT_SHARE * gain for rise in rises)

    def is_far(self, x: np.ndarray) -> bool:
        return bool((np.abs(x - self.w).ravel() > self.tol * self.span).any())

    def lower_point(self) -> np.ndarray | None:
        """A point that is clearly lower along a doubtful direction, as beside a saddle or at the edge of a plateau."""
        extent = np.where(self.span > 0, np.maximum(self.span, np.abs(self.w.ravel())), 1.0)
        for step in self.doubtful:
            reach = FLAT_REACH * max(extent @ np.abs(step) / (step @ step), 1.0)
            for direction in (step, -step):
                if length := self.fall_along(direction, reach):
                    return self.moved(length * direction)
        return None

    def fall_along(self, direction: np.ndarray, reach: float) -> float:
        """The multiple of a direction that gives the lowest value found, or zero if none is clearly lower."""

        def rise(length: float) -> float:
            return self.function.value(self.moved(length * direction)) - self.value

        margin = 4 * self.noise  # the noise is known from a draw or two
        level, length = 0.0, 1.0
        while abs(found := rise(length)) <= margin and length < reach:
            level, length = length, min(length / NARROWER, reach)
        for _ in range(EDGE_HALVINGS if level and not found <= margin else 0):
            middle = (level + length) / 2
            if (found := rise(middle)) < -margin:
                length = middle
                break
            level, length = (middle, length) if found <= margin else (level, middle)
        if not -math.inf < found < -margin:
            return 0.0
        while length < reach and -math.inf < (further := rise(2 * length)) < found:
            length, found = 2 * length, further
        return length
