"""Fits under a robust loss, where a few wild targets make up nearly all of the objective.

The tolerance is a share of the objective, so such targets would excuse a poor fit of all the others. But far from its
target a robust loss is a straight line, and it has the same slope if the target is moved closer. So the fit goes on
with the wild residuals winsorised. That objective is never below the true one less a constant, and equals it at the
start, so the true objective falls at least as far, and the bound that was proved still holds.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.blocks.rows import Block, Rows
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.solvers.prox_newton import ProxNewton
from talweg.glm.solvers.stopping import SMALL, EstimatedStop
from talweg.maths.elementary import EPSILON, clip
from talweg.maths.losses.base import Loss

#: A residual is wild if it is this many times the median one.
WILD = 32
#: A further fit is made if winsorising would leave less than this share of the objective.
MAX_SHARE = 0.05
#: Each fit gains about four digits, and no target is larger than 1e100.
MAX_FITS, MAX_STEPS = 30, 200
#: Residuals are counted by their binary exponent, from minus this to plus this.
EXPONENTS = 340
#: A residual below this share of its score is rounding.
ROUNDING = 1024 * EPSILON


def refit_winsorised(monitor: Monitor) -> None:
    """Improve the monitor's point for as long as wild residuals hide the rest of its objective."""
    oracle, point = monitor.oracle, monitor.point
    assert point
    problem, objective = oracle.problem, point.objective
    point = oracle.at(point.W)
    for _ in range(MAX_FITS):
        limit = _limit(problem.rows)
        remaining = problem.rows.total(_winsorise, problem.loss, limit) + problem.penalty.value(point.W)
        if not 0 < remaining < MAX_SHARE * objective:
            return
        objective = remaining
        point = _fit(oracle, point, monitor.tol)
        monitor.epoch += 1
        monitor.record(point)


def _limit(rows: Rows) -> float:
    """The size above which a residual is wild."""
    # Where most targets are zero, the others are not wild, and further fits would only waste time.
    counts = rows.total(_count_exponents, rows.stored > SMALL)
    median = np.searchsorted(counts.cumsum(), counts.sum() / 2) - EXPONENTS
    return WILD * 2.0**median if counts.any() else math.inf


def _fit(oracle: Oracle, start: Point, tol: float) -> Point:
    winsorised = Oracle(replace(oracle.problem, rows=cast(Rows, WinsorisedRows(oracle.problem.rows))), oracle.stats)
    first = winsorised.evaluate(start.W)
    solver = ProxNewton(winsorised, first)
    solver.run(EstimatedStop(of_objective=tol / 10, of_largest=0.0, smoothing=tol), MAX_STEPS)
    oracle.passes += winsorised.passes
    return oracle.evaluate(min(solver.point, first, key=lambda each: each.objective).W)


class WinsorisedRows:
    """`Rows` whose targets are those in the workspaces."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rows, name)

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.rows.each(_on_winsorised, function, arguments)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.rows.total(_on_winsorised, function, arguments)


def _on_winsorised(block: Block, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(replace(block, y=read_only(block.workspace.winsorised)), *arguments)


def _count_exponents(block: Block, skip_zeros: bool) -> np.ndarray:
    """The weight of the residuals in each binade."""
    z = block.workspace.scores[:, 0]
    size = np.maximum(np.maximum(abs(block.y - z), ROUNDING * abs(z)), 2.0**-EXPONENTS)
    exponent = np.minimum(np.ceil(np.log(size) / math.log(2)), EXPONENTS) + EXPONENTS
    weight = np.where(block.y == 0, 0.0, block.weight) if skip_zeros else block.weight
    return np.bincount(np.array(exponent, np.intp), np.array(weight), 2 * EXPONENTS + 1)


def _winsorise(block: Block, loss: Loss, limit: float) -> float:
    """Keep targets whose residuals are within the limit, and return their weighted loss."""
    if math.isfinite(loss.most_curvature):  # stay well clear of the part that is curved
        limit = max(limit, 2 * loss.domain(0.0)[1] / loss.most_curvature)
    z = block.workspace.scores[:, 0]
    room = np.maximum(limit, ROUNDING * abs(z))
    y = block.workspace.winsorised = clip(block.y, z - room, z + room)
    return float(block.weight @ np.where(block.weight > 0, loss.value(y, z), 0.0))
