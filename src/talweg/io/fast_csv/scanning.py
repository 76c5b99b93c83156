"""A compiled parser for the commonest delimited text: whole rows, one to a line, with no quote inside a cell.

It finds the cells, and then numbers one column's spellings at a time, so that its hash table stays in the cache. A cell
is known by the positions of the byte `before` it and the byte `after` it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.blocks.coded import code_type
from talweg.compiler.intrinsics import pointer, trailing_zeros
from talweg.compiler.jit import formula, kernel
from talweg.io.arrays import TEXT, coded, pooled
from talweg.io.fast_csv.bitmaps import LANES, bytes_equal, word_at

LINE_FEED, RETURN = b"\n\r"
#: No byte has this value, so it stands for the quotation mark of a file that has none.
NO_QUOTE = 256
#: Cells are read in words of this many bytes.
WORD = 8
#: For each length below a word's, the bits that belong to the cell.
MASKS = np.array([2 ** (8 * length) - 1 for length in range(WORD)], np.uint64)
#: A short cell's key is its bytes, under its length. A longer one's is a hash, under these bits.
LONG = np.uint64(0xFF << 56)
#: 2⁶⁴ over the golden ratio, whose multiples spread evenly (Knuth's multiplicative hashing).
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: A hash table has this many slots for each spelling that it can take, so that few collide.
SLOTS_PER_SPELLING = 4
#: The first table that is tried has two to this power slots, which fit the fastest caches.
SMALL_TABLE_BITS = 14
#: Spellings that collide more often than this for each cell are left to Arrow, so that time stays linear.
MAX_PROBES = 8
#: The bit of each byte in a word that ASCII never sets.
BEYOND_ASCII = np.uint64(0x8080808080808080)


def scan(chars: np.ndarray, sep: str, quote: str, to_code: Sequence[bool]) -> list[pa.Array] | None:
    """Parse some lines, if they are of the commonest kind.

    Parameters
    ----------
    chars : ndarray of uint8
        Under 2 GB of text that ends in a line feed, and then `LANES` zeros.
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
    length = len(chars) - LANES
    rows, returns, quotes = _count_marks(chars, length, ord(quote) if quote else NO_QUOTE)
    mark, width = ord(quote) if quotes else NO_QUOTE, len(to_code)
    if rows * width > length:
        return None
    bounds = pooled((width + 1) * rows, np.int32).reshape(-1, rows)
    if _find_cells(chars, length, ord(sep), mark, bounds) != (rows, returns):
        return None
    columns = []
    for before, after, wanted in zip(bounds, bounds[1:], to_code, strict=False):
        if mark != NO_QUOTE:
            before, after = before.copy(), after.copy()
            quotes -= _unquote(chars, mark, before, after)
        column = _coded(chars, before, after) if wanted else _text(chars, before, after)
        if column is None:
            return None
        columns.append(column)
    return None if quotes else columns


def _coded(chars: np.ndarray, before: np.ndarray, after: np.ndarray) -> pa.Array | None:
    rows = len(before)
    codes, firsts, keys = pooled(rows, np.uint32), pooled(rows, np.uint32), pooled(rows, np.uint64)
    enough = (SLOTS_PER_SPELLING * rows).bit_length()
    for bits in sorted({min(SMALL_TABLE_BITS, enough), enough}):
        if count := _number_cells(chars, before, after, np.zeros(2**bits, np.uint32), bits, keys, firsts, codes):
            spellings = _text(chars, before.take(firsts[:count]), after.take(firsts[:count]))
            return coded(codes.astype(code_type(count)), spellings)
    return None


def _text(chars: np.ndarray, before: np.ndarray, after: np.ndarray) -> pa.Array:
    offsets = pooled(len(before) + 1, np.int64)
    copied = pooled(_offsets(before, after, offsets) + WORD, np.uint8)
    is_ascii = _copy_cells(chars, before, offsets, np.ndarray(offsets[-1] + 1, np.uint64, copied, strides=(1,)))
    text = pa.Array.from_buffers(TEXT, len(before), [None, pa.py_buffer(offsets), pa.py_buffer(copied)])
    if not is_ascii:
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
def _find_cells(text: np.ndarray, length: int, sep: int, quote: int, all_bounds: np.ndarray) -> tuple[int, int]:
    """Write the position before each row and after each of its cells. Counts whole rows, and their carriage returns."""
    chars, bounds = pointer(text, 0), pointer(all_bounds, 0)
    rows = all_bounds.shape[1]
    last_column = all_bounds.size - rows
    i = returns = 0
    at, line_end = rows, -1  # `at` is where the next bound goes
    quoted = np.uint64(0)
    for block in range(0, length, LANES):
        ends = bytes_equal(chars, block, sep) | bytes_equal(chars, block, LINE_FEED)
        if quote != NO_QUOTE:
            quoted = _between(bytes_equal(chars, block, quote), quoted)
            ends &= ~quoted
        while ends:
            end = block + trailing_zeros(ends)
            ends &= ends - np.uint64(1)
            if (chars[end] == LINE_FEED) != (at >= last_column):
                return -1, 0
            if at < last_column:
                bounds[at] = end
                at += rows
            else:
                has_return = chars[end - 1] == RETURN
                bounds[i], bounds[at] = line_end, end - has_return
                i, returns, line_end = i + 1, returns + has_return, end
                at = rows + i
    return i, returns


@kernel
def _unquote(text: np.ndarray, quote: int, before: np.ndarray, after: np.ndarray) -> int:
    """Move the bounds of each cell that is in quotes on to them, and count those marks."""
    chars, marks = pointer(text, 0), 0
    for i in range(len(before)):
        if after[i] - before[i] > 2 and chars[before[i] + 1] == quote and chars[after[i] - 1] == quote:
            before[i] += 1
            after[i] -= 1
            marks += 2
    return marks


@kernel
def _number_cells(
    text: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    table: np.ndarray,
    bits: int,
    all_keys: np.ndarray,
    all_firsts: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Write each cell's code, and each code's key and first row. Returns their number, or 0 if they do not fit."""
    chars, slots, keys, firsts = pointer(text, 0), pointer(table, 0), pointer(all_keys, 0), pointer(all_firsts, 0)
    shift, last = np.uint64(64 - bits), len(table) - 1
    count, probes = 0, MAX_PROBES * len(before)
    for i in range(len(before)):
        start, stop = before[i] + 1, np.int64(after[i])
        key = _key(chars, start, stop - start)
        slot = np.int64(((key ^ (key >> np.uint64(29))) * GOLDEN) >> shift)
        while True:
            code: Any = np.int64(slots[slot]) - 1  # an empty slot holds zero
            if code < 0:
                if SLOTS_PER_SPELLING * count > last:
                    return 0
                code, count = count, count + 1
                slots[slot], keys[code], firsts[code] = count, key, i
                break
            if keys[code] == key and (
                stop - start < WORD or _same_bytes(chars, start, stop, before[firsts[code]] + 1, after[firsts[code]])
            ):
                break
            slot, probes = (slot + 1) & last, probes - 1
            if probes < 0:
                return 0
        codes[i] = code
    return count


@formula
def _between(marks: np.uint64, before: np.uint64) -> np.uint64:
    """The bits that follow an odd number of marks, given those of the block before."""
    for shift in (1, 2, 4, 8, 16, 32):
        marks ^= marks << np.uint64(shift)
    return ~marks if before >> np.uint64(LANES - 1) else marks


@formula
def _key(chars: Any, start: int, length: int) -> np.uint64:
    if length < WORD:
        return (word_at(chars, start) & MASKS[np.uint64(length)]) | np.uint64(length << 56)
    key = word_at(chars, start + length - WORD)
    for p in range(start, start + length - WORD, WORD):
        key = key * GOLDEN
        key = (key ^ (key >> np.uint64(32))) + word_at(chars, p)
    key = key * GOLDEN
    return (key ^ (key >> np.uint64(32))) | LONG


@formula
def _same_bytes(chars: Any, start: int, stop: Any, other_start: int, other_stop: int) -> bool:
    """Of two cells that are at least a word long."""
    if stop - start != other_stop - other_start:
        return False
    same = word_at(chars, stop - WORD) == word_at(chars, other_stop - WORD)
    for p in range(0, stop - start - WORD, WORD):
        same &= word_at(chars, start + p) == word_at(chars, other_start + p)
    return same


@kernel
def _offsets(before: np.ndarray, after: np.ndarray, offsets: np.ndarray) -> int:
    """Write where each cell starts when they are put end to end, and return their length in all."""
    total = offsets[0] = 0
    for i in range(len(before)):
        total += after[i] - before[i] - 1
        offsets[i + 1] = total
    return total


@kernel
def _copy_cells(text: np.ndarray, before: np.ndarray, offsets: np.ndarray, words: np.ndarray) -> bool:
    """Returns true only if they are ASCII. A word that runs past its cell is overwritten by the next."""
    chars, seen = pointer(text, 0), np.uint64(0)
    for i in range(len(before)):
        for p in range(0, offsets[i + 1] - offsets[i], WORD):
            word = words[offsets[i] + p] = word_at(chars, before[i] + 1 + p)
            seen |= word
    return not seen & BEYOND_ASCII
