"""The squared loss, and Huber's robust form of it."""

import math
from dataclasses import replace
from typing import ClassVar, Self

from talweg.errors import InputError, Option
from talweg.maths.elementary import Value, clip, where
from talweg.maths.losses.base import Family, Loss


class Squared(Loss):
    """(z − y)²/2"""

    name = "squared"
    likelihood_family: ClassVar[Family | None] = Family(
        "constant-variance linear", canonical=True, estimates_dispersion=True
    )
    constant_curvature = True
    scale_equivariant = True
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
    """(z − y)²/2 while |z − y| ≤ delta, and a straight line beyond.

    Parameters
    ----------
    delta : float
        The size of residual at which the loss turns from a parabola to a line.
    """

    name = "huber"
    likelihood_family = None
    constant_curvature = False
    has_linear_tails = True
    delta: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.delta < math.inf:
            raise InputError(Option("delta"), f" must be a positive number, not {self.delta!r}")

    def value(self, y: Value, z: Value) -> Value:
        slope = self.slope(y, z)
        return slope * (z - y - slope / 2)

    def slope(self, y: Value, z: Value) -> Value:
        return clip(z - y, -self.delta, self.delta)

    def curvature(self, y: Value, z: Value) -> Value:
        return where(abs(z - y) <= self.delta, 1.0, 0.0)

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -self.delta, self.delta

    def rescaled(self, scale: float) -> Self:
        return replace(self, delta=self.delta * scale)
