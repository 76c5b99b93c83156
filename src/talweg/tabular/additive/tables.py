"""An additive fit as a table's model: each knot, level and cell becomes a feature, whose coefficient is its effect.

So an additive model predicts, is saved and is described by the same code as a linear one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talweg.glm.additive.axes import LookupAxis
from talweg.glm.additive.shapes import Shape
from talweg.tabular.additive.columns import ColumnPart
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.encoding import Column, Encoding
from talweg.tabular.features.surfaces import Groups, PairTable, Ranges
from talweg.tabular.features.terms import Numbers
from talweg.tabular.model.term_fits import TermFit, combined_p_value, kind_of


class Effects(NamedTuple):
    """One term's part of the model. Each array but the last has a row for each of its features."""

    coef: np.ndarray
    #: Standard errors, which are NaN where there are none.
    errors: np.ndarray
    #: Each feature's share of the training weight.
    shares: np.ndarray
    #: What must be added to the term for its mean to be zero.
    constant: np.ndarray


def as_tables(parts: Sequence[ColumnPart], shapes: Sequence[Shape]) -> tuple[Encoding, list[Effects], list[TermFit]]:
    """Write fitted shapes in terms of the table's columns.

    Parameters
    ----------
    parts : sequence of ColumnPart
        The covariates that were fitted.
    shapes : sequence of Shape
        One for each of those, and then the pairs.

    Returns
    -------
    encoding : Encoding
    effects, fits : list
        One for each of its terms, in the units of the solver's scores.
    """
    by_column: dict[str, list[tuple[ColumnPart, Shape]]] = {}
    for part, shape in zip(parts, shapes, strict=False):
        by_column.setdefault(part.column.name, []).append((part, shape))
    columns = [_column(*own[0]) for own in by_column.values()]
    effects = [_column_effects(column, by_column[column.name]) for column in columns]
    groups = [[shape for _, shape in own] for own in by_column.values()]
    surfaces = []
    for shape in shapes[len(parts) :]:
        surfaces.append(
            PairTable(*(_side(parts[j], axis) for j, axis in zip(shape.covariates, shape.axes, strict=True)))
        )
        values = shape.values.reshape(shape.mass.size, -1)
        effects.append(Effects(values, _errors(shape).reshape(values.shape), shape.mass.ravel(), 0 * values[0]))
        groups.append([shape])
    encoding = Encoding(tuple(columns), surfaces=tuple(surfaces))
    fits = list(map(_fit, map(kind_of, encoding.terms), groups, effects))
    return encoding, effects, fits


def _column(part: ColumnPart, shape: Shape) -> Column:
    column = part.column
    if shape.kind != "curve":
        return column
    assert isinstance(column, Numbers)
    return Curve(column.name, shape.axes[0].points, column.missing, column.transform)


def _column_effects(column: Column, own: list[tuple[ColumnPart, Shape]]) -> Effects:
    scores = own[0][1].values.shape[-1]
    coef, errors = np.zeros((column.width, scores)), np.full((column.width, scores), math.nan)
    shares, constant = np.zeros(column.width), np.zeros(scores)
    for part, shape in own:
        first = part.features.start
        if shape.kind == "linear":
            slope, errors[first], at_zero = _line(shape)
            coef[first] += slope
            constant += at_zero
            if isinstance(column, Numbers) and column.missing:
                coef[1], errors[1], shares[1] = shape.values[-1] - at_zero, _errors(shape)[-1], shape.mass[-1]
            elif first:  # a missing date
                shares[first] = shape.mass[-2]
            continue
        count = column.width if isinstance(column, Curve | Bins) else len(part.features)
        span = slice(first, first + count)
        coef[span], errors[span] = shape.values[:count], _errors(shape)[:count]
        if shape.kind == "text":
            constant += shape.values[-1]
        else:
            shares[span] = shape.mass[:count]
        if isinstance(column, Dates) and shape.mass[-1] > 0:  # a missing date has no month, weekday or hour
            coef[-1] += shape.values[-1]
    return Effects(coef, errors, shares, constant)


def _line(shape: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A straight line's slope, the slope's standard error, and its height at zero."""
    knots, mass, values = shape.axes[0].points, shape.mass[:-1], shape.values[:-1]
    if len(knots) == 1:
        return 0 * values[0], math.nan * values[0], values[0]
    slope = (values[-1] - values[0]) / (knots[-1] - knots[0])
    # The band widens in proportion to the distance from the mean, so its two ends add up to the whole range's.
    errors = _errors(shape)[:-1]
    error = (errors[0] + errors[-1]) / (knots[-1] - knots[0]) if mass.any() else math.nan * slope
    return slope, error, values[0] - slope * knots[0]


def _errors(shape: Shape) -> np.ndarray:
    return np.full(shape.values.shape, math.nan) if shape.errors is None else shape.errors


def _side(part: ColumnPart, axis: LookupAxis) -> Ranges | Groups:
    column = part.column
    if axis.kind == "levels":
        groups = np.full(column.width, -1, np.int32)
        groups[part.features] = axis.points
        return Groups(column.name, groups, part.slot)
    if isinstance(column, Numbers) and part.covariate.kind == "linear":
        return Ranges(column.name, axis.edges * column.scale + column.mean)
    return Ranges(column.name, axis.edges)


def _fit(kind: str, shapes: list[Shape], effects: Effects) -> TermFit:
    """The parts of a date are taken to be uncorrelated."""
    variance = sum(shape.importance**2 for shape in shapes)
    cost = sum(shape.penalty * shape.importance**2 for shape in shapes if shape.importance)
    return TermFit(
        kind=kind,
        edf=sum(shape.edf for shape in shapes),
        importance=math.sqrt(variance),
        penalty=cost / variance if variance else math.inf,
        p_value=combined_p_value([shape.p_value for shape in shapes]),
        mean=tuple((-effects.constant).tolist()),
        found=shapes[0].found,
    )
