"""Inputs on which floating point is not good enough, against exact or higher-precision arithmetic."""

import importlib
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from reference import Case, csr, draw_targets

from talweg import LinearClassifier, LinearRegressor
from talweg.blocks.matrix import as_matrix
from talweg.blocks.memory import MemoryRows
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.kernels import compensated
from talweg.maths.losses.registry import make_loss
from talweg.maths.penalties.options import make_penalty

exact = np.vectorize(lambda x: Fraction(float(x)), otypes=[object])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def sweep(monkeypatch):
    if np.finfo(np.longdouble).eps > 1e-18:
        pytest.skip("the reference needs a long double")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("certificates")


@pytest.mark.parametrize("layout", [np.asarray, csr, lambda X: X.astype(np.float32)])
def test_compensated_sums_are_right_to_the_last_digit(rng, layout):
    X = (1e6 + rng.standard_normal((40, 5))).astype(np.float32).astype(float) * 2.0 ** rng.integers(-20, 20, 5)
    W, theta, index = rng.standard_normal((2, 6)) / np.append(X[0], 1), rng.standard_normal((40, 2)), np.arange(40)
    W[:, -1], theta = -W[:, :-1] @ X[0], theta - theta.mean(axis=0)
    offset, matrix, rows = 1e-9 * theta, as_matrix(layout(X)), exact(np.column_stack([X, np.ones(40)]))
    z = compensated.scores(matrix, index, W, offset)
    np.testing.assert_allclose(z, (rows @ exact(W).T + exact(offset)).astype(float), rtol=3e-16, atol=1e-30)
    first, second = (compensated.weighted_sum(matrix, part, theta[part]) for part in (index[:17], index[17:]))
    np.testing.assert_allclose((first + second).rounded(), (exact(theta).T @ rows).astype(float), rtol=1e-14)


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("layout", [np.asarray, csr])
def test_a_points_errors_are_within_its_bounds(rng, layout, precise):
    X = rng.standard_normal((700, 3)) * [1, 1e-6, 1e5] + [1.7e12, 0, 0]
    X[691, 1] = -3e7  # in the last, short run of rows
    y, W = rng.standard_normal(700), np.array([[0.3, 1e-8, 1e-5, -0.3 * 1.7e12]])
    rows = MemoryRows(layout(X), y, None, None, 1)
    oracle = Oracle(Problem(rows, make_loss("squared"), make_penalty(0, 0, np.ones(3)), True))
    oracle.evaluate(W)
    oracle.precise = precise
    point, whole = oracle.evaluate(W), exact(np.column_stack([X, np.ones(700)]))
    assert (oracle.extent.largest >= abs(whole).max(axis=0)).all()
    residuals = whole @ exact(W[0]) - exact(y)
    assert abs(Fraction(point.objective) - residuals @ residuals / 1400) <= point.rounding.objective
    gradient = (exact(rows.whole.weight * rows.whole.workspace.slopes[:, 0]) @ whole).astype(float)
    allowed = point.rounding.gradient * oracle.extent.largest + 3e-16 * abs(gradient)
    assert (abs(point.gradient[0] - gradient) <= allowed).all()
    assert point.rounding.objective < (1e-13 if precise else 1e-2)


@pytest.mark.parametrize("optimizer", ["newton", "natural-gradient", "nesterov", "adam", "auto"])
@pytest.mark.parametrize("epochs", [1, 3])
def test_a_large_mean_gives_no_false_certificate(rng, optimizer, epochs):
    x = 1.7e12 + rng.standard_normal(20)
    model = Case(x[:, None], x - 1.7e12, "squared", 0.0).fit_quietly(optimizer=optimizer, max_epochs=epochs)
    residuals = exact(x) * Fraction(model.coef_[0]) + Fraction(model.intercept_) - exact(x - 1.7e12)
    assert model.result_.gap >= max(residuals @ residuals / 40, model.result_.objective)  # the optimum is zero


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("unit", [1, 1e3, 1e9])
@pytest.mark.parametrize("loss", ["hinge", "quantile", "softmax"])
def test_a_column_of_unix_times_is_as_good_as_its_centred_form(rng, loss, unit, l1_ratio):
    X = rng.standard_normal((300, 3))
    y, times = draw_targets(rng, loss, X, 2), np.round(unit * (1.7e9 + 3e6 * X[:, 0]))
    plain = np.column_stack([(times - times[0]) / times.std(), X[:, 1:]])
    best = Case(plain, y, loss, 1e-4, l1_ratio, penalty_factor=np.array([0, 1, 1.0])).optimum()
    result = Case(np.column_stack([times, X[:, 1:]]), y, loss, 1e-4, l1_ratio).fit().result_
    assert best - 1e-9 <= result.objective <= best + result.gap + 1e-9


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("size", [1e6, 1e12, 1e14])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_a_wild_value_on_the_right_side_counts_for_nothing(rng, loss, size, l1_ratio):
    X = rng.standard_normal((200, 2))
    y = 1 * (X[:, 0] + rng.logistic(size=200) > 0)
    others = LinearClassifier(loss, alpha=1e-4 * 200 / 199, l1_ratio=l1_ratio).fit(X[1:], y[1:])
    X[0, 0] = size * (2 * y[0] - 1)
    np.testing.assert_allclose(LinearClassifier(loss, l1_ratio=l1_ratio).fit(X, y).coef_, others.coef_, atol=5e-3)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_two_large_means_can_stand_in_for_an_intercept(rng, l1_ratio):
    u, v, noise = rng.standard_normal((3, 200))
    X, y = np.column_stack([u, v]) + 1e9, u - v + noise
    difference = LinearRegressor(alpha=0).fit(X[:, :1] - X[:, 1:], y)
    model = LinearRegressor(alpha=1e-6, l1_ratio=l1_ratio, fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, difference.coef_ * [1, -1], atol=2e-3)


@pytest.mark.parametrize("wild", [999_999, -1e9, 1e40])
@pytest.mark.parametrize("loss", ["quantile", "huber"])
def test_one_wild_target_does_not_move_a_robust_line(loss, wild):
    model = LinearRegressor(loss, alpha=0, delta=1e-6).fit(np.arange(1.0, 6)[:, None], [2, 4, wild, 8, 10])
    np.testing.assert_allclose([*model.coef_, model.intercept_], [2, 0], atol=1e-6)


@pytest.mark.parametrize("loss", ["quantile", "huber"])
def test_many_wild_targets_pull_no_harder_for_being_wilder(rng, loss):
    X = rng.standard_normal((8000, 3))
    y, spoiled = X @ [1, 2, 3] + rng.standard_normal(8000), np.arange(8000) < 400
    near, far = (LinearRegressor(loss, tol=1e-7).fit(X, y + shift * spoiled) for shift in (30, 1e12))
    np.testing.assert_allclose([*far.coef_, far.intercept_], [*near.coef_, near.intercept_], atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_classes_that_share_a_flat_direction_are_still_certified(seed):
    rng = np.random.default_rng(seed)
    X = np.eye(4)[rng.integers(4, size=1500)]
    LinearClassifier(alpha=0, bounds=(0, np.inf)).fit(X, rng.integers(4, size=1500))  # a warning would be an error


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@pytest.mark.parametrize("seed", range(8))
def test_classes_do_not_drift_together_on_a_large_mean(seed, l1_ratio):
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(100, 2)) * [1e6, 1])
    y = np.digitize(X @ [1e-6, 1] + rng.logistic(size=100), [-0.7, 0.7])
    near, far = (LinearClassifier(l1_ratio=l1_ratio).fit(X + np.array([mean, 0]), y).result_ for mean in (0, 1.7e15))
    assert far.gap <= 1e-6 * far.objective
    assert far.objective == pytest.approx(near.objective, rel=2e-6)


def differences_that_matter(rng, intercept):
    """Columns that look collinear beside their largest values, and coefficients that fit far better than zero."""
    Z, times, flag = rng.normal(size=(30, 2)), 1.7e15 + rng.integers(0, 10**9, 30), 1.0 * rng.integers(0, 2, 30)
    for fill in 1e16, 1e17, 1e30:
        X = np.vstack([[fill, fill], Z[1:]])
        yield X, X[:, 0] - X[:, 1]
    yield np.column_stack([times, times + flag]), flag
    if intercept:
        yield np.column_stack([Z[:, 0] + 2.0**32, Z[:, 0]]), 1e6 * (Z[:, 0] + 2.0**32 - 2.0**32 - Z[:, 0])
    yield Z[:, :1] * 1e-170, Z[:, 0]


@pytest.mark.parametrize("intercept", [True, False])
def test_a_small_difference_is_not_taken_for_collinearity(rng, intercept):
    for X, y in differences_that_matter(rng, intercept):
        result = Case(X, y, "squared", 0.0, intercept=intercept).fit_quietly().result_
        assert result.gap >= result.objective - 1e-12  # the optimum is zero


@pytest.mark.parametrize("layout", [np.asarray, csr])
def test_columns_that_were_computed_from_others_are_collinear(rng, layout):
    a, b, y = rng.standard_normal((3, 500))
    start, length = 1.7e9 + rng.integers(0, 10**5, 500), rng.integers(0, 10**4, 500)
    levels = np.eye(30)[rng.integers(30, size=500)]
    for columns in [a, b, a + b], [10 * a, 10 * a + 273.15], [start, length, start + length], [*levels.T, levels[:, 0]]:
        X = np.column_stack(columns)
        residuals = (
            np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0] @ (X - X.mean(axis=0)).T + y.mean() - y
        )
        result = LinearRegressor(alpha=0).fit(layout(X), y).result_
        assert result.objective == pytest.approx(residuals @ residuals / 1000, rel=1e-6)


@pytest.mark.parametrize("first", range(0, 44, 11))
def test_a_slice_of_the_sweep(sweep, first):
    counts = sum(map(sweep.judge, range(first, first + 11)), Counter())
    assert (counts["false"], counts["unconverged"], counts["sharp references"]) == (0, 0, 11)


def test_a_start_so_far_out_that_its_rounding_error_overflows_is_only_a_bad_point():
    X = np.random.default_rng(0).normal(size=(20, 2))
    oracle = Oracle(
        Problem(MemoryRows(X, X[:, 0], None, None, 1), make_loss("huber"), make_penalty(0, 0, np.ones(2)), True)
    )
    with np.errstate(all="ignore"):
        assert oracle.evaluate(np.full((1, 3), 1e200)).rounding.objective > 1e180


@pytest.mark.parametrize("seed", [21558, 21858], ids=["a deviance near its minimum", "a class of almost no weight"])
def test_a_bound_from_a_far_point_is_true_to_its_last_digits(sweep, seed):
    assert sweep.judge(seed)["false"] == 0


def test_compensated_sums_on_a_working_set():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 3000))
    y = X[:, 1] + rng.standard_normal(100)
    X[:, 0] += 1e12
    assert Case(X, y, "squared", alpha=0.3, l1_ratio=1.0).fit().result_.converged
