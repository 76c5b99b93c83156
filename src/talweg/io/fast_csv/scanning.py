"""A compiled parser for the commonest delimited text: whole rows, one to a line, with no quote inside a cell.

It finds the cells without a branch, and numbers a column's spellings through a hash table whose keys are their bytes.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import formula, kernel
from talweg.io.arrays import TEXT, coded

LINE_FEED, RETURN = b"\n\r"
#: No byte has this value, so it stands for the quotation mark of a file that has none.
NO_QUOTE = 256
#: Cells are read in words of this many bytes, which may reach past the end of the text.
WORD = 8
#: For each length below a word's, the bits that belong to the cell.
MASKS = np.array([2 ** (8 * length) - 1 for length in range(WORD)], np.uint64)
#: A short cell's key is its bytes, under its length. A longer one's is a hash, under these bits.
LONG = np.uint64(0xFF << 56)
#: 2⁶⁴ over the golden ratio, whose multiples spread evenly (Knuth's multiplicative hashing).
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: The first table that is tried fits the fastest caches. It suits up to a quarter as many spellings.
SMALL_TABLE_BITS = 14
#: Spellings that collide more often than this for each cell are left to Arrow, so that time stays linear.
MAX_PROBES = 8


def scan(text: bytes, sep: str, quote: str, to_code: Sequence[bool]) -> list[pa.Array] | None:
    """Parse some lines, if they are of the commonest kind.

    Parameters
    ----------
    text : bytes
        Under 2 GB, and ending in a line feed.
    sep, quote : str
        The separator, and the quotation mark or the empty text.
    to_code : sequence of bool
        For each of two or more columns, whether to code it.

    Returns
    -------
    list of pyarrow.Array or None
        None if any line is blank or has the wrong number of cells, or a cell has a line break or a quotation mark.

    Raises
    ------
    pyarrow.ArrowInvalid
        If the text is not UTF-8.
    """
    chars = np.concatenate([np.frombuffer(text, np.uint8), np.zeros(WORD, np.uint8)])
    words = np.ndarray(len(text) + 1, "<u8", chars, strides=(1,))  # the word that starts at each byte
    mark = ord(quote) if quote else NO_QUOTE
    rows, returns, quotes = _count_marks(chars, len(text), mark)
    ends = np.empty(len(text) + 1, np.uint32)
    if _find_ends(chars, len(text), ord(sep), mark if quotes else NO_QUOTE, ends) != rows * len(to_code):
        return None
    starts, stops = np.empty((2, len(to_code), rows), np.uint32)
    if _by_column(chars, ends, mark if quotes else NO_QUOTE, starts, stops) != (rows, returns, quotes):
        return None
    columns = []
    for start, stop, wanted in zip(starts, stops, to_code, strict=True):
        column = _coded(words, start, stop) if wanted else _text(words, start, stop)
        if column is None:
            return None
        columns.append(column)
    return columns


def _coded(words: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> pa.Array | None:
    rows = len(starts)
    codes, firsts, keys = np.empty(rows, np.uint32), np.empty(rows, np.uint32), np.empty(rows, np.uint64)
    enough = (4 * rows).bit_length()
    for bits in sorted({min(SMALL_TABLE_BITS, enough), enough}):
        count = _number_cells(words, starts, stops, np.zeros(2**bits, np.uint32), bits, keys, firsts, codes)
        if count:
            return coded(codes, _text(words, starts.take(firsts[:count]), stops.take(firsts[:count])))
    return None


def _text(words: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> pa.Array:
    offsets = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(stops - starts, dtype=np.int64, out=offsets[1:])
    chars = np.empty(offsets[-1] + WORD, np.uint8)
    _copy_cells(words, starts, offsets, np.ndarray(offsets[-1] + 1, "<u8", chars, strides=(1,)))
    text = pa.Array.from_buffers(TEXT, len(starts), [None, pa.py_buffer(offsets), pa.py_buffer(chars)])
    if chars[:-WORD].max(initial=0) > 127:
        text.validate(full=True)
    return text


@kernel
def _count_marks(text: np.ndarray, length: int, quote: int) -> tuple[int, int, int]:
    """The line feeds, carriage returns and quotation marks."""
    chars, mark = pointer(text, 0), np.uint8(quote)
    line_feeds = returns = quotes = np.int32(0)
    for p in range(length):
        line_feeds = np.int32(line_feeds + (chars[p] == np.uint8(LINE_FEED)))
        returns = np.int32(returns + (chars[p] == np.uint8(RETURN)))
        quotes = np.int32(quotes + (chars[p] == mark))
    return int(line_feeds), int(returns), 0 if quote == NO_QUOTE else int(quotes)


@kernel
def _find_ends(text: np.ndarray, length: int, sep: int, quote: int, all_ends: np.ndarray) -> int:
    """Write the position of the byte after each cell, and return the number of cells."""
    chars, ends = pointer(text, 0), pointer(all_ends, 0)
    count = 0
    if quote == NO_QUOTE:
        for p in range(length):
            ends[count] = p
            count += (chars[p] == sep) | (chars[p] == LINE_FEED)
        return count
    outside = True
    for p in range(length):
        c = chars[p]
        outside ^= c == quote
        ends[count] = p
        count += ((c == sep) | (c == LINE_FEED)) & outside
    return count


@kernel
def _by_column(
    text: np.ndarray, all_ends: np.ndarray, quote: int, starts: np.ndarray, stops: np.ndarray
) -> tuple[int, int, int]:
    """Write where each cell is, within any quotes. Returns what `_count_marks` does, of the marks in their places."""
    chars, ends = pointer(text, 0), pointer(all_ends, 0)
    width, rows = starts.shape
    line_feeds = returns = quotes = start = 0
    for i in range(rows):
        for j in range(width):
            stop = end = np.int64(ends[i * width + j])
            if j == width - 1:
                line_feeds += chars[end] == LINE_FEED
                if stop > start and chars[stop - 1] == RETURN:
                    stop, returns = stop - 1, returns + 1
            if quote != NO_QUOTE and chars[start] == quote and stop - start >= 2 and chars[stop - 1] == quote:
                start, stop, quotes = start + 1, stop - 1, quotes + 2
            starts[j, i], stops[j, i] = start, stop
            start = end + 1
    return line_feeds, returns, quotes


@formula
def _key(words: np.ndarray, start: int, length: int) -> np.uint64:
    if length < WORD:
        return (words[start] & MASKS[length]) | np.uint64(length << 56)
    key = words[start + length - WORD]
    for p in range(start, start + length - WORD, WORD):
        key = key * GOLDEN
        key = (key ^ (key >> np.uint64(32))) + words[p]
    key = key * GOLDEN
    return (key ^ (key >> np.uint64(32))) | LONG


@formula
def _same_bytes(words: np.ndarray, first: int, second: int, length: int) -> bool:
    """Of two cells that are at least a word long."""
    same = words[first + length - WORD] == words[second + length - WORD]
    for p in range(0, length - WORD, WORD):
        same &= words[first + p] == words[second + p]
    return same


@kernel
def _number_cells(
    words: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    table: np.ndarray,
    bits: int,
    keys: np.ndarray,
    firsts: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Write each cell's code, and each code's key and first row. Returns their number, or 0 if they do not fit."""
    slots, key_of = pointer(table, 0), pointer(keys, 0)  # a slot holds a code plus one
    shift, last = np.uint64(64 - bits), len(table) - 1
    count, probes = 0, MAX_PROBES * len(starts)
    for i in range(len(starts)):
        start = np.int64(starts[i])
        length = np.int64(stops[i]) - start
        key = _key(words, start, length)
        slot = np.int64(((key ^ (key >> np.uint64(29))) * GOLDEN) >> shift)
        while True:
            code = np.int64(slots[slot]) - 1
            if code < 0:
                if 4 * count > last:
                    return 0
                code, count = count, count + 1
                slots[slot], key_of[code], firsts[code] = count, key, i
                break
            if key_of[code] == key:
                if length < WORD:
                    break
                other = np.int64(starts[firsts[code]])
                if stops[firsts[code]] - other == length and _same_bytes(words, start, other, length):
                    break
            slot, probes = (slot + 1) & last, probes - 1
            if probes < 0:
                return 0
        codes[i] = code
    return count


@kernel
def _copy_cells(words: np.ndarray, starts: np.ndarray, offsets: np.ndarray, target: np.ndarray) -> None:
    """A word that runs past its cell is overwritten by the next."""
    for i in range(len(starts)):
        for p in range(0, offsets[i + 1] - offsets[i], WORD):
            target[offsets[i] + p] = words[starts[i] + p]
