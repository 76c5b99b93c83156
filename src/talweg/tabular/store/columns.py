"""The column store: the rows that one process has read, in memory or in a temporary file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from talweg.blocks.spill import Handle, SpillStore
from talweg.io.table import Batch
from talweg.kernels.codes import code_counts
from talweg.tabular.store.dictionary import Dictionary

#: Once a batch with so many uncoded bytes is kept, Arrow's allocator is told to give back the text that they came from.
RELEASE_BYTES = 8 * 2**20


class StoredBatch(NamedTuple):
    """Some rows. The dictionaries are kept apart, and only once."""

    #: The columns that have no codes.
    plain: Batch
    codes: dict[str, np.ndarray]


class ColumnStore:
    """Batches of rows, in which each column is codes, numbers, or else as it was read.

    Parameters
    ----------
    dictionaries : mapping
        For each coded column, what its codes stand for. They may still grow.
    room : float
        The bytes that may stay in memory.
    """

    def __init__(self, dictionaries: Mapping[str, Dictionary], room: float) -> None:
        self.dictionaries = dictionaries
        self.spill = SpillStore(room)
        self.handles: list[Handle] = []
        self.lengths: list[int] = []

    def append(self, batch: Batch, codes: dict[str, np.ndarray]) -> None:
        """Keep some rows, with these codes in place of their columns."""
        plain = replace(batch, records=batch.records.drop_columns(list(codes)))
        nbytes = plain.nbytes + sum(each.nbytes for each in codes.values())
        self.handles.append(self.spill.put(StoredBatch(plain, codes), nbytes))
        self.lengths.append(len(batch))
        if plain.nbytes > RELEASE_BYTES:
            pa.default_memory_pool().release_unused()

    def get(self, handle: Handle) -> tuple[Batch, dict[str, np.ndarray]]:
        """A batch with all of its columns, and the codes of those that have them."""
        plain, codes = self.spill.get(handle)
        columns = [*plain.records.columns, *(self.dictionaries[name].cells(each) for name, each in codes.items())]
        return replace(plain, records=pa.RecordBatch.from_arrays(columns, [*plain.records.schema.names, *codes])), codes

    @property
    def coded(self) -> dict[str, Dictionary]:
        """The dictionaries of the columns that are coded in every row."""
        return {name: each for name, each in self.dictionaries.items() if each.complete}

    def tallies(
        self, names: Sequence[str], weights: Callable[[Batch], np.ndarray] | None
    ) -> Iterator[tuple[str, Batch, np.ndarray]]:
        """For each of these coded columns, its distinct values in batches, each with its count and its total weight."""
        counts = {name: np.zeros(len(self.dictionaries[name].values), np.intp) for name in names}
        totals = {name: np.zeros(len(each)) for name, each in counts.items()}
        for batch, codes in map(self.get, self.handles if names else ()):
            weight = weights(batch) if weights else None
            for name, count in counts.items():
                found = code_counts(codes[name], len(count))
                count += found
                totals[name] += found if weight is None else np.bincount(codes[name], weight, len(count))
        for name, count in counts.items():
            start = 0
            for values in self.dictionaries[name].batches():
                span = slice(start, start := start + len(values))
                yield name, replace(values, repeats=count[span]), totals[name][span]

    def close(self) -> None:
        """Let go of the rows."""
        self.spill.close()
        self.handles.clear()
