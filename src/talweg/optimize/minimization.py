"""`minimize`: any method on a caller's own function, with SciPy's conventions."""

import contextlib
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import HessianUpdateStrategy, OptimizeResult

from talweg.inputs import generator
from talweg.maths.constraints import Constraint
from talweg.maths.line_search import ROUNDING
from talweg.maths.methods.named import method_named
from talweg.maths.methods.rule import Method
from talweg.optimize import checks
from talweg.optimize.driver import Driver, automatic_method
from talweg.optimize.function import Function
from talweg.optimize.guarantees import proved_gap, refutes_strong_convexity, theorem_bounds
from talweg.optimize.hessians import hessian_of
from talweg.optimize.probe import probe_geometry
from talweg.optimize.quasi_newton_driver import QuasiNewtonDriver
from talweg.optimize.termination import FINAL_DRAWS, MIN_DRAWS, Status, noisy_termination


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    jac: Callable[..., Any] | bool | str | None = None,
    hess: Callable[..., Any] | str | HessianUpdateStrategy | None = None,
    hessp: Callable[..., Any] | None = None,
    optimizer: str | Method = "auto",
    bounds: Any = None,
    domain: Constraint | None = None,
    smoothness: float | None = None,
    strong_convexity: float | None = None,
    noisy: bool = False,
    keep_path: bool = False,
    max_iter: int = 10_000,
    tol: float = 1e-6,
    callback: Callable[..., Any] | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> OptimizeResult:
    """Minimise a function of an array, with any method that does not need the rows of a data set.

    Parameters
    ----------
    fun : callable
        `fun(x, *args)` returns one real number.
    x0 : array_like
        The starting point, of any shape.
    args : tuple, optional
        Further arguments for `fun`, `jac`, `hess` and `hessp`.
    jac : callable, bool or str, optional
        The gradient, or True if `fun` returns the value and the gradient. By default it comes from central differences,
        or from SPSA if `noisy`. "2-point" and "3-point" mean the same, and "cs" takes complex steps.
    hess : callable, str or HessianUpdateStrategy, optional
        The Hessian for Newton's method, or the Fisher matrix for the natural gradient, as an array, a sparse matrix or
        a LinearOperator. "2-point", "3-point" and "cs" take differences of the gradient.
    hessp : callable, optional
        `hessp(x, p, *args)` is the Hessian times p. It is used only without `hess`.
    optimizer : str or method, default "auto"
        A name, or an object from `talweg.optim`. "auto" is "lbfgs", a quasi-Newton method that takes bounds and needs
        no step size. It is averaged SGD instead if `noisy`, Newton's method given `hess`, and Nesterov's method with
        restarts given `smoothness` or a `domain` that is not a box.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
        Bounds on each variable, with None for no bound.
    domain : Constraint, optional
        A set from `talweg.constraints`, in place of `bounds`.
    smoothness : float, optional
        L, the Lipschitz constant of the gradient, from which the methods take their rates.
    strong_convexity : float, optional
        m, a lower bound on the curvature. It sets rates and momentum, and proves `gap`.
    noisy : bool, default False
        Whether two calls at one point can differ.
    keep_path : bool, default False
        Whether to return every iterate.
    max_iter : int, default 10000
        The most steps to take.
    tol : float, default 1e-6
        The run succeeds when each coordinate is within this fraction of its distance covered from a minimum. While it
        can, it also goes on until the norm of the projected gradient is within this.
    callback : callable, optional
        Called after each step, as in SciPy. It may raise StopIteration to end the run.
    random_state : int, Generator or None, default 0
        The seed for SPSA and for estimating L.

    Returns
    -------
    scipy.optimize.OptimizeResult
        Beside SciPy's fields it has `method`, and `gap`, a bound on fun(x) − min fun that is finite given m and an
        exact `jac`. With `keep_path` it has the iterates in `path` and their values in `fun_path`. Given L too,
        `bound_path` holds the bound on those values from the method's theorem, if it has one.

    Examples
    --------
    >>> result = minimize(lambda x: (x[0] - 3) ** 2 + (x[1] + 1) ** 2, [0, 0], bounds=[(0, 2), (-5, 5)])
    >>> result.success, result.x.round(5)
    (True, array([ 2., -1.]))
    """
    start = checks.check_start(x0)
    checks.check_callables(fun, jac, hess, hessp, callback)
    checks.check_curvatures(smoothness, strong_convexity)
    checks.check_not_negative("tol", tol)
    checks.check_max_iter(max_iter)
    function = Function(
        fun,
        args if isinstance(args, tuple) else (args,),
        jac=jac,
        domain=checks.check_domain(bounds, domain, start.shape),
        noisy=noisy,
        random_state=generator(random_state),
    )
    function.hess = hessian_of(function, hess, hessp)
    method = None
    if checks.names_quasi_newton(optimizer):
        checks.check_quasi_newton(function)
    elif method := method_named(optimizer) or automatic_method(function, start.size, not callable(hess), smoothness):
        checks.check_method(method, function)

    path: list[np.ndarray] = []
    values: list[float] = []
    report = _scipy_callback(callback, function)

    def record(w: np.ndarray) -> None:
        if keep_path:
            path.append(w)
            values.append(function.value(w))

    def observe(w: np.ndarray) -> None:
        record(w)
        if report:
            report(w)

    with np.errstate(all="ignore"):  # trial points may overflow, and the loop looks for that itself
        x = start = function.project(start)
        function.shrink_units(start)
        record(start)
        if function.defined(start):
            driver: Driver | QuasiNewtonDriver
            if method:
                geometry = probe_geometry(function, method, start, smoothness, strong_convexity, max_iter)
                driver = Driver(function, method, start, geometry, tol)
            else:
                driver = QuasiNewtonDriver(function, start, tol)
            status, message = driver.run(max_iter, observe if keep_path or report else None)
            x, steps = driver.point, driver.steps
        else:
            status, message = Status.UNDEFINED, "The function or its gradient is NaN or infinite at x0."
            steps = 0
        gradient, error = function.sample(x, FINAL_DRAWS if status == Status.MAX_ITER else MIN_DRAWS)
        if noisy and status == Status.MAX_ITER:
            status, message = noisy_termination(function, start, x, gradient, error, tol, steps)
        gap = proved_gap(function, x, strong_convexity)
        moved_with_gap = steps and gap < math.inf
        if strong_convexity and moved_with_gap and refutes_strong_convexity(function, x, start, strong_convexity):
            gap = math.inf
            message += f" No gap is proved: the values at x0 and x rule out strong_convexity = {strong_convexity:g}."
        elif status == Status.CONVERGED and gap == math.inf:
            message += " This is a local test, not a proof: a finite gap needs strong_convexity and an exact jac."
        result = OptimizeResult(
            x=x.copy(),
            fun=function.value(x),
            jac=gradient,
            gap=gap,
            success=status == Status.CONVERGED,
            status=int(status),
            message=message,
            method=method.name if method else QuasiNewtonDriver.name,
            nit=steps,
        )
    result.update(nfev=function.calls["fun"], njev=function.calls["jac"], nhev=function.calls["hess"])
    if noisy:
        result.jac_error = error
    if keep_path:
        result.update(path=np.array(path), fun_path=np.array(values))
        ran = steps and status not in (Status.DIVERGED, Status.UNDEFINED)
        if smoothness and ran and not noisy and isinstance(driver, Driver):
            bound = theorem_bounds(
                driver.stepper.method,
                steps=len(values) - 1,
                L=smoothness,
                m=strong_convexity or 0.0,
                travelled=float(np.linalg.norm(x - start)),
                gap=gap,
                constrained=function.domain is not None,
            )
            # A run that breaks the bound shows that the function is not convex, or that L or m is wrong.
            if bound is not None and (result.fun_path - result.fun <= bound + ROUNDING * abs(values[0])).all():
                result.bound_path = bound
    return result


def _scipy_callback(callback: Callable[..., Any] | None, function: Function) -> Callable[[np.ndarray], Any] | None:
    """SciPy's three kinds of callback are told apart by their parameters."""
    if callback is None:
        return None
    steps = itertools.count(1)

    def state(w: np.ndarray) -> OptimizeResult:
        return OptimizeResult(x=w.copy(), fun=function.value(w), nit=next(steps))

    def with_state(w: np.ndarray) -> None:  # the kind that trust-constr takes
        if callback(w.copy(), state(w)):
            raise StopIteration

    with contextlib.suppress(ValueError):  # some built-in functions have no signature
        parameters = inspect.signature(callback).parameters
        if list(parameters) == ["intermediate_result"]:
            return lambda w: callback(intermediate_result=state(w))
        positional = [each for each in parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        if sum(each.default is each.empty for each in positional) == 2:
            return with_state
    return lambda w: callback(w.copy())
