"""Whether a point is a minimum, by a test that no unit of the objective or of a parameter can change.

The size of a gradient says nothing alone, so it is compared with how much the gradient itself changes over a short
move. Each coordinate's move is measured against its span: the range that the run has taken it through. The test reads
only the function and the iterates, and knows nothing of the method.
"""

import math

import numpy as np

from talweg.maths.elementary import EPSILON
from talweg.optimize.function import Function

#: A span is at least this fraction of its coordinate, for a run that starts at its answer.
MIN_SPAN = 1e-3
#: Probes move by this fraction of the spans, or by `tol` if that is more. Shorter ones would be lost in rounding.
PROBE_WIDTH = 1e-3
#: A probe a tenth as wide sees the same curvature where the function is smooth, and ten times as much at a kink.
NARROWER, KINK_RATIO = 0.1, 4.0
#: A fall of this many units in the last place of the value may be rounding alone.
ROUNDING_ULPS = 16
#: A valley magnifies the error in x. A lower point may lie this many times `tol` away, but never beyond √tol.
VALLEY_FACTOR = 100
#: Steps of conjugate gradients along a valley. Each costs a gradient.
MAX_VALLEY_STEPS = 30


class Stationarity:
    """Watches the iterates of one run, and judges its answers."""

    def __init__(self, function: Function, start: np.ndarray, tol: float) -> None:
        self.function, self.tol = function, tol
        self.first_value = function.value(start)
        self.least, self.greatest = start.copy(), start.copy()
        self.width = max(PROBE_WIDTH, min(tol, 1.0))

    def observe(self, w: np.ndarray) -> None:
        np.minimum(self.least, w, out=self.least)
        np.maximum(self.greatest, w, out=self.greatest)

    def span(self, w: np.ndarray) -> np.ndarray:
        return np.maximum(self.greatest - self.least, MIN_SPAN * np.abs(w))

    def holds(self, w: np.ndarray, small_gradient: bool) -> bool:
        """Whether w is within `tol` of the spans from a minimum, or as near as the values can show.

        `small_gradient` says that the gradient's norm is within `tol` as well. Only then is rounding an excuse
        for missing a `tol` that values cannot resolve, or a value that has all but vanished taken for zero.
        """
        function = self.function
        g = function.gradient(w)
        span = self.span(w)
        if not function.in_box:
            return self.holds_in_domain(w, g, float(span.max()) or 1.0)
        free = ~function.blocked(w, g, self.tol * span)
        size = np.where(free, np.abs(g) + function.resolutions(w) + function.truncations(w), 0.0)
        if not size.any():
            return True
        change = self.change_over(w, g, span * free)
        rounding = ROUNDING_ULPS * math.ulp(value := function.value(w))
        if small_gradient:
            rounding = max(rounding, EPSILON**2 * (self.first_value - value))
        unsettled = np.flatnonzero(~(size <= self.tol * change))
        if unsettled.size and not (small_gradient or self.tol >= math.sqrt(EPSILON)):
            return False
        for j in unsettled[np.argsort(-(size * span).flat[unsettled])]:
            if not self.within_rounding(w, g, j, rounding, size.flat[j], span.flat[j]):
                return False
        return not self.valley_leads_down(w, g, span, np.where(free & (change > 0), span / change, 0.0), rounding)

    def holds_in_domain(self, w: np.ndarray, g: np.ndarray, span: float) -> bool:
        """The coordinates of a ball or a simplex share one unit, so the test is a projected step of one length."""
        assert self.function.domain is not None
        change = max(self.change_over(w, g, np.full(w.shape, span)).max(), np.abs(g).max())
        step = self.function.domain.projected_gradient(w, span / change * g) if change else g
        error = self.function.resolutions(w).max()
        return bool(np.abs(step).max() <= self.tol * span and (error <= self.tol * change or not change))

    def change_over(self, w: np.ndarray, g: np.ndarray, span: np.ndarray) -> np.ndarray:
        """How much each entry of the gradient changes over a move of the spans, at the curvature near w.

        The move downhill may cancel in some entries, so one with random signs is tried too. A kink counts as no change.
        """
        change = np.zeros_like(g)
        for signs in (-np.sign(g), np.random.default_rng(0).choice([-1.0, 1.0], w.shape)):
            wide, narrow = (np.abs(self.product(w, g, signs * span, self.width * part)) for part in (1.0, NARROWER))
            change = np.maximum(change, np.where(narrow <= KINK_RATIO * wide, np.minimum(wide, narrow), 0.0))
            if w.size == 1 and change.all():
                break
        return np.where(np.isfinite(change), change, 0.0)

    def product(self, w: np.ndarray, g: np.ndarray, direction: np.ndarray, width: float) -> np.ndarray:
        """The Hessian times a direction, from a probe that stays in the domain. NaN where undefined."""
        x = self.function.project(w + width * direction)
        return (self.function.gradient(x) - g) / width if self.function.has_value(x) else np.full_like(g, math.nan)

    def within_rounding(self, w: np.ndarray, g: np.ndarray, j: int, rounding: float, slope: float, span: float) -> bool:
        """Whether the function levels off along coordinate j before this slope has lowered it by `rounding`."""
        function = self.function
        move = np.zeros_like(w)
        farthest = max(span, abs(w.flat[j]), function.units.flat[j])
        move.flat[j] = min(max(rounding / slope, ROUNDING_ULPS * math.ulp(w.flat[j])), farthest)
        if function.jac:
            x = function.project(w - np.sign(g) * move)
            return function.has_value(x) and bool(function.gradient(x).flat[j] / g.flat[j] <= 0.5)
        if function.units.flat[j] > 1 and span:  # widened differences brought it here, and may be too coarse
            return False
        here = function.value(w)
        ends = [function.fresh_value(function.project(w + side * move)) for side in (-1, 1)]
        visible = move.flat[j] >= function.widths(w).flat[j]  # over a shorter move, equal values show nothing
        return all(end > here or (visible and end >= here - rounding / 2) for end in ends)

    def valley_leads_down(
        self, w: np.ndarray, g: np.ndarray, span: np.ndarray, inverse_curvature: np.ndarray, rounding: float
    ) -> bool:
        """Whether conjugate gradients find a point well away from w that is truly lower than those near it.

        Across a narrow valley the gradient changes so fast that it can hide a long slope along the floor.
        """
        function, moving = self.function, inverse_curvature > 0
        radius = min(VALLEY_FACTOR * self.tol, math.sqrt(self.tol))
        step, residual = np.zeros_like(w), -g
        direction = inverse_curvature * residual
        energy = first_energy = np.vdot(residual, direction)
        inverse_span = np.where(moving, 1 / span, 0.0)
        for _ in range(min(2 * int(moving.sum()), MAX_VALLEY_STEPS)):
            if not energy > EPSILON * first_energy:
                break
            length = np.abs(direction * inverse_span).max()
            product = self.product(w, g, direction, self.width * NARROWER / length)
            curvature = np.vdot(direction, product)
            rate = energy / curvature if curvature > 0 else math.inf
            if rate * length > radius:
                near, far = (function.project(w + step + each * direction) for each in (0.0, radius / length))
                return function.value(far) < function.value(near) - rounding
            step += rate * direction
            residual -= rate * product
            scaled = inverse_curvature * residual
            energy, last = np.vdot(residual, scaled), energy
            direction *= energy / last
            direction += scaled
        return False
