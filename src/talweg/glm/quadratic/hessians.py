"""A block's part of a whole Hessian, and the curvatures that one may be made from."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from talweg.blocks.matrix import Csr
from talweg.blocks.rows import Block
from talweg.kernels import passes
from talweg.kernels.gram import GramRequest, gram
from talweg.maths.losses.base import Loss

#: The curvature of each row and score, at the latest point.
Curvatures = Callable[[Block, Loss], np.ndarray]


def observed(block: Block, loss: Loss) -> np.ndarray:
    return block.state["curvature"]


def expected(block: Block, loss: Loss) -> np.ndarray:
    """A likelihood's curvature is linear in the target, so its expectation is its value at the mean."""
    z = block.state["scores"]
    return loss.curvature(loss.mean(z), z)


def greatest(block: Block, loss: Loss) -> np.ndarray:
    """The bound that holds everywhere, if the loss has one."""
    most = loss.most_curvature
    return observed(block, loss) if np.isinf(most) else np.full((len(block), 1), most)


def hessian(block: Block, loss: Loss, curvatures: Curvatures) -> np.ndarray:
    """Indexed by score, column, score and column."""
    h, p, live = curvatures(block, loss), block.X.shape[1] + 1, block.every[block.weight > 0]
    K, request = h.shape[1], GramRequest(np.arange(p), np.zeros(p), False, isinstance(block.X, Csr))

    def weighted(factor: np.ndarray) -> np.ndarray:
        return gram(block.X, live, (block.weight * factor)[live], request)[0]

    if K == 1:
        return weighted(h[:, 0])[None, :, None, :]
    return by_pairs_of_classes(np.zeros((K, p, K, p)), lambda a, b: -weighted(h[:, a] * h[:, b]))


def hessian_times(block: Block, loss: Loss, curvatures: Curvatures, V: np.ndarray) -> np.ndarray:
    return passes.curvature_product(block.X, block.every, block.weight[:, None] * curvatures(block, loss), V)


def by_pairs_of_classes(matrix: np.ndarray, between: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """Fill a matrix of zeros from its blocks for the classes a < b. As in diag(p) − ppᵀ, each row sums to zero."""
    for a, b in combinations(range(len(matrix)), 2):
        matrix[a, :, b] = matrix[b, :, a] = pair = between(a, b)
        matrix[a, :, a] -= pair
        matrix[b, :, b] -= pair
    return matrix
