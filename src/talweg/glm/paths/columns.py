"""Data in memory, read by columns."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.matrix import Csr, Matrix, as_matrix, read_only, stored
from talweg.blocks.threads import in_parallel
from talweg.glm.rounding import sum_error
from talweg.kernels import passes
from talweg.kernels.callbacks import derivatives
from talweg.kernels.moments import row_squares
from talweg.kernels.paths.progress import RUN, weighted_derivatives
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss

#: A thread is worth waking for this many products.
MIN_WORK = 400_000
#: A product with all the columns is taken in tiles of at most so many rows and numbers. That bounds the length of its
#: sums, and the copy that float32 needs.
TILE_ROWS, TILE = 1024, 1 << 19
#: The square of a smaller number may round to zero, so this is added to every norm.
UNDERFLOW = 1e-150


class Evaluation(NamedTuple):
    """The loss at some scores. Every row's numbers are multiplied by its weight."""

    value: float
    slopes: np.ndarray
    curvatures: np.ndarray
    #: Σ slopes, Σ|slopes|, √Σ slopes² and Σ curvatures.
    imbalance: float
    mass: float
    length: float
    curvature: float


class Targets:
    """The rows' targets, weights and offsets, with their loss."""

    def __init__(self, loss: Loss, y: np.ndarray, weight: np.ndarray | None, offset: np.ndarray | None) -> None:
        self.loss, self.y, self.offset = loss, read_only(y, float), offset
        self.weight = read_only(np.full(len(y), 1 / len(y)) if weight is None else weight / weight.sum())
        self.is_weighted = weight is not None
        runs = math.ceil(len(y) / RUN)
        #: The most roundings that a row's term passes through in a sum of `evaluate`.
        self.depth = min(len(y), RUN) + runs
        self._sums, self._scratch = np.empty((5, runs)), np.empty(RUN)

    def constant(self) -> float:
        """A good intercept for a model with no columns."""
        mean = float(self.weight @ self.y)
        if self.loss.link == "logit":  # lopsided weights can round a class's share to nothing, or to everything
            mean = min(max(mean, 1e-300), 1 - EPSILON)
        return self.loss.constant(mean) - (0.0 if self.offset is None else float(self.weight @ self.offset))

    def scores(self, products: np.ndarray, intercept: float) -> np.ndarray:
        """It overwrites the products of the rows with the coefficients."""
        products += intercept if self.offset is None else self.offset + intercept
        return products

    def evaluate(self, scores: np.ndarray, damping: float = 0.0) -> Evaluation:
        slopes, curvatures = np.empty(len(scores)), np.empty(len(scores))
        function = derivatives(self.loss, damping)
        weighted_derivatives(self.y, self.weight, scores, *function, slopes, curvatures, self._sums, self._scratch)
        value, imbalance, mass, squares, curvature = self._sums.sum(axis=1).tolist()
        length = math.sqrt(squares) + (UNDERFLOW if mass else 0.0)
        return Evaluation(value, slopes, curvatures, imbalance, mass, length, curvature)


class Columns:
    """A dense or sparse matrix, whose columns in use are rows of `matrix`, in float64, at their `slots`.

    A sparse matrix is transposed whole. A dense one is read as it lies, and a column is copied when it is first loaded.
    """

    def __init__(self, X: Any, threads: int) -> None:
        """X is an array, or a canonical CSR or CSC matrix. Nothing is read or copied until it is needed."""
        self.rows, self.count = X.shape
        self._given, self.threads, self.sparse = X, threads, not isinstance(X, np.ndarray)
        self.stored = stored(X) if isinstance(X, Csr) else X.size
        self.slots = np.arange(self.count) if self.sparse else np.full(self.count, -1)
        self._copies, self._filled = np.empty((0, self.rows)), 0
        self._density = self.stored / self.count

    @cached_property
    def X(self) -> Any:
        """As NumPy or SciPy takes it."""
        return _for_scipy(self._given) if isinstance(self._given, Csr) else self._given

    @property
    def copied(self) -> int:
        """How many numbers of a dense matrix have been loaded."""
        return self._filled * self.rows

    @cached_property
    def matrix(self) -> Matrix:
        return _transposed(self.X) if self.sparse else read_only(self._copies)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The numbers stored in each column."""
        return np.diff(self.matrix.indptr) if isinstance(self.matrix, Csr) else np.full(self.count, self.rows)

    @cached_property
    def norms(self) -> np.ndarray:
        """No less than each column's Euclidean norm. It is not finite if a value is not."""
        if self.sparse:
            squares = row_squares(self.matrix, np.zeros(self.rows), np.ones(self.rows))
        else:
            squares = np.concatenate(self._shared(self._squares, np.arange(self.count)))
        return np.sqrt(squares * (1 + sum_error(self.rows, False))) + UNDERFLOW

    @cached_property
    def row_length(self) -> int:
        """The most numbers stored in a row."""
        if not self.sparse:
            return self.count
        return int((np.diff(self.X.indptr) if self.X.format == "csr" else np.bincount(self.X.indices)).max(initial=0))

    @cached_property
    def product_errors(self) -> np.ndarray:
        """The error in each column's entry of `all_products`, for a vector of unit length (Cauchy-Schwarz)."""
        depth: Any = self.lengths if self.sparse else min(self.rows, TILE_ROWS) + self.rows // TILE_ROWS
        return sum_error(depth, False) * self.norms

    def load(self, columns: np.ndarray) -> None:
        new = np.sort(columns[self.slots[columns] < 0])
        if not len(new):
            return
        first, stop = self._filled, self._filled + len(new)
        if stop > len(self._copies):
            copies = np.empty((min(4 * stop, self.count), self.rows))
            copies[:first] = self._copies[:first]
            self._copies, self.matrix = copies, read_only(copies)
        self.slots[new], self._filled = np.arange(first, stop), stop
        self._shared(self._copy, new, 8)  # each number is a miss of the cache

    def combination(self, slots: np.ndarray, w: np.ndarray) -> np.ndarray:
        """The sum of these columns, each times its coefficient."""

        def part(used: np.ndarray) -> np.ndarray:
            return passes.weighted_sum(self.matrix, slots[used], w[used, None])[0, :-1]

        first, *others = self._shared(part, w.nonzero()[0])
        return sum(others, first)

    def products(self, slots: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The product of each of these columns with each vector: a row for each column."""
        padded = np.zeros((len(vectors), self.rows + 1))
        padded[:, :-1] = vectors
        parts = self._shared(lambda some: passes.scores(self.matrix, some, padded), slots, len(vectors))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def all_products(self, vectors: np.ndarray) -> np.ndarray:
        """vectors × X, in one read of the data."""
        if self.sparse:
            return self.products(self.slots, vectors).T
        out = np.zeros((len(vectors), self.count))
        width = TILE // min(self.rows, TILE_ROWS)

        def part(columns: np.ndarray) -> None:
            for left in range(columns[0], columns[-1] + 1, width):
                across = slice(left, min(left + width, columns[-1] + 1))
                for top in range(0, self.rows, TILE_ROWS):
                    down = slice(top, top + TILE_ROWS)
                    out[:, across] += vectors[:, down] @ self.X[down, across].astype(float, copy=False)

        self._shared(part, np.arange(self.count), len(vectors))
        return out

    def dense(self, slots: np.ndarray) -> np.ndarray:
        """A copy of some columns, one to a row."""
        if not isinstance(self.matrix, Csr):
            return self.matrix.take(slots, axis=0)
        out, starts = np.zeros((len(slots), self.rows)), self.matrix.indptr
        for line, slot in zip(out, slots.tolist(), strict=True):
            entries = slice(starts[slot], starts[slot + 1])
            line[self.matrix.indices[entries]] = self.matrix.data[entries]
        return out

    def _shared(self, function: Callable[[np.ndarray], Any], items: np.ndarray, repeats: int = 1) -> list[Any]:
        """The function of each thread's share of some columns, or of all of them if there is little to do."""
        parts = min(self.threads, len(items), int(len(items) * self._density * repeats / MIN_WORK))
        if parts < 2:
            return [function(items)]
        edges = np.arange(1, parts) * len(items) // parts
        if items is self.slots:  # equal work, not equal columns
            work = np.cumsum(self.lengths + 4)
            edges = np.searchsorted(work, np.arange(1, parts) * work[-1] // parts)
        return in_parallel(function, np.split(items, edges), parts)

    def _squares(self, columns: np.ndarray) -> np.ndarray:
        part = self.X[:, columns[0] : columns[-1] + 1]
        return np.einsum("ij,ij->j", part, part, dtype=float)

    def _copy(self, columns: np.ndarray) -> None:
        target = self._copies[self.slots[columns[0]] : self.slots[columns[-1]] + 1]
        for top in range(0, self.rows, TILE_ROWS):
            target[:, top : top + TILE_ROWS] = self.X[top : top + TILE_ROWS, columns].T


def _for_scipy(X: Csr) -> Any:
    from scipy.sparse import csr_matrix  # it narrows the starts, where a csr_array would widen all the indices

    return csr_matrix((X.data, X.indices.view(f"i{X.indices.itemsize}"), X.indptr), shape=X.shape)


def _transposed(X: Any) -> Csr:
    """A canonical CSR or CSC matrix's columns as compressed rows."""
    matrix = as_matrix(X.tocsc().T.astype(float, copy=False))
    assert isinstance(matrix, Csr)
    return matrix
