"""Dense and sparse arrays as a learner's rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.blocks.matrix import Csr, Matrix, as_matrix, canonical_copy, check_finite, is_canonical, stored
from talweg.errors import InputError
from talweg.glm.checks import check_targets, check_weight
from talweg.incremental.state import SparseRows
from talweg.inputs import LARGEST
from talweg.maths.losses.base import Loss

#: Entries that are converted at a time, so that the copies stay in the cache.
CHUNK_ENTRIES = 2**16


def checked_matrix(X: Any) -> Matrix:
    """X as a dense or CSR matrix of finite numbers, with no entry repeated."""
    try:
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        if X.ndim != 2 or X.dtype.kind not in "biufO":
            raise ValueError(f"it has the shape {X.shape} and the type {X.dtype}")
        matrix = as_matrix(X)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a two-dimensional array of numbers: {error}") from None
    matrix = matrix if is_canonical(matrix) else canonical_copy(matrix)
    values = matrix.data if isinstance(matrix, Csr) else matrix
    if not max(-float(values.min(initial=0)), float(values.max(initial=0))) < LARGEST:
        check_finite(matrix)  # names the entry at fault
    return matrix


def checked_weights(weight: Any, count: int) -> np.ndarray:
    """A weight for each of `count` rows. On a stream, rows that all lack weight are no fault."""
    if weight is None:
        return np.ones(count)
    if np.shape(weight) in ((), (count,)) and (np.asarray(weight) == 0).all():
        return np.zeros(count)
    return np.asarray(check_weight(weight, count))


def as_targets(y: Any) -> np.ndarray:
    """y as an array. NumPy alone would turn the numbers and NaN among a list's text into text."""
    found = np.asarray(y)
    return np.array(y, object) if found.dtype.kind == "U" and found is not y else found


def checked_amounts(y: Any, loss: Loss) -> np.ndarray:
    """y as floats that the loss can take."""
    check_targets(y, None, loss, intercept=False)
    return np.asarray(y, float)


def as_rows(X: Matrix, responses: np.ndarray, slots: Callable[[np.ndarray], np.ndarray]) -> Iterator[SparseRows]:
    """The rows of a matrix, a chunk at a time.

    Parameters
    ----------
    X : Matrix
        Dense or CSR.
    responses : ndarray
        As in `SparseRows`.
    slots : callable
        Turns an array of column numbers into their slots.

    Yields
    ------
    SparseRows
        Consecutive rows. They may share memory with X.
    """
    count, width = X.shape
    step = max(1, CHUNK_ENTRIES * count // max(stored(X), count, 1))
    if not isinstance(X, Csr):
        dense_slots = np.tile(slots(np.arange(width)), min(step, count))
        dense_ends = np.arange(min(step, count) + 1) * width
    for start in range(0, count, step):
        stop = min(start + step, count)
        if isinstance(X, Csr):
            first, last = X.indptr[start], X.indptr[stop]
            ends = X.indptr[start : stop + 1] - first
            values = X.data[first:last]
            chunk_slots = slots(X.indices[first:last])
        else:
            ends = dense_ends[: stop - start + 1]
            values = X[start:stop].ravel()
            chunk_slots = dense_slots[: len(values)]
        yield SparseRows(ends, chunk_slots, values, responses[start:stop])
