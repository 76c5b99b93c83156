"""The scored rows that a report on a fit rests on."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.blocks.rows import Block
from talweg.errors import InputError
from talweg.glm.fit import Refit, retry_on_worker_loss, tasks
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.glm.selection.folds import FOLDS, assign_folds
from talweg.reports.columns import ColumnReader
from talweg.tabular.features.holdout import RandomFold, Split
from talweg.tabular.features.target import Target
from talweg.tabular.fit.estimate import Estimated
from talweg.tabular.fit.fitting import estimate
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.fit.scored import Scored, Scorer, share_to_score, thinned
from talweg.tabular.model.fitted import FittedTable
from talweg.wording import progress

#: With a kink, a refit stops at this gap, which is far below the noise in a held-out loss.
KINKED_TOL = 1e-3
#: Past this many cells of the checked columns, only an even share of the rows is kept, so that memory stays bounded.
MAX_CELLS = 16_000_000
#: With this many groups, a fold of them is as good a sample as a fold of rows.
MANY_GROUPS = 5000
#: A class that a refit never saw scores this far below the others, which makes its probability nil.
UNSEEN_MARGIN = 30.0


def held_out(prepared: PreparedTable, model: FittedTable | Estimated, reader: ColumnReader) -> Scored:
    """The rows that were held out of a prepared table, with a model's scores and what the reader gives."""
    count = prepared.profile.held_out
    share = min(share_to_score(count, prepared.target), MAX_CELLS / (count * (len(reader.columns) + 1)))
    scorer = Scorer(model.encoding, prepared.target, model.coef, model.intercept, share, reader)
    return Scored.joined(prepared.backend.score_held_out(scorer))


def cross_validated(prepared: PreparedTable, reader: ColumnReader) -> Scored | None:
    """Folds scored by whole new fits to the other rows, each with its own features, knots, pairs and penalties.

    The table is read again for each, so the prepared rows are used up. A fold is passed over if the rest cannot be
    fitted, as when it has every row of a reference category, and the result is None if all are.
    """
    folds, parts = _folds(prepared), []
    for number, fold in enumerate(folds, 1):
        progress.info("cross-validating: fold %d of %d", number, len(folds))
        with contextlib.suppress(InputError):
            parts += _refitted(prepared, fold, reader)
    return Scored.joined(parts) if parts else None


def _folds(prepared: PreparedTable) -> Sequence[Split]:
    """As many as it takes to score enough rows."""
    settings, grouping, by_class = prepared.settings, prepared.profile.spec.grouping, bool(prepared.target.labels)
    enough = retry_on_worker_loss(
        lambda: assign_folds(prepared.rows(None), prepared.loss, by_class, 0, settings.total_count).folds
    )
    if not grouping:
        return [RandomFold(fold, settings.random_state) for fold in range(enough)]
    groups = np.unique(prepared.backend.draws())
    return grouping.folds(groups)[: enough if len(groups) >= MANY_GROUPS else FOLDS]


def _refitted(whole: PreparedTable, fold: Split, reader: ColumnReader) -> list[Scored]:
    assert whole.again
    part = whole.again(fold)
    if bool(part.target.labels) != bool(whole.target.labels):  # without the fold, numbers have just two values
        return []
    settings = replace(part.settings, optimizer="auto", max_epochs=None, tol=None if part.loss.smooth else KINKED_TOL)
    found = estimate(replace(part, settings=settings), "none", at_any_cost=False)
    if found.result.status == "interrupted":
        raise KeyboardInterrupt
    rows = held_out(part, found, reader).known(part.target)
    return [_with_all_classes(rows, part.target, whole.target)] if len(rows.y) else []


def _with_all_classes(rows: Scored, part: Target, whole: Target) -> Scored:
    """With the codes and the columns of scores that the classes have in the whole table."""
    places: list[Any] = [whole.code(label) for label in part.labels]
    if places == list(range(len(whole.labels))):
        return rows
    own = rows.scores if part.outputs > 1 else np.hstack([-rows.scores, rows.scores]) / 2
    scores = np.repeat(own.min(axis=1, keepdims=True) - UNSEEN_MARGIN, len(whole.labels), axis=1)
    scores[:, places] = own
    return rows._replace(y=np.array(places, float)[rows.y.astype(np.intp)], scores=scores)


def as_fitted(prepared: PreparedTable, solved: Refit) -> Scored:
    """The model's scores on its own rows, or on a share of them if they are many."""
    sources, found = tasks(solved.rows, prepared.loss, prepared.target.labels), []
    for source, each in zip(sources, np.split(solved.W, len(sources)), strict=True):
        rows = source()
        Oracle(problem_of(rows, prepared.loss, solved.settings)).evaluate(each)
        found.append(Scored.joined(rows.each(_scores, share_to_score(4 * rows.count, prepared.target))))
    return _in_own_units(prepared, found)


def _scores(block: Block, share: float) -> Scored:
    index = np.flatnonzero(block.weight)
    index = index[thinned(len(index), share)]
    offset = block.offset[index, 0] if len(block.offset) else np.zeros(len(index))
    scores, details = block.workspace.scores[index], np.empty((len(index), 0))
    return Scored(block.y[index], block.weight[index], np.ones(len(index)), offset, scores, details)


def _in_own_units(prepared: PreparedTable, found: list[Scored]) -> Scored:
    """Blocks do not keep the exposure apart from the weight, so every row has an exposure of one."""
    target, factors, (y, weight, exposure, offset, _, details) = prepared.target, prepared.encoder.factors, found[0]
    if len(found) > 1:
        y = np.argmax([each.y for each in found], axis=0).astype(float)
    weight = weight * (prepared.settings.total_count or 1.0)
    weight = weight if factors is None else weight / factors[y.astype(np.intp)]
    scores = np.hstack([each.scores for each in found]) * target.scale + target.centre
    return Scored(y * target.scale + target.centre, weight, exposure, offset * target.scale, scores, details)
