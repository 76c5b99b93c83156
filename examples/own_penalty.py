"""A new penalty, the Euclidean norm of all the coefficients, tried on the solver and checked against the group lasso.

It is for one score and no bounds: `maths/penalties/group_lasso.py` is the general form. Penalties are not part of the
public interface, so this uses Talweg's internals. To build one in:

1. Put the class in a file of `maths/penalties/`, and have `make_penalty` in that package's `options.py` choose it.
2. If it needs an option, add a field to `glm/settings.py` and to `estimators/base.py`, and pass it on in `problem_of`.
3. Draw it in `tests/maths/penalties/test_penalty_contract.py`, which checks its proximal point, conjugate and face
   against a conic solver, and fails while any kind of penalty is left out.
"""

import numpy as np
from numpy.linalg import norm
from scipy.optimize import brentq

import talweg
from talweg.blocks.memory import rows_of
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import solve
from talweg.maths.losses.registry import make_loss
from talweg.maths.penalties.base import Face, Penalty


class Euclidean(Penalty):
    """N(w) = ‖l1 ∘ w‖₂. Arrays have the intercept last, where `l1` is zero."""

    def norm_increase(self, W, V):
        return norm(self.l1 * V) - norm(self.l1 * W)

    def norm_gradient(self, W):
        return self.l1**2 * W / (norm(self.l1 * W) or 1.0)

    def dual_norm(self, A):
        return np.where(self.l1 > 0, norm(A[:, :-1] / self.l1[:-1]), 0.0)[None]

    def prox(self, W, step):
        def shrunk(length):
            return W * (length / (length + step * self.l1**2))

        def excess(length):
            return norm(self.l1 * shrunk(length)) - length

        if excess(1e-100) <= 0:
            return W * (self.l1 == 0)
        return shrunk(brentq(excess, 1e-100, norm(self.l1 * W)))

    def dual_part(self, A, margin):
        radius = 1.0 if margin is None else 1 - self.dual_norm(margin).max()
        return A * (self.l1 > 0) * min(1.0, radius / (self.dual_norm(A).max() or 1.0))

    def face(self, W, slope, release):
        free = (self.l1 == 0) | W[:, :-1].any()
        return Face(free[None], self.norm_gradient(W), self.low, self.high)


random = np.random.default_rng(0)
X = random.normal(size=(200, 3))
y = X @ [1.0, -2.0, 0.5] + random.normal(size=200)

penalty = Euclidean(l1=np.array([0.3, 0.3, 0.3, 0.0]), l2=np.zeros(4))
problem = Problem(rows_of(X, y, None, None, 1), make_loss("squared"), penalty, intercept=True)
result = solve(Monitor(Oracle(problem), tol=None), Settings(), start=None)

# The group lasso with a single group is the same problem.
check = talweg.LinearRegressor(alpha=0.3 / np.sqrt(3), l1_ratio=1, groups=[0, 0, 0]).fit(X, y).result_
print(result.message, check.message, sep="\n")
