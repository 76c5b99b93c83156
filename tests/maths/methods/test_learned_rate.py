import numpy as np
import pytest
from functions import Quadratic, play
from numpy.testing import assert_allclose

import talweg
from talweg import optim


def rates_along(method, gradients):
    gradients = np.array(gradients, dtype=float)
    return -np.diff(play(method, gradients[:, None], [0.0])[:, 0]) / gradients


def test_the_hypergradient_rate_grows_shrinks_and_stays_positive():
    rates = rates_along(optim.Hypergradient(0.1, hyper_rate=0.01, floor=1e-3), [1, 2, 3, -1, 50, 1])
    assert_allclose(rates, [0.1, 0.12, 0.18, 0.15, 1e-3, 0.501])


def test_the_default_hyper_rate_and_floor_do_not_depend_on_units():
    gradients = np.array([1, 2, 2] + [-2, 2] * 40)
    small, large = (rates_along(optim.Hypergradient(0.1 / unit), unit * gradients) * unit for unit in (1, 1e9))
    assert_allclose(small, large, rtol=1e-6)
    assert small[2] > small[0]
    assert small[-1] == pytest.approx(1e-7)


@pytest.mark.parametrize("first", [1e-3, 0.1, 50.0])
def test_the_newton_rate_is_exact_in_one_update_on_a_quadratic(first):
    f = Quadratic([1.0, 3.0, 9.0])
    g = f.gradient(f.start)
    assert_allclose(f.run(optim.NewtonRate(first), 1).x, f.start - g @ g / (g @ f.matrix @ g) * g, rtol=1e-7)


@pytest.mark.parametrize(
    ("fun", "jac"),
    [(np.cos, lambda w: -np.sin(w)), (lambda w: 1e6 + w / 3 + 1e-7 * w * w, lambda w: 1 / 3 + 2e-7 * w)],
    ids=["concave", "lost in rounding"],
)
def test_the_newton_rate_stays_put_without_a_usable_curvature(fun, jac):
    result = talweg.minimize(fun, [0.5], jac=jac, optimizer=optim.NewtonRate(0.5), max_iter=1)
    assert result.x == pytest.approx(0.5 - 0.5 * jac(0.5))


def test_the_newton_rates_floor_is_relative_so_that_raw_units_converge():
    f = Quadratic([1e9, 4e9])  # an absolute floor of 1e-6 would be 2,000 times 2/L
    assert f.errors(f.run("newton-rate", 60))[-1] < 1e-6
    assert "diverged" in f.run(optim.NewtonRate(1e-10, floor=1e-6), 60).message
