"""Rows copied into visiting order, as work for a thread that a sweep leaves spare.

A shuffled sweep waits for memory, and one core can wait for only so many cache lines at once. This hands about half of
the scattered lines to another core: the indices of sparse rows, or every other dense row. Copying all would take that
core longer than the sweep takes.
"""

from itertools import cycle
from typing import Any

import numpy as np

from talweg.blocks.access import CACHE_LINE, PREFETCH_BYTES, aligned_empty, prefetch_span
from talweg.blocks.matrix import Csr
from talweg.compiler.deferred import ir, types
from talweg.compiler.intrinsics import advanced, item_size, pointer
from talweg.compiler.jit import intrinsic, kernel, loop
from talweg.kernels.feed import AHEAD, Runs

#: Room for what is copied of a run. Only a very wide matrix has longer runs, and its coefficients miss the cache.
ROOM_BYTES = 1 << 25
#: So many rows are copied between two looks at whether the sweep is waiting, which takes some microseconds.
STRETCH = 32


class LineUp:
    """Lines up as much of each run as there is time and room for. One room is filled while the other is read."""

    def __init__(self) -> None:
        self._rooms = cycle(aligned_empty(2 * ROOM_BYTES, np.uint8).reshape(2, ROOM_BYTES))
        #: Whether the sweep is waiting, where a running kernel can see it.
        self._waiting = np.ones(1, np.uint8)

    def of(self, runs: Runs) -> Runs:
        """For the spare thread: the same runs, whose rows may now point into a room until the next run but one."""
        for block, rows in runs:
            X, room = rows.X, next(self._rooms)
            if isinstance(X, Csr):
                room = room.view(X.indices.dtype)
                distance = (room.ctypes.data - X.indices.ctypes.data) // room.itemsize
                _line_up_indices(X.indices, X.indptr, room, distance, self._waiting)
            elif X.shape[1] * X.itemsize <= PREFETCH_BYTES:  # longer rows come as fast from where they are
                X, lines = X.view(np.uint8), rows.lines.copy()
                room = room[(X.ctypes.data - room.ctypes.data) % X.shape[1] :]
                distance = (room.ctypes.data - X.ctypes.data) // X.shape[1]
                _line_up_rows(X, lines, room, distance, self._waiting, np.empty(STRETCH * X.shape[1], np.uint8))
                rows = rows._replace(lines=lines)
            yield block, rows

    def heeding(self, runs: Runs) -> Runs:
        """For the sweep's thread: the same runs. Asking for the next one cuts its lining up short."""
        for run in runs:
            self._waiting[0] = False
            yield run
            self._waiting[0] = True


@kernel
def _line_up_indices(
    indices: np.ndarray, extents: np.ndarray, room: np.ndarray, distance: int, waiting: np.ndarray
) -> None:
    """Copy each sparse row's indices to whole cache lines of the room.

    The room starts `distance` places after `indices` does, so a row is found in either by its start alone.
    """
    line, filled = CACHE_LINE // item_size(indices), 0
    for r in range(len(extents)):
        if r % STRETCH == 0 and _is_set(pointer(waiting, 0)):
            break
        extent, coming = pointer(extents, 3 * r), pointer(extents, 3 * min(r + 2 * AHEAD, len(extents) - 1))
        prefetch_span(indices, coming[0], coming[1] - coming[0])
        start, length = extent[0], (extent[1] - extent[0] + line - 1) & -line
        if start + length <= len(indices) and filled + length <= len(room):
            for p in range(0, length, line):
                _stream_line(pointer(indices, start + p), pointer(room, filled + p))
            extent[2] = distance + filled
            filled += length
    _finish_stores()


@kernel
def _line_up_rows(
    X: np.ndarray, lines: np.ndarray, room: np.ndarray, distance: int, waiting: np.ndarray, stage: np.ndarray
) -> None:
    """Copy the bytes of every other dense row to the room, and then of the rest, a stretch at a time through `stage`.

    The room starts `distance` rows after X does, so a row is found in either by its number alone. Where the two kinds
    alternate, the sweep's arithmetic on a copied row hides its wait for a scattered one.
    """
    size, line, last, filled = X.shape[1], pointer(lines, 0), len(lines) - 1, 0
    for parity in range(2):
        for first in range(parity, len(lines) - 2 * STRETCH, 2 * STRETCH):
            if _is_set(pointer(waiting, 0)) or (filled + STRETCH) * size > len(room):
                break
            for n in range(STRETCH):
                r = first + 2 * n
                prefetch_span(X, line[min(r + 2 * AHEAD, last)] * size, size)
                _copy(pointer(X, line[r] * size), pointer(stage, n * size), size)
                line[r] = distance + filled + n
            _stream(pointer(stage, 0), room[filled * size : (filled + STRETCH) * size])
            filled += STRETCH
    _finish_stores()


@loop
def _copy(source: Any, target: Any, count: int | np.intp) -> None:
    for p in range(count):
        target[p] = source[p]


@loop
def _stream(source: Any, target: np.ndarray) -> None:
    """Fill an array of at least a cache line of bytes, by non-temporal stores but for its ragged ends."""
    start = -np.intp(target.ctypes.data) % CACHE_LINE
    stop = len(target) - (len(target) - start) % CACHE_LINE
    _copy(source, pointer(target, 0), start)
    for p in range(start, stop, CACHE_LINE):
        _stream_line(advanced(source, p), pointer(target, p))
    _copy(advanced(source, stop), pointer(target, stop), len(target) - stop)


@intrinsic
def _is_set(typing: Any, flag: Any) -> Any:
    """Read a byte that another thread may change at any time."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(values[0], "monotonic", 1, typ=ir.IntType(8))

    return types.uint8(flag), build


@intrinsic
def _stream_line(typing: Any, source: Any, target: Any) -> Any:
    """Fill the cache line at `target` by a non-temporal store, which need not first read it from the other core."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.VectorType(ir.IntType(64), CACHE_LINE // 8).as_pointer()
        line = builder.load(builder.bitcast(values[0], kind), align=1)
        store = builder.store(line, builder.bitcast(values[1], kind), align=CACHE_LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.void(source, target), build


@intrinsic
def _finish_stores(typing: Any) -> Any:
    """Non-temporal stores are weakly ordered, so another thread may read them only after a fence."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), build
