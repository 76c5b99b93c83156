"""Products of rows with several scores at once, in tiles whose sums stay in the vector registers.

As in the inner kernel of a matrix product (Goto and van de Geijn, 2008), each loaded number is used several times.
Coefficients and their sums lie in a table from `aligned_table`, with a line for each column and the intercept last.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.blocks.access import aligned_empty, prefetch_share, row
from talweg.compiler.deferred import cgutils, ir, types
from talweg.compiler.intrinsics import add_lanes, advanced, multiply_add, pointer, vector_at
from talweg.compiler.jit import intrinsic, loop

#: A tile has four lines of up to `WIDTH` sums, which fill twelve of the sixteen registers of AVX2.
WIDTH, VECTOR = 12, 4
#: A line is rounded up to whole vectors, so a tile reads up to this many numbers past the last that it needs.
OVERREAD = VECTOR - 1


def aligned_table(lines: int, scores: int) -> np.ndarray:
    """Zeros, with each line padded to whole vectors. None of those spans two cache lines, which would double its cost.

    What kernels add to the padding means nothing.
    """
    table = aligned_empty(lines * -(-scores // VECTOR) * VECTOR, float).reshape(lines, -1)
    table.fill(0.0)
    return table


@loop
def score_tiles(X: Any, rows: Any, count: int, K: int, W: Any, z: Any, coming: Any) -> None:
    """z ← X[rows] Wᵀ, for dense rows."""
    d, lanes = X.shape[1], W.shape[1]
    for r in range(0, count, 4):  # a short last group repeats a row
        prefetch_share(X, rows, coming, r, count)
        x0, x1 = pointer(X, rows[r] * d), pointer(X, rows[min(r + 1, count - 1)] * d)
        x2, x3 = pointer(X, rows[min(r + 2, count - 1)] * d), pointer(X, rows[min(r + 3, count - 1)] * d)
        for k in range(0, K, WIDTH):
            width, intercept = min(WIDTH, K - k), pointer(W, d * lanes + k)
            sums = _tile(width, d, None, 1, (x0, x1, x2, x3), pointer(W, k), lanes)
            for m in range(min(4, count - r)):
                for c in range(width):
                    z[(r + m) * K + k + c] = sums[m * WIDTH + c] + intercept[c]


@loop
def add_tiles(X: Any, rows: Any, count: int, K: int, theta: Any, G: Any, coming: Any) -> None:
    """G ← G + θᵀX[rows], for dense rows. θ is followed by `OVERREAD` more numbers."""
    d, lanes = X.shape[1], G.shape[1]
    for r in range(count):
        _add_line(K, pointer(G, d * lanes), advanced(theta, r * K))
    for j in range(0, d, 4):  # a short last group repeats a column
        prefetch_share(X, rows, coming, j, d)
        x0, x1 = pointer(X, j), pointer(X, min(j + 1, d - 1))
        x2, x3 = pointer(X, min(j + 2, d - 1)), pointer(X, min(j + 3, d - 1))
        for k in range(0, K, WIDTH):
            width = min(WIDTH, K - k)
            sums = _tile(width, count, rows, d, (x0, x1, x2, x3), advanced(theta, k), K)
            for m in range(min(4, d - j)):
                _add_line(width, pointer(G, (j + m) * lanes + k), advanced(sums, m * WIDTH))


@loop
def score_sparse_row(X: Any, i: int, K: int, W: Any, z: Any) -> None:
    """z ← X[i] Wᵀ"""
    (values, columns, length), lanes = row(X, i), W.shape[1]
    for k in range(0, K, WIDTH):
        width, intercept = min(WIDTH, K - k), pointer(W, X.shape[1] * lanes + k)
        sums = _sum_of_lines(width, length, values, columns, pointer(W, k), lanes)
        for c in range(width):
            z[k + c] = sums[c] + intercept[c]


@loop
def add_sparse_row(X: Any, i: int, K: int, theta: Any, G: Any) -> None:
    """G ← G + θᵀX[i], where θ is followed by `OVERREAD` more numbers."""
    (values, columns, length), lanes = row(X, i), G.shape[1]
    _add_line(K, pointer(G, X.shape[1] * lanes), theta)
    for k in range(0, K, WIDTH):
        _add_to_lines(min(WIDTH, K - k), length, values, columns, pointer(G, k), lanes, advanced(theta, k))


@loop
def _add_line(width: int, target: Any, source: Any) -> None:
    for k in range(0, width, VECTOR):
        add_lanes(VECTOR, k, target, (1.0,), (source,))


def _for_width(builder: Any, width: Any, write: Callable[[int], None]) -> None:
    """Write code for each number of vectors that a tile may have, to be run where that many cover `width`."""
    for vectors in range(1, WIDTH // VECTOR + 1):
        spare = builder.sub(width.type(vectors * VECTOR), width)
        with builder.if_then(builder.icmp_unsigned("<", spare, width.type(VECTOR))):
            write(vectors)


def _places(builder: Any, start: Any, offset: Any, vectors: int) -> list[Any]:
    """The addresses of so many vectors, one after another from start[offset]."""
    first, kind = builder.gep(start, [offset]), ir.VectorType(ir.DoubleType(), VECTOR)
    return [vector_at(builder, first, offset.type(VECTOR * n), kind) for n in range(vectors)]


def _zeros(builder: Any, vectors: int) -> list[Any]:
    """Places for sums, which the compiler keeps in registers."""
    return [cgutils.alloca_once_value(builder, ir.VectorType(ir.DoubleType(), VECTOR)(None)) for _ in range(vectors)]


def _loaded(builder: Any, places: list[Any]) -> list[Any]:
    return [builder.load(place, align=8) for place in places]


def _store(builder: Any, places: list[Any], vectors: list[Any]) -> None:
    for place, vector in zip(places, vectors, strict=True):
        builder.store(vector, place, align=8)


def _accumulate(builder: Any, places: list[Any], factor: Any, vectors: list[Any]) -> None:
    pairs = zip(_loaded(builder, places), vectors, strict=True)
    _store(builder, places, [multiply_add(builder, total, factor, vector) for total, vector in pairs])


def _item(context: Any, builder: Any, kind: Any, start: Any, i: Any, wanted: Any) -> Any:
    """start[i] as the wanted type, for a pointer of this kind."""
    return context.cast(builder, builder.load(builder.gep(start, [i])), kind.dtype, wanted)


@intrinsic
def _tile(typing: Any, width: Any, count: Any, index: Any, stride: Any, lines: Any, B: Any, B_stride: Any) -> Any:
    """A pointer to Σᵢ line[index[i] × stride] × B[i × B_stride + c], for each of four lines and each c < width.

    The sums of a line are `WIDTH` apart, and hold until the next call. With no index, i stands for index[i].
    """
    whole, numbers = types.intp, types.CPointer(types.float64)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width, count, places, stride, starts, B, B_stride = arguments
        out = cgutils.alloca_once(builder, ir.DoubleType(), size=4 * WIDTH)

        def write(vectors: int) -> None:
            totals = [_zeros(builder, vectors) for _ in range(4)]
            with cgutils.for_range(builder, count) as step:
                i = step.index
                at = builder.mul(i if index == types.none else builder.load(builder.gep(places, [i])), stride)
                shared = _loaded(builder, _places(builder, B, builder.mul(i, B_stride), vectors))
                for line, start in zip(totals, cgutils.unpack_tuple(builder, starts), strict=True):
                    _accumulate(builder, line, _item(context, builder, lines.dtype, start, at, types.float64), shared)
            for m, line in enumerate(totals):
                _store(builder, _places(builder, out, count.type(m * WIDTH), vectors), _loaded(builder, line))

        _for_width(builder, width, write)
        return out

    return numbers(whole, whole, index, whole, lines, numbers, whole), build


def _entry(context: Any, builder: Any, signature: Any, arguments: Any, p: Any, vectors: int) -> tuple[Any, list[Any]]:
    """For the two functions below: the p-th value, and the places in the table of its column's line."""
    (values, columns, table, lanes), kinds = arguments[2:6], signature.args
    start = builder.mul(_item(context, builder, kinds[3], columns, p, types.intp), lanes)
    return _item(context, builder, kinds[2], values, p, types.float64), _places(builder, table, start, vectors)


@intrinsic
def _sum_of_lines(typing: Any, width: Any, length: Any, values: Any, columns: Any, table: Any, lanes: Any) -> Any:
    """A pointer to Σₚ values[p] × table[columns[p] × lanes + c] for each c < width, which holds until the next call."""
    whole = types.intp

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width, length = arguments[:2]
        out, one = cgutils.alloca_once(builder, ir.DoubleType(), size=WIDTH), length.type(1)

        def write(vectors: int) -> None:
            def add(totals: list[Any], p: Any) -> None:
                value, line = _entry(context, builder, signature, arguments, p, vectors)
                _accumulate(builder, totals, value, _loaded(builder, line))

            even, odd = _zeros(builder, vectors), _zeros(builder, vectors)  # one sum would wait for each addition
            with cgutils.for_range(builder, builder.lshr(length, one)) as step:
                add(even, p := builder.shl(step.index, one))
                add(odd, builder.add(p, one))
            with builder.if_then(builder.trunc(length, ir.IntType(1))):
                add(even, builder.sub(length, one))
            _accumulate(builder, even, ir.DoubleType()(1.0), _loaded(builder, odd))
            _store(builder, _places(builder, out, length.type(0), vectors), _loaded(builder, even))

        _for_width(builder, width, write)
        return out

    return table(whole, whole, values, columns, table, whole), build


@intrinsic
def _add_to_lines(
    typing: Any, width: Any, length: Any, values: Any, columns: Any, table: Any, lanes: Any, theta: Any
) -> Any:
    """table[columns[p] × lanes + c] += values[p] × θ[c], for each p < length and each c < width."""
    whole = types.intp

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        width, length = arguments[:2]

        def write(vectors: int) -> None:
            shared = _loaded(builder, _places(builder, arguments[-1], length.type(0), vectors))
            with cgutils.for_range(builder, length) as step:
                value, line = _entry(context, builder, signature, arguments, step.index, vectors)
                _accumulate(builder, line, value, shared)

        _for_width(builder, width, write)

    return types.void(whole, whole, values, columns, table, whole, theta), build
