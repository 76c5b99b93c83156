"""The objective F of a linear model, and its value and gradient at a point."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block, Rows
from talweg.errors import InputError
from talweg.glm.column_stats import ColumnStats, survey
from talweg.kernels import passes
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss
from talweg.maths.penalty import Penalty


class Point(NamedTuple):
    #: A row of coefficients per score, with the intercept last.
    W: np.ndarray
    #: F(W); infinite where it overflows.
    objective: float
    #: The loss that `value`, `gradient` and the rows' slopes belong to: the problem's, or a smooth stand-in.
    loss: Loss
    #: F(W) with that loss.
    value: float
    #: Of the weighted loss alone, without the penalty.
    gradient: np.ndarray


class Problem:
    """Σ s × loss(y, x·w + b + o) + penalty(w). Rows keep the scores, slopes and curvature of `latest`."""

    def __init__(self, rows: Rows, loss: Loss, penalty: Penalty, intercept: bool, seed: int = 0) -> None:
        self.rows, self.loss, self.penalty, self.intercept, self.seed = rows, loss, penalty, intercept, seed
        self.shape = (loss.outputs, rows.columns + 1)
        #: Work done so far, in reads of all the rows.
        self.passes = 0.0
        self.latest: Point | None = None
        self.vetted = False
        for name in ("scores", "start", "slopes", "curvature"):
            rows.allocate(name, loss.outputs)

    @property
    def penalised(self) -> bool:
        return self.penalty.has_l1 or self.penalty.has_l2

    @cached_property
    def survey(self) -> ColumnStats:
        share = max(2000 / self.rows.count, 300_000 / (self.rows.stored + 1))
        self.passes += min(share, 1.0)
        return survey(self.rows, share)

    @cached_property
    def free(self) -> np.ndarray:
        """The coefficients worth moving. Beside an intercept, a constant column's belongs at zero."""
        return np.append(~(self.survey.constant & self.intercept), self.intercept)

    def evaluate(self, W: np.ndarray, stand_in: Loss | None = None, damping: float = 0.0) -> Point:
        loss, self.latest = stand_in or self.loss, None
        value, gradient = self.rows.total(passes.evaluate, W, loss, damping)
        self.passes += 1
        if not (self.vetted or (np.abs(gradient) < 1e80).all()):  # any NaN or infinity in X reaches the gradient
            self.rows.check_finite()
        self.vetted = True
        if not np.isfinite(gradient).all():
            value = math.inf
        objective = value if loss == self.loss else self.along(1.0, self.loss)[0]
        penalty = self.penalty.value(W)
        self.latest = Point(W, _or_infinite(objective + penalty), loss, _or_infinite(value + penalty), gradient)
        return self.latest

    def glance(self, W: np.ndarray) -> Point:
        """A point to compare others with. If it has only intercepts, X is not read and the gradient is NaN."""
        if W[:, :-1].any():
            return self.evaluate(W)
        self.latest = None
        self.rows.each(_set_scores, W[:, -1])
        value = _or_infinite(self.along(1.0, self.loss)[0])
        if math.isinf(value):
            raise InputError(f"the {self.loss.name} loss overflows before the fit begins: check the offsets")
        return Point(W, value, self.loss, value, np.full(self.shape, math.nan))

    def at(self, W: np.ndarray) -> Point:
        """`evaluate`, unless this very array was the last one evaluated."""
        latest = self.latest
        return latest if latest and latest.W is W and latest.loss is self.loss else self.evaluate(W)

    def visit(self, point: Point) -> Point:
        """The point, with the rows' state made to match it."""
        return point if point is self.latest else self.evaluate(point.W, point.loss)

    def smooth_gradient(self, point: Point) -> np.ndarray:
        """The gradient of all but the L1 term. An intercept that is not fitted has none."""
        gradient = point.gradient + self.penalty.l2 * point.W
        gradient[:, -1] *= self.intercept
        return gradient

    def start_line(self) -> None:
        """Make the latest point the start of the line that `along` follows to the next one evaluated."""
        self.rows.each(_keep_scores)

    def along(self, t: float, loss: Loss) -> tuple[float, float]:
        """The weighted loss and its derivative, a share t along that line. It reads no features."""
        return self.rows.total(passes.along, t, loss)

    def constant_model(self) -> np.ndarray:
        """No coefficients, and an intercept that fits the targets' mean."""
        W = np.zeros(self.shape)
        if self.intercept:
            means, shift = self.rows.total(_target_means, self.loss.outputs)
            if self.loss.link == "logit":  # lopsided weights can round a class's share to nothing, or to everything
                means = np.clip(means, 1e-300, 1 - EPSILON)
            W[:, -1] = [self.loss.constant(mean) for mean in means] - shift
            W[:, -1] -= W[:, -1].mean() * (len(W) > 1)
        return W


def _or_infinite(value: float) -> float:
    return math.inf if math.isnan(value) else float(value)


def _set_scores(block: Block, intercept: np.ndarray) -> None:
    block.state["scores"][:] = block.offset + intercept if len(block.offset) else intercept


def _keep_scores(block: Block) -> None:
    block.state["start"][:] = block.state["scores"]


def _target_means(block: Block, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    shift = block.weight @ block.offset if len(block.offset) else np.zeros(1)
    if outputs == 1:
        return np.array([block.weight @ block.y]), shift
    return np.bincount(block.y.astype(np.intp), block.weight, outputs), shift
