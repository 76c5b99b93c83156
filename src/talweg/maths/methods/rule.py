"""What a method is, and the simplest kind: a rule of a few lines that moves one coordinate."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np

from talweg.compiler.component import Component
from talweg.errors import InputError
from talweg.inputs import check_range
from talweg.maths.averaging import Average
from talweg.maths.elementary import Value
from talweg.maths.objective import Objective
from talweg.maths.schedules import Rate

State = tuple[Value, ...]
#: What a method carries from one step to the next. It is replaced, never changed in place.
Memory = Any
#: Rows a step for the stochastic methods that are not compiled: enough to hide the cost of a Python call.
LARGE_BATCH = 1024
#: The momentum where theory gives none. It is the customary value, which averages about ten gradients.
DEFAULT_MOMENTUM = 0.9
#: A tuning for strong convexity is used only if the run lasts this many of its time constants.
MIN_TIME_CONSTANTS = 10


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
    #: Steps in the whole run.
    horizon: int = 1
    #: Whether L holds everywhere, and not only near the start.
    bounded: bool = True
    #: Whether a step sees only an estimate of the gradient.
    noisy: bool = True
    #: Whether the caller stated m. One found in the data is used only where it helps.
    stated: bool = False
    #: Whether the Hessian is the same everywhere.
    quadratic: bool = False

    def useful_convexity(self, power: float) -> float:
        """m, for a tuning that takes κ^power steps to pay off; zero if the run will end before then."""
        m = self.strong_convexity
        if self.stated:
            return m
        pays_off = m > 0 and MIN_TIME_CONSTANTS * (self.smoothness / m) ** power <= self.horizon
        return m if pays_off else 0.0

    @property
    def safe_rate(self) -> float:
        """1/L, or at a kink the rate that covers the distance in one step."""
        return 1 / self.smoothness if 0 < self.smoothness < math.inf else self.distance / self.gradient


class Method(Component):
    """An optimisation method: its settings, how to tune them, and how to take a step.

    Parameters
    ----------
    rate : float or schedule, optional
        The step size. By default it is the one that theory prescribes.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.
    """

    name: ClassVar[str] = "custom"
    #: The most that it asks of an objective. "rows" are the separate terms of a linear model's sum.
    needs: ClassVar[Literal["gradient", "hessian", "fisher", "rows"]] = "gradient"
    #: Whether it takes a gradient that jumps, as at the kink of the hinge loss.
    takes_kinks: ClassVar[bool] = False
    #: Rows a step unless the caller chooses. None is all of them.
    batch: ClassVar[int | None] = None
    #: The most parameters that it takes.
    max_dimensions: ClassVar[float] = math.inf
    #: The class of its memory, if that is a named tuple. A checkpoint keeps only the fields.
    memory_type: ClassVar[Any] = None

    rate: Rate | None = None
    average: Average | bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        positive = isinstance(self.rate, Real) and 0 < float(self.rate) < math.inf
        if not (positive or self.rate is None or callable(self.rate)):
            raise InputError(f"rate must be a positive number, a schedule or None, not {self.rate!r}")
        if not isinstance(self.average, Average | bool):
            raise InputError(f"average must be True, False or an optim.Average, not {self.average!r}")

    @property
    def averaging(self) -> Average | None:
        return Average() if self.average is True else self.average or None

    @property
    def compares_values(self) -> bool:
        """Whether a step compares values of one function, which fresh noise in each would defeat."""
        return False

    def automatic_rate(self, geometry: Geometry) -> Rate:
        """The rate to use when none is given.

        Parameters
        ----------
        geometry : Geometry
            What is known of the problem, such as its `smoothness` and `dimension`.

        Returns
        -------
        float or schedule
            The rate.
        """
        raise InputError(f"{type(self).__name__} has no automatic rate: give it one with rate=")

    def tuned(self, geometry: Geometry) -> Self:
        """This method with every setting that was left to theory filled in."""
        return self if self.rate is not None else replace(self, rate=self.automatic_rate(geometry))

    def stable_rate(self, smoothness: float) -> float | None:
        """The constant rate above which it diverges on a quadratic with this L, if there is one."""
        return None

    def start(self, w: np.ndarray) -> Memory:
        """The memory before the first step from w."""
        return None

    def advance(
        self, objective: Objective, w: np.ndarray, memory: Memory, rate: float, k: int
    ) -> tuple[np.ndarray, Memory]:
        """The point and the memory after step number k = 1, 2, ..."""
        raise NotImplementedError

    def query_point(self, w: np.ndarray, memory: Memory) -> np.ndarray:
        """Where the next step will take its gradient."""
        return w

    def check_size(self, dimension: int) -> None:
        if dimension > self.max_dimensions:
            raise InputError(
                f"{self.name} keeps a square matrix and takes at most {self.max_dimensions:,} parameters, "
                f"not {dimension:,}; use adagrad or nesterov"
            )


class Rule(Method):
    """A method that treats each coordinate alone, so that one `step` serves kernels and arrays alike.

    A subclass gives `step`, written with operators and the elementary functions of `talweg.optim`. Its annotated
    attributes are its settings, and must be numbers.

    Parameters
    ----------
    rate : float or schedule, optional
        The step size. It is required unless the subclass gives `automatic_rate`.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.

    Attributes
    ----------
    name : str
        What summaries and messages call it.
    slots : int
        How many numbers it remembers for each coordinate. Each starts at zero.
    """

    _formulas = ("step", "stride")
    takes_kinks = True
    batch: ClassVar[int | None] = 1
    #: How many numbers it remembers per coordinate. Each starts at zero.
    slots: ClassVar[int] = 0

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        """Move one coordinate, or an array of them elementwise.

        Parameters
        ----------
        w : float or ndarray
            The coordinate.
        g : float or ndarray
            Its gradient.
        state : tuple
            The `slots` numbers that the last step returned.
        rate : float
            The rate of this step.
        k : float
            The step number, counted from 1.

        Returns
        -------
        w : float or ndarray
            The coordinate after the step.
        state : tuple
            The numbers to remember.
        """
        raise NotImplementedError

    def stride(self, state: State, rate: float, k: float) -> Value:
        """How far a unit of steady gradient moves the coordinate. It sets the L1 penalty's threshold.

        Parameters
        ----------
        state : tuple
            The numbers that this step returned.
        rate : float
            The rate of this step.
        k : float
            The step number, counted from 1.

        Returns
        -------
        float or ndarray
            The effective step size, which by default is `rate`.
        """
        return rate

    def simplest(self) -> "Rule":
        """A rule with the same steps and less state, where the settings allow one."""
        return self

    def tuned(self, geometry: Geometry) -> Self:
        """Also tries a step, since a kernel would report a misshapen one in pages of compiler output."""
        zero = np.float64(0.0)
        need = f"{type(self).__name__}.step must return (w, state), where state is a tuple of slots = {self.slots}"
        try:
            result = self.step(zero, zero + 1, (zero,) * self.slots, 1.0, 1.0)
        except IndexError:
            raise InputError(f"{need} numbers, but it reads more: raise slots") from None
        match result:
            case (_, tuple(state)) if len(state) == self.slots:
                return super().tuned(geometry)
        raise InputError(f"{need} numbers, not {result!r}")

    def start(self, w: np.ndarray) -> State:
        return (np.zeros_like(w),) * self.slots

    def advance(
        self, objective: Objective, w: np.ndarray, memory: State, rate: float, k: int
    ) -> tuple[np.ndarray, State]:
        w, state = self.step(w, objective.gradient(w), memory, rate, k)
        if objective.composite:
            w = objective.prox(w, self.stride(state, rate, k))
        return w, state


def check_fraction(method: Method, *names: str) -> None:
    """Raise an `InputError` unless each of these settings lies in [0, 1)."""
    for name in names:
        check_range(method, name, 0, 1, "[)")
