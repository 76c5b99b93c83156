"""The constants that a named method's theory sets its rate from."""

import math

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.oracle import Oracle
from talweg.kernels.moments import row_squares
from talweg.maths.losses.base import Loss
from talweg.maths.methods.rule import Geometry


def row_geometry(oracle: Oracle, batch: int) -> Geometry:
    """For steps on single rows or batches from the latest point. No batch exceeds its smoothness."""
    problem, point = oracle.problem, oracle.latest
    assert point
    rows, l2 = problem.rows, problem.penalty.l2
    constants = np.array(rows.each(_row_constants, problem.loss, problem.intercept))
    oracle.passes += 1
    worst = rows.count * constants[:, 0].max()
    typical, squared_gradient, squared_row, slope = constants[:, 1:].sum(axis=0)
    smoothness = worst / batch + typical * (1 - 1 / batch) + l2.max() if problem.loss.smooth else math.inf
    # A score moves by about one under a link, and by about a residual without one.
    score_change = 1.0
    if problem.loss.link == "identity" and slope > 0:
        score_change = (point.objective - problem.penalty.value(point.W)) / slope
    return Geometry(
        smoothness=smoothness or 1.0,
        strong_convexity=float(l2[:-1].min()),
        gradient=math.sqrt(squared_gradient) or 1.0,
        distance=score_change * math.sqrt(point.W.size / (squared_row or 1.0)) or 1.0,
        dimension=point.W.size,
        epoch=math.ceil(rows.count / batch),
    )


def _row_constants(block: Block, loss: Loss, intercept: bool) -> tuple[float, ...]:
    """The largest and the sum of the rows' weighted smoothness, and the means of ‖gradient‖², ‖x‖² and |slope|."""
    d, s, live = block.X.shape[1], block.weight, block.weight > 0
    squares = row_squares(block.X, np.zeros(d), np.ones(d)) + float(intercept)
    slopes = np.where(live, np.linalg.norm(block.workspace.slopes, axis=1), 0.0)
    curvature = np.full(len(block), loss.most_curvature)
    if math.isinf(loss.most_curvature):  # no bound holds everywhere: take one for scores from here to the target
        curvature = np.where(live, block.workspace.curvature[:, 0] + slopes, 0.0)
    smoothness = s * curvature * squares
    return smoothness.max(), smoothness.sum(), s @ (slopes**2 * squares), s @ squares, s @ slopes
