"""The rows that one process has read, kept until it is known how to turn them into features."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from talweg.blocks.cluster_rows import WHOLE, Part
from talweg.blocks.disk import DiskRows, block_size
from talweg.blocks.pieces import RowChunk
from talweg.blocks.spill import Handle, SpillStore
from talweg.blocks.threads import in_parallel
from talweg.io.table import Batch, NoRows, Table
from talweg.tabular.features.coding import Coder
from talweg.tabular.features.holdout import GROUP_DRAWS, group_draws
from talweg.tabular.features.profiles import Accumulator, OfOneColumn
from talweg.tabular.features.spec import FeatureSpec
from talweg.tabular.fit.encoder import RowEncoder
from talweg.tabular.fit.scored import Scored, Scorer
from talweg.tabular.fit.table_profile import TableProfile
from talweg.tabular.store.columns import ColumnStore
from talweg.tabular.store.joining import Joiner
from talweg.wording import progress

#: A block is drawn from about this many places in the table, so that sorted rows are mixed.
SPANS_PER_BLOCK = 32
#: Rows that stay in order need only so many, which keeps a block within a quarter of its size.
ORDERED_SPANS_PER_BLOCK = 4
#: Its multiples fall as evenly round a circle as any can.
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
#: The fewest rows that are worth encoding by themselves, and that show what a row will cost.
MIN_ROWS = 64
#: Cells that are encoded together. Each takes some 50 bytes on the way, unless it is coded.
ENCODED_CELLS = 2**20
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
    blank : TableProfile
        A profile of no rows, which says how they are to be read. It is copied.
    memory : float
        The bytes that the batches and their features may take.
    threads : int
    """

    def __init__(self, number: int, table: Table, blank: TableProfile, memory: float, threads: int) -> None:
        super().__init__(number)
        self.memory = memory
        self.threads = threads
        spec = blank.spec
        self.profile = TableProfile(spec, blank.keep_text, blank.speller.fresh())
        self.joiner = Joiner(spec.declared, spec.words, memory, threads)
        #: The rows to fit.
        self.store = ColumnStore(self.joiner.dictionaries, TRAINING_SHARE * memory)
        self._coder: Coder | None = None
        #: The held-out rows, as they were read.
        self.held_out_store = SpillStore(HELD_OUT_SHARE * memory)
        self.held_out_handles: list[Handle] = []
        #: Any draws of the rows' groups, in the order in which the rows were encoded.
        self.draws: list[np.ndarray] = []
        try:
            with contextlib.suppress(NoRows):  # another piece may have some
                self._read(table, spec)
        except BaseException:
            self.close()
            raise

    def _read(self, table: Table, spec: FeatureSpec) -> None:
        batches = self.profile.speller.batches(table, spec.read)
        for run in self.joiner.runs(self._training_batches(batches)):
            batch, codes = self.joiner.join(run)
            run.clear()
            self.store.append(self.profile.add(batch, self.threads), codes)
        self.profile.comments = table.comments

    def _training_batches(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            training, held_out = self.profile.split(batch)
            if held_out:
                self.held_out_handles.append(self.held_out_store.put(held_out, held_out.nbytes))
            if len(training):
                yield training

    def close(self) -> None:
        self.store.close()
        self.held_out_store.close()
        for rows in self.rows.values():
            rows.close()

    def gather(self, accumulators: Sequence[Accumulator]) -> None:
        """Add every row that is to be fitted to each accumulator, in one pass."""
        roles, coded = self.profile.spec.roles, self.store.coded
        by_value: dict[str, list[Accumulator]] = defaultdict(list)
        by_row: list[Accumulator] = []
        for each in accumulators:
            (by_value[each.name] if isinstance(each, OfOneColumn) and each.name in coded else by_row).append(each)
        for name, values, weight in self.store.tallies(list(by_value), roles.weights if roles.weight else None):
            for accumulator in by_value[name]:
                accumulator.add(values, weight)
        for batch, _ in map(self.store.get, self.store.handles if by_row else ()):
            progress.info("examining the columns: row %s of %s", f"{batch.rows[0]:,}", batch.source)
            weight = roles.weights(batch)
            for accumulator in by_row:
                accumulator.add(batch, weight)

    def score_held_out(self, scorer: Scorer) -> list[Scored]:
        """The held-out rows with their scores, batch by batch."""
        return scorer.score(map(self.held_out_store.get, self.held_out_handles))

    def coder(self, encoder: RowEncoder) -> Coder | None:
        """What turns the stored codes into features, if they are worth keeping."""
        if self._coder is None and not encoder.additive:
            self._coder = Coder.if_worthwhile(encoder.encoding, self.store.coded, self.profile.rows)
        return self._coder

    def encoded_size(self, encoder: RowEncoder) -> float:
        """About how many bytes a solver would need for these rows, from a sample of them."""
        encoded = rows = 0.0
        stride = len(self.store.handles) // SAMPLED_BATCHES + 1
        for batch, codes in map(self.store.get, self.store.handles[::stride]):
            keep = np.arange(len(batch)) % math.ceil(len(batch) / MIN_ROWS) == 0
            sample = self._encode(encoder, batch.where(keep), {name: each[keep] for name, each in codes.items()})
            encoded += sample.cost(encoder.target.outputs) * len(batch) / len(sample.y)
            rows += len(batch)
        return self.profile.rows * encoded / rows if rows else 0.0

    def fits_in_memory(self, encoded_size: float) -> bool:
        """Whether the rows can stay in memory, where they are held twice while they are joined."""
        return not self.store.spill.on_disk and 2 * encoded_size <= self.memory

    def encoded(self, encoder: RowEncoder, spans: list[RowSpan] | None = None) -> Iterator[RowChunk]:
        """These spans as features, or else all the rows in order. The store is used up."""
        self.coder(encoder)  # before the threads share it
        parts = self._drain(spans or self._spans(self._most_rows(encoder)))
        done = 0
        while some := list(islice(parts, self.threads)):
            yield from in_parallel(lambda part: self._encode(encoder, *part), some, self.threads)
            self.draws += [group_draws(batch) for batch, _ in some if GROUP_DRAWS in batch]
            done += sum(len(batch) for batch, _ in some)
            progress.info("making features: %s of %s rows", f"{done:,}", f"{self.profile.rows:,}")
        self.store.close()

    def _encode(self, encoder: RowEncoder, batch: Batch, codes: dict[str, np.ndarray]) -> RowChunk:
        coder = self.coder(encoder)
        return encoder.encode(batch, coder.encode(batch, codes) if coder else None)

    def _most_rows(self, encoder: RowEncoder) -> int:
        """The rows to encode at a time."""
        return max(MIN_ROWS, ENCODED_CELLS // len(encoder.encoding.terms))

    def _drain(self, spans: list[RowSpan]) -> Iterator[tuple[Batch, dict[str, np.ndarray]]]:
        """The rows of each span, and their codes. A batch is let go with its last span, which frees its memory."""
        handles = dict(enumerate(self.store.handles))
        self.store.handles.clear()
        rows_left = list(self.store.lengths)
        for i, start, stop in spans:
            rows_left[i] -= stop - start
            batch, codes = self.store.get(handles[i] if rows_left[i] else handles.pop(i))
            yield batch.between(start, stop), {name: each[start:stop] for name, each in codes.items()}

    def to_blocks(self, encoder: RowEncoder, swept: bool = False) -> DiskRows:
        """The rows as blocks. If they may be `swept`, each has an even share of every part of the table."""
        if WHOLE not in self.rows:
            size = self.encoded_size(encoder)
            blocks = math.ceil(size / block_size(self.memory, self.threads))
            chunks = self.encoded(encoder, self._block_spans(blocks, self._most_rows(encoder), swept))
            on_disk = not self.fits_in_memory(size)
            self.rows[WHOLE] = DiskRows(chunks, encoder.target.outputs, self.memory, on_disk, self.threads)
        return self.rows[WHOLE]

    def _block_spans(self, blocks: int, most_rows: int, mixed: bool) -> list[RowSpan]:
        """All rows as spans: if `mixed`, any run of them is evenly spread, wherever a block happens to end."""
        rows, per_block = self.profile.rows, SPANS_PER_BLOCK if mixed else ORDERED_SPANS_PER_BLOCK
        longest = max(MIN_ROWS, rows // (per_block * blocks) if blocks > 1 else rows)
        spans = self._spans(min(longest, most_rows))
        return [spans[i] for i in np.argsort(np.arange(len(spans)) * GOLDEN_RATIO % 1)] if mixed else spans

    def _spans(self, longest: int) -> list[RowSpan]:
        spans = []
        for i, length in enumerate(self.store.lengths):
            edges = np.linspace(0, length, math.ceil(length / longest) + 1).astype(int).tolist()
            spans += [RowSpan(i, start, stop) for start, stop in pairwise(edges)]
        return spans
