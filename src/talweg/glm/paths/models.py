"""Quadratic models of the loss on a growing set of columns, each of which serves many steps and many alphas.

The intercept is eliminated: the columns are measured from their means under the rows' curvature.
"""

from functools import partial

import numpy as np

from talweg.blocks.matrix import Matrix, read_only, take_rows
from talweg.blocks.rows import summed
from talweg.blocks.threads import in_parallel
from talweg.glm.paths.columns import TILE_ROWS, Columns
from talweg.glm.quadratic.cholesky import unit_cholesky
from talweg.kernels.paths.descent import CentredHessian, Terms, block_sweeps, diagonal_blocks
from talweg.kernels.paths.factor import active_set_minimum
from talweg.kernels.paths.progress import penalty_value

#: A matrix product does this many multiplications in the time that a loop over stored numbers does one.
BLAS_GAIN = 8
#: A stored number of a sparse column costs as much as this many of a dense one.
SPARSE_COST = 3
#: New columns are crossed with the others so many at a time, which bounds their dense copies.
CROSSED = 16
#: From so many new dense columns, a matrix product repays a copy of the others.
MIN_PRODUCT = 6
#: Anderson extrapolation combines so many sweeps, as in Bertrand and Massias (2021).
SWEEPS = 5
#: Past so many sweeps, a new gradient is worth more than a better minimum of the old model.
MAX_SWEEPS = 300
#: Centring by subtraction leaves rounding, so a column with less than this share of its curvature left has none.
CONSTANT = 1e-13


def pass_cost(columns: Columns, slots: np.ndarray) -> float:
    """Of one product with these columns."""
    return float(SPARSE_COST * columns.lengths[slots].sum() if columns.sparse else len(slots) * columns.rows)


def matrix_cost(columns: Columns, slots: np.ndarray) -> float:
    """Of forming and factoring the Hessian of these columns."""
    size = len(slots)
    forming = size * (pass_cost(columns, slots) + SPARSE_COST * BLAS_GAIN * columns.sparse * columns.rows)
    return forming / 2 / BLAS_GAIN + factor_cost(size)


def factor_cost(size: int) -> float:
    return size**3 / 4 / BLAS_GAIN


class ColumnModel:
    """The Hessian as its columns and the rows' curvature ω. Block coordinate descent minimises the model."""

    def __init__(self, columns: Columns, omega: np.ndarray, intercept: bool) -> None:
        self.columns, self.omega, self.intercept = columns, omega, intercept
        self.total = float(omega.sum())
        self.slots, self.means = np.empty(0, np.intp), np.empty(0)
        self.eigenvalues, self.eigenvectors = np.empty(0), np.empty(0)
        #: The work of the latest `minimum`, and its sweeps.
        self.work, self.sweeps = 0.0, 0
        self._packed: Matrix | None = None

    def extend(self, slots: np.ndarray, terms: Terms) -> None:
        """Add whole groups of columns, which have these terms."""
        means = np.zeros(len(slots))
        if self.intercept:
            means = self.columns.products(slots, self.omega[None])[:, 0] / self.total
        self.slots, self.means = np.concatenate([self.slots, slots]), np.concatenate([self.means, means])
        self._packed = None
        self._add(len(self.slots) - len(slots), terms)

    def minimum(self, terms: Terms, alpha: float, x: np.ndarray, gradient: np.ndarray, share: float) -> np.ndarray:
        """Of the model at x plus the penalty. It may stop once its steps are down to this share of the first."""
        curvature = self._curvature()
        width = len(curvature.omega) + 1 if len(curvature.omega) else curvature.matrix.shape[1]
        iterates, states, gains = np.empty((SWEEPS + 1, len(x))), np.empty((SWEEPS + 1, width)), np.empty(SWEEPS)
        iterates[0], states[0] = x, 0.0
        fixed = curvature, terms, alpha, gradient, self.eigenvalues, self.eigenvectors
        scratch = np.empty(3 * len(x))
        sweeps = done = block_sweeps(*fixed, iterates[:2], states[:2], gains, 0.0, scratch)
        enough = share**2 * gains[0]
        while sweeps < MAX_SWEEPS and gains[done - 1] > enough:
            extrapolated = self._extrapolated(terms, alpha, x, gradient, iterates, states) if done == SWEEPS else None
            iterates[0], states[0] = extrapolated or (iterates[done], states[done])
            done = block_sweeps(*fixed, iterates, states, gains, enough, scratch)
            sweeps += done
        self.work, self.sweeps = sweeps * self._sweep_cost(), sweeps
        return iterates[done]

    def _curvature(self) -> CentredHessian:
        if not self.columns.sparse:
            return CentredHessian(self.columns.matrix, self.slots, self.omega, self.total, self.means)
        # Short columns that lie far apart miss the cache at every start. Side by side they sweep over twice as fast.
        if self._packed is None:
            self._packed = take_rows(self.columns.matrix, self.slots)
        return CentredHessian(self._packed, np.arange(len(self.slots)), self.omega, self.total, self.means)

    def _sweep_cost(self) -> float:
        return 2 * pass_cost(self.columns, self.slots)

    def _add(self, first: int, terms: Terms) -> None:
        curvature = CentredHessian(self.columns.matrix, self.slots[first:], self.omega, self.total, self.means[first:])
        widths = np.diff(terms.edges)
        blocks = np.empty(widths @ widths)
        diagonal_blocks(curvature, terms.edges, blocks, np.zeros(len(self.omega)))
        starts = np.cumsum(widths**2) - widths**2
        eigenvalues = np.empty(len(terms.weights))
        for width in np.unique(widths).tolist():
            members = terms.edges[:-1][widths == width, None] + np.arange(width)
            entries = starts[widths == width, None] + np.arange(width * width)
            if width == 1:
                own = blocks[entries]
                eigenvalues[members] = np.where(own > CONSTANT * self.total * curvature.means[members] ** 2, own, 0.0)
                continue
            weights = terms.weights[members]
            values, vectors = np.linalg.eigh(
                blocks[entries].reshape(-1, width, width) / weights[:, None] / weights[..., None]
            )
            eigenvalues[members] = np.maximum(values, CONSTANT * np.abs(values[:, -1:]))
            blocks[entries] = vectors.transpose(0, 2, 1).reshape(entries.shape)
        self.eigenvalues = np.concatenate([self.eigenvalues, eigenvalues])
        self.eigenvectors = np.concatenate([self.eigenvectors, blocks[np.repeat(widths > 1, widths**2)]])

    def _extrapolated(
        self, terms: Terms, alpha: float, x: np.ndarray, gradient: np.ndarray, iterates: np.ndarray, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The mixture of the last sweeps whose steps cancel best, with its state, if it is better than the last."""

        def value(there: np.ndarray, state: np.ndarray) -> float:
            return gradient @ (there - x) + self._squared(there - x, state) / 2 + alpha * penalty_value(terms, there)

        steps = iterates[1:] - iterates[:-1]
        products = steps @ steps.T
        try:
            mixture = np.linalg.solve(products + CONSTANT * np.diag(products.diagonal()), np.ones(SWEEPS))
        except np.linalg.LinAlgError:
            return None
        mixture /= mixture.sum()
        there, state = iterates[-1] + mixture @ (iterates[1:] - iterates[-1]), mixture @ states[1:]
        inside = ((terms.low <= there) & (there <= terms.high)).all()
        return (there, state) if inside and value(there, state) < value(iterates[-1], states[-1]) else None

    def _squared(self, change: np.ndarray, state: np.ndarray) -> float:
        """change × Hessian × change"""
        slopes = state[:-1]
        return float(slopes @ (slopes / (self.omega + 1e-300)) - state[-1] ** 2 / self.total)


class MatrixModel(ColumnModel):
    """The Hessian as a matrix, in the corner of a larger array. A sweep then costs nothing for each row."""

    def __init__(self, columns: Columns, omega: np.ndarray, intercept: bool) -> None:
        super().__init__(columns, omega, intercept)
        self.matrix = np.zeros((0, 0))

    def _curvature(self) -> CentredHessian:
        return CentredHessian(read_only(self.matrix), self.slots, np.empty(0), self.total, self.means)

    def _sweep_cost(self) -> float:
        return float(len(self.slots) ** 2)

    def _squared(self, change: np.ndarray, state: np.ndarray) -> float:
        return float(change @ state[: len(change)])

    def _add(self, first: int, terms: Terms) -> None:
        self._cross(first)
        super()._add(first, terms)

    def _cross(self, first: int) -> None:
        """Fill in the rows and columns of the matrix from `first` on."""
        columns, size = self.columns, len(self.slots)
        if size > len(self.matrix):
            # Room to grow by a third. An odd length keeps a column's entries from sharing one set of the cache.
            self.matrix = _enlarged(self.matrix, first, (size + size // 3 + 16) | 1)
        if not columns.sparse and (first == 0 or size - first >= MIN_PRODUCT):
            tops = np.arange(0, columns.rows, TILE_ROWS)
            parts = np.array_split(tops, min(columns.threads, len(tops)))
            cross = summed(in_parallel(partial(self._dense_part, first), parts, len(parts)))
            self.matrix[:first, first:size], self.matrix[first:size, :size] = cross[:, :first].T, cross
            return
        for start in range(first, size, CROSSED):
            stop = min(start + CROSSED, size)
            weighted = columns.dense(self.slots[start:stop])
            weighted -= self.means[start:stop, None]
            weighted *= self.omega
            cross = columns.products(self.slots[:stop], weighted) - self.means[:stop, None] * weighted.sum(axis=1)
            self.matrix[:stop, start:stop], self.matrix[start:stop, :stop] = cross, cross.T

    def _dense_part(self, first: int, tops: np.ndarray) -> np.ndarray:
        def product(top: int) -> np.ndarray:
            tile = self.columns.matrix[self.slots, top : top + TILE_ROWS]  # type: ignore[call-overload]
            tile -= self.means[:, None]
            tile *= np.sqrt(self.omega[top : top + TILE_ROWS])
            return tile[first:] @ tile.T

        return summed(map(product, tops.tolist()))


class FactoredModel(MatrixModel):
    """Without groups, an updated Cholesky factor gives the exact minimum however ill-conditioned the matrix is.

    The factor holds the quadratic penalty of the alpha at which it was made, which then counts as part of the model.
    """

    def __init__(self, columns: Columns, omega: np.ndarray, intercept: bool) -> None:
        super().__init__(columns, omega, intercept)
        self.upper, self.order = np.zeros((0, 0)), np.zeros(0, np.intp)
        #: The number of variables in the factor, and its alpha, which is zero until it is made.
        self.count, self.alpha = 0, 0.0

    def minimum(self, terms: Terms, alpha: float, x: np.ndarray, gradient: np.ndarray, share: float) -> np.ndarray:
        if not self.alpha:
            self.factor(terms, alpha, x)
        there, slope = x.copy(), gradient + alpha * terms.l2 * x
        penalty = self.alpha * terms.l2, alpha * terms.weights, terms.low, terms.high
        factor = self.upper, self.order, self.count
        self.count = active_set_minimum(self.matrix, *penalty, there, slope, *factor, np.zeros(4 * len(x)))
        self.work = 2.0 * self.count * len(x)
        return there

    def factor(self, terms: Terms, alpha: float, x: np.ndarray) -> None:
        """Begin the factor again, on the variables that are free at x."""
        diagonal = self.matrix.diagonal()[: len(x)] + alpha * terms.l2
        free = np.flatnonzero((x != 0) & (terms.low < x) & (x < terms.high) & (diagonal > 0))
        self.count, self.alpha, self.order[: len(free)] = len(free), alpha, free
        if len(free):
            size = np.sqrt(diagonal[free])
            lower = unit_cholesky(self.matrix.take(free, axis=0).take(free, axis=1) / size / size[:, None])
            self.upper[: len(free), : len(free)] = lower.T * size

    def _add(self, first: int, terms: Terms) -> None:
        self._cross(first)
        new = np.arange(first, len(self.slots))
        constant = new[self.matrix[new, new] <= CONSTANT**2 * self.total * self.means[new] ** 2]
        self.matrix[constant], self.matrix[:, constant] = 0.0, 0.0
        if len(self.upper) < len(self.matrix):
            self.upper = _enlarged(self.upper, self.count, len(self.matrix))
            self.order = np.append(self.order, np.zeros(len(self.matrix) - len(self.order), np.intp))


def _enlarged(matrix: np.ndarray, used: int, size: int) -> np.ndarray:
    """Only the corner in use is copied, since pages that are never written cost nothing."""
    larger = np.zeros((size, size))
    larger[:used, :used] = matrix[:used, :used]
    return larger
