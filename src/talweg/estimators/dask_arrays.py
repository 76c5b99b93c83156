"""The estimators on Dask arrays. Each chunk of rows is checked and kept by the worker that computes it."""

import contextlib
import copy
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from talweg.blocks.cluster import Cluster, again_if_rows_change, connected
from talweg.blocks.cluster_rows import WHOLE, ClusterRows, Part, check_full_batch
from talweg.blocks.dask_chunks import aligned, delayed_chunks, digest, is_dask, map_chunks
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


class ComputedRows:
    """The same chunk of X, y, the weights and the offsets, from one run of the tasks that they share."""

    def __init__(self, *arrays: Any) -> None:
        self.arrays = arrays
        self.digest = sum(map(digest, arrays))


class Chunk(Part):
    def __init__(self, number: int, computed: ComputedRows) -> None:
        super().__init__(number)
        X, y, weight, offset = computed.arrays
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
        self.class_weight: Any = None
        self.columns = cluster.ask(lambda chunk: chunk.X.shape[1])[0]

    def classes(self, class_weight: Any) -> np.ndarray:
        """The labels that have any weight, in order. From here on the targets are classes."""
        totals: Counter[Any] = Counter()
        self.class_weight = class_weight
        for part in again_if_rows_change(functools.partial(self.cluster.ask, Chunk.totals)):
            totals.update(part)
        labels = sorted(totals)
        weights = np.array([totals[label] for label in labels])
        factors = class_factors({} if class_weight is None else class_weight, labels, weights)
        self.factors = factors[present := weights * factors > 0]
        return np.array(labels)[present]

    def fit(self, loss: Loss, settings: Settings, labels: Sequence[Any], **options: Any) -> Solution:
        check_full_batch(settings.optimizer, settings.batch_size)
        return again_if_rows_change(functools.partial(self._fit, loss, settings, labels, **options))

    def _fit(self, loss: Loss, settings: Settings, labels: Sequence[Any], **options: Any) -> Solution:
        if self.factors is not None and (found := self.classes(self.class_weight).tolist()) != list(labels):
            raise ConnectionError(
                f"a worker was lost, and the rows were computed again with the classes {found} in place of "
                f"{list(labels)}. Fit again, or save the rows first so that they stay the same"
            )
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
        chunks = delayed_chunks(ComputedRows, aligned(X, y=y, sample_weight=weight, offset=offset))
        with contextlib.closing(Cluster(client, [(Chunk, i, chunk) for i, chunk in enumerate(chunks)])) as cluster:
            yield Chunks(cluster)


def chunkwise(method: F) -> F:
    """Let a method of X and an offset answer a Dask array with another, which is computed where the rows are."""

    @functools.wraps(method)
    def spread(self: Any, X: Any, offset: Any = None) -> Any:
        if not is_dask(X):
            return method(self, X, offset)
        answer, like = _frozen(self, method.__name__, X)
        # A measure from scikit-learn needs to know how long the answer is.
        return map_chunks(answer, aligned(X, measure=hasattr(X, "columns"), offset=offset), like)

    return spread  # type: ignore[return-value]


def predicted_with(model: Any, X: Any, y: Any, weight: Any, offset: Any) -> tuple[Any, ...]:
    """The predictions for a Dask collection, with the targets, weights and offsets of the same rows, in memory."""
    import dask

    answer = functools.partial(_answer_with, _frozen(model, "predict", X)[0])
    parts = dask.compute(*delayed_chunks(answer, aligned(X, offset=offset, y=y, sample_weight=weight)))
    filled = [part for part in parts if len(part[0])] or parts
    return tuple(np.concatenate(each) if np.ndim(each[0]) else each[0] for each in zip(*filled, strict=True))


def _frozen(model: Any, method: str, X: Any) -> tuple[Callable[..., np.ndarray], np.ndarray]:
    """A method for chunks of X, which no later change to the model can reach, and its answer for no rows."""
    check_is_fitted(model)
    bound = getattr(copy.deepcopy(model), method)
    nothing = bound(blank_row(X, model.n_features_in_))[:0]
    return functools.partial(_answer, bound, nothing, getattr(model, "feature_names_in_", None)), nothing


def _answer(method: Callable[..., np.ndarray], nothing: np.ndarray, names: Any, X: Any, offset: Any) -> np.ndarray:
    if not X.shape[0]:
        return nothing
    return method(_named(X, names)) if offset is None else method(_named(X, names), offset)


def _answer_with(answer: Callable[..., np.ndarray], X: Any, offset: Any, *others: Any) -> tuple[Any, ...]:
    check_consistent_length(np.empty(X.shape[0], bool), *filter(np.ndim, others))
    return answer(X, offset), *others, offset


def blank_row(X: Any, width: int) -> Any:
    """Stands in for X where an estimator learns or checks the names of its columns."""
    names = getattr(X, "columns", None)
    return _named(np.zeros((1, width if names is None else len(names))), names)


def _named(X: Any, names: Any) -> Any:
    return X if names is None or not isinstance(X, np.ndarray) else extra("dask", "pandas").DataFrame(X, columns=names)
