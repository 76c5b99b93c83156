"""alpha="auto" and alpha="1se": cross-validation along a path of falling penalties."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.rows import Rows
from talweg.compiler.clock import working_time
from talweg.errors import InputError, Option
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.glm.result import AlphaSearch
from talweg.glm.selection.fold_path import ROUGH, FoldPath, shared_columns
from talweg.glm.selection.folds import TrainingFold, assign_folds, training_folds
from talweg.glm.selection.grid import AlphaGrid, alpha_grid
from talweg.glm.selection.standard_error import Sampling, bucket_sums, deviations, standard_errors
from talweg.glm.settings import Settings
from talweg.maths.losses.base import Loss
from talweg.wording import progress

#: Held-out losses within this share of one row's worth are a tie.
TIE = 1e-3
#: A path ends once its loss has risen this many times running, and is this many rows' worth above its lowest.
RISES, CLEAR_RISE = 3, 150
#: It stands in for a held-out loss that has overflowed, and still leaves room to add five of them.
HUGE = 1e300


class FoldScores(NamedTuple):
    #: The fold's part of the held-out loss at each alpha, and its `bucket_sums` if a standard error is wanted.
    losses: list[float]
    sums: list[np.ndarray]
    #: The coefficients that did best.
    best: np.ndarray
    passes: float


def choose_alpha(
    tasks: Sequence[Callable[[], Rows]], loss: Loss, settings: Settings, by_class: bool
) -> tuple[AlphaSearch, np.ndarray]:
    """The search, and coefficients near those of its choice.

    There are several tasks when each class is fitted against the rest. They share one alpha.
    """
    began, passes, folds = working_time(), 0.0, 0
    sampling = Sampling(settings.total_count, settings.folds is not None) if settings.alpha == "1se" else None
    grid: AlphaGrid | None = None
    curves, errors, starts = [], [], []
    for task in tasks:
        problem = problem_of(task(), loss, replace(settings, alpha=1.0))
        whole, columns = Oracle(problem), shared_columns(problem)
        plan = assign_folds(problem.rows, loss, by_class, problem.seed, settings.total_count, settings.folds)
        folds = folds or plan.folds
        scores, held_out = [], 0.0
        for training in training_folds(problem.rows, folds):
            oracle = Oracle(replace(problem, rows=training), whole.stats)
            grid = grid or alpha_grid(oracle, plan.effective_rows)
            path = FoldPath(oracle, columns, plan.informative_rows)
            scores.append(_fold_scores(path, training, grid, plan.informative_rows, sampling))
            grid = grid._replace(alphas=grid.alphas[: len(scores[-1].losses)])  # the others need go no further
            held_out += training.held_out_share
        if scores:
            curves.append(_pooled([each.losses for each in scores]) / held_out)
            units = len(scores) if settings.folds is not None else plan.effective_rows * held_out
        if scores and sampling:
            errors.append(deviations(_pooled([each.sums for each in scores]), curves[-1], held_out))
        starts.append(scores[-1].best if scores else whole.null_model())
        passes += whole.passes + sum(each.passes for each in scores)
    if grid is None:
        advice = " has nothing to go on: give a number"
        raise InputError("there are too few rows to hold any out, so ", Option("alpha", settings.alpha), advice)
    losses = _pooled(curves)
    spread = standard_errors(_pooled(errors), units) if sampling else np.empty(0)
    margin = TIE / plan.informative_rows * abs(losses.min())
    if sampling:
        margin = max(margin, spread[losses.argmin()])
    search = AlphaSearch(
        alpha=float(grid.alphas[np.argmax(losses <= losses.min() + margin)]),  # the strongest penalty within it
        alphas=tuple(grid.alphas.tolist()),
        losses=tuple(losses.tolist()),
        folds=folds,
        passes=passes,
        seconds=working_time() - began,
        standard_errors=tuple(np.nan_to_num(spread, nan=HUGE, posinf=HUGE).tolist()),
    )
    return search, np.vstack(starts)


def _fold_scores(
    path: FoldPath, training: TrainingFold, grid: AlphaGrid, informative_rows: float, sampling: Sampling | None
) -> FoldScores:
    """Down the grid, until the held-out loss has clearly begun to rise for good."""
    loss, highest = path.general.oracle.problem.loss, 0.0
    losses, sums = list[float](), list[np.ndarray]()
    alphas = grid.alphas.tolist()
    fits = path.follow(training, alphas)
    for alpha in alphas:
        progress.info("choosing alpha: fold %d, alpha %.3g", training.fold + 1, alpha)
        point = next(fits)
        unscored = None if point.is_scored else point.W
        held_out = training.held_out_loss(loss, unscored)
        if not held_out < HUGE:
            held_out = HUGE * training.held_out_share
        if held_out < min(losses, default=math.inf):
            best = point.W
        losses.append(held_out)
        if sampling:
            sums.append(training.rows.total(bucket_sums, loss, training.fold, sampling, unscored))
        highest = max(highest, point.objective)
        if not loss.smooth and point.objective < ROUGH / 4 * highest:  # every row is met, so no less will change it
            left = len(grid.alphas) - len(losses)
            losses, sums = losses + losses[-1:] * left, sums + sums[-1:] * left
            break
        if alpha < grid.settled and _has_clearly_risen(losses, informative_rows):
            break
    return FoldScores(losses, sums, best, path.passes)


def _has_clearly_risen(losses: list[float], informative_rows: float) -> bool:
    rising = len(losses) > RISES and (np.diff(losses[-RISES - 1 :]) > 0).all()
    return bool(rising) and losses[-1] - min(losses) > CLEAR_RISE / informative_rows * abs(min(losses))


def _pooled(curves: Sequence[Any]) -> np.ndarray:
    """Their sum, as far as they all go."""
    return np.array([sum(losses) for losses in zip(*curves, strict=False)])
