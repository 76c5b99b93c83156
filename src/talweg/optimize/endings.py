"""How a run on a caller's function can end, and the verdict on one whose gradients were noisy."""

import math
from enum import IntEnum

import numpy as np

from talweg.optimize.function import Function

#: Fresh gradients that judge the answer of a noisy run.
FINAL_DRAWS = 100


class Status(IntEnum):
    """The first four and the last are the numbers that SciPy's BFGS gives the same endings."""

    CONVERGED = 0
    MAX_ITER = 1
    STALLED = 2
    UNDEFINED = 3
    DIVERGED = 4
    CYCLING = 5
    STOPPED = 99


Ending = tuple[Status, str]


def judge_noisy(steepness: float, error: float, tol: float, steps: int) -> Ending:
    """From the norm of a mean of fresh gradients, and its standard error."""
    found = f"After {steps} steps the projected gradient's norm is {steepness:.1e} ± {error:.1e}"
    if steepness + 2 * error <= tol:
        return Status.CONVERGED, f"{found}, within tol = {tol:g}."
    if steepness <= 2 * error:
        return Status.MAX_ITER, f"{found}: zero as far as the noise shows, but too blurred for tol = {tol:g}."
    return Status.MAX_ITER, f"{found}, above tol = {tol:g}. Raise max_iter."


def judge_root(function: Function, w: np.ndarray, miss: np.ndarray, error: float, steps: int) -> Ending:
    """From the mean of fresh gradients at w, and its standard error. Nearness alone would pass an asymptote."""
    length, size = float(np.linalg.norm(miss)), max(float(np.linalg.norm(w)), 1.0)
    found = f"After {steps} steps the mean of noisy(x) is {length:.1e} ± {error:.1e} from the level"
    direction = miss / length if length else np.full_like(w, w.size**-0.5)

    def beyond(sign: int, reach: float) -> bool:
        """Whether, this far to one side, the mean is clearly on that side of the level."""
        mean, blur = function.sample(w + sign * reach * direction, FINAL_DRAWS)
        return bool(sign * np.vdot(mean, direction) > 4 * blur / math.sqrt(w.size))

    if not (length or error):
        return Status.CONVERGED, f"{found}."
    if length > 4 * error:
        if beyond(-1, 1e-6 * size):
            return Status.CONVERGED, f"{found}, and crosses it within {1e-6 * size:.1e} of x."
        return Status.MAX_ITER, f"{found}. Raise max_iter, and check that it increases with x and reaches the level."
    if all(any(beyond(sign, size * 4.0**power) for power in range(-4, 5)) for sign in (-1, 1)):
        return Status.CONVERGED, f"{found}, which is no more than the noise explains."
    return Status.MAX_ITER, f"{found}, but was not seen to cross it: there may be no root."
