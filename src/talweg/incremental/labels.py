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


class Labels:
    """A label has its code once it is read. The learner knows of it only once it has learned from such a row."""

    def __init__(self, labels: Iterable[Any] = ()) -> None:
        self.codes: dict[Any, int] = {label: code for code, label in enumerate(labels)}

    @property
    def sorted(self) -> list[Any]:
        try:
            return sorted(self.codes)
        except TypeError:
            return sorted(self.codes, key=repr)

    def add(self, labels: Iterable[Any]) -> None:
        """All of them or, after an error, none."""
        try:
            new = list(dict.fromkeys(plain(label) for label in labels if label not in self.codes))
        except TypeError as error:
            raise InputError(f"a label must be a single value, such as a number or text: {error}") from None
        for label in new:
            _refuse_missing(label)
            if isinstance(label, float) and not label.is_integer():
                raise InputError(f"{label} is no class label: for amounts, use a regressor")
        if len(self.codes) + len(new) > MAX_CLASSES:
            raise InputError(
                f"the label {quoted(new[MAX_CLASSES - len(self.codes)])} makes more than {MAX_CLASSES:,} classes, "
                "the limit. For amounts, use a loss such as squared"
            )
        self.codes.update(zip(new, range(len(self.codes), MAX_CLASSES), strict=False))

    def declare(self, labels: Iterable[Any], learner: OnlineLearner) -> None:
        """Make classes known ahead of their rows."""
        self.add(labels)
        while learner["classes"] < len(self.codes):
            learner.add_class()

    def encode(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The labels of rows without weight are passed over."""
        if y.dtype == bool and (self.codes.get(False), self.codes.get(True)) == (0, 1):
            return y
        live, codes = weight > 0, np.zeros(len(y))
        if y.dtype == object or not live.any():
            self.add(labels := y[live].tolist())
            codes[live] = [self.codes[label] for label in labels]
        else:
            y = y[live]
            found = np.unique(y[:64])
            if not (found.take(places := found.searchsorted(y), mode="clip") == y).all():  # spares most sorting
                found = np.unique(y)
                places = found.searchsorted(y)
            if not self.codes.keys() >= set(labels := found.tolist()):
                first = np.empty(len(found), np.intp)
                first[places[::-1]] = np.arange(len(places))[::-1]
                self.add(labels[k] for k in first.argsort())
            codes[live] = np.array([self.codes[label] for label in labels])[places]
        return codes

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
    found = np.empty((2, len(score)))
    with np.errstate(over="ignore", divide="ignore"):
        np.reciprocal(np.exp(score, out=found[0]), out=found[1])
    found += 1
    return np.reciprocal(found, out=found).T


def is_missing(value: Any) -> bool:
    """None, or the marks that pandas has for it."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def check_no_missing(labels: Any) -> None:
    """For labels as a user gave them, before NumPy spells a NaN among text as 'nan'."""
    if (found := as_targets(labels)).dtype == object:
        for label in found.ravel().tolist():
            if type(label) is not str:
                _refuse_missing(label)


def _refuse_missing(label: Any) -> None:
    if is_missing(label) or label != label:
        raise InputError(f"a label cannot be {label!r}: leave out the rows that have none")


def plain(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if isinstance(value, np.generic) else value
