"""Vowpal Wabbit text: `[label [weight [base]]] [tag]|namespace[:scale] name[:value] ... |namespace ...`.

A feature's key is a hash of its namespace's whole name and its own. A value that is text, as in `city:paris`, is part
of the name. Features with a number and no name are named 0, 1, 2, ... within their namespace.
"""

import math
import re
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import formula, kernel
from talweg.inputs import LARGEST
from talweg.io.arrays import TEXT, from_strings
from talweg.io.sparse.entries import Entries
from talweg.io.sparse.parsed import ParsedChunk
from talweg.io.sparse.scanning import (
    BAR,
    COLON,
    LINE_FEED,
    LOWER_CASE,
    MINUS,
    PLUS,
    POINT,
    QUOTE,
    SPACE,
    ZERO,
    Malformed,
    count_separators,
    ends_line,
    is_blank,
    next_line,
    read_number,
    shrunk,
    skip_blanks,
    word_at,
)

CARET = ord("^")
#: The words for what is no finite number, each as a big-endian integer. They are not taken for text.
NAN, INF, INFINITY = (np.uint64(int.from_bytes(word)) for word in (b"nan", b"inf", b"infinity"))
NAME = re.compile(rb"[^\0- :|]*")
#: Whether a name may have each byte. One look here costs less than three comparisons.
IN_NAME = np.array([NAME.fullmatch(bytes([c])) is not None for c in range(256)])
#: The 64-bit FNV-1a hash, and the first multiplier of SplitMix64. Saved models depend on all three.
FNV_BASIS = np.uint64(0xCBF29CE484222325)
FNV_PRIME = np.uint64(0x100000001B3)
MIX_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
#: A key is the upper half of a hash.
KEY_SHIFT = np.uint64(32)
#: What can be wrong with a line. Zero is nothing. The first three are in the order of the numbers in a line.
LABEL, WEIGHT, BASE, SURPLUS, NO_BAR, VALUE, CONTROL, BAR_IN_TEXT = range(1, 9)
TAG = "A tag starts with ' or touches the |"
PROBLEMS = {
    LABEL: "a label must be one finite number, not {}. " + TAG,
    WEIGHT: "a weight must be a number, zero or more, not {}. " + TAG,
    BASE: "a base must be a finite number, not {}. " + TAG,
    SURPLUS: "{} comes after the label, weight, base and tag, where the | should",
    NO_BAR: "the line that starts with {} has no | before its features",
    VALUE: f"in {{}}, what follows the colon must be a number such as -1.5, within ±{LARGEST:g}, "
    "or for a feature, text that does not start as a number does",
    CONTROL: "{} is not a feature: a name has no control characters",
    BAR_IN_TEXT: "in {}, the | may be part of the text or start a namespace. Remove it, or put a space before it",
}


def parse(text: bytes) -> ParsedChunk:
    """Parse a chunk of Vowpal Wabbit text.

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
    max_rows = feeds + returns + 1
    heads = np.empty(3 * max_rows)  # each row's label, weight and base
    places = np.empty(3 * max_rows, np.int64)  # each row's line, and the two ends of its tag
    ends = np.empty(max_rows + 1, np.int64)
    keys, spaces, starts, ordinals = (np.empty(max_entries, np.uint32) for _ in range(4))
    values = np.empty(max_entries)
    status, at, line, rows = _parse(chars, heads, places, ends, keys, values, spaces, starts, ordinals)
    if status:
        raise Malformed(line, PROBLEMS[status].format(repr(word_at(text, at))))
    count = ends[rows]
    entries = Entries(
        ends=ends[: rows + 1].copy(),
        keys=shrunk(keys, count),
        values=shrunk(values, count),
        spaces=shrunk(spaces, count),
        spell=partial(_feature_names, text, starts, ordinals),
    )
    label, weight, base = heads[: 3 * rows].reshape(rows, 3).T.copy()
    lines, tag_starts, tag_ends = places[: 3 * rows].reshape(rows, 3).T.copy()
    numbers = {"label": label, "weight": weight, "base": base}
    return ParsedChunk(numbers, entries, lines, line_count=line, tags=partial(_tags, text, tag_starts, tag_ends))


@cache
def namespace_hash(name: str) -> int | None:
    """Hash the name of a namespace.

    Parameters
    ----------
    name : str
        The default namespace has the empty name.

    Returns
    -------
    int or None
        What `Entries.spaces` holds for it, or None if no namespace can have that name.
    """
    if not NAME.fullmatch(name.encode(errors="replace")):
        return None
    spaces = parse(f"|{name} x\n".encode(errors="replace")).entries.spaces
    assert spaces is not None
    return int(spaces[0])


def _feature_names(text: bytes, starts: np.ndarray, ordinals: np.ndarray, places: np.ndarray) -> list[str]:
    starts = starts[places]
    chars = np.frombuffer(text, np.uint8)
    length = _write_names(chars, starts, np.empty(0, np.uint8))
    names = np.empty(length, np.uint8)
    _write_names(chars, starts, names)
    spelled = names.tobytes().decode("utf-8", "replace").split("\n")[:-1]
    for i in np.flatnonzero(chars[starts] == COLON):
        if spelled[i].endswith(":") and spelled[i].count(":") == 1:  # it has a number, and no name
            spelled[i] = spelled[i][:-1] + str(ordinals[places[i]])
    return spelled


def _tags(text: bytes, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    offsets = np.append(0, (ends - starts).cumsum())
    chars = np.frombuffer(text, np.uint8)[np.repeat(starts - offsets[:-1], ends - starts) + np.arange(offsets[-1])]
    tags = pa.Array.from_buffers(pa.large_binary(), len(starts), [None, pa.py_buffer(offsets), pa.py_buffer(chars)])
    try:
        return tags.cast(TEXT)
    except pa.ArrowInvalid:  # a tag is only copied, so it need not be UTF-8
        return from_strings([tag.decode(errors="replace") for tag in tags.to_pylist()])


@formula
def _ends_word(c: int) -> bool:
    return is_blank(c) or ends_line(c) or c == BAR


@formula
def _in_name(c: int) -> bool:
    return IN_NAME[c]


@formula
def _text_end(chars: Any, p: int) -> int:
    """Where the value at p ends if it is text, and otherwise p. Text may have colons of its own."""
    end = p + ((chars[p] == PLUS) | (chars[p] == MINUS))
    end += chars[end] == POINT
    if np.uint8(chars[end] - ZERO) < 10:
        return p
    first, word = end, np.uint64(0)
    while chars[end] > SPACE and chars[end] != BAR:
        word = word << np.uint64(8) | np.uint64(chars[end] | LOWER_CASE)
        end += 1
    is_number = (word == NAN) | (word == INF) | ((word == INFINITY) & (end - first == len("infinity")))
    return p if end == first or is_number else end


@kernel
def _write_names(text: np.ndarray, starts: np.ndarray, out: np.ndarray) -> int:
    """Write a line `namespace^name` for the feature at each start, if there is room. Returns the room needed."""
    chars = pointer(text, 0)
    length = bar = last = 0
    for start in starts:
        p = np.int64(start)
        while chars[p] != BAR and p != last:  # on a long line, look back only as far as the feature before
            p -= 1
        if chars[p] == BAR:
            bar = p  # type: ignore[assignment]
        last = np.int64(start)  # type: ignore[assignment]
        for p, mark in ((np.int64(bar + 1), CARET), (np.int64(last), LINE_FEED)):
            end: Any = p
            while _in_name(chars[end]):
                end += 1
            if mark == LINE_FEED and chars[end] == COLON:
                text_end = _text_end(chars, end + 1)
                if text_end > end + 1 or end == p:
                    end = text_end
            if end > p:
                if len(out):
                    for q in range(p, end):
                        out[length + q - p] = chars[q]
                    out[length + end - p] = mark
                length += end - p + 1
    return length


@formula
def _read_head(chars: Any, p: int, numbers: Any, tag: Any) -> tuple[int, int]:
    """Fill in the three numbers and the tag's two ends. Returns a problem and its place, or 0 and the bar's."""
    bar = p
    while chars[bar] != BAR:
        if ends_line(chars[bar]):
            return NO_BAR, p
        bar += 1
    numbers[0], numbers[1], numbers[2] = math.nan, 1.0, 0.0
    tag[0] = tag[1] = 0
    count = 0
    while p < bar:
        end = p
        while not _ends_word(chars[end]):
            end += 1
        if tag[1]:
            return SURPLUS, p
        if chars[p] == QUOTE or end == bar:
            tag[0], tag[1] = p + (chars[p] == QUOTE), end
        elif count == 3:
            return SURPLUS, p
        else:
            number, reached = read_number(chars, p)
            if math.isnan(number) or reached != end or (count == 1 and number < 0):
                return LABEL + count, p
            numbers[count] = number
            count += 1
        p = skip_blanks(chars, end)
    return 0, bar


@formula
def _hashed(seed: np.uint64, c: int) -> np.uint64:
    """One step of FNV-1a."""
    return (seed ^ np.uint64(c)) * FNV_PRIME


@formula
def _read_name(chars: Any, p: int, seed: np.uint64) -> tuple[np.uint64, int]:
    """The seed with the name at p hashed into it, and where that ends."""
    while _in_name(chars[p]):
        seed = _hashed(seed, chars[p])
        p += 1
    return seed, p


@formula
def _mixed(seed: np.uint64) -> np.uint64:
    """The hash of a whole name, whose top bits depend on every byte."""
    return (seed ^ seed >> np.uint64(29)) * MIX_MULTIPLIER


@formula
def _hashed_digits(seed: np.uint64, number: int) -> np.uint64:
    """As if the number were written out."""
    place = 1
    while 10 * place <= number:
        place *= 10
    while place:
        seed = _hashed(seed, ZERO + number // place % 10)
        place //= 10
    return seed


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
    ordinals: np.ndarray,
) -> tuple[int, int, int, int]:
    """Returns a key of `PROBLEMS` or zero, the byte that was reached, and the lines and the rows before it."""
    chars = pointer(text, 0)
    key, value = pointer(keys, 0), pointer(values, 0)
    space_of, start_of = pointer(spaces, 0), pointer(starts, 0)
    p = line = rows = count = 0
    ends[0] = 0
    while p < len(text):
        p = skip_blanks(chars, p)
        if not ends_line(chars[p]):
            status, p = _read_head(chars, p, pointer(heads, 3 * rows), pointer(places, 3 * rows + 1))
            if status:
                return status, p, line, rows
            while chars[p] == BAR:
                start, scale, nameless = p, 1.0, 0
                space, p = _read_name(chars, p + 1, FNV_BASIS)
                if chars[p] == COLON:
                    scale, p = read_number(chars, p + 1)
                elif not _ends_word(chars[p]):
                    return CONTROL, start, line, rows
                if not (abs(scale) <= LARGEST and _ends_word(chars[p])):
                    return VALUE, start, line, rows
                space = _mixed(space)
                while is_blank(chars[p]):
                    start, x = p + 1, scale
                    name, p = _read_name(chars, start, space)
                    if chars[p] == COLON:
                        colon = p
                        x, p = read_number(chars, colon + 1)
                        if math.isnan(x) and _text_end(chars, colon + 1) > colon + 1:
                            x = 1.0  # Vowpal Wabbit does not scale a feature whose value is text
                            p = _text_end(chars, colon + 1)
                            if chars[p] == BAR:
                                return BAR_IN_TEXT, start, line, rows
                            for q in range(colon, p):
                                name = _hashed(name, chars[q])
                        else:
                            x *= scale
                            if colon == start:
                                name = _hashed_digits(name, nameless)
                                ordinals[count] = nameless
                                nameless += 1
                        if not (abs(x) <= LARGEST and _ends_word(chars[p])):
                            return VALUE, start, line, rows
                    elif not _ends_word(chars[p]):
                        return CONTROL, start, line, rows
                    elif p == start:  # this blank has no feature after it
                        continue
                    key[count] = _mixed(name) >> KEY_SHIFT
                    value[count] = x
                    space_of[count] = space >> KEY_SHIFT
                    start_of[count] = start
                    count += 1
            places[3 * rows] = line
            ends[rows + 1] = count
            rows += 1
        p = next_line(chars, p)
        line += 1
    return 0, p, line, rows
