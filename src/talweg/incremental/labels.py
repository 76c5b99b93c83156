"""Class labels, numbered in the order of their arrival, and predictions laid out by sorted label."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.incremental.arrays import as_targets
from talweg.incremental.learner import OnlineLearner, Scores
from talweg.incremental.state import LOGIT, MAX_CLASSES
from talweg.maths.losses.softmax import Softmax
from talweg.wording import quoted

#: So many labels at the start of a batch usually show all of its classes, which spares sorting the rest.
SAMPLE_SIZE = 64


class Labels:
    """A label has its code once it is read. The learner knows of it only once it has learned from such a row.

    Parameters
    ----------
    labels : iterable
        Those that have codes already, in order.
    """

    def __init__(self, labels: Iterable[Any] = ()) -> None:
        self.codes: dict[Any, int] = {label: code for code, label in enumerate(labels)}

    @property
    def sorted(self) -> list[Any]:
        """The labels in their own order, or by their `repr` if they have none."""
        try:
            return sorted(self.codes)
        except TypeError:
            return sorted(self.codes, key=repr)

    def add(self, labels: Iterable[Any]) -> None:
        """Give codes to all of them or, after an error, to none."""
        try:
            new = list(dict.fromkeys(plain(label) for label in labels if label not in self.codes))
        except TypeError as error:
            raise InputError(f"a label must be a single value, such as a number or text: {error}") from None
        for label in new:
            _check_present(label)
            if isinstance(label, float) and not label.is_integer():
                raise InputError(f"{label} is no class label: for amounts, use a regressor")
        if len(self.codes) + len(new) > MAX_CLASSES:
            raise InputError(
                f"the label {quoted(new[MAX_CLASSES - len(self.codes)])} makes more than {MAX_CLASSES:,} classes, "
                "the limit. For amounts, use a loss such as squared"
            )
        for label in new:
            self.codes[label] = len(self.codes)

    def declare(self, labels: Iterable[Any], learner: OnlineLearner) -> None:
        """Make classes known ahead of their rows."""
        self.add(labels)
        while learner["classes"] < len(self.codes):
            learner.add_class()

    def encode(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The code of each label, adding the new ones. The labels of rows without weight are passed over."""
        if y.dtype == bool and (self.codes.get(False), self.codes.get(True)) == (0, 1):
            return y
        weighted = weight > 0
        codes = np.zeros(len(y))
        if y.dtype == object or not weighted.any():
            labels = y[weighted].tolist()
            self.add(labels)
            codes[weighted] = [self.codes[label] for label in labels]
        else:
            codes[weighted] = self._encode_sortable(y[weighted])
        return codes

    def _encode_sortable(self, y: np.ndarray) -> np.ndarray:
        distinct = np.unique(y[:SAMPLE_SIZE])
        places = distinct.searchsorted(y)
        if not (distinct.take(places, mode="clip") == y).all():
            distinct = np.unique(y)
            places = distinct.searchsorted(y)
        labels = distinct.tolist()
        if not self.codes.keys() >= set(labels):
            first_row = np.empty(len(distinct), np.intp)
            first_row[places[::-1]] = np.arange(len(places))[::-1]  # written backwards, so the earliest row stays
            self.add(labels[k] for k in first_row.argsort())
        return np.array([self.codes[label] for label in labels])[places]

    def scores(self, learner: OnlineLearner, piece: Scores) -> np.ndarray:
        """A column for each of `sorted`. A class that was not yet known has −∞."""
        values = piece.values if piece.classes > 2 else learner.both_sides(piece.values, 1)
        whole = np.full((len(self.codes), len(values)), -np.inf if piece.classes else 0.0)
        whole[: piece.classes] = values.T[: piece.classes]
        return whole[[self.codes[label] for label in self.sorted]].T


def class_probabilities(learner: OnlineLearner, scores: np.ndarray) -> np.ndarray:
    """Probabilities from a score for each class. A loss that has none gives all to the best class."""
    if not scores.size:
        return scores
    if learner["link"] != LOGIT:
        return np.eye(scores.shape[1])[scores.argmax(axis=1)]
    if scores.shape[1] == 2:
        return binary_probabilities(scores[:, 1] - scores[:, 0])
    return Softmax().mean(scores)


def binary_probabilities(score: np.ndarray) -> np.ndarray:
    """The columns 1/(1 + eᶻ) and 1/(1 + e⁻ᶻ), from one exponential and with no temporary arrays."""
    both = np.empty((2, len(score)))
    with np.errstate(over="ignore", divide="ignore"):
        np.exp(score, out=both[0])
        np.reciprocal(both[0], out=both[1])
    both += 1
    return np.reciprocal(both, out=both).T


def is_missing(value: Any) -> bool:
    """None, or the marks that pandas has for it."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def check_no_missing(labels: Any) -> None:
    """For labels as a user gave them, before NumPy spells a NaN among text as 'nan'."""
    array = as_targets(labels)
    if array.dtype == object:
        for label in array.ravel().tolist():
            if type(label) is not str:
                _check_present(label)


def _check_present(label: Any) -> None:
    if is_missing(label) or label != label:
        raise InputError(f"a label cannot be {label!r}: leave out the rows that have none")


def plain(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if isinstance(value, np.generic) else value
