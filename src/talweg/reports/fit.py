"""The report on a fit."""

import os
from collections.abc import Iterator

import numpy as np

from talweg.reports.charts import GUIDE, STYLES, Axis, Chart, Line
from talweg.reports.checks import checks, verdict
from talweg.reports.document import Checks, Document, Facts, Grid, Part
from talweg.reports.evidence import Evidence
from talweg.tabular.model import metrics
from talweg.tabular.model.effects import effects, meaning
from talweg.tabular.model.layout import figure
from talweg.tabular.model.summary import facts
from talweg.tabular.model.table_model import TableModel
from talweg.wording import counted, listed, quoted

MAX_FEATURES, MAX_COLUMNS, MAX_CLASSES = 40, 15, 30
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
    "rows, which can flatter the model a little: --holdout gives a stricter test.",
    "fitted": "These are {} that the model learned from, so it will do worse on others.",
}
CAVEAT = (
    "It leans most on {}. No test on this table can tell what will be known when a prediction is needed, or "
    "whether future rows will be like these. Rows that share a person or a place make any random test too easy."
)


def fit_report(evidence: Evidence) -> Document:
    model = evidence.model
    with np.errstate(all="ignore"):
        grade, sentence = verdict(evidence, found := checks(evidence))
        sections: dict[str, list[Part]] = {
            "Checks": [Checks(found), CAVEAT.format(listed([name for name, _ in evidence.influence[:3]]))],
            "Convergence": [model.result.message, list(_convergence(model))],
            "Measures": list(_measures(evidence)),
            "Calibration" if model.classes else "Calibration and residuals": [list(_calibration(evidence))],
            "Coefficients": list(_coefficients(evidence)),
            "The data and the fit": [Facts(list(facts(model)))],
        }
    title = f"A model of {quoted(model.target.roles.target)} from {os.path.basename(model.training.source)}"
    return Document(title, sentence, sections, grade)


def _convergence(model: TableModel) -> Iterator[Chart]:
    result = model.result
    epochs, passes, _, objectives, gaps = np.array(result.trace, float).reshape(-1, 5).T
    # Classes fitted against the rest follow each other in the trace, and the last stands for them.
    last = slice(np.flatnonzero(np.diff(epochs, prepend=np.inf) <= 0).max(initial=0), None)
    passes, objectives, gaps = passes[last], objectives[last], gaps[last]
    title = "How the fit closed in" + (f", for {quoted(model.classes[-1])} against the rest" if last.start else "")
    if np.isfinite(gaps[-1:]).any():
        floor = 1e-16 * abs(objectives[-1])
        error = np.maximum(objectives - objectives[-1] + gaps[-1], floor)
        lines = [
            Line("at most this, by the final proof", passes, error, dots=len(passes) < 40),
            Line("what was proved at the time", passes, np.maximum(gaps, floor), STYLES[2]),
        ]
        yield Chart(title, Axis("passes over the data"), Axis("objective above the optimum", log=True), lines)
    else:
        yield Chart(title, Axis("passes over the data"), Axis("objective"), [Line("", passes, objectives)])
    if search := result.search:
        losses = np.array(search.losses)
        losses[losses > 2 * losses[0]] = np.nan  # far worse than no model, and off the chart
        lines = [Line("held-out loss", search.alphas, losses, dots=True)]
        ends = [np.nanmin(losses), np.nanmax(losses)]
        lines.append(Line(f"chosen: {search.alpha:g}", [search.alpha] * 2, ends, GUIDE))
        yield Chart("How alpha was chosen", Axis("alpha, the strength of the penalty", log=True), Axis("loss"), lines)


def _measures(evidence: Evidence) -> Iterator[Part]:
    rows, labels, (scored, *measures) = evidence.rows, evidence.model.classes, evidence.measures.values()
    yield BASES[evidence.basis].format(counted(int(scored.value), "row"))
    cells = [[MEASURES[each.name], figure(each.value), figure(each.guessing)] for each in measures]
    yield Grid("Against the best model that reads no column", [["", "this model", "constant"], *cells])
    if labels:
        actual, chosen = rows.y.astype(np.intp), metrics.best_class(rows.scores)
        counts = np.bincount(actual, minlength=len(labels))
        right = np.bincount(actual, rows.weight * (actual == chosen), len(labels))
        shares = [right / np.bincount(each, rows.weight, len(labels)) for each in (actual, chosen)]
        cells = [
            [str(labels[k]), f"{counts[k]:,}", *("-" if np.isnan(each[k]) else f"{each[k]:.1%}" for each in shares)]
            for k in np.sort(np.argsort(-counts, kind="stable")[:MAX_CLASSES])
        ]
        title = "By class" + f", for the {MAX_CLASSES} commonest" * (len(labels) > MAX_CLASSES)
        title += ": the share of its rows found (recall), and of its predictions right (precision)"
        yield Grid(title, [["", "rows", "recall", "precision"], *cells])


def _calibration(evidence: Evidence) -> Iterator[Chart]:
    target, (predicted, observed, error, spread) = evidence.model.target, evidence.groups
    low, high, ends = observed - 2 * error, observed + 2 * error, [predicted.min(), predicted.max()]
    guide = [Line("a perfect match", ends, ends, GUIDE)]
    if target.labels:
        bars = low.clip(0, 1), high.clip(0, 1)
        line = Line("groups of rows, ± 2 standard errors", predicted, observed, dots=True, bars=bars)
        whose = quoted(target.labels[1]) if len(target.labels) == 2 else "the predicted class"
        what, lines = ("probability", [*guide, line]) if target.predicts_probabilities else ("score", [line])
        title = f"The {what} given to {whose}, and how often it came true"
        yield Chart(title, Axis(f"predicted {what}", covers=[0]), Axis("observed share", covers=[0]), lines)
        return
    across = Axis("prediction per exposure" if target.fits_rate else "prediction")
    if target.loss.predicted_quantile is None:
        line = Line("groups of rows, ± 2 standard errors", predicted, observed, dots=True, bars=(low, high))
        yield Chart("Predictions against the mean outcome", across, Axis("mean outcome"), [*guide, line])
    names = {2: "95th percentile", 1: "median", 0: "5th percentile"}
    lines = [Line(name, predicted, spread[:, i], STYLES[(3, 1, 2)[i]], dots=True) for i, name in names.items()]
    lines.insert(0, Line("", ends, [0, 0], GUIDE))
    yield Chart("How far single rows miss", across, Axis("outcome − prediction"), lines)


def _coefficients(evidence: Evidence) -> Iterator[Part]:
    model, columns = evidence.model, evidence.influence[:MAX_COLUMNS]
    if len(columns) > 1 and columns[0][1]:
        cells = [["", "influence"], *([name, figure(size, 3)] for name, size in columns)]
        title = "The columns that move the score most: the standard deviation of each one's part"
        yield Grid(title, cells, [size / columns[0][1] for _, size in columns])
    sizes = np.abs(model.coef).max(axis=0) * np.sqrt(evidence.columns.variance)
    features = np.argsort(-sizes, kind="stable")[:MAX_FEATURES]
    order = f": the {len(features)} most influential of {len(sizes):,}" if len(features) < len(sizes) else ""
    for title, cells in effects(model, features, None, 0.95, None, compact=True):
        yield Grid(title + order, cells)
    yield "A coefficient describes these rows with the other columns held fixed. It does not show a cause."
    yield Facts([("Errors", meaning(model, None))])
