import doctest
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

import talweg
from talweg import InputError, LinearClassifier, LinearRegressor, estimators, optim


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 4)) * (rng.random((120, 4)) < 0.7)
    return X, (X[:, 0] + rng.standard_normal(120) > 0.5).astype(int)


@parametrize_with_checks([LinearClassifier(), LinearRegressor(), LinearRegressor("poisson")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("module", [estimators.classifier, estimators.regressor])
def test_docstring_examples(module):
    outcome = doctest.testmod(module)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def test_pipeline_search_clone_and_pickle(data):
    pipeline = make_pipeline(PolynomialFeatures(), LinearClassifier(tol=0, max_epochs=20))
    grid = {"linearclassifier__alpha": [1e-2, 1e3], "linearclassifier__optimizer": ["auto", optim.Adam(rate=0.01)]}
    best = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss").fit(*data).best_estimator_
    assert best[-1].alpha == 1e-2
    for copy in (pickle.loads(pickle.dumps(best)), clone(best).fit(*data)):
        np.testing.assert_array_equal(copy.predict_proba(data[0]), best.predict_proba(data[0]))


def test_cross_validation_can_score_with_offsets(data):
    X, offset = data[0], np.linspace(-2, 2, 120)
    y, folds = np.random.default_rng(0).poisson(np.exp(X[:, 0] + offset)), KFold(2, shuffle=True, random_state=0)
    with config_context(enable_metadata_routing=True):
        model = LinearRegressor("poisson").set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_val_score(model, X, y, cv=folds, params={"offset": offset})
    for score, (seen, held) in zip(scores, folds.split(X), strict=True):
        assert score == r2_score(
            y[held], model.fit(X[seen], y[seen], offset=offset[seen]).predict(X[held], offset[held])
        )


def test_a_refused_fit_leaves_no_fitted_estimator(data):
    with pytest.raises(InputError):
        (model := LinearRegressor()).fit(data[0], data[1] * np.nan)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


def test_class_weight_may_name_a_class_that_a_fold_lacks(data):
    more, exact = (LinearClassifier(class_weight=each).fit(*data) for each in ({0: 1, 1: 2, 7: 3}, {1: 2}))
    np.testing.assert_array_equal(more.coef_, exact.coef_)


def layouts(X):
    wide = sp.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    tidy = sp.csr_array(X)
    halves = (np.repeat(tidy.data / 2, 2), np.repeat(tidy.indices, 2), 2 * tidy.indptr)
    return {
        "float32": X.astype(np.float32),
        "fortran": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
        "csr": sp.csr_matrix(X),
        "csr32": sp.csr_array(X.astype(np.float32)),
        "wide indices": wide,
        "csc": sp.csc_array(X),
        "repeated entries": sp.csr_array(halves, X.shape),
    }


@pytest.mark.parametrize("name", layouts(np.eye(2)))
def test_every_layout_gives_the_same_model_and_is_left_unchanged(data, name):
    X, y = data[0].astype(np.float32).astype(float), data[1]
    given, weight = layouts(X)[name], np.linspace(1, 2, 120)
    before = pickle.dumps((given, y, weight))
    model = LinearClassifier().fit(given, y, weight)
    peer = LogisticRegression(C=1e4 / weight.sum(), solver="newton-cholesky", tol=1e-13).fit(X, y, weight)
    np.testing.assert_allclose(model.predict_proba(given), peer.predict_proba(X), rtol=1e-9)
    assert model.coef_.dtype == np.float64
    assert pickle.dumps((given, y, weight)) == before


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_usable_array_is_not_copied(layout):
    rng = np.random.default_rng(0)
    X, y = layout(rng.standard_normal((100_000, 60))), rng.integers(2, size=100_000)
    LinearClassifier().fit(X, y)
    tracemalloc.start()
    LinearClassifier().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 60 * 8 / 2


@pytest.mark.parametrize("spec", ["balanced", {0: 0.2, 1: 3.0}])
def test_class_weights(data, spec):
    total = 120 if spec == "balanced" else sum(spec[label] for label in data[1])
    peer = LogisticRegression(C=1e4 / total, class_weight=spec, solver="newton-cholesky", tol=1e-13).fit(*data)
    np.testing.assert_allclose(LinearClassifier(class_weight=spec).fit(*data).coef_, peer.coef_, rtol=1e-8)


def test_offsets_shift_the_scores(data):
    X, y = data
    plain, shifted = LinearRegressor(alpha=0).fit(X, y), LinearRegressor(alpha=0).fit(X, y, offset=2 * X[:, 1])
    np.testing.assert_allclose(shifted.coef_, plain.coef_ - [0, 2, 0, 0], atol=1e-12)
    np.testing.assert_allclose(shifted.predict(X, offset=2 * X[:, 1]), plain.predict(X), atol=1e-12)


def test_warm_start_resumes_and_survives_a_useless_start(data):
    X, y = data
    model = LinearRegressor("poisson", warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ == 0
    expected = LinearRegressor("poisson").fit(X * 1e4, y).result_.objective
    assert model.fit(X * 1e4, y).result_.objective == pytest.approx(expected)


def test_coefficients_for_other_columns_are_never_read(data):
    model, wider = LinearClassifier().fit(*data), np.ones((120, 4000))
    with pytest.raises(InputError, match="sample_weight"):
        model.fit(wider, data[1], sample_weight=-1)
    with pytest.raises(InputError, match=r"4000 columns, but coef_ has the shape \(1, 4\)"):
        model.predict(wider)


def test_an_unconverged_fit_says_what_to_change(data):
    with pytest.warns(talweg.ConvergenceWarning, match="raise max_epochs") as caught:
        LinearClassifier(max_epochs=1).fit(*data)
    assert caught[0].filename == __file__
    assert LinearClassifier(optimizer="sgd", max_epochs=3, tol=0).fit(*data).n_iter_ == 3


def test_ctrl_c_keeps_the_work_so_far(data, monkeypatch):
    def interrupt(now):
        if now.epoch == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(estimators.base, "_print_progress", interrupt)
    model = LinearClassifier(verbose=True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data)
    assert model.result_.status == "interrupted"
    np.testing.assert_array_equal(model.coef_, LinearClassifier(max_epochs=2, tol=0).fit(*data).coef_)


@pytest.mark.parametrize("options", [{}, {"optimizer": optim.SGD(rate=0.01), "tol": 0, "max_epochs": 2}])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, r"1e\+200")])
def test_a_bad_value_is_named_with_its_row_and_column(value, word, layout, options):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30_000, 12)), rng.integers(2, size=30_000)
    for rows in ([29_123], range(29_123, 30_000)):  # missed by the samples, and caught by them
        X[rows, 5] = value
        with pytest.raises(InputError, match=f"{word} in row 29123, column 5"):
            LinearClassifier(**options).fit(layout(X), y)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"sample_weight": [1, -2, 1]}, "sample_weight holds -2 in row 1"),
        ({}, {"sample_weight": [1, 1, np.nan]}, "sample_weight holds NaN in row 2"),
        ({}, {"sample_weight": [0, 0, 0]}, "nothing to fit"),
        ({}, {"offset": [0, 1]}, r"offset has the shape \(2,\)"),
        ({}, {"y": [1, np.inf, 2]}, "y holds infinity in row 1"),
        ({"loss": "poisson"}, {"y": [1, -1, 2]}, "row 1.*zero or more"),
        ({"loss": "poisson"}, {"y": [0, 0, 0]}, "every target is zero"),
        ({"loss": "poisson"}, {"offset": [0, 0, 5000]}, "check the offsets"),
        ({"loss": "gamma"}, {"y": [1, 2, 0]}, "row 2.*above zero"),
        ({"loss": "logistic"}, {}, "choose from squared"),
        ({"loss": "tweedie", "power": 3}, {}, "power must"),
        ({"loss": "quantile", "quantile": 1}, {}, "quantile must"),
        ({"alpha": -1}, {}, "alpha must"),
        ({"l1_ratio": 2}, {}, "l1_ratio must"),
        ({"optimizer": "adamm"}, {}, "'adamm' is not known"),
        ({"batch_size": 4}, {}, "batch_size needs a named optimizer"),
    ],
)
def test_bad_input_is_refused_by_name(options, arguments, message):
    with pytest.raises(InputError, match=message):
        LinearRegressor(**options).fit(**{"X": np.eye(3), "y": [1, 2, 3]} | arguments)


def test_a_damaged_sparse_matrix_is_refused_before_it_is_read(data):
    model, X = LinearClassifier().fit(*data), sp.csr_array(data[0])
    for index in (4, -1):
        X.indices[7] = index
        for use in (model.predict, lambda X: clone(model).fit(X, data[1])):
            with pytest.raises(InputError, match="outside its 4 columns"):
                use(X)


@pytest.mark.parametrize("gap", [float("nan"), None])
def test_a_gap_among_text_labels_is_no_class(gap):
    X, model = [[1.0], [2.0], [3.0]], LinearClassifier()
    for learn in (model.fit, model.partial_fit, lambda X, y: model.partial_fit(X, ["a", "b", "a"], classes=y)):
        with pytest.raises(InputError, match=f"a label cannot be {gap}"):
            learn(X, ["a", gap, "b"])
    assert model.partial_fit(X, ["a", "nan", "b"]).classes_.tolist() == ["a", "b", "nan"]
