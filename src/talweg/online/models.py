"""The online classifier and regressor."""

import math
import os
import threading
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
from talweg.incremental.summary import measures, summarise
from talweg.inputs import LARGEST
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import classification_loss, regression_loss
from talweg.maths.methods.rule import Method
from talweg.online.batches import Batches
from talweg.online.features import Features
from talweg.online.single import Single
from talweg.saving import container, serialiser
from talweg.wording import counted

KIND = "online"
Row = Mapping[Any, Any]
NUMBER = float, int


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

    def _start(self, learner: OnlineLearner, features: Features, labels: Labels, width: int | None = None) -> None:
        self._learner, self._features, self._labels = learner, features, labels
        self._batches, self._lock = Batches(learner, features, width), threading.Lock()
        self._single = Single(learner, features)
        self._link = learner.config.loss.link

    def __repr__(self) -> str:
        return (
            f"<talweg online {type(self).__name__}: {self._learner.config.loss.name} loss, {counted(self.rows, 'row')}>"
        )

    @property
    def rows(self) -> int:
        """How many it has learned from."""
        return int(self._learner["steps"])

    @property
    def measures(self) -> dict[str, float]:
        """The progressive `loss`, with `accuracy` or with `rmse` and `mae`."""
        return measures(self._learner)

    def summary(self) -> str:
        """What it has learned from, how well it has predicted, and the largest effects."""
        return summarise(self._learner, self._labels, self._features.label)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all of its state, so that `talweg.load` goes on to the same bits."""
        with self._lock:
            parts, arrays = self._parts()
            serialiser.save(path, KIND, OnlineDescription(learner=parts.pop("recipe"), **parts), arrays)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            parts, arrays = self._parts()
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"parts": parts, "arrays": arrays, "public": public}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts = state["parts"]
        learner = learner_from(parts["recipe"], state["arrays"], len(parts["labels"]))
        features = Features(parts["interact"], parts["hash_bits"], parts["names"])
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

    def _ready(self, w: Any) -> bool:
        """Whether a row of this weight is to be learned from. Any rows that were waiting go first."""
        if not (isinstance(w, Real | np.bool_) and 0 <= float(w) < LARGEST):
            raise InputError(f"the weight w must be a finite number, zero or more, not {w!r}")
        if w and self._learner.delayed:
            self._learner.catch_up()
            self._single.left = 0
        return bool(w)

    def _targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return checked_amounts(y, self._learner.config.loss)

    def _progressive(self, X: Any, y: Any, sample_weight: Any, delay: int) -> Iterator[Scores]:
        if not isinstance(delay, Integral) or delay < 0:
            raise InputError(f"delay must be a number of rows, zero or more, not {delay!r}")
        batch, y = self._batches.checked(X), as_targets(y)
        if y.shape != (batch.count,):
            raise InputError(f"y has the shape {y.shape}, and must have the shape {(batch.count,)}")
        weight = checked_weights(sample_weight, len(y))
        responses, self._single.left = np.empty((len(y), 2)), 0
        responses[:, 0], responses[:, 1] = self._targets(y, weight), weight
        for rows in self._batches.rows(batch, responses):
            yield from self._learner.run(rows, int(delay))


class Classifier(OnlineModel):
    """A linear classifier that learns row by row. Features and classes may first appear at any time.

    `loss` is "logistic", "hinge" or "squared_hinge". `classes` names any that are known beforehand, and a boolean
    label implies both.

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
        config = LearnerConfig(classification_loss(loss, 2), True, optimizer, alpha, l1_ratio)
        self._start(OnlineLearner(config), Features(interact, hash_bits), Labels())
        if isinstance(classes, str):
            raise InputError(f"classes must be a list of labels, not the text {classes!r}")
        self._labels.declare(() if classes is None else classes, self._learner)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels so far, in the order of `progressive`'s columns."""
        return tuple(self._labels.sorted)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        with self._lock:
            if (w == 1.0 and not self._learner.delayed) or self._ready(w):
                try:
                    code = self._labels.codes[y]
                except (KeyError, TypeError):
                    code = -1
                if code < 0:
                    self._features.entries(x)  # a row that is refused adds no class
                    self._imply(isinstance(y, bool | np.bool_))
                    self._labels.add([y])
                    code = self._labels.codes[y]
                self._single.turn(x, code, w, True)

    def predict_proba_one(self, x: Row) -> dict[Any, float]:
        """By label, for the classes that it has learned of. A hinge loss gives all to the best class."""
        with self._lock:
            scores, labels = self._single.turn(x, 0.0, 1.0, False), self._labels.codes
            if len(labels) != 2 or self._link != "logit" or self._learner.delayed:
                return self._shares(scores)
            z = scores[0]
            first, second = labels
        odds = math.exp(z if z < 700.0 else 700.0)
        return {first: 1.0 / (1.0 + odds), second: odds / (1.0 + odds)}

    def _shares(self, scores: Sequence[float]) -> dict[Any, float]:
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
        """The likeliest label, or None before the first."""
        found = self.predict_proba_one(x)
        return max(found, key=found.__getitem__, default=None)

    def progressive(self, X: Any, y: Any, sample_weight: Any = None, delay: int = 0) -> np.ndarray:
        """Predict each row in turn, then learn from the one `delay` rows before it.

        Returns the probabilities, with a column for each of `classes`. The last `delay` rows wait for the next call.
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
            self._imply(isinstance(y[(weight > 0).argmax()], bool | np.bool_))
        return self._labels.encode(y, weight)

    def _imply(self, boolean: bool) -> None:
        if boolean and not self._labels.codes:
            self._labels.declare((False, True), self._learner)


class Regressor(OnlineModel):
    """A linear or generalised linear regression that learns row by row, in any units.

    `loss` is "squared", "poisson", "gamma", "tweedie" (with `power`), "huber" (with `delta`, in standard deviations
    of the target) or "quantile" (with `quantile`).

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
    ) -> None:
        config = LearnerConfig(
            regression_loss(loss, power=power, quantile=quantile, delta=delta), False, optimizer, alpha, l1_ratio
        )
        self._start(OnlineLearner(config), Features(interact, hash_bits), Labels())

    def learn_one(self, x: Row, y: float, w: float = 1.0) -> None:
        with self._lock:
            if not (isinstance(y, NUMBER) and (0.0 if self._link == "log" else -LARGEST) < y < LARGEST):
                y = checked_amounts([y], self._learner.config.loss)[0]
            if (w == 1.0 and not self._learner.delayed) or self._ready(w):
                self._single.turn(x, y, w, True)

    def predict_one(self, x: Row) -> float:
        with self._lock:
            score = self._single.turn(x, 0.0, 1.0, False)[0]
        return score if self._link == "identity" else float(self._learner.config.loss.mean(score))

    def progressive(self, X: Any, y: Any, sample_weight: Any = None, delay: int = 0) -> np.ndarray:
        """Predict each row in turn, then learn from the one `delay` rows before it.

        Returns the predictions. The last `delay` rows wait for the next call.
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
