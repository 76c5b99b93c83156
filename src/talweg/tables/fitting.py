"""`talweg.fit`: from a table to a model."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.errors import InputError
from talweg.maths.methods.rule import Method
from talweg.maths.named_losses import CLASSIFICATION, REGRESSION, regression_loss
from talweg.solvers.linear import class_weights, fit_linear, warn_unless_converged
from talweg.solvers.result import Progress, Result
from talweg.solvers.settings import Settings
from talweg.tables.encoding import Encoding, stack
from talweg.tables.limits import MOST_CLASSES, MOST_COEFFICIENTS
from talweg.tables.model import TableModel
from talweg.tables.options import ReadOptions, as_strings
from talweg.tables.sources import open_table
from talweg.tables.survey import Survey, survey_columns
from talweg.tables.table import Batch, Table
from talweg.tables.target import Roles, Target, typed_labels
from talweg.tables.training import Training
from talweg.tables.wording import counted, listed, progress, quoted

#: The losses that take each option which not all of them do.
LOSS_OPTIONS = {
    "power": ("tweedie",),
    "quantile": ("quantile",),
    "delta": ("huber",),
    "exposure": ("poisson", "gamma", "tweedie"),
}


def fit(
    data: Any,
    target: str,
    *,
    loss: str | None = None,
    power: float | None = None,
    quantile: float | None = None,
    delta: float | None = None,
    alpha: float = 1e-4,
    l1_ratio: float = 0.0,
    class_weight: str | Mapping[Any, float] | None = None,
    optimizer: str | Method = "auto",
    tol: float | None = None,
    max_epochs: int | None = None,
    seed: int = 0,
    weight: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    ignore: str | Iterable[str] = (),
    categorical: str | Iterable[str] = (),
    reference: Mapping[str, Any] | None = None,
    **reader: Any,
) -> TableModel:
    """Fit a linear model that predicts the column `target` from the other columns of a table.

    `data` is the path of a CSV, TSV or Parquet file, or a pandas, Polars or Arrow table. The options are
    those of the command `talweg fit`, and `reader` takes `format`, `header`, `names`, `sep`, `quote`,
    `decimal`, `skip`, `na` and `encoding`. Numbers are standardised, so their units never matter, and
    the loss follows from the target unless one is named.

    Raises `InputError` for data or options that cannot be used, and issues `ConvergenceWarning` if the
    fit stops before it is proved to be within `tol` of the optimum.
    """
    settings = Settings(
        alpha=alpha, l1_ratio=l1_ratio, optimizer=optimizer, tol=tol, max_epochs=max_epochs, random_state=seed
    )
    shape = _loss_shape(loss, exposure, power=power, quantile=quantile, delta=delta)
    if not isinstance(reference, Mapping | None):
        raise InputError(f"reference must be a dict from column to category, not {reference!r}")
    options = ReadOptions.given(**reader)
    table = open_table(data, options, [str(target)])
    roles = _roles(table, target, weight, exposure, offset)
    ignored = [name for name in table.find_all(as_strings(ignore)) if name not in roles.names[1:]]
    if roles.target in ignored:
        raise InputError(f"column {quoted(roles.target)} is the target, so it cannot be ignored")
    references = {table.find(str(name)): str(level).strip() for name, level in (reference or {}).items()}
    declared = {*table.find_all(as_strings(categorical)), *references}
    unused = {*roles.names, *ignored}
    columns = [name for name in table.names if name not in unused]
    if stray := unused.intersection(references):
        raise InputError(f"--reference: column {quoted(min(stray))} is not among the features")

    batches, read, unlabelled = _usable_rows(table, roles, columns)
    learned, why, remarks = _target(batches, roles, loss, roles.target in declared, shape)
    if class_weight is not None and not learned.labels:
        raise InputError(f"--class-weight needs a loss for classes, but the loss is {learned.loss}")
    surveys = survey_columns(batches, columns, declared, roles.weights).values()
    encoding = Encoding.learn(surveys, references, penalised=settings.alpha > 0)
    _check_size(encoding, learned, table)
    rows = sum(map(len, batches))
    training = Training(
        source=table.source,
        layout=table.layout,
        columns=tuple(table.names),
        positional=table.positional,
        na=options.na,
        rows=rows,
        without_target=unlabelled,
        without_weight=read - unlabelled - rows,
        ignored=tuple(ignored),
        why_loss=why,
        alpha=float(alpha),
        l1_ratio=float(l1_ratio),
        class_weight=None if class_weight is None else str(class_weight),
        remarks=(*remarks, *(remark for survey in surveys for remark in survey.remarks())),
    )
    coef, intercept, result = _solve(batches, encoding, learned, settings, class_weight)
    warn_unless_converged(result, settings)
    return TableModel(encoding, learned, coef, intercept, result, training)


def _loss_shape(loss: str | None, exposure: str | None, **shape: float | None) -> dict[str, Any]:
    """The loss's own parameters that were given, checked before any reading."""
    if loss not in (None, *CLASSIFICATION, *REGRESSION):
        raise InputError(f"loss {loss!r} is not known; choose from {', '.join(CLASSIFICATION + REGRESSION)}")
    for option, value in {**shape, "exposure": exposure}.items():
        if value is not None and loss not in LOSS_OPTIONS[option]:
            raise InputError(f"--{option} needs --loss {' or '.join(LOSS_OPTIONS[option])}")
    given = {option: value for option, value in shape.items() if value is not None}
    for option, value in given.items():
        if not isinstance(value, Real):
            raise InputError(f"{option} must be a number, not {value!r}")
        given[option] = float(value)
    if loss in REGRESSION:
        regression_loss(loss, **given)
    return given


def _roles(table: Table, target: str, *others: str | None) -> Roles:
    found = [None if name is None else table.find(str(name)) for name in others]
    roles = Roles(table.find(str(target)), *found)
    if roles.target in found:
        raise InputError(f"column {quoted(roles.target)} is the target, so it can have no other role")
    return roles


def _usable_rows(table: Table, roles: Roles, columns: list[str]) -> tuple[list[Batch], int, int]:
    """The batches to fit, the number of rows read, and the number that had no target."""
    batches, read, unlabelled = [], 0, 0
    for batch in table.batches([*roles.names, *columns]):
        usable, missing = roles.usable(batch)
        read, unlabelled = read + len(batch), unlabelled + missing
        if len(usable):
            batches.append(usable)
    if not batches:
        lack = f"a value in column {quoted(roles.target)}" if unlabelled == read else "any weight or exposure"
        raise InputError(f"{table.source} has no rows with {lack}")
    return batches, read, unlabelled


def _target(
    batches: list[Batch], roles: Roles, loss: str | None, categorical: bool, shape: dict[str, Any]
) -> tuple[Target, str, list[str]]:
    """The target, why it has its loss, and remarks on it."""
    name, why = roles.target, "as asked"

    def surveyed(as_labels: bool) -> Survey:
        return survey_columns(batches, [name], [name] if as_labels else [], roles.weights)[name]

    survey = surveyed(categorical)
    if survey.numeric:
        _refuse_total(batches, name)
    if loss is None:
        if not survey.numeric:
            loss, why = "logistic", "because the target holds labels"
        elif len(survey.some_values) == 2:
            loss, why = "logistic", "because the target has two values"
        else:
            loss, why = "squared", "because the target holds numbers (for classes, give --loss logistic)"
    place = f"{batches[0].source}, column {quoted(name)}"
    if loss in REGRESSION:
        if not survey.numeric:
            raise InputError(f"{loss} loss needs numbers. {survey.fault or place + ' holds categories'}")
        if regression_loss(loss, **shape).link == "identity":
            return Target(roles, loss, centre=survey.moments.mean, scale=survey.scale, **shape), why, []
        return Target(roles, loss, **shape), why, []
    if survey.numeric:
        survey = surveyed(True)
    if len(survey.levels) == 1:
        raise InputError(f"{place}: every row is {quoted(*survey.levels)}, and it takes two classes to fit")
    if len(survey.levels) > MOST_CLASSES:
        raise InputError(
            f"{place}: {len(survey.levels):,} classes, and the limit is {MOST_CLASSES:,}. "
            "Check --target, and for amounts use a loss such as squared"
        )
    labels = typed_labels(list(survey.levels), pa.types.is_boolean(batches[0][name].array.type))
    remarks = survey.remarks()
    if lone := [level for level, cells in survey.cells.items() if cells == 1]:
        remarks.append(f"These classes have only one row: {listed(lone)}.")
    return Target(roles, loss, labels), why, remarks


def _refuse_total(batches: list[Batch], name: str) -> None:
    """A spreadsheet's row of totals would outweigh all the others, and make two classes look like amounts."""
    y = np.concatenate([batch[name].numbers() for batch in batches])
    last, above = y[-1], y[:-1]
    stands_out = np.count_nonzero(above) >= 5 and abs(last) > 2 * np.abs(above).max()
    if stands_out and abs(last - above.sum()) <= 1e-4 * abs(last):
        raise InputError(
            f"{batches[-1][name].place(-1)}: {last:.10g} is the sum of the rows above it. "
            "Remove this row of totals, or if it is data, move it off the end"
        )


def _check_size(encoding: Encoding, target: Target, table: Table) -> None:
    if not encoding.width:
        raise InputError(f"{table.source} has no column left to predict {quoted(target.roles.target)} from")
    if encoding.width * target.outputs > MOST_COEFFICIENTS:
        widest = max(encoding.columns, key=lambda column: column.width)
        raise InputError(
            f"the model would have {encoding.width * target.outputs:,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS:,}. Column {quoted(widest.name)} alone makes "
            f"{counted(widest.width, 'feature')}: leave it out with --ignore"
        )


def _solve(
    batches: list[Batch], encoding: Encoding, target: Target, settings: Settings, class_weight: Any
) -> tuple[np.ndarray, np.ndarray, Result]:
    """Coefficients from features to scores in the target's own units. Empties `batches` to save memory."""
    roles = target.roles
    y, weight = map(np.concatenate, zip(*map(target.observe, batches), strict=True))
    offset = np.concatenate([roles.offsets(batch) for batch in batches]) / target.scale
    if class_weight is not None:
        weight = _class_weighted(class_weight, target, y.astype(np.intp), weight)
    blocks = []
    while batches:
        progress.info("making features: row %s", f"{batches[0].rows[0]:,}")
        blocks.append(encoding.encode(batches.pop(0), Counter()))
    X = stack(blocks)
    blocks.clear()
    coef, intercept, result = fit_linear(
        X,
        (y - target.centre) / target.scale,
        target.loss_in_units(1.0),
        settings,
        classes=len(target.labels),
        weight=None if (weight == 1).all() else weight,
        offset=None if roles.offset is None else offset,
        observer=_report,
    )
    return coef * target.scale, intercept * target.scale + target.centre, result


def _class_weighted(spec: Any, target: Target, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    if isinstance(spec, Mapping):
        spec = {target.label(name, "--class-weight"): factor for name, factor in spec.items()}
        for label, factor in spec.items():
            if not (isinstance(factor, Real) and 0 < float(factor) < math.inf):
                raise InputError(f"--class-weight: {quoted(label)} needs a weight above zero, not {factor!r}")
    return np.asarray(class_weights(spec, target.labels, codes, weight))


def _report(state: Progress) -> None:
    progress.info("fitting: epoch %d, objective %.8g, gap %.2g", state.epoch, state.objective, state.gap)
