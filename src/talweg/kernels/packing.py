"""A sparse copy of a dense array that is mostly zeros, as one-hot columns and counts are."""

from typing import Any

import numpy as np

from talweg.blocks.access import prefetch_streams
from talweg.blocks.matrix import Csr, Matrix, as_matrix, read_only
from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel
from talweg.kernels.gram import list_nonzeros
from talweg.kernels.products import ORDINARY_SIZE

#: A sparse entry costs about three dense ones, so above this share of non-zeros the copy is not repaid.
MAX_DENSITY = 0.25
#: An array of fewer numbers than this stays in the cache, and a copy of more entries than that, 48 MB, may be felt.
MIN_SIZE, MAX_ENTRIES = 500_000, 4_000_000
#: The rounding of a sparse column may be bounded as if it held `ORDINARY_SIZE`, which is too coarse for one this small.
MIN_COLUMN_SIZE = 1e-7 * ORDINARY_SIZE
#: So many evenly spaced rows decide whether to try.
SAMPLE_ROWS = 128


def packed(array: np.ndarray) -> Matrix:
    """The array as kernels take it, in CSR form if that is much quicker to read."""
    X = as_matrix(array)
    assert isinstance(X, np.ndarray)
    if X.size < MIN_SIZE:
        return X
    room = min(int(MAX_DENSITY * X.size), MAX_ENTRIES)
    sample = X[:: len(X) // SAMPLE_ROWS + 1]
    if np.count_nonzero(sample) > room / X.size * sample.size:
        return X
    sizes = np.abs(sample).max(axis=0)
    if sizes.min(initial=np.inf, where=sizes > 0) < MIN_COLUMN_SIZE:
        return X
    data, indices = np.empty(room + X.shape[1], X.dtype), np.empty(room + X.shape[1], np.uint32)
    starts = np.zeros(len(X) + 1, np.int64)
    if not _pack(X, np.zeros(X.shape[1], X.dtype), room, data, indices, starts):
        return X
    return Csr(read_only(data[: starts[-1]]), read_only(indices[: starts[-1]]), read_only(starts), X.shape)


@kernel
def _pack(X: Any, zeros: np.ndarray, room: int, data: np.ndarray, indices: np.ndarray, starts: np.ndarray) -> int:
    """Returns 0 once there are more than `room` entries, and otherwise 1."""
    for i in range(X.shape[0]):
        prefetch_streams(X, i * X.shape[1], (i + 1) * X.shape[1])
        at = starts[i]
        starts[i + 1] = at + list_nonzeros(X, i, pointer(zeros, 0), None, pointer(indices, at), pointer(data, at))
        if starts[i + 1] > room:
            return 0
    return 1
