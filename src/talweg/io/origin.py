"""Where a table's bytes come from: a file, a byte range of one, a pipe, or memory."""

import contextlib
import csv
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePath
from typing import Any, Self

import pyarrow as pa

from talweg.errors import InputError
from talweg.io.errors import wrong_encoding
from talweg.io.folders import files_in, files_matching, partition_of, without_bookkeeping
from talweg.io.options import ReadOptions

#: Arrow's codec for each suffix.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
#: Less text than this is parsed sooner than a worker can be told to.
MIN_PIECE_BYTES = 2**20

Path = str | os.PathLike[str]


class NoFile(InputError):
    """What was taken for a path names nothing."""


@dataclass(frozen=True)
class Origin:
    """A file, which can be read any number of times.

    Parameters
    ----------
    name : str
        What messages call it.
    path : str
        Where it is.
    span : tuple of int, optional
        For a part of a file, its first byte and the one after its last.
    copy : file object, optional
        The temporary copy of a pipe, which is deleted when this object is.
    """

    name: str
    path: str
    span: tuple[int, int] | None = None
    copy: Any = None

    @property
    def suffix(self) -> str:
        """What the name says of the format, under any compression."""
        path = PurePath(self.path)
        return PurePath(path.stem if self.compression else path).suffix.lower()

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePath(self.path).suffix.lower())

    @property
    def partition(self) -> dict[str, str]:
        """What folders named as in `year=2024/part-0.parquet` say of its rows."""
        return partition_of(self.path)

    @property
    def size(self) -> int:
        """Where its bytes end, as they are stored."""
        return self.span[1] if self.span else os.path.getsize(self.path)

    @contextlib.contextmanager
    def opened(self, encoding: str) -> Iterator[Any]:
        """A stream of the decompressed bytes. A failure to read them, or to decode them, becomes an `InputError`."""
        try:
            with pa.input_stream(self.path, self.compression) as stream:
                if self.span:
                    start, stop = self.span
                    yield stream.get_stream(start, stop - start)
                else:
                    yield stream
        except UnicodeError:
            raise wrong_encoding(self.name, encoding) from None
        except (OSError, csv.Error) as error:
            raise InputError(f"{self.name} cannot be read: {error}", source=self.name) from None

    def check_shared(self) -> None:
        """Raise unless other processes can read it."""
        if self.copy is not None:
            raise InputError(
                f"a cluster's workers cannot read {self.name}: save it as a file that they all can see",
                source=self.name,
            )

    def pieces(self, count: int, options: ReadOptions) -> list["Origin"]:
        """About `count` byte ranges of whole lines, if reading can start in the middle of the file."""
        self.check_shared()
        size = self.size
        count = min(count, size // MIN_PIECE_BYTES)
        if count < 2 or self.compression or options.skip or options.encoding != "utf-8":
            return [self]
        cuts = {0, size}
        with open(self.path, "rb") as file:
            for i in range(1, count):
                file.seek(size * i // count)
                file.readline()
                cuts.add(min(file.tell(), size))
        return [replace(self, span=span) for span in pairwise(sorted(cuts))]


@dataclass(frozen=True)
class Pipe(Origin):
    """A pipe that is read once, as its bytes come, and never copied. The path `-` is standard input."""

    @contextlib.contextmanager
    def opened(self, encoding: str) -> Iterator[Any]:
        is_stdin = self.path == "-"
        # Without a buffer, a read returns what has come, and a thread that waits in one holds no lock at exit.
        with open(sys.stdin.fileno() if is_stdin else self.path, "rb", buffering=0, closefd=not is_stdin) as pipe:
            yield pipe


@dataclass(frozen=True)
class TextBuffer(Origin):
    """Some lines of a stream, for the readers of whole files. `path` is an Arrow buffer."""

    source_suffix: str = ""

    @classmethod
    def of(cls, origin: Origin, text: bytes) -> Self:
        """Text that was read from `origin`, under the same name."""
        sink = pa.BufferOutputStream()  # Arrow's threads would need the GIL to let go of Python's own bytes
        sink.write(text)
        return cls(origin.name, sink.getvalue(), source_suffix=origin.suffix)

    @property
    def suffix(self) -> str:
        return self.source_suffix

    @property
    def compression(self) -> None:
        return None

    @property
    def size(self) -> int:
        return self.span[1] if self.span else len(self.path)

    def pieces(self, count: int, options: ReadOptions) -> list[Origin]:
        return [self]


def file_origins(paths: Sequence[Path]) -> list[Origin]:
    """Find the files of a table that is to be read more than once.

    Parameters
    ----------
    paths : sequence of path-like
        A name that is no file may be a folder or a pattern, and `-` is standard input.

    Returns
    -------
    list of Origin
        Each pipe has been copied to a temporary file.
    """
    found = []
    for name in without_bookkeeping([os.path.expanduser(path) for path in paths]):
        if name == "-":
            found.append(_copy_of_pipe("standard input", sys.stdin.buffer))
        elif os.path.exists(name):
            if not (files := list(files_in(name))):
                raise InputError(f"{name} is a folder with no data files in it", source=name)
            found += map(_file_origin, files)
        elif matches := files_matching(name):
            found += map(_file_origin, matches)
        else:
            raise NoFile(f"{name}: no such file", source=name)
    return found


def stream_origins(paths: Sequence[str]) -> list[Origin]:
    """Find the files and pipes of a stream.

    Parameters
    ----------
    paths : sequence of str
        As for `file_origins`.

    Returns
    -------
    list of Origin
        Each pipe is a `Pipe`, of which nothing has been read.
    """
    found: list[Origin] = []
    for name in without_bookkeeping([os.path.expanduser(path) for path in paths]):
        if name == "-":
            found.append(Pipe("standard input", name))
        elif os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)):
            found.append(Pipe(name, name))
        else:
            found += file_origins([name])
    return found


def _file_origin(name: str) -> Origin:
    if os.path.isfile(name):
        return Origin(name, os.path.abspath(name))
    with open(name, "rb") as pipe:
        return _copy_of_pipe(name, pipe)


def _copy_of_pipe(name: str, pipe: Any) -> Origin:
    """A table is read more than once, if only to see what it is."""
    with contextlib.ExitStack() as on_error:
        copy = on_error.enter_context(tempfile.NamedTemporaryFile(prefix="talweg-"))
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        on_error.pop_all()
    return Origin(name, copy.name, copy=copy)
