"""Row blocks on a shelf, of which only those being worked on take memory. So it is with their state."""

import math
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.blocks.matrix import Csr, as_matrix, check_finite, read_only, stored
from talweg.blocks.pieces import RowChunk, joined
from talweg.blocks.random import shuffled, spread
from talweg.blocks.rows import Block, summed
from talweg.blocks.spill import Handle, SpillStore
from talweg.blocks.threads import in_parallel

#: Bytes. One call on a block no larger than this ends promptly, so that Ctrl-C is answered.
LARGEST_BLOCK = 128 * 2**20


def block_size(memory: float, threads: int) -> int:
    """The blocks in use take a quarter of the memory. The rest is for building them, and for the model."""
    return int(min(LARGEST_BLOCK, memory / 4 / threads))


class State(MutableMapping[str, Any]):
    """What solvers keep beside one block's rows: arrays, and tuples of them. An entry is fetched when asked for."""

    def __init__(self, shelf: SpillStore, tickets: dict[str, Handle]) -> None:
        self.shelf, self.tickets = shelf, tickets
        self.present = dict.fromkeys(tickets)
        self.changed: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if self.present[name] is None:
            self.present[name] = self.shelf.get(self.tickets[name])
        return self.present[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.present[name] = value
        self.changed.add(name)

    def __delitem__(self, name: str) -> None:
        del self.present[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.present)

    def __len__(self) -> int:
        return len(self.present)

    def put_back(self) -> None:
        """Old entries go last, since a new one may be a view of one of them."""
        new = {name: self.shelf.put(_contiguous(self[name])) for name in self.changed.intersection(self.present)}
        for name in [name for name in self.tickets if name in new or name not in self.present]:
            self.shelf.drop(self.tickets.pop(name))
        self.tickets.update(new)


def _contiguous(value: Any) -> Any:
    """Anything else would come back from the file as a copy, and what a solver then wrote to it would be lost."""
    if type(value) is tuple:
        return tuple(map(_contiguous, value))
    if not isinstance(value, np.ndarray):
        raise TypeError(f"state beside the rows must be arrays, not {type(value).__name__}")
    return value if value.flags.forc else value.copy()


@dataclass
class StoredBlock:
    ticket: Handle
    first: int
    state: dict[str, Handle] = field(default_factory=dict)


class DiskRows:
    """Each block joins some consecutive pieces. Give them in an order that mixes the rows, if they are to be swept."""

    sweeps = True

    def __init__(self, pieces: Iterable[RowChunk], scores: int, memory: float, on_disk: bool, threads: int) -> None:
        self.scores, self.memory, self.threads = scores, memory, threads
        self.shelf = SpillStore(0 if on_disk else math.inf)
        self.slots: list[StoredBlock] = []
        self.count = self.columns = self.stored = self.cost = 0
        self.sparse = False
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
        self.slots.append(StoredBlock(self.shelf.put(piece), self.count))
        self.columns, self.sparse = X.shape[1], isinstance(X, Csr)
        self.count, self.stored, self.mass = self.count + len(y), self.stored + stored(X), self.mass + weight.sum()

    def begin(self, against: int | None, first: int = 0, mass: float | None = None) -> "DiskRows":
        """Forget all state. With `against`, targets say whether a row is in that class.

        Rows that are a part of some whole are told the number of their first, and the weight of the whole.
        """
        self.against, self.first, self.unit = against, first, self.mass if mass is None else mass
        for slot in self.slots:
            while slot.state:
                self.shelf.drop(slot.state.popitem()[1])
        return self

    def close(self) -> None:
        self.shelf.close()
        self.slots.clear()
        if self._sample:
            self._sample.close()

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(self._results(function, arguments))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return summed(self._results(function, arguments))

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        for number in range(len(self.slots)) if seed is None else shuffled(len(self.slots), seed).tolist():
            with self._block(self.slots[number]) as block:
                yield block, block.every if seed is None else shuffled(len(block), (*seed, number + 1))

    def sample(self, count: int, seed: int) -> "DiskRows":
        """On disk too, if it would take much of the memory. It lasts until the next is taken."""
        share = count / max(self.count, 1)

        def taken(slot: StoredBlock) -> RowChunk:
            piece = self.shelf.get(slot.ticket)
            piece = piece.taken(spread(len(piece.y), math.ceil(share * len(piece.y)), seed + self.first + slot.first))
            return piece if piece.weight.any() else piece._replace(weight=piece.weight + 1e-12 * self.unit / count)

        on_disk = self.shelf.on_disk and share * self.cost > self.memory / 8
        if self._sample:
            self._sample.close()
        self._sample = DiskRows(map(taken, self.slots), self.scores, self.memory, on_disk, self.threads)
        return self._sample.begin(self.against)

    def allocate(self, name: str, width: int) -> None:
        self.each(lambda block: block.state.update({name: np.zeros((len(block), width))}))

    def check_finite(self) -> None:
        self.each(lambda block: check_finite(block.X))

    def _results(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
        def run(slot: StoredBlock) -> Any:
            with self._block(slot) as block:
                return function(block, *arguments)

        for start in range(0, len(self.slots), self.threads):
            yield from in_parallel(run, self.slots[start : start + self.threads], self.threads)

    @contextmanager
    def _block(self, slot: StoredBlock) -> Iterator[Block]:
        X, y, weight, offset = self.shelf.get(slot.ticket)
        if self.against is not None:
            y, offset = y == self.against, None if offset is None else offset[:, self.against, None]
        columns = y, weight / self.unit, np.empty((0, 1)) if offset is None else offset
        y, weight, offset = (read_only(column, float) for column in columns)
        state = State(self.shelf, slot.state)
        yield Block(X, y, weight, offset, np.arange(len(y)), self.first + slot.first, state)
        state.put_back()
