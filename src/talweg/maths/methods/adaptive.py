"""Rules that give each coordinate its own rate."""

import math

from talweg.inputs import check_range
from talweg.maths.elementary import Value, maximum, sqrt, where
from talweg.maths.methods.rule import Geometry, Rule, State, check_fraction
from talweg.maths.schedules import Power, Rate

#: Adam moves each coordinate by about its rate, so its automatic rate allows at least this many steps for the distance.
MIN_STEPS_PER_DISTANCE = 10


class AdaGrad(Rule):
    """G ← G + g²; w ← w − ηg/(√G + ε).

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is D/√(2d), for a distance D to the optimum in d dimensions.
    epsilon : float, default 1e-10
        ε, which keeps the denominator above zero.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.

    Examples
    --------
    >>> float(AdaGrad(epsilon=0).step(1.0, 2.0, (0.0,), 0.5, 1)[0])
    0.5

    References
    ----------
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

    m̂ = m/(1 − β₁ᵏ) and v̂ = v/(1 − β₂ᵏ) correct the bias of the zero start.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is set from the distance to the optimum, and falls as 1/√k.
    beta1 : float, default 0.9
        β₁, the decay of the mean gradient, in [0, 1).
    beta2 : float, default 0.999
        β₂, the decay of the mean squared gradient, in [0, 1).
    epsilon : float, default 1e-8
        ε, which keeps the denominator above zero.
    amsgrad : bool, default False
        Whether to divide by the largest v so far, as AMSGrad does.
    decay : float, default 0.0
        Decoupled weight decay: w first shrinks by the factor 1 − η × decay, as in AdamW.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.

    Examples
    --------
    >>> float(Adam(epsilon=0).step(1.0, 2.0, (0.0, 0.0, 0.0), 0.5, 1)[0])
    0.5

    References
    ----------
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
        denominator = maximum(square, state[2]) if self.amsgrad else square
        return self.move_by(w, (mean, square, denominator), rate, k)

    def next_moments(self, g: Value, state: State) -> State:
        mean = self.beta1 * state[0] + (1 - self.beta1) * g
        square = self.beta2 * state[1] + (1 - self.beta2) * g * g
        return mean, square

    def move_by(self, w: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        bias_correction = 1 / (1 - self.beta1**k)  # a factor, so that a loop over coordinates divides only once
        return (1 - rate * self.decay) * w - self.stride(state, rate, k) * bias_correction * state[0], state

    def stride(self, state: State, rate: float, k: float) -> Value:
        size = sqrt(state[-1] * (1 / (1 - self.beta2**k))) + self.epsilon
        return rate / where(size > 0, size, 1.0)

    def simplest(self) -> Rule:
        return self if self.amsgrad or type(self) is not Adam else TwoMoments(**vars(self))

    def automatic_rate(self, geometry: Geometry) -> Rate:
        first = geometry.distance / math.sqrt(geometry.dimension * max(geometry.epoch, MIN_STEPS_PER_DISTANCE**2))
        return Power(first, 0.5, geometry.epoch)


class TwoMoments(Adam):
    """Adam without the slot that only `amsgrad` needs."""

    name = Rule.name
    slots = 2

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        return self.move_by(w, self.next_moments(g, state), rate, k)
