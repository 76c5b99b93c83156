"""Reading past the lines of a stream that cannot be parsed. Each leaves an empty row in its place."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from talweg.errors import InputError
from talweg.io.arrays import TEXT, from_numpy
from talweg.io.chunks import quoted_text
from talweg.io.errors import BadLine
from talweg.io.sparse.entries import Entries
from talweg.io.table import Batch, Table

LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)?")


class Unreadable(NamedTuple):
    """A line that could not be parsed, or a row of several lines."""

    #: How many rows of its chunk come before it, with the unreadable ones.
    place: int
    error: BadLine


class ChunkRows(NamedTuple):
    """What a chunk held. Its rows and lines are counted from its own start."""

    batches: list[Batch]
    line_count: int
    #: What is wrong with the line after those batches.
    error: InputError | None = None
    #: The rows of those batches that only stand in for a line.
    unreadable: tuple[Unreadable, ...] = ()
    #: The lines that were passed over as comments.
    comments: int = 0


ChunkParser = Callable[[bytes], ChunkRows]
#: Takes text, the start of a row in it, and a size. Returns the end of the rows that fit that size, one at least.
RowCutter = Callable[[bytes, int, int], int]


def cut_at_line(text: bytes, start: int, size: int) -> int:
    """The `RowCutter` of formats that have a row on each line."""
    last = text.rfind(b"\n", start, start + size) + 1
    return last or text.find(b"\n", start) + 1 or _end(LINE, text, start)


def delimited_cutter(sep: str, quote: str) -> RowCutter:
    """The `RowCutter` of text whose quoted cells may span lines. A quote that does not end properly spoils one line."""
    if not quote:
        return cut_at_line
    mark, between = re.escape(quote.encode()), re.escape(sep.encode())
    cell = rb"(?:%b|(?!%b)[^%b\r\n]*+)" % (quoted_text(quote), mark, between)
    row = rb"%b(?:%b%b)*+(?:\r\n?|\n)" % (cell, between, cell)
    one_row, rows = re.compile(b"(?:%b)?" % row), re.compile(b"(?:%b)*+" % row)

    def cut(text: bytes, start: int, size: int) -> int:
        stop = _end(rows, text, start, cut_at_line(text, start, size))
        stop = stop if stop > start else _end(one_row, text, start)
        return stop if stop > start else _end(LINE, text, start)

    return cut


def _end(pattern: re.Pattern[bytes], text: bytes, start: int, stop: int | None = None) -> int:
    found = pattern.match(text, start, len(text) if stop is None else stop)
    assert found  # each pattern also matches no text at all
    return found.end()


def parse_around_errors(parse: ChunkParser, cut: RowCutter, table: Table, text: bytes) -> ChunkRows:
    """Parse a chunk, with an empty row for each bad one.

    Parameters
    ----------
    parse : callable
        Parses whole rows, or raises `BadLine`.
    cut : callable
        Finds where rows end.
    table : Table
        The source's format and columns.
    text : bytes
        The chunk.

    Returns
    -------
    ChunkRows
    """
    try:
        return parse(text)
    except BadLine:
        pass
    mended: list[bytes] = []
    pieces: list[Batch] = []
    unreadable: list[Unreadable] = []
    rows = lines = comments = 0
    for part, found in _parts(parse, cut, text):
        if isinstance(found, BadLine):
            unreadable.append(Unreadable(rows, found.shifted(lines + 1 - (found.line or 1))))
            rows += 1
            line_count = part.count(b"\n") or part.count(b"\r")
            part = b"\n" * line_count
        else:
            pieces += (replace(batch, rows=batch.rows + lines) for batch in found.batches)
            rows += sum(map(len, found.batches))
            line_count = found.line_count
            comments += found.comments
        mended.append(part)
        lines += line_count
    # As one batch, the good rows decide the loss and the classes just as they would without the bad ones.
    try:
        whole = parse(b"".join(mended)).batches
    except BadLine:  # a parser may be stricter with a row when it has others beside it
        whole = pieces
    if sum(map(len, whole)) != rows - len(unreadable):
        whole = pieces
    return ChunkRows(list(_with_gaps(whole, unreadable, table)), lines, None, tuple(unreadable), comments)


def _parts(parse: ChunkParser, cut: RowCutter, text: bytes) -> Iterator[tuple[bytes, ChunkRows | BadLine]]:
    """Runs of good rows, and single bad rows. The window grows after a success and shrinks after a failure."""
    start, size, faults = 0, len(text), 0
    while start < len(text):
        stop = cut(text, start, size)
        part = text[start:stop]
        found: ChunkRows | BadLine
        try:
            found = parse(part)
        except BadLine as error:
            if cut(text, start, 0) < stop:
                above = sum(map(len, part.splitlines(keepends=True)[: (error.line or 1) - 1]))
                size = above if above < len(part) else len(part) // 2
                continue
            found = error
            faults += 1
        yield part, found
        start = stop
        size = 2 * max(len(part), start // (faults + 1)) if isinstance(found, ChunkRows) else 2 * start // faults


def _with_gaps(batches: list[Batch], unreadable: list[Unreadable], table: Table) -> Iterator[Batch]:
    """The batches with an empty row at each of those places."""
    good_above = np.array([each.place - k for k, each in enumerate(unreadable)], int)
    lines = np.array([each.error.line for each in unreadable], int)
    batches = batches or [_no_rows(table)]
    rows = done = 0
    for batch in batches:
        stop = len(unreadable) if batch is batches[-1] else int(good_above.searchsorted(rows + len(batch)))
        yield _inserted(batch, good_above[done:stop] - rows, lines[done:stop])
        rows, done = rows + len(batch), stop


def _inserted(batch: Batch, before: np.ndarray, lines: np.ndarray) -> Batch:
    """With an empty row before each of these rows."""
    if not len(before):
        return batch
    order = np.insert(np.arange(len(batch)), before, len(batch))
    columns = [pa.concat_arrays([column, pa.nulls(1, column.type)]) for column in batch.records.columns]
    records = pa.RecordBatch.from_arrays(columns, batch.records.schema.names).take(from_numpy(order))
    entries = batch.entries
    if entries:
        entries = replace(entries, ends=np.insert(entries.ends, before, entries.ends[before]))
    return replace(batch, records=records, rows=np.insert(batch.rows, before, lines), entries=entries)


def _no_rows(table: Table) -> Batch:
    records = pa.RecordBatch.from_arrays([pa.nulls(0, TEXT)] * len(table.names), table.names)
    entries = Entries(np.zeros(1, np.int64), np.zeros(0, np.uint32), np.zeros(0)) if table.sparse else None
    return Batch(records, table.source, np.zeros(0, np.int64), table.options, entries)
