import doctest
import importlib
import math

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from talweg import InputError, optim, schedules
from talweg.online import Classifier, GradientDescent, Regressor, regret


def test_docstring_examples():
    outcome = doctest.testmod(importlib.import_module("talweg.online.regret"))
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def adversary(loss, rounds, lipschitz):
    """Sees the weights, and sends the row and the target on which they do worst."""
    rng, learner, rows = np.random.default_rng(0), GradientDescent(loss, radius=1.0, lipschitz=lipschitz), []
    for _ in range(rounds):
        w = np.zeros(3) if learner.weights is None else learner.weights
        x = w + 0.1 * rng.normal(size=3)
        x /= np.linalg.norm(x)
        rows.append((x, float(x @ w < 0) if loss in ("hinge", "logistic") else -math.copysign(1, x @ w)))
        learner.progressive([x], [rows[-1][1]])
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize(("loss", "lipschitz"), [("hinge", 1), ("logistic", None), ("squared", 2), ("squared", None)])
def test_online_gradient_descent_keeps_its_bound_against_an_adversary(loss, lipschitz):
    found = regret(GradientDescent(loss, radius=1.0, lipschitz=lipschitz), *adversary(loss, 400, lipschitz))
    assert (found.regret <= found.bound).all()
    assert found.regret[-1] > found.bound[-1] / 10
    if lipschitz:
        assert found.bound[-1] == pytest.approx(1.5 * 2 * lipschitz * 20)


def test_the_best_model_is_the_best_within_the_ball():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 3, 0.3]
    y = X @ [2.0, 1.0, -3.0]
    found = regret(GradientDescent(radius=1.5), sp.csr_array(X), y)
    ball = {"type": "ineq", "fun": lambda w: 1.5**2 - w @ w}
    best = minimize(lambda w: np.mean((X @ w - y) ** 2) / 2, np.zeros(3), constraints=ball, tol=1e-12)
    assert found.best_loss[-1] / 300 == pytest.approx(best.fun, rel=1e-5)
    np.testing.assert_allclose(found.loss, np.cumsum((GradientDescent(radius=1.5).progressive(X, y) - y) ** 2 / 2))
    with pytest.raises(InputError, match="above lipschitz=1"):
        regret(GradientDescent(radius=1.5, lipschitz=1), X, y)


def test_the_running_mean_has_logarithmic_regret():
    """SGD at the rate 1/t is the running mean. For targets in [0, 1] its regret is at most (1 + ln T)/2."""
    y = 1.0 - np.arange(5000) % 2  # always on the far side of the mean
    found = regret(Regressor(optimizer=optim.SGD(schedules.Inverse(1.0))), np.zeros((5000, 1)), y)
    assert math.log(5000) / 10 < found.regret[-1] <= (1 + math.log(5000)) / 2


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_is_compared_with_the_best_fixed_model(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = np.array(["z", "x", "y"])[(2 * X + rng.gumbel(size=X.shape))[:, :classes].argmax(axis=1)]
    found, peer = regret(Classifier(), X, y), LogisticRegression(C=1e12, tol=1e-10).fit(X, y)
    issued = Classifier(classes=peer.classes_).progressive(X, y)
    assert found.regret[-1] == pytest.approx(
        2000 * (log_loss(y, issued) - log_loss(y, peer.predict_proba(X))), abs=1e-3
    )
    assert 0 < found.regret[-1] < 0.1 * found.best_loss[-1]
    other = regret(peer.decision_function(X), X, y, loss="logistic")
    assert abs(other.regret[-1]) < 1e-3
