"""The compiled sweeps against a naive loop over the published updates."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from reference import csr
from scipy.special import softmax

from talweg import LinearClassifier, optim
from talweg.blocks.random import shuffled
from talweg.glm.solvers import epochs
from talweg.kernels import line_up

RATE, ALPHA = 0.05, 0.05


def naive(name, X, y, weight, batch, l1_ratio, passes):
    classes, rows = y.max() + 1, np.column_stack([X, np.ones(len(X))])
    W, m, v = np.zeros((3, classes if classes > 2 else 1, rows.shape[1]))
    penalised, k = np.append(np.full(X.shape[1], ALPHA), 0), 0
    for first in list(range(0, len(y), batch)) * passes:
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


def ragged_rows(count, dtype, index_type):
    """Rows of every length from 0 to 40, so with and without whole vectors and a remainder."""
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((count, 40)) * rng.permuted(np.arange(40) < np.arange(count)[:, None] % 41, axis=1)
    X = sp.csr_array(dense.astype(dtype))
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    return X, rng.integers(2, size=count)


@pytest.mark.parametrize(("dtype", "index_type"), [(np.float64, np.int32), (np.float32, np.int64)])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.4])
def test_sparse_rows_of_any_length_equal_the_naive_loop(dtype, index_type, l1_ratio):
    X, y = ragged_rows(82, dtype, index_type)
    options = {"max_epochs": 2, "tol": 0, "shuffle": False, "l1_ratio": l1_ratio}
    model = LinearClassifier(optimizer=optim.SGD(rate=RATE), alpha=ALPHA, **options).fit(X, y)
    expected = naive("SGD", X.toarray(), y, np.ones(82), 1, l1_ratio, 2)
    found = np.column_stack([model.coef_, model.intercept_])
    np.testing.assert_allclose(found, expected, atol=1e-9 if dtype is np.float64 else 1e-5)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_shuffled_epochs_of_many_runs_equal_the_naive_loop(n_jobs, monkeypatch):
    X, y = ragged_rows(200, np.float64, np.int32)
    monkeypatch.setattr("talweg.blocks.memory.RUN_WORK", 2400)
    monkeypatch.setattr(epochs, "MIN_LINED_UP", 0)
    options = {"max_epochs": 3, "tol": 0, "random_state": 5, "n_jobs": n_jobs}
    model = LinearClassifier(optimizer=optim.SGD(rate=RATE), alpha=ALPHA, **options).fit(X, y)
    order = np.concatenate([shuffled(200, (5, epoch)) for epoch in (1, 2, 3)])
    expected = naive("SGD", X.toarray()[order], y[order], np.ones(600), 1, 0.0, 1)
    np.testing.assert_allclose(np.column_stack([model.coef_, model.intercept_]), expected, atol=1e-9)


def shares_lined_up(X, y, method, room, monkeypatch):
    """The share of each run's rows that a thread with time to spare moves. It checks that this changes no bit."""
    moved = []

    def never_waiting(self, runs):
        self._waiting[0] = False
        for block, rows in runs:
            now, before = (rows.X.indptr[:, 2], rows.X.indptr[:, 0]) if sp.issparse(X) else (rows.lines, rows.order)
            moved.append(np.mean(now != before))
            yield block, rows

    monkeypatch.setattr(line_up.LineUp, "heeding", never_waiting)
    monkeypatch.setattr(line_up, "ROOM_BYTES", room)
    model = LinearClassifier(optimizer=method, alpha=ALPHA, max_epochs=3, tol=0, n_jobs=2)
    plain = model.fit(X, y).coef_
    monkeypatch.setattr(epochs, "MIN_LINED_UP", 0)
    np.testing.assert_array_equal(model.fit(X, y).coef_, plain)
    return moved


@pytest.mark.parametrize(("index_type", "room"), [(np.int32, 1 << 16), (np.int64, 1 << 16), (np.int32, 2048)])
@pytest.mark.parametrize("method", [optim.SGD(RATE), optim.AdaGrad(RATE), optim.SAGA(0.01)])
def test_indices_that_another_thread_lines_up_change_no_bit(method, index_type, room, monkeypatch):
    monkeypatch.setattr("talweg.blocks.memory.RUN_WORK", 2400)  # runs of 60 rows
    moved = shares_lined_up(*ragged_rows(400, np.float64, index_type), method, room, monkeypatch)
    assert np.mean(moved) > 0.95 if room > 2048 else 0.2 < np.mean(moved) < 0.6


@pytest.mark.parametrize(
    ("width", "dtype", "room", "least", "most"),
    [
        (1, np.float32, 1 << 16, 0.8, 1.0),
        (7, np.float64, 1 << 16, 0.8, 1.0),
        (32, np.float32, 1 << 16, 0.8, 1.0),
        (7, np.float64, 8192, 0.1, 0.4),  # the room is too small for a run
        (7, np.float64, 64, 0.0, 0.0),
        (200, np.float64, 1 << 20, 0.0, 0.0),  # long rows stay where they are
    ],
)
@pytest.mark.parametrize("method", [optim.SGD(0.01), optim.AdaGrad(RATE), optim.SAGA(0.001)])
def test_dense_rows_that_another_thread_lines_up_change_no_bit(method, width, dtype, room, least, most, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((1501, width)).astype(dtype)[1:], rng.integers(2, size=1500)
    monkeypatch.setattr("talweg.blocks.memory.RUN_WORK", 500 * (20 + width))  # runs of 500 rows
    assert least <= np.mean(shares_lined_up(X, y, method, room, monkeypatch)) <= most


def test_a_sweep_that_is_begun_ahead_does_not_keep_the_rows_alive():
    X, y = ragged_rows(82, np.float64, np.int32)
    model = LinearClassifier(optimizer=optim.SGD(RATE), max_epochs=2, tol=0, n_jobs=2)
    model.fit(X.copy(), y)  # compiling leaves cycles of its own
    X.data = X.data.copy()
    values = weakref.ref(X.data)
    gc.disable()
    try:
        model.fit(X, y)
        del X
        assert values() is None
    finally:
        gc.enable()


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
