"""Passes over a block. Each reads a row from memory once, and uses it twice while it is still in the cache.

Those marked `singledispatch` have another form for rows on a device, in talweg/torch/passes.py.
"""

import math
from functools import singledispatch
from typing import Any

import numpy as np

from talweg.blocks.coded import CodedMatrix
from talweg.blocks.matrix import Csr, Matrix, stored
from talweg.blocks.rows import Block
from talweg.compiler.intrinsics import call, pointer, select
from talweg.compiler.jit import formula, kernel, loop
from talweg.kernels import lookups
from talweg.kernels.callbacks import derivatives
from talweg.kernels.products import add_rows, arranged, collected, note_largest, readable, score_rows, zero_sums
from talweg.kernels.tiles import OVERREAD
from talweg.maths.losses.base import Loss

#: About this many stored numbers make a run, which stays in the cache between its two uses.
RUN, TILED_RUN = 2048, 32768
#: A run has at most this many dense or sparse rows. The call of the loss is no longer felt, and in short runs the
#: waits for the rows' own numbers overlap the arithmetic.
MAX_DENSE_RUN, MAX_SPARSE_RUN = 128, 32
#: So many coefficients and their gradient fit in the second cache together.
CACHED_COEFFICIENTS = 1 << 16
#: A partial sum covers at least this many stored numbers for each column, so that adding it to the total costs little.
ROWS_PER_PARTIAL_SUM = 64
#: So many rows' scores stay in the first cache.
LINE_RUN = 256
NOT_WANTED = np.empty(0)


def _run_length(X: Matrix, scores: int = 1) -> int:
    """On wide sparse rows the coefficients and the gradient evict each other, so there they take long turns."""
    rows, columns = X.shape
    if isinstance(X, CodedMatrix):
        return lookups.RUN
    if isinstance(X, Csr) and columns * scores > CACHED_COEFFICIENTS:
        # A turn reads eight numbers for each coefficient, up to as many rows as keep their own numbers in the cache.
        return min(8 * columns * rows // (stored(X) + 1), 16384) + 1
    row = stored(X) // (rows or 1) + 1
    if scores > 1:  # a turn of the coefficients, and one of their sums, is then worth a run that fills the second cache
        return 4 * min(16, max(4, TILED_RUN // (4 * row)))
    most = MAX_SPARSE_RUN if isinstance(X, Csr) else MAX_DENSE_RUN
    return max(4, min(most, RUN // row // 8 * 8))  # the loss takes eight rows at a time, and dense products four


@singledispatch
def scores(X: Matrix, index: np.ndarray, W: np.ndarray) -> np.ndarray:
    """X[index] Wᵀ, the intercept included."""
    z = np.empty((len(index), len(W)))
    _scores(readable(X), index, arranged(X, W), z, _run_length(X, len(W)))
    return z


@singledispatch
def weighted_sum(X: Matrix, index: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """θᵀX[index], with the sum of θ in the intercept's place."""
    K = theta.shape[1]
    G = zero_sums(X, K)
    flat = theta.ravel() if K == 1 else np.append(theta, np.zeros(OVERREAD))
    _weighted_sum(readable(X), index, K, flat, G, _run_length(X, K))
    return collected(X, G, K)


@singledispatch
def partial_sum_rows(X: Matrix, scores: int) -> int:
    """How many rows `evaluate` sums before it adds them to the total. Two levels round far less than one long sum."""
    rows, run = X.shape[0], _run_length(X, scores)
    sums = X.shape[1] + (X.coding.basis.shape[0] if isinstance(X, CodedMatrix) else 0)
    affordable = ROWS_PER_PARTIAL_SUM * sums * rows // (stored(X) + 1)
    return run * (max(math.isqrt(rows), affordable) // run + 1)


@singledispatch
def evaluate(
    block: Block, W: np.ndarray, loss: Loss, damping: float, largest: np.ndarray = NOT_WANTED
) -> tuple[float, np.ndarray, np.ndarray]:
    """The weighted loss, its gradient, and the masses Σs|slope| and Σs × curvature, from which its rounding follows.

    Each row's scores, slopes and curvature stay beside it. If `largest` has a zero for each column, it is raised to a
    bound on that column's values.
    """
    X, workspace, run = block.X, block.workspace, _run_length(block.X, len(W))
    stride = partial_sum_rows(X, len(W))
    G = zero_sums(X, len(W))
    part = G if stride >= len(block) else zero_sums(X, len(W))
    kept = workspace.scores, workspace.slopes, workspace.curvature
    scratch, masses = np.zeros(run * len(W) + OVERREAD), np.zeros(2)
    rows = block.every, block.y, block.weight, block.offset
    sizes = np.append(largest, 0.0) if len(largest) else largest
    sums = G, part, masses, sizes
    function = derivatives(loss, damping)
    # With only intercepts there are no products to sum. A value of X that is no number still reaches the gradient.
    intercepts = NOT_WANTED if W[:, :-1].any() else W[:, -1].copy()
    value = _evaluate(readable(X), *rows, arranged(X, W), intercepts, *function, *kept, *sums, run, stride, scratch)
    if len(largest):
        np.maximum(sizes[:-1], sizes[-1], out=largest)
    if isinstance(X, CodedMatrix) and len(largest):
        np.maximum(largest, X.coding.largest, out=largest)
        if X.rest:
            largest[X.coding.owner < 0] = abs(X.rest.data[X.rest.indptr[0] : X.rest.indptr[-1]]).max(initial=0.0)
    return value, collected(X, G, len(W)), masses


def row_length(X: Matrix) -> int:
    """The most products in a score."""
    if isinstance(X, CodedMatrix):
        return X.coding.row_length + (row_length(X.rest) if X.rest else 0)
    return int(np.diff(X.indptr).max()) if isinstance(X, Csr) else X.shape[1]


def gradient_depth(X: Matrix, scores: int) -> int:
    """The most additions that a row's term passes through in the gradient of `evaluate`."""
    rows, stride = X.shape[0], partial_sum_rows(X, scores)
    return min(rows, stride + rows // stride + 1 + (X.coding.column_length if isinstance(X, CodedMatrix) else 0))


@singledispatch
def curvature_product(X: Matrix, index: np.ndarray, omega: np.ndarray, V: np.ndarray) -> np.ndarray:
    """The product with V of the Hessian that these rows, with the weighted curvatures ω, make up."""
    G, run = zero_sums(X, len(V)), _run_length(X, len(V))
    _curvature_product(readable(X), index, omega, arranged(X, V), G, run, np.zeros(run * len(V) + OVERREAD))
    return collected(X, G, len(V))


@singledispatch
def slope_change(omega: np.ndarray, change: np.ndarray) -> np.ndarray:
    """How rows' slopes change, to first order, when their scores do. It overwrites `change`."""
    _slope_change_all(omega, change)
    return change


@singledispatch
def along(block: Block, t: float, loss: Loss) -> tuple[float, float]:
    """The weighted loss and its derivative in t, at the scores start + t(scores − start). X is not read."""
    start, end = block.workspace.line_start, block.workspace.scores
    scratch = np.empty((4, LINE_RUN * end.shape[1]))
    return _along(block.y, block.weight, start, end, t, *derivatives(loss), scratch)


@singledispatch
def sums_by(group: np.ndarray, weight: np.ndarray, values: np.ndarray, groups: int) -> np.ndarray:
    """The weighted sum of each group's rows of `values`, a row per group."""
    return np.stack([np.bincount(group, weight * each, groups) for each in values.T], axis=1)


@loop
def _next_run(run: int, left: int) -> tuple[int, int, int]:
    """The start, middle and end of the run after this one, counted from this one's start."""
    return min(run, left), min(run + run // 2, left), min(2 * run, left)


@kernel
def _scores(X: Any, index: np.ndarray, W: np.ndarray, z: np.ndarray, run: int) -> None:
    K = z.shape[1]
    for first in range(0, len(index), run):
        count, _, end = _next_run(run, len(index) - first)
        score_rows(X, pointer(index, first), count, K, W, pointer(z, first * K), (count, end))


@kernel
def _weighted_sum(X: Any, index: np.ndarray, K: int, theta: np.ndarray, G: np.ndarray, run: int) -> None:
    for first in range(0, len(index), run):
        count, _, end = _next_run(run, len(index) - first)
        add_rows(X, pointer(index, first), count, K, pointer(theta, first * K), G, (count, end))


@kernel
def _evaluate(
    X: Any,
    every: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    offset: np.ndarray,
    W: np.ndarray,
    intercepts: np.ndarray,
    loss: int,
    settings: np.ndarray,
    scores: np.ndarray,
    slopes: np.ndarray,
    curvature: np.ndarray,
    G: np.ndarray,
    part: np.ndarray,
    masses: np.ndarray,
    largest: np.ndarray,
    run: int,
    stride: int,
    scratch: np.ndarray,
) -> float:
    K, work = scores.shape[1], pointer(scratch, 0)
    total = subtotal = 0.0
    for first in range(0, len(y), run):
        count, middle, end = _next_run(run, len(y) - first)
        rows, s = pointer(every, first), pointer(weight, first)
        z, slope = pointer(scores, first * K), pointer(slopes, first * K)
        if len(intercepts):
            for r in range(count):
                for k in range(K):
                    z[r * K + k] = intercepts[k]
            middle = count
        else:
            score_rows(X, rows, count, K, W, z, (count, middle))
        if len(offset):
            shift = pointer(offset, first * K)
            for r in range(count * K):
                z[r] += shift[r]
        call(
            loss,
            (pointer(settings, 0), count, pointer(y, first), z, work, slope, pointer(curvature, first * K)),
        )
        subtotal += _weigh(count, s, work)
        if K == 1:
            masses[1] += _weigh(count, s, pointer(curvature, first))
            for r in range(count):
                work[r] = select(s[r] > 0, s[r] * slope[r], 0.0)
        else:
            for r in range(count):
                masses[1] += s[r]  # the probabilities sum to one
                for k in range(r * K, (r + 1) * K):
                    work[k] = s[r] * slope[k]
        mass = 0.0
        for r in range(count * K):
            mass += abs(work[r])
        masses[0] += mass
        add_rows(X, rows, count, K, work, part, (middle, end))
        if len(largest):
            note_largest(X, first, count, largest)
        if stride < len(y) and ((first + run) % stride == 0 or first + run >= len(y)):
            total, subtotal = _plus(total, subtotal), 0.0
            whole, some = pointer(G, 0), pointer(part, 0)
            for j in range(G.size):
                whole[j], some[j] = whole[j] + some[j], 0.0
    return _plus(total, subtotal)


@formula
def _plus(a: float, b: float) -> float:
    """An addition that the compiler may not merge with the sums around it."""
    return a + b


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
    K, work = omega.shape[1], pointer(scratch, 0)
    for first in range(0, len(index), run):
        (count, middle, end), rows = _next_run(run, len(index) - first), pointer(index, first)
        score_rows(X, rows, count, K, V, work, (count, middle))
        _slope_change(count, K, pointer(omega, first * K), work)
        add_rows(X, rows, count, K, work, G, (middle, end))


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
