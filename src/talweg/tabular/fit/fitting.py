"""From prepared rows to a model, with its standard errors and its metrics on held-out rows."""

import numpy as np

from talweg.errors import InputError
from talweg.glm.result import Progress
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.fit.scored import Scored, Scorer, share_to_score
from talweg.tabular.fit.separation import explain_separation
from talweg.tabular.fit.standard_errors import with_errors
from talweg.tabular.fit.tame_rows import solve_table
from talweg.tabular.model.table_model import TableModel
from talweg.tabular.model.training import Training
from talweg.wording import counted, progress


def fit_prepared(prepared: PreparedTable, errors: str | None, at_any_cost: bool) -> tuple[TableModel, Scored | None]:
    """Fit a model to a table that has been read.

    Parameters
    ----------
    prepared : PreparedTable
    errors : {"model", "robust", "none"} or None
        The kind of standard errors that the user asked for.
    at_any_cost : bool
        Whether to work out standard errors even if they are slow and were not asked for.

    Returns
    -------
    model : TableModel
    held_out : Scored or None
        Any held-out rows, as the model scores them.
    """
    table, profile, target = prepared.table, prepared.profile, prepared.target
    solution = solve_table(prepared, _show_progress)
    solution, standard_errors = with_errors(prepared, solution, errors, at_any_cost)
    result = explain_separation(prepared, solution.result)
    coef = solution.coef * target.scale
    intercept = solution.intercept * target.scale + target.centre
    remarks, held_out = prepared.remarks, None
    if profile.held_out:
        held_out = _score_held_out(prepared, coef, intercept)
        if unknown := len(held_out.y) - len(held_out.known(target).y):
            remarks += (f"The class of {counted(unknown, 'held-out row')} is not in the others, and counts as a miss.",)
    training = Training(
        source=table.source,
        layout=table.layout,
        sparse=table.sparse,
        held=prepared.backend.place,
        columns=tuple(table.names),
        positional=table.positional,
        na=table.options.na,
        decodes_extensions=table.options.decodes_extensions,
        rows=profile.rows,
        without_target=profile.unlabelled,
        without_weight=profile.read - profile.unlabelled - profile.usable,
        held_out=profile.held_out,
        test=held_out.compared(target) if held_out else (),
        ignored=profile.spec.ignored,
        why_loss=prepared.why_loss,
        alpha=float(prepared.settings_of(result).alpha),
        l1_ratio=float(prepared.settings.l1_ratio),
        class_weight=prepared.class_weight,
        remarks=remarks,
        penalty_scale=prepared.units.penalty_scale,
        wild=prepared.units.wild,
        divided=profile.rows + profile.held_out - profile.usable,
        may_be_counts=profile.whole_weights and profile.weight > profile.rows and not target.roles.weight_kind,
    )
    return TableModel(prepared.encoding, target, coef, intercept, result, training, standard_errors), held_out


def _score_held_out(prepared: PreparedTable, coef: np.ndarray, intercept: np.ndarray) -> Scored:
    progress.info("scoring the held-out rows")
    share = share_to_score(prepared.profile.held_out, prepared.target)
    scorer = Scorer(prepared.encoding, prepared.target, coef, intercept, share)
    try:
        return Scored.joined(prepared.backend.score_held_out(scorer))
    except InputError as error:
        raise error.prefixed("among the held-out rows: ") from None


def _show_progress(state: Progress) -> None:
    gap = f", gap {state.gap:.2g}" if state.gap < state.objective else ""  # until then there is no real bound
    progress.info("fitting: epoch %d, objective %.8g%s", state.epoch, state.objective, gap)
