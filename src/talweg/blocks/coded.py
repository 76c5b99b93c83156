"""The layout of a table: plain numbers, and small integers that each stand for a few features.

A coded term has a basis with a row for each level, which says what features that level sets, and to what. A category,
a number with few values, a date and a spline on a discretised number are all of this kind. Scores are then look-ups and
gradients are histograms, and the design matrix is never formed (Wood, Li, Shaddick and Augustin, 2017).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.blocks import matrix
from talweg.blocks.matrix import Csr, Matrix, read_only

CODE_TYPES = (np.uint8, np.uint16, np.uint32)
#: About so many entries are written out at a time, for a pass that reads only compressed sparse rows.
WRITTEN_RUN = 1 << 19


def code_type(levels: int) -> type[np.unsignedinteger]:
    """The narrowest that can number so many levels."""
    return next(each for each in CODE_TYPES if levels <= np.iinfo(each).max + 1)


def basis_of(levels: int, level: Any, feature: Any, value: Any = 1.0) -> Csr:
    """The basis in which each `level` sets its `feature` to its `value`. They broadcast, and no pair may come twice."""
    level, feature, value = (each.ravel() for each in np.broadcast_arrays(level, feature, value))
    kept, width = np.flatnonzero(value != 0), int(feature.max()) + 1 if len(feature) else 0
    kept = kept[np.argsort(level[kept].astype(np.int64) * width + feature[kept], kind="stable")]
    starts = np.searchsorted(level[kept], np.arange(levels + 1))
    return Csr(value[kept].astype(float), feature[kept].astype(np.uint32), starts, (levels, width))


def filled_basis(table: np.ndarray, first: int = 0) -> Csr:
    """The basis that holds all of a table, with a row for each level, as the features from `first` on."""
    levels, width = table.shape
    indices = np.tile(np.arange(first, first + width, dtype=np.uint32), levels)
    starts = width * np.arange(levels + 1)
    return Csr(read_only(table.reshape(-1)), read_only(indices), read_only(starts), (levels, first + width))


@dataclass(frozen=True, eq=False)
class Coding:
    """What the numbers and codes of a `CodedMatrix` mean. All blocks of a table share one. `coding_of` makes it."""

    columns: int
    #: The feature that each plain number is.
    numeric: np.ndarray
    #: The bases of all terms, one below another, and the row at which each starts and the last one ends.
    basis: Csr
    starts: np.ndarray
    #: The term that sets each feature, counting plain numbers first. It is −1 for the others.
    owner: np.ndarray
    #: Each term's features, rising.
    features: tuple[np.ndarray, ...]
    #: For each feature, the largest size that a level gives it.
    largest: np.ndarray
    #: The most features that the numbers and terms set in one row, and the most levels that set one feature.
    row_length: int
    column_length: int


def coding_of(columns: int, numeric: Sequence[int], bases: Sequence[Csr]) -> Coding:
    """Features are numbered as in the whole matrix, and each belongs to at most one number or term."""
    features = [np.array([j]) for j in numeric] + [each.indices[each.indptr[0] : each.indptr[-1]] for each in bases]
    owner = np.full(columns, -1, np.int32)
    for term, own in enumerate(features):
        if (owner[own] >= 0).any():
            raise ValueError("two terms set the same feature")
        owner[own] = term
    whole: Any = matrix.stacked(basis_of(0, [], []), *bases)
    starts = np.cumsum([0, *(each.shape[0] for each in bases)])
    values, indices = read_only(whole.data, float), read_only(whole.indices, np.uint32)
    basis = Csr(values, indices, read_only(whole.indptr, np.int64), (int(starts[-1]), columns))
    order = np.argsort(owner, kind="stable")
    by_term = np.split(order, np.searchsorted(owner[order], len(numeric) + np.arange(len(bases))))[1:]
    largest = np.zeros(columns)
    np.maximum.at(largest, indices, np.abs(values))
    row_length = len(numeric) + sum(int(np.diff(each.indptr).max(initial=0)) for each in bases)
    lengths = row_length, int(np.bincount(indices).max(initial=0))
    return Coding(columns, np.array(numeric, np.intp), basis, starts, owner, tuple(by_term), largest, *lengths)


@dataclass(frozen=True, eq=False)
class CodedMatrix:
    """Some rows, held by column. `coded_matrix` makes one from parts that it checks."""

    coding: Coding
    rows: int
    #: An array for each of the coding's plain numbers, in float32 or float64.
    numbers: tuple[np.ndarray, ...]
    #: An array for each of its terms, in one of `CODE_TYPES`.
    codes: tuple[np.ndarray, ...]
    #: The features that belong to no number or term, such as hashed text. It is as wide as the whole matrix.
    rest: Csr | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.coding.columns

    def to_csr(self) -> Csr:
        """The same matrix with every entry written out."""
        coding, every = self.coding, np.arange(self.rows)
        parts = [(every, np.full(self.rows, j), x) for j, x in zip(coding.numeric, self.numbers, strict=True)]
        levels = (codes + start for codes, start in zip(self.codes, coding.starts[:-1, None], strict=True))
        sparse: list[Any] = [matrix.take_rows(coding.basis, each) for each in levels]
        for X in [*sparse, *([] if self.rest is None else [self.rest])]:
            span = slice(X.indptr[0], X.indptr[-1])
            parts.append((np.repeat(every, np.diff(X.indptr)), X.indices[span], X.data[span]))
        whole = basis_of(self.rows, *(np.concatenate(each) for each in zip((every[:0],) * 3, *parts, strict=True)))
        return Csr(read_only(whole.data), read_only(whole.indices), read_only(whole.indptr, np.int64), self.shape)


def coded_width(X: Any) -> int:
    """What `Rows.coded` is for blocks like this."""
    return len(X.numbers) + len(X.codes) if isinstance(X, CodedMatrix) and not X.rest else 0


def by_rows(X: Any, index: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """A matrix that holds these rows of X in a layout that is read row by row, and their numbers in it."""
    return (_take_rows(X, index).to_csr(), np.arange(len(index))) if isinstance(X, CodedMatrix) else (X, index)


def row_runs(X: Any, index: np.ndarray) -> Iterator[tuple[slice, Matrix, np.ndarray]]:
    """Stretches of the index, each with what `by_rows` gives. Few coded rows are written out at a time."""
    run = max(len(index), 1)
    if isinstance(X, CodedMatrix):
        run = WRITTEN_RUN // (1 + X.coding.row_length + (matrix.stored(X.rest) // max(X.rows, 1) if X.rest else 0)) + 1
    for first in range(0, len(index), run):
        yield slice(first, first + run), *by_rows(X, index[first : first + run])


def coded_matrix(
    coding: Coding, rows: int, numbers: Sequence[np.ndarray], codes: Sequence[np.ndarray], rest: Any = None
) -> CodedMatrix:
    """It shares the memory of every array that is contiguous and of a type that kernels read."""
    levels = np.diff(coding.starts)
    if (len(numbers), len(codes)) != (len(coding.numeric), len(levels)):
        raise ValueError("the numbers and codes are not those of the coding")
    if any(each.shape != (rows,) for each in (*numbers, *codes)):
        raise ValueError(f"every column must have {rows} rows")
    narrow = []
    for each, count in zip(codes, levels, strict=True):
        if rows and (each.max() >= count or (each.dtype.kind != "u" and each.min() < 0)):
            raise ValueError("a code is outside its term's levels")
        narrow.append(read_only(each, each.dtype if each.dtype in CODE_TYPES else code_type(count)))
    if rest is not None:
        rest = matrix.as_matrix(rest)
        rest = rest if matrix.is_canonical(rest) else matrix.canonical_copy(rest)
        used = rest.indices[rest.indptr[0] : rest.indptr[-1]]
        runs = np.array_split(used, len(used) // WRITTEN_RUN + 1)
        if rest.shape != (rows, coding.columns) or any((coding.owner[run] >= 0).any() for run in runs):
            raise ValueError("the sparse part must have the shape of the whole, and features of its own")
        rest = rest._replace(data=read_only(rest.data, np.float64), indices=read_only(rest.indices, np.uint32))
    plain = tuple(read_only(x, np.float32 if x.dtype == np.float32 else np.float64) for x in numbers)
    return CodedMatrix(coding, rows, plain, tuple(narrow), rest)


@matrix.as_matrix.register
def _as_matrix(X: CodedMatrix) -> Any:
    rest: Any = None if X.rest is None else matrix.as_matrix(X.rest)
    return X if rest is None else replace(X, rest=rest)


@matrix.stored.register
def _stored(X: CodedMatrix) -> int:
    return X.rows * (len(X.numbers) + len(X.codes)) + (0 if X.rest is None else matrix.stored(X.rest))


@matrix.stored_bytes.register
def _stored_bytes(X: CodedMatrix) -> int:
    return sum(each.nbytes for each in (*X.numbers, *X.codes)) + (0 if X.rest is None else matrix.stored_bytes(X.rest))


@matrix.row_range.register
def _row_range(X: CodedMatrix, start: int, stop: int) -> Any:
    numbers, codes = (tuple(each[start:stop] for each in part) for part in (X.numbers, X.codes))
    rest: Any = None if X.rest is None else matrix.row_range(X.rest, start, stop)
    return CodedMatrix(X.coding, len(range(X.rows)[start:stop]), numbers, codes, rest)


@matrix.take_rows.register
def _take_rows(X: CodedMatrix, index: np.ndarray) -> Any:
    numbers, codes = (tuple(read_only(each.take(index)) for each in part) for part in (X.numbers, X.codes))
    rest: Any = None if X.rest is None else matrix.take_rows(X.rest, index)
    return CodedMatrix(X.coding, len(index), numbers, codes, rest)


@matrix.stacked.register
def _stacked(first: CodedMatrix, *others: Any) -> Any:
    parts = (first, *others)
    numbers = tuple(read_only(np.concatenate(each)) for each in zip(*(X.numbers for X in parts), strict=True))
    codes = tuple(read_only(np.concatenate(each)) for each in zip(*(X.codes for X in parts), strict=True))
    rest: Any = None if first.rest is None else matrix.as_matrix(matrix.stacked(*(X.rest for X in parts)))
    return CodedMatrix(first.coding, sum(X.rows for X in parts), numbers, codes, rest)


@matrix.check_finite.register
def _check_finite(X: CodedMatrix, first_row: int = 0) -> None:
    for part, rows, _ in row_runs(X, np.arange(X.rows)):
        matrix.check_finite(rows, first_row + part.start)
