"""How much of the Hessian a fit can afford. Costs are modelled from the problem's shape, never read off a clock.

A poor choice here costs time and nothing else, since the certificate does not depend on it. The constants are rounded
from timings of the kernels and of whole fits.
"""

import math
from functools import partial

import numpy as np

from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.coarse_space import ROWS_PER_DIRECTION
from talweg.glm.quadratic.sampled_hessian import HessianPlan
from talweg.glm.quadratic.working_set import working_set
from talweg.kernels.gram import GramRequest, suits_vectors
from talweg.kernels.tiles import VECTOR

# Rough nanoseconds on one core. Only their ratios matter.
DENSE_ENTRY, SPARSE_ENTRY = 1.3, 4.0  # reading a stored number in a pass
ROW, CALL = 20.0, 100_000.0  # one row's loss; one round of calls from Python
PAIR, BLAS_PRODUCT, ENTRY = 1.2, 0.13, 15.0  # a scattered multiply-add; one in BLAS; copying a Hessian's entry about
VECTOR_ENTRY = 3.5  # adding a sparse entry's products with one vector of pivots
COEFFICIENT, PROOF_ROW = 20.0, 100.0  # a step's arithmetic on a coefficient; the certificate's on a sampled row's score
GATHER, CODED_BLOCK = 20.0, 1 << 18  # all the fetches of a sampled row's code; the rows that share one matrix of sums
#: A further class adds this share to the cost of an entry, which is loaded once for all of them.
EXTRA_CLASS = 0.25
#: Bytes of Hessian at which scattered additions to it take twice as long, and the most that this slowing grows to.
CACHE, MAX_SLOWDOWN = 8e6, 8.0

#: The most numbers that the formed part of a Hessian may hold, which is 128 MB.
MAX_ENTRIES = 1 << 24
#: Under a limit on memory, an entry is reckoned at this many bytes, as forming and factoring hold about a dozen copies.
BYTES_PER_ENTRY = 100
#: A matrix of this many entries is allowed under any limit.
MIN_ENTRIES = 1 << 20

#: A sample has at least this many rows per variable, and this share of all rows. Its error is then about a fifth.
ROWS_PER_VARIABLE, MIN_SHARE = 30, 1 / 16
#: A sample may cost this share of a pass, plus this many rounds of calls, plus this share of the work so far.
SAMPLE_PASSES, SAMPLE_CALLS, SAMPLE_SHARE_OF_WORK = 0.6, 5, 1 / 16
#: Any Hessian may cost this many passes, and this much time, which nobody would notice.
USUAL_PASSES, UNNOTICED = 3, 30 * CALL
#: Where the penalty is not smooth, the alternative to a matrix is several passes a step, so it is worth so many more.
NONSMOOTH_PASSES = 5
#: Most fits end within this many passes. After that, a Hessian may cost this multiple of the passes that the last one
#: needed beyond the two that any step takes.
EASY_PASSES, GROWTH, STEP_PASSES = 8, 1.5, 2
#: After this many passes' work, one more to find the unusual rows is cheap. So it is if an even sample would see some
#: column that matters fewer than this many times.
LONG_FIT_PASSES, MIN_SIGHTINGS = 15, 5

#: A partial factorisation starts from this many pivots, which with the intercept and the diagonal fill one vector.
MIN_PIVOTS = 2
#: If this many columns hold half the non-zeros, as common words do, more pivots repay a few further passes.
COMMON_COLUMNS = 200
#: In coded rows, pivots cost no time by the row, and levels that are rarer than this hardly interfere with the rest.
COMMON_LEVEL = 1 / 500
#: But each pivot meets every level. At one entry for so many codes, the matrix and its copies weigh as the rows do.
#: That allowance doubles as a fit grows long.
CODES_PER_ENTRY = 32
#: In the ranking of pivots, a free column has this share of the least penalty, and density counts this little.
NO_PENALTY, TIE_BREAK = 1e-12, 1e-3
#: Common columns may have a Hessian that costs this many further passes.
COMMON_PASSES = 3
#: A column outside the pivots needs only its diagonal, for which it counts as this many variables over a row's entries.
DIAGONAL_VARIABLES = 4
#: All the reads of one entry of a partial factor, which is read twice in each step that it serves.
FACTOR_READS = 20.0

#: The ranks that a coarse space may have. With the intercept, each is near a multiple of the kernels' tile.
COARSE_RANKS = (192, 128, 92, 60, 44, 32, 20, 12)
#: A coarse space may cost this many passes, and this share of the extra.
COARSE_PASSES, COARSE_SHARE_OF_EXTRA = 3, 0.1
#: Its sample has this many rows for each of its variables, and it is of no use with more columns for each direction.
COARSE_ROWS_PER_VARIABLE, MAX_COLUMNS_PER_DIRECTION = 4, 64
#: Where the curvature is within this multiple of the ridge, a coarse space and a diagonal serve from the start.
MAX_EXCESS = 10


class CostModel:
    """Spends on each Hessian about as much as the passes that the last one needed.

    An easy problem then ends before much is spent, and a hard one reaches exact Newton steps having wasted at
    most a constant factor.
    """

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        problem, stats = oracle.problem, oracle.stats
        rows, K = problem.rows, problem.shape[0]
        entry = (SPARSE_ENTRY if rows.sparse and not rows.coded else DENSE_ENTRY) * (1 + EXTRA_CLASS * (K - 1))
        #: That of a pass, and of the work on the coefficients that goes with it.
        self.pass_cost = rows.stored * entry + rows.count * K * ROW + 3 * CALL + K * rows.columns * COEFFICIENT
        self.max_entries = int(min(MAX_ENTRIES, max(rows.memory / BYTES_PER_ENTRY, MIN_ENTRIES)))
        #: The cost of all Hessians so far.
        self.forming_cost = 0.0
        #: What the next may cost beyond the usual.
        self.extra = 0.0
        self.passes_at_last_plan = oracle.passes
        self.density = np.where(oracle.rough_centre != 0, 1.0, np.append(stats.density, 1.0))
        self.nonzeros_per_row = self.density.sum()
        self.stiffness = _stiffness(oracle)
        relevance = column_relevance(oracle)
        self.relevant_columns = float(relevance.sum())
        #: How many rows an even sample needs to see each column whose curvature matters beside its penalty.
        self.rarity = (relevance**2 / np.maximum(stats.density, 1e-300)).max()

    @property
    def spent(self) -> float:
        return self.oracle.passes * self.pass_cost + self.forming_cost

    @property
    def next_extra(self) -> float:
        """What a Hessian that is planned now may cost beyond the usual."""
        needed = self.oracle.passes - self.passes_at_last_plan - STEP_PASSES
        return max(self.extra, GROWTH * needed * self.pass_cost) if self.oracle.passes > EASY_PASSES else self.extra

    def restart(self, oracle: Oracle, spent: float) -> None:
        """Go on to a neighbouring problem, counting only so much of the work so far."""
        self.oracle = oracle
        self.forming_cost += spent - self.spent
        self.extra = 0.0
        self.passes_at_last_plan = oracle.passes

    def plan(self, point: Point) -> HessianPlan:
        """The fullest Hessian that the fit can afford now."""
        oracle = self.oracle
        K, p = oracle.problem.shape
        smooth = oracle.problem.penalty.smooth
        self.extra, self.passes_at_last_plan = self.next_extra, oracle.passes
        columns, allowance = np.arange(p - 1), USUAL_PASSES * self.pass_cost + UNNOTICED + self.extra
        plan = self._priced(columns, wide=True, coupled=K > 1)
        if plan.cost > allowance and not smooth:
            columns = working_set(oracle, point)
            allowance += NONSMOOTH_PASSES * self.pass_cost
            plan = self._priced(columns, wide=False, coupled=K > 1)
        if plan.cost > allowance:
            plan = self._for_many_classes(columns, point) if K > 1 and smooth else self._partial(columns)
        self.forming_cost += plan.cost
        return plan

    def exact(self, columns: np.ndarray | None = None) -> HessianPlan:
        """The Hessian of all the rows, among these columns or all. Its cost is infinite if it is too large to hold."""
        problem = self.oracle.problem
        K, p = problem.shape
        chosen = np.arange(p - 1) if columns is None else columns
        return self._priced(chosen, wide=columns is None, coupled=K > 1, rows=problem.rows.count)

    def _for_many_classes(self, columns: np.ndarray, point: Point) -> HessianPlan:
        """One block for all the classes to share, with a coarse space if the ridge leaves it little else to mend."""
        if self._ridge_dominates(point):
            stiffest = np.sort(np.argsort(-self.stiffness)[:MIN_PIVOTS])
            if plan := self._two_level(self._priced(stiffest, wide=True, coupled=False)):
                return plan
        plan = self._partial(columns)
        can_grow = len(plan.request.pivots) <= len(columns) or self.oracle.passes <= 2 * LONG_FIT_PASSES
        return plan if can_grow else self._two_level(plan) or plan

    def _partial(self, columns: np.ndarray) -> HessianPlan:
        """Pivot on the stiffest columns: a few, and more as the extra allows or if they hold most of the data."""
        problem = self.oracle.problem
        p, coded = problem.shape[1], problem.rows.coded
        rank, most, block_diagonal = MIN_PIVOTS, self.max_entries // p, False
        if coded:
            doublings = min(self.oracle.passes // LONG_FIT_PASSES, 8)
            most = min(most, int((problem.rows.stored // CODES_PER_ENTRY + MIN_ENTRIES) * 2**doublings // p))
            common = min(int(np.count_nonzero(self.density[columns] > COMMON_LEVEL)), 4 * COMMON_COLUMNS)
            block_diagonal = common > most and problem.intercept
            if block_diagonal:  # it is better to cross all the common levels with each other than a few with all
                most = math.isqrt(self.max_entries) - 1
            rank = max(rank, min(common, most))
        limit = min(len(columns), most)
        if limit < len(columns):
            columns = columns[np.argpartition(-self.stiffness[columns], limit)[:limit]]
        ranked = columns[np.argsort(-self.stiffness[columns], kind="stable")]
        priced = partial(self._priced, wide=True, coupled=False, block_diagonal=block_diagonal)
        plan = priced(np.sort(ranked[:rank]))
        if not problem.penalty.smooth:  # a few more pivots would not make up for a diagonal from fewer rows
            priced = partial(priced, rows=plan.rows)
        # An active-set solver factorises again for each face, about four times a step.
        allowance = plan.cost + self.extra / (1 if problem.penalty.smooth else 4) + UNNOTICED
        has_common = self.density[ranked[:COMMON_COLUMNS]].sum() > self.nonzeros_per_row / 2
        if has_common and problem.penalty.smooth and not coded:
            allowance += COMMON_PASSES * self.pass_cost
        while rank < limit:
            rank = min(rank * 3 // 2, limit)
            larger = priced(np.sort(ranked[:rank]))
            if larger.cost > allowance:
                break
            plan = larger
        return plan

    def _ridge_dominates(self, point: Point) -> bool:
        """Whether an average column's curvature, for an average class, is within a small multiple of its ridge."""
        penalty = self.oracle.problem.penalty
        class_mass = point.rounding.slope_mass / 2 / len(point.W)  # as it is when the probabilities are calibrated
        return penalty.strongly_convex and class_mass * (self.oracle.mean_squares / penalty.l2[:-1]).mean() < MAX_EXCESS

    def _two_level(self, plan: HessianPlan) -> HessianPlan | None:
        """The plan with the largest coarse space that the fit can afford, if that is large enough to matter."""
        problem = self.oracle.problem
        (K, p), count = problem.shape, problem.rows.count
        allowance = COARSE_PASSES * self.pass_cost + COARSE_SHARE_OF_EXTRA * self.extra
        for rank in COARSE_RANKS:
            variables = K * (rank + 1)
            if not (p / MAX_COLUMNS_PER_DIRECTION <= rank < p and variables**2 <= self.max_entries):
                continue
            rows = min(
                max(plan.rows if len(plan.request.pivots) == p else 0, COARSE_ROWS_PER_VARIABLE * variables), count
            )
            projecting = rows / count * self.pass_cost * rank / (2 * K)
            pairs = (
                K * (K - 1) / 2 * (CALL / 2 + rows * ENTRY / 2) + K * ROWS_PER_DIRECTION * rank**3 * BLAS_PRODUCT / 2
            )
            cost = projecting + pairs + variables**2 * (ENTRY + BLAS_PRODUCT * variables / 6)
            if cost <= allowance:
                return plan._replace(rows=rows, coarse_rank=rank, cost=plan.cost + cost)
        return None

    def _priced(
        self, columns: np.ndarray, wide: bool, coupled: bool, rows: int | None = None, block_diagonal: bool = False
    ) -> HessianPlan:
        """The plan that pivots on these columns and the intercept, on a sample of the size that they need."""
        problem = self.oracle.problem
        K, p = problem.shape
        pivots = np.append(columns, p - 1)
        k = len(pivots)
        covered = p if wide else k
        classes = K if coupled else 1
        grams = K * (K - 1) / 2 if coupled else 1
        in_pivots = self.density[pivots].sum()
        in_others = self.nonzeros_per_row - in_pivots if wide else 0.0

        # One row by pairs: read it, list its non-zeros, and add their products, with the pivots padded to fours.
        pair = PAIR * (1 + min(k * covered * 8 / CACHE, MAX_SLOWDOWN))
        listing = problem.rows.stored / problem.rows.count + ROW * (1 + self.nonzeros_per_row / 2)
        by_pairs = listing + pair * (in_pivots + 3) * (in_pivots / 2 + in_others)
        if k < covered and problem.rows.sparse and suits_vectors(pivots, self.oracle.rough_centre):
            vectors = k // VECTOR + 1
            by_pairs = ROW + (self.nonzeros_per_row + k) * vectors * VECTOR_ENTRY * (
                1 + min(vectors * p * 32 / CACHE, 2)
            )
        # One row by BLAS: fill a dense copy, pick out the pivots if they are not all, and multiply.
        copying = 3 * p + (k + covered if k < p else 0)
        by_blas = copying + BLAS_PRODUCT * (k * k / 2 + 2 * k * (covered - k))
        per_row = min(by_pairs, by_blas) * grams
        if width := problem.rows.coded:  # one addition for each pair of terms, whatever their features
            per_row = (ROW + width * (GATHER + PAIR * width / 2)) * grams

        if rows is None:
            others = min(covered - k, self.relevant_columns) if width else covered - k
            rows = self._sample_size(
                per_row + K * PROOF_ROW, max(k * classes, DIAGONAL_VARIABLES * others / max(in_others, 4.0))
            )
        covered = k if block_diagonal else covered
        entries = k * covered * classes**2
        factors = 1 if problem.penalty.smooth or coupled else K
        # A whole Cholesky factorisation takes a sixth of the products of the triangular solves for a partial one.
        factoring = factors * entries * (ENTRY + BLAS_PRODUCT * k * classes * (1 - 5 / 6 * k / covered))
        if width:
            factoring += (
                (1 + problem.rows.count // CODED_BLOCK) * grams * (k * covered * ENTRY / 2 + width**2 * CALL / 8)
            )
        fits = entries <= max(self.max_entries, (MIN_PIVOTS + 1) * p)
        if k < covered:
            factoring += FACTOR_READS * entries * (1 + EXTRA_CLASS * (K - 1))
        cost = rows * per_row + grams * CALL + factoring if fits else np.inf
        by_leverage = self.rarity > rows / MIN_SIGHTINGS or self.spent > LONG_FIT_PASSES * self.pass_cost
        request = GramRequest(pivots, self.oracle.rough_centre.copy(), wide, by_pairs < by_blas)
        return HessianPlan(rows, request, coupled, by_leverage, cost, block_diagonal)

    def _sample_size(self, per_row: float, variables: float) -> int:
        count = self.oracle.problem.rows.count
        affordable = SAMPLE_PASSES * self.pass_cost + SAMPLE_CALLS * CALL + SAMPLE_SHARE_OF_WORK * self.spent
        if not self.oracle.problem.penalty.smooth:  # a step takes several passes, and a better matrix saves some
            affordable *= 2
        rows = int(max(affordable / per_row, ROWS_PER_VARIABLE * variables, MIN_SHARE * count))
        return count if rows > count / 2 else rows  # past half of the rows, drawing them costs more than it saves


def column_relevance(oracle: Oracle) -> np.ndarray:
    """The share of each column's curvature that is not its ridge's. The sum is about the degrees of freedom."""
    problem = oracle.problem
    curvature = oracle.mean_squares * min(problem.loss.most_curvature, 1.0)
    return curvature / np.maximum(curvature + problem.penalty.l2[:-1], 1e-300)


def _stiffness(oracle: Oracle) -> np.ndarray:
    """How far each column's curvature exceeds its penalty's. Only the order matters, and density breaks ties."""
    penalty = oracle.problem.penalty
    l2 = penalty.l2[:-1]
    if not penalty.strongly_convex:  # a column with no penalty at all goes before the others
        usual = l2[l2 > 0].min() if l2.any() else 1.0
        l2 = np.where(l2 > 0, l2, usual * np.where(penalty.unpenalised[:-1], NO_PENALTY, 1.0))
    return oracle.mean_squares / l2 * (1 + TIE_BREAK * oracle.stats.density)
