"""Which solver runs, and why."""

import math

import numpy as np

from talweg.errors import InputError, Option
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.result import Result, Status
from talweg.glm.settings import Settings
from talweg.glm.solvers.dual_ascent import ascend, is_wide_with_kink, row_condition
from talweg.glm.solvers.named import NamedRun
from talweg.glm.solvers.prox_newton import ProxNewton
from talweg.glm.solvers.start import first_point
from talweg.glm.solvers.stopping import CertifiedStop
from talweg.glm.solvers.wild_targets import refit_winsorised
from talweg.glm.solvers.working_sets import solve_on_working_sets, suits_working_sets
from talweg.maths.methods.named import method_named

#: Far more than the automatic solver needs, so that the limit only ends a fit that has gone wrong.
DEFAULT_EPOCHS = 1000
#: Above this `row_condition`, dual ascent takes too many sweeps for each digit.
MAX_ROW_CONDITION = 100

DUAL_ASCENT = "dual coordinate ascent", "the loss has a kink, and the columns are many and well scaled"
# The first is a released value of `result.method`, which programs may compare with.
PROX_NEWTON = (
    "preconditioned descent",
    "its proximal Newton steps measure the curvature as they go, so it needs no scaling and no rate",
)


def solve(monitor: Monitor, settings: Settings, start: np.ndarray | None) -> Result:
    """Run the fit that the monitor watches. Its coefficients are then `monitor.point.W`."""
    oracle, method = monitor.oracle, method_named(settings.optimizer)
    _check_bounds(oracle)
    if start is not None:
        start = oracle.problem.penalty.project(start)
    max_epochs, advice = settings.max_epochs or DEFAULT_EPOCHS, ""
    status: Status | None = None
    try:
        if method:
            name, reason = method.name, "it was asked for by name"
            status, advice = NamedRun(monitor, method, start, settings).run()
        elif start is None and suits_dual_ascent(oracle):
            name, reason = DUAL_ASCENT
            status = ascend(monitor, max_epochs)
        if status is None:
            name, reason = PROX_NEWTON
            point = first_point(oracle, monitor.point.W if monitor.point else start)
            if suits_working_sets(oracle):
                status, point = solve_on_working_sets(monitor, point, max_epochs), monitor.point or point
            status = status or ProxNewton(oracle, point).run(CertifiedStop(monitor), max_epochs - monitor.epoch)
        if status in ("converged", "stalled") and not method and oracle.problem.loss.has_linear_tails:
            refit_winsorised(monitor)
    except KeyboardInterrupt:
        if monitor.point is None:
            raise
        status = "interrupted"
    return monitor.result(status, name, reason, advice)


def suits_dual_ascent(oracle: Oracle) -> bool:
    """It wants small rows, or so many columns that the rows hardly interfere."""
    rows = oracle.problem.rows
    return is_wide_with_kink(oracle) and (row_condition(oracle) < MAX_ROW_CONDITION or rows.columns > rows.count)


def _check_bounds(oracle: Oracle) -> None:
    """Bounds that exclude zero may force scores at which the loss cannot be computed."""
    problem = oracle.problem
    if not (problem.penalty.bounds and problem.penalty.project(np.zeros(problem.shape)).any()):
        return
    if math.isinf(oracle.evaluate(oracle.null_model()).objective):
        raise InputError(
            f"the {problem.loss.name} loss overflows at the smallest coefficients that ",
            Option("bounds"),
            " allow: check that they are in the units of the columns",
        )
