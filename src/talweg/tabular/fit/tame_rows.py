"""Choosing alpha without a few wild targets, whose losses would drown every difference between the candidates."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.blocks.rows import Block, Rows
from talweg.glm.fit import Solution, fit_rows, retry_on_worker_loss
from talweg.glm.result import Observer
from talweg.glm.selection.alpha import choose_alpha
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.fit.units import TargetUnits


def solve_table(prepared: PreparedTable, observer: Observer) -> Solution:
    """Fit all the rows. If alpha is to be chosen and a few targets are wild, the choice is made on the others."""
    rows, loss, settings, units = prepared.rows, prepared.loss, prepared.settings, prepared.units
    if not settings.chooses_alpha or not units.wild or units.has_population:
        return fit_rows(rows, loss, settings, prepared.target.labels, observer=observer)
    sources = [lambda: cast(Rows, TameRows(rows(None), units))]
    tame = replace(settings, total_count=settings.total_count and settings.total_count * (1 - units.wild_share))
    search, _ = retry_on_worker_loss(partial(choose_alpha, sources, loss, tame, False))
    solution = fit_rows(rows, loss, replace(settings, alpha=search.alpha), observer=observer)
    return solution._replace(result=replace(solution.result, search=search))


class TameRows:
    """`Rows` in which those with a wild target have no weight."""

    def __init__(self, rows: Rows, units: TargetUnits) -> None:
        self.rows, self.units = rows, units

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rows, name)

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.rows.each(_on_tame_rows, self.units, function, arguments)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.rows.total(_on_tame_rows, self.units, function, arguments)

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        return ((_tame_rows(block, self.units), order) for block, order in self.rows.sweep(seed, batch))

    def sample(self, count: int, seed: int) -> Rows:
        return cast(Rows, TameRows(self.rows.sample(count, seed), self.units))


def _tame_rows(block: Block, units: TargetUnits) -> Block:
    low, high = units.tame_range
    weight = block.weight * ((block.y >= low) & (block.y <= high)) / (1 - units.wild_share)
    return replace(block, weight=read_only(weight))


def _on_tame_rows(block: Block, units: TargetUnits, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(_tame_rows(block, units), *arguments)
