"""Penalised columns whose values are so large that the penalty cannot absorb even the rounding of v = Xᵀ(sθ).

An error δ in a column's v adds δ²/(2 l2) to the gap, or under L1 the share δ/l1 of the objective. A projection of θ
removes it for δ²/(2h), where h is the column's curvature. So where h is the larger, the certificate projects, and takes
that column's v to what the optimum needs. Any choice gives a true bound, so nothing here needs to be exact.
"""

import math

import numpy as np

from talweg.blocks.rows import Block, summed
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.kernels import passes

#: A column is projected if that is cheaper by this factor.
ADVANTAGE = 10
#: At most so many coefficients are tried, which keeps their Hessian and its factorisation below a second.
MAX_STIFF = 500
#: A column is left out if the earlier ones explain all but this share of its curvature. It is well above
#: `RESOLVED`, so that the decomposition keeps every column that is chosen.
MIN_PIVOT = 1e-10


def rounding_cost(oracle: Oracle, point: Point) -> float:
    """About how much of a gap at this point would be due to rounding alone."""
    penalty = oracle.problem.penalty
    error = 2 * point.rounding.gradient * oracle.extent.largest  # as much again comes from balancing the intercept
    curvature = np.where(penalty.unpenalised, np.append(oracle.mean_squares, 0.0), penalty.l2)
    quadratic = float((error**2 / np.where(curvature > 0, curvature, math.inf)).sum())
    shrinking = float((penalty.dual_norm(error[None]) * (penalty.l2 == 0)).max())
    linear = shrinking * (penalty.norm(point.W) + shrinking * abs(point.objective))
    return 2 * point.rounding.objective + quadratic + linear


def wanted_sums(oracle: Oracle, W: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The v that would make W optimal. Where a kink or a bound leaves a choice, it is the nearest to the given one."""
    penalty = oracle.problem.penalty
    held = ~penalty.face(W, v, release=False).free
    pull = -v - penalty.l2 * W
    subgradient = np.where(held, penalty.dual_part(pull, None), penalty.norm_gradient(W))
    blocked = held & (penalty.room(W, pull - subgradient) == 0)
    wanted = np.where(blocked, v, -(subgradient + penalty.l2 * W))
    wanted[:, penalty.unpenalised] = 0.0
    if len(W) > 1:  # under softmax v sums to zero over the classes, and the held ones make up the difference
        shares = np.where(held.any(axis=0), held, True)
        wanted = wanted - shares * wanted.sum(axis=0) / shares.sum(axis=0)
        excess = penalty.dual_norm(np.where(blocked, 0.0, wanted)).max(axis=0) * (penalty.l2 == 0)
        wanted = wanted / np.maximum(excess, 1.0)
    return wanted


def needed_curvature(oracle: Oracle, point: Point, W: np.ndarray, v: np.ndarray, error: np.ndarray) -> np.ndarray:
    """For each column, the curvature above which it is worth projecting. It is infinite if there is nothing to gain."""
    penalty = oracle.problem.penalty
    miss = (np.abs(v - wanted_sums(oracle, W, v)) + error).max(axis=0)
    needed = ADVANTAGE * np.where(penalty.l2 > 0, penalty.l2, miss * penalty.l1 / abs(point.objective))
    inside = (W == 0) & (penalty.l1 > 0) & (penalty.dual_norm(v) + penalty.dual_norm(error) < 1)
    blocked = (penalty.room(W, -v) == 0) & (np.abs(v) > error)
    needed[(inside | blocked).all(axis=0) | penalty.unpenalised] = math.inf
    needed[-1] = math.inf
    return needed


def stiffest(oracle: Oracle, needed: np.ndarray) -> np.ndarray:
    """The columns that may have the curvature that they need, the stiffest first."""
    ratio = oracle.mean_squares / needed[:-1]
    order = np.argsort(-ratio, kind="stable")[: MAX_STIFF // oracle.problem.shape[0]]
    return order[ratio[order] > 0]


def independent(matrix: np.ndarray, order: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Which variables, taken in this order, have the curvature that they need beyond what the earlier ones explain."""
    remainder = matrix[np.ix_(order, order)]
    least = np.maximum(needed[order], MIN_PIVOT * remainder.diagonal())
    chosen = np.zeros(len(matrix), bool)
    for j, variable in enumerate(order):
        if remainder[j, j] > least[j]:
            chosen[variable] = True
            remainder[j:, j:] -= np.outer(remainder[j:, j], remainder[j, j:] / remainder[j, j])
    return chosen


def originals(oracle: Oracle, point: Point, projected: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each column, itself. But one of the `others` that equals a projected column in every row gets that one."""
    original = np.arange(point.W.shape[1])
    by_gradient = {point.gradient[:, j].tobytes(): j for j in projected}
    copies = [k for k in others if point.gradient[:, k].tobytes() in by_gradient]
    if copies:
        matches = [by_gradient[point.gradient[:, k].tobytes()] for k in copies]
        differences = np.zeros((len(copies), len(original)))
        differences[np.arange(len(copies)), copies] = 1.0
        differences[np.arange(len(copies)), matches] = -1.0
        oracle.passes += 1
        original[copies] = np.where(oracle.problem.rows.total(_nonzero_scores, differences) == 0, matches, copies)
    return original


def _nonzero_scores(block: Block, directions: np.ndarray) -> np.ndarray:
    live = block.every[block.weight > 0]
    batches = np.array_split(live, 1 + len(live) * len(directions) // 2**20)  # 8 MB of scores at a time
    return summed(np.array(np.count_nonzero(passes.scores(block.X, index, directions), axis=0)) for index in batches)
