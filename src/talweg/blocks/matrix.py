"""Two layouts that kernels read: a C-ordered array, and compressed sparse rows. The third is in coded.py."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.access import column, prefetch_row, prefetch_streams, row
from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel
from talweg.errors import InputError
from talweg.inputs import LARGEST


class Csr(NamedTuple):
    """Compressed sparse rows, with each row's indices rising.

    In a sweep, `indptr` has three numbers for each row: the start and end of its data, and the start of its indices.
    """

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]


#: The functions below take any layout, since others register their own forms.
Matrix = np.ndarray | Csr


@singledispatch
def read_only(array: Any, dtype: Any = None) -> np.ndarray:
    """A contiguous view, copied only if it must be, through which no kernel can write."""
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


@singledispatch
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


@singledispatch
def is_canonical(X: Matrix) -> bool:
    """Whether every row's indices rise. Indices outside the matrix are refused."""
    if not isinstance(X, Csr):
        return True
    largest, unsorted = _inspect(X)
    if largest >= X.shape[1]:
        raise InputError(f"X is a damaged sparse matrix: it has an index outside its {X.shape[1]} columns")
    return not unsorted


def canonical_copy(X: Any) -> Matrix:
    """A copy of a sparse matrix, with indices sorted and repeated entries summed."""
    from scipy.sparse import csr_array

    copy = csr_array((X.data, X.indices.view(f"i{X.indices.itemsize}"), X.indptr), shape=X.shape, copy=True)
    copy.sum_duplicates()
    return as_matrix(copy)


@singledispatch
def stored(X: Any) -> int:
    """How many numbers a pass reads."""
    return int(X.indptr[-1] - X.indptr[0]) if isinstance(X, Csr) else X.size


@singledispatch
def row_range(X: Any, start: int, stop: int) -> Matrix:
    if isinstance(X, Csr):
        return Csr(X.data, X.indices, X.indptr[start : stop + 1], (stop - start, X.shape[1]))
    return X[start:stop]


@singledispatch
def take_rows(X: Any, index: np.ndarray) -> Matrix:
    if not isinstance(X, Csr):
        values = np.empty((len(index), X.shape[1]), X.dtype)
        _copy_rows(X, index, values.reshape(-1), np.empty(0, np.uint32))
        return read_only(values)
    starts = np.concatenate([[0], np.cumsum(X.indptr.take(index + 1) - X.indptr.take(index))])
    values, columns = np.empty(starts[-1], X.data.dtype), np.empty(starts[-1], X.indices.dtype)
    _copy_rows(X, index, values, columns)
    return Csr(read_only(values), read_only(columns), read_only(starts), (len(index), X.shape[1]))


@singledispatch
def stacked(first: Any, *others: Any) -> Matrix:
    """The rows of some matrices of one layout, one after another."""
    parts = (first, *others)
    if not isinstance(first, Csr):
        return np.concatenate([np.asarray(X) for X in parts])
    ends = np.concatenate([[0], *(np.diff(X.indptr) for X in parts)]).cumsum()
    data = np.concatenate([X.data[X.indptr[0] : X.indptr[-1]] for X in parts])
    indices = np.concatenate([X.indices[X.indptr[0] : X.indptr[-1]] for X in parts])
    return Csr(data, indices, ends, (len(ends) - 1, first.shape[1]))


@singledispatch
def stored_bytes(X: Any) -> int:
    return stored(X) * (12 if isinstance(X, Csr) else 8)


@singledispatch
def check_finite(X: Any, first_row: int = 0) -> None:
    """Name the first entry that is NaN, infinite or too large to square and sum. Call it on suspicion only."""
    values = X.data[X.indptr[0] : X.indptr[-1]] if isinstance(X, Csr) else X.reshape(-1)
    run = 1 << 20  # keeps the temporary arrays small
    for start in range(0, len(values), run):
        bad = np.flatnonzero(~(np.abs(values[start : start + run], dtype=float) < LARGEST))
        if not len(bad):
            continue
        place = start + int(bad[0])
        value = values[place]
        if isinstance(X, Csr):
            place += int(X.indptr[0])
            i, j = int(np.searchsorted(X.indptr, place, "right")) - 1, int(X.indices[place])
        else:
            i, j = divmod(place, X.shape[1])
        raise extreme_value(value, first_row + i, j)


def extreme_value(value: float, i: int, j: int) -> InputError:
    what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    return InputError(
        f"X holds {what} in row {i}, column {j} (counting from 0); "
        f"every value must be a number smaller in size than {LARGEST:g}"
    )


@kernel
def _inspect(X: Csr) -> tuple[int, int]:
    """The largest index, and how often an index fails to rise within a row."""
    first, count = X.indptr[0], X.indptr[X.shape[0]] - X.indptr[0]
    if count == 0:
        return np.uint64(0), 0  # type: ignore[return-value]
    indices = pointer(X.indices, first)
    largest, falls = indices[0], 0
    for start in range(0, X.shape[0], 32):  # so many rows are still in the cache when their first entries are read
        stop = min(start + 32, X.shape[0])
        prefetch_streams(X.indices, X.indptr[start], X.indptr[stop])
        for p in range(max(X.indptr[start] - first, 1), X.indptr[stop] - first):
            largest = max(largest, indices[p])
            falls += indices[p] <= indices[p - 1]
        for i in range(start, stop):
            p = X.indptr[i] - first
            if p > 0 and X.indptr[i + 1] > X.indptr[i]:
                falls -= indices[p] <= indices[p - 1]
    return np.uint64(largest), falls  # type: ignore[return-value]


@kernel
def _copy_rows(X: Any, index: np.ndarray, all_values: np.ndarray, all_columns: np.ndarray) -> None:
    filled = 0
    for r in range(len(index)):
        prefetch_row(X, index[min(r + 6, len(index) - 1)])
        values, columns, count = row(X, index[r])
        new_values, new_columns = pointer(all_values, filled), pointer(all_columns, filled)
        for p in range(count):
            new_values[p] = values[p]
        if columns is not None:
            for p in range(count):
                new_columns[p] = column(columns, p)
        filled += count
