"""Rates that change with the step number k = 1, 2, ..."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from talweg.errors import InputError
from talweg.inputs import check_range
from talweg.maths.elementary import Value

#: A schedule maps an array of step numbers, counted from 1, to their rates.
Rate = float | Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Schedule:
    rate: float

    def __post_init__(self) -> None:
        check_range(self, "rate", 0)

    def __call__(self, k: Value) -> Value:
        raise NotImplementedError

    @property
    def robbins_monro(self) -> bool | None:
        """Whether Σηₖ = ∞ and Σηₖ² < ∞. None if the rates are not fixed in advance."""
        return False


@dataclass(frozen=True)
class Constant(Schedule):
    """ηₖ = rate

    >>> Constant(0.5)(np.arange(1, 4))
    array([0.5, 0.5, 0.5])
    """

    def __call__(self, k: Value) -> Value:
        return np.full(np.shape(k), float(self.rate))


@dataclass(frozen=True)
class Power(Schedule):
    """ηₖ = rate/(1 + (k − 1)/scale)^power, which is rate/k^power at the default scale.

    >>> Power(1.0, 0.5)(np.array([1, 4, 16]))
    array([1.  , 0.5 , 0.25])
    """

    power: float = 0.5
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "power", 0, ends="[)")
        check_range(self, "scale", 0)

    def __call__(self, k: Value) -> Value:
        return self.rate / (1 + (k - 1) / self.scale) ** self.power

    @property
    def robbins_monro(self) -> bool:
        return 0.5 < self.power <= 1


@dataclass(frozen=True)
class Inverse(Schedule):
    """ηₖ = rate/(k + offset)

    >>> Inverse(1.0)(np.array([1, 2, 4]))
    array([1.  , 0.5 , 0.25])
    """

    offset: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "offset", -1)

    def __call__(self, k: Value) -> Value:
        return self.rate / (k + self.offset)

    @property
    def robbins_monro(self) -> bool:
        return True


@dataclass(frozen=True)
class Step(Schedule):
    """ηₖ = rate × factor^⌊(k − 1)/every⌋

    >>> Step(1.0, every=2, factor=0.5)(np.arange(1, 5))
    array([1. , 1. , 0.5, 0.5])
    """

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "every", 1, ends="[)")
        check_range(self, "factor", 0, 1, "(]")

    def __call__(self, k: Value) -> Value:
        return self.rate * self.factor ** ((k - 1) // self.every)


@dataclass(frozen=True)
class Exponential(Schedule):
    """ηₖ = rate × factor^(k − 1)

    >>> Exponential(1.0, 0.5)(np.arange(1, 4))
    array([1.  , 0.5 , 0.25])
    """

    factor: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "factor", 0, 1, "(]")

    def __call__(self, k: Value) -> Value:
        return self.rate * self.factor ** (k - 1)


@dataclass(frozen=True)
class Cosine(Schedule):
    """η = floor + (rate − floor)(1 + cos πt/T)/2, t steps into a cycle of T, and then a warm restart.

    The first cycle lasts `period` steps, and each is `growth` times as long as the one before.

    >>> Cosine(1.0, period=2)(np.arange(1, 5))
    array([1. , 0.5, 1. , 0.5])

    Loshchilov and Hutter (2017), SGDR: stochastic gradient descent with warm restarts.
    """

    period: int
    growth: float = 1.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "period", 1, ends="[)")
        check_range(self, "growth", 1, ends="[)")
        check_range(self, "floor", 0, self.rate, "[]")

    def __call__(self, k: Value) -> Value:
        periods = (k - 1) / self.period
        if self.growth == 1:
            phase = periods % 1
        else:
            reach = 1 + periods * (self.growth - 1)  # cycle number n starts where this is growthⁿ
            cycle = np.floor(np.log(reach) / math.log(self.growth) + 1e-13)  # log(243)/log(3) < 5 in floats
            phase = (reach / self.growth**cycle - 1) / (self.growth - 1)
        return self.floor + (self.rate - self.floor) * (1 + np.cos(np.pi * phase)) / 2


@dataclass(frozen=True)
class Warmup(Schedule):
    """A straight climb over `steps` steps to the start of `rate`, a number or a schedule, which then runs.

    >>> Warmup(Inverse(1.0), steps=2)(np.arange(1, 4))
    array([0.5, 1. , 0.5])
    """

    rate: Rate  # type: ignore[assignment]
    steps: int

    def __post_init__(self) -> None:
        if isinstance(self.rate, Plateau):
            raise InputError("Warmup cannot wrap Plateau: write Plateau(Warmup(...)) instead")
        as_schedule(self.rate)
        check_range(self, "steps", 1, ends="[)")

    def __call__(self, k: Value) -> Value:
        return np.minimum(k / self.steps, 1.0) * as_schedule(self.rate)(np.maximum(k - self.steps + 1, 1))

    @property
    def robbins_monro(self) -> bool | None:
        return getattr(as_schedule(self.rate), "robbins_monro", None)


@dataclass(frozen=True)
class Plateau(Schedule):
    """`rate`, times `factor` each time that the objective goes more than `patience` looks without a new low.

    A new low must beat the last by the fraction `threshold`. A fit looks once an epoch, and `minimize` once
    a step.

    >>> pace = Pace(Plateau(1.0, factor=0.5, patience=1))
    >>> for objective in (3.0, 3.0, 3.0):
    ...     pace.observe(objective)
    >>> pace.at(4)
    0.5
    """

    rate: Rate  # type: ignore[assignment]
    factor: float = 0.1
    patience: int = 10
    threshold: float = 1e-4

    def __post_init__(self) -> None:
        as_schedule(self.rate)
        check_range(self, "factor", 0, 1)
        check_range(self, "patience", 0, ends="[)")
        check_range(self, "threshold", 0, 1, "[)")

    def __call__(self, k: Value) -> Value:
        return as_schedule(self.rate)(k)

    @property
    def robbins_monro(self) -> None:
        return None


def as_schedule(rate: Rate) -> Callable[[np.ndarray], np.ndarray]:
    return rate if callable(rate) else Constant(rate)


class Pace:
    """The rates of one run: a schedule, and how far the run has had to scale it down."""

    def __init__(self, rate: Rate) -> None:
        self.schedule = as_schedule(rate)
        self.scale = 1.0
        self.lowest = math.inf
        self.idle = 0

    def after(self, done: int, count: int) -> np.ndarray:
        """The rates of the `count` steps that follow step number `done`."""
        if isinstance(self.schedule, Constant):
            return np.full(count, self.at(done + 1))
        k = np.arange(done + 1.0, done + 1 + count)
        rates = np.broadcast_to(np.asarray(self.schedule(k), dtype=np.float64), k.shape)
        if not (usable := (rates >= 0) & (rates < math.inf)).all():
            first = np.argmin(usable)
            raise InputError(
                f"the schedule gave the rate {rates[first]} at step {k[first]:.0f}; "
                "rates must be finite and not negative"
            )
        return self.scale * rates

    def at(self, k: int) -> float:
        if isinstance(self.schedule, Constant):
            return float(self.scale * self.schedule.rate)
        return float(self.after(k - 1, 1)[0])

    @property
    def watches(self) -> bool:
        return isinstance(self.schedule, Plateau)

    def observe(self, objective: float) -> None:
        if not isinstance(self.schedule, Plateau):
            return
        self.idle += 1
        if math.isinf(self.lowest) or objective < self.lowest - self.schedule.threshold * abs(self.lowest):
            self.lowest, self.idle = objective, 0
        elif self.idle > self.schedule.patience:
            self.scale, self.idle = self.scale * self.schedule.factor, 0
