"""Success means a minimum, whatever the units of the objective and of each parameter."""

import numpy as np
import pytest
from functions import Logistic, Quadratic
from numpy.testing import assert_allclose

import talweg
from talweg import constraints
from talweg.maths.methods.named import METHODS

GENERAL = ["auto", *(name for name, method in METHODS.items() if method.needs != "rows")]
UNITS = [(1e-34, 1e-17), (1e-17, 1.0), (1.0, 1.0), (1e17, 1.0), (1.0, 1e-12), (1.0, 1e12), (1e20, 1e9)]


def in_units(f, value_unit, unit, optimizer="auto", exact=True, **options):
    """The result, and its greatest error in the function's own units."""
    unit = np.broadcast_to(unit, f.start.shape)
    if exact:
        options["jac"] = lambda x: value_unit * f.gradient(x / unit) / unit
    if optimizer in ("newton", "natural-gradient"):
        options["hess"] = lambda x: value_unit * f.hessian(x / unit) / np.outer(unit, unit)
    result = talweg.minimize(lambda x: value_unit * f.value(x / unit), f.start * unit, optimizer=optimizer, **options)
    return result, np.abs(result.x / unit - f.optimum).max()


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("scale", [1e-17, 1.0, 1e17])
def test_a_line_is_fitted_at_any_scale(scale, exact):
    A = np.column_stack([np.arange(10.0), np.ones(10)])
    y = scale * (A @ [2, 1] + np.random.default_rng(0).normal(size=10) / 10)
    jac = (lambda p: 2 * A.T @ (A @ p - y)) if exact else None
    result = talweg.minimize(lambda p: np.sum((A @ p - y) ** 2), [0, 0], jac=jac)
    assert result.success
    assert_allclose(result.x, np.linalg.lstsq(A, y)[0], rtol=1e-4)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("optimizer", ["auto", "newton"])
@pytest.mark.parametrize("units", UNITS)
def test_the_methods_that_search_succeed_in_all_units(units, optimizer, exact):
    for f in (Quadratic([1.0, 3.0, 20.0]), Logistic(ridge=0.1)):
        result, error = in_units(f, *units, optimizer, exact)
        assert result.success and error < 1e-4, result.message


@pytest.mark.parametrize("optimizer", GENERAL)
def test_no_method_succeeds_away_from_the_minimum_or_fails_at_it(optimizer):
    random = np.random.default_rng(0)
    for trial in range(12):
        f = Quadratic([1.0, 2.0, 5.0], seed=trial)
        unit = 10 ** random.uniform(-12, 12, 3 if trial % 2 else 1)
        options = {"exact": trial % 3 > 0, "max_iter": int(random.choice([0, 3, 150]))}
        result, error = in_units(f, 10 ** random.uniform(-30, 30), unit, optimizer, **options)
        assert error < 1e-3 if result.success else error > 1e-9, (trial, error, result.message)


@pytest.mark.parametrize("value_unit", [1e-20, 1.0, 1e20])
def test_the_floor_of_a_narrow_valley_is_no_minimum(value_unit):
    f = Quadratic([1e-9, 1.0])
    result, error = in_units(f, value_unit * 1e6, 1.0, "gradient-descent", max_iter=200)
    assert error > 0.01 and not result.success


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("value_unit", [1e-20, 1.0, 1e20])
def test_a_start_at_the_minimum_and_an_idle_parameter_are_successes(value_unit, exact):
    f = Logistic(ridge=0.1)
    f.start = f.optimum
    assert in_units(f, value_unit, 1.0, exact=exact)[0].success
    jac = (lambda x: value_unit * np.array([2 * (x[0] - 1), 2 * x[1], 0])) if exact else None
    assert talweg.minimize(lambda x: value_unit * (3 + (x[0] - 1) ** 2 + x[1] ** 2), np.zeros(3), jac=jac).success


@pytest.mark.parametrize("value_unit", [1e-20, 1.0, 1e20])
@pytest.mark.parametrize("domain", [constraints.Box(0, 0.4), constraints.Simplex(), constraints.L2Ball(0.5)])
def test_a_constrained_minimum_is_found_in_all_units(domain, value_unit):
    target = np.array([1.0, 0.3, -1.0])
    given = {"jac": lambda x: 2 * value_unit * (x - target), "domain": domain}
    runs = [
        talweg.minimize(lambda x: value_unit * np.sum((x - target) ** 2), [0.1, 0.1, 0.3], max_iter=steps, **given)
        for steps in (0, 500)
    ]
    assert [run.success for run in runs] == [False, True]
    assert_allclose(runs[1].x, domain.project(target), atol=1e-5)


@pytest.mark.parametrize(("steps", "success"), [(0, False), (1000, True)])
def test_a_tiny_noisy_gradient_must_vanish_too(steps, success):
    f, random = Quadratic([1.0, 2.0, 5.0]), np.random.default_rng(0)
    assert (
        f.run(
            "auto", steps, jac=lambda w: 1e-17 * (f.gradient(w) + random.normal(size=3)), noisy=True, tol=1e-6
        ).success
        == success
    )


@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize(("value_unit", "unit"), UNITS)
def test_find_root_judges_alike_in_all_units(value_unit, unit, noise):
    random = np.random.default_rng(0)

    def run(level, steps):
        def measured(x):
            return value_unit * (np.arcsinh(x / unit - 2) + noise * random.normal())

        return talweg.find_root(measured, 0.0, level * value_unit, max_iter=steps)

    found = run(0.0, 1000)
    assert found.success and found.x / unit == pytest.approx(2, abs=0.1)
    assert not run(0.0, 0).success


def test_find_root_does_not_let_one_equation_hide_another():
    assert not talweg.find_root(lambda x: (x - 5) * [1, 1e-15], [0.0, 0.0], max_iter=1000).success


@pytest.mark.parametrize("jac", [None, lambda x: -np.exp(-x)])
def test_a_value_that_has_all_but_vanished_is_a_success(jac):
    result = talweg.minimize(lambda x: np.exp(-x[0]), [0.0], jac=jac)
    assert result.success and result.fun < 1e-30
