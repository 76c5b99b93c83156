"""The scikit-learn estimators and their results. Those in the middle of `partial_fit` are with the online models."""

import warnings
from functools import partial

import pandas as pd
import scipy.sparse
from released.cases import Case, members, progress_fields, result_fields, search_fields, settings
from released.inputs import SHOWN, column, matrix
from released.subclasses import PseudoHuber
from sklearn.base import clone

import talweg
from talweg import LinearClassifier, LinearRegressor, optim, schedules


def predictions(model, target, rows=matrix):
    found = members(model, "coef_ intercept_ alpha_ n_iter_ n_features_in_")
    found |= {name: getattr(model, name, None) for name in ("classes_", "feature_names_in_")}
    for name in ("predict", "predict_proba", "decision_function"):
        found[name] = getattr(model, name)(rows())[SHOWN] if hasattr(model, name) else None
    return found | {"score": model.score(rows(), column(target))}


def fit(model, target, rows):
    with warnings.catch_warnings(action="ignore", category=talweg.ConvergenceWarning):
        return model.fit(rows(), column(target), sample_weight=column("importance"))


def estimator(build, target, rows=matrix, fitted=True, refit=True):
    def outcome(model):
        return members(fit(model, target, rows).result_, "objective converged")

    def behaviour(model):
        found = {
            "parameters": {name: settings(value) for name, value in model.get_params().items()},
            "as built": repr(model) == repr(clone(model)) == repr(build()),
            "public": type(model) is type(build()),
            "fitted": hasattr(model, "coef_"),
        }
        if fitted:
            found |= predictions(model, target, rows) | {"result": result_fields(model.result_)}
        if refit:
            found |= {"refit of a clone": outcome(clone(model)), "refit": outcome(model)}
        return found

    return Case(lambda: fit(build(), target, rows) if fitted else build(), behaviour)


def frame():
    return pd.DataFrame(matrix(), columns=["area", "age", "years"])


def searched():
    return fit(LinearClassifier(alpha="auto"), "churn", matrix).result_


def nesterov():
    return optim.Nesterov(restart=True, search=optim.Armijo(shrink=0.4))


def scheduled_sgd():
    return optim.SGD(schedules.Plateau(schedules.Power(0.02), patience=2), momentum=0.5, average=True)


CASES = {
    "classifier-unfitted": estimator(partial(LinearClassifier, alpha=0.01, l1_ratio=0.2), "churn", fitted=False),
    "regressor-unfitted": estimator(LinearRegressor, "price", fitted=False),
    "regressor-unfitted-sgd": estimator(
        lambda: LinearRegressor(optimizer=scheduled_sgd(), batch_size=8, shuffle=False), "price", matrix, False, False
    ),
    "logistic": estimator(partial(LinearClassifier, class_weight={"left": 2.0, "stayed": 1.0}), "churn"),
    "softmax": estimator(partial(LinearClassifier, class_weight="balanced", standardize=True), "grade"),
    "hinge": estimator(partial(LinearClassifier, "hinge", alpha=0.01), "churn"),
    "hinge-against-the-rest": estimator(partial(LinearClassifier, "hinge", alpha=0.01), "grade"),
    "squared-hinge": estimator(partial(LinearClassifier, "squared_hinge"), "churn"),
    "squared": estimator(partial(LinearRegressor, alpha=0), "price"),
    "huber": estimator(partial(LinearRegressor, "huber", delta=3.0), "price"),
    "quantile": estimator(partial(LinearRegressor, "quantile", quantile=0.8, alpha=0.01), "price"),
    "poisson": estimator(partial(LinearRegressor, "poisson", fit_intercept=False), "claims"),
    "gamma": estimator(partial(LinearRegressor, "gamma", warm_start=True), "cost"),
    "tweedie": estimator(partial(LinearRegressor, "tweedie", power=1.3, n_jobs=1, random_state=7), "spend"),
    "own-loss": estimator(lambda: LinearRegressor(PseudoHuber(width=2.0)), "price", refit=False),
    "lasso-sparse": estimator(
        partial(LinearRegressor, alpha=0.5, l1_ratio=1.0), "price", lambda: scipy.sparse.csr_array(matrix())
    ),
    "frame": estimator(LinearRegressor, "price", frame),
    "named-method": estimator(lambda: LinearClassifier(optimizer=nesterov(), alpha=0.01), "churn"),
    "unconverged": estimator(partial(LinearRegressor, optimizer="nesterov", max_epochs=2), "price", refit=False),
    "alpha-auto": estimator(partial(LinearClassifier, alpha="auto"), "churn", refit=False),
    "result": Case(searched, result_fields),
    "search": Case(lambda: searched().search, search_fields),
    "progress": Case(lambda: searched().trace[-1], progress_fields),
}
