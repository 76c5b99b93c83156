"""Batches of rows from a stream. One thread reads, others parse, and the caller takes the batches in order."""

import queue
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from talweg.blocks.threads import in_background
from talweg.errors import InputError
from talweg.io.chunks import CHUNK_BYTES, line_chunks, row_chunks, with_final_line_feed
from talweg.io.delimited import DelimitedTable
from talweg.io.errors import ENCODING_ADVICE, BadLine
from talweg.io.json_lines import JsonTable
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin, Pipe, TextBuffer
from talweg.io.sources import SUFFIXES, UNREAD_SUFFIXES, open_file, partitions
from talweg.io.sparse.scanning import count_line_ends
from talweg.io.sparse_text import SparseTable
from talweg.io.table import Batch, NoRows, Table

#: Chunks that are parsed ahead of the caller. A few keep it busy, and more would only fill memory.
READ_AHEAD = 3
#: Lines from which the format and the columns are found. JSON Lines are parsed whole for that, so they are capped.
MAX_HEAD_LINES = 1000
#: How soon a caller that waits for rows notices a request to stop.
POLL_SECONDS = 0.1
#: Once a block this large is freed, glibc reuses the parsers' pages and no longer maps new ones. It allows 32 MiB.
MMAP_THRESHOLD_BYTES = 30 * 2**20


class ChunkRows(NamedTuple):
    """What a chunk held. Its rows and lines are counted from its own start."""

    batches: list[Batch]
    line_count: int
    #: What is wrong with the line after those batches.
    error: InputError | None = None


class SourceStart(NamedTuple):
    """A source begins."""

    table: Table
    lines_above: int
    is_pipe: bool


#: What the reading thread hands over. None is the end.
Item = SourceStart | Future[ChunkRows] | ChunkRows | Exception | None
ChunkParser = Callable[[bytes], ChunkRows]


class StreamReader:
    """Iterate for each source's `SourceStart` and then its batches. Rows above a bad line come before its error.

    Parameters
    ----------
    sources : sequence of Origin
        The files and pipes, in order.
    options : ReadOptions
        What the user has said of them.
    expected : sequence of str
        Columns that the caller will ask for.
    tags : bool
        Whether batches of Vowpal Wabbit text need their column of tags, which takes time to decode.
    """

    def __init__(self, sources: Sequence[Origin], options: ReadOptions, expected: Sequence[str], tags: bool) -> None:
        self.sources = sources
        self.options = options
        self.expected = expected
        self.tags = tags
        self.piped = any(isinstance(each, Pipe) for each in sources)
        #: Set this, even from a signal handler, to end. The rows that have been read from a pipe still come.
        self.stopping = False
        self._queue: queue.Queue[Item] = queue.Queue(READ_AHEAD)
        self._thread = threading.Thread(target=self._read, daemon=True)

    def __iter__(self) -> Iterator[SourceStart | Batch]:
        np.empty(MMAP_THRESHOLD_BYTES, np.uint8)
        self._thread.start()
        rows_above = lines_above = 0
        while True:
            item = self._next_item()
            if item is None or (self.stopping and not self.piped):
                return
            if isinstance(item, Exception):
                raise item
            if isinstance(item, SourceStart):
                rows_above = 0
                lines_above = item.lines_above
                yield item
                continue
            chunk = item.result() if isinstance(item, Future) else item
            for batch in chunk.batches:
                if batch.entries:  # sparse text is numbered by line
                    rows = batch.rows + lines_above
                else:
                    rows = np.arange(rows_above + 1, rows_above + len(batch) + 1)
                rows_above += len(batch)
                yield replace(batch, rows=rows)
            if chunk.error:
                raise chunk.error.shifted(lines_above) if isinstance(chunk.error, BadLine) else chunk.error
            lines_above += chunk.line_count

    def close(self) -> None:
        """Python aborts if it ends while a thread is inside Arrow. One that waits on a pipe is left to wait."""
        self.stopping = True
        while self._thread.is_alive() or not self._queue.empty():
            item = self._next_item()
            if isinstance(item, Future):
                item.exception()  # waits for it
            elif item is None and self.piped:
                return

    def _next_item(self) -> Item:
        while True:
            stopping = self.stopping  # read first, so that the thread has one whole wait in which to hand over
            try:
                return self._queue.get(timeout=POLL_SECONDS)
            except queue.Empty:
                if stopping:
                    return None

    def _read(self) -> None:
        try:
            for origin, partition in zip(self.sources, partitions(self.sources, self.expected), strict=True):
                if self.stopping:
                    break
                kind = self.options.format or SUFFIXES.get(origin.suffix)
                if kind == "parquet" and isinstance(origin, Pipe):
                    raise InputError(
                        f"{origin.name}: Parquet must be read from its end, so give a file and not a pipe",
                        source=origin.name,
                    )
                if kind == "parquet" or (kind is None and origin.suffix in UNREAD_SUFFIXES):
                    self._read_table(open_file(origin, self.options, self.expected, partition))
                else:
                    self._read_text(origin)
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)

    def _read_table(self, table: Table) -> None:
        self._queue.put(SourceStart(table, lines_above=0, is_pipe=False))
        for batch in _all_batches(table):
            if self.stopping:
                return
            self._queue.put(ChunkRows([batch], line_count=0))

    def _read_text(self, origin: Origin) -> None:
        chunks = line_chunks(origin, self.options.encoding, CHUNK_BYTES, lambda: self.stopping)
        options = replace(self.options, encoding="utf-8")
        head = b""
        for chunk in chunks:
            head += chunk
            table = self._open_head(origin, head, options)
            if table:
                break
        else:
            return
        lines_above = table.lines_above if isinstance(table, DelimitedTable) else options.skip
        if lines_above:
            head = b"".join(head.splitlines(keepends=True)[lines_above:])
        chunks = chain([head], chunks)
        options = replace(options, skip=0)
        parse: ChunkParser
        if isinstance(table, SparseTable):
            parse = partial(_parse_sparse, table, [name for name in table.names if self.tags or name != "tag"])
        elif isinstance(table, DelimitedTable):
            chunks = row_chunks(chunks, table.sep, options.quote)
            parse = partial(_parse_tabular, table.continued, origin, options)
        else:
            chunks = chain.from_iterable(map(_split_at_first_list, chunks))
            parse = partial(_parse_tabular, JsonTable, origin, options)
        self._queue.put(SourceStart(table, lines_above, is_pipe=isinstance(origin, Pipe)))
        for chunk in chunks:
            self._queue.put(in_background(_parse_until_error, parse, chunk))

    def _open_head(self, origin: Origin, head: bytes, options: ReadOptions) -> Table | None:
        """The table that these first lines start, or None until they hold a row."""
        lines = head.splitlines(keepends=True)[: options.skip + MAX_HEAD_LINES]
        if not any(line.strip() and not line.startswith(b"#") for line in lines[options.skip :]):
            return None
        try:
            return open_file(TextBuffer.of(origin, b"".join(lines)), options, self.expected, {})
        except NoRows:
            return None
        except BadLine as error:  # the rows above a bad line of JSON are still to be learned from
            good_lines = _lines_above(error)
            if head.lstrip().startswith(b"{") and good_lines > options.skip:
                return self._open_head(origin, b"".join(lines[:good_lines]), options)
            raise


def _parse_until_error(parse: ChunkParser, text: bytes) -> ChunkRows:
    """The rows above the first bad line, if there is one, with its error."""
    if not text or text.isspace():
        return ChunkRows([], len(text.splitlines()))
    try:
        return parse(text)
    except InputError as error:
        above = b"".join(text.splitlines(keepends=True)[: _lines_above(error)])
        rows = _parse_until_error(parse, above if len(above) < len(text) else b"")
        return rows if rows.error else rows._replace(error=error)


def _lines_above(error: InputError) -> int:
    """How many lines are known to come before the cause of an error."""
    return error.line - 1 if isinstance(error, BadLine) and error.line else 0


def _parse_sparse(table: SparseTable, names: list[str], text: bytes) -> ChunkRows:
    parsed = table.parse(with_final_line_feed(text))
    batch = table.batch_of(parsed, names, lines_above=0)
    return ChunkRows([batch] if len(batch) else [], parsed.line_count)


def _parse_tabular(
    open_chunk: Callable[[Origin, ReadOptions], Table], origin: Origin, options: ReadOptions, text: bytes
) -> ChunkRows:
    try:
        text.decode()
    except UnicodeDecodeError as error:
        line = len(text[: error.start + 1].splitlines())
        raise BadLine.at(origin.name, line, "this is not utf-8 text. ", *ENCODING_ADVICE) from None
    try:
        batches = list(_all_batches(open_chunk(TextBuffer.of(origin, text), options)))
    except NoRows:
        batches = []
    line_feeds, carriage_returns = count_line_ends(np.frombuffer(text, np.uint8))
    return ChunkRows(batches, line_feeds or carriage_returns)


def _all_batches(table: Table) -> Iterator[Batch]:
    table.check_unique(table.names)
    for batch in table.read_batches(list(range(len(table.names)))):
        if len(batch):
            yield replace(batch, records=batch.records.rename_columns(table.names))


def _split_at_first_list(text: bytes) -> list[bytes]:
    """A list makes its whole column unusable, so the lines of JSON above the first one are read by themselves."""
    first_list = re.search(rb'"\s*:\s*\[', text) if b"[" in text else None  # the plain search is much quicker
    cut = text.rfind(b"\n", 0, first_list.start()) + 1 if first_list else 0
    return [text[:cut], text[cut:]] if cut else [text]
