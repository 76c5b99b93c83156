from dataclasses import replace

import numpy as np
import pytest
from functions import Known, Logistic, Quadratic
from numpy.testing import assert_allclose

import talweg
from talweg import constraints, optim, theory

K = np.arange(1, 201)


class Lessard(Known):
    """The function with L = 25 and m = 1 on which heavy ball cycles."""

    start, optimum = np.array([3.3]), np.zeros(1)

    def value(self, w):
        x = w[0]
        return 12.5 * x * x if x < 1 else x * x / 2 + 24 * x - 12 if x < 2 else 12.5 * x * x - 24 * x + 36

    def gradient(self, w):
        return 25 * w if w[0] < 1 else w + 24 if w[0] < 2 else 25 * w - 24


class Worst(Known):
    def __init__(self, steps, smoothness):
        self.matrix, self.b = theory.worst_quadratic(steps, smoothness)
        self.optimum = 1 - np.arange(1, 2 * steps + 2) / (2 * steps + 2)
        self.start = 0 * self.optimum

    def value(self, w):
        return w @ self.matrix @ w / 2 - self.b @ w

    def gradient(self, w):
        return self.matrix @ w - self.b


@pytest.mark.parametrize("share", [1.0, 0.3])
def test_gradient_descent_falls_every_step_and_meets_its_bound(share):
    f = Logistic()
    rate = share / f.smoothness
    result = f.run(optim.GradientDescent(rate), 200)
    squares = np.array([f.gradient(w) @ f.gradient(w) for w in result.path[:-1]])
    assert (-np.diff(result.fun_path) >= rate * squares / 2).all()
    assert (f.excess(result)[1:] <= theory.gradient_descent_bound(K, rate, f.distance)).all()


def test_gradient_descent_takes_one_over_l_without_m():
    f = Logistic()
    x = f.run("gradient-descent", 1, smoothness=f.smoothness).x
    assert_allclose(x, -f.gradient(f.start) / f.smoothness)


def test_gradient_descent_contracts_a_quadratic_by_exactly_its_factor():
    f = Quadratic([1.0, 30.0])  # at 2/(L + m) the two extreme modes shrink alike, so the bound is an equality
    errors = f.errors(f.run("gradient-descent", 200, **f.constants))
    assert_allclose(errors[1:], theory.gradient_descent_factor(30) ** K * f.distance, rtol=1e-8)


def test_gradient_descent_converges_exactly_below_two_over_l():
    f = Quadratic([1.0, 4.0, 10.0])
    assert f.run(optim.GradientDescent(0.198), 3000, tol=1e-8).success
    assert "cycle with period 2" in f.run(optim.GradientDescent(0.2), 3000, tol=1e-8).message
    assert "diverged" in f.run(optim.GradientDescent(0.202), 3000, tol=1e-8).message


def test_gradient_descent_on_a_strongly_convex_function():
    f = Logistic(ridge=0.2)
    excess = f.excess(f.run("gradient-descent", 100, smoothness=f.smoothness, strong_convexity=0.2))
    assert (excess <= theory.strongly_convex_bound(np.arange(101), f.smoothness, 0.2, f.distance)).all()


def test_heavy_ball_takes_its_gradient_before_the_momentum_step():
    f = Logistic()
    expected = [f.start, f.start]
    for _ in range(30):
        expected.append(expected[-1] - 0.1 * f.gradient(expected[-1]) + 0.7 * (expected[-1] - expected[-2]))
    assert_allclose(f.run(optim.HeavyBall(0.1, 0.7), 30).path, expected[1:], atol=1e-13)


def test_heavy_ball_reaches_polyaks_rate_on_a_quadratic():
    f = Quadratic(np.geomspace(1, 400, 6))
    errors = f.errors(f.run("heavy-ball", 240, **f.constants))
    # The extreme modes are critically damped, so they decay as k times the factor to the k.
    observed = ((errors[240] / 240) / (errors[140] / 140)) ** (1 / 100)
    assert observed == pytest.approx(19 / 21, abs=1e-4) == theory.heavy_ball_factor(400)


@pytest.mark.parametrize(
    ("method", "given"),
    [(optim.HeavyBall(1 / 9, 4 / 9), {}), ("heavy-ball", {"smoothness": 25, "strong_convexity": 1})],
)
def test_heavy_ball_cycles_on_lessards_function_and_says_so(method, given):
    result = Lessard().run(method, 5000, tol=1e-6, **given)
    assert not result.success
    assert "cycle with period 3" in result.message
    assert result.nit < 2000
    assert_allclose(np.sort(result.path[-3:, 0]), [-1.8024, 0.6465, 2.1159], atol=1e-4)


@pytest.mark.parametrize("given", [{}, {"smoothness": 25}, {"smoothness": 25, "strong_convexity": 1}])
def test_nesterov_converges_on_lessards_function(given):
    assert Lessard().run("nesterov", 1000, tol=1e-8, **given).success


def nesterov_by_the_book(f, rate, steps, project=lambda w: w):
    w, ys, weight = f.start, [f.start], 1.0
    for _ in range(steps):
        following = (1 + np.sqrt(1 + 4 * weight**2)) / 2
        gamma = (1 - weight) / following
        ys.append(project(w - rate * f.gradient(w)))
        w, weight = (1 - gamma) * ys[-1] + gamma * ys[-2], following
    return ys


def test_nesterov_follows_the_1983_sequence_from_lambda_one():
    f = Logistic()
    path = f.run("nesterov", 40, smoothness=f.smoothness).path
    assert_allclose(path, nesterov_by_the_book(f, 1 / f.smoothness, 40), atol=1e-12)


def test_nesterov_within_a_domain_is_fista():
    f = Logistic()
    path = f.run("nesterov", 40, smoothness=f.smoothness, domain=constraints.Box(-0.3, 0.3)).path
    expected = nesterov_by_the_book(f, 1 / f.smoothness, 40, lambda w: w.clip(-0.3, 0.3))
    assert_allclose(path, expected, atol=1e-12)


@pytest.mark.parametrize(("given", "slack"), [({"smoothness": 3.0}, 1), ({}, 2)], ids=["known", "backtracked"])
def test_nesterov_meets_a_bound_that_gradient_descent_misses(given, slack):
    f = Quadratic([3.0, 3e-3])
    k = np.arange(1, 501)
    bound = theory.nesterov_bound(k, slack * 3.0, f.distance)
    assert (f.excess(f.run("nesterov", 500, **given))[1:] <= bound).all()
    assert f.excess(f.run("gradient-descent", 500, smoothness=3.0))[-1] > bound[-1]


def test_nesterov_takes_constant_momentum_when_m_is_known():
    f = Quadratic(np.geomspace(1, 100, 5))
    result = f.run("nesterov", 200, **f.constants)
    assert_allclose(result.path, f.run(optim.Nesterov(0.01, momentum=9 / 11), 200).path, atol=1e-12)
    assert (f.excess(result)[1:] <= theory.nesterov_strongly_convex_bound(K, 100, 1, f.distance)).all()


def test_restarting_gives_the_linear_rate_without_knowing_m():
    f = Quadratic(np.geomspace(1, 1000, 5))
    plain, restarted = (f.excess(f.run(optim.Nesterov(1e-3, restart=each), 700))[-50:] for each in (False, True))
    assert restarted.max() < 1e-14 < 1e-8 < plain.max()


@pytest.mark.parametrize("name", ["gradient-descent", "heavy-ball", "nesterov", "hypergradient", "newton-rate"])
@pytest.mark.parametrize("steps", [3, 20])
def test_no_method_in_the_span_of_its_gradients_beats_the_lower_bound(name, steps):
    f = Worst(steps, 5.0)
    assert_allclose(f.gradient(f.optimum), 0, atol=1e-14)
    result = f.run(name, steps, smoothness=5.0)
    assert not result.x[steps:].any()
    assert f.excess(result).min() >= theory.lower_bound(steps, 5.0, f.distance)


def test_the_lower_bound_is_close_to_the_best_point_in_that_span():
    f = Worst(20, 5.0)
    best = np.pad(np.linalg.solve(f.matrix[:20, :20], f.b[:20]), (0, 21))
    assert 1 <= (f.value(best) - f.value(f.optimum)) / theory.lower_bound(20, 5.0, f.distance) < 1.05


@pytest.mark.parametrize(
    "method",
    [
        optim.GradientDescent(),
        optim.SGD(),
        optim.HeavyBall(momentum=0.6),
        optim.Nesterov(momentum=0.6),
        optim.SGD(momentum=0.6),
        optim.SGD(momentum=0.6, nesterov=True),
    ],
)
def test_the_stable_rate_is_the_edge_of_stability(method):
    edge = method.stable_rate(4.0)
    ends = [
        talweg.minimize(lambda w: 2 * w @ w, [1], jac=lambda w: 4 * w, optimizer=replace(method, rate=edge * each))
        for each in (0.99, 1.01)
    ]
    assert ends[0].success
    assert f"rates below {edge:.3g} are stable" in ends[1].message
