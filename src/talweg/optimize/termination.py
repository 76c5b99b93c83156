"""How a run on a caller's function can end, and when it has succeeded. No method has a say in that."""

import math
from enum import IntEnum

import numpy as np

from talweg.maths.line_search import ROUNDING, ROUNDING_EPSILONS
from talweg.optimize.function import Function
from talweg.optimize.stationarity import Stationarity

#: Fresh gradients taken at the answer of a noisy run. Their mean has a tenth of the noise of one.
FINAL_DRAWS = 100
#: The fewest that give a standard error, for a run that has already failed.
MIN_DRAWS = 2
#: The standard errors allowed for noise, which cover about 95% of it.
MARGIN = 2
#: An entry of a mean gradient is not zero at this many standard errors. It is high, since each entry is tested.
SIGNIFICANT_ERRORS = 5
#: After a test has failed, the run grows by this factor before the next, so that probes cost little beside steps.
RETEST_GROWTH = 1.1
#: Points and values beyond this have left every real problem behind, and their squares still fit a float.
MAX_MAGNITUDE = 1e150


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

STOPPED = Status.STOPPED, "The callback raised StopIteration."
UNBOUNDED = Status.DIVERGED, "The iterates diverged to infinity: the function seems unbounded below."
UNBOUNDED_AT_BOUND = Status.DIVERGED, "The function is unbounded below: it falls to −∞ on a bound beside x."
STEPPED_OVER = (
    Status.STALLED,
    "The finite differences step over a slope at x. Give jac, or subtract any large offset from the parameters.",
)
UNDEFINED_AHEAD = (
    Status.UNDEFINED,
    (
        "Every step from x, however short, met NaN or infinity in the function or its derivatives. "
        "If the minimum lies at the edge of where they are defined, give bounds or a domain."
    ),
)


class ConvergenceTest:
    """Success is `Stationarity`, which is the same in all units.

    A run that can go on also goes on until the projected gradient's norm is within `tol`. That is free to check,
    so it decides when to pay for the probes.
    """

    def __init__(self, function: Function, start: np.ndarray, tol: float) -> None:
        self.function, self.tol = function, tol
        self.stationarity = Stationarity(function, start, tol)
        self.next_step = 0
        self.largest_norm = 0.0
        #: The gradient that was last measured, and its norm.
        self.last_norm: tuple[np.ndarray | None, float] = None, 0.0

    def norm(self, w: np.ndarray) -> float:
        g = self.function.gradient(w)
        if g is not self.last_norm[0]:
            self.last_norm = g, self.function.gradient_norm(w, g)
        return self.last_norm[1]

    def is_due(self, query_point: np.ndarray, w: np.ndarray, steps: int) -> bool:
        """Take note of the iterate w. The gradient at the query point is free, so it is looked at first."""
        if self.function.noisy:
            return False
        self.stationarity.observe(w)
        norm = self.norm(query_point)
        self.largest_norm = max(self.largest_norm, norm)
        return steps >= self.next_step and norm <= self.tol and self.norm(w) <= self.tol

    def on_the_way(self, w: np.ndarray, steps: int) -> Termination | None:
        """The ending at a point for which the test `is_due`, or None if the run should go on."""
        self.next_step = math.floor(RETEST_GROWTH * steps) + 1
        if self.differences_too_wide(w, self.tol):
            return None
        return self.at_end(w, stalled=False)

    def at_end(self, w: np.ndarray, stalled: bool) -> Termination | None:
        """The ending at a point from which the run cannot go on, or None if it is for the driver to explain."""
        function, tol = self.function, self.tol
        if function.noisy:
            return None
        norm, resolution = self.norm(w), function.resolution(w)
        if not tol:
            return None if norm else self.converged(w)
        worth_probing = stalled or self.is_worth_probing(w)
        if worth_probing and not function.grow_units(w) and self.stationarity.holds(w, max(norm, resolution) <= tol):
            return self.converged(w) if self.point_in_dip(w) is None else STEPPED_OVER
        if stalled and self.differences_too_wide(w, resolution):
            return None  # narrower ones may yet lead on
        return self.too_coarse(w, stalled)

    def rounding(self, w: np.ndarray) -> float:
        """The change in value that rounding alone could make."""
        return max(ROUNDING, ROUNDING_EPSILONS * self.function.precision) * abs(self.function.value(w))

    def point_in_dip(self, w: np.ndarray) -> np.ndarray | None:
        """A clearly lower point that the finite differences stepped over. They are narrowed if there is one."""
        fall = self.stationarity.first_value - self.function.value(w)
        return self.function.narrow_into_dips(w, max(self.tol * fall, self.rounding(w)))

    def too_coarse(self, w: np.ndarray, stalled: bool) -> Termination | None:
        """The ending if rounding hides the gradient from finite differences."""
        function, tol = self.function, self.tol
        norm, resolution = self.norm(w), function.resolution(w)
        if resolution > tol and (norm <= tol or (stalled and norm <= resolution)):
            return Status.STALLED, (
                f"Differences of {'float32 values' if function.in_float32 else 'values this large'} cannot show a "
                f"gradient below {resolution:.1e}, which is above tol = {tol:g}. Give jac, or raise tol."
            )
        return None

    def is_worth_probing(self, w: np.ndarray) -> bool:
        return self.norm(w) <= max(self.tol, math.sqrt(self.tol) * self.largest_norm)

    def falls_without_end(self, w: np.ndarray) -> bool:
        """Whether the value is −∞ on bounds that w has all but reached, as for log x at zero."""
        function, g = self.function, self.function.gradient(w)
        if not (function.domain and function.in_box):
            return False
        near = function.blocked(w, g, self.tol * self.stationarity.span(w))
        x = np.where(near, np.where(g > 0, function.box.low, function.box.high), w)
        return not np.array_equal(x, w) and function.fresh_value(x) == -math.inf

    def converged(self, w: np.ndarray) -> Termination:
        if self.falls_without_end(w):
            return UNBOUNDED_AT_BOUND
        norm, tol = self.norm(w), self.tol
        if not tol or max(norm, self.function.resolution(w)) <= tol:
            return Status.CONVERGED, f"The projected gradient's norm, {norm:.1e}, is within tol = {tol:g}."
        return Status.CONVERGED, (
            f"x is a minimum to within tol = {tol:g} of the distance covered, or to rounding. "
            f"The projected gradient's norm is {norm:.1e} in these units."
        )

    def at_stall(self, w: np.ndarray) -> Termination:
        return Status.STALLED, (
            f"No step makes progress, though {self.shortfall(w)}. Either rounding hides the rest, jac does not "
            "match fun, the function turns NaN just ahead, or it has a kink here, for which use subgradient."
        )

    def at_max_iter(self, w: np.ndarray, steps: int) -> Termination:
        message = f"Stopped at max_iter = {steps}"
        if self.function.noisy:
            return Status.MAX_ITER, message + "."
        message += f", where {self.shortfall(w)}. "
        if self.function.value(w) > self.stationarity.first_value:
            return Status.MAX_ITER, message + "The value ended above its start, so the run may be diverging."
        return Status.MAX_ITER, message + "Raise max_iter or tol."

    def differences_too_wide(self, w: np.ndarray, error: float) -> bool:
        """Whether their width moves the gradient by more than this, so that narrower ones must judge w."""
        return self.tol > 0 and bool(np.linalg.norm(self.function.truncations(w)) > error)

    def shortfall(self, w: np.ndarray) -> str:
        """Why w is no success, as a clause."""
        found = f"the projected gradient's norm, {self.norm(w):.1e}, is"
        if self.norm(w) <= self.tol:
            return f"{found} within tol = {self.tol:g} only because of the units, and x is not yet a minimum"
        return f"{found} above tol = {self.tol:g}"


def noisy_termination(
    function: Function, start: np.ndarray, w: np.ndarray, gradient: np.ndarray, error: float, tol: float, steps: int
) -> Termination:
    """From a mean of fresh gradients at w, and the standard error of its norm."""
    norm = function.gradient_norm(w, gradient)
    found = f"After {steps} steps the projected gradient's norm is {norm:.1e} ± {error:.1e}"
    if norm + MARGIN * error <= tol:
        if not tol or _has_vanished(function, start, w, tol):
            return Status.CONVERGED, f"{found}, within tol = {tol:g}."
        return Status.MAX_ITER, f"{found}, which is small only because of the units: it is not zero. Raise max_iter."
    if norm <= MARGIN * error:
        return Status.MAX_ITER, f"{found}: zero as far as the noise shows, but too blurred for tol = {tol:g}."
    return Status.MAX_ITER, f"{found}, above tol = {tol:g}. Raise max_iter."


def _has_vanished(function: Function, start: np.ndarray, w: np.ndarray, tol: float) -> bool:
    """Whether each entry of the mean gradient is zero as far as the noise shows, or within √tol of its first size."""
    first, last = (function.draws(x, FINAL_DRAWS) for x in (start, w))
    g, errors = last.mean(axis=0), last.std(axis=0, ddof=1) / math.sqrt(FINAL_DRAWS)
    share = min(math.sqrt(tol), 0.1)  # any tolerance asks for one digit
    allowed = np.maximum(SIGNIFICANT_ERRORS * errors, share * np.abs(first).mean(axis=0))
    distance = np.abs(w - start)
    if function.in_box:
        return bool(((np.abs(g) <= allowed) | function.blocked(w, g, share * distance)).all())
    # The coordinates of a ball or a simplex share one unit, and the projection mixes them.
    rate = share * (distance.max() or 1.0) / (allowed.max() or 1.0)
    return function.gradient_norm(w, rate * g) <= rate * float(np.linalg.norm(allowed))
