import math
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import talweg
from talweg import optim, theory

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(100, 4)) * [1, 2, 3, 8] + 0.5
Y = X @ [1, -1, 0.5, 0.2] + RANDOM.normal(size=100)
VALUES = np.linalg.eigvalsh(X.T @ X / 100)


@pytest.mark.parametrize("layout", [np.asarray, sp.csc_array])
def test_the_constants_of_least_squares(layout):
    found = theory.analyze(layout(X), Y, alpha=0.1)
    m, *_, smoothness = VALUES + 0.1
    assert_allclose(found.eigenvalues, VALUES + 0.1)
    assert_allclose([found.condition_number, found.best_rate], [smoothness / m, 2 / (smoothness + m)])
    assert_allclose(found.time_constants(1e-3), -1 / np.log(1 - 1e-3 * (VALUES + 0.1)))


def test_weights_and_an_unpenalised_intercept():
    weight, ones = np.arange(100.0), np.column_stack([X, np.ones(100)])
    expected = np.linalg.eigvalsh(ones.T * weight @ ones / weight.sum() + np.diag([2, 2, 2, 2, 0]))
    assert_allclose(theory.analyze(X, Y, alpha=2, fit_intercept=True, sample_weight=weight).eigenvalues, expected)


@pytest.mark.parametrize(
    ("loss", "y", "curvature", "bounded"),
    [
        ("logistic", np.where(Y > 0, "yes", "no"), 0.25, True),
        ("logistic", np.arange(100) % 3, 0.5, True),
        ("squared_hinge", np.arange(100) % 3, 2, True),
        ("poisson", abs(Y), 1, False),
        ("hinge", Y > 0, math.inf, False),
    ],
)
def test_other_losses_scale_l_and_leave_m_to_the_penalty(loss, y, curvature, bounded):
    found = theory.analyze(X, y, loss, alpha=0.1)
    assert found.smoothness == pytest.approx(curvature * VALUES[-1] + 0.1)
    assert (found.strong_convexity, found.bounded) == (0.1, bounded)


def test_m_survives_columns_of_very_different_size_and_is_zero_for_a_repeated_one():
    raw = X * [1e-5, 1, 1e6, 1]
    inverse = np.linalg.inv(X.T @ X / 100) / np.outer([1e-5, 1, 1e6, 1], [1e-5, 1, 1e6, 1])
    assert theory.analyze(raw, Y).strong_convexity == pytest.approx(
        1 / np.linalg.eigvalsh(inverse)[-1], rel=1e-9, abs=0
    )
    repeated = theory.analyze(X[:, [0, 1, 1]], Y)
    assert (repeated.strong_convexity, repeated.iterations()["nesterov"]) == (0, math.inf)


def test_the_stable_rate_is_where_a_fit_starts_to_diverge():
    edge = theory.analyze(X, Y).stable_rate
    statuses = [
        talweg.LinearRegressor(alpha=0, fit_intercept=False, optimizer=optim.GradientDescent(edge * s), tol=0)
        .fit(X, Y)
        .result_.status
        for s in (0.99, 1.01)
    ]
    assert [status == "diverged" for status in statuses] == [False, True]


@pytest.mark.parametrize(
    ("name", "low", "high"), [("gradient-descent", 0.9, 1), ("nesterov", 0.3, 1), ("heavy-ball", 1, 1.4)]
)
def test_predicted_iterations_are_near_the_observed(name, low, high):
    found, best = theory.analyze(X, Y), np.linalg.lstsq(X, Y)[0]
    path = talweg.minimize(
        lambda w: np.mean((X @ w - Y) ** 2) / 2,
        np.zeros(4),
        jac=lambda w: X.T @ (X @ w - Y) / 100,
        optimizer=name,
        smoothness=found.smoothness,
        strong_convexity=found.strong_convexity,
        tol=1e-9,
        keep_path=True,
    ).path
    observed = np.argmax(np.linalg.norm(path - best, axis=1) <= 1e-6 * np.linalg.norm(best))
    assert low <= observed / found.iterations(1e-6)[name] <= high


def test_many_columns_are_measured_by_products():
    tall = sp.random_array((2000, 600), density=0.02, rng=0, format="csr")
    values = np.linalg.eigvalsh((tall.T @ tall).toarray() / 2000)
    found = theory.analyze(tall, np.ones(2000))
    assert found.eigenvalues is None
    assert_allclose([found.strong_convexity, found.smoothness], values[[0, -1]], rtol=1e-6)


def test_wide_data_never_forms_a_square_matrix():
    wide = sp.random_array((50, 20_000), density=0.01, rng=0, format="csr")
    theory.analyze(wide[:, :600], np.ones(50))  # compiles
    tracemalloc.start()
    found = theory.analyze(wide, np.ones(50), alpha=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.smoothness == pytest.approx(np.linalg.eigvalsh((wide @ wide.T).toarray() / 50)[-1] + 0.5)
    assert found.strong_convexity == 0.5
    assert peak < 200 * 20_000 * 8


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ((X, Y[1:]), "a row for each"),
        (([["a"]], [1]), "arrays of numbers"),
        ((X, Y, "cubic"), "cubic"),
        ((X, Y, "squared", -1), "alpha"),
        ((X, np.ones(100), "logistic"), "two classes"),
        (([[1, 2], [3, np.nan]], [1, 2]), "NaN in row 1, column 1"),
    ],
)
def test_bad_input_is_refused(arguments, says):
    with pytest.raises(talweg.InputError, match=says):
        theory.analyze(*arguments)
