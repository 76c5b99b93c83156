"""The default method of `minimize`: it reaches the minimum, or says why not."""

import math

import numpy as np
import pytest
import scipy.optimize
from functions import Logistic, Quadratic
from numpy.testing import assert_allclose
from scipy.optimize import Bounds, rosen, rosen_der

import talweg
from talweg import constraints

START = np.array([-1.2, 1.0])


@pytest.mark.parametrize(
    ("given", "method"),
    [
        ({}, "lbfgs"),
        ({"bounds": [(0, 1)] * 2}, "lbfgs"),
        ({"domain": constraints.Box(0, 1)}, "lbfgs"),
        ({"strong_convexity": 2}, "lbfgs"),
        ({"optimizer": "lbfgs", "smoothness": 2, "keep_path": True, "hess": lambda w: 1 / 0}, "lbfgs"),
        ({"smoothness": 2}, "nesterov"),
        ({"domain": constraints.Simplex()}, "nesterov"),
        ({"noisy": True}, "averaged-sgd"),
    ],
)
def test_which_method_runs(given, method):
    assert talweg.minimize(lambda w: w @ w, START, jac=lambda w: 2 * w, max_iter=3, **given).method == method


@pytest.mark.parametrize(("given", "says"), [({"noisy": True}, "noisy"), ({"domain": constraints.Simplex()}, "domain")])
def test_lbfgs_refuses_what_it_cannot_do(given, says):
    with pytest.raises(talweg.InputError, match=says):
        talweg.minimize(rosen, START, optimizer="lbfgs", **given)


def test_scipy_can_name_it():
    result = scipy.optimize.minimize(rosen, START, jac=rosen_der, method=talweg.scipy_method("lbfgs"))
    assert (result.success, result.method) == (True, "lbfgs")


def test_the_result_says_whether_it_is_proved():
    f = Logistic(ridge=0.1)
    proved, local = f.run("auto", 100, strong_convexity=0.1, tol=1e-6), f.run("auto", 100, tol=1e-6)
    assert proved.fun - f.value(f.optimum) - 1e-16 <= proved.gap < 1e-11 and "not a proof" not in proved.message
    assert local.success and local.gap == math.inf and "not a proof" in local.message
    assert len(local.path) == local.nit + 1 and (np.diff(local.fun_path) <= 1e-12).all()


@pytest.mark.parametrize("seed", range(3))
def test_it_needs_fewer_calls_than_lbfgsb_on_an_ill_conditioned_quadratic(seed):
    f = Quadratic(np.geomspace(1, 1e6, 12), seed)

    def calls(minimize, **options):
        seen = []
        minimize(lambda w: seen.append(f.value(w)) or (seen[-1], f.gradient(w)), f.start, jac=True, **options)
        return np.argmax(np.append(seen, 0) <= 1e-10 * seen[0])

    assert 2 * calls(talweg.minimize) < calls(scipy.optimize.minimize, method="L-BFGS-B", tol=0)


@pytest.mark.parametrize(("spread", "coupling", "ratio"), [(1, 1000, 0.8), (1e4, 1, 4)], ids=["grid", "scales"])
def test_a_diagonal_is_learned_only_where_it_helps(spread, coupling, ratio):
    target, start = np.random.default_rng(0).normal(size=(2, 1000))

    def calls(minimize, **options):
        seen = []

        def both(w):
            g = np.geomspace(1, spread, w.size) * (w - target) - coupling * np.diff(np.pad(w - target, 1), 2)
            seen.append(g @ (w - target) / 2)
            return seen[-1], g

        minimize(both, start, jac=True, **options)
        return np.argmax(np.append(seen, 0) <= 1e-6 * seen[0])

    assert ratio * calls(talweg.minimize) < calls(scipy.optimize.minimize, method="L-BFGS-B", tol=1e-12)


@pytest.mark.parametrize("size", [3, 25, 60, 400])
def test_bounded_least_squares_agrees_with_an_active_set_solver(size):
    random = np.random.default_rng(size)
    A, y = random.normal(size=(2 * size, size)), 3 * random.normal(size=2 * size)
    low, high = np.where(random.random(size) < 0.7, -0.05, -np.inf), random.choice([0.0, 0.1, np.inf], size)

    def both(w):
        assert ((low <= w) & (w <= high)).all()
        return np.sum((A @ w - y) ** 2), 2 * (A @ w - y) @ A

    result = talweg.minimize(both, np.zeros(size), jac=True, bounds=Bounds(low, high))
    assert result.success
    assert_allclose(result.x, scipy.optimize.lsq_linear(A, y, (low, high), tol=1e-14).x, atol=1e-6)


@pytest.mark.parametrize("size", [2, 40])
@pytest.mark.parametrize(
    ("unit", "constant"), [(1e-30, 0), (1e30, 0), (1e-150, 0), (1e140, 0), (1, 1e12), (1e-30, 1e12)]
)
def test_rosenbrock_in_any_unit_and_above_any_constant(unit, constant, size):
    start = np.resize([0.5, 0.0], size)
    result = talweg.minimize(lambda w: unit * (constant + rosen(w)), start, jac=lambda w: unit * rosen_der(w))
    assert result.success, result.message
    assert_allclose(result.x, 1, atol=1e-4)


#: Models in the manner of NIST's nonlinear regressions, each with its inputs, its true parameters and a poor start.
CURVES = {
    "saturation": (lambda b, t: b[0] * (1 - np.exp(-b[1] * t)), (70, 800), [240, 5.5e-4], [500, 1e-4]),
    "plateau": (lambda b, t: b[0] * (1 - np.exp(-b[1] * t)), (1, 10), [210, 0.55], [1, 1]),
    "thermistor": (lambda b, t: b[0] * np.exp(b[1] / (t + b[2])), (50, 125), [5.6e-3, 6200, 345], [0.02, 4000, 250]),
    "decay": (lambda b, t: b[0] * np.exp(-t / b[1]) + b[2], (0, 2e-8), [4e9, 3e-9, 2e7], [1e9, 1e-8, 0]),
    "peak": (
        lambda b, t: b[0] * np.exp(-(((t - b[1]) / b[2]) ** 2)),
        (4e14, 5e14),
        [3e-12, 4.5e14, 1e13],
        [1e-12, 4.4e14, 2e13],
    ),
    "rational": (
        lambda b, t: (b[0] + b[1] * t + b[2] * t**2) / (1 + b[3] * t + b[4] * t**2),
        (10, 370),
        [1.7, -0.14, 2.6e-3, -1.7e-3, 2.2e-5],
        [2, -0.1, 3e-3, -1e-3, 1e-5],
    ),
    "polynomial": (lambda b, t: np.polyval(b, t), (0, 3e3), [2e-10, -1e-6, 1e-3, 5], [0, 0, 0, 0]),
}  # fmt: skip


@pytest.mark.parametrize("given", ["exact", "differences", "differences within bounds"])
@pytest.mark.parametrize("name", CURVES)
def test_curve_fits_agree_with_levenberg_marquardt(name, given):
    model, ends, truth, start = CURVES[name]
    t, truth = np.linspace(*ends, 30), np.array(truth)
    y = model(truth, t) * (1 + 0.003 * np.random.default_rng(0).normal(size=30))
    settings = {"x0": np.ones(len(truth)), "jac": "cs", "method": "lm", "xtol": 1e-15, "ftol": 1e-15}
    best = truth * scipy.optimize.least_squares(lambda u: (model(u * truth, t) - y) / y.max(), **settings).x
    low, high = np.where(truth > 0, 0, -np.inf), np.where(truth > 0, np.inf, 0)

    def squares(b):
        assert "bounds" not in given or ((low <= b) & (b <= high)).all()
        return np.sum((model(b, t) - y) ** 2)

    options = {"jac": "cs"} if given == "exact" else {"bounds": Bounds(low, high)} if "bounds" in given else {}
    result = talweg.minimize(squares, start, **options)
    assert result.success, result.message
    assert result.fun == pytest.approx(squares(best), rel=1e-6)
    assert_allclose(result.x, best, rtol=1e-3)


@pytest.mark.parametrize("lifetime", [3e-11, 3.5e-11, 5e-11, 8.33601132e-09])
def test_the_edge_of_a_plateau_is_no_minimum(lifetime):
    model, ends, truth, _ = CURVES["decay"]
    t = np.linspace(*ends, 30)
    start = [6.33348207e9, lifetime, 1.50267974e7]
    result = talweg.minimize(lambda b: np.sum((model(b, t) - model(truth, t)) ** 2), start)
    assert not result.success or result.x == pytest.approx(truth, rel=1e-3)


@pytest.mark.parametrize("scale", [9_000, 12_000, 15_000, 18_000])
def test_a_parameter_that_has_shrunk_by_many_orders_still_counts(scale):
    model, ends, truth, _ = CURVES["thermistor"]
    t = np.linspace(*ends, 30)
    y = model(truth, t) * (1 + 0.003 * np.random.default_rng(0).normal(size=30))

    def squares(b):
        return np.sum((model(b, t) - y) ** 2)

    result = talweg.minimize(squares, [5e-3, scale, 300], max_iter=60)
    assert not result.success or result.fun <= squares(truth)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_each_parameter_may_have_its_own_unit_even_from_zero(seed, exact):
    f, random = Logistic(ridge=0.01, seed=seed), np.random.default_rng(seed)
    unit, value_unit = 10 ** random.uniform(-12, 12, 5), 10 ** random.uniform(-30, 30)
    jac = (lambda x: value_unit * f.gradient(x / unit) / unit) if exact else None
    result = talweg.minimize(lambda x: value_unit * f.value(x / unit), f.start, jac=jac)
    assert result.success, result.message
    assert_allclose(result.x / unit, f.optimum, atol=1e-4)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("outside", [math.nan, math.inf, -math.inf])
def test_a_barrier_is_never_crossed(outside, exact):
    costs, crossings = np.array([1e-3, 1.0, 1e4]), []

    def f(w):
        return costs @ w - np.log(w).sum() if (w > 0).all() else crossings.append(w) or outside

    result = talweg.minimize(f, [1.0, 30.0, 5.0], jac=(lambda w: costs - 1 / w) if exact else None)
    assert result.success and crossings
    assert_allclose(result.x, 1 / costs, rtol=1e-5)


@pytest.mark.parametrize("size", [1, 3, 50])
def test_an_edge_short_of_the_minimum_is_no_success_in_tiny_units(size):
    result = talweg.minimize(
        lambda w: 1e-30 * (w @ w if w[0] >= 1 else math.nan), [3.0] * size, jac=lambda w: 2e-30 * w
    )
    assert not result.success and "NaN" in result.message


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize(
    "f",
    [
        lambda w: w[0] + (w[1] - 1) ** 2,
        lambda w: w[1] ** 2 - w[0] ** 2,
        lambda w: w[0] ** 3 + w[1] ** 2,
        lambda w: w[1] ** 2 - np.exp(w[0]),
        lambda w: w[1] ** 2 - np.log(w[0]),
        lambda w: (w[0] - w[1]) ** 2 - 1e-3 * (w[0] + w[1]),
    ],
)
def test_a_function_without_a_floor_is_no_success(f, unit, exact):
    result = talweg.minimize(lambda w: unit * f(w), [1.0, 2.0], jac="cs" if exact else None, max_iter=150)
    assert not result.success, result


@pytest.mark.parametrize("jac", [None, "cs"])
@pytest.mark.parametrize("seed", range(6))
def test_a_level_valley_is_told_from_one_that_slopes(seed, jac):
    random = np.random.default_rng(seed)
    unit, start = 10 ** random.uniform(-30, 30), random.normal(size=2)
    for slope in (0, 1e-3):
        result = talweg.minimize(
            lambda w, s=slope: unit * ((w[0] - w[1] - 1) ** 2 - s * w.sum()), start, jac=jac, max_iter=60
        )
        assert result.success == (slope == 0), result


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("start", [[0.0, 0.0], [0.0, 1.0]])
def test_a_saddle_is_left(start, exact):
    result = talweg.minimize(lambda w: (w[0] ** 2 - 1) ** 2 + w[1] ** 2, start, jac="cs" if exact else None)
    assert result.success
    assert_allclose(np.abs(result.x), [1, 0], atol=1e-5)


@pytest.mark.parametrize("size", [2, 60])
@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize(
    "wrong",
    [lambda w: 2 * (w - 2), lambda w: 2 * (3 - w), lambda w: 2 * (w - 3) * (np.arange(w.size) > 0), np.zeros_like],
)
@pytest.mark.parametrize("bounds", [None, [(0, None)]])
def test_a_wrong_gradient_is_reported(wrong, unit, size, bounds):
    result = talweg.minimize(
        lambda w: unit * np.sum((w - 3) ** 2), np.zeros(size), jac=lambda w: unit * wrong(w), bounds=bounds
    )
    assert not result.success and "jac does not match fun" in result.message


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    "f",
    [
        lambda w: np.sum((w - 1) ** 4),
        lambda w: (w[0] + 10 * w[1]) ** 2 + (w[1] - 2 * w[2]) ** 4 + (w[0] - w[2]) ** 4,
        lambda w: (w[0] * w[1] - 2) ** 2 + (w[2] + w[0] - 1) ** 2,
        lambda w: (w.sum() - 1) ** 2,
    ],
)
@pytest.mark.parametrize("floor", [0.0, 5.0])
def test_a_singular_minimum_is_a_success(f, floor, exact):
    result = talweg.minimize(lambda w: floor + f(w), [3.0, -1.0, 0.5], jac="cs" if exact else None)
    assert result.success and f(result.x) < 1e-12, result


def test_values_and_gradients_in_float32_reach_what_they_can():
    f = Logistic(ridge=0.1)

    def both(w):
        w = w.astype(np.float32).astype(float)
        return np.float32(f.value(w)), f.gradient(w).astype(np.float32)

    result = talweg.minimize(both, f.start.astype(np.float32), jac=True)
    assert result.success and result.nfev < 100
    assert_allclose(result.x, f.optimum, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_kinks_are_approached_and_never_taken_for_a_minimum_elsewhere(seed):
    random = np.random.default_rng(seed)
    A, y = random.normal(size=(30, 4)), random.normal(size=30)
    least = -scipy.optimize.linprog(-y, A_eq=A.T, b_eq=np.zeros(4), bounds=(-1, 1)).fun
    result = talweg.minimize(lambda w: np.abs(A @ w - y).sum(), np.zeros(4), jac=lambda w: np.sign(A @ w - y) @ A)
    assert result.fun == pytest.approx(least, rel=1e-9 if result.success else 1e-5)
    assert result.success or "kink" in result.message


def test_points_of_any_shape_keep_it():
    target = np.arange(6.0).reshape(2, 3)
    result = talweg.minimize(
        lambda w: np.sum(np.cosh(w - target)), np.zeros((2, 3)), domain=constraints.Box(0, [[1], [4]]), keep_path=True
    )
    assert result.success and result.path.shape[1:] == result.jac.shape == (2, 3)
    assert_allclose(result.x, np.minimum(target, [[1], [4]]), atol=1e-6)


@pytest.mark.parametrize("constant", [1e6, 1e10, 1e14, 1e18])
@pytest.mark.parametrize("start", [-1.3, 2.1])
def test_differences_under_a_huge_constant_find_the_minimum_or_ask_for_the_gradient(start, constant):
    def f(w):
        return np.exp(w[0]) - 2 * w[0]

    result = talweg.minimize(lambda w: constant + f(w), [start])
    assert f(result.x) - f([np.log(2)]) <= 16 * math.ulp(constant) if result.success else "jac" in result.message
    assert result.success or constant > 1e6


@pytest.mark.parametrize("size", [3, 300])
def test_a_start_at_a_summit_is_left(size):
    result = talweg.minimize(lambda w: np.sum((w**2 - 1) ** 2), np.zeros(size), jac=lambda w: 4 * w * (w**2 - 1))
    assert result.success
    assert_allclose(np.abs(result.x), 1, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_value_that_cancels_to_zero_is_a_success(seed):
    target = np.random.default_rng(seed).normal(size=4) * [1, 1, 0.1, 0.01]
    result = talweg.minimize(lambda w: 1e20 * np.sum(np.sqrt(1 + np.cumsum(w - target) ** 2) - 1), [3.0, -2, 1, 4])
    assert result.success
    assert_allclose(result.x, target, atol=1e-6)


@pytest.mark.parametrize(("centre", "width"), [(1.7e9, 10.0), (1.7e12, 1000.0)])
@pytest.mark.parametrize("offset", [-2, 1])
def test_differences_do_not_step_over_a_peak_at_a_unix_time(centre, width, offset):
    time = centre + width * np.linspace(-4, 4, 41)

    def peak(p):
        return p[0] * np.exp(-(((time - p[1]) / p[2]) ** 2) / 2)

    counts, start = peak([3, centre, width]), [1, centre + offset * width, 2 * width]
    result = talweg.minimize(lambda p: np.sum((peak(p) - counts) ** 2), start)
    assert_allclose(peak(result.x), counts, atol=1e-4)


def test_a_curve_fit_leaves_a_saddle_at_zero():
    time = np.linspace(0, 10, 41)
    result = talweg.minimize(lambda p: np.sum((p[0] * np.sin(p[1] * time) - np.sin(0.2 * time)) ** 2), [0, 0])
    assert result.success
    assert_allclose(np.abs(result.x), [1, 0.2], atol=1e-5)


@pytest.mark.parametrize("size", [2, 16])
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_factorisation_leaves_a_saddle_at_zero(size, exact, sign):
    matrix = sign * np.outer(*np.random.default_rng(0).normal(size=(2, size)))

    def gradient(w):
        error = np.outer(*w) - matrix
        return 2 * np.array([error @ w[1], w[0] @ error])

    result = talweg.minimize(
        lambda w: np.sum((np.outer(*w) - matrix) ** 2), np.zeros((2, size)), jac=exact and gradient
    )
    assert_allclose(np.outer(*result.x), matrix, atol=1e-4)


@pytest.mark.parametrize(("optimizer", "jac"), [("auto", None), ("auto", np.reciprocal), ("nesterov", np.reciprocal)])
def test_an_endless_fall_to_a_bound_is_no_success(optimizer, jac):
    result = talweg.minimize(lambda w: np.log(w[0]), [1.0], jac=jac, bounds=[(0, None)], optimizer=optimizer)
    assert result.status == 4
    assert "unbounded" in result.message


@pytest.mark.parametrize("optimizer", ["auto", "nesterov"])
def test_a_function_that_returns_its_gradient_is_probed_at_a_bound_too(optimizer):
    def both(w):
        return np.log(w[0]), 1 / w

    assert talweg.minimize(both, [1.0], jac=True, bounds=[(0, None)], optimizer=optimizer).status == 4


@pytest.mark.parametrize("given", [{"bounds": [(0, 1.7e9 + 10)]}, {"optimizer": "nesterov"}])
def test_a_start_on_the_flank_of_a_narrow_dip_is_no_minimum(given):
    result = talweg.minimize(lambda w: -np.exp(-(((w[0] - 1.7e9) / 10) ** 2)), [1.7e9 + 10], **given)
    assert abs(result.x[0] - 1.7e9) < 1e-3 if "bounds" in given else not result.success


@pytest.mark.parametrize("optimizer", ["auto", "nesterov"])
def test_a_start_within_one_width_of_the_minimum_is_no_dip(optimizer):
    assert talweg.minimize(lambda w: np.sum((w - 3) ** 2), [3 + 1e-9, 3 - 7e-10], optimizer=optimizer).success
