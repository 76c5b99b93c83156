"""How much the optimum's coefficients would vary from sample to sample, from the curvature there.

With H the Hessian of the loss, A = H + the penalty's, and g a row's weighted gradient, the covariance is

    robust        A⁻¹ (Σ ggᵀ) A⁻¹
    model-based   A⁻¹ H A⁻¹ × dispersion / Σ weights, with H's expectation in place of H

Matrices are in centred variables, and indexed by score and then by column.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic import hessians
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.hessians import uncentred
from talweg.kernels.gram import GramRequest, gram
from talweg.maths.elementary import EPSILON
from talweg.maths.linear_algebra import scaled_eigh
from talweg.maths.losses.base import Loss

#: A linear map of a stack of coefficient arrays to the numbers whose errors are wanted, in the same shape.
Express = Callable[[np.ndarray], np.ndarray]
#: From a certified point, Newton's method needs two or three matrices, and each serves a few steps.
MAX_MATRICES, MAX_STEPS = 6, 5
#: A step that predicts this share of the objective changes no digit of the Hessian that matters, and one that
#: predicts the second share changes no digit of the coefficients that matters.
SAME_HESSIAN, SAME_POINT = 1e-16, 1e-20
#: A number is undetermined if directions with no curvature make up more than this share of its square.
UNDETERMINED = 1e-10


class Inference(NamedTuple):
    #: The optimum, to rounding level.
    point: Point
    #: For each column, the covariance among its scores. NaN where the rows do not determine the coefficient.
    robust: np.ndarray
    #: The same if the loss is a likelihood, for weights that sum to one and a dispersion of one.
    model: np.ndarray | None
    #: The mean squared Pearson residual.
    pearson: float
    #: The number of coefficients that the rows determine. A penalty makes each count for less.
    freedom: float


def cost(oracle: Oracle) -> float:
    """Of `infer`, roughly, in nanoseconds: three matrices, four passes and two eigendecompositions."""
    costs, (K, p) = CostModel(oracle), oracle.problem.shape
    return 3 * costs.exact().cost + 4 * costs.pass_cost + (K * p) ** 3


def infer(
    oracle: Oracle, W: np.ndarray, express: Express, likelihood: bool, total_count: float | None = None
) -> Inference:
    """For a smooth loss and a smooth penalty, from coefficients near the optimum.

    If the weights are counts whose sum is `total_count`, each copy of a row has a gradient g of its own.
    """
    problem, request = oracle.problem, CostModel(oracle).exact().request
    loss, K = problem.loss, len(W)
    assert problem.penalty.smooth

    def summed(function: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        oracle.passes += max(1, K * (K - 1) / 2)
        return hessians.flattened(problem.rows.total(function, *arguments, request))

    point = oracle.evaluate(W - W.mean(axis=0) if K > 1 else W)  # softmax ignores what all classes share
    for _ in range(MAX_MATRICES):
        bread = Bread(problem, summed(hessians.hessian, loss, hessians.observed), request.centre)
        point, decrease = _polished(oracle, point, bread)
        if loss.constant_curvature or decrease <= SAME_HESSIAN * abs(point.objective):
            break
    robust = bread.sandwich(summed(_gradient_scatter, total_count), express)
    model, pearson = None, 0.0
    if likelihood and loss.likelihood_family:
        if not loss.likelihood_family.canonical:
            bread = Bread(problem, summed(hessians.hessian, loss, hessians.expected), request.centre)
        model = bread.sandwich(bread.hessian, express)
        pearson = 0.0 if loss.classifies else problem.rows.total(_pearson, loss)
    return Inference(point, robust, model, pearson, float(np.vdot(bread.root, bread.hessian @ bread.root)))


class Bread:
    """The outer factor of the sandwich estimator: A⁻¹ as root × rootᵀ, among the directions with any curvature."""

    def __init__(self, problem: Problem, hessian: np.ndarray, centre: np.ndarray) -> None:
        self.shape, self.hessian, self.centre = problem.shape, hessian, centre
        matrix = hessian + np.diag(np.tile(problem.penalty.l2, self.shape[0]))
        #: A constant column has no curvature, and its coefficient is held where it is.
        self.moving = hessian.diagonal() > 0
        scaled = scaled_eigh(matrix, np.where(self.moving, matrix.diagonal(), np.inf))
        self.resolved, self.directions = scaled.resolved(), scaled.directions
        self.root = scaled.inverse_root(self.resolved)

    def newton_step(self, gradient: np.ndarray) -> np.ndarray:
        centred = (gradient - gradient[:, -1:] * self.centre).reshape(-1, 1)
        return self._as_changes(-self.root @ (self.root.T @ centred))[0]

    def sandwich(self, meat: np.ndarray, express: Express) -> np.ndarray:
        values, vectors = np.linalg.eigh(self.root.T @ meat @ self.root)
        parts = express(self._as_changes(self.root @ (vectors * np.sqrt(np.maximum(values, 0.0)))))
        covariance = np.einsum("rkj,rlj->jkl", parts, parts)
        moved = express(self._as_changes(self.directions)) ** 2
        undetermined = moved[~self.resolved].sum(axis=0) > UNDETERMINED * moved.sum(axis=0)
        covariance[(undetermined | ~self.moving.reshape(self.shape)).any(axis=0)] = np.nan
        return covariance

    def _as_changes(self, columns: np.ndarray) -> np.ndarray:
        """Directions in the centred variables, as a stack of changes to the coefficients."""
        V = uncentred(columns.T.reshape(-1, *self.shape), self.centre)
        return V - V.mean(axis=1, keepdims=True) if self.shape[0] > 1 else V


def _polished(oracle: Oracle, point: Point, bread: Bread) -> tuple[Point, float]:
    """The point after Newton steps on one matrix, and the decrease that the first predicted, if it was taken."""
    decreases: list[float] = []
    for _ in range(MAX_STEPS):
        gradient = oracle.smooth_gradient(point)
        change = bread.newton_step(gradient)
        decrease = -float(np.vdot(gradient, change)) / 2
        if not SAME_POINT * abs(point.objective) < decrease < min(decreases, default=np.inf) / 2:
            break
        trial = oracle.evaluate(point.W + change)
        if not trial.objective <= point.objective + 8 * EPSILON * abs(point.objective):
            break
        point = trial
        decreases.append(decrease)
    return oracle.restore(point), max(decreases, default=0.0)


def _gradient_scatter(block: Block, total_count: float | None, request: GramRequest) -> np.ndarray:
    """Σ ggᵀ, as blocks."""
    # A row of weight s has s × total_count copies, each of weight 1/total_count.
    size = np.sqrt(block.weight / total_count) if total_count else block.weight
    slopes = np.where(block.weight[:, None] > 0, size[:, None] * block.workspace.slopes, 0.0)

    def between(a: int, b: int) -> np.ndarray:
        omega = slopes[:, a] * slopes[:, b]
        up, down = np.flatnonzero(omega > 0), np.flatnonzero(omega < 0)
        return gram(block.X, up, omega[up], request)[0] - gram(block.X, down, -omega[down], request)[0]

    K = slopes.shape[1]
    return between(0, 0)[None, None] if K == 1 else hessians.by_pairs_of_classes(K, len(request.pivots), between)


def _pearson(block: Block, loss: Loss) -> float:
    variance = hessians.expected(block, loss)[:, 0]
    live = (block.weight > 0) & (variance > 0)
    return float(block.weight[live] @ (block.workspace.slopes[live, 0] ** 2 / variance[live]))
