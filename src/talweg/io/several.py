"""Several files as one table. Each may have its own format, and its own order of columns."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from talweg.errors import InputError, Message, Option
from talweg.io.arrays import TEXT
from talweg.io.table import Batch, NoRows, Table
from talweg.wording import counted


class SeveralTables(Table):
    """Tables one below another. Its columns are those that any of them has.

    Parameters
    ----------
    tables : sequence of Table
        At least one.
    source : str, optional
        What messages call the whole.
    """

    def __init__(self, tables: Sequence[Table], source: str | None = None) -> None:
        first = tables[0]
        self.tables = tables
        self.sparse = first.sparse
        self.positional = first.positional
        names = list(first.names)
        for table in tables[1:]:
            if (table.positional or first.positional) and table.names != first.names:
                raise InputError(
                    f"{first.source} ({first.layout}) has {counted(len(first.names), 'column')} and {table.source} "
                    f"({table.layout}) has {len(table.names)}, so they cannot be matched. Check ",
                    Option("header"),
                    " and ",
                    Option("names"),
                    source=table.source,
                )
            names += (name for name in table.names if first.match(name) is None and name not in names)
        source = source or f"{first.source} and {counted(len(tables) - 1, 'more file')}"
        layout = "; ".join(dict.fromkeys(table.layout for table in tables))
        super().__init__(source, layout, names, replace(first.options, names=()))

    def advice(self, absent: str) -> Message:
        return self.tables[0].advice(absent)

    def pieces(self, count: int) -> list[Table]:
        per_table = math.ceil(count / len(self.tables))
        pieces = (piece for table in self.tables for piece in table.pieces(per_table))
        return [SeveralTables([piece], piece.source) for piece in pieces]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        rows = 0
        for table in self.tables:
            absent = [name for name in dict.fromkeys(names) if table.omits_missing and not table.match(name)]
            with contextlib.suppress(NoRows):
                for batch in table.batches([name for name in names if name not in absent]):
                    records = batch.records
                    for name in absent:
                        records = records.append_column(name, pa.nulls(len(batch), TEXT))
                    rows += len(batch)
                    yield replace(batch, records=records)
        if not rows:
            raise NoRows(f"{self.source}: no rows", source=self.source)
