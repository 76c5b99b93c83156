"""`talweg.fit`: from a table to a model, and to a report on it."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from talweg.glm.fit import warn_unless_converged
from talweg.glm.settings import Settings
from talweg.maths.methods.rule import Method
from talweg.reports.document import check_destination
from talweg.reports.evidence import Evidence
from talweg.reports.fit import fit_report
from talweg.tabular.fit.fitting import fitted
from talweg.tabular.fit.preparing import Prepared, prepared_for
from talweg.tabular.fit.standard_errors import check_request
from talweg.tabular.model.table_model import TableModel
from talweg.wording import notes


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
    model, _ = fit_and_report(**{name: value for name, value in locals().items() if name != "reader"}, **reader)
    warn_unless_converged(model.result, Settings(tol=tol))
    return model


def fit_and_report(
    data: Any, errors: str | None = None, report: str | os.PathLike[str] | None = None, **options: Any
) -> tuple[TableModel, bool]:
    """The model, and whether any report that was asked for is written. The model must outlive its report."""
    check_request(errors, options.get("loss"), options.get("class_weight"))
    if report is not None:
        check_destination(report)

    def work(prepared: Prepared) -> tuple[TableModel, bool]:
        model, held_out = fitted(prepared, errors, eager=report is not None)
        if report is None:
            return model, True
        try:
            if model.result.status == "interrupted":
                raise KeyboardInterrupt
            fit_report(Evidence(prepared, model, held_out)).write(report)
        except (KeyboardInterrupt, OSError) as error:
            notes.warning("the report was not written: %s", str(error) or "interrupted")
            return model, False
        notes.info("wrote the report to %s", report)
        return model, True

    return prepared_for(work, data, **options)
