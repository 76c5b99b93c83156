"""LIBSVM and Vowpal Wabbit files, as tables whose few columns hold all but the features."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from talweg.blocks.threads import in_parallel, thread_count
from talweg.errors import InputError, Message, Option
from talweg.io.arrays import from_numpy
from talweg.io.chunks import file_chunks
from talweg.io.errors import BadLine
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin
from talweg.io.sparse import libsvm, vowpal
from talweg.io.sparse.parsed import ParsedChunk
from talweg.io.sparse.scanning import Malformed
from talweg.io.table import Batch, Table


class SparseFormat(NamedTuple):
    """A text format of sparse rows: what people call it, its parser, and its columns."""

    title: str
    parse: Callable[[bytes], ParsedChunk]
    columns: tuple[str, ...]


SPARSE_FORMATS = {
    "libsvm": SparseFormat("LIBSVM", libsvm.parse, ("label",)),
    "vw": SparseFormat("Vowpal Wabbit", vowpal.parse, ("label", "weight", "base", "tag")),
}
#: Chunks that are parsed side by side. More would outrun whatever takes the rows, and only fill memory.
MAX_THREADS = 4

LABEL = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
LIBSVM_LINE = re.compile(LABEL + r"\s+(?:qid:\d+\s+)?\d+:")
VOWPAL_LINE = re.compile(LABEL + r"\s[^|]*\|")


def detect_sparse_format(head: list[str], must_be_sparse: bool) -> str | None:
    """Tell a sparse format by its first lines.

    Parameters
    ----------
    head : list of str
        The first lines that are neither blank nor comments.
    must_be_sparse : bool
        Whether the file cannot be a table, since no target was named. A hint is then enough.

    Returns
    -------
    {"libsvm", "vw", None}
    """
    if not head:
        return None
    has_bar = "|" in head[0].partition(" #")[0]
    if has_bar and (must_be_sparse or VOWPAL_LINE.match(head[0])):
        return "vw"
    return "libsvm" if any(map(LIBSVM_LINE.match, head if must_be_sparse else head[:1])) else None


class SparseTable(Table):
    """A table in sparse text, whose batches have their features as `entries`.

    Parameters
    ----------
    origin : Origin
        The file.
    options : ReadOptions
        What the user has said of it. The options of delimited text are refused.
    kind : {"libsvm", "vw"}
        The format.
    """

    def __init__(self, origin: Origin, options: ReadOptions, kind: str) -> None:
        self.origin = origin
        self.sparse = kind
        self._format = SPARSE_FORMATS[kind]
        for name in ("header", "names", "sep", "quote", "decimal"):
            if getattr(options, name) not in (getattr(ReadOptions, name), "." if name == "decimal" else None):
                raise InputError(
                    Option(name),
                    f" does not apply to {origin.name}, which is read as {self._format.title} text",
                    source=origin.name,
                )
        super().__init__(origin.name, self._format.title, self._format.columns, options)

    def advice(self, absent: str) -> Message:
        cause = f"It was read as {self.layout} text, which carries its own target"
        return cause, "; if it is a table, give ", Option("format"), ". "

    def pieces(self, count: int) -> list[Table]:
        return [self.altered(origin=origin) for origin in self.origin.pieces(count, self.options)]

    def read_batches(self, positions: list[int]) -> Iterator[Batch]:
        names = [self.names[i] for i in positions]
        lines_above = self.options.skip
        chunks = file_chunks(self.origin, self.options)
        threads = min(thread_count(-1), MAX_THREADS)
        while texts := list(islice(chunks, threads)):
            for parsed in in_parallel(self._parsed_or_error, texts, threads):
                if isinstance(parsed, BadLine):
                    raise parsed.shifted(lines_above)
                yield self.batch_of(parsed, names, lines_above)
                lines_above += parsed.line_count

    def parse(self, text: bytes) -> ParsedChunk:
        """Parse whole lines that end in a line feed. A `BadLine` counts from the first of them."""
        try:
            return self._format.parse(text)
        except Malformed as error:
            raise BadLine.at(self.source, error.line + 1, f"{error.problem} ({self.layout})") from None

    def batch_of(self, parsed: ParsedChunk, names: Sequence[str], lines_above: int) -> Batch:
        """The rows of a chunk, with these columns."""
        columns = [
            parsed.tags() if name == "tag" and parsed.tags else from_numpy(parsed.numbers[name]) for name in names
        ]
        records = pa.RecordBatch.from_arrays(columns, names=list(names))
        return Batch(records, self.source, parsed.lines + (lines_above + 1), self.options, parsed.entries)

    def _parsed_or_error(self, text: bytes) -> ParsedChunk | BadLine:
        try:
            return self.parse(text)
        except BadLine as error:  # its line is known only once the chunks before it are counted
            return error
