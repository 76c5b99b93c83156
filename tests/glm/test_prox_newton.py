"""The automatic solver on inputs that have broken other engines, and beside its peers."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from reference import LOSSES, Case, csr, draw_case, draw_targets
from sklearn import linear_model, svm

import talweg
from talweg import LinearClassifier, LinearRegressor, optim
from talweg.blocks.memory import MemoryRows
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.glm.solvers.line_search import line_search
from talweg.maths.losses.piecewise_linear import Quantile
from talweg.maths.penalties.options import make_penalty


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("layout", [np.asarray, csr])
def test_a_huge_column_and_a_far_one(rng, layout):
    X = rng.standard_normal((200, 10))
    y = draw_targets(rng, "logistic", X, 2)
    X[:, 0] *= 1e5
    X[:, 1] += 1e5
    case = Case(X, y, "logistic")
    model, best = case.fit(layout), case.optimum()
    assert case.reached(model) == pytest.approx(best, rel=1e-9)
    assert case.reached(model) - best <= model.result_.gap


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_timestamps_in_milliseconds(rng, l1_ratio):
    X = rng.standard_normal((5000, 6))
    y = draw_targets(rng, "logistic", X, 2)
    raw = X * [1e10, 1, 1, 1, 1, 1e-3] + [1.7e12, 0, 0, 0, 0, 0]
    expected = Case(X, y, "logistic", l1_ratio=l1_ratio, standardize=True).fit().result_.objective
    scaled = Case(raw, y, "logistic", l1_ratio=l1_ratio, standardize=True).fit()
    assert scaled.result_.objective == pytest.approx(expected, rel=2e-6)
    assert Case(raw, y, "logistic").fit().result_.converged


def test_poisson_counts_with_a_feature_up_to_5000(rng):
    X = np.column_stack([rng.uniform(0, 5000, 300), rng.standard_normal(300)])
    y = rng.poisson(np.exp(X[:, 0] / 1000))
    peer = linear_model.PoissonRegressor(alpha=1e-4, solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(LinearRegressor("poisson").fit(X, y).coef_, peer.coef_, rtol=1e-7)


def test_exposure_as_an_offset_or_as_a_weight():
    X, counts, exposure = np.zeros((3, 1)), np.array([1, 4, 7]), np.array([1.0, 2, 3])
    for arguments in ((counts, None, np.log(exposure)), (counts / exposure, exposure)):
        model = LinearRegressor("poisson").fit(X, *arguments)
        assert (model.intercept_, model.coef_[0]) == (pytest.approx(math.log(2), abs=1e-12), 0)


@pytest.mark.parametrize("alpha", [0.0, 1e-4])
@pytest.mark.parametrize("rows", [50, 40_000])
def test_a_constant_column_gets_no_coefficient(rng, alpha, rows):
    X = np.column_stack([rng.standard_normal(rows), np.full(rows, 7.3)])
    assert LinearRegressor(alpha=alpha).fit(X, X[:, 0] + rng.standard_normal(rows)).coef_[1] == 0


@pytest.mark.parametrize("alpha", [0.0, 1e-4])
@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "tweedie", "huber", "quantile"])
def test_a_constant_target_needs_only_the_intercept(rng, loss, alpha):
    X = rng.standard_normal((30, 3))
    model = LinearRegressor(loss, alpha=alpha).fit(X, np.full(30, 0.7))
    np.testing.assert_allclose(model.coef_, 0, atol=1e-12)
    np.testing.assert_allclose(model.predict(X), 0.7, rtol=1e-12)


def test_identical_columns_without_a_penalty(rng):
    x, other, y = rng.standard_normal((3, 80))
    model = LinearRegressor(alpha=0).fit(np.column_stack([x, x, other]), y)
    best = np.linalg.lstsq(np.column_stack([x, other, np.ones(80)]), y)[1][0] / 160
    assert model.result_.objective == pytest.approx(best, rel=1e-12)
    assert np.abs(model.coef_).max() < 10


def test_an_exact_fit_converges_at_rounding_level(rng):
    X = rng.standard_normal((40, 5)) * [1, 10, 100, 1e3, 1e4]
    model = LinearRegressor(alpha=0).fit(X, X @ np.arange(5.0) + 3)
    np.testing.assert_allclose(model.coef_, np.arange(5.0), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_without_a_penalty(rng, classes):
    y = np.arange(60) % classes
    with pytest.warns(talweg.ConvergenceWarning, match="no finite optimum.*Set alpha"):
        result = LinearClassifier(alpha=0).fit(y[:, None] + rng.random((60, 2)) / 2, y).result_
    assert not result.converged


@pytest.mark.parametrize("loss", LOSSES)
def test_whole_weights_equal_repeated_rows(rng, loss):
    case = draw_case(0, loss, (24, 3), offset=None, standardize=True, weight=rng.integers(0, 1001, 24) * 1.0)
    case.weight[-3:] = 0
    times = case.weight.astype(int)
    weighted = case.fit().result_
    repeated = Case(**vars(case) | {"X": case.X.repeat(times, axis=0), "y": case.y.repeat(times), "weight": None})
    other = repeated.fit().result_
    assert abs(weighted.objective - other.objective) <= max(weighted.gap, other.gap) + 1e-12


@pytest.mark.parametrize("rows", [9, 100, 333])
def test_one_class_may_hold_all_but_a_trace_of_the_weight(rng, rows):
    X, y = rng.standard_normal((rows + 5, 2)), np.arange(rows + 5) >= 5
    assert LinearClassifier(class_weight={True: 1e20}).fit(X, y).result_.converged


def test_the_search_finds_a_kink_far_short_of_the_step():
    """Past the kink the line rises a thousand times more gently than it fell."""
    rows = MemoryRows(np.ones((1, 1)), np.ones(1), None, None, 1)
    problem = Problem(rows, Quantile(quantile=0.999), make_penalty(0, 0, np.ones(1)), False)
    oracle = Oracle(problem)
    start = oracle.evaluate(np.zeros((1, 2)), problem.loss.smoothed(0.01))
    point, length = line_search(oracle, start, np.array([[1e9, 0.0]]), 0.0, 0.5)
    assert length > 0
    assert point.value < start.value


def test_a_row_without_weight_may_overflow(rng):
    X, y, weight = rng.standard_normal((50, 2)), rng.poisson(2, 50), np.arange(50) > 0
    X[0] = 1e8
    expected = LinearRegressor("poisson").fit(X[1:], y[1:]).coef_
    for sign in (1, -1):
        X[0] *= sign
        np.testing.assert_allclose(LinearRegressor("poisson").fit(X, y, weight).coef_, expected, rtol=1e-9)


def test_too_high_a_fixed_rate_stops_early_and_names_a_safe_one(rng):
    X, y = rng.standard_normal((100, 3)), rng.standard_normal(100)
    worst = ((X**2).sum(axis=1) + 1).max() + 1e-4
    with pytest.warns(talweg.ConvergenceWarning, match=f"Diverged.*{1 / worst:.3g} is safe"):
        model = LinearRegressor(optimizer=optim.SGD(rate=20 / worst)).fit(X, y)
    assert model.result_.status == "diverged"
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("shape", [(100, 20), (60, 800), (20_000, 10)])
def test_l1_gives_the_lassos_exact_zeros(rng, shape):
    X = rng.standard_normal(shape)
    y = X[:, :3] @ [1, -2, 0.5] + rng.standard_normal(len(X))
    peer = linear_model.Lasso(0.2, tol=1e-12).fit(X, y)
    model = LinearRegressor(alpha=0.2, l1_ratio=1, tol=1e-10).fit(X, y)
    np.testing.assert_array_equal(model.coef_ == 0, peer.coef_ == 0)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_one_against_the_rest_matches_liblinear(rng, loss):
    X = rng.standard_normal((150, 4))
    y = draw_targets(rng, "softmax", X, 3)
    peer = svm.LinearSVC(loss=loss, C=1 / 15, fit_intercept=False, tol=1e-10, max_iter=10**6).fit(X, y)
    model = LinearClassifier(loss, alpha=0.1, fit_intercept=False, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=5e-4)


def hard_tall(rng, rows=60_000):
    """Sorted by label, with heavy tails, wild scales, and columns that a sample would miss."""
    X = np.column_stack([rng.standard_t(2, (rows, 6)), rng.random((rows, 6)) < [0.3, 0.01, 1e-3, 3e-4, 1e-4, 1e-4]])
    y = draw_targets(rng, "logistic", X, 3)
    order = y.argsort()
    return X[order] * 10.0 ** rng.integers(-2, 5, 12), y[order]


@pytest.mark.parametrize("layout", [np.asarray, csr, np.float32])
def test_hard_tall_data_takes_few_passes(rng, layout):
    X, y = hard_tall(rng)
    X = X.astype(np.float32).astype(float)
    case = Case(X, y, "logistic", alpha=1e-6)
    model = case.fit(layout)
    peer = linear_model.LogisticRegression(C=1 / (1e-6 * len(y)), solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert case.reached(model) - case.reached(peer) <= model.result_.gap + 1e-13
    assert model.result_.passes < 40


def test_many_classes_share_one_preconditioner(rng):
    X = rng.standard_normal((1500, 40)) * np.geomspace(0.1, 100, 40)
    y = (X / X.std(axis=0) @ rng.standard_normal((40, 25)) / 4 + rng.gumbel(size=(1500, 25))).argmax(axis=1)
    peer = linear_model.LogisticRegression(C=1 / 1.5, solver="newton-cholesky", tol=1e-10).fit(X, y)
    case = Case(X, y, "softmax", alpha=1e-3)
    model = case.fit()
    assert 0 <= case.reached(model) - case.reached(peer) + 1e-12 <= model.result_.gap + 2e-12


@pytest.mark.parametrize("alpha", [3e-3, 1e-6])
def test_kinks_on_wide_sparse_rows_go_to_dual_ascent(rng, alpha):
    X = sp.random_array((2000, 6000), density=0.004, rng=rng, format="csr")
    y = X @ rng.standard_normal(6000) + rng.standard_normal(2000) > 0.5
    model = LinearClassifier("hinge", alpha=alpha).fit(X, y)
    peer = svm.SVC(kernel="linear", C=1 / (2000 * alpha), tol=1e-8).fit(X, y)
    case = Case(X, y * 1, "hinge", alpha=alpha)
    assert model.result_.method == "dual coordinate ascent"
    assert case.reached(model) - case.objective(peer.coef_.toarray(), peer.intercept_) <= model.result_.gap


def test_the_same_call_gives_the_same_bits(rng):
    X, y = hard_tall(rng, 60_000)
    first, second = (LinearClassifier(n_jobs=2).fit(X, y) for _ in range(2))
    np.testing.assert_array_equal(first.coef_, second.coef_)
    assert first.result_.gap == second.result_.gap
