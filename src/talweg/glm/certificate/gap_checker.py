"""Bounds the gap at the iterates of a solver that has no Hessian of its own to offer the certificate."""

import math

import numpy as np

from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.certificate.separation import separable
from talweg.glm.problem import Point
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.model import QuadraticModel
from talweg.glm.quadratic.sampled_hessian import SampledHessian
from talweg.glm.result import Status
from talweg.inputs import LARGEST

#: An objective this many times the starting one has diverged.
BLOW_UP = 1e6
#: One good bound serves all later epochs, so the epochs between two attempts grow by this factor.
CHECK_SPACING = 1.3


class GapChecker:
    """Call `after_epoch` with each iterate. The monitor must already have recorded the start."""

    def __init__(self, monitor: Monitor) -> None:
        assert monitor.point is not None
        self.monitor, self.start, self.best = monitor, monitor.point, monitor.point
        self.next_check = 1

    def after_epoch(self, W: np.ndarray, last: bool, candidate: DualCandidate | None = None) -> Status | None:
        """How the fit ends, or None if it goes on. With tol=0 and no observer, only the last iterate is read."""
        monitor, oracle = self.monitor, self.monitor.oracle
        certifying = last or monitor.tol > 0
        if not (certifying or monitor.observer) and np.abs(W).max() < LARGEST:
            return None
        point = oracle.at(W)
        if not point.objective <= BLOW_UP * abs(self.start.objective) + monitor.noise + 1e-300:
            monitor.record(self.best)
            return "diverged"
        self.best = min(self.best, point, key=lambda each: each.objective)
        if certifying and separable(oracle):
            monitor.record(point)
            return "separable"
        if certifying and candidate:
            monitor.update_bound(point, candidate)
        elif last and monitor.tol == 0:
            monitor.update_from_slopes(point)
        due = last or (monitor.epoch >= self.next_check and not candidate)
        if monitor.tol > 0 and due and not monitor.converged(point):
            self._tighten(point)
            if not monitor.converged(point) and monitor.is_limited_by_rounding(point, self._gap_in_sight(point)):
                oracle.precise = True
                point = oracle.evaluate(W)
                self._tighten(point)
            self.next_check = math.ceil(CHECK_SPACING * monitor.epoch)
        monitor.record(point)
        return "converged" if monitor.tol > 0 and monitor.converged(point) else None

    def _gap_in_sight(self, point: Point) -> float:
        """The gap, but no more than the objective, which stands in where there is no bound."""
        return min(self.monitor.gap(point), abs(point.objective))

    def _tighten(self, point: Point) -> None:
        """Try each way to a bound, the cheapest first."""
        monitor, oracle = self.monitor, self.monitor.oracle
        loss = oracle.problem.loss
        if monitor.at_rounding_level(point):
            return
        if not loss.smooth:  # smoothing costs about its width, which should be a fraction of the gap
            point = oracle.evaluate(point.W, loss.smoothed(min(monitor.gap(point), point.objective) / 4))
        if monitor.update_from_slopes(point) or oracle.problem.penalty.absent:
            return
        hessian = SampledHessian.drawn(oracle, CostModel(oracle).plan(point))
        monitor.update_from_step(point, hessian, QuadraticModel.proof_step(hessian, point, monitor.goal(point)))
