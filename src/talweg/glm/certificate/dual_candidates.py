"""Candidates for the dual point θ. Each names some rows of a block, and how their θ differs from their slope.

Nothing here needs to be right: the certificate makes whatever it is given feasible before it computes a bound.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from talweg.blocks.random import spread
from talweg.blocks.rows import Block
from talweg.blocks.workspace import SampleName
from talweg.glm.quadratic.sampled_hessian import SampledHessian
from talweg.kernels import passes

DualCandidate = Callable[[Block], tuple[np.ndarray, np.ndarray]]

#: At least so many rows of a block are offered, so that each changes little when the intercept is balanced.
MIN_OFFERED = 4096


def slopes(share: float) -> DualCandidate:
    """θ = loss′(z), with a share of the rows offered for balancing. Without an intercept, that may be zero."""
    return partial(_slopes, share)


def linearised(hessian: SampledHessian, change: np.ndarray) -> DualCandidate:
    """θ = loss′(z) + loss″(z) x·Δ, the slopes expected after a Newton step Δ.

    The rows of the Hessian's sample stand in for the rest, each taking the change of all that it stands for.
    """
    return partial(_linearised, hessian.name, change)


def dual_iterate(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The θ that dual coordinate ascent keeps."""
    return block.every, block.workspace.theta - block.workspace.slopes


def _slopes(share: float, block: Block) -> tuple[np.ndarray, np.ndarray]:
    index = spread(len(block), max(int(share * len(block)), MIN_OFFERED) if share else 1, block.first)
    return index, np.zeros((len(index), block.workspace.slopes.shape[1]))


def _linearised(name: SampleName, change: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    index, omega = getattr(block.workspace, name)
    return index, passes.slope_change(omega, passes.scores(block.X, index, change)) / block.weight.take(index)[:, None]
