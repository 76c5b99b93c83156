"""Rows lined up for a sweep, which visits them one after another in any order."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.access import prefetch_row, prefetch_start, row
from talweg.blocks.coded import by_rows
from talweg.blocks.matrix import Csr, Matrix
from talweg.blocks.rows import Block
from talweg.compiler.intrinsics import call, pointer, prefetch
from talweg.compiler.jit import kernel, loop
from talweg.kernels.callbacks import Callback
from talweg.kernels.sparse_step import dot_and_keep

#: Rows are prefetched this many steps before they are needed, which is about one trip to memory.
AHEAD = 6
#: A list in visiting order is prefetched this far ahead. Among the rows' misses, the processor loses track of it.
LIST_AHEAD = 32


class Feed(NamedTuple):
    """All but the features is copied into visiting order, so that a step has one trip to memory, not four."""

    X: Matrix
    #: Each step's row in X, and in the block.
    lines: np.ndarray
    order: np.ndarray
    y: np.ndarray
    #: Empty if all rows weigh the same.
    weight: np.ndarray
    offset: np.ndarray
    loss: int
    settings: np.ndarray
    #: Room for a row's scores, its slopes, and what the loss needs besides.
    scratch: np.ndarray


#: The runs of rows that make up a sweep, each with the block that it is from.
Runs = Iterator[tuple[Block, Feed]]


def feed(block: Block, order: np.ndarray, loss: Callback, scores: int, weight_factor: float) -> Feed:
    """`weight_factor` multiplies the weights. Zero says that they are all the same, and count as one."""
    (X, lines), y = by_rows(block.X, order), np.empty(len(order))
    _pick(block.y, order, y)
    if isinstance(X, Csr):
        extents = np.empty((len(order), 3), np.int64)
        _pick_extents(X.indptr, lines, extents)
        X, lines = X._replace(indptr=extents), block.every[: len(order)]
    weight = weight_factor * block.weight.take(order) if weight_factor else np.empty(0)
    offset = block.offset.take(order if len(block.offset) else order[:0], axis=0)
    scratch = np.empty(3 * scores + 1)
    return Feed(X, lines, order, y, weight, offset, *loss, scratch)


@kernel
def _pick(source: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    places, target = pointer(order, 0), pointer(out, 0)
    for r in range(len(order)):
        prefetch(source, places[min(r + LIST_AHEAD, len(order) - 1)])
        target[r] = pointer(source, places[r])[0]


@kernel
def _pick_extents(starts: np.ndarray, order: np.ndarray, extents: np.ndarray) -> None:
    places = pointer(order, 0)
    for r in range(len(order)):
        prefetch(starts, places[min(r + LIST_AHEAD, len(order) - 1)])
        found, extent = pointer(starts, places[r]), pointer(extents, 3 * r)
        extent[0], extent[1], extent[2] = found[0], found[1], found[0]


@loop
def next_row(X: Any, rows: Feed, r: int) -> int:
    """Step r's row in X. It also prefetches a dense row to come, which shuffling hides from the processor."""
    lines, last = pointer(rows.lines, 0), len(rows.lines) - 1
    prefetch(rows.y, r + LIST_AHEAD)
    if row(X, r)[1] is not None:  # the extents of sparse rows are in visiting order
        prefetch_start(X, r + LIST_AHEAD)
        return r
    prefetch(rows.lines, r + LIST_AHEAD)
    if r & 7 == 0:  # page-table walks that start together overlap
        for ahead in range(r + 8, r + 16):
            prefetch_start(X, lines[min(ahead, last)])
    prefetch_row(X, lines[min(r + AHEAD, last)])
    return lines[r]


@loop
def prefetch_sparse_row(X: Any, rows: Feed, r: int) -> None:
    """Prefetch a sparse row to come. That would hold up a product's scattered reads, so do it beside the loss."""
    if row(X, r)[1] is not None:
        prefetch_row(X, min(r + AHEAD, len(rows.lines) - 1))


@loop
def outputs(W: np.ndarray) -> int:
    """Scores per row. For a flat W the compiler knows that it is one, and drops the loops over them."""
    return len(W) if W.ndim == 2 else 1


@loop
def row_slopes(X: Any, rows: Feed, r: int, i: int, W: np.ndarray, scale: float, kept: Any) -> Any:
    """A pointer to step r's weighted slopes, where the coefficients are scale × W and the intercept is as kept."""
    K, p = outputs(W), W.shape[-1]
    z, slope = pointer(rows.scratch, 0), pointer(rows.scratch, K)
    for k in range(K):
        w = pointer(W, k * p)
        product = dot_and_keep(X, i, w, kept)
        z[k] = scale * product + w[p - 1] + (pointer(rows.offset, r * K)[k] if len(rows.offset) else 0.0)
    call(rows.loss, (pointer(rows.settings, 0), pointer(rows.y, r), z, slope))
    prefetch_sparse_row(X, rows, r)
    if len(rows.weight):
        s = pointer(rows.weight, r)[0]
        for k in range(K):
            slope[k] = s * slope[k] if s > 0 else 0.0
    return slope
