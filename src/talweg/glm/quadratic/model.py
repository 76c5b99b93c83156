"""The Newton step: the minimum of F's quadratic model, with the L1 term left as it is."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.glm.problem import Point
from talweg.glm.quadratic.curvature import Inverse, SampledHessian
from talweg.glm.quadratic.lasso import face_of, move_within_face, solve_lasso

#: Judges a solution so far, from it, the gradient there, how far the function has fallen and how far it may yet.
Enough = Callable[[np.ndarray, np.ndarray, float, float], bool]
#: Solving stops when the fall still to come is this share of the fall so far.
FORCING = 0.03


class NewtonStep(NamedTuple):
    change: np.ndarray
    #: How far the model says that F will fall.
    promise: float


class QuadraticModel:
    """The quadratic model at a point, in the curvature's centred variables.

    A step that promises less than `goal` is about to serve the certificate, and is solved as far as that needs.
    """

    def __init__(self, curvature: SampledHessian, point: Point, goal: float, forcing: float = FORCING) -> None:
        self.curvature, self.problem, self.W = curvature, curvature.problem, point.W
        self.goal, self.forcing, self.value = goal, forcing, abs(point.value)
        self.gradient = curvature.inward(self.problem.smooth_gradient(point))

    @classmethod
    def for_proof(cls, curvature: SampledHessian, point: Point, goal: float) -> NewtonStep:
        """A step to judge a point by, however far that is from the goal, for a bounded number of products."""
        return cls(curvature, point, goal, 1e-12).step(most=20)

    def step(self, checked: bool = True, most: int = 200) -> NewtonStep:
        """The minimum, with at most `most` products of the Hessian.

        Unless `checked`, a whole factorisation or a guess at the signs is trusted without reading the rows again.
        """
        curvature = self.curvature
        if self.problem.penalty.has_l1:
            change, slope = self._among_columns() if curvature.explicit else self._by_faces(checked, most)
        elif curvature.explicit and not checked:
            change, slope = -curvature.inverse()(self.gradient), np.zeros(self.W.shape)
        else:
            times, inverse = curvature.ridged_times, curvature.inverse()

            def enough(change: np.ndarray, slope: np.ndarray, fall: float, left: float) -> bool:
                return self._enough(self.W + change, slope, fall, left)

            change, slope, _ = conjugate_gradients(times, inverse, self.gradient, enough, most, curvature.consistent)
        return NewtonStep(curvature.outward(change), max(self._promise(change, slope), 0.0))

    def _promise(self, change: np.ndarray, slope: np.ndarray) -> float:
        penalty = self.problem.penalty
        kinks = ((np.abs(self.W) - np.abs(self.W + change)) @ penalty.l1).sum() if penalty.has_l1 else 0.0
        return float(kinks - np.vdot(self.gradient + slope, change) / 2)

    def _enough(self, W: np.ndarray, slope: np.ndarray, fall: float, left: float) -> bool:
        problem = self.problem
        if fall > self.goal or not problem.penalised:
            return left <= self.forcing * fall
        v = (slope - problem.penalty.l2 * W) * problem.free
        # Balancing the intercept shifts each column's sum by about its spread times the imbalance.
        v[:, :-1] += np.copysign(v[:, -1:] * np.sqrt(problem.survey.variance), v[:, :-1])
        shortfall = problem.penalty.misfit(W, v * problem.penalty.reach(v))
        return 0 < left <= 1e-28 * fall or shortfall <= 0.8 * self.goal - 0.75 * fall

    def _among_columns(self) -> tuple[np.ndarray, np.ndarray]:
        problem, columns, W, K = self.problem, self.curvature.columns, self.W, len(self.W)
        matrix = self.curvature.matrix() + np.diag(np.tile(self.curvature.ridge[columns], K))
        l1, free = np.tile(problem.penalty.l1[columns], K), np.tile(problem.free[columns], K)
        solution, at = solve_lasso(matrix, self.gradient[:, columns].ravel(), W[:, columns].ravel(), l1, free)
        change, slope = np.zeros(W.shape), self.gradient.copy()
        change[:, columns], slope[:, columns] = solution.reshape(K, -1) - W[:, columns], at.reshape(K, -1)
        return change, slope

    def _by_faces(self, checked: bool, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Guess the signs, solve by conjugate gradients as if they were right, and drop those that were not."""
        l1, W = self.problem.penalty.l1, self.W
        x, slope, admit, fallen = W, self.gradient, True, 0.0
        # A face may have more variables than the rows determine. Damping that fades with the slope bounds its step.
        signs, free = face_of(W, slope, l1, self.problem.free, admit)
        size = np.maximum(self.curvature.diagonal + self.curvature.ridge, 1e-300)
        distance = (free * (slope + l1 * signs) ** 2 / size).sum() / max(self.value, 1e-300)
        damping = 0.05 * min(distance, 1.0) ** 0.5 * size

        def times(V: np.ndarray) -> np.ndarray:
            return self.curvature.ridged_times(V) + damping * V

        def enough(move: np.ndarray, rest: np.ndarray, fall: float, left: float) -> bool:
            return self._enough(signs * np.abs(x + move), np.where(free, rest - pull, 0.0), fallen + fall, left)

        for _ in range(12):
            signs, free = face_of(x, slope, l1, self.problem.free, admit)
            pull = l1 * signs
            move, rest, used = conjugate_gradients(
                times, self.curvature.inverse(free), slope + pull, enough, min(most, 60)
            )
            if not checked and x is W:
                stopped = np.where((x + move) * signs < 0, -x, move)
                if np.vdot(slope + pull, stopped) < min(np.vdot(slope + pull, move) / 2, -2 * self.goal):
                    return stopped, rest - pull
            x, slope, fall, whole = move_within_face(times, x, slope, move, rest - pull - slope, signs, l1)
            most, fallen = most - used, fallen + fall
            if most <= 0 or fall <= 0 or ((whole or not admit) and self._enough(x, slope, fallen, fall * (not whole))):
                break
            admit = whole
        return x - W, slope


def conjugate_gradients(
    times: Inverse, inverse: Inverse, gradient: np.ndarray, enough: Enough, most: int, whole_first: bool = False
) -> tuple[np.ndarray, np.ndarray, int]:
    """Minimise gradient·x + x·times(x)/2. Returns x, the gradient there, and how many products it took.

    `whole_first` starts with a step of length one. That clears the gradient for good in the rows where `inverse`
    is exact, and those are the stiff ones, whose errors cost the certificate most.
    """
    x, slope, count = np.zeros(gradient.shape), gradient, 0
    direction = -inverse(slope)
    size = -np.vdot(slope, direction)
    while count < most:
        product, count = times(direction), count + 1
        bend = np.vdot(direction, product)
        if not (size > 0 and 0 < bend < math.inf):
            break
        whole = whole_first and count == 1 and bend < 1.8 * size
        length = 1.0 if whole else size / bend
        x, slope = x + length * direction, slope + length * product
        scaled, before = inverse(slope), size
        size = np.vdot(slope, scaled)
        if enough(x, slope, -np.vdot(gradient + slope, x) / 2, size / 2):
            break
        direction = (0.0 if whole else size / before) * direction - scaled
    return x, slope, count
