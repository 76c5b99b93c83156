"""CSV and its relatives. Every cell is read as text: what a column holds is decided from all of it."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from talweg.errors import InputError
from talweg.io.arrays import TEXT, from_strings, text_bytes, text_scalar
from talweg.io.cells import NUMBER
from talweg.io.limits import LONGEST_ROW
from talweg.io.options import SEPARATOR_NAMES, ReadOptions
from talweg.io.origin import Origin
from talweg.io.table import NoRows, Table, folded
from talweg.wording import counted, notes, quoted

#: Commas come late because they also turn up inside cells, as decimal marks and in prose.
SEPARATORS = "\t;,|"
HEAD_LINES = 50
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))


class DelimitedTable(Table):
    def __init__(self, origin: Origin, options: ReadOptions, expected: Sequence[str]) -> None:
        """`expected` names columns that the caller will ask for, which tell a header from a row of data."""
        path = origin.name
        self.origin, self.source, self.options = origin, path, options
        with self._lines() as lines:
            head = list(islice(lines, HEAD_LINES))
            self.sep = options.sep or ("\t" if options.format == "tsv" else self._separator(head))
            self._head = self._records(head, self.sep)
        if not self._head:
            raise NoRows(f"{path} has no rows")
        self._refuse_title()
        end, first = self._head[0]
        self.header = self._is_header(first, expected) if options.header is None else options.header
        if self.header and len(self._head) == 1 and len(head) < HEAD_LINES:
            raise NoRows(f"{path} has no rows, only a header")
        self.lines_above = end if self.header else options.skip
        self.positional = not self.header and not options.names
        layout = f"{SEPARATOR_NAMES.get(self.sep, repr(self.sep))}-separated, "
        layout += "with a header" if self.header else "no header"
        super().__init__(path, layout, first if self.header else [""] * len(first), options)
        self._unchecked = True
        if any("\n" in cell or "\r" in cell for cell in first):
            self._refuse_bad_rows()

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        return self._aligned(positions) if self.sep == " " else self._separated(positions)

    def _aligned(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """A run of spaces is one separator, which Arrow cannot be told."""
        self._refuse_bad_rows()
        with self._lines() as lines:
            below = islice(lines, self.lines_above - self.options.skip, None)
            rows = filterfalse(_is_blank, self._reader(below, self.sep))
            while some := list(islice(rows, 2**19 // len(self.names))):
                columns = [from_strings([cells[i] for cells in some]) for i in positions]
                yield pa.RecordBatch.from_arrays(columns, names=list(map(str, positions)))

    def _separated(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        columns = [str(i) for i in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=max(LONGEST_ROW, min(4096 * len(columns), 2**26)),
            skip_rows=self.lines_above,
            column_names=columns,
            encoding=self.options.encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.sep,
            quote_char=self.options.quote or False,
            newlines_in_values=True,
            ignore_empty_lines=len(columns) > 1,  # in a single column, an empty line is a missing cell
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, TEXT))
        with self.origin.opened(self.options.encoding) as stream:
            try:
                for records in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                    if self._unchecked and (any(map(_has_line_break, records.columns)) or self._has_header(records)):
                        self._refuse_bad_rows()
                    yield records.select(positions)
            except pa.ArrowInvalid as error:
                self._refuse_bad_rows()
                raise InputError(f"{self.source} cannot be read as a table: {error}") from None

    def _has_header(self, records: pa.RecordBatch) -> bool:
        """Files that were joined end to end keep their headers, and perhaps a byte-order mark in the first cell."""
        pairs = list(zip(records.columns, self._head[0][1], strict=True))[1:] if self.header else []
        return bool(pairs) and all(pc.any(pc.equal(cells, text_scalar(name))).as_py() for cells, name in pairs)

    def pieces(self, count: int) -> list[Table]:
        """A cut inside a quoted cell leaves a quote open in the piece before it, which reading refuses."""
        first, *rest = self.origin.pieces(count, self.options)
        return [self.altered(origin=first), *(self.altered(origin=origin, lines_above=0) for origin in rest)]

    def continued(self, origin: Origin, options: ReadOptions) -> Table:
        """Later lines of the same source, which are yet to be checked."""
        return self.altered(origin=origin, options=options, lines_above=0, _unchecked=True)

    def advice(self, absent: str) -> str:
        for (above, _), (line, cells) in zip(self._head, self._head[1:10], strict=False):
            if folded(absent) in map(folded, cells):
                return f"Line {line} has that name: to pass over what is above it, give --skip {above}. "
        if len(self.names) == 1:
            return (
                "The file was read as one column: name its separator with --sep, such as --sep space, "
                "or if it is a single column with no header, give --names. "
            )
        if self.positional:
            return "The file was read as having no header: give --header if it has one, or else --names. "
        first, *below = (cells for _, cells in self._head)
        if self.header and any(a and a == b for cells in below for a, b in zip(first, cells, strict=False)):
            return "Its first line was read as a header, but looks like a row: name the columns with --names. "
        return super().advice(absent)

    @contextlib.contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        """The lines below any that are skipped."""

        def lines(text: io.TextIOWrapper) -> Iterator[str]:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_ROW), ""), 1):
                if len(line) == LONGEST_ROW:
                    raise InputError(f"{self.source}, line {number:,}: over {LONGEST_ROW:,} bytes, the limit")
                yield line.removeprefix("\ufeff") if number == 1 else line

        with self.origin.opened(self.options.encoding) as stream:
            text = io.TextIOWrapper(stream, self.options.encoding, newline="")
            yield islice(lines(text), self.options.skip, None)

    def _reader(self, lines: Iterable[str], sep: str, strict: bool = False) -> Any:
        quote = self.options.quote or None
        quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
        if aligned := sep == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        return csv.reader(
            lines, delimiter=sep, quotechar=quote, quoting=quoting, strict=strict, skipinitialspace=aligned
        )

    def _records(self, lines: list[str], sep: str) -> list[tuple[int, list[str]]]:
        """The rows that are not blank lines, each with the number of its last line."""
        reader = self._reader(lines, sep)
        return [(self.options.skip + reader.line_num, cells) for cells in reader if not _is_blank(cells)]

    def _separator(self, head: list[str]) -> str:
        """The one that cuts the most rows into the same number of cells."""

        def agreement(sep: str) -> int:
            with contextlib.suppress(csv.Error):
                widths = Counter(len(cells) for _, cells in self._records(head, sep))
                return max((count for width, count in widths.items() if width > 1), default=0)
            return 0

        best = max(SEPARATORS, key=agreement)
        return best if agreement(best) > len(head) // 4 else ","

    def _is_header(self, first: list[str], expected: Sequence[str]) -> bool:
        words = {folded(cell) for cell in first if not re.match(NUMBER, cell.strip().replace(",", "."))}
        named = words.intersection(map(folded, self.options.names or expected))
        if self.options.names and len(named) < len(words):  # a column may be named after a value in it, such as spam
            named -= {folded(cell) for _, cells in self._head[1:] for cell in cells}
        if named:
            return True
        if self.options.names or by_position(expected):
            return False
        return words == set(map(folded, first))

    def _refuse_title(self) -> None:
        usual = Counter(len(cells) for _, cells in reversed(self._head)).most_common(1)[0][0]
        start = next(i for i, (_, cells) in enumerate(self._head) if len(cells) == usual)
        if start and len(self._head) > 2:
            line, cells = self._head[0]
            raise InputError(
                f"{self.source}, line {line}: {counted(len(cells), 'cell')}, where most lines have {usual}. "
                f"If the table starts on line {self._head[start][0]}, give --skip {self._head[start][0] - 1}"
                f"; if {quoted(self.sep)} is not the separator, give --sep"
            )

    def _refuse_bad_rows(self) -> None:
        """Go through the file with a parser that counts lines and, unlike Arrow's, objects to a stray quote.

        A stray quote swallows the lines after it, so a cell with a line break is reason enough to look.
        """
        with self._lines() as lines:
            reader, start = self._reader(lines, self.sep, strict=True), self.options.skip + 1
            try:
                for cells in reader:
                    end = self.options.skip + reader.line_num
                    self._check_row(cells, start, end)
                    start = end + 1
            except csv.Error as error:
                raise InputError(
                    f"{self.source}, line {start:,}: a quoted cell does not end properly ({error}). "
                    "If quotes in this file are ordinary text, give --quote none"
                ) from None
        self._unchecked = False

    def _check_row(self, cells: list[str], start: int, end: int) -> None:
        header, width = self._head[0][1], len(self.names)
        if len(cells) != width and not _is_blank(cells):
            whole = ". If each line is one cell, give --sep tab" * (width == 1 and self.sep != "\t")
            raise InputError(
                f"{self.source}, line {start:,}: {counted(len(cells), 'cell')}, where the first "
                f"row has {width}. Mend or remove the line, or check --sep and --quote{whole}"
            )
        if self.header and start > self.lines_above and cells[1:] == header[1:] and width > 1:
            if cells[0].removeprefix("\ufeff").strip(self.options.quote) == header[0]:
                raise InputError(
                    f"{self.source}, line {start:,} repeats the header. Remove it, or give the files one by one"
                )
        elif end > start and self.sep == "\t" and "".join(cells).count("\t") == (end - start) * (width - 1) > 0:
            notes.warning(
                "%s",
                f"{self.source}: quotes make one row of lines {start:,} to {end:,}, though each has all its cells. "
                "If quotes in this file are ordinary text, give --quote none",
            )


def by_position(names: Sequence[str]) -> bool:
    return bool(names) and all(re.fullmatch(r"c\d+", name) for name in names)


def _is_blank(cells: list[str]) -> bool:
    return len(cells) <= 1 and not "".join(cells).strip()


def _has_line_break(column: pa.Array) -> bool:
    text = text_bytes(column) if len(column) else b""
    return b"\n" in text or b"\r" in text
