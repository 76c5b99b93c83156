"""The bytes of a file or a pipe, as runs of whole lines, each as soon as it has come."""

import codecs
import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from talweg.errors import InputError
from talweg.io.limits import LONGEST_LINE, LONGEST_ROW
from talweg.io.origin import Origin, origins

CHUNK = 2**22


@dataclass(frozen=True)
class Pipe(Origin):
    """It is read once, as it comes, and never copied."""


@dataclass(frozen=True)
class Held(Origin):
    """Some lines in memory, for the readers of whole files. `path` is an Arrow buffer."""

    ending: str = ""

    @classmethod
    def of(cls, origin: Origin, text: bytes) -> "Held":
        sink = pa.BufferOutputStream()  # Arrow's threads would need the GIL to let go of Python's own bytes
        sink.write(text)
        return cls(origin.name, sink.getvalue(), ending=origin.suffix)

    @property
    def suffix(self) -> str:
        return self.ending

    @property
    def compression(self) -> None:
        return None


def sources(paths: Sequence[str]) -> list[Origin]:
    found: list[Origin] = []
    for name in map(os.path.expanduser, paths):
        if name == "-":
            found.append(Pipe("standard input", name))
        elif os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)):
            found.append(Pipe(name, name))
        else:
            found += origins([name])
    return found


def chunks(origin: Origin, encoding: str, stopped: Callable[[], bool]) -> Iterator[bytes]:
    """In UTF-8. A last line without its end counts, unless the writer was cut off with the reader."""
    decoder = None if codecs.lookup(encoding).name == "utf-8" else codecs.getincrementaldecoder(encoding)()
    rest, first = b"", True
    with _reader(origin, encoding) as read:
        while not stopped():
            more = read(CHUNK)
            try:
                text = decoder.decode(more, not more).encode() if decoder else more
            except UnicodeError:
                raise InputError(f"{origin.name} is not {encoding} text. Check --encoding") from None
            if not more:
                whole, rest = rest + text + b"\n" if rest + text and not stopped() else b"", b""
            elif cut := text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1:
                whole, rest = b"".join([rest, memoryview(text)[:cut]]), text[cut:]
            else:
                whole, rest = b"", rest + text
            if len(rest) > LONGEST_LINE:
                raise InputError(f"{origin.name} has a line of over {LONGEST_LINE:,} bytes, the limit")
            if whole:
                yield whole.removeprefix(codecs.BOM_UTF8) if first else whole
                first = False
            if not more:
                return


def outside_quotes(texts: Iterator[bytes], sep: str, quote: str) -> Iterator[bytes]:
    """The same lines, with no cut inside a quoted cell. A quote that never closes is left for the parser to refuse."""
    mark, (s, q) = quote.encode(), (re.escape(each.encode()) for each in (sep, quote))
    cell = rb"(?:%b(?:[^%b]++|%b%b)*+%b|(?!%b))[^%b\r\n]*+" % (q, q, q, q, q, q, s)
    rows, rest = re.compile(rb"(?:%b(?:%b%b)*+[\r\n]++)*+" % (cell, s, cell)), b""
    for text in texts:
        text, rest = rest + text, b""
        if mark and mark in text and len(text) < LONGEST_ROW and (whole := rows.match(text)):
            text, rest = text[: whole.end()], text[whole.end() :]
        if text:
            yield text
    if rest:
        yield rest


@contextlib.contextmanager
def _reader(origin: Origin, encoding: str) -> Iterator[Callable[[int], bytes]]:
    if not isinstance(origin, Pipe):
        with origin.opened(encoding) as stream:
            yield stream.read
        return
    # Without a buffer, a read returns what has come, and a thread that waits in one holds no lock at exit.
    with open(sys.stdin.fileno() if origin.path == "-" else origin.path, "rb", 0, closefd=origin.path != "-") as pipe:
        yield pipe.read
