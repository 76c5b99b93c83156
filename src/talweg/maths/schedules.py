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
    """A function from step numbers to rates, which starts from `rate`."""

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

    Parameters
    ----------
    rate : float
        The rate of every step.

    Examples
    --------
    >>> Constant(0.5)(np.arange(1, 4))
    array([0.5, 0.5, 0.5])
    """

    def __call__(self, k: Value) -> Value:
        return np.full(np.shape(k), float(self.rate))


@dataclass(frozen=True)
class Power(Schedule):
    """ηₖ = rate/(1 + (k − 1)/scale)^power, which is rate/k^power at the default scale.

    Parameters
    ----------
    rate : float
        The rate of the first step.
    power : float, default 0.5
        The exponent of the decay, zero or more.
    scale : float, default 1.0
        About how many steps pass before the decay sets in.

    Examples
    --------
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

    Parameters
    ----------
    rate : float
        The numerator.
    offset : float, default 0.0
        A number above −1 that is added to the step number, to shorten the first steps.

    Examples
    --------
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

    Parameters
    ----------
    rate : float
        The rate of the first step.
    every : int
        The number of steps between cuts.
    factor : float, default 0.1
        What each cut multiplies the rate by, in (0, 1].

    Examples
    --------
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

    Parameters
    ----------
    rate : float
        The rate of the first step.
    factor : float
        What each step multiplies the rate by, in (0, 1].

    Examples
    --------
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

    Parameters
    ----------
    rate : float
        The rate at the start of each cycle.
    period : int
        The number of steps in the first cycle.
    growth : float, default 1.0
        The length of each cycle over that of the one before, 1 or more.
    floor : float, default 0.0
        The rate that each cycle falls towards.

    Examples
    --------
    >>> Cosine(1.0, period=2)(np.arange(1, 5))
    array([1. , 0.5, 1. , 0.5])

    References
    ----------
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
            position = 1 + periods * (self.growth - 1)  # cycle number n starts where this is growthⁿ
            cycle = np.floor(np.log(position) / math.log(self.growth) + 1e-13)  # log(243)/log(3) < 5 in floats
            phase = (position / self.growth**cycle - 1) / (self.growth - 1)
        return self.floor + (self.rate - self.floor) * (1 + np.cos(np.pi * phase)) / 2


@dataclass(frozen=True)
class Warmup(Schedule):
    """ηₖ = (k/steps) × rate(1) up to k = steps, and then rate(k − steps + 1).

    Parameters
    ----------
    rate : float or schedule
        The rate to climb to, or the schedule to run after the climb.
    steps : int
        The length of the climb.

    Examples
    --------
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
    """η ← factor × η whenever the objective has gone more than `patience` observations without a new low.

    A fit observes the objective once an epoch, and `minimize` once a step.

    Parameters
    ----------
    rate : float or schedule
        The rate before any cut.
    factor : float, default 0.1
        What each cut multiplies the rate by, between 0 and 1.
    patience : int, default 10
        The number of observations without a new low that are allowed.
    threshold : float, default 1e-4
        The fraction by which a new low must beat the last.

    Examples
    --------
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
        #: For `Plateau`: the lowest objective so far, and the observations since then or since the last cut.
        self.lowest = math.inf
        self.idle = 0

    def after(self, done: int, count: int) -> np.ndarray:
        """The rates of the `count` steps that follow step number `done`."""
        if isinstance(self.schedule, Constant):
            return np.full(count, self.at(done + 1))
        k = np.arange(done + 1.0, done + 1 + count)
        rates = np.broadcast_to(np.asarray(self.schedule(k), dtype=np.float64), k.shape)
        usable = (rates >= 0) & (rates < math.inf)
        if not usable.all():
            first = np.argmin(usable)
            raise InputError(
                f"the schedule gave the rate {rates[first]} at step {k[first]:.0f}; "
                "rates must be finite and not negative"
            )
        return self.scale * rates

    def at(self, k: int) -> float:
        """The rate of step number k."""
        if isinstance(self.schedule, Constant):
            return float(self.scale * self.schedule.rate)
        return float(self.after(k - 1, 1)[0])

    @property
    def watches(self) -> bool:
        """Whether the schedule depends on the objective, which must then be passed to `observe`."""
        return isinstance(self.schedule, Plateau)

    def observe(self, objective: float) -> None:
        if not isinstance(self.schedule, Plateau):
            return
        self.idle += 1
        if math.isinf(self.lowest) or objective < self.lowest - self.schedule.threshold * abs(self.lowest):
            self.lowest = objective
            self.idle = 0
        elif self.idle > self.schedule.patience:
            self.scale *= self.schedule.factor
            self.idle = 0
