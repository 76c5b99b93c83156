"""The certificate where some columns have no penalty, so that the dual point must make v = Xᵀ(sθ) vanish on them.

A Newton step on the exact Hessian of those columns projects θ onto that subspace, but only in the directions that the
factorisation resolves. So each direction that it drops must be shown to move no score, on the rows themselves.

A coefficient that a bound holds needs only a v of the right sign. Treating it as free instead is a relaxation, so the
choice between the two affects how tight the bound is, and never whether it is true.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate import dual_candidates, stiff_columns
from talweg.glm.certificate.collinearity import collinear
from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.certificate.duality import ROUNDING, adopt_candidate, bound_from, column_sums, loss_gap
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.sampled_hessian import SampledHessian
from talweg.kernels import compensated, passes
from talweg.kernels.gram import GramRequest, gram
from talweg.kernels.moments import row_squares
from talweg.maths.linear_algebra import scaled_eigh
from talweg.maths.losses.base import Loss

#: The Hessian of the free coefficients is decomposed whole, which at this size takes a second or two.
MAX_COEFFICIENTS = 2000
#: The correction that rounding leaves undone must cost less than this share of the gap. It is then under a
#: thousandth of the step, and so fits in the room that the step is shown to leave in the domain.
MAX_RESIDUE = 1e-6
#: A change of the scores up to this moves a probability by under a fifth of itself, and the step left it half.
MAX_SOFTMAX_CHANGE = 0.1
#: A row is left out of the projection if its candidate θ is within this share of its change from the domain's edge.
EDGE = 1e-6
#: So is a row whose slope is within this share of the edge, which is just more than `outside_domain` forgives.
ON_EDGE = 1e-11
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
    change, count, read = problem.rows.total(_start_from, problem.loss, candidate, point.rounding.precise)
    oracle.passes += read / problem.rows.count
    if point.rounding.precise:
        change = change.rounded()
    try:
        return Projection(oracle, point, target, point.gradient + change, count).best_bound(free)
    finally:
        problem.rows.each(_finish)


class Projection:
    """`start` is v at the candidate, and `count` is the number of rows that take part."""

    def __init__(self, oracle: Oracle, point: Point, target: np.ndarray, start: np.ndarray, count: int) -> None:
        self.oracle, self.point, self.target, self.start, self.count = oracle, point, target, start, count
        self.problem, self.penalty = oracle.problem, oracle.problem.penalty
        #: The latest v, with the columns centred, and its error.
        self.v, self.error = oracle.centred(start), ROUNDING * (np.abs(start) + np.abs(point.gradient))
        #: For each penalised column, the curvature above which it is projected too.
        self.needed = np.full(start.shape[1], math.inf)

    def best_bound(self, free: np.ndarray) -> LowerBound:
        """Project, and again with any column that turns out to need it."""
        best = -math.inf
        self._add_stiff_columns()
        for _ in range(MAX_ROUNDS):
            bound = self._bound(free)
            if bound.obstacle:
                return LowerBound(best, bound.obstacle)
            best = max(best, bound.value)
            wrong = _pulled_off_bound(self.oracle, self.point.W, self.v, self.error) & ~free
            free = free | wrong
            if not (self._add_stiff_columns() or wrong.any()) or free.sum() > MAX_COEFFICIENTS:
                break
        return LowerBound(best, "" if best > -math.inf else COLLINEAR)

    def _add_stiff_columns(self) -> bool:
        """Whether there are new ones. They are sought only once plain sums have proved too coarse."""
        if not self.point.rounding.precise:
            return False
        needed = stiff_columns.needed_curvature(self.oracle, self.point, self.target, self.v, self.error)
        new = np.isfinite(needed) & np.isinf(self.needed)
        self.needed = np.where(new, needed, self.needed)
        return bool(new.any())

    def _bound(self, free: np.ndarray) -> LowerBound:
        oracle, point, rows, loss = self.oracle, self.point, self.problem.rows, self.problem.loss
        stiff = stiff_columns.stiffest(oracle, self.needed)
        plan = CostModel(oracle).exact(np.union1d(np.flatnonzero(free[:, :-1].any(axis=0)), stiff))
        hessian = SampledHessian(oracle, plan, "exact_sample", self.count)
        if not np.isfinite(hessian.cross).all():
            return LowerBound(-math.inf, UNBOUNDED)
        system = FreeSystem(hessian, free)
        if system.drops_a_live_direction():
            return LowerBound(-math.inf, COLLINEAR)
        wanted = np.zeros(free.shape)
        if len(stiff):
            free = free | system.worth_adding(stiff, self.needed)
            dropped, system = system.dropped, FreeSystem(hessian, free)
            if system.dropped > dropped:
                return LowerBound(-math.inf, COLLINEAR)
            wanted = stiff_columns.wanted_sums(oracle, self.target, hessian.centred(self.start))
            wanted[:, -1] = 0.0
        gradient = hessian.centred(self.start) - wanted
        step = hessian.uncentred(system.refined(-system.solve(gradient), gradient))
        # Twice the step must stay in the domain. That leaves room to absorb what rounding leaves of v, and it
        # fails when the optimum is at infinity, since the step then takes some θ right to the domain's edge.
        if rows.total(_leaves_domain, loss, _corrected_by(hessian, 2 * step)):
            return LowerBound(-math.inf, UNBOUNDED)
        _, groups = rows.total(adopt_candidate, loss, _corrected_by(hessian, step))
        v, error, mass = column_sums(oracle, point, np.zeros(len(groups)))
        error = error + (error[:, -1:] + ROUNDING * np.abs(v[:, -1:])) * np.abs(hessian.centre)
        v = hessian.centred(v)

        # A θ with exactly the wanted sums differs from this one by a correction whose squared size is at most the
        # residue. By the Cauchy-Schwarz inequality, it moves another column's v by at most √(residue × curvature).
        residue = system.squared_length(v - wanted, error)
        if not free[:, :-1].all():
            error = error + np.sqrt(residue * _diagonal(hessian))
        v, error = np.where(free, wanted, v), np.where(free, 0.0, error)
        if len(stiff):
            projected = np.asarray(free.all(axis=0))
            original = stiff_columns.originals(oracle, point, np.flatnonzero(projected[:-1]), stiff[~projected[stiff]])
            v, error = v[:, original], error[:, original]
        self.v, self.error = v, error
        factor = self.penalty.dual_scale(point.W, v, error)
        rows_gap = loss_gap(oracle, point, factor)
        if not (residue <= MAX_RESIDUE * rows_gap or system.has_room(residue, _corrected_by(hessian, step))):
            return LowerBound(-math.inf, COLLINEAR)
        gap = float(np.square(math.sqrt(rows_gap) + math.sqrt(2 * residue)))
        gap += self.penalty.fenchel_young_gap(point.W, factor * v, factor * error)
        return LowerBound(bound_from(point, gap, mass))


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
        self.dropped = int(np.count_nonzero(~self.resolved))
        self.root = self.decomposition.inverse_root(self.resolved)

    def solve(self, G: np.ndarray) -> np.ndarray:
        return self._placed(self.root @ (self.root.T @ G[self.free]))

    def squared_length(self, G: np.ndarray, error: np.ndarray) -> float:
        """The largest gᵀH⁻¹g for any g within `error` of G."""
        length = np.linalg.norm(G[self.free] @ self.root) + np.linalg.norm(error[self.free] @ np.abs(self.root))
        return float(length**2)

    def has_room(self, residue: float, candidate: DualCandidate) -> bool:
        """Whether the candidate stays in the domain under every correction of this squared size."""
        hessian, (K, p) = self.hessian, self.free.shape
        scales = np.zeros((K, p))
        scales[self.free] = self.decomposition.scale**2
        # In variables scaled to a unit diagonal, the correction's step is no longer than this.
        length = math.sqrt(residue / self.decomposition.values[self.resolved].min(initial=math.inf))
        rows, loss = hessian.oracle.problem.rows, hessian.oracle.problem.loss
        hessian.oracle.passes += 1
        return not rows.total(_lacks_room, loss, candidate, hessian.centre, scales.max(axis=0), length)

    def worth_adding(self, columns: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """Which of these columns, in this order, have the curvature that they need beyond the free ones'."""
        hessian, (K, p) = self.hessian, self.free.shape
        block = sum(hessian.cross[k, k] for k in range(K)) / K
        first = np.flatnonzero(self.free.any(axis=0))[::-1]
        order = np.searchsorted(hessian.columns, np.concatenate([first, columns]))
        least = np.where(self.free.any(axis=0), 0.0, needed)[hessian.columns]
        added = np.zeros(p, bool)
        added[columns] = stiff_columns.independent(block, order, least)[order[len(first) :]]
        return added

    def refined(self, V: np.ndarray, gradient: np.ndarray | float) -> np.ndarray:
        """V, after iterative refinement of the equations HV + gradient = 0."""
        for _ in range(REFINEMENTS):
            V = V - self.solve(self.hessian.times(V) + gradient)
        return V

    def drops_a_live_direction(self) -> bool:
        """Whether some unresolved direction moves a row's score by more than the rounding of the row's values."""
        oracle = self.hessian.oracle
        if not self.dropped:
            return False
        empty = np.append(oracle.stats.density == 0, False)
        dropped = [self._placed(vector) for vector in self.decomposition.directions[:, ~self.resolved].T]
        dropped = [self.refined(V, 0.0) if V[:, ~empty].any() else V for V in dropped]
        return not collinear(oracle, np.stack([self.hessian.uncentred(V) for V in dropped]))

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


def _start_from(block: Block, loss: Loss, candidate: DualCandidate | None, precise: bool) -> tuple[Any, int, int]:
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
    if loss.outputs == 1:  # damping lends curvature to rows whose θ is on the edge
        chosen &= ~loss.outside_domain(block.y[:, None], workspace.slopes * (1 + ON_EDGE))[:, 0]
    workspace.dual_change = dual_change
    workspace.exact_sample = block.every[chosen], omega[chosen]
    weighted_sum = compensated.weighted_sum if precise else passes.weighted_sum
    moved = weighted_sum(block.X, index, block.weight[index, None] * dual_change[index])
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


def _lacks_room(
    block: Block, loss: Loss, candidate: DualCandidate, centre: np.ndarray, scales: np.ndarray, length: float
) -> int:
    """How many of the projection's rows a step of this length, in scaled variables, could take out of the domain."""
    workspace = block.workspace
    index = workspace.exact_sample[0]
    change = length * np.sqrt(row_squares(block.X, centre[:-1], scales[:-1]) + scales[-1])[index, None]
    if loss.outputs > 1:
        return int(np.count_nonzero(~(change <= MAX_SOFTMAX_CHANGE)))
    theta, change = (workspace.slopes + candidate(block)[1])[index], change * workspace.curvature[index]
    y = block.y[index, None]
    return int(np.count_nonzero(loss.outside_domain(y, theta - change) | loss.outside_domain(y, theta + change)))
