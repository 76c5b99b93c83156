"""Checks on the arguments of `minimize` and `find_root`."""

import contextlib
import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.optimize import Bounds, HessianUpdateStrategy

from talweg.errors import InputError
from talweg.maths.constraints import Box, Constraint
from talweg.maths.methods.rule import Method
from talweg.optimize.function import Function
from talweg.optimize.hessians import SCHEMES


def check_start(x0: Any) -> np.ndarray:
    """x0 as a new array of finite floats, with at least one dimension."""
    try:
        start = np.array(x0, ndmin=1).astype(np.float64, casting="same_kind", order="C")
    except (TypeError, ValueError):
        raise InputError(f"x0 must be an array of real numbers, not {x0!r}") from None
    if not start.size:
        raise InputError("x0 is empty")
    if not np.isfinite(start).all():
        raise InputError(f"x0 holds NaN or infinity at index {np.argwhere(~np.isfinite(start))[0].tolist()}")
    return start


def check_callables(fun: Any, jac: Any, hess: Any, hessp: Any, callback: Any) -> None:
    if not callable(fun):
        raise InputError(f"fun must be a function, not {fun!r}")
    for name, given in (("hessp", hessp), ("callback", callback)):
        if not (given is None or callable(given)):
            raise InputError(f"{name} must be a function, not {given!r}")
    if not (jac is None or isinstance(jac, bool) or callable(jac) or _is_scheme(jac)):
        raise InputError(f"jac must be a function, True, None or one of {SCHEMES}, not {jac!r}")
    if not (hess is None or callable(hess) or isinstance(hess, HessianUpdateStrategy) or _is_scheme(hess)):
        raise InputError(f"hess must be a function, a HessianUpdateStrategy or one of {SCHEMES}, not {hess!r}")


def _is_scheme(given: Any) -> bool:
    return isinstance(given, str) and given in SCHEMES


def check_curvatures(smoothness: Any, strong_convexity: Any) -> None:
    if not (smoothness is None or (isinstance(smoothness, Real) and 0 < float(smoothness) < math.inf)):
        raise InputError(f"smoothness must be a positive number, not {smoothness!r}")
    check_not_negative("strong_convexity", strong_convexity or 0)
    if smoothness and strong_convexity and strong_convexity > smoothness:
        raise InputError(f"strong_convexity, {strong_convexity}, cannot exceed smoothness, {smoothness}")


def check_not_negative(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise InputError(f"{name} must be a finite number, zero or more, not {value!r}")


def check_max_iter(max_iter: Any) -> None:
    if not (isinstance(max_iter, Integral) and int(max_iter) >= 0):
        raise InputError(f"max_iter must be a whole number, zero or more, not {max_iter!r}")


def check_domain(bounds: Any, domain: Any, shape: tuple[int, ...]) -> Constraint | None:
    """The one set that `bounds` or `domain` gives for points of this shape, or None."""
    if bounds is not None:
        if domain is not None:
            raise InputError("give bounds or a domain, not both")
        domain = _as_box(bounds, shape)
    if domain is None:
        return None
    if not isinstance(domain, Constraint):
        raise InputError(f"domain must be a set from talweg.constraints, not {domain!r}")
    with contextlib.suppress(ValueError):
        if domain.project(np.zeros(shape)).shape == shape:
            return domain
    raise InputError(f"the bounds or domain do not fit the shape of x0, {shape}")


def _as_box(bounds: Any, shape: tuple[int, ...]) -> Box:
    if isinstance(bounds, Bounds):
        flat = np.shape(bounds.lb) == (math.prod(shape),)
        return Box(*(np.reshape(end, shape) if flat else end for end in np.broadcast_arrays(bounds.lb, bounds.ub)))
    try:
        pairs = [(_bound(low, -math.inf), _bound(high, math.inf)) for low, high in bounds]
        each_shape = shape if len(pairs) > 1 else (1,)  # as in SciPy, a single pair bounds every variable
        lows, highs = np.array(pairs, dtype=np.float64).T.reshape(2, *each_shape)
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must be a (low, high) pair for each of the {math.prod(shape)} variables, "
            "or a scipy.optimize.Bounds"
        ) from None
    return Box(lows, highs)


def _bound(given: Any, missing: float) -> float:
    """SciPy takes an array of one number too."""
    return missing if given is None else np.asarray(given).item()


def names_quasi_newton(optimizer: Any) -> bool:
    return isinstance(optimizer, str) and optimizer.lower() == "lbfgs"


def check_quasi_newton(function: Function) -> None:
    if function.noisy:
        raise InputError("lbfgs needs exact values and gradients, which noisy=True rules out: use averaged-sgd")
    if not function.in_box:
        raise InputError("lbfgs takes bounds, but no other domain: use nesterov")


def check_method(method: Method, function: Function) -> None:
    """Raise an `InputError` if the method asks for more than the function can give."""
    if method.needs == "rows":
        raise InputError(
            f"{method.name} needs the separate rows of a data set: use it in LinearClassifier, "
            "LinearRegressor or talweg.fit, or choose sgd here"
        )
    if method.needs != "gradient" and function.hess is None:
        matrix = "Hessian" if method.needs == "hessian" else "Fisher matrix"
        raise InputError(f"{method.name} needs the {matrix}: pass it as hess=, or choose nesterov")
    if function.noisy and method.compares_values:
        raise InputError(
            f"{method.name} would choose its step by comparing values, which noisy=True rules out: "
            "use sgd or averaged-sgd, and no line search"
        )
