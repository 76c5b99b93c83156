"""A fitted model in plain words."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from talweg.tabular.features.bins import Bins
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.terms import Categories, Numbers
from talweg.tabular.model.effects import effects, meaning, strongest
from talweg.tabular.model.layout import aligned, figure, headed
from talweg.wording import counted, listed, printable, quoted

if TYPE_CHECKING:
    from talweg.tabular.model.table_model import TableModel

MAX_EFFECTS = 15


def summarise(model: "TableModel", errors: str | None, level: float, against: Any, full: bool) -> str:
    lines = headed([*facts(model), ("Errors", meaning(model, errors))])
    width = model.encoding.width
    features = np.arange(width) if full else strongest(model, MAX_EFFECTS)
    order = "" if full else f": the {len(features)} strongest" if len(features) < width else ", strongest first"
    for title, cells in effects(model, features, errors, level, against, compact=not full and against is None):
        lines += ["", printable(title + order), *aligned(cells)]
    return "\n".join(lines)


def facts(model: "TableModel") -> Iterator[tuple[str, str]]:
    training, target, result = model.training, model.target, model.result
    read = training.rows + training.held_out + training.without_target + training.without_weight
    size = counted(read, "row") + ("" if training.sparse else f" and {counted(len(training.columns), 'column')}")
    yield "Read", f"{size} from {training.source} ({training.layout})"
    if training.without_target:
        yield "Skipped", f"{counted(training.without_target, 'row')} without a target"
    if training.without_weight:
        yield "Skipped", f"{counted(training.without_weight, 'row')} with a weight or exposure of zero"
    kind = f"{len(target.labels):,} classes: {listed(target.labels)}" if target.labels else "a number"
    yield "Target", f"{quoted(target.roles.target)}, {kind}"
    for role in ("weight", "exposure", "offset"):
        if (name := getattr(target.roles, role)) and not training.sparse:
            yield role.capitalize(), quoted(name)
    yield from _columns(model)
    yield "Loss", _loss(model)
    yield "Penalty", _penalty(model)
    yield "Method", f"{result.method}: {result.reason}"
    yield "Work", f"{result.passes:,.0f} passes over the data in {result.seconds:.2f} s, {training.held}"
    yield "Result", result.message
    if not result.converged:
        bound = f"at most {result.gap:.2g} above the optimum" if result.gap < math.inf else "with no bound"
        yield "Objective", f"{result.objective:.8g}, {bound}"
    if training.test:
        yield "Held out", _held_out(model)
    for remark in training.remarks[:10]:
        yield "Note", remark
    if len(training.remarks) > 10:
        yield "Note", f"There are {len(training.remarks) - 10:,} more remarks on columns."


def _columns(model: "TableModel") -> Iterator[tuple[str, str]]:
    numbers = [column for column in model.encoding.columns if isinstance(column, Numbers)]
    categories = [column for column in model.encoding.columns if isinstance(column, Categories)]
    if numbers:
        yield "Numbers", listed([column.label(0) for column in numbers], 20)
    if gaps := [f"{column.missing:,} in {quoted(column.name)}" for column in numbers if column.missing]:
        yield "Missing", f"{_joined(gaps)}. Each got its column's mean and an indicator"
    if categories:
        yield "Categories", _joined([_levels(column) for column in categories])
    if dates := [column.name for column in model.encoding.columns if isinstance(column, Dates)]:
        yield "Dates", f"{listed(dates, 20)}, as year, month, weekday and hour"
    if bins := [column for column in model.encoding.columns if isinstance(column, Bins)]:
        yield "Bins", _joined([_bins(column) for column in bins])
    for column in model.encoding.columns:
        if isinstance(column, Hashed) and column.unit != "indices":
            what = {"words": "words and pairs of words", "namespaces": "products"}.get(column.unit, column.unit)
            what += "" if column.unit == "features" else f" of {quoted(column.name)}"
            yield "Hashed", f"the {what} fill {column.width:,} of 2^{column.bits} places"
    if products := [f"{quoted(each.name)} ({each.width:,})" for each in model.encoding.interactions]:
        yield "Products", _joined(products)
    if model.training.ignored:
        yield "Ignored", listed(model.training.ignored, 20)
    zeros = int((~model.coef.any(axis=0)).sum())
    unused = f", of which {zeros:,} got a coefficient of exactly zero" if zeros else ""
    yield "Features", f"{model.encoding.width:,}{unused}"


def _levels(column: Categories) -> str:
    if column.reference is None:
        return f"{quoted(column.name)} ({column.width:,})"
    return f"{quoted(column.name)} ({column.width + 1:,}, against {quoted(column.reference)})"


def _bins(column: Bins) -> str:
    against = f", against {quoted(column.label(-1))}" if column.against_first and column.edges else ""
    return f"{quoted(column.name)} ({len(column.edges) + 1}{against})"


def _joined(parts: list[str], most: int = 20) -> str:
    return ", ".join(parts[:most]) + (f" and {len(parts) - most:,} more columns" if len(parts) > most else "")


def _loss(model: "TableModel") -> str:
    target = model.target
    text = target.loss.name
    for name, value in target.loss.parameters.items():
        text += f" at {value:g}" if name == target.loss.name else f" with {name} {value:g}"
    text += f", {model.training.why_loss}"
    if target.scale != 1:
        text += f". It is measured in standard deviations of the target, which are {target.scale:.6g}"
    if model.training.class_weight:
        text += f". Class weights: {model.training.class_weight}"
    return text


def _penalty(model: "TableModel") -> str:
    alpha, ratio = model.training.alpha, model.training.l1_ratio
    kind = {0.0: "L2", 1.0: "L1"}.get(ratio, f"elastic net with l1_ratio {ratio:g}")
    scale = "the values as they are" if model.training.sparse else "standardised numbers"
    text = f"{kind}, alpha {alpha:g}, on {scale}" if alpha else "none"
    if search := model.result.search:
        held = "a held-out fifth of the rows" if search.folds == 1 else f"{search.folds} held-out fifths of the rows"
        text += f". It did best of {counted(len(search.alphas), 'value')} on {held}, which took {search.seconds:.2f} s"
    return text


def _held_out(model: "TableModel") -> str:
    training = model.training
    scored, *measures = training.test
    some = f", of which {scored.value:,.0f} were scored" if scored.value < training.held_out else ""
    found = ", ".join(f"{each.name} {figure(each.value)} ({figure(each.guessing)})" for each in measures)
    return (
        f"{counted(training.held_out, 'row')} that nothing was learned from{some}: {found}. "
        "In brackets is the best that a model with no features gets"
    )
