"""The certificate without a penalty, where the dual point must make v = Xᵀ(sθ) vanish exactly.

A Newton step on the whole Hessian does that, but only in the directions that the factorisation resolves. So
each direction it drops must be shown to move no score, on the rows themselves.
"""

import math
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate import dual_candidates
from talweg.glm.certificate.duality import bound_from, column_sums, row_misfit, take_proposal
from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.curvature import SampledHessian
from talweg.kernels import passes
from talweg.kernels.moments import row_squares
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss
from talweg.maths.losses.softmax import Softmax

MAX_COEFFICIENTS = 2000
#: On a unit diagonal, eigenvalues above this share of the largest are known to several digits.
RESOLVED = 1e-12

TOO_WIDE = f"a proof without a penalty is limited to {MAX_COEFFICIENTS} coefficients"
COLLINEAR = "some combination of the columns has almost no curvature, so the optimum may lie very far away"
UNBOUNDED = "no finite optimum is in sight: some coefficient may grow without limit"


class Verdict(NamedTuple):
    bound: float
    #: Why there is no bound, if there is none.
    obstacle: str = ""


def unpenalised_bound(problem: Problem, point: Point) -> Verdict:
    """A number that F is nowhere below. `point` must be the problem's latest."""
    assert point is problem.latest
    K, p = problem.shape
    if K * p > MAX_COEFFICIENTS:
        return Verdict(-math.inf, TOO_WIDE)
    curvature = SampledHessian(problem, CostModel(problem).exact(), "whole")
    free = np.tile(np.append(np.ones(p - 1, bool), problem.intercept), (K, 1))
    free[-1] &= K == 1  # softmax depends only on differences, so the last class may stand still
    matrix = curvature.matrix()[np.ix_(free.ravel(), free.ravel())]
    if not np.isfinite(matrix).all():
        return Verdict(-math.inf, UNBOUNDED)
    unit = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0) ** -0.5
    values, vectors = np.linalg.eigh(matrix * unit * unit[:, None])
    resolved = values > RESOLVED * max(values[-1], 1.0)
    root = unit[:, None] * vectors[:, resolved] / np.sqrt(values[resolved])

    def placed(vector: np.ndarray) -> np.ndarray:
        V = np.zeros((K, p))
        V[free] = vector
        return V

    def solve(G: np.ndarray) -> np.ndarray:
        return placed(root @ (root.T @ G[free]))

    def refined(V: np.ndarray, gradient: np.ndarray | float) -> np.ndarray:
        for _ in range(2):
            V = V - solve(curvature.times(V) + gradient)
        return V

    absent = free & (np.append(problem.survey.density, 1.0) == 0)
    dropped = [placed(vector) for vector in (unit[:, None] * vectors[:, ~resolved]).T]
    dropped = [V if (V[~absent] == 0).all() else refined(V, 0.0) for V in dropped]
    if dropped and not _moves_no_score(problem, np.concatenate([curvature.outward(V) for V in dropped])):
        return Verdict(-math.inf, COLLINEAR)

    gradient = curvature.inward(point.gradient * np.append(np.ones(p - 1), problem.intercept))
    change = refined(-solve(gradient), gradient)
    # Twice the step must stay in the domain. That leaves room to absorb what rounding leaves of v, and it
    # fails when the optimum is at infinity, since the step then takes some θ right to the domain's edge.
    if problem.rows.total(
        _leaves_domain,
        problem.loss,
        dual_candidates.linearised(curvature, 2 * curvature.outward(change)),
    ):
        return Verdict(-math.inf, UNBOUNDED)
    proposal = dual_candidates.linearised(curvature, curvature.outward(change))
    _, groups, offered = problem.rows.total(take_proposal, problem.loss, proposal)
    v = curvature.inward(column_sums(problem, point, np.zeros(len(groups))))
    misfit, residue = row_misfit(problem, point, 1.0), float(np.vdot(v, solve(v)))
    if not residue <= 1e-6 * misfit:
        return Verdict(-math.inf, COLLINEAR)
    gap = (math.sqrt(misfit) + math.sqrt(2 * residue)) ** 2
    return Verdict(bound_from(problem, point, gap, np.abs(groups).sum() / (offered or 1.0)))


def _moves_no_score(problem: Problem, directions: np.ndarray) -> bool:
    """Whether each row's product with each direction is no more than the rounding of that product."""
    size = problem.survey.size
    size[size == 0] = 1.0
    problem.passes += 2
    return not problem.rows.total(_moved_rows, directions, size, problem.shape[0])


def _moved_rows(block: Block, directions: np.ndarray, size: np.ndarray, outputs: int) -> int:
    lengths = np.linalg.norm((directions * size).reshape(-1, outputs * len(size)), axis=1).repeat(outputs)
    reach = np.sqrt(1 + row_squares(block.X, np.zeros(len(size) - 1), size[:-1] ** -2))
    live, moved = block.every[block.weight > 0], 0
    for index in np.array_split(live, 1 + len(live) * len(directions) // 2**20):
        allowed = 16 * EPSILON * reach[index, None] * lengths
        moved += int(np.count_nonzero(~(np.abs(passes.scores(block.X, index, directions)) <= allowed)))
    return moved


def _leaves_domain(block: Block, loss: Loss, proposal: dual_candidates.DualCandidate) -> int:
    index, change = proposal(block)
    theta = block.state["slopes"][index] + change
    moved = np.abs(loss.feasible(block.y[index, None], theta) - theta)
    if isinstance(loss, Softmax):  # the others imply the own class's θ, which in a confident row is all rounding
        moved[loss.own(block.y[index])] = 0.0
    return int(np.count_nonzero(~(moved <= 1e-12 * np.abs(theta))))
