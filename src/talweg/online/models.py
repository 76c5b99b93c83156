"""The online classifier and regressor."""

import math
import os
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.incremental.arrays import as_targets, checked_amounts, checked_weights
from talweg.incremental.config import LearnerConfig
from talweg.incremental.labels import Labels, binary_probabilities, class_probabilities
from talweg.incremental.learner import OnlineLearner, Scores, learner_arrays, learner_from
from talweg.incremental.memory import check_room
from talweg.incremental.state import ROW_WEIGHT, TARGET
from talweg.incremental.summary import measures, summarise
from talweg.inputs import LARGEST
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import classification_loss, regression_loss
from talweg.maths.methods.rule import Method
from talweg.online.batches import BatchReader
from talweg.online.features import FeatureIndex
from talweg.online.locks import give_lock
from talweg.online.single import RowBuffer
from talweg.saving import container, serialiser
from talweg.wording import counted

KIND = "online"
Row = Mapping[Any, Any]
NUMBER = float, int
#: The exponential of a larger score would overflow.
MAX_LOG_ODDS = 700.0


def _target_floor(loss: Loss) -> float:
    """A target above this is spared the full check, which takes longer than learning from the row."""
    if loss.link != "log":
        return -LARGEST
    invalid = loss.invalid_targets(np.zeros(1))
    return 0.0 if invalid and invalid[0].any() else math.nextafter(0.0, -1.0)


@dataclass(frozen=True)
class OnlineDescription:
    """The JSON of an online model's file."""

    learner: LearnerConfig
    labels: tuple[Hashable, ...]
    #: The features' names, by slot.
    names: tuple[Hashable, ...]
    interact: tuple[Hashable, ...]
    hash_bits: int | None
    width: int | None


class OnlineModel:
    """What the classifier and the regressor share. Calls from several threads take turns."""

    _lock: Any

    def _start(self, learner: OnlineLearner, features: FeatureIndex, labels: Labels, width: int | None = None) -> None:
        self._learner = learner
        self._features = features
        self._labels = labels
        self._batches = BatchReader(learner, features, width)
        self._row = RowBuffer(learner, features)
        give_lock(self)
        self._link = learner.config.loss.link
        self._target_floor = _target_floor(learner.config.loss)

    def __repr__(self) -> str:
        return (
            f"<talweg online {type(self).__name__}: {self._learner.config.loss.name} loss, {counted(self.rows, 'row')}>"
        )

    @property
    def rows(self) -> int:
        """The number of rows that it has learned from."""
        return int(self._learner["steps"])

    @property
    def measures(self) -> dict[str, float]:
        """The progressive `loss`, with `accuracy` or with `rmse` and `mae`."""
        return measures(self._learner)

    def summary(self) -> str:
        """What it has learned from, how well it has predicted, and the largest effects.

        Returns
        -------
        str
            Lines to print.
        """
        return summarise(self._learner, self._labels, self._features.label)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all of its state, so that the loaded model goes on exactly as this one would.

        Parameters
        ----------
        path : str or path
            The model file. An earlier one stays intact until the new one is complete.
        """
        with self._lock:
            parts, arrays = self._parts()
            serialiser.save(path, KIND, OnlineDescription(learner=parts.pop("recipe"), **parts), arrays)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn from each row in turn, as `learn_one` would.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows, in order.
        y : array of shape (rows,)
            Their labels or targets.
        w : float or array of shape (rows,), optional
            The rows' weights, zero or more.
        """
        with self._lock:
            deque(self._progressive(X, y, w, delay=0), maxlen=0)  # the predictions are not wanted

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            parts, arrays = self._parts()
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"parts": parts, "arrays": arrays, "public": public}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts = state["parts"]
        learner = learner_from(parts["recipe"], state["arrays"], len(parts["labels"]))
        features = FeatureIndex(parts["interact"], parts["hash_bits"], parts["names"])
        if len(features.names) != learner.slots:
            raise ValueError("its names do not match its features")
        vars(self).update(state.get("public", ()))
        self._start(learner, features, Labels(parts["labels"]), parts["width"])

    def _parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        features = self._features
        return {
            "recipe": self._learner.config,
            "labels": list(self._labels.codes),
            "names": features.names[1:],
            "interact": features.pairs,
            "hash_bits": features.bits,
            "width": self._batches.width,
        }, learner_arrays(self._learner)

    def _prepare_to_learn(self, w: Any) -> bool:
        """Whether a row of this weight is to be learned from. Any rows that were waiting go first."""
        if not (isinstance(w, Real | np.bool_) and 0 <= float(w) < LARGEST):
            raise InputError(f"the weight w must be a finite number, zero or more, not {w!r}")
        if w and self._learner.delayed:
            self._learner.learn_delayed()
            self._row.unbind()
        return bool(w)

    def _targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return checked_amounts(y, self._learner.config.loss)

    def _scores(self, X: Any) -> np.ndarray:
        """Of rows that leave no trace."""
        batch = self._batches.checked(X)
        chunks = self._batches.rows(batch, np.zeros((batch.X.shape[0], 2)))
        return np.concatenate([np.empty((0, self._learner.outputs)), *map(self._learner.scores, chunks)])

    def _progressive(self, X: Any, y: Any, sample_weight: Any, delay: int) -> Iterator[Scores]:
        if not isinstance(delay, Integral) or delay < 0:
            raise InputError(f"delay must be a number of rows, zero or more, not {delay!r}")
        batch = self._batches.checked(X)
        y = as_targets(y)
        if y.shape != batch.X.shape[:1]:
            raise InputError(f"y has the shape {y.shape}, and must have the shape {batch.X.shape[:1]}")
        weight = checked_weights(sample_weight, len(y))
        responses = np.empty((len(y), 2))
        known = len(self._labels.codes)
        responses[:, TARGET] = self._targets(y, weight)
        responses[:, ROW_WEIGHT] = weight
        try:
            self._batches.check_fits(batch, len(self._labels.codes), int(delay))
        except InputError:  # a batch that is refused adds no class
            self._labels = Labels(list(self._labels.codes)[: max(known, int(self._learner["classes"]))])
            raise
        self._row.unbind()
        for rows in self._batches.rows(batch, responses):
            yield from self._learner.run(rows, int(delay))


class Classifier(OnlineModel):
    """A linear classifier that learns row by row. Features and classes may first appear at any time.

    Parameters
    ----------
    loss : str or Loss
        "logistic", "hinge", "squared_hinge", or a loss of two classes coded 0 and 1.
    optimizer : str or Rule
        "auto" mixes eight AdaGrad learners. Otherwise the name or the object of a rule that takes one row at a time.
    alpha, l1_ratio : float
        The strength of the elastic net, and the share of it that is L1.
    interact : str or sequence, optional
        Pairs of features to multiply, each as "a:b" or (a, b).
    hash_bits : int, optional
        The first 2^bits features have coefficients of their own, and later ones share as many more by hash.
    classes : iterable, optional
        Any labels that are known beforehand. A boolean label implies both.

    Examples
    --------
    >>> model = Classifier()
    >>> for hour in range(200):
    ...     model.learn_one({"hour": hour % 24, "sky": "clear"}, hour % 24 > 11)
    >>> model.predict_one({"hour": 20, "sky": "clear"})
    True
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        *,
        optimizer: str | Method = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        interact: str | Sequence[Any] | None = None,
        hash_bits: int | None = None,
        classes: Iterable[Any] | None = None,
    ) -> None:
        chosen = classification_loss(loss, 2)
        config = LearnerConfig(chosen, classify=True, optimizer=optimizer, alpha=alpha, l1_ratio=l1_ratio)
        self._start(OnlineLearner(config), FeatureIndex(interact, hash_bits), Labels())
        if isinstance(classes, str):
            raise InputError(f"classes must be a list of labels, not the text {classes!r}")
        self._labels.declare(() if classes is None else classes, self._learner)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels so far, in the order of `progressive`'s columns."""
        return tuple(self._labels.sorted)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn from one row.

        Parameters
        ----------
        x : dict
            Its features. Text is a category, and None or NaN is missing.
        y : hashable
            Its label.
        w : float
            The row's weight, zero or more.
        """
        with self._lock:
            if (w == 1.0 and not self._learner.delayed) or self._prepare_to_learn(w):
                try:
                    code = self._labels.codes[y]
                except (KeyError, TypeError):
                    code = -1
                if code < 0:
                    names, _ = self._features.entries(x)  # a row that is refused adds no class
                    check_room(self._learner, self._features.slots_with(names), len(self._labels.codes) + 1)
                    self._declare_booleans(isinstance(y, bool | np.bool_))
                    self._labels.add([y])
                    code = self._labels.codes[y]
                self._row.process(x, code, w, True)

    def predict_proba_one(self, x: Row) -> dict[Any, float]:
        """The probabilities of one row's classes. A hinge loss gives all to the best class.

        Parameters
        ----------
        x : dict
            Its features.

        Returns
        -------
        dict
            By label, for the classes that it has learned of.
        """
        with self._lock:
            scores = self._row.process(x, 0.0, 1.0, False)
            labels = self._labels.codes
            if len(labels) != 2 or self._link != "logit" or self._learner.delayed:
                return self._probabilities(scores)
            z = scores[0]
            first, second = labels
        odds = math.exp(z if z < MAX_LOG_ODDS else MAX_LOG_ODDS)
        return {first: 1.0 / (1.0 + odds), second: odds / (1.0 + odds)}

    def _probabilities(self, scores: Sequence[float]) -> dict[Any, float]:
        """For any loss and number of classes. Labels that only delayed rows have brought are left out."""
        labels = self._labels.codes
        known = int(self._learner["classes"]) if self._learner.delayed else len(labels)
        values = list(scores) if known > 2 else [-scores[0] / 2, scores[0] / 2][:known]
        top = max(values, default=0.0)
        if self._link != "logit":
            return {label: float(k == values.index(top)) for k, label in zip(range(known), labels, strict=False)}
        values = [math.exp(value - top) for value in values]
        total = sum(values)
        return {label: value / total for label, value in zip(labels, values, strict=False)}

    def predict_one(self, x: Row) -> Any:
        """Predict one row's label.

        Parameters
        ----------
        x : dict
            Its features.

        Returns
        -------
        label or None
            The likeliest, or None before the first.
        """
        found = self.predict_proba_one(x)
        return max(found, key=found.__getitem__, default=None)

    def predict_proba_many(self, X: Any) -> dict[Any, np.ndarray]:
        """What `predict_proba_one` gives for each row.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows.

        Returns
        -------
        dict of ndarray
            By label, for the classes that it has learned of: a probability for each row.
        """
        with self._lock:
            return self._probabilities_by_label(self._scores(X))

    def predict_many(self, X: Any) -> list[Any]:
        """What `predict_one` gives for each row.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows.

        Returns
        -------
        list
            The likeliest label of each, or None before the first.
        """
        with self._lock:
            scores = self._scores(X)
            found = self._probabilities_by_label(scores)
        labels = list(found)
        return [labels[k] for k in np.argmax(list(found.values()), axis=0)] if labels else [None] * len(scores)

    def _probabilities_by_label(self, scores: np.ndarray) -> dict[Any, np.ndarray]:
        known = int(self._learner["classes"])
        by_class = scores if known > 2 else self._learner.both_sides(scores, 1)[:, :known]
        return dict(zip(self._labels.codes, class_probabilities(self._learner, by_class).T, strict=False))

    def progressive(self, X: Any, y: Any, sample_weight: Any = None, delay: int = 0) -> np.ndarray:
        """Predict each row in turn, then learn from the one `delay` rows before it.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows, in order.
        y : array of shape (rows,)
            Their labels.
        sample_weight : array of shape (rows,), optional
            A row of weight zero is only predicted.
        delay : int
            By how many rows the labels are late. The last `delay` rows wait for the next call.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, with a column for each of `classes`.
        """
        with self._lock:
            pieces = list(self._progressive(X, y, sample_weight, delay))
            labels = self._labels
            if self._link == "logit" and len(labels.codes) == 2 and {piece.classes for piece in pieces} == {2}:
                found = binary_probabilities(np.concatenate([piece.values[:, 0] for piece in pieces]))
                return found if labels.sorted == list(labels.codes) else found[:, ::-1]
            scores = [labels.scores(self._learner, piece) for piece in pieces]
            return class_probabilities(self._learner, np.concatenate([np.empty((0, len(labels.codes))), *scores]))

    def _targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if weight.any():
            self._declare_booleans(isinstance(y[(weight > 0).argmax()], bool | np.bool_))
        return self._labels.encode(y, weight)

    def _declare_booleans(self, boolean: bool) -> None:
        """A first label that is boolean implies both classes."""
        if boolean and not self._labels.codes:
            self._labels.declare((False, True), self._learner)


class Regressor(OnlineModel):
    """A linear or generalised linear regression that learns row by row, in any units.

    Parameters
    ----------
    loss : str or Loss
        "squared", "poisson", "gamma", "tweedie", "negative_binomial", "huber", "quantile", or a loss object.
    optimizer : str or Rule
        "auto" mixes eight AdaGrad learners. Otherwise the name or the object of a rule that takes one row at a time.
    alpha, l1_ratio : float
        The strength of the elastic net, and the share of it that is L1.
    interact : str or sequence, optional
        Pairs of features to multiply, each as "a:b" or (a, b).
    hash_bits : int, optional
        The first 2^bits features have coefficients of their own, and later ones share as many more by hash.
    power : float
        For "tweedie", the power of the mean that the variance is in proportion to.
    quantile : float
        For "quantile", the one to predict.
    delta : float
        For "huber", where the loss turns linear. It is in standard deviations of the target, unless a rate is given.
    theta : float
        For "negative_binomial", the variance is mean + mean²/theta.

    Examples
    --------
    >>> model = Regressor()
    >>> for k in range(2000):
    ...     model.learn_one({"area": 50 + k % 100}, 3000 * (50 + k % 100))
    >>> round(model.predict_one({"area": 80}), -4)
    240000.0
    """

    def __init__(
        self,
        loss: str | Loss = "squared",
        *,
        optimizer: str | Method = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        interact: str | Sequence[Any] | None = None,
        hash_bits: int | None = None,
        power: float = 1.5,
        quantile: float = 0.5,
        delta: float = 1.0,
        theta: float = 1.0,
    ) -> None:
        chosen = regression_loss(loss, power=power, quantile=quantile, delta=delta, theta=theta)
        config = LearnerConfig(chosen, classify=False, optimizer=optimizer, alpha=alpha, l1_ratio=l1_ratio)
        self._start(OnlineLearner(config), FeatureIndex(interact, hash_bits), Labels())

    def learn_one(self, x: Row, y: float, w: float = 1.0) -> None:
        """Learn from one row.

        Parameters
        ----------
        x : dict
            Its features. Text is a category, and None or NaN is missing.
        y : float
            Its target.
        w : float
            The row's weight, zero or more.
        """
        with self._lock:
            if not (isinstance(y, NUMBER) and self._target_floor < y < LARGEST):
                y = checked_amounts([y], self._learner.config.loss)[0]
            if (w == 1.0 and not self._learner.delayed) or self._prepare_to_learn(w):
                self._row.process(x, y, w, True)

    def predict_one(self, x: Row) -> float:
        """Predict one row's target.

        Parameters
        ----------
        x : dict
            Its features.

        Returns
        -------
        float
            The prediction, in the target's own unit.
        """
        with self._lock:
            score = self._row.process(x, 0.0, 1.0, False)[0]
        return score if self._link == "identity" else float(self._learner.config.loss.mean(score))

    def predict_many(self, X: Any) -> np.ndarray:
        """What `predict_one` gives for each row.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows.

        Returns
        -------
        ndarray of shape (rows,)
            The predictions.
        """
        with self._lock:
            return self._learner.config.loss.mean(self._scores(X)[:, 0])

    def progressive(self, X: Any, y: Any, sample_weight: Any = None, delay: int = 0) -> np.ndarray:
        """Predict each row in turn, then learn from the one `delay` rows before it.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            The rows, in order.
        y : array of shape (rows,)
            Their targets.
        sample_weight : array of shape (rows,), optional
            A row of weight zero is only predicted.
        delay : int
            By how many rows the targets are late. The last `delay` rows wait for the next call.

        Returns
        -------
        ndarray of shape (rows,)
            The predictions.
        """
        with self._lock:
            scores = [piece.values[:, 0] for piece in self._progressive(X, y, sample_weight, delay)]
        return self._learner.config.loss.mean(np.concatenate([np.empty(0), *scores]))


def read_model(file: container.ModelFile) -> OnlineModel:
    """The model in a file of this `KIND`."""
    description = serialiser.restore(OnlineDescription, file)
    model = object.__new__(Classifier if description.learner.classify else Regressor)
    with container.damage_reported(file.name):
        model.__setstate__({"parts": vars(description) | {"recipe": description.learner}, "arrays": file.arrays})
    return model
