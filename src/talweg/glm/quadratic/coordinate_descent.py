"""The Newton subproblem under an L1 term and bounds, with the matrix in hand."""

import numpy as np

from talweg.glm.quadratic.cholesky import PartialCholesky
from talweg.kernels.coordinates import coordinate_sweeps, face_minimum
from talweg.maths.constraints import Box
from talweg.maths.penalties.elastic_net import ElasticNet

#: Sweeps between two factorisations. They cost about as much as one on a face of sixty variables.
SWEEPS = 10
#: A round ends on the minimum of a new face, and a handful are usual. This limit only guards against rounding.
MAX_ROUNDS = 100


def solve_lasso(
    matrix: np.ndarray, gradient: np.ndarray, start: np.ndarray, l1: np.ndarray, bounds: Box | None, movable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise gradient·Δ + Δ·matrix·Δ/2 + l1·|start + Δ| within the bounds.

    Coordinate descent finds the face, and a factorisation finishes on it however ill-conditioned it is.
    Returns start + Δ, and the smooth part's gradient there.
    """
    x, slope, every = start.copy(), gradient.copy(), np.arange(len(start))
    no_ridge = np.zeros(len(x))
    penalty = ElasticNet(l1, no_ridge, bounds)
    low, high = np.array(penalty.low), np.array(penalty.high)
    movable = movable & (matrix.diagonal() > 0)
    lowest = np.inf
    for _ in range(MAX_ROUNDS):
        coordinate_sweeps(matrix, l1, low, high, np.flatnonzero(movable), x, slope, SWEEPS)
        face = penalty.face(x, slope, release=False)
        free = face.free & movable
        factor = PartialCholesky(matrix, matrix.diagonal(), every, no_ridge, free)
        # The factor is of the matrix scaled to a unit diagonal.
        u, u_low, u_high = (each[free] / factor.scale for each in (x, face.low, face.high))
        pull = -(slope + face.gradient)[free] * factor.scale
        face_minimum(np.ascontiguousarray(np.triu(factor.lower.T)), pull, u_low, u_high, u, np.empty(len(u)))
        x[free] = np.where(u <= u_low, face.low[free], np.where(u >= u_high, face.high[free], u * factor.scale))
        x = penalty.project(x)
        slope = gradient + matrix @ (x - start)
        value = (gradient + slope) @ (x - start) / 2 + l1 @ (np.abs(x) - np.abs(start))
        held = movable & ~penalty.face(x, slope, release=False).free
        # The factor on the slope keeps rounding from releasing a variable that is exactly on the verge.
        if value >= lowest or not (held & penalty.face(x, slope * (1 - 1e-12), release=True).free).any():
            break
        lowest = value
    return x, slope
