"""From prepared rows to a model, with its standard errors and its metrics on held-out rows."""

from talweg.errors import InputError
from talweg.glm.fit import Refit
from talweg.tabular.fit.estimate import Estimated
from talweg.tabular.fit.linear import estimate_linear
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.fit.scored import Scored, Scorer, explained_share, share_to_score
from talweg.tabular.model.table_model import TableModel
from talweg.tabular.model.training import Training
from talweg.wording import counted, progress


def fit_prepared(prepared: PreparedTable, errors: str | None, at_any_cost: bool) -> tuple[TableModel, Refit]:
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
    refit : Refit
        The problem that was solved. It lasts as long as the prepared table.
    """
    table, profile, target = prepared.table, prepared.profile, prepared.target
    found = estimate(prepared, errors, at_any_cost)
    split, split_by = profile.spec.split, profile.spec.grouping.column if profile.spec.grouping else None
    remarks, held_out = (*found.remarks, *prepared.remarks), None
    if profile.held_out:
        held_out = _score_held_out(prepared, found)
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
        reading=profile.speller.reading(),
        rows=profile.rows,
        without_target=profile.unlabelled,
        without_weight=profile.read - profile.unlabelled - profile.usable,
        held_out=profile.held_out,
        test=held_out.compared(target) if held_out else (),
        ignored=tuple(name for name in profile.spec.ignored if name != split_by),
        split_by=split_by,
        which_held_out=split.described if split else "",
        explained=None if held_out else explained_share(prepared.rows, target, found.refit, found.result),
        why_loss=prepared.why_loss,
        alpha=None if found.term_fits.additive else float(found.refit.settings.alpha),
        l1_ratio=float(prepared.settings.l1_ratio),
        class_weight=prepared.class_weight,
        remarks=remarks,
        penalty_scale=prepared.units.penalty_scale,
        wild=prepared.units.wild,
        divided=profile.rows + profile.held_out - profile.usable,
        may_be_counts=profile.whole_weights and profile.weight > profile.rows and not target.roles.weight_kind,
    )
    model = TableModel(
        found.encoding, target, found.coef, found.intercept, found.result, training, found.errors, found.term_fits
    )
    return model, found.refit


def estimate(prepared: PreparedTable, errors: str | None, at_any_cost: bool) -> Estimated:
    """Fit the kind of model that was asked for. The parameters are those of `fit_prepared`."""
    if not prepared.encoder.additive:
        return estimate_linear(prepared, errors, at_any_cost)
    from talweg.tabular.fit.additive import estimate_additive  # it needs SciPy, which is slow to import

    return estimate_additive(prepared, errors)


def _score_held_out(prepared: PreparedTable, found: Estimated) -> Scored:
    progress.info("scoring the held-out rows")
    share = share_to_score(prepared.profile.held_out, prepared.target)
    scorer = Scorer(found.encoding, prepared.target, found.coef, found.intercept, share)
    try:
        return Scored.joined(prepared.backend.score_held_out(scorer))
    except InputError as error:
        raise error.prefixed("among the held-out rows: ") from None
