"""Whether the classes can be separated at no cost in penalty, so that no finite optimum exists."""

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.oracle import Oracle
from talweg.kernels import passes


def separable(oracle: Oracle) -> bool:
    """Whether the latest point's coefficients that may grow for nothing put every row in its own class."""
    problem, penalty = oracle.problem, oracle.problem.penalty
    if problem.loss.link != "logit" or not penalty.unpenalised.any() or problem.rows.total(_doubtful):
        return False
    if penalty.absent:
        return True
    assert oracle.latest
    W = oracle.latest.W
    direction = np.where(penalty.unpenalised & np.isinf(penalty.room(W, W)), W, 0.0)
    direction[:, -1] = W[:, -1]
    oracle.passes += 1
    return not problem.rows.total(_misplaced, direction)


def _doubtful(block: Block) -> int:
    """Rows whose own class has a probability of a half or less. With offsets, separation proves nothing.

    A proportion between 0 and 1 is in both classes, so nothing separates it.
    """
    in_both = (block.y > 0) & (block.y < 1)
    doubtful = ((np.abs(block.workspace.slopes) >= 0.5).any(axis=1) | in_both) & (block.weight > 0)
    return int(np.count_nonzero(doubtful)) + len(block.offset)


def _misplaced(block: Block, direction: np.ndarray) -> int:
    """Rows for which another class scores as high as their own."""
    live = block.every[block.weight > 0]
    z, y = passes.scores(block.X, live, direction), block.y[live].astype(np.intp)
    if z.shape[1] == 1:
        return int(np.count_nonzero(z[:, 0] * (2 * y - 1) <= 0))
    own = z[block.every[: len(live)], y]
    return int(np.count_nonzero(z >= own[:, None])) - len(live)
