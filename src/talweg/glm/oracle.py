"""Values and gradients of a problem, and a count of the work that they take."""

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg.blocks.column_subset import ColumnSubset
from talweg.blocks.memory import MemoryRows
from talweg.blocks.rows import Block, brief
from talweg.errors import InputError
from talweg.glm import rounding
from talweg.glm.column_stats import ColumnStats, column_stats
from talweg.glm.problem import Point, Problem
from talweg.glm.rounding import Extent, Rounding
from talweg.kernels import compensated, passes
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss
from talweg.maths.penalties.base import Penalty

#: Column statistics come from at least so many rows, and so many stored numbers in all or for each column, which gives
#: them to a few per cent.
STATS_ROWS, STATS_NUMBERS, STATS_PER_COLUMN = 2000, 300_000, 500
#: A first gradient this large may come from a value of X that is past the limit, so X is then checked.
SUSPECT_GRADIENT = 1e80
#: A column is centred before the sums only if its mean is this many standard deviations. The others lose at most a
#: digit by being centred afterwards, and keep their zeros.
FAR_MEAN = 3


class Oracle:
    """Answers a solver's questions about one problem. The rows' workspaces describe the point `latest`.

    `stats` are those of the problem's rows or of rows like them, if they are known already.
    """

    def __init__(self, problem: Problem, stats: ColumnStats | None = None) -> None:
        self._problem, self._stats = problem, stats
        #: Work done so far, in reads of all the rows.
        self.passes = 0.0
        self.latest: Point | None = None
        #: Whether passes use compensated sums. It may be set once a plain pass has been made.
        self.precise = False
        self._extent: Extent | None = None
        self._samples_drawn = 0
        for name in ("scores", "line_start", "slopes", "curvature"):
            problem.rows.allocate(name, problem.loss.outputs)

    @property
    def problem(self) -> Problem:
        return self._problem

    @property
    def stats(self) -> ColumnStats:
        if self._stats is None:
            rows = self.problem.rows
            numbers = min(STATS_NUMBERS, STATS_PER_COLUMN * rows.columns)
            share = max(STATS_ROWS / rows.count, numbers / (rows.stored + 1))
            self.passes += min(share, 1.0)
            self._stats = column_stats(rows, share)
        return self._stats

    @property
    def extent(self) -> Extent:
        """It is known from the first pass."""
        assert self._extent
        return self._extent

    @cached_property
    def movable(self) -> np.ndarray:
        """The coefficients worth moving. Beside an intercept, a constant column's stays at its least penalty."""
        intercept = self.problem.intercept
        return np.append(~(self.stats.constant & intercept), intercept)

    @cached_property
    def centre(self) -> np.ndarray:
        """The column means that an intercept can absorb, and a zero for the intercept itself."""
        return np.append(self.stats.mean, 0.0) if self.problem.intercept else np.zeros(self.problem.shape[1])

    @cached_property
    def rough_centre(self) -> np.ndarray:
        """What a Hessian's sums measure each column from. A Hessian that finds it far off corrects it for the next."""
        return np.where(self.centre**2 > FAR_MEAN**2 * np.append(self.stats.variance, 0.0), self.centre, 0.0)

    @cached_property
    def mean_squares(self) -> np.ndarray:
        """Of each column about `centre`. The intercept is not among them."""
        return self.stats.variance if self.problem.intercept else self.stats.variance + self.stats.mean**2

    @cached_property
    def rarest_class(self) -> float:
        """Minus the log of the least share of the weight that a class has, among those that have any."""
        shares, _ = self.problem.rows.total(_target_means, self.problem.loss.outputs)
        return -math.log(shares[shares > 0].min())

    def with_penalty(self, penalty: Penalty) -> "Oracle":
        """An oracle that takes over from this one, at the same point, under another penalty. No row is read."""
        other, point = copy.copy(self), self.latest
        other._problem = replace(self.problem, penalty=penalty)
        if point:
            rise = penalty.value(point.W) - self.problem.penalty.value(point.W)
            other.latest = point._replace(objective=point.objective + rise, value=point.value + rise)
        return other

    def on_columns(self, columns: np.ndarray) -> "Oracle":
        """An oracle for a copy of these columns, at the latest point, which must be zero in all the others.

        The rows must be in memory, and the sums plain.
        """
        problem, point, kept = self.problem, self.latest, np.append(columns, -1)
        assert point and not self.precise and isinstance(problem.rows, MemoryRows)
        rows: Any = ColumnSubset(problem.rows, columns)
        stats = ColumnStats(*(each[columns] for each in self.stats))
        other = Oracle(replace(problem, rows=rows, penalty=problem.penalty.restricted(columns)), stats)
        for copied, block in zip(rows.blocks, problem.rows.blocks, strict=True):
            for name in ("scores", "slopes", "curvature"):
                getattr(copied.workspace, name)[:] = getattr(block.workspace, name)
        other._extent = replace(self.extent, largest=self.extent.largest[kept])
        other.latest = point._replace(W=point.W.take(kept, axis=1), gradient=point.gradient.take(kept, axis=1))
        self.passes += 1
        return other

    def next_seed(self) -> tuple[int, int]:
        """A new seed for a sample of the rows."""
        self._samples_drawn += 1
        return self.problem.seed, self._samples_drawn

    def evaluate(self, W: np.ndarray, smoothed: Loss | None = None, damping: float = 0.0) -> Point:
        """One pass over the rows, with the problem's loss or a smoothed form of it."""
        problem, self.latest = self.problem, None
        loss = smoothed or problem.loss
        value, gradient, masses = self._sums(W, loss, damping)
        if not np.isfinite(gradient).all():
            value = math.inf
        objective = value if loss == problem.loss else self.along(1.0, problem.loss)[0]
        penalty = problem.penalty.value(W)
        errors = self._rounding(W, abs(objective) + penalty, masses)
        objective, value = _or_infinite(objective + penalty), _or_infinite(value + penalty)
        self.latest = Point(W, objective, loss, value, gradient, errors)
        return self.latest

    def _sums(self, W: np.ndarray, loss: Loss, damping: float) -> tuple[float, np.ndarray, np.ndarray]:
        rows = self.problem.rows
        if self.precise:
            value, exact_gradient, masses = rows.total(compensated.evaluate, W, loss, damping)
            self.passes += 2  # one for the scores and one for the gradient
            return value, exact_gradient.rounded(), masses
        self.passes += 1
        if self._extent:
            return rows.total(passes.evaluate, W, loss, damping)
        value, gradient, masses, self._extent = rows.total(rounding.evaluate_with_extent, W, loss, damping)
        # Any NaN or infinity in X reaches the gradient, so clean rows need no pass of their own.
        if not (np.abs(gradient) < SUSPECT_GRADIENT).all():
            rows.check_finite()
        return value, gradient, masses

    def _rounding(self, W: np.ndarray, objective: float, masses: np.ndarray) -> Rounding:
        loss = self.problem.loss
        if not self.precise:
            return rounding.plain_rounding(self.extent, W, loss, objective, masses)
        shared = rounding.score_error(self.extent, W, precise=True)
        of_scores = self.problem.rows.total(rounding.rows_error, loss, shared, rounding.FORMULA * rounding.UNIT)
        return rounding.precise_rounding(self.extent, W, loss, objective, masses, of_scores)

    def value_only(self, W: np.ndarray) -> Point:
        """A point to compare others with. If it has only intercepts, X is not read and the gradient is NaN."""
        if W[:, :-1].any():
            return self.evaluate(W)
        problem, self.latest = self.problem, None
        problem.rows.each(_set_scores, W[:, -1])
        value = _or_infinite(self.along(1.0, problem.loss)[0])
        if math.isinf(value):
            raise InputError(f"the {problem.loss.name} loss overflows before the fit begins: check the offsets")
        error = rounding.sum_error(problem.rows.count, False) * abs(value)
        return Point(W, value, problem.loss, value, np.full(problem.shape, math.nan), Rounding(error, 0.0, 0.0, 0.0))

    def at(self, W: np.ndarray) -> Point:
        """`evaluate`, unless this very array was the last one evaluated."""
        latest = self.latest
        return latest if latest and latest.W is W and latest.loss is self.problem.loss else self.evaluate(W)

    def restore(self, point: Point) -> Point:
        """The point, with the workspaces made to describe it again."""
        return point if point is self.latest else self.evaluate(point.W, point.loss)

    def smooth_gradient(self, point: Point) -> np.ndarray:
        """The gradient of the loss and the penalty's quadratic term. An intercept that is not fitted has none."""
        return self.with_ridge(point.gradient, point.W)

    def with_ridge(self, of_loss: np.ndarray, W: np.ndarray) -> np.ndarray:
        """The same from the loss's gradient and the point. It is linear, so it serves for their changes too."""
        gradient = self.problem.penalty.l2 * W
        gradient += of_loss
        if not self.problem.intercept:
            gradient[:, -1] = 0.0
        return gradient

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient, as it would be if the columns were measured from `centre`."""
        return gradient - gradient[:, -1:] * self.centre

    def start_line(self) -> None:
        """Make the latest point the start of the line that `along` follows to the next one evaluated."""
        self.latest = None
        self.problem.rows.each(_keep_scores)

    def along(self, t: float, loss: Loss) -> tuple[float, float]:
        """The weighted loss and its derivative, a share t along that line. It reads no features."""
        return self.problem.rows.total(passes.along, t, loss)

    def null_model(self) -> np.ndarray:
        """Coefficients as near to zero as any bounds allow, and an intercept that fits the targets' mean."""
        problem, loss = self.problem, self.problem.loss
        W = problem.penalty.project(np.zeros(problem.shape))
        if problem.intercept:
            means, offset = problem.rows.total(_target_means, loss.outputs)
            if loss.link == "logit":  # lopsided weights can round a class's share to nothing, or to everything
                means = np.clip(means, 1e-300, 1 - EPSILON)
            if W.any():
                offset = offset + W @ self.centre
            W[:, -1] = [loss.constant(mean) for mean in means] - offset
            if len(W) > 1:  # softmax ignores what the classes share
                W[:, -1] -= W[:, -1].mean()
        return W


def _or_infinite(value: float) -> float:
    return math.inf if math.isnan(value) else float(value)


@brief
def _set_scores(block: Block, intercept: np.ndarray) -> None:
    block.workspace.scores[:] = block.offset + intercept if len(block.offset) else intercept


@brief
def _keep_scores(block: Block) -> None:
    block.workspace.start_line()


@brief
def _target_means(block: Block, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean target, or each class's share, and the mean offset."""
    offset = block.weight @ block.offset if len(block.offset) else np.zeros(1)
    if outputs == 1:
        return np.array([block.weight @ block.y]), offset
    return np.bincount(block.y.astype(np.intp), block.weight, outputs), offset
