"""Several files as one table. Each may have its own format, its own order of columns, and columns in its path."""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import pyarrow as pa

from talweg.errors import InputError, Message, Option
from talweg.io.arrays import TEXT, text_scalar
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

    #: Whether these are all of the files, so that it is an error if they have no rows.
    _is_whole = True

    def __init__(self, tables: Sequence[Table], source: str | None = None) -> None:
        first = tables[0]
        self.tables = tables
        self.sparse = first.sparse
        self.positional = first.positional
        self.sep, self.sheet = first.sep, first.sheet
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
        spare = [name for name in first.spare if name not in names]
        source = source or f"{first.source} and {counted(len(tables) - 1, 'more file')}"
        layout = "; ".join(dict.fromkeys(table.layout for table in tables))
        super().__init__(source, layout, names, replace(first.options, names=()), spare)

    def advice(self, absent: str) -> Message:
        return self.tables[0].advice(absent)

    def by_separator(self) -> list[Table]:
        runs = [list(run) for _, run in groupby(self.tables, lambda table: table.sep)]
        if len(runs) == 1:
            return [self]
        return [self.altered(tables=run, sep=run[0].sep, sheet=run[0].sheet, _is_whole=False) for run in runs]

    def bad_rows(self) -> Iterator[InputError]:
        return (error for table in self.tables for error in table.bad_rows())

    def without_bad_rows(self) -> Table:
        return self.altered(tables=[table.without_bad_rows() for table in self.tables])

    def lines_of(self, source: str, rows: Collection[int]) -> dict[int, int]:
        return {row: line for table in self.tables for row, line in table.lines_of(source, rows).items()}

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
        self.remarks = tuple(f"{table.source}: {remark}" for table in self.tables for remark in table.remarks)
        self.subheadings = sum(table.subheadings for table in self.tables)
        self.comments = sum(table.comments for table in self.tables)
        self.footnotes = sum(table.footnotes for table in self.tables)
        if not rows and self._is_whole:
            raise NoRows(f"{self.source}: no rows", source=self.source)


class PartitionedTable(Table):
    """A file of text, with the columns that are kept in the names of its folders.

    Parameters
    ----------
    table : Table
        The file's own columns, which win over a folder of the same name.
    partition, spare : mapping
        The value of each such column, and of those that are there only for a caller who names them.
    """

    def __init__(self, table: Table, partition: Mapping[str, str], spare: Mapping[str, str]) -> None:
        self.table = table
        self.positional = table.positional
        self.omits_missing = table.omits_missing
        self.sep, self.sheet, self.remarks = table.sep, table.sheet, table.remarks
        added, unlisted = ([name for name in each if not table.match(name)] for each in (partition, spare))
        self._values = [*map(partition.__getitem__, added), *map(spare.__getitem__, unlisted)]
        super().__init__(table.source, table.layout, table.names + added, replace(table.options, names=()), unlisted)

    def advice(self, absent: str) -> Message:
        return self.table.advice(absent)

    def lines_of(self, source: str, rows: Collection[int]) -> dict[int, int]:
        return self.table.lines_of(source, rows)

    def pieces(self, count: int) -> list[Table]:
        return [self.altered(table=piece) for piece in self.table.pieces(count)]

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        width = len(self.table.names)
        for records in self.table.read([i for i in positions if i < width] or [0]):
            own = iter(records.columns)
            columns = [
                next(own) if i < width else pa.repeat(text_scalar(self._values[i - width]), len(records))
                for i in positions
            ]
            yield pa.RecordBatch.from_arrays(columns, names=list(map(str, positions)))
        read = self.table
        self.subheadings, self.comments, self.footnotes = read.subheadings, read.comments, read.footnotes
