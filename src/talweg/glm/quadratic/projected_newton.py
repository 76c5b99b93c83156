"""The Newton subproblem under any penalty, through the `Penalty` protocol alone.

Proximal gradient steps find the face, and a damped Newton step on the face deals with the conditioning.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from talweg.glm.quadratic.conjugate_gradients import Enough, conjugate_gradients
from talweg.maths.lbfgs import Operator
from talweg.maths.penalties.base import Face, Penalty

#: Each round takes a Newton step, so a few are usual. Past this many, a fresh gradient is worth more.
MAX_ROUNDS = 40
#: Conjugate gradients stop once what is left is this share of the decrease, or after so many products.
NEWTON_FORCING, MAX_NEWTON_PRODUCTS = 1e-3, 40
#: The shares of a Newton step that are tried.
SEARCH_LENGTHS = 0.25 ** np.arange(6)
#: When a Newton step has to be cut, the damping rises from this share of the diagonal, by this factor each time.
MIN_DAMPING, DAMPING_FACTOR = 1e-8, 30.0
#: So many proximal steps in a row may fail, each shorter than the last, before rounding is taken to be the cause.
MAX_REJECTIONS = 5


@dataclass(frozen=True)
class Quadratic:
    """The matrix of a subproblem, acting on arrays of the shape of W."""

    times: Operator
    diagonal: np.ndarray
    #: Given a face, its free entries and a damping, an approximate inverse of the matrix plus N's Hessian and that.
    preconditioner: Callable[[Face, np.ndarray, np.ndarray], Operator]
    #: Proximal steps in each round: many if products are cheap.
    proximal_steps: int


class ProjectedNewton:
    """Minimises gradient·Δ + Δ·H·Δ/2 + N(W + Δ) within the bounds, over the `movable` entries of W."""

    def __init__(
        self, quadratic: Quadratic, penalty: Penalty, W: np.ndarray, gradient: np.ndarray, movable: np.ndarray
    ) -> None:
        self.quadratic, self.penalty = quadratic, penalty
        self.movable = movable & (quadratic.diagonal > 0)
        self.inverse_diagonal = 1 / np.where(self.movable, quadratic.diagonal, np.inf)
        #: The iterate, and the smooth part's gradient there.
        self.x, self.slope = W, gradient
        self.decrease, self.products = 0.0, 0
        self.step_length, self.damping = 1.0, 0.0

    def solve(self, enough: Enough, max_products: float) -> tuple[np.ndarray, np.ndarray]:
        """The last iterate, and the smooth part's gradient there."""
        for _ in range(MAX_ROUNDS):
            before = self.decrease
            self._proximal_steps()
            self._newton_step()
            gained = self.decrease - before
            if gained <= 0 or self.products >= max_products or enough(self.x, self.slope, self.decrease, gained):
                break
        return self.x, self.slope

    def _proximal_steps(self) -> None:
        """In the metric of the diagonal, with Barzilai and Borwein's step length."""
        taken = rejected = 0
        while taken < self.quadratic.proximal_steps and rejected < MAX_REJECTIONS:
            step = self.step_length * self.inverse_diagonal
            trial = np.where(self.movable, self.penalty.prox(self.x - step * self.slope, step), self.x)
            change = trial - self.x
            if not change.any():
                return
            accepted, curvature = self._try(trial)
            length = np.vdot(change, self.quadratic.diagonal * change) / curvature if curvature > 0 else 1.0
            if accepted:
                taken, rejected, self.step_length = taken + 1, 0, length
            else:
                rejected, self.step_length = rejected + 1, min(length, self.step_length / 2)

    def _newton_step(self) -> None:
        face = self.penalty.face(self.x, self.slope, release=False)
        free, damping = face.free & self.movable, self.damping * self.quadratic.diagonal

        def times(V: np.ndarray) -> np.ndarray:
            return self.quadratic.times(V) + face.hessian_times(V) + damping * V

        def enough(move: np.ndarray, residual: np.ndarray, decrease: float, left: float) -> bool:
            return left <= NEWTON_FORCING * decrease

        inverse = self.quadratic.preconditioner(face, free, damping)
        move, _, products = conjugate_gradients(times, inverse, self.slope + face.gradient, enough, MAX_NEWTON_PRODUCTS)
        self.products += products
        if not move.any():
            return
        for t in SEARCH_LENGTHS:
            if self._try(np.where(free, face.project(self.x + t * move), self.x))[0]:
                break
        if t == 1:
            self.damping /= DAMPING_FACTOR
        else:
            self.damping = min(max(self.damping * DAMPING_FACTOR, MIN_DAMPING / t), 1.0)

    def _try(self, trial: np.ndarray) -> tuple[bool, float]:
        """Move to the trial point if it is lower. Returns whether it was, and the curvature on the way to it."""
        change = trial - self.x
        product = self.quadratic.times(change)
        self.products += 1
        curvature = float(np.vdot(change, product))
        gained = -float(np.vdot(self.slope, change)) - curvature / 2 - self.penalty.norm_increase(self.x, trial)
        if gained > 0:
            self.x, self.slope = trial, self.slope + product
            self.decrease += gained
        return gained > 0, curvature
