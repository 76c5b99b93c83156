"""Between Arrow and NumPy by way of buffers.

`pyarrow.array`, `pyarrow.scalar` and `Array.to_numpy` import pandas where it is installed, and so does a
compute function given a Python value. That takes longer than a small fit.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()


def from_numpy(values: np.ndarray) -> pa.Array:
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_strings(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode(errors="replace") for value in values]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(TEXT, len(values), buffers)


def text_scalar(value: str) -> pa.Scalar:
    return from_strings([value])[0]


def to_numpy(array: pa.Array) -> np.ndarray:
    """A read-only view of numbers or truth values. Only floats may have nulls, which become NaN."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    if array.null_count:
        array = pc.coalesce(array, from_numpy(np.array([np.nan]))[0])
    return np.from_dlpack(array)


def text_bytes(array: pa.Array) -> bytes:
    """All the cells of an array of `TEXT`, end to end."""
    _, offsets, data = array.buffers()
    start, end = np.frombuffer(offsets, np.int64)[[array.offset, array.offset + len(array)]]
    return data[start:end].to_pybytes() if end > start else b""
