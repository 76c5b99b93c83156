"""Vowpal Wabbit text: `[label [weight [base]]] [tag]|namespace[:scale] name[:value] ... |namespace ...`.

A feature's key is a hash of its namespace's whole name and its own.
"""

import math
import re
from functools import cache, partial
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import formula, kernel
from talweg.inputs import LARGEST
from talweg.io.sparse.entries import Entries
from talweg.io.sparse.parsed import Parsed
from talweg.io.sparse.scanning import (
    BAR,
    COLON,
    LINE_FEED,
    QUOTE,
    SPACE,
    Malformed,
    ends_line,
    is_blank,
    line_ends,
    next_line,
    past_blanks,
    read_number,
    trimmed,
    word_at,
)

CARET = ord("^")
NAME = re.compile(rb"[^\0- :|]*")
LABEL, WEIGHT, BASE, SURPLUS, NO_BAR, VALUE, NAMELESS = range(1, 8)
TAG = "A tag starts with ' or touches the |"
COMPLAINTS = {
    LABEL: "a label must be one finite number, not {}. " + TAG,
    WEIGHT: "a weight must be a number, zero or more, not {}. " + TAG,
    BASE: "a base must be a finite number, not {}. " + TAG,
    SURPLUS: "{} comes after the label, weight, base and tag, where the | should",
    NO_BAR: "the line that starts with {} has no | before its features",
    VALUE: f"in {{}}, what follows the colon must be a number such as -1.5, within ±{LARGEST:g}",
    NAMELESS: "{} is not a feature: a name comes first, and has no control characters",
}


def parse(text: bytes) -> Parsed:
    """`text` is whole lines, and ends in a line feed."""
    room, rows = len(text) // 2 + 1, sum(line_ends(np.frombuffer(text, np.uint8))) + 1
    heads, places, ends = np.empty(3 * rows), np.empty(3 * rows, np.int64), np.empty(rows + 1, np.int64)
    keys, spaces, starts = (np.empty(room, np.uint32) for _ in range(3))
    values = np.empty(room)
    fault, at, line, rows = _parse(np.frombuffer(text, np.uint8), heads, places, ends, keys, values, spaces, starts)
    if fault:
        raise Malformed(line, COMPLAINTS[fault].format(repr(word_at(text, at))))
    kept = (trimmed(each, ends[rows]) for each in (keys, values, spaces))
    entries = Entries(ends[: rows + 1].copy(), next(kept), next(kept), next(kept), partial(_spell, text, starts))
    numbers = dict(zip(("label", "weight", "base"), heads[: 3 * rows].reshape(rows, 3).T.copy(), strict=True))
    lines, tag_starts, tag_ends = places[: 3 * rows].reshape(rows, 3).T.copy()
    return Parsed(numbers, entries, lines, line, partial(_tags, text, tag_starts, tag_ends))


@cache
def namespace_hash(name: str) -> int | None:
    """What `Entries.spaces` holds for this namespace, if it can be one. The default namespace has no name."""
    if not NAME.fullmatch(name.encode(errors="replace")):
        return None
    spaces = parse(f"|{name} x\n".encode(errors="replace")).entries.spaces
    assert spaces is not None
    return int(spaces[0])


def _spell(text: bytes, starts: np.ndarray, places: np.ndarray) -> list[str]:
    starts = starts[places]
    names = np.empty(_names(np.frombuffer(text, np.uint8), starts, np.empty(0, np.uint8)), np.uint8)
    _names(np.frombuffer(text, np.uint8), starts, names)
    return names.tobytes().decode("utf-8", "replace").split("\n")[:-1]


def _tags(text: bytes, starts: np.ndarray, ends: np.ndarray) -> list[str]:
    return [text[a:b].decode(errors="replace") for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]


@formula
def _ends_word(c: int) -> bool:
    return is_blank(c) or ends_line(c) or c == BAR


@formula
def _in_name(c: int) -> bool:
    return c > SPACE and c != COLON and c != BAR


@kernel
def _names(text: np.ndarray, starts: np.ndarray, out: np.ndarray) -> int:
    """Write a line `namespace^name` for the feature at each start, if there is room. Returns the room needed."""
    t, length, bar, last = pointer(text, 0), 0, 0, 0
    for start in starts:
        p = np.int64(start)
        while t[p] != BAR and p != last:  # on a long line, look back only as far as the feature before
            p -= 1
        bar, last = p if t[p] == BAR else bar, np.int64(start)  # type: ignore[assignment]
        for p, mark in ((np.int64(bar + 1), CARET), (np.int64(last), LINE_FEED)):
            named = _in_name(t[p])
            while named:
                named = _in_name(t[p])
                if len(out):
                    out[length] = t[p] if named else mark
                length, p = length + 1, p + 1
    return length


@formula
def _read_head(t: Any, p: int, numbers: Any, tag: Any) -> tuple[int, int]:
    """Fill in the label, weight and base, and the tag's two ends. Returns a fault and its place, or 0 and the bar's."""
    bar = p
    while t[bar] != BAR:
        if ends_line(t[bar]):
            return NO_BAR, p
        bar += 1
    numbers[0], numbers[1], numbers[2], tag[0], tag[1] = math.nan, 1.0, 0.0, 0, 0
    count = 0
    while p < bar:
        end = p
        while not _ends_word(t[end]):
            end += 1
        if tag[1]:
            return SURPLUS, p
        if t[p] == QUOTE or end == bar:
            tag[0], tag[1] = p + (t[p] == QUOTE), end
        elif count == 3:
            return SURPLUS, p
        else:
            number, reached = read_number(t, p)
            if math.isnan(number) or reached != end or (count == 1 and number < 0):
                return LABEL + count, p
            numbers[count] = number
            count += 1
        p = past_blanks(t, end)
    return 0, bar


@formula
def _read_name(t: Any, p: int, seed: np.uint64) -> tuple[np.uint64, int]:
    """The FNV-1a hash of the name at p, stirred so that its top bits depend on every byte, and where it ends."""
    while _in_name(t[p]):
        seed = (seed ^ np.uint64(t[p])) * np.uint64(0x100000001B3)
        p += 1
    return (seed ^ seed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9), p


@kernel
def _parse(
    text: np.ndarray,
    heads: np.ndarray,
    places: np.ndarray,
    ends: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    spaces: np.ndarray,
    starts: np.ndarray,
) -> tuple[int, int, int, int]:
    """Returns a fault or zero, where it is, the number of lines before that, and the number of rows."""
    t, key, value = pointer(text, 0), pointer(keys, 0), pointer(values, 0)
    home, origin, basis, top = pointer(spaces, 0), pointer(starts, 0), np.uint64(0xCBF29CE484222325), np.uint64(32)
    p = line = rows = count = ends[0] = 0
    while p < len(text):
        p = past_blanks(t, p)
        if not ends_line(t[p]):
            fault, p = _read_head(t, p, pointer(heads, 3 * rows), pointer(places, 3 * rows + 1))
            if fault:
                return fault, p, line, rows
            space, scale = basis, 1.0
            while not ends_line(t[p]):
                start, opens, x = p, t[p] == BAR, 1.0
                name, p = _read_name(t, p + opens, basis if opens else space)
                if p == start or not (t[p] == COLON or _ends_word(t[p])):
                    return NAMELESS, start, line, rows
                if t[p] == COLON:
                    x, p = read_number(t, p + 1)
                if not (abs(x if opens else x * scale) <= LARGEST and _ends_word(t[p])):
                    return VALUE, start, line, rows
                if opens:
                    space, scale = name, x
                else:
                    key[count], value[count], home[count], origin[count] = name >> top, x * scale, space >> top, start
                    count += 1
                p = past_blanks(t, p)
            places[3 * rows], ends[rows + 1] = line, count
            rows += 1
        p, line = next_line(t, p), line + 1
    return 0, p, line, rows
