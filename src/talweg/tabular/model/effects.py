"""A model's coefficients as tables of text, and what their standard errors mean, for the summary and the report."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from talweg.errors import Option
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.model.intervals import Errors
from talweg.tabular.model.layout import figure
from talweg.wording import listed, quoted

#: More columns than this do not fit in a terminal.
MAX_CLASSES_SHOWN = 6
#: Ratios of a robust to a model-based error that are seldom chance: in a good share of the coefficients, or in any one.
WIDESPREAD_RATIO, WIDESPREAD_SHARE, SINGLE_RATIO = 1.5, 0.25, 3.0
#: Above this dispersion, errors that take it to be one are about a tenth too small.
OVERDISPERSED = 1.2


class CoefficientTable(NamedTuple):
    title: str
    #: The headings, and then a row for the intercept and for each feature.
    cells: list[list[str]]


def strongest(model: FittedTable, count: int) -> np.ndarray:
    """The features that move the score most, in a standard deviation of a number or a step of an indicator."""
    return np.argsort(-np.abs(model.coef).max(axis=0), kind="stable")[:count]


def coefficient_tables(
    model: FittedTable,
    features: np.ndarray,
    *,
    errors: str | None = None,
    level: float = 0.95,
    against: Any = None,
    compact: bool = True,
) -> Iterator[CoefficientTable]:
    """The intercept and some coefficients as text.

    Parameters
    ----------
    model : FittedTable
        The model.
    features : ndarray of int
        The features to show, in order.
    errors, level, against
        As for `TableModel.intervals`.
    compact : bool
        Whether three or more classes share one table even if there are standard errors.

    Yields
    ------
    CoefficientTable
        One table, or one for each class.
    """
    labels = model.classes
    shown = [model.encoding.width, *features.tolist()]
    names = [model.feature_name(feature) for feature in shown]
    whole = {"estimate": model.estimates()} if model.errors.omitted else model.interval_columns(errors, level, against)
    statistics = {name: values[:, shown] for name, values in whole.items()}

    title = "Coefficients in the table's own units"
    if len(labels) == 2:
        title += f", towards {quoted(labels[1])}"
    if model.link == "log":
        title += ", on the log scale"
    if model.target.is_proportion:
        title += ", as log odds"

    if len(labels) <= 2:
        yield _table(title, names, _statistic_columns(statistics, 0, level, _ratio_heading(model, against)))
    elif compact or "error" not in statistics:
        if "error" in statistics:
            title += " ± a standard error"
        if len(labels) > MAX_CLASSES_SHOWN:
            title += f", for the first {MAX_CLASSES_SHOWN} classes"
        columns = [[str(label), *_class_cells(statistics, k)] for k, label in enumerate(labels[:MAX_CLASSES_SHOWN])]
        yield _table(title, names, columns)
    else:
        reference = None if against is None else model.target.label(against, Option("against"))
        if reference is not None:
            others = quoted(reference)
        else:
            others = "the classes' mean" if model.target.loss.outputs > 1 else "the rest"
        for k, label in enumerate(labels):
            if label != reference:
                columns = _statistic_columns(statistics, k, level, _ratio_heading(model, against))
                yield _table(f"{title}, {quoted(label)} against {others}", names, columns)


def _table(title: str, names: list[str], columns: list[list[str]]) -> CoefficientTable:
    """Each column starts with its heading."""
    return CoefficientTable(title, [list(row) for row in zip(["", *names], *columns, strict=True)])


def _figures(values: np.ndarray, digits: int) -> list[str]:
    return [figure(each, digits) if np.isfinite(each) else "-" for each in values]


def _ratio_heading(model: FittedTable, against: Any) -> str:
    """What the exponential of a coefficient is."""
    if model.link == "log":
        return "ratio"
    return "odds ratio" if len(model.classes) <= 2 or against is not None else "exp"


def _statistic_columns(statistics: dict[str, np.ndarray], score: int, level: float, ratio: str) -> list[list[str]]:
    """A column for each statistic of one score's coefficients."""
    headings_and_digits = {
        "estimate": ("coefficient", 6),
        "error": ("std error", 4),
        "low": (f"{50 * (1 - level):.6g}%", 4),
        "high": (f"{50 * (1 + level):.6g}%", 4),
        "p": ("p", 2),
        "exp": (ratio, 4),
    }
    return [
        [heading, *_figures(statistics[name][score], digits)]
        for name, (heading, digits) in headings_and_digits.items()
        if name in statistics
    ]


def _class_cells(statistics: dict[str, np.ndarray], score: int) -> list[str]:
    """One class's coefficients in a single column, each with its standard error if it has one."""
    if "error" not in statistics:
        return _figures(statistics["estimate"][score], digits=6)
    estimates = _figures(statistics["estimate"][score], digits=4)
    errors = _figures(statistics["error"][score], digits=2)
    return [each if error == "-" else f"{each} ± {error}" for each, error in zip(estimates, errors, strict=True)]


def explain_errors(model: FittedTable, errors: str | None = None) -> str:
    """What the standard errors of this kind are and are not, or why there are none."""
    if model.errors.omitted:
        return f"None: {model.errors.omitted}."
    if model.is_additive:
        return (
            "Bands and p-values are approximate. They assume independent rows with the variance that the loss implies, "
            "and take the penalties as "
            "known. A pair that was searched for has no p-value, since the search would flatter it."
        )
    return " ".join(_sentences_on_errors(model, *model.errors.covariance(errors)))


def _sentences_on_errors(model: FittedTable, kind: str, covariance: np.ndarray) -> Iterator[str]:
    loss, dispersion = model.target.loss, model.errors.dispersion
    # If the weights are counts after all, the dispersion and the robust errors are far too large to advise by.
    in_doubt = model.training.may_be_counts and not model.target.is_proportion
    advises = model.errors.robust.size > 0 and not in_doubt
    family = loss.likelihood_family if kind == "model" else None
    if family:
        yield f"Model-based: they assume that the rows are independent and follow the {family.title} model."
    else:
        yield "Robust (HC0): they assume only that the rows are independent, but are too small for a rare category."
    yield from _sentences_on_weights(model, kind, in_doubt)
    if model.errors.why_not_robust:
        yield f"There are no robust ones: {model.errors.why_not_robust}."
    if dispersion is not None:
        yield f"The {'residual variance' if loss.constant_curvature else 'dispersion'} is {figure(dispersion, 6)}."
        if family and not family.estimates_dispersion:
            advice = ", so set errors to robust" if advises and dispersion > OVERDISPERSED else ""
            yield f"These errors take it to be 1{advice}."
    if family and advises and (ratio := _understatement(model.errors)):
        yield f"Robust errors are up to {ratio:.1f} times these, so they are safer."
    if model.training.alpha:
        yield (
            "They say how much the penalised coefficients would vary between samples, and leave out the penalty's "
            "pull towards zero. For tests and true intervals, fit with alpha 0."
        )
    aliased = np.flatnonzero(np.isnan(covariance[:, 0, 0])).tolist()
    if aliased:
        names = [model.feature_name(feature) for feature in aliased]
        yield f"There are none for {listed(names, 6)}: other columns repeat them, or they are constant."


def _sentences_on_weights(model: FittedTable, kind: str, in_doubt: bool) -> Iterator[str]:
    roles = model.target.roles
    if roles.has_counts:
        yield "A row of weight w counts as w rows."
    elif roles.weight_kind == "survey":
        yield "They allow for the survey's weights, but not for its strata or clusters."
    elif roles.weight and model.target.is_proportion:
        yield "A row's weight is its number of trials."
    elif in_doubt or (roles.weight and kind == "model" and not model.training.sparse):
        yield "A row of weight w counts as the mean of w rows." if kind == "model" else "Each row counts as one draw."
        if in_doubt:
            yield "The weights are whole numbers: if each counts identical rows, fit with the weight kind counts."
        if not roles.weight_kind and kind == "model":
            yield "For a survey's weights, fit with the weight kind survey."


def _understatement(errors: Errors) -> float:
    """The largest ratio of a robust error to a model-based one, or zero if a rare category's luck could explain it."""
    robust = errors.robust.diagonal(axis1=1, axis2=2)
    model = errors.model.diagonal(axis1=1, axis2=2)
    ratios = np.sqrt(robust[model > 0] / model[model > 0])
    largest = float(ratios.max(initial=0.0))
    widespread = np.sum(ratios > WIDESPREAD_RATIO) >= WIDESPREAD_SHARE * len(ratios)
    return largest if widespread or largest > SINGLE_RATIO else 0.0
