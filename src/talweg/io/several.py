"""Several files as one table. Each may have its own format, and its own order of columns."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from talweg.errors import InputError
from talweg.io.arrays import TEXT
from talweg.io.table import Batch, NoRows, Table
from talweg.wording import counted


class SeveralTables(Table):
    def __init__(self, tables: Sequence[Table], source: str | None = None) -> None:
        """Its columns are those that any of them has."""
        first = tables[0]
        self.tables, self.sparse, self.positional = tables, first.sparse, first.positional
        names = list(first.names)
        for table in tables[1:]:
            if (table.positional or first.positional) and table.names != first.names:
                raise InputError(
                    f"{first.source} ({first.layout}) has {counted(len(first.names), 'column')} and {table.source} "
                    f"({table.layout}) has {len(table.names)}, so they cannot be matched. Check --header and --names"
                )
            names += (name for name in table.names if first.match(name) is None and name not in names)
        source = source or f"{first.source} and {counted(len(tables) - 1, 'more file')}"
        layout = "; ".join(dict.fromkeys(table.layout for table in tables))
        super().__init__(source, layout, names, replace(first.options, names=()))

    def advice(self, absent: str) -> str:
        return self.tables[0].advice(absent)

    def pieces(self, count: int) -> list[Table]:
        pieces = (piece for table in self.tables for piece in table.pieces(-(-count // len(self.tables))))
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
            raise NoRows(f"{self.source}: no rows")
