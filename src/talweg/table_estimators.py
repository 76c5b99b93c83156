"""`talweg.fit` as scikit-learn estimators, whose X is a data frame of numbers, categories, dates and text."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from talweg.errors import InputError, Option
from talweg.fitting import fit
from talweg.io.table import folded
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import loss_class
from talweg.maths.methods.rule import Method
from talweg.options import ColumnOptions, ModelOptions, Names, ShapeOptions, SolverOptions, ValidationOptions
from talweg.tabular.model.table_model import TableModel
from talweg.wording import quoted


@dataclass(eq=False, repr=False, kw_only=True)
class TableEstimator(BaseEstimator):
    """What the two estimators share. scikit-learn finds the options in the signature, so each is spelled out."""

    model: str = ShapeOptions.model
    pairs: int | str = ShapeOptions.pairs
    increasing: Names = ShapeOptions.increasing
    decreasing: Names = ShapeOptions.decreasing
    linear: Names = ShapeOptions.linear
    loss: str | Loss | None = ModelOptions.loss
    power: float | None = None
    quantile: float | None = None
    delta: float | None = None
    theta: float | None = None
    alpha: float | str = ModelOptions.alpha
    l1_ratio: float = ModelOptions.l1_ratio
    class_weight: str | Mapping[Any, float] | None = ModelOptions.class_weight
    optimizer: str | Method = SolverOptions.optimizer
    tol: float | None = SolverOptions.tol
    max_epochs: int | None = SolverOptions.max_epochs
    seed: int = SolverOptions.seed
    memory: str | int | None = SolverOptions.memory
    cluster: Any = SolverOptions.cluster
    n_jobs: int | None = SolverOptions.n_jobs
    holdout: float | None = ValidationOptions.holdout
    split_by: str | None = ValidationOptions.split_by
    holdout_from: Any = ValidationOptions.holdout_from
    holdout_value: Any = ValidationOptions.holdout_value
    threshold: float | None = ValidationOptions.threshold
    errors: str | None = ValidationOptions.errors
    report: str | os.PathLike[str] | None = ValidationOptions.report
    target: str | None = ColumnOptions.target
    weight: str | None = ColumnOptions.weight
    weight_kind: str | None = ValidationOptions.weight_kind
    exposure: str | None = ColumnOptions.exposure
    offset: str | None = ColumnOptions.offset
    ignore: Names = ColumnOptions.ignore
    categorical: Names = ColumnOptions.categorical
    text: Names = ColumnOptions.text
    log: Names = ColumnOptions.log
    bins: Names | Mapping[str, int | Iterable[float]] = ColumnOptions.bins
    interact: str | Iterable[str | tuple[str, str]] = ColumnOptions.interact
    reference: Mapping[str, Any] | None = ColumnOptions.reference
    date_format: str | None = ColumnOptions.date_format
    max_categories: int = ColumnOptions.max_categories
    hash_bits: int = ColumnOptions.hash_bits
    na: Names = ()
    decimal: str | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _targets(self, X: Any, y: Any, dtype: Any) -> np.ndarray:
        if y is None and self.target is not None and self.target in (columns := _columns(X)):
            y = columns[self.target]
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)

    def _fitted(
        self, X: Any, y: np.ndarray, name: Any, sample_weight: Any, default_loss: str, **changed: Any
    ) -> TableModel:
        """`name` is the one that y came with, if any, and `changed` replaces options."""
        columns, options = _columns(X), self.get_params(deep=False) | changed
        rows = len(next(iter(columns.values()), y))
        options["target"] = self.target or _new_name(name if isinstance(name, str) else "target", columns)
        added = {options["target"]: y}
        if sample_weight is not None:
            if self.weight is not None:
                raise InputError("give either sample_weight or ", Option("weight"), ", the name of a column of X")
            options["weight"] = _new_name("sample_weight", [*columns, *added])
            added[options["weight"]] = np.asarray(sample_weight, float)
        for label, values in zip(("y", "sample_weight"), added.values(), strict=False):
            if values.shape != (rows,):
                raise InputError(f"X has {rows:,} rows, and {label} has the shape {values.shape}")
        options["loss"] = default_loss if self.loss is None else self.loss
        model = fit(_table(X, columns | added), **options)
        self.n_features_in_ = len(columns)
        if _has_names(X):
            self.feature_names_in_ = np.array(list(columns), object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return model

    def _rows(self, X: Any) -> Any:
        """Columns are matched by name. Those of an array are taken to be in the order of training's."""
        check_is_fitted(self, "model_")
        columns = _columns(X)
        if not _has_names(X):
            validate_data(self, np.zeros((1, len(columns))), reset=False)  # for its check of their number
            columns = dict(zip(getattr(self, "feature_names_in_", columns), columns.values(), strict=True))
        return _table(X, columns)


class TableRegressor(RegressorMixin, TableEstimator):
    """A linear or additive model of a number, from a table of any kinds of column.

    Parameters
    ----------
    model, pairs, increasing, decreasing, linear
        The kind of model and its shapes, as for `talweg.fit`.
    loss, power, quantile, delta, theta, alpha, l1_ratio, class_weight
        The objective, as for `talweg.fit`. The default loss is squared.
    optimizer, tol, max_epochs, seed, memory, cluster, n_jobs
        How it is solved, as for `talweg.fit`.
    holdout, split_by, holdout_from, holdout_value, threshold, errors, report
        How the model is checked, as for `talweg.fit`.
    target : str, optional
        The name of y. A column of X that has this name is not a feature.
    weight, weight_kind, exposure, offset, ignore, categorical, text, log, bins, interact, reference
        The roles of X's columns, and the features that they make, as for `talweg.fit`.
    date_format, max_categories, hash_bits, na, decimal
        How cells are read, as for `talweg.fit`.

    Attributes
    ----------
    model_ : TableModel
        What `talweg.fit` returned, which can be summarised, saved and exported.
    n_features_in_, feature_names_in_
        The number of X's columns, and their names. Those of an array are x0, x1 and so on.
    """

    model_: TableModel

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : pandas, Polars or Arrow table, dict of columns, or array of shape (n, d)
            The rows.
        y : array of shape (n,), optional
            The targets. By default they are the column `target` of X.
        sample_weight : array of shape (n,), optional
            How much each row counts.

        Returns
        -------
        self
        """
        model = self._fitted(X, self._targets(X, y, float), getattr(y, "name", None), sample_weight, "squared")
        if model.classes:
            raise InputError(Option("loss", model.target.loss.name), " predicts classes: use TableClassifier")
        self.model_ = model
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            With an exposure, the rate × the row's exposure.
        """
        rows = self._rows(X)
        return self.model_.predict(rows)


class TableClassifier(ClassifierMixin, TableEstimator):
    """A linear or additive model of classes, from a table of any kinds of column.

    Parameters
    ----------
    model, pairs, increasing, decreasing, linear
        The kind of model and its shapes, as for `talweg.fit`.
    loss, power, quantile, delta, theta, alpha, l1_ratio, class_weight
        The objective, as for `talweg.fit`. The default loss is logistic.
    optimizer, tol, max_epochs, seed, memory, cluster, n_jobs
        How it is solved, as for `talweg.fit`.
    holdout, split_by, holdout_from, holdout_value, threshold, errors, report
        How the model is checked, as for `talweg.fit`.
    target : str, optional
        The name of y. A column of X that has this name is not a feature.
    weight, weight_kind, exposure, offset, ignore, categorical, text, log, bins, interact, reference
        The roles of X's columns, and the features that they make, as for `talweg.fit`.
    date_format, max_categories, hash_bits, na, decimal
        How cells are read, as for `talweg.fit`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in order. A `threshold` is for the second.
    model_, n_features_in_, feature_names_in_
        As for `TableRegressor`.
    """

    classes_: np.ndarray
    model_: TableModel

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y, sample_weight
            As for `TableRegressor.fit`.

        Returns
        -------
        self
        """
        labels = self._targets(X, y, None)
        check_classification_targets(labels)
        fitted = partial(self._fitted, X, labels, getattr(y, "name", None), sample_weight, "logistic")
        model = fitted()
        if not model.classes:
            raise InputError(Option("loss", model.target.loss.name), " predicts numbers: use TableRegressor")
        classes = np.unique(labels)
        codes = [model.target.code(label) for label in classes]
        for label, code in zip(classes.tolist(), codes, strict=True):
            if code is None or codes.count(code) > 1:
                why = "marks a missing cell or has no weight" if code is None else "is a spelling of another"
                raise InputError(f"the label {quoted(label)} cannot be a class, since it {why}")
        if self.threshold is not None and codes == [1, 0]:  # the model puts "9" before "10", and scikit-learn after
            model = fitted(threshold=1 - self.threshold)
        self.model_, self.classes_, self._codes = model, classes, np.array(codes)
        return self

    def _gives_probabilities(self) -> bool:
        loss = loss_class(self.loss or "logistic") if isinstance(self.loss, str | None) else self.loss
        return loss.link == "logit"

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, under logistic loss.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of `classes_`.
        """
        rows = self._rows(X)
        return self.model_.predict_proba(rows)[:, self._codes]

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,) or (n, classes)
            Of two classes, the score of the second.
        """
        scores = self._scores(X)
        return scores[:, self._codes] if len(self._codes) > 2 else scores[:, 0] * (1 if self._codes[1] else -1)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's class.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`.
        """
        scores = self._scores(X)
        return self.classes_[self._codes.argsort()][self.model_.target.predicted_classes(scores)]

    def _scores(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return np.concatenate([scores for _, scores in self.model_.scored(self.model_.open(rows))])


def _has_names(X: Any) -> bool:
    return isinstance(X, Mapping) or hasattr(X, "columns")


def _columns(X: Any) -> dict[str, Any]:
    """The columns of a table or an array, by name."""
    if isinstance(X, pa.Table | pa.RecordBatch):
        found = list(zip(X.column_names, X.columns, strict=True))
    elif hasattr(X, "items") and not issparse(X):
        found = list(X.items())
    elif hasattr(X, "columns"):
        found = [(name, X[name]) for name in X.columns]
    else:
        array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        found = [(f"x{place}", column) for place, column in enumerate(array.T)]
    columns = {str(name): column for name, column in found}
    if len(columns) < len(found):
        raise InputError("X has two columns of the same name")
    return columns


def _table(X: Any, columns: dict[str, Any]) -> Any:
    """A pandas frame stays one, so that a column which is ignored may hold anything."""
    if not hasattr(X, "iloc"):
        return columns
    return type(X)({name: getattr(column, "array", column) for name, column in columns.items()}, copy=False)


def _new_name(name: str, taken: Iterable[str]) -> str:
    names = set(map(folded, taken))
    while folded(name) in names:
        name += "'"
    return name
