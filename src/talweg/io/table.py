"""A table is named columns, read a batch of rows at a time."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.errors import InputError, Message, Option
from talweg.io.arrays import coded, from_numpy, in_order_of_use, is_coded
from talweg.io.cells import Cells, unusable_type
from talweg.io.limits import MAX_COLUMNS
from talweg.io.notation.spelling import PLAIN, Spelling
from talweg.io.options import ReadOptions
from talweg.io.sparse.entries import Entries
from talweg.wording import counted, listed, notes, progress, quoted

#: Names that an error lists: enough to recognise the table by.
MAX_LISTED_COLUMNS = 20
#: What notes say of the lines that `Table.comments` counts.
COMMENTS = "of comments or rules among the rows"


class NoRows(InputError):
    """A table is empty, which is no fault in one file of several."""


@dataclass(frozen=True)
class Batch:
    """Some rows of a table. `batch[name]` gives the `Cells` of a column.

    Parameters
    ----------
    records : pyarrow.RecordBatch
        The columns.
    source : str
        The name of the table.
    rows : ndarray of int
        Each row's place in the table, counted from 1 below any header. In sparse text, its line.
    options : ReadOptions
        How its cells are to be read.
    entries : Entries, optional
        The features of sparse text.
    repeats : ndarray of int, optional
        In a batch of one column's distinct values, the number of cells that have each. `rows` has the first of them.
    spellings : mapping, optional
        For a column of text, how it writes its numbers or its dates.
    """

    records: pa.RecordBatch
    source: str
    rows: np.ndarray
    options: ReadOptions
    entries: Entries | None = None
    repeats: np.ndarray | None = None
    spellings: Mapping[str, Spelling] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return self.records.nbytes + self.rows.nbytes + (self.entries.nbytes if self.entries else 0)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return self.records.schema.get_field_index(name) >= 0

    def __getitem__(self, name: str) -> Cells:
        unit = "line" if self.entries else "row"
        spelling = self.spellings.get(name, PLAIN)
        return Cells(self.records.column(name), name, self.source, self.rows, self.options, unit, spelling)

    def where(self, keep: np.ndarray) -> "Batch":
        """The rows at which `keep` is true."""
        if keep.all():
            return self
        entries = self.entries.where_rows(keep) if self.entries else None
        kept = self.records.filter(from_numpy(keep))
        # The spellings of rows that are left out must not become categories.
        columns = [coded(*in_order_of_use(each)) if is_coded(each.type) else each for each in kept.columns]
        records = pa.RecordBatch.from_arrays(columns, kept.schema.names)
        return replace(self, records=records, rows=self.rows[keep], entries=entries)

    def between(self, start: int, stop: int) -> "Batch":
        """The rows from `start` up to `stop`, as in a slice."""
        entries = self.entries.rows(start, stop) if self.entries else None
        return replace(self, records=self.records[start:stop], rows=self.rows[start:stop], entries=entries)


class Table:
    """The base of the readers. A subclass opens one kind of source, and defines `read` or `read_batches`.

    Parameters
    ----------
    source : str
        What messages call it.
    layout : str
        How the source is being read, in a few words.
    names : sequence of str
        The source's own names for its columns. An empty one is named by its position, as c1 or c2.
    options : ReadOptions
        What the user has said of it.
    spare : sequence of str, optional
        Columns that are there only for a caller who names them, such as a frame's index. Their positions come last.
    """

    #: Whether the columns are known only by their positions, as c1, c2 and so on.
    positional = False
    #: "libsvm" or "vw", for text whose batches have entries.
    sparse: str | None = None
    #: Whether a column that is missing in every row is simply not there.
    omits_missing = False
    #: The separator of delimited text, and the sheet of a workbook.
    sep = ""
    sheet: str | None = None
    #: Sentences on what the user should know of the source. They may be known only once it has been read.
    remarks: tuple[str, ...] = ()
    #: The lines that were passed over between the header and the rows, among the rows, and below them.
    subheadings = comments = footnotes = 0

    def __init__(
        self, source: str, layout: str, names: Sequence[str], options: ReadOptions, spare: Sequence[str] = ()
    ) -> None:
        self.source = source
        self.layout = layout
        self.options = options
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{source} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}", source=source)
        if options.names and len(options.names) != len(names):
            raise InputError(
                Option("names"),
                f" gives {counted(len(options.names), 'name')}, but {source} has {counted(len(names), 'column')}",
                source=source,
            )
        self.names = [name.strip() or f"c{i + 1}" for i, name in enumerate(options.names or names)]
        self.spare = list(spare)
        self._positions = {name: i for i, name in enumerate(self.spare, len(self.names))}
        self._positions |= {name: i for i, name in enumerate(self.names)}
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """These columns, in this order, from the first row to the last."""
        raise NotImplementedError

    def read_batches(self, positions: list[int]) -> Iterator[Batch]:
        """What `read` gives, with the number of each row."""
        return self._numbered(self.read(positions))

    def read_coded(self, positions: list[int]) -> Iterator[Batch]:
        """As `read_batches`, but a column may be coded. Its dictionary has the batch's values as they first occur."""
        return self.read_batches(positions)

    def _numbered(self, parts: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        done = 0
        for records in parts:
            yield Batch(records, self.source, np.arange(done + 1, done + len(records) + 1), self.options)
            done += len(records)

    def pieces(self, count: int) -> list[Any]:
        """The rows as about `count` tables, or Dask's delayed tables, for workers to read. Some may be empty."""
        raise InputError(
            f"{self.source} is in this process: for a cluster, give files or a Dask data frame", source=self.source
        )

    def by_separator(self) -> list["Table"]:
        """The rows as runs of files that have one separator, and so are likely to come from one program."""
        return [self]

    def bad_rows(self) -> Iterator[InputError]:
        """An error for each line that is no row, where the format lets reading go on past one."""
        return iter(())

    def without_bad_rows(self) -> "Table":
        """The table without the lines of `bad_rows`, so that the problems of its cells can be found too."""
        return self

    def lines_of(self, source: str, rows: Collection[int]) -> dict[int, int]:
        """The line on which each of these rows of a source starts, if it has lines."""
        return {}

    def warn(self) -> None:
        """Once it has been read, note what a caller without a summary should know of it."""
        places = {"below the header": self.subheadings, COMMENTS: self.comments, "below the table": self.footnotes}
        for place, count in places.items():
            if count:
                notes.warning("%s: passed over %s %s", self.source, counted(count, "line"), place)
        for remark in self.remarks:
            notes.warning("%s: %s", self.source, remark)

    def altered(self, **attributes: Any) -> "Table":
        """A copy that reads only some of the rows."""
        piece = copy(self)
        vars(piece).update(attributes)
        return piece

    def advice(self, absent: str) -> Message:
        """Why the column of this name might not have been found: nothing, or sentences that end in a space."""
        close = difflib.get_close_matches(absent, self.names, n=1)
        return (f"Did you mean {quoted(close[0])}? ",) if close else ()

    def match(self, name: str, taken: Iterable[str] = ()) -> str | None:
        """The column of this name, or else the only one that differs in letter case and is not taken."""
        if name in self._positions:
            return name
        alike = {each for each in self._positions if folded(each) == folded(name)}.difference(taken)
        return alike.pop() if len(alike) == 1 else None

    def find(self, name: str, taken: Iterable[str] = ()) -> str:
        """As `match`, but a column that is not there is an error."""
        found = self.match(name, taken)
        if found is None:
            raise InputError(
                f"{self.source} has no column {quoted(name)}. ",
                *self.advice(name),
                f"Its columns are {listed(self.names, MAX_LISTED_COLUMNS)}",
                source=self.source,
                column=name,
            )
        return found

    def find_all(self, names: Iterable[str]) -> list[str]:
        """The columns meant by some names, each of which may be several with commas between."""
        parts = (part for name in names for part in ([name] if self.match(name) else name.split(",")))
        return list(dict.fromkeys(map(self.find, parts)))

    def check_unique(self, names: Iterable[str]) -> None:
        """Raise if any of these names belongs to more than one column."""
        if repeated := self._repeated.intersection(names):
            name = min(repeated)
            raise InputError(
                f"{self.source} has more than one column named {quoted(name)}. Rename one, or give ",
                Option("header", True),
                " and ",
                Option("names"),
                source=self.source,
                column=name,
            )

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The rows of these columns, which keep the names as they are spelled here."""
        names = list(dict.fromkeys(names))
        found = [self.find(name, taken=names) for name in names]
        self.check_unique(found)
        done = 0
        # With no column at all a batch would not know its length.
        for batch in self.read_coded([self._positions[name] for name in found] or [0]):
            for name, kind in zip(names, batch.records.schema.types, strict=False):
                if pa.types.is_nested(kind):
                    raise unusable_type(self.source, name, kind)
            if len(batch):
                yield replace(batch, records=batch.records.rename_columns(names or [""]))
                done += len(batch)
                progress.info("reading %s: %s", self.source, counted(done, "row"))
        if not done:
            raise NoRows(f"{self.source} has no rows", source=self.source)


def folded(name: str) -> str:
    """The name without the differences that people overlook: letter case, outer blanks and Unicode form."""
    return unicodedata.normalize("NFC", name.strip()).casefold()
