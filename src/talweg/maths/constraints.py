"""Convex sets that a point can be projected onto."""

import math
from dataclasses import dataclass

import numpy as np

from talweg.errors import InputError
from talweg.inputs import check_range, finite_array
from talweg.maths.elementary import Value

#: Newton's method for a ball's multiplier converges monotonically in a few steps. This limit is only a safeguard.
MAX_NEWTON_STEPS = 100
#: It stops within a few dozen roundings of the radius, and a rescaling does the rest.
RADIUS_TOL = 1e-14


class Constraint:
    """A closed convex set. A subclass gives `project`, and `diameter` if it is bounded."""

    def project(self, w: np.ndarray, scale: Value = 1.0) -> np.ndarray:
        """The x in the set that minimises Σ(x − w)²/scale.

        Parameters
        ----------
        w : ndarray
            The point to project.
        scale : float or ndarray, default 1.0
            One positive number, or one for each coordinate.

        Returns
        -------
        ndarray
            The projection, in the shape of `w`.
        """
        raise NotImplementedError

    def diameter(self, shape: tuple[int, ...]) -> float:
        """The greatest distance between two points of the set.

        Parameters
        ----------
        shape : tuple of int
            The shape of a point.

        Returns
        -------
        float
            The distance, or infinity if the set is unbounded.
        """
        return math.inf

    def projected_gradient(self, w: np.ndarray, g: np.ndarray) -> np.ndarray:
        """w − Π(w − g), which is zero exactly where no move within the set leads downhill."""
        moved = w - g
        nearest = self.project(moved)
        return g if np.array_equal(nearest, moved) else w - nearest  # w − g may have lost a small g beside a large w


@dataclass(frozen=True, eq=False)
class Box(Constraint):
    """low ≤ w ≤ high

    Parameters
    ----------
    low : float or array_like, default -inf
        The lower bound, for all coordinates or for each.
    high : float or array_like, default inf
        The upper bound, for all coordinates or for each.

    Examples
    --------
    >>> Box(0, 1).project(np.array([-1.0, 0.5, 2.0]))
    array([0. , 0.5, 1. ])
    """

    low: Value = -math.inf
    high: Value = math.inf

    def __post_init__(self) -> None:
        try:
            low, high = np.broadcast_arrays(np.asarray(self.low, float), np.asarray(self.high, float))
        except (TypeError, ValueError) as error:
            raise InputError(f"the bounds must be numbers, or arrays of one shape: {error}") from None
        empty = ~((low <= high) & (low < math.inf) & (high > -math.inf))
        if empty.any():
            j = np.argmax(empty)
            raise InputError(f"no number lies between the bounds {low.flat[j]} and {high.flat[j]} (index {j})")
        object.__setattr__(self, "low", low)
        object.__setattr__(self, "high", high)

    def project(self, w: np.ndarray, scale: Value = 1.0) -> np.ndarray:
        return np.clip(w, self.low, self.high)

    def diameter(self, shape: tuple[int, ...]) -> float:
        return float(np.linalg.norm(np.broadcast_to(self.high - self.low, shape)))

    def projected_gradient(self, w: np.ndarray, g: np.ndarray) -> np.ndarray:
        return np.clip(g, w - self.high, w - self.low)  # w − g would lose a small g beside a large w


@dataclass(frozen=True, eq=False)
class L2Ball(Constraint):
    """‖w − center‖₂ ≤ radius

    Parameters
    ----------
    radius : float, default 1.0
        The radius, which must be positive.
    center : float or array_like, default 0.0
        The centre of the ball.

    Examples
    --------
    >>> L2Ball(1).project(np.array([3.0, 4.0]))
    array([0.6, 0.8])
    """

    radius: float = 1.0
    center: Value = 0.0

    def __post_init__(self) -> None:
        check_range(self, "radius", 0)
        object.__setattr__(self, "center", finite_array("center of L2Ball", self.center))

    def project(self, w: np.ndarray, scale: Value = 1.0) -> np.ndarray:
        offset = x = w - self.center
        length = np.linalg.norm(x)
        if not length > self.radius:  # also when it is NaN
            return w
        # x = offset/(1 + λ scale), and 1/‖x‖ is concave in λ: Newton's method climbs to 1/radius from below.
        multiplier = 0.0
        for _ in range(MAX_NEWTON_STEPS):
            slope = np.sum((x / length) ** 2 * scale / (1 + multiplier * scale))
            multiplier += (length / self.radius - 1) / slope
            x = offset / (1 + multiplier * scale)
            length = np.linalg.norm(x)
            if not length > self.radius * (1 + RADIUS_TOL):
                break
        return self.center + x * (self.radius / length)

    def diameter(self, shape: tuple[int, ...]) -> float:
        return 2.0 * self.radius


@dataclass(frozen=True)
class Simplex(Constraint):
    """w ≥ 0 and Σw = total

    Parameters
    ----------
    total : float, default 1.0
        The sum of the coordinates, which must be positive.

    Examples
    --------
    >>> Simplex().project(np.array([1.0, 0.5, -1.0]))
    array([0.75, 0.25, 0.  ])
    """

    total: float = 1.0

    def __post_init__(self) -> None:
        check_range(self, "total", 0)

    def project(self, w: np.ndarray, scale: Value = 1.0) -> np.ndarray:
        # x = scale × max(w/scale − τ, 0). Measuring from the top keeps `total` from being lost beside w.
        scale = np.broadcast_to(scale, np.shape(w))
        height = w / scale - np.max(w / scale)
        order = np.argsort(-height, axis=None)
        levels = (np.cumsum((height * scale).flat[order]) - self.total) / np.cumsum(scale.flat[order])
        return scale * np.maximum(height - levels.max(), 0.0)

    def diameter(self, shape: tuple[int, ...]) -> float:
        return math.sqrt(2) * self.total


@dataclass(frozen=True)
class L1Ball(Constraint):
    """‖w‖₁ ≤ radius

    Parameters
    ----------
    radius : float, default 1.0
        The radius, which must be positive.

    Examples
    --------
    >>> L1Ball(1).project(np.array([-1.0, 0.5, 0.1]))
    array([-0.75,  0.25,  0.  ])
    """

    radius: float = 1.0

    def __post_init__(self) -> None:
        check_range(self, "radius", 0)

    def project(self, w: np.ndarray, scale: Value = 1.0) -> np.ndarray:
        if np.abs(w).sum() <= self.radius:
            return w
        return np.sign(w) * Simplex(self.radius).project(np.abs(w), scale)

    def diameter(self, shape: tuple[int, ...]) -> float:
        return 2.0 * self.radius
