"""Sums of squares, by column and by row."""

import math
from functools import singledispatch
from typing import Any

import numpy as np

from talweg.blocks.access import add_row, column, prefetch_row, row
from talweg.blocks.matrix import Matrix
from talweg.blocks.random import spread
from talweg.blocks.rows import Block
from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel


@singledispatch
def column_moments(block: Block, share: float) -> tuple[float, int, np.ndarray, np.ndarray, np.ndarray]:
    """Of a share of the rows: their weight, their number, and each column's mean, variance and non-zeros."""
    index = block.every if share >= 1 else spread(len(block), math.ceil(share * len(block)), block.first)
    weight = block.weight[index]
    d, mass = block.X.shape[1], float(weight.sum())
    # Measured from a real row, a constant column has no variance at all and a large mean costs no digits.
    origin, sums = np.zeros(d), np.zeros((4, d))
    counted = _column_moments(block.X, index, weight, index[weight.argmax()], origin, sums)
    present, first, second, nonzero = sums
    absent = np.where(nonzero == counted, 0.0, np.maximum(mass - present, 0.0))
    shift = (first - absent * origin) / (mass or 1.0)
    variance = np.maximum((second + absent * origin**2) / (mass or 1.0) - shift**2, 0.0)
    return mass, counted, origin + shift, variance, nonzero


@singledispatch
def row_squares(X: Matrix, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Σⱼ scaleⱼ (xⱼ − centreⱼ)² for each row; infinite or NaN if the row holds either."""
    out = np.empty(X.shape[0])
    _row_squares(X, centre, scale, out)
    return out


@kernel
def _column_moments(
    X: Any, index: np.ndarray, weight: np.ndarray, typical: int, origin: np.ndarray, sums: np.ndarray
) -> int:
    d, zero = X.shape[1], pointer(origin, 0)
    present, first, second, nonzero = (
        pointer(sums, 0),
        pointer(sums, d),
        pointer(sums, 2 * d),
        pointer(sums, 3 * d),
    )
    add_row(X, typical, 1.0, zero)
    counted = 0
    for i in range(len(weight)):
        prefetch_row(X, index[min(i + 4, len(index) - 1)])
        values, columns, count = row(X, index[i])
        live = weight[i] > 0
        counted += live
        for p in range(count):
            j, seen = column(columns, p), np.float64((values[p] != 0) & live)
            s, x = weight[i] * seen, values[p] - zero[j]
            present[j] += s
            first[j] += s * x
            second[j] += s * x * x
            nonzero[j] += seen
    return counted


@kernel
def _row_squares(X: Any, centre: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    c, a, d = pointer(centre, 0), pointer(scale, 0), X.shape[1]
    empty = 0.0
    for j in range(d):
        empty += a[j] * c[j] * c[j]
    for i in range(len(out)):
        values, columns, count = row(X, i)
        total = covered = 0.0
        for p in range(count):
            j = column(columns, p)
            total += a[j] * (values[p] - c[j]) * (values[p] - c[j])
            if columns is not None:
                covered += a[j] * c[j] * c[j]
        out[i] = total if count == d else total + max(empty - covered, 0.0)
