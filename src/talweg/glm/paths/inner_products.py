"""Least squares on many more rows than columns, from one matrix of inner products. X is read only once.

A computed inner product of two columns is within `error` × the product of their norms, and so is anything that is
worked out from the matrix. That error does not fall with the residual, as it does on the rows. So a fit that is nearly
exact gets a gap that is true but too wide, and is then proved on the rows instead.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from talweg.blocks.threads import in_parallel
from talweg.glm.certificate.duality import BALANCED
from talweg.glm.paths.certificate import Gradients, Measured, inverse_root, longest
from talweg.glm.paths.columns import UNDERFLOW, Columns, Targets
from talweg.glm.paths.entering import Entering
from talweg.glm.paths.newton import TrialFit
from talweg.glm.quadratic.cholesky import unit_cholesky
from talweg.glm.rounding import Rounding, sum_error

#: Rows are multiplied in runs of about so many numbers, which stay in the cache, and within these counts.
RUN, MIN_ROWS, MAX_ROWS = 1 << 17, 512, 4096
#: Columns are measured from their median in so many rows. That is exact for a constant column, and near the mean.
SAMPLE_ROWS = 63
#: A thread is worth waking for this many runs.
MIN_RUNS = 2


class InnerProducts:
    """G = Σ s aaᵀ, where a holds a row's features and its target less any offset, all less `centre`, and then a one."""

    def __init__(self, X: Any, targets: Targets, entering: Entering, intercept: bool, threads: int) -> None:
        (rows, self.count), self.intercept, self.loss = X.shape, intercept, targets.loss
        self.entering = entering
        self.X, self.y = X, targets.y if targets.offset is None else targets.y - targets.offset
        self.roots = np.sqrt(targets.weight) if targets.is_weighted else None
        self.centre = np.zeros(self.count + 1)
        if intercept:
            live = np.flatnonzero(targets.weight)
            sample = live[:: max(len(live) // SAMPLE_ROWS, 1)]
            self.centre = np.median(np.column_stack([self._dense(sample), self.y[sample]]), axis=0)
        self.run = int(np.clip(RUN // self.count, MIN_ROWS, MAX_ROWS))
        tops = np.arange(0, rows, self.run)
        parts = np.array_split(tops, max(min(threads, len(tops) // MIN_RUNS), 1))
        self.G = np.sum(in_parallel(self._part, parts, len(parts)), axis=0) / (1 if targets.is_weighted else rows)
        # The sums over rows, the three roundings of each factor, and the two sums over columns that follow.
        self.error = sum_error(min(rows, self.run) + len(tops) + 6 + 2 * (self.count + 2), False)
        self.norms = np.sqrt(self.G.diagonal() * (1 + BALANCED)) + UNDERFLOW
        #: What subtracting the offsets has done to the targets, as a norm.
        self.target_error = 0.0
        if targets.offset is not None:
            self.target_error = sum_error(0, False) * (self.norms[-2] + abs(self.centre[-1]))
        self.means = self.G[-1, :-1] / self.G[-1, -1] if intercept else np.zeros(self.count + 1)

    def compressed(self, threads: int) -> tuple[Columns, Targets]:
        """A row for each column and one more, with the same loss as all the rows once the intercept is at its best."""
        G = self.G[:-1, :-1] - np.outer(self.means, self.means) * self.G[-1, -1]
        size = np.sqrt(np.where(G.diagonal() > self.error * self.G.diagonal()[:-1], G.diagonal(), 0.0))
        inverse = 1 / np.where(size > 0, size, math.inf)
        rows = unit_cholesky(G * inverse * inverse[:, None]).T * (size * math.sqrt(len(G)))
        return Columns(rows[:, :-1], threads), Targets(self.loss, rows[:, -1], None, None)

    def best_intercept(self, fit: TrialFit) -> float:
        means = self.centre + self.means
        return float(means[-1] - means[fit.columns] @ fit.w) if self.intercept else 0.0

    def measure(self, fits: Sequence[TrialFit]) -> Gradients:
        """A row's residual is u·a. θ is the residual less its projection on the intercept and the free columns."""
        U = np.zeros((len(fits), self.count + 2))
        U[:, fits[0].columns], U[:, -2] = [fit.w for fit in fits], -1.0
        intercepts = np.array([fit.intercept for fit in fits])
        U[:, -1] = U[:, :-1] @ self.centre + intercepts
        of_shift = sum_error(self.count, False) * (np.abs(U[:, :-1]) @ np.abs(self.centre) + np.abs(intercepts))
        products, sizes = U @ self.G, np.abs(U) @ self.norms
        points = []
        for fit, u, product, size, shifted in zip(fits, U, products, sizes.tolist(), of_shift.tolist(), strict=True):
            slack, value = self.error * size + self.target_error, max(float(u @ product) / 2, 0.0)
            free = self.entering.free(fit.columns, fit.w)
            projection = self._projection(free, product, slack)
            # A shift of all the residuals does not move θ, and moves the loss only through their projection.
            extra = (projection + shifted) * (projection + shifted)
            rounding = Rounding(slack * (size + slack) + extra, 0.0, 0.0, 0.0)
            points.append(Measured(value, rounding, free, 0.0, extra, (slack, projection)))
        return Gradients(products[:, :-2], np.stack([self.norms[:-2]] * 2), points)

    def _projection(self, free: np.ndarray, product: np.ndarray, slack: float) -> float:
        """No less than its norm. By the Cauchy-Schwarz inequality, it moves a column's v by that times the column's."""
        if not len(free):
            return (1 + BALANCED) * abs(float(product[-1])) + 2 * slack if self.intercept else 0.0
        span = np.append(free, -1) if self.intercept else free
        root = inverse_root(self.G[np.ix_(span, span)], self.error)
        return math.inf if root is None else longest(root, product[span], slack * self.norms[span])

    def _dense(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.X[rows] if isinstance(self.X, np.ndarray) else self.X[rows].astype(float).toarray()

    def _part(self, tops: np.ndarray) -> np.ndarray:
        is_by_columns = isinstance(self.X, np.ndarray) and self.X.flags.f_contiguous
        buffer = np.empty((min(self.run, len(self.y)), self.count + 2), order="F" if is_by_columns else "C")
        total = np.zeros((self.count + 2, self.count + 2))
        for top in tops.tolist():
            rows, a = slice(top, top + self.run), buffer[: len(self.y) - top]
            if self.intercept:
                np.subtract(self._dense(rows), self.centre[:-1], out=a[:, :-2])
            else:
                a[:, :-2] = self._dense(rows)
            a[:, -2], a[:, -1] = self.y[rows] - self.centre[-1], 1.0
            if self.roots is not None:
                a *= self.roots[rows, None]
            total += a.T @ a
        return total
