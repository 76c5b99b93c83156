"""`talweg.fit`: from a table to a model."""

import contextlib
import math
from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.maths.methods.rule import Method
from talweg.maths.named_losses import CLASSIFICATION, REGRESSION, regression_loss
from talweg.solvers.linear import class_factors, warn_unless_converged
from talweg.solvers.settings import Settings
from talweg.storage.cluster import connected, is_dask
from talweg.storage.cluster_rows import refuse_sweeps
from talweg.tables.census import Census
from talweg.tables.encoding import Encoding
from talweg.tables.holders import Here, Holder, OnWorkers, in_bytes
from talweg.tables.learning import Learner
from talweg.tables.limits import MOST_COEFFICIENTS
from talweg.tables.model import TableModel
from talweg.tables.options import ReadOptions
from talweg.tables.requests import Request, requested
from talweg.tables.sources import open_table
from talweg.tables.stage import Recipe
from talweg.tables.table import Table
from talweg.tables.target import Target
from talweg.tables.training import Training
from talweg.wording import counted, quoted

#: The losses that take each option which not all of them do.
LOSS_OPTIONS = {
    "power": ("tweedie",),
    "quantile": ("quantile",),
    "delta": ("huber",),
    "exposure": ("poisson", "gamma", "tweedie"),
}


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
    the loss follows from the target unless one is named.

    Raises `InputError` for data or options that cannot be used, and issues `ConvergenceWarning` if the
    fit stops before it is proved to be within `tol` of the optimum.
    """
    settings = Settings(
        alpha=alpha, l1_ratio=l1_ratio, optimizer=optimizer, tol=tol, max_epochs=max_epochs, random_state=seed
    )
    shape = _loss_shape(loss, exposure, power=power, quantile=quantile, delta=delta)
    limit, remote = in_bytes(memory), cluster is not None or is_dask(data)
    if remote:
        refuse_sweeps(optimizer, None)
    table = open_table(data, ReadOptions.given(**reader), [] if target is None else [str(target)])
    roles = {"weight": weight, "exposure": exposure, "offset": offset, "ignore": ignore}
    kinds = {"categorical": categorical, "text": text, "log": log, "bins": bins, "reference": reference}
    request = requested(table, target, interact, hash_bits, max_categories, **roles, **kinds, date_format=date_format)
    fitted = partial(_fitted, table, request, settings, loss, shape, class_weight)
    model = _on_cluster(fitted, table, cluster, limit) if remote else fitted(Here(table, limit))
    warn_unless_converged(model.result, settings)
    return model


def _on_cluster(fitted: partial[TableModel], table: Table, cluster: Any, memory: float | None) -> TableModel:
    whole = table.pieces(1)
    with connected(cluster) as client:
        pieces = table.pieces(sum(client.nthreads().values()) or 1)
        if len(pieces) > len(whole):
            # A piece cannot number its rows for a message, nor tell that it starts inside a quoted cell.
            with contextlib.suppress(InputError):
                return fitted(OnWorkers(client, pieces, memory))
        return fitted(OnWorkers(client, whole, memory))


def _fitted(
    table: Table,
    request: Request,
    settings: Settings,
    loss: str | None,
    shape: dict[str, Any],
    class_weight: Any,
    holder: Holder,
) -> TableModel:
    with contextlib.closing(holder):
        census = holder.read(request, frozenset())
        _refuse_empty(census, table)
        if misread := census.misread():
            census = holder.read(request, misread)
        learner = Learner(census, holder.gather, table.source)
        target, why = learner.target(loss, shape)
        factors = None if class_weight is None else _class_factors(class_weight, target, learner.class_totals)
        encoding = learner.encoding(penalised=settings.alpha != 0)
        _check_size(encoding, target, table)
        coef, intercept, result = holder.solve(Recipe(encoding, target, factors, census.any_offset), settings)
    training = Training(
        source=table.source,
        layout=table.layout,
        sparse=table.sparse,
        held=holder.place,
        columns=tuple(table.names),
        positional=table.positional,
        na=table.options.na,
        rows=census.rows,
        without_target=census.unlabelled,
        without_weight=census.read - census.unlabelled - census.rows,
        ignored=request.ignored,
        why_loss=why,
        alpha=result.search.alpha if result.search else float(settings.alpha),
        l1_ratio=float(settings.l1_ratio),
        class_weight=None if class_weight is None else str(class_weight),
        remarks=tuple(learner.remarks),
    )
    return TableModel(encoding, target, coef * target.scale, intercept * target.scale + target.centre, result, training)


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


def _refuse_empty(census: Census, table: Table) -> None:
    if not census.read:
        raise InputError(f"{table.source} has no rows")
    if not census.rows:
        lack = f"a value in column {quoted(census.request.roles.target)}"
        if table.sparse:
            lack = "a label. A word that touches the first | is a tag, so put a space between them"
        raise InputError(
            f"{table.source} has no rows with {lack if census.unlabelled == census.read else 'any weight or exposure'}"
        )


def _check_size(encoding: Encoding, target: Target, table: Table) -> None:
    if not encoding.width:
        raise InputError(f"{table.source} has no column left to predict {quoted(target.roles.target)} from")
    if encoding.width * target.outputs > MOST_COEFFICIENTS:
        widest = max(encoding.terms, key=lambda term: term.width)
        raise InputError(
            f"the model would have {encoding.width * target.outputs:,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS:,}. {quoted(widest.name)} alone makes "
            f"{counted(widest.width, 'feature')}: leave it out, or lower --max-categories and --hash-bits"
        )


def _class_factors(spec: Any, target: Target, totals: np.ndarray) -> np.ndarray:
    if not target.labels:
        raise InputError(f"--class-weight needs a loss for classes, but the loss is {target.loss}")
    if isinstance(spec, Mapping):
        spec = {target.label(name, "--class-weight"): factor for name, factor in spec.items()}
        for label, factor in spec.items():
            if not (isinstance(factor, Real) and 0 < float(factor) < math.inf):
                raise InputError(f"--class-weight: {quoted(label)} needs a weight above zero, not {factor!r}")
    return class_factors(spec, target.labels, totals)
