"""The pairs that docs/estimators.md says minimise the same objective."""

import numpy as np
import pytest
from sklearn import linear_model as peers
from sklearn.svm import SVC

from talweg import LinearClassifier, LinearRegressor

N, TIGHT = 200, {"tol": 1e-10, "max_iter": 100_000}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (peers.LogisticRegression(C=0.1, **TIGHT), LinearClassifier(alpha=1 / (0.1 * N))),
        (SVC(kernel="linear", C=0.1, tol=1e-10), LinearClassifier("hinge", alpha=1 / (0.1 * N), tol=1e-9)),
        (peers.LinearRegression(), LinearRegressor(alpha=0)),
        (peers.Ridge(alpha=30), LinearRegressor(alpha=30 / N)),
        (peers.ElasticNet(alpha=0.1, l1_ratio=0.3, **TIGHT), LinearRegressor(alpha=0.1, l1_ratio=0.3)),
        (peers.PoissonRegressor(alpha=0.1, **TIGHT), LinearRegressor("poisson", alpha=0.1)),
        (peers.GammaRegressor(alpha=0.1, **TIGHT), LinearRegressor("gamma", alpha=0.1)),
        (peers.TweedieRegressor(power=1.3, alpha=0.1, **TIGHT), LinearRegressor("tweedie", power=1.3, alpha=0.1)),
        (
            peers.QuantileRegressor(quantile=0.733, alpha=0.02),
            LinearRegressor("quantile", quantile=0.733, alpha=0.02, l1_ratio=1, tol=1e-8),
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_same_coefficients(theirs, ours):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, 3))
    y = np.exp(X @ [0.5, -0.3, 0.1] + 0.3 * rng.standard_normal(N))
    y = y > 1 if isinstance(ours, LinearClassifier) else y
    np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-4)
