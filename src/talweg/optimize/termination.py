"""How a run on a caller's function can end, and the test of convergence when its gradients are noisy."""

from enum import IntEnum

#: Fresh gradients taken at the answer of a noisy run. Their mean has a tenth of the noise of one.
FINAL_DRAWS = 100
#: The fewest that give a standard error, for a run that has already failed.
MIN_DRAWS = 2
#: The standard errors allowed for noise, which cover about 95% of it.
MARGIN = 2


class Status(IntEnum):
    """The first four and the last are the numbers that SciPy's BFGS gives the same outcomes."""

    CONVERGED = 0
    MAX_ITER = 1
    STALLED = 2
    UNDEFINED = 3
    DIVERGED = 4
    CYCLING = 5
    STOPPED = 99


#: The status, and a message that says what to change.
Termination = tuple[Status, str]


def noisy_termination(gradient_norm: float, error: float, tol: float, steps: int) -> Termination:
    """From the norm of a mean of fresh gradients, and its standard error."""
    found = f"After {steps} steps the projected gradient's norm is {gradient_norm:.1e} ± {error:.1e}"
    if gradient_norm + MARGIN * error <= tol:
        return Status.CONVERGED, f"{found}, within tol = {tol:g}."
    if gradient_norm <= MARGIN * error:
        return Status.MAX_ITER, f"{found}: zero as far as the noise shows, but too blurred for tol = {tol:g}."
    return Status.MAX_ITER, f"{found}, above tol = {tol:g}. Raise max_iter."
