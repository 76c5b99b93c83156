import numpy as np
import pytest
from functions import Logistic, Quadratic
from numpy.testing import assert_allclose

import talweg
from talweg import optim

EXACT = [optim.GoldenSection(), optim.Bisection()]


@pytest.mark.parametrize("search", EXACT, ids=str)
@pytest.mark.parametrize("guess", [None, 1e-30, 1e-3, 1e9])
def test_exact_searches_find_the_minimum_along_the_gradient(search, guess):
    f = Quadratic([1.0, 7.0, 20.0])
    g = f.gradient(f.start)
    reached = f.run(optim.GradientDescent(guess, search=search), 1).x
    assert_allclose((f.start - reached) / g, g @ g / (g @ f.matrix @ g), rtol=1e-6)


def test_golden_section_needs_no_gradient_along_the_line():
    assert Quadratic([1.0, 7.0]).run(optim.GradientDescent(1.0, search=optim.GoldenSection()), 3).njev == 4


@pytest.mark.parametrize(("decrease", "shrink"), [(0.5, 0.5), (1e-4, 0.5), (0.8, 0.9)])
def test_armijo_takes_the_first_step_that_falls_far_enough(decrease, shrink):
    f = Logistic()
    g = f.gradient(f.start)
    trials = 40.0 * shrink ** np.arange(100)
    first = next(t for t in trials if f.value(-t * g) <= f.value(f.start) - decrease * t * g @ g)
    assert_allclose(f.run(optim.GradientDescent(40.0, search=optim.Armijo(decrease, shrink)), 1).x, -first * g)


@pytest.mark.parametrize("method", ["gradient-descent", "nesterov", "auto"])
def test_armijo_goes_on_after_the_values_are_lost_in_rounding(method):
    f = Quadratic([1.0, 3.0, 10.0])
    assert talweg.minimize(lambda w: f.value(w) + 1e6, f.start, jac=f.gradient, optimizer=method, tol=1e-11).success


@pytest.mark.parametrize("search", [*EXACT, optim.Armijo()], ids=str)
def test_searches_step_back_from_nan(search):
    method = optim.GradientDescent(1e3, search=search)
    result = talweg.minimize(lambda w: w - np.log(w), [5.0], jac=lambda w: 1 - 1 / w, optimizer=method)
    assert result.success


@pytest.mark.parametrize("search", EXACT, ids=str)
def test_exact_searches_refuse_a_bent_line(search):
    with pytest.raises(talweg.InputError, match=f"{type(search).__name__} searches a straight line"):
        Logistic().run(optim.GradientDescent(search=search), 1, bounds=[(0, 1)] * 5)
