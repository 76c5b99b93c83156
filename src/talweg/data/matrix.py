"""The two layouts that kernels read: a C-ordered array, and compressed sparse rows."""

from typing import Any, NamedTuple

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel
from talweg.errors import InputError


class Csr(NamedTuple):
    """Compressed sparse rows, with each row's indices rising."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]


Matrix = np.ndarray | Csr


def read_only(array: Any, dtype: Any = None) -> np.ndarray:
    """A contiguous view, copied only if it must be, through which no kernel can write."""
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


def as_matrix(X: Any) -> Matrix:
    """An array or anything in CSR form as kernels take it, sharing its memory wherever that is usable."""
    sparse = hasattr(X, "indptr")
    values = X.data if sparse else X
    values = read_only(values, np.float32 if values.dtype == np.float32 else np.float64)
    if not sparse:
        return values
    narrow = X.indices.dtype.itemsize <= 4
    indices = X.indices.view(f"i{X.indices.itemsize}") if X.indices.itemsize >= 4 else X.indices
    indices = read_only(indices, np.int32 if narrow else np.int64).view(np.uint32 if narrow else np.uint64)
    matrix = Csr(values, indices, read_only(X.indptr, np.int64), (int(X.shape[0]), int(X.shape[1])))
    starts = matrix.indptr
    inside = len(starts) == X.shape[0] + 1 and starts[0] >= 0 and starts[-1] <= min(len(values), len(indices))
    if not inside or (starts[1:] < starts[:-1]).any():
        raise InputError("X is a damaged sparse matrix: its indptr does not describe its rows")
    return matrix


def is_tidy(X: Matrix) -> bool:
    """Whether every row's indices rise. Indices outside the matrix are refused."""
    if not isinstance(X, Csr):
        return True
    largest, unsorted = _inspect(X)
    if largest >= X.shape[1]:
        raise InputError(f"X is a damaged sparse matrix: it has an index outside its {X.shape[1]} columns")
    return not unsorted


def tidied(X: Any) -> Matrix:
    """A copy of a sparse matrix, with indices sorted and repeated entries summed."""
    from scipy.sparse import csr_array

    copy = csr_array((X.data, X.indices.view(f"i{X.indices.itemsize}"), X.indptr), shape=X.shape, copy=True)
    copy.sum_duplicates()
    return as_matrix(copy)


def stored(X: Matrix) -> int:
    """How many numbers a pass reads."""
    return int(X.indptr[-1] - X.indptr[0]) if isinstance(X, Csr) else X.size


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    if isinstance(X, Csr):
        return Csr(X.data, X.indices, X.indptr[start : stop + 1], (stop - start, X.shape[1]))
    return X[start:stop]


def take_rows(X: Matrix, index: np.ndarray) -> Matrix:
    if not isinstance(X, Csr):
        return read_only(X.take(index, axis=0))
    lengths = X.indptr[index + 1] - X.indptr[index]
    starts = np.concatenate([[0], np.cumsum(lengths)])
    places = np.repeat(X.indptr[index] - starts[:-1], lengths) + np.arange(starts[-1])
    shape = (len(index), X.shape[1])
    return Csr(read_only(X.data[places]), read_only(X.indices[places]), read_only(starts), shape)


def refuse_extremes(X: Matrix, limit: float = 1e100) -> None:
    """Name the first entry that is NaN, infinite or too large to square and sum. Call it on suspicion only."""
    values = X.data[X.indptr[0] : X.indptr[-1]] if isinstance(X, Csr) else X.reshape(-1)
    for start in range(0, len(values), 1 << 20):
        bad = np.flatnonzero(~(np.abs(values[start : start + (1 << 20)], dtype=float) < limit))
        if not len(bad):
            continue
        place = start + int(bad[0])
        value = values[place]
        if isinstance(X, Csr):
            place += int(X.indptr[0])
            row, column = int(np.searchsorted(X.indptr, place, "right")) - 1, int(X.indices[place])
        else:
            row, column = divmod(place, X.shape[1])
        what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        raise InputError(
            f"X holds {what} in row {row}, column {column} (counting from 0); "
            f"every value must be a number smaller in size than {limit:g}"
        )


@kernel
def _inspect(X: Csr) -> tuple[int, int]:
    """The largest index, and how often an index fails to rise within a row."""
    first, count = X.indptr[0], X.indptr[X.shape[0]] - X.indptr[0]
    if count == 0:
        return np.uint64(0), 0  # type: ignore[return-value]
    indices = pointer(X.indices, first)
    largest, falls = indices[0], 0
    for p in range(1, count):
        largest = max(largest, indices[p])
        falls += indices[p] <= indices[p - 1]
    for i in range(1, X.shape[0]):
        p = X.indptr[i] - first
        if p > 0 and X.indptr[i + 1] > X.indptr[i]:
            falls -= indices[p] <= indices[p - 1]
    return np.uint64(largest), falls  # type: ignore[return-value]
