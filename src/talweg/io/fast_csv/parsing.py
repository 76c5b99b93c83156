"""Parsing chunks of delimited text on several threads, straight to codes for the columns whose spellings repeat."""

import codecs
import sys
from collections.abc import Callable, Iterator
from itertools import islice, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from talweg.blocks.threads import mapped_ahead
from talweg.io.arrays import TEXT, coded, mostly_repeats, to_numpy
from talweg.io.fast_csv.bitmaps import LANES
from talweg.io.fast_csv.scanning import LINE_FEED, scan
from talweg.io.limits import MAX_ROW_BYTES

CODED_TEXT = pa.dictionary(pa.int32(), TEXT)
#: Arrow parses so many chunks first, so that a small file never waits for the compiler.
CHUNKS_BEFORE_SCANNING = 4
#: Later chunks are so many times as long if most columns are coded. Python's work on each would otherwise be felt.
GROWTH = 3
#: The end of a line is looked for in this many bytes at a time.
SEARCH_BYTES = 2**12


def parsed_chunks(
    stream: Any,
    chunk_bytes: int,
    width: int,
    lines_above: int,
    parsing: pyarrow.csv.ParseOptions,
    check_end: Callable[[bytes], None] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Parse chunks of whole rows. The first is read as plain text, and shows which columns are worth coding.

    Parameters
    ----------
    stream : pyarrow.NativeFile
        Text in UTF-8.
    chunk_bytes : int
        How much of it one thread parses at a time.
    width : int
        The number of columns.
    lines_above : int
        Lines of the first chunk that are not rows.
    parsing : pyarrow.csv.ParseOptions
    check_end : callable, optional
        Is shown the end of the text before that is parsed, and may raise `pyarrow.ArrowInvalid`.

    Yields
    ------
    pyarrow.RecordBatch
        All the columns. No spelling is lost, whether a column is coded or not.

    Raises
    ------
    pyarrow.ArrowInvalid
        If a chunk is anything but whole rows. It cannot say which line of the file is at fault.
    """
    types = dict.fromkeys(map(str, range(width)), TEXT)

    def sizes() -> Iterator[int]:
        yield from [chunk_bytes] * (CHUNKS_BEFORE_SCANNING + 1)
        is_light = chunk_bytes <= MAX_ROW_BYTES and sum(kind == TEXT for kind in types.values()) <= width // GROWTH
        yield from repeat(GROWTH * chunk_bytes if is_light else chunk_bytes)

    chunks = _chunks(stream, sizes(), chunk_bytes)
    if check_end:
        chunks = _with_end_checked(chunks, check_end)
    first = [records for text in islice(chunks, 1) for records in _parse(text, types, parsing, lines_above)]
    yield from first
    types |= {name: CODED_TEXT for records in first[:1] for name in types if mostly_repeats(records[name])}
    to_code = [kind == CODED_TEXT for kind in types.values()]

    def parse(chunk: tuple[int, pa.Buffer]) -> list[pa.RecordBatch]:
        number, text = chunk
        is_worth_scanning = number >= CHUNKS_BEFORE_SCANNING and width > 1 and sys.byteorder == "little"
        chars = np.frombuffer(text, np.uint8)
        if is_worth_scanning and (columns := scan(chars, parsing.delimiter, parsing.quote_char or "", to_code)):
            return [pa.RecordBatch.from_arrays(columns, list(types))]
        if text[: len(codecs.BOM_UTF8)].to_pybytes() == codecs.BOM_UTF8:
            raise pa.ArrowInvalid("Arrow would drop a byte-order mark that is part of a cell")
        return _parse(text, types, parsing, 0)

    for batches in mapped_ahead(parse, enumerate(chunks, 1)):
        yield from batches


def _chunks(stream: Any, sizes: Iterator[int], longest: int) -> Iterator[pa.Buffer]:
    """Whole lines, followed by the zeros that the scanner needs. They are read straight into reused memory."""
    unfinished = np.empty(0, np.uint8)
    for size in sizes:
        buffer, kept = pa.allocate_buffer(len(unfinished) + size + LANES), len(unfinished)
        chars = np.frombuffer(buffer, np.uint8)
        chars[:kept] = unfinished
        filled = kept + stream.readinto(chars[kept:-LANES])
        if not filled:
            return
        if filled == kept:  # the last line has no end
            chars[filled], filled = LINE_FEED, filled + 1
        cut = _end_of_last_line(chars[:filled])
        stretches = range(0, cut, MAX_ROW_BYTES // 2)
        if not all(_end_of_last_line(chars[at:cut][: stretches.step]) for at in stretches) or filled - cut >= longest:
            raise pa.ArrowInvalid("a line may be over the limit")
        unfinished = chars[cut:filled].copy()
        if cut:
            chars[cut : cut + LANES] = 0
            yield buffer[: cut + LANES]


def _with_end_checked(chunks: Iterator[pa.Buffer], check: Callable[[bytes], None]) -> Iterator[pa.Buffer]:
    """The last two are held back, since the last may be only a line."""
    held: list[pa.Buffer] = []
    for chunk in chunks:
        held.append(chunk)
        if len(held) > 2:
            yield held.pop(0)
    check(b"".join(each[: len(each) - LANES].to_pybytes() for each in held))
    yield from held


def _end_of_last_line(chars: np.ndarray) -> int:
    """Zero if no line ends."""
    for stop in range(len(chars), 0, -SEARCH_BYTES):
        start = max(stop - SEARCH_BYTES, 0)
        if end := chars[start:stop].tobytes().rfind(LINE_FEED) + 1:
            return start + end
    return 0


def _parse(
    padded: pa.Buffer, types: dict[str, pa.DataType], parsing: pyarrow.csv.ParseOptions, skip: int
) -> list[pa.RecordBatch]:
    text = padded[: len(padded) - LANES]
    names = list(types)
    reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, skip_rows=skip, column_names=names)
    converting = pyarrow.csv.ConvertOptions(column_types=types)
    table = pyarrow.csv.read_csv(pa.BufferReader(text), reading, parsing, converting)
    return [pa.RecordBatch.from_arrays(list(map(_as_coded, each.columns)), names) for each in table.to_batches()]


def _as_coded(column: pa.Array) -> pa.Array:
    return column if column.type == TEXT else coded(to_numpy(column.indices), column.dictionary)
