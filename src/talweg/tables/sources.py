"""From what the user gave to a table."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from talweg.errors import InputError
from talweg.tables.delimited import DelimitedTable
from talweg.tables.options import ReadOptions
from talweg.tables.table import Table
from talweg.tables.typed import ArrowTable, PandasTable, ParquetTable

OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".zip", ".xz", ".feather", ".talweg"}


def open_table(data: Any, options: ReadOptions, expected: Sequence[str]) -> Table:
    """`data` is a path or a data frame, and `expected` names columns that will be asked for."""
    if isinstance(data, str | os.PathLike):
        path = regular_file(data)
        suffix = Path(path).suffix.lower()
        if options.format == "parquet" or (options.format is None and suffix in (".parquet", ".pq")):
            return ParquetTable(path, options)
        if options.format is None and suffix in OTHER_FORMATS:
            raise InputError(
                f"{path}: {suffix} files are not read as data. "
                "Give CSV or TSV, plain or as .gz, .bz2 or .zst, or Parquet"
            )
        return DelimitedTable(path, options, expected)
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return PandasTable(data, options)
    if isinstance(data, Mapping):
        return ArrowTable({str(name): column for name, column in data.items()}, options)
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowTable(data, options)
    raise InputError(
        f"data must be a path or a pandas, Polars or Arrow table, not {type(data).__name__}. "
        "For arrays, use talweg.LinearClassifier or talweg.LinearRegressor"
    )


def regular_file(path: str | os.PathLike[str]) -> str:
    """The path, once it is known to be a file that can be read more than once."""
    name = os.path.expanduser(path)
    if not os.path.exists(name):
        raise InputError(f"{name}: no such file")
    if not os.path.isfile(name):
        raise InputError(f"{name} is {'a folder' if os.path.isdir(name) else 'a pipe or device'}, not a file")
    return name
