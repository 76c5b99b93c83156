"""A few lines of delimited text as rows, and what their cells look like."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from talweg.io.cells import MISSING
from talweg.io.limits import MAX_ROW_BYTES
from talweg.io.notation.dates import split_clock, written_day
from talweg.io.notation.numbers import number_form

#: A line that is drawn across a table, or the fence of a block of code. Old programs end a file with Ctrl-Z.
RULE = re.compile(r"(?=.*([-=_*~#─━═—])( ?\1){2})[-=_*~#─━═—+:|,;\s\"]*|\.{5,}\s*|```\w*\s*|\x1a\s*")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


class HeadRow(NamedTuple):
    """One of the first rows of a file. Lines count from 1."""

    first_line: int
    last_line: int
    cells: list[str]


def csv_reader(lines: Iterable[str], sep: str, quote: str, strict: bool = False) -> Any:
    """Python's parser, which counts lines. A space as the separator stands for any run of spaces and tabs."""
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    aligned = sep == " "
    if aligned:
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(
        lines, delimiter=sep, quotechar=quote or None, quoting=quoting, strict=strict, skipinitialspace=aligned
    )


def rows_of(lines: Iterable[str], sep: str, quote: str, lines_above: int = 0) -> list[HeadRow]:
    """The rows that are not blank lines."""
    reader, rows, done = csv_reader(lines, sep, quote), [], lines_above
    for cells in reader:
        if not is_blank(cells):
            rows.append(HeadRow(done + 1, lines_above + reader.line_num, cells))
        done = lines_above + reader.line_num
    return rows


def is_blank(cells: Sequence[str]) -> bool:
    """Whether this is an empty line, and not a row of empty cells."""
    return len(cells) <= 1 and not "".join(cells).strip()


def is_comment(line: str) -> bool:
    """Whether a line that has the wrong number of cells is a comment. A cell such as #12 may start a broken row."""
    return bool(re.match(r"#+(?:\s|$|[^\W\d]+(?:[:\s]|$))", line))


def filled(cells: Sequence[str]) -> list[str]:
    """The cells that are not empty, without the blanks around them."""
    return list(filter(None, map(str.strip, cells)))


def is_value(cell: str) -> bool:
    """Whether it is a number or a date, in any spelling."""
    text = cell.strip()
    return any(map(str.isdigit, text[:32])) and bool(number_form(text) or written_day(split_clock(text)[0]))


def value_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """The positions at which most cells of some rows, which are all as wide, are numbers or dates."""
    found = []
    for place, column in enumerate(zip(*rows, strict=True)):
        present = [cell for cell in filled(column) if cell not in MISSING]
        if 2 * sum(map(is_value, present)) > len(present):
            found.append(place)
    return found
