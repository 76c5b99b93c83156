"""Row blocks in a spill store. Only the blocks in use, and their workspaces, take memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.blocks.coded import coded_width
from talweg.blocks.matrix import as_matrix, check_finite, read_only, stored
from talweg.blocks.pieces import RowChunk, joined
from talweg.blocks.random import shuffled, spread
from talweg.blocks.rows import Block, summed
from talweg.blocks.spill import Handle, SpillStore
from talweg.blocks.threads import in_parallel
from talweg.blocks.workspace import Allocated, Workspace

#: Bytes. One call on a block no larger than this ends promptly, so that Ctrl-C is answered.
LARGEST_BLOCK = 128 * 2**20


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

    def write_back(self) -> None:
        """Store the fields that were set. Old ones are dropped last, since a new one may be a view of one of them."""
        fields = vars(self)
        changed = [name for name, value in fields.items() if value is not self._fetched.get(name)]
        new = {name: self._store.put(_contiguous(fields[name])) for name in changed}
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
        #: The sum of the weights as given.
        self.mass = 0.0
        try:
            self._fill(pieces)
        except BaseException:
            self.close()
            raise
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
        piece = RowChunk(as_matrix(X), read_only(y, float), weight, None if offset is None else read_only(offset))
        self.blocks.append(StoredBlock(self.store.put(piece), self.count))
        self.columns, self.sparse, self.coded = X.shape[1], not isinstance(X, np.ndarray), coded_width(X)
        self.count += len(y)
        self.stored += stored(X)
        self.mass += weight.sum()

    def begin(self, against: int | None, first: int = 0, mass: float | None = None) -> "DiskRows":
        """Empty the workspaces. With `against`, targets say whether a row is in that class.

        Rows that are a part of some whole are told the number of their first, and the weight of the whole.
        """
        self.against, self.first = against, first
        self.whole_mass = self.mass if mass is None else mass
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
            piece = self.store.get(kept.handle)
            piece = piece.taken(spread(len(piece.y), math.ceil(share * len(piece.y)), seed + self.first + kept.first))
            # A trace of weight keeps a sample that has none from dividing by zero.
            return (
                piece if piece.weight.any() else piece._replace(weight=piece.weight + 1e-12 * self.whole_mass / count)
            )

        on_disk = self.store.on_disk and share * self.cost > self.memory / 8
        if self._sample:
            self._sample.close()
        self._sample = DiskRows(map(taken, self.blocks), self.scores, self.memory, on_disk, self.threads)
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

    @contextmanager
    def _block(self, kept: StoredBlock) -> Iterator[Block]:
        X, y, weight, offset = self.store.get(kept.handle)
        if self.against is not None:
            y = y == self.against
            offset = None if offset is None else offset[:, self.against, None]
        columns = y, weight / self.whole_mass, np.empty((0, 1)) if offset is None else offset
        y, weight, offset = (read_only(column, float) for column in columns)
        workspace = DiskWorkspace(self.store, kept.workspace)
        yield Block(X, y, weight, offset, np.arange(len(y)), self.first + kept.first, workspace)
        workspace.write_back()
