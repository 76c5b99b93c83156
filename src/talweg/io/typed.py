"""Tables whose columns come with types: Parquet files and data frames."""

import base64
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.blocks.dask_chunks import digest, one_at_a_time
from talweg.blocks.threads import mapped_ahead, thread_count
from talweg.errors import InputError
from talweg.io.arrays import TEXT, coded, in_order_of_use, text_scalar
from talweg.io.column_types import from_cells, from_series, normalised, normalised_column
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin
from talweg.io.table import Batch, Table
from talweg.wording import listed

#: A batch is large enough that Python's work on it does not show, and small enough (32 MB of numbers) to copy freely.
MAX_BATCH_ROWS = 2**18
MAX_BATCH_CELLS = 2**22
#: However wide the table is. With fewer rows, the time would go to Python's work on each column.
MIN_BATCH_ROWS = 256
#: Each column of a Parquet file has a buffer, so a small one keeps a wide file in little memory.
PARQUET_BUFFER_BYTES = 2**16
#: Parquet stores a text's length in this many bytes, so a column with fewer for each row is kept as codes.
MAX_CODE_BYTES = 4
#: What pandas and Dask call the column in which they store an index that has no name.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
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
    partition, spare : mapping
        The columns that are kept in the names of its folders, each with its value. The spare ones, like a frame's
        index, are there only for a caller who names them.
    expected : sequence of str
        Columns that will be asked for.
    """

    def __init__(
        self,
        origin: Origin,
        options: ReadOptions,
        partition: Mapping[str, str],
        spare: Mapping[str, str],
        expected: Sequence[str],
    ) -> None:
        self.origin = origin
        self.source = origin.name
        with self._opened() as file:
            schema = file.schema_arrow
            self._row_groups = list(range(file.num_row_groups))
            frame = schema.pandas_metadata or {}
            repeating = _repeating_columns(file.metadata)
            self._durations = _categories_of_durations(file.metadata.metadata or {})
        # Arrow restores a frame's categories only if they are text.
        self._categorical = {c.get("name") for c in frame.get("columns", []) if c.get("pandas_type") == "categorical"}
        texts = [each.name for each in schema if each.type in (TEXT, pa.string()) and not _is_extension(each)]
        #: The columns of plain text that the file itself keeps as codes.
        self._texts = [name for name in texts if name in repeating and name not in self._categorical]
        self._partition = {name: value for name, value in {**partition, **spare}.items() if name not in schema.names}
        in_folders = [name for name in self._partition if name in partition]
        own, index = _without_index(schema, options, expected, len(in_folders))
        unlisted = index + [name for name in self._partition if name in spare]
        self._stored = own + in_folders + unlisted
        named = [name for name in index if not UNNAMED_INDEX.fullmatch(name)]
        layout = f"Parquet, without its index {listed(named, len(named))}" if named else "Parquet"
        super().__init__(origin.name, layout, own + in_folders, options, unlisted)

    def pieces(self, count: int) -> list[Table]:
        self.origin.check_shared()
        shares = np.array_split(self._row_groups, max(1, min(count, len(self._row_groups))))
        return [self.altered(_row_groups=groups.tolist()) for groups in shares]

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        return self._read(positions, ())

    def read_coded(self, positions: list[int]) -> Iterator[Batch]:
        return self._numbered(self._read(positions, self._texts))

    def _read(self, positions: list[int], to_code: Sequence[str]) -> Iterator[pa.RecordBatch]:
        names = [self._stored[i] for i in positions]
        inside = [name for name in dict.fromkeys(names) if name not in self._partition]
        to_code = [name for name in to_code if name in inside]

        def converted(records: pa.RecordBatch) -> pa.RecordBatch:
            columns = [
                coded(*in_order_of_use(records[name])) if name in to_code else self._column(records, name)
                for name in names
            ]
            return pa.RecordBatch.from_arrays(columns, names=names)

        with self._opened(to_code) as file:
            batches = file.iter_batches(_batch_rows(positions), self._row_groups, inside, thread_count(-1) > 1)
            yield from mapped_ahead(converted, batches)

    def _column(self, records: pa.RecordBatch, name: str) -> pa.Array:
        if name in self._partition:
            column = pa.repeat(text_scalar(self._partition[name]), len(records))
        elif name in self._durations:
            column = normalised_column(records[name].cast(self._durations[name]))
        else:
            column = normalised_column(records[name], records.schema.field(name), self.options.decodes_extensions)
        return column.dictionary_encode() if name in self._categorical else column

    @contextlib.contextmanager
    def _opened(self, as_dictionaries: Sequence[str] = ()) -> Iterator[Any]:
        import pyarrow.parquet

        try:
            with pa.OSFile(self.origin.path) as handle:  # given a name, Arrow would follow a URL
                yield pyarrow.parquet.ParquetFile(
                    handle,
                    read_dictionary=list(as_dictionaries),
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
            if isinstance(frame, dict):
                frame = {name: from_cells(cells) for name, cells in frame.items()}
            self._table = pa.table(frame)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise InputError(f"{UNNAMED} cannot be read: {error}", source=UNNAMED) from None
        stored = self._table.column_names
        own, index = _without_index(self._table.schema, options, ())
        if index:
            self._table = self._table.select([i for i, name in enumerate(stored) if name in own] + index)
        super().__init__(UNNAMED, "in memory", own, options, index)

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        return _batches(self._table.select(positions), self.options)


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
        return _batches(table, self.options)

    def _column(self, position: int) -> Any:
        try:
            return from_series(self._frame.iloc[:, position], self.options.decodes_extensions)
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


def _batches(table: pa.Table, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    return (normalised(records, options.decodes_extensions) for records in table.to_batches(_batch_rows(table.columns)))


def _batch_rows(columns: Sequence[Any]) -> int:
    return min(MAX_BATCH_ROWS, max(MIN_BATCH_ROWS, MAX_BATCH_CELLS // len(columns)))


def _without_index(
    schema: pa.Schema, options: ReadOptions, expected: Sequence[str], others: int = 0
) -> tuple[list[str], list[str]]:
    """The names of the data, and of a frame's index, which is no more data here than in the frame itself.

    An index stays among the data if it is expected, or if the user's names, of which `others` are for columns from
    elsewhere, count it.
    """
    declared = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in schema.names if name in declared or UNNAMED_INDEX.fullmatch(name)]
    if len(options.names) > len(schema) - len(index) + others:
        index = [name for name in index if name.startswith("__index_level_")]
    index = [name for name in index if name not in expected]
    return [name for name in schema.names if name not in index], index


def _repeating_columns(metadata: Any) -> set[str]:
    """Those that take so little room in the first row group that they can hardly be anything but codes."""
    if not metadata.num_row_groups:
        return set()
    group = metadata.row_group(0)
    chunks = map(group.column, range(group.num_columns))
    return {each.path_in_schema for each in chunks if each.total_uncompressed_size < MAX_CODE_BYTES * group.num_rows}


def _is_extension(field: pa.Field) -> bool:
    return b"ARROW:extension:name" in (field.metadata or {})


def _categories_of_durations(metadata: Mapping[bytes, bytes]) -> dict[str, pa.DataType]:
    """Their types by name, from the schema that Arrow wrote. It would read them back as integers without a unit."""
    if b"ARROW:schema" not in metadata:
        return {}
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
    kinds = {field.name: field.type.value_type for field in written if pa.types.is_dictionary(field.type)}
    return {name: kind for name, kind in kinds.items() if pa.types.is_duration(kind)}
