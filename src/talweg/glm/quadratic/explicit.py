"""The Newton subproblem with the matrix in hand, under any penalty."""

import math

import numpy as np

from talweg.glm.quadratic.cholesky import PartialCholesky
from talweg.glm.quadratic.coordinate_descent import solve_lasso
from talweg.glm.quadratic.projected_newton import ProjectedNewton, Quadratic
from talweg.maths.constraints import Box
from talweg.maths.lbfgs import Operator
from talweg.maths.penalties.base import Face, Penalty

#: These cost about as much as one factorisation of a few hundred variables.
PROXIMAL_STEPS = 10
#: No row is read, so a subproblem is solved until a round gains only this share of the decrease.
ACCURACY = 1e-10


def solve_explicit(
    matrix: np.ndarray, columns: np.ndarray, penalty: Penalty, W: np.ndarray, gradient: np.ndarray, movable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise gradient·Δ + Δ·matrix·Δ/2 + N(W + Δ) within the bounds, for a Δ that is zero outside `columns`.

    The matrix covers those columns, for one score after another. Returns W + Δ, and the smooth part's gradient there,
    which outside the columns is left as it was.
    """
    K, p = W.shape
    entries, of_entry = (p * np.arange(K)[:, None] + columns).ravel(), np.tile(columns, K)

    def placed(values: np.ndarray, others: np.ndarray | float = 0.0) -> np.ndarray:
        whole = np.full(W.shape, others)
        whole.flat[entries] = values
        return whole

    if penalty.separable:
        bounds = penalty.bounds and Box(penalty.low[of_entry], penalty.high[of_entry])
        start, l1 = W.take(entries), penalty.l1[of_entry]
        x, slope = solve_lasso(matrix, gradient.take(entries), start, l1, bounds, movable[of_entry])
        return placed(x, W), placed(slope, gradient)

    def exact_inverse(face: Face, free: np.ndarray, damping: np.ndarray) -> Operator:
        chosen = np.flatnonzero(free.take(entries))
        index = entries[chosen]
        reduced = matrix[np.ix_(chosen, chosen)] + face.hessian(index)
        every = np.arange(len(index))
        factor = PartialCholesky(reduced, reduced.diagonal(), every, damping.take(index), np.ones(len(index), bool))

        def solve(G: np.ndarray) -> np.ndarray:
            out = np.zeros(W.shape)
            out.flat[index] = factor.solve(G.take(index)[None])
            return out

        return solve

    quadratic = Quadratic(
        lambda V: placed(matrix @ V.take(entries)), placed(matrix.diagonal()), exact_inverse, PROXIMAL_STEPS
    )
    solver = ProjectedNewton(quadratic, penalty, W, gradient, movable)
    return solver.solve(lambda x, slope, decrease, left: left <= ACCURACY * decrease, math.inf)
