"""Whether directions in which the Hessian has no curvature really leave every score as it is.

The Hessian holds squares, so it cannot tell an exact dependence among the columns from one that holds to eight digits.
Along the second kind the optimum may lie far away, so the difference is settled on the rows themselves.
"""

from collections.abc import Iterator

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.oracle import Oracle
from talweg.kernels import compensated, passes
from talweg.kernels.moments import row_squares
from talweg.maths.elementary import EPSILON

#: A column that was computed from others is off by a few roundings, and so is a direction that was solved for.
ROUNDING = 16 * EPSILON
#: The rounding of a column's mean is excused only up to this multiple of its spread. Past that it is information.
MAX_MEAN = 64
#: A part of a direction below this share of the whole is rounding. What is left is good to the same number of digits.
NEGLIGIBLE = 1e-8
#: So no row may move by this share of its own terms, however small those are beside another row's.
MAX_SHARE = 1e-6
#: Scores are computed this many at a time, which is 8 MB.
BATCH = 2**20


def collinear(oracle: Oracle, directions: np.ndarray) -> bool:
    """`directions` holds several changes of W, one above another."""
    problem, stats = oracle.problem, oracle.stats
    spread, size = np.sqrt(np.append(stats.variance, 0.0)), stats.root_mean_square
    far = (spread > 0) & (size > MAX_MEAN * spread)
    size = np.where(far, MAX_MEAN * spread, np.where(size > 0, size, 1.0))
    centre = np.where(far, np.append(stats.mean, 0.0), 0.0)
    centred = directions.copy()
    if problem.intercept:
        centred[..., -1] += directions @ centre
    lengths = np.linalg.norm(centred * size, axis=(1, 2)).repeat(directions.shape[1])
    if directions.shape[1] > 1:  # softmax ignores what the classes share, though its rounding remains
        directions = directions - directions.mean(axis=1, keepdims=True)
    flat = directions.reshape(-1, len(size))
    oracle.passes += 4
    shift = np.zeros(len(flat))
    if far.any() and problem.intercept:  # a change that all rows share is the intercept's, which is resolved
        shift = problem.rows.total(_mean_change, flat)
    if problem.rows.total(_moved_rows, flat, shift, lengths, centre[:-1], size[:-1], bool(far.any())):
        return False

    # The sizes above may come from one wild row, which must not excuse the others. One mixture tests all directions.
    mixture = np.cos(np.arange(len(flat))) / np.where(lengths > 0, lengths, 1.0) @ flat
    mixture[np.abs(mixture) * np.where(stats.root_mean_square > 0, size, np.inf) < NEGLIGIBLE] = 0.0
    return not problem.rows.total(_rows_moved_by_their_terms, mixture[None])


def _changes(block: Block, directions: np.ndarray, precise: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the rows that have weight, and their scores along each direction."""
    live = block.every[block.weight > 0]
    for index in np.array_split(live, 1 + len(live) * len(directions) // BATCH):
        if precise:
            yield index, compensated.scores(block.X, index, directions, block.offset[:0])
        else:
            yield index, passes.scores(block.X, index, directions)


def _mean_change(block: Block, directions: np.ndarray) -> np.ndarray:
    return sum((block.weight[index] @ change for index, change in _changes(block, directions, True)), np.zeros(1))


def _moved_rows(
    block: Block,
    directions: np.ndarray,
    shift: np.ndarray,
    lengths: np.ndarray,
    centre: np.ndarray,
    size: np.ndarray,
    precise: bool,
) -> int:
    row_lengths = np.sqrt(1 + row_squares(block.X, centre, size**-2))
    return sum(
        int(np.count_nonzero(~(np.abs(change - shift) <= ROUNDING * row_lengths[index, None] * lengths)))
        for index, change in _changes(block, directions, precise)
    )


def _rows_moved_by_their_terms(block: Block, direction: np.ndarray) -> int:
    terms = np.sqrt(row_squares(block.X, 0 * direction[0, :-1], direction[0, :-1] ** 2) + direction[0, -1] ** 2)
    return sum(
        int(np.count_nonzero(~(np.abs(change[:, 0]) <= MAX_SHARE * terms[index])))
        for index, change in _changes(block, direction, False)
    )
