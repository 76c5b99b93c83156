"""A step on a sparse row that reads each coefficient once, and does its arithmetic on vectors.

The product with the row gathers the coefficients, and keeps them side by side. The step then has only to write.
"""

from typing import Any

from talweg.blocks.access import add_row, column, dot, is_dense, row
from talweg.compiler.deferred import cgutils, ir, types
from talweg.compiler.intrinsics import like, pointer
from talweg.compiler.jit import compiled_as, intrinsic

#: Numbers in a vector. Wider ones would have to be put together from these, and taken apart again.
LANES = 4
#: Entries in a turn of a loop. Its two vectors have a sum each, so that an addition need not wait for the last.
CHUNK = 2 * LANES


def dot_and_keep(X: Any, i: int, w: Any, kept: Any) -> float:
    """`access.dot`, which leaves a sparse row's coefficients in the array `kept`, unless that is None."""
    raise NotImplementedError("only inside a kernel")


def add_to_kept(X: Any, i: int, factor: float, w: Any, kept: Any) -> None:
    """`access.add_row`, for coefficients that have not changed since `dot_and_keep` read them."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(dot_and_keep)
def _dot_and_keep(X: Any, i: Any, w: Any, kept: Any) -> Any:
    def sparse(X: Any, i: int, w: Any, kept: Any) -> float:
        values, columns, count = row(X, i)
        whole, rest = count & -CHUNK, like(w, 0.0)
        total = _gather(values, columns, w, pointer(kept, 0), whole)
        for q in range(CHUNK - 1):
            if whole + q >= count:
                break
            rest += values[whole + q] * w[column(columns, whole + q)]
        return total + rest

    return (lambda X, i, w, kept: dot(X, i, w)) if is_dense(X) or kept == types.none else sparse


@compiled_as(add_to_kept)
def _add_to_kept(X: Any, i: Any, factor: Any, w: Any, kept: Any) -> Any:
    def sparse(X: Any, i: int, factor: float, w: Any, kept: Any) -> None:
        values, columns, count = row(X, i)
        whole, share = count & -CHUNK, like(w, factor)
        for q in range(CHUNK - 1):
            if whole + q >= count:
                break
            w[column(columns, whole + q)] += share * values[whole + q]
        _scatter(values, columns, w, pointer(kept, 0), whole, share)

    return (lambda X, i, factor, w, kept: add_row(X, i, factor, w)) if is_dense(X) or kept == types.none else sparse


class LaneWriter:
    """Writes the instructions for `LANES` entries of a row from a place p. Values and coefficients are of one type."""

    def __init__(self, context: Any, builder: Any, signature: Any, given: Any) -> None:
        self.builder = builder
        self.values, self.columns, self.w, self.kept, self.count = given[:5]
        self.vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), LANES)
        self.narrow_columns = signature.args[1].dtype.bitwidth == 32

    def chunks(self) -> Any:
        return cgutils.for_range_slice(self.builder, cgutils.intp_t(0), self.count, cgutils.intp_t(CHUNK))

    def halves(self, start: Any) -> list[Any]:
        return [start, self.builder.add(start, cgutils.intp_t(LANES))]

    def address(self, array: Any, p: Any, kind: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(array, [p]), kind.as_pointer())

    def load(self, array: Any, p: Any, kind: Any) -> Any:
        return self.builder.load(self.address(array, p, kind), align=4)

    def places(self, p: Any) -> list[Any]:
        """The addresses of the coefficients. Loads are scarce, so two narrow columns share one."""
        builder, word, columns = self.builder, ir.IntType(64), []
        for lane in range(0, LANES, 1 + self.narrow_columns):
            bits = self.load(self.columns, builder.add(p, cgutils.intp_t(lane)), word)
            low, high = builder.and_(bits, word(2**32 - 1)), builder.lshr(bits, word(32))
            columns += [low, high] if self.narrow_columns else [bits]
        return [builder.gep(self.w, [column]) for column in columns]

    def packed(self, numbers: Any) -> Any:
        vector = self.vector(None)
        for lane, number in enumerate(numbers):
            vector = self.builder.insert_element(vector, number, cgutils.int32_t(lane))
        return vector

    def unpacked(self, vector: Any) -> list[Any]:
        return [self.builder.extract_element(vector, cgutils.int32_t(lane)) for lane in range(LANES)]

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic
def _gather(typing: Any, values: Any, columns: Any, w: Any, kept: Any, count: Any) -> Any:
    """Σ values × w[columns] over a whole number of chunks, with kept ← w[columns]."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes = LaneWriter(context, builder, signature, given)
        sums = [cgutils.alloca_once_value(builder, lanes.vector(None)) for _ in range(CHUNK // LANES)]
        with lanes.chunks() as (start, _):
            for p, total in zip(lanes.halves(start), sums, strict=True):
                found = lanes.packed(map(builder.load, lanes.places(p)))
                builder.store(found, lanes.address(lanes.kept, p, lanes.vector), align=4)
                values = lanes.load(lanes.values, p, lanes.vector)
                builder.store(lanes.multiply_add(values, found, builder.load(total)), total)
        a, b, c, d = lanes.unpacked(builder.fadd(*map(builder.load, sums)))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return (w.dtype(values, columns, w, kept, types.intp), build) if values == w == kept else None


@intrinsic
def _scatter(typing: Any, values: Any, columns: Any, w: Any, kept: Any, count: Any, factor: Any) -> Any:
    """w[columns] ← kept + factor × values, over a whole number of chunks."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        lanes = LaneWriter(context, builder, signature, given)
        factors = lanes.packed([given[5]] * LANES)
        with lanes.chunks() as (start, _):
            for p in lanes.halves(start):
                values, before = (lanes.load(each, p, lanes.vector) for each in (lanes.values, lanes.kept))
                after = lanes.multiply_add(factors, values, before)
                for number, place in zip(lanes.unpacked(after), lanes.places(p), strict=True):
                    builder.store(number, place)

    return (types.void(values, columns, w, kept, types.intp, w.dtype), build) if values == w == kept else None
