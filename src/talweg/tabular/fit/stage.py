"""The rows that one process has read, kept until it is known how to turn them into features."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from talweg.blocks.cluster_rows import WHOLE, Part
from talweg.blocks.disk import DiskRows, block_size
from talweg.blocks.pieces import RowChunk
from talweg.blocks.spill import Handle, SpillStore
from talweg.blocks.threads import in_parallel
from talweg.glm.checks import check_targets
from talweg.io.table import Batch, NoRows, Table
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.profiles import Accumulator
from talweg.tabular.features.spec import FeatureSpec
from talweg.tabular.features.target import Target
from talweg.tabular.fit.scored import Scored, score_batches
from talweg.tabular.fit.table_profile import TableProfile
from talweg.wording import progress

#: A block is drawn from about this many places in the table, so that sorted rows are mixed.
STRANDS = 32
#: The fewest rows that are worth making features of by themselves, and that show what a row will cost.
FEW_ROWS = 64


@dataclass(frozen=True)
class Recipe:
    """How batches become what a solver takes."""

    encoding: Encoding
    target: Target
    #: What each class's weights are multiplied by.
    factors: np.ndarray | None
    offsets: bool

    def piece(self, batch: Batch) -> RowChunk:
        target = self.target
        y, weight = target.observe(batch)
        check_targets(y, weight, target.loss, intercept=False)
        if self.factors is not None:
            weight = weight * self.factors[y.astype(np.intp)]
        offset = target.offsets(batch)[:, None] / target.scale if self.offsets else None
        return RowChunk(self.encoding.encode(batch, Counter()), (y - target.centre) / target.scale, weight, offset)


class Stage(Part):
    def __init__(
        self, number: int, table: Table, request: FeatureSpec, spelled: frozenset[str], memory: float, threads: int
    ) -> None:
        super().__init__(number)
        self.memory, self.threads, self.roles = memory, threads, request.roles
        self.census, self.shelf = TableProfile(request, spelled), SpillStore(memory / 3)
        self.tickets: list[Handle] = []
        self.lengths: list[int] = []
        self.size = 0
        #: The held-out rows, as they were read.
        self.aside, self.held = SpillStore(memory / 10), list[Handle]()
        try:
            with contextlib.suppress(NoRows):
                for batch in table.batches([*request.roles.names, *request.columns]):
                    batch, held = self.census.divide(batch)
                    if held:
                        self.held.append(self.aside.put(held, held.nbytes))
                    if len(batch):
                        self._keep(self.census.take(batch, threads))
        except BaseException:
            self.close()
            raise

    def _keep(self, batch: Batch) -> None:
        if (size := batch.nbytes) > self.shelf.room:  # a slice would take all of its table to the file
            columns = [pa.concat_arrays([column]) for column in batch.records.columns]
            batch = replace(batch, records=pa.RecordBatch.from_arrays(columns, schema=batch.records.schema))
        self.tickets.append(self.shelf.put(batch, size))
        self.lengths.append(len(batch))
        self.size += size

    def close(self) -> None:
        self.shelf.close()
        self.aside.close()
        self.tickets.clear()
        for rows in self.rows.values():
            rows.close()

    def gather(self, tallies: Sequence[Accumulator]) -> None:
        for ticket in self.tickets if tallies else ():
            batch = self.shelf.get(ticket)
            progress.info("examining the columns: row %s of %s", f"{batch.rows[0]:,}", batch.source)
            weight = self.roles.weights(batch)
            for tally in tallies:
                tally.add(batch, weight)

    def score_held(self, *model: Any) -> list[Scored]:
        return list(score_batches(map(self.aside.get, self.held), *model))

    def cost(self, recipe: Recipe) -> float:
        """About how much memory a solver would need for these rows."""
        cost = size = 0.0
        for batch in map(self.shelf.get, self.tickets[:: len(self.tickets) // 8 + 1]):
            some = batch.where(np.arange(len(batch)) % math.ceil(len(batch) / FEW_ROWS) == 0)
            cost += recipe.piece(some).cost(recipe.target.outputs) * len(batch) / len(some)
            size += batch.nbytes
        return size and self.size * cost / size

    def fits(self, cost: float) -> bool:
        """Whether the rows can stay in memory, where they are held twice while they are joined."""
        return not self.shelf.on_disk and 2 * cost <= self.memory

    def pieces(self, recipe: Recipe, spans: list[tuple[int, int, int]] | None = None) -> Iterator[RowChunk]:
        """Some stretches of the batches, or else each whole and in order, as features. The batches are used up."""
        spans = spans or [(i, 0, length) for i, length in enumerate(self.lengths)]
        tickets, left, done = dict(enumerate(self.tickets)), list(self.lengths), 0
        self.tickets.clear()

        def batches() -> Iterator[Batch]:
            for i, start, stop in spans:
                left[i] -= stop - start
                yield self.shelf.get(tickets[i] if left[i] else tickets.pop(i)).between(start, stop)

        waiting = batches()
        while some := list(islice(waiting, self.threads)):
            yield from in_parallel(recipe.piece, some, self.threads)
            done += sum(map(len, some))
            progress.info("making features: %s of %s rows", f"{done:,}", f"{self.census.rows:,}")
        self.shelf.close()

    def shelve(self, recipe: Recipe) -> DiskRows:
        """The rows as blocks, each with an even share of every part of the table."""
        if WHOLE not in self.rows:
            cost = self.cost(recipe)
            blocks = math.ceil(cost / block_size(self.memory, self.threads))
            length = max(FEW_ROWS, self.census.rows // (STRANDS * blocks) if blocks > 1 else self.census.rows)
            spans = [
                (i, start, stop)
                for i, rows in enumerate(self.lengths)
                for start, stop in pairwise(np.linspace(0, rows, math.ceil(rows / length) + 1).astype(int).tolist())
            ]
            pieces = self.pieces(recipe, [span for block in range(blocks) for span in spans[block::blocks]])
            self.rows[WHOLE] = DiskRows(pieces, recipe.target.outputs, self.memory, not self.fits(cost), self.threads)
        return self.rows[WHOLE]
