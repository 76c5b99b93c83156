"""Rules that give each coordinate its own rate."""

import math

from talweg.inputs import check_range
from talweg.maths.elementary import Value, maximum, sqrt, where
from talweg.maths.methods.rule import Geometry, Rule, State, check_fraction
from talweg.maths.schedules import Power, Rate


class AdaGrad(Rule):
    """G ← G + g²; w ← w − ηg/(√G + ε).

    η is `rate` and ε is `epsilon`.

    >>> float(AdaGrad(epsilon=0).step(1.0, 2.0, (0.0,), 0.5, 1)[0])
    0.5

    Duchi, Hazan and Singer (2011), Adaptive subgradient methods.
    """

    name = "adagrad"
    slots = 1
    epsilon: float = 1e-10

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "epsilon", 0, ends="[)")

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        state = (state[0] + g * g,)
        return w - self.stride(state, rate, k) * g, state

    def stride(self, state: State, rate: float, k: float) -> Value:
        size = sqrt(state[0]) + self.epsilon
        return rate / where(size > 0, size, 1.0)

    def automatic_rate(self, geometry: Geometry) -> Rate:
        return geometry.distance / math.sqrt(2 * geometry.dimension)


class Adam(Rule):
    """m ← β₁m + (1 − β₁)g; v ← β₂v + (1 − β₂)g²; w ← w − ηm̂/(√v̂ + ε).

    η is `rate`; m̂ = m/(1 − β₁ᵏ) and v̂ = v/(1 − β₂ᵏ) undo the pull of the zero start. `amsgrad` divides by
    the largest v so far, and `decay` first shrinks w by the factor 1 − η × decay, as AdamW does.

    >>> float(Adam(epsilon=0).step(1.0, 2.0, (0.0, 0.0, 0.0), 0.5, 1)[0])
    0.5

    Kingma and Ba (2015), Adam: a method for stochastic optimization.
    """

    name = "adam"
    slots = 3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    amsgrad: bool = False
    decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "beta1", "beta2")
        check_range(self, "epsilon", 0, ends="[)")
        check_range(self, "decay", 0, ends="[)")

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        mean, square = self.next_moments(g, state)
        return self.move_by(w, (mean, square, maximum(square, state[2]) if self.amsgrad else square), rate, k)

    def next_moments(self, g: Value, state: State) -> State:
        return self.beta1 * state[0] + (1 - self.beta1) * g, self.beta2 * state[1] + (1 - self.beta2) * g * g

    def move_by(self, w: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        return (1 - rate * self.decay) * w - self.stride(state, rate, k) * (1 / (1 - self.beta1**k)) * state[0], state

    def stride(self, state: State, rate: float, k: float) -> Value:
        size = sqrt(state[-1] * (1 / (1 - self.beta2**k))) + self.epsilon
        return rate / where(size > 0, size, 1.0)

    def simplest(self) -> Rule:
        return self if self.amsgrad or type(self) is not Adam else TwoMoments(**vars(self))

    def automatic_rate(self, geometry: Geometry) -> Rate:
        first = geometry.distance / math.sqrt(geometry.dimension * max(geometry.epoch, 100))
        return Power(first, 0.5, geometry.epoch)


class TwoMoments(Adam):
    """Adam without the slot that only `amsgrad` needs."""

    name = Rule.name
    slots = 2

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        return self.move_by(w, self.next_moments(g, state), rate, k)
