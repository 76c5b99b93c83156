"""The losses with a kink: hinge, for two classes coded 0 and 1, and quantile."""

from dataclasses import field, replace

from talweg.errors import InputError, Option
from talweg.maths.elementary import Value, clip, maximum, sqrt, where
from talweg.maths.losses.base import INTERNAL, Loss


class Kinked(Loss):
    """Two straight lines that meet at zero height: their slopes are `domain`, and `kink` is where.

    With `smoothing` μ > 0 the kink |r| becomes √(r² + μ²), which solvers use to get a curvature.
    """

    floor = 0.0
    smooth = False
    smoothing: float = field(default=0.0, kw_only=True, metadata=INTERNAL)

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
    classifies = True

    def kink(self, y: Value) -> Value:
        return 2 * y - 1

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -y, 1 - y

    def constant(self, mean: float) -> float:
        return 2 * mean - 1


class Quantile(Kinked):
    """The pinball loss: quantile × (y − z) below the target, (1 − quantile) × (z − y) above it.

    Parameters
    ----------
    quantile : float
        The share of targets that should fall below the prediction.
    """

    name = "quantile"
    has_linear_tails = True
    scale_equivariant = True
    quantile: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.quantile < 1:
            raise InputError(Option("quantile"), f" must lie strictly between 0 and 1, not {self.quantile!r}")

    @property
    def predicted_quantile(self) -> float:
        return self.quantile

    def kink(self, y: Value) -> Value:
        return y

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -self.quantile, 1 - self.quantile
