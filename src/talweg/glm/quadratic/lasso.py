"""A quadratic plus an L1 term. Within one face, where each variable keeps its sign or stays zero, it is smooth."""

from collections.abc import Callable

import numpy as np

from talweg.glm.quadratic.cholesky import PartialCholesky
from talweg.kernels.coordinates import coordinate_sweeps, face_minimum


def face_of(
    x: np.ndarray, slope: np.ndarray, l1: np.ndarray, free: np.ndarray, admit: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The sign that each variable takes, and which may move. With `admit`, so may zeros that want to."""
    entering = admit & (np.abs(slope) > l1)
    signs = np.where(x != 0, np.sign(x), -np.sign(slope) * entering) * (l1 > 0)
    return signs, free & ((signs != 0) | (l1 == 0))


def move_within_face(
    times: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    slope: np.ndarray,
    move: np.ndarray,
    product: np.ndarray,
    signs: np.ndarray,
    l1: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float, bool]:
    """Follow `move`, whose product with the matrix is given, stopping each variable that reaches zero.

    Returns the new point, the slope there, how far the function fell, and whether none had to be stopped.
    """

    def fall(change: np.ndarray, product: np.ndarray) -> float:
        return -float(np.vdot(slope + l1 * signs + product / 2, change))

    crossing = (x + move) * signs < 0
    if not crossing.any():
        return x + move, slope + product, fall(move, product), True
    reached = np.where(crossing, -x / np.where(crossing, move, 1.0), np.inf)
    first = float(reached.min())
    best, best_product = np.where(reached <= first, 0.0, x + first * move), first * product
    for t in 0.25 ** np.arange(12):
        if t <= first:
            break
        trial = np.where(reached <= t, 0.0, x + t * move)
        trial_product = times(trial - x)
        if fall(trial - x, trial_product) > fall(best - x, best_product):
            best, best_product = trial, trial_product
            break
    return best, slope + best_product, fall(best - x, best_product), False


def solve_lasso(
    matrix: np.ndarray, slope: np.ndarray, start: np.ndarray, l1: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise slope·Δ + Δ·matrix·Δ/2 + l1·|start + Δ|. Returns start + Δ and the smooth part's slope there.

    Coordinate descent finds the face, and a factorisation finishes on it however ill-conditioned it is.
    """
    x, at, every = start.copy(), slope.copy(), np.arange(len(start))
    free = free & (matrix.diagonal() > 0)
    movable, lowest = np.flatnonzero(free), np.inf
    for _ in range(100):
        coordinate_sweeps(matrix, l1, movable, x, at, 10)
        signs, moving = face_of(x, at, l1, free, admit=False)
        factor = PartialCholesky(matrix, matrix.diagonal(), every, np.zeros(len(x)), moving)
        scaled, pull = x[moving] / factor.unit, -(at + l1 * signs)[moving] * factor.unit
        face_minimum(np.ascontiguousarray(factor.lower.T), pull, signs[moving], scaled, np.empty(len(pull)))
        x[moving] = scaled * factor.unit
        at = slope + matrix @ (x - start)
        value = (slope + at) @ (x - start) / 2 + l1 @ (np.abs(x) - np.abs(start))
        if value >= lowest or not (free & (x == 0) & (np.abs(at) > l1 * (1 + 1e-12))).any():
            break
        lowest = value
    return x, at
