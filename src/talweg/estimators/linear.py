"""scikit-learn estimators."""

import sys
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from talweg.blocks.cluster import is_dask
from talweg.errors import InputError
from talweg.estimators.dask_arrays import blank_row, chunkwise, on_workers
from talweg.estimators.tensors import as_rows, on_device, on_host, tensorwise
from talweg.glm import fit as linear
from talweg.glm.checks import check_offset, check_weight
from talweg.glm.result import Progress
from talweg.glm.settings import Settings
from talweg.incremental.config import LearnerConfig
from talweg.incremental.labels import check_no_missing
from talweg.incremental.partial import PartialFit
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import classification_loss, regression_loss
from talweg.maths.methods.rule import Method


class _Linear(BaseEstimator):
    coef_: np.ndarray
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")  # a fit that was refused may have left n_features_in_

    def _features(self, X: Any, reset: bool) -> Any:
        # Values are checked by the first pass that reads them, which also names the row and column.
        options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
        X = as_rows(X)
        return validate_data(self, X, reset=reset, skip_check_array=on_device(X), **options)

    def _training_data(self, X: Any, y: Any, reset: bool = True) -> tuple[Any, np.ndarray]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        X, column = self._features(X, reset), column_or_1d(y, warn=True)
        check_consistent_length(X, column)
        if is_classifier(self):
            check_no_missing(y)
        return X, column

    def _solve(self, fit: Callable[..., linear.Solution], loss: Loss, labels: list[Any]) -> Settings:
        classes = len(labels)
        asked = {field.name: getattr(self, field.name, field.default) for field in fields(Settings)}
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            asked["random_state"] = int(check_random_state(self.random_state).randint(2**31 - 1))
        settings, start = Settings(**asked), None
        if self.warm_start and hasattr(self, "coef_"):
            start = np.column_stack([np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)])
            if start.shape != (classes if classes > 2 else 1, self.n_features_in_ + 1):
                raise InputError("warm_start needs the same columns and number of classes as the last fit")
        observer = _print_progress if self.verbose else None
        coef, intercept, self.result_ = fit(loss, settings, labels=labels, start=start, observer=observer)
        self.coef_, self.intercept_ = (coef, intercept) if classes else (coef[0], float(intercept[0]))
        self.alpha_ = self.result_.search.alpha if self.result_.search else float(self.alpha)
        self.n_iter_ = max(entry.epoch for entry in self.result_.trace)
        self._fitted_loss = loss
        self._partial: PartialFit | None = None
        return settings

    def _go_on(self, X: Any, y: Any, loss: Loss, weight: Any, offset: Any, classes: Any = None) -> Self:
        """One pass of `partial_fit`. A batch that is refused changes nothing."""
        classify, fitted = is_classifier(self), hasattr(self, "coef_")
        if self.batch_size not in (None, 1):
            raise InputError(f"partial_fit steps after each row, so batch_size cannot be {self.batch_size!r}")
        recipe = LearnerConfig(
            loss, classify, self.optimizer, self.alpha, self.l1_ratio, True, self.fit_intercept, self.standardize
        )
        if is_dask(X) or on_device(as_rows(X)):
            raise InputError("partial_fit takes rows in this process's memory: give it one block at a time")
        X, y = self._training_data(X, on_host(y), reset=not fitted)
        if classify:
            _encode(y)
        start = (self.coef_, self.intercept_, getattr(self, "classes_", ())) if fitted else None
        state = getattr(self, "_partial", None) or PartialFit(recipe, X.shape[1], start)
        if state.learner.config != recipe:
            raise InputError("the settings have changed since partial_fit began: clone the estimator, or call fit")
        factors = getattr(self, "class_weight", None)
        coef, intercept, self.result_ = state.learn(X, y, on_host(weight), on_host(offset), on_host(classes), factors)
        self.coef_, self.intercept_ = (coef, intercept) if classify else (coef[0], float(intercept[0]))
        self._partial, self.alpha_, self.n_iter_ = state, float(self.alpha), 1
        self._fitted_loss = recipe.loss_for(len(coef))
        if classify:
            self.classes_ = np.array(state.labels.sorted, object if y.dtype == object else None)
        return self

    def _scores(self, X: Any, offset: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        X = self._features(X, reset=False)
        coef = np.atleast_2d(self.coef_)
        if coef.shape[1:] != X.shape[1:]:  # after a fit that was refused, or an edit; kernels check no bounds
            raise InputError(f"X has {X.shape[1]} columns, but coef_ has the shape {np.shape(self.coef_)}: fit again")
        scores = linear.linear_scores(X, coef, np.atleast_1d(self.intercept_))
        return scores if offset is None else scores + check_offset(offset, *scores.shape)

    def _conclude(self, settings: Settings, stacklevel: int = 4) -> Self:
        if self.result_.status == "interrupted":  # the work so far stays on the estimator
            raise KeyboardInterrupt
        linear.warn_unless_converged(self.result_, settings, stacklevel)
        return self


class _Score:
    """scikit-learn's metrics read only what is on the host, and its `score` knows of no offset."""

    def score(self: Any, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor."""
        from sklearn.metrics import accuracy_score, r2_score  # slow to load

        predicted = self.predict(as_rows(X)) if offset is None else self.predict(as_rows(X), offset)
        measure = accuracy_score if is_classifier(self) else r2_score
        return float(measure(on_host(y), predicted, sample_weight=on_host(sample_weight)))


def _print_progress(now: Progress) -> None:
    line = f"epoch {now.epoch}: objective {now.objective:.10g}, gap {now.gap:.1e}, {now.passes:.1f} passes"
    print(line, file=sys.stderr)


class LinearClassifier(_Score, ClassifierMixin, _Linear):
    """A linear classifier, fitted to a certified optimum with no scaling and no rate.

    `loss` is "logistic", "hinge" or "squared_hinge". After `fit`, `result_.gap` is a proved bound on how far
    the objective is above its minimum. docs/estimators.md describes every option.

    >>> model = LinearClassifier().fit([[0.0], [1.0], [2.0], [3.0]], ["no", "yes", "no", "yes"])
    >>> model.predict([[4.0]]).tolist(), model.result_.converged
    (['yes'], True)
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        *,
        alpha: float | str = 1e-4,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        optimizer: str | Method = "auto",
        tol: float | None = None,
        max_epochs: int | None = None,
        batch_size: int | None = None,
        shuffle: bool = True,
        class_weight: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        y, sample_weight, offset = map(on_host, (y, sample_weight, offset))
        if is_dask(X):
            with on_workers(X, y, sample_weight, offset) as chunks:
                self._features(blank_row(X, chunks.columns), reset=True)
                return self._classify(chunks.fit, chunks.classes(self.class_weight))
        X, y = self._training_data(X, y)
        labels, codes = _encode(y)
        weight = linear.class_weights(self.class_weight, labels.tolist(), codes, check_weight(sample_weight, len(y)))
        if weight is not None:  # a class without weight is as good as absent
            present = np.bincount(codes, weight, len(labels)) > 0
            labels, codes = labels[present], np.maximum(present.cumsum() - 1, 0)[codes]
        return self._classify(partial(linear.fit_linear, X, codes, weight=weight, offset=offset), labels)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from each row once, in order. `classes` may name some ahead of their rows, and others are added."""
        return self._go_on(X, y, classification_loss(self.loss, 2), sample_weight, offset, classes)

    def _classify(self, fit: Callable[..., linear.Solution], labels: np.ndarray) -> Self:
        if len(labels) < 2:
            raise InputError(
                f"a classifier needs two classes or more, but y has only one class with any weight: {labels.tolist()}"
            )
        settings = self._solve(fit, classification_loss(self.loss, len(labels)), labels.tolist())
        self.classes_ = labels
        return self._conclude(settings, stacklevel=5)

    @chunkwise
    @tensorwise
    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        scores = self._scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @chunkwise
    @tensorwise
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        scores = self.decision_function(X, offset)
        if not len(self.classes_):
            raise InputError("no row so far has had any weight, so there is no class to predict")
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    @available_if(lambda self: self.loss == "logistic" or getattr(self.loss, "link", "") == "logit")
    @chunkwise
    @tensorwise
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        scores = self._scores(X, offset)
        if len(self.classes_) < 2:
            return np.ones((len(scores), len(self.classes_)))
        return linear.class_probabilities(self._fitted_loss, scores)


def _encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's place among them."""
    if y.dtype.kind in "iub" and y.min() >= 0 and y.max() < len(y):  # counting is quicker than sorting
        present = np.bincount(whole := y.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(y.dtype), whole if present.all() else (present.cumsum() - 1)[whole]
    if y.dtype.kind == "f":
        assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


class LinearRegressor(_Score, RegressorMixin, _Linear):
    """A linear or generalised linear regression, fitted to a certified optimum with no scaling and no rate.

    `loss` is "squared", "poisson", "gamma", "tweedie" (with `power`), "huber" (with `delta`) or "quantile"
    (with `quantile`). After `fit`, `result_.gap` is a proved bound on how far the objective is above its
    minimum. docs/estimators.md describes every option.

    >>> model = LinearRegressor(alpha=0).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> model.coef_.round(6).tolist(), round(model.intercept_, 6)
    ([2.0], 1.0)
    """

    def __init__(
        self,
        loss: str | Loss = "squared",
        *,
        alpha: float | str = 1e-4,
        l1_ratio: float = 0.0,
        power: float = 1.5,
        quantile: float = 0.5,
        delta: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        optimizer: str | Method = "auto",
        tol: float | None = None,
        max_epochs: int | None = None,
        batch_size: int | None = None,
        shuffle: bool = True,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self.loss, "name", self.loss) in ("poisson", "gamma", "tweedie")
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        y, sample_weight, offset = map(on_host, (y, sample_weight, offset))
        loss = regression_loss(self.loss, power=self.power, quantile=self.quantile, delta=self.delta)
        if is_dask(X):
            with on_workers(X, y, sample_weight, offset) as chunks:
                self._features(blank_row(X, chunks.columns), reset=True)
                return self._conclude(self._solve(chunks.fit, loss, []))
        solve = partial(linear.fit_linear, *self._training_data(X, y), weight=sample_weight, offset=offset)
        return self._conclude(self._solve(solve, loss, []))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from each row once, in order."""
        loss = regression_loss(self.loss, power=self.power, quantile=self.quantile, delta=self.delta)
        return self._go_on(X, y, loss, sample_weight, offset)

    @chunkwise
    @tensorwise
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        scores = self._scores(X, offset)
        return self._fitted_loss.mean(scores[:, 0])
