"""A linear model's F as an objective for any method: on all its rows, or on a batch at a time."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.blocks.rows import Block
from talweg.glm.problem import Problem
from talweg.glm.quadratic import hessians
from talweg.glm.quadratic.lasso import solve_lasso
from talweg.kernels import passes
from talweg.maths.elementary import Value, soft_threshold
from talweg.maths.objective import Objective


class LinearObjective(Objective):
    """f is the loss and the L2 term, and h is the L1 term. A point is W, less any intercept that is not fitted."""

    def __init__(self, problem: Problem, batch: int, shuffle: bool) -> None:
        self.problem, self.composite = problem, problem.penalty.has_l1
        self.width = problem.rows.columns + problem.intercept
        self.l1, self.l2 = (each[: self.width] for each in problem.penalty)
        self.batches = self._draw(batch, shuffle) if batch < problem.rows.count else None
        self.batch: Block | None = None
        self.padded: tuple[Any, Any] = None, None
        #: The last two points evaluated, the latest last, each with its value and gradient.
        self.seen: list[tuple[np.ndarray, float, np.ndarray]] = []

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        """W in full, and the same array if asked twice, so that the problem recognises it."""
        if self.padded[0] is not w:
            self.padded = w, w if self.problem.intercept else np.column_stack([w, np.zeros(len(w))])
        return self.padded[1]

    def value(self, w: np.ndarray) -> float:
        return self._recall(w)[1]

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self._recall(w)[2]

    def hessian(self, w: np.ndarray) -> np.ndarray:
        return self._matrix(w, hessians.observed)

    def fisher(self, w: np.ndarray) -> np.ndarray:
        return self._matrix(w, hessians.observed if self.problem.shape[0] > 1 else hessians.expected)

    def penalty(self, w: np.ndarray) -> float:
        return float((np.abs(w) @ self.l1).sum()) if self.composite else 0.0

    def prox(self, w: np.ndarray, step: Value) -> np.ndarray:
        return soft_threshold(w, step * self.l1) if self.composite else w

    def matrix_prox(self, w: np.ndarray, g: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        l1, free = np.tile(self.l1, len(w)), np.ones(w.size, bool)
        return solve_lasso(matrix, g.ravel(), w.ravel(), l1, free)[0].reshape(w.shape)

    def next_batch(self) -> None:
        if self.batches:
            self.batch, self.seen = None, []

    def _recall(self, w: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        return next((each for each in self.seen if each[0] is w), None) or self._evaluate(w)

    def _evaluate(self, w: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """Also leaves the rows' scores and curvature at w."""
        problem, W = self.problem, self.coefficients(w)
        if self.batches:
            self.batch = self.batch or next(self.batches)
            value, gradient = passes.evaluate(self.batch, W, problem.loss, 0.0)
            value += problem.penalty.value(W)
            problem.passes += len(self.batch) / problem.rows.count
        else:
            point = problem.at(W)
            value, gradient = point.objective, point.gradient
        self.seen = [*self.seen[-1:], (w, value - self.penalty(w), gradient[:, : self.width] + self.l2 * w)]
        return self.seen[-1]

    def _matrix(self, w: np.ndarray, curvatures: hessians.Curvatures) -> np.ndarray:
        problem, loss = self.problem, self.problem.loss
        if not (self.batch and self.seen[-1][0] is w):
            self._evaluate(w)
        if self.batch:
            matrix = hessians.hessian(self.batch, loss, curvatures)
        else:
            matrix = problem.rows.total(hessians.hessian, loss, curvatures)
        problem.passes += len(self.batch) / problem.rows.count if self.batch else 1
        return matrix[:, : self.width, :, : self.width].reshape(w.size, w.size) + np.diag(np.tile(self.l2, len(w)))

    def _draw(self, size: int, shuffle: bool) -> Iterator[Block]:
        """Copies of the rows in the order of the compiled sweeps, weighted so that each batch is unbiased."""
        problem, outputs = self.problem, self.problem.shape[0]
        for epoch in count(1):
            for block, order in problem.rows.sweep((problem.seed, epoch) if shuffle else None, size):
                for index in np.split(order, range(size, len(order), size)):
                    batch = block.take(index)
                    batch.weight = read_only(batch.weight * (problem.rows.count / len(index)))
                    batch.state = {name: np.empty((len(index), outputs)) for name in ("scores", "slopes", "curvature")}
                    yield batch
