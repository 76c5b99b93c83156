"""The compiled sweeps against a naive loop over the published updates."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import csr
from scipy.special import softmax

from talweg import LinearClassifier, optim

RATE, ALPHA = 0.05, 0.05


def naive(name, X, y, weight, batch, l1_ratio, epochs):
    classes, rows = y.max() + 1, np.column_stack([X, np.ones(len(X))])
    W, m, v = np.zeros((3, classes if classes > 2 else 1, rows.shape[1]))
    penalised, k = np.append(np.full(X.shape[1], ALPHA), 0), 0
    for first in list(range(0, len(y), batch)) * epochs:
        at, k = slice(first, first + batch), k + 1
        z = rows[at] @ W.T
        slopes = softmax(z, axis=1) - np.eye(classes)[y[at]] if classes > 2 else 1 / (1 + np.exp(-z)) - y[at, None]
        g = (slopes.T * weight[at] / weight.mean()) @ rows[at] / len(z) + (1 - l1_ratio) * penalised * W
        stride = RATE
        if name == "AdaGrad":
            v = v + g**2
            stride = RATE / (np.sqrt(v) + 1e-10)
        if name == "Adam":
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            stride, g = RATE / (np.sqrt(v / (1 - 0.999**k)) + 1e-8), m / (1 - 0.9**k)
        W = W - stride * g
        W = np.sign(W) * np.maximum(np.abs(W) - stride * l1_ratio * penalised, 0)
    return W


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.4])
@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.parametrize(
    ("name", "layout"), [("SGD", np.asarray), ("SGD", csr), ("AdaGrad", np.asarray), ("Adam", np.asarray)]
)
def test_steps_equal_the_naive_loop(name, layout, batch, l1_ratio, classes):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 9)) * (rng.random((50, 9)) < 0.6)
    y, weight = rng.integers(classes, size=50), rng.random(50) + 0.5
    options = {"batch_size": batch, "max_epochs": 3, "tol": 0, "shuffle": False, "l1_ratio": l1_ratio}
    model = LinearClassifier(optimizer=getattr(optim, name)(rate=RATE), alpha=ALPHA, **options)
    model.fit(layout(X), y, weight)
    expected = naive(name, X, y, weight, batch, l1_ratio, 3)
    np.testing.assert_allclose(np.column_stack([model.coef_, model.intercept_]), expected, atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, csr])
def test_float32_rows_follow_float64_ones(layout):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 40)).astype(np.float32), rng.integers(2, size=300)
    model = LinearClassifier(optimizer=optim.SGD(rate=RATE), alpha=1.0, max_epochs=3, tol=0)
    np.testing.assert_allclose(model.fit(layout(X), y).coef_, model.fit(X.astype(float), y).coef_, atol=1e-5)


@pytest.mark.parametrize("name", ["adagrad", "adam"])
def test_moving_only_a_rows_own_coordinates_still_finds_the_optimum(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 30)) * (rng.random((1000, 30)) < 0.1)
    y = X.sum(axis=1) + rng.standard_normal(1000) > 0
    best = LinearClassifier(alpha=0.01).fit(X, y)
    model = LinearClassifier(alpha=0.01, optimizer=name, max_epochs=100, tol=0).fit(csr(X), y)
    assert model.result_.objective < 1.005 * best.result_.objective


@pytest.mark.parametrize("rule", [optim.AveragedSGD(0.2), optim.SGD(0.02, momentum=0.9)])
def test_the_penalty_that_a_rare_column_owes_does_not_overshoot(rule):
    rng = np.random.default_rng(0)
    X, y = sp.random_array((3000, 3000), density=1e-3, format="csr", rng=rng), rng.integers(2, size=3000)
    model = LinearClassifier(alpha=0.1, optimizer=rule, max_epochs=10, tol=0, fit_intercept=False).fit(X, y)
    assert np.abs(model.coef_).max() < 1
