"""A table's model asks its loss for what it needs to know, so any loss predicts, evaluates and reports."""

import numpy as np
import pytest
import statsmodels.api as sm

import talweg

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
    from talweg.maths.losses.negative_binomial import NegativeBinomial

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
