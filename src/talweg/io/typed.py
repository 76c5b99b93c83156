"""Tables whose columns come with types: Parquet files and data frames."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.blocks.dask_chunks import digest, one_at_a_time
from talweg.errors import InputError
from talweg.io.arrays import from_numpy, text_scalar, to_numpy
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin
from talweg.io.table import Table

#: A batch is large enough that Python's work on it does not show, and small enough (16 MB of numbers) to copy freely.
MAX_BATCH_ROWS = 65_536
MAX_BATCH_CELLS = 2**21
#: However wide the table is. With fewer rows, the time would go to Python's work on each column.
MIN_BATCH_ROWS = 256
#: Each column of a Parquet file has a buffer, so a small one keeps a wide file in little memory.
PARQUET_BUFFER_BYTES = 2**16
UNITS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
#: What messages call a table that has no file.
UNNAMED = "the table"


class ParquetTable(Table):
    """A Parquet file, of which only the columns that are asked for are read.

    Parameters
    ----------
    origin : Origin
        The file.
    options : ReadOptions
        What the user has said of it.
    partition : mapping, optional
        The columns that are kept in the names of its folders, each with its value.
    """

    def __init__(self, origin: Origin, options: ReadOptions, partition: Mapping[str, str] | None = None) -> None:
        self.origin = origin
        self.source = origin.name
        with self._opened() as file:
            schema = file.schema_arrow
            self._row_groups = list(range(file.num_row_groups))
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
        shares = np.array_split(self._row_groups, max(1, min(count, len(self._row_groups))))
        return [self.altered(_row_groups=groups.tolist()) for groups in shares]

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        names = [self._stored[i] for i in positions]
        inside = [name for name in dict.fromkeys(names) if name not in self._partition]
        with self._opened() as file:
            for records in file.iter_batches(_batch_rows(positions), self._row_groups, inside):
                columns = [self._column(records, name) for name in names]
                yield _normalised(pa.RecordBatch.from_arrays(columns, names=names))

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
                    buffer_size=PARQUET_BUFFER_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 wraps around to 1816
                )
        except (OSError, KeyError, ValueError, pa.ArrowException) as error:
            raise InputError(f"{self.source} cannot be read as Parquet: {error}", source=self.source) from None


class ArrowTable(Table):
    """Anything that Arrow takes as a table, such as a Polars frame or a dict of columns.

    Parameters
    ----------
    frame : object
        What `pyarrow.table` takes.
    options : ReadOptions
        What the user has said of it.
    """

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        try:
            self._table = pa.table(frame)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise InputError(f"{UNNAMED} cannot be read: {error}", source=UNNAMED) from None
        super().__init__(UNNAMED, "in memory", self._table.column_names, options)

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        return map(_normalised, self._table.select(positions).to_batches(_batch_rows(positions)))


class PandasTable(Table):
    """A pandas data frame. It is converted column by column, so that one which is not asked for may hold anything.

    Parameters
    ----------
    frame : pandas.DataFrame
        Its index is no column.
    options : ReadOptions
        What the user has said of it.
    source : str, optional
        What messages call it.
    """

    def __init__(self, frame: Any, options: ReadOptions, source: str = UNNAMED) -> None:
        self._frame = frame
        super().__init__(source, "in memory", [str(name) for name in frame.columns], options)

    @property
    def digest(self) -> int:
        """It tells a cluster whether a partition that was computed again has the same rows."""
        return digest(self._frame)

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        columns = [self._column(position) for position in positions]
        table = pa.Table.from_arrays(columns, names=list(map(str, positions)))
        return map(_normalised, table.to_batches(_batch_rows(positions)))

    def _column(self, position: int) -> Any:
        try:
            return _from_series(self._frame.iloc[:, position])
        except UnicodeError as error:
            raise InputError(
                f"{self.source} holds text that is not valid Unicode: {error}",
                source=self.source,
                column=self.names[position],
            ) from None


class DaskTable(Table):
    """A Dask data frame. Read here, as for predictions, it comes a partition at a time.

    Parameters
    ----------
    frame : dask.dataframe.DataFrame
        Nothing of it is computed until it is read.
    options : ReadOptions
        What the user has said of it.
    """

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame = frame
        super().__init__(UNNAMED, "a Dask data frame", [str(name) for name in frame.columns], options)

    def pieces(self, count: int) -> list[Any]:
        from dask import delayed

        options = delayed(self.options, traverse=False)
        parts = enumerate(self._frame.to_delayed())
        return [delayed(PandasTable)(part, options, f"partition {i} of the table") for i, part in parts]

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        for part in one_at_a_time(self._frame.to_delayed()):
            yield from PandasTable(part, self.options).read(positions)


def _batch_rows(positions: list[int]) -> int:
    return min(MAX_BATCH_ROWS, max(MIN_BATCH_ROWS, MAX_BATCH_CELLS // len(positions)))


def _from_series(series: Any) -> Any:
    """What has no plain Arrow type, such as mixed objects or the intervals of `pandas.cut`, becomes text."""
    with contextlib.suppress(pa.ArrowException, TypeError, OverflowError):
        array = pa.Array.from_pandas(series)
        values = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not isinstance(values, pa.BaseExtensionType):
            return array
    text = pa.Array.from_pandas(series.astype("string"))
    return text.dictionary_encode() if series.dtype == "category" else text


def _normalised(records: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(_normalised_column, records.columns)), names=records.schema.names)


def _normalised_column(array: pa.Array) -> pa.Array:
    """Polars keeps text as views, from which Arrow cannot select rows. Durations become seconds."""
    if pa.types.is_dictionary(array.type):
        return pa.DictionaryArray.from_arrays(array.indices, _normalised_column(array.dictionary))
    if pa.types.is_duration(array.type):
        counts = to_numpy(array.cast(pa.int64()).cast(pa.float64(), safe=False))
        return from_numpy(counts / UNITS_PER_SECOND[array.type.unit])
    if array.type == pa.binary_view():
        return array.cast(pa.large_binary())
    return array.cast(pa.large_string()) if array.type == pa.string_view() else array
