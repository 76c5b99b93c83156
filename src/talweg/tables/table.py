"""A table is named columns, read a batch of rows at a time."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from talweg.errors import InputError
from talweg.tables.arrays import from_numpy
from talweg.tables.cells import Cells, unusable_type
from talweg.tables.limits import MOST_COLUMNS
from talweg.tables.options import ReadOptions
from talweg.tables.wording import counted, listed, progress, quoted


@dataclass(frozen=True)
class Batch:
    """Some rows of a table."""

    records: pa.RecordBatch
    source: str
    #: Each row's place in the table, counted from 1 below any header.
    rows: np.ndarray
    options: ReadOptions

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return self.records.schema.get_field_index(name) >= 0

    def __getitem__(self, name: str) -> Cells:
        return Cells(self.records.column(name), name, self.source, self.rows, self.options)

    def where(self, keep: np.ndarray) -> "Batch":
        if keep.all():
            return self
        return replace(self, records=self.records.filter(from_numpy(keep)), rows=self.rows[keep])


class Table:
    """A subclass opens one kind of source and gives `read`."""

    #: Whether the columns are known only by their positions, as c1, c2 and so on.
    positional = False

    def __init__(self, source: str, layout: str, names: Sequence[str], options: ReadOptions) -> None:
        self.source = source
        #: How the source is being read, in a few words.
        self.layout = layout
        self.options = options
        if len(names) > MOST_COLUMNS:
            raise InputError(f"{source} has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}")
        if options.names and len(options.names) != len(names):
            raise InputError(
                f"--names gives {counted(len(options.names), 'name')}, but {source} has {counted(len(names), 'column')}"
            )
        self.names = [name.strip() or f"c{i + 1}" for i, name in enumerate(options.names or names)]
        self._positions = {name: i for i, name in enumerate(self.names)}
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """These columns, in this order, from the first row to the last."""
        raise NotImplementedError

    def advice(self, absent: str) -> str:
        """Why the column of this name might not have been found."""
        close = difflib.get_close_matches(absent, self.names, n=1)
        return f"Did you mean {quoted(close[0])}? " if close else ""

    def match(self, name: str, taken: Iterable[str] = ()) -> str | None:
        """The column of this name, or else the only one that differs in letter case and is not taken."""
        if name in self._positions:
            return name
        alike = {each for each in self.names if folded(each) == folded(name)}.difference(taken)
        return alike.pop() if len(alike) == 1 else None

    def find(self, name: str, taken: Iterable[str] = ()) -> str:
        found = self.match(name, taken)
        if found is None:
            raise InputError(
                f"{self.source} has no column {quoted(name)}. "
                f"{self.advice(name)}Its columns are {listed(self.names, 20)}"
            )
        return found

    def find_all(self, names: Iterable[str]) -> list[str]:
        """The columns meant by some names, each of which may be several with commas between."""
        parts = (part for name in names for part in ([name] if self.match(name) else name.split(",")))
        return list(dict.fromkeys(map(self.find, parts)))

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The rows of these columns, which keep the names as they are spelled here."""
        names = list(dict.fromkeys(names))
        found = [self.find(name, taken=names) for name in names]
        if repeated := self._repeated.intersection(found):
            raise InputError(
                f"{self.source} has more than one column named {quoted(min(repeated))}. "
                "Rename one, or give --header and --names"
            )
        done = 0
        # With no column at all a batch would not know its length.
        for records in self.read([self._positions[name] for name in found] or [0]):
            for name, kind in zip(names, records.schema.types, strict=False):
                if pa.types.is_nested(kind):
                    raise unusable_type(self.source, name, kind)
            if len(records):
                rows = np.arange(done + 1, done + len(records) + 1)
                yield Batch(records.rename_columns(names or [""]), self.source, rows, self.options)
                done += len(records)
                progress.info("reading %s: %s", self.source, counted(done, "row"))
        if not done:
            raise InputError(f"{self.source} has no rows")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()
