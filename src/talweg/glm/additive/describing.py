"""From a term's coefficients to its table of centred effects."""

import math
from dataclasses import replace

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.additive.axes import LookupAxis
from talweg.glm.additive.design import Smooth
from talweg.glm.additive.posterior import Posterior, free_share
from talweg.glm.additive.shapes import Shape
from talweg.glm.fit import RowSource
from talweg.kernels import passes

#: A straight line keeps so many of its knots, which is enough to draw its band.
DRAWN_KNOTS = 17


def absent(term: Smooth, kind: str, mass: np.ndarray, scores: int) -> Shape:
    """The shape of a term that was left out."""
    places = tuple(axis.size for axis in term.axes) or (len(term.basis.bounded) + 1,)
    return _thinned(Shape(kind, term.covariates, term.axes, np.zeros((*places, scores)), None, mass))


def described(
    term: Smooth, kind: str, directions: list[int], mass: np.ndarray, W: np.ndarray, posterior: Posterior, span: slice
) -> tuple[Shape, np.ndarray]:
    """The shape of a term that has axes, and the means that were taken out of it."""
    coefficients, table = W[:, span].T, term.table
    deviations = np.sqrt(posterior.noise / posterior.l2[span] * free_share(len(posterior.total)))
    if term.wide:
        values = np.pad(coefficients, ((0, 1), (0, 0)))
        variances = np.vstack([posterior.kept[:, span].T, np.ones(len(posterior.total))]) * deviations[0] ** 2
        variances = variances * (1 - 2 * mass[:, None]) + mass**2 @ variances
    else:
        if table is None:  # an unknown level has the prior's variance, apart from all the others
            table, unknown = (
                np.eye(len(mass), len(deviations)),
                (np.arange(len(mass)) == len(mass) - 1) * deviations[0] ** 2,
            )
        else:
            unknown = np.zeros(len(mass))
        values, rows = table @ coefficients, (table - mass @ table) * deviations
        variances = np.column_stack(
            [((rows @ each) * rows).sum(axis=1) + unknown for each in posterior.relative_covariances(np.r_[span])]
        )
    means, places = mass @ values, tuple(axis.size for axis in term.axes)
    values = values - means
    variance = float((mass @ values**2).mean())
    values, errors = (each.reshape(*places, -1) for each in (values, np.sqrt(np.maximum(variances, 0.0))))
    for along, direction in enumerate(directions):
        if direction:  # rounding must not leave the least step the wrong way
            ordered = np.moveaxis(values, along, 0)[:-1]
            ordered[:] = direction * np.maximum.accumulate(direction * ordered)
    shape = Shape(kind, term.covariates, term.axes, values, errors, mass.reshape(places), found=term.found)
    return _thinned(_measured(shape, variance, W, posterior, span)), means


def described_text(
    term: Smooth, rows: RowSource, W: np.ndarray, posterior: Posterior, span: slice
) -> tuple[Shape, np.ndarray]:
    own = np.zeros(W.shape)
    own[:, span] = W[:, span]
    means, squares = rows(None).total(_score_moments, own)
    shape = Shape("text", term.covariates, (), np.vstack([W[:, span].T, -means]), None, np.empty(0))
    return _measured(shape, max(float((squares - means**2).mean()), 0.0), W, posterior, span), means


def _score_moments(block: Block, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scores = passes.scores(block.X, block.every, W)
    return block.weight @ scores, block.weight @ scores**2


def _measured(shape: Shape, variance: float, W: np.ndarray, posterior: Posterior, span: slice) -> Shape:
    cost = float((W[:, span] ** 2 @ posterior.l2[span]).mean())
    penalty = cost / variance if variance else math.inf
    return replace(shape, edf=float(posterior.freedom()[span].sum()), importance=math.sqrt(variance), penalty=penalty)


def _thinned(shape: Shape) -> Shape:
    if shape.kind != "linear" or shape.axes[0].size <= DRAWN_KNOTS:
        return shape
    knots = shape.axes[0].points
    chosen = np.linspace(0, len(knots) - 1, DRAWN_KNOTS).round().astype(np.intp)
    axis, places = LookupAxis("knots", knots[chosen], DRAWN_KNOTS + 1), np.append(chosen, len(knots))
    mass = np.bincount(axis.places(np.append(knots, np.nan)), shape.mass)
    errors = None if shape.errors is None else shape.errors[places]
    return replace(shape, axes=(axis,), values=shape.values[places], errors=errors, mass=mass)
