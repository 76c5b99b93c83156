"""Dense and sparse arrays as a learner's rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from talweg.blocks.matrix import Csr, Matrix, as_matrix, check_finite, is_tidy, stored, tidied
from talweg.errors import InputError
from talweg.glm.checks import check_targets, check_weight
from talweg.incremental.state import SparseRows
from talweg.inputs import LARGEST
from talweg.maths.losses.base import Loss

#: Entries that are converted at a time.
ENTRIES = 2**16


def checked_matrix(X: Any) -> Matrix:
    try:
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        if X.ndim != 2 or X.dtype.kind not in "biufO":
            raise ValueError(f"it has the shape {X.shape} and the type {X.dtype}")
        matrix = as_matrix(X)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a two-dimensional array of numbers: {error}") from None
    matrix = matrix if is_tidy(matrix) else tidied(matrix)
    values = matrix.data if isinstance(matrix, Csr) else matrix
    if not max(-float(values.min(initial=0)), float(values.max(initial=0))) < LARGEST:
        check_finite(matrix)
    return matrix


def checked_weights(weight: Any, count: int) -> np.ndarray:
    """On a stream, rows that all lack weight are no fault."""
    if weight is None or (np.shape(weight) in ((), (count,)) and (np.asarray(weight) == 0).all()):
        return np.full(count, float(weight is None))
    return np.asarray(check_weight(weight, count))


def as_targets(y: Any) -> np.ndarray:
    """NumPy would turn the numbers and NaN among a list's text into text."""
    found = np.asarray(y)
    return np.array(y, object) if found.dtype.kind == "U" and found is not y else found


def checked_amounts(y: Any, loss: Loss) -> np.ndarray:
    check_targets(y, None, loss, intercept=False)
    return np.asarray(y, float)


def as_rows(X: Matrix, responses: np.ndarray, slots: Callable[[np.ndarray], np.ndarray]) -> Iterator[SparseRows]:
    """A stretch at a time. `slots` turns columns into slots."""
    count, width = X.shape
    step = max(1, ENTRIES * count // max(stored(X), count, 1))
    if not isinstance(X, Csr):
        tiled = np.tile(slots(np.arange(width)), min(step, count))
    for start in range(0, count, step):
        stop = min(start + step, count)
        if isinstance(X, Csr):
            span = slice(X.indptr[start], X.indptr[stop])
            ends, used, values = X.indptr[start : stop + 1] - span.start, slots(X.indices[span]), X.data[span]
        else:
            ends, values = np.arange(stop - start + 1) * width, X[start:stop].ravel()
            used = tiled[: len(values)]
        yield SparseRows(ends, used, values, responses[start:stop])
