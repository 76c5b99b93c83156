"""A step measured by a full matrix, with or without a penalty or a constraint."""

import numpy as np

from talweg.maths.elementary import EPSILON, Value
from talweg.maths.methods.full_gradient import Nesterov
from talweg.maths.objective import Objective

MAX_INNER_STEPS = 5000


class Metric:
    """A positive definite matrix A = S⁻¹QΛQᵀS⁻¹, for a diagonal `scale` S and an orthogonal Q."""

    def __init__(self, values: np.ndarray, vectors: np.ndarray, scale: np.ndarray) -> None:
        self.values, self.vectors, self.scale = values, vectors, scale

    @classmethod
    def near(cls, matrix: np.ndarray) -> "Metric":
        """A symmetric matrix, with negative curvature turned round and none left at zero.

        Scaling to a unit diagonal comes first, so that no choice of units makes a direction look flat.
        """
        if not np.isfinite(matrix).all():
            return cls(np.full(len(matrix), np.nan), np.eye(len(matrix)), np.ones(len(matrix)))
        diagonal = np.abs(np.diag(matrix))
        scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, diagonal.max() or 1.0))
        values, vectors = np.linalg.eigh(scale[:, None] * (matrix + matrix.T) / 2 * scale)
        values = np.abs(values)
        return cls(np.maximum(values, 100 * EPSILON * values.max() or 1.0), vectors, scale)

    def step(self, objective: Objective, w: np.ndarray, g: np.ndarray, rate: float) -> np.ndarray:
        """The x that minimises gᵀ(x − w) + (x − w)ᵀA(x − w)/(2 rate) + h(x). Without an h, w − rate A⁻¹g."""
        solved = self.scale * (self.vectors @ (self.vectors.T @ (self.scale * g.ravel()) / self.values))
        free = w - rate * solved.reshape(w.shape)
        if not (objective.composite and rate and np.isfinite(free).all()):
            return free
        if not objective.penalty(free) and np.array_equal(objective.project(free), free):
            return free
        model, method = Model(self, objective, w, rate * g, rate), Nesterov(restart=True)
        direct = objective.matrix_prox(w, g, model.matrix / np.outer(self.scale, rate * self.scale))
        if direct is not None:
            return direct
        u = np.zeros_like(w)
        memory = method.start(u)
        for k in range(1, MAX_INNER_STEPS):
            before = memory.point
            u, memory = method.advance(model, u, memory, 1 / self.values.max(), k)
            noise = EPSILON * np.linalg.norm(w / model.scale)
            if np.linalg.norm(u - before) <= 1e-12 * np.linalg.norm(u) + noise:
                break
        return model.latest


class Model(Objective):
    """The problem of `Metric.step`, times the rate, in the well-scaled variable u = S⁻¹(x − w)."""

    composite = True

    def __init__(self, metric: Metric, outer: Objective, w: np.ndarray, g: np.ndarray, rate: float) -> None:
        self.matrix = metric.vectors * metric.values @ metric.vectors.T
        self.scale = metric.scale.reshape(w.shape)
        self.outer, self.origin, self.slope, self.rate = outer, w, self.scale * g, rate
        #: The last x from the outer prox. Mapping u back would blur its exact zeros.
        self.latest = w

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self.slope + (self.matrix @ w.ravel()).reshape(w.shape)

    def prox(self, w: np.ndarray, step: Value) -> np.ndarray:
        self.latest = self.outer.prox(self.origin + self.scale * w, self.rate * step * self.scale**2)
        return (self.latest - self.origin) / self.scale
