"""Candidates for the dual point θ. Each names some rows of a block, and how their θ differs from their slope.

Nothing here needs to be right: the certificate repairs and judges whatever it is given.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from talweg.blocks.random import spread
from talweg.blocks.rows import Block
from talweg.glm.quadratic.curvature import SampledHessian
from talweg.kernels import passes

DualCandidate = Callable[[Block], tuple[np.ndarray, np.ndarray]]


def slopes(share: float) -> DualCandidate:
    """θ = loss′(z), with a share of the rows offered for repair."""
    return partial(_slopes, share)


def linearised(curvature: SampledHessian, change: np.ndarray) -> DualCandidate:
    """θ = loss′(z) + loss″(z) x·Δ, the slopes expected after a Newton step Δ.

    The rows of the curvature's sample stand in for the rest, each taking the change of all that it stands for.
    """
    return partial(_linearised, curvature.name, change)


def kept(name: str) -> DualCandidate:
    """The θ that a dual solver keeps beside the rows."""
    return partial(_kept, name)


def _slopes(share: float, block: Block) -> tuple[np.ndarray, np.ndarray]:
    index = spread(len(block), max(int(share * len(block)), 4096), block.first)
    return index, np.zeros((len(index), block.state["slopes"].shape[1]))


def _linearised(name: str, change: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    index, omega = block.state[name]
    return index, passes.bend(omega, passes.scores(block.X, index, change)) / block.weight[index, None]


def _kept(name: str, block: Block) -> tuple[np.ndarray, np.ndarray]:
    return block.every, block.state[name] - block.state["slopes"]
