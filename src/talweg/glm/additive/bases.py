"""The features of each kind of term, in which its prior is diagonal, so that its penalty is a plain ridge.

A curve is a sum of cosines along its knots. They are the eigenvectors of the penalties on first and on second
differences, under which the k-th has a variance that falls as k⁻² and as k⁻⁴. A feature's variance is a sum of such
components, each with a size that is chosen from the data.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from talweg.glm.additive.axes import Marginal, distances, ranks

#: The powers of the frequency by which variances fall: a smooth curve, a rough one, and an effect for each value.
DECAYS = np.array([4.0, 2.0, 0.0])
#: A monotone curve rises in at most so many stretches.
MAX_RAMPS = 24
#: A curve with more knots than the first may slope at its ends, by about the second times its slowest cosine's size.
MIN_SLOPED, END_SLOPES = 4, 3.0


class Basis(NamedTuple):
    #: A row for each place and a column for each feature.
    table: np.ndarray
    #: A row for each component of the variance, with its share for each feature.
    components: np.ndarray
    #: The features whose coefficients may not be negative.
    bounded: np.ndarray


def _basis(table: np.ndarray, components: np.ndarray | None = None, bounded: bool = False) -> Basis:
    width = table.shape[1]
    components = np.ones((1, width)) if components is None else components
    return Basis(table, components if width else np.ones((0, 0)), np.full(width, bounded))


def joined(*parts: Basis) -> Basis:
    tables, components, bounded = zip(*parts, strict=True)
    shares = block_diag(*[each for each in components if each.size] or [np.ones((0, 0))])
    return Basis(np.hstack(tables), shares, np.concatenate(bounded))


def _centred(table: np.ndarray, marginal: Marginal) -> np.ndarray:
    """With a weighted mean of zero, and a further row of zeros for the last place."""
    mass = marginal.mass[:-1]
    return np.pad(table - mass @ table / (mass.sum() or 1.0), ((0, 1), (0, 0)))


def _gap(marginal: Marginal) -> Basis:
    """The effect of a gap, if there are any."""
    table = np.append(np.full(marginal.axis.size - 1, -marginal.mass[-1]), 1 - marginal.mass[-1])[:, None]
    return _basis(table if 0 < marginal.mass[-1] < marginal.mass.sum() else table[:, :0])


def _spikes(marginal: Marginal) -> Basis:
    return _basis(_centred(1.0 * (np.arange(marginal.axis.size - 1)[:, None] == marginal.spikes), marginal))


def _cosines(marginal: Marginal, most: int) -> Basis:
    axis, count = marginal.axis, marginal.axis.size - 1
    frequency = np.arange(1, min(count - 1, most) + 1)
    position = (np.arange(count) + 0.5) / count
    table = np.sqrt(2) * np.cos(np.pi * np.outer(position, frequency))
    shares = frequency ** -DECAYS[: len(frequency), None]
    if axis.kind == "knots" and count > MIN_SLOPED:
        # Cosines are level at both ends. Without these two, a smooth curve would need many of them to slope there.
        table = np.column_stack([END_SLOPES * position**2, END_SLOPES * (1 - position) ** 2, table])
        shares = np.column_stack([*[DECAYS.max() == DECAYS] * 2, shares])
    return _basis(_centred(table, marginal), shares)


def _trends(marginal: Marginal, direction: int, straight: bool) -> Basis:
    """The number itself; or that with its wide gaps shortened, and its rank. Each is standardised."""
    axis, mass = marginal.axis, marginal.mass[:-1]
    trends = [
        np.arange(len(mass), dtype=float) if axis.kind == "steps" else axis.points / (abs(axis.points).max() or 1.0)
    ]
    if not straight and axis.kind == "knots" and len(mass) > 2:
        trends += [distances(axis.points, mass), ranks(mass)]
    kept: list[np.ndarray] = []
    for trend in _centred(np.column_stack(trends), marginal).T:
        spread = np.sqrt(marginal.mass @ trend**2)
        # One that nearly repeats another would only slow the choice between them.
        if (
            np.count_nonzero(mass) > 1
            and spread
            and all(marginal.mass @ (trend * each) < 0.99 * spread for each in kept)
        ):
            kept.append(trend / spread)
    table = (direction or 1) * np.array(kept).reshape(-1, axis.size).T
    return _basis(table, np.eye(len(kept)), bool(direction))


def _ramps(marginal: Marginal, direction: int) -> np.ndarray:
    """Each goes from zero to one over its own stretch of the places, in the given direction."""
    count, spikes = marginal.axis.size - 1, marginal.spikes
    ends = np.concatenate([np.linspace(0, count - 1, MAX_RAMPS + 1).round(), spikes - 1, spikes, spikes + 1])
    ends = np.unique(ends.clip(0, count - 1))
    table = ((np.arange(count)[:, None] - ends[:-1]) / np.diff(ends)).clip(0, 1)
    return table if direction > 0 else 1 - table


def line(marginal: Marginal, direction: int) -> Basis:
    return joined(_trends(marginal, direction, straight=True), _gap(marginal))


def curve(marginal: Marginal, direction: int, cosines: int) -> Basis:
    if marginal.axis.size <= 3:
        return line(marginal, direction)
    trends = _trends(marginal, direction, straight=False)
    if direction:
        return joined(trends, _gap(marginal), _basis(_centred(_ramps(marginal, direction), marginal), bounded=True))
    return joined(trends, _gap(marginal), _spikes(marginal), _cosines(marginal, cosines))


def side(marginal: Marginal) -> Basis:
    """One side of a grid. Its features have a mean of zero, so that a surface leaves the main effects to others."""
    if marginal.axis.kind == "levels":
        return _basis(_centred(np.eye(marginal.axis.size - 1), marginal))
    special = np.hstack([_gap(marginal).table, _spikes(marginal).table])
    return joined(_cosines(marginal, marginal.axis.size), _basis(special))


def monotone_surface(sides: tuple[Marginal, Marginal], directions: tuple[int, int]) -> Basis:
    """Ramps along a monotone side, for each cell of the other. Any sum of them with no negative part is monotone."""

    def ramps(marginal: Marginal, direction: int, flipped: bool) -> np.ndarray:
        """Centred ones leave the other side's main effect alone, but their products could be monotone in neither."""
        table = abs(flipped - _ramps(marginal, direction))
        return np.pad(table, ((0, 1), (0, 0))) if all(directions) else _centred(table, marginal)

    def products(flipped: bool) -> np.ndarray:
        tables = [
            ramps(each, direction, flipped) if direction else np.eye(each.axis.size)
            for each, direction in zip(sides, directions, strict=True)
        ]
        return np.kron(*tables)

    both = [_basis(-products(True), bounded=True)] if all(directions) else []
    return joined(_basis(products(False), bounded=True), *both)
