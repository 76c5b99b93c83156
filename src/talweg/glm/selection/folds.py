"""Assigning rows to folds, and a view of the rows in which one fold has no weight. No row is copied."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.blocks.memory import MemoryRows
from talweg.blocks.random import key_of
from talweg.blocks.rows import Block, Rows
from talweg.blocks.workspace import Allocated, Workspace
from talweg.kernels import passes
from talweg.maths.losses.base import Loss

#: The usual number, which trains on four fifths of the rows.
FOLDS = 5
#: Folds are held out in turn until so many rows have been scored, which gives a mean loss to about one per cent.
ENOUGH_ROWS = 10_000
#: A row of a rare class or event tells about as much as this many rows of balanced data.
ROWS_PER_EVENT = 10


class FoldPlan(NamedTuple):
    #: Kish's effective sample size: the number of equal weights that would give a mean the same variance.
    effective_rows: float
    #: The same, but no more than `ROWS_PER_EVENT` for each row outside the commonest stratum.
    informative_rows: float
    #: How many folds to hold out.
    folds: int


def assign_folds(
    rows: Rows, loss: Loss, by_class: bool, seed: int, total_count: float | None = None, given: np.ndarray | None = None
) -> FoldPlan:
    """Give each row a fold, so that every fold has its share of each stratum and of each stretch of the rows.

    The strata are the classes, or under a link the zeros and the rest. A row that is alone in its stratum
    is in no fold, since nothing could be learned of it. If the weights are counts whose sum is `total_count`,
    that places one copy of each row, and its other copies fall at random. Folds that are `given`,
    one for each row, are used as they are.
    """
    strata = max(loss.outputs, 2) if by_class or loss.link != "identity" else 1
    firsts, counts, masses, squares = zip(*rows.each(_count, strata), strict=True)
    running = np.cumsum([np.zeros(strata, np.intp), *counts], axis=0)
    totals = running[-1]
    key = key_of((seed, FOLDS))
    rows.each(_assign, dict(zip(firsts, running, strict=False)), totals, key)
    effective = 1 / sum(squares)
    if total_count:
        rows.each(_spread_copies, total_count, key)
        effective, totals = total_count, np.rint(total_count * sum(masses))
    if given is not None:
        rows.each(_take_given, given)
    events = totals.sum() - totals.max()
    informative = min(effective, ROWS_PER_EVENT * events) if events else effective
    # Given folds may be few, unequal and unlike each other, so none can stand for the rest.
    folds = min(FOLDS, math.ceil(FOLDS * ENOUGH_ROWS / informative)) if given is None else int(given.max()) + 1
    return FoldPlan(effective, informative, folds)


def training_folds(rows: Rows, count: int) -> Iterator["TrainingFold"]:
    """Each of the first `count` folds held out in turn, unless it has none of the weight or all of it."""
    for fold in range(count):
        training = TrainingFold(rows, fold)
        if 0 < training.held_out_share < 1:
            yield training


class TrainingFold:
    """`Rows` in which one fold counts for nothing. Passes still score its rows, so its loss needs no pass."""

    prefetches = False

    def __init__(self, rows: Rows, fold: int) -> None:
        self.rows, self.fold = rows, fold
        self.count, self.columns, self.stored = rows.count, rows.columns, rows.stored
        self.sparse, self.coded, self.sweeps, self.memory = rows.sparse, rows.coded, rows.sweeps, rows.memory
        self.held_out_share, training_share = rows.total(_shares, fold)
        rows.allocate("training_weight", 1)
        rows.each(_hold_out, fold, training_share or 1.0)

    @property
    def whole(self) -> Block:
        """As one block, if the rows are in memory."""
        assert isinstance(self.rows, MemoryRows)
        return _training_rows(self.rows.whole)

    def held_out_loss(self, loss: Loss, W: np.ndarray | None = None) -> float:
        """The fold's part of the weighted loss of all rows, at W or else at the latest point."""
        return self.rows.total(_held_out_loss, loss, self.fold, W)

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.rows.each(_on_training_rows, function, arguments)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.rows.total(_on_training_rows, function, arguments)

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        return ((_training_rows(block), order) for block, order in self.rows.sweep(seed, batch))

    def sample(self, count: int, seed: int) -> Rows:
        """Of all the rows, so it can serve as a start and no more."""
        return self.rows.sample(count, seed)

    def allocate(self, name: Allocated, width: int) -> None:
        self.rows.allocate(name, width)

    def check_finite(self) -> None:
        self.rows.check_finite()


def _members(block: Block, strata: int) -> Iterator[np.ndarray]:
    """The rows of each stratum that have any weight."""
    live = block.weight > 0
    if strata == 1:
        return iter([np.flatnonzero(live)])
    stratum = block.y if strata > 2 else block.y > 0
    return (np.flatnonzero(live & (stratum == k)) for k in range(strata))


def _count(block: Block, strata: int) -> tuple[int, np.ndarray, np.ndarray, float]:
    """The block's first row, the rows and the weight of each stratum, and the sum of the squared weights."""
    members = list(_members(block, strata))
    masses = np.array([block.weight[index].sum() for index in members])
    return block.first, np.array(list(map(len, members))), masses, float(block.weight @ block.weight)


def _assign(block: Block, before: dict[int, np.ndarray], totals: np.ndarray, key: np.uint64) -> None:
    folds = np.full(len(block), -1, np.int8)
    for k, index in enumerate(_members(block, len(totals))):
        if totals[k] > 1 and len(index):
            folds[index] = folds_in_turn(np.arange(len(index)) + before[block.first][k] + FOLDS * totals[:k].sum(), key)
    block.workspace.fold = folds


def _take_given(block: Block, folds: np.ndarray) -> None:
    block.workspace.fold = folds[block.first : block.first + len(block)].copy()


def _spread_copies(block: Block, total_count: float, key: np.uint64) -> None:
    """An even division would make every fold the image of the others, and so favour no penalty at all."""
    counts = np.rint(block.weight * total_count).clip(min=1).astype(np.int64)
    others = np.random.default_rng([int(key), block.first]).multinomial(counts - 1, np.full(FOLDS, 1 / FOLDS))
    block.workspace.fold = (others + (block.workspace.fold[:, None] == np.arange(FOLDS))) / counts[:, None]


def share_in_fold(block: Block, fold: int) -> np.ndarray:
    """The share of each row's weight that belongs to a fold."""
    folds = block.workspace.fold
    return folds == fold if folds.ndim == 1 else folds[:, fold]


def folds_in_turn(place: np.ndarray, key: np.uint64) -> np.ndarray:
    """The folds of rows at rising places. Each run of `FOLDS` starts at a random one, to break any period."""
    run = place // FOLDS
    first = int(run[0])
    generator = np.random.Generator(np.random.PCG64(int(key)).advance(first))
    return (place + (FOLDS * generator.random(run[-1] - first + 1)).astype(np.intp)[run - first]) % FOLDS


def _shares(block: Block, fold: int) -> tuple[float, float]:
    held = share_in_fold(block, fold)
    return float(block.weight @ held), float(block.weight @ (1.0 - held))


def _hold_out(block: Block, fold: int, training_share: float) -> None:
    workspace = block.workspace
    held = share_in_fold(block, fold)
    workspace.held_out = np.flatnonzero(held)
    workspace.training_weight[:, 0] = (1.0 - held) * block.weight / training_share
    workspace.discard("leverage")  # it includes each row's weight


def _training_rows(block: Block) -> Block:
    return replace(block, weight=read_only(block.workspace.training_weight[:, 0]))


def _on_training_rows(block: Block, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(_training_rows(block), *arguments)


def held_out_scores(block: Block, W: np.ndarray | None) -> np.ndarray:
    """Of the rows that are held out, at W or else at the latest point."""
    index = block.workspace.held_out
    if W is None:
        return block.workspace.scores.take(index, axis=0)
    scores = passes.scores(block.X, index, W)
    return scores + block.offset[index] if len(block.offset) else scores


def _held_out_loss(block: Block, loss: Loss, fold: int, W: np.ndarray | None) -> float:
    index, workspace = block.workspace.held_out, Workspace()
    if not len(index):
        return 0.0
    workspace.scores = workspace.line_start = held_out_scores(block, W)
    y, weight = read_only(block.y.take(index)), read_only((block.weight * share_in_fold(block, fold)).take(index))
    return passes.along(replace(block, y=y, weight=weight, workspace=workspace), 1.0, loss)[0]
