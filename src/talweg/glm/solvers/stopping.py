"""When the proximal Newton solver stops: at a proved gap, or at an accuracy that is only estimated."""

from talweg.glm.certificate.monitor import Monitor
from talweg.glm.certificate.separation import separable
from talweg.glm.problem import Point
from talweg.glm.quadratic.model import NewtonStep, QuadraticModel
from talweg.glm.result import Status
from talweg.glm.solvers.prox_newton import ProxNewton

#: Smooth problems that store no more numbers than this are solved to rounding level, since that costs nothing.
SMALL = 20_000
#: Rounding level is a predicted decrease of this share of the objective. The coefficients then have eleven digits.
POLISHED = 1e-22
#: The share of the goal that may go to the smoothing of a kink.
SMOOTHING_SHARE = 0.3
#: A fit that has taken so many steps, or whose proof has failed, is checked for being held back by rounding.
SLOW_EPOCHS = 30
#: A plain step or two gain about this factor, so they follow a first proof that misses the goal by less.
NEAR_MISS = 5


class CertifiedStop:
    """Stops once the certificate proves the monitor's tolerance, and records each iterate."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        problem = monitor.oracle.problem
        self.polishes = problem.loss.smooth and problem.rows.stored * problem.shape[0] <= SMALL
        self.checked = self.polishes
        #: A proof is tried when a step predicts this share of the goal. It falls with each proof that fails.
        self.caution = 1.0

    def observe(self, point: Point) -> Status | None:
        self.monitor.record(point)
        if separable(self.monitor.oracle):
            return "separable"
        return "converged" if self.monitor.converged(point) and not self.polishes else None

    def goal(self, point: Point) -> float:
        return self.caution * max(self._room(point), 0.0)

    def is_met(self, solver: ProxNewton, step: NewtonStep, last: bool) -> bool:
        monitor, point = self.monitor, solver.point
        polishing = self.polishes and not solver.width
        due = step.predicted_decrease <= (
            POLISHED * abs(point.objective) if polishing else self.caution * self._room(point)
        )
        if last and not due:  # a step that was only meant to descend would give a loose bound
            step = QuadraticModel.proof_step(solver.hessian, point, self._room(point))
        if due or last:
            converged = self._certify(solver, step) or (last and monitor.at_rounding_level(point))
            if converged or last:
                monitor.record(point)
                return converged
            near_miss = self.caution == 1 and monitor.gap(point) < NEAR_MISS * monitor.goal(point)
            self.caution /= 2 if near_miss else 4
            self.checked = self.checked or not near_miss
        monitor.epoch += 1
        return False

    def needs_precision(self, point: Point, stalled: bool) -> bool:
        slow = self.monitor.epoch >= SLOW_EPOCHS
        if stalled or (slow and self.polishes):  # on a small problem it costs nothing to try
            return True
        return (slow or self.caution < 1) and self.monitor.is_limited_by_rounding(point, self.monitor.goal(point))

    def smoothing_tolerance(self, point: Point) -> float:
        return SMOOTHING_SHARE * self.monitor.goal(point)

    def _room(self, point: Point) -> float:
        return self.monitor.goal(point) - point.smoothing_error

    def _certify(self, solver: ProxNewton, step: NewtonStep) -> bool:
        point = solver.point
        proved = solver.gradient_gap() <= self._room(point) and self.monitor.update_from_slopes(point)
        if proved and not self.polishes:  # a small problem can afford the tighter bound too
            return True
        return self.monitor.update_from_step(point, solver.hessian, step)


class EstimatedStop:
    """Stops once a step predicts little, and proves nothing.

    Little is the share `of_objective`, or the share `of_largest` of the largest prediction so far. The smoothing of a
    kink may change the objective by the share `smoothing`.
    """

    checked = False
    #: The step that predicted little, and so was not taken.
    last_step: NewtonStep | None = None

    def __init__(self, of_objective: float, of_largest: float, smoothing: float) -> None:
        self.of_objective, self.of_largest, self.smoothing = of_objective, of_largest, smoothing

    def observe(self, point: Point) -> Status | None:
        return None

    def goal(self, point: Point) -> float:
        return 0.0

    def is_met(self, solver: ProxNewton, step: NewtonStep, last: bool) -> bool:
        point = solver.point
        if point.smoothing_error > self.smoothing_tolerance(point):
            return False
        largest = max(solver.decreases, default=0.0)
        # A hundredth of the smoothing's own error is not worth a step.
        little = max(self.of_objective * abs(point.objective), self.of_largest * largest, point.smoothing_error / 100)
        self.last_step = step if step.predicted_decrease <= little else None
        return not step.predicted_decrease > little

    def needs_precision(self, point: Point, stalled: bool) -> bool:
        return False

    def smoothing_tolerance(self, point: Point) -> float:
        return self.smoothing * abs(point.objective)
