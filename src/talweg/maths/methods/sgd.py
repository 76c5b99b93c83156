"""Stochastic gradient descent, and the subgradient method, whose step is the same."""

import math
from dataclasses import field, replace
from typing import Self

from talweg.inputs import check_range
from talweg.maths.averaging import Average
from talweg.maths.elementary import Value
from talweg.maths.methods.rule import Geometry, Rule, State, check_fraction
from talweg.maths.schedules import Inverse, Power, Rate

#: Averaging is asymptotically optimal when rates fall as 1/kᵖ with 1/2 < p < 1. A low p forgets the start sooner.
AVERAGED_POWER = 0.6


class Plain(Rule):
    """w ← w − ηg. Being linear, it lets sparse rows defer the penalty and still match a dense run."""

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        return w - rate * g, state


class SGD(Rule):
    """v ← βv + g; w ← w − ηv, or with `nesterov` w ← w − η(g + βv).

    g is the mean gradient of a batch. This is PyTorch's form of momentum.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is (1 − β)/L, and under noise or at a kink it falls as 1/√k.
    momentum : float, default 0.0
        β, in [0, 1).
    nesterov : bool, default False
        Whether the momentum takes Nesterov's form.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.

    Examples
    --------
    >>> SGD(rate=0.5).step(1.0, 2.0, (0.0,), 0.5, 1)[0]
    0.0

    References
    ----------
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

    def stride(self, state: State, rate: float, k: float) -> Value:
        return rate / (1 - self.momentum)

    def simplest(self) -> Rule:
        if self.momentum or type(self).step is not SGD.step:
            return self
        return Plain(self.rate, average=self.average)

    def automatic_rate(self, geometry: Geometry) -> Rate:
        first = (1 - self.momentum) * geometry.safe_rate
        steady = not geometry.noisy and geometry.smoothness < math.inf
        return first if steady else Power(first, 0.5, geometry.epoch)

    def stable_rate(self, smoothness: float) -> float:
        limit = 2 * (1 + self.momentum)
        if self.nesterov:
            limit /= 1 + 2 * self.momentum
        return limit / smoothness


class AveragedSGD(SGD):
    """w ← w − ηg, and the result is Σkwₖ/Σk.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it starts at (1 − momentum)/L and falls as 1/k^0.6.
    momentum : float, default 0.0
        As in `SGD`.
    nesterov : bool, default False
        Whether the momentum takes Nesterov's form.
    average : bool or Average, default Average(weighted=True)
        The weights of the mean. Those in proportion to the step number k forget the start, and True makes them equal.

    Examples
    --------
    >>> from talweg import minimize
    >>> minimize(lambda w: w @ w / 2, [6.0], jac=lambda w: w, optimizer=AveragedSGD(0.5), max_iter=2).x
    array([4.])

    References
    ----------
    Polyak and Juditsky (1992), Acceleration of stochastic approximation by averaging.
    """

    name = "averaged-sgd"
    average: Average | bool = field(default=Average(weighted=True), kw_only=True)

    def automatic_rate(self, geometry: Geometry) -> Rate:
        return Power((1 - self.momentum) * geometry.safe_rate, AVERAGED_POWER, geometry.epoch)


class Subgradient(Plain):
    """w ← Π(w − ηg), and the result is the mean of the points.

    g is any subgradient, and Π projects onto the constraints.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is D/(G√k) for a run of k steps. On an m-strongly convex function it is ηₖ = 2/(m(k + 1)), and
        point number k then has weight k.
    lipschitz : float, optional
        G, a bound on ‖g‖. By default it is estimated at the start.
    distance : float, optional
        D, the distance from the start to the optimum. By default it is estimated.
    average : bool or Average, default True
        Whether the result is a mean of the iterates, and with what weights.

    Examples
    --------
    >>> import numpy as np
    >>> from talweg import minimize
    >>> method = Subgradient(lipschitz=1, distance=1)
    >>> minimize(lambda w: abs(w[0]), [1.0], jac=np.sign, optimizer=method, max_iter=4).x
    array([0.375])

    References
    ----------
    Bubeck (2015), Convex optimization: algorithms and complexity, theorems 3.2 and 3.9.
    """

    name = "subgradient"
    batch = None
    lipschitz: float | None = None
    distance: float | None = None
    average: Average | bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("lipschitz", "distance"):
            if getattr(self, name) is not None:
                check_range(self, name, 0)

    def automatic_rate(self, geometry: Geometry) -> Rate:
        if geometry.stated and geometry.strong_convexity:
            return Inverse(2 / geometry.strong_convexity, offset=1)
        distance = self.distance or geometry.distance
        lipschitz = self.lipschitz or geometry.gradient
        rate = distance / lipschitz / math.sqrt(geometry.horizon)
        # Where the slope grows without limit no G exists, and only 1/L is safe.
        return rate if self.lipschitz or math.isinf(geometry.smoothness) else min(rate, geometry.safe_rate)

    def tuned(self, geometry: Geometry) -> Self:
        tuned = super().tuned(geometry)
        weighted = self.rate is None and isinstance(tuned.rate, Inverse) and self.average is True
        return replace(tuned, average=Average(weighted=True)) if weighted else tuned
