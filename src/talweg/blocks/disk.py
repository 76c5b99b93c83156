"""Row blocks in a spill store. Only the blocks in use, and their workspaces, take memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from talweg.blocks.coded import CodedMatrix, Coding, coded_width
from talweg.blocks.matrix import as_matrix, check_finite, read_only, stored
from talweg.blocks.pieces import RowChunk, joined
from talweg.blocks.random import shuffled, spread
from talweg.blocks.rows import Block, summed
from talweg.blocks.spill import Handle, SpillStore
from talweg.blocks.threads import in_parallel
from talweg.blocks.workspace import Allocated, Workspace

#: Bytes. One call on a block no larger than this ends promptly, so that Ctrl-C is answered.
LARGEST_BLOCK = 128 * 2**20
#: Once the blocks are built, workspaces may keep this share of the memory. Mapped pages are slow to write to.
WORKSPACE_SHARE = 1 / 3


def block_size(memory: float, threads: int) -> int:
    """The blocks in use take a quarter of the memory. The rest is for building them, and for the model."""
    return int(min(LARGEST_BLOCK, memory / 4 / threads))


class DiskWorkspace(Workspace):
    """A workspace whose fields are fetched from the store when they are first read."""

    __slots__ = ("_fetched", "_handles", "_store")  # so that `vars` holds the fields alone

    def __init__(self, store: SpillStore, handles: dict[str, Handle]) -> None:
        self._store, self._handles = store, handles
        #: What each field was when fetched, or None if it has been discarded.
        self._fetched: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name not in self._handles or name in self._fetched:
            raise AttributeError(name)
        value = self._fetched[name] = vars(self)[name] = self._store.get(self._handles[name])
        return value

    def discard(self, name: Any) -> None:
        super().discard(name)
        self._fetched[name] = None

    def start_line(self) -> None:
        """Arrays that changed places would both be stored again."""
        self.line_start[:] = self.scores

    def write_back(self) -> None:
        """Store the fields that were set. Old ones are dropped last, since a new one may be a view of one of them."""
        fields = vars(self)
        changed = [name for name, value in fields.items() if value is not self._fetched.get(name)]
        new = {name: self._store.put(_contiguous(fields[name]), _bytes(fields[name])) for name in changed}
        for name in self._handles.keys() & (new.keys() | (self._fetched.keys() - fields.keys())):
            self._store.drop(self._handles.pop(name))
        self._handles.update(new)


def _contiguous(value: Any) -> Any:
    """Anything else would come back from the file as a copy, and what a solver then wrote to it would be lost."""
    if type(value) is tuple:
        return tuple(map(_contiguous, value))
    if not isinstance(value, np.ndarray):
        raise TypeError(f"a workspace holds arrays, not {type(value).__name__}")
    return value if value.flags.forc else value.copy()


def _bytes(value: Any) -> int:
    return sum(map(_bytes, value)) if type(value) is tuple else max(value.nbytes, 1)


@dataclass
class StoredBlock:
    handle: Handle
    first: int
    workspace: dict[str, Handle] = field(default_factory=dict)


class DiskRows:
    """Each block joins some consecutive pieces. Give them in an order that mixes the rows, if they are to be swept."""

    sweeps, prefetches = True, False

    def __init__(self, pieces: Iterable[RowChunk], scores: int, memory: float, on_disk: bool, threads: int) -> None:
        self.scores, self.memory, self.threads = scores, memory, threads
        self.store = SpillStore(0 if on_disk else math.inf)
        self.blocks: list[StoredBlock] = []
        self.count = self.columns = self.stored = self.cost = 0
        self.sparse, self.coded = False, 0
        self._sample: DiskRows | None = None
        #: Coded blocks share it, and are stored without it.
        self._coding: Coding | None = None
        #: 0, 1, 2, ... for the longest block.
        self._every = np.arange(0)
        #: The sum of the weights as given.
        self.mass = 0.0
        try:
            self._fill(pieces)
        except BaseException:
            self.close()
            raise
        self.store.room += WORKSPACE_SHARE * memory
        self.begin(None)

    def _fill(self, pieces: Iterable[RowChunk]) -> None:
        waiting: list[RowChunk] = []
        full = block_size(self.memory, self.threads)
        for piece in pieces:
            waiting.append(piece)
            self.cost += piece.cost(self.scores)
            if self.cost >= full:
                self._add(waiting)
                full = self.cost + block_size(self.memory, self.threads)
        if waiting:
            self._add(waiting)

    def _add(self, waiting: list[RowChunk]) -> None:
        X, y, weight, offset = joined(waiting)
        waiting.clear()
        self.columns, self.sparse, self.coded = X.shape[1], not isinstance(X, np.ndarray), coded_width(X)
        if isinstance(X, CodedMatrix):
            self._coding, X = X.coding, replace(X, coding=None)
        kept = None if (weight == 1).all() else weight
        piece = as_matrix(X), read_only(y, float), kept, None if offset is None else read_only(offset)
        self.blocks.append(StoredBlock(self.store.put(piece), self.count))
        self._every = max(self._every, np.arange(len(y)), key=len)
        self.count += len(y)
        self.stored += stored(X)
        self.mass += weight.sum()

    def begin(self, against: int | None, first: int = 0, mass: float | None = None) -> "DiskRows":
        """Empty the workspaces. With `against`, targets say whether a row is in that class.

        Rows that are a part of some whole are told the number of their first, and the weight of the whole.
        """
        self.against, self.first = against, first
        self.whole_mass = self.mass if mass is None else mass
        #: The weights of a block that was stored without any.
        self._even = np.full(len(self._every), 1 / (self.whole_mass or 1.0))
        for kept in self.blocks:
            while kept.workspace:
                self.store.drop(kept.workspace.popitem()[1])
        return self

    def close(self) -> None:
        self.store.close()
        self.blocks.clear()
        if self._sample:
            self._sample.close()

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(self._results(function, arguments))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return summed(self._results(function, arguments))

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        for number in range(len(self.blocks)) if seed is None else shuffled(len(self.blocks), seed).tolist():
            with self._block(self.blocks[number]) as block:
                yield block, block.every if seed is None else shuffled(len(block), (*seed, number + 1))

    def sample(self, count: int, seed: int) -> "DiskRows":
        """On disk too, if it would take much of the memory. It lasts until the next is taken."""
        share = count / max(self.count, 1)

        def taken(kept: StoredBlock) -> RowChunk:
            X, y, weight, offset = self._stored(kept)
            piece = RowChunk(X, y, np.ones(len(y)) if weight is None else weight, offset)
            piece = piece.taken(spread(len(piece.y), math.ceil(share * len(piece.y)), seed + self.first + kept.first))
            # A trace of weight keeps a sample that has none from dividing by zero.
            return (
                piece if piece.weight.any() else piece._replace(weight=piece.weight + 1e-12 * self.whole_mass / count)
            )

        on_disk = self.store.on_disk and share * self.cost > self.memory / 8
        if self._sample:
            self._sample.close()
        self._sample = DiskRows(map(taken, self.blocks), self.scores, self.memory, on_disk, self.threads)
        if on_disk:  # the share for workspaces is taken
            self._sample.store.room = 0
        return self._sample.begin(self.against)

    def allocate(self, name: Allocated, width: int) -> None:
        self.each(lambda block: setattr(block.workspace, name, np.zeros((len(block), width))))

    def check_finite(self) -> None:
        self.each(lambda block: check_finite(block.X))

    def _results(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
        def run(kept: StoredBlock) -> Any:
            with self._block(kept) as block:
                return function(block, *arguments)

        for start in range(0, len(self.blocks), self.threads):
            yield from in_parallel(run, self.blocks[start : start + self.threads], self.threads)

    def _stored(self, kept: StoredBlock) -> tuple[Any, np.ndarray, np.ndarray | None, np.ndarray | None]:
        """The fields of its `RowChunk`, with no weights if they are all one."""
        X, y, weight, offset = self.store.get(kept.handle)
        return replace(X, coding=self._coding) if self._coding else X, y, weight, offset

    @contextmanager
    def _block(self, kept: StoredBlock) -> Iterator[Block]:
        X, y, weight, offset = self._stored(kept)
        if self.against is not None:
            y = y == self.against
            offset = None if offset is None else offset[:, self.against, None]
        weight = self._even[: len(y)] if weight is None else weight / self.whole_mass
        columns = y, weight, np.empty((0, 1)) if offset is None else offset
        y, weight, offset = (read_only(column, float) for column in columns)
        workspace = DiskWorkspace(self.store, kept.workspace)
        yield Block(X, y, weight, offset, self._every[: len(y)], self.first + kept.first, workspace)
        workspace.write_back()
