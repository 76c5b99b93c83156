"""`talweg.fit`: from a table to a model."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.maths.methods.rule import Method
from talweg.reports.document import check_destination
from talweg.reports.evidence import Evidence
from talweg.reports.fit import fit_report
from talweg.solvers.linear import fit_rows, warn_unless_converged
from talweg.solvers.result import Progress
from talweg.solvers.settings import Settings
from talweg.tables.model import TableModel
from talweg.tables.preparing import Prepared, prepared_for
from talweg.tables.scored import Scored, share_to_score
from talweg.tables.standard_errors import check_request, with_errors
from talweg.tables.training import Training
from talweg.wording import counted, notes, progress


def fit(
    data: Any,
    target: str | None = None,
    *,
    loss: str | None = None,
    power: float | None = None,
    quantile: float | None = None,
    delta: float | None = None,
    alpha: float | str = 1e-4,
    l1_ratio: float = 0.0,
    class_weight: str | Mapping[Any, float] | None = None,
    optimizer: str | Method = "auto",
    tol: float | None = None,
    max_epochs: int | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    cluster: Any = None,
    holdout: float | None = None,
    errors: str | None = None,
    report: str | os.PathLike[str] | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    ignore: str | Iterable[str] = (),
    categorical: str | Iterable[str] = (),
    text: str | Iterable[str] = (),
    log: str | Iterable[str] = (),
    bins: str | Iterable[str] | Mapping[str, int] = (),
    interact: str | Iterable[str | tuple[str, str]] = (),
    reference: Mapping[str, Any] | None = None,
    date_format: str | None = None,
    max_categories: int = 10_000,
    hash_bits: int = 20,
    **reader: Any,
) -> TableModel:
    """Fit a linear model that predicts the column `target` from the other columns of a table.

    `data` is a path, a pattern or a list of them, or a pandas, Polars, Arrow or Dask table. Files are CSV, TSV,
    JSON Lines or Parquet, or else LIBSVM or Vowpal Wabbit text, which need no `target`. The options are
    those of the command `talweg fit`, and `reader` takes `format`, `header`, `names`, `sep`, `quote`,
    `decimal`, `skip`, `na` and `encoding`. Numbers are standardised, so their units never matter, and
    the loss follows from the target unless one is named. `alpha="auto"` chooses the penalty, `holdout` sets a share of
    the rows aside to test on, and `report` names an HTML page that says whether to trust the model.

    Raises `InputError` for data or options that cannot be used, and issues `ConvergenceWarning` if the
    fit stops before it is proved to be within `tol` of the optimum.
    """
    options = {name: value for name, value in locals().items() if name not in ("errors", "report", "reader")}
    check_request(errors, loss, class_weight)
    if report is not None:
        check_destination(report)
    model = prepared_for(partial(_fitted, errors, report), **options, **reader)
    warn_unless_converged(model.result, Settings(tol=tol))
    return model


def _fitted(errors: str | None, report: str | os.PathLike[str] | None, prepared: Prepared) -> TableModel:
    table, census, target, settings = prepared.table, prepared.census, prepared.target, prepared.settings
    solution = fit_rows(prepared.rows, prepared.loss, settings, target.labels, observer=_show_progress)
    (coef, intercept, result), found = with_errors(prepared, solution, errors, eager=report is not None)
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
    model = TableModel(prepared.encoding, target, coef, intercept, result, training, found)
    if report is not None and result.status != "interrupted":
        try:
            fit_report(Evidence(prepared, model, test)).write(report)
            notes.info("wrote the report to %s", report)
        except (KeyboardInterrupt, OSError) as error:  # the model must outlive its report
            notes.warning("the report was not written: %s", str(error) or "interrupted")
    return model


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
