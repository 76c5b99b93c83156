"""A reader's batches, joined into larger ones whose columns share a dictionary."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from talweg.blocks.limits import reuse_freed_pages
from talweg.blocks.threads import shared_out
from talweg.io.arrays import TEXT, is_coded, pooled
from talweg.io.table import Batch
from talweg.tabular.store.dictionary import Dictionary

#: Rows of a joined batch: so many that work on each distinct value is lost in the work on the cells, and so few that
#: a column of them stays in the cache.
JOINED_ROWS = 2**18
#: However wide its rows are, a batch takes about this much at most.
JOINED_BYTES = 32 * 2**20
#: Free text takes about this many times its size while its words are hashed.
WORDS_EXPANSION = 8


class Joiner:
    """Joins batches and codes their columns.

    Parameters
    ----------
    categories : collection of str
        Columns that are categories even if they look like numbers.
    words : collection of str
        Columns of free text, which are left as they are.
    memory : float
        The bytes that the whole job may take.
    threads : int
    """

    def __init__(self, categories: Collection[str], words: Collection[str], memory: float, threads: int) -> None:
        self.categories = categories
        self.words = words
        self.threads = threads
        # A batch is held in its parts, joined, and as features. The dictionaries are held twice as they grow.
        self.batch_bytes = min(JOINED_BYTES, memory / 16)
        self.dictionary_bytes = memory / 8
        self.dictionaries: dict[str, Dictionary] = {}

    def runs(self, batches: Iterable[Batch], most_rows: int = JOINED_ROWS) -> Iterator[list[Batch]]:
        """Consecutive batches that can be joined. Sparse text stays as it is."""
        run: list[Batch] = []
        size = rows = 0
        reuse_freed_pages()
        for batch in batches:
            if run and not _are_alike(run[0], batch):
                yield run
                run, size, rows = [], 0, 0
            run.append(batch)
            size += batch.nbytes + WORDS_EXPANSION * sum(batch.records[name].nbytes for name in self.words)
            rows += len(batch)
            if size >= self.batch_bytes or rows >= min(most_rows, JOINED_ROWS) or batch.entries:
                yield run
                run, size, rows = [], 0, 0
        if run:
            yield run

    def join(self, run: Sequence[Batch]) -> tuple[Batch, dict[str, np.ndarray]]:
        """The rows as one batch, and the codes of those of its columns that have them."""
        first, names = run[0], run[0].records.schema.names
        if first.entries:
            return first, {}
        rows = pooled(sum(map(len, run)), np.int64)
        whole = replace(first, rows=np.concatenate([batch.rows for batch in run], out=rows))

        def column(place: int) -> tuple[pa.Array, np.ndarray | None]:
            name, arrays = names[place], [batch.records.column(place) for batch in run]
            if name not in self.words:
                if name not in self.dictionaries:
                    max_bytes = self.dictionary_bytes / len(names)
                    self.dictionaries[name] = Dictionary(first[name], name in self.categories, max_bytes)
                codes = self.dictionaries[name].encode(arrays, whole)
                if codes is not None:
                    return self.dictionaries[name].cells(codes), codes
            return _concatenated(arrays), None

        arrays, codes = zip(*shared_out(column, range(len(names)), self.threads), strict=True)
        whole = replace(whole, records=pa.RecordBatch.from_arrays(list(arrays), names))
        return whole, {name: each for name, each in zip(names, codes, strict=True) if each is not None}


def _are_alike(first: Batch, second: Batch) -> bool:
    is_read_alike = first.options == second.options and first.spellings == second.spellings
    return first.source == second.source and is_read_alike and _kinds(first) == _kinds(second)


def _kinds(batch: Batch) -> list[tuple[str, pa.DataType]]:
    return [(each.name, each.type.value_type if is_coded(each.type) else each.type) for each in batch.records.schema]


def _concatenated(arrays: Sequence[pa.Array]) -> pa.Array:
    """Always a copy, since a slice would take all of its table to a temporary file."""
    plain = [each.dictionary.take(each.indices) if is_coded(each.type) else each for each in arrays]
    if pa.types.is_dictionary(plain[0].type):  # together they may have more categories than their indices can number
        plain = [pa.DictionaryArray.from_arrays(each.indices.cast(pa.int64()), each.dictionary) for each in plain]
    return pa.concat_arrays([each.cast(TEXT) if each.type == pa.string() else each for each in plain])
