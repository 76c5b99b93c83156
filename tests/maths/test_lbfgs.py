"""L-BFGS pairs, beside the secant equations and conjugate gradients."""

import numpy as np
from scipy.sparse.linalg import cg

from talweg.maths.lbfgs import ConjugateMemory


def test_unit_steps_on_a_quadratic_are_one_step_from_those_of_conjugate_gradients():
    rng = np.random.default_rng(0)
    H, b = np.diag(rng.uniform(0.5, 1.8, 30)), rng.standard_normal(30)
    memory, x = ConjugateMemory(10), np.zeros(30)
    for count in range(1, 7):
        step = -memory.solve(lambda v: v, H @ x - b)
        memory.add(step, H @ step)
        x = x + step
        steps = memory.steps[:count]
        products = steps @ H @ steps.T
        np.testing.assert_allclose(products, np.diag(products.diagonal()), atol=1e-12)
        best = x - steps.T @ (steps @ (H @ x - b) / products.diagonal())
        np.testing.assert_allclose(best, cg(H, b, maxiter=count)[0], atol=1e-10)


def test_pairs_from_two_different_quadratics_are_kept_as_they_are():
    memory = ConjugateMemory(3)
    memory.add(np.array([1.0, 0.0]), np.array([1.0, 0.0]))
    memory.add(np.array([1.0, 1.0]), np.array([3.0, 3.0]))
    np.testing.assert_allclose(memory.solve(lambda v: v, np.array([3.0, 3.0])), [1.0, 1.0])
