"""alpha="auto": falling penalties, each fitted from the one before and scored on held-out rows.

The fits along the path are only as close as the comparison needs, and nothing is proved of them.
"""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from talweg.blocks.rows import Block, Rows
from talweg.errors import InputError
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.problem import Problem
from talweg.glm.result import AlphaSearch
from talweg.glm.selection.folds import ENOUGH_ROWS, TrainingFold, assign_folds
from talweg.glm.solvers.choice import is_wide_with_corner
from talweg.glm.solvers.dual_ascent import ascend
from talweg.glm.solvers.prox_newton import ProxNewton
from talweg.maths.penalty import Penalty
from talweg.wording import progress

#: The path has this many values, or two for each power of ten if that is more.
VALUES, MAX_VALUES = 20, 80
#: A fit on the path ends when its next step promises this share of its first step's fall, or after so many steps.
CLOSE, MAX_STEPS = 0.03, 40
#: With a corner, a fit ends within this share of its objective, and dual ascent has so many sweeps to get there.
ROUGH, MAX_SWEEPS = 0.02, 100


def choose_alpha(
    tasks: Sequence[Callable[[], Rows]], problem_of: Callable[[Rows], Problem], classes: bool
) -> tuple[AlphaSearch, np.ndarray]:
    """The search, and coefficients near those of its choice. `problem_of` has the penalty of alpha = 1.

    There are several tasks when each class is fitted against the rest. They share one alpha.
    """
    began, passes, folds, starts = time.perf_counter(), 0.0, 0, []
    curves: list[list[float]] = []
    for task in tasks:
        whole = problem_of(rows := task())
        effective, evidence, needed = assign_folds(rows, whole.loss, classes, whole.seed)
        found, held, folds = list[list[float]](), 0.0, folds or needed
        for fold in range(folds):
            if 0 < (rest := TrainingFold(rows, fold)).held < 1:
                problem = Problem(rest, whole.loss, whole.penalty, whole.intercept, whole.seed)
                problem.survey = whole.survey
                if not (curves or found):
                    alphas, settled = _grid(problem, effective)
                path = Path(problem, rest, evidence, settled)
                found.append(path.follow(alphas[: min(map(len, curves + found), default=None)]))
                held, passes = held + rest.held, passes + problem.passes
        if found:
            curves.append((_pooled(found) / held).tolist())
        starts.append(path.best if found else whole.constant_model())
        passes += whole.passes
    if not curves:
        raise InputError('there are too few rows to hold any out, so alpha="auto" has nothing to go on: give a number')
    losses = _pooled(curves)
    best = int(np.argmax(losses <= losses.min() + 1e-3 / evidence * abs(losses.min())))  # a tie goes to the stronger
    tried = tuple(alphas[: len(losses)].tolist()), tuple(losses.tolist())
    return AlphaSearch(float(alphas[best]), *tried, folds, passes, time.perf_counter() - began), np.vstack(starts)


class Path:
    """One fold's way down the penalties."""

    def __init__(self, problem: Problem, rest: TrainingFold, evidence: float, settled: float) -> None:
        self.problem, self.rest, self.evidence, self.settled = problem, rest, evidence, settled
        self.unit = problem.penalty
        self.descent: ProxNewton | None = None
        #: The latest coefficients, and those that did best on the fold.
        self.W = self.best = problem.latest.W if problem.latest else problem.constant_model()

    def follow(self, alphas: np.ndarray) -> list[float]:
        """The fold's loss at each value, until that has clearly begun to rise for good."""
        losses, highest = list[float](), 0.0
        for alpha in alphas.tolist():
            progress.info("choosing alpha: fold %d, alpha %.3g", self.rest.fold + 1, alpha)
            penalty = Penalty(alpha * self.unit.l1, alpha * self.unit.l2)
            if self.descent or not self._ascend(penalty):
                self._descend(penalty)
            loss = self.rest.held_loss(self.problem.loss)
            if not loss < 1e300:  # a held-out row far beyond the others has overflowed
                loss = 1e300 * self.rest.held
            if loss < min(losses, default=math.inf):
                self.best = self.W
            losses.append(loss)
            point = self.problem.latest
            assert point
            highest = max(highest, point.objective)
            if not self.problem.loss.smooth and point.objective < ROUGH / 4 * highest:
                return losses + [loss] * (len(alphas) - len(losses))  # every row is met, so no less will change it
            rising = len(losses) > 3 and (np.diff(losses[-4:]) > 0).all()
            if rising and alpha < self.settled and loss - min(losses) > 150 / self.evidence * abs(min(losses)):
                break
        return losses

    def _ascend(self, penalty: Penalty) -> bool:
        """Whether dual ascent suits the problem and came close. Once it does not, descent takes over for good."""
        problem = self.problem
        problem.penalty = penalty
        if not is_wide_with_corner(problem):
            return False
        ascend(monitor := Monitor(problem, ROUGH), MAX_SWEEPS)
        assert monitor.point
        self.W = problem.visit(monitor.point).W
        return monitor.gap(monitor.point) <= 10 * ROUGH * monitor.point.objective

    def _descend(self, penalty: Penalty) -> None:
        problem = self.problem
        descent = self.descent = self.descent or ProxNewton(problem, problem.at(self.W))
        descent.repenalise(penalty)
        # A tenth of one row's share of the objective is too little to see. A few rows afford a closer fit.
        first, unseen = 0.0, min(0.1 / self.evidence, 1e-5)
        close = CLOSE if self.evidence > ENOUGH_ROWS else CLOSE / 10
        for _ in range(MAX_STEPS):
            step, point = descent.propose(0.0), descent.point
            first, excess = max(first, step.promise), point.value - point.objective
            if step.promise > max(close * first, unseen * abs(point.objective), excess / 100):
                if not descent.take(step):
                    break
            elif excess > ROUGH * abs(point.objective):
                descent.smooth_to(descent.width / 4)
            else:
                break
        self.W = descent.point.W


def _pooled(curves: list[list[float]]) -> np.ndarray:
    """Their sum, as far as they all go."""
    return np.array([sum(losses) for losses in zip(*curves, strict=False)])


def _grid(problem: Problem, effective: float) -> tuple[np.ndarray, float]:
    """Falling values, from one that leaves next to nothing of any coefficient to one that barely touches most.

    Also the value below which most columns are free of the penalty. Above it, a rise in the loss may be passing.
    """
    penalty, survey, loss = problem.penalty, problem.survey, problem.loss
    point = problem.evaluate(problem.constant_model())
    bend, spread = problem.rows.total(slope_moments)
    if not (loss.smooth and bend > 0):  # the parabola that has the loss's typical slope at its typical height
        bend = spread / (2 * abs(point.objective) or 1.0)
    size = survey.variance if problem.intercept else survey.variance + survey.mean**2
    live = np.flatnonzero(size > 0)
    if not (len(live) and bend > 0 and spread > 0):
        return np.ones(1), 1.0
    l1, l2, size = penalty.l1[live], penalty.l2[live], size[live]
    gradient = np.abs(point.gradient[:, live] - point.gradient[:, -1:] * survey.mean[live] * problem.intercept)
    # For each column: the alpha that halves its coefficient, and the alpha that would hold it at zero if it were noise.
    halving, noise = bend * size / l2, np.sqrt(spread * size / effective) / l1
    top = np.minimum(30 * halving, gradient.max(axis=0) / l1 + 2 * noise if penalty.has_l1 else math.inf).max()
    bottom = np.quantile(np.minimum(1e-3 * halving / effective, 3e-3 * noise), 0.02, method="lower")
    bottom = min(bottom, (top := max(top, bottom)) / 1000)
    count = int(np.clip(2 * math.log10(top / bottom), VALUES, MAX_VALUES))
    rounded = [float(f"{alpha:.2g}") for alpha in np.geomspace(top, bottom, count)]  # so that a choice can be typed
    return np.array(rounded), float(np.median(np.minimum(halving, noise)))


def slope_moments(block: Block) -> tuple[float, ...]:
    """The mean curvature and the mean squared slope of a score."""
    live, state = block.weight > 0, block.state
    h, slopes = state["curvature"], state["slopes"]
    h = h if h.shape[1] == 1 else h * (1 - h)
    return tuple(float(block.weight @ np.where(live, each.mean(axis=1), 0.0)) for each in (h, slopes**2))
