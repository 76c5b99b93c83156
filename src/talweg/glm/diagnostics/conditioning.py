"""The curvature that gradient descent meets on one objective, in several choices of units for the columns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from talweg.blocks.rows import Block
from talweg.glm.certificate.unpenalised import RESOLVED
from talweg.glm.diagnostics.analysis import ConvergenceAnalysis
from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic import hessians
from talweg.glm.selection.alpha import slope_moments
from talweg.kernels.moments import row_squares
from talweg.maths.losses.base import Loss

#: With more coefficients than this, no matrix is formed, and only the largest few eigenvalues are found.
WIDE, FEW = 1000, 8


class Conditioning(NamedTuple):
    #: L holds everywhere if the loss has a greatest curvature. m is the least eigenvalue that holds any error.
    constants: ConvergenceAnalysis
    #: Falling: all that are not zero, at the optimum. If `partial`, the largest few of the bound on the curvature.
    eigenvalues: np.ndarray
    #: Whether the problem is too wide for a matrix. Then m is only what the penalty guarantees.
    partial: bool
    #: Each column's share of the stiffest direction and of the flattest, with the intercept last.
    stiffest: np.ndarray
    flattest: np.ndarray | None
    #: By method, for an error within the goal.
    passes: dict[str, float]


def conditioning(problem: Problem, optimum: Point, units: Sequence[Any], goal: float) -> list[Conditioning]:
    """For each sparse matrix that turns a row, with its closing 1, into other units. Descent starts at zero."""
    (K, p), loss, l2 = problem.shape, problem.loss, problem.penalty.l2
    error = max(problem.glance(np.zeros((K, p))).objective - optimum.objective, 0.0)
    problem.visit(optimum)
    bend, spread = problem.rows.total(slope_moments)
    if not (partial := K * p > WIDE):
        bound = problem.rows.total(hessians.hessian, loss, hessians.greatest)[0, :, 0] + np.diag(l2)
        hessian = problem.rows.total(hessians.hessian, loss, hessians.observed).reshape(K * p, K * p)
        hessian = hessian + np.diag(np.tile(l2, K))
        root = _root(hessian if hessian.any() else np.kron(np.eye(K), bound))  # every row may be on a flat tail
    found = []
    for M in units:
        if partial:
            values, stiffest = _largest(problem, M)
            top, least, flattest = values[0], float((M**2 @ l2)[:-1].min()), None
        else:
            # The root's singular values keep the digits that a raw matrix's small eigenvalues would lose.
            modes, sizes, mixes = np.linalg.svd(moved := np.vstack([M @ part for part in np.split(root, K)]), False)
            values, errors = sizes**2, (mixes @ (root.T @ optimum.W.ravel())) ** 2 / 2
            # Directions so flat that together they hold less error than the goal need never be travelled.
            last = max(int(np.sum(errors[::-1].cumsum()[::-1] > goal / 2)) - 1, 0)
            # A flat direction is one in which columns cancel, so there each counts by its size.
            ends = (modes[:, 0] ** 2, modes[:, last] ** 2 * (moved**2).sum(axis=1))
            stiffest, flattest = (each.reshape(K, p).sum(axis=0) / each.sum() for each in ends)
            top, least = max(np.linalg.eigvalsh(M @ (M @ bound).T)[-1], values[0]), values[last]
        constants = ConvergenceAnalysis(float(top), float(least), loss.most_curvature < math.inf, None)
        worst = max(problem.rows.each(_worst_row, M.diagonal()[:-1], M[:, [-1]].toarray()[:-1, 0], loss))
        noise = min(len(values) if not partial else K * p, problem.rows.count) * spread / (bend or 1.0)
        predicted = _predicted(constants, worst, noise / problem.rows.count, max(error / goal, 2.0), goal)
        found.append(Conditioning(constants, values, partial, stiffest, flattest, predicted))
    return found


def _predicted(
    constants: ConvergenceAnalysis, worst: float, noise: float, shrink: float, goal: float
) -> dict[str, float]:
    """`worst` is the most that one row adds to L, and `noise` is tr(H⁻¹ Cov g) over the number of rows."""
    m = constants.strong_convexity
    # A step of SAGA cuts the error by the share min(1/4n, m/3L), with the L of the worst row.
    saga = max(4.0, 3 * worst / m if m else math.inf) * math.log(shrink)
    # Averaged SGD on rows drawn at random is left with noise/2 after one pass, and that falls as 1/passes.
    return constants.iterations(shrink**-0.5) | {"saga": saga, "averaged-sgd": max(saga, noise / 2 / goal)}


def _root(matrix: np.ndarray) -> np.ndarray:
    """R with RRᵀ = the matrix, less the directions that have no curvature."""
    size = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(matrix / size / size[:, None])
    resolved = values > RESOLVED * values[-1] / 100
    return size[:, None] * vectors[:, resolved] * np.sqrt(values[resolved])


def _largest(problem: Problem, M: Any) -> tuple[np.ndarray, np.ndarray]:
    def times(v: np.ndarray) -> np.ndarray:
        v = M.T @ v
        product = problem.rows.total(hessians.hessian_times, problem.loss, hessians.greatest, v[None])
        return M @ (product[0] + problem.penalty.l2 * v)

    p = problem.shape[1]
    start = np.random.default_rng(0).standard_normal(p)
    values, vectors = eigsh(LinearOperator((p, p), times, dtype=float), min(FEW, p - 1), v0=start, tol=1e-3)
    return np.sort(values)[::-1], vectors[:, values.argmax()] ** 2


def _worst_row(block: Block, scale: np.ndarray, shift: np.ndarray, loss: Loss) -> float:
    squares = 1 + row_squares(block.X, -shift / scale, scale**2)
    return float((block.weight * hessians.greatest(block, loss)[:, 0] * squares).max())
