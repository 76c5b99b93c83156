"""A sheet of an Excel workbook. Its cells are written out as CSV, so that titles and spellings are read as there."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from talweg.errors import InputError, Option
from talweg.extras import extra
from talweg.io.delimited import DelimitedTable
from talweg.io.limits import MAX_SHEET_BYTES, MAX_SHEET_CELLS
from talweg.io.margins.above import HEAD_LINES
from talweg.io.margins.rows import is_value
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin, TextBuffer
from talweg.io.table import NoRows, folded
from talweg.wording import listed, quoted

#: In a sheet's XML, the column and the row of a cell that is not empty, and those of an error such as #DIV/0!.
CELL = re.compile(rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
ERROR_TYPE, ERROR_TEXT = re.compile(rb' t="e"[^>]*(?<!/)>'), re.compile(rb"<(?:\w+:)?v>([^<]*)")
#: A formula without a result, as a program that does not calculate leaves it. That of an empty text has the type str.
UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?: s="\d+")?><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
#: A float holds every whole number up to here. Excel has no other type for them.
MAX_WHOLE = 2**53


class SeveralSheets(InputError):
    """More than one sheet has data, and the user has named none."""


class WorkbookTable(DelimitedTable):
    """The one sheet of an .xlsx file that has data, or the one that the user names.

    Parameters
    ----------
    origin : Origin
        The file.
    options : ReadOptions
        What the user has said of it.
    expected : sequence of str
        Columns that the caller will ask for.
    """

    def __init__(self, origin: Origin, options: ReadOptions, expected: Sequence[str]) -> None:
        try:
            calamine = extra("excel", "python_calamine")
        except ModuleNotFoundError as error:
            raise InputError(f"{origin.name} is a workbook, and {error}", source=origin.name) from None
        with origin.opened(options.encoding) as stream:
            content = stream.read()
        try:
            book = _Workbook(origin.name, content, calamine)
            sheet = book.choose(options, expected)
            text = _as_csv(book.rows(sheet), options.decimal or ".")
        except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, LookupError) as error:
            raise InputError(f"{origin.name} cannot be read as a workbook: {error}", source=origin.name) from None
        as_csv = replace(options, format="csv", sep=",", quote='"', encoding="utf-8")
        super().__init__(TextBuffer.of(origin, text), as_csv, expected)
        self.sheet = sheet
        if cell := book.uncalculated.get(sheet):
            self.remarks += (
                f"Cell {cell} has a formula without a result. Such cells count as missing until a spreadsheet program "
                "saves the workbook.",
            )
        self.layout = f"sheet {quoted(sheet)}, {self.layout.partition(', ')[2]}"


class _Workbook:
    def __init__(self, source: str, content: bytes, calamine: Any) -> None:
        self.source = source
        self.archive = zipfile.ZipFile(io.BytesIO(content))
        if max((each.file_size for each in self.archive.infolist()), default=0) > MAX_SHEET_BYTES:
            raise InputError(f"{source} unpacks to over {MAX_SHEET_BYTES:,} bytes, the limit", source=source)
        self.book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [each for each in self.book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        self.names = [each.name for each in sheets]
        self.visible = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
        #: For each sheet that has been read, its first cell whose formula has no result, if there is one.
        self.uncalculated: dict[str, str] = {}
        self._last: tuple[str, list[list[Any]]] | None = None

    def choose(self, options: ReadOptions, expected: Sequence[str]) -> str:
        """The name of the sheet to read."""
        if options.sheet is not None:
            alike = [name for name in self.names if folded(name) == folded(options.sheet)]
            if not alike and options.sheet.isdecimal() and 0 < int(options.sheet) <= len(self.names):
                alike = [self.names[int(options.sheet) - 1]]
            if not alike:
                problem = f": {self.source} has no sheet {quoted(options.sheet)}. It has {listed(self.names)}"
                raise InputError(Option("sheet"), problem, source=self.source)
            return alike[0]
        if len(self.visible) == 1:
            return self.visible[0]
        with_data = [name for name in self.visible if _has_data(self.rows(name), expected)]
        if not with_data:
            problem = f"{self.source} has no sheet with a table. Name one of {listed(self.names)} with "
            raise NoRows(problem, Option("sheet"), source=self.source)
        if len(with_data) > 1:
            problem = f"{self.source} has data in the sheets {listed(with_data)}. Choose one, as in "
            raise SeveralSheets(problem, Option("sheet", with_data[0]), source=self.source)
        return with_data[0]

    def rows(self, name: str) -> list[list[Any]]:
        """A sheet's cells from its first row, so that the rows keep their numbers, and from its first filled column."""
        if self._last and self._last[0] == name:
            return self._last[1]
        xml = self._xml(name)
        self._check_size(name, xml)
        if b"</f>" in xml and (formula := UNCALCULATED.search(xml)):
            self.uncalculated[name] = formula[1].decode()
        sheet = self.book.get_sheet_by_name(name)
        rows = sheet.to_python(skip_empty_area=False)
        for row, column, text in _errors(xml):  # Calamine gives them as empty cells, which would pass for missing
            rows[row][column] = text
        if sheet.start and sheet.start[1]:
            rows = [row[sheet.start[1] :] for row in rows]
        self._last = name, rows
        return rows

    def _xml(self, name: str) -> bytes:
        sheets = ElementTree.fromstring(self.archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
        links = {each.get("name"): value for each in sheets for key, value in each.items() if key.endswith("}id")}
        relations = ElementTree.fromstring(self.archive.read("xl/_rels/workbook.xml.rels"))
        target = {each.get("Id"): each.get("Target", "") for each in relations}[links[name]]
        return self.archive.read(target[1:] if target.startswith("/") else f"xl/{target}")

    def _check_size(self, name: str, xml: bytes) -> None:
        """A single cell in a far corner would take memory for all the others."""
        columns, last_row = set(), b"0"
        for found in CELL.finditer(xml):
            columns.add(found[1])
            last_row = found[2]
        if (cells := int(last_row) * max(map(_column_number, columns), default=0)) > MAX_SHEET_CELLS:
            raise InputError(
                f"{self.source}: sheet {quoted(name)} spans {cells:,} cells, and the limit is {MAX_SHEET_CELLS:,}",
                source=self.source,
            )


def _column_number(letters: bytes) -> int:
    """From 1 for A."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _errors(xml: bytes) -> Iterator[tuple[int, int, str]]:
    """The row and the column of each cell that holds an error, counted from 0, and its text."""
    for found in ERROR_TYPE.finditer(xml):
        cell = CELL.match(xml, xml.rfind(b"<", 0, found.start()))
        text = ERROR_TEXT.search(xml, found.end(), xml.find(b"c>", found.end()))
        if cell and text:
            yield int(cell[2]) - 1, _column_number(cell[1]) - 1, text[1].decode(errors="replace")


def _has_data(rows: list[list[Any]], expected: Sequence[str]) -> bool:
    """Whether it has a table, and not only notes: rows of several cells with numbers, or a column that is asked for."""
    filled = list(islice(filter(None, ([cell for cell in row if cell != ""] for row in rows)), HEAD_LINES))
    wide = [[_text(cell, ".") for cell in row] for row in filled if len(row) > 1]
    if sum(any(map(is_value, row)) for row in wide) > max(1, len(wide) / 2):
        return True
    wanted = set(map(folded, expected))
    headers = [row for i, row in enumerate(filled[:-1]) if len(row) > 1 or not i]
    return any(2 * len(wanted.intersection(folded(str(cell)) for cell in row)) > len(wanted) for row in headers)


def _as_csv(rows: list[list[Any]], decimal: str) -> bytes:
    """An empty row becomes a blank line."""
    text = io.StringIO()
    cells = ([_text(cell, decimal) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\r\n").writerows(row if any(row) else () for row in cells)
    return text.getvalue().encode(errors="replace")


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < MAX_WHOLE:
        return str(int(cell))
    text = repr(cell)
    return text.replace(".", decimal) + "0" * (text[-4:-3] == "." and "e" not in text)  # 1.234 could be thousands
