"""Tables whose columns come with types: Parquet files and data frames."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from talweg.errors import InputError
from talweg.tables.options import ReadOptions
from talweg.tables.table import Table

BATCH_ROWS = 65_536


class ParquetTable(Table):
    def __init__(self, path: str, options: ReadOptions) -> None:
        self.source = path
        with self._opened() as file:
            schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        # pandas stores an unnamed index as a column, but it is no more data here than in the frame itself.
        self._stored = [n for n in schema.names if not (n in index and n.startswith("__index_level_"))]
        super().__init__(path, "Parquet", self._stored, options)

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        names = [self._stored[i] for i in positions]
        with self._opened() as file:
            for records in file.iter_batches(BATCH_ROWS, columns=list(dict.fromkeys(names))):
                yield _plain(records.select(names))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet

        try:
            with pa.OSFile(self.source) as handle:  # given a name, Arrow would follow a URL
                yield pyarrow.parquet.ParquetFile(handle)
        except (OSError, KeyError, pa.ArrowException) as error:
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
        return map(_plain, self._table.select(positions).to_batches(BATCH_ROWS))


class PandasTable(Table):
    """Converted column by column, so that one which is not asked for may hold anything."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame = frame
        super().__init__("the table", "in memory", [str(name) for name in frame.columns], options)

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        try:
            columns = [_from_series(self._frame.iloc[:, position]) for position in positions]
        except UnicodeError as error:
            raise InputError(f"the table holds text that is not valid Unicode: {error}") from None
        table = pa.Table.from_arrays(columns, names=list(map(str, positions)))
        return map(_plain, table.to_batches(BATCH_ROWS))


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
    return pa.RecordBatch.from_arrays(list(map(_without_views, records.columns)), names=records.schema.names)


def _without_views(array: pa.Array) -> pa.Array:
    """Polars keeps text as views, from which Arrow cannot select rows."""
    if pa.types.is_dictionary(array.type):
        return pa.DictionaryArray.from_arrays(array.indices, _without_views(array.dictionary))
    if array.type == pa.binary_view():
        return array.cast(pa.large_binary())
    return array.cast(pa.large_string()) if array.type == pa.string_view() else array
