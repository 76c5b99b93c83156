"""Rows dealt into folds, and a view of the rows in which one fold has no weight. No row is copied."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.blocks.random import key_of
from talweg.blocks.rows import Block, Rows
from talweg.kernels import passes
from talweg.maths.losses.base import Loss

FOLDS = 5
#: Folds are held out in turn until so many rows have been scored.
ENOUGH_ROWS = 10_000
#: Beside the rows: their weights once a fold is held out.
REST = "weight of the rest"


class FoldPlan(NamedTuple):
    #: The number of equal weights that would give a mean the same variance.
    effective: float
    #: The same, but no more than ten for each row outside the commonest stratum.
    evidence: float
    #: How many folds to hold out.
    folds: int


def assign_folds(rows: Rows, loss: Loss, classes: bool, seed: int) -> FoldPlan:
    """Give each row a fold, so that every fold has its share of each stratum and of each stretch of the rows.

    The strata are the classes, or under a log link the zeros and the rest. A row that is alone in its stratum
    is in no fold, since nothing could be learned of it.
    """
    strata = max(loss.outputs, 2) if classes or loss.link == "log" else 1
    firsts, counts, squares = zip(*rows.each(_count, strata), strict=True)
    running = np.cumsum([np.zeros(strata, np.intp), *counts], axis=0)
    rows.each(_deal, dict(zip(firsts, running, strict=False)), running[-1], key_of((seed, FOLDS)))
    effective = 1 / sum(squares)
    evidence = min(effective, 10 * (running[-1].sum() - running[-1].max()) or effective)
    return FoldPlan(effective, evidence, min(FOLDS, math.ceil(FOLDS * ENOUGH_ROWS / evidence)))


class TrainingFold:
    """`Rows` in which one fold counts for nothing. Passes still score its rows, so `held_loss` reads no features."""

    def __init__(self, rows: Rows, fold: int) -> None:
        self.rows, self.fold = rows, fold
        self.count, self.columns, self.stored = rows.count, rows.columns, rows.stored
        self.sparse, self.sweeps, self.memory = rows.sparse, rows.sweeps, rows.memory
        #: The fold's share of all the weight.
        self.held, kept = rows.total(_masses, fold)
        rows.allocate(REST, 1)
        rows.each(_hold_out, fold, kept or 1.0)

    def held_loss(self, loss: Loss) -> float:
        """The fold's part of the weighted loss of all rows, at the latest point."""
        return self.rows.total(_held_loss, loss)

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.rows.each(_on_the_rest, function, arguments)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.rows.total(_on_the_rest, function, arguments)

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        return ((_the_rest(block), order) for block, order in self.rows.sweep(seed, batch))

    def sample(self, count: int, seed: int) -> Rows:
        """Of all the rows, so it can serve as a start and no more."""
        return self.rows.sample(count, seed)

    def allocate(self, name: str, width: int) -> None:
        self.rows.allocate(name, width)

    def check_finite(self) -> None:
        self.rows.check_finite()


def _members(block: Block, strata: int) -> Iterator[np.ndarray]:
    """The rows of each stratum that have any weight."""
    live = block.weight > 0
    stratum = block.y if strata > 2 else (block.y > 0) & (strata == 2)
    return (np.flatnonzero(live & (stratum == k)) for k in range(strata))


def _count(block: Block, strata: int) -> tuple[int, np.ndarray, float]:
    return block.first, np.array(list(map(len, _members(block, strata)))), float(block.weight @ block.weight)


def _deal(block: Block, before: dict[int, np.ndarray], counts: np.ndarray, key: np.uint64) -> None:
    folds = np.full(len(block), -1, np.int8)
    for k, index in enumerate(_members(block, len(counts))):
        if counts[k] > 1 and len(index):
            folds[index] = _in_turn(np.arange(len(index)) + before[block.first][k] + FOLDS * counts[:k].sum(), key)
    block.state["fold"] = folds


def _in_turn(place: np.ndarray, key: np.uint64) -> np.ndarray:
    """The folds of rows at consecutive places. Each run of `FOLDS` starts at a random one, to break any period."""
    run = place // FOLDS
    first = int(run[0])
    generator = np.random.Generator(np.random.PCG64(int(key)).advance(first))
    return (place + (FOLDS * generator.random(run[-1] - first + 1)).astype(np.intp)[run - first]) % FOLDS


def _masses(block: Block, fold: int) -> tuple[float, float]:
    held = block.state["fold"] == fold
    return float(block.weight @ held), float(block.weight @ ~held)


def _hold_out(block: Block, fold: int, kept: float) -> None:
    held = block.state["fold"] == fold
    block.state["held"], block.state[REST][:, 0] = np.flatnonzero(held), block.weight * ~held / kept
    block.state.pop("reach", None)  # the curvature's measure of each row, which includes its weight


def _the_rest(block: Block) -> Block:
    return replace(block, weight=read_only(block.state[REST][:, 0]))


def _on_the_rest(block: Block, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(_the_rest(block), *arguments)


def _held_loss(block: Block, loss: Loss) -> float:
    index = block.state["held"]
    if not len(index):
        return 0.0
    scores = block.state["scores"].take(index, axis=0)
    y, weight = read_only(block.y.take(index)), read_only(block.weight.take(index))
    held = replace(block, y=y, weight=weight, state={"start": scores, "scores": scores})
    return passes.along(held, 1.0, loss)[0]
