"""Where a run stopped. Data is known again by its rows, so it may since have been moved, mended or added to."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from talweg.errors import InputError
from talweg.io.table import Batch
from talweg.wording import counted

#: The rows that have a checksum, besides the last: the first few, and then each power of two.
FIRST = 16
SAMPLED = (*range(1, FIRST), *(FIRST << k for k in range(50)))


@dataclass(frozen=True)
class ReadPosition:
    #: The real path of the run's first file, or nothing for a pipe.
    path: str = ""
    #: How many rows were read, with those that had no target.
    rows: int = 0
    checksums: tuple[int, ...] = ()


class Trail:
    """The rows that a run has read so far."""

    def __init__(self, path: str) -> None:
        self.path, self.rows, self.checksums = path, 0, list[int]()

    def add(self, batch: Batch) -> None:
        while (i := SAMPLED[len(self.checksums)] - self.rows - 1) < len(batch):
            self.checksums.append(_checksum(batch, i))
        self.rows, self._last = self.rows + len(batch), batch

    def bookmark(self) -> ReadPosition:
        return ReadPosition(self.path, self.rows, (*self.checksums, _checksum(self._last, len(self._last) - 1)))


def rows_read(mark: ReadPosition, path: str, batches: Iterable[Batch]) -> int:
    """How many rows at the start of these files are those behind the bookmark: all of those, or none."""
    trail, fault = Trail(path), None

    def agreeing() -> list[int]:
        return [a for a, b in zip(trail.checksums, mark.checksums, strict=False) if a == b]

    try:
        for batch in batches:
            trail.add(batch.between(0, min(len(batch), mark.rows - trail.rows)))
            if trail.rows == mark.rows or (trail.rows >= FIRST and 2 * len(agreeing()) < len(trail.checksums)):
                break
    except InputError as error:
        fault = error
    varied = len(set(agreeing())) >= min(FIRST // 2, max(mark.rows - 1, 2))  # rows of few kinds can agree by chance
    if trail.rows and trail.bookmark().checksums == mark.checksums and trail.rows == mark.rows:
        return mark.rows if varied or path == mark.path or len(set(mark.checksums)) == mark.rows else 0
    if varied and 2 * len(agreeing()) > len(trail.checksums):
        raise fault or InputError(
            f"{path} starts as the {counted(mark.rows, 'row')} that the model last read, but some of those have "
            "changed or gone, so there is no telling where to go on. Give only the rows to be learned, on a pipe"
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
    return zlib.crc32("\n".join(sorted(_spelled(value) for value in values if value not in (None, ""))).encode())


def _spelled(value: Any) -> str:
    try:
        return repr(float(str(value)))
    except ValueError:
        return str(value).lower()
