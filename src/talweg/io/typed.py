"""Tables whose columns come with types: Parquet files and data frames."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.errors import InputError
from talweg.io.arrays import from_numpy, text_scalar, to_numpy
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin
from talweg.io.table import Table

#: A batch has no more rows than this, and no more cells.
BATCH_ROWS, BATCH_CELLS = 65_536, 2**21
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class ParquetTable(Table):
    def __init__(self, origin: Origin, options: ReadOptions, partition: Mapping[str, str] | None = None) -> None:
        """`partition` has the columns that are kept in the names of its folders."""
        self.origin, self.source = origin, origin.name
        with self._opened() as file:
            schema, self._groups = file.schema_arrow, list(range(file.num_row_groups))
            frame = schema.pandas_metadata or {}
        index = frame.get("index_columns", [])
        # Arrow restores a frame's categories only if they are text.
        self._categorical = {c.get("name") for c in frame.get("columns", []) if c.get("pandas_type") == "categorical"}
        self._partition = {name: value for name, value in (partition or {}).items() if name not in schema.names}
        # pandas stores an unnamed index as a column, but it is no more data here than in the frame itself.
        self._stored = [n for n in schema.names if not (n in index and n.startswith("__index_level_"))]
        self._stored += self._partition
        super().__init__(origin.name, "Parquet", self._stored, options)

    def pieces(self, count: int) -> list[Table]:
        self.origin.check_shared()
        shares = np.array_split(self._groups, max(1, min(count, len(self._groups))))
        return [self.altered(_groups=groups.tolist()) for groups in shares]

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        names = [self._stored[i] for i in positions]
        inside = [name for name in dict.fromkeys(names) if name not in self._partition]
        with self._opened() as file:
            for records in file.iter_batches(_batch_rows(positions), self._groups, inside):
                yield _plain(pa.RecordBatch.from_arrays([self._column(records, name) for name in names], names=names))

    def _column(self, records: pa.RecordBatch, name: str) -> pa.Array:
        if name in self._partition:
            return pa.repeat(text_scalar(self._partition[name]), len(records))
        return records[name].dictionary_encode() if name in self._categorical else records[name]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet

        try:
            with pa.OSFile(self.origin.path) as handle:  # given a name, Arrow would follow a URL
                yield pyarrow.parquet.ParquetFile(
                    handle,
                    buffer_size=2**16,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 wraps around to 1816
                )
        except (OSError, KeyError, ValueError, pa.ArrowException) as error:
            raise InputError(f"{self.source} cannot be read as Parquet: {error}") from None


class ArrowTable(Table):
    """Anything that Arrow takes as a table, such as a Polars frame or a dict of columns."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        try:
            self._table = pa.table(frame)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise InputError(f"the table cannot be read: {error}") from None
        super().__init__("the table", "in memory", self._table.column_names, options)

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        return map(_plain, self._table.select(positions).to_batches(_batch_rows(positions)))


class PandasTable(Table):
    """Converted column by column, so that one which is not asked for may hold anything."""

    def __init__(self, frame: Any, options: ReadOptions, source: str = "the table") -> None:
        self._frame = frame
        super().__init__(source, "in memory", [str(name) for name in frame.columns], options)

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        try:
            columns = [_from_series(self._frame.iloc[:, position]) for position in positions]
        except UnicodeError as error:
            raise InputError(f"the table holds text that is not valid Unicode: {error}") from None
        table = pa.Table.from_arrays(columns, names=list(map(str, positions)))
        return map(_plain, table.to_batches(_batch_rows(positions)))


class DaskTable(Table):
    """A Dask data frame. Read here, as for predictions, it comes a partition at a time."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame = frame
        super().__init__("the table", "a Dask data frame", [str(name) for name in frame.columns], options)

    def pieces(self, count: int) -> list[Any]:
        from dask import delayed

        parts, options = enumerate(self._frame.to_delayed()), delayed(self.options, traverse=False)
        return [delayed(PandasTable)(part, options, f"partition {i} of the table") for i, part in parts]

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        for part in self._frame.to_delayed():
            yield from PandasTable(part.compute(), self.options).read(positions)


def _batch_rows(positions: list[int]) -> int:
    return min(BATCH_ROWS, max(256, BATCH_CELLS // len(positions)))


def _from_series(series: Any) -> Any:
    """What has no plain Arrow type, such as mixed objects or the intervals of `pandas.cut`, becomes text."""
    with contextlib.suppress(pa.ArrowException, TypeError, OverflowError):
        array = pa.Array.from_pandas(series)
        values = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not isinstance(values, pa.BaseExtensionType):
            return array
    text = pa.Array.from_pandas(series.astype("string"))
    return text.dictionary_encode() if series.dtype == "category" else text


def _plain(records: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(_plain_column, records.columns)), names=records.schema.names)


def _plain_column(array: pa.Array) -> pa.Array:
    """Polars keeps text as views, from which Arrow cannot select rows. Durations come in any unit."""
    if pa.types.is_dictionary(array.type):
        return pa.DictionaryArray.from_arrays(array.indices, _plain_column(array.dictionary))
    if pa.types.is_duration(array.type):
        return from_numpy(to_numpy(array.cast(pa.int64()).cast(pa.float64(), safe=False)) / PER_SECOND[array.type.unit])
    if array.type == pa.binary_view():
        return array.cast(pa.large_binary())
    return array.cast(pa.large_string()) if array.type == pa.string_view() else array
