"""The geometry of a caller's function near its starting point, from a few gradients."""

import math

import numpy as np

from talweg.maths.methods.full_gradient import Searching
from talweg.maths.methods.rule import Geometry, Method
from talweg.optimize.function import Function

#: Gradients averaged at each point of a noisy function.
DRAWS = 8
#: Steps after which an automatic rate starts to fall.
HOLD = 10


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
    steep = math.hypot(float(np.linalg.norm(g)), error * math.sqrt(DRAWS)) or 1.0
    diameter = function.domain.diameter(w.shape) if function.domain else math.inf
    found, reach = smoothness or math.inf, steep / (smoothness or math.inf)
    if function.noisy and not function.jac:
        found *= w.size  # SPSA's random directions meet the whole trace of the Hessian
    if smoothness is None and method.rate is None and method.needs == "gradient":
        probe = Probe(function, w, g)
        if function.noisy and not function.jac:
            found, reach = probe.trace(size), 0.0
        elif function.noisy:
            found, reach = probe.across(size)
        elif not (local := probe.local(size)):
            reach = probe.across(size)[1] if method.takes_kinks else 0.0
        elif isinstance(method, Searching):  # a first guess for backtracking, which must not be too short
            found = max(local / 2, 1e-6 * steep / size)
        else:
            found, reach = probe.across(size)
    return Geometry(
        smoothness=found,
        strong_convexity=strong_convexity or 0.0,
        gradient=steep,
        distance=diameter if 0 < diameter < math.inf else max(size, reach),
        dimension=w.size,
        epoch=HOLD,
        horizon=max(horizon, 1),
        bounded=smoothness is not None,
        noisy=function.noisy,
        stated=True,
    )


class Probe:
    """Secants near w, where the gradient is g."""

    def __init__(self, function: Function, w: np.ndarray, g: np.ndarray) -> None:
        self.function, self.w, self.g = function, w, g
        self.downhill = -g if g.any() else np.ones_like(g)

    def secant(self, direction: np.ndarray, length: float) -> tuple[np.ndarray, float, float]:
        """The change in gradient, its size per unit moved, and its standard error. NaN where undefined.

        A noisy one reaches to both sides of w, since a gradient that levels off may hide in the noise on one.
        """
        function, move = self.function, length / np.linalg.norm(direction) * direction
        ahead, behind = function.project(self.w + move), function.project(self.w - move) if function.noisy else self.w
        if not all(np.isfinite(x).all() and function.has_value(x) for x in (behind, ahead)):
            return self.g, math.nan, math.nan
        (first, blur), (last, error) = (function.sample(x, DRAWS) for x in (behind, ahead))
        slope = np.linalg.norm(last - first) / (np.linalg.norm(ahead - behind) or math.inf)
        return last - first, float(slope), math.hypot(blur, error)

    def local(self, size: float) -> float:
        """The curvature on the way down. Zero on a plane or at a kink, where two short secants disagree."""
        short, shorter = (self.secant(self.downhill, part * size)[1] for part in (1e-5, 1e-6))
        return short if short / 2 < shorter < short * 2 else 0.0

    def trace(self, size: float) -> float:
        """The Hessian's trace, from second differences of noisy values, widened until it stands out."""
        function, w = self.function, self.w
        for width in size / math.sqrt(w.size) * 2.0 ** np.arange(-3, 10):
            signs = function.random.choice([-1.0, 1.0], (2 * DRAWS, *w.shape))
            bends = []
            for end in (function.project(w + 2 * width * each) for each in signs):
                first, middle, last = (function.fresh_value(x) for x in (w, (w + end) / 2, end))
                bends.append(4 * w.size * (first - 2 * middle + last) / (np.sum((end - w) ** 2) or math.inf))
            if abs(mean := np.mean(bends)) > 4 * np.std(bends) / math.sqrt(len(bends)):
                return abs(float(mean))
        return math.inf

    def across(self, size: float) -> tuple[float, float]:
        """L and a guess at D, over the distance in which the gradient visibly changes."""
        length, best, turned = 1e-4 * size, 0.0, False
        steep = np.linalg.norm(self.g)
        for _ in range(32):
            change, slope, error = self.secant(self.downhill, 2 * length)
            if not math.isfinite(slope):
                break
            length, best = 2 * length, slope
            if turned := bool(np.linalg.norm(change) > max(steep / 2, 5 * error)):
                break
        if not turned:  # no distance has been seen, and any slope that noise showed is its own
            return (math.inf if self.function.noisy else best or math.inf), 0.0
        direction = self.function.random.standard_normal(self.w.shape)
        for _ in range(12 if self.w.size > 1 else 0):  # power iteration
            direction, slope, _ = self.secant(direction, length)
            if not 0 < slope < math.inf:
                break
            best = max(best, slope)
        return best or math.inf, 2 * length
