"""The front end for any function: `minimize`, `scipy_method` and `find_root`."""

import contextlib
import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning

from talweg.errors import InputError
from talweg.inputs import generator
from talweg.maths.averaging import Average
from talweg.maths.constraints import Box, Constraint
from talweg.maths.methods.named import method_named
from talweg.maths.methods.rule import Method
from talweg.maths.methods.sgd import AveragedSGD
from talweg.maths.schedules import Rate
from talweg.optimize import driver
from talweg.optimize.endings import FINAL_DRAWS, Status, judge_noisy, judge_root
from talweg.optimize.function import Function
from talweg.optimize.guarantees import promise, proved_gap, refutes
from talweg.optimize.probe import probe_geometry


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    jac: Callable[..., Any] | bool | None = None,
    hess: Callable[..., Any] | None = None,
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
    """Minimise `fun(x, *args)` from `x0`, an array of any shape.

    `jac`, `hess`, `bounds` and `callback` are as in SciPy. Without `jac` the gradient comes from central
    differences, or from SPSA if `noisy`. `domain` is a set from `talweg.constraints`. `smoothness` and
    `strong_convexity` are L and m, from which the methods take their rates.

    `success` means that the norm of the projected gradient is within `tol`. Beside SciPy's fields the result
    has `method`, and `gap`, a bound on fun(x) − min fun that is finite given m and an exact `jac`. With
    `keep_path` it has every iterate in `path`, and their values in `fun_path`. Given L too, it has in
    `bound_path` what the method's theorem promises of those values, if it has a theorem.

    >>> result = minimize(lambda x: (x[0] - 3) ** 2 + (x[1] + 1) ** 2, [0, 0], bounds=[(0, 2), (-5, 5)])
    >>> result.success, result.x.round(5)
    (True, array([ 2., -1.]))
    """
    start = _start(x0)
    for name, given in (("fun", fun), ("hess", hess), ("callback", callback)):
        if not callable(given) and (given is not None or name == "fun"):
            raise InputError(f"{name} must be a function, not {given!r}")
    if not (jac is None or isinstance(jac, bool) or callable(jac)):
        raise InputError(f"jac must be a function, True, or None for differences, not {jac!r}")
    _check_numbers(smoothness, strong_convexity, max_iter, tol)
    args = args if isinstance(args, tuple) else (args,)
    function = Function(fun, args, jac, hess, _domain(bounds, domain, start.shape), noisy, generator(random_state))
    method = method_named(optimizer) or driver.choose(function, start.size)
    driver.check_pairing(method, function)

    path: list[np.ndarray] = []
    values: list[float] = []
    report = _reporter(callback, function)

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
        record(start)
        status, message, steps = Status.UNDEFINED, "The function or its gradient is NaN or infinite at x0.", 0
        if function.defined(start):
            geometry = probe_geometry(function, method, start, smoothness, strong_convexity, max_iter)
            run = driver.Run(function, method, start, geometry, tol)
            status, message = run(max_iter, observe if keep_path or report else None)
            x, steps = run.stepper.point, run.stepper.steps
        gradient, error = function.sample(x, FINAL_DRAWS if status == Status.MAX_ITER else 2)
        if noisy and status == Status.MAX_ITER:
            status, message = judge_noisy(function.steepness(x, gradient), error, tol, steps)
        gap = proved_gap(function, x, strong_convexity)
        if strong_convexity and gap < math.inf and steps and refutes(function, x, start, strong_convexity):
            gap = math.inf
            message += f" No gap is proved: the values at x0 and x rule out strong_convexity = {strong_convexity:g}."
        result = OptimizeResult(
            x=x.copy(),
            fun=function.value(x),
            jac=gradient,
            gap=gap,
            success=status == Status.CONVERGED,
            status=int(status),
            message=message,
            method=method.name,
            nit=steps,
        )
    result.update(nfev=function.calls["fun"], njev=function.calls["jac"], nhev=function.calls["hess"])
    if noisy:
        result.jac_error = error
    if keep_path:
        result.update(path=np.array(path), fun_path=np.array(values))
        if smoothness and steps and not noisy and status not in (Status.DIVERGED, Status.UNDEFINED):
            known = smoothness, strong_convexity or 0.0, float(np.linalg.norm(x - start)), gap
            promised = promise(run.stepper.method, len(values) - 1, *known, function.domain is not None)
            # A run that breaks the promise shows that the function is not convex, or that L or m is wrong.
            if promised is not None and (result.fun_path - result.fun <= promised + 1e-12 * abs(values[0])).all():
                result.bound_path = promised
    return result


def scipy_method(optimizer: str | Method = "auto", **settings: Any) -> Callable[..., OptimizeResult]:
    """A `method` for `scipy.optimize.minimize`. Other keywords of `minimize` go here or in SciPy's `options`.

    >>> import scipy.optimize
    >>> scipy.optimize.minimize(lambda x: (x[0] - 3) ** 2, [0], method=scipy_method("nesterov")).x.round(5)
    array([3.])
    """
    method_named(optimizer)
    known = inspect.signature(minimize).parameters.keys()
    if unknown := settings.keys() - known:
        raise InputError(f"minimize has no setting called {', '.join(sorted(unknown))}")
    spellings = {"maxiter": "max_iter", "gtol": "tol"}

    def method(fun: Any, x0: Any, constraints: Any = (), **options: Any) -> OptimizeResult:
        if constraints:
            raise InputError(
                "SciPy's constraints are not supported: give bounds, or scipy_method(..., domain=) "
                "with a set from talweg.constraints"
            )
        given = {name: each for name, each in options.items() if each is not None and each is not False}
        given |= {ours: given.pop(theirs) for theirs, ours in spellings.items() if theirs in given}
        if isinstance(steps := given.get("max_iter"), float) and steps.is_integer():  # SciPy takes 1e4
            given["max_iter"] = int(steps)
        display = given.pop("disp", False)
        if ignored := given.keys() - known:
            warnings.warn(f"Unknown solver options: {', '.join(sorted(ignored))}", OptimizeWarning, stacklevel=3)
        chosen: dict[str, Any] = {"optimizer": optimizer} | settings
        result = minimize(fun, x0, **chosen | {name: given[name] for name in given.keys() & known})
        if display:
            print(result.message)
        return result

    return method


def find_root(
    noisy: Callable[[Any], Any],
    x0: Any,
    level: Any = 0.0,
    *,
    rate: Rate | None = None,
    average: Average | bool | None = None,
    max_iter: int = 10_000,
    keep_path: bool = False,
) -> OptimizeResult:
    """Find the x at which the mean of `noisy(x)`, which must increase with x, equals `level`.

    This is Robbins and Monro's x ← x + ηₖ(level − noisy(x)). With no `rate`, ηₖ falls as 1/k^0.6 from the
    inverse of a slope that is measured at x0 and again a tenth of the way in, and the iterates are averaged.
    With a `rate` they are averaged on request.

    `fun` is the mean of noisy(x) − level over more calls: a tenth of `max_iter`, and at least 100. `success`
    means that it is within four standard errors of zero and clearly has each sign to one side of x, or that it
    changes sign within a millionth of max(|x|, 1).

    >>> random = np.random.default_rng(0)
    >>> round(find_root(lambda x: x**3 + random.normal(), 1.0, level=8.0).x, 2)
    2.0
    """
    if not callable(noisy):
        raise InputError(f"noisy must be a function, not {noisy!r}")
    start, scalar = _start(x0), np.ndim(x0) == 0
    _check_numbers(None, None, max_iter, 0.0)
    try:
        target = np.broadcast_to(np.asarray_chkfinite(level, dtype=np.float64), start.shape)
    except (TypeError, ValueError):
        raise InputError(f"level must be a finite number, or one for each in x0, not {level!r}") from None

    def excess(x: np.ndarray) -> np.ndarray:
        return Function.numbers("noisy", noisy(x[0] if scalar else x), x.shape) - target

    method = AveragedSGD(rate)
    if average is not None or rate is not None:
        method = replace(method, average=average or False)

    def search(x: np.ndarray, steps: int) -> OptimizeResult:
        settings: dict[str, Any] = {"noisy": True, "max_iter": steps, "keep_path": keep_path}
        return minimize(lambda x: 0.0, x, jac=excess, optimizer=method, **settings)

    # The slope at x0 may be nothing like the slope at the root, so it is measured again on the way.
    runs = [search(start, max_iter // 10 if rate is None else max_iter)]
    if rate is None and runs[0].status <= Status.MAX_ITER:
        runs.append(search(runs[0].x, max_iter - runs[0].nit))
    run, steps = runs[-1], sum(each.nit for each in runs)
    status, message = Status(run.status), run.message
    fresh, miss = Function(lambda x: 0.0, jac=excess, noisy=True), run.jac
    if status in (Status.CONVERGED, Status.MAX_ITER):
        with np.errstate(all="ignore"):
            miss, error = fresh.sample(run.x, max(FINAL_DRAWS, max_iter // 10))
            status, message = judge_root(fresh, run.x, miss, error, steps)
    elif status == Status.DIVERGED:
        message = "The iterates diverged: noisy(x) must increase with x, and any given rate must be small enough."
    result = OptimizeResult(
        x=float(run.x[0]) if scalar else run.x,
        fun=float(miss[0]) if scalar else miss,
        success=status == Status.CONVERGED,
        status=int(status),
        message=message,
        nit=steps,
        nfev=sum(each.njev for each in runs) + fresh.calls["jac"],
    )
    if keep_path:
        path = np.concatenate([start[None], *(each.path[1:] for each in runs)])
        result.path = path[:, 0] if scalar else path
    return result


def _start(x0: Any) -> np.ndarray:
    try:
        start = np.array(x0, ndmin=1).astype(np.float64, casting="same_kind", order="C")
    except (TypeError, ValueError):
        raise InputError(f"x0 must be an array of real numbers, not {x0!r}") from None
    if not start.size:
        raise InputError("x0 is empty")
    if not np.isfinite(start).all():
        raise InputError(f"x0 holds NaN or infinity at index {np.argwhere(~np.isfinite(start))[0].tolist()}")
    return start


def _check_numbers(smoothness: Any, strong_convexity: Any, max_iter: Any, tol: Any) -> None:
    if not (smoothness is None or (isinstance(smoothness, Real) and 0 < float(smoothness) < math.inf)):
        raise InputError(f"smoothness must be a positive number, not {smoothness!r}")
    for name, value in (("strong_convexity", strong_convexity or 0), ("tol", tol)):
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise InputError(f"{name} must be a finite number, zero or more, not {value!r}")
    if smoothness and strong_convexity and strong_convexity > smoothness:
        raise InputError(f"strong_convexity, {strong_convexity}, cannot exceed smoothness, {smoothness}")
    if not (isinstance(max_iter, Integral) and int(max_iter) >= 0):
        raise InputError(f"max_iter must be a whole number, zero or more, not {max_iter!r}")


def _domain(bounds: Any, domain: Any, shape: tuple[int, ...]) -> Constraint | None:
    if bounds is not None and domain is not None:
        raise InputError("give bounds or a domain, not both")
    if isinstance(bounds, Bounds):
        domain = Box(bounds.lb, bounds.ub)
    elif bounds is not None:
        try:
            pairs = [(-math.inf if a is None else a, math.inf if b is None else b) for a, b in bounds]
            low, high = np.array(pairs, dtype=np.float64).T.reshape(2, *(shape if len(pairs) > 1 else (1,)))
        except (TypeError, ValueError):
            raise InputError(
                f"bounds must be a (low, high) pair for each of the {math.prod(shape)} variables, "
                "or a scipy.optimize.Bounds"
            ) from None
        domain = Box(low, high)
    if domain is None:
        return None
    if not isinstance(domain, Constraint):
        raise InputError(f"domain must be a set from talweg.constraints, not {domain!r}")
    with contextlib.suppress(ValueError):
        if domain.project(np.zeros(shape)).shape == shape:
            return domain
    raise InputError(f"the bounds or domain do not fit the shape of x0, {shape}")


def _reporter(callback: Callable[..., Any] | None, function: Function) -> Callable[[np.ndarray], Any] | None:
    """SciPy tells its two kinds of callback apart by the name of the parameter."""
    if callback is None:
        return None
    with contextlib.suppress(ValueError):  # some built-in functions have no signature
        if list(inspect.signature(callback).parameters) == ["intermediate_result"]:
            return lambda w: callback(intermediate_result=OptimizeResult(x=w.copy(), fun=function.value(w)))
    return lambda w: callback(w.copy())
