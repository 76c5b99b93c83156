"""Where a table's rows are while it is fitted: with this process, or with a cluster's workers."""

import math
import re
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Protocol

import numpy as np

from talweg.blocks.cluster import Cluster
from talweg.blocks.cluster_rows import ClusterRows
from talweg.blocks.limits import available_memory
from talweg.errors import InputError, Option
from talweg.glm.fit import RowSource, checked_rows
from talweg.glm.settings import Settings
from talweg.io.table import Table
from talweg.tabular.features.profiles import Accumulator
from talweg.tabular.fit.assembly import assembled
from talweg.tabular.fit.encoder import RowEncoder
from talweg.tabular.fit.scored import Scored, Scorer
from talweg.tabular.fit.stage import StagedRows
from talweg.tabular.fit.table_profile import TableProfile
from talweg.wording import counted, progress

#: A smaller limit is almost surely a size whose unit was left out.
MIN_MEMORY = 10**6
#: Each thread holds a batch and its features, so a limit allows one thread for this many bytes.
THREAD_MEMORY = 64 * 10**6
#: The share of a machine's or a worker's memory that rows may take by default. The rest is for the solver and others.
DEFAULT_MEMORY_SHARE = 0.5
MEMORY_SIZE = re.compile(r"(?P<number>\d+\.?\d*) ?(?:(?P<prefix>[KMGT])(?P<binary>I?))?B?")


def memory_in_bytes(memory: str | int | None) -> float | None:
    """The limit on memory, from a number of bytes or a size such as 512MB or 1.5GiB. None stays None."""
    if memory is None:
        return None
    if size := MEMORY_SIZE.fullmatch(str(memory).upper()):
        power = "KMGT".index(size["prefix"]) + 1 if size["prefix"] else 0
        limit = float(size["number"]) * (1024 if size["binary"] else 1000) ** power
        if limit >= MIN_MEMORY:
            return limit
    raise InputError(Option("memory"), f" takes a size of 1MB or more, such as 512MB or 4GB, not {memory!r}")


class Backend(Protocol):
    """Reads a table, keeps its rows, and makes passes over them."""

    #: Where the rows were while the solver ran, in words.
    place: str

    def read(self, blank: TableProfile) -> TableProfile:
        """Read the table from its start, as this profile of no rows says that it is to be read."""

    def gather(self, accumulators: Sequence[Accumulator]) -> None:
        """Add every row that is to be fitted to each accumulator, in one pass."""

    def rows(self, encoder: RowEncoder, swept: bool) -> RowSource:
        """Encode the rows for a solver, mixed if they may be `swept`. No more can be gathered afterwards."""

    def draws(self) -> np.ndarray:
        """Where the rows are grouped by a column, the draw of each of the encoded `rows`."""

    def score_held_out(self, scorer: Scorer) -> list[Scored]:
        """The held-out rows with their scores, batch by batch."""

    def close(self) -> None:
        """Let go of the rows, and of any temporary files."""


class LocalBackend:
    """Rows in this process's memory, or past `memory` bytes in a temporary file."""

    place = "in memory"

    def __init__(self, table: Table, memory: float | None, threads: int) -> None:
        self.table = table
        self.threads = threads
        self.memory = memory or DEFAULT_MEMORY_SHARE * available_memory()
        self.staged: StagedRows | None = None

    def read(self, blank: TableProfile) -> TableProfile:
        self.close()
        threads = int(min(self.threads, max(2, self.memory / THREAD_MEMORY)))
        self.staged = StagedRows(0, self.table, blank, self.memory, threads)
        return self.staged.profile

    def gather(self, accumulators: Sequence[Accumulator]) -> None:
        assert self.staged
        self.staged.gather(accumulators)

    def rows(self, encoder: RowEncoder, swept: bool) -> RowSource:
        assert self.staged
        if not self.staged.fits_in_memory(self.staged.encoded_size(encoder)):
            self.place = "from a temporary file"
            return self.staged.to_blocks(encoder, swept).begin
        X, y, weights, offsets = assembled(self.staged.encoded(encoder), self.staged.profile.rows)
        settings = Settings(n_jobs=self.threads)
        return checked_rows(X, y, encoder.target.loss, settings, encoder.target.labels, weights, offsets)

    def draws(self) -> np.ndarray:
        assert self.staged
        return _draws_of(self.staged)

    def score_held_out(self, scorer: Scorer) -> list[Scored]:
        assert self.staged
        return self.staged.score_held_out(scorer)

    def close(self) -> None:
        if self.staged:
            self.staged.close()


class DaskBackend:
    """Rows that the workers of a Dask cluster read and keep.

    Parameters
    ----------
    client : distributed.Client
    pieces : list
        The parts of the table, each of which one worker reads.
    memory : float or None
        The bytes that each worker may use, which its pieces share. The default is a share of the lowest limit
        that Dask sets on a worker.
    """

    def __init__(self, client: Any, pieces: list[Any], memory: float | None) -> None:
        workers = client.scheduler_info(-1)["workers"].values()
        lowest_limit = min((worker["memory_limit"] or math.inf for worker in workers), default=math.inf)
        pieces_per_worker = math.ceil(len(pieces) / max(len(workers), 1))
        self.pieces = pieces
        self.memory = (memory or DEFAULT_MEMORY_SHARE * lowest_limit) / pieces_per_worker
        self.place = f"on {counted(len(workers), 'Dask worker')}"
        self.cluster = Cluster(client, [])

    def read(self, blank: TableProfile) -> TableProfile:
        self.close()
        progress.info("the workers are reading")
        stage = partial(StagedRows, blank=blank, memory=self.memory, threads=1)
        self.cluster = Cluster(self.cluster.client, [(stage, i, piece) for i, piece in enumerate(self.pieces)])
        profile = deepcopy(blank)
        for part in self.cluster.ask(_profile_of):
            profile.merge(part)
        return profile

    def gather(self, accumulators: Sequence[Accumulator]) -> None:
        if not accumulators:
            return
        for part in self.cluster.ask(_gather_copies, accumulators):
            for accumulator, theirs in zip(accumulators, part, strict=True):
                accumulator.merge(theirs)

    def rows(self, encoder: RowEncoder, swept: bool) -> RowSource:
        self.cluster.prepare(StagedRows.to_blocks, encoder)
        return partial(ClusterRows, self.cluster)

    def draws(self) -> np.ndarray:
        return np.concatenate(self.cluster.ask(_draws_of))

    def score_held_out(self, scorer: Scorer) -> list[Scored]:
        return [each for part in self.cluster.ask(StagedRows.score_held_out, scorer) for each in part]

    def close(self) -> None:
        self.cluster.close()


def _profile_of(staged: StagedRows) -> TableProfile:
    return staged.profile


def _draws_of(staged: StagedRows) -> np.ndarray:
    return np.concatenate([[], *staged.draws])


def _gather_copies(staged: StagedRows, accumulators: Sequence[Accumulator]) -> Sequence[Accumulator]:
    """Pieces on one worker may be handed the same objects, so each fills copies."""
    copies = deepcopy(accumulators)
    staged.gather(copies)
    return copies
