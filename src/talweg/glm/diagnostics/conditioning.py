"""The curvature that gradient descent meets on one objective, in several choices of units for the columns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.diagnostics.analysis import ConvergenceAnalysis
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic import hessians
from talweg.kernels.moments import row_squares
from talweg.maths.linear_algebra import largest_eigenpairs, scaled_eigh
from talweg.maths.losses.base import Loss

#: With more coefficients than this, no matrix is formed, and only the largest few eigenvalues are found.
WIDE, FEW = 1000, 8
#: On a unit diagonal, an eigenvalue below this share of the largest is rounding.
FLAT = 1e-14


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


def conditioning(oracle: Oracle, optimum: Point, units: Sequence[Any], goal: float) -> list[Conditioning]:
    """For each sparse matrix that turns a row, with its closing 1, into other units. Descent starts at zero."""
    problem = oracle.problem
    rows, loss, l2 = problem.rows, problem.loss, problem.penalty.l2
    K, p = problem.shape
    first_error = max(oracle.value_only(np.zeros((K, p))).objective - optimum.objective, 0.0)
    oracle.restore(optimum)
    curvature, squared_slope = rows.total(hessians.slope_moments)
    partial = K * p > WIDE
    if not partial:
        bound = rows.total(hessians.hessian, loss, hessians.greatest)[0, 0] + np.diag(l2)
        hessian = hessians.flattened(rows.total(hessians.hessian, loss, hessians.observed)) + np.diag(np.tile(l2, K))
        scaled = scaled_eigh(hessian if hessian.any() else np.kron(np.eye(K), bound))  # every row may be on a flat tail
        root = scaled.root(scaled.resolved(FLAT))
    found = []
    for M in units:
        modes = _largest_modes(problem, M) if partial else _all_modes(root, bound, M, optimum.W, goal)
        constants = ConvergenceAnalysis(modes.smoothness, modes.strong_convexity, loss.most_curvature < math.inf, None)
        worst = max(rows.each(_worst_row, M.diagonal()[:-1], M[:, [-1]].toarray()[:-1, 0], loss))
        rank = min(K * p if partial else len(modes.eigenvalues), rows.count)
        noise = rank * squared_slope / (curvature or 1.0) / rows.count
        predicted = _predicted(constants, worst, noise, max(first_error / goal, 2.0), goal)
        found.append(Conditioning(constants, modes.eigenvalues, partial, modes.stiffest, modes.flattest, predicted))
    return found


class Modes(NamedTuple):
    smoothness: float
    strong_convexity: float
    eigenvalues: np.ndarray
    stiffest: np.ndarray
    flattest: np.ndarray | None


def _all_modes(root: np.ndarray, bound: np.ndarray, M: Any, optimum: np.ndarray, goal: float) -> Modes:
    """From a root of the Hessian, whose singular values keep the digits that its small eigenvalues would lose."""
    moved = np.vstack([M @ part for part in np.split(root, len(optimum))])
    vectors, singular, mixes = np.linalg.svd(moved, full_matrices=False)
    values = singular**2
    errors = (mixes @ (root.T @ optimum.ravel())) ** 2 / 2
    # Directions so flat that together they hold less error than the goal need never be travelled.
    last = max(int(np.sum(errors[::-1].cumsum()[::-1] > goal / 2)) - 1, 0)

    def by_column(squares: np.ndarray) -> np.ndarray:
        return squares.reshape(optimum.shape).sum(axis=0) / squares.sum()

    # A flat direction is one in which columns cancel, so there each counts by its size.
    flattest = by_column(vectors[:, last] ** 2 * (moved**2).sum(axis=1))
    smoothness = max(np.linalg.eigvalsh(M @ (M @ bound).T)[-1], values[0])
    return Modes(float(smoothness), float(values[last]), values, by_column(vectors[:, 0] ** 2), flattest)


def _largest_modes(problem: Problem, M: Any) -> Modes:
    def times(v: np.ndarray) -> np.ndarray:
        v = M.T @ v
        product = problem.rows.total(hessians.hessian_times, problem.loss, hessians.greatest, v[None])
        return M @ (product[0] + problem.penalty.l2 * v)

    p = problem.shape[1]
    found = largest_eigenpairs(times, p, min(FEW, p - 1), tol=1e-3)  # a report shows three digits
    assert found is not None
    values, vectors = found
    guaranteed = float((M**2 @ problem.penalty.l2)[:-1].min())
    return Modes(float(values.max()), guaranteed, np.sort(values)[::-1], vectors[:, values.argmax()] ** 2, None)


def _predicted(
    constants: ConvergenceAnalysis, worst: float, noise: float, shrink: float, goal: float
) -> dict[str, float]:
    """`worst` is the most that one row adds to L, and `noise` is tr(H⁻¹ Cov g) over the number of rows."""
    m = constants.strong_convexity
    # A step of SAGA cuts the error by the share min(1/4n, m/3L), with the L of the worst row.
    saga = max(4.0, 3 * worst / m if m else math.inf) * math.log(shrink)
    # Averaged SGD on rows drawn at random is left with noise/2 after one pass, and that falls as 1/passes.
    return constants.iterations(shrink**-0.5) | {"saga": saga, "averaged-sgd": max(saga, noise / 2 / goal)}


def _worst_row(block: Block, scale: np.ndarray, shift: np.ndarray, loss: Loss) -> float:
    squares = 1 + row_squares(block.X, -shift / scale, scale**2)
    return float((block.weight * hessians.greatest(block, loss)[:, 0] * squares).max())
