"""Reading one row's Python values. Only the usual ones are read here: `predict` decides about any other."""

import math
import re
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Callable
from datetime import date, datetime
from itertools import pairwise
from typing import Any

import numpy as np

from talweg.inputs import LARGEST
from talweg.io.arrays import from_strings
from talweg.io.cells import MISSING, NUMBER, category_key, hashed_spelling
from talweg.io.notation.dates import read_iso
from talweg.io.sparse.keys import paired_once
from talweg.tabular.deploy.formula import Node, apply
from talweg.tabular.deploy.parts import Calendar, Reading
from talweg.tabular.features.dates import Dates, parse_date
from talweg.tabular.features.hashed import ASCII_WORDS, KEY_BITS, Hashed, only_words
from talweg.tabular.features.terms import Categories

#: Python and Arrow both write floats of this size without an exponent.
PLAIN_FLOATS = 1e-4, 1e10
#: Arrow takes no larger integer.
MAX_INTEGER = 2**63
NO_DATE = math.nan, 12, 7, 24

is_number = re.compile(NUMBER).match


class Unusual(Exception):
    """The row has something that only `predict` can read, or explain."""


class RowReading(Reading):
    """Each column is read by a function, which a node "cell" holds beside the column's name."""

    def number(self, name: str, as_written: bool = False) -> Node:
        card = self.card
        marks, missing = frozenset(card.number_marks), MISSING.union(card.na)
        reads_text = not card.comma_columns
        takes_singles = not (as_written or marks)

        def read(cell: Any) -> float:
            kind = type(cell)
            if kind is float or kind is int or isinstance(cell, float | np.integer):
                pass
            elif cell is None or (kind is str and cell in missing) or kind.__name__ == "NAType":
                return math.nan
            elif (kind is str and reads_text and is_number(cell)) or (kind is np.float32 and takes_singles):
                cell = float(cell)
            else:
                raise Unusual
            if cell in marks:
                return math.nan
            if cell > LARGEST or cell < -LARGEST:
                raise Unusual
            return float(cell)

        return Node("cell" if marks else "number_cell", data=(name, read))

    def category(self, term: Categories | Hashed) -> Node:
        marks = self.card.category_marks
        feature_of = term.feature_of if isinstance(term, Categories) else _hashed_category(term)

        def place(text: str) -> int:
            return feature_of("" if marks and category_key(text) in marks else text) + 1

        levels = (*term.levels, term.reference or "") if isinstance(term, Categories) else ()
        known = {level: place(level) for level in levels}

        def read(cell: Any) -> int:
            text = cell if type(cell) is str else _text(cell)
            # As in `from_strings`, half a surrogate pair becomes a question mark.
            return known[text] if text in known else place(text.encode(errors="replace").decode().strip())

        return Node("cell", data=(term.name, read))

    def date(self, term: Dates) -> Calendar:
        order = next((each.order for each in self.card.spelling.columns if each.column == term.name), "")
        missing, clock = MISSING.union(self.card.na), term.clock
        marks = {parse_date(mark, term.format, order) for mark in self.card.na}

        def read(cell: Any) -> tuple[float, int, int, int]:
            text = cell.isoformat() if isinstance(cell, datetime) and cell == cell else _text(cell).strip()
            if text in missing:
                return NO_DATE
            when = parse_date(text, term.format, order) if term.format or order else read_iso(text)
            if when is None or when in marks or when.year in (date.min.year, date.max.year):
                raise Unusual
            when = when.astimezone(clock) if clock and when.tzinfo else when
            return when.year, when.month - 1, when.weekday(), when.hour

        parts = Node("cell", data=(term.name, read))
        return Calendar(*(apply("item", parts, data=place) for place in range(len(Calendar._fields))))

    def words(self, term: Hashed, start: int) -> Node:
        """The list of the features that a column of text sets, counted from `start`."""
        feature_of, missing = _key_finder(term), MISSING.union(self.card.na)

        def read(cell: Any) -> list[int]:
            if not (cell is None or isinstance(cell, str)):
                raise Unusual
            text = (cell or "").strip()
            if text in missing:
                return []
            plain = text.encode().translate(ASCII_WORDS) if text.isascii() else _beyond_ascii(text)
            keys = list(map(_key, plain.split()))
            keys += [paired_once(first, (second + 1) % 2**KEY_BITS) for first, second in pairwise(keys)]
            return [start + feature for feature in set(map(feature_of, keys)) if feature >= 0]

        return Node("cell", data=(term.name, read))


def _beyond_ascii(text: str) -> bytes:
    return only_words(from_strings([text]))[0].as_py().encode()


def _text(cell: Any) -> str:
    """A value as `Cells.categories` writes it."""
    if isinstance(cell, str):
        return cell
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, int | np.integer) and -MAX_INTEGER <= cell < MAX_INTEGER:
        return str(cell)
    if isinstance(cell, float):
        if cell != cell:
            return "nan"
        if cell == 0 or PLAIN_FLOATS[0] <= abs(cell) < PLAIN_FLOATS[1]:
            return repr(float(cell)).removesuffix(".0")
    if isinstance(cell, date) and not isinstance(cell, datetime):
        return cell.isoformat()
    raise Unusual


def _key(text: bytes) -> int:
    checksum = zlib.crc32(text)
    return paired_once(checksum, checksum)


def _key_finder(term: Hashed) -> Callable[[int], int]:
    keys, shift = array("I", term.keys.tobytes()), KEY_BITS - term.bits

    def feature_of(hashed: int) -> int:
        key = hashed >> shift
        place = bisect_left(keys, key)
        return place if place < len(keys) and keys[place] == key else -1

    return feature_of


def _hashed_category(term: Hashed) -> Callable[[str], int]:
    feature_of = _key_finder(term)
    return lambda text: feature_of(_key(b"" if text in MISSING else hashed_spelling(text).encode()))
