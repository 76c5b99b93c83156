"""Gradient descent and its two accelerations."""

import math
from dataclasses import field, replace
from typing import NamedTuple, Self

import numpy as np

from talweg.errors import InputError
from talweg.maths.line_search import Armijo, GradientLine, LineSearch
from talweg.maths.methods.rule import DEFAULT_MOMENTUM, Geometry, Method, check_fraction
from talweg.maths.objective import Objective
from talweg.maths.schedules import Rate

#: Backtracking only shortens a step, so each search starts from the last rate times this.
RATE_GROWTH = 2.0
#: The same under Nesterov's momentum with restarts, which a rate that jumps about would keep restarting.
RESTARTED_RATE_GROWTH = 1.2


class LineSearchMethod(Method):
    """A method that can leave its step length to a line `search`, for which `rate` is the first guess."""

    search: LineSearch | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.search is None or isinstance(self.search, LineSearch)):
            raise InputError(f"search must be optim.Armijo(), GoldenSection() or Bisection(), not {self.search!r}")
        if self.search and callable(self.rate):
            raise InputError("a schedule and a line search would both set the step: give one of them")

    @property
    def compares_values(self) -> bool:
        return self.search is not None

    def tuned(self, geometry: Geometry) -> Self:
        tuned = super().tuned(geometry)
        backtracks = self.rate is None and self.search is None and not (geometry.bounded or geometry.noisy)
        return replace(tuned, search=Armijo()) if backtracks else tuned

    def descend(self, objective: Objective, w: np.ndarray, rate: float) -> tuple[np.ndarray, float]:
        """A gradient step from w, and the rate that it took."""
        line = GradientLine(objective, w)
        taken = self.search(line, rate) if self.search else rate
        return line.point(taken), taken


class GradientDescent(LineSearchMethod):
    """w ← w − ηg.

    A penalty or a constraint makes this the proximal or projected gradient method.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is 1/L, or 2/(L + m) when m is known too. Where no L is known, Armijo's search finds it.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.
    search : Armijo, GoldenSection or Bisection, optional
        A line search that sets η in each step, with `rate` as its first guess.

    Examples
    --------
    >>> from talweg import minimize
    >>> minimize(lambda w: w @ w / 2, [8.0], jac=lambda w: w, optimizer=GradientDescent(0.5), max_iter=3).x
    array([1.])

    References
    ----------
    Cauchy (1847), Méthode générale pour la résolution des systèmes d'équations simultanées.
    """

    name = "gradient-descent"

    def advance(
        self, objective: Objective, w: np.ndarray, memory: float | None, rate: float, k: int
    ) -> tuple[np.ndarray, float | None]:
        moved, taken = self.descend(objective, w, memory or rate)
        if not self.search:
            return moved, None
        return moved, RATE_GROWTH * taken if taken else memory

    def automatic_rate(self, geometry: Geometry) -> Rate:
        m = geometry.useful_convexity(1)
        steady = m and geometry.bounded and not geometry.noisy
        return 2 / (geometry.smoothness + m) if steady else geometry.safe_rate

    def stable_rate(self, smoothness: float) -> float:
        return 2 / smoothness


class HeavyBall(Method):
    """w ← w − ηg + β(w − w_prev).

    g is taken at w, before the momentum step. The defaults for a known L and m are the best for a quadratic, and can
    cycle on anything else.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is 4/(√L + √m)², or 1/L without m.
    momentum : float, optional
        β, in [0, 1). By default it is ((√κ − 1)/(√κ + 1))², or 0.9 without m.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.

    Examples
    --------
    >>> from talweg import minimize
    >>> minimize(lambda w: w @ w / 2, [8.0], jac=lambda w: w, optimizer=HeavyBall(0.5, 0.25), max_iter=2).x
    array([1.])

    References
    ----------
    Polyak (1964), Some methods of speeding up the convergence of iteration methods.
    """

    name = "heavy-ball"
    momentum: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.momentum is not None:
            check_fraction(self, "momentum")

    def start(self, w: np.ndarray) -> np.ndarray:
        return w

    def advance(
        self, objective: Objective, w: np.ndarray, memory: np.ndarray, rate: float, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return objective.prox(w - rate * objective.gradient(w) + self.momentum * (w - memory), rate), w

    def polyak_convexity(self, geometry: Geometry) -> float:
        """m where Polyak's tuning applies, and otherwise zero."""
        applies = geometry.bounded and not geometry.noisy and (geometry.stated or geometry.quadratic)
        return geometry.useful_convexity(0.5) if applies and self.momentum is None else 0.0

    def automatic_rate(self, geometry: Geometry) -> Rate:
        if m := self.polyak_convexity(geometry):
            return 4 / (math.sqrt(geometry.smoothness) + math.sqrt(m)) ** 2
        momentum = DEFAULT_MOMENTUM if self.momentum is None else self.momentum
        return geometry.safe_rate * (1 - momentum if geometry.noisy else 1)

    def tuned(self, geometry: Geometry) -> Self:
        tuned = super().tuned(geometry)
        if self.momentum is not None:
            return tuned
        m = self.polyak_convexity(geometry)
        if m and isinstance(tuned.rate, float) and tuned.rate * m <= 1:
            return replace(tuned, momentum=(1 - math.sqrt(tuned.rate * m)) ** 2)  # critical damping at m
        return replace(tuned, momentum=DEFAULT_MOMENTUM)

    def stable_rate(self, smoothness: float) -> float:
        return 2 * (1 + (self.momentum or 0)) / smoothness


class Lookahead(NamedTuple):
    """The memory of Nesterov's method."""

    #: Where the next gradient is taken.
    point: np.ndarray
    #: λ
    weight: float = 1.0
    #: The first guess of the next line search.
    rate: float | None = None


class Nesterov(LineSearchMethod):
    """y⁺ = w − ηg; w ← (1 − γ)y⁺ + γy, where γ = (1 − λ)/λ⁺, λ⁺ = (1 + √(1 + 4λ²))/2 and λ starts at 1.

    The result is y, and g is taken at w, after the momentum step. A penalty or a constraint makes this FISTA.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is 1/L, or is found by backtracking where no L is known.
    momentum : float, optional
        A constant in [0, 1) to replace −γ. When m is known it defaults to (√κ − 1)/(√κ + 1).
    restart : bool, default False
        Whether to drop the momentum whenever it leads uphill. This also lets a backtracked rate grow again, and keeps w
        within the constraints.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.
    search : Armijo, optional
        A backtracking search that sets η in each step, with `rate` as its first guess.

    Examples
    --------
    >>> from talweg import minimize
    >>> minimize(lambda w: w @ w / 2, [8.0], jac=lambda w: w, optimizer=Nesterov(0.5), max_iter=3).x.round(4)
    array([0.7182])

    References
    ----------
    Nesterov (1983), A method of solving a convex programming problem with convergence rate O(1/k²);
    Beck and Teboulle (2009) for FISTA; O'Donoghue and Candès (2015) for the restart.
    """

    name = "nesterov"
    memory_type = Lookahead
    momentum: float | None = None
    restart: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.momentum is not None:
            check_fraction(self, "momentum")
        if self.search and self.search.exact:
            raise InputError("nesterov's momentum is unstable at the steps of an exact search: use Armijo()")

    def start(self, w: np.ndarray) -> Lookahead:
        return Lookahead(w)

    def advance(
        self, objective: Objective, w: np.ndarray, memory: Lookahead, rate: float, k: int
    ) -> tuple[np.ndarray, Lookahead]:
        y, taken = self.descend(objective, memory.point, memory.rate or rate)
        guess = None
        if self.search:
            if not taken:  # no step from the lookahead point leads downhill, so drop the momentum
                return w, Lookahead(w, rate=memory.rate)
            guess = RESTARTED_RATE_GROWTH * taken if self.restart else taken
        if self.restart and np.vdot(memory.point - y, y - w) > 0:
            return y, Lookahead(y, rate=guess)
        weight = (1 + math.sqrt(1 + 4 * memory.weight**2)) / 2
        momentum = (memory.weight - 1) / weight if self.momentum is None else self.momentum
        point = y + momentum * (y - w) if momentum else y
        return y, Lookahead(objective.project(point) if self.restart else point, weight, guess)

    def query_point(self, w: np.ndarray, memory: Lookahead) -> np.ndarray:
        return memory.point

    def automatic_rate(self, geometry: Geometry) -> Rate:
        if geometry.noisy:
            return geometry.safe_rate * (1 - (self.momentum or DEFAULT_MOMENTUM))
        return geometry.safe_rate

    def tuned(self, geometry: Geometry) -> Self:
        tuned = super().tuned(geometry)
        if self.momentum is not None or self.restart or tuned.search:
            return tuned
        if geometry.noisy and self.rate is None:  # a momentum that tends to 1 would pile the noise up
            return replace(tuned, momentum=DEFAULT_MOMENTUM)
        m = geometry.useful_convexity(0.5)
        if m and isinstance(tuned.rate, float) and tuned.rate * m <= 1:
            root = math.sqrt(tuned.rate * m)
            return replace(tuned, momentum=(1 - root) / (1 + root))
        return tuned

    def stable_rate(self, smoothness: float) -> float:
        momentum = 1.0 if self.momentum is None else self.momentum
        return 2 * (1 + momentum) / (1 + 2 * momentum) / smoothness
