"""An ordered sweep of dual coordinate ascent: each row in turn gets its best θ, given the others'."""

from typing import Any

import numpy as np

from talweg.blocks.access import column, row
from talweg.blocks.rows import Block
from talweg.compiler.intrinsics import call, pointer, prefetch
from talweg.compiler.jit import kernel
from talweg.kernels import callbacks
from talweg.kernels.feed import AHEAD, Feed, feed, next_row, send_ahead
from talweg.maths.elementary import soft_threshold
from talweg.maths.losses.base import Loss


def dual_steps(
    block: Block, order: np.ndarray, loss: Loss, give: np.ndarray, threshold: np.ndarray, u: np.ndarray
) -> None:
    """Update `block.state["theta"]` and u = −give × Xᵀ(sθ). The coefficients are soft(u, threshold)."""
    rows = feed(block, order, callbacks.dual_steps(loss), 1, 1.0)
    even = np.ptp(give[:-1]) == 0 and np.ptp(threshold[:-1]) == 0
    _dual_steps(rows.X, rows, block.state["theta"], give, threshold, 0 if even else 1, u)


@kernel
def _dual_steps(
    X: Any, rows: Feed, thetas: np.ndarray, give: np.ndarray, threshold: np.ndarray, varies: int, U: np.ndarray
) -> None:
    d, u, a, t = X.shape[1], pointer(U, 0), pointer(give, 0), pointer(threshold, 0)
    for r in range(len(rows.order)):
        i = next_row(X, rows, r)
        prefetch(thetas, rows.order[min(r + AHEAD, len(rows.order) - 1)])
        s, theta = rows.weight[r], pointer(thetas, rows.order[r])
        if s == 0:
            continue
        values, columns, count = row(X, i)
        z, size = u[d] + (rows.offset[r, 0] if len(rows.offset) else 0.0), a[d]
        for p in range(count):
            j, x = column(columns, p), np.float64(values[p])
            z += x * soft_threshold(u[j], t[j * varies])
            size += x * x * a[j * varies]
        before = theta[0]
        send_ahead(X, rows, r)
        call(rows.loss, (pointer(rows.settings, 0), rows.y[r], z, s * size, theta))
        if theta[0] != before:
            push = s * (before - theta[0])
            for p in range(count):
                j = column(columns, p)
                u[j] += push * a[j * varies] * values[p]
            u[d] += push * a[d]
