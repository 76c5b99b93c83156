import numpy as np
import pytest
from reference import DELTA, LOSSES, POWER, QUANTILE, draw_targets, row_losses
from scipy.optimize import minimize_scalar

from talweg.blocks.rows import MemoryRows
from talweg.glm.problem import Problem
from talweg.maths.losses.registry import classification_loss, regression_loss
from talweg.maths.penalty import Penalty

SCALAR = [name for name in LOSSES if name != "softmax"]


def drawn(name):
    rng = np.random.default_rng(0)
    y = draw_targets(rng, name, rng.standard_normal((40, 2)))
    if name in ("logistic", "softmax", "hinge", "squared_hinge"):
        loss = classification_loss(name.replace("softmax", "logistic"), y.max() + 1)
    else:
        loss = regression_loss(name, power=POWER, quantile=QUANTILE, delta=DELTA)
    return loss, y, 2 * rng.standard_normal((40, loss.outputs))


def compiled(loss, y, z):
    """The mean value, the slopes and the curvatures that the kernels find at these scores."""
    rows = MemoryRows(np.zeros((len(y), 1)), y, None, z, 1)
    value = Problem(rows, loss, Penalty.elastic_net(0, 0, np.ones(1)), True).evaluate(np.zeros((z.shape[1], 2))).value
    return value, rows.whole.state["slopes"], rows.whole.state["curvature"]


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


@pytest.mark.parametrize("name", ["logistic", "softmax", "hinge", "squared_hinge", "huber", "quantile"])
def test_extreme_scores_stay_finite(name):
    loss, y, z = drawn(name)
    value, slopes, _ = compiled(loss, y, z * 1e4)
    assert value == pytest.approx(row_losses(name, y, z * 1e4).mean(), rel=1e-12)
    assert np.isfinite(slopes).all()
