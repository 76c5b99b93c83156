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
from talweg.glm.certificate.unpenalised import RESOLVED
from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic import hessians
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.spectrum import is_quadratic
from talweg.kernels.gram import GramRequest, gram
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss

#: A linear map of a stack of coefficient arrays to the numbers whose errors are wanted, in the same shape.
Express = Callable[[np.ndarray], np.ndarray]
#: A row's factor in the block of two scores, from the block, the loss and those scores' numbers.
Factor = Callable[[Block, Loss, int, int], np.ndarray]
#: The curvature is formed at most so many times, and serves at most so many Newton steps.
MAX_MATRICES, MAX_STEPS = 6, 5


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


def cost(problem: Problem) -> float:
    """Of `infer`, roughly, in nanoseconds."""
    budget = CostModel(problem)
    return 3 * budget.exact().cost + 4 * budget.pass_cost + (problem.shape[0] * problem.shape[1]) ** 3


def infer(problem: Problem, W: np.ndarray, express: Express, likelihood: bool) -> Inference:
    """For a smooth loss with no L1 term, from coefficients near the optimum."""
    request, loss = CostModel(problem).exact().request, problem.loss

    def formed(factor: Factor) -> np.ndarray:
        problem.passes += max(1, len(W) * (len(W) - 1) / 2)
        return problem.rows.total(_matrix, loss, request, factor)

    point = problem.evaluate(W - W.mean(axis=0) * (len(W) > 1))  # softmax ignores what all classes share
    for _ in range(MAX_MATRICES):
        bread = Bread(problem, formed(_observed), request.centre)
        point, fall = _polished(problem, point, bread)
        if is_quadratic(problem) or fall <= 1e-16 * abs(point.objective):
            break
    robust, model, pearson = bread.sandwich(formed(_scatter), express), None, 0.0
    if likelihood:
        if loss.link == "log" and loss.name != "poisson":  # only then does the curvature depend on the target
            bread = Bread(problem, formed(_expected), request.centre)
        model = bread.sandwich(bread.hessian, express)
        pearson = problem.rows.total(_pearson, loss) if loss.link != "logit" else 0.0
    return Inference(point, robust, model, pearson, float(np.vdot(bread.root, bread.hessian @ bread.root)))


class Bread:
    """A⁻¹ as root × rootᵀ, among the directions that have any curvature."""

    def __init__(self, problem: Problem, hessian: np.ndarray, centre: np.ndarray) -> None:
        self.shape, self.hessian, self.centre = problem.shape, hessian, centre
        matrix = hessian + np.diag(np.tile(problem.penalty.l2, self.shape[0]))
        #: A constant column has no curvature, and its coefficient is held where it is.
        self.moving = hessian.diagonal() > 0
        unit = np.where(self.moving, matrix.diagonal(), np.inf) ** -0.5
        values, vectors = np.linalg.eigh(matrix * unit * unit[:, None])
        self.resolved, self.directions = values > RESOLVED * values[-1], unit[:, None] * vectors
        self.root = self.directions[:, self.resolved] / np.sqrt(values[self.resolved])

    def step(self, gradient: np.ndarray) -> np.ndarray:
        centred = (gradient - gradient[:, -1:] * self.centre).reshape(-1, 1)
        return self._outward(-self.root @ (self.root.T @ centred))[0]

    def sandwich(self, meat: np.ndarray, express: Express) -> np.ndarray:
        values, vectors = np.linalg.eigh(self.root.T @ meat @ self.root)
        parts = express(self._outward(self.root @ (vectors * np.sqrt(np.maximum(values, 0.0)))))
        covariance = np.einsum("rkj,rlj->jkl", parts, parts)
        # A number is determined if the directions that have no curvature leave it alone.
        moved = express(self._outward(self.directions)) ** 2
        loose = moved[~self.resolved].sum(axis=0) > 1e-10 * moved.sum(axis=0)
        covariance[(loose | ~self.moving.reshape(self.shape)).any(axis=0)] = np.nan
        return covariance

    def _outward(self, columns: np.ndarray) -> np.ndarray:
        """Directions in the centred variables, as a stack of changes to the coefficients."""
        V = columns.T.reshape(-1, *self.shape).copy()
        V[..., -1] -= V @ self.centre
        return V - V.mean(axis=1, keepdims=True) if self.shape[0] > 1 else V


def _polished(problem: Problem, point: Point, bread: Bread) -> tuple[Point, float]:
    """The point after Newton steps on one matrix, and the fall that the first promised, if it was taken."""
    falls: list[float] = []
    for _ in range(MAX_STEPS):
        gradient = problem.smooth_gradient(point)
        change = bread.step(gradient)
        fall = -float(np.vdot(gradient, change)) / 2
        if not 1e-20 * abs(point.objective) < fall < min(falls, default=np.inf) / 2:
            break
        trial = problem.evaluate(point.W + change)
        if not trial.objective <= point.objective + 8 * EPSILON * abs(point.objective):
            break
        point, falls = trial, [*falls, fall]
    return problem.visit(point), max(falls, default=0.0)


def _matrix(block: Block, loss: Loss, request: GramRequest, factor: Factor) -> np.ndarray:
    def summed(k: int, other: int) -> np.ndarray:
        omega = np.where(block.weight > 0, factor(block, loss, k, other), 0.0)
        up, down = np.flatnonzero(omega > 0), np.flatnonzero(omega < 0)
        return gram(block.X, up, omega[up], request)[0] - gram(block.X, down, -omega[down], request)[0]

    K, p = loss.outputs, len(request.pivots)
    if K == 1:
        return summed(0, 0)
    return hessians.by_pairs_of_classes(np.zeros((K, p, K, p)), summed).reshape(K * p, K * p)


def _observed(block: Block, loss: Loss, k: int, other: int) -> np.ndarray:
    h = block.state["curvature"]
    return block.weight * (h[:, k] if k == other else -h[:, k] * h[:, other])


def _expected(block: Block, loss: Loss, k: int, other: int) -> np.ndarray:
    return block.weight * hessians.expected(block, loss)[:, 0]


def _scatter(block: Block, loss: Loss, k: int, other: int) -> np.ndarray:
    slopes = block.state["slopes"]
    return block.weight**2 * slopes[:, k] * slopes[:, other]


def _pearson(block: Block, loss: Loss) -> float:
    variance = block.weight * block.state["curvature"][:, 0] if loss.name == "poisson" else _expected(block, loss, 0, 0)
    return float((_scatter(block, loss, 0, 0)[variance > 0] / variance[variance > 0]).sum())
