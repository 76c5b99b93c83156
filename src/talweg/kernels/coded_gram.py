"""The weighted Gram matrix of coded rows, a block for each pair of terms, from histograms of their codes.

Li and Wood (2020), Faster model matrix crossproducts for large generalized linear models with discretized covariates.
"""

from functools import cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.access import column, row
from talweg.blocks.coded import CodedMatrix, Coding, basis_of, filled_basis
from talweg.blocks.matrix import Csr, as_matrix, row_range
from talweg.compiler.intrinsics import advanced, pointer
from talweg.compiler.jit import kernel
from talweg.kernels.lookups import add_transposed

#: A term with more features than this is split into its pivots and the others, so that no large block goes unused.
WIDE_TERM = 256
#: Plain numbers are gathered for so many rows at a time, which then stay in the second cache.
NUMBER_RUN = 4096
#: A histogram of two codes is kept to this many cells, which is 8 MB.
MAX_CELLS = 1 << 20
#: A product in BLAS costs about this share of one in a loop.
BLAS_SHARE = 0.15


class Side(NamedTuple):
    """Some features of one term."""

    term: int
    features: np.ndarray
    #: A row for each level and a column for each of these features. The array is there if it is mostly filled.
    basis: Csr
    dense: np.ndarray | None
    #: The row of the basis for each of the term's levels, if the many that set none of these features share one.
    merged: np.ndarray | None = None

    def codes(self, of_term: np.ndarray) -> np.ndarray:
        return of_term if self.merged is None else self.merged.take(of_term)

    def by_level(self, of_term: np.ndarray) -> np.ndarray:
        if self.merged is None:
            return of_term
        out = np.zeros((self.basis.shape[0], of_term.shape[1]))
        _add_by_code(self.merged, of_term, out)
        return out

    def transposed_times(self, by_level: np.ndarray) -> np.ndarray:
        if self.dense is not None:
            return self.dense.T @ by_level
        out = np.zeros((len(self.features), by_level.shape[1]))
        add_transposed(self.basis, by_level, out)
        return out

    @property
    def effort(self) -> float:
        """Of `transposed_times`, for each column."""
        return len(self.basis.data) * (1.0 if self.dense is None else BLAS_SHARE)


class Reach(NamedTuple):
    """Those of some features that are rows of the result, and those that are columns, as `_used` gives them."""

    rows: tuple[Any, Any] | None
    columns: tuple[Any, Any] | None


def coded_gram(
    X: CodedMatrix, index: np.ndarray, omega: np.ndarray, pivots: np.ndarray, covered: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix's `covered` rows at the pivots' columns, which are among them, and their diagonal.

    The rows' sparse part is not read.
    """
    p, omega = X.shape[1] + 1, np.array(omega)
    slot, line = np.full((2, p), -1)
    slot[pivots], line[covered] = np.arange(len(pivots)), np.arange(len(covered))
    out, diagonal, sums = np.zeros((len(covered), len(pivots))), np.zeros(p), np.zeros(p)

    def write(first: Reach, second: Reach, block: np.ndarray) -> None:
        for a, b, part in ((first, second, block), (second, first, block.T))[: 1 + (first is not second)]:
            if a.rows and b.columns:
                (own_rows, rows), (own_columns, columns) = a.rows, b.columns
                cells = (rows, columns) if slice in (type(rows), type(columns)) else np.ix_(rows, columns)
                out[cells] = part[own_rows][:, own_columns]

    def reach(features: np.ndarray) -> Reach:
        return Reach(_used(line[features]), _used(slot[features]))

    sides, left = _sides(X.coding, slot >= 0, line >= 0, centre)
    codes = {t: X.codes[t].take(index).astype(np.uint32, copy=False) for t in {side.term for side in sides}}
    plain = np.append(X.coding.numeric, p - 1)
    inner, by_level = _with_numbers(X, index, omega, centre[plain], codes)
    numbers, reaches = reach(plain), [reach(side.features) for side in sides]
    write(numbers, numbers, inner)
    diagonal[plain], sums[plain] = inner.diagonal(), inner[-1]
    for side, own in zip(sides, reaches, strict=True):
        block = side.transposed_times(own_sums := side.by_level(by_level[side.term]))
        write(own, numbers, block)
        sums[side.features] = block[:, -1]
        if not (slot[side.features] >= 0).all():
            mass = np.repeat(own_sums[:, -1], np.diff(side.basis.indptr))
            diagonal[side.features] = np.bincount(side.basis.indices, mass * side.basis.data**2, len(side.features))
    own_codes = cache(lambda i: sides[i].codes(codes[sides[i].term]))
    for pair in combinations_with_replacement(range(len(sides)), 2):
        if any(reaches[i].columns for i in pair):
            i, j = min(pair, pair[::-1], key=lambda x: min(_costs(sides[x[0]], sides[x[1]], len(omega))))
            a, b = sides[i], sides[j]
            if a.term == b.term:
                every = np.arange(len(by_level[a.term]), dtype=np.uint32)
                block = _between(a, b, a.codes(every), b.codes(every), by_level[a.term][:, -1].copy())
            else:
                block = _between(a, b, own_codes(i), own_codes(j), omega)
            write(reaches[i], reaches[j], (block + block.T) / 2 if a is b else block)
    if left.any():
        half = sums - inner[-1, -1] * left / 2
        out -= np.outer(left[covered], half[pivots]) + np.outer(half[covered], left[pivots])
        diagonal -= 2 * left * half
    diagonal[pivots] = out[line[pivots], slot[pivots]]
    return out, np.maximum(diagonal[covered], 0.0)


def _used(places: np.ndarray) -> tuple[Any, Any] | None:
    """Which of these places are not negative, and those places. Slices are much faster, where they serve."""
    own = np.flatnonzero(places >= 0)
    indices = [
        slice(each[0], each[-1] + 1) if len(each) and all(np.diff(each) == 1) else each for each in (own, places[own])
    ]
    return (indices[0], indices[1]) if len(own) else None


def _sides(coding: Coding, pivot: np.ndarray, covered: np.ndarray, centre: np.ndarray) -> tuple[list[Side], np.ndarray]:
    """The sides that are needed, and the part of the centre that is left to be taken from their sums.

    A feature is centred in its basis if that is filled anyway, or if centring it afterwards could cost digits.
    """
    sides, left = [], centre.copy()
    left[coding.numeric] = 0.0
    for term, own in enumerate(coding.features):
        basis = row_range(coding.basis, *coding.starts[term : term + 2])
        levels, span = basis.shape[0], slice(basis.indptr[0], basis.indptr[-1])  # type: ignore[union-attr]
        for features in (own[pivot[own]], own[~pivot[own]]) if len(own) > WIDE_TERM else (own,):
            if not covered[features].any():
                continue
            if len(features) == len(own) and span.stop - span.start == levels * len(own):
                dense = coding.basis.data[span].reshape(levels, -1) - centre[own]
                sides.append(Side(term, own, filled_basis(dense), dense))
                left[own] = 0.0
                continue
            place = np.full(len(centre), -1)
            place[features] = np.arange(len(features))
            level = np.repeat(np.arange(levels), np.diff(basis.indptr))  # type: ignore[union-attr]
            feature, value = place[coding.basis.indices[span]], coding.basis.data[span]
            level, value, feature = (each[feature >= 0] for each in (level, value, feature))
            common = 2 * np.bincount(feature, minlength=len(features)) > levels
            merged, kept = None, levels
            if 2 * len(level) < levels:
                is_used = np.bincount(level, minlength=levels) > 0
                merged, kept = (is_used.cumsum() * is_used).astype(np.uint32), int(is_used.sum()) + 1
                level = merged[level]
            early = (centre[features] != 0) & (common | (2 * abs(centre[features]) > coding.largest[features]))
            moved, filled = early[feature], np.tile(-centre[features[early]], (kept, 1))
            filled[level[moved], (early.cumsum() - 1)[feature[moved]]] += value[moved]
            added = np.broadcast_arrays(np.arange(kept)[:, None], np.flatnonzero(early), filled)
            entries = (np.append(a[~moved], b) for a, b in zip((level, feature, value), added, strict=True))
            sides.append(Side(term, features, as_matrix(basis_of(kept, *entries)), None, merged))  # type: ignore[arg-type]
            left[features[early]] = 0.0
    return sides, left


def _with_numbers(
    X: CodedMatrix, index: np.ndarray, omega: np.ndarray, centre: np.ndarray, codes: dict[int, np.ndarray]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The block of the plain numbers and the intercept, and their weighted sums by each term's level."""
    size, levels = len(centre), np.diff(X.coding.starts)
    inner, by_level = np.zeros((size, size)), {t: np.zeros((levels[t], size)) for t in codes}
    run = NUMBER_RUN if X.numbers else max(len(index), 1)
    for first in range(0, len(index), run):
        part = slice(first, first + run)
        values = np.ones((size, len(index[part])))
        for j, x in enumerate(X.numbers):
            values[j] = x.take(index[part])
        values -= centre[:, None]
        weighted = np.multiply(values.T, omega[part, None], order="C")
        inner += values @ weighted
        for t, sums in by_level.items():
            _add_by_code(codes[t][part], weighted, sums)
    return (inner + inner.T) / 2, by_level


def _costs(a: Side, b: Side, count: int) -> tuple[float, float]:
    """Of `_between` on so many rows: by a histogram of both codes, and by adding b's basis to a's levels."""
    rows, columns = a.basis.shape[0], b.basis.shape[0]
    last_product = len(b.features) * (rows + a.effort) / 2
    by_histogram = count + rows * (columns + b.effort) / 4 if rows * columns <= MAX_CELLS else np.inf
    by_rows = count * (1 + len(b.basis.data) / columns / (1 if b.dense is None else 4))
    return by_histogram + last_product, by_rows + last_product


def _between(a: Side, b: Side, first: np.ndarray, second: np.ndarray, omega: np.ndarray) -> np.ndarray:
    """Σ ω a[first]ᵀ b[second]"""
    rows, columns, width = a.basis.shape[0], b.basis.shape[0], len(b.features)
    by_histogram, by_rows = _costs(a, b, len(omega))
    if by_histogram < by_rows:
        return a.transposed_times(
            np.ascontiguousarray(b.transposed_times(histogram(second, first, omega, columns, rows)).T)
        )
    half = np.zeros((rows, width))
    _add_levels(first, second, omega, b.basis, half)
    return a.transposed_times(half)


def histogram(first: np.ndarray, second: np.ndarray, omega: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The sum of ω for each pair of codes, which are uint32."""
    out = np.zeros((rows, columns))
    _histogram(first, second, omega, out)
    return out


@kernel
def _histogram(first: np.ndarray, second: np.ndarray, omega: np.ndarray, out: np.ndarray) -> None:
    a, b, s, cell, width = pointer(first, 0), pointer(second, 0), pointer(omega, 0), pointer(out, 0), out.shape[1]
    quarter = len(omega) // 4
    for i in range(quarter):  # neighbouring rows often share a cell, and would wait for each other
        for r in (i, i + quarter, i + 2 * quarter, i + 3 * quarter):
            cell[a[r] * width + b[r]] += s[r]
    for r in range(4 * quarter, len(omega)):
        cell[a[r] * width + b[r]] += s[r]


@kernel
def _add_levels(first: np.ndarray, second: np.ndarray, omega: np.ndarray, basis: Csr, out: np.ndarray) -> None:
    """out[first] += ω basis[second]"""
    a, b, s, width = pointer(first, 0), pointer(second, 0), pointer(omega, 0), out.shape[1]
    for r in range(len(omega)):
        values, columns, count = row(basis, np.intp(b[r]))
        target, factor = pointer(out, a[r] * width), s[r]
        if count == width:
            for p in range(count):
                target[p] += factor * values[p]
        else:
            for p in range(count):
                target[column(columns, p)] += factor * values[p]


@kernel
def _add_by_code(codes: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    code, width, x, sums = pointer(codes, 0), values.shape[1], pointer(values, 0), pointer(out, 0)
    if width == 1:
        for r in range(len(codes)):
            sums[code[r]] += x[r]
        return
    for r in range(len(codes)):
        source, target = advanced(x, r * width), advanced(sums, code[r] * width)
        for j in range(width):
            target[j] += source[j]
