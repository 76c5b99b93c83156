"""From what the user gave to a table."""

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
from talweg.io.delimited import DelimitedTable, by_position
from talweg.io.json_lines import JsonTable
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin, origins
from talweg.io.several import SeveralTables
from talweg.io.sparse_text import SPARSE, SparseTable, recognised
from talweg.io.table import NoRows, Table
from talweg.io.typed import ArrowTable, DaskTable, PandasTable, ParquetTable
from talweg.wording import quoted

SUFFIXES = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
    ".vw": "vw",
}
OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".xz", ".feather", ".talweg"}


def open_table(data: Any, options: ReadOptions, expected: Sequence[str]) -> Table:
    """`data` is a path, a list of paths or a data frame, and `expected` names columns that will be asked for."""
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return _open_files(origins(paths), options, expected)
    if options.format in SPARSE:
        raise InputError(f"{SPARSE[options.format][0]} data must be the path of a file, not {type(data).__name__}")
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return PandasTable(data, options)
    if is_dask(data) and hasattr(data, "columns"):
        return DaskTable(data, options)
    if isinstance(data, Mapping):
        for name, column in data.items():
            if isinstance(column, str | bytes | Mapping | Set | Number):  # Arrow would make a row of each letter or key
                raise InputError(
                    f"column {quoted(name)} must be a list with a cell for each row, not {type(column).__name__}. "
                    "For a single row, put each value in a list of its own"
                )
        return ArrowTable({str(name): column for name, column in data.items()}, options)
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
        else:
            options = replace(options, format=tables[0].sparse or options.format)
    return tables[0] if len(tables) == 1 else SeveralTables(tables)


def partitions(files: Sequence[Origin], expected: Sequence[str]) -> list[dict[str, str]]:
    """The columns that each file's folders give it. One that all the files share may have its = for another reason."""
    folders = Counter(name for name, _ in {pair for origin in files for pair in origin.partition.items()})
    wanted = {name for name, count in folders.items() if count > 1 or name in expected}
    return [{name: value for name, value in origin.partition.items() if name in wanted} for origin in files]


def open_file(origin: Origin, options: ReadOptions, expected: Sequence[str], partition: dict[str, str]) -> Table:
    if options.format is None and origin.suffix in OTHER_FORMATS:
        raise InputError(
            f"{origin.name}: {origin.suffix} files are not read as data. Give Parquet, or CSV, TSV, JSON Lines, "
            "LIBSVM or Vowpal Wabbit text, plain or as .gz, .bz2, .zst or .lz4"
        )
    kind = options.format or SUFFIXES.get(origin.suffix) or _by_content(origin, options, expected)
    if kind in SPARSE:
        return SparseTable(origin, options, kind)
    if kind == "parquet":
        return ParquetTable(origin, options, partition)
    return JsonTable(origin, options) if kind == "jsonl" else DelimitedTable(origin, options, expected)


def _by_content(origin: Origin, options: ReadOptions, expected: Sequence[str]) -> str:
    with origin.opened(options.encoding) as stream:
        if stream.read(5) == b"PAR1\x15":  # the format's mark, and the start of a page
            return "parquet"
    if options.sep or options.names or options.header or by_position(expected):
        return "csv"
    text = next(origin.chunks(options, 2**16), b"").decode(errors="replace")
    head = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if head and re.match(r'\{\s*"', head[0]):
        return "jsonl"
    return recognised(head[:50], only_choice=not expected) or "csv"
