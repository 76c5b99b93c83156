"""An ordered sweep of dual coordinate ascent: each row in turn gets its best θ, given the others'."""

from typing import Any

import numpy as np

from talweg.blocks.access import column, row
from talweg.blocks.rows import Block
from talweg.compiler.intrinsics import call, pointer, prefetch
from talweg.compiler.jit import kernel
from talweg.kernels import callbacks
from talweg.kernels.bounds import bounded
from talweg.kernels.feed import AHEAD, Feed, feed, next_row, prefetch_sparse_row
from talweg.maths.elementary import soft_threshold
from talweg.maths.losses.base import Loss


def dual_steps(
    block: Block,
    order: np.ndarray,
    loss: Loss,
    inverse_l2: np.ndarray,
    threshold: np.ndarray,
    bounds: np.ndarray | None,
    u: np.ndarray,
) -> None:
    """Update the workspace's `theta` and u = −Xᵀ(sθ)/l2. The coefficients are soft(u, threshold), within any bounds."""
    rows = feed(block, order, callbacks.dual_steps(loss), 1, 1.0)
    # Where all columns are alike, the kernel reads the first's numbers and saves two scattered loads.
    even = np.ptp(inverse_l2[:-1]) == 0 and np.ptp(threshold[:-1]) == 0
    _dual_steps(rows.X, rows, block.workspace.theta, inverse_l2, threshold, 0 if even else 1, bounds, u)


@kernel
def _dual_steps(
    X: Any,
    rows: Feed,
    thetas: np.ndarray,
    inverse_l2: np.ndarray,
    threshold: np.ndarray,
    varies: int,
    bounds: Any,
    U: np.ndarray,
) -> None:
    d, u, a, t = X.shape[1], pointer(U, 0), pointer(inverse_l2, 0), pointer(threshold, 0)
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
            z += x * bounded(soft_threshold(u[j], t[j * varies]), bounds, j)
            size += x * x * a[j * varies]
        before = theta[0]
        prefetch_sparse_row(X, rows, r)
        call(rows.loss, (pointer(rows.settings, 0), rows.y[r], z, s * size, theta))
        if theta[0] != before:
            push = s * (before - theta[0])
            for p in range(count):
                j = column(columns, p)
                u[j] += push * a[j * varies] * values[p]
            u[d] += push * a[d]
