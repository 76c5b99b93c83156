import numpy as np
import pytest
from numpy.testing import assert_allclose

import talweg
from talweg import optim, theory

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4)) @ RANDOM.normal(size=(4, 4))
Y = X @ [1, -2, 0, 3] + RANDOM.normal(size=200)
SIGMA, P = X.T @ X / 200, X.T @ Y / 200


@pytest.fixture(params=["samples", "moments"])
def wiener(request):
    if request.param == "samples":
        return theory.Wiener.from_samples(X, Y)
    return theory.Wiener.from_moments(SIGMA, P, Y @ Y / 200)


def descend(rate, steps, start):
    given = {"jac": lambda w: SIGMA @ w - P, "tol": 0, "keep_path": True, "max_iter": steps}
    return talweg.minimize(lambda w: np.mean((Y - X @ w) ** 2), start, optimizer=optim.GradientDescent(rate), **given)


def test_the_wiener_solution_and_its_error_surface(wiener):
    assert_allclose(SIGMA @ wiener.weights, P)
    assert wiener.minimum == pytest.approx(np.mean((Y - X @ wiener.weights) ** 2))
    assert wiener.error([1, 2, 3, 4]) == pytest.approx(np.mean((Y - X @ [1, 2, 3, 4]) ** 2))


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_the_learning_curve_is_exact(wiener, share):
    rate = share * wiener.stable_rate
    assert_allclose(wiener.learning_curve(rate, np.arange(51), np.ones(4)), descend(rate, 50, np.ones(4)).fun_path)


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_each_mode_falls_by_e_in_its_time_constant(wiener, share):
    rate = share * wiener.stable_rate
    modes = abs((descend(rate, 5, np.ones(4)).path - wiener.weights) @ wiener.modes)
    assert_allclose(modes[5] / modes[0], np.exp(-5 / wiener.time_constants(rate)))


def test_no_rate_beats_the_best_rate(wiener):
    slowest = [abs(np.linalg.eigvalsh(np.eye(4) - wiener.best_rate * s * SIGMA)).max() for s in (0.999, 1, 1.001)]
    assert np.argmin(slowest) == 1
    assert np.isinf(wiener.time_constants(1.01 * wiener.stable_rate)).tolist() == [False, False, False, True]


def test_a_repeated_column_shares_its_weight():
    x = X[:, 0]
    for twice in (
        theory.Wiener.from_samples(np.outer(x, [1, 2]), 5 * x),
        theory.Wiener.from_moments([[1, 2], [2, 4]], [5, 10], 25),
    ):
        assert_allclose(twice.weights, [1, 2])
        assert twice.eigenvalues[0] == 0


def test_moments_in_any_units_give_the_same_filter(wiener):
    units = np.array([1e9, 1, 1e-3, 1])
    raw = theory.Wiener.from_moments(SIGMA * units * units[:, None], P * units, Y @ Y / 200)
    assert_allclose(raw.weights * units, wiener.weights)
    assert raw.minimum == pytest.approx(wiener.minimum)


def test_a_silent_input_is_stable_at_every_rate():
    silent = theory.Wiener.from_moments([[0]], [0], 1)
    assert (silent.stable_rate, silent.best_rate, silent.error([3])) == (np.inf, np.inf, 1)


def test_bias_and_variance_of_a_shrunken_mean():
    estimates = 0.8 * (np.array([3.0, 4.0]) + np.random.default_rng(1).normal(size=(20_000, 2)))
    split = theory.bias_variance(estimates, [3, 4])
    assert split.mean_squared_error == pytest.approx(split.squared_bias + split.variance, rel=1e-12)
    assert split[1:] == pytest.approx((0.2**2 * 25, 0.8**2 * 2), rel=0.03)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: theory.Wiener.from_moments([[1, 2], [2, 1]], [1, 1], 1), "negative eigenvalue"),
        (lambda: theory.Wiener.from_moments([[1, 0], [1, 1]], [1, 1], 1), "symmetric"),
        (lambda: theory.Wiener.from_moments([[1]], [2], 1), "cannot be below"),
        (lambda: theory.Wiener.from_samples(X, Y[1:]), "a row for each"),
        (lambda: theory.bias_variance([[1, 2]], [1, 2, 3]), "shape"),
        (lambda: theory.bias_variance([np.nan], 0), "finite"),
    ],
)
def test_bad_input_is_refused(call, says):
    with pytest.raises(talweg.InputError, match=says):
        call()


def test_the_excess_error_of_lms_at_a_small_rate():
    random, spread = np.random.default_rng(0), np.array([1.0, 2.0])
    wiener = theory.Wiener.from_moments(np.diag(spread**2), [0, 0], power=9)
    w = np.zeros((4000, 2))  # as many filters side by side
    for _ in range(400):
        x = spread * random.normal(size=w.shape)
        w += 0.005 * (3 * random.normal(size=4000) - (x * w).sum(axis=1))[:, None] * x
    assert np.mean((w * spread) ** 2) * 2 == pytest.approx(wiener.excess_error(0.005), rel=0.08)


@pytest.mark.parametrize("repeated", [False, True])
def test_complex_inputs(repeated):
    Z, y = (X + 1j * X[::-1]) * [1, 1j, 3, 1], Y + 1j * np.roll(Y, 1)
    if repeated:
        Z[:, 3] = (1 + 2j) * Z[:, 0]
    moments = Z.conj().T @ Z / 200, Z.conj().T @ y / 200, np.mean(abs(y) ** 2)
    for wiener in (theory.Wiener.from_samples(Z, y), theory.Wiener.from_moments(*moments)):
        assert_allclose(wiener.weights, np.linalg.pinv(Z, rcond=1e-10) @ y)
        assert wiener.error(Z[0]) == pytest.approx(np.mean(abs(y - Z @ Z[0]) ** 2))
