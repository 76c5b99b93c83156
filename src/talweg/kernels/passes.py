"""Passes over a block. Each reads a row from memory once, and uses it twice while it is still in the cache.

Those marked `singledispatch` have another form for rows on a device, in talweg/torch/passes.py.
"""

from functools import singledispatch
from typing import Any

import numpy as np

from talweg.blocks.access import prefetch_row
from talweg.blocks.matrix import Csr, Matrix, stored
from talweg.blocks.rows import Block
from talweg.compiler.intrinsics import call, pointer, select
from talweg.compiler.jit import kernel, loop
from talweg.kernels.callbacks import derivatives
from talweg.kernels.products import add_rows, arranged, score_rows
from talweg.maths.losses.base import Loss

#: About this many stored numbers make a run, which stays in the cache between its two uses.
RUN = 2048


def _run_length(X: Matrix) -> int:
    """On wide sparse rows the coefficients and the gradient evict each other, so there they take long turns."""
    rows, columns = X.shape
    if isinstance(X, Csr) and columns > 4 * RUN:
        # A turn reads eight numbers for each coefficient, up to as many rows as keep their own numbers in the cache.
        return min(8 * columns * rows // (stored(X) + 1), 16384) + 1
    # Dense products take four rows at a time, and past 128 rows the call of the loss is no longer felt.
    return 4 * min(32, max(1, RUN * rows // (4 * stored(X) + 1)))


@singledispatch
def scores(X: Matrix, index: np.ndarray, W: np.ndarray) -> np.ndarray:
    """X[index] Wᵀ, the intercept included."""
    z = np.empty((len(index), len(W)))
    _scores(X, index, arranged(X, W), z, _run_length(X))
    return z


@singledispatch
def weighted_sum(X: Matrix, index: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """θᵀX[index], with the sum of θ in the intercept's place."""
    G = arranged(X, np.zeros((theta.shape[1], X.shape[1] + 1)))
    _weighted_sum(X, index, np.ascontiguousarray(theta), G, _run_length(X))
    return G


@singledispatch
def evaluate(block: Block, W: np.ndarray, loss: Loss, damping: float) -> tuple[float, np.ndarray]:
    """The weighted loss and its gradient. Each row's scores, slopes and curvature stay beside it."""
    X, workspace, run = block.X, block.workspace, _run_length(block.X)
    G = arranged(X, np.zeros_like(W))
    kept = workspace.scores, workspace.slopes, workspace.curvature
    scratch = np.empty(run * len(W))
    rows = block.every, block.y, block.weight, block.offset
    return _evaluate(X, *rows, arranged(X, W), *derivatives(loss, damping), *kept, G, run, scratch), G


@singledispatch
def curvature_product(X: Matrix, index: np.ndarray, omega: np.ndarray, V: np.ndarray) -> np.ndarray:
    """The product with V of the Hessian that these rows, with the weighted curvatures ω, make up."""
    G, run = arranged(X, np.zeros_like(V)), _run_length(X)
    _curvature_product(X, index, omega, arranged(X, V), G, run, np.empty(run * len(V)))
    return G


@singledispatch
def slope_change(omega: np.ndarray, change: np.ndarray) -> np.ndarray:
    """How rows' slopes change, to first order, when their scores do. It overwrites `change`."""
    _slope_change_all(omega, change)
    return change


@singledispatch
def along(block: Block, t: float, loss: Loss) -> tuple[float, float]:
    """The weighted loss and its derivative in t, at the scores start + t(scores − start). X is not read."""
    start, end = block.workspace.line_start, block.workspace.scores
    scratch = np.empty((4, 256 * end.shape[1]))  # 256 rows at a time stay in the first cache
    return _along(block.y, block.weight, start, end, t, *derivatives(loss), scratch)


@singledispatch
def sums_by(group: np.ndarray, weight: np.ndarray, values: np.ndarray, groups: int) -> np.ndarray:
    """The weighted sum of each group's rows of `values`, a row per group."""
    return np.stack([np.bincount(group, weight * each, groups) for each in values.T], axis=1)


@kernel
def _scores(X: Any, index: np.ndarray, W: np.ndarray, z: np.ndarray, run: int) -> None:
    for first in range(0, len(index), run):
        for ahead in range(first + run, min(first + run + min(run, 128), len(index))):
            prefetch_row(X, index[ahead])
        score_rows(X, pointer(index, first), min(run, len(index) - first), W, pointer(z, first * len(W)))


@kernel
def _weighted_sum(X: Any, index: np.ndarray, theta: np.ndarray, G: np.ndarray, run: int) -> None:
    for first in range(0, len(index), run):
        left = len(index) - first
        add_rows(X, pointer(index, first), min(run, left), pointer(theta, first * len(G)), G, left)


@kernel
def _evaluate(
    X: Any,
    every: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    offset: np.ndarray,
    W: np.ndarray,
    loss: int,
    settings: np.ndarray,
    scores: np.ndarray,
    slopes: np.ndarray,
    curvature: np.ndarray,
    G: np.ndarray,
    run: int,
    scratch: np.ndarray,
) -> float:
    K, total, work = W.shape[0], 0.0, pointer(scratch, 0)
    for first in range(0, len(y), run):
        count, rows, s = min(run, len(y) - first), pointer(every, first), pointer(weight, first)
        z, slope = pointer(scores, first * K), pointer(slopes, first * K)
        score_rows(X, rows, count, W, z)
        if len(offset):
            shift = pointer(offset, first * K)
            for r in range(count * K):
                z[r] += shift[r]
        call(
            loss,
            (pointer(settings, 0), count, pointer(y, first), z, work, slope, pointer(curvature, first * K)),
        )
        total += _weigh(count, s, work)
        if K == 1:
            for r in range(count):
                work[r] = select(s[r] > 0, s[r] * slope[r], 0.0)
        else:
            for r in range(count):
                for k in range(r * K, (r + 1) * K):
                    work[k] = s[r] * slope[k]
        add_rows(X, rows, count, work, G, len(y) - first)
    return total


@loop
def _weigh(count: int, s: Any, value: Any) -> float:
    """Σ s × value, in which a row of no weight counts for nothing even if its value overflowed."""
    total = 0.0
    for r in range(count):
        total += select(s[r] > 0, s[r] * value[r], 0.0)
    return total


@loop
def _slope_change(count: int, K: int, omega: Any, change: Any) -> None:
    """For one score this is ω × change. For softmax ω holds weight × probabilities."""
    if K == 1:
        for r in range(count):
            change[r] *= omega[r]
        return
    for r in range(count):
        mass = moment = 0.0
        for k in range(r * K, (r + 1) * K):
            mass += omega[k]
            moment += omega[k] * change[k]
        mean = select(mass > 0, moment / mass, 0.0)
        for k in range(r * K, (r + 1) * K):
            change[k] = omega[k] * (change[k] - mean)


@kernel
def _slope_change_all(omega: np.ndarray, change: np.ndarray) -> None:
    _slope_change(change.shape[0], change.shape[1], pointer(omega, 0), pointer(change, 0))


@kernel
def _curvature_product(
    X: Any, index: np.ndarray, omega: np.ndarray, V: np.ndarray, G: np.ndarray, run: int, scratch: np.ndarray
) -> None:
    K, work = V.shape[0], pointer(scratch, 0)
    for first in range(0, len(index), run):
        count, rows = min(run, len(index) - first), pointer(index, first)
        score_rows(X, rows, count, V, work)
        _slope_change(count, K, pointer(omega, first * K), work)
        add_rows(X, rows, count, work, G, len(index) - first)


@kernel
def _along(
    y: np.ndarray,
    weight: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    t: float,
    loss: int,
    settings: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, float]:
    K, room = end.shape[1], scratch.shape[1]
    z, value, slope = pointer(scratch, 0), pointer(scratch, room), pointer(scratch, 2 * room)
    total = derivative = 0.0
    for first in range(0, len(y), room // K):
        count, s = min(room // K, len(y) - first), pointer(weight, first)
        a, b = pointer(start, first * K), pointer(end, first * K)
        for r in range(count * K):
            z[r] = (1 - t) * a[r] + t * b[r]
        call(
            loss,
            (pointer(settings, 0), count, pointer(y, first), z, value, slope, pointer(scratch, 3 * room)),
        )
        total += _weigh(count, s, value)
        for r in range(count * K):
            z[r] = slope[r] * (b[r] - a[r])
        if K > 1:
            for r in range(count):
                summed = 0.0
                for k in range(r * K, (r + 1) * K):
                    summed += z[k]
                z[r] = summed
        derivative += _weigh(count, s, z)
    return total, derivative
