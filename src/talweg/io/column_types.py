"""The column types of Arrow, pandas, Polars and NumPy, brought to the few that `Cells` reads."""

import contextlib
import importlib
import json
import sys
import uuid
from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.errors import InputError
from talweg.io.arrays import TEXT, from_numpy, from_strings, is_coded, to_numpy

UNITS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
PERIOD, INTERVAL = "pandas.period", "pandas.interval"


def normalised(records: pa.RecordBatch, decode: bool) -> pa.RecordBatch:
    """The same values, each column in a plain type that means what its own does. See `ReadOptions` on `decode`."""
    columns = [
        normalised_column(array, field, decode) for array, field in zip(records.columns, records.schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, names=records.schema.names)


def normalised_column(array: pa.Array, field: pa.Field | None = None, decode: bool = True) -> pa.Array:
    """Durations become seconds, and periods their first moments. Arrow cannot select rows from views or runs."""
    kind = array.type
    if decode and isinstance(kind, pa.BaseExtensionType):
        described = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
        return _from_extension(kind.extension_name, described, array.storage)
    if (
        decode and field and (name := (field.metadata or {}).get(b"ARROW:extension:name"))
    ):  # its library has not been loaded
        return _from_extension(name.decode(), field.metadata.get(b"ARROW:extension:metadata", b""), array)
    if pa.types.is_dictionary(kind):
        indices = array.indices.cast(pa.int64()) if is_coded(kind) else array.indices
        return pa.DictionaryArray.from_arrays(indices, normalised_column(array.dictionary))
    if pa.types.is_run_end_encoded(kind):
        return normalised_column(pc.run_end_decode(array))
    if pa.types.is_duration(kind):
        counts = to_numpy(array.cast(pa.int64()).cast(pa.float64(), safe=False))
        return from_numpy(counts / UNITS_PER_SECOND[kind.unit])
    if kind == pa.binary_view():
        return array.cast(pa.large_binary())
    return array.cast(TEXT) if kind == pa.string_view() else array


def from_series(series: Any, decode: bool = True) -> Any:
    """A pandas column. What has no plain Arrow type, such as mixed objects or categories of intervals, becomes text."""
    if decode and series.dtype == object and _are_periods(series.to_numpy()):  # of which each may have its own length
        return from_series(series.map(lambda cell: getattr(cell, "start_time", cell)))
    if not (series.dtype == object and _loses_by_one_type(series.to_numpy())):
        with contextlib.suppress(pa.ArrowException, TypeError, OverflowError):
            array = pa.Array.from_pandas(series)
            values = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
            if not isinstance(values, pa.BaseExtensionType) or (decode and not pa.types.is_dictionary(array.type)):
                return array
    text = pa.Array.from_pandas(series.astype("string"))
    return text.dictionary_encode() if series.dtype == "category" else text


def from_cells(cells: Any) -> Any:
    """A column of a dict, read as the same column of a frame would be."""
    if type(cells).__module__.partition(".")[0] == "pandas":
        return from_series(sys.modules["pandas"].Series(cells))
    if type(cells).__module__.partition(".")[0] == "polars":
        return pa.table(from_polars(cells.to_frame())).column(0)
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM" and np.datetime_data(cells.dtype)[0] in "YMWDhm":
        is_date = cells.dtype.kind == "M" and np.datetime_data(cells.dtype)[0] in "YMWD"
        return cells.astype("M8[D]" if is_date else f"{cells.dtype.kind}8[s]")
    if not (isinstance(cells, list | tuple) or getattr(cells, "dtype", None) == np.dtype(object)):
        return cells
    if _are_periods(cells):
        return from_series(sys.modules["pandas"].Series(cells))
    if not _loses_by_one_type(cells):
        with contextlib.suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
            return pa.array(cells)
    if any(isinstance(cell, list | tuple | dict | set | np.ndarray) for cell in cells):
        return cells  # for Arrow to refuse
    return from_strings(["" if cell is None or str(cell) in ("NaT", "<NA>") else str(cell) for cell in cells])


def from_polars(frame: Any) -> Any:
    """Arrow has no integers of 128 bits, and would be handed the addresses of Python objects."""
    polars = sys.modules["polars"]
    for name, kind in frame.schema.items():
        if str(kind) in ("Int128", "UInt128"):
            frame = frame.with_columns(frame[name].cast(polars.String))
        elif kind == polars.Object:
            texts = [None if cell is None else str(cell) for cell in frame[name]]
            frame = frame.with_columns(polars.Series(name, texts, polars.String))
    return frame


def _are_periods(cells: Iterable[Any]) -> bool:
    return "pandas" in sys.modules and sys.modules["pandas"].Period in set(map(type, cells))


def _loses_by_one_type(cells: Iterable[Any]) -> bool:
    """Arrow gives all objects the first one's type: a time would lose its hour or its zone, and True become 1."""
    kinds = set(map(type, cells))
    if any(issubclass(kind, date) for kind in kinds):
        present = (cell for cell in cells if isinstance(cell, date) and cell == cell)  # NaT differs from itself
        return len({(hasattr(cell, "hour"), str(getattr(cell, "tzinfo", None))) for cell in present}) > 1
    return bool in kinds and any(
        isinstance(cell, int | float) and cell == cell and type(cell) is not bool for cell in cells
    )


def _from_extension(name: str, described: bytes, storage: pa.Array) -> pa.Array:
    """An extension's storage is not its meaning: a period is stored as a count from 1970."""
    if name == "arrow.bool8":
        return storage.cast(pa.bool_())
    if name == "arrow.uuid":
        return from_strings([str(uuid.UUID(bytes=cell)) if cell else "" for cell in storage.to_pylist()])
    if name not in (PERIOD, INTERVAL):
        return normalised_column(storage)
    try:
        pandas = importlib.import_module("pandas")  # only a file that pandas wrote needs it
    except ImportError:
        raise InputError(f"a column of the type {name} can be read only where pandas is installed") from None
    details = json.loads(described)
    if name == PERIOD:
        ordinals = storage.fill_null(pandas.NaT.value).to_numpy()
        return pa.Array.from_pandas(pandas.PeriodIndex.from_ordinals(ordinals, freq=details["freq"]).to_timestamp())
    left, right = (side.to_pandas() for side in storage.flatten())
    return pa.Array.from_pandas(pandas.IntervalIndex.from_arrays(left, right, details["closed"]).astype("string"))
