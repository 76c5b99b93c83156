"""Passes in twice the working precision, for rows on which large terms cancel. They take about three times as long.

Each sum keeps the rounding errors of its products and additions in a second number. The result is then as accurate as
if it had been computed with 106 bits and rounded once.

Ogita, Rump and Oishi (2005), Accurate sum and dot product.
"""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from talweg.blocks.access import column, row
from talweg.blocks.coded import row_runs
from talweg.blocks.matrix import Matrix
from talweg.blocks.rows import Block
from talweg.compiler.intrinsics import fused, pointer
from talweg.compiler.jit import formula, kernel
from talweg.maths.elementary import Value
from talweg.maths.losses.base import Loss, damped


@formula
def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    absorbed = total - a
    return total, (a - (total - absorbed)) + (b - absorbed)


@formula
def _add_product(total: float, a: float, b: float) -> tuple[float, float]:
    """total + a × b, and what its two roundings lost."""
    product = fused(a, b, 0.0)  # a plain product might be merged with the sum below, and never be rounded
    total, lost = two_sum(total, product)
    return total, lost + fused(a, b, -product)


@dataclass(frozen=True)
class DoubleDouble:
    """Numbers that are each the sum of a high and a low part. Adding them keeps both, so blocks may cancel."""

    high: np.ndarray
    low: np.ndarray

    def __add__(self, other: "DoubleDouble") -> "DoubleDouble":
        high, lost = two_sum(self.high, other.high)
        return DoubleDouble(high, self.low + other.low + lost)

    def rounded(self) -> np.ndarray:
        return self.high + self.low


@singledispatch
def scores(X: Matrix, index: np.ndarray, W: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """X[index] Wᵀ, plus the intercept, plus the offsets of these rows if there are any."""
    z = np.array(offset, order="C") if len(offset) else np.zeros((len(index), len(W)))
    for part, rows, lines in row_runs(X, index):
        _add_scores(rows, lines, np.ascontiguousarray(W), z[part])
    return z


@singledispatch
def weighted_sum(X: Matrix, index: np.ndarray, theta: np.ndarray) -> DoubleDouble:
    """θᵀX[index], with the sum of θ in the intercept's place."""
    high, low = np.zeros((2, theta.shape[1], X.shape[1] + 1))
    for part, rows, lines in row_runs(X, index):
        _weighted_sum(rows, lines, np.ascontiguousarray(theta[part]), high, low)
    return DoubleDouble(high, low)


def evaluate(block: Block, W: np.ndarray, loss: Loss, damping: float) -> tuple[float, DoubleDouble, np.ndarray]:
    """As `passes.evaluate`: the weighted loss, its gradient and the masses. The workspace describes each row."""
    workspace, y, weight = block.workspace, block.y[:, None], block.weight[:, None]
    z = scores(block.X, block.every, W, block.offset)
    value, slope, curvature = loss.value(y, z.copy()), loss.slope(y, z.copy()), loss.curvature(y, z.copy())
    if damping > 0 and len(W) == 1:
        curvature = damped(value - loss.floor, slope, curvature, damping)
    workspace.scores[:], workspace.slopes[:], workspace.curvature[:] = z, slope, curvature
    value, slope, curvature = (np.where(weight > 0, weight * each, 0.0) for each in (value, slope, curvature))
    masses = np.array([abs(slope).sum(), curvature.sum()])
    return float(value.sum()), weighted_sum(block.X, block.every, slope), masses


@kernel
def _add_scores(X: Any, index: np.ndarray, W: np.ndarray, z: np.ndarray) -> None:
    d = X.shape[1]
    for r in range(len(index)):
        values, columns, count = row(X, index[r])
        for k in range(len(W)):
            w = pointer(W, k * (d + 1))
            high, low = two_sum(w[d], z[r, k])
            for p in range(count):
                high, lost = _add_product(high, np.float64(values[p]), w[column(columns, p)])
                low += lost
            z[r, k] = two_sum(high, low)[0]


@kernel
def _weighted_sum(X: Any, index: np.ndarray, theta: np.ndarray, high: np.ndarray, low: np.ndarray) -> None:
    d = X.shape[1]
    for r in range(len(index)):
        values, columns, count = row(X, index[r])
        for k in range(len(high)):
            sums, errors, factor = pointer(high, k * (d + 1)), pointer(low, k * (d + 1)), theta[r, k]
            for p in range(count):
                j = column(columns, p)
                sums[j], lost = _add_product(sums[j], factor, np.float64(values[p]))
                errors[j] += lost
            sums[d], lost = two_sum(sums[d], factor)
            errors[d] += lost
