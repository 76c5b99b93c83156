"""The few things that kernels need and Numba does not offer. Each works only inside a kernel."""

from typing import Any

from talweg.compiler.deferred import cgutils, ir, types
from talweg.compiler.jit import intrinsic


def _element(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """The address of an element of a contiguous array, counted flat, or of one behind a pointer."""
    if isinstance(kind, types.CPointer):
        return builder.gep(array, [index])
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def vector_at(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    """For use in an intrinsic: the address of a vector of this kind that starts at an element."""
    return builder.bitcast(builder.gep(address, [offset]), kind.as_pointer())


def multiply_add(builder: Any, total: Any, factor: Any, vector: Any) -> Any:
    """For use in an intrinsic: total + factor × vector, for one factor and two vectors."""
    spread = vector.type(None)
    for lane in range(vector.type.count):
        spread = builder.insert_element(spread, factor, cgutils.int32_t(lane))
    return builder.fadd(total, builder.fmul(spread, vector, flags=["contract"]), flags=["contract"])


@intrinsic
def select(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` as a float, without a branch."""
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda context, builder, _, values: builder.select(*values)


@intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, rounded only once."""
    return types.float64(*[types.float64] * 3), lambda context, builder, _, values: builder.fma(*values)


@intrinsic
def float_to_bits(typing: Any, x: Any) -> Any:
    return types.int64(types.float64), lambda context, builder, _, x: builder.bitcast(x[0], ir.IntType(64))


@intrinsic
def bits_to_float(typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda context, builder, _, x: builder.bitcast(x[0], ir.DoubleType())


@intrinsic
def truncate(typing: Any, x: Any) -> Any:
    """A small whole float as an integer, read from the low bits of x + 1.5·2⁵². Defined for NaN too."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        shifted = builder.fadd(values[0], ir.Constant(ir.DoubleType(), 1.5 * 2**52))
        return builder.trunc(builder.bitcast(shifted, ir.IntType(64)), ir.IntType(32))

    return types.int32(types.float64), build


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The number of zeros below the lowest set bit. There must be one."""
    return types.intp(types.uint64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    """How many bits are set."""
    return types.intp(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


def _prefetcher(array: Any, locality: int) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_element(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, cgutils.int32_t(0), cgutils.int32_t(locality), cgutils.int32_t(1)])

    return types.void(array, types.intp), build


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of an element, counted flat. An index past the end is harmless."""
    return _prefetcher(array, locality=3)


@intrinsic
def prefetch_far(typing: Any, array: Any, index: Any) -> Any:
    """As `prefetch`, but not into the first cache, which has little room and takes few requests at a time."""
    return _prefetcher(array, locality=2)


@intrinsic
def use_widest_vectors(typing: Any) -> Any:
    """Let this function's loops have 512-bit vectors where there are any. On Intel's processors LLVM stops at 256."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        # llvmlite's own `add` knows no attribute with a value. A function that is inlined would lose it.
        set.update(builder.function.attributes, ['"prefer-vector-width"="512"', "noinline"])

    return types.void(), build


@intrinsic
def item_size(typing: Any, array: Any) -> Any:
    """`array.itemsize` as a constant. The attribute is a variable, and dividing by it costs tens of cycles."""
    return types.intp(array), lambda context, builder, _, values: cgutils.intp_t(array.dtype.bitwidth // 8)


@intrinsic
def pointer(typing: Any, array: Any, index: Any) -> Any:
    """A pointer to an element, counted flat. Indexing it has no test for negative indices to slow a loop."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _element(context, builder, array, *values)

    return types.CPointer(array.dtype)(array, types.intp), build


@intrinsic
def advanced(typing: Any, address: Any, count: Any) -> Any:
    """A pointer moved on by `count` elements."""
    return address(address, types.intp), lambda context, builder, _, values: builder.gep(values[0], values[1:])


@intrinsic
def like(typing: Any, address: Any, x: Any) -> Any:
    """x in the type of the numbers behind a pointer, so that it does not widen arithmetic on them."""
    return address.dtype(address, address.dtype), lambda context, builder, _, values: values[1]


@intrinsic(prefer_literal=True)
def add_lanes(typing: Any, lanes: Any, at: Any, target: Any, factors: Any, sources: Any) -> Any:
    """target += Σ factor × source, for `lanes` float64 numbers from `at`, as vector instructions.

    It is for runs too short to repay the tests with which the compiler guards a loop that it vectorises.
    """
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = ir.VectorType(ir.DoubleType(), lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = vector_at(builder, values[2], values[1], kind)
        total = builder.load(place, align=8)
        for factor, source in zip(*(cgutils.unpack_tuple(builder, each) for each in values[3:]), strict=True):
            loaded = builder.load(vector_at(builder, source, values[1], kind), align=8)
            total = multiply_add(builder, total, factor, loaded)
        builder.store(total, place, align=8)

    return types.void(lanes, types.intp, target, factors, sources), build


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` with a tuple of arguments. It returns nothing."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in unpacked])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return types.void(types.intp, arguments), build


@intrinsic
def load_each(typing: Any, arrays: Any, index: Any) -> Any:
    """`tuple(array[index] for array in arrays)`, counted flat."""
    result = types.Tuple([array.dtype for array in arrays])

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)
        loaded = [builder.load(_element(context, builder, *pair, values[1])) for pair in pairs]
        return context.make_tuple(builder, result, loaded)

    return result(arrays, types.intp), build


@intrinsic
def store_each(typing: Any, arrays: Any, index: Any, items: Any) -> Any:
    """`array[index] = item` for each array and item, counted flat."""
    if len(arrays) != len(items):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)
        for pair, item in zip(pairs, cgutils.unpack_tuple(builder, values[2]), strict=True):
            builder.store(item, _element(context, builder, *pair, values[1]))

    return types.void(arrays, types.intp, types.Tuple([array.dtype for array in arrays])), build


def twin_reader(twin: Any) -> Any:
    """An intrinsic that builds this named tuple of floats from a pointer to its fields."""
    result = types.BaseTuple.from_types([types.float64] * len(twin._fields), twin)

    @intrinsic
    def read(typing: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            cells = [builder.gep(values[0], [cgutils.intp_t(k)]) for k in range(len(result))]
            return context.make_tuple(builder, result, [builder.load(cell) for cell in cells])

        return result(address), build

    return read


@intrinsic
def pointer_at(typing: Any, address: Any, kind: Any) -> Any:
    """A pointer to numbers of a NumPy type, from an address. The caller keeps their array alive."""
    result = types.CPointer(kind.instance_type)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(types.intp, kind), build
