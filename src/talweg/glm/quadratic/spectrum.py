"""L and m of a linear model's F, from the extreme eigenvalues of its curvature."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic import hessians
from talweg.maths.elementary import EPSILON
from talweg.maths.linear_algebra import largest_eigenpairs, scaled_eigh

#: With more variables than this, the Lanczos method is quicker than forming and decomposing a matrix.
WIDE = 512
#: The relative accuracy of L: enough to set a rate by, or enough to print.
ROUGH, THOROUGH = 1e-3, 1e-8


class Spectrum(NamedTuple):
    #: Holds everywhere if the loss has a greatest curvature, and otherwise only at the point given.
    smoothness: float
    strong_convexity: float
    #: Rising, where F is a quadratic and its Hessian was formed.
    eigenvalues: np.ndarray | None = None


def spectrum(oracle: Oracle, point: Point, thorough: bool = False) -> Spectrum:
    """Only if `thorough` is the m of a wide quadratic searched for, beyond what the penalty guarantees."""
    problem = oracle.problem
    rows, loss = problem.rows, problem.loss
    width = rows.columns + problem.intercept
    l2 = problem.penalty.l2[:width]
    floor = float(l2.min())
    if not loss.smooth:
        return Spectrum(math.inf, floor)
    oracle.restore(point)
    if width <= WIDE:
        oracle.passes += 1
        matrix = rows.total(hessians.hessian, loss, hessians.greatest)[0, 0, :width, :width]
        values = _eigenvalues(matrix + np.diag(l2), floor)
        return Spectrum(values[-1], values[0], values) if loss.constant_curvature else Spectrum(values[-1], floor)

    def times(v: np.ndarray) -> np.ndarray:
        oracle.passes += 1
        V = np.pad(v, (0, problem.shape[1] - width))[None]
        return rows.total(hessians.hessian_times, loss, hessians.greatest, V)[0, :width] + l2 * v

    top = _largest(times, width, THOROUGH if thorough else ROUGH)
    assert top is not None
    if not thorough:
        return Spectrum(top * (1 + ROUGH), floor)
    if loss.constant_curvature and (width <= rows.count or np.ptp(l2)):  # else the rows leave a direction flat
        # The least eigenvalue is the largest of the matrix turned over. It is a difference, so it needs more digits.
        spread = _largest(lambda v: 2 * top * v - times(v), width, THOROUGH / 100, restarts=50)
        if spread is not None and 2 * top - spread > THOROUGH * top:
            return Spectrum(top, max(2 * top - spread, floor))
    return Spectrum(top, floor)


def _eigenvalues(matrix: np.ndarray, floor: float) -> np.ndarray:
    """Raw columns put the small ones below the rounding of the largest, so those come from the inverse."""
    values = np.linalg.eigvalsh(matrix)
    scaled, noise = scaled_eigh(matrix), 8 * len(matrix) * EPSILON
    resolved = scaled.resolved(noise)
    if not resolved.all():
        return np.maximum(np.where(values > noise * values[-1], values, 0.0), floor)
    small = 1 / np.linalg.svd(scaled.inverse_root(resolved), compute_uv=False) ** 2
    return np.maximum(np.where(small < math.sqrt(small[0] * values[-1]), small, values), floor)


def _largest(
    times: Callable[[np.ndarray], np.ndarray], width: int, tol: float, restarts: int | None = None
) -> float | None:
    found = largest_eigenpairs(times, width, 1, tol, restarts)
    return None if found is None else float(found[0][0])
