"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), for one score under some L2 penalty."""

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate import dual_candidates
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.problem import Problem
from talweg.glm.result import Status
from talweg.kernels.dual_sweep import dual_steps
from talweg.maths.elementary import soft_threshold


class DualAscent:
    """Starts from θ = 0. An intercept is the multiplier of Σsθ = 0, updated after each sweep."""

    #: Offers the certificate the θ that the sweeps keep.
    proposal = staticmethod(dual_candidates.kept("theta"))

    def __init__(self, problem: Problem, intercept: float = 0.0) -> None:
        self.problem = problem
        problem.rows.allocate("theta", 1)
        l1, l2 = problem.penalty
        # The intercept gives way like a column that holds a tenth of a row's size.
        self.give = np.append(1 / l2[:-1], 0.1 * stiffness(problem) * problem.rows.count if problem.intercept else 0.0)
        self.threshold = l1 * self.give
        self.u = np.append(np.zeros(problem.rows.columns), intercept)

    def sweep(self, seed: tuple[int, ...] | None) -> np.ndarray:
        """Visit every row once, and return the coefficients that θ then implies."""
        problem = self.problem
        for block, order in problem.rows.sweep(seed):
            dual_steps(block, order, problem.loss, self.give, self.threshold, self.u)
        problem.passes += 1
        W = soft_threshold(self.u, self.threshold)[None]
        self.u[-1] -= self.give[-1] * problem.rows.total(_imbalance)
        return W


def ascend(monitor: Monitor, max_epochs: int) -> Status | None:
    """Sweep until the fit ends, or return None once the gap falls slower than 1/sweeps or half of them are gone."""
    problem = monitor.problem
    best, gaps = problem.glance(problem.constant_model()), []
    monitor.record(best)
    ascent = DualAscent(problem, best.W[0, -1])
    while monitor.epoch < max_epochs:
        for _ in range(min(1 + monitor.epoch // 3, 5, max_epochs - monitor.epoch)):  # judging costs a sweep or so
            monitor.epoch += 1
            W = ascent.sweep((problem.seed, monitor.epoch))
        point = problem.evaluate(W)
        monitor.judge(point, ascent.proposal)
        monitor.record(best := min(best, point, key=lambda each: each.objective))
        gaps.append(monitor.gap(best))
        if monitor.converged(best):
            return "converged"
        slow = len(gaps) > 8 and gaps[-1] > gaps[len(gaps) // 2] / 2
        if slow or 2 * monitor.epoch > max_epochs > 100:
            return None
    return "max_epochs"


def stiffness(problem: Problem) -> float:
    """A typical row's s‖x‖²/l2. Each digit takes about one sweep more for each unit of this times curvature."""
    return float((problem.survey.size[:-1] ** 2 / problem.penalty.l2[:-1]).sum()) / problem.rows.count


def _imbalance(block: Block) -> float:
    return float(block.weight @ block.state["theta"][:, 0])
