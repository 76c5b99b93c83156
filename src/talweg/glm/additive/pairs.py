"""The search for pairs: what a surface could explain of the slopes that a model leaves, from histograms on a grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from talweg.blocks.rows import Block
from talweg.glm.additive import bases
from talweg.glm.additive.axes import Marginal, coarsened
from talweg.glm.additive.design import PairGrid, Smooth
from talweg.glm.additive.posterior import free_share, row_curvature
from talweg.glm.additive.smoothing import Smoother
from talweg.glm.additive.variances import Likelihood
from talweg.kernels.coded_gram import histogram

#: The cells along each side of the grid on which all pairs are ranked, and of those that the best are then tried on.
FIRST_GRID, GRIDS = 32, (8, 16, 32, 64)
#: A finer grid takes longer, so it needs this much more evidence for each factor of e in its cells.
CELL_COST = 1.0
#: A monotone surface has a coefficient for each cell, so its grid is coarse: a side that is monotone alone, and others.
MONOTONE_GRIDS = (20, 8)
#: A feature is left out if the data would decide less than about this share of it.
LEAST_SIGNAL = 0.2
#: A surface has from so many features to so many, made from at most so many products.
MIN_FEATURES, MAX_FEATURES, MAX_PRODUCTS = 12, 500, 1000
#: A surface is given this multiple of its share of the features, since others may not need all of theirs.
SLACK = 1.5
#: Where two columns go together, it takes about so many products to make one well measured feature.
PRODUCTS_PER_FEATURE = 3
#: A feature that is measured this much worse than the best is rounding.
RESOLVED = 1e-12
#: The components of a surface are these powers of its features' signal, so the whole model can still make it rougher.
SIGNAL_POWERS = np.array([0.5, 0.0, -0.5])
#: A candidate's components start at so many degrees of freedom, and are updated so often.
FIRST_FREEDOM, STEPS = 10.0, 12


class GridSide(NamedTuple):
    """One side of a grid."""

    marginal: Marginal
    cells: np.ndarray
    basis: bases.Basis


class Candidate(NamedTuple):
    """A pair on one grid, judged as if the products of its sides' features were independent."""

    pair: tuple[int, int]
    grid: int
    evidence: float
    #: For each product, its prior's variance, and the ratio of that to its estimate's.
    variances: np.ndarray
    signal: np.ndarray
    #: The slopes and the curvatures in each cell, by score, on the scale of a log likelihood.
    sums: np.ndarray


class PairTerm(NamedTuple):
    """A pair's term, with its best features first, and the evidence for it while all other terms stay as they are."""

    term: Smooth
    evidence: float


class PairSearch:
    def __init__(self, marginals: Sequence[Marginal | None], directions: Sequence[int]) -> None:
        self.marginals, self.directions = marginals, directions
        self._sides: dict[tuple[int, int], GridSide] = {}

    def side(self, covariate: int, grid: int) -> GridSide:
        if (covariate, grid) not in self._sides:
            marginal = self.marginals[covariate]
            assert marginal
            coarse, cells = coarsened(marginal, grid)
            self._sides[covariate, grid] = GridSide(coarse, cells, bases.side(coarse))
        return self._sides[covariate, grid]

    def ranked(self, smoother: Smoother, pairs: Sequence[tuple[int, int]]) -> list[Candidate]:
        """The most promising first."""
        return sorted(self._tried(smoother, [(pair, FIRST_GRID) for pair in pairs]), key=lambda each: -each.evidence)

    def surfaces(
        self, smoother: Smoother, pairs: Sequence[tuple[int, int]], room: float, found: bool
    ) -> list[PairTerm]:
        """Each on the grid that suits it, and with enough features to take its part of so many."""
        trials = {
            (pair, tuple(self.side(j, grid).marginal.axis.size for j in pair)): grid
            for pair in pairs
            for grid in GRIDS[::-1]
        }
        tried = self._tried(smoother, [(key[0], grid) for key, grid in trials.items()])

        def worth(candidate: Candidate) -> float:
            return candidate.evidence - CELL_COST * np.log(candidate.sums[0, 0].size)

        best = [max((each for each in tried if each.pair == pair), key=worth) for pair in pairs]
        shares = feature_shares([each.evidence for each in best])
        widths = (SLACK * room * shares).clip(MIN_FEATURES, MAX_FEATURES).astype(int)
        return [self._surface(each, width, found) for each, width in zip(best, widths.tolist(), strict=True)]

    def _surface(self, candidate: Candidate, most: int, found: bool) -> PairTerm:
        pair = candidate.pair
        directions = self.directions[pair[0]], self.directions[pair[1]]
        grids = [
            MONOTONE_GRIDS[all(directions) or not each] if any(directions) else candidate.grid for each in directions
        ]
        first, second = map(self.side, pair, grids)
        if any(directions):
            basis = bases.monotone_surface((first.marginal, second.marginal), directions)
            sizes, evidence = None, candidate.evidence
        else:
            basis, sizes, evidence = _principal(first.basis.table, second.basis.table, candidate, most)
        axes, grid = (first.marginal.axis, second.marginal.axis), PairGrid(*pair, first.cells, second.cells)
        return PairTerm(Smooth(pair, axes, basis, np.arange(basis.table.shape[1]), sizes, grid, found), evidence)

    def _tried(self, smoother: Smoother, trials: list[tuple[tuple[int, int], int]]) -> list[Candidate]:
        if not trials:
            return []
        keys = [((a, grid), (b, grid)) for (a, b), grid in trials]
        cells = {key: self.side(*key).cells for both in keys for key in both}
        histograms = smoother.placed.rows.total(_histograms, cells, keys, smoother.noise, smoother.total_count)
        candidates = []
        for (pair, grid), sums in zip(trials, histograms, strict=True):
            first, second = (self.side(j, grid).basis for j in pair)
            slopes, curvature = sums
            scores = (first.table.T @ slopes @ second.table).reshape(len(slopes), -1)
            precision = (first.table.T**2 @ curvature @ second.table**2).reshape(len(slopes), -1)
            components = np.einsum("ai,bj->abij", first.components, second.components).reshape(-1, scores.shape[1])
            sizes, evidence = best_sizes(scores, precision, components)
            variances = sizes @ components
            candidates.append(Candidate(pair, grid, evidence, variances, variances * precision.mean(axis=0), sums))
        return candidates


def feature_shares(evidence: Sequence[float]) -> np.ndarray:
    """How pairs with this evidence divide the features among them. The stronger get more."""
    roots = np.sqrt(np.maximum(evidence, 1.0))
    return roots / roots.sum()


def best_sizes(scores: np.ndarray, precision: np.ndarray, components: np.ndarray) -> tuple[np.ndarray, float]:
    """The sizes of the components, and the evidence for them."""
    share, information = free_share(len(scores)), components @ precision.mean(axis=0)
    likelihood = Likelihood(scores**2 / share, precision)
    sizes = likelihood.improved(components, FIRST_FREEDOM / np.where(information > 0, information, np.inf), STEPS)
    return sizes, share * likelihood.evidence(sizes @ components)


def _principal(
    first: np.ndarray, second: np.ndarray, candidate: Candidate, most: int
) -> tuple[bases.Basis, np.ndarray, float]:
    """The surfaces that are independent under both the prior and the data, the best measured first.

    Where the two columns go together, most of the grid is empty, and few of these serve for many products.
    """
    count = min(
        PRODUCTS_PER_FEATURE * most,
        MAX_PRODUCTS,
        max(MIN_FEATURES, int(np.count_nonzero(candidate.signal > LEAST_SIGNAL / 2))),
    )
    chosen = np.argsort(-candidate.signal, kind="stable")[:count]
    (i, j), deviations = np.divmod(chosen, second.shape[1]), np.sqrt(candidate.variances[chosen])
    slopes, curvature = candidate.sums
    within = np.einsum("ab,bj->abj", curvature.mean(axis=0), second).transpose(0, 2, 1) @ second  # by the first's cell
    matrix = np.empty((len(chosen), len(chosen)))
    for own in np.unique(j):
        matrix[j == own] = first[:, i[j == own]].T @ (first[:, i] * within[:, own, j])
    signal, vectors = _leading_eigenvectors(deviations[:, None] * matrix * deviations, most)
    products = np.zeros((first.shape[1], second.shape[1], len(signal)))
    products[i, j] = deviations[:, None] * vectors
    table = np.tensordot(first, second @ products, 1).reshape(-1, len(signal))
    components = (signal / signal[0]) ** SIGNAL_POWERS[:, None]
    precision = curvature.reshape(len(slopes), -1) @ table**2
    sizes, evidence = best_sizes(slopes.reshape(len(slopes), -1) @ table, precision, components)
    return bases.Basis(table, components, np.zeros(len(signal), bool)), sizes, evidence


def _leading_eigenvectors(matrix: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that are worth a feature, falling, and their vectors.

    They are those of a pivoted Cholesky factor that is cut short, which takes a fraction of the time of the whole.
    """
    diagonal = matrix.diagonal()
    if not diagonal.max() > 0:
        return np.ones(1), np.eye(len(matrix), 1)
    enough = np.sort(diagonal)[-min(MIN_FEATURES, len(diagonal))] / 2
    tolerance = max(min(LEAST_SIGNAL / 4, enough), RESOLVED * diagonal.max())
    lower, order, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=1)
    factor = np.empty((len(matrix), min(rank, most)))
    factor[order - 1] = np.tril(lower[:, : factor.shape[1]])
    values, vectors = np.linalg.eigh(factor.T @ factor)
    count = max(MIN_FEATURES, int(np.count_nonzero(values > LEAST_SIGNAL)))
    kept = np.flatnonzero(values >= RESOLVED * values[-1])[::-1][:count]
    return values[kept], factor @ (vectors[:, kept] / np.sqrt(values[kept]))


def slopes_and_curvatures(block: Block, noise: float, total_count: float | None) -> np.ndarray:
    """Each score's weighted slopes, and then each one's curvatures, on the scale of a log likelihood.

    Half of a row's curvature is taken from its squared slope, which has the same mean, so that no one row is evidence.
    """
    weight = block.weight[:, None]
    slopes = np.where(weight > 0, block.workspace.slopes, 0.0) / noise
    squares = (weight / total_count if total_count else weight**2) * slopes**2 / free_share(slopes.shape[1])
    return np.hstack([weight * slopes, (row_curvature(block) / noise + squares) / 2]).T.copy()


def _histograms(
    block: Block,
    cells: dict[tuple[int, int], np.ndarray],
    keys: list[tuple[tuple[int, int], ...]],
    noise: float,
    total_count: float | None,
) -> tuple[np.ndarray, ...]:
    """For each grid, the slopes and the curvatures in each cell, by score."""
    columns = slopes_and_curvatures(block, noise, total_count)
    codes = {key: each.take(block.workspace.places[key[0]]) for key, each in cells.items()}
    found = []
    for first, second in keys:
        shape = int(cells[first][-1]) + 1, int(cells[second][-1]) + 1
        sums = [histogram(codes[first], codes[second], each, *shape) for each in columns]
        found.append(np.reshape(sums, (2, -1, *shape)))
    return tuple(found)
