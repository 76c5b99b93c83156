"""Choosing the reader for what the user gave: paths, a data frame or a dict of columns."""

import os
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from numbers import Number
from typing import Any

from talweg.blocks.cluster import is_dask
from talweg.errors import InputError
from talweg.io.chunks import file_chunks
from talweg.io.column_types import from_polars
from talweg.io.delimited import DelimitedTable
from talweg.io.json_lines import JsonTable
from talweg.io.margins.above import HEAD_LINES, are_positional
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin, TextBuffer, file_origins
from talweg.io.several import PartitionedTable, SeveralTables
from talweg.io.sparse_text import SPARSE_FORMATS, SparseTable, detect_sparse_format
from talweg.io.table import NoRows, Table
from talweg.io.typed import ArrowTable, DaskTable, PandasTable, ParquetTable
from talweg.wording import quoted

SUFFIXES = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
    ".vw": "vw",
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}
#: Files that people may take for data. They get a plain refusal, and not a complaint about their bytes.
UNREAD_SUFFIXES = {".xls", ".xlsb", ".ods", ".zip", ".tar", ".tgz", ".xz", ".feather", ".talweg"}
#: The format's mark, and the first byte of a page. The mark alone could be the name of a column.
PARQUET_START = b"PAR1\x15"
#: A workbook is a zip archive.
ZIP_START = b"PK\x03\x04"
#: Text that is read to tell its format: room for the head of all but the widest files.
DETECTION_BYTES = 2**17


def open_table(data: Any, options: ReadOptions, expected: Sequence[str]) -> Table:
    """Open whatever the user gave as a table.

    Parameters
    ----------
    data : path-like, list of path-like, data frame or mapping
        A path may be a folder or a pattern. A mapping has a list of cells for each column.
    options : ReadOptions
        What the user has said of it.
    expected : sequence of str
        Columns that will be asked for. They help to tell the format, and a header from a row.

    Returns
    -------
    Table
    """
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return _open_files(file_origins(paths), options, expected)
    if options.format in SPARSE_FORMATS:
        title = SPARSE_FORMATS[options.format].title
        raise InputError(f"{title} data must be the path of a file, not {type(data).__name__}")
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return PandasTable(data, options)
    if is_dask(data) and hasattr(data, "columns"):
        return DaskTable(data, options)
    if isinstance(data, Mapping):
        for name, column in data.items():
            if isinstance(column, str | bytes | Mapping | Set | Number):  # Arrow would make a row of each letter or key
                raise InputError(
                    f"column {quoted(name)} must be a list with a cell for each row, not {type(column).__name__}. "
                    "For a single row, put each value in a list of its own",
                    column=str(name),
                )
        return ArrowTable({str(name): column for name, column in data.items()}, options)
    if "polars" in sys.modules and isinstance(data, sys.modules["polars"].DataFrame):
        return ArrowTable(from_polars(data), options)
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowTable(data, options)
    raise InputError(
        f"data must be paths, a dict of columns, or a pandas, Polars, Arrow or Dask table, not {type(data).__name__}. "
        "For arrays, use talweg.LinearClassifier or talweg.LinearRegressor"
    )


def _open_files(files: list[Origin], options: ReadOptions, expected: Sequence[str]) -> Table:
    """Among several files, one without rows is passed over."""
    tables: list[Table] = []
    for origin, partition in zip(files, partitions(files, expected), strict=True):
        try:
            tables.append(open_file(origin, options, expected, partition))
        except NoRows:
            if not tables and origin is files[-1]:
                raise
        else:  # sparse text goes only with more of the same
            options = replace(options, format=tables[0].sparse or options.format)
    return tables[0] if len(tables) == 1 else SeveralTables(tables)


def partitions(files: Sequence[Origin], expected: Sequence[str]) -> list[dict[str, str]]:
    """Find the columns that files keep in the names of their folders, as in `year=2024/`.

    Parameters
    ----------
    files : sequence of Origin
        The files of one table.
    expected : sequence of str
        Columns that will be asked for. A folder that all the files share may have its = for another reason, so it
        counts only if it is among these.

    Returns
    -------
    list of dict
        For each file, the value of each such column. It is missing where the file is in no such folder.
    """
    found = [origin.partition for origin in files]
    distinct_values = Counter(name for name, _ in dict.fromkeys(folder for each in found for folder in each.items()))
    wanted = [name for name, count in distinct_values.items() if count > 1 or name in expected]
    return [{name: each.get(name, "") for name in wanted} for each in found]


def open_file(origin: Origin, options: ReadOptions, expected: Sequence[str], partition: dict[str, str]) -> Table:
    """Open one file, in the format that the options, its name or its first lines give.

    Parameters
    ----------
    origin : Origin
        The file.
    options, expected
        As for `open_table`.
    partition : dict
        The columns that its folders give it, unless it is sparse text.

    Returns
    -------
    Table
    """
    if options.format is None and origin.suffix in UNREAD_SUFFIXES:
        raise InputError(
            f"{origin.name}: {origin.suffix} files are not read as data. Give Parquet or .xlsx, or CSV, TSV, "
            "JSON Lines, LIBSVM or Vowpal Wabbit text, plain or as .gz, .bz2, .zst or .lz4",
            source=origin.name,
        )
    kind = options.format or SUFFIXES.get(origin.suffix) or _detect_format(origin, options, expected)
    if kind in SPARSE_FORMATS:
        return SparseTable(origin, options, kind)
    in_folders = {} if isinstance(origin, TextBuffer) else origin.partition
    spare = {name: value for name, value in in_folders.items() if name not in partition}
    if kind == "parquet":
        return ParquetTable(origin, options, partition, spare, expected)
    inside = [name for name in expected if name not in partition] or expected
    table: Table
    if kind == "xlsx":
        from talweg.io.workbook import WorkbookTable  # other files need not wait for its parser of XML

        table = WorkbookTable(origin, options, inside)
    elif kind == "jsonl":
        table = JsonTable(origin, options)
    else:
        table = DelimitedTable(origin, options, inside, is_whole=not isinstance(origin, TextBuffer))
    return PartitionedTable(table, partition, spare) if partition or spare else table


def _detect_format(origin: Origin, options: ReadOptions, expected: Sequence[str]) -> str:
    with origin.opened(options.encoding) as stream:
        start = stream.read(len(PARQUET_START))
    if start == PARQUET_START:
        return "parquet"
    if start.startswith(ZIP_START):
        return "xlsx"
    if options.sep or options.names or options.header or are_positional(expected):
        return "csv"
    text = next(file_chunks(origin, options, DETECTION_BYTES), b"").decode(errors="replace")
    head = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if head and re.match(r'\{\s*"', head[0]):
        return "jsonl"
    return detect_sparse_format(head[:HEAD_LINES], must_be_sparse=not expected) or "csv"
