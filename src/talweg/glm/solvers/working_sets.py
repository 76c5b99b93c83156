"""An L1 fit on many columns, solved on a copy of the few that matter.

Each round runs proximal Newton on the copy, and then reads all the columns once. That pass either proves the fit or
finds the columns that were wrongly left out.

Johnson and Guestrin (2015), Blitz: a principled meta-algorithm for scaling sparse optimization.
"""

import math

import numpy as np

from talweg.blocks.memory import MemoryRows
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.model import NewtonStep, penalty_gap
from talweg.glm.quadratic.working_set import working_set
from talweg.glm.result import Status
from talweg.glm.solvers.prox_newton import ProxNewton
from talweg.glm.solvers.stopping import SMALL

#: With fewer columns than this, the whole Hessian is cheap enough that a copy saves little.
MIN_COLUMNS = 1000
#: A copy is made only if it holds less than this share of the stored numbers. A dense one is slower to gather.
MAX_SPARSE_SHARE, MAX_DENSE_SHARE = 0.7, 0.3
#: A column is copied once its gradient is this share of what it takes to leave zero. Missing one costs a new copy.
WORTH_COPYING = 0.8
#: While the columns that are missing number this share of those in use, a round is solved only roughly: until a step
#: gains less than the second share of the round's progress.
MANY_MISSING, ROUGH = 0.1, 0.1
#: Steps on a copy aim for the first share of the goal. The second will do, which leaves room for rounding.
AIM_SHARE, GOAL_SHARE = 0.5, 0.9
#: A round that needs more steps than this is left to the general solver, which can deal with rounding.
MAX_STEPS = 25


def suits_working_sets(oracle: Oracle) -> bool:
    problem, penalty = oracle.problem, oracle.problem.penalty
    rows = problem.rows
    if not (isinstance(rows, MemoryRows) and rows.columns >= MIN_COLUMNS and rows.stored > SMALL) or rows.coded:
        return False
    return problem.loss.smooth and penalty.separable and penalty.bounds is None and bool(penalty.l1[:-1].all())


def solve_on_working_sets(monitor: Monitor, point: Point, max_epochs: int) -> Status | None:
    """Go on from the oracle's latest point. None means that the general solver should go on from the monitor's."""
    oracle, subproblem, was_exact = monitor.oracle, None, False
    penalty = oracle.problem.penalty
    while True:
        monitor.record(point)
        if _slope_gap(oracle, point) <= monitor.goal(point) and monitor.update_from_slopes(point):
            monitor.record(point)
            return "converged"
        used = point.W[:, :-1].any(axis=0)
        missing = (penalty.dual_norm(oracle.centred(point.gradient)) > 1).any(axis=0) & oracle.movable
        missing = missing[:-1] & ~used
        if subproblem:
            missing[subproblem.columns] = False
        if monitor.epoch >= max_epochs or (was_exact and not missing.any()):
            return None
        if subproblem is None or missing.any():
            columns = working_set(oracle, point, WORTH_COPYING)
            if not _is_worth_copying(oracle, columns):
                return None
            subproblem = None  # it frees the last copy before the next is made
            subproblem = Subproblem(oracle, columns)
        was_exact = missing.sum() <= MANY_MISSING * used.sum()
        W, finished = subproblem.solve(SubproblemStop(monitor, subproblem.solver.oracle, was_exact))
        before, point = point, oracle.evaluate(W)
        monitor.epoch += 1
        if not (finished and point.objective < before.objective):
            monitor.record(point)
            return None


class Subproblem:
    """The problem on a copy of some columns, with the others held at zero."""

    def __init__(self, whole: Oracle, columns: np.ndarray) -> None:
        self.whole, self.columns, self.entries = whole, columns, np.append(columns, -1)
        oracle = whole.on_columns(columns)
        assert oracle.latest
        self.solver = ProxNewton(oracle, oracle.latest)
        self.counted = 0.0

    def solve(self, rule: "SubproblemStop") -> tuple[np.ndarray, bool]:
        """Coefficients for all the columns, and whether the rule was met."""
        status, oracle = self.solver.run(rule, MAX_STEPS), self.solver.oracle
        share = oracle.problem.rows.stored / self.whole.problem.rows.stored
        self.whole.passes += share * (oracle.passes - self.counted)
        self.counted = oracle.passes
        W = np.zeros(self.whole.problem.shape)
        W[:, self.entries] = self.solver.point.W
        return W, status == "converged"


class SubproblemStop:
    """Stops once the gradient alone would prove the monitor's goal or, unless `exact`, once progress has slowed."""

    checked = False

    def __init__(self, monitor: Monitor, oracle: Oracle, exact: bool) -> None:
        self.monitor, self.oracle, self.exact = monitor, oracle, exact
        self.values: list[float] = []

    def observe(self, point: Point) -> Status | None:
        values = self.values
        values.append(point.value)
        if not self.exact and len(values) > 2 and values[-2] - values[-1] <= ROUGH * (values[0] - values[-1]):
            return "converged"
        return "converged" if _slope_gap(self.oracle, point) <= GOAL_SHARE * self.monitor.goal(point) else None

    def goal(self, point: Point) -> float:
        return AIM_SHARE * self.monitor.goal(point)

    def is_met(self, solver: ProxNewton, step: NewtonStep, last: bool) -> bool:
        return False

    def needs_precision(self, point: Point, stalled: bool) -> bool:
        return False

    def smoothing_tolerance(self, point: Point) -> float:
        return math.inf


def _slope_gap(oracle: Oracle, point: Point) -> float:
    """About the gap that θ = loss′(z) proves. The loss's part grows as the square of how far θ must shrink."""
    gap, factor = penalty_gap(oracle, point.W, oracle.centred(point.gradient))
    return gap + (1 - factor) ** 2 * abs(point.objective)


def _is_worth_copying(oracle: Oracle, columns: np.ndarray) -> bool:
    rows, density = oracle.problem.rows, oracle.stats.density
    if rows.sparse:
        return len(columns) > 0 and density[columns].sum() < MAX_SPARSE_SHARE * density.sum()
    return 0 < len(columns) < MAX_DENSE_SHARE * rows.columns
