"""The forms in which SciPy takes second derivatives, each as a function from a point to the Hessian."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import HessianUpdateStrategy
from scipy.sparse.linalg import LinearOperator

from talweg.optimize.function import Function, check_returned

#: SciPy's names for its finite differences.
SCHEMES = ("2-point", "3-point", "cs")
#: Differences of differences magnify rounding twice, so the outer ones are wider: about ε^(1/4) against ε^(1/3).
SECOND_WIDENING = 20.0


def hessian_of(function: Function, hess: Any, hessp: Any) -> Callable[[np.ndarray], np.ndarray] | None:
    """As in SciPy, `hessp` is used only without `hess`."""
    if isinstance(hess, HessianUpdateStrategy):
        return UpdatedHessian(function, hess)
    if isinstance(hess, str):
        return partial(_from_gradients, function)
    if hess is not None:
        return partial(_from_matrix, function, hess)
    return None if hessp is None else partial(_from_products, function, hessp)


def _from_matrix(function: Function, hess: Callable[..., Any], w: np.ndarray) -> np.ndarray:
    matrix = function.call("hess", hess, w)
    if isinstance(matrix, LinearOperator):  # one vector at a time, since a matvec need not take a column
        matrix = np.column_stack([matrix.matvec(unit) for unit in np.eye(matrix.shape[1])])
    return check_returned("hess", matrix.toarray() if hasattr(matrix, "toarray") else matrix, (w.size,) * 2)


def _from_products(function: Function, hessp: Callable[..., Any], w: np.ndarray) -> np.ndarray:
    products = (function.call("hess", hessp, w, unit.reshape(w.shape)) for unit in np.eye(w.size))
    return np.array([check_returned("hessp", each, (w.size,)) for each in products])


def _from_gradients(function: Function, w: np.ndarray) -> np.ndarray:
    """Every scheme gets central differences, which need no complex arithmetic and stay within the bounds."""
    widths = function.widths(w) * (1.0 if function.jac else SECOND_WIDENING)
    rows = np.zeros((w.size, w.size))
    for j, h in enumerate(widths.flat):
        move = np.zeros_like(w)
        move.flat[j] = h
        low, high = function.box.project(w - move), function.box.project(w + move)
        if width := high.flat[j] - low.flat[j]:
            rows[j] = (function.gradient(high) - function.gradient(low)).ravel() / width
    return rows


class UpdatedHessian:
    """A quasi-Newton matrix such as `scipy.optimize.BFGS()`, which learns from each point at which it is asked for."""

    def __init__(self, function: Function, strategy: HessianUpdateStrategy) -> None:
        self.function, self.strategy = function, strategy
        self.last: tuple[np.ndarray, np.ndarray] | None = None

    def __call__(self, w: np.ndarray) -> np.ndarray:
        x, g = w.ravel(), self.function.gradient(w).ravel()
        if self.last is None:
            self.strategy.initialize(w.size, "hess")
        elif (g != self.last[1]).any():
            self.strategy.update(x - self.last[0], g - self.last[1])
        self.last = x, g
        return check_returned("hess", self.strategy.get_matrix(), (w.size,) * 2)
