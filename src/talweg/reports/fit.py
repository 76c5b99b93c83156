"""The report on a fit."""

import os
from collections.abc import Iterator

import numpy as np

from talweg.glm.result import AlphaSearch, Progress
from talweg.reports.charts import GUIDE, MAX_DOTS, STYLES, Axis, Chart, Series
from talweg.reports.checks import judge
from talweg.reports.comparison_charts import calibration_charts, comparison_chart, lift_chart
from talweg.reports.document import Checks, Document, Facts, Grid, Part
from talweg.reports.evidence import Evidence
from talweg.reports.misfit import Misfits
from talweg.reports.term_charts import term_chart
from talweg.tabular.model.additive_summary import additive_tables
from talweg.tabular.model.effects import coefficient_tables, explain_errors
from talweg.tabular.model.layout import figure
from talweg.tabular.model.summary import facts, headline
from talweg.tabular.model.table_model import TableModel
from talweg.tabular.model.term_fits import notable_terms
from talweg.wording import counted, listed, quoted

#: How many rows the tables of coefficients, columns and classes have at most, so that each fits on a screen.
MAX_FEATURES, MAX_COLUMNS, MAX_CLASSES = 40, 15, 30
#: So many terms are drawn, and so many columns compared, which is some ten printed pages of each.
MAX_CHARTS = 60
#: How many of the most influential columns the caveat names.
COLUMNS_IN_CAVEAT = 3
#: The objective is known only to this share of itself, so a chart of errors goes no lower.
ROUNDING = 1e-16
MEASURES = {
    "loss": "Loss (lower is better)",
    "accuracy": "Accuracy",
    "auc": "Area under the ROC curve",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "deviance": "Mean deviance",
}
BASES = {
    "held out": "These are {} that were held out as they were read. Nothing was learned from them.",
    "cross-validated": "These are {}, each scored by a whole new fit that left it out and made every choice again. "
    "The model itself learned from all the rows.",
    "fitted": "These are {} that the model learned from, so it will do worse on others.",
}
CAVEAT = (
    "It leans most on {}. No test on this table can tell what will be known when a prediction is needed, or "
    "whether future rows will be like these."
)
RANDOM_SPLIT = " Rows that share a person or a place make a random test too easy, and split_by keeps them together."
TERMS = (
    "Each chart is one term's effect against its average, with the other columns held fixed, and the most important "
    "comes first. Bands and bars are 95% intervals, where the model has them. The grey bars show where the data lies, "
    "and in a heat map the rows and columns with more data are wider."
)
BY_COLUMN = (
    "On the unseen rows, what happened beside what the model expected, in bands of each column. Where the model fits, "
    "the expected value is within the bar of two standard errors in about nineteen bands of twenty."
)


def fit_report(evidence: Evidence) -> Document:
    """Whether to trust a model, and the measures, effects, comparisons and convergence behind that."""
    model, misfits = evidence.model, Misfits(evidence)
    with np.errstate(all="ignore"):
        verdict, found = judge(evidence, misfits)
        leading_columns = [name for name, _ in evidence.influence[:COLUMNS_IN_CAVEAT]]
        caveat = CAVEAT.format(listed(leading_columns)) + ("" if model.training.split_by else RANDOM_SPLIT)
        sections: dict[str, list[Part]] = {
            "Checks": [Checks(found), caveat],
            "Measures": list(_measures(evidence)),
            "What the model learned": list(_terms(evidence)),
            "Actual against expected": list(_by_column(evidence, misfits)),
            "Lift and calibration": [[lift_chart(evidence), *calibration_charts(evidence, misfits)]],
            "Coefficients": list(_coefficients(evidence)),
            "Convergence": [model.result.message, list(_convergence(model))],
            "The data and the fit": [Facts([*headline(model), *facts(model)])],
        }
    title = f"A model of {quoted(model.target.roles.target)} from {os.path.basename(model.training.source)}"
    return Document(title, verdict, {heading: parts for heading, parts in sections.items() if parts})


def _terms(evidence: Evidence) -> Iterator[Part]:
    model = evidence.model
    terms = notable_terms(model.fits)
    if len(terms) > 1:
        cells = [["", "importance"], *([name, figure(size, 3)] for name, size in terms[:MAX_COLUMNS])]
        title = "The terms that move the score most: the standard deviation of each one's effect"
        yield Grid(title, cells, [size / terms[0][1] for _, size in terms[:MAX_COLUMNS]])
    if not terms:
        yield "No term has any effect."
        return
    some = f" These are the {MAX_CHARTS} most important of {len(terms):,}." if len(terms) > MAX_CHARTS else ""
    if slight := [name for name, _ in evidence.influence[len(terms) :]]:
        some += f" These have next to no effect, and are not drawn: {listed(slight)}."
    yield TERMS + some
    values = {column.name: (each, evidence.rows.weight) for column, each in evidence.values.items()}
    yield [term_chart(model, name, values.get(name)) for name, _ in terms[:MAX_CHARTS]]


def _by_column(evidence: Evidence, misfits: Misfits) -> Iterator[Part]:
    shown = [*misfits, *misfits.by_role, *(each for each in misfits.by_column if not each.misfits)]
    if shown:
        weights = "" if evidence.class_weights is None else " The rows have their class weights."
        some = f" These are {MAX_CHARTS} of {len(shown):,}." if len(shown) > MAX_CHARTS else ""
        yield BY_COLUMN + weights + some
        yield [comparison_chart(each) for each in shown[:MAX_CHARTS]]


def _convergence(model: TableModel) -> Iterator[Chart]:
    result = model.result
    epochs, passes, _, objectives, gaps = np.array(result.trace, float).reshape(-1, len(Progress._fields)).T
    # Classes fitted against the rest follow each other in the trace, and the last stands for them.
    last = slice(np.flatnonzero(np.diff(epochs, prepend=np.inf) <= 0).max(initial=0), None)
    passes, objectives, gaps = passes[last], objectives[last], gaps[last]
    title = "How the fit closed in"
    if last.start:
        title += f", for {quoted(model.classes[-1])} against the rest"
    if np.isfinite(gaps[-1:]).any():
        floor = ROUNDING * abs(objectives[-1])
        error = np.maximum(objectives - objectives[-1] + gaps[-1], floor)
        lines = [
            Series("at most this, by the final proof", passes, error, dots=len(passes) < MAX_DOTS),
            Series("what was proved at the time", passes, np.maximum(gaps, floor), STYLES[2]),
        ]
        yield Chart(title, Axis("passes over the data"), Axis("objective above the optimum", log=True), lines)
    else:
        yield Chart(title, Axis("passes over the data"), Axis("objective"), [Series("", passes, objectives)])
    if result.search:
        yield _alpha_search(result.search)


def _alpha_search(search: AlphaSearch) -> Chart:
    losses = np.array(search.losses)
    losses[losses > 2 * losses[0]] = np.nan  # far worse than the strongest penalty, and off the chart
    lines = [
        Series("held-out loss", search.alphas, losses, dots=True),
        Series(f"chosen: {search.alpha:g}", [search.alpha] * 2, [np.nanmin(losses), np.nanmax(losses)], GUIDE),
    ]
    if search.standard_errors:
        limit = np.nanmin(losses) + search.standard_errors[np.nanargmin(losses)]
        lines.append(
            Series("lowest plus one standard error", [search.alphas[0], search.alphas[-1]], [limit] * 2, GUIDE)
        )
    return Chart("How alpha was chosen", Axis("alpha, the strength of the penalty", log=True), Axis("loss"), lines)


def _measures(evidence: Evidence) -> Iterator[Part]:
    rows, *measures = evidence.measures.values()
    yield BASES[evidence.basis].format(counted(int(rows.value), "row"))
    cells = [[MEASURES[each.name], figure(each.value), figure(each.baseline)] for each in measures]
    yield Grid("Against the best model that reads no column", [["", "this model", "constant"], *cells])
    if evidence.model.classes:
        yield _by_class(evidence)


def _by_class(evidence: Evidence) -> Grid:
    rows, labels = evidence.rows, evidence.model.classes
    actual = rows.y.astype(np.intp)
    predicted = evidence.model.target.predicted_classes(rows.scores)
    counts = np.bincount(actual, evidence.counts, len(labels))
    right = np.bincount(actual, rows.weight * (actual == predicted), len(labels))
    recall = right / np.bincount(actual, rows.weight, len(labels))
    precision = right / np.bincount(predicted, rows.weight, len(labels))
    commonest = np.sort(np.argsort(-counts, kind="stable")[:MAX_CLASSES])
    cells = [[str(labels[k]), f"{counts[k]:,.0f}", _percent(recall[k]), _percent(precision[k])] for k in commonest]
    title = f"By class, for the {MAX_CLASSES} commonest" if len(labels) > MAX_CLASSES else "By class"
    title += ": the share of its rows found (recall), and of its predictions right (precision)"
    return Grid(title, [["", "rows", "recall", "precision"], *cells])


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{share:.1%}"


def _coefficients(evidence: Evidence) -> Iterator[Part]:
    model = evidence.model
    if model.is_additive:
        yield from (Grid(*table) for table in additive_tables(model, 0.95, full=False))
    else:
        sizes = np.abs(model.coef).max(axis=0) * np.sqrt(evidence.columns.variance)
        features = np.argsort(-sizes, kind="stable")[:MAX_FEATURES]
        order = f": the {len(features)} most influential of {len(sizes):,}" if len(features) < len(sizes) else ""
        yield from (Grid(title + order, cells) for title, cells in coefficient_tables(model, features))
    yield "A coefficient describes these rows with the other columns held fixed. It does not show a cause."
    yield Facts([("Errors", explain_errors(model))])
