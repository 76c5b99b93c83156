"""An ordered sweep of SAGA or SVRG steps: each row's gradient is corrected by one remembered for it."""

from typing import Any

import numpy as np

from talweg.blocks.access import add_row, column, row
from talweg.blocks.matrix import Csr, Matrix
from talweg.compiler.intrinsics import pointer, prefetch
from talweg.compiler.jit import kernel, loop
from talweg.kernels.bounds import bounded, bounds_array
from talweg.kernels.feed import AHEAD, Feed, next_row, row_slopes
from talweg.maths.methods.variance_reduced import proximal_step, repeated_steps
from talweg.maths.penalties.base import Penalty


def corrected_steps(
    X: Matrix,
    rows: Feed,
    rate: float,
    penalty: Penalty,
    intercept: bool,
    W: np.ndarray,
    remembered: np.ndarray,
    mean: np.ndarray,
    share: float,
) -> None:
    """Update W. `remembered` holds each row's weighted slopes, and `mean` the gradient that they add up to.

    With a `share`, one over the number of rows, both follow the steps as in SAGA. With zero they stay as in SVRG.
    """
    settings = rate, rate * penalty.l1, rate * penalty.l2, bounds_array(penalty), intercept, share, isinstance(X, Csr)
    _corrected_steps(X, rows, *settings, W, remembered, mean, np.zeros(W.shape[1]))


@loop
def _catch_up(
    W: Any, mean: Any, bounds: Any, j: int, rate: float, threshold: float, shrink: float, count: float
) -> None:
    """The steps that column j sat out. Its part of `mean` changes only in steps that it is in.

    Those steps all go one way, so one that meets a bound stays there, and the bounds can be applied last.
    """
    for k in range(W.shape[0]):
        w, push = pointer(W, k * W.shape[1] + j), rate * pointer(mean, k * W.shape[1] + j)[0]
        w[0] = bounded(repeated_steps(w[0], push, threshold, shrink, count), bounds, j)


@kernel
def _corrected_steps(
    X: Any,
    rows: Feed,
    rate: float,
    thresholds: np.ndarray,
    shrinks: np.ndarray,
    bounds: Any,
    intercept: bool,
    share: float,
    lazy: bool,
    W: np.ndarray,
    remembered: np.ndarray,
    mean: np.ndarray,
    steps_taken: np.ndarray,
) -> None:
    (K, p), steps = W.shape, len(rows.order)
    threshold, shrink, taken = pointer(thresholds, 0), pointer(shrinks, 0), pointer(steps_taken, 0)
    for r in range(steps):
        i = next_row(X, rows, r)
        prefetch(remembered, rows.order[min(r + AHEAD, steps - 1)] * K)
        values, columns, count = row(X, i)
        for q in range(count if lazy else 0):
            j = column(columns, q)
            _catch_up(W, mean, bounds, j, rate, threshold[j], shrink[j], r - taken[j])
            taken[j] = r + 1
        slope, old = row_slopes(X, rows, r, i, W, 1.0, None), pointer(remembered, rows.order[r] * K)
        for k in range(K):
            w, g, change = pointer(W, k * p), pointer(mean, k * p), slope[k] - old[k]
            for q in range(count):
                j = column(columns, q)
                push = rate * (change * values[q] + g[j])
                w[j] = bounded(proximal_step(w[j], push, threshold[j], shrink[j]), bounds, j)
            if intercept:
                w[p - 1] -= rate * (change + g[p - 1])
            if share:
                add_row(X, i, share * change, g)
                g[p - 1] += share * change
                old[k] = slope[k]
    for j in range(p - 1 if lazy else 0):
        _catch_up(W, mean, bounds, j, rate, threshold[j], shrink[j], steps - taken[j])
