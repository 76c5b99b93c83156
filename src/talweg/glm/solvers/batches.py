"""A linear model's F as an objective for any method: on all its rows, or on a batch at a time."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.blocks.rows import Block
from talweg.glm.oracle import Oracle
from talweg.glm.quadratic import hessians
from talweg.glm.quadratic.explicit import solve_explicit
from talweg.kernels import passes
from talweg.maths.elementary import Value
from talweg.maths.objective import Objective


class EvaluatedPoint(NamedTuple):
    w: np.ndarray
    value: float
    gradient: np.ndarray


class LinearObjective(Objective):
    """f is the loss and the penalty's quadratic term, and h is its norm and bounds.

    A point is W, less any intercept that is not fitted.
    """

    def __init__(self, oracle: Oracle, batch: int, shuffle: bool) -> None:
        self.oracle, self.problem = oracle, oracle.problem
        self.composite = not self.problem.penalty.smooth
        self.width = self.problem.rows.columns + self.problem.intercept
        self.l2 = self.problem.penalty.l2[: self.width]
        self.batches = self._draw(batch, shuffle) if batch < self.problem.rows.count else None
        self.batch: Block | None = None
        #: The last point that `coefficients` was given, and its answer.
        self.padded: tuple[np.ndarray, np.ndarray] | None = None
        #: The last two points evaluated, the latest last.
        self.seen: list[EvaluatedPoint] = []

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        """W in full, and the same array if asked twice, so that the oracle recognises it."""
        if self.padded is None or self.padded[0] is not w:
            self.padded = w, self._padded(w)
        return self.padded[1]

    def value(self, w: np.ndarray) -> float:
        return self._recall(w).value

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self._recall(w).gradient

    def hessian(self, w: np.ndarray) -> np.ndarray:
        return self._matrix(w, hessians.observed)

    def fisher(self, w: np.ndarray) -> np.ndarray:
        return self._matrix(w, hessians.expected)

    def penalty(self, w: np.ndarray) -> float:
        return self.problem.penalty.norm(self._padded(w)) if self.composite else 0.0

    def prox(self, w: np.ndarray, step: Value) -> np.ndarray:
        if not self.composite:
            return w
        step = self._padded(np.broadcast_to(step, w.shape)) if np.ndim(step) else step
        return self.problem.penalty.prox(self._padded(w), step)[:, : self.width]

    def project(self, w: np.ndarray) -> np.ndarray:
        penalty = self.problem.penalty
        return penalty.project(self._padded(w))[:, : self.width] if penalty.bounds else w

    def matrix_prox(self, w: np.ndarray, g: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        columns, movable = np.arange(self.width), np.ones(self.problem.shape[1], bool)
        x, _ = solve_explicit(matrix, columns, self.problem.penalty, self._padded(w), self._padded(g), movable)
        return x[:, : self.width]

    def next_batch(self) -> None:
        if self.batches:
            self.batch, self.seen = None, []

    def _padded(self, w: np.ndarray) -> np.ndarray:
        return w if self.problem.intercept else np.column_stack([w, np.zeros(len(w))])

    def _recall(self, w: np.ndarray) -> EvaluatedPoint:
        return next((each for each in self.seen if each.w is w), None) or self._evaluate(w)

    def _evaluate(self, w: np.ndarray) -> EvaluatedPoint:
        """Also leaves the rows' scores and curvature at w."""
        problem, W = self.problem, self.coefficients(w)
        if self.batches:
            self.batch = self.batch or next(self.batches)
            value, gradient, _ = passes.evaluate(self.batch, W, problem.loss, 0.0)
            value += problem.penalty.value(W)
            self.oracle.passes += len(self.batch) / problem.rows.count
        else:
            point = self.oracle.at(W)
            value, gradient = point.objective, point.gradient
        evaluated = EvaluatedPoint(w, value - self.penalty(w), gradient[:, : self.width] + self.l2 * w)
        self.seen = [*self.seen[-1:], evaluated]
        return evaluated

    def _matrix(self, w: np.ndarray, curvatures: hessians.Curvatures) -> np.ndarray:
        rows, loss = self.problem.rows, self.problem.loss
        if not (self.batch and self.seen[-1].w is w):
            self._evaluate(w)
        if self.batch:
            blocks = hessians.hessian(self.batch, loss, curvatures)
            self.oracle.passes += len(self.batch) / rows.count
        else:
            blocks = rows.total(hessians.hessian, loss, curvatures)
            self.oracle.passes += 1
        return hessians.flattened(blocks[..., : self.width, : self.width]) + np.diag(np.tile(self.l2, len(w)))

    def _draw(self, size: int, shuffle: bool) -> Iterator[Block]:
        """Copies of the rows in the order of the compiled sweeps, weighted so that each batch is unbiased."""
        problem = self.problem
        for epoch in count(1):
            for block, order in problem.rows.sweep((problem.seed, epoch) if shuffle else None, size):
                for index in np.split(order, range(size, len(order), size)):
                    batch = block.take(index)
                    batch.weight = read_only(batch.weight * (problem.rows.count / len(index)))
                    workspace = batch.workspace
                    workspace.scores, workspace.slopes, workspace.curvature = np.empty(
                        (3, len(index), problem.shape[0])
                    )
                    yield batch
