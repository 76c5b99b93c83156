"""Deviances with a log link: Poisson, gamma and the Tweedie family between them."""

import math
from typing import ClassVar

import numpy as np

from talweg.compiler.jit import formula
from talweg.errors import InputError, Option
from talweg.maths.elementary import Value, exp, log, log1p, minimum, where, xlogx
from talweg.maths.losses.base import Family, Loss

#: Below this, eᵗ − 1 − t would cancel by more than the certificate allows for, and its series to t¹⁴ is exact.
SERIES_LIMIT = 0.4
#: Within this distance of its best value, no exponential of a score overflows.
NEAR = 500.0


@formula
def exp_remainder(t: Value, exp_t: Value) -> Value:
    """eᵗ − 1 − t, by its series where the subtraction would cancel."""
    tail = 1 / 3628800 + t * (1 / 39916800 + t * (1 / 479001600 + t * (1 / 6227020800 + t * (1 / 87178291200))))
    middle = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t * tail)))
    series = t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * middle))))
    return where(abs(t) < SERIES_LIMIT, series, exp_t - 1 - t)


@formula
def mixture_remainder(t: Value, p: Value, q: Value) -> Value:
    """log(p exp(qt) + q exp(−pt)), for positive p and q whose sum is one.

    The linear terms of the two exponentials cancel, so leaving them out keeps every digit near t = 0.
    """
    up, down = where(abs(t) < NEAR, q * t, 0.0), where(abs(t) < NEAR, -p * t, 0.0)
    near = log1p(p * exp_remainder(up, exp(up)) + q * exp_remainder(down, exp(down)))
    # Far away it is q·t + log(p + q·e⁻ᵗ), or the same with the sides exchanged.
    lead, other = where(t > 0, p, q), where(t > 0, q, p)
    rest = where(other < 0.5, log1p(-minimum(other, 0.5)), log(lead + other * exp(-abs(t))))
    return where(abs(t) < NEAR, near, other * abs(t) + rest)


@formula
def logistic_shares(log_odds: Value) -> tuple[Value, Value]:
    """The two probabilities that have these log odds, each with all of its digits."""
    odds = exp(-abs(log_odds))
    return where(log_odds < 0, odds, 1.0) / (1 + odds), where(log_odds < 0, 1.0, odds) / (1 + odds)


@formula
def count_conjugate(y: Value, theta: Value) -> Value:
    """(y + θ) log(y + θ) − y log y, for y ≥ 0 and θ ≥ −y, without subtracting the two."""
    count = where(y > 0, y, 1.0)
    growth = log1p(where(theta > -y, theta / count, 0.0))
    return where(y > 0, (y + theta) * growth + theta * log(count), xlogx(abs(theta)))


class Deviance(Loss):
    """Half the deviance of a distribution on the positive numbers, with a log link."""

    floor = 0.0
    link = "log"
    takes_zero: ClassVar[bool] = True

    def invalid_targets(self, y: np.ndarray) -> tuple[np.ndarray, str] | None:
        return (y < 0, "zero or more") if self.takes_zero else (y <= 0, "above zero")


class Poisson(Deviance):
    """eᶻ − yz − y + y log y"""

    name = "poisson"
    likelihood_family = Family("Poisson", canonical=True, estimates_dispersion=False)
    variance_power = 1.0

    def value(self, y: Value, z: Value) -> Value:
        scale = where(y > 0, y, 1.0)
        mean, t = exp(z), z - log(scale)
        return where(y > 0, where(abs(t) < SERIES_LIMIT, y * exp_remainder(t, 0.0), mean - y - y * t), mean)

    def slope(self, y: Value, z: Value) -> Value:
        return exp(z) - y

    def curvature(self, y: Value, z: Value) -> Value:
        return exp(z)

    def conjugate(self, y: Value, theta: Value) -> Value:
        return count_conjugate(y, theta) - theta

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -y, math.inf


class Gamma(Deviance):
    """z − log y + ye⁻ᶻ − 1"""

    name = "gamma"
    likelihood_family = Family("gamma", canonical=False, estimates_dispersion=True)
    variance_power = 2.0
    takes_zero = False

    def value(self, y: Value, z: Value) -> Value:
        return exp_remainder(log(y) - z, y * exp(-z))

    def slope(self, y: Value, z: Value) -> Value:
        return 1 - y * exp(-z)

    def curvature(self, y: Value, z: Value) -> Value:
        return y * exp(-z)

    def conjugate(self, y: Value, theta: Value) -> Value:
        return (1 - theta) * log1p(where(theta < 1, -theta, 0.0)) + theta * (1 + log(y))

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -math.inf, 1.0


class Tweedie(Deviance):
    """Half the deviance for the variance function mean^power.

    Parameters
    ----------
    power : float
        Strictly between 1, which is Poisson, and 2, which is gamma.
    """

    name = "tweedie"
    likelihood_family = Family("Tweedie", canonical=False, estimates_dispersion=True)
    power: float = 1.5

    def __post_init__(self) -> None:
        if not 1 < self.power < 2:
            raise InputError(Option("power"), f" must lie between 1 (Poisson) and 2 (gamma), not {self.power!r}")

    @classmethod
    def from_options(cls, **options: float) -> Loss:
        """The ends of the range have formulas of their own."""
        if options.get("power") in (1, 2):
            return Poisson() if options["power"] == 1 else Gamma()
        return cls(**options)

    @property
    def variance_power(self) -> float:  # type: ignore[override]
        return self.power

    def value(self, y: Value, z: Value) -> Value:
        a, b = 2 - self.power, self.power - 1
        log_y = log(where(y > 0, y, 1.0))
        t = z - log_y
        remainders = exp_remainder(a * t, exp(a * t)) / a + exp_remainder(-b * t, exp(-b * t)) / b
        return where(y > 0, exp(a * log_y) * remainders, exp(a * t) / a)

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
