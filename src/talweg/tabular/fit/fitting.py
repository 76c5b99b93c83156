"""From prepared rows to a model, with its errors and its measures on held-out rows."""

import numpy as np

from talweg.errors import InputError
from talweg.glm.fit import fit_rows
from talweg.glm.result import Progress
from talweg.tabular.fit.preparing import Prepared
from talweg.tabular.fit.scored import Scored, share_to_score
from talweg.tabular.fit.separation import with_cause
from talweg.tabular.fit.standard_errors import with_errors
from talweg.tabular.model.table_model import TableModel
from talweg.tabular.model.training import Training
from talweg.wording import counted, progress


def fitted(prepared: Prepared, errors: str | None, eager: bool) -> tuple[TableModel, Scored | None]:
    """The model, and the held-out rows as it scores them. `eager` is that of `with_errors`."""
    table, census, target, settings = prepared.table, prepared.census, prepared.target, prepared.settings
    solution = fit_rows(prepared.rows, prepared.loss, settings, target.labels, observer=_show_progress)
    (coef, intercept, result), found = with_errors(prepared, solution, errors, eager)
    result = with_cause(prepared, result)
    coef, intercept = coef * target.scale, intercept * target.scale + target.centre
    remarks, test = prepared.remarks, None
    if census.held:
        test = _held_out(prepared, coef, intercept)
        if unknown := len(test.y) - len(test.known(target).y):
            remarks += (f"The class of {counted(unknown, 'held-out row')} is not in the others, and counts as a miss.",)
    training = Training(
        source=table.source,
        layout=table.layout,
        sparse=table.sparse,
        held=prepared.holder.place,
        columns=tuple(table.names),
        positional=table.positional,
        na=table.options.na,
        rows=census.rows,
        without_target=census.unlabelled,
        without_weight=census.read - census.unlabelled - census.held - census.rows,
        held_out=census.held,
        test=test.compared(target) if test else (),
        ignored=census.request.ignored,
        why_loss=prepared.why_loss,
        alpha=float(prepared.settings_of(result).alpha),
        l1_ratio=float(settings.l1_ratio),
        class_weight=prepared.class_weight,
        remarks=remarks,
    )
    return TableModel(prepared.encoding, target, coef, intercept, result, training, found), test


def _held_out(prepared: Prepared, coef: np.ndarray, intercept: np.ndarray) -> Scored:
    progress.info("scoring the held-out rows")
    share = share_to_score(prepared.census.held, prepared.target)
    try:
        return Scored.joined(prepared.holder.score_held(prepared.encoding, prepared.target, coef, intercept, share))
    except InputError as error:
        raise InputError(f"among the held-out rows: {error}") from None


def _show_progress(state: Progress) -> None:
    gap = f", gap {state.gap:.2g}" if state.gap < state.objective else ""  # until then there is no real bound
    progress.info("fitting: epoch %d, objective %.8g%s", state.epoch, state.objective, gap)
