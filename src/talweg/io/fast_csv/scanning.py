"""A compiled parser for the commonest delimited text: whole rows, one to a line, with no quote inside a cell.

In one pass it finds the cells, and numbers each column's spellings through a hash table whose keys are their bytes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.blocks.coded import code_type
from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import formula, kernel
from talweg.io.arrays import TEXT, coded, pooled
from talweg.io.fast_csv.bitmaps import LANES, bytes_equal, lowest_bit, word_at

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
#: Spellings that collide more often than this for each cell are left to Arrow, so that time stays linear.
MAX_PROBES = 8
#: What `_scan` gives in place of a number of rows.
DECLINED, TABLE_FULL = -1, -2
#: The bit of each byte in a word that ASCII never sets.
BEYOND_ASCII = np.uint64(0x8080808080808080)


class Scanner:
    """Parses the chunks of one file.

    Parameters
    ----------
    sep, quote : str
        The separator, and the quotation mark or the empty text.
    spellings : sequence of int
        For each of two or more columns, about how many spellings a chunk has, or 0 if it is not to be coded.
    """

    def __init__(self, sep: str, quote: str, spellings: Sequence[int]) -> None:
        self.sep = ord(sep)
        self.quote = ord(quote) if quote else NO_QUOTE
        #: The size of each column's hash table, as a power of two. It has no effect on the codes.
        self.bits = np.array([_table_bits(2 * count) for count in spellings])

    def scan(self, text: bytes) -> list[pa.Array] | None:
        """Parse some lines, if they are of the commonest kind.

        Parameters
        ----------
        text : bytes
            Under 4 GB, and ending in a line feed.

        Returns
        -------
        list of pyarrow.Array or None
            None if a line is blank or has the wrong number of cells, or a cell has a line break or a quotation mark.

        Raises
        ------
        pyarrow.ArrowInvalid
            If the text is not UTF-8.
        """
        chars = pooled(len(text) + LANES, np.uint8)
        chars[:-LANES], chars[-LANES:] = np.frombuffer(text, np.uint8), 0
        rows, returns, quotes = _count_marks(chars, len(text), self.quote)
        width, quote = len(self.bits), self.quote if quotes else NO_QUOTE
        if rows * width > len(text):
            return None
        # For a coded column, the keys, starts and stops are those of its spellings, and otherwise of its cells.
        codes, starts, stops = pooled(3 * width * rows, np.uint32).reshape(3, width, rows)
        keys = pooled(width * rows, np.uint64).reshape(width, rows)
        while True:
            bits, counts = self.bits, np.zeros(width, np.int64)
            table = pooled(int((1 << bits).sum()), np.uint32)
            table[:] = 0
            edges = np.append(0, (1 << bits).cumsum())
            found = _scan(chars, len(text), self.sep, quote, bits, edges, table, counts, keys, codes, starts, stops)
            if found[0] != TABLE_FULL:
                break
            self.bits = np.where(2 * SLOTS_PER_SPELLING * counts > 1 << bits, bits + 2, bits)
        if found != (rows, returns, quotes):
            return None
        return [
            coded(own, _text(chars, start[:count], stop[:count])) if count else _text(chars, start, stop)
            for own, start, stop, count in zip(map(_narrowed, codes, counts), starts, stops, counts, strict=True)
        ]


def _table_bits(spellings: int) -> int:
    return (SLOTS_PER_SPELLING * spellings).bit_length()


def _narrowed(codes: np.ndarray, count: int) -> np.ndarray:
    """A copy, which lets the scanner's arrays go."""
    return codes.astype(code_type(count)) if count else codes


def _text(chars: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> pa.Array:
    offsets = pooled(len(starts) + 1, np.int64)
    copied = pooled(_offsets(starts, stops, offsets) + WORD, np.uint8)
    is_ascii = _copy_cells(chars, starts, offsets, np.ndarray(offsets[-1] + 1, np.uint64, copied, strides=(1,)))
    text = pa.Array.from_buffers(TEXT, len(starts), [None, pa.py_buffer(offsets), pa.py_buffer(copied)])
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
def _scan(
    text: np.ndarray,
    length: int,
    sep: int,
    quote: int,
    bits: np.ndarray,
    edges: np.ndarray,
    table: np.ndarray,
    counts: np.ndarray,
    all_keys: np.ndarray,
    all_codes: np.ndarray,
    all_starts: np.ndarray,
    all_stops: np.ndarray,
) -> tuple[int, int, int]:
    """Fill the arrays. Returns what `_count_marks` does, but only of the marks that end a row or enclose a cell."""
    chars, slots, sizes, firsts = pointer(text, 0), pointer(table, 0), pointer(bits, 0), pointer(edges, 0)
    keys, codes = pointer(all_keys, 0), pointer(all_codes, 0)
    starts, stops = pointer(all_starts, 0), pointer(all_stops, 0)
    width, rows = all_codes.shape
    i = j = returns = quotes = following = 0
    probes = MAX_PROBES * width * rows
    quoted = np.uint64(0)
    for block in range(0, length, LANES):
        ends = bytes_equal(chars, block, sep) | bytes_equal(chars, block, LINE_FEED)
        if quote != NO_QUOTE:
            quoted = _between(bytes_equal(chars, block, quote), quoted)
            ends &= ~quoted
        while ends:
            start, stop = following, block + lowest_bit(ends)
            ends &= ends - np.uint64(1)
            following = stop + 1
            is_last = chars[stop] == LINE_FEED
            if is_last != (j == width - 1):
                return DECLINED, 0, 0
            if is_last and stop > start and chars[stop - 1] == RETURN:
                stop, returns = stop - 1, returns + 1
            if quote != NO_QUOTE and chars[start] == quote and stop - start >= 2 and chars[stop - 1] == quote:
                start, stop, quotes = start + 1, stop - 1, quotes + 2
            top = j * rows  # where the column starts in each array
            if sizes[j]:
                key = _key(chars, start, stop - start)
                slot = np.int64(((key ^ (key >> np.uint64(29))) * GOLDEN) >> np.uint64(64 - sizes[j]))
                while True:
                    code = np.int64(slots[firsts[j] + slot]) - 1  # an empty slot holds zero
                    if code < 0:
                        code = counts[j]
                        if SLOTS_PER_SPELLING * code >= 1 << sizes[j]:
                            return TABLE_FULL, 0, 0
                        counts[j] = slots[firsts[j] + slot] = code + 1
                        keys[top + code], starts[top + code], stops[top + code] = key, start, stop
                        break
                    if keys[top + code] == key and (
                        stop - start < WORD or _same_bytes(chars, start, stop, starts[top + code], stops[top + code])
                    ):
                        break
                    slot, probes = (slot + 1) & ((1 << sizes[j]) - 1), probes - 1
                    if probes < 0:
                        return DECLINED, 0, 0
                codes[top + i] = code
            else:
                starts[top + i], stops[top + i] = start, stop
            i, j = (i + 1, 0) if is_last else (i, j + 1)
    return i, returns, quotes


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
def _same_bytes(chars: Any, start: int, stop: int, other_start: int, other_stop: int) -> bool:
    """Of two cells that are at least a word long."""
    if stop - start != np.int64(other_stop) - np.int64(other_start):
        return False
    same = word_at(chars, stop - WORD) == word_at(chars, other_stop - WORD)
    for p in range(0, stop - start - WORD, WORD):
        same &= word_at(chars, start + p) == word_at(chars, other_start + p)
    return same


@kernel
def _offsets(starts: np.ndarray, stops: np.ndarray, offsets: np.ndarray) -> int:
    """Write where each cell starts when they are put end to end, and return their length in all."""
    total = offsets[0] = 0
    for i in range(len(starts)):
        total += np.int64(stops[i]) - np.int64(starts[i])
        offsets[i + 1] = total
    return total


@kernel
def _copy_cells(text: np.ndarray, starts: np.ndarray, offsets: np.ndarray, words: np.ndarray) -> bool:
    """Returns true only if they are ASCII. A word that runs past its cell is overwritten by the next."""
    chars, seen = pointer(text, 0), np.uint64(0)
    for i in range(len(starts)):
        for p in range(0, offsets[i + 1] - offsets[i], WORD):
            word = words[offsets[i] + p] = word_at(chars, starts[i] + p)
            seen |= word
    return not seen & BEYOND_ASCII
