"""The certificate for several points of a path at once, against all the columns.

The dual point is θ = loss′(z), shrunk until it is feasible, as in glm/certificate/duality.py. The loss's Fenchel-Young
gap is convex in θ, so shrinking θ by a share adds at most that share of the loss's height above its floor. A group that
is at zero, and whose v is inside the dual ball with all its error, adds nothing. Only the others need the penalty's
formulas, and nothing that the solver screened out is taken on trust.

The intercept and the columns without a penalty need v = 0 exactly. Let a be a row's values in them, M = Σ s|θ|aaᵀ and
Mu = v. Multiplying each θ by 1 − sign(θ) a·u makes v vanish there. No |a·u| exceeds the product c of the largest a's
length and v's length under M⁻¹, so after a division by 1 + c, each θ has only shrunk, by a share of at most 2c.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from talweg.glm.certificate.duality import BALANCED, ROUNDING, bound_from
from talweg.glm.paths.columns import Columns, Evaluation, Targets
from talweg.glm.paths.entering import Entering
from talweg.glm.paths.newton import TrialFit
from talweg.glm.problem import Point
from talweg.glm.rounding import Extent, Rounding, plain_rounding, sum_error
from talweg.kernels.paths.progress import largest_ratios
from talweg.maths.linear_algebra import scaled_eigh
from talweg.maths.losses.base import Loss

#: A group this near the edge of the dual ball is left to the penalty's formulas. It is far above any rounding.
NEAR_EDGE = 1e-6
#: An inverse's root is enlarged by this share, and is used only if rounding can have changed it by the square of that.
SLACK = 0.1
#: NumPy adds along a row by pairs, down to runs of this length.
NUMPY_RUN = 128


class Measured(NamedTuple):
    """A point's loss, and the dual point that goes with it."""

    value: float
    rounding: Rounding
    #: The columns without a penalty on which v is made zero.
    balanced: np.ndarray
    #: The share by which θ is shrunk to balance them and the intercept, and any other part of the gap.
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

    def __init__(self, columns: Columns, targets: Targets, entering: Entering, intercept: bool) -> None:
        self.columns, self.targets, self.entering, self.intercept = columns, targets, entering, intercept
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
        free = self.entering.free(fit.columns, fit.w)
        cut = self._cut(loss, free, rounding) if loss.mass else 0.0
        return Measured(loss.value, rounding, free, cut, 0.0, (loss.length, cut * loss.length))

    def _cut(self, loss: Evaluation, free: np.ndarray, rounding: Rounding) -> float:
        """2c. For the intercept alone, M is the mass and every a is one."""
        if not len(free):
            return 2 * (1 + BALANCED) * (abs(loss.imbalance) + rounding.gradient) / loss.mass if self.intercept else 0.0
        columns = self.columns
        A = np.vstack([columns.dense(columns.slots[free]), np.ones((int(self.intercept), columns.rows))])
        root = inverse_root((A * np.abs(loss.slopes)) @ A.T, sum_error(columns.rows, False))
        if root is None:
            return math.inf
        terms = A * loss.slopes
        pairwise = NUMPY_RUN + math.ceil(math.log2(columns.rows))
        length = longest(root, terms.sum(axis=1), sum_error(pairwise, False) * np.abs(terms).sum(axis=1))
        return 2 * length * math.sqrt(np.square(root.T @ A).sum(axis=0).max(where=loss.slopes != 0, initial=0.0))


def inverse_root(matrix: np.ndarray, error: float) -> np.ndarray | None:
    """An R with RRᵀ no less than the matrix's inverse, or None if it may be singular.

    On a unit diagonal, each entry of the matrix is known to within `error`.
    """
    if not np.isfinite(matrix).all():
        return None
    decomposition = scaled_eigh(matrix)
    if not decomposition.values[0] > len(matrix) * (error + sum_error(len(matrix), False)) / SLACK**2:
        return None
    return (1 + SLACK) * decomposition.inverse_root(np.ones(len(matrix), bool))


def longest(root: np.ndarray, v: np.ndarray, error: np.ndarray) -> float:
    """The largest length of Rᵀg for any g within `error` of v."""
    return float(np.linalg.norm(v @ root) + np.linalg.norm(error @ np.abs(root)))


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
        if not point.cut + point.extra < math.inf:
            yield point.value + fit.alpha * unit.value(w), math.inf
            continue
        # The penalty and its conjugate are alpha times those of alpha = 1, at v/alpha.
        alpha, v = fit.alpha, v / fit.alpha
        error[0, :-1] = np.dot(point.errors, scales) / alpha + ROUNDING * np.abs(v[0, :-1])
        balanced = np.searchsorted(columns, point.balanced)
        v[0, balanced] = error[0, balanced] = 0.0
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
    return np.flatnonzero(entering.whole_groups(deciding))
