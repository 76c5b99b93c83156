"""A second level for the preconditioner of many classes.

Softmax's curvature between two classes comes from the rows that confuse those two, so one matrix for all the classes
fits it badly. The whole Hessian is too large, but it matters only in the directions where the rows outweigh the ridge.
So it is formed on a few leading principal directions, and the shared matrix serves for what is orthogonal to them.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from talweg.blocks.random import draw, key_of
from talweg.blocks.rows import Block
from talweg.blocks.workspace import SampleName
from talweg.glm.oracle import Oracle
from talweg.glm.quadratic.cholesky import PartialCholesky
from talweg.glm.quadratic.hessians import (
    by_pairs_of_classes,
    flattened,
    shared_curvature,
    uncentred,
    weighted_own_curvature,
)
from talweg.kernels import passes
from talweg.maths.lbfgs import Operator

#: Directions are ranked by their curvature over the ridge. This share of the diagonal counts as ridge too, so that a
#: column's units do not decide.
DIAGONAL_SHARE = 0.01
#: Steps of subspace iteration from a random start. More were measured to save no passes.
ITERATIONS = 2
#: Each class has about this many rows for each direction, which gives its blocks to about a fifth.
ROWS_PER_DIRECTION = 25
#: The share of the diagonal that is added to it, since the classes' common part has no curvature but the ridge.
RIDGE = 1e-10


class Directions(NamedTuple):
    """A row for each direction, in centred variables. The last is the intercept's, and basis × dualᵀ = I."""

    basis: np.ndarray
    dual: np.ndarray


def principal_directions(
    oracle: Oracle, name: SampleName, rank: int, centre: np.ndarray, diagonal: np.ndarray
) -> Directions | None:
    """Of the shared matrix on the sample `name`, whose diagonal is given. There are none if no column varies.

    Halko, Martinsson and Tropp (2011), Finding structure with randomness.
    """
    used = np.append((oracle.movable & (diagonal > 0))[:-1], False)
    if not used.any():  # the kernels take at least one score
        return None
    root = np.sqrt(np.where(used, oracle.problem.penalty.l2 + DIAGONAL_SHARE * diagonal, 0.0))
    scale = np.where(used, 1 / root, 0.0)
    vectors = np.random.default_rng(oracle.next_seed()).standard_normal((min(rank, used.sum()), len(used)))
    for _ in range(ITERATIONS):
        products = oracle.problem.rows.total(_shared_product, name, uncentred(vectors * scale, centre))
        vectors = (products - products[:, -1:] * centre) * scale
    vectors = np.linalg.qr(vectors.T)[0].T
    intercept = np.eye(1, len(used), len(used) - 1)
    return Directions(np.vstack([vectors * scale, intercept]), np.vstack([vectors * root, intercept]))


class CoarseSpace:
    """The Hessian of the loss along some directions, from the sample `name`, with each class's total curvature."""

    def __init__(
        self, oracle: Oracle, name: SampleName, directions: Directions, centre: np.ndarray, class_mass: np.ndarray
    ) -> None:
        self.directions, self.classes = directions, len(class_mass)
        per_curvature = ROWS_PER_DIRECTION * len(directions.basis) / np.maximum(class_mass, 1e-300)
        V, key = uncentred(directions.basis[:-1], centre), key_of(oracle.next_seed())
        self.pairs = oracle.problem.rows.total(_pair_blocks, name, V, per_curvature, key)

    def inverse(self, shared: Operator, ridge: np.ndarray, intercept: bool) -> Operator:
        """The `shared` inverse, with the whole Hessian's in its place along the directions."""
        (basis, dual), K, pairs = self.directions, self.classes, iter(self.pairs)
        blocks = by_pairs_of_classes(K, len(basis), lambda a, b: -next(pairs))
        blocks[range(K), range(K)] += basis * ridge @ basis.T
        matrix = flattened(blocks)
        free = np.tile(np.append(np.full(len(basis) - 1, True), intercept), K)
        factor = PartialCholesky(matrix, matrix.diagonal(), np.arange(len(free)), RIDGE * matrix.diagonal(), free)

        def solve(G: np.ndarray) -> np.ndarray:
            coarse = G @ basis.T
            V = shared(G - coarse @ dual)
            V += (factor.solve(coarse.reshape(1, -1)).reshape(K, -1) - V @ dual.T) @ basis
            return V

        return solve


def _shared_product(block: Block, name: SampleName, V: np.ndarray) -> np.ndarray:
    index, omega = getattr(block.workspace, name)
    shared = shared_curvature(weighted_own_curvature(omega))
    return passes.weighted_sum(block.X, index, shared[:, None] * passes.scores(block.X, index, V))


def _pair_blocks(
    block: Block, name: SampleName, V: np.ndarray, per_curvature: np.ndarray, key: np.uint64
) -> np.ndarray:
    """Σ ω p_a p_b zzᵀ for the classes a < b, where z is a row along V. Each pair draws the rows that confuse it."""
    index, omega = getattr(block.workspace, name)
    Z = np.column_stack([np.asarray(passes.scores(block.X, index, V)), np.ones(len(index))])
    omega = np.asarray(omega).T.copy()
    probability, pairs = omega / omega.sum(axis=0), list(combinations(range(len(omega)), 2))
    blocks = np.empty((len(pairs), Z.shape[1], Z.shape[1]))
    for number, (a, b) in enumerate(pairs):
        weight, first = omega[a] * probability[b], len(pairs) * block.first + number * len(block)
        kept, chance = draw(weight, max(per_curvature[a], per_curvature[b]), 0.0, key, first)
        rows = Z.take(kept, axis=0)
        rows *= np.sqrt(weight.take(kept) / chance)[:, None]
        np.matmul(rows.T, rows, out=blocks[number])
    return blocks
