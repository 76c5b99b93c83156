"""How much curvature a fit can afford. Costs are modelled from the problem's shape, never read off a clock."""

import numpy as np

from talweg.data.gram import Request
from talweg.solvers.curvature import Plan
from talweg.solvers.problem import Point, Problem

# Rough nanoseconds on one core. Only their ratios matter.
DENSE_ENTRY, SPARSE_ENTRY, ROW, PAIR, BLAS_PRODUCT, CALL = 0.8, 2.0, 15.0, 1.3, 0.17, 100_000.0
#: The most numbers that the formed part of a Hessian may hold.
MOST_ENTRIES = 1 << 24
#: A sample has at least this many rows per column, and this share of all rows.
ROWS_PER_COLUMN, LEAST_SHARE = 30, 1 / 16


class Budget:
    """Spends on curvature in proportion to the work done so far.

    An easy problem then ends before much is spent, and a hard one reaches exact Newton steps having wasted at
    most a constant factor.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        rows, survey, K = problem.rows, problem.survey, problem.shape[0]
        entry = SPARSE_ENTRY if rows.sparse else DENSE_ENTRY
        self.pass_cost = rows.stored * entry * (1 + 0.4 * (K - 1)) + rows.count * K * ROW + 3 * CALL
        self.forming = 0.0
        # Other columns lose at most a digit by being centred after the sums, and keep their zeros.
        off_centre = problem.intercept & (survey.mean**2 > 9 * survey.variance)
        self.centre = np.append(np.where(off_centre, survey.mean, 0.0), 0.0)
        self.density = np.append(np.where(off_centre, 1.0, survey.density), 1.0)
        l2 = problem.penalty.l2[:-1] if problem.penalty.has_l2 else 1.0
        size = survey.variance if problem.intercept else survey.variance + survey.mean**2
        self.stiffness = size / l2 * (1 + 1e-3 * survey.density)

    @property
    def spent(self) -> float:
        return self.problem.passes * self.pass_cost + self.forming

    def plan(self, point: Point, allowance: float | None = None) -> Plan:
        """The fullest curvature that the allowance buys; by default a share of the work so far."""
        problem = self.problem
        K, p = problem.shape
        if allowance is None:
            allowance = 2 * self.pass_cost + 20 * CALL + self.spent / 2
        columns = np.arange(p - 1)
        options = [self._priced(columns, True, K > 1)]
        if problem.penalty.has_l1:  # its alternative is many passes a step, so a matrix is worth more
            options = [option for option in options if option.cost <= allowance]
            columns, allowance = working_set(problem, point), allowance + 8 * self.pass_cost
            options.append(self._priced(columns, False, K > 1))
        plan = next((option for option in options if option.cost <= allowance), None)
        if plan is None:
            plan = self._partial(columns, allowance / (4 if problem.penalty.has_l1 else 1))
        self.forming += plan.cost
        return plan

    def exact(self) -> Plan:
        """The whole Hessian of all the rows. Its cost is infinite if it is too large to hold."""
        K, p = self.problem.shape
        return self._priced(np.arange(p - 1), True, K > 1, self.problem.rows.count)

    def _partial(self, columns: np.ndarray, allowance: float) -> Plan:
        """Pivot on as many of the stiffest columns as the allowance covers."""
        plan, rank = self._priced(columns[:0], True, False), 4
        most = int(min(len(columns), MOST_ENTRIES // self.problem.shape[1]))
        if most < len(columns):
            columns = columns[np.argpartition(-self.stiffness[columns], most)[:most]]
        ranked = columns[np.argsort(-self.stiffness[columns], kind="stable")]
        while len(plan.request.pivots) <= most:
            larger = self._priced(np.sort(ranked[:rank]), True, False)
            if larger.cost > allowance:
                break
            plan, rank = larger, rank * 3 // 2
        return plan

    def _priced(self, columns: np.ndarray, wide: bool, coupled: bool, rows: int | None = None) -> Plan:
        problem = self.problem
        n, (K, p) = problem.rows.count, problem.shape
        pivots = np.append(columns, p - 1)
        k = len(pivots)
        covered = p if wide else k
        heavy = self.density[pivots].sum()
        light = self.density.sum() - heavy if wide else 0.0
        by_pairs = problem.rows.stored / n + 2 * ROW + PAIR * (heavy + 4) * (heavy / 2 + light)
        by_blas = 2 * p + BLAS_PRODUCT * (k * k / 2 + 2 * k * (covered - k)) + (k + covered if k < p else 0)
        grams = K * (K - 1) / 2 if coupled else 1
        per_row = min(by_pairs, by_blas) * grams
        variables = K if coupled else 1
        if rows is None:
            affordable = (self.pass_cost / 2 + 5 * CALL + self.spent / 16) / per_row
            rows = int(max(affordable, ROWS_PER_COLUMN * covered * variables, LEAST_SHARE * n))
            rows = n if rows > n / 2 else rows
        entries = k * covered * variables**2
        factors = K if problem.penalty.has_l1 and not coupled else 1
        cost = (
            rows * per_row
            + grams * CALL
            + factors * entries * (20 + BLAS_PRODUCT * k * variables * (1 - k / covered / 1.5))
        )
        request = Request(pivots, self.centre, wide, by_pairs < by_blas)
        return Plan(rows, request, coupled, cost if entries <= max(MOST_ENTRIES, p) else np.inf)


def working_set(problem: Problem, point: Point) -> np.ndarray:
    """Under L1: the columns in use, and as many again of those whose gradient most exceeds the penalty."""
    used = np.abs(point.W[:, :-1]).max(axis=0) > 0
    gradient = point.gradient[:, :-1] - point.gradient[:, -1:] * (problem.survey.mean * problem.intercept)
    excess = np.where(used | ~problem.free[:-1], 0.0, np.abs(gradient).max(axis=0) / problem.penalty.l1[:-1])
    wanting, room = np.flatnonzero(excess > 0.9), max(int(used.sum()), 100)
    if len(wanting) > room:
        wanting = wanting[np.argpartition(-excess[wanting], room)[:room]]
    used[wanting] = True
    return np.flatnonzero(used)
