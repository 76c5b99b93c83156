"""Where a table's rows are while it is fitted: with this process, or with a cluster's workers."""

import math
import os
import re
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Protocol

from talweg.blocks.cluster import Cluster
from talweg.blocks.cluster_rows import ClusterRows
from talweg.blocks.pieces import joined
from talweg.blocks.threads import thread_count
from talweg.errors import InputError
from talweg.glm.fit import RowSource, checked_rows
from talweg.glm.settings import Settings
from talweg.io.table import Table
from talweg.tabular.features.profiles import Accumulator
from talweg.tabular.features.spec import FeatureSpec
from talweg.tabular.fit.scored import Scored
from talweg.tabular.fit.stage import Recipe, Stage
from talweg.tabular.fit.table_profile import TableProfile
from talweg.wording import counted, progress

MIN_MEMORY = 10**6
#: A thread is worth having for this much memory.
THREAD_MEMORY = 64 * 10**6


def in_bytes(memory: Any) -> float | None:
    """From a number of bytes, or a size such as 512MB or 1.5GiB."""
    if memory is None:
        return None
    size = re.fullmatch(r"(\d+\.?\d*) ?(?:([KMGT])(I?))?B?", str(memory).upper())
    unit = (1024 if size[3] else 1000) ** ("KMGT".index(size[2]) + 1) if size and size[2] else 1
    if not size or float(size[1]) * unit < MIN_MEMORY:
        raise InputError(f"--memory takes a size of 1MB or more, such as 512MB or 4GB, not {memory!r}")
    return float(size[1]) * unit


class Backend(Protocol):
    #: Where the rows were while the solver ran, in words.
    place: str

    def read(self, request: FeatureSpec, spelled: frozenset[str]) -> TableProfile: ...

    def gather(self, tallies: Sequence[Accumulator]) -> None: ...

    def rows(self, recipe: Recipe) -> RowSource: ...

    def score_held(self, *model: Any) -> list[Scored]:
        """The held-out rows, scored as `score_batches` does."""

    def close(self) -> None: ...


class LocalBackend:
    place = "in memory"

    def __init__(self, table: Table, memory: float | None) -> None:
        physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
        self.table, self.memory = table, memory or physical / 2
        self.stage: Stage | None = None

    def read(self, request: FeatureSpec, spelled: frozenset[str]) -> TableProfile:
        self.close()
        threads = int(min(thread_count(-1), max(2, self.memory / THREAD_MEMORY)))
        self.stage = Stage(0, self.table, request, spelled, self.memory, threads)
        return self.stage.census

    def gather(self, tallies: Sequence[Accumulator]) -> None:
        assert self.stage
        self.stage.gather(tallies)

    def rows(self, recipe: Recipe) -> RowSource:
        assert self.stage
        if not self.stage.fits(self.stage.cost(recipe)):
            self.place = "from a temporary file"
            return self.stage.shelve(recipe).begin
        X, y, weight, offset = joined(list(self.stage.pieces(recipe)))
        columns = None if (weight == 1).all() else weight, None if offset is None else offset[:, 0]
        return checked_rows(X, y, recipe.target.loss, Settings(), recipe.target.labels, *columns)

    def score_held(self, *model: Any) -> list[Scored]:
        assert self.stage
        return self.stage.score_held(*model)

    def close(self) -> None:
        if self.stage:
            self.stage.close()


class DaskBackend:
    def __init__(self, client: Any, pieces: list[Any], memory: float | None) -> None:
        """`memory` is each worker's, which its pieces share. By default it is half the least that Dask allows one."""
        workers = client.scheduler_info(-1)["workers"].values()
        memory = memory or min((worker["memory_limit"] or math.inf for worker in workers), default=math.inf) / 2
        self.pieces, self.memory = pieces, memory / math.ceil(len(pieces) / max(len(workers), 1))
        self.place = f"on {counted(len(workers), 'Dask worker')}"
        self.cluster = Cluster(client, [])

    def read(self, request: FeatureSpec, spelled: frozenset[str]) -> TableProfile:
        self.close()
        progress.info("the workers are reading")
        make = partial(Stage, request=request, spelled=spelled, memory=self.memory, threads=1)
        self.cluster = Cluster(self.cluster.client, [(make, i, piece) for i, piece in enumerate(self.pieces)])
        census = TableProfile(request, spelled)
        for part in self.cluster.ask(_census):
            census.merge(part)
        return census

    def gather(self, tallies: Sequence[Accumulator]) -> None:
        for part in self.cluster.ask(_gathered, tallies) if tallies else ():
            for tally, theirs in zip(tallies, part, strict=True):
                tally.merge(theirs)

    def rows(self, recipe: Recipe) -> RowSource:
        self.cluster.prepare(Stage.shelve, recipe)
        return partial(ClusterRows, self.cluster)

    def score_held(self, *model: Any) -> list[Scored]:
        return [each for part in self.cluster.ask(Stage.score_held, *model) for each in part]

    def close(self) -> None:
        self.cluster.close()


def _census(stage: Stage) -> TableProfile:
    return stage.census


def _gathered(stage: Stage, tallies: Sequence[Accumulator]) -> Sequence[Accumulator]:
    stage.gather(tallies := deepcopy(tallies))
    return tallies
