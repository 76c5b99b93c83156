"""Batches of rows from a stream. One thread reads, others parse, and the caller takes the batches in order."""

import contextvars
import json
import queue
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from talweg.blocks.limits import reuse_freed_pages
from talweg.blocks.threads import in_background
from talweg.errors import InputError, Option
from talweg.io.bad_lines import ChunkParser, ChunkRows, RowCutter, cut_at_line, delimited_cutter, parse_around_errors
from talweg.io.chunks import CHUNK_BYTES, LONG_LINE, UnendedLine, line_chunks, row_chunks, with_final_line_feed
from talweg.io.delimited import DelimitedTable
from talweg.io.errors import ENCODING_ADVICE, BadLine
from talweg.io.json_lines import JsonTable
from talweg.io.limits import MAX_LINE_BYTES
from talweg.io.margins.above import HEAD_LINES, are_positional
from talweg.io.margins.below import TAIL_BYTES
from talweg.io.options import ReadOptions, as_strings
from talweg.io.origin import Origin, Pipe, TextBuffer
from talweg.io.sources import SUFFIXES, UNREAD_SUFFIXES, open_file, partitions
from talweg.io.sparse.scanning import count_separators
from talweg.io.sparse_text import SPARSE_FORMATS, SparseTable
from talweg.io.table import Batch, NoRows, Table, folded
from talweg.wording import quoted

#: Chunks that are parsed ahead of the caller. A few keep it busy, and more would only fill memory.
READ_AHEAD = 3
#: Lines from which the format and the columns are found. JSON Lines are parsed whole for that, so they are capped.
MAX_HEAD_LINES = 1000
#: How soon a caller that waits for rows notices a request to stop.
POLL_SECONDS = 0.1
#: So many rows of one width are a table, and no title.
MIN_ROWS_OF_DATA = 10
#: The formats that cannot be read as their bytes come.
WHOLE_FORMATS = {"parquet": "Parquet", "xlsx": "a workbook"}
#: Text above a chunk that is kept, to judge its last lines by.
CONTEXT_BYTES = 2**13


class SourceStart(NamedTuple):
    """A source begins."""

    table: Table
    lines_above: int
    is_pipe: bool
    #: Opens a file once more, for a caller who must look ahead.
    again: Callable[[], Table] | None = None


class UnreadableRows(NamedTuple):
    """Some rows of the next batch are empty, and only stand for lines that could not be parsed."""

    #: By the number of the row.
    errors: dict[int, InputError]


#: What the reading thread hands over. None is the end.
Item = SourceStart | Future[ChunkRows] | ChunkRows | Exception | None
#: What the caller is given.
StreamItem = SourceStart | UnreadableRows | Batch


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
    lenient : bool, optional
        Whether to go on past a bad line. Its batch then has an empty row for it, and comes after `UnreadableRows`.
    ignored : str or sequence of str, optional
        The columns that the caller leaves out. A list in any other makes a line of JSON bad.
    """

    def __init__(
        self,
        sources: Sequence[Origin],
        options: ReadOptions,
        expected: Sequence[str],
        tags: bool,
        lenient: bool = False,
        ignored: Any = (),
    ) -> None:
        self.lenient = lenient
        self.ignored = {folded(name) for text in as_strings(ignored) for name in (text, *text.split(","))}
        self.sources = sources
        self.options = options
        self.expected = expected
        self.tags = tags
        self.piped = any(isinstance(each, Pipe) for each in sources)
        #: Set this, even from a signal handler, to end. The rows that have been read from a pipe still come.
        self.stopping = False
        self._queue: queue.Queue[Item] = queue.Queue(READ_AHEAD)
        self._thread = threading.Thread(target=lambda: self._context.run(self._read), daemon=True)

    def __iter__(self) -> Iterator[StreamItem]:
        reuse_freed_pages()
        self._context = contextvars.copy_context()  # it has the caller's limit on threads
        self._thread.start()
        rows_above = lines_above = 0
        table = None
        while True:
            item = self._next_item()
            if item is None or (self.stopping and not self.piped):
                return
            if isinstance(item, Exception):
                raise item
            if isinstance(item, SourceStart):
                table, rows_above = item.table, 0
                lines_above = item.lines_above
                yield item
                continue
            chunk = item.result() if isinstance(item, Future) else item
            if table and chunk.comments:
                table.comments += chunk.comments
            unreadable = {rows_above + place: error for place, error in chunk.unreadable}
            for batch in chunk.batches:
                if batch.entries:  # sparse text is numbered by line
                    rows = batch.rows + lines_above
                else:
                    rows = np.arange(rows_above + 1, rows_above + len(batch) + 1)
                here = {at - rows_above: each for at, each in unreadable.items() if 0 <= at - rows_above < len(batch)}
                if here:
                    yield UnreadableRows({int(rows[i]): error.shifted(lines_above) for i, error in here.items()})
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
                if kind in WHOLE_FORMATS and isinstance(origin, Pipe):
                    raise InputError(
                        f"{origin.name}: {WHOLE_FORMATS[kind]} must be read from its end, so give a file, not a pipe",
                        source=origin.name,
                    )
                in_folders = partition and not isinstance(origin, Pipe) and kind not in SPARSE_FORMATS
                if kind in WHOLE_FORMATS or in_folders or (kind is None and origin.suffix in UNREAD_SUFFIXES):
                    self._read_table(open_file(origin, self.options, self.expected, partition))
                else:
                    self._read_text(origin)
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)

    def _read_table(self, table: Table) -> None:
        self._queue.put(SourceStart(table, lines_above=0, is_pipe=False, again=lambda: table))
        for batch in _all_batches(table):
            if self.stopping:
                return
            self._queue.put(ChunkRows([batch], line_count=0))

    def _read_text(self, origin: Origin) -> None:
        chunks = line_chunks(origin, self.options.encoding, CHUNK_BYTES, lambda: self.stopping, self.lenient)
        options = replace(self.options, encoding="utf-8")
        head, is_unended = b"", False

        def watched(chunks: Iterator[bytes]) -> Iterator[bytes]:
            nonlocal is_unended
            for chunk in chunks:
                is_unended = isinstance(chunk, UnendedLine)
                yield chunk

        chunks = watched(chunks)
        open_head = self._open_head_leniently if self.lenient else self._open_head
        table = None
        for chunk in chunks:
            head += chunk
            table = open_head(origin, head, options)
            if table and not self._may_be_title(table, head):
                break
        if not table:
            return
        lines_above = table.lines_above if isinstance(table, DelimitedTable) else options.skip
        if lines_above:
            head = b"".join(head.splitlines(keepends=True)[lines_above:])
        chunks = chain([head], chunks)
        options = replace(options, skip=0)
        parse: ChunkParser
        cut: RowCutter = cut_at_line
        if isinstance(table, SparseTable):
            parse = partial(_parse_sparse, table, [name for name in table.names if self.tags or name != "tag"])
        elif isinstance(table, DelimitedTable):
            chunks = _above_footer(
                table, row_chunks(chunks, table.sep, options.quote), lambda: is_unended, self.lenient
            )
            parse = partial(_parse_tabular, table.continued, origin, options)
            cut = delimited_cutter(table.sep, options.quote)
        elif self.lenient:
            parse = partial(_parse_json_without_lists, origin, options, self.ignored)
        else:
            chunks = chain.from_iterable(map(_split_at_first_list, chunks))
            parse = partial(_parse_tabular, JsonTable, origin, options)
        is_pipe = isinstance(origin, Pipe)
        again = None if is_pipe else partial(open_file, origin, self.options, self.expected, {})
        self._queue.put(SourceStart(table, lines_above, is_pipe, again))
        for chunk in chunks:
            if self.lenient:
                self._queue.put(
                    in_background(parse_around_errors, partial(_parse_whole, origin, parse), cut, table, chunk)
                )
            else:
                self._queue.put(in_background(_parse_until_error, parse, chunk))

    def _may_be_title(self, table: Table, head: bytes) -> bool:
        """Whether the few lines that have come name no column that is asked for, and hold no row of values either."""
        if not isinstance(table, DelimitedTable) or self.options.names or self.options.header is False:
            return False
        if are_positional(self.expected) or any(map(table.match, self.expected)) or head.count(b"\n") >= HEAD_LINES:
            return False
        is_row = table.positional and len(table.names) >= len(self.expected) > 1
        return bool(self.expected) and not is_row and len(table.body.rows) < MIN_ROWS_OF_DATA

    def _open_head_leniently(self, origin: Origin, head: bytes, options: ReadOptions) -> Table | None:
        """As `_open_head`, but a bad line has no say. The first of a table must be good, since it may be the header."""
        lines = head.splitlines(keepends=True)[: options.skip + MAX_HEAD_LINES]
        filled = [i for i, line in enumerate(lines) if i >= options.skip and line.strip()]
        is_json = (options.format or SUFFIXES.get(origin.suffix)) == "jsonl"
        is_json |= not options.format and bool(filled) and lines[filled[0]].lstrip().startswith(b"{")
        for i in filled[0 if is_json else 1 :]:
            if not (_is_json_object(lines[i]) if is_json else _is_utf8(lines[i])):
                lines[i] = b"\n"
        filled = [i for i in filled if lines[i].strip()]
        try:
            return self._open_head(origin, b"".join(lines), options)
        except BadLine:  # bad lines have outvoted the header, which a single one cannot do
            if len(filled) <= 2:
                raise
            return self._open_head(origin, b"".join(lines[: filled[1] + 1]), options)

    def _open_head(self, origin: Origin, head: bytes, options: ReadOptions) -> Table | None:
        """The table that these first lines start, or None until they hold a row."""
        lines = head.splitlines(keepends=True)[: options.skip + MAX_HEAD_LINES]
        if not any(line.strip() and not line.startswith(b"#") for line in lines[options.skip :]):
            return None
        readable = list(takewhile(_is_utf8, lines))
        if sum(bool(line.strip()) for line in readable[options.skip :]) > 1:  # a header and a row, to be learned from
            lines = readable
        try:
            return open_file(TextBuffer.of(origin, b"".join(lines)), options, self.expected, {})
        except NoRows:
            return None
        except BadLine as error:  # the rows above a bad line of JSON are still to be learned from
            good_lines = _lines_above(error)
            if head.lstrip().startswith(b"{") and good_lines > options.skip:
                return self._open_head(origin, b"".join(lines[:good_lines]), options)
            raise


def _above_footer(
    table: DelimitedTable, chunks: Iterator[bytes], is_unended: Callable[[], bool], lenient: bool
) -> Iterator[bytes]:
    """Lines that may be footnotes wait for what follows. If bad lines are to be passed over, footnotes are such."""
    above = held = b""
    for chunk in chunks:
        text = held + chunk
        size = 0 if lenient else min(table.body.footer(above + text[-2 * TAIL_BYTES :]).size, len(text))
        rows, held = text[: len(text) - size], text[len(text) - size :]
        if rows:
            above += rows[-2 * CONTEXT_BYTES :]
            above = above[above.find(b"\n", -CONTEXT_BYTES) + 1 :] if len(above) > CONTEXT_BYTES else above
            yield rows
    footer = table.body.footer((above + held)[: -1 if is_unended() else None])
    table.remarks = footer.remarks
    if held and footer.size:
        table.footnotes = footer.lines
    elif held:
        yield held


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


def _parse_whole(origin: Origin, parse: ChunkParser, text: bytes) -> ChunkRows:
    """All the rows, or else `BadLine`, whose line is only a guess if the parser did not name one."""
    if not text or text.isspace():
        return ChunkRows([], len(text.splitlines()))
    if text == LONG_LINE:
        raise BadLine.at(origin.name, 1, f"over {MAX_LINE_BYTES:,} bytes, the limit")
    try:
        return parse(text)
    except BadLine:
        raise
    except InputError as error:
        raise BadLine.at(origin.name, len(text.splitlines()) // 2 + 1, *error.message) from None


def _parse_json_without_lists(origin: Origin, options: ReadOptions, ignored: set[str], text: bytes) -> ChunkRows:
    """A list would make its column unusable in every row of the chunk."""
    rows = _parse_tabular(JsonTable, origin, options, text)
    for field in (field for batch in rows.batches for field in batch.records.schema):
        if pa.types.is_nested(field.type) and folded(field.name) not in ignored:
            raise InputError(f"{quoted(field.name)} is a list. To leave it out, give ", Option("ignore", field.name))
    return rows


def _is_utf8(line: bytes) -> bool:
    return line.decode(errors="ignore").encode() == line


def _is_json_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line.decode()), dict)
    except (ValueError, RecursionError):
        return False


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
        table = open_chunk(TextBuffer.of(origin, text), options)
        batches, comments = list(_all_batches(table)), table.comments
    except NoRows:
        batches, comments = [], 0
    line_feeds, carriage_returns, _ = count_separators(np.frombuffer(text, np.uint8))
    return ChunkRows(batches, line_feeds or carriage_returns, comments=comments)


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
