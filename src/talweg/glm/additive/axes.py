"""Axes, which give each value of a column a place. The last place is for a gap or an unknown category."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from talweg.blocks.coded import code_type

#: A value is a spike if it has this share of the rows, and this many times the rows of either neighbour.
SPIKE_SHARE, SPIKE_RATIO = 0.02, 5
#: With fewer distinct values than this, each has an effect of its own anyway. At most so many values are spikes.
FEW_VALUES, MAX_SPIKES = 8, 5
#: A distance between neighbouring values counts for at most this share of the span of the middle 98%.
MAX_GAP = 0.1
#: The cells of a grid are spaced by weight to this extent, and otherwise evenly over the knots, which serves the tails.
BY_WEIGHT = 0.75
#: Whole numbers often lie just halfway between two knots, where rounding in other units must not decide their side.
MIDWAY = 0.5 + 2**-20


@dataclass(frozen=True, eq=False)
class LookupAxis:
    """How a column's values are looked up.

    Attributes
    ----------
    kind : {"knots", "steps", "levels"}
        Effects are interpolated between knots and level beyond them. Steps are level between their edges.
    points : array
        The rising knots; or the highest value of each step but the last; or the place of each category's code.
    size : int
        The number of places, with the last.
    """

    kind: Literal["knots", "steps", "levels"]
    points: np.ndarray
    size: int

    @property
    def edges(self) -> np.ndarray:
        """The highest value of each place but the top one. A fit takes a number to be at its nearest knot."""
        if self.kind == "steps":
            return self.points
        below, above = self.points[:-1], self.points[1:]
        return np.minimum(below * (1 - MIDWAY) + above * MIDWAY, np.nextafter(above, below))

    def places(self, values: np.ndarray) -> np.ndarray:
        """Of numbers, or of codes. A code that is negative or past the last is unknown."""
        if self.kind == "levels":
            known = (values >= 0) & (values < len(self.points))
            places = np.where(known, self.points.take(values, mode="clip"), self.size - 1)
        else:
            places = np.searchsorted(self.edges, values)
            places[np.isnan(values)] = self.size - 1
        return places.astype(code_type(self.size))


class Marginal(NamedTuple):
    """An axis, and what the rows show along it."""

    axis: LookupAxis
    #: The share of the weight at each place.
    mass: np.ndarray
    #: The places of spikes.
    spikes: np.ndarray = np.empty(0, np.intp)


def steps(edges: np.ndarray) -> LookupAxis:
    return LookupAxis("steps", np.asarray(edges, float), len(edges) + 2)


def levels(count: int) -> LookupAxis:
    return LookupAxis("levels", np.arange(count), count + 1)


def knots(sample: np.ndarray, weights: np.ndarray | None, most: int) -> tuple[LookupAxis, np.ndarray]:
    """At every value if they are few, and otherwise half by rank and half by distance. Also the places of spikes.

    A spike is a knot, and so are its neighbours, so that its effect is its own.
    """
    known = np.isfinite(sample)
    values, places = np.unique(sample[known], return_inverse=True)
    counts = np.bincount(places, None if weights is None else weights[known])
    if not len(values):
        values, counts = np.zeros(1), np.ones(1, int)
    padded = np.pad(counts, 1)
    stands_out = counts >= np.maximum(SPIKE_SHARE * counts.sum(), SPIKE_RATIO * np.maximum(padded[:-2], padded[2:]))
    spikes = np.flatnonzero(stands_out & (len(values) >= FEW_VALUES))
    spikes = np.sort(spikes[np.argsort(-counts[spikes], kind="stable")[:MAX_SPIKES]])
    chosen = np.arange(len(values))
    if len(values) > most:
        counts[spikes] = counts.min()
        position = ranks(counts) + distances(values, counts)
        even = np.searchsorted(position, np.linspace(position[0], position[-1], most - 3 * len(spikes)))
        chosen = np.unique(np.concatenate([even, spikes - 1, spikes, spikes + 1]).clip(0, len(values) - 1))
    return LookupAxis("knots", values[chosen], len(chosen) + 1), np.searchsorted(chosen, spikes)


def ranks(mass: np.ndarray) -> np.ndarray:
    """The share of the mass below the middle of each place."""
    return (mass.cumsum() - mass / 2) / (mass.sum() or 1.0)


def distances(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Each value's share of the way from first to last. Wide gaps are shortened, so that wild values do no harm."""
    low, high = values[np.searchsorted(ranks(mass), [0.01, 0.99]).clip(1, len(values)) - 1]
    way = np.append(0.0, np.minimum(np.diff(values), MAX_GAP * (high - low) or np.inf).cumsum())
    return way / (way[-1] or 1.0)


def coarsened(marginal: Marginal, most: int) -> tuple[Marginal, np.ndarray]:
    """About so many cells for one side of a grid, and the cell of each old place. Rare categories share one."""
    axis, mass = marginal.axis, marginal.mass[:-1]
    if axis.kind == "levels":
        commonest = np.argsort(-mass, kind="stable")[: most if len(mass) <= most else most - 1]
        cell = np.full(len(mass), len(commonest))
        cell[commonest] = np.arange(len(commonest))
        coarse = LookupAxis("levels", cell, int(cell.max()) + 2)
    else:
        begins = np.ones(len(mass) + 1, bool)
        if len(mass) > most:
            rest = mass.copy()
            rest[marginal.spikes] = 0.0
            position = BY_WEIGHT * ranks(rest) + (1 - BY_WEIGHT) * ranks(np.ones(len(mass)))
            begins[1:-1] = np.diff(np.floor(most * position)) > 0
            begins[marginal.spikes] = begins[marginal.spikes + 1] = True
        cell, coarse = begins[:-1].cumsum() - 1, steps(axis.edges[begins[1:-1]])
    cell = np.append(cell, coarse.size - 1).astype(np.uint32)
    return Marginal(coarse, np.bincount(cell, marginal.mass, coarse.size), cell[marginal.spikes].astype(np.intp)), cell
