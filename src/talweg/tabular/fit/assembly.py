"""Encoded rows as one block in memory. Each piece is copied into place and let go, so no row is held twice."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.blocks.coded import CodedMatrix, code_type, coded_matrix
from talweg.blocks.matrix import Csr
from talweg.blocks.pieces import RowChunk

#: Bytes that are copied before Arrow's allocator is told to give back the pieces, which it would keep for itself.
RELEASE_BYTES = 8 * 2**20


def assembled(pieces: Iterable[RowChunk], rows: int) -> tuple[Any, np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Stack pieces of the same layout.

    Parameters
    ----------
    pieces : iterable of RowChunk
    rows : int
        How many they have in all.

    Returns
    -------
    X, y, weight, offset
        The weights are None if they are all one.
    """
    wholes: list[np.ndarray] = []
    sparse: Csr | None = None
    weight = None
    done = copied = 0
    for piece in pieces:
        X, span = piece.X, slice(done, done := done + len(piece.y))
        parts = [piece.y, *([] if piece.offset is None else [piece.offset[:, 0]]), *_by_row(X)]
        wholes = wholes or [np.empty((rows, *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[span] = part
            copied += part.nbytes
        if isinstance(rest := X.rest if isinstance(X, CodedMatrix) else X, Csr):
            sparse = sparse or _without_entries(rest, rows)
            _extend(sparse, rest, span)
        if (piece.weight != 1).any():
            weight = np.ones(rows) if weight is None else weight
            weight[span] = piece.weight
        if copied > RELEASE_BYTES:
            pa.default_memory_pool().release_unused()
            copied = 0
    pa.default_memory_pool().release_unused()
    y, offset = wholes.pop(0), None if piece.offset is None else wholes.pop(0)
    if isinstance(X, CodedMatrix):
        plain = len(X.numbers)
        return coded_matrix(X.coding, rows, wholes[:plain], wholes[plain:], sparse), y, weight, offset
    return sparse or wholes[0], y, weight, offset


def _without_entries(like: Csr, rows: int) -> Csr:
    return Csr(like.data[:0].copy(), like.indices[:0].copy(), np.zeros(rows + 1, np.int64), (rows, like.shape[1]))


def _extend(whole: Csr, piece: Csr, rows: slice) -> None:
    """Fill in the next rows. The system lengthens a large array without copying it."""
    filled, entries = len(whole.data), slice(piece.indptr[0], piece.indptr[-1])
    whole.indptr[1:][rows] = piece.indptr[1:] + (filled - entries.start)
    for array, part in ((whole.data, piece.data[entries]), (whole.indices, piece.indices[entries])):
        array.resize(filled + len(part), refcheck=False)
        array[filled:] = part


def _by_row(X: Any) -> list[np.ndarray]:
    """The arrays that have one entry for each row. Early pieces may have narrower codes than later ones need."""
    if isinstance(X, CodedMatrix):
        types = map(code_type, np.diff(X.coding.starts))
        return [*X.numbers, *(codes.astype(kind, copy=False) for codes, kind in zip(X.codes, types, strict=True))]
    return [] if isinstance(X, Csr) else [X]
