"""L and m of a linear model's F, from the extreme eigenvalues of its curvature."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic import hessians
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.squared import Squared

#: With more variables than this, no square matrix is formed.
WIDE = 512


class Spectrum(NamedTuple):
    #: Holds everywhere if the loss has a greatest curvature, and otherwise only at the point given.
    smoothness: float
    strong_convexity: float
    #: Rising, where F is a quadratic and its Hessian was formed.
    eigenvalues: np.ndarray | None = None


def is_quadratic(problem: Problem) -> bool:
    return type(problem.loss) is Squared


def spectrum(problem: Problem, point: Point, thorough: bool = False) -> Spectrum:
    """Only if `thorough` is the m of a wide quadratic searched for, beyond what the penalty guarantees."""
    rows, loss = problem.rows, problem.loss
    width = rows.columns + problem.intercept
    l2 = problem.penalty.l2[:width]
    floor = float(l2.min())
    if not loss.smooth:
        return Spectrum(math.inf, floor)
    problem.visit(point)
    if width <= WIDE:
        problem.passes += 1
        matrix = rows.total(hessians.hessian, loss, hessians.greatest)[0, :width, 0, :width]
        values = _eigenvalues(matrix + np.diag(l2), floor)
        return Spectrum(values[-1], values[0], values) if is_quadratic(problem) else Spectrum(values[-1], floor)

    def times(v: np.ndarray) -> np.ndarray:
        problem.passes += 1
        V = np.pad(v, (0, problem.shape[1] - width))[None]
        return rows.total(hessians.hessian_times, loss, hessians.greatest, V)[0, :width] + l2 * v

    top = _largest(times, width, 1e-8 if thorough else 1e-3)
    assert top is not None
    if not thorough:
        return Spectrum(top * 1.001, floor)
    if is_quadratic(problem) and (width <= rows.count or np.ptp(l2)):  # else the rows leave a direction flat
        spread = _largest(lambda v: 2 * top * v - times(v), width, 1e-10, restarts=50)
        if spread is not None and 2 * top - spread > 1e-8 * top:
            return Spectrum(top, max(2 * top - spread, floor))
    return Spectrum(top, floor)


def _eigenvalues(matrix: np.ndarray, floor: float) -> np.ndarray:
    """Raw columns put the small ones below the rounding of the largest, so those come from the inverse."""
    values = np.linalg.eigvalsh(matrix)
    size = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    scaled, vectors = np.linalg.eigh(matrix / size / size[:, None])
    noise = 8 * len(matrix) * EPSILON
    if scaled[0] <= noise * scaled[-1]:
        return np.maximum(np.where(values > noise * values[-1], values, 0.0), floor)
    root = vectors / np.sqrt(scaled) / size[:, None]
    small = 1 / np.linalg.svd(root, compute_uv=False) ** 2
    return np.maximum(np.where(small < math.sqrt(small[0] * values[-1]), small, values), floor)


def _largest(
    times: Callable[[np.ndarray], np.ndarray], width: int, tol: float, restarts: int | None = None
) -> float | None:
    """By Lanczos's method, or None if it has not settled after so many restarts."""
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

    start = np.random.default_rng(0).standard_normal(width)
    if not times(start).any():
        return 0.0
    operator = LinearOperator((width, width), times, dtype=np.float64)
    with contextlib.suppress(ArpackNoConvergence):
        return float(eigsh(operator, 1, which="LA", v0=start, tol=tol, maxiter=restarts)[0][0])
    return None
