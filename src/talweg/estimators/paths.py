"""`talweg.path`: the fits of a linear model for a whole sequence of penalties."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from talweg.blocks.cluster import is_dask
from talweg.errors import InputError, Option
from talweg.estimators.base import seed_of
from talweg.estimators.classifier import encode_labels
from talweg.estimators.labelled import in_column_order
from talweg.estimators.tensors import on_host
from talweg.glm.checks import check_weight
from talweg.glm.class_weights import class_weights
from talweg.glm.fit_path import fit_path
from talweg.glm.paths.result import PenaltyPath
from talweg.glm.settings import Settings
from talweg.incremental.labels import check_no_missing
from talweg.inputs import numbers
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import make_loss


def path(
    X: Any,
    y: Any,
    loss: str | Loss = "squared",
    l1_ratio: float = 1.0,
    alphas: Any = None,
    fit_intercept: bool = True,
    *,
    eps: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    class_weight: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    groups: Any = None,
    standardize: bool = False,
    tol: float | None = None,
    max_epochs: int | None = None,
    n_jobs: int | None = -1,
    random_state: Any = Settings.random_state,
    power: float | None = None,
    quantile: float | None = None,
    delta: float | None = None,
    theta: float | None = None,
) -> PenaltyPath:
    """Fit a linear model for each of a sequence of alphas, and prove how close each fit is.

    The objective is that of `LinearRegressor` and `LinearClassifier`.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (rows, columns)
        The features, in memory.
    y : array-like of shape (rows,)
        The targets, or the labels under a loss for classes.
    loss : str or Loss
        Any loss of the two estimators. A loss of your own takes labels if its `classifies` is true.
    l1_ratio : float
        The penalty's share of lasso, from 0 for ridge to 1.
    alphas : int or array-like, optional
        The alphas, in any order, or how many to take. By default there are 100, evenly spaced on a log scale from the
        smallest that makes every penalised coefficient zero. A ridge has no such alpha, and spans the values that
        `alpha="auto"` tries.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalised or bounded.
    eps : float, optional
        The last alpha of the default grid over its first. It is 1e-4, or 1e-2 with more columns than rows.
    sample_weight : array-like of shape (rows,), optional
        A weight for each row, zero or more.
    offset : array-like of shape (rows,) or (rows, classes), optional
        Added to the scores. With more than two classes it has a column for each.
    class_weight : dict or "balanced", optional
        A weight for each label, or weights that give every class the same total.
    penalty_factor : array-like, optional
        A multiplier of alpha, zero or more, for each group in the order of the sorted labels, or else for each column.
    bounds : tuple, optional
        (low, high) for the coefficients, each a number or one for each column, in the columns' own units.
    groups : array-like, optional
        A label for each column. The lasso keeps or drops the columns of a group together.
    standardize : bool
        Whether the penalty is on the coefficients of standardised columns. `coefs` is in the columns' units either way.
    tol : float, optional
        The relative gap to prove at each alpha. The default is 1e-6, or 1e-4 for a loss with a kink.
    max_epochs : int, optional
        The most epochs that the general solver may take at one alpha.
    n_jobs : int, optional
        The number of threads, or -1 for one for each core.
    random_state : int, RandomState or None
        The seed of any sampling.
    power, quantile, delta, theta : float, optional
        The parameter of "tweedie", "quantile", "huber" or "negative_binomial", as in `LinearRegressor`.

    Returns
    -------
    PenaltyPath
        It has `alphas`, `coefs`, `intercepts`, `objectives`, `gaps` and `converged`, each with one row for each alpha,
        largest first, and also `nonzero`, `classes` and `feature_names`.

    Warns
    -----
    ConvergenceWarning
        If some fit was not proved to be within `tol`. Its gap is still true.

    Examples
    --------
    >>> found = path([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]], [4.0, -4.0, 1.0, -1.0], alphas=[2, 1, 0.25])
    >>> found.coefs.round(6).tolist()
    [[0.0, 0.0], [2.0, 0.0], [3.5, 0.5]]
    """
    if is_dask(X):
        raise InputError('a path needs X in memory: compute it first, or fit on Dask with alpha="auto"')
    if y is None:
        raise InputError("a path needs the targets, but y is None")
    made = make_loss(loss, power=power, quantile=quantile, delta=delta, theta=theta)
    names = _column_names(X)
    settings = Settings(
        l1_ratio=l1_ratio,
        fit_intercept=fit_intercept,
        standardize=standardize,
        tol=tol,
        max_epochs=max_epochs,
        n_jobs=n_jobs,
        random_state=seed_of(random_state),
        **in_column_order(penalty_factor, bounds, groups, names),
    )
    if tol == 0:
        raise InputError(Option("tol"), " must be above 0 on a path, since every point is certified")
    X, y, sample_weight, offset = map(on_host, (X, y, sample_weight, offset))
    # Values are checked by the first pass that reads them, which also names the row and column.
    X = check_array(X, ["csc", "csr"], dtype=[np.float64, np.float32], ensure_all_finite=False, input_name="X")
    column, labels = column_or_1d(y, warn=True), None
    check_consistent_length(X, column)
    weight = check_weight(sample_weight, len(column))
    if made.classifies:
        check_no_missing(y)
        labels, column = encode_labels(column)
        weight = class_weights(class_weight, labels.tolist(), column, weight)
        _check_classes(labels, np.bincount(column, weight, len(labels)))
        made = made.for_classes(len(labels))
    elif class_weight is not None:
        raise InputError(Option("class_weight"), f" needs a loss for classes, and {made.name!r} is one for numbers")
    else:
        column = numbers("y", column)
    known = [] if labels is None else labels.tolist()
    found = fit_path(X, column, made, settings, alphas, eps, labels=known, weight=weight, offset=offset)
    return replace(found, classes=labels, feature_names=names)


def _column_names(X: Any) -> np.ndarray | None:
    """An Arrow table's `columns` are its values, and a name in a pandas MultiIndex is a tuple."""
    if not hasattr(X, "columns"):
        return None
    return np.fromiter(X.schema.names if hasattr(type(X), "column_names") else X.columns, object)


def _check_classes(labels: np.ndarray, totals: np.ndarray) -> None:
    if len(labels) < 2:
        raise InputError(f"this loss needs two classes or more, but y has only one class: {labels.tolist()}")
    if not totals.all():
        raise InputError(f"the class {labels.tolist()[totals.argmin()]!r} has no weight: leave its rows out")
