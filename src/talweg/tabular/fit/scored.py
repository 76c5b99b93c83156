"""Rows that a model did not learn from, with their scores: held out as they were read, or by cross-validation."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from talweg.glm.fit import linear_scores
from talweg.io.table import Batch
from talweg.maths.losses.base import Loss
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Target
from talweg.tabular.model import metrics
from talweg.tabular.model.training import Measure

#: Past this many scores, only an even share of the rows is measured, so that memory stays bounded.
MAX_SCORES = 1_000_000


class Scored(NamedTuple):
    #: Class codes, with −1 for a label that the model does not know, or amounts per exposure.
    y: np.ndarray
    #: Times the exposure, and without class weights.
    weight: np.ndarray
    exposure: np.ndarray
    offset: np.ndarray
    #: In the target's own units, offsets included.
    scores: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Scored"]) -> "Scored":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def known(self, target: Target) -> "Scored":
        return Scored(*(each[self.y >= 0] for each in self)) if target.labels else self

    def measures(self, target: Target) -> dict[str, float]:
        """A row of an unknown class counts as a miss in the accuracy, and has no part in the other measures."""
        loss, known = target.loss_in_own_units, self.known(target)
        if not target.labels:
            return metrics.for_numbers(loss, self.y, self.scores[:, 0], self.weight, self.exposure)
        if not len(known.y):
            return {"rows": len(self.y), "accuracy": 0.0}
        found = metrics.for_classes(loss, known.y, known.scores, known.weight)
        return found | {"rows": len(self.y), "accuracy": found["accuracy"] * known.weight.sum() / self.weight.sum()}

    def guessed(self, target: Target) -> "Scored":
        """With the scores of the best model that reads no feature: a constant, beside any offset."""
        loss, known = target.loss_in_own_units, self.known(target)
        if loss.outputs > 1:
            level = np.log(np.bincount(known.y.astype(np.intp), known.weight, loss.outputs) + 1e-300)
        else:
            targets = known.y[:, None] == np.arange(target.outputs) if target.outputs > 1 else known.y[:, None]
            level = np.array([_best_constant(loss, y, known.weight, known.offset) for y in targets.T.astype(float)])
        return self._replace(scores=level + self.offset[:, None])

    def compared(self, target: Target) -> tuple[Measure, ...]:
        found, guessing = self.measures(target), self.guessed(target).measures(target)
        if target.labels:  # the best constant for a hinge may tie all the classes
            commonest = np.bincount(self.y.astype(np.intp) + 1, self.weight, 2)[1:].max() / self.weight.sum()
            guessing["accuracy"] = max(guessing["accuracy"], commonest)
        return tuple(Measure(name, _ordered(value), _ordered(guessing[name])) for name, value in found.items())


def _ordered(value: float) -> float:
    return math.inf if math.isnan(value) else float(value)


def _best_constant(loss: Loss, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> float:
    """By bisection on the slope. Rows that are alike are summed first, and most targets have few values."""
    if not len(y):
        return 0.0
    if not offset.any():
        y, place = np.unique(y, return_inverse=True)
        weight, offset = np.bincount(place, weight), np.zeros(1)
    low, high = (y.min(), y.max()) if loss.name in ("squared", "huber", "quantile") else (-300.0, 300.0)
    low, high = low - offset.max(), high - offset.min()
    with np.errstate(all="ignore"):
        for _ in range(45):
            middle = (low + high) / 2
            low, high = (low, middle) if np.sum(weight * loss.slope(y, middle + offset)) > 0 else (middle, high)
    return float(low + high) / 2


def share_to_score(rows: int, target: Target) -> float:
    return min(1.0, max(MAX_SCORES / target.outputs, 20_000) / max(rows, 1))


def thinned(count: int, share: float) -> np.ndarray:
    """Evenly spaced positions among so many."""
    return (np.arange(math.ceil(share * count)) / share).astype(np.intp).clip(max=count - 1)


def score_batches(
    batches: Iterable[Batch], encoding: Encoding, target: Target, coef: np.ndarray, intercept: np.ndarray, share: float
) -> Iterator[Scored]:
    for batch in batches:
        batch = batch.where(np.bincount(thinned(len(batch), share), minlength=len(batch)) > 0)
        roles = target.roles
        if target.labels:
            positions, texts = batch[roles.target].categories()
            codes = np.array([-1 if code is None else code for code in map(target.code, texts)], float)
            y, weight = codes[positions], roles.weights(batch)
        else:
            y, weight = target.observe(batch)
        scores, offset = linear_scores(encoding.encode(batch, Counter()), coef, intercept), target.offsets(batch)
        yield Scored(y, weight, target.exposure_factors(batch), offset, scores + offset[:, None])
