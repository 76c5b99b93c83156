"""The constants that a named method's theory sets its rate from."""

import math

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.problem import Point, Problem
from talweg.kernels.moments import row_squares
from talweg.maths.losses.base import Loss
from talweg.maths.methods.rule import Geometry


def row_geometry(problem: Problem, point: Point, batch: int) -> Geometry:
    """For steps on single rows or batches. Its smoothness holds for the worst row, so no batch exceeds it."""
    problem.visit(point)
    rows, l2 = problem.rows, problem.penalty.l2
    found = np.array(rows.each(_row_constants, problem.loss, problem.intercept))
    problem.passes += 1
    worst, (typical, gradient, square, slope) = rows.count * found[:, 0].max(), found[:, 1:].sum(axis=0)
    smoothness = worst / batch + typical * (1 - 1 / batch) + l2.max() if problem.loss.smooth else math.inf
    # A score moves by about one under a link, and by about a residual without one.
    score = 1.0
    if problem.loss.link == "identity" and slope > 0:
        score = (point.objective - problem.penalty.value(point.W)) / slope
    variables = problem.shape[0] * problem.shape[1]
    distance = score * math.sqrt(variables / (square or 1.0))
    steps = math.ceil(rows.count / batch)
    return Geometry(
        smoothness or 1.0, float(l2[:-1].min()), math.sqrt(gradient) or 1.0, distance or 1.0, variables, steps
    )


def _row_constants(block: Block, loss: Loss, intercept: bool) -> tuple[float, ...]:
    d, s, live = block.X.shape[1], block.weight, block.weight > 0
    squares = row_squares(block.X, np.zeros(d), np.ones(d)) + intercept
    slopes = np.where(live, np.linalg.norm(block.state["slopes"], axis=1), 0.0)
    curvature = np.full(len(block), loss.most_curvature)
    if math.isinf(loss.most_curvature):  # no bound holds everywhere: take one for scores from here to the target
        curvature = np.where(live, block.state["curvature"][:, 0] + slopes, 0.0)
    smoothness = s * curvature * squares
    return smoothness.max(), smoothness.sum(), s @ (slopes**2 * squares), s @ squares, s @ slopes
