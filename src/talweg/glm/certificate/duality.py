"""Lower bounds on the optimum, by weak duality. docs/certificate.md derives them.

For any θ in the domain of the loss's conjugate, with Σsθ = 0 if there is an intercept, and v = Xᵀ(sθ):

    F(W) − min F  ≤  Σ s (loss(z) + loss*(θ) − θz)  +  (P(w) + P*(−v) + w·v)

Both terms are "misfits": never negative, and zero for a row whose θ is its slope. So only the rows that a
proposal changes need to be read.
"""

import math

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.problem import Point, Problem
from talweg.kernels import passes
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss


def lower_bound(problem: Problem, point: Point, proposal: DualCandidate) -> float:
    """A number that F is nowhere below. It needs a penalty, and `point` must be the problem's latest."""
    assert point is problem.latest and problem.penalised
    imbalance, groups, offered = problem.rows.total(take_proposal, problem.loss, proposal)
    mass = np.abs(groups).sum()
    cuts = np.zeros(len(groups))
    imbalance = imbalance + point.gradient[:, -1]
    if problem.intercept and np.abs(imbalance).max() > 4 * EPSILON * mass:
        cuts = _balancing_cuts(groups, imbalance)
    if not (cuts <= 1).all():
        return -math.inf
    v = column_sums(problem, point, cuts)
    if problem.intercept and not np.abs(v[:, -1]).max() <= 1e-12 * mass:
        return -math.inf
    factor = problem.penalty.reach(v)
    gap = row_misfit(problem, point, factor) + problem.penalty.misfit(point.W, factor * v)
    return bound_from(problem, point, gap, mass / (offered or 1.0))


def bound_from(problem: Problem, point: Point, gap: float, slope: float) -> float:
    """F − gap, less what rounding may have done to F, given the typical size of a row's slope.

    Large coefficients that cancel leave errors in the scores, and F is then known no better than those allow.
    """
    blur = 2 * EPSILON * float(np.linalg.norm(point.W * problem.survey.size))
    bound = point.objective - gap - 4 * EPSILON * (abs(point.objective) + gap) - slope * blur
    return bound if math.isfinite(bound) else -math.inf


def column_sums(problem: Problem, point: Point, cuts: np.ndarray) -> np.ndarray:
    """v = Xᵀ(sθ), once each group's θ has been cut by its share."""
    change, count = problem.rows.total(_column_change, cuts)
    problem.passes += count / problem.rows.count
    return point.gradient + change


def row_misfit(problem: Problem, point: Point, factor: float) -> float:
    """The rows' misfit at factor × θ, rounded up."""
    loss = problem.loss
    if point.loss == loss and (factor == 1 or (factor > 1 - 1e-10 and math.isfinite(loss.floor))):
        # Misfit is convex in θ, and at θ = 0 it is at most the loss's height above its floor.
        shrinking = (1 - factor) * (point.objective - loss.floor) if factor < 1 else 0.0
        return problem.rows.total(_misfit, loss, 1.0, False) + shrinking
    return problem.rows.total(_misfit, loss, factor, True)


def take_proposal(block: Block, loss: Loss, proposal: DualCandidate) -> tuple[np.ndarray, np.ndarray, float]:
    """Clip the proposal to the domain and keep it. Returns its change to Σsθ, its Σsθ by group, and its Σs."""
    index, change = proposal(block)
    if not block.weight.all():
        live = block.weight[index] > 0
        index, change = index[live], change[live]
    y, s, theta = block.y[index, None], block.weight[index], block.state["slopes"][index] + change
    inside = loss.feasible(y, theta)
    # The change is kept apart from θ, whose rounding would drown it and so blur v on large columns.
    change = change + np.where(np.abs(inside - theta) <= 4 * EPSILON * np.abs(inside), 0.0, inside - theta)
    # Groups are the two signs of θ, or for softmax the classes.
    group = (inside[:, 0] < 0).astype(np.intp) if loss.outputs == 1 else y[:, 0].astype(np.intp)
    block.state["dual"] = index, group, inside, change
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
    index, group, theta, change = block.state["dual"]
    if cuts.any():
        cut = cuts[group, None] * theta
        change -= cut
        theta -= cut
    return passes.weighted_sum(block.X, index, block.weight[index, None] * change), len(index)


def _misfit(block: Block, loss: Loss, factor: float, every_row: bool) -> float:
    index, _, theta, _ = block.state.pop("dual")
    if every_row:
        whole = block.state["slopes"].copy()
        whole[index] = theta
        index = block.every[block.weight > 0]
        theta = whole[index]
    misfit = 0.0
    for first in range(0, len(index), block.stretch):
        rows = index[first : first + block.stretch]
        y, z = block.y[rows, None], block.state["scores"][rows]
        dual = loss.feasible(y, factor * theta[first : first + block.stretch])
        value, conjugate, product = loss.value(y, z), loss.conjugate(y, dual), dual * z
        rounding = 4 * EPSILON * (np.abs(value) + np.abs(conjugate) + np.abs(product).sum(axis=1, keepdims=True))
        terms = value + conjugate - product.sum(axis=1, keepdims=True)
        misfit += block.weight[rows] @ (np.maximum(terms, 0.0) + rounding)[:, 0]
    return misfit
