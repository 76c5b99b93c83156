"""Cutting the bytes of a file or a pipe into chunks of whole lines, in UTF-8."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator

from talweg.errors import InputError
from talweg.io.errors import wrong_encoding
from talweg.io.limits import MAX_LINE_BYTES, MAX_ROW_BYTES
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin

#: Enough text that Python's work on a chunk is lost in the parser's, and little enough that several fit in memory.
CHUNK_BYTES = 4 * 2**20
#: Stands for a line that was too long to keep. No format can read it.
LONG_LINE = b"\xff\xff long line\n"
#: The name of a handler of decoding errors, whose mark is encoded as a byte that UTF-8 never has.
UNDECODED = "talweg.undecoded"
codecs.register_error(UNDECODED, lambda error: ("\udcff", error.end))


class UnendedLine(bytes):
    """A last line whose line feed was not in the source."""


def line_chunks(
    origin: Origin, encoding: str, size: int, stopped: Callable[[], bool] = lambda: False, lenient: bool = False
) -> Iterator[bytes]:
    """Read a source, and give its lines as soon as they have come.

    Parameters
    ----------
    origin : Origin
        The file or pipe.
    encoding : str
        Its encoding.
    size : int
        The most bytes to read at a time.
    stopped : callable, optional
        Asked before each read whether to end early. A last line without its end is then dropped, since its writer
        may have been cut off as well.
    lenient : bool, optional
        Whether to leave bad text for the parser to refuse, line by line. Bytes that cannot be decoded then become
        bytes that are not UTF-8, and a line over the limit becomes `LONG_LINE`.

    Yields
    ------
    bytes
        One or more lines in UTF-8, each with its line end, and without a leading byte-order mark.
    """
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    decoder = None if is_utf8 else codecs.getincrementaldecoder(encoding)(UNDECODED if lenient else "strict")
    unfinished = b""
    prefix = codecs.BOM_UTF8
    in_long_line = False
    with origin.opened(encoding) as stream:
        while not stopped():
            text = stream.read(size)
            at_end = not text
            if decoder:
                try:
                    text = decoder.decode(text, at_end).encode(errors="surrogateescape" if lenient else "strict")
                except UnicodeError:
                    raise wrong_encoding(origin.name, encoding) from None
            if in_long_line:
                _, line_feed, text = text.partition(b"\n")
                in_long_line = not line_feed
            if at_end:
                if (unfinished or text) and not stopped():
                    yield UnendedLine((unfinished + text).removeprefix(prefix) + b"\n")
                return
            cut = _end_of_last_line(text)
            if cut:
                yield b"".join([unfinished, memoryview(text)[:cut]]).removeprefix(prefix)
                unfinished = prefix = b""
            unfinished += text[cut:]
            if len(unfinished) > MAX_LINE_BYTES and lenient:
                yield LONG_LINE
                unfinished, in_long_line = b"", True
            elif len(unfinished) > MAX_LINE_BYTES:
                raise InputError(
                    f"{origin.name} has a line of over {MAX_LINE_BYTES:,} bytes, the limit", source=origin.name
                )


def file_chunks(origin: Origin, options: ReadOptions, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Read a whole file in chunks that are ready for a parser of lines.

    Parameters
    ----------
    origin : Origin
        The file.
    options : ReadOptions
        They give its encoding, and the lines to skip.
    size : int, optional
        The bytes to aim at. Every chunk but the last has at least half as many.

    Yields
    ------
    bytes
        Whole lines in UTF-8. Each chunk ends in a line feed.
    """
    chunks = _below(line_chunks(origin, options.encoding, size), options.skip)
    for chunk in _joined(chunks, size // 2):
        if b"\0" in chunk[:4]:  # UTF-16 and UTF-32 pass for UTF-8, but have a zero byte in their first character
            raise wrong_encoding(origin.name, options.encoding)
        yield with_final_line_feed(chunk.removeprefix(codecs.BOM_UTF8))


def with_final_line_feed(chunk: bytes) -> bytes:
    """The chunk as the compiled parsers need it, even where its lines end in a carriage return alone."""
    return chunk if chunk.endswith(b"\n") else chunk + b"\n"


def row_chunks(chunks: Iterable[bytes], sep: str, quote: str) -> Iterator[bytes]:
    """Move the cuts between chunks of delimited text out of quoted cells.

    Parameters
    ----------
    chunks : iterable of bytes
        Whole lines.
    sep, quote : str
        The separator, and the quotation mark or the empty text.

    Yields
    ------
    bytes
        Whole rows. A quote that never closes is left for the parser to refuse.
    """
    mark = quote.encode()
    escaped = {b"sep": re.escape(sep.encode()), b"quote": re.escape(mark)}
    cell = rb"(?:%b|(?!%b))[^%b\r\n]*+" % (quoted_text(quote), escaped[b"quote"], escaped[b"sep"])
    whole_rows = re.compile(rb"(?:%b(?:%b%b)*+[\r\n]++)*+" % (cell, escaped[b"sep"], cell))
    unfinished = b""
    for chunk in chunks:
        text = unfinished + chunk
        cut = len(text)
        if mark and mark in text:
            rows = whole_rows.match(text)
            assert rows  # the pattern also matches no row at all
            cut = rows.end() if len(text) - rows.end() < MAX_ROW_BYTES else cut
        unfinished = text[cut:]
        if cut:
            yield text[:cut]
    if unfinished:
        yield unfinished


def quoted_text(quote: str) -> bytes:
    """The pattern of text between quotation marks, in which a doubled mark stands for one."""
    return rb"%(mark)b(?:[^%(mark)b]++|%(mark)b%(mark)b)*+%(mark)b" % {b"mark": re.escape(quote.encode())}


def _end_of_last_line(text: bytes) -> int:
    """Zero if no line ends. A carriage return that is the last byte may yet be followed by its line feed."""
    return text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1


def _below(chunks: Iterable[bytes], skip: int) -> Iterator[bytes]:
    for chunk in chunks:
        if skip:
            yield b"".join(io.BytesIO(chunk).readlines()[skip:])
            skip = max(skip - chunk.count(b"\n"), 0)
        else:
            yield chunk


def _joined(chunks: Iterable[bytes], min_bytes: int) -> Iterator[bytes]:
    pending = b""
    for chunk in chunks:
        pending += chunk
        if len(pending) >= min_bytes:
            yield pending
            pending = b""
    if pending:
        yield pending
