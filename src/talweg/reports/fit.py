"""The report on a fit."""

import os
from collections.abc import Iterator

import numpy as np

from talweg.glm.result import AlphaSearch, Progress
from talweg.reports.charts import GUIDE, MAX_DOTS, STYLES, Axis, Chart, Series
from talweg.reports.checks import checks, verdict
from talweg.reports.document import Checks, Document, Facts, Grid, Part
from talweg.reports.evidence import Evidence
from talweg.tabular.model.additive_summary import additive_tables
from talweg.tabular.model.effects import coefficient_tables, explain_errors
from talweg.tabular.model.layout import figure
from talweg.tabular.model.summary import facts, headline
from talweg.tabular.model.table_model import TableModel
from talweg.wording import counted, listed, quoted

#: How many rows the tables of coefficients, columns and classes have at most, so that each fits on a screen.
MAX_FEATURES, MAX_COLUMNS, MAX_CLASSES = 40, 15, 30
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
    "cross-validated": "These are {}, each scored by a refit that left it out. The features and alpha come from all "
    "rows, which can flatter the model a little: a holdout gives a stricter test.",
    "fitted": "These are {} that the model learned from, so it will do worse on others.",
}
CAVEAT = (
    "It leans most on {}. No test on this table can tell what will be known when a prediction is needed, or "
    "whether future rows will be like these. Rows that share a person or a place make any random test too easy."
)


def fit_report(evidence: Evidence) -> Document:
    """Whether to trust a model, and the convergence, measures, calibration and coefficients behind that."""
    model = evidence.model
    with np.errstate(all="ignore"):
        found = checks(evidence)
        grade, sentence = verdict(evidence, found)
        leading_columns = [name for name, _ in evidence.influence[:COLUMNS_IN_CAVEAT]]
        sections: dict[str, list[Part]] = {
            "Checks": [Checks(found), CAVEAT.format(listed(leading_columns))],
            "Convergence": [model.result.message, list(_convergence(model))],
            "Measures": list(_measures(evidence)),
            "Calibration" if model.classes else "Calibration and residuals": [list(_calibration(evidence))],
            "Coefficients": list(_coefficients(evidence)),
            "The data and the fit": [Facts([*headline(model), *facts(model)])],
        }
    title = f"A model of {quoted(model.target.roles.target)} from {os.path.basename(model.training.source)}"
    return Document(title, sentence, sections, grade)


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


def _calibration(evidence: Evidence) -> Iterator[Chart]:
    target, bins = evidence.model.target, evidence.calibration
    low, high = bins.observed - 2 * bins.error, bins.observed + 2 * bins.error
    if target.labels:
        low, high = low.clip(0, 1), high.clip(0, 1)
    outcomes = Series("groups of rows, ± 2 standard errors", bins.predicted, bins.observed, dots=True, bars=(low, high))
    ends = [bins.predicted.min(), bins.predicted.max()]
    diagonal = Series("a perfect match", ends, ends, GUIDE)
    if target.labels:
        what = "probability" if target.predicts_probabilities else "score"
        whose = quoted(target.labels[1]) if len(target.labels) == 2 else "the predicted class"
        lines = [diagonal, outcomes] if target.predicts_probabilities else [outcomes]
        title = f"The {what} given to {whose}, and how often it came true"
        yield Chart(title, Axis(f"predicted {what}", covers=[0]), Axis("observed share", covers=[0]), lines)
        return
    across = Axis("prediction per exposure" if target.fits_rate else "prediction")
    if target.loss.predicted_quantile is None:
        yield Chart("Predictions against the mean outcome", across, Axis("mean outcome"), [diagonal, outcomes])
    lower, median, upper = bins.residual_percentiles.T
    lines = [
        Series("", ends, [0, 0], GUIDE),
        Series("95th percentile", bins.predicted, upper, STYLES[2], dots=True),
        Series("median", bins.predicted, median, STYLES[1], dots=True),
        Series("5th percentile", bins.predicted, lower, STYLES[3], dots=True),
    ]
    yield Chart("How far single rows miss", across, Axis("outcome − prediction"), lines)


def _coefficients(evidence: Evidence) -> Iterator[Part]:
    model, columns = evidence.model, evidence.influence[:MAX_COLUMNS]
    if len(columns) > 1 and columns[0][1]:
        cells = [["", "influence"], *([name, figure(size, 3)] for name, size in columns)]
        title = "The columns that move the score most: the standard deviation of each one's part"
        yield Grid(title, cells, [size / columns[0][1] for _, size in columns])
    if model.is_additive:
        yield from (Grid(*table) for table in additive_tables(model, 0.95, full=False))
    else:
        sizes = np.abs(model.coef).max(axis=0) * np.sqrt(evidence.columns.variance)
        features = np.argsort(-sizes, kind="stable")[:MAX_FEATURES]
        order = f": the {len(features)} most influential of {len(sizes):,}" if len(features) < len(sizes) else ""
        yield from (Grid(title + order, cells) for title, cells in coefficient_tables(model, features))
    yield "A coefficient describes these rows with the other columns held fixed. It does not show a cause."
    yield Facts([("Errors", explain_errors(model))])
