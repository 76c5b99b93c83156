"""LIBSVM and Vowpal Wabbit files, as tables whose few columns hold all but the features."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from talweg.blocks.threads import in_parallel, thread_count
from talweg.errors import InputError
from talweg.io.arrays import from_numpy, from_strings
from talweg.io.options import ReadOptions
from talweg.io.origin import Origin
from talweg.io.sparse import libsvm, vowpal
from talweg.io.sparse.parsed import Parsed
from talweg.io.sparse.scanning import Malformed
from talweg.io.table import Batch, Table

#: For each format: what people call it, its parser, and its columns.
SPARSE = {
    "libsvm": ("LIBSVM", libsvm.parse, ("label",)),
    "vw": ("Vowpal Wabbit", vowpal.parse, ("label", "weight", "base", "tag")),
}
#: Chunks that are parsed side by side. More would outrun whatever takes the rows, and only fill memory.
MAX_THREADS = 4

LABEL = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
LIBSVM_LINE = re.compile(LABEL + r"\s+(?:qid:\d+\s+)?\d+:")
VOWPAL_LINE = re.compile(LABEL + r"\s[^|]*\|")


def recognised(head: list[str], only_choice: bool) -> str | None:
    """The format of these first lines. A hint is enough where the file cannot be a table, having no named target."""
    if head and (only_choice or VOWPAL_LINE.match(head[0])) and "|" in head[0].partition(" #")[0]:
        return "vw"
    return "libsvm" if any(map(LIBSVM_LINE.match, head if only_choice else head[:1])) else None


class SparseTable(Table):
    def __init__(self, origin: Origin, options: ReadOptions, kind: str) -> None:
        self.origin, self.sparse = origin, kind
        layout, self._parse, names = SPARSE[kind]
        for option in ("header", "names", "sep", "quote", "decimal"):
            if getattr(options, option) != getattr(ReadOptions, option):
                raise InputError(f"--{option} does not apply to {origin.name}, which is read as {layout} text")
        super().__init__(origin.name, layout, names, options)

    def advice(self, absent: str) -> str:
        return f"It was read as {self.layout} text, which carries its own target; if it is a table, give --format. "

    def pieces(self, count: int) -> list[Table]:
        assert self.sparse
        return [SparseTable(each, self.options, self.sparse) for each in self.origin.pieces(count, self.options)]

    def numbered(self, positions: list[int]) -> Iterator[Batch]:
        names, first = [self.names[i] for i in positions], self.options.skip + 1
        chunks, threads = self.origin.chunks(self.options), min(thread_count(-1), MAX_THREADS)
        while texts := list(islice(chunks, threads)):
            for parsed in in_parallel(self._parsed, texts, threads):
                if isinstance(parsed, Malformed):
                    raise InputError(f"{self.source}, line {first + parsed.line:,}: {parsed.complaint} ({self.layout})")
                records = pa.RecordBatch.from_arrays([_column(parsed, name) for name in names], names=names)
                yield Batch(records, self.source, parsed.lines + first, self.options, parsed.entries)
                first += parsed.length

    def _parsed(self, text: bytes) -> Parsed | Malformed:
        try:
            return self._parse(text)
        except Malformed as fault:  # its line is known only once the chunks before it are counted
            return fault


def _column(parsed: Parsed, name: str) -> pa.Array:
    return from_strings(parsed.tags()) if name == "tag" and parsed.tags else from_numpy(parsed.numbers[name])
