"""Rows that a model did not learn from, with their scores: held out as they were read, or by cross-validation."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block, Rows
from talweg.glm.fit import Refit, RowSource, retry_on_worker_loss, tasks
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.glm.result import Result
from talweg.glm.settings import Settings
from talweg.io.table import Batch
from talweg.maths.losses.base import Loss
from talweg.maths.penalties.options import make_penalty
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Target
from talweg.tabular.model import metrics
from talweg.tabular.model.scoring import scored_batches
from talweg.tabular.model.training import Measure

#: Past this many scores, only an even share of the rows is measured, so that memory stays bounded.
MAX_SCORES = 1_000_000
#: With many classes this many rows are still measured, which gives an accuracy to within a percent.
MIN_SCORED_ROWS = 20_000
#: The code of a label that the model does not know.
UNKNOWN = -1
#: The best constant under a link is sought within this of zero, where its exponential can still be squared.
MAX_LINK_SCORE = 300.0
#: Enough halvings to narrow that interval to about 1e-11.
BISECTIONS = 45
#: Stands in for the weight of a class that has no row, whose logarithm would be infinite.
TINY_WEIGHT = 1e-300


class Scored(NamedTuple):
    """Rows with their targets and scores."""

    #: Class codes, with `UNKNOWN` for a label that the model does not know, or amounts per exposure.
    y: np.ndarray
    #: Times the exposure, and without class weights.
    weight: np.ndarray
    #: The part of the exposure that is not in the offset.
    exposure: np.ndarray
    offset: np.ndarray
    #: In the target's own units, offsets included.
    scores: np.ndarray
    #: A row of whatever else the `Scorer` was asked to read of each.
    details: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Scored"]) -> "Scored":
        """The rows of all the parts, in order."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def known(self, target: Target) -> "Scored":
        """Without the rows whose class the model does not know."""
        return Scored._make(each[self.y != UNKNOWN] for each in self) if target.labels else self

    def measures(self, target: Target) -> dict[str, float]:
        """The metrics by name. A row of an unknown class is a miss in the accuracy, and has no part in the others."""
        loss = target.loss_in_own_units
        if not target.labels:
            return metrics.for_numbers(loss, self.y, self.scores[:, 0], self.weight, self.exposure)
        known = self.known(target)
        if not len(known.y):
            return {"rows": len(self.y), "accuracy": 0.0}
        found = metrics.for_classes(target, known.y, known.scores, known.weight)
        return found | {"rows": len(self.y), "accuracy": found["accuracy"] * known.weight.sum() / self.weight.sum()}

    def guessed(self, target: Target) -> "Scored":
        """With the scores of the null model, which reads no feature: the best constant, beside any offset."""
        loss, known = target.loss_in_own_units, self.known(target)
        if loss.outputs > 1:
            constants = np.log(np.bincount(known.y.astype(np.intp), known.weight, loss.outputs) + TINY_WEIGHT)
        elif target.outputs > 1:  # each class against the rest
            indicators = [(known.y == k).astype(float) for k in range(target.outputs)]
            constants = np.array([_best_constant(loss, y, known.weight, known.offset) for y in indicators])
        else:
            constants = np.array([_best_constant(loss, known.y.astype(float), known.weight, known.offset)])
        return self._replace(scores=constants + self.offset[:, None])

    def compared(self, target: Target) -> tuple[Measure, ...]:
        """Each metric, beside that of the null model."""
        found, baseline = self.measures(target), self.guessed(target).measures(target)
        if target.labels:  # the best constant for a hinge may tie all the classes
            known = self.known(target)
            commonest = np.bincount(known.y.astype(np.intp), known.weight, 1).max()
            baseline["accuracy"] = max(baseline["accuracy"], commonest / self.weight.sum())
        return tuple(Measure(name, _nan_as_inf(value), _nan_as_inf(baseline[name])) for name, value in found.items())


@dataclass(frozen=True)
class Scorer:
    """A fitted model, as much of it as a worker needs to score held-out rows."""

    encoding: Encoding
    target: Target
    #: In the target's own units.
    coef: np.ndarray
    intercept: np.ndarray
    #: The share of the rows to score.
    share: float
    #: Reads the `details` of some rows.
    detail: Callable[[Batch], np.ndarray] | None = None

    def score(self, batches: Iterable[Batch]) -> list[Scored]:
        """An even share of the rows, with their scores."""
        some = (each.where(np.bincount(thinned(len(each), self.share), minlength=len(each)) > 0) for each in batches)
        scored = scored_batches(self.encoding, self.coef, self.intercept, some, Counter())
        return [self._with_targets(batch, scores) for batch, scores in scored]

    def _with_targets(self, batch: Batch, scores: np.ndarray) -> Scored:
        target = self.target
        if target.labels:
            positions, texts = batch[target.roles.target].categories()
            codes = np.array([UNKNOWN if code is None else code for code in map(target.code, texts)], float)
            y, weight = codes[positions], target.roles.weights(batch)
        else:
            y, weight = target.observe(batch)
        offset = target.offsets(batch)
        details = self.detail(batch) if self.detail else np.empty((len(batch), 0))
        return Scored(y, weight, target.exposure_factors(batch), offset, scores + offset[:, None], details)


def explained_share(rows: RowSource, target: Target, solved: Refit, result: Result) -> float | None:
    """On the rows of a fit, the share of the best constant's loss that the model removes. It reads no feature.

    The model's loss is its objective less its penalty. The share is None unless a perfect model's loss is zero.
    """
    if target.loss.floor != 0 or result.status in ("interrupted", "diverged"):
        return None
    settings, sources = solved.settings, tasks(rows, target.loss, target.labels)
    penalty = make_penalty(
        float(settings.alpha), settings.l1_ratio, np.ones(solved.W.shape[1] - 1), settings.penalty_factor, None, None
    )
    loss = result.objective - sum(map(penalty.value, np.split(solved.W, len(sources))))
    null_loss = retry_on_worker_loss(lambda: sum(_null_loss(source(), target.loss) for source in sources))
    return float(1 - loss / null_loss) if 0 < null_loss < math.inf else None


def _null_loss(rows: Rows, loss: Loss) -> float:
    """A constant that fits the mean is the best for a likelihood without offsets. Any other is found on a sample."""
    oracle = Oracle(problem_of(rows, loss, Settings(alpha=0)))
    W = oracle.null_model()
    at_the_mean = oracle.value_only(W).objective
    if loss.likelihood_family and not any(rows.each(_has_offsets)):
        return at_the_mean
    parts = rows.each(_some_targets, min(1.0, MIN_SCORED_ROWS / rows.count))
    W[:, -1] = _best_constant(loss, *map(np.concatenate, zip(*parts, strict=True)))
    return min(at_the_mean, oracle.value_only(W).objective)


def _has_offsets(block: Block) -> bool:
    return len(block.offset) > 0


def _some_targets(block: Block, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    index = thinned(len(block), share)
    return block.y[index], block.weight[index], block.offset[index, 0] if len(block.offset) else np.zeros(len(index))


def share_to_score(rows: int, target: Target) -> float:
    """The share of so many rows whose scores can be kept."""
    return min(1.0, max(MAX_SCORES / target.outputs, MIN_SCORED_ROWS) / max(rows, 1))


def thinned(count: int, share: float) -> np.ndarray:
    """This share of the positions from 0 to `count`, evenly spaced."""
    return (np.arange(math.ceil(share * count)) / share).astype(np.intp).clip(max=count - 1)


def _nan_as_inf(value: float) -> float:
    """A metric that overflowed must compare as the worst."""
    return math.inf if math.isnan(value) else float(value)


def _best_constant(loss: Loss, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> float:
    """By bisection on the slope. Rows that are alike are summed first, and most targets have few values."""
    if not len(y):
        return 0.0
    if not offset.any():
        y, place = np.unique(y, return_inverse=True)
        weight, offset = np.bincount(place, weight), np.zeros(1)

    def is_too_high(constant: float) -> bool:
        return bool(np.sum(weight * loss.slope(y, constant + offset)) > 0)

    low, high = -MAX_LINK_SCORE - offset.max(), MAX_LINK_SCORE - offset.min()
    with np.errstate(all="ignore"):
        if loss.link == "identity" and not loss.classifies:
            # It lies between two neighbouring targets. Their whole range could be mostly one wild value's.
            ends = np.sort(y - offset)
            above = bisect_left(ends, True, hi=len(ends) - 1, key=is_too_high)
            low, high = ends[max(above - 1, 0)], ends[above]
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            if is_too_high(middle):
                high = middle
            else:
                low = middle
    return float(low + high) / 2
