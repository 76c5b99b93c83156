"""The proximal Newton step: the minimum of a quadratic model of the loss, plus the penalty as it is."""

import math
from typing import NamedTuple

import numpy as np

from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.active_set import solve_by_faces
from talweg.glm.quadratic.conjugate_gradients import conjugate_gradients
from talweg.glm.quadratic.explicit import solve_explicit
from talweg.glm.quadratic.projected_newton import ProjectedNewton, Quadratic
from talweg.glm.quadratic.sampled_hessian import SampledHessian
from talweg.maths.lbfgs import Operator
from talweg.maths.penalties.base import Face

#: Solving stops when the decrease still to come is this share of the decrease so far.
FORCING = 0.03
#: With the Hessian of all the rows, the share falls to this multiple of the decrease over F, which is about what a
#: whole step leaves. It stops at the second number, below which no passes were saved.
MODEL_ERROR, MIN_FORCING = 3, 1e-3
#: Products with the Hessian for one step, and for one that only has to give the best bound that it can.
MAX_PRODUCTS, MAX_PROOF_PRODUCTS = 200, 20
#: The gap is about the predicted decrease plus the penalty's part. Solving stops when the second fits into this share
#: of the goal less most of the first, which leaves a margin for the model's error.
GOAL_SHARE, DECREASE_SHARE = 0.8, 0.75
#: Less than this share of the decrease is rounding, as the square of a float's precision is 5e-32.
ROUNDING = 1e-28
#: With compensated products, conjugate gradients refine a factorisation's step this often. Each direction that it
#: could not resolve takes two or three, and the preconditioned residual cannot tell that one is left.
REFINEMENTS = 8
#: It understates such a direction by ten digits or so. Below this share of F, further steps would only follow rounding.
EXHAUSTED = 1e-20


class NewtonStep(NamedTuple):
    change: np.ndarray
    #: How far the model says that F will fall.
    predicted_decrease: float


class QuadraticModel:
    """At a point, in the Hessian's centred variables.

    A step that predicts less than `goal` is about to serve the certificate, and is solved as far as that needs.
    """

    def __init__(self, hessian: SampledHessian, point: Point, goal: float, forcing: float = FORCING) -> None:
        self.hessian, self.oracle, self.point = hessian, hessian.oracle, point
        self.penalty = self.oracle.problem.penalty
        self.goal, self.forcing = goal, forcing
        self.gradient = hessian.centred(self.oracle.smooth_gradient(point))
        if len(point.W) > 1:  # the loss's gradient sums to zero over the classes, and rounding must not say otherwise
            self.gradient -= (self.gradient - self.penalty.l2 * point.W).mean(axis=0)

    @classmethod
    def proof_step(cls, hessian: SampledHessian, point: Point, goal: float) -> NewtonStep:
        """A step to bound a point's gap by, however far that is from the goal."""
        return cls(hessian, point, goal, forcing=1e-12).minimum(max_products=MAX_PROOF_PRODUCTS)

    def minimum(self, checked: bool = True, max_products: int = MAX_PRODUCTS) -> NewtonStep:
        """Unless `checked`, a whole factorisation or a guess at the face is trusted without reading the rows again."""
        hessian, penalty, W = self.hessian, self.penalty, self.point.W
        if penalty.smooth:
            change, slope = self._solve_smooth(checked, max_products)
        elif hessian.explicit:
            matrix = hessian.matrix() + np.diag(np.tile(hessian.ridge[hessian.columns], len(W)))
            x, slope = solve_explicit(matrix, hessian.columns, penalty, W, self.gradient, self.oracle.movable)
            change = x - W
            if self.oracle.precise and penalty.separable and len(hessian.columns) == W.shape[1]:
                change, slope = self._refine_on_faces(x)
        elif penalty.separable:
            trust_above = math.inf if checked else self.goal
            value = abs(self.point.value)
            change, slope = solve_by_faces(hessian, W, self.gradient, value, self._enough, max_products, trust_above)
        else:
            change, slope = self._solve_by_products(max_products)
        decrease = -float(np.vdot(self.gradient + slope, change)) / 2 - penalty.norm_increase(W, W + change)
        return NewtonStep(hessian.uncentred(change), max(decrease, 0.0))

    def _solve_smooth(self, checked: bool, max_products: int) -> tuple[np.ndarray, np.ndarray]:
        hessian, W = self.hessian, self.point.W
        if hessian.explicit and self.oracle.precise:
            return conjugate_gradients(
                hessian.ridged_times, hessian.inverse(), self.gradient, self._exhausted, REFINEMENTS
            )[:2]
        if hessian.explicit and not checked:
            return -hessian.inverse()(self.gradient), np.zeros(W.shape)

        def enough(change: np.ndarray, slope: np.ndarray, decrease: float, left: float) -> bool:
            return self._enough(W + change, slope, decrease, left)

        change, slope, _ = conjugate_gradients(
            hessian.ridged_times, hessian.inverse(), self.gradient, enough, max_products, hessian.consistent
        )
        return change, slope

    def _refine_on_faces(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Go on from the minimum that the matrix gave, along any direction that is too flat for it to resolve."""
        change = x - self.point.W
        slope = self.gradient + self.hessian.ridged_times(change)
        further, slope = solve_by_faces(
            self.hessian, x, slope, math.inf, self._exhausted, 4 * REFINEMENTS, math.inf, REFINEMENTS
        )
        return change + further, slope

    def _solve_by_products(self, max_products: int) -> tuple[np.ndarray, np.ndarray]:
        hessian, W = self.hessian, self.point.W

        def preconditioner(face: Face, free: np.ndarray, damping: np.ndarray) -> Operator:
            return hessian.inverse_among(free, face.hessian_diagonal() + damping)

        diagonal = np.broadcast_to(hessian.diagonal + hessian.ridge, W.shape)
        quadratic = Quadratic(hessian.ridged_times, diagonal, preconditioner, proximal_steps=2)
        solver = ProjectedNewton(quadratic, self.penalty, W, self.gradient, self.oracle.movable)
        x, slope = solver.solve(self._enough, max_products)
        return x - W, slope

    def _exhausted(self, W: np.ndarray, slope: np.ndarray, decrease: float, left: float) -> bool:
        return left <= EXHAUSTED * abs(self.point.value)

    def _forcing(self, decrease: float) -> float:
        """Newton's method converges quadratically only if the model is solved as closely as it fits F."""
        if self.hessian.share < 1:
            return self.forcing
        return min(self.forcing, max(MODEL_ERROR * decrease / abs(self.point.value or 1.0), MIN_FORCING))

    def _enough(self, W: np.ndarray, slope: np.ndarray, decrease: float, left: float) -> bool:
        """Whether the subproblem's iterate W, where the smooth part has this slope, will do."""
        if decrease > self.goal or not self.penalty.penalises:
            return left <= self._forcing(decrease) * decrease
        if 0 < left <= ROUNDING * decrease:
            return True
        gap, _ = penalty_gap(self.oracle, W, slope - self.penalty.l2 * W)
        return gap <= GOAL_SHARE * self.goal - DECREASE_SHARE * decrease


def penalty_gap(oracle: Oracle, W: np.ndarray, of_loss: np.ndarray) -> tuple[float, float]:
    """About the penalty's part of the certificate's gap at this centred slope, and the factor that would scale θ."""
    penalty, v = oracle.problem.penalty, of_loss * oracle.movable
    # The certificate will clear v on the intercept and on the unpenalised columns. That shifts each other
    # column's v by up to its standard deviation times this imbalance.
    imbalance = np.abs(v[:, -1:])
    if penalty.unpenalised.any():
        cleared = penalty.unpenalised & (penalty.room(W, -v) > 0)
        squares = np.where(cleared, v**2, 0.0)[:, :-1] / np.maximum(oracle.mean_squares, 1e-300)
        imbalance = imbalance + np.sqrt(squares.sum(axis=1, keepdims=True))
    v[:, :-1] += np.copysign(imbalance * np.sqrt(oracle.stats.variance), v[:, :-1])
    v[:, penalty.unpenalised] = 0.0
    factor = penalty.dual_scale(W, v)
    return penalty.fenchel_young_gap(W, v * factor), factor
