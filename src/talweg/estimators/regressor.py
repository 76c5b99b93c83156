"""The linear regressor."""

import contextlib
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_consistent_length, column_or_1d

from talweg.blocks.cluster import is_dask
from talweg.errors import InputError, Option
from talweg.estimators.base import LinearModel, ScoreMixin, with_shared_parameters
from talweg.estimators.dask_arrays import blank_row, chunkwise, on_workers
from talweg.estimators.scores import d2_score
from talweg.estimators.tensors import on_host, tensorwise
from talweg.glm.fit import fit_linear
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import LOSS_OF_OPTION, regression_loss


@with_shared_parameters
@dataclass(eq=False, repr=False)
class LinearRegressor(ScoreMixin, RegressorMixin, LinearModel):
    """A linear or generalised linear regression, fitted to a certified optimum with no scaling and no rate.

    Parameters
    ----------
    loss : str or Loss
        "squared", "poisson", "gamma", "tweedie", "negative_binomial", "huber" or "quantile", or a loss object.
    {shared}
    power : float
        For "tweedie": the variance is in proportion to mean^power, from 1 to 2.
    quantile : float
        For "quantile": the share of targets that should fall below the prediction.
    delta : float
        For "huber": the size of residual at which the loss turns linear.
    theta : float
        For "negative_binomial": the variance is mean + mean²/theta.
    scoring : str
        What `score` gives: "r2", or "d2" for the share of the loss that is explained, as in scikit-learn's GLMs.

    Attributes
    ----------
    coef_ : ndarray of shape (columns,)
    intercept_ : float
    result_ : Result
        How the fit ended. Its `gap` is a proved bound on how far the objective is above its minimum.
    alpha_ : float
        The alpha that was used.
    n_iter_ : int
        The number of epochs.

    Examples
    --------
    >>> model = LinearRegressor(alpha=0).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> model.coef_.round(6).tolist(), round(model.intercept_, 6)
    ([2.0], 1.0)
    """

    loss: str | Loss = "squared"
    _: KW_ONLY
    power: float = 1.5
    quantile: float = 0.5
    delta: float = 1.0
    theta: float = 1.0
    scoring: str = "r2"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with contextlib.suppress(InputError, TypeError):  # a bad option is for `fit` to report
            tags.target_tags.positive_only = self._loss().link == "log"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Minimise the objective, and prove how close the result is.

        Parameters
        ----------
        X : array-like, sparse matrix, Dask array or tensor of shape (rows, columns)
            The features.
        y : array-like of shape (rows,)
            The targets.
        sample_weight : array-like of shape (rows,), optional
            A weight for each row, zero or more.
        offset : array-like of shape (rows,), optional
            Added to the scores, such as the logarithm of an exposure.

        Returns
        -------
        self
        """
        y, sample_weight, offset = map(on_host, (y, sample_weight, offset))
        loss = self._loss()
        if is_dask(X):
            with on_workers(X, y, sample_weight, offset) as chunks:
                self._features(blank_row(X, chunks.columns), reset=True)
                return self._solve(chunks.fit, loss)
        X, y = self._training_data(X, y)
        return self._solve(partial(fit_linear, X, y, weight=sample_weight, offset=offset), loss)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from each row once, in order. Nothing is proved.

        Parameters
        ----------
        X, y, sample_weight, offset
            As in `fit`, in this process's memory.

        Returns
        -------
        self
        """
        loss = self._loss()
        X, y = self._partial_data(X, y)
        return self._partial_pass(X, y, loss, sample_weight, offset)

    @chunkwise
    @tensorwise
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The predicted mean, or quantile.

        Parameters
        ----------
        X, offset
            As in `fit`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        scores = self._scores(X, offset)
        return self._fitted_loss.mean(scores[:, 0])

    def _measure(self, y: Any, predicted: np.ndarray, weight: Any, offset: Any) -> float:
        from sklearn.metrics import r2_score  # slow to load

        if self._scoring() == "r2":
            return r2_score(y, predicted, sample_weight=weight)
        check_consistent_length(y, predicted)
        return d2_score(self._fitted_loss, column_or_1d(y), np.asarray(predicted), weight, offset)

    def _scoring(self) -> str:
        if self.scoring not in ("r2", "d2"):
            raise InputError(Option("scoring"), f' must be "r2" or "d2", not {self.scoring!r}')
        return self.scoring

    def _loss(self) -> Loss:
        self._scoring()
        return regression_loss(self.loss, **{option: getattr(self, option, None) for option in LOSS_OF_OPTION})
