"""Telling the footnotes below a table from its rows, and noticing a last row that is not as it should be."""

import csv
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

from talweg.io.cells import MISSING
from talweg.io.margins.rows import RULE, csv_reader, filled, is_value, value_columns
from talweg.io.options import ReadOptions
from talweg.wording import quoted

#: Footnotes are looked for in this much text at the end.
TAIL_BYTES = 2**16
#: How footnotes start.
MARKED = re.compile(
    r"#(?!\w+$|[A-Z/0]+[!?])|[*†‡©¹²³]|[(\[]?\w[)\]] |\(\d+ rows?( affected)?\)|end of\b|copyright\b"
    r"|(?:data )?(?:sources?|notes?|footnotes?|quellen?|fuente|fonte|bron|legend|exported|generated|created|updated)"
    r"(?: \w+)? ?:",
    re.IGNORECASE,
)
#: The label of a row that sums up the others, and a longer one, which counts only in a row that has empty cells.
TOTAL = re.compile(
    r"(?:grand |sub)?totals?|sum|summe|(?:ins)?gesamt|totale|totaal|average|mean|合計"
    r"|(?:opening|closing|beginning|ending|final) balance|balance (?:brought|carried) forward"
    r"|(?:anfangs|end|schluss|begin|eind)saldo|kontostand|(?:saldo|solde) (?:final|inicial|initial)",
    re.IGNORECASE,
)
LONGER_TOTAL = re.compile(rf"(?:{TOTAL.pattern})\W.{{0,24}}", re.IGNORECASE)
#: A total may have an average and a count below it.
SUMMARY_ROWS = 3
#: A cell with so many words is a sentence, and not a name.
MIN_SENTENCE_WORDS = 3
#: So many rows above the last show how its last cell should look.
COMPARED_ROWS, MIN_COMPARED_ROWS = 200, 5


class Footer(NamedTuple):
    """What is at the end of some text."""

    #: The bytes that are no part of the table, and the lines among them that are not blank.
    size: int = 0
    lines: int = 0
    #: What the user should know of the last rows.
    remarks: tuple[str, ...] = ()


class Body:
    """What a table's rows look like, so that other lines stand out.

    Parameters
    ----------
    rows : sequence of list of str
        Some of the first rows below any header.
    width : int
        The number of columns.
    sep : str
    options : ReadOptions
    """

    def __init__(self, rows: Sequence[list[str]], width: int, sep: str, options: ReadOptions) -> None:
        self.rows = [row for row in rows if len(row) == width and width - row.count("") > 1]
        self.width, self.sep, self.options = width, sep, options

    @cached_property
    def _values(self) -> list[int]:
        return value_columns(self.rows[: len(self.rows) // 2 + 1][:MIN_COMPARED_ROWS])

    @cached_property
    def _starts_with_names(self) -> bool:
        """Whether the first column holds nothing like a footnote."""
        firsts = [row[0].strip() for row in self.rows[:-1] or self.rows]
        return not any(MARKED.match(text) or len(text.split()) >= MIN_SENTENCE_WORDS for text in firsts) or (
            0 in self._values
        )

    @cached_property
    def _margin(self) -> int:
        """The empty columns at the left, where a spreadsheet's table does not start in its first."""
        return next((i for i, column in enumerate(zip(*self.rows, strict=True)) if filled(column)), 0)

    @cached_property
    def _cells_seen(self) -> set[str]:
        """Those of the first rows. In a short file they go on to its end, so the last one does not count."""
        rows = [row for row in self.rows[:-1] if any(map(is_value, row)) or not self._values]
        return {text for row in rows for text in filled(row)}

    def footer(self, text: bytes, encoding: str = "utf-8") -> Footer:
        """Find the footnotes at the end of some text.

        Parameters
        ----------
        text : bytes
            Whole lines from below the header to the end of the table. Only the last are looked at.
        encoding : str, optional
            One in which a line feed is a byte.

        Returns
        -------
        Footer
        """
        raw = text[-TAIL_BYTES:].splitlines(keepends=True)[len(text) > TAIL_BYTES :]
        if self.width == 1 or not raw:
            return Footer()
        is_ended = raw[-1].endswith((b"\n", b"\r"))
        try:
            start = self._first_note(raw, encoding, is_ended)
            lines = [line.decode(encoding, "replace") for line in raw[max(start - COMPARED_ROWS, 0) : start]]
            remarks = self._remarks(lines, is_ended or start < len(raw))
        except csv.Error:
            return Footer()
        notes = [line.decode(encoding, "replace") for line in raw[start:] if line.strip()]
        return Footer(sum(map(len, raw[start:])) if notes else 0, len(notes), tuple(remarks))

    def _cells(self, line: str) -> list[str]:
        return next(csv_reader([line], self.sep, self.options.quote), [])

    def _first_note(self, raw: list[bytes], encoding: str, is_ended: bool) -> int:
        """The first line of the footer, or the number of lines."""
        below: list[str] = []
        for line in (each.decode(encoding, "replace") for each in reversed(raw)):
            if self._is_data(self._cells(line)):
                break
            below.append(line)
        below.reverse()
        top = len(raw) - len(below)
        is_spaced = top > 1 and not raw[top - 2].strip()  # a blank line after each row is no gap
        gap = None
        for i, line in enumerate(below):
            cells = self._cells(line)
            if not filled(cells):
                gap = i if gap is None else gap
            elif self._starts_notes(line, cells, gap is not None and not is_spaced, is_ended or i < len(below) - 1):
                start = i if gap is None else gap
                return top + start if self._are_notes(below[start:]) else len(raw)
            else:
                gap = None
        # A single empty row may be data, all of it missing. The first release took any number of them for that.
        empty = [] if gap is None else [line for line in below[gap:] if line.strip()]
        is_padding = len(empty) > 1 and self.options.decodes_extensions and self.rows
        return top + gap if gap is not None and is_padding else len(raw)

    def _is_data(self, cells: list[str]) -> bool:
        """Whether a line is a row, or a row with a stray cell. In doubt it is, since a row must never be lost."""
        texts = filled(cells)
        if len(cells) != self.width or not texts:
            return False
        if RULE.fullmatch(self.sep.join(cells)):
            return any(self._recurs(text) or text in self.options.na for text in texts)
        if cells[self._margin].strip() != texts[0] or not self._is_word(texts[0]) or self._recurs(texts[0]):
            return True
        is_detail = len(texts) == 2 < self.width and self._margin in self._values and MARKED.fullmatch(texts[0])
        if len(texts) == 1 or is_detail:  # such as Generated: and a date
            return False
        if self._is_prose(cells) and (MARKED.match(texts[0]) or (self._values and not any(map(is_value, texts)))):
            return False
        has_words = any(self._is_word(cells[place].strip()) for place in self._values)
        return not has_words or any(is_value(text) or self._recurs(text) for text in texts[1:])

    def _is_word(self, text: str) -> bool:
        return any(map(str.isalpha, text)) and not (text in MISSING or text in self.options.na or is_value(text))

    def _recurs(self, text: str) -> bool:
        return text in self._cells_seen

    def _is_prose(self, cells: list[str]) -> bool:
        """Whether the separator is followed by a space, as it is in a sentence and not in these rows."""
        return cells[1].startswith(" ") and not any(row[1].startswith(" ") for row in self.rows[:-1])

    def _starts_notes(self, line: str, cells: list[str], follows_gap: bool, is_ended: bool) -> bool:
        """Whether a line that is not `_is_data` is surely a note. Any other is left to be read, or refused."""
        texts = filled(cells)
        first, is_whole = texts[0], len(cells) == self.width
        if RULE.fullmatch(line):
            return True
        if not self._is_word(first) or self._recurs(first):
            return False
        if follows_gap or (MARKED.match(first) and (self._starts_with_names or not is_whole)):
            return True
        if self._margin in self._values:  # a row that is cut off in its first date is no word
            return is_ended or " " in first
        if any(map(is_value, texts)):
            return False
        if is_whole and len(texts) > 1:
            return self._is_prose(cells)
        if len(cells) == 1 and is_ended:
            return True
        return self._starts_with_names and len(first.split()) >= (MIN_SENTENCE_WORDS - (is_whole and self.width > 2))

    def _are_notes(self, lines: list[str]) -> bool:
        """Not if they are the end of a quoted cell, or the whole of a row that has one."""
        quote = self.options.quote
        if not quote or all(line.count(quote) % 2 == 0 for line in lines):
            return True
        rows = list(csv_reader(lines, self.sep, quote))
        is_one_row = len(rows[0]) == self.width and "\n" in "".join(rows[0])
        is_closed = sum(line.count(quote) for line in lines) % 2 == 0
        return is_closed and not is_one_row and not any(map(self._is_data, rows))

    def _remarks(self, lines: list[str], is_ended: bool) -> list[str]:
        """On a row at either end that has a label like Total, and on a last row that seems to be cut off."""
        lines = list(dropwhile(str.isspace, reversed(lines)))[::-1]
        last_rows = [cells for cells in map(self._cells, lines[-SUMMARY_ROWS:]) if len(cells) == self.width]
        labels = {label: "bottom" for cells in last_rows if (label := _total_label(cells))}
        if self.rows and (label := _total_label(self.rows[0])):
            labels.setdefault(label, "top")
        if is_ended and not labels:
            return []
        rows = [cells for cells in map(self._cells, lines) if len(cells) == self.width]
        remarks = [  # a label that recurs is a category
            f"A row at the {end} of the table has {quoted(label)}. If it is not data, remove it."
            for label, end in labels.items()
            if all(sum(label in filled(row) for row in each) <= 1 for each in (rows, self.rows))
        ]
        if is_ended or not lines or len(last := self._cells(lines[-1])) != self.width:
            return remarks
        quote, line = self.options.quote, lines[-1]
        is_open = quote and line.count(quote) % 2 and f"{self.sep}{quote}{last[-1]}" in line and line[-1] != quote
        if is_open or _seems_cut(last[-1].strip(), [row[-1].strip() for row in rows[:-1]]):
            remarks.append(f"The last row has no line end, and ends in {quoted(last[-1])}, so the file may be cut off.")
        return remarks


def _total_label(cells: list[str]) -> str:
    """The cell that marks a row as a total or a balance, if any does."""
    texts = filled(cells)
    words = texts if len(texts) < len(cells) else texts[:1]
    patterns = (TOTAL, LONGER_TOTAL) if len(texts) < len(cells) else (TOTAL,)
    return next((text for text in words for pattern in patterns if pattern.fullmatch(text.rstrip(":"))), "")


def _seems_cut(cell: str, above: list[str]) -> bool:
    """Whether a cell is like none above it, but is like the start of one. All digits count as alike."""
    shape, *shapes = (re.sub(r"\d+(?=[.,]\d)", "9", text.lstrip("-")) for text in (cell, *above))
    shape, *shapes = (re.sub(r"\d", "9", text) for text in (shape, *shapes))
    if len(above) < MIN_COMPARED_ROWS or shape in shapes:
        return False
    is_regular = 2 * len(set(shapes)) <= len(shapes)
    is_bare_number = shape.rstrip(".,").isdigit() and all(re.search(r"9[.,]9", each) for each in shapes)
    return is_bare_number or ((is_regular or not shape) and any(each.startswith(shape) for each in shapes))
