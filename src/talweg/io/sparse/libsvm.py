"""LIBSVM text: `label [qid:n] index:value ... [# comment]`. An index is kept as written, so it has no base."""

import math
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import formula, kernel
from talweg.inputs import LARGEST
from talweg.io.sparse.entries import Entries
from talweg.io.sparse.parsed import Parsed
from talweg.io.sparse.scanning import (
    COLON,
    HASH,
    Malformed,
    ends_line,
    is_blank,
    next_line,
    past_blanks,
    read_digits,
    read_number,
    trimmed,
    word_at,
)

LARGEST_INDEX = 2**32 - 1
Q, I, D = b"qid"  # noqa: E741
LABEL, PAIR, INDEX, VALUE = range(1, 5)
COMPLAINTS = {
    LABEL: "a line must start with one number, its label, not {}",
    PAIR: "{} is not index:value, with a whole number as the index",
    INDEX: f"the index of {{}} is above {LARGEST_INDEX:,}, the limit",
    VALUE: f"the value of {{}} must be a number such as -1.5, within ±{LARGEST:g}",
}


def parse(text: bytes) -> Parsed:
    """`text` is whole lines, and ends in a line feed."""
    rows, room = len(text) // 2 + 1, len(text) // 4
    labels, lines, ends = np.empty(rows), np.empty(rows, np.int64), np.empty(rows + 1, np.int64)
    keys, values = np.empty(room, np.uint32), np.empty(room)
    fault, at, line, rows = _parse(np.frombuffer(text, np.uint8), labels, lines, ends, keys, values)
    if fault:
        raise Malformed(line, COMPLAINTS[fault].format(repr(word_at(text, at))))
    written = Entries(trimmed(ends, rows + 1), trimmed(keys, ends[-1]), trimmed(values, ends[-1]))
    entries = written.tidied()
    if len(entries.keys) < len(keys):
        row = int((entries.ends != ends).argmax()) - 1
        indices, counts = np.unique(written.rows(row, row + 1).keys, return_counts=True)
        raise Malformed(int(lines[row]), f"index {indices[counts.argmax()]} comes more than once")
    return Parsed({"label": trimmed(labels, rows)}, entries, trimmed(lines, rows), line)


@formula
def _ends_row(c: int) -> bool:
    return ends_line(c) | (c == HASH)


@formula
def _ends_word(c: int) -> bool:
    return is_blank(c) or _ends_row(c)


@formula
def _past_query(t: Any, p: int) -> int:
    if t[p] == Q and t[p + 1] == I and t[p + 2] == D and t[p + 3] == COLON:
        end = read_digits(t, p + 4, 0)[1]
        if end > p + 4 and _ends_word(t[end]):
            return past_blanks(t, end)
    return p


@kernel
def _parse(
    text: np.ndarray, labels: np.ndarray, lines: np.ndarray, ends: np.ndarray, keys: np.ndarray, values: np.ndarray
) -> tuple[int, int, int, int]:
    """Returns a fault or zero, where it is, the number of lines before that, and the number of rows."""
    t, key, value = pointer(text, 0), pointer(keys, 0), pointer(values, 0)
    p = line = rows = count = ends[0] = 0
    while p < len(text):
        start = p = past_blanks(t, p)
        if not _ends_row(t[p]):
            label, p = read_number(t, p)
            if math.isnan(label) or not _ends_word(t[p]):
                return LABEL, start, line, rows
            p = _past_query(t, past_blanks(t, p))
            while not _ends_row(t[p]):
                start = p
                index, p = read_digits(t, p, 0)
                if p == start or t[p] != COLON:
                    return PAIR, start, line, rows
                if p - start > 18 or index > LARGEST_INDEX:
                    return INDEX, start, line, rows
                x, p = read_number(t, p + 1)
                if math.isnan(x) or not _ends_word(t[p]):
                    return VALUE, start, line, rows
                key[count], value[count] = index, x
                count += 1
                p = past_blanks(t, p)
            labels[rows], lines[rows], ends[rows + 1] = label, line, count
            rows += 1
        p, line = next_line(t, p), line + 1
    return 0, p, line, rows
