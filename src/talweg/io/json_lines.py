"""JSON Lines: an object on each line. Its keys are the columns, and those of an inner object are `outer.inner`."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from talweg.errors import InputError
from talweg.io.arrays import TEXT, from_strings, to_numpy
from talweg.io.limits import MAX_COLUMNS
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin
from talweg.io.table import NoRows, Table

FIRST_BYTES, MAX_CELLS = 2**14, 2**22


class JsonTable(Table):
    omits_missing = True

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        """Reads the whole file, since a key may first come on its last line."""
        self.origin, self.options = origin, options
        keys: dict[str, None] = {}
        for rows in self._tables():
            keys |= dict.fromkeys(rows.column_names)
            if len(keys) > MAX_COLUMNS:
                raise InputError(
                    f"{origin.name} has over {MAX_COLUMNS:,} different keys, the limit on columns. "
                    "For sparse features, give LIBSVM or Vowpal Wabbit text"
                )
        if not keys:
            raise NoRows(f"{origin.name} has no rows")
        # Where an inner object is null throughout a chunk, it looks like a column of its own.
        outer = {key[:i] for key in keys for i, letter in enumerate(key) if letter == "."}
        self._keys = [key for key in keys if key not in outer or key in self._filled]
        super().__init__(origin.name, "JSON Lines", self._keys, options)

    def pieces(self, count: int) -> list[Table]:
        return [self.altered(origin=origin) for origin in self.origin.pieces(count, self.options)]

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        keys = [self._keys[i] for i in positions]
        for rows in self._tables():
            present = set(rows.column_names)
            columns = [rows[key] if key in present else pa.nulls(len(rows), TEXT) for key in keys]
            yield from pa.Table.from_arrays(columns, names=keys).to_batches()

    def _tables(self) -> Iterator[pa.Table]:
        """Every key gets a cell in every row, so where lines have keys of their own, few are taken at a time."""
        first, size = self.options.skip + 1, FIRST_BYTES
        self._filled: set[str] = set()
        for rest in self.origin.chunks(self.options):
            while rest:
                cut = rest.find(b"\n", size) + 1 or len(rest)
                chunk, rest = rest[:cut], rest[cut:]
                rows = _typed(chunk) or self._as_text(chunk, first)
                self._filled.update(field.name for field in rows.schema if not pa.types.is_null(field.type))
                first += chunk.count(b"\n")
                size = max(FIRST_BYTES, int(cut * math.sqrt(MAX_CELLS / (rows.num_rows * rows.num_columns or 1))))
                yield rows

    def _as_text(self, chunk: bytes, first: int) -> pa.Table:
        """Every value as it is written, for lines where a key has numbers and text both, or something is wrong."""
        rows = []
        for number, line in enumerate(chunk.split(b"\n"), first):
            try:
                row = (
                    json.loads(line.decode(), parse_int=str, parse_float=str, parse_constant=str)
                    if line.strip()
                    else ()
                )
                if isinstance(row, dict):
                    rows.append(dict(_flat(row, "")))
                elif row != ():
                    raise ValueError("this is not an object")
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                advice = (
                    "Give its --encoding" if isinstance(error, UnicodeError) else "Each line must be one JSON object"
                )
                raise InputError(f"{self.origin.name}, line {number:,}: {cause}. {advice}") from None
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return pa.Table.from_arrays([_text([row.get(key) for row in rows]) for key in keys], names=keys)


def _typed(chunk: bytes) -> pa.Table | None:
    """Arrow's reading, if it has one that changes no value."""
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk) + 1)
    if not chunk.lstrip().startswith(b"{"):
        return None
    try:
        rows = pyarrow.json.read_json(pa.BufferReader(chunk), reading)
        if (schema := pa.schema(map(_undated, rows.schema))) != rows.schema:
            parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
            rows = pyarrow.json.read_json(pa.BufferReader(chunk), reading, parsing)
        rows.validate(full=True)
    except pa.ArrowException:
        return None
    while any(map(pa.types.is_struct, rows.schema.types)):
        rows = rows.flatten()
    floats = (part for column in rows.columns if column.type == pa.float64() for part in column.chunks)
    if any((np.abs(to_numpy(part)) >= 2**53).any() for part in floats):  # a long code may have lost its last digits
        return None
    return rows if len(set(rows.column_names)) == rows.num_columns else None


def _undated(field: pa.Field) -> pa.Field:
    """Arrow would move a time to another zone, and spell a date differently in chunks where it is alone."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(list(map(_undated, field.type))))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _flat(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield (prefix + key).encode(errors="replace").decode(), value


def _text(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values))
    if list in kinds or kinds == {type(None)}:  # lists are refused later, unless their column is ignored
        return pa.nulls(len(values), pa.list_(TEXT) if list in kinds else pa.null())
    spelled = {None: "", True: "true", False: "false"}
    return from_strings([spelled.get(value, value) for value in values])
