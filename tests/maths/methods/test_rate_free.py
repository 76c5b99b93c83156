"""The rate-free method on one vector. tests/torch holds its steps against a naive loop."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import talweg
from talweg import optim
from talweg.maths.methods import whitening


@pytest.mark.parametrize(
    ("plan", "distance", "min_size"), [(None, 1, None), (None, 1e3, None), (500, 1e3, None), (2000, 1e-4, 1e-5)]
)
def test_it_finds_the_bottom_of_a_noisy_valley(plan, distance, min_size):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(5, 5)))[0] * np.logspace(0, -1.5, 5)
    optimum = distance * random.normal(size=5)

    def sample(w):
        row = axes @ random.normal(size=5)
        error = row @ (w - optimum) + 0.01 * distance * random.normal()
        return error**2 / 2, error * row

    method = optim.RateFree(total_steps=plan, min_size=min_size)
    result = talweg.minimize(sample, np.zeros(5), jac=True, noisy=True, optimizer=method, max_iter=2000)
    assert np.linalg.norm(result.x - optimum) < 0.1 * np.linalg.norm(optimum)


def test_blocks_transform_as_a_block_diagonal_matrix_does():
    x, left, right = map(np.random.default_rng(0).random, [(2, 6, 8), (2, 3, 2, 2), (2, 2, 4, 4)])
    expected = [block_diag(*a) @ each @ block_diag(*b).T for each, a, b in zip(x, left, right, strict=True)]
    np.testing.assert_allclose(whitening.transformed(x, left, right), expected)


def test_orthogonal_iteration_reaches_the_eigenvectors():
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    covariance, basis = (vectors * [8, 4, 2, 1] @ vectors.T)[None, None], np.eye(4)[None, None]
    for _ in range(40):
        basis = whitening.next_basis(np, covariance, basis)
    np.testing.assert_allclose(abs(basis[0, 0].T @ vectors), np.eye(4), atol=1e-9)
