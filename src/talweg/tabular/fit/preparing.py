"""From a table and the user's options to rows that a solver can take, for whatever work is to be done on them."""

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from talweg.blocks.cluster import connected, is_dask
from talweg.blocks.cluster_rows import check_full_batch
from talweg.errors import InputError
from talweg.glm.fit import RowSource, class_factors
from talweg.glm.result import Result
from talweg.glm.settings import Settings
from talweg.io.limits import MAX_COEFFICIENTS
from talweg.io.options import ReadOptions
from talweg.io.sources import open_table
from talweg.io.table import Table
from talweg.maths.losses.base import Loss
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.holdout import Split
from talweg.tabular.features.spec import FeatureSpec, requested
from talweg.tabular.features.target import Target, loss_shape
from talweg.tabular.fit.backends import Backend, DaskBackend, LocalBackend, in_bytes
from talweg.tabular.fit.learning import Learner
from talweg.tabular.fit.stage import Recipe
from talweg.tabular.fit.table_profile import TableProfile
from talweg.wording import counted, quoted

T = TypeVar("T")
SOLVER_OPTIONS = ("alpha", "l1_ratio", "optimizer", "tol", "max_epochs")
COLUMN_OPTIONS = (
    *("weight", "exposure", "offset", "ignore", "categorical", "text"),
    *("log", "bins", "reference", "date_format", "interact"),
)


@dataclass(frozen=True)
class Prepared:
    """A table that has been read. Its rows last until the work on it returns."""

    table: Table
    census: TableProfile
    recipe: Recipe
    settings: Settings
    why_loss: str
    class_weight: str | None
    remarks: tuple[str, ...]
    holder: Backend
    rows: RowSource

    @property
    def encoding(self) -> Encoding:
        return self.recipe.encoding

    @property
    def target(self) -> Target:
        return self.recipe.target

    @property
    def loss(self) -> Loss:
        """As the solver sees it."""
        return self.target.loss

    def settings_of(self, result: Result) -> Settings:
        """With the alpha that a fit used."""
        return replace(self.settings, alpha=result.search.alpha) if result.search else self.settings


def prepared_for(work: Callable[[Prepared], T], data: Any, target: str | None = None, **options: Any) -> T:
    """What the work makes of the table. The options are any of `talweg.fit`'s that bear on the rows or the solver."""
    seed, loss, cluster = options.pop("seed", 0), options.pop("loss", None), options.pop("cluster", None)
    settings = Settings(**{name: options.pop(name) for name in SOLVER_OPTIONS if name in options}, random_state=seed)
    columns = {name: options.pop(name, None) for name in COLUMN_OPTIONS}
    columns |= {"hash_bits": options.pop("hash_bits", 20), "max_categories": options.pop("max_categories", 10_000)}
    shape = {name: options.pop(name, None) for name in ("power", "quantile", "delta")}
    shape, class_weight = loss_shape(loss, columns["exposure"], **shape), options.pop("class_weight", None)
    split, memory = Split.asked(options.pop("holdout", None), seed), in_bytes(options.pop("memory", None))
    if remote := cluster is not None or is_dask(data):
        check_full_batch(settings.optimizer, None)
    table = open_table(data, ReadOptions.given(**options), [] if target is None else [str(target)])
    request = replace(requested(table, target, **columns), split=split)

    def done(holder: Backend) -> T:
        with contextlib.closing(holder):
            return work(_prepared(table, request, settings, loss, shape, class_weight, holder))

    return _on_cluster(done, table, cluster, memory) if remote else done(LocalBackend(table, memory))


def _on_cluster(done: Callable[[Backend], T], table: Table, cluster: Any, memory: float | None) -> T:
    whole = table.pieces(1)
    with connected(cluster) as client:
        pieces = table.pieces(sum(client.nthreads().values()) or 1)
        if len(pieces) > len(whole):
            # A piece cannot number its rows for a message, nor tell that it starts inside a quoted cell.
            with contextlib.suppress(InputError):
                return done(DaskBackend(client, pieces, memory))
        return done(DaskBackend(client, whole, memory))


def _prepared(
    table: Table,
    request: FeatureSpec,
    settings: Settings,
    loss: str | None,
    shape: dict[str, Any],
    class_weight: Any,
    holder: Backend,
) -> Prepared:
    census = holder.read(request, frozenset())
    _refuse_empty(census, table)
    if misread := census.misread():
        census = holder.read(request, misread)
    learner = Learner(census, holder.gather, table.source + (" without its held-out rows" if census.held else ""))
    target, why = learner.target(loss, shape)
    factors = None if class_weight is None else _class_factors(class_weight, target, learner.class_totals)
    encoding = learner.encoding(penalised=settings.alpha != 0)
    _check_size(encoding, target, table)
    recipe = Recipe(encoding, target, factors, census.any_offset or target.exposure_is_offset)
    told = why, None if class_weight is None else str(class_weight), tuple(learner.remarks)
    return Prepared(table, census, recipe, settings, *told, holder, holder.rows(recipe))


def _refuse_empty(census: TableProfile, table: Table) -> None:
    if not census.read:
        raise InputError(f"{table.source} has no rows")
    if census.request.split and (census.rows or census.held) and not (census.rows and census.held):
        raise InputError(
            f"--holdout {census.request.split.fraction:g} leaves no row to {'test on' if census.rows else 'fit'}: "
            f"{table.source} has {counted(census.rows + census.held, 'usable row')}"
        )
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
    if encoding.width * target.outputs > MAX_COEFFICIENTS:
        widest = max(encoding.terms, key=lambda term: term.width)
        raise InputError(
            f"the model would have {encoding.width * target.outputs:,} coefficients, and the limit is "
            f"{MAX_COEFFICIENTS:,}. {quoted(widest.name)} alone makes "
            f"{counted(widest.width, 'feature')}: leave it out, or lower --max-categories and --hash-bits"
        )


def _class_factors(spec: Any, target: Target, totals: np.ndarray) -> np.ndarray:
    if not target.labels:
        raise InputError(f"--class-weight needs a loss for classes, but the loss is {target.loss.name}")
    if isinstance(spec, Mapping):
        spec = {target.label(name, "--class-weight"): factor for name, factor in spec.items()}
        for label, factor in spec.items():
            if not (isinstance(factor, Real) and 0 < float(factor) < math.inf):
                raise InputError(f"--class-weight: {quoted(label)} needs a weight above zero, not {factor!r}")
    return class_factors(spec, target.labels, totals)
