"""The estimators inside scikit-learn's own machinery, against its linear models."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn import exceptions, linear_model, metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression

import talweg
from talweg import InputError, LinearClassifier, LinearRegressor


def blobs(classes, rows=240):
    rng = np.random.default_rng(classes)
    y = np.arange(rows) % classes
    return rng.standard_normal((rows, 5)) + 2 * np.eye(5)[y], y


def objective(model, X, y, weight, alpha):
    losses = -log_softmax(X @ model.coef_.T + model.intercept_, axis=1)[np.arange(len(y)), y]
    return np.average(losses, weights=weight) + alpha * np.sum(model.coef_**2) / 2


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("classes", "absent"), [(3, [0]), (3, [2]), (4, [1]), (5, [0, 3]), (3, [0, 2])])
def test_a_class_without_weight_is_fitted_as_in_scikit_learn(classes, absent, intercept):
    X, y = blobs(classes)
    weight = 1.0 - np.isin(y, absent)
    peer = LogisticRegression(C=100 / weight.sum(), fit_intercept=intercept, tol=1e-12, max_iter=1000).fit(X, y, weight)
    options = {"alpha": 0.01, "fit_intercept": intercept}
    by_class = LinearClassifier(class_weight=dict.fromkeys(absent, 0), **options).fit(X, y)
    for model in (LinearClassifier(**options).fit(X, y, weight), by_class):
        assert_array_equal(model.classes_, peer.classes_)
        assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)
        assert np.isfinite(model.decision_function(X)).all() and (intercept or not model.intercept_.any())
        assert model.result_.objective == pytest.approx(objective(model, X, y, weight, 0.01), rel=1e-12)
        assert model.result_.objective - model.result_.gap <= objective(peer, X, y, weight, 0.01) + 1e-15


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize(("classes", "absent"), [(2, 0), (2, 1), (3, 1), (4, 3)])
def test_a_class_without_weight_is_never_predicted_until_it_gains_some(loss, classes, absent):
    X, y = blobs(classes)
    model = LinearClassifier(loss, alpha=0.01, warm_start=True).fit(X, y, y != absent)
    assert absent not in model.predict(np.vstack([X, -10 * X]))
    streamed = pickle.loads(pickle.dumps(model)).partial_fit(X, y, sample_weight=y != absent)
    assert absent not in streamed.predict(X)
    for _ in range(10):
        streamed.partial_fit(X, y)
    assert np.mean(streamed.predict(X[y == absent]) == absent) > 0.6
    cold = LinearClassifier(loss, alpha=0.01).fit(X, y).result_
    assert model.fit(X, y).result_.objective == pytest.approx(cold.objective, rel=2e-4)


@pytest.mark.parametrize("options", [{}, {"class_weight": {1: 0}}])
def test_partial_fit_keeps_a_class_without_weight(options):
    X, y = blobs(3)
    model = LinearClassifier(**options).partial_fit(X, y, sample_weight=None if options else y != 1)
    assert (model.classes_.tolist(), model.predict_proba(X).shape) == ([0, 1, 2], (240, 3))


@pytest.mark.parametrize("classes", [3, 4])
def test_offsets_have_a_column_for_a_class_without_weight(classes):
    X, y = blobs(classes)
    offset = np.tile(np.arange(classes), (240, 1))  # the intercepts absorb it
    model = LinearClassifier(alpha=0.01).fit(X, y, y != 1, offset)
    plain = LinearClassifier(alpha=0.01).fit(X, y, y != 1)
    assert_allclose(model.predict_proba(X, offset), plain.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_dask_keeps_a_class_without_weight(loss):
    da = pytest.importorskip("dask.array")
    X, y = blobs(3)
    model = LinearClassifier(loss, alpha=0.01, class_weight={1: 0})
    expected = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(da.from_array(X, (100, 5)), y).decision_function(X), expected, atol=1e-6)


def test_dask_is_scored_on_rows_that_are_computed_once():
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    table = da.zeros((60, 1), chunks=20).map_blocks(
        lambda block: np.tile(rng.normal(size=block.shape), 2), chunks=(20, 2)
    )
    model = LinearRegressor(alpha=0, scoring="d2").fit([[0.0], [1.0]], [0.0, 1.0])
    assert model.score(table[:, :1], table[:, 1]) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: VotingClassifier([("a", model)], voting="soft"),
        lambda model: VotingClassifier([("a", model)]),
        lambda model: BaggingClassifier(model, 3, random_state=0),
        lambda model: AdaBoostClassifier(model, n_estimators=3),
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: CalibratedClassifierCV(model, cv=2, method="isotonic"),
    ],
)
def test_ensembles_take_a_class_without_weight(wrap):
    X, y = blobs(3)
    ensemble = wrap(LinearClassifier(alpha=0.01)).fit(X, y, sample_weight=1.0 * (y != 0))
    assert ensemble.score(X[y != 0], y[y != 0]) > 0.85


def test_selectors_keep_what_the_lasso_keeps():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 6))
    y = X @ [10, 0.5, 0, 0, -0.4, 0] + rng.standard_normal(200) / 10
    for ours, theirs in [
        (LinearRegressor(alpha=0.05, l1_ratio=1), linear_model.Lasso(0.05)),
        (LinearRegressor(alpha=0.05, l1_ratio=0.5), linear_model.ElasticNet(0.05)),
    ]:
        for select in (SelectFromModel, RFE):
            assert_array_equal(select(ours).fit(X, y).get_support(), select(theirs).fit(X, y).get_support())
    assert SelectFromModel(LinearRegressor(alpha=0.05, l1_ratio=1)).fit(X, y).get_support().sum() == 3


@pytest.mark.parametrize("kind", [LinearClassifier, LinearRegressor])
def test_sparse_coefficients_predict_and_go_on_learning(kind):
    X, y = blobs(3)
    model = kind(alpha=0.1, l1_ratio=1, warm_start=True).fit(X, y)
    coef, predicted = model.coef_, model.predict(X)
    assert sp.issparse(model.sparsify().coef_)
    assert_array_equal(model.predict(X), predicted)
    assert_array_equal(model.densify().coef_, coef, strict=True)
    assert_allclose(model.sparsify().fit(X, y).coef_, coef, atol=1e-4)
    assert model.sparsify().partial_fit(X, y).coef_.shape == coef.shape


@pytest.mark.parametrize("classes", [2, 3])
def test_log_probabilities_are_exact_in_both_tails(classes):
    X, y = blobs(classes)
    model = LinearClassifier().fit(X, y)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    model.coef_, model.intercept_ = 0 * model.coef_, np.array([50.0] if classes == 2 else [0.0, 50.0, -1000.0])
    assert_allclose(model.predict_log_proba(X[:1])[0], [-50, -np.exp(-50), -1050][:classes], rtol=1e-14)
    assert not hasattr(LinearClassifier("hinge"), "predict_log_proba")


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({"loss": "squared"}, metrics.r2_score),
        ({"loss": "poisson"}, lambda *both, **more: metrics.d2_tweedie_score(*both, power=1, **more)),
        ({"loss": "gamma"}, lambda *both, **more: metrics.d2_tweedie_score(*both, power=2, **more)),
        ({"loss": "tweedie"}, lambda *both, **more: metrics.d2_tweedie_score(*both, power=1.5, **more)),
        (
            {"loss": "quantile", "quantile": 0.8},
            lambda *both, **more: metrics.d2_pinball_score(*both, alpha=0.8, **more),
        ),
    ],
)
def test_d2_is_scikit_learns_and_r2_is_the_default(options, peer):
    X, rng = blobs(3)[0], np.random.default_rng(0)
    y, weight = rng.gamma(2, np.exp(X[:, 0] / 3)), rng.integers(0, 4, 240)
    model = LinearRegressor(**options).fit(X, y)
    assert model.score(X, y) == metrics.r2_score(y, model.predict(X))
    found = model.set_params(scoring="d2").score(X, y, weight)
    assert found == pytest.approx(peer(y, model.predict(X), sample_weight=weight), rel=1e-9)


def test_d2_gives_no_credit_for_the_offset():
    rng = np.random.default_rng(0)
    X, offset = np.zeros((200, 1)), rng.standard_normal(200)
    y = rng.poisson(np.exp(offset + 1))
    model = LinearRegressor("poisson", scoring="d2").fit(X, y, offset=offset)
    assert model.score(X, y, offset=offset) == pytest.approx(0, abs=1e-9)
    with pytest.raises(InputError, match='"r2" or "d2"'):
        LinearRegressor(scoring="d3").fit(X, y)


@pytest.mark.parametrize("category", [exceptions.ConvergenceWarning, talweg.ConvergenceWarning])
def test_a_filter_for_either_warning_applies(category):
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", category)
        LinearClassifier(max_epochs=1).fit(*blobs(2))
    assert not caught
    with pytest.warns(category):
        LinearClassifier(max_epochs=1).fit(*blobs(2))


def test_the_warning_needs_no_scikit_learn_and_heeds_one_imported_later():
    program = """if True:
        import sys, warnings, talweg
        assert isinstance(talweg.ConvergenceWarning("a"), UserWarning) and "sklearn" not in sys.modules
        from sklearn.exceptions import ConvergenceWarning
        warnings.simplefilter("error", talweg.ConvergenceWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.warn("b", talweg.ConvergenceWarning)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
