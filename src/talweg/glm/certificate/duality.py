"""Lower bounds on the optimum, by weak duality. docs/certificate.md derives them.

For any θ in the domain of the loss's conjugate, with Σsθ = 0 if there is an intercept, and v = Xᵀ(sθ):

    F(W) − min F  ≤  Σ s (loss(z) + loss*(θ) − θz)  +  (P(w) + P*(−v) + w·v)

Both terms are Fenchel-Young gaps, which are never negative. A row whose θ is its slope has none, so only the rows that
a candidate changes need to be read.
"""

import math

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.kernels import passes
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss

#: The relative error allowed for a short formula, which rounds a few times.
ROUNDING = 4 * EPSILON
#: After balancing, Σsθ must be within this share of Σs|θ|, which is what summing it may leave.
BALANCED = 1e-12
#: A dual point that is scaled by a factor this near one is bounded by convexity, without a look at every row.
NEARLY_ONE = 1 - 1e-10


def lower_bound(oracle: Oracle, point: Point, candidate: DualCandidate) -> float:
    """A number that F is nowhere below. `point` must be the oracle's latest.

    The candidate is made feasible by shrinking, which cannot serve a column that is both unpenalised and unbounded.
    """
    assert point is oracle.latest
    problem = oracle.problem
    imbalance, groups, offered = problem.rows.total(adopt_candidate, problem.loss, candidate)
    imbalance = imbalance + point.gradient[:, -1]
    mass, cuts = np.abs(groups).sum(), np.zeros(len(groups))
    if problem.intercept and np.abs(imbalance).max() > ROUNDING * mass:
        cuts = _balancing_cuts(groups, imbalance)
    if not (cuts <= 1).all():
        return -math.inf
    v = column_sums(oracle, point, cuts)
    if problem.intercept and not np.abs(v[:, -1]).max() <= BALANCED * mass:
        return -math.inf
    factor = problem.penalty.dual_scale(point.W, v)
    gap = loss_gap(oracle, point, factor) + problem.penalty.fenchel_young_gap(point.W, factor * v)
    return bound_from(oracle, point, gap, mass / (offered or 1.0))


def bound_from(oracle: Oracle, point: Point, gap: float, slope: float) -> float:
    """F − gap, less what rounding may have done to F, given the typical size of a row's slope.

    Large coefficients that cancel leave errors in the scores, and F is then known no better than those allow.
    """
    score_error = 2 * EPSILON * float(np.linalg.norm(point.W * oracle.stats.root_mean_square))
    bound = point.objective - gap - ROUNDING * (abs(point.objective) + gap) - slope * score_error
    return bound if math.isfinite(bound) else -math.inf


def column_sums(oracle: Oracle, point: Point, cuts: np.ndarray) -> np.ndarray:
    """v = Xᵀ(sθ) at the adopted dual point, once each group's θ has been cut by its share."""
    rows = oracle.problem.rows
    change, count = rows.total(_column_change, cuts)
    oracle.passes += count / rows.count
    return point.gradient + change


def loss_gap(oracle: Oracle, point: Point, factor: float) -> float:
    """The loss's Fenchel-Young gap at `factor` times the adopted dual point, rounded up."""
    rows, loss = oracle.problem.rows, oracle.problem.loss
    if point.loss == loss and (factor == 1 or (factor > NEARLY_ONE and math.isfinite(loss.floor))):
        # The gap is convex in θ, and at θ = 0 it is at most the loss's height above its floor.
        shrinking = (1 - factor) * (point.objective - loss.floor) if factor < 1 else 0.0
        return rows.total(_fenchel_young_gap, loss, 1.0, False) + shrinking
    return rows.total(_fenchel_young_gap, loss, factor, True)


def adopt_candidate(block: Block, loss: Loss, candidate: DualCandidate) -> tuple[np.ndarray, np.ndarray, float]:
    """Clip the candidate to the domain and keep it. Returns its change to Σsθ, its Σsθ by group, and its Σs."""
    index, change = candidate(block)
    if not block.weight.all():
        live = block.weight[index] > 0
        index, change = index[live], change[live]
    y, s = block.y[index, None], block.weight[index]
    theta = block.workspace.slopes[index] + change
    inside = loss.feasible(y, theta)
    # The change is kept apart from θ, whose rounding would drown it and so blur v on large columns.
    change = change + np.where(np.abs(inside - theta) <= ROUNDING * np.abs(inside), 0.0, inside - theta)
    # Groups are the two signs of θ, or for softmax the classes.
    group = (inside[:, 0] < 0).astype(np.intp) if loss.outputs == 1 else y[:, 0].astype(np.intp)
    block.workspace.dual_point = index, group, inside, change
    return s @ change, passes.sums_by(group, s, inside, max(2, loss.outputs)), s.sum()


def _balancing_cuts(groups: np.ndarray, imbalance: np.ndarray) -> np.ndarray:
    """The share of each group's θ to give up so that Σsθ = 0: cutsᵀ groups = imbalance, the least cut zero."""
    if not (np.isfinite(groups).all() and np.isfinite(imbalance).all()):
        return np.full(len(groups), math.inf)
    if len(imbalance) == 1:
        heavier = np.array([imbalance[0] > 0, imbalance[0] < 0])
        return np.where(heavier, abs(imbalance[0]) / np.abs(groups[:, 0]), 0.0)
    # Each row of `groups` sums to zero, like a Markov chain's generator. Its stationary vector is positive,
    # and adding a multiple of that makes the least cut zero without disturbing the balance.
    size = np.maximum(-groups.diagonal(), 1e-300)
    left, values, right = np.linalg.svd((groups / size[:, None]).T)
    cuts = right[:-1].T @ (left[:, :-1].T @ imbalance / values[:-1])
    stationary = np.abs(right[-1])
    return np.maximum(cuts - (cuts / stationary).min() * stationary, 0.0) / size


def _column_change(block: Block, cuts: np.ndarray) -> tuple[np.ndarray, int]:
    index, group, theta, change = block.workspace.dual_point
    if cuts.any():
        cut = cuts[group, None] * theta
        change -= cut
        theta -= cut
    return passes.weighted_sum(block.X, index, block.weight[index, None] * change), len(index)


def _fenchel_young_gap(block: Block, loss: Loss, factor: float, every_row: bool) -> float:
    workspace = block.workspace
    index, _, theta, _ = workspace.dual_point
    workspace.discard("dual_point")
    if every_row:
        whole = workspace.slopes.copy()
        whole[index] = theta
        index = block.every[block.weight > 0]
        theta = whole[index]
    gap = 0.0
    for first in range(0, len(index), block.batch_rows):
        batch = slice(first, first + block.batch_rows)
        rows = index[batch]
        y, z = block.y[rows, None], workspace.scores[rows]
        dual = loss.feasible(y, factor * theta[batch])
        value, conjugate, product = loss.value(y, z), loss.conjugate(y, dual), dual * z
        rounding = ROUNDING * (np.abs(value) + np.abs(conjugate) + np.abs(product).sum(axis=1, keepdims=True))
        terms = value + conjugate - product.sum(axis=1, keepdims=True)
        gap += block.weight[rows] @ (np.maximum(terms, 0.0) + rounding)[:, 0]
    return gap
