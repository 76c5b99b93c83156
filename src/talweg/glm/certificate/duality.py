"""Lower bounds on the optimum, by weak duality. docs/certificate.md derives them.

For any θ in the domain of the loss's conjugate, with Σsθ = 0 if there is an intercept, and v = Xᵀ(sθ):

    F(W) − min F  ≤  Σ s (loss(z) + loss*(θ) − θz)  +  (P(w) + P*(−v) + w·v)

Both terms are Fenchel-Young gaps, which are never negative. A row whose θ is its slope has none, so only the rows that
a candidate changes need to be read.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.rows import Block, brief
from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.rounding import sum_error
from talweg.kernels import compensated, passes
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss

#: The relative error allowed for a short formula, which rounds a few times.
ROUNDING = 4 * EPSILON
#: After balancing, Σsθ must be within this share of Σs|θ|, or the cuts have failed. What is left is paid for.
BALANCED = 1e-6
#: A dual point that is scaled by a factor this near one is bounded by convexity, without a look at every row.
NEARLY_ONE = 1 - 1e-10


def lower_bound(oracle: Oracle, point: Point, candidate: DualCandidate) -> float:
    """A number that F is nowhere below. `point` must be the oracle's latest.

    The candidate is made feasible by shrinking, which cannot serve a column that is both unpenalised and unbounded.
    """
    assert point is oracle.latest
    problem = oracle.problem
    imbalance, groups = problem.rows.total(adopt_candidate, problem.loss, candidate)
    imbalance = imbalance + point.gradient[:, -1]
    cuts = np.zeros(len(groups))
    # In plain sums, an imbalance within their own error is not worth a cut.
    if problem.intercept and np.abs(imbalance).max() > point.rounding.gradient:
        cuts = _balancing_cuts(groups, imbalance)
    if not (cuts <= 1).all():
        return -math.inf
    v, error, mass = column_sums(oracle, point, cuts)
    gap = 0.0
    if problem.intercept:
        # A further cut, of a share near leftover/mass, would balance θ exactly. This is the most that it could do.
        leftover = float((np.abs(v) + error)[:, -1].sum())
        if not leftover <= BALANCED * mass:
            return -math.inf
        error = error + leftover * oracle.extent.largest
        gap = leftover * (2 * abs(point.objective) / (mass or 1.0) + float(np.abs(point.W[:, -1]).max()))
        if len(v) > 1:  # what is left in a rare class costs as much more as its best intercept lies below the others
            gap += 2 * leftover * oracle.rarest_class
    factor = problem.penalty.dual_scale(point.W, v, error)
    gap += loss_gap(oracle, point, factor) + problem.penalty.fenchel_young_gap(point.W, factor * v, factor * error)
    return bound_from(point, gap, mass)


def bound_from(point: Point, gap: float, mass: float) -> float:
    """F − gap, less what the rounding of F and of the scores may have added. `mass` bounds Σs|θ|."""
    errors = point.rounding
    of_scores = errors.score * (mass - errors.slope_mass)  # the slopes' own share is in the error of F
    bound = point.objective - gap - ROUNDING * (abs(point.objective) + gap) - errors.objective - of_scores
    return bound if math.isfinite(bound) else -math.inf


class ColumnSums(NamedTuple):
    #: Xᵀ(sθ), and a bound on the rounding error of each entry.
    v: np.ndarray
    error: np.ndarray
    #: No less than Σs|θ|.
    mass: float


def column_sums(oracle: Oracle, point: Point, cuts: np.ndarray) -> ColumnSums:
    """At the adopted dual point, once each group's θ has been cut by its share."""
    rows, extent, errors = oracle.problem.rows, oracle.extent, point.rounding
    change, count, change_mass = rows.total(_column_change, cuts, errors.precise)
    oracle.passes += count / rows.count
    if errors.precise:
        change = change.rounded()
    of_change = sum_error(min(count, extent.block_rows) + extent.blocks, errors.precise) * change_mass
    error = (errors.gradient + of_change) * extent.largest + ROUNDING * (np.abs(point.gradient) + np.abs(change))
    v = point.gradient + change
    if errors.precise and len(v) > 1:  # each row's θ sums to zero over the classes, but for its last digit
        v, error = v - v.mean(axis=0), error + error.mean(axis=0)
    return ColumnSums(v, error, errors.slope_mass + change_mass)


def loss_gap(oracle: Oracle, point: Point, factor: float) -> float:
    """The loss's Fenchel-Young gap at `factor` times the adopted dual point, rounded up."""
    rows, loss = oracle.problem.rows, oracle.problem.loss
    if point.loss == loss and (factor == 1 or (factor > NEARLY_ONE and math.isfinite(loss.floor))):
        # The gap is convex in θ, and at θ = 0 it is at most the loss's height above its floor.
        shrinking = (1 - factor) * (point.objective - loss.floor) if factor < 1 else 0.0
        return rows.total(_fenchel_young_gap, loss, 1.0, False) + shrinking
    return rows.total(_fenchel_young_gap, loss, factor, True)


@brief
def adopt_candidate(block: Block, loss: Loss, candidate: DualCandidate) -> tuple[np.ndarray, np.ndarray]:
    """Clip the candidate to the domain and keep it. Returns its change to Σsθ, and its Σsθ by group."""
    index, change = candidate(block)
    s = block.weight.take(index)
    if not s.all():
        live = s > 0
        index, change, s = index[live], change[live], s[live]
    y = block.y.take(index)[:, None]
    theta = block.workspace.slopes.take(index, axis=0) + change
    inside = loss.feasible(y, theta)
    # The change is kept apart from θ, whose rounding would drown it and so blur v on large columns.
    if (moved := inside - theta).any():
        change = change + np.where(np.abs(moved) <= ROUNDING * np.abs(inside), 0.0, moved)
    # Groups are the two signs of θ, or for softmax the classes.
    group = (inside[:, 0] < 0).astype(np.intp) if loss.outputs == 1 else y[:, 0].astype(np.intp)
    block.workspace.dual_point = index, group, inside, change
    return s @ change, passes.sums_by(group, s, inside, max(2, loss.outputs))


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


@brief
def _column_change(block: Block, cuts: np.ndarray, precise: bool) -> tuple[Any, int, float]:
    index, group, theta, change = block.workspace.dual_point
    if cuts.any():
        cut = cuts[group][:, None] * theta
        change -= cut
        theta -= cut
    weighted = block.weight.take(index)[:, None] * change
    weighted_sum = compensated.weighted_sum if precise else passes.weighted_sum
    return weighted_sum(block.X, index, weighted), len(index), float(abs(weighted).sum())


@brief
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
        y, z = block.y.take(rows)[:, None], workspace.scores.take(rows, axis=0)
        dual = loss.feasible(y, factor * theta[batch])
        value, conjugate, product = loss.value(y, z), loss.conjugate(y, dual), dual * z
        rounding = ROUNDING * (np.abs(value) + np.abs(conjugate) + np.abs(product).sum(axis=1, keepdims=True))
        terms = value + conjugate - product.sum(axis=1, keepdims=True)
        gap += block.weight.take(rows) @ (np.maximum(terms, 0.0) + rounding)[:, 0]
    return gap
