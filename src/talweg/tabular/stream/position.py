"""Where a run stopped. Data is known again by its rows, so it may since have been moved, mended or added to."""

import copy
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from talweg.errors import InputError
from talweg.io.table import Batch
from talweg.wording import counted

#: Each of the first so many rows has a checksum. After them, so has each power of two, and the last row.
FIRST_ROWS = 16
#: The numbers of those rows, from 1. The powers go beyond any count that a file could reach.
SAMPLED_ROWS = (*range(1, FIRST_ROWS), *(FIRST_ROWS << k for k in range(50)))


@dataclass(frozen=True)
class ReadPosition:
    """How far a run got, with the checksums by which to recognise the same rows."""

    #: The real path of the run's first file, or nothing for a pipe.
    path: str = ""
    #: How many rows were read, with those that had no target.
    rows: int = 0
    checksums: tuple[int, ...] = ()
    #: Whether the run was cut short, or was still going on.
    unfinished: bool = False


class PositionTracker:
    """Counts the rows that a run reads, and takes the checksums of the sampled ones.

    Parameters
    ----------
    path : str
        As in `ReadPosition`.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.rows = 0
        self.checksums: list[int] = []

    def add(self, batch: Batch) -> None:
        """Take in the next rows."""
        while (index := SAMPLED_ROWS[len(self.checksums)] - self.rows - 1) < len(batch):
            self.checksums.append(_checksum(batch, index))
        self.rows += len(batch)
        self._last = batch

    def copy(self) -> Self:
        """One that later rows do not change."""
        twin = copy.copy(self)
        twin.checksums = list(self.checksums)
        return twin

    def position(self) -> ReadPosition:
        """The position after the rows so far, of which there must be some."""
        return ReadPosition(self.path, self.rows, (*self.checksums, _checksum(self._last, len(self._last) - 1)))


def rows_read(position: ReadPosition, path: str, batches: Iterable[Batch]) -> int:
    """How many rows at the start of some files a run has already read.

    Parameters
    ----------
    position : ReadPosition
        Where that run stopped.
    path : str
        The real path of the first of the files.
    batches : iterable of Batch
        The files' rows, of which no more are taken than are needed.

    Returns
    -------
    int
        All the rows before `position`, or zero if these are other data.

    Raises
    ------
    InputError
        If the files are mostly the same data, but some of the rows that were read have changed.
    """
    tracker = PositionTracker(path)
    read_error = None

    def matching() -> list[int]:
        return [found for found, kept in zip(tracker.checksums, position.checksums, strict=False) if found == kept]

    try:
        for batch in batches:
            tracker.add(batch.between(0, min(len(batch), position.rows - tracker.rows)))
            is_other_data = tracker.rows >= FIRST_ROWS and 2 * len(matching()) < len(tracker.checksums)
            if tracker.rows == position.rows or is_other_data:
                break
    except InputError as error:
        read_error = error
    # Rows of few kinds can match by chance, so a match counts only if enough different rows take part in it.
    is_varied = len(set(matching())) >= min(FIRST_ROWS // 2, max(position.rows - 1, 2))
    if tracker.rows and tracker.rows == position.rows and tracker.position().checksums == position.checksums:
        all_differ = len(set(position.checksums)) == position.rows
        return position.rows if is_varied or all_differ or path == position.path else 0
    if is_varied and 2 * len(matching()) > len(tracker.checksums):
        raise read_error or InputError(
            f"{path} starts as the {counted(position.rows, 'row')} that the model last read, but some of those have "
            "changed or gone, so there is no telling where to go on. Give only the rows to be learned, on a pipe",
            source=path,
        )
    return 0


def _checksum(batch: Batch, i: int) -> int:
    """Neither the order of the columns nor the spelling of a number counts: in JSON, both vary with the chunks."""
    row = batch.between(i, i + 1)
    if row.entries:
        values = [row.records["label"][0].as_py(), *row.entries.keys.tolist(), *row.entries.values.tolist()]
    else:
        plain = (each for each in row.records.columns if not pa.types.is_temporal(each.type))
        values = [each[0].as_py() for each in plain if not pa.types.is_nested(each.type)]
    cells = sorted(_canonical(value) for value in values if value not in (None, ""))
    return zlib.crc32("\n".join(cells).encode())


def _canonical(value: Any) -> str:
    try:
        return repr(float(str(value)))
    except ValueError:
        return str(value).lower()
