"""Parsing chunks of delimited text on several threads, straight to codes for the columns whose spellings repeat."""

import codecs
import sys
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.csv

from talweg.blocks.threads import mapped_ahead
from talweg.io.arrays import TEXT, coded, mostly_repeats, to_numpy
from talweg.io.fast_csv.scanning import scan
from talweg.io.limits import MAX_ROW_BYTES

CODED_TEXT = pa.dictionary(pa.int32(), TEXT)
#: Arrow parses so many chunks first, so that a small file never waits for the compiler.
CHUNKS_BEFORE_SCANNING = 4


def parsed_chunks(
    chunks: Iterator[bytes], width: int, lines_above: int, parsing: pyarrow.csv.ParseOptions
) -> Iterator[pa.RecordBatch]:
    """Parse chunks of whole rows. The first is read as plain text, and shows which columns are worth coding.

    Parameters
    ----------
    chunks : iterator of bytes
        Text in UTF-8.
    width : int
        The number of columns.
    lines_above : int
        Lines of the first chunk that are not rows.
    parsing : pyarrow.csv.ParseOptions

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
    first = _parse(_checked(next(chunks, b"")), types, parsing, lines_above)
    yield from first
    types |= {name: CODED_TEXT for records in first[:1] for name in types if mostly_repeats(records[name])}
    to_code = [kind == CODED_TEXT for kind in types.values()]

    def parse(chunk: tuple[int, bytes]) -> list[pa.RecordBatch]:
        number, text = chunk
        is_worth_scanning = number >= CHUNKS_BEFORE_SCANNING and width > 1 and sys.byteorder == "little"
        if is_worth_scanning and (columns := scan(text, parsing.delimiter, parsing.quote_char or "", to_code)):
            return [pa.RecordBatch.from_arrays(columns, list(types))]
        return _parse(text, types, parsing, 0)

    for batches in mapped_ahead(parse, enumerate(map(_checked, chunks), 1)):
        yield from batches


def _checked(text: bytes) -> bytes:
    half = MAX_ROW_BYTES // 2
    if not text.endswith(b"\n") or any(text.find(b"\n", at, at + half) < 0 for at in range(0, len(text), half)):
        raise pa.ArrowInvalid("a line may be over the limit")
    return text


def _parse(
    text: bytes, types: dict[str, pa.DataType], parsing: pyarrow.csv.ParseOptions, skip: int
) -> list[pa.RecordBatch]:
    if text.startswith(codecs.BOM_UTF8):
        raise pa.ArrowInvalid("Arrow would drop a byte-order mark that is part of a cell")
    sink = pa.BufferOutputStream()  # Arrow's threads would need the GIL to let go of Python's own bytes
    sink.write(text)
    names = list(types)
    reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, skip_rows=skip, column_names=names)
    converting = pyarrow.csv.ConvertOptions(column_types=types)
    table = pyarrow.csv.read_csv(pa.BufferReader(sink.getvalue()), reading, parsing, converting)
    return [pa.RecordBatch.from_arrays(list(map(_as_coded, each.columns)), names) for each in table.to_batches()]


def _as_coded(column: pa.Array) -> pa.Array:
    return column if column.type == TEXT else coded(to_numpy(column.indices), column.dictionary)
