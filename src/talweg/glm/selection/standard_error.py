"""The standard error of a mean held-out loss, from sums that add up over blocks, folds and classes.

With weights s that sum to one over the held-out rows, its square is Σ s²(loss − mean)². The rows' terms are added into
buckets, each with a random sign, and the buckets' squares have that sum as their expectation (Alon, Matias and Szegedy,
1996). So no number is kept for each row, and a row's losses for several classes add up before they are squared.

Where the caller chose the folds, the rows of a fold may be alike, so each fold is one bucket and has no signs.
"""

from typing import NamedTuple

import numpy as np

from talweg.blocks.random import key_of, uniform
from talweg.blocks.rows import Block
from talweg.glm.selection.folds import FOLDS, held_out_scores, share_in_fold
from talweg.maths.losses.base import Loss

#: The standard error is exact up to so many rows, and within about one per cent beyond.
BUCKETS = 4096


class Sampling(NamedTuple):
    """What the independent units are: rows, their copies if the weights sum to a `total_count`, or whole folds."""

    total_count: float | None
    by_fold: bool


def bucket_sums(block: Block, loss: Loss, fold: int, sampling: Sampling, W: np.ndarray | None) -> np.ndarray:
    """For a fold's rows at their `held_out_scores`: the buckets' weighted losses, and below them their weights."""
    index = block.workspace.held_out
    weight = np.asarray((block.weight * share_in_fold(block, fold)).take(index))
    losses = np.asarray(loss.value(block.y.take(index)[:, None], held_out_scores(block, W)))[:, 0]
    losses, unit = np.where(weight > 0, losses, 0.0), np.asarray(index) + block.first
    if sampling.by_fold:
        unit = np.full(len(unit), fold)
    else:
        if sampling.total_count:  # c copies have c times the variance of one, and not c² times
            unit, weight = FOLDS * unit + fold, np.sqrt(weight / sampling.total_count)
        weight = np.where(uniform(key_of((BUCKETS,)), unit) < 0.5, weight, -weight)
    return np.stack([np.bincount(unit % BUCKETS, each, BUCKETS) for each in (weight * losses, weight)])


def deviations(sums: np.ndarray, means: np.ndarray, held_out_share: float) -> np.ndarray:
    """Each bucket's part of the error, for each alpha, given the `bucket_sums` of all the folds and the mean losses."""
    return (sums[:, 0] - means[:, None] * sums[:, 1]) / held_out_share


def standard_errors(parts: np.ndarray, units: float) -> np.ndarray:
    """From the `deviations` of so many independent units, one of which was spent on the mean."""
    return np.sqrt(np.square(parts).sum(axis=1) * units / max(units - 1, 1))
