"""A model's coefficients as tables of text, for the summary and the report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from talweg.tabular.model.intervals import Errors
from talweg.tabular.model.layout import figure
from talweg.wording import listed, quoted

if TYPE_CHECKING:
    from talweg.tabular.model.table_model import TableModel

MAX_CLASSES_SHOWN = 6
#: Robust over model-based errors that are seldom chance: in a quarter of the coefficients, and in any one.
OFTEN, ONCE = 1.5, 3.0


class Effects(NamedTuple):
    title: str
    #: The headings, and then a row for the intercept and for each feature.
    cells: list[list[str]]


def strongest(model: "TableModel", most: int) -> np.ndarray:
    """The features that move the score most, in a standard deviation of a number or a step of an indicator."""
    return np.argsort(-np.abs(model.coef).max(axis=0), kind="stable")[:most]


def effects(
    model: "TableModel", features: np.ndarray, errors: str | None, level: float, against: Any, compact: bool
) -> Iterator[Effects]:
    """One table. With errors and several classes it is one for each class, unless `compact`."""
    labels, place = model.classes, np.append(-1, features)
    names = ["(intercept)", *map(model.encoding.label, features.tolist())]
    title = "Coefficients in the table's own units" + (f", towards {quoted(labels[1])}" if len(labels) == 2 else "")
    title += ", on the log scale" * (model.link == "log")
    if model.errors.omitted:
        columns = {"estimate": np.column_stack(model.encoding.in_own_units(model.coef, model.intercept))}
    else:
        columns = model.interval_columns(errors, level, against)

    def table(title: str, headed: list[tuple[str, list[str]]]) -> Effects:
        rows = zip(["", *names], *([heading, *cells] for heading, cells in headed), strict=True)
        return Effects(title, list(map(list, rows)))

    def shown(column: str, k: int, digits: int) -> list[str]:
        return [figure(each, digits) if np.isfinite(each) else "-" for each in columns[column][k, place]]

    if len(labels) > 2 and (compact or "error" not in columns):
        headed = []
        for k, label in enumerate(labels[:MAX_CLASSES_SHOWN]):
            cells = shown("estimate", k, 4 if "error" in columns else 6)
            if "error" in columns:
                cells = [a if b == "-" else f"{a} ± {b}" for a, b in zip(cells, shown("error", k, 2), strict=True)]
            headed.append((str(label), cells))
        title += " ± a standard error" * ("error" in columns)
        yield table(title + f", for the first {MAX_CLASSES_SHOWN} classes" * (len(labels) > MAX_CLASSES_SHOWN), headed)
        return
    ratio = "ratio" if model.link == "log" else "odds ratio" if len(labels) == 2 or against is not None else "exp"
    headings = {"estimate": ("coefficient", 6), "error": ("std error", 4), "low": (f"{50 * (1 - level):.6g}%", 4)}
    headings |= {"high": (f"{50 * (1 + level):.6g}%", 4), "p": ("p", 2), "exp": (ratio, 4)}
    base = None if against is None else model.target.label(against, "--against")
    for k in range(len(model.coef)):
        headed = [(heading, shown(name, k, digits)) for name, (heading, digits) in headings.items() if name in columns]
        if len(labels) <= 2:
            yield table(title, headed)
        elif base is None or labels[k] != base:
            others = "the classes' mean" if model.target.loss.outputs > 1 else "the rest"
            yield table(f"{title}, {quoted(labels[k])} against {others if base is None else quoted(base)}", headed)


def meaning(model: "TableModel", errors: str | None) -> str:
    """What the standard errors are and are not, or why there are none."""
    kept, target, family = model.errors, model.target, model.target.loss.family
    if kept.omitted:
        return f"None: {kept.omitted}."
    kind, covariance = kept.covariance(errors)
    if kind == "robust" or family is None:
        parts = ["Robust (HC0): they assume only that the rows are independent, but are too small for a rare category."]
    else:
        parts = [f"Model-based: they assume that the rows are independent and follow the {family.title} model."]
        if target.roles.weight and not model.training.sparse:
            parts.append("A row of weight w counts as the mean of w rows. For a survey's weights, use --errors robust.")
    if kept.dispersion is not None:
        what = "residual variance" if target.loss.quadratic else "dispersion"
        parts.append(f"The {what} is {figure(kept.dispersion, 6)}.")
        if family and not family.estimates_dispersion and kind == "model":
            parts.append(f"These errors take it to be 1{', so use --errors robust' * (kept.dispersion > 1.2)}.")
    if kind == "model" and (ratio := _understatement(kept)):
        parts.append(f"Robust errors are up to {ratio:.1f} times these, so --errors robust is safer.")
    if model.training.alpha:
        parts.append(
            "They say how much the penalised coefficients would vary between samples, and leave out the penalty's "
            "pull towards zero. For tests and true intervals, fit with --alpha 0."
        )
    if len(loose := np.flatnonzero(np.isnan(covariance[:, 0, 0])).tolist()):
        names = [model.encoding.label(i) if i < model.encoding.width else "(intercept)" for i in loose]
        parts.append(f"There are none for {listed(names, 6)}: other columns repeat them, or they are constant.")
    return " ".join(parts)


def _understatement(kept: Errors) -> float:
    """The largest ratio of a robust error to a model-based one, or zero if a rare category's luck could explain it."""
    robust, model = (each.diagonal(axis1=1, axis2=2) for each in (kept.robust, kept.model))
    ratios = np.sqrt(robust[model > 0] / model[model > 0])
    most = float(ratios.max(initial=0.0))
    return most if most > ONCE or 4 * np.sum(ratios > OFTEN) >= len(ratios) else 0.0
