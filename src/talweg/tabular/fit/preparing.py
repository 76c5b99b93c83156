"""From a table and the user's options to rows that a solver can take, for whatever work is to be done on them."""

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from talweg.blocks.cluster import again_if_rows_change, connected, is_dask
from talweg.blocks.cluster_rows import check_full_batch
from talweg.blocks.threads import thread_count
from talweg.errors import InputError, Option
from talweg.glm.class_weights import class_factors
from talweg.glm.fit import RowSource
from talweg.glm.result import Result
from talweg.glm.settings import Settings
from talweg.io.limits import MAX_COEFFICIENTS
from talweg.io.options import as_strings
from talweg.io.sources import open_table
from talweg.io.table import COMMENTS, Table
from talweg.maths.losses.base import Loss
from talweg.options import FitOptions
from talweg.tabular.additive.columns import additive_columns
from talweg.tabular.additive.request import AdditiveRequest, additive_request, check_model_options, shaped_columns
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.holdout import Grouping, Split, check_split, requested_grouping, requested_split
from talweg.tabular.features.spec import FeatureSpec, feature_spec, requested_loss
from talweg.tabular.features.target import Target, checked_threshold
from talweg.tabular.fit.backends import Backend, DaskBackend, LocalBackend, memory_in_bytes
from talweg.tabular.fit.encoder import RowEncoder
from talweg.tabular.fit.learning import EncodingBuilder
from talweg.tabular.fit.profiling import naming_all_problems, read_profile
from talweg.tabular.fit.table_profile import TableProfile
from talweg.tabular.fit.thread_limit import thread_limit
from talweg.tabular.fit.threshold import with_lowest_threshold
from talweg.tabular.fit.units import TargetUnits
from talweg.wording import counted, quoted

T = TypeVar("T")
ClassWeight = str | Mapping[Any, float] | None
#: A penalty of this share of the loss's curvature shrinks a coefficient by about as much.
NOTABLE_SHRINKAGE = 0.02


@dataclass(frozen=True)
class PreparedTable:
    """A table that has been read and encoded. Its rows last until the work on it returns."""

    table: Table
    profile: TableProfile
    encoder: RowEncoder
    units: TargetUnits
    #: Their `penalty_factor` holds the units' scale of the penalty.
    settings: Settings
    #: For the summary: why it has its loss, any class weights in words, and what the user may not have meant.
    why_loss: str
    class_weight: str | None
    remarks: tuple[str, ...]
    backend: Backend
    rows: RowSource
    #: Reads and encodes the table afresh, with other rows held out. The present rows are then gone.
    again: "Callable[[Split], PreparedTable] | None" = None

    @property
    def encoding(self) -> Encoding:
        return self.encoder.encoding

    @property
    def target(self) -> Target:
        return self.encoder.target

    @property
    def loss(self) -> Loss:
        """As the solver sees it."""
        return self.target.loss

    def settings_of(self, result: Result) -> Settings:
        """The settings, with the alpha that this fit used."""
        return replace(self.settings, alpha=result.search.alpha) if result.search else self.settings


def with_prepared_table(work: Callable[[PreparedTable], T], data: Any, options: FitOptions, swept: bool = False) -> T:
    """Check the options, read and encode a table, and do some work on it.

    Parameters
    ----------
    work : callable
        Takes the `PreparedTable`. On a cluster it is called again if its first try raises `InputError`.
    data
        As for `talweg.fit`.
    options : FitOptions
    swept : bool
        Whether the work steps row by row, whatever the options say.

    Returns
    -------
    object
        What `work` returns.
    """
    check_model_options(options)
    model, solver = options.model, options.solver
    settings = Settings(
        alpha=model.alpha,
        l1_ratio=model.l1_ratio,
        optimizer=solver.optimizer,
        tol=solver.tol,
        max_epochs=solver.max_epochs,
        n_jobs=solver.n_jobs,
        random_state=solver.seed,
    )
    threads = thread_count(settings.n_jobs)
    with thread_limit(threads):
        return _read_and_work(work, data, options, replace(settings, n_jobs=threads), swept)


def _read_and_work(
    work: Callable[[PreparedTable], T], data: Any, options: FitOptions, settings: Settings, swept: bool
) -> T:
    model, solver, columns = options.model, options.solver, options.columns
    loss = requested_loss(model, columns)
    check_split(options.validation)
    threshold = checked_threshold(options.validation.threshold)
    memory = memory_in_bytes(solver.memory)
    on_cluster = solver.cluster is not None or is_dask(data)
    if on_cluster:
        check_full_batch(settings.optimizer, None)
    table = open_table(data, options.reader, [] if columns.target is None else [str(columns.target)])
    grouping = requested_grouping(table, options.validation, columns.target, solver.seed)
    if grouping:
        columns = replace(columns, ignore=[*as_strings(columns.ignore), grouping.column])
    spec = feature_spec(table, columns, shaped_columns(options.shapes))
    request = additive_request(table, spec, options.shapes) if options.shapes.model == "additive" else None
    if request:  # its pairs are grids, and not products
        spec = replace(spec, pairs=())
    roles = spec.roles.with_weight_kind(options.validation.weight_kind)
    split = requested_split(options.validation, grouping, spec.date_format, solver.seed)
    parses_target = loss is not None and loss.has_linear_tails
    spec = replace(spec, roles=roles, split=split, grouping=grouping, parses_target=parses_target)

    has_parameter = isinstance(model.loss, Loss) or any(each is not None for each in model.loss_parameters.values())

    def work_with(backend: Backend) -> T:
        def prepare(split: Split | None) -> PreparedTable:
            divided = replace(spec, split=split)
            prepared = _prepare(table, divided, settings, loss, model.class_weight, threshold, request, backend, swept)
            return prepared if has_parameter or request else _with_default_threshold(prepared)

        with contextlib.closing(backend):
            return work(replace(prepare(split), again=prepare))

    with naming_all_problems(table, spec):
        if on_cluster:
            return again_if_rows_change(lambda: _on_cluster(work_with, table, solver.cluster, memory))
        return work_with(LocalBackend(table, memory, thread_count(settings.n_jobs)))


def _on_cluster(work_with: Callable[[Backend], T], table: Table, cluster: Any, memory: float | None) -> T:
    whole_files = table.pieces(1)
    with connected(cluster) as client:
        pieces = table.pieces(sum(client.nthreads().values()) or 1)
        if len(pieces) > len(whole_files):
            # A piece cannot number its rows for a message, nor tell that it starts inside a quoted cell.
            with contextlib.suppress(InputError):
                return work_with(DaskBackend(client, pieces, memory))
        return work_with(DaskBackend(client, whole_files, memory))


def _prepare(
    table: Table,
    spec: FeatureSpec,
    settings: Settings,
    loss: Loss | None,
    class_weight: ClassWeight,
    threshold: float | None,
    request: AdditiveRequest | None,
    backend: Backend,
    swept: bool,
) -> PreparedTable:
    profile = read_profile(table, spec, backend)
    _check_not_empty(profile, table)
    source = f"{table.source} without its held-out rows" if profile.held_out else table.source
    builder = EncodingBuilder(profile, backend.gather, source)
    builder.remarks += table.remarks
    if profile.comments:
        builder.remarks.append(f"The reader passed over {counted(profile.comments, 'line')} {COMMENTS}.")
    target, why_loss = builder.target(loss, settings.l1_ratio, weighs_classes=class_weight is not None)
    target = target.with_threshold(threshold)
    factors = None if class_weight is None else _class_factors(class_weight, target, builder.class_totals)
    if request:
        request.check_classes(len(target.labels))
    encoding = builder.encoding(penalised=settings.alpha != 0)
    _check_size(encoding, target, table)
    additive = additive_columns(encoding, request) if request else None
    encoder = RowEncoder(encoding, target, factors, profile.any_offset or target.exposure_is_offset, additive)
    if builder.units.penalty_scale != 1 and not additive:
        settings = replace(settings, penalty_factor=np.full(encoding.width, builder.units.penalty_scale))
    if spec.roles.has_counts and factors is None and not target.fits_rate:  # else the rows' weights are not the counts
        settings = replace(settings, total_count=profile.weight)
    rows = backend.rows(encoder, swept or settings.optimizer != Settings.optimizer or not target.loss.smooth)
    if spec.grouping:
        settings = replace(settings, folds=_group_folds(spec.grouping, backend.draws(), spec.split))
    return PreparedTable(
        table=table,
        profile=profile,
        encoder=encoder,
        units=builder.units,
        settings=settings,
        why_loss=why_loss,
        class_weight=None if class_weight is None else str(class_weight),
        remarks=(*builder.remarks, *([] if additive else _remarks_on_rare_outcomes(target, profile, settings))),
        backend=backend,
        rows=rows,
    )


def _group_folds(grouping: Grouping, draws: np.ndarray, split: Split | None) -> np.ndarray | None:
    """Each row's fold. A column that only marks the held-out rows leaves one group, whose folds fall at random."""
    folds = grouping.folds(draws)
    if len(folds) > 1:
        return np.searchsorted([fold.high for fold in folds], draws, side="right").astype(np.int8)
    if not split:
        raise InputError(Option("split_by"), f" needs two values or more, and column {quoted(grouping.column)} has one")
    return None


def _remarks_on_rare_outcomes(target: Target, profile: TableProfile, settings: Settings) -> list[str]:
    """Proportions are penalised as their trials would be, and a rare outcome leaves the loss little curvature."""
    if not target.is_proportion or settings.alpha != Settings.alpha:
        return []
    mean = profile.columns[target.roles.target].moments.mean
    if float(settings.alpha) <= NOTABLE_SHRINKAGE * mean * (1 - mean):
        return []
    return ['One outcome is so rare that the default penalty shrinks every effect. Consider an alpha of 0 or "auto".']


def _with_default_threshold(prepared: PreparedTable) -> PreparedTable:
    loss = with_lowest_threshold(prepared.loss, prepared.rows, prepared.units, prepared.settings)
    if loss == prepared.loss:
        return prepared
    encoder = replace(prepared.encoder, target=replace(prepared.target, loss=loss))
    why_loss = f"{prepared.why_loss}, with a threshold as low as the residuals of all but the far-out targets allow"
    return replace(prepared, encoder=encoder, why_loss=why_loss)


def _check_not_empty(profile: TableProfile, table: Table) -> None:
    if not profile.read:
        raise InputError(f"{table.source} has no rows")
    usable, split = profile.usable, profile.spec.split
    if split and usable and not (profile.rows and profile.held_out):
        raise InputError(
            *split.asked,
            f" leaves no row to {'test on' if profile.rows else 'fit'}: "
            f"{table.source} has {counted(usable, 'usable row')}",
        )
    if not profile.rows:
        if profile.unlabelled < profile.read:
            lacking = "any weight or exposure"
        elif table.sparse:
            lacking = "a label. A word that touches the first | is a tag, so put a space between them"
        else:
            lacking = f"a value in column {quoted(profile.spec.roles.target)}"
        raise InputError(f"{table.source} has no rows with {lacking}")


def _check_size(encoding: Encoding, target: Target, table: Table) -> None:
    if not encoding.width:
        raise InputError(f"{table.source} has no column left to predict {quoted(target.roles.target)} from")
    coefficients = encoding.width * target.outputs
    if coefficients > MAX_COEFFICIENTS:
        widest = max(encoding.terms, key=lambda term: term.width)
        raise InputError(
            f"the model would have {coefficients:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            f"{quoted(widest.name)} alone makes {counted(widest.width, 'feature')}: leave it out, or lower ",
            Option("max_categories"),
            " and ",
            Option("hash_bits"),
        )


def _class_factors(class_weight: ClassWeight, target: Target, totals: np.ndarray) -> np.ndarray:
    option = Option("class_weight")
    if not target.labels:
        raise InputError(option, f" needs a loss for classes, but the loss is {target.loss.name}")
    if isinstance(class_weight, Mapping):
        class_weight = {target.label(name, option): factor for name, factor in class_weight.items()}
        for label, factor in class_weight.items():
            if not (isinstance(factor, Real) and 0 < float(factor) < math.inf):
                raise InputError(option, f": {quoted(label)} needs a weight above zero, not {factor!r}")
    return class_factors(class_weight, target.labels, totals)
