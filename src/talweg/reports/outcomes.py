"""Actual against expected: what a model says of each row, what happened, and whether bands of rows bear it out."""

import math
from typing import NamedTuple

import numpy as np

from talweg.glm.fit import fit_linear
from talweg.glm.predict import class_probabilities
from talweg.glm.settings import Settings
from talweg.maths.losses.logistic import Logistic
from talweg.tabular.features.target import Target
from talweg.tabular.fit.scored import Scored
from talweg.wording import quoted

#: A miss matters from this size on: as a share of a rate, of the odds, or of the residuals' standard deviation.
TOLERANCE = 0.1
#: An all but exact fit misses only by its penalty, so residuals count as at least this share of the target's spread.
MIN_RESIDUAL = 0.1
#: So many of the commonest classes are checked, and scores that are no probabilities can be rescaled for so many.
MAX_CLASSES_CHECKED, MAX_CLASSES_RESCALED = 10, 30
#: It keeps the rescaling of scores finite where they separate the classes.
RESCALING_ALPHA = 1e-6
#: A target within this share of the residuals' size of its predicted quantile is a tie, and lies on neither side.
TIE = 1e-2


class Outcomes(NamedTuple):
    """One quantity whose mean a model predicts. Each array has an entry for each row."""

    #: What it is, as in "the share of 'yes'".
    name: str
    actual: np.ndarray
    expected: np.ndarray
    #: What orders the rows, from the lowest prediction to the highest.
    predicted: np.ndarray
    weight: np.ndarray
    #: How far `expected` moves for a step of one in the score, or else in standard deviations of the residuals.
    unit: np.ndarray
    #: The variance of `actual` by the model, up to a factor.
    variance: np.ndarray
    #: Whether a miss is best told as a ratio.
    is_rate: bool = False


class Comparison(NamedTuple):
    """Means over bands of rows. Each array has an entry for each band, which is NaN if it has no rows."""

    share: np.ndarray
    actual: np.ndarray
    expected: np.ndarray
    #: The standard error of actual − expected.
    error: np.ndarray
    #: That difference, less any that all the rows share if that was asked for, and the size at which it matters.
    miss: np.ndarray
    tolerance: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return np.divide(self.miss, self.error, out=np.zeros(len(self.miss)), where=self.error > 0)

    @property
    def p_value(self) -> float:
        """Of Pearson's test that no band is off."""
        from scipy.special import chdtrc  # slow to import

        return float(chdtrc(max(np.count_nonzero(self.error > 0), 1), self.z @ self.z))

    @property
    def worst(self) -> int | None:
        """Of the bands whose miss matters and is over two standard errors, the one that surely misses by most."""
        counts = (np.abs(self.z) > 2) & (np.abs(self.miss) > self.tolerance)
        surely = (np.abs(self.miss) - 2 * self.error) / self.tolerance
        return int(np.where(counts, surely, -math.inf).argmax()) if counts.any() else None


class Comparer:
    """Compares outcomes with their expectations, in any bands.

    A band's variance is the largest of three: the model's own, scaled by the dispersion; that of the residuals, which
    holds if the model's is wrong; and that of their sums by group, which holds if the rows of a group miss alike.

    Parameters
    ----------
    outcomes : Outcomes
    counts : ndarray
        How many independent rows each stands for.
    groups : ndarray of int or None
        Each row's group.
    inflation : float
        The factor on a variance for the noise that the model took from its training rows.
    """

    def __init__(self, outcomes: Outcomes, counts: np.ndarray, groups: np.ndarray | None, inflation: float) -> None:
        self.outcomes, self.groups, self.inflation = outcomes, groups, inflation
        self.shares = outcomes.weight / outcomes.weight.sum()
        self._expected, self._units = self.shares * outcomes.expected, self.shares * outcomes.unit
        self._residuals = self.shares * outcomes.actual - self._expected
        self._squares = self._residuals**2 / counts
        by_model = self.shares * outcomes.variance
        self._by_model = by_model * (self._squares.sum() / (by_model.sum() or 1.0))

    def compare(self, codes: np.ndarray, net: bool = False, by_group: bool = True) -> Comparison:
        """By each row's band. With `net`, a miss that all the rows share is no band's fault."""
        parts = self.shares, self._expected, self._residuals, self._units, self._squares, self._by_model
        share, expected, residual, unit, squares, by_model = (np.bincount(codes, each) for each in parts)
        variance = np.maximum(squares, by_model)
        if by_group and self.groups is not None:
            cells, place = np.unique(self.groups * len(share) + codes, return_inverse=True)
            sums = np.bincount(place, self._residuals)
            variance = np.maximum(variance, np.bincount(cells % len(share), sums**2, len(share)))
        miss = residual - unit * (residual.sum() / unit.sum()) if net else residual
        totals = expected + residual, expected, np.sqrt(self.inflation * variance), miss, TOLERANCE * unit
        return Comparison(share, *(each / share for each in totals))


def outcomes_of(rows: Scored, target: Target) -> list[Outcomes]:
    """What the scores of these rows can be held to: one quantity, or one for each of the commonest classes."""
    if target.labels:
        return _of_classes(rows, target)
    loss, y, weight, scores = target.loss_in_own_units, rows.y, rows.weight, rows.scores[:, 0]
    mean, ones = loss.mean(scores), np.ones(len(y))
    if (level := loss.predicted_quantile) is not None:
        size = max(np.median(np.abs(y - mean)), MIN_RESIDUAL * np.median(np.abs(y - np.median(y))))
        tied = np.abs(y - mean) <= TIE * size
        below, name = np.where(tied, level, y < mean), "the share of targets below the prediction"
        return [Outcomes(name, below, level * ones, mean, weight, math.sqrt(level * (1 - level)) * ones, ones)]
    if not loss.likelihood_family:  # all that such a loss promises is that its slopes cancel
        pull = -loss.slope(y, scores)
        name = "the mean clipped residual" if loss.has_linear_tails else "the mean negative slope of the loss"
        size = max(_spread(pull, weight), MIN_RESIDUAL * _spread(loss.slope(y, np.median(scores) * ones), weight))
        return [Outcomes(name, pull, 0 * ones, mean, weight, size * ones, ones)]
    name = "the rate" if target.fits_rate else "the mean"
    if loss.link == "log":
        return [Outcomes(name, y, mean, mean, weight, mean, mean ** (loss.variance_power or 1), is_rate=True)]
    if loss.link == "logit":
        return [Outcomes(name, y, mean, mean, weight, mean * (1 - mean), mean * (1 - mean))]
    size = max(_spread(y - mean, weight), MIN_RESIDUAL * _spread(y, weight))
    return [Outcomes(name, y, mean, mean, weight, size * ones, ones)]


def _of_classes(rows: Scored, target: Target) -> list[Outcomes]:
    labels, are_probabilities = target.labels, target.predicts_probabilities
    if not (are_probabilities or (len(labels) <= MAX_CLASSES_RESCALED and np.ptp(rows.y))):
        return []
    chances = class_probabilities(target.loss, rows.scores) if are_probabilities else _rescaled(rows, len(labels))
    totals = np.bincount(rows.y.astype(np.intp), rows.weight, len(labels))
    found = []
    for k in [1] if len(labels) == 2 else np.argsort(-totals, kind="stable")[:MAX_CLASSES_CHECKED].tolist():
        chance, name = chances[:, k], f"the share of {quoted(labels[k])}"
        predicted = chance if are_probabilities else rows.scores[:, k if len(labels) > 2 else 0]
        variance = chance * (1 - chance)
        found.append(Outcomes(name, (rows.y == k).astype(float), chance, predicted, rows.weight, variance, variance))
    return found


def _rescaled(rows: Scored, classes: int) -> np.ndarray:
    """Probabilities from scores that are none, by a logistic regression on them, as in Platt's scaling."""
    present, codes = np.unique(rows.y.astype(np.intp), return_inverse=True)
    loss, settings = Logistic().for_classes(len(present)), Settings(alpha=RESCALING_ALPHA)
    coef, intercept, _ = fit_linear(
        rows.scores, codes.astype(float), loss, settings, labels=present.tolist(), weight=rows.weight
    )
    chances = np.zeros((len(codes), classes))
    chances[:, present] = class_probabilities(loss, rows.scores @ coef.T + intercept)
    return chances


def _spread(values: np.ndarray, weight: np.ndarray) -> float:
    return math.sqrt(np.average((values - np.average(values, weights=weight)) ** 2, weights=weight))
