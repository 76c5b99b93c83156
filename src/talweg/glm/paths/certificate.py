"""The certificate for several points of a path at once, against all the columns.

The dual point is θ = loss′(z), shrunk until it is feasible, as in glm/certificate/duality.py. The loss's Fenchel-Young
gap is convex in θ, so shrinking θ by a share adds at most that share of the loss's height above its floor. A group that
is at zero, and whose v is inside the dual ball with all its error, adds nothing. Only the others need the penalty's
formulas, and nothing that the solver screened out is taken on trust.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from talweg.glm.certificate.duality import BALANCED, ROUNDING, bound_from
from talweg.glm.paths.columns import Columns, Targets
from talweg.glm.paths.entering import Entering
from talweg.glm.paths.newton import TrialFit
from talweg.glm.problem import Point
from talweg.glm.rounding import Extent, Rounding, plain_rounding, sum_error
from talweg.kernels.paths.progress import largest_ratios
from talweg.maths.losses.base import Loss

#: A group this near the edge of the dual ball is left to the penalty's formulas. It is far above any rounding.
NEAR_EDGE = 1e-6


class Measured(NamedTuple):
    """A point's loss, and the dual point that goes with it."""

    value: float
    rounding: Rounding
    #: The share by which θ is shrunk to balance the intercept, and any other part of the gap.
    cut: float
    extra: float
    #: The error of v is at most the dot product of these with a column's `Gradients.scales`.
    errors: tuple[float, float]


class Gradients(NamedTuple):
    #: Xᵀ(sθ), a row for each point.
    v: np.ndarray
    #: Two rows, with a number for each column.
    scales: np.ndarray
    points: list[Measured]


class RowPass:
    """Measures points on the rows themselves, all in one read of X."""

    def __init__(self, columns: Columns, targets: Targets, intercept: bool) -> None:
        self.columns, self.targets, self.intercept = columns, targets, intercept
        self.scales = np.stack([columns.product_errors, columns.norms])
        self.largest_offset = 0.0 if targets.offset is None else float(np.abs(targets.offset).max())

    def measure(self, fits: Sequence[TrialFit]) -> Gradients:
        slopes = np.empty((len(fits), self.columns.rows))
        points = [self._measured(fit, line) for fit, line in zip(fits, slopes, strict=True)]
        return Gradients(self.columns.all_products(slopes), self.scales, points)

    def _measured(self, fit: TrialFit, slopes: np.ndarray) -> Measured:
        columns, targets, used = self.columns, self.targets, fit.w.nonzero()[0]
        support, w = fit.columns[used], fit.w[used]
        loss = targets.evaluate(targets.scores(columns.combination(columns.slots[support], w), fit.intercept))
        slopes[:] = loss.slopes
        # No value of a column is larger than its norm.
        largest, terms = np.append(columns.norms[support], 1.0), min(len(support), columns.row_length)
        extent = Extent(largest, self.largest_offset, terms + columns.threads, columns.rows, targets.depth)
        W, masses = np.append(w, fit.intercept)[None], np.array([loss.mass, loss.curvature])
        rounding = plain_rounding(extent, W, targets.loss, abs(loss.value) - 2 * min(targets.loss.floor, 0), masses)
        # The heavier sign of θ has half the mass or more, so a cut of this share of it would make Σsθ zero.
        cut = 2 * (abs(loss.imbalance) + rounding.gradient) / loss.mass if self.intercept and loss.mass else 0.0
        cut *= 1 + BALANCED
        return Measured(loss.value, rounding, cut, 0.0, (loss.length, cut * loss.length))


def proved_gaps(
    entering: Entering, loss: Loss, fits: Sequence[TrialFit], gradients: Gradients
) -> Iterator[tuple[float, float]]:
    """Each fit's objective, and a bound on how far that is above its minimum. The fits share their columns."""
    columns = _deciding(entering, fits, gradients)
    unit, scales = entering.unit.restricted(columns), gradients.scales[:, columns]
    W, V = np.zeros((2, len(fits), len(columns) + 1))
    V[:, :-1], error = gradients.v[:, columns], np.zeros((1, len(columns) + 1))
    _, here, there = np.intersect1d(columns, fits[0].columns, assume_unique=True, return_indices=True)
    W[:, here] = np.array([fit.w[there] for fit in fits])
    relative = sum_error(len(columns), False)
    for fit, point, w, v in zip(fits, gradients.points, W[:, None], V[:, None], strict=True):
        # The penalty and its conjugate are alpha times those of alpha = 1, at v/alpha.
        alpha, v = fit.alpha, v / fit.alpha
        error[0, :-1] = np.dot(point.errors, scales) / alpha + ROUNDING * np.abs(v[0, :-1])
        penalty, factor = alpha * unit.value(w), unit.dual_scale(w, v, error)
        rounding = point.rounding._replace(objective=point.rounding.objective + 2 * relative * penalty)
        gap = alpha * unit.fenchel_young_gap(w, factor * v, factor * error) + point.extra
        gap += (1 - factor + point.cut) * (point.value + rounding.objective - loss.floor)
        objective = point.value + penalty
        bound = bound_from(Point(w, objective, loss, objective, v, rounding), gap, rounding.slope_mass)
        gap = max(objective - bound, 0.0) + rounding.objective
        yield objective, gap if gap < math.inf and point.cut < 1 else math.inf


def _deciding(entering: Entering, fits: Sequence[TrialFit], gradients: Gradients) -> np.ndarray:
    """All the columns but the groups that are at zero, and well inside the dual ball, at every one of the points."""
    inverse = 1 / np.array([fit.alpha for fit in fits])
    worst = np.zeros(gradients.v.shape[1] + 1)
    largest_ratios(gradients.v, inverse, worst)
    worst[:-1] += (np.array([point.errors for point in gradients.points]) * inverse[:, None]).max(
        axis=0
    ) @ gradients.scales
    deciding = ~(entering.unit.dual_norm(worst[None])[0, :-1] < 1 - NEAR_EDGE) | entering.always
    deciding[fits[0].columns] |= np.any([fit.w != 0 for fit in fits], axis=0)
    return np.flatnonzero(np.isin(entering.group, entering.group[deciding]) if entering.grouped else deciding)
