"""The certificate where some columns have no penalty, so that the dual point must make v = Xᵀ(sθ) vanish on them.

A Newton step on the exact Hessian of those columns projects θ onto that subspace, but only in the directions that the
factorisation resolves. So each direction that it drops must be shown to move no score, on the rows themselves.

A coefficient that a bound holds needs only a v of the right sign. Treating it as free instead is a relaxation, so the
choice between the two affects how tight the bound is, and never whether it is true.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate import dual_candidates
from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.certificate.duality import adopt_candidate, bound_from, column_sums, loss_gap
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.sampled_hessian import SampledHessian
from talweg.kernels import passes
from talweg.kernels.gram import GramRequest, gram
from talweg.kernels.moments import row_squares
from talweg.maths.elementary import EPSILON
from talweg.maths.linear_algebra import scaled_eigh
from talweg.maths.losses.base import Loss

#: The Hessian of the free coefficients is decomposed whole, which at this size takes a second or two.
MAX_COEFFICIENTS = 2000
#: The correction that rounding leaves undone must cost less than this share of the gap. It is then under a
#: thousandth of the step, and so fits in the room that the step is shown to leave in the domain.
MAX_RESIDUE = 1e-6
#: A row is left out of the projection if its candidate θ is within this share of its change from the domain's edge.
EDGE = 1e-6
#: Held coefficients whose v turns out to have the wrong sign are freed, and the projection is repeated this often.
MAX_ROUNDS = 4
#: Each step of iterative refinement gains the digits that the factorisation resolves, four at least.
REFINEMENTS = 2

TOO_WIDE = f"a proof is limited to {MAX_COEFFICIENTS} coefficients without a penalty"
COLLINEAR = "some combination of the columns has almost no curvature, so the optimum may lie very far away"
UNBOUNDED = "no finite optimum is in sight: some coefficient may grow without limit"


class LowerBound(NamedTuple):
    value: float
    #: Why there is no bound, if there is none.
    obstacle: str = ""


def projected_bound(oracle: Oracle, point: Point, candidate: DualCandidate | None, target: np.ndarray) -> LowerBound:
    """A number that F is nowhere below. `point` must be the oracle's latest.

    θ starts from the candidate, or from the slopes. Coefficients that are on a bound in `target` are taken to be held.
    """
    assert point is oracle.latest
    problem, penalty = oracle.problem, oracle.problem.penalty
    free = penalty.unpenalised & (penalty.low < target) & (target < penalty.high)
    free[:, -1] = problem.intercept
    if free.sum() > MAX_COEFFICIENTS:
        return LowerBound(-math.inf, TOO_WIDE)
    change, count, read = problem.rows.total(_start_from, problem.loss, candidate)
    oracle.passes += read / problem.rows.count
    try:
        return _bound_by_rounds(oracle, point, point.gradient + change, count, free)
    finally:
        problem.rows.each(_finish)


def _bound_by_rounds(oracle: Oracle, point: Point, start: np.ndarray, count: int, free: np.ndarray) -> LowerBound:
    """`start` is v at the candidate, and `count` is the number of rows that take part in the projection."""
    problem, penalty = oracle.problem, oracle.problem.penalty
    best = LowerBound(-math.inf, COLLINEAR)
    for _ in range(MAX_ROUNDS):
        plan = CostModel(oracle).exact(np.flatnonzero(free[:, :-1].any(axis=0)))
        hessian = SampledHessian(oracle, plan, "exact_sample", count)
        if not np.isfinite(hessian.cross).all():
            return LowerBound(best.value, UNBOUNDED)
        system = FreeSystem(hessian, free)
        if system.drops_a_live_direction():
            return LowerBound(best.value, COLLINEAR)
        gradient = hessian.centred(start)
        step = hessian.uncentred(system.refined(-system.solve(gradient), gradient))
        # Twice the step must stay in the domain. That leaves room to absorb what rounding leaves of v, and it
        # fails when the optimum is at infinity, since the step then takes some θ right to the domain's edge.
        if problem.rows.total(_leaves_domain, problem.loss, _corrected_by(hessian, 2 * step)):
            return LowerBound(best.value, UNBOUNDED)
        _, groups, offered = problem.rows.total(adopt_candidate, problem.loss, _corrected_by(hessian, step))
        v = hessian.centred(column_sums(oracle, point, np.zeros(len(groups))))

        # An exactly feasible θ differs from this one by a correction whose squared size is the residue. By the
        # Cauchy-Schwarz inequality, that moves another column's v by at most √(residue × the column's curvature).
        residue = float(np.vdot(v, system.solve(v)))
        v, error = np.where(free, 0.0, v), np.zeros(problem.shape)
        if not free[:, :-1].all():
            error = np.where(free, 0.0, np.sqrt(residue * _diagonal(hessian)))
        factor = penalty.dual_scale(point.W, v, error)
        rows_gap = loss_gap(oracle, point, factor)
        if not residue <= MAX_RESIDUE * rows_gap:
            return LowerBound(best.value, COLLINEAR)
        gap = (math.sqrt(rows_gap) + math.sqrt(2 * residue)) ** 2
        gap += penalty.fenchel_young_gap(point.W, factor * v, factor * error)
        bound = bound_from(oracle, point, gap, np.abs(groups).sum() / (offered or 1.0))
        if bound > best.value:
            best = LowerBound(bound)

        wrong = _pulled_off_bound(oracle, point.W, v, error) & ~free
        free = free | wrong
        if not wrong.any() or free.sum() > MAX_COEFFICIENTS:
            break
    return best


def _pulled_off_bound(oracle: Oracle, W: np.ndarray, v: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The unpenalised coefficients that some v within the error pushes towards their further bound."""
    penalty = oracle.problem.penalty
    above, below = penalty.high - W, W - penalty.low
    return penalty.unpenalised & (((v - error < 0) & (above > below)) | ((v + error > 0) & (below > above)))


class FreeSystem:
    """The Newton equations of the free coefficients, in the Hessian's centred variables."""

    def __init__(self, hessian: SampledHessian, free: np.ndarray) -> None:
        self.hessian, self.free = hessian, free.copy()
        if len(free) > 1:  # softmax depends only on differences, so where every class is free the last may stand still
            self.free[-1] &= ~free.all(axis=0)
        chosen = self.free[:, hessian.columns].ravel()
        self.decomposition = scaled_eigh(hessian.matrix()[np.ix_(chosen, chosen)])
        self.resolved = self.decomposition.resolved()
        self.root = self.decomposition.inverse_root(self.resolved)

    def solve(self, G: np.ndarray) -> np.ndarray:
        return self._placed(self.root @ (self.root.T @ G[self.free]))

    def refined(self, V: np.ndarray, gradient: np.ndarray | float) -> np.ndarray:
        """V, after iterative refinement of the equations HV + gradient = 0."""
        for _ in range(REFINEMENTS):
            V = V - self.solve(self.hessian.times(V) + gradient)
        return V

    def drops_a_live_direction(self) -> bool:
        """Whether some unresolved direction moves a row's score by more than the rounding of that product."""
        oracle = self.hessian.oracle
        if self.resolved.all():
            return False
        empty = np.append(oracle.stats.density == 0, False)
        dropped = [self._placed(vector) for vector in self.decomposition.directions[:, ~self.resolved].T]
        dropped = [self.refined(V, 0.0) if V[:, ~empty].any() else V for V in dropped]
        size = oracle.stats.root_mean_square
        size[size == 0] = 1.0
        oracle.passes += 2
        directions = np.concatenate([self.hessian.uncentred(V) for V in dropped])
        return bool(oracle.problem.rows.total(_moved_rows, directions, size, len(self.free)))

    def _placed(self, vector: np.ndarray) -> np.ndarray:
        V = np.zeros(self.free.shape)
        V[self.free] = vector
        return V


def _diagonal(hessian: SampledHessian) -> np.ndarray:
    """For each column, no less than any score's diagonal entry in the Hessian."""
    oracle = hessian.oracle
    request = GramRequest(hessian.pivots[-1:], hessian.centre, wide=True, pairwise=oracle.problem.rows.sparse)
    oracle.passes += hessian.share
    return oracle.problem.rows.total(_block_diagonal, request)


def _block_diagonal(block: Block, request: GramRequest) -> np.ndarray:
    index, omega = block.workspace.exact_sample
    return gram(block.X, index, omega.sum(axis=1), request)[1]


def _start_from(block: Block, loss: Loss, candidate: DualCandidate | None) -> tuple[np.ndarray, int, int]:
    """Keep the candidate, and choose the rows that have room to change further.

    Returns its change to v, how many rows were chosen, and how many were read.
    """
    workspace = block.workspace
    omega = block.weight[:, None] * workspace.curvature
    chosen = omega[:, 0] > 0 if loss.outputs == 1 else block.weight > 0
    dual_change = np.zeros_like(workspace.slopes)
    index = block.every[:0]
    if candidate:
        adopt_candidate(block, loss, candidate)
        index, _, _, change = workspace.dual_point
        dual_change[index] = change
        beyond = workspace.slopes[index] + (1 + EDGE) * change
        chosen[index[loss.outside_domain(block.y[index, None], beyond).any(axis=1)]] = False
    workspace.dual_change = dual_change
    workspace.exact_sample = block.every[chosen], omega[chosen]
    moved = passes.weighted_sum(block.X, index, block.weight[index, None] * dual_change[index])
    return moved, int(np.count_nonzero(chosen)), len(index)


def _finish(block: Block) -> None:
    block.workspace.discard("dual_change")
    block.workspace.discard("dual_point")


def _corrected_by(hessian: SampledHessian, step: np.ndarray) -> DualCandidate:
    return partial(_corrected, dual_candidates.linearised(hessian, step))


def _corrected(correction: DualCandidate, block: Block) -> tuple[np.ndarray, np.ndarray]:
    index, change = correction(block)
    total = block.workspace.dual_change.copy()
    total[index] += change
    return block.every, total


def _leaves_domain(block: Block, loss: Loss, candidate: DualCandidate) -> int:
    """How many of the projection's rows the candidate takes out of the domain."""
    index = block.workspace.exact_sample[0]
    theta = (block.workspace.slopes + candidate(block)[1])[index]
    return int(np.count_nonzero(loss.outside_domain(block.y[index, None], theta)))


def _moved_rows(block: Block, directions: np.ndarray, size: np.ndarray, outputs: int) -> int:
    lengths = np.linalg.norm((directions * size).reshape(-1, outputs * len(size)), axis=1).repeat(outputs)
    row_lengths = np.sqrt(1 + row_squares(block.X, np.zeros(len(size) - 1), size[:-1] ** -2))
    live, moved = block.every[block.weight > 0], 0
    for index in np.array_split(live, 1 + len(live) * len(directions) // 2**20):  # 8 MB of scores at a time
        allowed = 16 * EPSILON * row_lengths[index, None] * lengths
        moved += int(np.count_nonzero(~(np.abs(passes.scores(block.X, index, directions)) <= allowed)))
    return moved
