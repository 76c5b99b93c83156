import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from reference import LOSSES, PARAMETERS, draw_targets, row_losses
from scipy import stats
from scipy.optimize import minimize_scalar

from talweg import InputError
from talweg.blocks.memory import MemoryRows
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.maths.losses import registry
from talweg.maths.losses.binomial import Binomial
from talweg.maths.losses.deviance import Poisson, exp_remainder
from talweg.maths.losses.negative_binomial import NegativeBinomial
from talweg.maths.losses.registry import classification_loss, regression_loss
from talweg.maths.penalties.options import make_penalty

SCALAR = [name for name in LOSSES if name != "softmax"]


def drawn(name):
    rng = np.random.default_rng(0)
    y = draw_targets(rng, name, rng.standard_normal((40, 2)))
    if name in ("logistic", "softmax", "hinge", "squared_hinge"):
        loss = classification_loss(name.replace("softmax", "logistic"), y.max() + 1)
    else:
        loss = regression_loss(name, **PARAMETERS)
    return loss, y, 2 * rng.standard_normal((40, loss.outputs))


def compiled(loss, y, z):
    """The mean value, the slopes and the curvatures that the kernels find at these scores."""
    rows = MemoryRows(np.zeros((len(y), 1)), y, None, z, 1)
    value = Oracle(Problem(rows, loss, make_penalty(0, 0, np.ones(1)), True)).evaluate(np.zeros((z.shape[1], 2))).value
    return value, rows.whole.workspace.slopes, rows.whole.workspace.curvature


@pytest.mark.parametrize("name", LOSSES)
def test_values_and_slopes_follow_the_definitions(name):
    loss, y, z = drawn(name)
    value, slopes, _ = compiled(loss, y, z)
    np.testing.assert_allclose(loss.value(y[:, None], z)[:, 0], row_losses(name, y, z), rtol=1e-9, atol=1e-14)
    assert value == pytest.approx(row_losses(name, y, z).mean(), rel=1e-13)
    for k, h in enumerate(1e-6 * np.eye(loss.outputs)):
        expected = (row_losses(name, y, z + h) - row_losses(name, y, z - h)) / 2e-6
        np.testing.assert_allclose(slopes[:, k], expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("width", [0.0, 0.3])
@pytest.mark.parametrize("name", SCALAR)
def test_derivatives_agree_also_when_smoothed(name, width):
    exact, y, z = drawn(name)
    loss, column = exact.smoothed(width), y[:, None]
    _, slopes, curvatures = compiled(loss, y, z)
    for function, derivative in ((loss.value, slopes), (loss.slope, curvatures)):
        expected = (function(column, z + 1e-6) - function(column, z - 1e-6)) / 2e-6
        np.testing.assert_allclose(derivative, expected, rtol=1e-6, atol=1e-8)
    assert (loss.value(column, z) >= exact.value(column, z)).all()


@pytest.mark.parametrize("name", SCALAR)
def test_the_conjugate_is_the_supremum(name):
    loss, y, z = drawn(name)
    y, theta = y[:8], 0.9 * loss.slope(y[:8], z[:8, 0])
    for i, conjugate in enumerate(loss.conjugate(y, theta)):

        def negated(u, i=i):
            return row_losses(name, y[i : i + 1], np.array([[u]]))[0] - theta[i] * u

        found = minimize_scalar(negated, bounds=(-40, 40), options={"xatol": 1e-12})
        assert conjugate == pytest.approx(-found.fun, abs=1e-7)


@pytest.mark.parametrize(
    "name", ["logistic", "softmax", "hinge", "squared_hinge", "huber", "quantile", "negative_binomial", "binomial"]
)
def test_extreme_scores_stay_finite(name):
    loss, y, z = drawn(name)
    value, slopes, _ = compiled(loss, y, z * 1e4)
    assert value == pytest.approx(row_losses(name, y, z * 1e4).mean(), rel=1e-12)
    assert np.isfinite(slopes).all()


def test_the_tests_walk_the_whole_registry():
    assert set(SCALAR) == set(registry.LOSSES)


@pytest.mark.parametrize("name", registry.LOSSES)
def test_a_registered_loss_states_true_facts(name):
    loss, y, z = drawn(name)
    y, entry = y[:, None], registry.LOSSES[name]
    assert (loss.name, list(loss.parameters)) == (name, [entry.option] if entry.option else [])
    assert registry.make_loss(name, **loss.parameters) == loss
    assert not entry.option or f"{getattr(type(loss), entry.option):g})" in entry.help
    assert (loss.value(y, z) >= loss.floor).all()
    assert (loss.curvature(y, z) <= loss.most_curvature).all()
    assert loss.constant_curvature == (loss.smooth and np.ptp(loss.curvature(y, z)) == 0)
    if loss.scale_equivariant:
        assert np.ptp(loss.rescaled(10).value(10 * y + 3, 10 * z + 3) / loss.value(y, z)) < 1e-9
    if loss.likelihood_family:
        assert loss.likelihood_family.canonical == np.allclose(loss.curvature(y, z), loss.curvature(y[::-1], z))
        np.testing.assert_allclose(
            loss.mean(z) - y, loss.slope(y, z) * variance(loss, z) / mean_slope(loss, z), atol=1e-9
        )
    if loss.link == "log":
        ratios = loss.value(10 * y, z + np.log(10)) / loss.value(y, z)
        assert (
            np.ptp(ratios) > 0.1
            if loss.variance_power is None
            else np.allclose(ratios, 10 ** (2 - loss.variance_power))
        )


def variance(loss, z):
    mean = loss.mean(z)
    if loss.name == "negative_binomial":
        return mean + mean**2 / loss.theta
    return {"identity": 1.0, "logit": mean * (1 - mean), "log": mean ** (loss.variance_power or 0)}[loss.link]


def mean_slope(loss, z):
    mean = loss.mean(z)
    return {"identity": 1.0, "logit": mean * (1 - mean), "log": mean}[loss.link]


@pytest.mark.parametrize("theta", [0.01, 1.0, 50.0])
def test_the_negative_binomial_loss_is_its_log_likelihood_ratio(theta):
    y, mean = np.array([0.0, 1, 3, 40, 900]), np.array([0.3, 7, 3, 0.01, 1000])
    saturated, fitted = (stats.nbinom.logpmf(y, theta, theta / (theta + each)) for each in (y, mean))
    np.testing.assert_allclose(
        NegativeBinomial(theta).value(y, np.log(mean)), saturated - fitted, rtol=1e-9, atol=1e-12
    )


@pytest.mark.parametrize("theta", [1e-6, 1.0, 1e12])
@pytest.mark.parametrize("y", [1.0, 1e9])
@pytest.mark.parametrize("distance", [-700.0, -3.0, -1e-4, 1e-3, 2.0, 600.0])
def test_the_negative_binomial_loss_keeps_its_digits(theta, y, distance):
    z = np.log(y) + distance
    with localcontext(prec=80):
        count, shape, mean = Decimal(y), Decimal(theta), Decimal(z).exp()
        exact = count * (count / mean).ln() - (count + shape) * ((count + shape) / (mean + shape)).ln()
    assert NegativeBinomial(theta).value(np.array(y), np.array(z)) == pytest.approx(float(exact), rel=1e-9)


@pytest.mark.parametrize("y", [1e-30, 1e-9, 0.3, 1 - 2.0**-30])
@pytest.mark.parametrize("distance", [-700.0, -3.0, -1e-4, 1e-3, 2.0, 600.0])
def test_the_binomial_loss_keeps_its_digits(y, distance):
    z = np.log(y / (1 - y)) + distance
    with localcontext(prec=80):
        share, odds = Decimal(y), Decimal(z).exp()
        exact = share * (share * (1 + 1 / odds)).ln() + (1 - share) * ((1 - share) * (1 + odds)).ln()
    assert Binomial().value(np.array(y), np.array(z)) == pytest.approx(float(exact), rel=1e-9, abs=0)


def test_the_negative_binomial_loss_tends_to_poisson():
    _, y, z = drawn("poisson")
    for formula in "value", "slope", "curvature", "conjugate":
        found, expected = (getattr(loss, formula)(y, abs(z[:, 0])) for loss in (NegativeBinomial(1e13), Poisson()))
        np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("theta", [0, -1.0, np.inf, np.nan, "2"])
def test_theta_must_be_positive(theta):
    with pytest.raises(InputError, match="theta must be a positive"):
        NegativeBinomial(theta)


def test_the_remainder_of_the_exponential_keeps_its_digits_on_both_sides_of_its_series():
    t = np.concatenate([-np.geomspace(1e-6, 3, 300), np.geomspace(1e-6, 3, 300)])
    exact = [float(sum(Fraction(each) ** k / math.factorial(k) for k in range(2, 40))) for each in t]
    np.testing.assert_allclose(exp_remainder(t, np.exp(t)), exact, rtol=4e-15)
