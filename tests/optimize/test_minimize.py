import math
from collections import Counter

import numpy as np
import pytest
import scipy.optimize
from functions import Logistic, Quadratic
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess

import talweg
from talweg import constraints, optim, schedules

START = [-1.2, 1.0]


def square(w):
    return w @ w


@pytest.mark.parametrize(
    ("given", "method"),
    [({}, "lbfgs"), ({"jac": rosen_der}, "lbfgs"), ({"jac": rosen_der, "hess": rosen_hess}, "newton")],
)
def test_auto_solves_rosenbrock_and_counts_its_calls(given, method):
    calls = Counter()

    def counted(name, function):
        return lambda x: calls.update([name]) or function(x)

    result = talweg.minimize(counted("fun", rosen), START, **{name: counted(name, f) for name, f in given.items()})
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert (result.success, result.status, result.method, result.gap) == (True, 0, method, math.inf)
    assert (result.nfev, result.njev, result.nhev) == (calls["fun"], calls["jac"], calls["hess"])
    assert_allclose(result.x, 1, atol=1e-5)
    assert_allclose(result.jac, rosen_der(result.x), atol=1e-7)
    assert result.fun == rosen(result.x)


def test_a_fixed_rate_costs_one_call_a_step_with_jac_true():
    method = optim.GradientDescent(0.1)
    result = talweg.minimize(lambda w, c: (c * w @ w, 2 * c * w), [1], 2.0, jac=True, optimizer=method, max_iter=7)
    assert (result.nit, result.nfev, result.njev, result.status) == (7, 8, 8, 1)
    assert result.x == pytest.approx(0.6**7)


def test_a_function_may_overwrite_its_argument_and_reuse_its_answer():
    buffer, start = np.zeros(2), np.array(START)

    def careless(x):
        buffer[:], x[:] = rosen_der(x), np.nan
        return buffer

    careful, result = (talweg.minimize(rosen, start, jac=each, max_iter=20).x for each in (rosen_der, careless))
    assert result.tolist() == careful.tolist()
    assert start.tolist() == START


def test_central_differences_are_of_second_order_even_beside_a_bound():
    def f(w):
        assert 0 <= w[0] <= 1 and w[2] <= 1 and w[3] == 2
        return np.exp(w).sum()

    start = [0.0, 0.5, 1.0, 2.0]
    result = talweg.minimize(f, start, bounds=[(0, 1), (None, None), (None, 1), (2, 2)], max_iter=0)
    assert_allclose(result.jac, [*np.exp(start[:3]), 0], rtol=1e-8)


def test_differences_that_are_lost_in_rounding_are_no_success():
    result = talweg.minimize(lambda w: 1e14 + w @ w, [1.0], optimizer="nesterov")
    assert not result.success
    assert "Give jac" in result.message


@pytest.mark.parametrize("wrap", [np.float32, lambda value: np.float32(value).item()], ids=["float32", "float"])
def test_float32_values_get_wider_differences_and_no_false_success(wrap):
    def run(tol):
        return talweg.minimize(lambda w: wrap(1000 + (w[0] - 3) ** 2), [2.0], tol=tol)

    assert run(1e-2).success
    assert run(1e-2).x == pytest.approx(3, abs=1e-2)
    assert "float32 values cannot show" in run(1e-6).message


@pytest.mark.parametrize(("unit", "origin"), [(1e3, 0.0), (1.0, 1e5)])
def test_differences_narrow_until_their_gradient_is_the_true_one(unit, origin):
    result = talweg.minimize(lambda w: np.exp(unit * (w - origin)) - 2 * unit * (w - origin), [origin])
    assert result.success
    assert abs(unit * (np.exp(unit * (result.x - origin)) - 2)) < 3e-6


def test_holding_every_variable_is_a_success():
    assert talweg.minimize(square, [2.0], bounds=[(2, 2)]).success


@pytest.mark.parametrize("domain", [constraints.Simplex(1e12), constraints.L2Ball(1e12), constraints.L1Ball(2e12)])
def test_a_small_gradient_is_not_lost_beside_a_large_point(domain):
    g = np.array([1e-5, -1e-5])
    assert not talweg.minimize(lambda w: g @ w, [5e11, 5e11], jac=lambda w: g, domain=domain, max_iter=0).success


def test_spsa_takes_two_calls_a_step_in_any_dimension_and_sees_through_noise():
    f, random = Quadratic(np.linspace(1, 2, 10)), np.random.default_rng(0)

    def run(steps):
        return talweg.minimize(lambda w: f.value(w) + 0.05 * random.normal(), f.start, noisy=True, max_iter=steps)

    result = run(3000)
    assert f.value(result.x) < 0.01 < 10 < f.value(f.start)
    assert 6000 < result.nfev < 7500


def test_spsa_is_seeded():
    ends = [talweg.minimize(square, [1, 2], noisy=True, max_iter=5, random_state=seed).x[0] for seed in (0, 0, 1)]
    assert ends[0] == ends[1] != ends[2]


@pytest.mark.parametrize(("tol", "success"), [(1e-6, False), (1.0, True)])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_noisy_gradients_succeed_only_within_what_the_noise_shows(tol, success, unit):
    f, random = Quadratic([1.0, 2.0, 5.0]), np.random.default_rng(0)
    result = f.run(
        "auto", 2000, jac=lambda w: unit * (f.gradient(w) + random.normal(size=3)), noisy=True, tol=tol * unit
    )
    assert_allclose(result.x, f.optimum, atol=0.1)
    assert result.success == success


@pytest.mark.parametrize("domain", [None, constraints.Box(-0.2, 0.2), constraints.L1Ball(0.5)])
def test_the_gap_bounds_the_true_error_and_vanishes_with_it(domain):
    f = Logistic(ridge=0.1)
    best = f.run("newton", 30, hess=f.hessian, domain=domain, tol=1e-10, strong_convexity=0.1)
    assert best.gap < 1e-15
    for steps in (0, 1, 3, 8):
        result = f.run("gradient-descent", steps, domain=domain, strong_convexity=0.1)
        assert result.fun - best.fun - 1e-15 <= result.gap < math.inf


def test_the_gap_is_exact_on_a_round_bowl_and_absent_without_an_exact_gradient():
    assert talweg.minimize(square, [3, 4], jac=lambda w: 2 * w, strong_convexity=2, max_iter=0).gap == 25
    assert talweg.minimize(square, [3, 4], strong_convexity=2, max_iter=0).gap == math.inf


@pytest.mark.parametrize(("m", "proved"), [(2, True), (2.1, False)])
def test_a_strong_convexity_that_the_run_contradicts_proves_nothing(m, proved):
    given = {"jac": lambda w: 2 * w, "optimizer": optim.GradientDescent(0.2), "max_iter": 1}
    result = talweg.minimize(square, [3, 4], strong_convexity=m, **given)
    assert result.gap == pytest.approx(result.fun if proved else math.inf)
    assert ("rule out strong_convexity" in result.message) != proved


@pytest.mark.parametrize("bounds", [[(None, 0.5), (0, 2)], scipy.optimize.Bounds([-2, 0], [0.5, 2])])
def test_auto_never_looks_outside_its_bounds(bounds):
    def f(w):
        assert w[0] <= 0.5 and 0 <= w[1] <= 2
        return rosen(w)

    result = talweg.minimize(f, [3, -1], bounds=bounds)
    assert result.success
    assert_allclose(result.x, [0.5, 0.25], atol=1e-6)


@pytest.mark.parametrize("given", [{}, {"jac": rosen_der}, {"jac": rosen_der, "hess": rosen_hess}])
def test_equal_bounds_hold_a_variable(given):
    result = talweg.minimize(rosen, START, bounds=[(2, 2), (None, None)], keep_path=True, **given)
    assert result.success
    assert (result.path[:, 0] == 2).all()
    assert result.x[1] == pytest.approx(4)


@pytest.mark.parametrize("given", [{}, {"jac": lambda w: w}, {"noisy": True}])
def test_a_function_that_is_always_nan_fails_and_says_so(given):
    result = talweg.minimize(lambda w: math.nan, [1.0], **given)
    assert (result.success, result.status, result.x.tolist()) == (False, 3, [1.0])
    assert "NaN" in result.message


@pytest.mark.parametrize(
    "method", ["nesterov", optim.GradientDescent(0.9), optim.HeavyBall(0.4, 0.8), optim.Nesterov(0.1, 0.95)]
)
def test_nan_outside_a_region_shortens_the_step_and_recovers(method):
    seen = []

    def f(w):
        seen.append(w[0])
        return w @ w if w[0] > -0.5 else math.nan

    assert talweg.minimize(f, [30.0], jac=lambda w: 2 * w, optimizer=method).success
    assert min(seen) < -0.5


@pytest.mark.parametrize("method", ["auto", "adam", optim.GradientDescent(0.1)])
def test_a_minimum_beyond_the_defined_region_fails_at_its_edge(method):
    result = talweg.minimize(lambda w: w @ w if w[0] >= 1 else math.nan, [3], jac=lambda w: 2 * w, optimizer=method)
    assert not result.success
    assert "NaN" in result.message
    assert result.x == pytest.approx(1)


def test_an_overflow_error_counts_as_infinity():
    method = optim.GradientDescent(1e6, search=optim.Armijo())
    assert talweg.minimize(lambda w: math.cosh(w[0]), [3.0], optimizer=method).success


def test_ten_times_the_stable_rate_stops_early_and_names_the_safe_one():
    f = Quadratic([1.0, 4.0])
    result = f.run(optim.GradientDescent(5.0), 1000)
    assert (result.success, result.status) == (False, 4)
    assert result.nit < 10
    assert "diverged" in result.message
    assert "rates below 0.5 are stable" in result.message
    assert result.fun <= f.value(f.start)


@pytest.mark.parametrize("bounds", [None, [(None, 5)]])
def test_a_function_without_a_floor_is_reported(bounds):
    result = talweg.minimize(lambda w: w[0], [0.0], jac=lambda w: [1.0], bounds=bounds)
    assert not result.success
    assert "unbounded below" in result.message


@pytest.mark.parametrize("method", ["auto", "gradient-descent"])
def test_a_gradient_of_the_wrong_sign_is_reported_at_once(method):
    result = talweg.minimize(square, [1.0, 2.0], jac=lambda w: -2 * w, optimizer=method)
    assert (result.status, result.nit < 10) == (2, True)
    assert "jac does not match fun" in result.message


@pytest.mark.parametrize("method", ["heavy-ball", "sgd", "hypergradient"])
def test_a_guessed_rate_is_cut_when_the_curvature_grows(method):
    def run(optimizer):  # nearly flat at the start, with a steep wall just past the minimum
        given = {"jac": lambda w: 2 * (w - 1) + 1e3 * np.maximum(w - 0.9, 0), "optimizer": optimizer}
        return talweg.minimize(lambda w: (w - 1) ** 2 + 500 * np.maximum(w - 0.9, 0) ** 2, [-3.0], **given)

    assert not run(optim.GradientDescent(0.5)).success
    assert run(method).success


def test_both_of_scipys_callbacks_and_stop_iteration():
    points, values = [], []

    def stop_at_three(intermediate_result):
        values.append(intermediate_result.fun)
        if len(values) == 3:
            raise StopIteration

    full = talweg.minimize(rosen, START, callback=points.append, max_iter=5, keep_path=True)
    assert_allclose(points, full.path[1:])
    stopped = talweg.minimize(rosen, START, callback=stop_at_three)
    assert (stopped.nit, stopped.status, stopped.success) == (3, 99, False)
    assert_allclose(values, full.fun_path[1:4])


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"x0": [1, math.nan]}, r"x0 holds NaN or infinity at index \[1\]"),
        ({"x0": []}, "x0 is empty"),
        ({"x0": [1j]}, "real numbers"),
        ({"fun": None}, "fun must be a function"),
        ({"fun": lambda w: w}, r"fun must give one real number, not shape \(2,\)"),
        ({"fun": lambda w: None}, "not None"),
        ({"jac": lambda w: [1]}, r"jac must give real numbers of shape \(2,\)"),
        ({"jac": True}, "must return a pair"),
        ({"jac": "4-point"}, "jac must be"),
        ({"hess": np.eye(2)}, "hess must be"),
        ({"hess": lambda w: w}, r"hess must give real numbers of shape \(2, 2\)"),
        ({"optimizer": optim.Adam}, r"write Adam\(\)"),
        ({"optimizer": "newton"}, "newton needs the Hessian"),
        ({"optimizer": "natural-gradient"}, "natural-gradient needs the Fisher matrix"),
        (
            {"optimizer": "newton-rate", "noisy": True},
            "newton-rate would choose its step by comparing values",
        ),
        ({"bounds": [(0, 1)] * 3}, "pair for each of the 2 variables"),
        ({"bounds": [(0, 1), (1, 0)]}, "no number lies between"),
        ({"bounds": [(0, 1)] * 2, "domain": constraints.Simplex()}, "not both"),
        ({"domain": constraints.Box([0, 0, 0], 1)}, "do not fit the shape"),
        ({"domain": (0, 1)}, "talweg.constraints"),
        ({"smoothness": 0}, "smoothness must be"),
        ({"smoothness": 1, "strong_convexity": 2}, "cannot exceed"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 1.5}, "max_iter must be"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_input_is_refused_by_name(given, says):
    with pytest.raises(talweg.InputError, match=says):
        talweg.minimize(**{"fun": square, "x0": [1.0, 2.0]} | given)


def test_scipy_runs_the_same_method_and_honours_its_options():
    def both(x, scale):
        return scale * rosen(x), scale * rosen_der(x)

    given = {"args": (2.0,), "jac": True, "bounds": [(-2, 0.5)] * 2}
    theirs = scipy.optimize.minimize(
        both, START, method=talweg.scipy_method("nesterov"), options={"maxiter": 9}, **given
    )
    assert theirs.nit == 9
    assert_allclose(theirs.x, talweg.minimize(both, START, optimizer="nesterov", max_iter=9, **given).x)
    loose = scipy.optimize.minimize(rosen, START, jac=rosen_der, method=talweg.scipy_method(), tol=1e-2)
    assert 1e-4 < np.linalg.norm(loose.jac) <= 1e-2


def test_scipy_method_takes_disp_and_a_float_for_maxiter(capsys):
    result = scipy.optimize.minimize(rosen, START, method=talweg.scipy_method(), options={"maxiter": 1e1, "disp": True})
    assert (result.nit, capsys.readouterr().out) == (10, result.message + "\n")


def test_scipy_method_refuses_constraints_and_warns_of_unknown_options():
    method = talweg.scipy_method()
    with pytest.raises(talweg.InputError, match="constraints are not supported"):
        scipy.optimize.minimize(square, START, method=method, constraints={"type": "eq", "fun": sum})
    with pytest.warns(scipy.optimize.OptimizeWarning, match="ftol"):
        scipy.optimize.minimize(square, START, method=method, options={"ftol": 1})


def root_errors(slope, steps, start=1.0, **settings):
    """The mean squared error along the path of 2,000 one-dimensional searches, run side by side."""
    random = np.random.default_rng(0)
    result = talweg.find_root(
        lambda x: slope * x + 3 + random.normal(size=x.shape),
        np.full(2000, start),
        level=3,
        max_iter=steps,
        keep_path=True,
        **settings,
    )
    return (result.path**2).mean(axis=1)


def test_robbins_monro_converges_only_under_its_two_conditions():
    assert root_errors(1, 1000, rate=schedules.Power(0.3, 0.7))[-1] < 0.003
    assert root_errors(1, 1000, rate=schedules.Power(0.3, 2))[-1] > 0.3  # Ση is finite: it stops short
    assert root_errors(1, 1000, rate=0.3)[-1] > 0.15  # Ση² is infinite: it never settles


def test_the_variance_falls_as_one_over_k_only_when_c_times_the_slope_exceeds_a_half():
    steep, shallow = (root_errors(slope, 1600, 0.0, rate=schedules.Inverse(1.0)) for slope in (2, 0.2))
    assert_allclose(steep[[100, 400, 1600]] * [100, 400, 1600], 1 / (2 * 2 - 1), rtol=0.1)
    assert shallow[1600] / shallow[100] == pytest.approx(16**-0.4, rel=0.1)


@pytest.mark.parametrize("slope", [0.3, 3])
def test_averaging_reaches_the_best_variance_without_knowing_the_slope(slope):
    error = root_errors(slope, 2000, 0.0, rate=schedules.Power(0.6, 0.55), average=True)[-1]
    assert error * 2000 * slope**2 == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("slope", [1e-3, 1, 1e4])
def test_find_root_needs_no_rate_at_any_slope(slope):
    random = np.random.default_rng(0)
    result = talweg.find_root(lambda x: slope * (x - 50 + random.normal()), 0.0, max_iter=2000)
    assert result.success
    assert result.x == pytest.approx(50, abs=0.1)


def test_find_root_measures_the_slope_again_near_the_root():
    calls = []
    result = talweg.find_root(lambda x: calls.append(x) or x**3, 10.0, level=8, max_iter=1000, keep_path=True)
    assert result.x == pytest.approx(2, abs=1e-4)
    assert (result.nit, result.nfev, result.path.shape) == (1000, len(calls), (1001,))


@pytest.mark.parametrize("start", [0.0, 10.0, 30.0])
@pytest.mark.parametrize(("level", "quantile"), [(0.5, 10), (0.8413, 11)])
def test_find_root_finds_a_quantile_from_yes_or_no_answers(start, level, quantile):
    random = np.random.default_rng(0)
    result = talweg.find_root(lambda x: random.normal(10, 1) < x, start, level=level, max_iter=1000, keep_path=True)
    assert result.x == pytest.approx(quantile, abs=0.5)
    assert abs(result.path[100:] - quantile).max() < 20  # a slope measured at the root must not fling it away


@pytest.mark.parametrize("function", [lambda x: -x, math.tanh, lambda x: math.nan])
def test_find_root_fails_where_there_is_no_root_to_climb_to(function):
    assert not talweg.find_root(function, 1.0, level=2.0, max_iter=300).success


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_find_root_judges_alike_in_any_units(unit):
    assert talweg.find_root(lambda x: unit * (x - 5), 0.0, max_iter=2000).success
    assert not talweg.find_root(lambda x: unit * math.tanh(x), 0.0, level=2 * unit, max_iter=300).success


def test_find_root_does_not_take_a_noisy_asymptote_for_a_root():
    random = np.random.default_rng(0)
    result = talweg.find_root(lambda x: math.tanh(x) + random.normal(), 0.0, level=1.1, max_iter=1000)
    assert not result.success
    assert "there may be no root" in result.message
