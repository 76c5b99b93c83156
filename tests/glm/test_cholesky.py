"""The factor of a matrix with a unit diagonal."""

import numpy as np
import pytest

from talweg.glm.quadratic.cholesky import unit_cholesky


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("shortfall", [0.0, 1e-9])
def test_only_the_diagonal_grows_when_a_first_attempt_fails(in_place, shortfall):
    rows = np.random.default_rng(0).standard_normal((40, 20))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    matrix = (1 + shortfall) * rows @ rows.T
    lower = np.tril(unit_cholesky(matrix.copy(), in_place))
    product, off_diagonal = lower @ lower.T, ~np.eye(40, dtype=bool)
    np.testing.assert_allclose(product[off_diagonal], matrix[off_diagonal], atol=1e-13)
    np.testing.assert_allclose(product.diagonal(), 1 + shortfall, atol=1e-6)
