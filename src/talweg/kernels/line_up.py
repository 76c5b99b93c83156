"""Sparse rows' indices copied into visiting order, as work for a thread that a sweep leaves spare.

A shuffled sweep waits for memory, and one core can wait for only so many cache lines at once. This hands half of the
scattered lines to another core. Copying the values as well would take that core longer than the sweep takes.
"""

from itertools import cycle
from typing import Any

import numpy as np

from talweg.blocks.access import CACHE_LINE, prefetch_span
from talweg.blocks.matrix import Csr
from talweg.compiler.deferred import ir, types
from talweg.compiler.intrinsics import item_size, pointer
from talweg.compiler.jit import intrinsic, kernel
from talweg.kernels.feed import AHEAD, Runs

#: Room for the indices of a run of rows. Only a very wide matrix has longer runs, and its coefficients miss the cache.
ROOM_BYTES = 1 << 25
#: So many rows are copied between two looks at whether the sweep is waiting, which takes a fraction of a millisecond.
STRETCH = 1024


class LineUp:
    """Lines up as much of each run as there is time and room for. One room is filled while the other is read."""

    def __init__(self) -> None:
        memory = np.empty(2 * ROOM_BYTES + CACHE_LINE, np.uint8)
        self._rooms = cycle(memory[-memory.ctypes.data % CACHE_LINE :][: 2 * ROOM_BYTES].reshape(2, ROOM_BYTES))
        self._waiting = True

    def of(self, runs: Runs) -> Runs:
        """For the spare thread: the same runs, whose rows may now point into a room until the next run but one."""
        for block, rows in runs:
            X, filled = rows.X, 0
            assert isinstance(X, Csr)
            room = next(self._rooms).view(X.indices.dtype)
            distance = (room.ctypes.data - X.indices.ctypes.data) // room.itemsize
            for start in range(0, len(X.indptr), STRETCH):
                if self._waiting:
                    break
                filled = _line_up(X.indices, X.indptr[start : start + STRETCH], room, distance, filled)
            yield block, rows

    def heeding(self, runs: Runs) -> Runs:
        """For the sweep's thread: the same runs. Asking for the next one cuts its lining up short."""
        for run in runs:
            self._waiting = False
            yield run
            self._waiting = True


@kernel
def _line_up(indices: np.ndarray, extents: np.ndarray, room: np.ndarray, distance: int, filled: int) -> int:
    """Copy each row's indices to whole cache lines of the room, and return how full it then is.

    The room starts `distance` places after `indices` does, so a row is found in either by its start alone.
    """
    line = CACHE_LINE // item_size(indices)
    for r in range(len(extents)):
        extent, coming = pointer(extents, 3 * r), pointer(extents, 3 * min(r + 2 * AHEAD, len(extents) - 1))
        prefetch_span(indices, coming[0], coming[1] - coming[0])
        start, length = extent[0], (extent[1] - extent[0] + line - 1) & -line
        if start + length <= len(indices) and filled + length <= len(room):
            for p in range(0, length, line):
                _stream_line(pointer(indices, start + p), pointer(room, filled + p))
            extent[2] = distance + filled
            filled += length
    _finish_stores()
    return filled


@intrinsic
def _stream_line(typing: Any, source: Any, target: Any) -> Any:
    """Fill the cache line at `target` by a non-temporal store, which need not first read it from the other core."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.VectorType(ir.IntType(64), CACHE_LINE // 8).as_pointer()
        line = builder.load(builder.bitcast(values[0], kind), align=4)
        store = builder.store(line, builder.bitcast(values[1], kind), align=CACHE_LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.void(source, target), build


@intrinsic
def _finish_stores(typing: Any) -> Any:
    """Non-temporal stores are weakly ordered, so another thread may read them only after a fence."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), build
