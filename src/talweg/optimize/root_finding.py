"""The root of a function that is seen only through noise, by Robbins and Monro's stochastic approximation."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from talweg.errors import InputError
from talweg.maths.averaging import Average
from talweg.maths.methods.sgd import AveragedSGD
from talweg.maths.schedules import Rate
from talweg.optimize.checks import check_max_iter, check_start
from talweg.optimize.function import Function, check_returned
from talweg.optimize.minimization import minimize
from talweg.optimize.termination import FINAL_DRAWS, Status, Termination

#: A mean this many standard errors from zero is not zero. Several such tests are made, so it is more than the usual 2.
SIGNIFICANT_ERRORS = 4
#: A change of sign within this fraction of x's size locates the root, as the default `tol` of `minimize` would.
ROOT_TOL = 1e-6
#: Where to look for each sign, as multiples of x's size. The function's own scale is not known.
SIGN_DISTANCES = [4.0**power for power in range(-4, 7)]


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
    """x ← x + ηₖ(level − noisy(x)), which finds the x at which the mean of `noisy(x)` equals `level`.

    Parameters
    ----------
    noisy : callable
        A measurement at x, whose mean must increase with x.
    x0 : float or array_like
        The starting point.
    level : float or array_like, default 0.0
        The mean that is sought.
    rate : float or schedule, optional
        ηₖ. By default it falls as 1/k^0.6 from the inverse of a slope that is measured at x0 and again a tenth of the
        way in.
    average : bool or Average, optional
        Whether the result is a mean of the iterates. By default it is, unless a `rate` is given.
    max_iter : int, default 10000
        The number of steps.
    keep_path : bool, default False
        Whether to return every iterate, in `path`.

    Returns
    -------
    scipy.optimize.OptimizeResult
        `fun` is the mean of noisy(x) − level over more calls: a tenth of `max_iter`, and at least 100. `success` means
        that it is within four standard errors of zero and clearly has each sign to one side of x, or that it changes
        sign within a millionth of max(|x|, |x − x0|).

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> round(find_root(lambda x: x**3 + random.normal(), 1.0, level=8.0).x, 2)
    2.0

    References
    ----------
    Robbins and Monro (1951), A stochastic approximation method.
    """
    if not callable(noisy):
        raise InputError(f"noisy must be a function, not {noisy!r}")
    start = check_start(x0)
    scalar = np.ndim(x0) == 0
    check_max_iter(max_iter)
    try:
        target = np.broadcast_to(np.asarray_chkfinite(level, dtype=np.float64), start.shape)
    except (TypeError, ValueError):
        raise InputError(f"level must be a finite number, or one for each in x0, not {level!r}") from None

    def excess(x: np.ndarray) -> np.ndarray:
        return check_returned("noisy", noisy(x[0] if scalar else x), x.shape) - target

    method = AveragedSGD(rate)
    if average is not None or rate is not None:
        method = replace(method, average=average or False)

    def search(x: np.ndarray, steps: int) -> OptimizeResult:
        """Stochastic approximation is SGD with the excess as its gradient. The values play no part."""
        options: dict[str, Any] = {"optimizer": method, "noisy": True, "max_iter": steps, "keep_path": keep_path}
        return minimize(lambda x: 0.0, x, jac=excess, tol=0, **options)

    # The slope at x0 may be nothing like the slope at the root, so it is measured again on the way.
    runs = [search(start, max_iter // 10 if rate is None else max_iter)]
    if rate is None and runs[0].status <= Status.MAX_ITER:
        runs.append(search(runs[0].x, max_iter - runs[0].nit))
    run = runs[-1]
    steps = sum(each.nit for each in runs)
    status, message = Status(run.status), run.message
    residual = run.jac
    fresh = Function(lambda x: 0.0, jac=excess, noisy=True)
    if status in (Status.CONVERGED, Status.MAX_ITER):
        with np.errstate(all="ignore"):
            draws = fresh.draws(run.x, max(FINAL_DRAWS, max_iter // 10))
            residual = draws.mean(axis=0)
            status, message = _termination(fresh, start, run.x, draws, steps)
    elif status == Status.DIVERGED:
        message = "The iterates diverged: noisy(x) must increase with x, and any given rate must be small enough."
    result = OptimizeResult(
        x=float(run.x[0]) if scalar else run.x,
        fun=float(residual[0]) if scalar else residual,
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


def _termination(function: Function, start: np.ndarray, x: np.ndarray, draws: np.ndarray, steps: int) -> Termination:
    """From fresh residuals at x. A small mean alone would pass an asymptote, so the sign must be seen to change."""
    residual, errors = draws.mean(axis=0), draws.std(axis=0, ddof=1) / math.sqrt(len(draws))
    length, error = float(np.linalg.norm(residual)), float(np.linalg.norm(errors))
    size = np.maximum(np.abs(x), np.abs(x - start))
    found = f"After {steps} steps the mean of noisy(x) is {length:.1e} ± {error:.1e} from the level"
    direction = np.where(residual < 0, -1.0, 1.0)

    def has_sign(sign: int, distance: float) -> bool:
        """Whether, this many sizes to one side, the mean is clearly on that side of the level."""
        mean, mean_error = function.sample(x + sign * distance * np.where(size > 0, size, 1.0) * direction, FINAL_DRAWS)
        return bool(sign * np.vdot(mean, direction) > SIGNIFICANT_ERRORS * mean_error)

    if not (residual.any() or errors.any()):
        return Status.CONVERGED, f"{found}."
    # Each entry is judged in its own units. The largest of n errors grows as √(2 ln n).
    off = np.abs(residual) > math.sqrt(SIGNIFICANT_ERRORS**2 + 2 * math.log(x.size)) * errors
    if off.any():
        near = function.draws(x - ROOT_TOL * size * direction * off, FINAL_DRAWS)
        change = np.abs(near.mean(axis=0) - residual) - SIGNIFICANT_ERRORS * near.std(axis=0) / math.sqrt(FINAL_DRAWS)
        if (change >= np.abs(residual))[off].all():
            return Status.CONVERGED, f"{found}, and crosses it within {ROOT_TOL * size.max():.1e} of x."
        return Status.MAX_ITER, f"{found}. Raise max_iter, and check that it increases with x and reaches the level."
    if all(any(has_sign(sign, each) for each in SIGN_DISTANCES) for sign in (-1, 1)):
        return Status.CONVERGED, f"{found}, which is no more than the noise explains."
    return Status.MAX_ITER, f"{found}, but was not seen to cross it: there may be no root."
