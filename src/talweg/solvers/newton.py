"""The Newton step: the minimum of F's quadratic model, with the L1 term left as it is."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.solvers.curvature import Curvature, Inverse
from talweg.solvers.lasso import face_of, move_within_face, solve_lasso
from talweg.solvers.problem import Point

Enough = Callable[[np.ndarray, np.ndarray, float], bool]


class Step(NamedTuple):
    change: np.ndarray
    #: How far the model says that F will fall.
    promise: float


def newton_step(
    curvature: Curvature, point: Point, forcing: float, goal: float, most: int = 200, checked: bool = True
) -> Step:
    """Solve until the model's error has fallen by the factor `forcing`, with at most `most` products.

    A step that promises less than `goal` is about to serve the certificate, and is solved as far as that needs.
    Unless `checked`, it trusts a whole factorisation, or a guess at the signs, without reading the rows again.
    """
    problem = curvature.problem
    penalty, W = problem.penalty, point.W
    gradient = curvature.inward(problem.smooth_gradient(point))

    def promise(change: np.ndarray, slope: np.ndarray) -> float:
        kinks = ((np.abs(W) - np.abs(W + change)) @ penalty.l1).sum() if penalty.has_l1 else 0.0
        return float(kinks - np.vdot(gradient + slope, change) / 2)

    def enough(change: np.ndarray, slope: np.ndarray, left: float) -> bool:
        """Given the model's slope after this change, and an estimate of the fall that is still to come."""
        fall = promise(change, slope)
        if fall > goal or not problem.penalised:
            return left <= forcing * fall
        return left <= 1e-28 * fall or _shortfall(curvature, W + change, slope) <= (goal - fall / 2) / 2

    if not (penalty.has_l1 or checked) and curvature.explicit:
        change, slope = -curvature.inverse()(gradient), np.zeros(W.shape)
    elif not penalty.has_l1:
        times, inverse = curvature.ridged_times, curvature.inverse()
        change, slope, _ = conjugate_gradients(times, inverse, gradient, enough, most, curvature.consistent)
    elif curvature.explicit:
        change, slope = _among_columns(curvature, W, gradient)
    else:
        change, slope = _by_faces(curvature, W, gradient, enough, most, math.inf if checked else goal)
    return Step(curvature.outward(change), max(promise(change, slope), 0.0))


def conjugate_gradients(
    times: Inverse, inverse: Inverse, gradient: np.ndarray, enough: Enough, most: int, whole_first: bool = False
) -> tuple[np.ndarray, np.ndarray, int]:
    """Minimise gradient·x + x·times(x)/2. Returns x, the gradient there, and how many products it took.

    `whole_first` starts with a step of length one. That clears the gradient for good in the rows where `inverse`
    is exact, and those are the stiff ones, whose errors cost the certificate most.
    """
    x, slope = np.zeros(gradient.shape), gradient
    direction = -inverse(slope)
    size = -np.vdot(slope, direction)
    count = 0
    while count < most:
        count += 1
        product = times(direction)
        bend = np.vdot(direction, product)
        if not (size > 0 and 0 < bend < math.inf):
            break
        whole = whole_first and count == 1 and bend < 1.8 * size
        length = 1.0 if whole else size / bend
        x, slope = x + length * direction, slope + length * product
        scaled, before = inverse(slope), size
        size = np.vdot(slope, scaled)
        if enough(x, slope, size / 2):
            break
        direction = (0.0 if whole else size / before) * direction - scaled
    return x, slope, count


def _shortfall(curvature: Curvature, W: np.ndarray, slope: np.ndarray) -> float:
    """What the certificate will add to the gap because the model's slope at W is not yet right."""
    problem = curvature.problem
    v = (slope - problem.penalty.l2 * W) * problem.free
    # Balancing the intercept shifts each column's sum by about its spread times the imbalance.
    v[:, :-1] += np.copysign(v[:, -1:] * np.sqrt(problem.survey.variance), v[:, :-1])
    return problem.penalty.misfit(W, v * problem.penalty.reach(v))


def _among_columns(curvature: Curvature, W: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    problem, columns, K = curvature.problem, curvature.columns, len(W)
    matrix = curvature.matrix() + np.diag(np.tile(curvature.ridge[columns], K))
    l1, free = np.tile(problem.penalty.l1[columns], K), np.tile(problem.free[columns], K)
    solution, at = solve_lasso(matrix, gradient[:, columns].ravel(), W[:, columns].ravel(), l1, free)
    change, slope = np.zeros(W.shape), gradient.copy()
    change[:, columns], slope[:, columns] = solution.reshape(K, -1) - W[:, columns], at.reshape(K, -1)
    return change, slope


def _by_faces(
    curvature: Curvature, W: np.ndarray, gradient: np.ndarray, enough: Enough, most: int, hasty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Guess the signs, solve by conjugate gradients as if they were right, and drop those that were not.

    A first guess that promises more than `hasty` is returned untested, for the line search to judge.
    """
    problem, l1, times = curvature.problem, curvature.problem.penalty.l1, curvature.ridged_times
    x, slope, admit = W, gradient, True

    def settled(move: np.ndarray, rest: np.ndarray, left: float) -> bool:
        return enough(x + move - W, np.where(free, rest - pull, 0.0), left)

    for _ in range(12):
        signs, free = face_of(x, slope, l1, problem.free, admit)
        pull = l1 * signs
        move, rest, used = conjugate_gradients(times, curvature.inverse(free), slope + pull, settled, most)
        if x is W:
            stopped = np.where((x + move) * signs < 0, -x, move)
            if np.vdot(slope + pull, stopped) < min(np.vdot(slope + pull, move) / 2, -2 * hasty):
                return stopped, rest - pull
        x, slope, fall, whole = move_within_face(times, x, slope, move, rest - pull - slope, signs, l1)
        most -= used
        if most <= 0 or fall <= 0 or ((whole or not admit) and enough(x - W, slope, 0.0 if whole else fall)):
            break
        admit = whole
    return x - W, slope
