"""A fitted model in plain words."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.terms import Categories, Numbers
from talweg.tabular.model.additive_summary import additive_tables, count_terms
from talweg.tabular.model.effects import coefficient_tables, explain_errors, strongest
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.model.layout import aligned, figure, headed
from talweg.tabular.model.term_fits import notable_terms
from talweg.wording import counted, listed, printable, quoted

#: How many coefficients, remarks and names of columns are shown, so that a summary fits on a screen or two.
MAX_COEFFICIENTS_SHOWN, MAX_REMARKS_SHOWN, MAX_COLUMNS_SHOWN = 15, 10, 20
#: So many of the most important terms head the summary.
MAX_STRONGEST_SHOWN = 5
#: An R² that is further from zero than this is written with fewer digits.
MAX_PLAIN_SHARE = 10
#: What an additive model's certificate does not cover.
GIVEN = " That is for the coefficients, given the knots, pairs and penalties that were chosen."


def summarise(model: FittedTable, errors: str | None, level: float, against: Any, full: bool) -> str:
    """The text of `TableModel.summary`, which explains the parameters."""
    lines = [*headed(list(headline(model))), "", *headed([*facts(model), ("Errors", explain_errors(model, errors))])]
    if model.is_additive:
        for table in additive_tables(model, level, full):
            lines += ["", printable(table.title), *aligned(table.cells)]
        return "\n".join(lines)
    width = model.encoding.width
    if full:
        features, order = np.arange(width), ""
    else:
        features = strongest(model, MAX_COEFFICIENTS_SHOWN)
        order = f": the {len(features)} strongest" if len(features) < width else ", strongest first"
    compact = not full and against is None
    for table in coefficient_tables(model, features, errors=errors, level=level, against=against, compact=compact):
        lines += ["", printable(table.title + order), *aligned(table.cells)]
    return "\n".join(lines)


def headline(model: FittedTable) -> Iterator[tuple[str, str]]:
    """How well the model predicts, what it rests on and what is proved, as pairs of a heading and a text."""
    result = model.result
    yield "Model", f"{'An additive' if model.is_additive else 'A linear'} model of {quoted(model.target.roles.target)}"
    if skill := _skill(model):
        yield "Fit", skill
    terms = notable_terms(model.fits)
    if terms and len(model.fits) > 1:
        shown = ", ".join(f"{quoted(name)} {figure(size, 3)}" for name, size in terms[:MAX_STRONGEST_SHOWN])
        yield "Strongest", f"{shown}, by the standard deviation of each term's effect"
    yield "Result", result.message + (GIVEN if model.is_additive and result.gap < math.inf else "")
    if not result.converged:
        bound = f"at most {result.gap:.2g} above the optimum" if result.gap < math.inf else "with no bound"
        yield "Objective", f"{result.objective:.8g}, {bound}"


def explained_in_words(model: FittedTable, share: float) -> str:
    """The share of a constant's loss that a model removes, by its usual name, as a clause."""
    loss = model.target.loss
    if loss.constant_curvature and loss.likelihood_family:
        return f"R² is {share:.3f}" if abs(share) < MAX_PLAIN_SHARE else f"R² is {figure(share, 3)}"
    if not share >= 0:
        return "its loss is above a constant's"
    if loss.likelihood_family:
        return f"it explains {share:.1%} of the deviance"
    return f"its loss is {share:.1%} below a constant's"


def _skill(model: FittedTable) -> str:
    training = model.training
    if not training.test:
        if training.explained is None:
            return ""
        weighted = " with the class weights" if training.class_weight else ""
        share = explained_in_words(model, training.explained)
        return f"On the training rows{weighted}, {share}. They flatter it: for a test, fit with a holdout"
    test, clauses = {each.name: each for each in training.test}, []
    if "loss" in test and model.target.loss.floor == 0 and 0 < test["loss"].baseline < math.inf:
        clauses.append(explained_in_words(model, 1 - test["loss"].value / test["loss"].baseline))
    if accuracy := test.get("accuracy"):
        clauses.append(f"its accuracy is {accuracy.value:.1%} against {accuracy.baseline:.1%} for a constant")
    return f"On {counted(int(test['rows'].value), 'held-out row')}, {', and '.join(clauses)}" if clauses else ""


def facts(model: FittedTable) -> Iterator[tuple[str, str]]:
    """What was read, chosen and found, as pairs of a heading and a text."""
    training, result = model.training, model.result
    yield from _rows(model)
    yield from _roles(model)
    yield from _columns(model)
    yield "Loss", _loss(model)
    yield "Penalty", _penalty(model)
    yield "Method", f"{result.method}: {result.reason}"
    yield "Work", f"{result.passes:,.0f} passes over the data in {result.seconds:.2f} s, {training.held}"
    if training.test:
        yield "Held out", _held_out(model)
    for remark in training.remarks[:MAX_REMARKS_SHOWN]:
        yield "Note", remark
    if len(training.remarks) > MAX_REMARKS_SHOWN:
        yield "Note", f"There are {len(training.remarks) - MAX_REMARKS_SHOWN:,} more remarks on columns."


def _rows(model: FittedTable) -> Iterator[tuple[str, str]]:
    training = model.training
    usable = training.rows + training.held_out - training.divided
    size = counted(usable + training.without_target + training.without_weight, "row")
    if not training.sparse:
        size += f" and {counted(len(training.columns), 'column')}"
    yield "Read", f"{size} from {training.source} ({training.layout})"
    if spelled := training.reading.described():
        yield "Spelling", _joined(spelled, "; ")
    if training.without_target:
        yield "Skipped", f"{counted(training.without_target, 'row')} without a target"
    if training.without_weight:
        yield "Skipped", f"{counted(training.without_weight, 'row')} with a weight or exposure of zero"


def _roles(model: FittedTable) -> Iterator[tuple[str, str]]:
    labels, roles = model.classes, model.target.roles
    kind = "a proportion" if model.target.is_proportion else "a number"
    if labels:
        kind = f"{len(labels):,} classes: {listed(labels)}"
    yield "Target", f"{quoted(roles.target)}, {kind}"
    if model.target.threshold is not None:
        yield "Threshold", f"{quoted(labels[1])} is predicted where its probability is above {model.target.threshold:g}"
    if model.training.sparse:  # its weights and offsets are in no column that the user named
        return
    if roles.weight:
        yield "Weight", quoted(roles.weight) + (f", of the kind {roles.weight_kind}" if roles.weight_kind else "")
    if roles.exposure:
        how = ", whose logarithm is an offset" if model.target.exposure_is_offset else ""
        yield "Exposure", quoted(roles.exposure) + how
    if roles.offset:
        yield "Offset", quoted(roles.offset)
    if split_by := model.training.split_by:
        which = f". The rows held out are those {model.training.which_held_out}" if model.training.held_out else ""
        yield "Split by", f"{quoted(split_by)}, which is no feature. Its rows of one value stay together{which}"


def _columns(model: FittedTable) -> Iterator[tuple[str, str]]:
    columns = model.encoding.columns
    numbers = [column for column in columns if isinstance(column, Numbers)]
    if numbers:
        yield "Numbers", listed([column.label(0) for column in numbers], MAX_COLUMNS_SHOWN)
    curves = [column for column in columns if isinstance(column, Curve)]
    if curves:
        yield "Curves", listed([column.name for column in curves], MAX_COLUMNS_SHOWN)
    with_gaps = [column for column in columns if isinstance(column, Numbers | Curve) and column.missing]
    if missing := [f"{column.missing:,} in {quoted(column.name)}" for column in with_gaps]:
        treatment = "an effect of its own" if model.is_additive else "its column's mean and an indicator"
        yield "Missing", f"{_joined(missing)}. Each got {treatment}"
    for heading, names in (("Increasing", model.term_fits.increasing), ("Decreasing", model.term_fits.decreasing)):
        if names:
            yield heading, listed(names, MAX_COLUMNS_SHOWN)
    if categories := [_levels(column) for column in columns if isinstance(column, Categories)]:
        yield "Categories", _joined(categories)
    if dates := [column.name for column in columns if isinstance(column, Dates)]:
        yield "Dates", f"{listed(dates, MAX_COLUMNS_SHOWN)}, as year, month, weekday and hour"
    if bins := [_bins(column) for column in columns if isinstance(column, Bins)]:
        yield "Bins", _joined(bins)
    for column in columns:
        if isinstance(column, Hashed) and column.unit != "indices":
            yield "Hashed", _hashed(column)
    if products := [f"{quoted(each.name)} ({each.width:,})" for each in model.encoding.interactions]:
        yield "Products", _joined(products)
    if model.training.ignored:
        yield "Ignored", listed(model.training.ignored, MAX_COLUMNS_SHOWN)
    if model.is_additive:
        yield "Terms", count_terms(model)
        return
    zeros = int((~model.coef.any(axis=0)).sum())
    unused = f", of which {zeros:,} got a coefficient of exactly zero" if zeros else ""
    yield "Features", f"{model.encoding.width:,}{unused}"


def _hashed(column: Hashed) -> str:
    what = {"words": "words and pairs of words", "namespaces": "products"}.get(column.unit, column.unit)
    if column.unit != "features":
        what += f" of {quoted(column.name)}"
    return f"the {what} fill {column.width:,} of 2^{column.bits} places"


def _levels(column: Categories) -> str:
    if column.reference is None:
        return f"{quoted(column.name)} ({column.width:,})"
    return f"{quoted(column.name)} ({column.width + 1:,}, against {quoted(column.reference)})"


def _bins(column: Bins) -> str:
    against = f", against {quoted(column.label(-1))}" if column.against_first and column.edges else ""
    return f"{quoted(column.name)} ({len(column.edges) + 1}{against})"


def _joined(parts: list[str], between: str = ", ") -> str:
    shown, rest = between.join(parts[:MAX_COLUMNS_SHOWN]), len(parts) - MAX_COLUMNS_SHOWN
    return f"{shown} and {rest:,} more columns" if rest > 0 else shown


def _loss(model: FittedTable) -> str:
    target = model.target
    text = target.loss.name
    for name, value in target.loss.parameters.items():
        # A parameter that has its loss's name, as a quantile does, need not repeat it.
        text += f" at {value:g}" if name == target.loss.name else f" with {name} {value:g}"
    text += f", {model.training.why_loss}"
    if target.scale != 1:
        text += f". It is measured in standard deviations of the target, which are {target.scale:.6g}"
        if model.training.wild:
            text += f" without {counted(model.training.wild, 'far-out value')}"
    if model.training.class_weight:
        text += f". Class weights: {model.training.class_weight}"
    return text


def _penalty(model: FittedTable) -> str:
    alpha, ratio = model.training.alpha, model.training.l1_ratio
    if alpha is None:
        return "a ridge for each term, chosen by the marginal likelihood"
    kind = {0.0: "L2", 1.0: "L1"}.get(ratio, f"elastic net with l1_ratio {ratio:g}")
    scale = "the values as they are" if model.training.sparse else "standardised numbers"
    text = f"{kind}, alpha {alpha:g}, on {scale}" if alpha else "none"
    if alpha and model.training.penalty_scale != 1:
        why = "the loss's curvature at the mean target" if model.link == "log" else "to reach the far-out targets"
        text += f", times {model.training.penalty_scale:.4g}, {why}"
    if search := model.result.search:
        held = "a held-out fifth of the rows" if search.folds == 1 else f"{search.folds} held-out fifths of the rows"
        if model.training.split_by:
            held = f"{counted(search.folds, 'held-out fold')}"
        how = "was the strongest within one standard error of the" if search.standard_errors else "did"
        text += (
            f". It {how} best of {counted(len(search.alphas), 'value')} on {held}, which took {search.seconds:.2f} s"
        )
    return text


def _held_out(model: FittedTable) -> str:
    training = model.training
    rows, *measures = training.test
    some = f", of which {rows.value:,.0f} were scored" if rows.value < training.held_out else ""
    found = ", ".join(f"{each.name} {figure(each.value)} ({figure(each.baseline)})" for each in measures)
    copies = "Copies of " if training.divided else ""
    return (
        f"{copies}{counted(training.held_out, 'row')} that nothing was learned from{some}: {found}. "
        "In brackets is the best that a model with no features gets"
    )
