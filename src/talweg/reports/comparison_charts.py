"""Charts of what happened beside what a model expected: by column, by prediction, and as lift."""

from collections.abc import Iterator

import numpy as np

from talweg.reports.charts import GUIDE, STYLES, TITLE_LETTERS, AnyChart, Axis, Chart, LevelChart, Series, fitted_to
from talweg.reports.evidence import Evidence
from talweg.reports.fit_checks import widest_miss
from talweg.reports.misfit import Examined, Misfits
from talweg.tabular.model.layout import figure
from talweg.wording import quoted

ACTUAL, EXPECTED = "actual, ± 2 standard errors", "expected"
#: The shares of the rows, from the highest prediction down, at which lift is drawn. The note tells of a tenth.
LIFT_SHARES, TOLD_SHARE = np.arange(1, 51) / 50, 0.1
#: Of the residuals in each band of predictions.
PERCENTILES = {"95th percentile": (0.95, STYLES[2]), "median": (0.5, STYLES[1]), "5th percentile": (0.05, STYLES[3])}


def comparison_chart(examined: Examined) -> AnyChart:
    """Actual and expected in each band of a column or of a pair, with the bands' shares of the data."""
    found, columns = examined.comparison, examined.columns
    title = " with ".join(fitted_to(column.name, TITLE_LETTERS // len(columns)) for column in columns)
    title, note = (f"{title}: a misfit", widest_miss(examined)) if examined.misfits else (title, "")
    measure, bars = Axis(examined.outcomes.name.removeprefix("the ")), _bars(examined)
    if len(columns) > 1 or columns[0].holds == "categories":
        kept = np.flatnonzero(found.share)
        lines = [
            Series(ACTUAL, found.actual[kept], None, bars=(bars[0][kept], bars[1][kept]), joined=False),
            Series(EXPECTED, found.expected[kept], None, STYLES[2], joined=False),
        ]
        names = [" & ".join(examined.names_of(band)) for band in kept.tolist()]
        return LevelChart(title, measure, names, lines, found.share[kept], note=note)
    places = np.arange(len(found.share))
    lines = [
        Series(ACTUAL, places, found.actual, dots=True, bars=bars, joined=False),
        Series(EXPECTED, places, found.expected, STYLES[2]),
    ]
    histogram = np.arange(len(places) + 1) - 0.5, found.share
    return Chart(
        title, Axis("lowest value of each band", names=examined.sides[0].ticks), measure, lines, histogram, note
    )


def lift_chart(evidence: Evidence) -> Chart:
    """The mean outcome of the rows with the highest predictions, over that of all rows if no outcome is negative."""
    rows, labels = evidence.rows, evidence.model.classes
    if len(labels) > 2:
        commonest = np.argsort(-np.bincount(rows.y.astype(np.intp), rows.weight), kind="stable")[: len(STYLES) - 1]
        ranked = (
            evidence.model.probabilities(rows.scores) if evidence.model.target.predicts_probabilities else rows.scores
        )
        curves = {str(labels[k]): (rows.y == k, ranked[:, k]) for k in commonest if (rows.y == k).any()}
    else:
        curves = {"": (rows.y, rows.scores[:, 0])}
    is_ratio, lines = rows.y.min() >= 0 and rows.y.any(), []
    for style, (name, (outcome, score)) in zip(STYLES[1:], curves.items(), strict=False):
        _, place = np.unique(-score, return_inverse=True)  # rows that tie are taken together
        share, total = (
            np.append(0, np.bincount(place, each).cumsum()) for each in (evidence.shares, evidence.shares * outcome)
        )
        means = np.interp(LIFT_SHARES, share, total) / LIFT_SHARES
        lines.append(Series(name, 100 * LIFT_SHARES, means / means[-1] if is_ratio else means, style))
    overall, top = lines[0].y[-1], figure(np.interp(TOLD_SHARE, LIFT_SHARES, lines[0].y), 3)
    what = f"share of {quoted(labels[1])}" if len(labels) == 2 else "mean outcome"
    note = (
        f"The top tenth has {top} times the {what} of all rows." if is_ratio else f"The top tenth has a mean of {top}."
    )
    return Chart(
        "Lift: the outcome among the rows with the highest predictions",
        Axis("top per cent of the data", covers=[0]),
        Axis("times the average" if is_ratio else what),
        [*lines, Series("rows taken at random", [0, 100], [overall] * 2, GUIDE)],
        note=note if len(lines) == 1 and len(labels) <= 2 else "",
    )


def calibration_charts(evidence: Evidence, misfits: Misfits) -> Iterator[Chart]:
    """Actual against predicted in bands of the prediction, and for numbers how far single rows miss."""
    target, found = evidence.model.target, misfits.by_prediction[: len(STYLES) - 1]
    if not found:
        return
    middles = [_means(each, each.outcomes.predicted) for each in found]
    lines = [
        Series(each.outcomes.name if len(found) > 1 else ACTUAL, x, each.comparison.actual, style, True, _bars(each))
        for each, x, style in zip(found, middles, STYLES[1:], strict=False)
    ]
    across = "prediction per exposure" if target.fits_rate else "prediction"
    if target.labels:
        across = "predicted probability" if target.predicts_probabilities else "score"
    if target.predicts_probabilities or not target.labels:
        order = np.argsort(x := np.concatenate(middles))
        expected = np.concatenate([each.comparison.expected for each in found])
        lines.insert(0, Series("a perfect match", x[order], expected[order], GUIDE))
    name = found[0].outcomes.name.removeprefix("the ") if len(found) == 1 else "share of the class"
    yield Chart("Calibration: what came true at each level of prediction", Axis(across), Axis(name), lines)
    if not target.labels:
        yield _residual_chart(evidence, found[0], across)


def _residual_chart(evidence: Evidence, examined: Examined, across: str) -> Chart:
    residuals, x = evidence.rows.y - examined.outcomes.predicted, _means(examined, examined.outcomes.predicted)
    order, found = np.argsort(residuals), []
    for band in range(len(x)):
        rising = order[examined.sides[0].codes[order] == band]
        below = evidence.shares[rising].cumsum()
        found.append(np.interp([level for level, _ in PERCENTILES.values()], below / below[-1], residuals[rising]))
    lines = [
        Series(name, x, y, style, dots=True)
        for (name, (_, style)), y in zip(PERCENTILES.items(), np.transpose(found), strict=True)
    ]
    zero = Series("", x[[0, -1]], [0, 0], GUIDE)
    return Chart("How far single rows miss", Axis(across), Axis("outcome − prediction"), [zero, *lines])


def _means(examined: Examined, values: np.ndarray) -> np.ndarray:
    codes, weight = examined.sides[0].codes, examined.outcomes.weight
    return np.bincount(codes, weight * values) / np.bincount(codes, weight)


def _bars(examined: Examined) -> tuple[np.ndarray, np.ndarray]:
    """No mean can lie outside the range of its rows' outcomes."""
    found, actual = examined.comparison, examined.outcomes.actual
    low, high = (np.clip(found.actual + side * found.error, actual.min(), actual.max()) for side in (-2, 2))
    return low, high
