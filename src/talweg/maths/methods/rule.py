"""The protocol of an update rule: a few lines that move one coordinate, given its gradient."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from talweg.compiler.component import Component
from talweg.errors import InputError
from talweg.maths.elementary import Value

#: A schedule maps an array of step numbers, counted from 1, to their rates.
Rate = float | Callable[[np.ndarray], np.ndarray]
State = tuple[Value, ...]


@dataclass(frozen=True)
class Geometry:
    """What is known of a problem, for a method to choose its rate from."""

    #: L, of the function that one step sees: the whole objective, or a batch of it. Infinite at a kink.
    smoothness: float
    #: m, or zero.
    strong_convexity: float
    #: G, the size of a gradient at the start.
    gradient: float
    #: D, a guess at the distance from the start to the optimum.
    distance: float
    dimension: int
    #: Steps in one pass over the data.
    epoch: int = 1


class Method(Component):
    """An optimisation method. `rate` is a number, a schedule, or None for the one that theory prescribes."""

    name: ClassVar[str] = "custom"
    rate: Rate | None = None

    def __post_init__(self) -> None:
        positive = isinstance(self.rate, Real) and 0 < float(self.rate) < math.inf
        if not (positive or self.rate is None or callable(self.rate)):
            raise InputError(f"rate must be a positive number, a schedule or None, not {self.rate!r}")

    def automatic_rate(self, geometry: Geometry) -> Rate:
        raise InputError(f"{type(self).__name__} has no automatic rate: give it one with rate=")


class Rule(Method):
    """A method that treats each coordinate alone, so that one `step` serves kernels and arrays alike."""

    #: How many numbers it remembers per coordinate. Each starts at zero.
    slots: ClassVar[int] = 0

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        """The coordinate and its state after step number k = 1, 2, ..."""
        raise NotImplementedError

    def stride(self, state: State, rate: float, k: float) -> Value:
        """How far a unit of steady gradient moves the coordinate. It sets the L1 penalty's threshold."""
        return rate

    def simplest(self) -> "Rule":
        """A rule with the same steps and less state, where the settings allow one."""
        return self


def check_fraction(method: Method, *names: str) -> None:
    for name in names:
        if not 0 <= getattr(method, name) < 1:
            raise InputError(f"{name} must be at least 0 and below 1, not {getattr(method, name)!r}")
