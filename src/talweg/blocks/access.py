"""One row of either layout, as kernels see it. A loop written with these serves dense and sparse alike."""

from typing import Any

import numpy as np

from talweg.compiler.deferred import types
from talweg.compiler.intrinsics import item_size, like, pointer, prefetch, prefetch_far
from talweg.compiler.jit import ANY_ORDER, compiled_as, loop

CACHE_LINE = 64
#: Past this many bytes of a row the processor's own prefetcher has taken over.
PREFETCH_BYTES = 1024
#: How far ahead neighbouring sparse entries, and scattered rows, are prefetched. It covers the latency of memory.
ENTRIES_AHEAD, ROWS_AHEAD = 2048, 6
#: Neighbouring rows are fetched at so many places at once, which lie this many cache lines apart.
STREAMS, STREAM_LINES = 8, 128
#: Rows of this many bytes are streams of their own, since products read four rows at once.
STREAM_BYTES = 4096


def aligned_empty(size: int, dtype: Any) -> np.ndarray:
    """A vector that starts on a cache line."""
    item = np.dtype(dtype).itemsize
    room = np.empty(size + CACHE_LINE // item, dtype)
    return room[-room.ctypes.data % CACHE_LINE // item :][:size]


def row(X: Any, i: int | np.intp) -> tuple[Any, Any, int]:
    """Pointers to row i's values and to their columns, and how many there are."""
    raise NotImplementedError("only inside a kernel")


def column(columns: Any, p: int) -> int:
    """The column of a row's p-th value."""
    raise NotImplementedError("only inside a kernel")


def prefetch_row(X: Any, i: int) -> None:
    raise NotImplementedError("only inside a kernel")


def prefetch_start(X: Any, i: int) -> None:
    """Prefetch the first line of a dense row, or the numbers that say where a sparse row of a sweep lies."""
    raise NotImplementedError("only inside a kernel")


def is_dense(X: Any) -> bool:
    return isinstance(X, types.Array)


@compiled_as(row)
def _row(X: Any, i: Any) -> Any:
    if is_dense(X):
        return lambda X, i: (pointer(X, i * X.shape[1]), None, X.shape[1])

    def sparse(X: Any, i: int) -> tuple[Any, Any, int]:
        start, end, first_column = _extent(X, i)
        return pointer(X.data, start), pointer(X.indices, first_column), end - start

    return sparse


@loop
def _extent(X: Any, i: int) -> tuple[int, int, int]:
    """Where a sparse row's values start and end, and where its columns start."""
    in_sweep = X.indptr.ndim == 2
    extent = pointer(X.indptr, 3 * i if in_sweep else i)
    return extent[0], extent[1], extent[2 if in_sweep else 0]


@compiled_as(column)
def _column(columns: Any, p: Any) -> Any:
    return (lambda columns, p: p) if columns == types.none else (lambda columns, p: np.intp(columns[p]))


@loop
def prefetch_span(array: Any, start: int, count: int) -> None:
    step = CACHE_LINE // item_size(array)
    p, stop = start, start + min(count, PREFETCH_BYTES // item_size(array)) + step - 1
    while p < stop:
        prefetch(array, p)
        p += step


@compiled_as(prefetch_row, ANY_ORDER)
def _prefetch_row(X: Any, i: Any) -> Any:
    if is_dense(X):
        return lambda X, i: prefetch_span(X, i * X.shape[1], X.shape[1])

    def sparse(X: Any, i: int) -> None:
        start, end, first_column = _extent(X, i)
        prefetch_span(X.data, start, end - start)
        prefetch_span(X.indices, first_column, end - start)

    return sparse


@loop
def prefetch_streams(array: Any, start: int, stop: int) -> None:
    """For a reader that goes through an array in order: as it passes from `start` to `stop`, prefetch as much again.

    A core gets half as much again from memory when it reads at several places at once. So the stretch of the array that
    comes next is cut into `STREAMS` parts, which are fetched side by side.
    """
    line = CACHE_LINE // item_size(array)
    part = STREAM_LINES * line
    for turn in range(start // (STREAMS * line), stop // (STREAMS * line)):
        first = (turn // STREAM_LINES + 1) * STREAMS * part + turn % STREAM_LINES * line
        for stream in range(STREAMS):
            prefetch_far(array, first + stream * part)


@loop
def prefetch_share(X: Any, rows: Any, coming: tuple[int, int], step: int, steps: int) -> None:
    """Prefetch the part of the dense rows[coming[0]:coming[1]] that falls to four of so many steps, from this one."""
    d, rate = X.shape[1], (coming[1] - coming[0]) / steps
    first, last = coming[0] + int(rate * step), min(coming[0] + int(rate * (step + 4)), coming[1])
    if last > 1 and rows[last - 1] - rows[0] == last - 1 and d * item_size(X) < STREAM_BYTES:
        prefetch_streams(X, (rows[0] + first) * d, (rows[0] + last) * d)
        return
    for r in range(first, last):
        prefetch_row(X, rows[r])


@compiled_as(prefetch_start)
def _prefetch_start(X: Any, i: Any) -> Any:
    return (lambda X, i: prefetch(X, i * X.shape[1])) if is_dense(X) else (lambda X, i: prefetch(X.indptr, 3 * i))


def dot(X: Any, i: int, w: Any, ahead: int = 0) -> float:
    """Row i times the coefficients at the pointer `w`. The column numbers so far `ahead` are prefetched."""
    raise NotImplementedError("only inside a kernel")


def add_row(X: Any, i: int, factor: float, w: Any, ahead: int = 0) -> None:
    """Add a multiple of row i to the coefficients at the pointer `w`. Sparse values so far `ahead` are prefetched.

    A pass alternates between this and `dot`, so that between them memory is always at work.
    """
    raise NotImplementedError("only inside a kernel")


@compiled_as(dot)
def _dot(X: Any, i: Any, w: Any, ahead: Any = 0) -> Any:
    def sparse(X: Any, i: int, w: Any, ahead: int = 0) -> float:
        # In order, and interleaved by hand: left to reorder, the compiler builds gathers that are slower.
        values, columns, count = row(X, i)
        p, even, odd = 0, like(w, 0.0), like(w, 0.0)
        while p + 4 <= count:
            if ahead:
                prefetch_far(columns, p + ahead)
            even += values[p] * w[column(columns, p)] + values[p + 2] * w[column(columns, p + 2)]
            odd += values[p + 1] * w[column(columns, p + 1)] + values[p + 3] * w[column(columns, p + 3)]
            p += 4
        for q in range(3):
            if p + q < count:
                even += values[p + q] * w[column(columns, p + q)]
        return even + odd

    return (lambda X, i, w, ahead=0: _dense_dot(X, i, w)) if is_dense(X) else sparse


@loop
def _dense_dot(X: Any, i: int, w: Any) -> float:
    values, total = pointer(X, i * X.shape[1]), like(w, 0.0)
    for j in range(X.shape[1]):
        total += values[j] * w[j]
    return total


@compiled_as(add_row)
def _add_row(X: Any, i: Any, factor: Any, w: Any, ahead: Any = 0) -> Any:
    def dense(X: Any, i: int, factor: float, w: Any, ahead: int = 0) -> None:
        values, share = pointer(X, i * X.shape[1]), like(w, factor)
        for j in range(X.shape[1]):
            w[j] += share * values[j]

    def sparse(X: Any, i: int, factor: float, w: Any, ahead: int = 0) -> None:
        values, columns, count = row(X, i)
        p, share = 0, like(w, factor)
        while p + 4 <= count:  # a row's columns differ, so four loads may precede four stores
            if ahead:
                prefetch_far(values, p + ahead)
            a, b, c, d = column(columns, p), column(columns, p + 1), column(columns, p + 2), column(columns, p + 3)
            first, second = w[a] + share * values[p], w[b] + share * values[p + 1]
            third, fourth = w[c] + share * values[p + 2], w[d] + share * values[p + 3]
            w[a], w[b], w[c], w[d] = first, second, third, fourth
            p += 4
        for q in range(3):
            if p + q < count:
                w[column(columns, p + q)] += share * values[p + q]

    return dense if is_dense(X) else sparse
