"""`TableRegressor` and `TableClassifier` are `talweg.fit`, and behave as scikit-learn expects."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import talweg
from talweg import TableClassifier, TableRegressor

FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture(scope="module")
def birds(penguins):
    frame = pd.read_csv(penguins).dropna(subset="body_mass_g").sample(frac=1, random_state=0)
    return frame.assign(island=frame["island"].astype("category"), year=pd.to_datetime(frame["year"].astype(str)))


def split(frame, target):
    return frame.drop(columns=target), frame[target]


@pytest.mark.parametrize("kind", [TableRegressor, TableClassifier])
def test_the_options_are_those_of_fit(kind):
    expected = {name: each.default for name, each in inspect.signature(talweg.fit).parameters.items()}
    del expected["data"], expected["reader"]
    assert kind().get_params() == expected | {"na": (), "decimal": None}


@pytest.mark.parametrize("kind", [TableRegressor, TableClassifier])
def test_the_checks_of_scikit_learn(kind):
    worded_otherwise = {"check_all_zero_sample_weights_error", "check_fit2d_1sample"}
    results = check_estimator(kind(), on_fail=None, on_skip=None)
    assert {each["check_name"] for each in results if each["status"] == "failed"} <= worded_otherwise


@pytest.mark.parametrize("model", ["linear", "additive"])
def test_they_predict_as_fit_does_and_survive_a_pickle(birds, model):
    X, y = split(birds, "body_mass_g")
    regressor = pickle.loads(pickle.dumps(clone(TableRegressor(model=model, log=["bill_depth_mm"])).fit(X, y)))
    expected = talweg.fit(birds, "body_mass_g", model=model, log="bill_depth_mm").predict(birds)
    np.testing.assert_allclose(regressor.predict(X[X.columns[::-1]]), expected)
    assert list(regressor.feature_names_in_) == list(X.columns) and "body_mass_g" not in X
    X, y = split(birds, "species")
    classifier, expected = TableClassifier(model=model).fit(X, y), talweg.fit(birds, "species", model=model)
    np.testing.assert_allclose(classifier.predict_proba(X), expected.predict_proba(X))
    assert classifier.predict(X).tolist() == expected.predict(X).tolist()


def test_searches_and_pipelines(birds):
    X, y = split(birds, "body_mass_g")
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame.drop(columns="year")), TableRegressor())
    search = GridSearchCV(pipeline, {"tableregressor__alpha": [100.0, 1e-3]}, cv=FOLDS).fit(X, y)
    assert search.best_params_ == {"tableregressor__alpha": 1e-3} and search.best_score_ > 0.8
    X, y = split(birds, "species")
    assert cross_val_score(TableClassifier(), X, y, scoring="roc_auc_ovr").min() > 0.99
    scaled = make_column_transformer((StandardScaler(), ["bill_length_mm", "bill_depth_mm"]))
    assert cross_val_score(make_pipeline(scaled, TableClassifier(loss="hinge")), X, y).min() > 0.9


@pytest.mark.parametrize(
    "convert", [np.asarray, pd.DataFrame, pl.DataFrame, lambda X: pa.table({"a": X[:, 0], "b": X[:, 1]})]
)
def test_any_table_with_weights_gives_least_squares_even_on_two_values(convert):
    random = np.random.default_rng(0)
    X, y, weight = random.normal(size=(50, 2)), random.integers(2, size=50), random.random(50)
    found = TableRegressor(alpha=0).fit(convert(X), y, sample_weight=weight).predict(convert(X))
    np.testing.assert_allclose(found, LinearRegression().fit(X, y, weight).predict(X), atol=1e-8)


@pytest.mark.parametrize("labels", [["10", "9"], [True, False], [2.0, 7.0, 3.0], ["10", "9", "100"]], ids=str)
def test_labels_keep_their_type_and_their_order(labels):
    X, y = pd.DataFrame({"x": [f"level {i}" for i in range(len(labels))] * 5}), np.array(labels * 5)
    model = TableClassifier().fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert model.classes_[model.predict_proba(X).argmax(axis=1)].tolist() == y.tolist()
    scores = model.decision_function(X)
    assert model.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0) * 1].tolist() == y.tolist()


def test_a_target_in_the_frame_is_no_feature_and_a_threshold_holds(birds):
    known = birds.dropna()
    model = TableClassifier(target="sex", threshold=0.9).fit(known)
    assert "sex" not in model.model_.terms
    assert ((model.predict(known) == "male") == (model.predict_proba(known)[:, 1] > 0.9)).all()


def test_bad_input(birds):
    X, y = split(birds, "body_mass_g")
    with pytest.raises(NotFittedError):
        TableRegressor().predict(X)
    assert not hasattr(TableClassifier(loss="hinge"), "predict_proba")
    for estimator, arguments, message in [
        (TableRegressor(), (X, y[1:]), "rows, and y has"),
        (TableRegressor(), (X, y.where(y > 3000)), "NaN"),
        (TableRegressor(loss="logistic"), (X, y > 4000), "use TableClassifier"),
        (TableRegressor(weight="bill_depth_mm"), (X, y, y), "either sample_weight"),
        (TableClassifier(), (X, y / 7), "continuous"),
        (TableClassifier(), (X, np.resize(["EU", "NA", "AS"], len(X))), "'NA' cannot be a class"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.fit(*arguments)


@pytest.mark.parametrize("labels", [("10", "9"), ("no", "yes"), (9, 10)])
def test_a_threshold_is_for_the_second_of_the_classes(labels):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    fitted = TableClassifier(threshold=0.8).fit({"x": x}, np.where(x + noise > 0, *labels))
    assert fitted.classes_.tolist() == list(labels)
    assert ((fitted.predict({"x": x}) == labels[1]) == (fitted.predict_proba({"x": x})[:, 1] > 0.8)).all()
