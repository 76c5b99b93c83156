"""The linear classifier."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from talweg.blocks.cluster import is_dask
from talweg.errors import InputError
from talweg.estimators.base import LinearModel, ScoreMixin, with_shared_parameters
from talweg.estimators.dask_arrays import blank_row, chunkwise, on_workers
from talweg.estimators.tensors import on_host, tensorwise
from talweg.glm.checks import check_weight
from talweg.glm.class_weights import class_weights
from talweg.glm.fit import fit_linear
from talweg.glm.predict import class_probabilities
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import classification_loss, make_loss


def _has_probabilities(model: "LinearClassifier") -> bool:
    return make_loss(model.loss).predicts_probabilities


@with_shared_parameters
@dataclass(eq=False, repr=False)
class LinearClassifier(ScoreMixin, ClassifierMixin, LinearModel):
    """A linear classifier, fitted to a certified optimum with no scaling and no rate.

    Parameters
    ----------
    loss : str or Loss
        "logistic", "hinge" or "squared_hinge", or a loss of your own.
    {shared}
    class_weight : dict or "balanced", optional
        A weight for each label, or weights that give every class the same total.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes, and otherwise a row for each class.
    classes_ : ndarray
        The sorted labels.
    result_ : Result
        How the fit ended. Its `gap` is a proved bound on how far the objective is above its minimum.
    alpha_ : float
        The alpha that was used.
    n_iter_ : int
        The number of epochs.

    Examples
    --------
    >>> model = LinearClassifier().fit([[0.0], [1.0], [2.0], [3.0]], ["no", "yes", "no", "yes"])
    >>> model.predict([[4.0]]).tolist(), model.result_.converged
    (['yes'], True)
    """

    loss: str | Loss = "logistic"
    _: KW_ONLY
    class_weight: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Minimise the objective, and prove how close the result is.

        Parameters
        ----------
        X : array-like, sparse matrix, Dask array or tensor of shape (rows, columns)
            The features.
        y : array-like of shape (rows,)
            The labels.
        sample_weight : array-like of shape (rows,), optional
            A weight for each row, zero or more.
        offset : array-like of shape (rows,) or (rows, classes), optional
            Added to the scores. With more than two classes it has a column for each.

        Returns
        -------
        self
        """
        y, sample_weight, offset = map(on_host, (y, sample_weight, offset))
        if is_dask(X):
            with on_workers(X, y, sample_weight, offset) as chunks:
                self._features(blank_row(X, chunks.columns), reset=True)
                labels = chunks.classes(self.class_weight)
                return self._solve(chunks.fit, self._loss_for(labels), labels)
        X, y = self._training_data(X, y)
        labels, codes = _encode(y)
        weight = class_weights(self.class_weight, labels.tolist(), codes, check_weight(sample_weight, len(y)))
        if weight is not None:  # a class without weight is as good as absent
            present = np.bincount(codes, weight, len(labels)) > 0
            labels, codes = labels[present], np.maximum(present.cumsum() - 1, 0)[codes]
        return self._solve(partial(fit_linear, X, codes, weight=weight, offset=offset), self._loss_for(labels), labels)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from each row once, in order. Nothing is proved.

        Parameters
        ----------
        X, y, sample_weight, offset
            As in `fit`, in this process's memory.
        classes : array-like, optional
            Labels to expect. Others are added as they come.

        Returns
        -------
        self
        """
        loss = classification_loss(self.loss, 2)
        X, y = self._partial_data(X, y)
        _encode(y)  # it refuses what are not labels
        return self._partial_pass(X, y, loss, sample_weight, offset, classes)

    @chunkwise
    @tensorwise
    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The scores.

        Parameters
        ----------
        X, offset
            As in `fit`.

        Returns
        -------
        ndarray
            The second class's score for two classes, and otherwise a column for each class.
        """
        scores = self._scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @chunkwise
    @tensorwise
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The label with the highest score.

        Parameters
        ----------
        X, offset
            As in `fit`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        scores = self.decision_function(X, offset)
        if not len(self.classes_):
            raise InputError("no row so far has had any weight, so there is no class to predict")
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    @available_if(_has_probabilities)
    @chunkwise
    @tensorwise
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The probability of each class, under the logistic loss.

        Parameters
        ----------
        X, offset
            As in `fit`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        scores = self._scores(X, offset)
        if len(self.classes_) < 2:
            return np.ones((len(scores), len(self.classes_)))
        return class_probabilities(self._fitted_loss, scores)

    def _loss_for(self, labels: np.ndarray) -> Loss:
        if len(labels) < 2:
            raise InputError(
                f"a classifier needs two classes or more, but y has only one class with any weight: {labels.tolist()}"
            )
        return classification_loss(self.loss, len(labels))


def _encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's place among them."""
    if y.dtype.kind in "iub" and y.min() >= 0 and y.max() < len(y):  # counting is quicker than sorting
        whole = y.astype(np.intp, copy=False)
        present = np.bincount(whole) > 0
        return np.flatnonzero(present).astype(y.dtype), whole if present.all() else (present.cumsum() - 1)[whole]
    if y.dtype.kind == "f":
        assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)
