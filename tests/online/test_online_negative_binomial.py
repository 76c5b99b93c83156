"""A log-link loss with no variance power, through every way of streaming."""

import math
import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import talweg
from talweg import InputError, LinearRegressor, online, optim
from talweg.losses import NegativeBinomial
from talweg.maths.losses.deviance import Tweedie


def counts(rows, mean, theta, exposed=False):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3)) * [1, 10, 0.1] + [0, 5, 0]
    offset = random.normal(size=rows) if exposed else np.zeros(rows)
    means = mean * np.exp(X @ [0.5, -0.03, 2.0] + offset)
    return X, random.negative_binomial(theta, theta / (theta + means)).astype(float), offset


def dicts(X):
    return [dict(enumerate(row)) for row in X.tolist()]


@pytest.mark.parametrize("exposed", [False, True])
@pytest.mark.parametrize("theta", [0.2, 2.0, 1e4])
@pytest.mark.parametrize("mean", [0.05, 3.0, 1e5])
def test_one_pass_comes_near_the_maximum_likelihood(mean, theta, exposed):
    X, y, offset = counts(40_000, mean, theta, exposed)
    family = sm.families.NegativeBinomial(alpha=1 / theta)
    best = sm.GLM(y, sm.add_constant(X), family, offset=offset).fit()
    model = LinearRegressor(NegativeBinomial(theta), alpha=0).partial_fit(X, y, offset=offset if exposed else None)
    reached = family.deviance(y, model.predict(X, offset))
    assert reached - best.deviance < 0.1 * (best.null_deviance - best.deviance)


@pytest.mark.parametrize("optimizer", ["auto", "sgd", "averaged-sgd", "adagrad", "adam"])
@pytest.mark.parametrize(("mean", "theta"), [(0.1, 2.0), (1e5, 0.5), (1e3, 100.0)])
def test_every_rule_gains_most_of_what_the_best_model_does(mean, theta, optimizer):
    X, y, _ = counts(20_000, mean, theta)
    family = sm.families.NegativeBinomial(alpha=1 / theta)
    best = sm.GLM(y, sm.add_constant(X), family).fit()
    predicted = online.Regressor("negative_binomial", theta=theta, optimizer=optimizer).progressive(X, y)
    own, least, constant = (
        family.deviance(y[5000:], each[5000:]) for each in (predicted, best.mu, np.full(len(y), y.mean()))
    )
    assert own - least < 0.15 * (constant - least)


def test_a_given_rate_is_a_naive_loop():
    X, y, offset = counts(500, 3.0, 2.0, exposed=True)
    w = np.zeros(4)
    for x, target, shift in zip(np.column_stack([np.ones(500), X]), y, offset, strict=True):
        mean = math.exp(x @ w + shift)
        w -= 0.001 * 2.0 * (mean - target) / (mean + 2.0) * x
    model = LinearRegressor(NegativeBinomial(2.0), alpha=0, optimizer=optim.SGD(0.001, momentum=0))
    model.partial_fit(X, y, offset=offset)
    assert_allclose(np.append(model.intercept_, model.coef_), w, rtol=1e-10)


class UnlabelledTweedie(Tweedie):
    variance_power = None


@pytest.mark.parametrize("mean", [0.05, 1e5])
def test_the_curvature_scales_slopes_as_a_variance_power_does(mean):
    X, y, _ = counts(2000, mean, 2.0)
    known, found = (online.Regressor(kind(1.7)).progressive(X, y) for kind in (Tweedie, UnlabelledTweedie))
    assert_allclose(found, known, rtol=1e-8)


def test_a_large_theta_learns_as_poisson_does():
    X, y, _ = counts(2000, 3.0, 1e4)
    limit = online.Regressor("negative_binomial", theta=1e12).progressive(X, y)
    assert_allclose(limit, online.Regressor("poisson").progressive(X, y), rtol=1e-6)


@pytest.mark.parametrize("delay", [0, 5])
def test_the_name_and_the_object_agree_and_resume_to_the_same_bits(delay, tmp_path):
    X, y, _ = counts(600, 3.0, 2.0)
    expected = online.Regressor(NegativeBinomial(theta=2.0)).progressive(X, y, delay=delay)
    model = online.Regressor("negative_binomial", theta=2.0)
    model.progressive(X[:300], y[:300], delay=delay)
    model.save(tmp_path / "counts.talweg")
    for resumed in (talweg.load(tmp_path / "counts.talweg"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(resumed.progressive(X[300:], y[300:], delay=delay), expected[300:])
    assert not np.allclose(online.Regressor("negative_binomial").progressive(X, y, delay=delay), expected)


def test_partial_fit_resumes_from_a_pickle():
    X, y, offset = counts(600, 3.0, 2.0, exposed=True)
    whole = LinearRegressor(NegativeBinomial(2.0), alpha=0).partial_fit(X, y, offset=offset)
    half = LinearRegressor(NegativeBinomial(2.0), alpha=0).partial_fit(X[:300], y[:300], offset=offset[:300])
    resumed = pickle.loads(pickle.dumps(half)).partial_fit(X[300:], y[300:], offset=offset[300:])
    assert_array_equal(resumed.coef_, whole.coef_)


def test_river_learns_as_the_online_model_does():
    pytest.importorskip("river")
    from talweg.river import Regressor

    X, y, _ = counts(300, 3.0, 2.0)
    model, plain = Regressor("negative_binomial", theta=2.0).clone(), online.Regressor(NegativeBinomial(2.0))
    for row, target in zip(dicts(X), y.tolist(), strict=True):
        assert model.predict_one(row) == plain.predict_one(row)
        model.learn_one(row, target)
        plain.learn_one(row, target)
    older = Regressor("poisson")
    del older.theta
    assert pickle.loads(pickle.dumps(older)).clone().theta == 1.0


def test_regret_is_against_the_maximum_likelihood():
    X, y, _ = counts(5000, 3.0, 2.0)
    family = sm.families.NegativeBinomial(alpha=1 / 2.0)
    best = sm.GLM(y, sm.add_constant(X), family).fit()
    predicted = online.Regressor(NegativeBinomial(2.0)).progressive(X, y)
    of_model = online.regret(online.Regressor("negative_binomial", theta=2.0), X, y)
    of_scores = online.regret(np.log(predicted), X, y, loss=NegativeBinomial(2.0))
    for found in (of_model, of_scores):
        assert_allclose(found.coef[0], best.params[1:], rtol=1e-3)
        assert found.best_loss[-1] == pytest.approx(best.deviance / 2)
        assert found.loss[-1] == pytest.approx(family.deviance(y, predicted) / 2)
        assert 0 < found.regret[-1] < 0.03 * found.best_loss[-1]


def test_bad_input_is_refused_and_zero_is_a_count():
    with pytest.raises(InputError, match="theta must be a positive"):
        online.Regressor("negative_binomial", theta=0)
    model = online.Regressor("negative_binomial")
    with pytest.raises(InputError, match="zero or more"):
        model.learn_one({"x": 1.0}, -5e-324)
    model.learn_one({"x": 1.0}, 0)
    assert model.rows == 1
    with pytest.raises(InputError, match="above zero"):
        online.Regressor("gamma").learn_one({"x": 1.0}, 0)
