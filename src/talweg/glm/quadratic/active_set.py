"""The Newton subproblem under an L1 term and bounds, from products with the Hessian alone."""

import numpy as np

from talweg.glm.quadratic.conjugate_gradients import Enough, conjugate_gradients
from talweg.glm.quadratic.sampled_hessian import SampledHessian
from talweg.maths.lbfgs import Operator
from talweg.maths.penalties.base import Face

#: Past so many faces, or products on one, a fresh gradient is worth more than a better solution of the old model.
MAX_FACES, MAX_FACE_PRODUCTS = 12, 60
#: The damping far from the optimum, as a share of the Hessian's diagonal.
MAX_DAMPING = 0.05
#: The shares of a move that a projected search tries.
SEARCH_LENGTHS = 0.25 ** np.arange(12)


def solve_by_faces(
    hessian: SampledHessian,
    W: np.ndarray,
    gradient: np.ndarray,
    value: float,
    enough: Enough,
    max_products: int,
    trust_above: float,
    max_face_products: int = MAX_FACE_PRODUCTS,
) -> tuple[np.ndarray, np.ndarray]:
    """Guess the face, solve on it by conjugate gradients, and hold the variables that leave it.

    `value` is the size of the objective, or infinity for no damping. The first guess is returned unchecked if it is
    mostly right and predicts a decrease of more than `trust_above`. Returns the change in W, and the smooth part's
    gradient after it.
    """
    penalty, movable = hessian.oracle.problem.penalty, hessian.oracle.movable
    x, slope, decrease, release = W, gradient, 0.0, True
    face = penalty.face(x, slope, release)
    free = face.free & movable
    # A face may have more variables than the rows determine. Damping that fades with the slope bounds its step.
    diagonal = np.maximum(hessian.diagonal + hessian.ridge, 1e-300)
    distance = (free * (slope + face.gradient) ** 2 / diagonal).sum() / max(value, 1e-300)
    damping = MAX_DAMPING * min(distance, 1.0) ** 0.5 * diagonal

    def times(V: np.ndarray) -> np.ndarray:
        return hessian.ridged_times(V) + damping * V

    def enough_on_face(move: np.ndarray, residual: np.ndarray, gained: float, left: float) -> bool:
        # The variables that are held cannot improve on this face, so they count as optimal.
        there = face.project(x + move)
        held_slope = -penalty.norm_gradient(there) if penalty.bounds else 0.0
        return enough(there, np.where(free, residual - face.gradient, held_slope), decrease + gained, left)

    for _ in range(MAX_FACES):
        face_slope = slope + face.gradient
        limit = min(max_products, max_face_products)
        move, residual, used = conjugate_gradients(
            times, hessian.inverse_among(free), face_slope, enough_on_face, limit
        )
        if x is W:
            stopped = face.project(x + move) - x
            if np.vdot(face_slope, stopped) < min(np.vdot(face_slope, move) / 2, -2 * trust_above):
                return stopped, residual - face.gradient
        x, product, gained, stayed = _projected_search(times, face, x, face_slope, move, residual - face_slope)
        slope = slope + product
        decrease += gained
        max_products -= used
        if max_products <= 0 or gained <= 0:
            break
        if (stayed or not release) and enough(x, slope, decrease, 0.0 if stayed else gained):
            break
        release = stayed  # variables are released only from the minimum of a face, or they might zigzag
        face = penalty.face(x, slope, release)
        free = face.free & movable
    return x - W, slope


def _projected_search(
    times: Operator, face: Face, x: np.ndarray, slope: np.ndarray, move: np.ndarray, product: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, bool]:
    """Follow `move`, whose product with the matrix is given, stopping each variable at the edge of the face.

    Returns the new point, the product of the move to it, the decrease, and whether no variable had to be stopped.
    """

    def decrease(change: np.ndarray, product: np.ndarray) -> float:
        return -float(np.vdot(slope + product / 2, change))

    end = x + move
    edge = face.project(end)
    leaving = edge != end
    if not leaving.any():
        return end, product, decrease(move, product), True
    reached = np.where(leaving, (edge - x) / np.where(leaving, move, 1.0), np.inf)
    first = float(reached.min())
    best, best_product = np.where(reached <= first, edge, x + first * move), first * product
    for t in SEARCH_LENGTHS[first < SEARCH_LENGTHS]:
        trial = np.where(reached <= t, edge, x + t * move)
        trial_product = times(trial - x)
        if decrease(trial - x, trial_product) > decrease(best - x, best_product):
            best, best_product = trial, trial_product
            break
    return best, best_product, decrease(best - x, best_product), False
