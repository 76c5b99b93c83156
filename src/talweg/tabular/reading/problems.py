"""One message for all of a table's problems. They are looked for only once the first has stopped the work."""

import contextlib
from collections.abc import Sequence
from itertools import islice

import numpy as np

from talweg.errors import NEXT_LINE, InputError, Option
from talweg.io.cells import MISSING, Cells, NotANumber
from talweg.io.errors import BadLine
from talweg.io.notation.labels import may_be_label
from talweg.io.table import Table
from talweg.tabular.features.dates import parse_date, why_not_a_date
from talweg.tabular.features.profiles import PLACEHOLDER
from talweg.tabular.reading.speller import Speller
from talweg.tabular.reading.totals import LastRow
from talweg.wording import counted

#: So many different cells of one column are named, so many broken lines, and so many problems in all.
MAX_PER_COLUMN, MAX_LINES, MAX_PROBLEMS = 5, 10, 30
#: Past so many different cells that cannot be read, a column is no longer looked at.
MAX_DISTINCT = 1000


class BadCells:
    """The cells of one column that are not the numbers, or the dates, that the others are."""

    def __init__(self) -> None:
        self.good = 0
        #: For each text, the number of cells that have it.
        self.counts: dict[str, int] = {}
        self.errors: dict[str, InputError] = {}

    def add(self, cells: Cells, holds: str, date_format: str | None) -> None:
        """Take in some cells of a column that holds "numbers" or "dates"."""
        if len(self.counts) > MAX_DISTINCT:
            return
        if holds == "numbers" and not cells.unreadable().any():
            self.good += int((~cells.missing()).sum())
            return
        positions, texts = cells.categories()
        _, firsts, counts = np.unique(positions, return_index=True, return_counts=True)
        order = cells.spelling.order
        if holds == "numbers":
            is_bad = cells.unreadable()[firsts]
        else:
            is_bad = np.array([text not in MISSING and not parse_date(text, date_format, order) for text in texts])
        self.good += int(counts[~is_bad & ~cells.missing()[firsts]].sum())
        for i in np.flatnonzero(is_bad)[: MAX_DISTINCT + 1]:
            text, first = texts[i], int(firsts[i])
            self.counts[text] = self.counts.get(text, 0) + int(counts[i])
            if text not in self.errors and len(self.errors) < MAX_PER_COLUMN:
                why = (
                    cells.why_not_a_number(first) if holds == "numbers" else (why_not_a_date(text, date_format, order),)
                )
                self.errors[text] = cells.error(first, *why)

    @property
    def are_strays(self) -> bool:
        """Whether the column would be refused, and not taken for categories."""
        words = sum(count for text, count in self.counts.items() if not PLACEHOLDER.fullmatch(text))
        return self.good >= max(words, 1) and not any(map(may_be_label, self.counts))

    def notes(self) -> dict[tuple[str | None, int | None], str]:
        """For the source and the row of each error, how many more cells there are like its own."""
        found = {}
        for place, (text, error) in enumerate(self.errors.items(), 1):
            more = [f"{counted(self.counts[text] - 1, 'more cell')} like it"] if self.counts[text] > 1 else []
            if place == len(self.errors) < len(self.counts):
                others = len(self.counts) - place
                more.append(f"{'over ' * (others >= MAX_DISTINCT - place)}{counted(others, 'other value')} as bad")
            found[error.source, error.line] = f" (the column has {' and '.join(more)})" if more else ""
        return found


def with_other_problems(
    first: InputError, table: Table, names: Sequence[str], speller: Speller, target: str | None = None
) -> InputError:
    """Read a table again, to name all that is wrong with it.

    Parameters
    ----------
    first : InputError
        What stopped the work. Unless it is about a line or a cell, it is returned as it is.
    table : Table
    names : sequence of str
        The columns that were being read.
    speller : Speller
        A new one, of the columns that may hold numbers or dates.
    target : str, optional
        For a fit, which passes over rows that lack it, and takes some columns of words for categories.

    Returns
    -------
    InputError
        With the fields of the first, and the line of each cell where the source has lines.
    """
    if first.line is None or table.sparse:
        return first
    broken: list[InputError] = []
    try:
        columns, last_row = _bad_cells(table, names, speller, target, goes_past_lines=False)
    except BadLine:  # only now is the slow parser needed, which counts lines
        broken = list(islice(table.bad_rows(), MAX_LINES + 1))
        columns, last_row = _bad_cells(table, names, speller, target, goes_past_lines=True)
    wrong = {name: each for name, each in columns.items() if not target or each.are_strays or name == first.column}
    found = [first, *broken[:MAX_LINES], *speller.problems(), *filter(None, [last_row.total])]
    total = last_row.total and (last_row.total.source, last_row.total.line)
    found += (error for each in wrong.values() for error in each.errors.values() if (error.source, error.line) != total)
    distinct = {_place(each): each for each in reversed(found)}
    problems = [each for each in found if distinct[_place(each)] is each]
    more: dict[tuple, str] = {
        (*place, name): note for name, each in wrong.items() for place, note in each.notes().items()
    }
    lines = _lines(problems, table)
    broken_lines = {(each.source, each.line) for each in broken}  # a repeated header has bad cells too
    problems = [each for each in problems if (each.source, lines.get(each)) not in broken_lines]
    if len(problems) == 1:
        where = [f". That row is on line {lines[first]:,}"] if first in lines else []
        return first.suffixed(*filter(None, [more.get(_place(first))]), *where)
    is_partial = len(broken) > MAX_LINES or len(problems) > MAX_PROBLEMS
    shown = sorted(problems[:MAX_PROBLEMS], key=lambda each: (each.source or "", lines.get(each) or each.line or 0))
    pieces: list[str | Option] = [f"{table.source} has {'over ' * is_partial}{len(shown)} problems:"]
    for each in shown:
        start = str(each.message[0])
        if each in lines:
            start = start.replace(f"{each.source}, row ", f"{each.source}, line {lines[each]:,}, row ", 1)
        pieces += [NEXT_LINE, start.removeprefix(f"{table.source}, "), *each.message[1:], more.get(_place(each), "")]
    return InputError(*pieces, source=first.source, line=first.line, column=first.column)


def _bad_cells(
    table: Table, names: Sequence[str], speller: Speller, target: str | None, goes_past_lines: bool
) -> tuple[dict[str, BadCells], LastRow]:
    """What is found up to any error that ends the reading. Unless it `goes_past_lines`, a `BadLine` is raised."""
    columns, last_row = {name: BadCells() for name in speller.evidence}, LastRow()
    try:
        for batch in speller.batches(table.without_bad_rows() if goes_past_lines else table, names):
            if target and not len(batch := batch.where(~batch[target].missing())):
                continue
            for name, column in columns.items():
                cells = batch[name]
                holds = "numbers" if cells.typed_as_numbers else speller.evidence[name].holds
                if holds in ("numbers", "dates") and not (target and cells.typed_as_categories):
                    column.add(cells, holds, speller.date_format)
            if target in columns and not columns[target].counts:
                with contextlib.suppress(NotANumber):
                    last_row.add(batch[target].numbers(), batch[target])
    except InputError as error:
        if isinstance(error, BadLine) and not goes_past_lines:
            raise
    return columns, last_row


def _place(error: InputError) -> tuple[str | None, int | None, str | None]:
    return error.source, error.line, error.column


def _lines(problems: list[InputError], table: Table) -> dict[InputError, int]:
    """For each problem that names a row, the line on which that starts."""
    found: dict[InputError, int] = {}
    for source in {each.source for each in problems if each.source}:
        rows = {each: each.line or 0 for each in problems if each.source == source and not isinstance(each, BadLine)}
        lines = table.lines_of(source, set(rows.values()))
        found |= {each: lines[row] for each, row in rows.items() if row in lines}
    return found
