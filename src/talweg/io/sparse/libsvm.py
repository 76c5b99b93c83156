"""LIBSVM text: `label [qid:n] index:value ... [# comment]`. An index is kept as written, so it has no base."""

import math
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import formula, kernel
from talweg.inputs import LARGEST
from talweg.io.sparse.entries import Entries
from talweg.io.sparse.parsed import ParsedChunk
from talweg.io.sparse.scanning import (
    COLON,
    HASH,
    MAX_DIGITS,
    Malformed,
    count_separators,
    ends_line,
    is_blank,
    next_line,
    read_digits,
    read_number,
    shrunk,
    skip_blanks,
    word_at,
)

#: An index is its own key, and keys have 32 bits.
MAX_INDEX = 2**32 - 1
Q, I, D = b"qid"  # noqa: E741
#: What can be wrong with a line. Zero is nothing.
LABEL, PAIR, INDEX, VALUE = range(1, 5)
PROBLEMS = {
    LABEL: "a line must start with one number, its label, not {}",
    PAIR: "{} is not index:value, with a whole number as the index",
    INDEX: f"the index of {{}} is above {MAX_INDEX:,}, the limit",
    VALUE: f"the value of {{}} must be a number such as -1.5, within ±{LARGEST:g}",
}


def parse(text: bytes) -> ParsedChunk:
    """Parse a chunk of LIBSVM text.

    Parameters
    ----------
    text : bytes
        Whole lines, the last of which ends in a line feed.

    Returns
    -------
    ParsedChunk

    Raises
    ------
    Malformed
        At a line that cannot be read.
    """
    chars = np.frombuffer(text, np.uint8)
    feeds, returns, max_entries = count_separators(chars)
    max_rows = feeds + returns
    labels = np.empty(max_rows)
    lines = np.empty(max_rows, np.int64)
    ends = np.empty(max_rows + 1, np.int64)
    keys = np.empty(max_entries, np.uint32)
    values = np.empty(max_entries)
    status, at, line, rows = _parse(chars, labels, lines, ends, keys, values)
    if status:
        raise Malformed(line, PROBLEMS[status].format(repr(word_at(text, at))))
    count = ends[rows]
    written = Entries(shrunk(ends, rows + 1), shrunk(keys, count), shrunk(values, count))
    entries = written.canonical()
    if len(entries.keys) < count:
        row = int((entries.ends != ends).argmax()) - 1
        indices, counts = np.unique(written.rows(row, row + 1).keys, return_counts=True)
        raise Malformed(int(lines[row]), f"index {indices[counts.argmax()]} comes more than once")
    return ParsedChunk({"label": shrunk(labels, rows)}, entries, shrunk(lines, rows), line)


@formula
def _ends_row(c: int) -> bool:
    return ends_line(c) | (c == HASH)


@formula
def _ends_word(c: int) -> bool:
    return is_blank(c) or _ends_row(c)


@formula
def _skip_query_id(chars: Any, p: int) -> int:
    if chars[p] == Q and chars[p + 1] == I and chars[p + 2] == D and chars[p + 3] == COLON:
        end = read_digits(chars, p + 4, 0)[1]
        if end > p + 4 and _ends_word(chars[end]):
            return skip_blanks(chars, end)
    return p


@kernel
def _parse(
    text: np.ndarray, labels: np.ndarray, lines: np.ndarray, ends: np.ndarray, keys: np.ndarray, values: np.ndarray
) -> tuple[int, int, int, int]:
    """Returns a key of `PROBLEMS` or zero, the byte that was reached, and the lines and the rows before it."""
    chars = pointer(text, 0)
    key, value = pointer(keys, 0), pointer(values, 0)
    p = line = rows = count = 0
    ends[0] = 0
    while p < len(text):
        start = p = skip_blanks(chars, p)
        if not _ends_row(chars[p]):
            label, p = read_number(chars, p)
            if math.isnan(label) or not _ends_word(chars[p]):
                return LABEL, start, line, rows
            p = _skip_query_id(chars, skip_blanks(chars, p))
            while not _ends_row(chars[p]):
                start = p
                index, p = read_digits(chars, p, 0)
                if p == start or chars[p] != COLON:
                    return PAIR, start, line, rows
                if p - start > MAX_DIGITS or index > MAX_INDEX:
                    return INDEX, start, line, rows
                x, p = read_number(chars, p + 1)
                if math.isnan(x) or not _ends_word(chars[p]):
                    return VALUE, start, line, rows
                key[count], value[count] = index, x
                count += 1
                p = skip_blanks(chars, p)
            labels[rows] = label
            lines[rows] = line
            ends[rows + 1] = count
            rows += 1
        p = next_line(chars, p)
        line += 1
    return 0, p, line, rows
