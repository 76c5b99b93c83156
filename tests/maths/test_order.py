import numpy as np
import pytest
from functions import Quadratic

import talweg
from talweg import optim, theory


def test_gradient_descent_is_linear_with_its_factor_even_after_it_reaches_rounding():
    f = Quadratic([1.0, 3.0, 9.0])
    found = theory.convergence_order(f.errors(f.run("gradient-descent", 400, **f.constants)))
    assert (found.kind, found.factor) == ("linear", pytest.approx(0.8, abs=1e-3))


@pytest.mark.parametrize("steps", range(100, 112))
def test_an_oscillating_run_is_linear_wherever_it_stops(steps):
    f = Quadratic([1.0])
    found = theory.convergence_order(f.errors(f.run(optim.HeavyBall(0.1, 0.81), steps)))
    assert (found.kind, found.factor) == ("linear", pytest.approx(0.9, abs=0.01))


def test_gradient_descent_on_a_flat_minimum_is_sublinear():
    result = talweg.minimize(
        lambda w: w**4,
        [1.0],
        jac=lambda w: 4 * w**3,
        optimizer=optim.GradientDescent(0.05),
        max_iter=500,
        keep_path=True,
    )
    found = theory.convergence_order(result.fun_path)
    assert (found.kind, found.power) == ("sublinear", pytest.approx(2, abs=0.1))


@pytest.mark.parametrize(("order", "kind"), [(2, "quadratic"), (1.618, "superlinear")])
def test_higher_orders(order, kind):
    found = theory.convergence_order(0.7 ** (order ** np.arange(8.0)))
    assert (found.kind, found.order) == (kind, pytest.approx(order))


@pytest.mark.parametrize("errors", [np.ones(20), 1.1 ** np.arange(20), [1, 2, 3] * 8])
def test_no_convergence(errors):
    assert theory.convergence_order(errors).kind == "none"


def test_too_few_errors_are_refused():
    with pytest.raises(talweg.InputError, match="takes 4 errors"):
        theory.convergence_order([1, 0.1, 0, 0, 0])
