"""The kernels against NumPy's own products."""

import numpy as np
import pytest
from reference import csr

from talweg.blocks.matrix import as_matrix, take_rows
from talweg.blocks.memory import MemoryRows
from talweg.blocks.random import draw, key_of
from talweg.glm.column_stats import column_stats
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.glm.quadratic.cholesky import PartialCholesky
from talweg.kernels import passes
from talweg.kernels.gram import GramRequest, gram
from talweg.kernels.moments import row_squares
from talweg.kernels.products import ORDINARY_SIZE
from talweg.maths.losses.logistic import Logistic
from talweg.maths.losses.softmax import Softmax
from talweg.maths.penalties.options import make_penalty

pytestmark = pytest.mark.parametrize("layout", [np.asarray, csr])


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((301, 70)) * (rng.random((301, 70)) < 0.3)
    X[5] = 0
    return X


def padded(X):
    return np.column_stack([X, np.ones(len(X))])


@pytest.mark.parametrize("outputs", [1, 2, 3, 7, 12, 25])
@pytest.mark.parametrize("count", [0, 1, 6, 203])
def test_products_of_chosen_rows(X, layout, outputs, count):
    rng = np.random.default_rng(1)
    index, W, omega = np.sort(rng.permutation(301)[:count]), rng.random((outputs, 71)), rng.random((count, outputs))
    matrix, rows = as_matrix(layout(X)), padded(X)[index]
    z = rows @ W.T
    np.testing.assert_allclose(passes.scores(matrix, index, W), z, atol=1e-12)
    np.testing.assert_allclose(passes.scores(take_rows(matrix, index), np.arange(count), W), z, atol=1e-12)
    np.testing.assert_allclose(passes.weighted_sum(matrix, index, omega), omega.T @ rows, atol=1e-12)
    bent = omega * (z - (outputs > 1) * (omega * z).sum(axis=1, keepdims=True) / omega.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(passes.curvature_product(matrix, index, omega, W), bent.T @ rows, atol=1e-11)


@pytest.mark.parametrize("pairwise", [True, False])
@pytest.mark.parametrize("wide", [True, False])
@pytest.mark.parametrize("pivots", [[70], [2, 3, 9, 40, 69, 70], [3, 4, 69, 70], [*range(12), 69, 70], range(71)])
def test_gram(X, layout, pivots, wide, pairwise):
    index, omega, pivots, centre = np.arange(1, 301, 2), np.linspace(0, 1, 150), np.array(pivots), np.zeros(71)
    centre[[3, 4, 69]] = 0.5
    rows = padded(X)[index] - centre
    whole, covered = rows.T * omega @ rows, np.arange(71) if wide else pivots
    cross, diagonal = gram(as_matrix(layout(X)), index, omega, GramRequest(pivots, centre, wide, pairwise))
    np.testing.assert_allclose(cross, whole[np.ix_(covered, pivots)], atol=1e-12)
    np.testing.assert_allclose(diagonal, whole.diagonal()[covered], atol=1e-12)


def test_a_partial_factor_is_exact_in_its_pivots_and_on_the_diagonal(X, layout):
    pivots, whole = np.array([1, 8, 70]), padded(X).T @ padded(X) + np.eye(71)
    formed = gram(as_matrix(layout(X)), np.arange(301), np.ones(301), GramRequest(pivots, np.zeros(71), True, True))
    factor = PartialCholesky(*formed, pivots, np.ones(71), np.ones(71, bool))
    P = np.linalg.inv(factor.solve(np.eye(71)))
    np.testing.assert_allclose(P[pivots], whole[pivots], atol=1e-9)
    np.testing.assert_allclose(P.diagonal(), whole.diagonal())
    np.testing.assert_allclose(factor.holding_last()(np.eye(71))[:-1, :-1], np.linalg.inv(P[:-1, :-1]), atol=1e-12)


def test_moments_keep_their_digits_beside_a_large_mean(X, layout):
    X, weight = np.tile(X, (100, 1)), np.random.default_rng(2).integers(0, 3, 30_100) * 1.0
    X[:, 0] += 1e9
    X[:, 1] = 0.1
    found = column_stats(MemoryRows(layout(X), weight, weight, None, 2))
    near = X - X[0]
    mean = np.average(near, axis=0, weights=weight)
    np.testing.assert_allclose(found.mean, X[0] + mean, atol=1e-12)
    np.testing.assert_allclose(found.variance, np.average((near - mean) ** 2, axis=0, weights=weight), rtol=1e-7)
    assert np.flatnonzero(found.constant).tolist() == [1]
    scale = np.arange(70.0)
    np.testing.assert_allclose(row_squares(as_matrix(layout(X)), found.mean, scale), (X - found.mean) ** 2 @ scale)


def test_a_sweep_visits_every_row_once_in_a_fair_order(X, layout, monkeypatch):
    monkeypatch.setattr("talweg.blocks.memory.RUN_WORK", 1)
    rows = MemoryRows(layout(X), X[:, 0], None, None, 2)
    orders = np.array([np.concatenate([order for _, order in rows.sweep((0, seed), 4)]) for seed in range(200)])
    assert (np.sort(orders) == np.arange(301)).all()
    assert np.abs(orders.mean(axis=0) - 150).max() < 30  # five standard errors


def test_a_weighted_draw_is_unbiased(X, layout):
    importance = row_squares(as_matrix(layout(X)), np.zeros(70), np.ones(70))
    counts = np.zeros(301)
    for seed in range(400):
        index, chance = draw(importance, 0.01, 0.2, key_of((seed,)), 0)
        counts[index] += 1 / chance / 400
    np.testing.assert_allclose(counts, importance > 0, atol=0.4)
    assert counts.sum() == pytest.approx(300, rel=0.02)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("outputs", [1, 5])
def test_the_first_pass_bounds_each_column_whatever_the_others_hold(X, layout, outputs, dtype):
    X[300, 3], X[0, 69], X[17, 3] = -1e6, 40.0, 500.0
    X = X.astype(dtype)
    rows = MemoryRows(layout(X), np.zeros(301), None, None, 1)
    loss = Softmax(outputs) if outputs > 1 else Logistic()
    oracle = Oracle(Problem(rows, loss, make_penalty(1.0, 0.0, np.ones(70), None, None, None), True))
    oracle.evaluate(np.zeros((outputs, 71)))
    largest, true = oracle.extent.largest[:-1], abs(X).max(axis=0)
    assert (true <= largest).all() and (largest <= np.maximum(true, ORDINARY_SIZE)).all()


@pytest.mark.parametrize("outputs", [3, 13])
def test_a_row_that_overflows_in_one_score_leaves_the_others_alone(X, layout, outputs):
    """The padding of a table takes up the next row's numbers."""
    theta = np.ones((301, outputs))
    theta[9, 0] = np.inf
    sums = passes.weighted_sum(as_matrix(layout(X)), np.arange(301), theta)
    np.testing.assert_allclose(sums[1:], theta.T[1:] @ padded(X), atol=1e-12)
