"""Scores for a report on a fit that held no rows out."""

from dataclasses import replace

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.fit import Refit, tasks
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.glm.selection.folds import FOLDS, assign_folds, share_in_fold, training_folds
from talweg.glm.solvers.choice import solve
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.fit.scored import Scored, share_to_score, thinned
from talweg.wording import progress

#: With a kink, a refit stops at this gap, which is far below the noise in a held-out loss.
KINKED_TOL = 1e-3


def cross_validated(prepared: PreparedTable, solved: Refit) -> Scored:
    """Folds scored by refits on the other rows. The features and alpha are those of the fit on all rows."""
    loss, labels = prepared.loss, prepared.target.labels
    sources, W = tasks(solved.rows, loss, labels), solved.W
    settings = replace(solved.settings, optimizer="auto", max_epochs=None, tol=None if loss.smooth else KINKED_TOL)
    share = share_to_score(prepared.profile.rows // FOLDS, prepared.target)
    # Classes fitted against the rest must hold out the same rows, so their folds take no account of class.
    by_class = bool(labels) and len(sources) == 1
    found, folds = [], 0
    for source, start in zip(sources, np.split(W, len(sources)), strict=True):
        rows, parts = source(), []
        plan = assign_folds(rows, loss, by_class, settings.random_state, settings.total_count)
        folds = folds or plan.folds
        for training in training_folds(rows, folds):
            progress.info("cross-validating: fold %d of %d", training.fold + 1, folds)
            monitor = Monitor(Oracle(problem_of(training, loss, settings)), settings.tol)
            # With no penalty, a start would keep what it had learned of a category that only this fold has.
            if solve(monitor, settings, start if settings.alpha and loss.smooth else None).status == "interrupted":
                raise KeyboardInterrupt
            assert monitor.point
            monitor.oracle.restore(monitor.point)
            parts += rows.each(_scores, share, training.fold)
        found.append(Scored.joined(parts))
    return _in_own_units(prepared, found)


def as_fitted(prepared: PreparedTable, solved: Refit) -> Scored:
    """The model's scores on its own rows, or on a share of them if they are many."""
    sources, found = tasks(solved.rows, prepared.loss, prepared.target.labels), []
    for source, each in zip(sources, np.split(solved.W, len(sources)), strict=True):
        rows = source()
        Oracle(problem_of(rows, prepared.loss, solved.settings)).evaluate(each)
        found.append(Scored.joined(rows.each(_scores, share_to_score(4 * rows.count, prepared.target), None)))
    return _in_own_units(prepared, found)


def _scores(block: Block, share: float, fold: int | None) -> Scored:
    weight = block.weight if fold is None else block.weight * share_in_fold(block, fold)
    index = np.flatnonzero(weight)
    index = index[thinned(len(index), share)]
    offset = block.offset[index, 0] if len(block.offset) else np.zeros(len(index))
    return Scored(block.y[index], weight[index], np.ones(len(index)), offset, block.workspace.scores[index])


def _in_own_units(prepared: PreparedTable, found: list[Scored]) -> Scored:
    """Blocks do not keep the exposure apart from the weight, so every row has an exposure of one."""
    target, factors, (y, weight, exposure, offset, _) = prepared.target, prepared.encoder.factors, found[0]
    if len(found) > 1:
        y = np.argmax([each.y for each in found], axis=0).astype(float)
    weight = weight * (prepared.settings.total_count or 1.0)
    weight = weight if factors is None else weight / factors[y.astype(np.intp)]
    scores = np.hstack([each.scores for each in found]) * target.scale + target.centre
    return Scored(y * target.scale + target.centre, weight, exposure, offset * target.scale, scores)
