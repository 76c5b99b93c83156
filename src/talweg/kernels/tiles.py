"""Products of dense rows with several scores at once, in tiles whose sums stay in the vector registers.

As in the inner kernel of a matrix product (Goto and van de Geijn, 2008), each loaded number is used several times.
Coefficients lie as they do for sparse rows, with a column's scores side by side.
"""

from typing import Any

from talweg.blocks.access import prefetch_share
from talweg.compiler.deferred import cgutils, ir, types
from talweg.compiler.intrinsics import add_lanes, advanced, multiply_add, pointer, vector_at
from talweg.compiler.jit import intrinsic, loop

#: A tile has four lines of up to `WIDTH` sums, which fill twelve of the sixteen registers of AVX2.
WIDTH, VECTOR = 12, 4
#: A line is rounded up to whole vectors, so a tile reads up to this many numbers past the last that it needs.
OVERREAD = VECTOR - 1


@loop
def score_tiles(X: Any, rows: Any, count: int, W: Any, z: Any, coming: Any) -> None:
    """z ← X[rows] Wᵀ. What it reads past the last column's coefficients are the intercepts."""
    K, d = W.shape[0], X.shape[1]
    for r in range(0, count, 4):  # a short last group repeats a row
        prefetch_share(X, rows, coming, r, count)
        x0, x1 = pointer(X, rows[r] * d), pointer(X, rows[min(r + 1, count - 1)] * d)
        x2, x3 = pointer(X, rows[min(r + 2, count - 1)] * d), pointer(X, rows[min(r + 3, count - 1)] * d)
        for k in range(0, K, WIDTH):
            width, intercept = min(WIDTH, K - k), pointer(W, d * K + k)
            sums = _tile(width, d, None, 1, (x0, x1, x2, x3), pointer(W, k), K)
            for m in range(min(4, count - r)):
                for c in range(width):
                    z[(r + m) * K + k + c] = sums[m * WIDTH + c] + intercept[c]


@loop
def add_tiles(X: Any, rows: Any, count: int, theta: Any, G: Any, coming: Any) -> None:
    """G ← G + θᵀX[rows], where θ is followed by `OVERREAD` more numbers."""
    K, d = G.shape[0], X.shape[1]
    for r in range(count):
        add_run(K, pointer(G, d * K), (1.0,), (advanced(theta, r * K),))
    for j in range(0, d, 4):  # a short last group repeats a column
        prefetch_share(X, rows, coming, j, d)
        x0, x1 = pointer(X, j), pointer(X, min(j + 1, d - 1))
        x2, x3 = pointer(X, min(j + 2, d - 1)), pointer(X, min(j + 3, d - 1))
        for k in range(0, K, WIDTH):
            width = min(WIDTH, K - k)
            sums = _tile(width, count, rows, d, (x0, x1, x2, x3), advanced(theta, k), K)
            for m in range(min(4, d - j)):
                add_run(width, pointer(G, (j + m) * K + k), (1.0,), (advanced(sums, m * WIDTH),))


@loop
def add_run(count: int, target: Any, factors: Any, sources: Any) -> None:
    """target[:count] += Σ factor × source[:count]"""
    k = 0
    while k + 4 <= count:
        add_lanes(4, k, target, factors, sources)
        k += 4
    if count & 2:
        add_lanes(2, k, target, factors, sources)
    if count & 1:
        add_lanes(1, count - 1, target, factors, sources)


@intrinsic
def _tile(typing: Any, width: Any, count: Any, index: Any, stride: Any, lines: Any, B: Any, B_stride: Any) -> Any:
    """A pointer to Σᵢ line[index[i] × stride] × B[i × B_stride + c], for each of four lines and each c < width.

    The sums of a line are `WIDTH` apart, and hold until the next call. With no index, i stands for index[i].
    """
    whole, numbers = types.intp, types.CPointer(types.float64)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width, count, places, stride, starts, B, B_stride = values
        out = cgutils.alloca_once(builder, ir.DoubleType(), size=4 * WIDTH)
        kind = ir.VectorType(ir.DoubleType(), VECTOR)

        def sum_in(lanes: int) -> None:
            firsts = [count.type(first) for first in range(0, lanes, VECTOR)]
            totals = [[cgutils.alloca_once_value(builder, kind(None)) for _ in firsts] for _ in range(4)]
            with cgutils.for_range(builder, count) as step:
                i = step.index
                at = builder.mul(i if index == types.none else builder.load(builder.gep(places, [i])), stride)
                row = builder.gep(B, [builder.mul(i, B_stride)])
                shared = [builder.load(vector_at(builder, row, first, kind), align=8) for first in firsts]
                for line, start in zip(totals, cgutils.unpack_tuple(builder, starts), strict=True):
                    x = context.cast(builder, builder.load(builder.gep(start, [at])), lines.dtype.dtype, types.float64)
                    for total, vector in zip(line, shared, strict=True):
                        builder.store(multiply_add(builder, builder.load(total), x, vector), total)
            for m, line in enumerate(totals):
                target = builder.gep(out, [count.type(m * WIDTH)])
                for total, first in zip(line, firsts, strict=True):
                    builder.store(builder.load(total), vector_at(builder, target, first, kind), align=8)

        for lanes in range(VECTOR, WIDTH + 1, VECTOR):
            spare = builder.sub(width.type(lanes), width)
            with builder.if_then(builder.icmp_unsigned("<", spare, width.type(VECTOR))):
                sum_in(lanes)
        return out

    return numbers(whole, whole, index, whole, lines, numbers, whole), build
