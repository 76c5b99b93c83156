"""The estimators on Dask arrays. Each chunk of rows is checked and kept by the worker that computes it."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from talweg.blocks.cluster import Cluster, connected, is_dask
from talweg.blocks.cluster_rows import WHOLE, ClusterRows, Part, check_full_batch
from talweg.blocks.disk import DiskRows
from talweg.blocks.matrix import as_matrix, canonical_copy, check_finite, is_canonical
from talweg.blocks.pieces import RowChunk
from talweg.errors import InputError
from talweg.extras import extra
from talweg.glm.checks import check_offset, check_targets, check_weight
from talweg.glm.class_weights import class_factors
from talweg.glm.fit import Solution, fit_rows
from talweg.glm.settings import Settings
from talweg.maths.losses.base import Loss

F = TypeVar("F", bound=Callable[..., Any])


class Chunk(Part):
    def __init__(self, number: int, X: Any, y: Any, weight: Any, offset: Any) -> None:
        super().__init__(number)
        with self._placed():
            options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
            X = as_matrix(check_array(X, ensure_min_samples=0, **options))
            self.X, self.y, self.offset = X if is_canonical(X) else canonical_copy(X), column_or_1d(y), offset
            check_consistent_length(np.empty(X.shape[0], bool), self.y)
            check_finite(self.X)
            idle = weight is not None and np.shape(weight) == self.y.shape and not np.any(weight)
            self.weight: Any = np.zeros(len(y)) if idle else check_weight(1 if weight is None else weight, len(y))

    @contextlib.contextmanager
    def _placed(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(f"in chunk {self.number} of the rows: {error}") from None

    def totals(self) -> dict[Any, float]:
        """The weight of each class."""
        with self._placed():
            check_classification_targets(self.y)
        labels, codes = np.unique(self.y, return_inverse=True)
        return dict(zip(labels.tolist(), np.bincount(codes, self.weight).tolist(), strict=True))

    def sums(self) -> tuple[float, bool]:
        """The weight of all rows, and whether any that counts has a target other than zero."""
        return float(np.sum(self.weight)), bool(self.y[self.weight != 0].any())

    def shelve(self, loss: Loss, labels: Sequence[Any], factors: np.ndarray | None) -> None:
        y, weight, scores = self.y, self.weight, len(labels) if len(labels) > 2 else 1
        if factors is not None:
            y = np.searchsorted(labels, y).clip(max=len(labels) - 1)
            weight = weight * factors[y] * (np.asarray(labels)[y] == self.y)
        with self._placed():
            check_targets(y, weight, loss, intercept=False)
            pieces = [RowChunk(self.X, y, weight, check_offset(self.offset, len(y), scores))] if len(y) else []
        self.rows.setdefault(WHOLE, DiskRows(pieces, scores, math.inf, on_disk=False, threads=1))


class Chunks:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        #: Each class's weight, once the targets are known to be classes.
        self.factors: np.ndarray | None = None
        self.columns = cluster.ask(lambda chunk: chunk.X.shape[1])[0]

    def classes(self, class_weight: Any) -> np.ndarray:
        """The labels that have any weight, in order. From here on the targets are classes."""
        totals: Counter[Any] = Counter()
        for part in self.cluster.ask(Chunk.totals):
            totals.update(part)
        labels = sorted(totals)
        weights = np.array([totals[label] for label in labels])
        factors = class_factors({} if class_weight is None else class_weight, labels, weights)
        self.factors = factors[present := weights * factors > 0]
        return np.array(labels)[present]

    def fit(self, loss: Loss, settings: Settings, labels: Sequence[Any], **options: Any) -> Solution:
        check_full_batch(settings.optimizer, settings.batch_size)
        self.cluster.prepare(Chunk.shelve, loss, labels, self.factors)
        if self.factors is None:  # what is checked of all the rows can be checked of each chunk's sums
            weights, targets = np.array(self.cluster.ask(Chunk.sums)).T
            check_weight(weights, len(weights))
            if loss.link == "log" and not targets.any():
                check_targets(targets, None, loss, settings.fit_intercept)
        return fit_rows(functools.partial(ClusterRows, self.cluster), loss, settings, labels, **options)


@contextlib.contextmanager
def on_workers(X: Any, y: Any, weight: Any, offset: Any) -> Iterator[Chunks]:
    """On the current client's cluster, or with no client on threads of this process."""
    if y is None:
        raise InputError("the estimator requires y to be passed, but the target y is None")
    with connected(None) as client:
        chunks = _chunks(X, y=y, sample_weight=weight, offset=offset)[1]
        with contextlib.closing(Cluster(client, [(Chunk, i, *chunk) for i, chunk in enumerate(chunks)])) as cluster:
            yield Chunks(cluster)


def chunkwise(method: F) -> F:
    """Let a method of X and an offset answer a Dask array with another, which is computed where the rows are."""

    @functools.wraps(method)
    def spread(self: Any, X: Any, offset: Any = None) -> Any:
        if not is_dask(X):
            return method(self, X, offset)
        import dask.array

        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        like, parts = method(self, blank_row(X, self.n_features_in_)), []
        if hasattr(X, "columns"):  # a measure such as `score` needs to know how long the answer is
            X = X.to_dask_array(lengths=True)
        for length, chunk in zip(*_chunks(X, offset=offset), strict=True):
            answer = dask.delayed(_answer)(getattr(self, method.__name__), like[:0], names, *chunk)
            parts.append(dask.array.from_delayed(answer, (length, *like.shape[1:]), like.dtype))
        return dask.array.concatenate(parts, allow_unknown_chunksizes=True)

    return spread  # type: ignore[return-value]


def _answer(method: Callable[..., np.ndarray], nothing: np.ndarray, names: Any, X: Any, offset: Any) -> np.ndarray:
    return method(_named(X, names), offset) if X.shape[0] else nothing


def blank_row(X: Any, width: int) -> Any:
    """Stands in for X where an estimator learns or checks the names of its columns."""
    names = getattr(X, "columns", None)
    return _named(np.zeros((1, width if names is None else len(names))), names)


def _named(X: Any, names: Any) -> Any:
    return X if names is None or not isinstance(X, np.ndarray) else extra("dask", "pandas").DataFrame(X, columns=names)


def _chunks(X: Any, **others: Any) -> tuple[tuple[float, ...], list[tuple[Any, ...]]]:
    """The number of rows in each chunk, where it is known, and each chunk of X with the same rows of the others."""
    import dask.array

    def array(values: Any) -> Any:
        whole = values.to_dask_array() if hasattr(values, "to_dask_array") else dask.array.asarray(values)
        return whole.rechunk({1: -1}) if whole.ndim == 2 and whole.numblocks[1] > 1 else whole

    X = array(X)
    if X.ndim != 2:
        raise InputError(f"X must have rows and columns, and has the shape {X.shape}")
    lengths, columns = X.chunks[0], [X.to_delayed().ravel()]
    for name, values in others.items():
        if values is None or np.isscalar(values):
            columns.append([values] * len(lengths))
            continue
        values = array(values)
        if values.shape[0] == X.shape[0]:
            values = values.rechunk({0: lengths})
        elif not math.isnan(values.shape[0] + X.shape[0]) or values.numblocks[0] != len(lengths):
            raise InputError(f"X has the shape {X.shape} and {name} {values.shape}: they need the same chunks of rows")
        columns.append(values.to_delayed().ravel())
    return lengths, list(zip(*columns, strict=True))
