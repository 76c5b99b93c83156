"""A block's part of a Hessian, and the curvatures that one may be made from.

A Hessian is kept as blocks, indexed by two scores and then by two columns.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from talweg.blocks.coded import CodedMatrix
from talweg.blocks.matrix import Csr, Matrix
from talweg.blocks.rows import Block
from talweg.kernels import passes
from talweg.kernels.gram import GramRequest, gram
from talweg.maths.losses.base import Loss

#: The curvature of each row and score, at the latest point.
Curvatures = Callable[[Block, Loss], np.ndarray]


def observed(block: Block, loss: Loss) -> np.ndarray:
    return block.workspace.curvature


def expected(block: Block, loss: Loss) -> np.ndarray:
    """A likelihood's curvature is linear in the target, so its expectation is its value at the mean."""
    if loss.likelihood_family and loss.likelihood_family.canonical:
        return observed(block, loss)
    z = block.workspace.scores
    return loss.curvature(loss.mean(z), z)


def greatest(block: Block, loss: Loss) -> np.ndarray:
    """The bound that holds everywhere, if the loss has one."""
    bound = loss.most_curvature
    return observed(block, loss) if np.isinf(bound) else np.full((len(block), 1), bound)


def hessian(block: Block, loss: Loss, curvatures: Curvatures, request: GramRequest | None = None) -> np.ndarray:
    """On all the rows that have weight. By default it covers every column, uncentred."""
    p, live = block.X.shape[1] + 1, block.every[block.weight > 0]
    request = request or GramRequest(
        np.arange(p), np.zeros(p), wide=False, pairwise=isinstance(block.X, Csr | CodedMatrix)
    )
    return hessian_blocks(block.X, live, (block.weight[:, None] * curvatures(block, loss))[live], request)


def hessian_blocks(X: Matrix, index: np.ndarray, omega: np.ndarray, request: GramRequest) -> np.ndarray:
    """From these rows' weight × curvature, which for softmax is weight × probabilities."""
    if omega.shape[1] == 1:
        return gram(X, index, omega[:, 0], request)[0][None, None]
    probability = omega / omega.sum(axis=1, keepdims=True)

    def between(a: int, b: int) -> np.ndarray:
        return -gram(X, index, omega[:, b] * probability[:, a], request)[0]

    return by_pairs_of_classes(omega.shape[1], len(request.pivots), between)


def hessian_times(block: Block, loss: Loss, curvatures: Curvatures, V: np.ndarray) -> np.ndarray:
    return passes.curvature_product(block.X, block.every, block.weight[:, None] * curvatures(block, loss), V)


def by_pairs_of_classes(classes: int, size: int, between: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """All the blocks, from those for the classes a < b. As in diag(p) − ppᵀ, each row of blocks sums to zero."""
    blocks = np.zeros((classes, size, classes, size)).transpose(0, 2, 1, 3)  # so that `flattened` copies nothing
    for a, b in combinations(range(classes), 2):
        blocks[a, b] = blocks[b, a] = pair = between(a, b)
        blocks[a, a] -= pair
        blocks[b, b] -= pair
    return blocks


def flattened(blocks: np.ndarray) -> np.ndarray:
    """The square matrix, with one score's columns after another's."""
    scores, _, size, _ = blocks.shape
    return blocks.transpose(0, 2, 1, 3).reshape(scores * size, scores * size)


def uncentred(V: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Changes to coefficients of columns that are measured from `centre`, as changes to the user's."""
    V = V.copy()
    V[..., -1] -= V @ centre
    return V


def own_curvature(curvature: np.ndarray) -> np.ndarray:
    """The second derivative in each score alone."""
    return curvature if curvature.shape[1] == 1 else curvature * (1 - curvature)


def weighted_own_curvature(omega: np.ndarray) -> np.ndarray:
    """The same times each row's weight, from a sample's weight × curvature."""
    return omega if omega.shape[1] == 1 else omega * (1 - omega / _row_sums(omega)[:, None])


def shared_curvature(own: np.ndarray) -> np.ndarray:
    """From that, each row's weight in the one matrix that stands for every class's."""
    return own[:, 0] if own.shape[1] == 1 else _row_sums(own) / (own.shape[1] - 1)


def _row_sums(values: np.ndarray) -> np.ndarray:
    """NumPy's own sum along short rows takes several times as long."""
    return values @ np.ones(values.shape[1])


def slope_moments(block: Block) -> tuple[float, ...]:
    """The mean curvature and the mean squared slope of a score."""
    live, workspace = block.weight > 0, block.workspace
    terms = own_curvature(workspace.curvature), workspace.slopes**2
    return tuple(float(block.weight @ np.where(live, each.mean(axis=1), 0.0)) for each in terms)
