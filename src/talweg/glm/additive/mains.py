"""An axis and a term for each covariate, from a look at the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from talweg.blocks.random import spread
from talweg.blocks.rows import Block, Rows
from talweg.glm.additive import axes, bases
from talweg.glm.additive.axes import Marginal
from talweg.glm.additive.covariates import Covariate
from talweg.glm.additive.design import PlacedRows, Smooth

#: Knots come from so many rows, and from each block's least and greatest value.
KNOT_ROWS = 100_000
#: A curve has at most the first of these, so that its codes are bytes. With many columns they share the second.
MAX_KNOTS, ALL_KNOTS, MIN_KNOTS = 255, 6000, 40
#: Rounding a number to one of so many knots changes its straight line by about a millionth.
LINE_KNOTS = 1023
#: Curves share so many cosines, and categories as many levels with a full covariance.
ALL_FEATURES, MIN_COSINES = 1200, 4
#: A category with more levels is wide.
MAX_FORMED_LEVELS = 256


def placed_rows(
    rows: Rows, covariates: Sequence[Covariate], seed: int, counts: bool
) -> tuple[PlacedRows, list[Marginal | None]]:
    """The rows on new axes, and what they show along each. With `counts`, a weight is a number of copies."""
    numbers = [each for each in covariates if each.kind in ("curve", "linear")]
    samples = iter(zip(*rows.each(_some_values, numbers, KNOT_ROWS / rows.count, seed), strict=True))
    most = min(MAX_KNOTS, max(MIN_KNOTS, ALL_KNOTS // len(covariates)))
    found: list[Any] = []
    for each in covariates:
        if each in numbers:
            values, weights = np.hstack(next(samples))
            found.append(axes.knots(values, weights if counts else None, most if each.kind == "curve" else LINE_KNOTS))
        elif each.kind == "text":
            found.append((None,))
        else:
            found.append((axes.levels(each.levels) if each.edges is None else axes.steps(each.edges),))
    placed = PlacedRows(rows, covariates, [axis for axis, *_ in found])
    masses = rows.total(_masses, [axis.size if axis else 0 for axis in placed.axes])
    return placed, [axis and Marginal(axis, mass, *spikes) for (axis, *spikes), mass in zip(found, masses, strict=True)]


def main_terms(covariates: Sequence[Covariate], marginals: Sequence[Marginal | None], rows: float) -> list[Smooth]:
    """Text comes first. A covariate that never varies has no features."""
    curves = sum(each.kind in ("curve", "bins") for each in covariates)
    # Even a curve with jumps is resolved to only about the cube root of the rows.
    cosines = max(MIN_COSINES, min(ALL_FEATURES // max(curves, 1), int(2 * rows ** (1 / 3))))
    levels = np.sort([each.levels for each in covariates if each.kind == "category"])
    widest = min(MAX_FORMED_LEVELS, levels[levels.cumsum() <= ALL_FEATURES].max(initial=0))
    terms = []
    for j, (each, marginal) in enumerate(zip(covariates, marginals, strict=True)):
        wide = False
        if marginal is None or each.kind == "category":
            width = each.levels if marginal is None or np.count_nonzero(marginal.mass) > 1 else 0
            basis = bases.Basis(np.empty((0, width)), np.ones((1, width)), np.zeros(width, bool))
            wide = marginal is None or width > widest
        elif each.kind == "linear":
            basis = bases.line(marginal, each.direction)
        else:
            basis = bases.curve(marginal, each.direction, cosines if each.kind == "curve" else marginal.axis.size)
        own = (marginal.axis,) if marginal else ()
        terms.append(Smooth((j,), own, basis, np.arange(len(basis.bounded)), wide=wide))
    return sorted(terms, key=lambda term: len(term.axes))


def _some_values(block: Block, covariates: list[Covariate], share: float, seed: int) -> list[np.ndarray]:
    """For each covariate, some values above their weights."""
    X: Any = block.X
    live = np.flatnonzero(block.weight > 0)
    if share >= 1 or not len(live):
        return [np.array([each.read(X, live), block.weight[live]]) for each in covariates]
    index, found = spread(len(live), 1 + int(share * len(live)), seed + block.first), []
    for each in covariates:
        values = each.read(X, live)
        ends = [[np.fmin.reduce(values), np.fmax.reduce(values)], [block.weight[live].min()] * 2]
        found.append(np.hstack([[values[index], block.weight[live[index]]], ends]))
    return found


def _masses(block: Block, sizes: list[int]) -> tuple[np.ndarray, ...]:
    places = zip(block.workspace.places, sizes, strict=True)
    return tuple(np.bincount(each, block.weight[: len(each)], size) for each, size in places)
