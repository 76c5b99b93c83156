"""The geometry of a caller's function near its starting point, from a few gradients."""

import math

import numpy as np

from talweg.maths.methods.full_gradient import LineSearchMethod
from talweg.maths.methods.rule import Geometry, Method
from talweg.optimize.function import Function

#: Gradients averaged at each point of a noisy function.
DRAWS = 8
#: Steps after which an automatic rate starts to fall.
HELD_STEPS = 10
#: Two short secants, as fractions of the point's size. They agree where the function is smooth, and not at a kink.
SHORT_SECANTS = (1e-5, 1e-6)
#: A first guess for backtracking moves at most this many times the point's size, however flat the function looks.
MAX_FIRST_MOVE = 1e6
#: A long secant starts at this fraction of the point's size and doubles at most so often, to about 400,000 times it.
FIRST_SECANT = 1e-4
MAX_DOUBLINGS = 32
#: Under noise no search can mend a poor guess, so the secant may double or halve this often, for units of 1e±20.
MAX_NOISY_DOUBLINGS = 80
#: Widths for second differences of noisy values, from an eighth of a coordinate's size to 512 times it.
TRACE_WIDTHS = 2.0 ** np.arange(-3, 10)
#: Standard errors by which a mean must stand out. They are high, since the test is repeated until it passes.
TRACE_SIGNIFICANCE = 4
SECANT_SIGNIFICANCE = 5
#: Enough power iterations to find L roughly. The driver halves a rate that proves too high.
POWER_ITERATIONS = 12


def probe_geometry(
    function: Function,
    method: Method,
    w: np.ndarray,
    smoothness: float | None,
    strong_convexity: float | None,
    horizon: int,
) -> Geometry:
    """What the caller stated, and as much more as the method needs."""
    g, error = function.sample(w, DRAWS) if method.rate is None else (function.gradient(w), 0.0)
    size = max(float(np.linalg.norm(w)), 1.0)
    gradient_size = math.hypot(float(np.linalg.norm(g)), error * math.sqrt(DRAWS)) or 1.0
    diameter = function.domain.diameter(w.shape) if function.domain else math.inf
    uses_spsa = function.noisy and not function.jac
    curvature = smoothness or math.inf
    distance = gradient_size / curvature
    if uses_spsa:
        curvature *= w.size  # SPSA's random directions meet the whole trace of the Hessian
    if smoothness is None and method.rate is None and method.needs == "gradient":
        probe = SecantProbe(function, w, g)
        if uses_spsa:
            curvature = probe.hessian_trace(size)
        elif function.noisy:
            curvature, distance = probe.curvature_and_distance(size)
        elif not (local := probe.local_curvature(size)):
            if method.takes_kinks:
                _, distance = probe.curvature_and_distance(size)
        elif isinstance(method, LineSearchMethod):  # a first guess for backtracking, which must not be too short
            curvature = max(local / 2, gradient_size / (MAX_FIRST_MOVE * size))
        else:
            curvature, distance = probe.curvature_and_distance(size)
    return Geometry(
        smoothness=curvature,
        strong_convexity=strong_convexity or 0.0,
        gradient=gradient_size,
        distance=diameter if 0 < diameter < math.inf else max(size, distance),
        dimension=w.size,
        epoch=HELD_STEPS,
        horizon=max(horizon, 1),
        bounded=smoothness is not None,
        noisy=function.noisy,
        stated=True,
    )


class SecantProbe:
    """Secants near w, where the gradient is g."""

    def __init__(self, function: Function, w: np.ndarray, g: np.ndarray) -> None:
        self.function, self.w, self.g = function, w, g
        self.downhill = -g if g.any() else np.ones_like(g)

    def secant(self, direction: np.ndarray, length: float) -> tuple[np.ndarray, float, float]:
        """The change in gradient, its size per unit moved, and its standard error. NaN where undefined.

        A noisy one reaches to both sides of w, since a gradient that levels off may hide in the noise on one.
        """
        function = self.function
        move = length / np.linalg.norm(direction) * direction
        ahead = function.project(self.w + move)
        behind = function.project(self.w - move) if function.noisy else self.w
        if not all(np.isfinite(x).all() and function.has_value(x) for x in (behind, ahead)):
            return self.g, math.nan, math.nan
        first, first_error = function.sample(behind, DRAWS)
        last, last_error = function.sample(ahead, DRAWS)
        slope = np.linalg.norm(last - first) / (np.linalg.norm(ahead - behind) or math.inf)
        return last - first, float(slope), math.hypot(first_error, last_error)

    def local_curvature(self, size: float) -> float:
        """The curvature on the way down. Zero on a plane or at a kink, where two short secants disagree."""
        short, shorter = (self.secant(self.downhill, part * size)[1] for part in SHORT_SECANTS)
        return short if short / 2 < shorter < short * 2 else 0.0

    def hessian_trace(self, size: float) -> float:
        """The Hessian's trace, from second differences of noisy values, widened until it stands out."""
        function, w = self.function, self.w
        for width in size / math.sqrt(w.size) * TRACE_WIDTHS:
            estimates = []
            for signs in function.random.choice([-1.0, 1.0], (2 * DRAWS, *w.shape)):
                end = function.project(w + 2 * width * signs)
                first, middle, last = (function.fresh_value(x) for x in (w, (w + end) / 2, end))
                estimates.append(4 * w.size * (first - 2 * middle + last) / (np.sum((end - w) ** 2) or math.inf))
            trace = abs(float(np.mean(estimates)))
            if trace > TRACE_SIGNIFICANCE * np.std(estimates) / math.sqrt(len(estimates)):
                return trace
        return math.inf

    def curvature_and_distance(self, size: float) -> tuple[float, float]:
        """L and a guess at D, over the distance in which the gradient changes by half of itself."""
        length = FIRST_SECANT * size
        curvature = 0.0
        changed = False
        half_gradient = np.linalg.norm(self.g) / 2
        for _ in range(MAX_NOISY_DOUBLINGS if self.function.noisy else 0):
            change, _, error = self.secant(self.downhill, length)
            if not half_gradient or np.linalg.norm(change) <= max(half_gradient, SECANT_SIGNIFICANCE * error):
                break
            length /= 2
        for _ in range(MAX_NOISY_DOUBLINGS if self.function.noisy else MAX_DOUBLINGS):
            change, slope, error = self.secant(self.downhill, 2 * length)
            if not math.isfinite(slope):
                break
            length *= 2
            curvature = slope
            changed = bool(np.linalg.norm(change) > max(half_gradient, SECANT_SIGNIFICANCE * error))
            if changed:
                break
        if not changed:  # no distance has been seen, and any slope that noise showed is its own
            return (math.inf if self.function.noisy else curvature or math.inf), 0.0
        direction = self.function.random.standard_normal(self.w.shape)
        for _ in range(POWER_ITERATIONS if self.w.size > 1 else 0):
            direction, slope, _ = self.secant(direction, length)
            if not 0 < slope < math.inf:
                break
            curvature = max(curvature, slope)
        return curvature or math.inf, 2 * length
