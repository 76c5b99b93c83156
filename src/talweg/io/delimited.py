"""CSV and its relatives. Every cell is read as text: what a column holds is decided from all of it."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from talweg.errors import InputError, Message, Option
from talweg.io.arrays import TEXT, from_strings, is_coded, text_bytes, text_scalar
from talweg.io.cells import NUMBER
from talweg.io.errors import BadLine
from talweg.io.fast_csv.parsing import parsed_chunks
from talweg.io.limits import MAX_ROW_BYTES
from talweg.io.options import SEPARATOR_NAMES, ReadOptions
from talweg.io.origin import Origin
from talweg.io.table import Batch, NoRows, Table, folded
from talweg.wording import counted, notes, quoted

#: In order of preference. Commas come late because they also turn up inside cells, as decimal marks and in prose.
SEPARATORS = "\t;,|"
#: Lines that are read to find the separator and the header: enough for the table to outvote a title above it.
HEAD_LINES = 50
#: Rows at the top among which a misplaced header is looked for.
HEADER_SEARCH_ROWS = 10
#: Cells in a batch of space-separated text. Each is a Python string for a while.
ALIGNED_BATCH_CELLS = 2**19
#: Arrow's blocks grow with the width, so that a batch has hundreds of rows, up to a size that spares the memory.
BLOCK_BYTES_PER_COLUMN = 4096
MAX_BLOCK_BYTES = 64 * 2**20
NO_QUOTING = Option("quote", "none")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


class HeadRow(NamedTuple):
    """One of the first rows of a file."""

    last_line: int
    cells: list[str]


class DelimitedTable(Table):
    """A table in delimited text. Its separator and header are found from its first lines unless they are given.

    Parameters
    ----------
    origin : Origin
        The file.
    options : ReadOptions
        What the user has said of it.
    expected : sequence of str
        Columns that the caller will ask for, which tell a header from a row of data.
    """

    def __init__(self, origin: Origin, options: ReadOptions, expected: Sequence[str]) -> None:
        self.origin = origin
        self.source = origin.name
        self.options = options
        with self._lines() as lines:
            head = list(islice(lines, HEAD_LINES))
            self.sep = options.sep or ("\t" if options.format == "tsv" else self._detect_separator(head))
            self._head = self._head_rows(head, self.sep)
        if not self._head:
            raise NoRows(f"{self.source} has no rows", source=self.source)
        self._check_no_title()
        first = self._head[0]
        self.header = self._is_header(first.cells, expected) if options.header is None else options.header
        if self.header and len(self._head) == 1 and len(head) < HEAD_LINES:
            raise NoRows(f"{self.source} has no rows, only a header", source=self.source)
        self.lines_above = first.last_line if self.header else options.skip
        self.positional = not self.header and not options.names
        layout = f"{SEPARATOR_NAMES.get(self.sep, repr(self.sep))}-separated, "
        layout += "with a header" if self.header else "no header"
        super().__init__(self.source, layout, first.cells if self.header else [""] * len(first.cells), options)
        self._checked = False
        if any("\n" in cell or "\r" in cell for cell in first.cells):
            self._check_rows()

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        return self._read_aligned(positions) if self.sep == " " else self._read_with_arrow(positions)

    def read_coded(self, positions: list[int]) -> Iterator[Batch]:
        return self.read_batches(positions) if self.sep == " " else self._numbered(self._read_in_parallel(positions))

    def pieces(self, count: int) -> list[Table]:
        """A cut inside a quoted cell leaves a quote open in the piece before it, which reading refuses."""
        first, *rest = self.origin.pieces(count, self.options)
        return [self.altered(origin=first), *(self.altered(origin=origin, lines_above=0) for origin in rest)]

    def continued(self, origin: Origin, options: ReadOptions) -> Table:
        """Later lines of the same source, which are yet to be checked."""
        return self.altered(origin=origin, options=options, lines_above=0, _checked=False)

    def advice(self, absent: str) -> Message:
        for above, row in pairwise(self._head[:HEADER_SEARCH_ROWS]):
            if folded(absent) in map(folded, row.cells):
                skip = Option("skip", above.last_line)
                return f"Line {row.last_line} has that name: to pass over what is above it, give ", skip, ". "
        names = Option("names")
        if len(self.names) == 1:
            return (
                "The file was read as one column: name its separator, as in ",
                Option("sep", "space"),
                ", or if it is a single column with no header, give ",
                names,
                ". ",
            )
        if self.positional:
            header = Option("header", True)
            return "The file was read as having no header: give ", header, " if it has one, or else ", names, ". "
        if self.header and self._first_row_recurs():
            return "Its first line was read as a header, but looks like a row: name the columns with ", names, ". "
        return super().advice(absent)

    def _read_aligned(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """A run of spaces is one separator, which Arrow cannot be told."""
        self._check_rows()
        with self._lines() as lines:
            below = islice(lines, self.lines_above - self.options.skip, None)
            rows = filterfalse(_is_blank, self._csv_reader(below, self.sep))
            while batch := list(islice(rows, ALIGNED_BATCH_CELLS // len(self.names))):
                columns = [from_strings([cells[i] for cells in batch]) for i in positions]
                yield pa.RecordBatch.from_arrays(columns, names=list(map(str, positions)))

    def _read_in_parallel(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """Each line is taken for a row. At the first doubt `read` takes over, which can say what is wrong and where."""
        done = 0
        encoding = self.options.encoding
        with contextlib.suppress(pa.ArrowInvalid, InputError), self.origin.opened(encoding) as stream:
            text = pa.transcoding_input_stream(stream, encoding, "utf-8")
            shape = self._block_bytes, len(self.names), self.lines_above
            for records in parsed_chunks(text, *shape, self._parse_options):
                if self._is_suspect(records):
                    break
                yield records.select(positions)
                done += len(records)
            else:
                return
        for records in self.read(positions):
            yield records[min(done, len(records)) :]
            done = max(done - len(records), 0)

    @property
    def _block_bytes(self) -> int:
        return max(MAX_ROW_BYTES, min(BLOCK_BYTES_PER_COLUMN * len(self.names), MAX_BLOCK_BYTES))

    @property
    def _parse_options(self) -> pyarrow.csv.ParseOptions:
        return pyarrow.csv.ParseOptions(
            delimiter=self.sep,
            quote_char=self.options.quote or False,
            newlines_in_values=True,
            ignore_empty_lines=len(self.names) > 1,  # in a single column, an empty line is a missing cell
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        )

    def _read_with_arrow(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        columns = [str(i) for i in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=self._block_bytes,
            skip_rows=self.lines_above,
            column_names=columns,
            encoding=self.options.encoding,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, TEXT))
        with self.origin.opened(self.options.encoding) as stream:
            try:
                for records in pyarrow.csv.open_csv(stream, reading, self._parse_options, converting):
                    if not self._checked and self._is_suspect(records):
                        self._check_rows()
                    yield records.select(positions)
            except pa.ArrowInvalid as error:
                self._check_rows()
                raise InputError(f"{self.source} cannot be read as a table: {error}", source=self.source) from None

    def _is_suspect(self, records: pa.RecordBatch) -> bool:
        """A stray quote swallows the lines after it, so a cell with a line break is reason enough to look closer."""
        return any(_has_line_break(_spellings(cells)) for cells in records.columns) or self._may_repeat_header(records)

    def _may_repeat_header(self, records: pa.RecordBatch) -> bool:
        """Files that were joined end to end keep their headers, and perhaps a byte-order mark in the first cell."""
        if not self.header or records.num_columns == 1:
            return False
        pairs = zip(records.columns[1:], self._head[0].cells[1:], strict=True)
        return all(pc.any(pc.equal(_spellings(cells), text_scalar(name))).as_py() for cells, name in pairs)

    def _first_row_recurs(self) -> bool:
        """Whether some cell of the first row comes again below it, as values do and names do not."""
        first, *below = self._head
        return any(top and top == cell for row in below for top, cell in zip(first.cells, row.cells, strict=False))

    @contextlib.contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        """The lines below any that are skipped."""

        def lines(text: io.TextIOWrapper) -> Iterator[str]:
            for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_BYTES), ""), 1):
                if len(line) == MAX_ROW_BYTES:
                    raise BadLine.at(self.source, number, f"over {MAX_ROW_BYTES:,} bytes, the limit")
                yield line.removeprefix("\ufeff") if number == 1 else line

        with self.origin.opened(self.options.encoding) as stream:
            text = io.TextIOWrapper(stream, self.options.encoding, newline="")
            yield islice(lines(text), self.options.skip, None)

    def _csv_reader(self, lines: Iterable[str], sep: str, strict: bool = False) -> Any:
        quote = self.options.quote or None
        quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
        aligned = sep == " "
        if aligned:
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        return csv.reader(
            lines, delimiter=sep, quotechar=quote, quoting=quoting, strict=strict, skipinitialspace=aligned
        )

    def _head_rows(self, lines: list[str], sep: str) -> list[HeadRow]:
        """The rows that are not blank lines."""
        reader = self._csv_reader(lines, sep)
        return [HeadRow(self.options.skip + reader.line_num, cells) for cells in reader if not _is_blank(cells)]

    def _detect_separator(self, head: list[str]) -> str:
        """The one that cuts the most rows into the same number of cells."""

        def agreement(sep: str) -> int:
            with contextlib.suppress(csv.Error):
                widths = Counter(len(row.cells) for row in self._head_rows(head, sep))
                return max((count for width, count in widths.items() if width > 1), default=0)
            return 0

        best = max(SEPARATORS, key=agreement)
        # A mark on which only a quarter of the lines agree is punctuation in a single column.
        return best if agreement(best) > len(head) // 4 else ","

    def _is_header(self, first: list[str], expected: Sequence[str]) -> bool:
        words = {folded(cell) for cell in first if not re.match(NUMBER, cell.strip().replace(",", "."))}
        named = words.intersection(map(folded, self.options.names or expected))
        if self.options.names and len(named) < len(words):  # a column may be named after a value in it, such as spam
            named -= {folded(cell) for row in self._head[1:] for cell in row.cells}
        if named:
            return True
        if self.options.names or are_positional(expected):
            return False
        return words == set(map(folded, first))

    def _check_no_title(self) -> None:
        # Counted from the bottom, so that a tie goes to the lower rows. Two rows alone have no majority.
        usual_width = Counter(len(row.cells) for row in reversed(self._head)).most_common(1)[0][0]
        first = self._head[0]
        if len(first.cells) != usual_width and len(self._head) > 2:
            start = next(row.last_line for row in self._head if len(row.cells) == usual_width)
            raise BadLine.at(
                self.source,
                first.last_line,
                f"{counted(len(first.cells), 'cell')}, where most lines have {usual_width}. ",
                f"If the table starts on line {start}, give ",
                Option("skip", start - 1),
                f"; if {quoted(self.sep)} is not the separator, give ",
                Option("sep"),
            )

    def _check_rows(self) -> None:
        """Go through the file with a parser that counts lines and, unlike Arrow's, objects to a stray quote."""
        with self._lines() as lines:
            reader = self._csv_reader(lines, self.sep, strict=True)
            first_line = self.options.skip + 1
            try:
                for cells in reader:
                    last_line = self.options.skip + reader.line_num
                    self._check_row(cells, first_line, last_line)
                    first_line = last_line + 1
            except csv.Error as error:
                raise BadLine.at(
                    self.source,
                    first_line,
                    f"a quoted cell does not end properly ({error}). If quotes in this file are ordinary text, give ",
                    NO_QUOTING,
                ) from None
        self._checked = True

    def _check_row(self, cells: list[str], first_line: int, last_line: int) -> None:
        header = self._head[0].cells
        width = len(self.names)
        if len(cells) != width and not _is_blank(cells):
            advice: Message = ("Mend or remove the line, or check ", Option("sep"), " and ", Option("quote"))
            if width == 1 and self.sep != "\t":
                advice += (". If each line is one cell, give ", Option("sep", "tab"))
            problem = f"{counted(len(cells), 'cell')}, where the first row has {width}. "
            raise BadLine.at(self.source, first_line, problem, *advice)
        if self.header and first_line > self.lines_above and cells[1:] == header[1:] and width > 1:
            if cells[0].removeprefix("\ufeff").strip(self.options.quote) == header[0]:
                problem = "it repeats the header. Remove it, or give the files one by one"
                raise BadLine.at(self.source, first_line, problem)
        elif last_line > first_line and self.sep == "\t":
            tabs_of_whole_lines = (last_line - first_line) * (width - 1)
            if tabs_of_whole_lines and "".join(cells).count("\t") == tabs_of_whole_lines:
                notes.warning(
                    "%s: quotes make one row of lines %s, though each has all its cells. "
                    "If quotes in this file are ordinary text, give %s",
                    self.source,
                    f"{first_line:,} to {last_line:,}",
                    NO_QUOTING,
                )


def are_positional(names: Sequence[str]) -> bool:
    """Whether there are names, and all are like c1 and c2, which a file without a header is given."""
    return bool(names) and all(re.fullmatch(r"c\d+", name) for name in names)


def _is_blank(cells: list[str]) -> bool:
    return len(cells) <= 1 and not "".join(cells).strip()


def _spellings(column: pa.Array) -> pa.Array:
    return column.dictionary if is_coded(column.type) else column


def _has_line_break(column: pa.Array) -> bool:
    text = text_bytes(column) if len(column) else b""
    return b"\n" in text or b"\r" in text
