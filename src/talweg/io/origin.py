"""Where a table's bytes come from: a file, a stretch of one, or a pipe."""

import codecs
import contextlib
import csv
import glob
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from talweg.errors import InputError
from talweg.io.limits import LONGEST_LINE
from talweg.io.options import ReadOptions

COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
#: Bytes of text that are parsed at a time, and the least that are worth a worker of their own.
CHUNK, MIN_PIECE = 4 * 2**20, 2**20

Path = str | os.PathLike[str]


class NoFile(InputError):
    """What was taken for a path names nothing."""


@dataclass(frozen=True)
class Origin:
    #: What messages call it.
    name: str
    path: str
    #: The first byte and the one after the last, for a part of a file.
    span: tuple[int, int] | None = None
    #: The temporary copy of a pipe, which is deleted when this is.
    copy: Any = None

    @property
    def suffix(self) -> str:
        """What the name says of the format, under any compression."""
        path = PurePath(self.path)
        return PurePath(path.stem if self.compression else path).suffix.lower()

    @property
    def compression(self) -> str | None:
        return COMPRESSED.get(PurePath(self.path).suffix.lower())

    @property
    def partition(self) -> dict[str, str]:
        """What folders named as in `year=2024/part-0.parquet` say of its rows."""
        folders = (unquote(part).partition("=") for part in PurePath(self.path).parent.parts)
        return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, sign, value in folders if sign}

    @contextlib.contextmanager
    def opened(self, encoding: str) -> Iterator[Any]:
        """A stream of the decompressed bytes. What goes wrong in reading them, as `encoding`, is explained."""
        try:
            with pa.input_stream(self.path, self.compression) as stream:
                yield stream.get_stream(self.span[0], self.span[1] - self.span[0]) if self.span else stream
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {encoding} text. Name its encoding with --encoding: "
                "spreadsheets often save cp1252 or utf-16. If it is compressed, give a file whose name says so"
            ) from None
        except (OSError, csv.Error) as error:
            raise InputError(f"{self.name} cannot be read: {error}") from None

    def chunks(self, options: ReadOptions, size: int = CHUNK) -> Iterator[bytes]:
        """Whole lines in UTF-8, below any that are skipped. Each chunk ends in a line feed."""
        with self.opened(options.encoding) as stream:
            lines = io.BufferedReader(pa.transcoding_input_stream(stream, options.encoding, "utf-8"))
            for _ in islice(lines, options.skip):
                pass
            while chunk := lines.read(size):
                if b"\0" in chunk[:4]:  # as in UTF-16
                    raise UnicodeError
                rest = lines.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise InputError(f"{self.name} has a line of over {LONGEST_LINE:,} bytes, the limit")
                chunk = (chunk + rest).removeprefix(codecs.BOM_UTF8)
                yield chunk if chunk.endswith(b"\n") else chunk + b"\n"

    def check_shared(self) -> None:
        if self.copy is not None:
            raise InputError(f"a cluster's workers cannot read {self.name}: save it as a file that they all can see")

    def pieces(self, count: int, options: ReadOptions) -> list["Origin"]:
        """About `count` stretches of whole lines, if the file can be entered in the middle."""
        self.check_shared()
        size = os.path.getsize(self.path)
        count = min(count, size // MIN_PIECE)
        if count < 2 or self.compression or options.skip or options.encoding != "utf-8":
            return [self]
        with open(self.path, "rb") as file:
            cuts = {file.seek(size * i // count) + len(file.readline()) for i in range(1, count)}
        return [replace(self, span=span) for span in pairwise(sorted({0, *cuts, size}))]


def origins(paths: Sequence[Path]) -> list[Origin]:
    """A name that is no file may be a pattern, and `-` is standard input."""
    found = []
    for name in map(os.path.expanduser, paths):
        if name == "-":
            found.append(_copied("standard input", sys.stdin.buffer))
        elif os.path.exists(name):
            found.append(_origin(name))
        elif matches := sorted(glob.glob(name, recursive=True)):
            found += map(_origin, matches)
        else:
            raise NoFile(f"{name}: no such file")
    return found


def _origin(name: str) -> Origin:
    if os.path.isdir(name):
        parts = os.path.join("**", "*.parquet")
        pattern = os.path.join(name, parts if any(glob.iglob(parts, root_dir=name, recursive=True)) else "*")
        raise InputError(f"{name} is a folder, not a file. For the files in it, give '{pattern}'")
    if os.path.isfile(name):
        return Origin(name, os.path.abspath(name))
    with open(name, "rb") as pipe:
        return _copied(name, pipe)


def _copied(name: str, pipe: Any) -> Origin:
    """A table is read more than once, if only to see what it is."""
    with contextlib.ExitStack() as on_error:
        copy = on_error.enter_context(tempfile.NamedTemporaryFile(prefix="talweg-"))
        shutil.copyfileobj(pipe, copy, CHUNK)
        copy.flush()
        on_error.pop_all()
    return Origin(name, copy.name, copy=copy)
