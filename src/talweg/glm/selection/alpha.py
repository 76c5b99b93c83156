"""alpha="auto": cross-validation along a path of falling penalties, each fitted from the one before.

The fits along the path are only as close as the comparison needs, and nothing is proved of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from talweg.blocks.rows import Rows
from talweg.compiler.clock import working_time
from talweg.errors import InputError, Option
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.glm.result import AlphaSearch
from talweg.glm.selection.folds import ENOUGH_ROWS, TrainingFold, assign_folds, training_folds
from talweg.glm.selection.grid import AlphaGrid, alpha_grid
from talweg.glm.solvers.dual_ascent import ascend, is_wide_with_kink
from talweg.glm.solvers.prox_newton import ProxNewton
from talweg.glm.solvers.stopping import EstimatedStop
from talweg.maths.penalties.base import Penalty
from talweg.wording import progress

#: A fit on the path ends when its next step predicts this share of its largest, or after so many steps.
CLOSE, MAX_STEPS = 0.03, 40
#: With a kink, a fit ends within this share of its objective, and dual ascent has so many sweeps to get there.
ROUGH, MAX_SWEEPS = 0.02, 100
#: Held-out losses within this share of one row's worth are a tie.
TIE = 1e-3
#: A path ends once its loss has risen this many times running, and is this many rows' worth above its lowest.
RISES, CLEAR_RISE = 3, 150
#: It stands in for a held-out loss that has overflowed, and still leaves room to add five of them.
HUGE = 1e300


def choose_alpha(
    tasks: Sequence[Callable[[], Rows]],
    problem_of: Callable[[Rows], Problem],
    by_class: bool,
    total_count: float | None = None,
    given_folds: np.ndarray | None = None,
) -> tuple[AlphaSearch, np.ndarray]:
    """The search, and coefficients near those of its choice. `problem_of` has the penalty of alpha = 1.

    There are several tasks when each class is fitted against the rest. They share one alpha.
    """
    began, passes, folds = working_time(), 0.0, 0
    grid: AlphaGrid | None = None
    curves, starts = [], []
    for task in tasks:
        problem = problem_of(task())
        whole = Oracle(problem)
        plan = assign_folds(problem.rows, problem.loss, by_class, problem.seed, total_count, given_folds)
        folds = folds or plan.folds
        fold_curves, held_out = [], 0.0
        for training in training_folds(problem.rows, folds):
            oracle = Oracle(replace(problem, rows=training), whole.stats)
            grid = grid or alpha_grid(oracle, plan.effective_rows)
            path = FoldPath(oracle, training, plan.informative_rows)
            fold_curves.append(path.follow(grid))
            grid = grid._replace(alphas=grid.alphas[: len(fold_curves[-1])])  # the others need go no further
            held_out += training.held_out_share
            passes += path.oracle.passes
        if fold_curves:
            curves.append((_pooled(fold_curves) / held_out).tolist())
        starts.append(path.best if fold_curves else whole.null_model())
        passes += whole.passes
    if grid is None:
        advice = " has nothing to go on: give a number"
        raise InputError("there are too few rows to hold any out, so ", Option("alpha", "auto"), advice)
    losses = _pooled(curves)
    tied = losses <= losses.min() + TIE / plan.informative_rows * abs(losses.min())
    search = AlphaSearch(
        alpha=float(grid.alphas[np.argmax(tied)]),  # a tie goes to the stronger penalty
        alphas=tuple(grid.alphas.tolist()),
        losses=tuple(losses.tolist()),
        folds=folds,
        passes=passes,
        seconds=working_time() - began,
    )
    return search, np.vstack(starts)


class FoldPath:
    """One training fold's fits, down the grid."""

    def __init__(self, oracle: Oracle, training: TrainingFold, informative_rows: float) -> None:
        self.oracle, self.training, self.informative_rows = oracle, training, informative_rows
        self.unit_penalty = oracle.problem.penalty
        self.solver: ProxNewton | None = None
        #: The latest coefficients, and those that did best on the held-out rows.
        self.W = self.best = oracle.latest.W if oracle.latest else oracle.null_model()

    def follow(self, grid: AlphaGrid) -> list[float]:
        """The held-out loss at each value, until that has clearly begun to rise for good."""
        loss = self.oracle.problem.loss
        losses: list[float] = []
        highest = 0.0
        for alpha in grid.alphas.tolist():
            progress.info("choosing alpha: fold %d, alpha %.3g", self.training.fold + 1, alpha)
            penalty = self.unit_penalty.scaled(alpha)
            if self.solver or not self._fit_by_dual_ascent(penalty):
                self._fit_by_prox_newton(penalty)
            held_out = self.training.held_out_loss(loss)
            if not held_out < HUGE:
                held_out = HUGE * self.training.held_out_share
            if held_out < min(losses, default=math.inf):
                self.best = self.W
            losses.append(held_out)
            assert self.oracle.latest
            objective = self.oracle.latest.objective
            highest = max(highest, objective)
            if not loss.smooth and objective < ROUGH / 4 * highest:  # every row is met, so no less will change it
                return losses + [held_out] * (len(grid.alphas) - len(losses))
            if alpha < grid.settled and self._has_clearly_risen(losses):
                break
        return losses

    def _has_clearly_risen(self, losses: list[float]) -> bool:
        rising = len(losses) > RISES and (np.diff(losses[-RISES - 1 :]) > 0).all()
        return bool(rising) and losses[-1] - min(losses) > CLEAR_RISE / self.informative_rows * abs(min(losses))

    def _fit_by_dual_ascent(self, penalty: Penalty) -> bool:
        """Whether it suits the problem and came close. Once it does not, proximal Newton takes over for good."""
        self.oracle = self.oracle.with_penalty(penalty)
        if not is_wide_with_kink(self.oracle):
            return False
        monitor = Monitor(self.oracle, ROUGH)
        ascend(monitor, MAX_SWEEPS)
        assert monitor.point
        self.W = self.oracle.restore(monitor.point).W
        return monitor.gap(monitor.point) <= 10 * ROUGH * monitor.point.objective  # the gap overstates the error

    def _fit_by_prox_newton(self, penalty: Penalty) -> None:
        if self.solver:
            self.solver.set_penalty(penalty)
        else:
            self.solver = ProxNewton(self.oracle, self.oracle.at(self.W))
        # A tenth of one row's share of the objective is too little to see. A few rows afford a closer fit.
        unseen = min(0.1 / self.informative_rows, 1e-5)
        close = CLOSE if self.informative_rows > ENOUGH_ROWS else CLOSE / 10
        self.solver.run(EstimatedStop(of_objective=unseen, of_largest=close, smoothing=ROUGH), MAX_STEPS)
        self.oracle, self.W = self.solver.oracle, self.solver.point.W


def _pooled(curves: list[list[float]]) -> np.ndarray:
    """Their sum, as far as they all go."""
    return np.array([sum(losses) for losses in zip(*curves, strict=False)])
