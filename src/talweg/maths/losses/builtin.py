"""The built-in losses of one score. Two classes are coded 0 and 1."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from talweg.compiler.jit import formula
from talweg.errors import InputError
from talweg.maths.elementary import Value, clip, exp, log, log1p, maximum, sqrt, where, xlogx
from talweg.maths.losses.base import Loss


class Squared(Loss):
    """(z − y)²/2"""

    name = "squared"
    floor = 0.0
    most_curvature = 1.0

    def value(self, y: Value, z: Value) -> Value:
        return (z - y) * (z - y) / 2

    def slope(self, y: Value, z: Value) -> Value:
        return z - y

    def curvature(self, y: Value, z: Value) -> Value:
        return 0.0 * z + 1.0

    def conjugate(self, y: Value, theta: Value) -> Value:
        return theta * (theta / 2 + y)


class Huber(Squared):
    """(z − y)²/2 while |z − y| ≤ delta, and a straight line beyond."""

    name = "huber"
    delta: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.delta < math.inf:
            raise InputError(f"delta must be a positive number, not {self.delta!r}")

    def value(self, y: Value, z: Value) -> Value:
        slope = self.slope(y, z)
        return slope * (z - y - slope / 2)

    def slope(self, y: Value, z: Value) -> Value:
        return clip(z - y, -self.delta, self.delta)

    def curvature(self, y: Value, z: Value) -> Value:
        return where(abs(z - y) <= self.delta, 1.0, 0.0)

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -self.delta, self.delta


class Logistic(Loss):
    """log(1 + eᶻ) − yz, computed from the margin so that neither tail loses digits."""

    name = "logistic"
    floor = 0.0
    link = "logit"
    most_curvature = 0.25

    def value(self, y: Value, z: Value) -> Value:
        return maximum((1 - 2 * y) * z, 0.0) + log1p(exp(-abs(z)))

    def slope(self, y: Value, z: Value) -> Value:
        odds = exp(-abs(z))
        return (1 - 2 * y) * where((1 - 2 * y) * z < 0, odds, 1.0) * (1 / (1 + odds))

    def curvature(self, y: Value, z: Value) -> Value:
        odds = exp(-abs(z))
        return odds * (1 / (1 + odds)) * (1 / (1 + odds))

    def conjugate(self, y: Value, theta: Value) -> Value:
        wrong = abs(theta)
        return xlogx(wrong) + (1 - wrong) * log1p(where(wrong < 1, -wrong, 0.0))

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -y, 1 - y


class SquaredHinge(Loss):
    """max(0, 1 − ±z)². With `smoothing` μ > 0, max(0, r) becomes (r + √(r² + μ²))/2."""

    name = "squared_hinge"
    floor = 0.0
    most_curvature = 2.0
    smoothing: float = 0.0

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


class Kinked(Loss):
    """Two straight lines that meet at zero height: their slopes are `domain`, and `kink` is where.

    With `smoothing` μ > 0 the corner |r| becomes √(r² + μ²), which solvers use to get a curvature.
    """

    floor = 0.0
    smooth = False
    smoothing: float = 0.0

    def kink(self, y: Value) -> Value:
        raise NotImplementedError

    def value(self, y: Value, z: Value) -> Value:
        low, high = self.domain(y)
        r = z - self.kink(y)
        rounded = sqrt(r * r + self.smoothing**2) - abs(r)
        return maximum(low * r, high * r) + (high - low) / 2 * where(self.smoothing > 0, rounded, 0.0)

    def slope(self, y: Value, z: Value) -> Value:
        low, high = self.domain(y)
        r = z - self.kink(y)
        radius = sqrt(r * r + self.smoothing**2)
        inset = (high - low) / 2 * (1 - abs(r) / where(radius > 0, radius, 1.0))
        return where(radius > 0, where(r > 0, high - inset, low + inset), 0.0 * r)

    def curvature(self, y: Value, z: Value) -> Value:
        low, high = self.domain(y)
        r = z - self.kink(y)
        radius = sqrt(r * r + self.smoothing**2)
        inverse = 1 / where(radius > 0, radius, 1.0)
        return (high - low) / 2 * (self.smoothing * inverse) ** 2 * inverse

    def conjugate(self, y: Value, theta: Value) -> Value:
        return theta * self.kink(y)

    def dual_step(self, y: Value, z: Value, theta: Value, q: Value) -> Value:
        low, high = self.domain(y)
        return clip(theta + (z - self.kink(y)) / maximum(q, 1e-300), low, high)

    def smoothed(self, width: float) -> Loss:
        return replace(self, smoothing=width)


class Hinge(Kinked):
    """max(0, 1 − ±z)"""

    name = "hinge"

    def kink(self, y: Value) -> Value:
        return 2 * y - 1

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -y, 1 - y

    def constant(self, mean: float) -> float:
        return 2 * mean - 1


class Quantile(Kinked):
    """The pinball loss: quantile × (y − z) below the target, (1 − quantile) × (z − y) above it."""

    name = "quantile"
    quantile: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.quantile < 1:
            raise InputError(f"quantile must lie strictly between 0 and 1, not {self.quantile!r}")

    def kink(self, y: Value) -> Value:
        return y

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -self.quantile, 1 - self.quantile


@formula
def _bend(t: Value, exp_t: Value) -> Value:
    """eᵗ − 1 − t, by its series where the subtraction would cancel."""
    series = t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040))))))
    return where(abs(t) < 0.02, series, exp_t - 1 - t)


class Deviance(Loss):
    """Half the deviance of a distribution on the positive numbers, with a log link."""

    floor = 0.0
    link = "log"
    takes_zero: ClassVar[bool] = True

    def refuses(self, y: np.ndarray) -> tuple[np.ndarray, str] | None:
        return (y < 0, "zero or more") if self.takes_zero else (y <= 0, "above zero")


class Poisson(Deviance):
    """eᶻ − yz − y + y log y"""

    name = "poisson"

    def value(self, y: Value, z: Value) -> Value:
        scale = where(y > 0, y, 1.0)
        mean, t = exp(z), z - log(scale)
        return where(y > 0, where(abs(t) < 0.02, y * _bend(t, 0.0), mean - y - y * t), mean)

    def slope(self, y: Value, z: Value) -> Value:
        return exp(z) - y

    def curvature(self, y: Value, z: Value) -> Value:
        return exp(z)

    def conjugate(self, y: Value, theta: Value) -> Value:
        scale = where(y > 0, y, 1.0)
        growth = log1p(where(theta > -y, theta / scale, 0.0))
        return where(y > 0, (theta + y) * growth + theta * log(scale), xlogx(abs(theta))) - theta

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -y, math.inf


class Gamma(Deviance):
    """z − log y + ye⁻ᶻ − 1"""

    name = "gamma"
    takes_zero = False

    def value(self, y: Value, z: Value) -> Value:
        return _bend(log(y) - z, y * exp(-z))

    def slope(self, y: Value, z: Value) -> Value:
        return 1 - y * exp(-z)

    def curvature(self, y: Value, z: Value) -> Value:
        return y * exp(-z)

    def conjugate(self, y: Value, theta: Value) -> Value:
        return (1 - theta) * log1p(where(theta < 1, -theta, 0.0)) + theta * (1 + log(y))

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -math.inf, 1.0


class Tweedie(Deviance):
    """Half the deviance for the variance function mean^power, with power strictly between 1 and 2."""

    name = "tweedie"
    power: float = 1.5

    def __post_init__(self) -> None:
        if not 1 < self.power < 2:
            raise InputError(f"power must lie between 1 (Poisson) and 2 (gamma), not {self.power!r}")

    def value(self, y: Value, z: Value) -> Value:
        a, b = 2 - self.power, self.power - 1
        log_y = log(where(y > 0, y, 1.0))
        t = z - log_y
        bends = _bend(a * t, exp(a * t)) / a + _bend(-b * t, exp(-b * t)) / b
        return where(y > 0, exp(a * log_y) * bends, exp(a * t) / a)

    def slope(self, y: Value, z: Value) -> Value:
        return exp((2 - self.power) * z) - where(y > 0, y * exp((1 - self.power) * z), 0.0)

    def curvature(self, y: Value, z: Value) -> Value:
        a, b = 2 - self.power, self.power - 1
        return a * exp(a * z) + b * where(y > 0, y * exp(-b * z), 0.0)

    def conjugate(self, y: Value, theta: Value) -> Value:
        """θz − value(z) at the z whose slope is θ. That z has no closed form unless y = 0."""
        a, b = 2 - self.power, self.power - 1
        scale = where(y > 0, y, 1.0)
        # With t = z − log y and c = θ/yᵃ the equation is exp(at) − exp(−bt) = c. Its logarithmic form is
        # concave and rising in |t|, so Newton's method climbs to the root from zero without passing it.
        c = where(y > 0, theta / scale**a, 0.0)
        up, down = where(c > 0, a, b), where(c > 0, b, a)
        size = np.zeros_like(c)
        for _ in range(200):
            fading = exp(-down * size)
            step = (log(abs(c) + fading) - up * size) / (up + down * fading / (abs(c) + fading))
            size += step
            if (found := step <= 1e-9 * (1 + size)).all():
                break
        z = log(scale) + where(c > 0, size, -size)
        positive = where(found, theta * z - self.value(scale, z), math.inf)
        return where(y > 0, positive, (xlogx(abs(theta)) - theta) / a)

    def domain(self, y: Value) -> tuple[Value, Value]:
        return where(y > 0, -math.inf, 0.0), math.inf
