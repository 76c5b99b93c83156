"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), for one score under a strongly convex penalty."""

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate.dual_candidates import dual_iterate
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.result import Status
from talweg.kernels.bounds import bounds_array
from talweg.kernels.dual_sweep import dual_steps
from talweg.maths.elementary import soft_threshold

#: The intercept gives way like a column that holds this share of a row's size.
INTERCEPT_SHARE = 0.1
#: A bound costs a sweep or so, so the sweeps between two of them grow by one every three epochs, up to this many.
MAX_SWEEPS_PER_CHECK = 5
#: The rate of convergence is judged only after so many bounds.
MIN_CHECKS = 8
#: With more epochs than this, half are left for proximal Newton. With fewer, neither would get far on a half.
SHARED_EPOCHS = 100
#: Near a kink only the whole Hessian helps proximal Newton. Dual ascent is tried if that costs more passes than this.
COSTLY_HESSIAN_PASSES = 20


class DualAscent:
    """Starts from θ = 0. An intercept is the multiplier of Σsθ = 0, updated after each sweep."""

    def __init__(self, oracle: Oracle, intercept: float = 0.0) -> None:
        self.oracle = oracle
        rows, penalty = oracle.problem.rows, oracle.problem.penalty
        rows.allocate("theta", 1)
        of_intercept = INTERCEPT_SHARE * row_condition(oracle) * rows.count if oracle.problem.intercept else 0.0
        self.inverse_l2 = np.append(1 / penalty.l2[:-1], of_intercept)
        self.threshold, self.bounds = penalty.l1 * self.inverse_l2, bounds_array(penalty)
        self.u = np.append(np.zeros(rows.columns), intercept)

    def sweep(self, seed: tuple[int, ...] | None) -> np.ndarray:
        """Visit every row once, and return the coefficients that θ then implies."""
        problem = self.oracle.problem
        for block, order in problem.rows.sweep(seed):
            dual_steps(block, order, problem.loss, self.inverse_l2, self.threshold, self.bounds, self.u)
        self.oracle.passes += 1
        W = problem.penalty.project(soft_threshold(self.u, self.threshold)[None])
        self.u[-1] -= self.inverse_l2[-1] * problem.rows.total(_imbalance)
        return W


def ascend(monitor: Monitor, max_epochs: int) -> Status | None:
    """Sweep until the fit ends, or return None once the gap falls slower than 1/sweeps or half of them are gone."""
    oracle = monitor.oracle
    best = oracle.value_only(oracle.null_model())
    monitor.record(best)
    ascent, gaps = DualAscent(oracle, best.W[0, -1]), []
    while monitor.epoch < max_epochs:
        for _ in range(min(1 + monitor.epoch // 3, MAX_SWEEPS_PER_CHECK, max_epochs - monitor.epoch)):
            monitor.epoch += 1
            W = ascent.sweep((oracle.problem.seed, monitor.epoch))
        point = oracle.evaluate(W)
        monitor.update_bound(point, dual_iterate)
        best = min(best, point, key=lambda each: each.objective)
        monitor.record(best)
        if monitor.converged(best):
            return "converged"
        gaps.append(monitor.gap(best))
        slow = len(gaps) > MIN_CHECKS and gaps[-1] > gaps[len(gaps) // 2] / 2
        if slow or (max_epochs > SHARED_EPOCHS and monitor.epoch > max_epochs / 2):
            return None
    return "max_epochs"


def is_wide_with_kink(oracle: Oracle) -> bool:
    """Whether dual ascent can solve the problem, and proximal Newton would find it costly."""
    problem, penalty = oracle.problem, oracle.problem.penalty
    if problem.loss.smooth or not (penalty.separable and penalty.strongly_convex and problem.rows.sweeps):
        return False
    costs = CostModel(oracle)
    return costs.exact().cost > COSTLY_HESSIAN_PASSES * costs.pass_cost


def row_condition(oracle: Oracle) -> float:
    """A typical row's s‖x‖²/l2. Each digit takes about one sweep more for each unit of this times curvature."""
    problem = oracle.problem
    return float((oracle.stats.root_mean_square[:-1] ** 2 / problem.penalty.l2[:-1]).sum()) / problem.rows.count


def _imbalance(block: Block) -> float:
    return float(block.weight @ block.workspace.theta[:, 0])
