"""The search for pairs: what a surface could explain of the slopes that a model leaves, from histograms on a grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.additive import bases
from talweg.glm.additive.axes import Marginal, coarsened
from talweg.glm.additive.design import Grid, Smooth
from talweg.glm.additive.posterior import free_share, row_curvature
from talweg.glm.additive.smoothing import Smoother
from talweg.glm.additive.variances import Likelihood
from talweg.kernels.coded_gram import histogram

#: The cells along each side of the grid on which all pairs are ranked, and of those that the best are then tried on.
FIRST_GRID, GRIDS = 32, (8, 16, 32, 64)
#: A grid twice as fine costs about four times as much, so it must explain this much more.
FINER = 1.05
#: A monotone surface has a coefficient for each cell, so its grid is coarse.
MONOTONE_GRID = 8
#: A feature is left out if the data would decide less than this share of it. A surface keeps at least so many.
LEAST_SIGNAL, MIN_FEATURES = 0.05, 16
#: Updates of a candidate's variances, which start at one degree of freedom each.
STEPS = 12


class Edge(NamedTuple):
    """One side of a grid."""

    marginal: Marginal
    cells: np.ndarray
    basis: bases.Basis


class Candidate(NamedTuple):
    pair: tuple[int, int]
    grid: int
    evidence: float
    sizes: np.ndarray
    #: For each product of the sides' features, the ratio of its prior's variance to its estimate's.
    signal: np.ndarray


class PairSearch:
    def __init__(self, marginals: Sequence[Marginal | None], directions: Sequence[int]) -> None:
        self.marginals, self.directions = marginals, directions
        self._edges: dict[tuple[int, int], Edge] = {}

    def edge(self, predictor: int, grid: int) -> Edge:
        if (predictor, grid) not in self._edges:
            marginal = self.marginals[predictor]
            assert marginal
            coarse, cells = coarsened(marginal, grid)
            self._edges[predictor, grid] = Edge(coarse, cells, bases.side(coarse))
        return self._edges[predictor, grid]

    def ranked(self, smoother: Smoother, pairs: Sequence[tuple[int, int]]) -> list[Candidate]:
        """The most promising first."""
        return sorted(self._tried(smoother, [(pair, FIRST_GRID) for pair in pairs]), key=lambda each: -each.evidence)

    def refined(self, smoother: Smoother, pairs: Sequence[tuple[int, int]]) -> list[Candidate]:
        """Each on the grid that suits it."""
        trials = {
            (pair, *(self.edge(j, grid).marginal.axis.size for j in pair)): grid
            for pair in pairs
            for grid in GRIDS[::-1]
        }
        tried = self._tried(smoother, [(key[0], grid) for key, grid in trials.items()])
        return [
            max((each for each in tried if each.pair == pair), key=lambda c: c.evidence / FINER ** np.log2(c.grid))
            for pair in pairs
        ]

    def surface(self, candidate: Candidate, most: int, found: bool) -> Smooth:
        """The term, with at most so many features."""
        pair, sizes = candidate.pair, None
        directions = self.directions[pair[0]], self.directions[pair[1]]
        first, second = (self.edge(j, MONOTONE_GRID if any(directions) else candidate.grid) for j in pair)
        if any(directions):
            basis = bases.monotone_surface((first.marginal, second.marginal), directions)
        else:
            count = min(most, max(MIN_FEATURES, int(np.count_nonzero(candidate.signal > LEAST_SIGNAL))))
            chosen = np.sort(np.argsort(-candidate.signal, kind="stable")[:count])
            basis = bases.product(first.basis, second.basis, chosen)
            used = basis.components.any(axis=1)
            basis, sizes = basis._replace(components=basis.components[used]), candidate.sizes[used]
        axes, grid = (first.marginal.axis, second.marginal.axis), Grid(*pair, first.cells, second.cells)
        return Smooth(pair, axes, basis, np.arange(basis.table.shape[1]), sizes, grid, found)

    def _tried(self, smoother: Smoother, trials: list[tuple[tuple[int, int], int]]) -> list[Candidate]:
        if not trials:
            return []
        keys = [((a, grid), (b, grid)) for (a, b), grid in trials]
        cells = {key: self.edge(*key).cells for both in keys for key in both}
        candidates = []
        for (pair, grid), sums in zip(trials, smoother.placed.rows.total(_histograms, cells, keys), strict=True):
            first, second = (self.edge(j, grid).basis for j in pair)
            slopes, curvature = sums / smoother.noise
            scores = (first.table.T @ slopes @ second.table).reshape(len(slopes), -1)
            precision = (first.table.T**2 @ curvature @ second.table**2).reshape(len(slopes), -1)
            likelihood = Likelihood(scores**2 / free_share(len(slopes)), precision)
            components, mean = np.kron(first.components, second.components), precision.mean(axis=0)
            reach = components @ mean
            sizes = likelihood.improved(components, 1 / np.where(reach > 0, reach, 1.0), STEPS)
            variances = sizes @ components
            evidence = free_share(len(slopes)) * likelihood.evidence(variances)
            candidates.append(Candidate(pair, grid, evidence, sizes, variances * mean))
        return candidates


def _histograms(
    block: Block, cells: dict[tuple[int, int], np.ndarray], keys: list[tuple[tuple[int, int], ...]]
) -> tuple[np.ndarray, ...]:
    """For each grid, the weighted slopes and curvatures in each cell, by score."""
    weight = block.weight[:, None]
    columns = np.hstack([np.where(weight > 0, weight * block.workspace.slopes, 0.0), row_curvature(block)]).T.copy()
    codes = {key: each.take(block.workspace.places[key[0]]) for key, each in cells.items()}
    found = []
    for first, second in keys:
        shape = int(cells[first][-1]) + 1, int(cells[second][-1]) + 1
        sums = [histogram(codes[first], codes[second], each, *shape) for each in columns]
        found.append(np.reshape(sums, (2, -1, *shape)))
    return tuple(found)
