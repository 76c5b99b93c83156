"""Stochastic gradient descent."""

import math

import numpy as np

from talweg.maths.elementary import Value
from talweg.maths.methods.rule import Geometry, Rate, Rule, State, check_fraction


class Plain(Rule):
    """w ← w − ηg. Being linear, it lets sparse rows defer the penalty and still match a dense run."""

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        return w - rate * g, state


class SGD(Rule):
    """v ← βv + g; w ← w − ηv, or with `nesterov` w ← w − η(g + βv).

    η is `rate`, β is `momentum`, and g is the mean gradient of a batch. This is PyTorch's form.

    >>> SGD(rate=0.5).step(1.0, 2.0, (0.0,), 0.5, 1)[0]
    0.0

    Robbins and Monro (1951), A stochastic approximation method.
    """

    name = "sgd"
    slots = 1
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "momentum")

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        velocity = self.momentum * state[0] + g
        return w - rate * (g + self.momentum * velocity if self.nesterov else velocity), (velocity,)

    def simplest(self) -> Rule:
        return self if self.momentum else Plain(self.rate)

    def automatic_rate(self, geometry: Geometry) -> Rate:
        first = 1 / geometry.smoothness
        if math.isinf(geometry.smoothness):
            first = geometry.distance / geometry.gradient
        return lambda k: (1 - self.momentum) * first / np.sqrt(1 + (k - 1) / geometry.epoch)
