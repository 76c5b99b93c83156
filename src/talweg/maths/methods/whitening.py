"""The eigenvectors of a matrix gradient's covariances, between its rows and between its columns, as SOAP keeps them.

Matrices come in stacks, of shape (count, rows, columns), as NumPy arrays or as tensors, and `xp` is their library.
Each side is cut into equal blocks that have a covariance each, so the cost for each weight is bounded.
"""

import math
from typing import Any

#: A NumPy array or a tensor.
Array = Any
#: For each matrix and each block of a side, a square matrix. None leaves that side alone.
Blocks = Array | None

#: A step costs about twelve times this many operations for each weight. Blocks of 64 train measurably worse.
MAX_BLOCK = 128
#: A block of a side that must be cut is at most this many times the other side, which bounds a thin matrix's memory.
MAX_ASPECT = 4
#: A longer side is most likely a vocabulary, whose neighbours have nothing in common.
MAX_SIDE = 8192
#: The most steps between two updates of the eigenvectors.
MAX_INTERVAL = 40
#: Added to a covariance whose largest entry is 1, so that directions which no gradient has met stay as they are.
SHIFT = 1e-6


def block_length(side: int, other: int) -> int:
    """The largest divisor of a side that the limits allow. At 1 the side is not whitened."""
    if side > MAX_SIDE:
        return 1
    limit = side if side <= MAX_BLOCK else min(MAX_BLOCK, MAX_ASPECT * other)
    return next(length for length in range(limit, 0, -1) if side % length == 0)


def is_due(k: int) -> bool:
    """Whether step k updates the eigenvectors. They change fastest at first."""
    return k == 1 or k % min(2 * math.isqrt(k), MAX_INTERVAL) == 0


def transformed(x: Array, left: Blocks, right: Blocks) -> Array:
    """L x Rᵀ, for block-diagonal L and R."""
    if right is not None:
        x = (_column_blocks(x, right) @ right.mT).swapaxes(1, 2).reshape(x.shape)
    return x if left is None else (left @ _row_blocks(x, left)).reshape(x.shape)


def update_covariance(covariance: Array, g: Array, side: str, decay: float) -> None:
    """Add the products of g's rows for the left side, or of its columns for the right."""
    vectors = _row_blocks(g, covariance) if side == "left" else _column_blocks(g, covariance).mT
    covariance *= decay
    covariance += vectors @ vectors.mT


def next_basis(xp: Any, covariance: Array, basis: Array) -> Array:
    """One step of orthogonal iteration. Unlike an eigendecomposition it cannot fail, so no host has to wait for it."""
    largest = xp.amax(covariance, axis=(2, 3), keepdims=True).clip(min=xp.finfo(basis.dtype).tiny)
    return flushed(xp, xp.linalg.qr((covariance / largest) @ basis + SHIFT * basis)[0])


def negligible(xp: Any, like: Array) -> float:
    """The square of anything smaller is lost."""
    return math.sqrt(xp.finfo(like.dtype).tiny)


def flushed(xp: Any, x: Array) -> Array:
    """With zeros for numbers that are on their way to being subnormal, which slows a matrix product many times."""
    return x * (abs(x) > negligible(xp, x))


def _row_blocks(x: Array, blocks: Array) -> Array:
    return x.reshape(*blocks.shape[:3], -1)


def _column_blocks(x: Array, blocks: Array) -> Array:
    return x.reshape(*x.shape[:2], *blocks.shape[1:3]).swapaxes(1, 2)
