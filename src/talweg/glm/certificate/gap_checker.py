"""Judges the iterates of a solver that has no curvature of its own to offer the certificate."""

import math

import numpy as np

from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.problem import Point
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.curvature import SampledHessian
from talweg.glm.quadratic.model import QuadraticModel
from talweg.glm.result import Status

#: An objective this many times the starting one has diverged.
BLOW_UP = 1e6


class GapChecker:
    """Call `after_epoch` with each iterate. The monitor must already have recorded the start."""

    def __init__(self, monitor: Monitor) -> None:
        assert monitor.point is not None
        self.monitor, self.start, self.best = monitor, monitor.point, monitor.point
        self.next_check = 1

    def after_epoch(self, W: np.ndarray, last: bool, proposal: DualCandidate | None = None) -> Status | None:
        """How the fit ends, or None if it goes on. With tol=0 and no observer, only the last iterate is read."""
        monitor, problem = self.monitor, self.monitor.problem
        if not (last or monitor.tol > 0 or monitor.observer) and np.abs(W).max() < 1e100:
            return None
        point = problem.at(W)
        if not point.objective <= BLOW_UP * abs(self.start.objective) + monitor.noise + 1e-300:
            monitor.record(self.best)
            return "diverged"
        self.best = min(self.best, point, key=lambda each: each.objective)
        separable = (last or monitor.tol > 0) and monitor.separated()
        if proposal and not separable and (last or monitor.tol > 0):
            monitor.judge(point, proposal)
        elif last and monitor.tol == 0 and not separable:
            monitor.judge_slopes(point)
        due = last or (monitor.epoch >= self.next_check and not proposal)
        if monitor.tol > 0 and due and not (separable or monitor.converged(point)):
            self._examine(point)
            self.next_check = math.ceil(1.3 * monitor.epoch)  # one good bound serves all later epochs
        monitor.record(point)
        if separable:
            return "separable"
        return "converged" if monitor.tol > 0 and monitor.converged(point) else None

    def _examine(self, point: Point) -> None:
        monitor, problem = self.monitor, self.monitor.problem
        if monitor.at_rounding_level(point):
            return
        if not problem.loss.smooth:
            point = problem.evaluate(point.W, problem.loss.smoothed(min(monitor.gap(point), point.objective) / 4))
        if monitor.judge_slopes(point) or not problem.penalised:
            return
        budget = CostModel(problem)
        curvature = SampledHessian(problem, budget.plan(point))
        monitor.judge_step(point, curvature, QuadraticModel.for_proof(curvature, point, monitor.goal(point)))
