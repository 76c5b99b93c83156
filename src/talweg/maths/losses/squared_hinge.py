"""The squared hinge loss of two classes, which are coded 0 and 1."""

import math
from dataclasses import field, replace

from talweg.maths.elementary import Value, maximum, sqrt, where
from talweg.maths.losses.base import INTERNAL, Loss


class SquaredHinge(Loss):
    """max(0, 1 − ±z)². With `smoothing` μ > 0, max(0, r) becomes (r + √(r² + μ²))/2."""

    name = "squared_hinge"
    classifies = True
    floor = 0.0
    most_curvature = 2.0
    smoothing: float = field(default=0.0, kw_only=True, metadata=INTERNAL)

    def shortfall(self, y: Value, z: Value) -> tuple[Value, Value]:
        """The ramp's height, and the inverse of the root in it."""
        r = 1 - (2 * y - 1) * z
        radius = maximum(sqrt(r * r + self.smoothing**2), 1e-300)
        return maximum(r, 0.0) + self.smoothing**2 / (2 * (radius + abs(r))), 1 / radius

    def value(self, y: Value, z: Value) -> Value:
        return self.shortfall(y, z)[0] ** 2

    def slope(self, y: Value, z: Value) -> Value:
        height, inverse = self.shortfall(y, z)
        return 2 * (1 - 2 * y) * height * (height * inverse)

    def curvature(self, y: Value, z: Value) -> Value:
        height, inverse = self.shortfall(y, z)
        return 2 * (height * inverse) ** 2 + height * inverse * (self.smoothing * inverse) ** 2

    def smoothed(self, width: float) -> Loss:
        return replace(self, smoothing=width)

    def conjugate(self, y: Value, theta: Value) -> Value:
        return theta * (theta / 4 + 2 * y - 1)

    def domain(self, y: Value) -> tuple[Value, Value]:
        return where(y > 0, -math.inf, 0.0), where(y > 0, 0.0, math.inf)

    def constant(self, mean: float) -> float:
        return 2 * mean - 1
