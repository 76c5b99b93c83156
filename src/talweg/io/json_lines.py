"""JSON Lines: an object on each line. Its keys are the columns, and those of an inner object are `outer.inner`."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from talweg.errors import InputError, Option
from talweg.io.arrays import TEXT, from_strings, to_numpy
from talweg.io.chunks import file_chunks
from talweg.io.errors import BadLine
from talweg.io.limits import MAX_COLUMNS
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin
from talweg.io.table import NoRows, Table

#: Text that is parsed first, and the least ever after: safe even if each of its lines has keys of its own.
MIN_PARSE_BYTES = 2**14
#: The cells that one parse aims at, which is some 32 MB of numbers.
TARGET_CELLS = 2**22
#: From here on a float64 cannot hold every whole number.
MAX_EXACT_INTEGER = 2**53


class JsonTable(Table):
    """A table in JSON Lines. Opening it reads the whole file, since a key may first come on the last line.

    Parameters
    ----------
    origin : Origin
        The file.
    options : ReadOptions
        What the user has said of it.
    """

    omits_missing = True

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        self.origin = origin
        self.options = options
        keys: dict[str, None] = {}
        has_values: set[str] = set()
        for rows in self._arrow_tables():
            keys |= dict.fromkeys(rows.column_names)
            has_values.update(field.name for field in rows.schema if not pa.types.is_null(field.type))
            if len(keys) > MAX_COLUMNS:
                raise InputError(
                    f"{origin.name} has over {MAX_COLUMNS:,} different keys, the limit on columns. "
                    "For sparse features, give LIBSVM or Vowpal Wabbit text",
                    source=origin.name,
                )
        if not keys:
            raise NoRows(f"{origin.name} has no rows", source=origin.name)
        # Where an inner object is null throughout a chunk, it looks like a column of its own.
        outer = {key[:i] for key in keys for i, letter in enumerate(key) if letter == "."}
        self._keys = [key for key in keys if key not in outer or key in has_values]
        super().__init__(origin.name, "JSON Lines", self._keys, options)

    def pieces(self, count: int) -> list[Table]:
        return [self.altered(origin=origin) for origin in self.origin.pieces(count, self.options)]

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        keys = [self._keys[i] for i in positions]
        for rows in self._arrow_tables():
            present = set(rows.column_names)
            columns = [rows[key] if key in present else pa.nulls(len(rows), TEXT) for key in keys]
            yield from pa.Table.from_arrays(columns, names=keys).to_batches()

    def _arrow_tables(self) -> Iterator[pa.Table]:
        """Every key gets a cell in every row, so where lines have keys of their own, few are parsed at a time."""
        first_line = self.options.skip + 1
        size = MIN_PARSE_BYTES
        for chunk in file_chunks(self.origin, self.options):
            start = 0
            while start < len(chunk):
                stop = chunk.find(b"\n", start + size) + 1 or len(chunk)
                text = chunk[start:stop]
                rows = _parse_typed(text) or self._parse_as_text(text, first_line)
                yield rows
                start = stop
                first_line += text.count(b"\n")
                # At worst the columns grow with the rows, and so the cells with the square of the bytes.
                growth = math.sqrt(TARGET_CELLS / max(rows.num_rows * rows.num_columns, 1))
                size = max(MIN_PARSE_BYTES, int(len(text) * growth))

    def _parse_as_text(self, text: bytes, first_line: int) -> pa.Table:
        """Every value as it is written, for lines where a key has numbers and text both, or something is wrong."""
        lines = enumerate(text.split(b"\n"), first_line)
        rows = [self._parse_line(line, number) for number, line in lines if line.strip()]
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return pa.Table.from_arrays([_text_column([row.get(key) for row in rows]) for key in keys], names=keys)

    def _parse_line(self, line: bytes, number: int) -> dict[str, Any]:
        try:
            row = json.loads(line.decode(), parse_int=str, parse_float=str, parse_constant=str)
            if isinstance(row, dict):
                return dict(_flattened(row, ""))
            problem = "this is not an object"
        except UnicodeError as error:
            raise BadLine.at(self.origin.name, number, f"{error}. Give its ", Option("encoding")) from None
        except json.JSONDecodeError as error:
            problem = f"{error.msg} at character {error.colno}"
        except (ValueError, RecursionError) as error:
            problem = str(error)
        raise BadLine.at(self.origin.name, number, f"{problem}. Each line must be one JSON object")


def _parse_typed(text: bytes) -> pa.Table | None:
    """Arrow's reading, if it has one that changes no value."""
    if not text.lstrip().startswith(b"{"):
        return None
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    try:
        rows = pyarrow.json.read_json(pa.BufferReader(text), reading)
        schema = pa.schema(map(_timestamps_as_text, rows.schema))
        if schema != rows.schema:
            parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
            rows = pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)
        rows.validate(full=True)
    except pa.ArrowException:
        return None
    while any(map(pa.types.is_struct, rows.schema.types)):
        rows = rows.flatten()
    floats = (part for column in rows.columns if column.type == pa.float64() for part in column.chunks)
    if any((np.abs(to_numpy(part)) >= MAX_EXACT_INTEGER).any() for part in floats):
        return None  # a long code may have lost its last digits
    return rows if len(set(rows.column_names)) == rows.num_columns else None


def _timestamps_as_text(field: pa.Field) -> pa.Field:
    """Arrow would move a time to another zone, and spell a date differently in chunks where it is alone."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(list(map(_timestamps_as_text, field.type))))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _flattened(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield (prefix + key).encode(errors="replace").decode(), value  # Arrow refuses a lone surrogate


def _text_column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values))
    if list in kinds:  # lists are refused later, unless their column is ignored
        return pa.nulls(len(values), pa.list_(TEXT))
    if kinds == {type(None)}:
        return pa.nulls(len(values))
    spellings = {None: "", True: "true", False: "false"}
    return from_strings([spellings.get(value, value) for value in values])
