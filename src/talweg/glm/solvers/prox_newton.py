"""The automatic solver: full gradients, preconditioned by the curvature of a sample that grows as needed."""

import math

import numpy as np

from talweg.glm.certificate.monitor import Monitor
from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.curvature import SampledHessian
from talweg.glm.quadratic.model import NewtonStep, QuadraticModel
from talweg.glm.result import Status
from talweg.glm.solvers.line_search import search
from talweg.maths.elementary import EPSILON
from talweg.maths.lbfgs import LBFGSMemory
from talweg.maths.penalty import Penalty

#: Problems that store no more numbers than this are solved to rounding level, since that costs nothing.
SMALL = 20_000
#: Quasi-Newton steps give way to Newton steps by conjugate gradients after this many.
PATIENCE = 60


class ProxNewton:
    """The state of one descent: `propose` a step from `point`, then `take` it."""

    curvature: SampledHessian

    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem, self.budget, self.point = problem, CostModel(problem), point
        self.secants = LBFGSMemory(int(min(20, max(3, problem.rows.memory / (100 * point.W.nbytes)))))
        #: How far corners of the loss are rounded, and how far its curvature leans to a parabola's.
        self.width = self.damping = 0.0
        #: The last step: its promise, whether that was not far below the one before, and the share taken.
        self.steps, self.promise, self.slow, self.length = 0, math.inf, True, 1.0
        self.promises: list[float] = []
        #: The work done, and the value reached, when the curvature was formed.
        self.formed, self.formed_at = -math.inf, math.inf
        #: Whether a whole matrix may serve several steps under L1, as it can when no proof is wanted.
        self.thrifty = False
        if not problem.loss.smooth:
            self.smooth_to(point.objective - problem.penalty.value(point.W))

    def smooth_to(self, width: float) -> None:
        self.width = width
        self.point = self.problem.evaluate(self.point.W, self.problem.loss.smoothed(width))

    def repenalise(self, penalty: Penalty) -> None:
        """Go on from the same point, and with the same curvature, under another penalty. No row is read."""
        problem, point = self.problem, self.point
        rise, problem.penalty = penalty.value(point.W) - problem.penalty.value(point.W), penalty
        self.point = problem.latest = point._replace(objective=point.objective + rise, value=point.value + rise)
        self.secants.pairs.clear()
        self.steps, self.promise, self.formed_at, self.thrifty = 0, math.inf, self.formed_at + rise, True
        if self.formed < 0:
            return
        self.budget.restart(self.budget.spent - self.formed)
        self.formed = 0.0
        self.curvature.set_ridge()
        if self.by_secants:
            self._invert()

    @property
    def by_secants(self) -> bool:
        problem = self.problem
        return not (self.width or self.damping or problem.penalty.has_l1) and self.steps < PATIENCE

    def propose(self, goal: float, checked: bool = False) -> NewtonStep:
        """The next step. One that promises less than `goal` is fit to serve the certificate."""
        if self._outworn(goal):
            self._reform()
        elif not (self.by_secants or self.curvature.explicit):
            self.curvature.renew()
        if not self.by_secants:
            step = QuadraticModel(self.curvature, self.point, goal).step(checked or self.length < 1)
        elif (step := self._secant_step()).promise <= goal < (cheap := self.slopes_gap()):
            if self.curvature.explicit or checked or cheap > 100 * goal:
                step = QuadraticModel(self.curvature, self.point, goal).step(checked)
            else:  # a few more steps cost less than solving for the certificate
                step = NewtonStep(step.change, cheap)
        self.promises.append(step.promise)
        self.slow, self.promise = step.promise > 0.02 * self.promise, step.promise
        return step

    def slopes_gap(self) -> float:
        """About the gap that the certificate would find with no Newton step, from the gradient alone."""
        problem, point = self.problem, self.point
        if not (problem.penalty.has_l2 and self.by_secants):
            return math.inf
        imbalance = (point.gradient[:, -1] ** 2).sum() * (problem.survey.variance / problem.penalty.l2[:-1]).sum()
        misfit = problem.penalty.misfit(point.W, self.curvature.inward(point.gradient))
        return 1.05 * misfit + imbalance * problem.intercept

    def take(self, step: NewtonStep) -> float:
        """Move along the step, and return the share of it that was taken."""
        problem, before = self.problem, self.point
        trusted = self.curvature.explicit or not self.by_secants
        if len(step.change) > 1:  # softmax ignores a shift of all the intercepts, so rounding must not choose one
            step.change[:, -1] -= step.change[:, -1].mean()
        self.point, length = search(problem, before, step.change, self.damping, 0.5 if trusted else 0.9)
        self.secants.add(self.point.W - before.W, problem.smooth_gradient(self.point) - problem.smooth_gradient(before))
        self.steps, self.length = self.steps + 1, length
        misled = length < 0.2 and trusted and not self.width
        if misled and problem.loss.smoothed(1.0) != problem.loss:
            if step.promise > EPSILON * abs(before.value):  # or else it was rounding, not a corner, that cut it short
                self.smooth_to(0.3)
        elif misled and problem.shape[0] == 1:
            self.damping = min(1.0, max(10 * self.damping, 0.01))
            self.point = problem.evaluate(self.point.W, self.point.loss, self.damping)
        elif length >= 0.9:
            self.damping = self.damping / 10 if self.damping > 1e-9 else 0.0
        return length

    def _outworn(self, goal: float) -> bool:
        """Whether progress is slow, and the curvature has been used for long enough to repay a new one.

        That is sooner if F has since fallen so far that the rows' curvature must have changed. It is never
        when the steps still to come, at the pace of the last few, would cost less.
        """
        if self.formed < 0 or self.width or self.damping:
            return True
        if self.curvature.explicit and not (self.by_secants or (self.thrifty and self.curvature.plan.request.wide)):
            return True
        cost, used = self.curvature.plan.cost, self.budget.spent - self.formed
        if self.by_secants and self._steps_left(goal) * self.budget.pass_cost < cost:
            return False
        moved = self.formed_at - self.point.value > 0.01 * abs(self.point.value) and self.curvature.explicit
        return self.slow and used >= (cost / 2 if moved else cost + 6 * self.budget.pass_cost)

    def _steps_left(self, goal: float) -> float:
        recent = self.promises[-4:]
        if len(recent) < 4 or not (goal > 0 and 0 < recent[-1] < recent[0]):
            return math.inf
        return 3 * math.log(recent[-1] / goal) / math.log(recent[0] / recent[-1])

    def _reform(self) -> None:
        self.curvature = SampledHessian(self.problem, self.budget.plan(self.point))
        self.formed, self.formed_at = self.budget.spent, self.point.value
        if self.by_secants:
            self._invert()

    def _invert(self) -> None:
        curvature, inverse = self.curvature, self.curvature.inverse()
        self.inverse = lambda G: curvature.outward(inverse(curvature.inward(G)))
        if curvature.explicit:
            self.secants.pairs.clear()

    def _secant_step(self) -> NewtonStep:
        gradient = self.problem.smooth_gradient(self.point)
        change = -self.secants.solve(self.inverse, gradient, rescale=not self.curvature.explicit)
        return NewtonStep(change, -float(np.vdot(gradient, change)) / 2)


def descend(monitor: Monitor, start: Point, max_epochs: int) -> Status:
    problem = monitor.problem
    descent = ProxNewton(problem, start)
    polish = problem.loss.smooth and problem.rows.stored * problem.shape[0] <= SMALL
    caution, failures, lowest = 1.0, 0, math.inf
    while True:
        point = descent.point
        monitor.record(point)
        if monitor.separated():
            return "separable"
        # Progress is a lower value or, once rounding hides that, a step that promises much less.
        last = monitor.epoch >= max_epochs or failures >= 3
        goal = monitor.goal(point) - (point.value - point.objective)
        if monitor.converged(point) and not polish:
            return "converged"
        before = descent.promise
        step = descent.propose(max(goal, 0.0) * caution, checked=polish or caution < 1)
        ripe = step.promise <= (1e-22 * abs(point.objective) if polish and not descent.width else caution * goal)
        if last and not ripe:  # a step that was only meant to descend would give a loose bound
            step = QuadraticModel.for_proof(descent.curvature, point, goal)
        if ripe or last:
            if _certify(monitor, descent, step, goal) or (last and monitor.at_rounding_level(point)):
                monitor.record(point)
                return "converged"
            if last:
                monitor.record(point)
                return "stalled" if failures >= 3 else "max_epochs"
            caution /= 4
        monitor.epoch += 1
        width, length = descent.width, descent.take(step)
        point = descent.point
        progress = point.value < lowest - 1e-14 * abs(point.value) or (length > 0 and step.promise < before / 4)
        failures, lowest = 0 if progress else failures + 1, min(lowest, point.value)
        excess = point.value - point.objective
        if descent.width != width:
            lowest = math.inf
        elif step.promise <= excess and excess > 0.3 * monitor.goal(point):
            descent.smooth_to(descent.width / 4)
            lowest = math.inf


def _certify(monitor: Monitor, descent: ProxNewton, step: NewtonStep, goal: float) -> bool:
    point = descent.point
    if descent.slopes_gap() <= goal and monitor.judge_slopes(point):
        return True
    return monitor.judge_step(point, descent.curvature, step)
