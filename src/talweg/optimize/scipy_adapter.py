"""Talweg's methods as a `method` for `scipy.optimize.minimize`."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from scipy.optimize import OptimizeResult, OptimizeWarning

from talweg.errors import InputError
from talweg.maths.methods.named import method_named
from talweg.maths.methods.rule import Method
from talweg.optimize.checks import names_quasi_newton
from talweg.optimize.minimization import minimize

#: SciPy's names for options that `minimize` calls something else.
SCIPY_NAMES = {"maxiter": "max_iter", "gtol": "tol"}


def scipy_method(optimizer: str | Method = "auto", **settings: Any) -> Callable[..., OptimizeResult]:
    """Make a `method` for `scipy.optimize.minimize`.

    Parameters
    ----------
    optimizer : str or method, default "auto"
        A name, or an object from `talweg.optim`.
    **settings
        Other keywords of `talweg.minimize`. They may also go in SciPy's `options`, which take precedence.

    Returns
    -------
    callable
        The function to pass as `method`.

    Examples
    --------
    >>> import scipy.optimize
    >>> scipy.optimize.minimize(lambda x: (x[0] - 3) ** 2, [0], method=scipy_method("nesterov")).x.round(5)
    array([3.])
    """
    if not names_quasi_newton(optimizer):
        method_named(optimizer)  # an unknown name fails here, and not inside SciPy
    known = inspect.signature(minimize).parameters.keys()
    if unknown := settings.keys() - known:
        raise InputError(f"minimize has no setting called {', '.join(sorted(unknown))}")

    def method(fun: Any, x0: Any, constraints: Any = (), **options: Any) -> OptimizeResult:
        if constraints:
            raise InputError(
                "SciPy's constraints are not supported: give bounds, or scipy_method(..., domain=) "
                "with a set from talweg.constraints"
            )
        given = {name: each for name, each in options.items() if each is not None and each is not False}
        for scipy_name, name in SCIPY_NAMES.items():
            if scipy_name in given:
                given[name] = given.pop(scipy_name)
        steps = given.get("max_iter")
        if isinstance(steps, float) and steps.is_integer():  # SciPy takes 1e4
            given["max_iter"] = int(steps)
        display, return_all = given.pop("disp", False), given.pop("return_all", False)
        if return_all:
            given["keep_path"] = True
        if ignored := given.keys() - known:
            warnings.warn(f"Unknown solver options: {', '.join(sorted(ignored))}", OptimizeWarning, stacklevel=3)
        chosen = settings | {name: given[name] for name in given.keys() & known}
        chosen.setdefault("optimizer", optimizer)
        result = minimize(fun, x0, **chosen)
        if return_all:
            result.allvecs = list(result.path)
        if display:
            print(result.message)
        return result

    return method
