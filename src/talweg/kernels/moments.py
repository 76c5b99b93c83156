"""Sums of squares, by column and by row."""

import math
from functools import singledispatch
from itertools import pairwise
from typing import Any

import numpy as np

from talweg.blocks.access import add_row, column, prefetch_row, row
from talweg.blocks.coded import CodedMatrix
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
    moments: Any = _coded_moments if isinstance(block.X, CodedMatrix) else _column_moments
    counted = moments(block.X, index, weight, index[weight.argmax()], origin, sums)
    present, first, second, nonzero = sums
    absent = np.where(nonzero == counted, 0.0, np.maximum(mass - present, 0.0))
    shift = (first - absent * origin) / (mass or 1.0)
    variance = np.maximum((second + absent * origin**2) / (mass or 1.0) - shift**2, 0.0)
    return mass, counted, origin + shift, variance, nonzero


@singledispatch
def row_squares(X: Any, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Σⱼ scaleⱼ (xⱼ − centreⱼ)² for each row; infinite or NaN if the row holds either."""
    out = np.empty(X.shape[0])
    _row_squares(X, centre, scale, out)
    return out


@row_squares.register
def _coded_squares(X: CodedMatrix, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    coding, basis, empty = X.coding, X.coding.basis, scale * centre**2
    out = np.full(X.rows, empty[coding.owner < 0].sum())
    if X.rest:
        out = row_squares(X.rest, np.where(coding.owner < 0, centre, 0.0), scale)
    for j, x in zip(coding.numeric, X.numbers, strict=True):
        out += scale[j] * (x - centre[j : j + 1]) ** 2
    lengths, at = np.diff(basis.indptr), basis.indices
    level = np.repeat(np.arange(len(lengths)), lengths)
    squares = np.bincount(level, scale[at] * (basis.data - centre[at]) ** 2, len(lengths))
    covered = np.bincount(level, empty[at], len(lengths))
    for codes, own, (start, stop) in zip(X.codes, coding.features, pairwise(coding.starts), strict=True):
        absent = np.where(lengths[start:stop] < len(own), np.maximum(empty[own].sum() - covered[start:stop], 0.0), 0.0)
        out += (squares[start:stop] + absent).take(codes)
    return out


def _coded_moments(
    X: CodedMatrix, index: np.ndarray, weight: np.ndarray, typical: int, origin: np.ndarray, sums: np.ndarray
) -> int:
    """As `_column_moments`, with each level standing for all of its rows."""
    coding, basis, live = X.coding, X.coding.basis, weight > 0
    if X.rest:
        _column_moments(X.rest, index, weight, typical, origin, sums)
    index, weight = index[live], weight[live]
    for j, x in zip(coding.numeric, X.numbers, strict=True):
        origin[j], values = x[typical], x.take(index).astype(float)
        s, values = weight * (values != 0), values - origin[j]
        sums[:, j] = s.sum(), s @ values, s @ values**2, np.count_nonzero(x.take(index))
    masses = np.zeros((2, basis.shape[0]))
    for codes, (start, stop) in zip(X.codes, pairwise(coding.starts), strict=True):
        own = slice(*basis.indptr[start + int(codes[typical]) :][:2])
        origin[basis.indices[own]], level = basis.data[own], codes.take(index).astype(np.intp)
        masses[:, start:stop] = np.bincount(level, weight, stop - start), np.bincount(level, minlength=stop - start)
    s, seen = np.repeat(masses, np.diff(basis.indptr), axis=1)
    values = basis.data - origin[basis.indices]
    sums += [np.bincount(basis.indices, each, len(origin)) for each in (s, s * values, s * values**2, seen)]
    return len(index)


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
