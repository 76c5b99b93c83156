"""A step measured by a full matrix, with or without a penalty or a constraint."""

import numpy as np

from talweg.maths.elementary import EPSILON, Value
from talweg.maths.linear_algebra import scaled_eigh
from talweg.maths.methods.full_gradient import Nesterov
from talweg.maths.objective import Objective

#: Steps of FISTA on the subproblem. It takes about √κ of them for each digit, so this serves κ up to about 10⁵.
MAX_INNER_STEPS = 5000
#: FISTA stops at a move of this relative size, which is far below any tolerance of the outer method.
INNER_TOL = 1e-12
#: Eigenvalues below this fraction of the largest are rounding, and are raised to it.
EIGENVALUE_FLOOR = 100 * EPSILON


class Metric:
    """A positive definite matrix A = S⁻¹QΛQᵀS⁻¹, for a diagonal `scale` S and an orthogonal Q."""

    def __init__(self, values: np.ndarray, vectors: np.ndarray, scale: np.ndarray) -> None:
        self.values, self.vectors, self.scale = values, vectors, scale

    @classmethod
    def from_symmetric(cls, matrix: np.ndarray) -> "Metric":
        """A symmetric matrix with each eigenvalue replaced by its absolute value, and none left at zero."""
        if not np.isfinite(matrix).all():
            return cls(np.full(len(matrix), np.nan), np.eye(len(matrix)), np.ones(len(matrix)))
        diagonal = np.abs(np.diag(matrix))
        scaled = scaled_eigh((matrix + matrix.T) / 2, np.where(diagonal > 0, diagonal, diagonal.max()))
        values = np.abs(scaled.values)
        floor = EIGENVALUE_FLOOR * values.max() or 1.0
        return cls(np.maximum(values, floor), scaled.vectors, scaled.scale)

    def step(self, objective: Objective, w: np.ndarray, g: np.ndarray, rate: float) -> np.ndarray:
        """The x that minimises gᵀ(x − w) + (x − w)ᵀA(x − w)/(2 rate) + h(x). Without an h, w − rate A⁻¹g."""
        solved = self.scale * (self.vectors @ (self.vectors.T @ (self.scale * g.ravel()) / self.values))
        free = w - rate * solved.reshape(w.shape)
        if not (objective.composite and rate and np.isfinite(free).all()):
            return free
        if not objective.penalty(free) and np.array_equal(objective.project(free), free):
            return free
        subproblem = ScaledSubproblem(self, objective, w, rate * g, rate)
        direct = objective.matrix_prox(w, g, subproblem.matrix / np.outer(self.scale, rate * self.scale))
        if direct is not None:
            return direct
        fista = Nesterov(restart=True)
        u = np.zeros_like(w)
        memory = fista.start(u)
        rounding = EPSILON * np.linalg.norm(w / subproblem.scale)
        for k in range(1, MAX_INNER_STEPS):
            before = memory.point
            u, memory = fista.advance(subproblem, u, memory, 1 / self.values.max(), k)
            if np.linalg.norm(u - before) <= INNER_TOL * np.linalg.norm(u) + rounding:
                break
        return subproblem.latest


class ScaledSubproblem(Objective):
    """The problem of `Metric.step`, times the rate, in the well-scaled variable u = S⁻¹(x − w)."""

    composite = True

    def __init__(self, metric: Metric, outer: Objective, w: np.ndarray, g: np.ndarray, rate: float) -> None:
        self.matrix = metric.vectors * metric.values @ metric.vectors.T
        self.scale = metric.scale.reshape(w.shape)
        self.outer = outer
        self.origin = w
        self.slope = self.scale * g
        self.rate = rate
        #: The last x from the outer prox. Mapping u back would blur its exact zeros.
        self.latest = w

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self.slope + (self.matrix @ w.ravel()).reshape(w.shape)

    def prox(self, w: np.ndarray, step: Value) -> np.ndarray:
        self.latest = self.outer.prox(self.origin + self.scale * w, self.rate * step * self.scale**2)
        return (self.latest - self.origin) / self.scale
