"""Looking at 64 bytes of text at once, as a bit for each (Langdale and Lemire, 2019). For use inside kernels."""

from typing import Any

from talweg.compiler.deferred import ir, types
from talweg.compiler.jit import intrinsic

#: The bytes that one bitmap describes.
LANES = 64


@intrinsic
def bytes_equal(typing: Any, chars: Any, start: Any, byte: Any) -> Any:
    """A bit for each of the `LANES` bytes from `start`, the first lowest, that is set where it equals `byte`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), LANES)
        loaded = builder.load(builder.bitcast(builder.gep(values[0], values[1:2]), kind.as_pointer()), align=1)
        first = builder.insert_element(kind(None), values[2], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, spread), ir.IntType(LANES))

    return types.uint64(chars, types.intp, types.uint8), build


@intrinsic
def word_at(typing: Any, chars: Any, start: Any) -> Any:
    """The eight bytes from `start`, wherever that is, with the first lowest on a little-endian machine."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(builder.gep(values[0], values[1:]), ir.IntType(64).as_pointer()), align=1)

    return types.uint64(chars, types.intp), build
