"""Some rows of the weighted Gram matrix Σ ω(x − c)(x − c)ᵀ, where each x ends in the intercept's 1."""

from typing import Any, NamedTuple

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel
from talweg.data.access import column, prefetch_row, row
from talweg.data.matrix import Matrix


class Request(NamedTuple):
    #: The columns whose rows of the matrix are wanted, rising. The last is the intercept's.
    pivots: np.ndarray
    #: c, with a zero for the intercept. Each column with c ≠ 0 costs as much as a full one.
    centre: np.ndarray
    #: Whether to cross the pivots with every column, or only with each other.
    wide: bool
    #: Whether to multiply non-zeros pair by pair, or hand whole rows to BLAS.
    pairwise: bool


def gram(X: Matrix, index: np.ndarray, omega: np.ndarray, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """The matrix's columns at the pivots, cut to the pivots' rows unless `wide`, and the matching diagonal."""
    pivots, p = request.pivots, X.shape[1] + 1
    wide = request.wide and len(pivots) < p
    out, diagonal = np.zeros((p if wide else len(pivots), len(pivots))), np.zeros(p)
    (_by_pairs if request.pairwise else _by_blas)(X, index, omega, request, wide, out, diagonal)
    if not wide:
        return out, out.diagonal().copy()
    diagonal[pivots] = out[pivots, np.arange(len(pivots))]
    return out, diagonal


def _by_blas(
    X: Matrix,
    index: np.ndarray,
    omega: np.ndarray,
    request: Request,
    wide: bool,
    out: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    p = X.shape[1] + 1
    run = max(min(len(request.pivots), 512), 32768 // p, 16)
    buffer, root = np.empty((min(run, len(index)), p)), np.sqrt(omega)
    for first in range(0, len(index), run):
        rows = buffer[: len(index) - first]
        _gather(X, index[first:], root[first:], request.centre, rows)
        chosen = rows if len(request.pivots) == p else rows.take(request.pivots, axis=1)
        out += (rows if wide else chosen).T @ chosen
        if wide:
            diagonal += np.einsum("ij,ij->j", rows, rows)


def _by_pairs(
    X: Matrix,
    index: np.ndarray,
    omega: np.ndarray,
    request: Request,
    wide: bool,
    out: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    pivots, p = request.pivots, X.shape[1] + 1
    slot = np.full(p, -1, np.int32)
    slot[pivots] = np.arange(len(pivots))
    shifted = np.flatnonzero((request.centre != 0) & ((slot >= 0) | wide))
    inner = np.zeros((len(pivots), len(pivots)))
    places, values = np.empty((3, p + 1), np.intp), np.empty((3, p + 1))
    _pairs(X, index, omega, slot, shifted, request.centre, wide, inner, out, diagonal, places, values)
    out[pivots if wide else slice(None)] = inner + inner.T - np.diag(inner.diagonal())


@kernel
def _gather(X: Any, index: np.ndarray, root: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    d, c = X.shape[1], pointer(centre, 0)
    for r in range(len(out)):
        prefetch_row(X, index[min(r + 4, len(index) - 1)])
        values, columns, count = row(X, index[r])
        target, factor = pointer(out, r * (d + 1)), root[r]
        if count < d:
            for j in range(d):
                target[j] = -factor * c[j]
        for p in range(count):
            j = column(columns, p)
            target[j] = factor * (values[p] - c[j])
        target[d] = factor


@kernel
def _pairs(
    X: Any,
    index: np.ndarray,
    omega: np.ndarray,
    slot: np.ndarray,
    shifted: np.ndarray,
    centre: np.ndarray,
    wide: bool,
    inner: np.ndarray,
    outer: np.ndarray,
    diagonal: np.ndarray,
    places: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Add each pair of pivots to one triangle or the other of `inner`, and each other pair to `outer`."""
    k, room, slots, c = len(inner), places.shape[1], pointer(slot, 0), pointer(centre, 0)
    found, heavy, light = pointer(places, 0), pointer(places, room), pointer(places, 2 * room)
    found_x, heavy_x, light_x = pointer(numbers, 0), pointer(numbers, room), pointer(numbers, 2 * room)
    squares, moved = pointer(diagonal, 0), pointer(shifted, 0)
    for r in range(len(index)):
        prefetch_row(X, index[min(r + 4, len(index) - 1)])
        values, columns, count = row(X, index[r])
        # Lists grow without branches: write first, then count the entry only if it belongs.
        length = 0
        for p in range(count):
            found[length], found_x[length] = column(columns, p), values[p]
            length += values[p] != 0
        p, listed = 0, length
        for q in range(len(shifted)):
            while p < listed and found[p] < moved[q]:
                p += 1
            if p < listed and found[p] == moved[q]:
                found_x[p] -= c[moved[q]]
            else:
                found[length], found_x[length] = moved[q], -c[moved[q]]
                length += 1
        heavies = lights = 0
        for p in range(length):
            place = slots[found[p]]
            heavy[heavies], heavy_x[heavies] = place, found_x[p]
            light[lights], light_x[lights] = found[p], found_x[p]
            heavies += place >= 0
            lights += place < 0
        heavy[heavies], heavy_x[heavies] = k - 1, 1.0
        for a in range(heavies + 1):
            target, factor = pointer(inner, heavy[a] * k), omega[r] * heavy_x[a]
            for b in range(a + 1):
                target[heavy[b]] += factor * heavy_x[b]
        for a in range(lights if wide else 0):
            target, factor = pointer(outer, light[a] * k), omega[r] * light_x[a]
            squares[light[a]] += factor * light_x[a]
            for b in range(heavies + 1):
                target[heavy[b]] += factor * heavy_x[b]
