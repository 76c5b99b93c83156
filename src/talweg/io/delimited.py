"""CSV and its relatives. Every cell is read as text: what a column holds is decided from all of it."""

import contextlib
import csv
import io
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse, islice, pairwise

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from talweg.errors import InputError, Message, Option
from talweg.io.arrays import TEXT, from_strings, is_coded, text_bytes, text_scalar
from talweg.io.errors import BadLine
from talweg.io.fast_csv.parsing import parsed_chunks
from talweg.io.limits import MAX_ROW_BYTES
from talweg.io.margins.above import find_start
from talweg.io.margins.below import TAIL_BYTES, Body, Footer
from talweg.io.margins.rows import RULE, csv_reader, is_blank, is_comment
from talweg.io.options import SEPARATOR_NAMES, ReadOptions
from talweg.io.origin import Origin
from talweg.io.table import Batch, Table, folded
from talweg.wording import counted, notes

#: Rows at the top among which a misplaced header is looked for.
HEADER_SEARCH_ROWS = 10
#: Cells in a batch of space-separated text. Each is a Python string for a while.
ALIGNED_BATCH_CELLS = 2**19
#: Arrow's blocks grow with the width, so that a batch has hundreds of rows, up to a size that spares the memory.
BLOCK_BYTES_PER_COLUMN = 4096
MAX_BLOCK_BYTES = 64 * 2**20
NO_QUOTING = Option("quote", "none")

#: A compressed file of up to this size is unpacked once more, at the start, to see how it ends.
SMALL_FILE_BYTES = 2**18


class DelimitedTable(Table):
    """A table in delimited text. Its separator, its header and any lines around it are found unless they are given.

    Parameters
    ----------
    origin : Origin
        The file.
    options : ReadOptions
        What the user has said of it.
    expected : sequence of str
        Columns that the caller will ask for, which tell a header from a row of data.
    is_whole : bool, optional
        Whether the text goes on to the end of the table, and so may have footnotes.
    """

    #: What the first column is called where the header has no name for it, since it holds those of the rows.
    ROW_NAMES = "row.names"
    #: The file, once `origin` is a copy of its text in UTF-8 without the footnotes.
    _uncut: Origin | None = None

    def __init__(self, origin: Origin, options: ReadOptions, expected: Sequence[str], is_whole: bool = True) -> None:
        self.origin = origin
        self.source = origin.name
        self.options = options
        with self._lines() as lines:
            start = find_start(lines, self.source, options, expected)
        self.sep, self._head, self.header, self.lines_above = start.sep, start.rows, start.header, start.lines_above
        self._title_lines, self._has_row_names = start.title_lines, start.has_row_names
        first = self._head[0].cells
        #: The cells of a row, with any name of its own.
        self._width = len(first)
        self.body = Body([row.cells for row in self._head[self.header :]], self._width, self.sep, options)
        self.positional = not self.header and not options.names
        layout = f"{SEPARATOR_NAMES.get(self.sep, repr(self.sep))}-separated, "
        layout += "with a header" if self.header else "no header"
        if start.title_lines > options.skip:
            layout += f", from line {start.title_lines + 1:,}"
        if self.header and self.lines_above > self._head[0].last_line:
            self.subheadings = self.lines_above - self._head[0].last_line
            layout += f", without {counted(self.subheadings, 'line')} below the header"
        layout += ", without the names of its rows" if start.has_row_names else ""
        names = first[start.has_row_names :] if self.header else [""] * len(first)
        super().__init__(self.source, layout, names, options, [self.ROW_NAMES] if start.has_row_names else [])
        self._checked = self._skips_bad_rows = False
        #: Whether there may be footnotes that have not been cut off, as in a large file that is read from its start.
        self._may_have_footer = is_whole
        if is_whole and (self._can_seek or origin.size <= SMALL_FILE_BYTES):
            self._cut_footer()
        if any("\n" in cell or "\r" in cell for cell in first):
            self._check_rows()

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        self._cut_footer()
        places = self._places(positions)
        return self._read_aligned(places) if self.sep == " " else self._read_with_arrow(places)

    def read_coded(self, positions: list[int]) -> Iterator[Batch]:
        return self.read_batches(positions) if self.sep == " " else self._numbered(self._read_in_parallel(positions))

    def pieces(self, count: int) -> list[Table]:
        """A cut inside a quoted cell leaves a quote open in the piece before it, which reading refuses."""
        if self._uncut:  # a worker cannot read this process's copy, and makes its own
            self._uncut.check_shared()
            return [self.altered(origin=self._uncut, _may_have_footer=True, _uncut=None)]
        first, *rest = self.origin.pieces(count, self.options)
        return [self.altered(origin=first), *(self.altered(origin=origin, lines_above=0) for origin in rest)]

    def continued(self, origin: Origin, options: ReadOptions) -> Table:
        """Later lines of the same source, which are yet to be checked."""
        return self.altered(origin=origin, options=options, lines_above=0, _title_lines=0, _checked=False, comments=0)

    def without_bad_rows(self) -> Table:
        return self.altered(_checked=True, _skips_bad_rows=True)

    def bad_rows(self) -> Iterator[InputError]:
        self._cut_footer()
        try:
            for first_line, last_line, cells in self._rows():
                if problem := self._problem(cells, first_line, last_line):
                    yield problem
        except BadLine as error:
            yield error

    def lines_of(self, source: str, rows: Collection[int]) -> dict[int, int]:
        if source != self.source or not rows:
            return {}
        found, last = {}, max(rows)
        with contextlib.suppress(InputError):
            data = (line for line, _, cells in self._rows() if line > self.lines_above and self._is_row(cells))
            for row, line in zip(range(1, last + 1), data, strict=False):
                if row in rows:
                    found[row] = line
        return found

    def _is_row(self, cells: list[str]) -> bool:
        return len(cells) == self._width or (self._width == 1 and not cells)

    def _places(self, positions: list[int]) -> list[int]:
        """Where columns are in a line. The names of the rows have the last position, and the first place."""
        return [(each + self._has_row_names) % self._width for each in positions]

    @property
    def _can_seek(self) -> bool:
        """Whether its last lines can be read by themselves."""
        return not self.origin.compression and "a\n".encode(self._encoding).endswith(b"a\n")

    def _cut_footer(self) -> None:
        """From here on, read only the part of the file that is above any footnotes."""
        if not self._may_have_footer:
            return
        self._may_have_footer = False
        if self._can_seek:
            size = self.origin.size
            with self.origin.opened(self._encoding) as stream:
                stream.seek(max(size - 2 * TAIL_BYTES, 0))
                footer = self._footer(stream.read(), size, self._encoding)
            if footer.size:
                self.origin = replace(self.origin, span=(0, size - footer.size))
            return
        tail, size = b"", 0
        for text in self._decoded():
            tail, size = (tail + text)[-2 * TAIL_BYTES :], size + len(text)
        if (footer := self._footer(tail, size, "utf-8")).size:
            copy = tempfile.NamedTemporaryFile(prefix="talweg-")  # noqa: SIM115 (it lasts as long as its origin)
            copy.writelines(self._decoded())
            copy.truncate(size - footer.size)
            self._uncut, self.origin = self.origin, Origin(self.source, copy.name, copy=copy)

    def _decoded(self) -> Iterator[bytes]:
        with self.origin.opened(self._encoding) as stream:
            text = pa.transcoding_input_stream(stream, self._encoding, "utf-8")
            yield from iter(lambda: text.read(MAX_ROW_BYTES), b"")

    def _footer(self, tail: bytes, size: int, encoding: str) -> Footer:
        """The footer in the last bytes of so many, which the layout and the remarks then mention."""
        if len(tail) == size:
            tail = b"".join(tail.splitlines(keepends=True)[self.lines_above :])
        footer = self.body.footer(tail, encoding)
        self.remarks, self.footnotes = footer.remarks, footer.lines
        if footer.lines:
            self.layout += f", without {counted(footer.lines, 'line')} at the end"
        return footer

    def _check_end(self, last_chunk: bytes) -> None:
        """Leave a file that turns out to have footnotes to `read`."""
        footer = self.body.footer(last_chunk)
        if footer.size:
            raise pa.ArrowInvalid("there are lines below the table")
        self.remarks = footer.remarks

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
        if not self._checked:
            self._check_rows()
        with self._lines() as lines:
            below = islice(lines, self.lines_above - self.options.skip, None)
            rows = self._without_comments(csv_reader(below, self.sep, self.options.quote))
            while batch := list(islice(rows, ALIGNED_BATCH_CELLS // len(self.names))):
                columns = [from_strings([cells[i] for cells in batch]) for i in positions]
                yield pa.RecordBatch.from_arrays(columns, names=list(map(str, positions)))

    def _without_comments(self, lines: Iterator[list[str]]) -> Iterator[list[str]]:
        comments = 0
        for cells in filterfalse(is_blank, lines):
            if self._is_row(cells):
                yield cells
            else:
                comments += 1
        self.comments = comments

    def _read_in_parallel(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """Each line is taken for a row. At the first doubt `read` takes over, which can say what is wrong and where."""
        done = 0
        comments: list[int] = []
        encoding, places = self._encoding, self._places(positions)
        check_end: Callable[[bytes], None] | None = self._check_end if self._may_have_footer else None
        with contextlib.suppress(pa.ArrowInvalid, InputError), self.origin.opened(encoding) as stream:
            text = pa.transcoding_input_stream(stream, encoding, "utf-8")
            shape = self._block_bytes, self._width, self.lines_above
            for records in parsed_chunks(text, *shape, self._parse_options(comments), check_end):
                if self._is_suspect(records):
                    break
                yield records.select(places)
                done += len(records)
            else:
                self.comments = sum(comments)
                return
        for records in self.read(positions):
            yield records[min(done, len(records)) :]
            done = max(done - len(records), 0)

    @property
    def _block_bytes(self) -> int:
        return max(MAX_ROW_BYTES, min(BLOCK_BYTES_PER_COLUMN * len(self.names), MAX_BLOCK_BYTES))

    def _parse_options(self, comments: list[int]) -> pyarrow.csv.ParseOptions:
        """Each comment adds a one to the list, which several threads can do at once."""

        def on_wrong_width(row: pyarrow.csv.InvalidRow) -> str:
            if self._is_comment(row.text):
                comments.append(1)
                return "skip"
            return "skip" if self._skips_bad_rows or not row.text.strip() else "error"

        return pyarrow.csv.ParseOptions(
            delimiter=self.sep,
            quote_char=self.options.quote or False,
            newlines_in_values=True,
            ignore_empty_lines=self._width > 1,  # in a single column, an empty line is a missing cell
            invalid_row_handler=on_wrong_width,
        )

    def _is_comment(self, line: str) -> bool:
        """Whether a line that has the wrong number of cells is a comment, or a rule."""
        return self._width > 1 and (is_comment(line) or bool(RULE.fullmatch(line)))

    def _read_with_arrow(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        columns = [str(i) for i in range(self._width)]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=self._block_bytes,
            skip_rows=self.lines_above,
            column_names=columns,
            encoding=self._encoding,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, TEXT))
        comments: list[int] = []
        with self.origin.opened(self._encoding) as stream:
            try:
                for records in pyarrow.csv.open_csv(stream, reading, self._parse_options(comments), converting):
                    if not self._checked and self._is_suspect(records):
                        self._check_rows()
                    yield records.select(positions)
            except pa.ArrowInvalid as error:
                self._check_rows()
                raise InputError(f"{self.source} cannot be read as a table: {error}", source=self.source) from None
        self.comments = sum(comments)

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

        with self.origin.opened(self._encoding) as stream:
            text = io.TextIOWrapper(stream, self._encoding, newline="")
            yield islice(lines(text), self.options.skip, None)

    @property
    def _encoding(self) -> str:
        return "utf-8" if self._uncut else self.options.encoding

    def _rows(self) -> Iterator[tuple[int, int, list[str]]]:
        """Each row below any title, after its first and last lines. Unlike Arrow's, this objects to a stray quote."""
        above = max(min(self._title_lines, self.lines_above), self.options.skip)
        with self._lines() as lines:
            below = islice(lines, above - self.options.skip, None)
            reader = csv_reader(below, self.sep, self.options.quote, strict=True)
            first_line = above + 1
            try:
                for cells in reader:
                    yield first_line, above + reader.line_num, cells
                    first_line = above + reader.line_num + 1
            except csv.Error as error:
                raise BadLine.at(
                    self.source,
                    first_line,
                    f"a quoted cell does not end properly ({error}). If quotes in this file are ordinary text, give ",
                    NO_QUOTING,
                ) from None

    def _check_rows(self) -> None:
        """Go through the file with a parser that counts lines, and raise at the first that is not a row."""
        if problem := next(self.bad_rows(), None):
            raise problem
        self._checked = True

    def _problem(self, cells: list[str], first_line: int, last_line: int) -> BadLine | None:
        header, width = self._head[0].cells, self._width
        if first_line <= self.lines_above or is_blank(cells):
            return None
        if len(cells) != width and not self._is_comment(self.sep.join(cells)):
            advice: Message = ("Mend or remove the line, or check ", Option("sep"), " and ", Option("quote"))
            if width == 1 and self.sep != "\t":
                advice += (". If each line is one cell, give ", Option("sep", "tab"))
            problem = f"{counted(len(cells), 'cell')}, where the first row has {width}. "
            return BadLine.at(self.source, first_line, problem, *advice)
        if self.header and cells[1:] == header[1:] and width > 1:
            if cells[0].removeprefix("\ufeff").strip(self.options.quote) == header[0]:
                problem = "it repeats the header. Remove it, or give the files one by one"
                return BadLine.at(self.source, first_line, problem)
        elif last_line > first_line and self.sep == "\t" and not self._checked:
            tabs_of_whole_lines = (last_line - first_line) * (width - 1)
            if tabs_of_whole_lines and "".join(cells).count("\t") == tabs_of_whole_lines:
                notes.warning(
                    "%s: quotes make one row of lines %s, though each has all its cells. "
                    "If quotes in this file are ordinary text, give %s",
                    self.source,
                    f"{first_line:,} to {last_line:,}",
                    NO_QUOTING,
                )
        return None


def _spellings(column: pa.Array) -> pa.Array:
    return column.dictionary if is_coded(column.type) else column


def _has_line_break(column: pa.Array) -> bool:
    text = text_bytes(column) if len(column) else b""
    return b"\n" in text or b"\r" in text
