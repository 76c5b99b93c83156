"""Batches of rows from a stream. One thread reads, others parse, and the caller takes the batches in order."""

import queue
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from talweg.blocks.threads import in_background
from talweg.errors import InputError
from talweg.io.arrays import from_numpy, from_strings
from talweg.io.chunks import Held, Pipe, chunks, outside_quotes
from talweg.io.delimited import DelimitedTable
from talweg.io.json_lines import JsonTable
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin
from talweg.io.sources import OTHER_FORMATS, SUFFIXES, open_file, partitions
from talweg.io.sparse.scanning import Malformed, line_ends
from talweg.io.sparse_text import SPARSE
from talweg.io.table import Batch, NoRows, Table

#: Chunks that are read ahead.
AHEAD = 3
LINE = re.compile(r", line ([\d,]*\d)")


class Piece(NamedTuple):
    """What a chunk held. Its rows and lines are counted from its own start."""

    batches: list[Batch]
    lines: int
    #: What is wrong with the line after those batches.
    fault: InputError | None = None


class Start(NamedTuple):
    """A source begins."""

    table: Table
    lines_above: int
    is_pipe: bool


class Reader:
    """Iterate for each source's `Start` and then its batches. The rows before a bad line come before its error."""

    def __init__(self, sources: Sequence[Origin], options: ReadOptions, expected: Sequence[str], tags: bool) -> None:
        self.sources, self.options, self.expected, self.tags = sources, options, expected, tags
        self.piped = any(isinstance(each, Pipe) for each in sources)
        #: Set this, even from a signal handler, to end. The rows that have been read from a pipe still come.
        self.stopping = False
        self._queue: queue.Queue[Start | Future[Piece] | Piece | Exception | None] = queue.Queue(AHEAD)
        self._thread = threading.Thread(target=self._read, daemon=True)

    def __iter__(self) -> Iterator[Start | Batch]:
        np.empty(30 * 2**20, np.uint8)  # once a block this large is freed, glibc reuses the parsers' pages
        self._thread.start()
        rows = lines = 0
        while (item := self._next()) and (self.piped or not self.stopping):
            if isinstance(item, Exception):
                raise item
            if isinstance(item, Start):
                rows, lines = 0, item.lines_above
                yield item
                continue
            piece = item.result() if isinstance(item, Future) else item
            for batch in piece.batches:
                numbers = batch.rows + lines if batch.entries else np.arange(rows + 1, rows + len(batch) + 1)
                rows += len(batch)
                yield replace(batch, rows=numbers)
            if piece.fault:
                raise _moved(piece.fault, lines)
            lines += piece.lines

    def close(self) -> None:
        """Python aborts if it ends while a thread is inside Arrow. One that waits on a pipe is left to wait."""
        self.stopping = True
        while self._thread.is_alive() or not self._queue.empty():
            item = self._next()
            if isinstance(item, Future):
                item.exception()
            elif item is None and self.piped:
                return

    def _next(self) -> Start | Future[Piece] | Piece | Exception | None:
        while True:
            stopping = self.stopping
            try:
                return self._queue.get(timeout=0.1)
            except queue.Empty:
                if stopping:
                    return None

    def _read(self) -> None:
        try:
            for origin, partition in zip(self.sources, partitions(self.sources, self.expected), strict=True):
                if not self.stopping:
                    self._read_source(origin, partition)
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)

    def _read_source(self, origin: Origin, partition: dict[str, str]) -> None:
        piped, kind = isinstance(origin, Pipe), self.options.format or SUFFIXES.get(origin.suffix)
        if kind == "parquet" and piped:
            raise InputError(f"{origin.name}: Parquet must be read from its end, so give a file and not a pipe")
        if kind == "parquet" or (kind is None and origin.suffix in OTHER_FORMATS):
            table = open_file(origin, self.options, self.expected, partition)
            self._queue.put(Start(table, 0, False))
            for batch in _batches(table):
                if self.stopping:
                    return
                self._queue.put(Piece([batch], 0))
            return
        texts, head = chunks(origin, self.options.encoding, lambda: self.stopping), b""
        options = replace(self.options, encoding="utf-8")
        for text in texts:
            head += text
            if table := self._recognised(origin, head, options):  # type: ignore[assignment]
                break
        else:
            return
        above = table.lines_above if isinstance(table, DelimitedTable) else options.skip
        texts = chain([b"".join(head.splitlines(keepends=True)[above:]) if above else head], texts)
        if isinstance(table, DelimitedTable):
            texts = outside_quotes(texts, table.sep, options.quote)
        elif isinstance(table, JsonTable):
            texts = chain.from_iterable(map(_cut_at_list, texts))
        self._queue.put(Start(table, above, piped))
        parse = self._parser(origin, table, replace(options, skip=0))
        for text in texts:
            self._queue.put(in_background(_piece, parse, text))

    def _recognised(self, origin: Origin, head: bytes, options: ReadOptions) -> Table | None:
        """The table that these first lines start, or None until they hold a row."""
        lines = head.splitlines(keepends=True)[: options.skip + 1000]
        if not any(line.strip() and not line.startswith(b"#") for line in lines[options.skip :]):
            return None
        try:
            return open_file(Held.of(origin, b"".join(lines)), options, self.expected, {})
        except NoRows:
            return None
        except InputError as fault:  # the rows above a bad line of JSON are still to be learned from
            if head.lstrip().startswith(b"{") and _line(fault) > options.skip + 1:
                return self._recognised(origin, b"".join(lines[: _line(fault) - 1]), options)
            raise

    def _parser(self, origin: Origin, table: Table, options: ReadOptions) -> Callable[[bytes], list[Batch]]:
        def sparse(text: bytes) -> list[Batch]:
            layout, parse, _ = SPARSE[table.sparse or ""]
            try:
                parsed = parse(text if text.endswith(b"\n") else text + b"\n")
            except Malformed as fault:
                raise InputError(f"{origin.name}, line {fault.line + 1}: {fault.complaint} ({layout})") from None
            columns = {name: from_numpy(values) for name, values in parsed.numbers.items()}
            if self.tags and parsed.tags:
                columns["tag"] = from_strings(parsed.tags())
            records = pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))
            return [Batch(records, origin.name, parsed.lines + 1, options, parsed.entries)] * bool(len(records))

        def tabular(text: bytes) -> list[Batch]:
            try:
                text.decode()
            except UnicodeDecodeError as error:
                line = len(text[: error.start + 1].splitlines())
                raise InputError(
                    f"{origin.name}, line {line}: this is not utf-8 text. Name its encoding with --encoding: "
                    "spreadsheets often save cp1252 or utf-16"
                ) from None
            held = Held.of(origin, text)
            try:
                more = table.continued if isinstance(table, DelimitedTable) else JsonTable
                return list(_batches(more(held, options)))
            except NoRows:
                return []

        return sparse if table.sparse else tabular


def _batches(table: Table) -> Iterator[Batch]:
    table.refuse_repeated(table.names)
    for batch in table.numbered(list(range(len(table.names)))):
        if len(batch):
            yield replace(batch, records=batch.records.rename_columns(table.names))


def _cut_at_list(text: bytes) -> list[bytes]:
    """A list makes its whole column unusable, so the lines of JSON above the first one are read by themselves."""
    found = b"[" in text and re.search(rb'"\s*:\s*\[', text)
    cut = text.rfind(b"\n", 0, found.start()) + 1 if found else 0
    return [text[:cut], text[cut:]] if cut else [text]


def _piece(parse: Callable[[bytes], list[Batch]], text: bytes) -> Piece:
    if not text or text.isspace():
        return Piece([], len(text.splitlines()))
    try:
        feeds, returns = line_ends(np.frombuffer(text, np.uint8))
        return Piece(parse(text), feeds or returns)
    except InputError as fault:
        good = b"".join(text.splitlines(keepends=True)[: _line(fault) - 1])
        before = _piece(parse, good if len(good) < len(text) else b"")
        return before if before.fault else before._replace(fault=fault)


def _line(fault: InputError) -> int:
    found = LINE.search(str(fault))
    return int(found[1].replace(",", "")) if found else 1


def _moved(fault: InputError, lines: int) -> InputError:
    return InputError(LINE.sub(f", line {_line(fault) + lines:,}", str(fault), count=1))
