"""Finding the separator and the start of a table among the first lines of a file."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from talweg.errors import Option
from talweg.io.cells import MISSING
from talweg.io.errors import BadLine
from talweg.io.margins.rows import RULE, HeadRow, filled, is_comment, is_value, rows_of, value_columns
from talweg.io.notation.numbers import NUMBER
from talweg.io.options import ReadOptions
from talweg.io.table import NoRows, folded
from talweg.wording import counted, quoted

#: In order of preference. Commas come late because they also turn up inside cells, as decimal marks and in prose.
SEPARATORS = "\t;,|"
#: Lines that are read to find the separator and the header: enough for the table to outvote a title above it.
HEAD_LINES = 50
#: If they do not name a column that is asked for, the header is looked for in so many lines, or so much text.
MAX_HEAD_LINES, MAX_HEAD_CHARACTERS = 1000, 2**20
#: So many rows below a possible header show which columns hold numbers.
SAMPLED_ROWS = 10
#: The first line by which Excel is told the separator.
SEPARATOR_HINT = re.compile(r'"?sep=(\t|[^\w\s"])"?[,;\t]*\s*', re.IGNORECASE | re.ASCII)
#: The only numbers that are usual as names.
YEAR = re.compile(r"\s*(?:19|20)\d\d\s*")
#: What stands below a name in a row of units.
UNIT = re.compile(r"[(\[].*[)\]]|\D{0,12}[23]?")


class TableStart(NamedTuple):
    """The top of a table."""

    sep: str
    #: The first row, which may be the header, and some of the rows of data. The header is as wide as they are.
    rows: list[HeadRow]
    header: bool
    #: The lines above the first row, and those above the data.
    title_lines: int
    lines_above: int
    #: Whether each row starts with a name of its own that has no heading, as R writes it.
    has_row_names: bool = False


def find_start(lines: Iterator[str], source: str, options: ReadOptions, expected: Sequence[str]) -> TableStart:
    """Find where a table starts, and how its cells are separated.

    Parameters
    ----------
    lines : iterator of str
        The file's lines below any that the user skips. Only the first are taken.
    source : str
        What messages call the file.
    options : ReadOptions
        What the user has said of it.
    expected : sequence of str
        Columns that the caller will ask for, which tell the header from a title and from a row of data.

    Returns
    -------
    TableStart
    """
    head = list(islice(lines, HEAD_LINES))
    given = options.sep or ("\t" if options.format == "tsv" else None)
    if head and (hint := SEPARATOR_HINT.fullmatch(head[0])) and hint[1].isascii():
        given, head[0] = given or hint[1], "\n"
    sep = given or _likeliest_separator(head, options)
    is_named = options.header is not False and not options.names and not are_positional(expected)
    wanted = set(map(folded, expected)) if is_named else set()
    found = _named_start(head, [sep], options, wanted)
    if wanted and not found:
        head += _more(lines)
        found = _named_start(head, [sep] if given else list(dict.fromkeys([sep, *SEPARATORS, " "])), options, wanted)
    if found:
        sep, rows = found
    else:
        rows = rows_of(head[:HEAD_LINES], sep, options.quote, options.skip)
        if not rows:
            raise NoRows(f"{source} has no rows", source=source)
        rows = _below_titles(rows, source, sep, wanted, may_be_padded=bool(wanted))
    header = bool(found) or (_is_header(rows, options, expected) if options.header is None else options.header)
    title_lines = rows[0].first_line - 1
    if not header:
        is_column = len(rows[0].cells) == 1  # whose empty lines are missing cells
        return TableStart(sep, rows, False, title_lines, options.skip if is_column else title_lines)
    if len(rows) == 1 and len(head) < HEAD_LINES:
        raise NoRows(f"{source} has no rows, only a header", source=source)
    top, has_row_names = _as_wide_as_rows(rows, sep, wanted)
    body, lines_above = rows[1:], top.last_line
    while len(body) > 1 and _is_subheading(body[0].cells, body[1:], len(top.cells), sep, options):
        lines_above = body.pop(0).last_line
    return TableStart(sep, [top, *body], True, title_lines, lines_above, has_row_names)


def are_positional(names: Sequence[str]) -> bool:
    """Whether there are names, and all are like c1 and c2, which a file without a header is given."""
    return bool(names) and all(re.fullmatch(r"c\d+", name) for name in names)


def _more(lines: Iterator[str]) -> Iterator[str]:
    size = 0
    for line in islice(lines, MAX_HEAD_LINES - HEAD_LINES):
        yield line
        if (size := size + len(line)) > MAX_HEAD_CHARACTERS:
            return


def _likeliest_separator(head: list[str], options: ReadOptions) -> str:
    """The one that cuts the most rows into the same number of cells."""

    def agreement(sep: str) -> int:
        with contextlib.suppress(csv.Error):
            widths = Counter(len(row.cells) for row in rows_of(head, sep, options.quote))
            return max((count for width, count in widths.items() if width > 1), default=0)
        return 0

    best = max(SEPARATORS, key=agreement)
    # A mark on which only a quarter of the lines agree is punctuation in a single column.
    return best if agreement(best) > len(head) // 4 else ","


def _named_start(
    head: list[str], separators: Sequence[str], options: ReadOptions, wanted: set[str]
) -> tuple[str, list[HeadRow]] | None:
    """The separator, and the rows from the one that has the most of the wanted names and heads a table."""
    for sep in separators if wanted else ():
        try:
            rows = rows_of(head, sep, options.quote, options.skip)
        except csv.Error:
            continue
        is_full = rows and len(filled(rows[0].cells)) == max(len(row.cells) for row in rows)
        if (
            is_full and _count_names(rows[0].cells, wanted) and _heads_table(rows, 0, sep, wanted)
        ):  # as in any clean file
            return sep, rows[:HEAD_LINES]
        named = [(i, count) for i, row in enumerate(rows) if (count := _count_names(row.cells, wanted))]
        named = named[:SAMPLED_ROWS]
        # A title may mention a column too, but it has fewer cells.
        named.sort(key=lambda each: (-each[1], -len(filled(rows[each[0]].cells))))
        for i, _ in named:
            if _heads_table(rows, i, sep, wanted):
                return sep, rows[i : i + HEAD_LINES]
    return None


def _count_names(cells: list[str], wanted: set[str]) -> int:
    names = wanted.intersection(map(folded, [*cells, cells[0].lstrip("# ")]))
    return sum(not re.match(NUMBER, name.replace(",", ".")) for name in names)


def _heads_table(rows: list[HeadRow], i: int, sep: str, wanted: set[str]) -> bool:
    """Whether the rows below this one are as wide as it is, and those above it are no data."""
    cells = rows[i].cells
    below = [row.cells for row in rows[i + 1 : i + 1 + SAMPLED_ROWS] if not is_comment(row.cells[0])]
    if not below:
        return sep != " " and (len(cells) > 1 or not i) and all(len(filled(row.cells)) <= 1 for row in rows[:i])
    # Short lines below a short table may be footnotes, so the first row decides if it is as wide as the header.
    width = len(cells) if len(below[0]) == len(cells) > 1 else _usual_width(below)
    below = [row for row in below if len(row) == width]
    if width != len(cells) and not _padding(cells, below, sep):
        return False
    if width == 1:
        return all(is_comment(row.cells[0]) for row in rows[:i])
    above = [row.cells for row in rows[:i] if len(row.cells) == width and not is_comment(row.cells[0])]
    if not i:
        return True
    if any(_count_names(row, wanted) for row in below):  # the name is a value, as spam may be in the column spam
        return False
    values = value_columns(below)
    words = [cell for place, cell in enumerate(cells) if place in values and cell.strip() not in MISSING]
    has_words = 2 * sum(not is_value(cell) or bool(YEAR.fullmatch(cell)) for cell in words) > len(words)
    if not has_words and (words or any(_count_names(row, wanted) and row[0] == "" for row in above)):
        return False
    if not (above := [row for row in above if len(filled(row)) > max(1, len(filled(cells)) // 2)]):
        return True
    is_data = any(all(is_value(row[place]) for place in values) for row in above)
    return has_words and (not is_data or (width == 2 and len(above) < len(below)))  # or details of the export


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Counted from the bottom, so that a tie goes to the lower rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _padding(header: list[str], below: list[list[str]], sep: str) -> str:
    """Why a header is not as wide as its rows: "separator" at the ends of either, "row names", "hash", or nothing."""
    width = len(below[0])
    if not filled(header[width:]) and not any(filled(row[len(header) :]) for row in below):
        return "separator"
    if width == len(header) + 1 and len({row[0] for row in below}) == len(below) and (sep == " " or width > 2):
        return "row names"
    return "hash" if sep == " " and header[0] == "#" and width == len(header) - 1 else ""


def _as_wide_as_rows(rows: list[HeadRow], sep: str, wanted: set[str]) -> tuple[HeadRow, bool]:
    """The header with a cell for each column, and whether the first of those holds the names of the rows."""
    top, cells = rows[0], rows[0].cells
    below = [row.cells for row in rows[1 : 1 + SAMPLED_ROWS] if not is_comment(row.cells[0])]
    width = _usual_width(below) if below and len(below[0]) != len(cells) else len(cells)
    padding = "" if width == len(cells) else _padding(cells, [row for row in below if len(row) == width], sep)
    if padding:
        cells = {"separator": (cells + [""] * width)[:width], "row names": ["", *cells], "hash": cells[1:]}[padding]
    if folded(cells[0].lstrip("# ")) in wanted and folded(cells[0]) not in wanted:  # NumPy writes a header as a comment
        cells = [cells[0].lstrip("# "), *cells[1:]]
    return top._replace(cells=cells), padding == "row names"


def _below_titles(rows: list[HeadRow], source: str, sep: str, wanted: set[str], may_be_padded: bool) -> list[HeadRow]:
    """Without names to go by, the table starts at the first row that is as wide as most."""
    width = _usual_width([row.cells for row in rows])
    start = next(i for i, row in enumerate(rows) if len(row.cells) == width)
    if len(rows) <= 2:  # they have no majority
        return rows
    if start and width > 1 and _padding(rows[start - 1].cells, [r.cells for r in rows if len(r.cells) == width], sep):
        start -= may_be_padded and not any(map(is_value, rows[start - 1].cells))
    for row in rows[:start]:
        may_be_row = any(map(is_value, row.cells)) or (wanted and _count_names(row.cells, wanted)) or width == 1
        if may_be_row and not is_comment(row.cells[0]):
            raise BadLine.at(
                source,
                row.last_line,
                f"{counted(len(row.cells), 'cell')}, where most lines have {width}. ",
                f"If the table starts on line {rows[start].first_line}, give ",
                Option("skip", rows[start].first_line - 1),
                f"; if {quoted(sep)} is not the separator, give ",
                Option("sep"),
            )
    full = next((i for i in range(start, len(rows)) if len(filled(rows[i].cells)) > 1), start)
    is_header = may_be_padded and len(rows[full].cells) == width and not any(map(is_value, rows[full].cells))
    return rows[full if is_header else start :]


def _is_header(rows: list[HeadRow], options: ReadOptions, expected: Sequence[str]) -> bool:
    first = rows[0].cells
    words = {folded(cell) for cell in first if not re.match(NUMBER, cell.strip().replace(",", "."))}
    named = words.intersection(map(folded, options.names or expected))
    if options.names and len(named) < len(words):  # a column may be named after a value in it, such as spam
        named -= {folded(cell) for row in rows[1:] for cell in row.cells}
    if named:
        return True
    if options.names or are_positional(expected):
        return False
    return words == set(map(folded, first))


def _is_subheading(cells: list[str], below: list[HeadRow], width: int, sep: str, options: ReadOptions) -> bool:
    """Whether the row below a header is a rule, or gives the units of two or more columns of numbers."""
    texts = [text for text in filled(cells) if text not in MISSING and text not in options.na]
    if width == 1 or not texts or any(map(is_value, texts)):
        return False
    rows = [row.cells for row in below[:SAMPLED_ROWS] if len(row.cells) == width]
    if any(text in filled(row.cells) for row in below for text in texts):
        return False
    if RULE.fullmatch(sep.join(cells)):
        return len(texts) >= max(len(cells) - 2, min(len(cells), 2))  # in Markdown, both ends are empty
    values = value_columns(rows) if len(cells) == width else []
    others = filled([cell for place, cell in enumerate(cells) if place not in values])
    if len(others) == len(filled(cells)):
        return False
    return len(values) > 1 and all(map(UNIT.fullmatch, texts)) and all(each[0] in "([-" for each in others)
