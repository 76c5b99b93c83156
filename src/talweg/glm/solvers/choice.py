"""Which solver runs, and why."""

import numpy as np

from talweg.glm.certificate.monitor import Monitor
from talweg.glm.problem import Problem
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.result import Result, Status
from talweg.glm.settings import Settings
from talweg.glm.solvers.dual_ascent import ascend, stiffness
from talweg.glm.solvers.named import run_named
from talweg.glm.solvers.prox_newton import descend
from talweg.glm.solvers.start import first_point
from talweg.maths.methods.named import method_named

DEFAULT_EPOCHS = 1000


def solve(monitor: Monitor, settings: Settings, start: np.ndarray | None) -> Result:
    """Run the fit that the monitor watches. Its coefficients are then `monitor.point.W`."""
    problem, method = monitor.problem, method_named(settings.optimizer)
    name = reason = detail = ""
    status: Status | None
    try:
        if method:
            name, reason = method.name, "it was asked for by name"
            status, detail = run_named(monitor, method, np.zeros(problem.shape) if start is None else start, settings)
        else:
            most, status = settings.max_epochs or DEFAULT_EPOCHS, None
            if start is None and _suits_dual(problem):
                name, reason = "dual coordinate ascent", "the loss has a corner, and the columns are many and mild"
                status = ascend(monitor, most)
            if status is None:
                name = "preconditioned descent"
                reason = "it measures the curvature as it goes, so it needs no scaling and no rate"
                status = descend(monitor, first_point(problem, monitor.point.W if monitor.point else start), most)
    except KeyboardInterrupt:
        if monitor.point is None:
            raise
        status = "interrupted"
    return monitor.result(status, name, reason, detail)


def _suits_dual(problem: Problem) -> bool:
    """Near a corner only the whole Hessian helps descent. Dual ascent needs none, but wants small rows,
    or so many columns that the rows hardly interfere.
    """
    return is_wide_with_corner(problem) and (stiffness(problem) < 100 or problem.rows.columns > problem.rows.count)


def is_wide_with_corner(problem: Problem) -> bool:
    if problem.loss.smooth or not (problem.penalty.has_l2 and problem.rows.sweeps):
        return False
    budget = CostModel(problem)
    return budget.exact().cost > 20 * budget.pass_cost
