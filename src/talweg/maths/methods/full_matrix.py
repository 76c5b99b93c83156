"""Methods that precondition the gradient with a square matrix."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from talweg.inputs import check_range
from talweg.maths.elementary import EPSILON
from talweg.maths.line_search import Armijo, SearchLine
from talweg.maths.methods.full_gradient import LineSearchMethod
from talweg.maths.methods.metric import Metric
from talweg.maths.methods.rule import LARGE_BATCH, Geometry, Method, State, check_fraction
from talweg.maths.objective import Objective
from talweg.maths.schedules import Power, Rate

#: Armijo's c for Newton's method. It is far below 1/2, so that the full step passes near the minimum.
NEWTON_DECREASE = 1e-4
#: Under noise the natural gradient's rate holds for this many time constants of its momentum, and then falls.
HELD_TIME_CONSTANTS = 10


class Newton(LineSearchMethod):
    """w ← w − tH⁻¹g.

    H is the Hessian, with each negative eigenvalue replaced by its absolute value so that the step leads downhill. A
    penalty or a constraint makes this the proximal Newton method. It takes at most 5,000 parameters.

    Parameters
    ----------
    rate : float or schedule, optional
        t. By default Armijo's search finds it, starting from 1.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.
    search : Armijo, GoldenSection or Bisection, optional
        A line search that sets t in each step, with `rate` as its first guess.

    Examples
    --------
    >>> from talweg import minimize
    >>> minimize(lambda w: 2 * w @ w, [8.0], jac=lambda w: 4 * w, hess=lambda w: 4, optimizer=Newton()).nit
    1

    References
    ----------
    Nocedal and Wright (2006), Numerical optimization, section 3.4.
    """

    name = "newton"
    needs = "hessian"
    max_dimensions = 5000  # the Hessian then takes 200 MB

    def advance(
        self, objective: Objective, w: np.ndarray, memory: None, rate: float, k: int
    ) -> tuple[np.ndarray, None]:
        end = Metric.from_symmetric(objective.hessian(w)).step(objective, w, objective.gradient(w), 1.0)
        if not np.isfinite(end).all():
            return end, None
        line = SearchLine(objective, w, end)
        return line.point(self.search(line, rate) if self.search else rate), None

    def automatic_rate(self, geometry: Geometry) -> Rate:
        return Power(1.0, 1.0) if geometry.noisy else 1.0

    def tuned(self, geometry: Geometry) -> Self:
        if self.rate is None and not geometry.noisy:
            return replace(self, rate=1.0, search=self.search or Armijo(decrease=NEWTON_DECREASE))
        return super().tuned(geometry)


class NaturalGradient(Method):
    """m ← β₁m + (1 − β₁)g; F ← β₂F + (1 − β₂)E[ssᵀ]; w ← w − η(F̂ + δI)⁻¹m̂.

    s is the score, the gradient of the log-likelihood, and the expectation draws targets from the model. The hats
    correct the bias of the zero start, as in Adam. `minimize` reads E[ssᵀ] from `hess`. It takes at most 1,000
    parameters.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is 1 − β₁, and under noise it falls as 1/k.
    momentum : float, default 0.9
        β₁, in [0, 1).
    memory : float, optional
        β₂, in [0, 1). By default it equals β₁.
    damping : float, default 1e-8
        δ, which keeps the matrix invertible.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.

    Examples
    --------
    >>> from talweg import minimize
    >>> method = NaturalGradient(momentum=0, damping=0)
    >>> minimize(lambda w: 2 * w @ w, [8.0], jac=lambda w: 4 * w, hess=lambda w: 4, optimizer=method).nit
    1

    References
    ----------
    Amari (1998), Natural gradient works efficiently in learning.
    """

    name = "natural-gradient"
    needs = "fisher"
    batch = LARGE_BATCH
    max_dimensions = 1000  # it factorises a matrix for every batch
    momentum: float = 0.9
    memory: float | None = None
    damping: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "momentum")
        if self.memory is not None:
            check_fraction(self, "memory")
        check_range(self, "damping", 0, ends="[)")

    def start(self, w: np.ndarray) -> State:
        return np.zeros_like(w), np.zeros((w.size, w.size))

    def advance(
        self, objective: Objective, w: np.ndarray, memory: State, rate: float, k: int
    ) -> tuple[np.ndarray, State]:
        beta1 = self.momentum
        beta2 = self.momentum if self.memory is None else self.memory
        mean = beta1 * memory[0] + (1 - beta1) * objective.gradient(w)
        fisher = beta2 * memory[1] + (1 - beta2) * objective.fisher(w)
        metric = Metric.from_symmetric(fisher / (1 - beta2**k) + self.damping * np.eye(w.size))
        return metric.step(objective, w, mean / (1 - beta1**k), rate), (mean, fisher)

    def automatic_rate(self, geometry: Geometry) -> Rate:
        first = 1.0 - self.momentum
        return Power(first, 1.0, max(geometry.epoch, HELD_TIME_CONSTANTS / first)) if geometry.noisy else first


class FullAdaGrad(Method):
    """G ← G + ggᵀ; w ← Π(w − η(√G + εI)⁻¹g).

    Π projects in the norm of √G + εI. Each step factorises G, so it takes at most 1,000 parameters.

    Parameters
    ----------
    rate : float or schedule, optional
        η. By default it is D/√2, for a distance D to the optimum.
    epsilon : float, default 1e-10
        ε, which keeps the denominator above zero.
    average : bool or Average, default False
        Whether the result is a mean of the iterates, and with what weights.

    Examples
    --------
    >>> from talweg import minimize
    >>> minimize(lambda w: w @ w / 2, [3.0, 4.0], jac=lambda w: w, optimizer=FullAdaGrad(1.0), max_iter=1).x
    array([2.4, 3.2])

    References
    ----------
    Duchi, Hazan and Singer (2011), Adaptive subgradient methods.
    """

    name = "full-adagrad"
    takes_kinks = True
    batch = LARGE_BATCH
    max_dimensions = 1000  # it factorises a matrix for every batch
    epsilon: float = 1e-10

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "epsilon", 0, ends="[)")

    def start(self, w: np.ndarray) -> np.ndarray:
        return np.zeros((w.size, w.size))

    def advance(
        self, objective: Objective, w: np.ndarray, memory: np.ndarray, rate: float, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        g = objective.gradient(w)
        outer = memory + np.outer(g, g)
        if not np.isfinite(outer).all():
            return np.full_like(w, np.nan), outer
        values, vectors = np.linalg.eigh(outer)
        # Along a direction that G has never seen, g is only rounding, which must not be divided by zero.
        floor = w.size * EPSILON * values.max() or 1.0
        g = (vectors @ np.where(values > floor, g.ravel() @ vectors, 0.0)).reshape(w.shape)
        metric = Metric(np.sqrt(np.maximum(values, floor)) + self.epsilon, vectors, np.ones(w.size))
        return metric.step(objective, w, g, rate), outer

    def automatic_rate(self, geometry: Geometry) -> Rate:
        return geometry.distance / math.sqrt(2)
