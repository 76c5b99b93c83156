"""How much curvature a fit can afford. Costs are modelled from the problem's shape, never read off a clock."""

import numpy as np

from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic.curvature import HessianPlan
from talweg.kernels.gram import GramRequest

# Rough nanoseconds on one core. Only their ratios matter.
DENSE_ENTRY, SPARSE_ENTRY = 1.3, 4.0  # reading a stored number in a pass
ROW, CALL = 20.0, 100_000.0  # one row's loss; one round of calls from Python
PAIR, BLAS_PRODUCT, ENTRY = 1.2, 0.13, 15.0  # a scattered multiply-add; one in BLAS; copying a Hessian's entry about
#: Bytes of Hessian at which scattered additions to it take twice as long.
CACHE = 8e6
#: The most numbers that the formed part of a Hessian may hold.
MAX_ENTRIES = 1 << 24
#: A sample has at least this many rows per column, and this share of all rows.
ROWS_PER_COLUMN, MIN_SHARE = 30, 1 / 16


class CostModel:
    """Spends on each curvature about as much as the passes that the last one needed.

    An easy problem then ends before much is spent, and a hard one reaches exact Newton steps having wasted at
    most a constant factor.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        rows, survey, K = problem.rows, problem.survey, problem.shape[0]
        entry = SPARSE_ENTRY if rows.sparse else DENSE_ENTRY
        self.pass_cost = rows.stored * entry * (1 + 0.25 * (K - 1)) + rows.count * K * ROW + 3 * CALL
        #: The cost of all plans so far, what the next may cost beyond the usual, and the passes at the last.
        self.forming, self.extra, self.planned = 0.0, 0.0, problem.passes
        # Forming and factoring hold about a dozen copies. A limit on memory is no reason to go without a small one.
        self.most_entries = int(min(MAX_ENTRIES, max(rows.memory / 100, 1 << 20)))
        # Other columns lose at most a digit by being centred after the sums, and keep their zeros.
        off_centre = problem.intercept & (survey.mean**2 > 9 * survey.variance)
        self.centre = np.append(np.where(off_centre, survey.mean, 0.0), 0.0)
        self.density = np.append(np.where(off_centre, 1.0, survey.density), 1.0)
        l2 = problem.penalty.l2[:-1] if problem.penalty.has_l2 else 1.0
        size = survey.variance if problem.intercept else survey.variance + survey.mean**2
        self.stiffness = size / l2 * (1 + 1e-3 * survey.density)
        self.filled = self.density.sum()
        curvature = size * min(problem.loss.most_curvature, 1.0)
        matters = curvature / np.maximum(curvature + problem.penalty.l2[:-1], 1e-300)
        #: How many rows an even sample needs for each column's curvature to be about right.
        self.rarity = (matters**2 / np.maximum(survey.density, 1e-300)).max()

    @property
    def spent(self) -> float:
        return self.problem.passes * self.pass_cost + self.forming

    def restart(self, spent: float) -> None:
        """Count only so much of the work so far, as a neighbouring problem begins."""
        self.forming, self.extra, self.planned = self.forming + spent - self.spent, 0.0, self.problem.passes

    def plan(self, point: Point) -> HessianPlan:
        """The fullest curvature that the budget will buy."""
        problem = self.problem
        K, p = problem.shape
        if problem.passes > 8:
            self.extra = max(self.extra, 1.5 * (problem.passes - self.planned - 2) * self.pass_cost)
        self.planned, columns, extra = problem.passes, np.arange(p - 1), self.extra
        allowance = 3 * self.pass_cost + 30 * CALL + extra
        plan = self._priced(columns, True, K > 1)
        if plan.cost > allowance and problem.penalty.has_l1:
            # The alternative to a matrix is many passes a step, so one is worth more. A working set is grown
            # by stages only while the rows could fail to determine so many coefficients at once.
            columns, allowance = working_set(problem, point, problem.rows.count // 4), allowance + 5 * self.pass_cost
            plan = self._priced(columns, False, K > 1)
        if plan.cost > allowance:
            plan = self._partial(columns, extra / (4 if problem.penalty.has_l1 else 1))
        self.forming += plan.cost
        return plan

    def exact(self) -> HessianPlan:
        """The whole Hessian of all the rows. Its cost is infinite if it is too large to hold."""
        K, p = self.problem.shape
        return self._priced(np.arange(p - 1), True, K > 1, self.problem.rows.count)

    def _partial(self, columns: np.ndarray, extra: float) -> HessianPlan:
        """Pivot on the stiffest columns: a few, and more as the extra allows or if they hold most of the data."""
        most = int(min(len(columns), self.most_entries // self.problem.shape[1]))
        if most < len(columns):
            columns = columns[np.argpartition(-self.stiffness[columns], most)[:most]]
        ranked, rank = columns[np.argsort(-self.stiffness[columns], kind="stable")], 4
        plan = self._priced(np.sort(ranked[:rank]), True, False)
        lopsided = self.density[ranked[:200]].sum() > self.filled / 2
        allowance = plan.cost + extra + 30 * CALL + lopsided * 2 * self.pass_cost
        while (
            rank < most
            and (larger := self._priced(np.sort(ranked[: (rank := rank * 3 // 2)]), True, False)).cost <= allowance
        ):
            plan = larger
        return plan

    def _priced(self, columns: np.ndarray, wide: bool, coupled: bool, rows: int | None = None) -> HessianPlan:
        problem = self.problem
        n, (K, p) = problem.rows.count, problem.shape
        pivots = np.append(columns, p - 1)
        k, covered, classes = len(pivots), p if wide else len(pivots), K if coupled else 1
        heavy = self.density[pivots].sum()
        light = self.filled - heavy if wide else 0.0
        pair = PAIR * (1 + min(k * covered * 8 / CACHE, 8.0))
        by_pairs = problem.rows.stored / n + ROW * (1 + self.filled / 2) + pair * (heavy + 3) * (heavy / 2 + light)
        by_blas = 3 * p + BLAS_PRODUCT * (k * k / 2 + 2 * k * (covered - k)) + (k + covered if k < p else 0)
        grams = K * (K - 1) / 2 if coupled else 1
        per_row = min(by_pairs, by_blas) * grams
        if rows is None:
            needed = ROWS_PER_COLUMN * max(k * classes, 4 * (covered - k) / max(light, 4.0))
            rows = int(max((0.7 * self.pass_cost + 5 * CALL + self.spent / 16) / per_row, needed, MIN_SHARE * n))
            rows = n if rows > n / 2 else rows
        entries = k * covered * classes**2
        factors = K if problem.penalty.has_l1 and not coupled else 1
        factoring = factors * entries * (ENTRY + BLAS_PRODUCT * k * classes * (1 - k / covered / 1.2))
        cost = rows * per_row + grams * CALL + factoring if entries <= max(self.most_entries, 5 * p) else np.inf
        # Finding the unusual rows takes a pass. It pays where a column that matters is rare, or the fit is long.
        by_reach = self.rarity > rows / 5 or self.spent > 15 * self.pass_cost
        return HessianPlan(rows, GramRequest(pivots, self.centre, wide, by_pairs < by_blas), coupled, by_reach, cost)


def working_set(problem: Problem, point: Point, safe: int) -> np.ndarray:
    """Under L1: the columns in use and those that want in; past `safe` in all, only as many as are in use."""
    used = np.abs(point.W[:, :-1]).max(axis=0) > 0
    gradient = point.gradient[:, :-1] - point.gradient[:, -1:] * (problem.survey.mean * problem.intercept)
    excess = np.where(used | ~problem.free[:-1], 0.0, np.abs(gradient).max(axis=0) / problem.penalty.l1[:-1])
    wanting, room = np.flatnonzero(excess > 0.9), max(int(used.sum()), 100)
    if len(wanting) > max(room, safe - used.sum()):
        wanting = wanting[np.argpartition(-excess[wanting], room)[:room]]
    used[wanting] = True
    return np.flatnonzero(used)
