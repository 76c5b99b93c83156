"""Bounds on what rounding does to one evaluation of the objective. docs/certificate.md says how they are used.

A sum in which no term passes through more than m roundings is within m × UNIT × Σ|terms| of the true one, in whatever
order it is added (Higham, 2002, Accuracy and stability of numerical algorithms, chapter 4).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.kernels import passes
from talweg.maths.elementary import EPSILON, Value
from talweg.maths.losses.base import Loss

#: The relative error of one operation.
UNIT = EPSILON / 2
#: The roundings that are allowed for a short formula, such as one row's loss, and for the weights' normalisation.
FORMULA = 8
#: The exponential of this is still finite.
MAX_EXPONENT = 700.0


@dataclass(frozen=True)
class Extent:
    """How large the numbers in the rows are, and how long their sums. Those of two blocks add up to that of both."""

    #: No value of a column is larger in size. The intercept's is last.
    largest: np.ndarray
    largest_offset: float
    #: The most products in a score.
    row_length: int
    #: The most rows in a block, and the most roundings that a term passes through in a block's gradient.
    block_rows: int
    block_depth: int
    blocks: int = 1

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(
            np.maximum(self.largest, other.largest),
            max(self.largest_offset, other.largest_offset),
            max(self.row_length, other.row_length),
            max(self.block_rows, other.block_rows),
            max(self.block_depth, other.block_depth),
            self.blocks + other.blocks,
        )


def evaluate_with_extent(
    block: Block, W: np.ndarray, loss: Loss, damping: float
) -> tuple[float, np.ndarray, np.ndarray, Extent]:
    """`passes.evaluate`, which in the same read of the rows finds their extent."""
    X, largest = block.X, np.zeros(block.X.shape[1])
    sums = passes.evaluate(block, W, loss, damping, largest)
    offset = float(abs(block.offset).max()) if len(block.offset) else 0.0
    depth = passes.gradient_depth(X, len(W))
    return *sums, Extent(np.append(largest, 1.0), offset, passes.row_length(X), len(block), depth)


class Rounding(NamedTuple):
    """Bounds on the errors in a `Point`."""

    objective: float
    #: Of any score, beyond the rounding of the score itself.
    score: float
    #: Of an entry of the gradient, over its column's `Extent.largest`. The entry's own rounding comes on top.
    gradient: float
    #: Σs|slope|
    slope_mass: float
    #: Whether the sums were compensated.
    precise: bool = False


def sum_error(roundings: int, precise: bool) -> float:
    """The error of a sum as a share of Σ|terms|. Compensation squares it."""
    error = (roundings + FORMULA) * UNIT
    return 2 * error**2 if precise else error


def score_error(extent: Extent, W: np.ndarray, precise: bool) -> float:
    """It is large where the terms of a score are, however far they cancel."""
    terms = np.abs(W) * extent.largest
    sizes = np.minimum(terms.sum(axis=1), extent.row_length * terms[:, :-1].max(axis=1, initial=0.0) + terms[:, -1])
    return sum_error(extent.row_length, precise) * (float(sizes.max()) + extent.largest_offset)


def plain_rounding(extent: Extent, W: np.ndarray, loss: Loss, objective: float, masses: np.ndarray) -> Rounding:
    """For `passes.evaluate`, which gave these masses. `objective` bounds the sum of the sizes of F's terms."""
    slope, curvature = masses.tolist()
    error = score_error(extent, W, False)
    relative = sum_error(extent.block_depth + extent.blocks, False)
    of_scores = float(_loss_error(loss, slope, curvature, error + FORMULA * UNIT * _least_score(loss)))
    return Rounding(of_scores + (relative + _other_sums(extent, W, loss)) * objective, error, relative * slope, slope)


def precise_rounding(
    extent: Extent, W: np.ndarray, loss: Loss, objective: float, masses: np.ndarray, of_scores: float
) -> Rounding:
    """For `compensated.evaluate`. `of_scores` is the total of `rows_error`."""
    slope = float(masses[0])
    pairwise = math.ceil(math.log2(extent.block_rows)) + extent.blocks  # the order of NumPy's and PyTorch's sums
    of_objective = of_scores + (sum_error(pairwise, False) + _other_sums(extent, W, loss)) * objective
    of_gradient = sum_error(extent.block_rows + extent.blocks, True) * slope
    return Rounding(of_objective, score_error(extent, W, True), of_gradient, slope, precise=True)


def rows_error(block: Block, loss: Loss, shared: float, relative: float) -> float:
    """What the weighted loss may change by, if each score is off by a shared amount and a share of its own size.

    A huge score, far down a flat tail, then says nothing of the others.
    """
    live, workspace = block.weight > 0, block.workspace
    error = shared + relative * (abs(workspace.scores[live]) + _least_score(loss))
    if loss.outputs > 1:
        each = _loss_error(loss, abs(workspace.slopes[live]), workspace.curvature[live], error)
    else:  # a convex loss is steepest at one end, and the workspace's slopes may be those of a smoothed one
        y, z = block.y[live, None], workspace.scores[live]
        steepest = np.maximum(abs(loss.slope(y, z - 2 * error)), abs(loss.slope(y, z + 2 * error)))
        each = np.maximum(steepest, abs(workspace.slopes[live])) * error
    return float((block.weight[live] @ each).sum())


def _loss_error(loss: Loss, slope: Value, curvature: Value, error: Value) -> Value:
    """From Taylor's theorem. A kink or a jump in the curvature may lie within the error, so those take their worst."""
    if loss.link == "identity":
        if not loss.smooth:
            low, high = loss.domain(0.0)  # the range of its slopes
            return (high - low) * error
        curvature = loss.most_curvature if math.isfinite(loss.most_curvature) else curvature
        return (slope + curvature * error) * error  # a power of a Python float would raise where this overflows
    if loss.outputs > 1:
        curvature = 4 * slope  # all the scores may move, and the slopes hold the wrong classes' probabilities
    # Under a link, the curvature grows by at most a factor e for each unit of the score.
    return slope * error + curvature * error * np.expm1(np.minimum(error, MAX_EXPONENT))


def _least_score(loss: Loss) -> float:
    """Under a link, a score near zero is still a difference of numbers near one."""
    return 0.0 if loss.link == "identity" else 1.0


def _other_sums(extent: Extent, W: np.ndarray, loss: Loss) -> float:
    """The relative error of the penalty and, for a loss that is smoothed, of the sum by `passes.along`."""
    along = 0 if loss.smooth else min(extent.block_rows, passes.LINE_RUN) + extent.block_rows // passes.LINE_RUN
    return sum_error(int(np.count_nonzero(W)) + along, False)
