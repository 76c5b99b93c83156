"""Which solver runs, and why."""

import numpy as np

from talweg.maths.methods.named import method_named
from talweg.solvers.descent import descend, head_start
from talweg.solvers.monitor import Monitor
from talweg.solvers.named import run_named
from talweg.solvers.result import Result
from talweg.solvers.settings import Settings

DEFAULT_EPOCHS = 1000


def solve(monitor: Monitor, settings: Settings, start: np.ndarray | None) -> Result:
    """Run the fit that the monitor watches. Its coefficients are then `monitor.point.W`."""
    problem, method = monitor.problem, method_named(settings.optimizer)
    name, reason, detail = "preconditioned descent", "", ""
    try:
        if method:
            name, reason = method.name, "it was asked for by name"
            status, detail = run_named(monitor, method, np.zeros(problem.shape) if start is None else start, settings)
        else:
            reason = "it measures the curvature as it goes, so it needs no scaling and no rate"
            if start is None:
                start = head_start(problem, problem.constant_model())
            status = descend(monitor, start, settings.max_epochs or DEFAULT_EPOCHS)
    except KeyboardInterrupt:
        if monitor.point is None:
            raise
        status = "interrupted"
    return monitor.result(status, name, reason, detail)
