"""Conversions between Arrow and NumPy by way of buffers.

`pyarrow.array`, `pyarrow.scalar` and `Array.to_numpy` import pandas where it is installed, and so does a
compute function given a Python value. That takes longer than a small fit.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.kernels.codes import numbered_by_first_use

#: The one type of text that the readers use. Its 64-bit offsets let an array pass 2 GB.
TEXT = pa.large_string()
#: Cells from which a column's variety is judged. Half of them are repeats if it has up to some 40,000 values.
SAMPLE_CELLS = 2**16


def from_numpy(values: np.ndarray) -> pa.Array:
    """Wrap a NumPy array for Arrow.

    Parameters
    ----------
    values : ndarray of shape (n,)
        Numbers or truth values.

    Returns
    -------
    pyarrow.Array
        Without nulls. Contiguous numbers are not copied.
    """
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def pooled(length: int, dtype: type[np.generic]) -> np.ndarray:
    """As `np.empty`, from Arrow's allocator. It reuses large blocks, where the system's would map new pages."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)


def from_strings(values: Sequence[str]) -> pa.Array:
    """Copy Python strings into Arrow.

    Parameters
    ----------
    values : sequence of str
        A lone surrogate becomes a question mark.

    Returns
    -------
    pyarrow.Array
        Of type `TEXT`.
    """
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(TEXT, len(values), buffers)


def text_scalar(value: str) -> pa.Scalar:
    """The string as an Arrow scalar of type `TEXT`."""
    return from_strings([value])[0]


def to_numpy(array: pa.Array) -> np.ndarray:
    """View an Arrow array from NumPy.

    Parameters
    ----------
    array : pyarrow.Array
        Numbers or truth values. Only floats may have nulls, which become NaN.

    Returns
    -------
    ndarray
        Read-only.
    """
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    if array.null_count:
        array = pc.coalesce(array, from_numpy(np.array([np.nan]))[0])
    return np.from_dlpack(array)


def text_bytes(array: pa.Array) -> bytes:
    """The bytes of all the cells of an array of `TEXT`, end to end."""
    _, offsets, data = array.buffers()
    start, end = np.frombuffer(offsets, np.int64)[[array.offset, array.offset + len(array)]]
    return data[start:end].to_pybytes() if end > start else b""


def text_view(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Of an array of `TEXT`, where each cell starts and the last one ends, and all their bytes, uncopied."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset) if len(array) else np.zeros(1, np.int64)
    chars = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return bounds - bounds[0] if bounds[0] else bounds, chars


def is_coded(kind: pa.DataType) -> bool:
    """Whether this is only a compact form of its values. A source's own categories have signed indices."""
    return pa.types.is_dictionary(kind) and pa.types.is_unsigned_integer(kind.index_type)


def coded(codes: np.ndarray, values: pa.Array) -> pa.Array:
    """The cells `values[codes]`, with neither copied. No code may be negative."""
    return pa.DictionaryArray.from_arrays(from_numpy(codes.view(f"u{codes.itemsize}")), values, safe=False)


def in_order_of_use(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each cell's position among the distinct values, and those values as they first occur. A null is one of them."""
    if not pa.types.is_dictionary(array.type):
        if (
            pa.types.is_integer(array.type)
            and not array.null_count
            and (found := numbered_by_first_use(to_numpy(array)))
        ):
            return found[0], array.take(from_numpy(found[1]))
        encoded = array.dictionary_encode("encode")
        return to_numpy(encoded.indices), encoded.dictionary
    positions, used = in_order_of_use(array.indices)
    return positions, array.dictionary.take(used)


def mostly_repeats(array: pa.Array) -> bool:
    """Whether the first cells have so few distinct values that work on each of those saves work on each cell."""
    sample = array.slice(0, SAMPLE_CELLS)
    return 2 * len(sample.unique()) <= len(sample)
