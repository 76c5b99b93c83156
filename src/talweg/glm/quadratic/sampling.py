"""Choosing the rows from which a Hessian is formed."""

import numpy as np

from talweg.blocks.random import draw, key_of
from talweg.blocks.rows import Block, brief
from talweg.blocks.workspace import SampleName
from talweg.glm.oracle import Oracle
from talweg.kernels.moments import row_squares

#: A row this many times further out than a typical one is certain to be kept, and must not crowd out the others.
MAX_LEVERAGE = 300.0


def draw_sample(oracle: Oracle, wanted: int, by_leverage: bool) -> int:
    """Set each block's `sample`, half evenly and half by curvature × leverage. Returns how many rows it has.

    Unless `by_leverage` has been asked for once, a row's weight stands in for its leverage.
    """
    rows = oracle.problem.rows
    if wanted >= rows.count:
        return rows.total(keep_all, "sample")
    if by_leverage:
        spread = oracle.stats.variance + oracle.problem.penalty.l2[:-1]
        scale = 1 / np.maximum(spread, 1e-30 * (spread.max() or 1.0))  # a column may have no spread at all
        oracle.passes += rows.total(_measure_leverage, oracle.centre[:-1], scale) / rows.count
    importance = rows.total(_measure_importance)
    per_importance, per_row = wanted / 2 / (importance or 1.0), wanted / 2 / rows.count
    return rows.total(_keep_some, per_importance, per_row, key_of(oracle.next_seed()))


@brief
def keep_all(block: Block, name: SampleName) -> int:
    """Make this sample every row that has any curvature."""
    omega = block.weight[:, None] * block.workspace.curvature
    live = omega[:, 0] > 0 if omega.shape[1] == 1 else block.weight > 0
    index, omega = (block.every, omega) if live.all() else (block.every[live], omega[live])
    setattr(block.workspace, name, (index, omega))
    return len(index)


def _measure_leverage(block: Block, centre: np.ndarray, scale: np.ndarray) -> int:
    """Returns how many rows it read, which is none after the first time."""
    if hasattr(block.workspace, "leverage"):
        return 0
    distance = np.minimum(1 + row_squares(block.X, centre, scale), MAX_LEVERAGE * len(scale))
    block.workspace.leverage = block.weight * distance
    return len(block)


@brief
def _measure_importance(block: Block) -> float:
    h = block.workspace.curvature
    h = h[:, 0] if h.shape[1] == 1 else np.einsum("ik,ik->i", h, 1 - h)
    importance = block.workspace.importance = h * getattr(block.workspace, "leverage", block.weight)
    total = importance.sum()
    if np.isnan(total):  # a row of no weight may have overflowed
        total = np.nan_to_num(importance, copy=False).sum()
    return float(total)


@brief
def _keep_some(block: Block, per_importance: float, per_row: float, key: np.uint64) -> int:
    workspace = block.workspace
    index, probability = draw(workspace.importance, per_importance, per_row, key, block.first)
    workspace.discard("importance")
    scaled_weight = block.weight.take(index) / probability
    workspace.sample = index, scaled_weight[:, None] * workspace.curvature.take(index, axis=0)
    return len(index)
