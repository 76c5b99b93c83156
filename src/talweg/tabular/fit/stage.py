"""The rows that one process has read, kept until it is known how to turn them into features."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from talweg.blocks.cluster_rows import WHOLE, Part
from talweg.blocks.disk import DiskRows, block_size
from talweg.blocks.pieces import RowChunk
from talweg.blocks.spill import Handle, SpillStore
from talweg.blocks.threads import in_parallel
from talweg.io.table import Batch, NoRows, Table
from talweg.tabular.features.profiles import Accumulator
from talweg.tabular.features.spec import FeatureSpec
from talweg.tabular.fit.encoder import RowEncoder
from talweg.tabular.fit.scored import Scored, Scorer
from talweg.tabular.fit.table_profile import TableProfile
from talweg.wording import progress

#: A block is drawn from about this many places in the table, so that sorted rows are mixed.
SPANS_PER_BLOCK = 32
#: The fewest rows that are worth encoding by themselves, and that show what a row will cost.
MIN_ROWS = 64
#: The size of the features is estimated from about this many batches, spread over the table.
SAMPLED_BATCHES = 8
#: The shares of the memory limit for batches as they were read. The rest is for the features made from them.
TRAINING_SHARE = 1 / 3
HELD_OUT_SHARE = 1 / 10


class RowSpan(NamedTuple):
    """Consecutive rows of one of the staged batches."""

    batch: int
    start: int
    stop: int


class StagedRows(Part):
    """Reads a table or a piece of one, profiles it, and keeps its batches in memory or on disk.

    Parameters
    ----------
    number : int
        The place of this piece among the table's pieces.
    table : Table
    spec : FeatureSpec
    keep_text : frozenset of str
        The columns that keep their text even where it is numbers.
    memory : float
        The bytes that the batches and their features may take.
    threads : int
    """

    def __init__(
        self, number: int, table: Table, spec: FeatureSpec, keep_text: frozenset[str], memory: float, threads: int
    ) -> None:
        super().__init__(number)
        self.memory = memory
        self.threads = threads
        self.profile = TableProfile(spec, keep_text)
        #: The batches to fit: where they are, the rows in each, and the bytes in all.
        self.store = SpillStore(TRAINING_SHARE * memory)
        self.handles: list[Handle] = []
        self.lengths: list[int] = []
        self.nbytes = 0
        #: The held-out rows, as they were read.
        self.held_out_store = SpillStore(HELD_OUT_SHARE * memory)
        self.held_out_handles: list[Handle] = []
        try:
            with contextlib.suppress(NoRows):  # another piece may have some
                self._read(table, spec)
        except BaseException:
            self.close()
            raise

    def _read(self, table: Table, spec: FeatureSpec) -> None:
        for batch in table.batches([*spec.roles.names, *spec.columns]):
            training, held_out = self.profile.split(batch)
            if held_out:
                self.held_out_handles.append(self.held_out_store.put(held_out, held_out.nbytes))
            if len(training):
                self._keep(self.profile.add(training, self.threads))

    def _keep(self, batch: Batch) -> None:
        nbytes = batch.nbytes
        if nbytes > self.store.room:  # a slice would take all of its table to the file
            columns = [pa.concat_arrays([column]) for column in batch.records.columns]
            batch = replace(batch, records=pa.RecordBatch.from_arrays(columns, schema=batch.records.schema))
        self.handles.append(self.store.put(batch, nbytes))
        self.lengths.append(len(batch))
        self.nbytes += nbytes

    def close(self) -> None:
        self.store.close()
        self.held_out_store.close()
        self.handles.clear()
        for rows in self.rows.values():
            rows.close()

    def gather(self, accumulators: Sequence[Accumulator]) -> None:
        """Add every row that is to be fitted to each accumulator, in one pass."""
        if not accumulators:
            return
        for batch in map(self.store.get, self.handles):
            progress.info("examining the columns: row %s of %s", f"{batch.rows[0]:,}", batch.source)
            weight = self.profile.spec.roles.weights(batch)
            for accumulator in accumulators:
                accumulator.add(batch, weight)

    def score_held_out(self, scorer: Scorer) -> list[Scored]:
        """The held-out rows with their scores, batch by batch."""
        return [scorer.score(self.held_out_store.get(handle)) for handle in self.held_out_handles]

    def encoded_size(self, encoder: RowEncoder) -> float:
        """About how many bytes a solver would need for these rows, from a sample of them."""
        encoded = staged = 0.0
        stride = len(self.handles) // SAMPLED_BATCHES + 1
        for batch in map(self.store.get, self.handles[::stride]):
            sample = batch.where(np.arange(len(batch)) % math.ceil(len(batch) / MIN_ROWS) == 0)
            encoded += encoder.encode(sample).cost(encoder.target.outputs) * len(batch) / len(sample)
            staged += batch.nbytes
        return self.nbytes * encoded / staged if staged else 0.0

    def fits_in_memory(self, encoded_size: float) -> bool:
        """Whether the rows can stay in memory, where they are held twice while they are joined."""
        return not self.store.on_disk and 2 * encoded_size <= self.memory

    def encoded(self, encoder: RowEncoder, spans: list[RowSpan] | None = None) -> Iterator[RowChunk]:
        """These spans as features, or else each batch whole and in order. The batches are used up."""
        batches = self._drain(spans or [RowSpan(i, 0, length) for i, length in enumerate(self.lengths)])
        done = 0
        while some := list(islice(batches, self.threads)):
            yield from in_parallel(encoder.encode, some, self.threads)
            done += sum(map(len, some))
            progress.info("making features: %s of %s rows", f"{done:,}", f"{self.profile.rows:,}")
        self.store.close()

    def _drain(self, spans: list[RowSpan]) -> Iterator[Batch]:
        """The rows of each span. A batch is let go with its last span, which frees its memory."""
        handles = dict(enumerate(self.handles))
        self.handles.clear()
        rows_left = list(self.lengths)
        for i, start, stop in spans:
            rows_left[i] -= stop - start
            yield self.store.get(handles[i] if rows_left[i] else handles.pop(i)).between(start, stop)

    def to_blocks(self, encoder: RowEncoder) -> DiskRows:
        """The rows as blocks, each with an even share of every part of the table."""
        if WHOLE not in self.rows:
            size = self.encoded_size(encoder)
            blocks = math.ceil(size / block_size(self.memory, self.threads))
            chunks = self.encoded(encoder, self._interleaved_spans(blocks))
            on_disk = not self.fits_in_memory(size)
            self.rows[WHOLE] = DiskRows(chunks, encoder.target.outputs, self.memory, on_disk, self.threads)
        return self.rows[WHOLE]

    def _interleaved_spans(self, blocks: int) -> list[RowSpan]:
        """All rows as spans: first those for the first block, which are evenly spaced, then those for the next."""
        rows = self.profile.rows
        longest = max(MIN_ROWS, rows // (SPANS_PER_BLOCK * blocks) if blocks > 1 else rows)
        spans = []
        for i, length in enumerate(self.lengths):
            edges = np.linspace(0, length, math.ceil(length / longest) + 1).astype(int).tolist()
            spans += [RowSpan(i, start, stop) for start, stop in pairwise(edges)]
        return [span for block in range(blocks) for span in spans[block::blocks]]
