"""A quadratic plus an L1 term. Within one face, where each variable keeps its sign or stays zero, it is smooth."""

from collections.abc import Callable

import numpy as np

from talweg.data.coordinates import coordinate_sweeps
from talweg.solvers.factor import Factor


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
    x, slope, every = start.copy(), slope.copy(), np.arange(len(start))
    free = free & (matrix.diagonal() > 0)
    movable, fallen = np.flatnonzero(free), 0.0
    for _ in range(100):
        fallen += coordinate_sweeps(matrix, l1, movable, x, slope, 10 + len(x) // 20)
        signs, moving = face_of(x, slope, l1, free, admit=False)
        factor = Factor(matrix, matrix.diagonal(), every, np.zeros(len(x)), moving)
        move = -factor.solve((slope + l1 * signs)[None])[0]
        x, slope, fall, whole = move_within_face(matrix.dot, x, slope, move, matrix @ move, signs, l1)
        fallen += fall
        wanting = free & (x == 0) & (np.abs(slope) > l1 * (1 + 1e-12))
        if (whole and not wanting.any()) or (whole and fall <= 1e-24 * fallen):
            break
    return x, slope
