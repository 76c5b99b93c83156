"""The linear classifier."""

from collections.abc import Mapping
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
from talweg.estimators import weightless
from talweg.estimators.base import Fit, LinearModel, ScoreMixin, with_shared_parameters
from talweg.estimators.dask_arrays import blank_row, chunkwise, on_workers
from talweg.estimators.tensors import on_host, tensorwise
from talweg.glm.checks import check_offset, check_weight
from talweg.glm.class_weights import class_weights
from talweg.glm.fit import fit_linear
from talweg.glm.predict import class_probabilities
from talweg.incremental.arrays import checked_weights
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
        The sorted labels, including any whose rows all have weight zero.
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

    #: Which of `classes_` have had any weight since `fit`. None is all of them.
    _weighted = None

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
                every = weightless.ChunksOfAllClasses(chunks.cluster)
                labels = every.classes(self.class_weight)
                weighted = np.isin(labels, chunks.classes(self.class_weight))
                loss = self._loss_for(labels, weighted)
                fit = self._fit_for(loss, weighted, every.fit, chunks.fit if offset is None else None, offset)
                return self._solve(chunks.fit if weighted.all() else fit, loss, labels, weighted)
        X, y = self._training_data(X, y)
        labels, codes = encode_labels(y)
        weight = class_weights(self.class_weight, labels.tolist(), codes, check_weight(sample_weight, len(y)))
        weighted = np.full(len(labels), True) if weight is None else np.bincount(codes, weight, len(labels)) > 0
        loss = self._loss_for(labels, weighted)
        whole, part = partial(fit_linear, X, codes, weight=weight, offset=offset), None
        if not weighted.all() and (offset is None or weighted.sum() > 2):  # two classes take only one offset a row
            offsets = check_offset(offset, len(y), len(labels))
            codes = np.maximum(weighted.cumsum() - 1, 0)[codes]
            part = partial(
                fit_linear, X, codes, weight=weight, offset=None if offsets is None else offsets[:, weighted]
            )
        return self._solve(self._fit_for(loss, weighted, whole, part, offset), loss, labels, weighted)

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
        labels, codes = encode_labels(y)
        weighted = np.bincount(codes, checked_weights(on_host(sample_weight), len(y)), len(labels)) > 0
        if isinstance(self.class_weight, Mapping):
            weighted &= [self.class_weight.get(label) != 0 for label in labels.tolist()]
        if weighted.any() and not weighted.all():  # a batch with no weight at all changes nothing
            classes = [*labels[~weighted].tolist(), *np.ravel([] if classes is None else on_host(classes)).tolist()]
        intercept = None
        absent: list[Any] = []
        if self._weighted is not None and not self._weighted.all():
            now = self._weighted | np.isin(self.classes_, labels[weighted])
            intercept = None if np.array_equal(now, self._weighted) else self._starting_intercept(now)
            absent = self.classes_[~now].tolist()
        self._partial_pass(X, y, loss, sample_weight, offset, classes, intercept)
        self._weighted = ~np.isin(self.classes_, absent) if absent else None
        return self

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

    @available_if(_has_probabilities)
    @chunkwise
    @tensorwise
    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The logarithm of each class's probability, which keeps its digits where that rounds to 0 or to 1.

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
            return np.zeros((len(scores), len(self.classes_)))
        if self._fitted_loss.outputs > 1:
            scores = scores - scores.max(axis=1, keepdims=True)
            return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return -np.logaddexp(0, -scores if scores.shape[1] > 1 else np.hstack([scores, -scores]))

    def _measure(self, y: Any, predicted: np.ndarray, weight: Any, offset: Any) -> float:
        from sklearn.metrics import accuracy_score  # slow to load

        return accuracy_score(y, predicted, sample_weight=weight)

    def _loss_for(self, labels: np.ndarray, weighted: np.ndarray) -> Loss:
        if len(labels) < 2:
            raise InputError(f"a classifier needs two classes or more, but y has only one class: {labels.tolist()}")
        if not weighted.any():
            raise InputError("the weight of every class is zero, so there is nothing to fit")
        return classification_loss(self.loss, len(labels))

    def _fit_for(self, loss: Loss, weighted: np.ndarray, whole: Fit, part: Fit | None, offset: Any) -> Fit:
        """The way to a model of every class. `whole` fits them all, and `part`, if any, only the `weighted` ones."""
        if weightless.has_no_optimum(loss, weighted, self.fit_intercept):
            if weighted.sum() > 1 and part:
                return partial(weightless.fit_weighted, part, weighted)
            if weighted.sum() == 1 and offset is None and self.bounds is None and not isinstance(self.alpha, str):
                return partial(weightless.fit_constant, self.n_features_in_, weighted)
        return partial(weightless.fit_whole, whole, weighted)

    def _starting_intercept(self, weighted: np.ndarray | None) -> Any:
        before = self._weighted
        if before is None or weighted is None or len(before) != len(weighted):
            return self.intercept_
        return weightless.raised(self.intercept_, before, weighted & ~before)


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's place among them."""
    if y.dtype.kind in "iub" and (low := y.min()) >= 0 and (high := y.max()) < len(y):  # counting beats sorting
        whole = y.astype(np.intp, copy=False)
        present = np.full(2, True) if (low, high) == (0, 1) else np.bincount(whole) > 0
        return np.flatnonzero(present).astype(y.dtype), whole if present.all() else (present.cumsum() - 1)[whole]
    if y.dtype.kind == "f":
        assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)
