"""A table's model asks its loss for what it needs to know, so any loss predicts, evaluates and reports."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm

import talweg
from talweg.losses import Loss, exp, log1p, where
from talweg.maths.losses.negative_binomial import NegativeBinomial
from talweg.maths.losses.squared import Squared

THETA = 2.5


@pytest.fixture(scope="module")
def claims():
    random = np.random.default_rng(0)
    x, years = random.normal(size=600), random.uniform(0.2, 4, 600)
    mean = years * np.exp(0.3 + 0.6 * x)
    return {"x": x, "years": years, "n": random.negative_binomial(THETA, THETA / (THETA + mean))}


@pytest.fixture(scope="module")
def peer(claims):
    family = sm.families.NegativeBinomial(alpha=1 / THETA)
    return sm.GLM(claims["n"], sm.add_constant(claims["x"]), family, exposure=claims["years"]).fit(tol=1e-12)


def negative_binomial(claims, **options):
    return talweg.fit(claims, "n", loss=NegativeBinomial(THETA), exposure="years", alpha=0, tol=1e-12, **options)


def test_an_exposure_is_an_offset_of_the_negative_binomial(claims, peer):
    model = negative_binomial(claims)
    np.testing.assert_allclose(list(model.coefficients.values()), peer.params, rtol=1e-6)
    np.testing.assert_allclose([each["error"] for each in model.intervals().values()], peer.bse, rtol=1e-5)
    np.testing.assert_allclose(model.predict(claims), peer.mu, rtol=1e-6)
    np.testing.assert_allclose(model.predict(claims, per_exposure=True), peer.mu / claims["years"], rtol=1e-6)
    measures = model.evaluate(claims)
    assert measures["deviance"] == pytest.approx(peer.deviance / 600)
    assert measures["mae"] == pytest.approx(np.abs(peer.resid_response).mean(), rel=1e-6)
    assert model.predict({"x": [1.0], "years": [0.0]}) == [0.0]


def test_held_out_rows_are_measured_as_evaluate_measures_them(claims):
    """Every row is a copy of one of two, so the held-out rows are known from their mean error."""
    data = {"x": [0.0, 1.0] * 100, "years": [2.0, 5.0] * 100, "n": [3, 20] * 100}
    model = talweg.fit(data, "n", loss=NegativeBinomial(THETA), exposure="years", alpha=10.0, holdout=0.3)
    first, second = (model.evaluate({name: values[i : i + 1] for name, values in data.items()}) for i in (0, 1))
    share = (model.holdout["mae"] - second["mae"]) / (first["mae"] - second["mae"])
    assert share * model.holdout["rows"] == pytest.approx(round(share * model.holdout["rows"]))
    assert model.holdout["deviance"] == pytest.approx(share * first["deviance"] + (1 - share) * second["deviance"])


def test_a_negative_binomial_model_keeps_its_theta_and_reports(claims, tmp_path):
    model = negative_binomial(claims, report=tmp_path / "report.html")
    model.save(tmp_path / "model")
    loaded = talweg.load(tmp_path / "model")
    assert loaded.target.loss == NegativeBinomial(THETA)
    assert (loaded.evaluate(claims), loaded.summary()) == (model.evaluate(claims), model.summary())
    summary, report = " ".join(model.summary().split()), (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (summary, report):
        assert "negative_binomial with theta 2.5" in text and "follow the negative binomial model" in text
    assert "Mean absolute error" in report and "per exposure" not in report and "predictions are borne out" in report


class LogCosh(Loss):
    name = "log_cosh"
    floor = 0.0
    most_curvature = 1.0

    def value(self, y, z):
        return abs(z - y) + log1p(exp(-2 * abs(z - y))) - 0.6931471805599453

    def slope(self, y, z):
        return where(z > y, 1.0, -1.0) * (2 / (1 + exp(-2 * abs(z - y))) - 1)

    def curvature(self, y, z):
        return 1 - self.slope(y, z) ** 2


class Renamed(Squared):
    """It inherits the name "squared", under which a file would bring back other formulas."""


@pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")
@pytest.mark.parametrize("loss", [LogCosh(), Renamed()])
def test_a_users_own_loss_works_and_is_pickled_but_never_saved(claims, loss, tmp_path):
    data = {"x": claims["x"], "y": 3 * claims["x"] + claims["years"]}
    model = talweg.fit(data, "y", loss=loss, report=tmp_path / "report.html")
    residual = model.predict(data) - data["y"]
    assert model.coefficients["x"] == pytest.approx(3, abs=0.2)
    assert model.evaluate(data)["rmse"] == pytest.approx(np.sqrt(np.mean(residual**2)))
    assert loss.name in model.summary() and loss.name in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(talweg.InputError, match=r"not a built-in loss.*use pickle"):
        model.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()
    assert pickle.loads(pickle.dumps(model)).evaluate(data) == model.evaluate(data)
