"""What a report on a fit rests on: scored rows, and the statistics of them that it shows."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from talweg.glm.column_stats import survey
from talweg.glm.fit import retry_on_worker_loss
from talweg.reports.validation import as_fitted, cross_validated
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.terms import Categories
from talweg.tabular.fit.preparing import Prepared
from talweg.tabular.fit.scored import Scored
from talweg.tabular.model import metrics
from talweg.tabular.model.table_model import TableModel

Basis = Literal["held out", "cross-validated", "fitted"]
#: With fewer rows than this, a fifth of them says nothing.
FEWEST_ROWS = 10
#: Only a model whose objective is within this share of the optimum is taken to be the optimum's.
CLOSE = 1e-3


class Groups(NamedTuple):
    """Rows in rising order of a prediction, in groups of equal weight."""

    predicted: np.ndarray
    observed: np.ndarray
    #: The standard error of `observed`.
    error: np.ndarray
    #: The 5th, 50th and 95th percentiles of observed − predicted.
    spread: np.ndarray


class Evidence:
    def __init__(self, prepared: Prepared, model: TableModel, held_out: Scored | None) -> None:
        target, settings = model.target, prepared.settings_of(model.result)
        W = np.column_stack([model.coef, model.intercept - target.centre]) / target.scale
        self.model, self.loss = model, target.loss_in_own_units
        self.fitted = retry_on_worker_loss(lambda: as_fitted(prepared, settings, W))
        self.columns = retry_on_worker_loss(lambda: survey(prepared.rows(None)))
        self.factors, result = prepared.recipe.factors, model.result
        self.optimal = result.converged and ((settings.tol or 0) <= CLOSE or result.gap <= CLOSE * result.objective)
        self.basis: Basis = "held out"
        if not (held_out and len(held_out.known(target).y)):
            # A refit would reach the optimum, so it says nothing of a model that stopped short.
            refit = self.optimal and model.training.rows >= max(FEWEST_ROWS, 2 * len(model.classes))
            self.basis = "cross-validated" if refit else "fitted"
            held_out = retry_on_worker_loss(lambda: cross_validated(prepared, settings, W)) if refit else self.fitted
        self.measures = {each.name: each for each in held_out.compared(target)}
        if target.fits_rate and self.basis != "held out":  # they would be errors of rates, and not of amounts
            del self.measures["rmse"], self.measures["mae"]
        self.rows = held_out.known(target)
        self.shares = self.rows.weight / self.rows.weight.sum()

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """Over the scored rows, with its standard error."""
        return _mean(values, self.shares)

    @cached_property
    def gain(self) -> tuple[float, float]:
        """The share of a featureless model's loss that this one removes, with its standard error."""
        return self._gain(self.rows)

    @cached_property
    def fitted_gain(self) -> float:
        """The same share, on the rows that the model learned from."""
        return self._gain(self.fitted)[0]

    def _gain(self, rows: Scored) -> tuple[float, float]:
        """Class weights count, since they say which loss the user wants."""
        if self.factors is not None:
            rows = rows._replace(weight=rows.weight * self.factors[rows.y.astype(np.intp)])
        shares, guessed = rows.weight / rows.weight.sum(), rows.guessed(self.model.target)
        losses, guessing = (metrics.row_losses(self.loss, rows.y, each.scores) for each in (rows, guessed))
        ratio = (shares @ losses) / (base := shares @ guessing)
        if not 0 <= ratio < math.inf:
            return -1.0, 0.0
        return float(1 - ratio), _mean(losses - ratio * guessing, shares)[1] / base

    @cached_property
    def likeness(self) -> tuple[float, float]:
        """How far the fitted rows' misses repeat, up to one: from each row to the next, and among rows of one score.

        Both are near zero for independent rows. In a table that is sorted by its target the first says nothing.
        """
        y, weight, _, _, scores = self.fitted
        misses = self.loss.slope(metrics.row_targets(self.loss, y, scores), scores)
        misses = (misses - np.average(misses, 0, weight)) * np.sqrt(weight)[:, None]
        squares, steps = (misses**2).sum(axis=1), np.diff(y)
        by_target = (steps >= 0).all() or (steps <= 0).all() or np.count_nonzero(steps) < len(self.model.classes)
        _, group, sizes = np.unique(scores[:, 0], return_inverse=True, return_counts=True)
        pairs = sum(np.bincount(group, each) ** 2 for each in misses.T) - np.bincount(group, squares)
        whole = squares.sum() or 1.0
        return 0.0 if by_target else np.vdot(misses[1:], misses[:-1]) / whole, (pairs / sizes).sum() / whole

    @cached_property
    def groups(self) -> Groups:
        """For classes, of the chance of the second or of the likeliest. Without chances, of the score."""
        rows, model = self.rows, self.model
        chances = model.target.predicts_probabilities
        if len(model.classes) > 2:
            predicted = (model.probabilities(rows.scores) if chances else rows.scores).max(axis=1)
            observed = (metrics.best_class(rows.scores) == rows.y).astype(float)
        else:
            predicted, observed = self.loss.mean(rows.scores[:, 0]), rows.y
        order, count = np.argsort(predicted, kind="stable"), int(np.clip(len(predicted) // 30, 2, 10))
        ranked, before = predicted[order], self.shares[order].cumsum() - self.shares[order]
        # Rows with one prediction stay together: their order may well be that of the target.
        number = (count * before[np.searchsorted(ranked, ranked)]).astype(np.intp)
        found = []
        for index in np.split(order, np.flatnonzero(np.diff(number)) + 1):
            shares, residual = self.shares[index] / self.shares[index].sum(), observed[index] - predicted[index]
            centre, (mean, error) = shares @ predicted[index], _mean(observed[index], shares)
            if chances:  # a group in which every row agrees is not thereby known exactly
                error = max(error, math.sqrt(abs(centre * (1 - centre)) * (shares @ shares)))
            rising = np.argsort(residual)
            found.append((centre, mean, error, np.interp([0.05, 0.5, 0.95], shares[rising].cumsum(), residual[rising])))
        return Groups(*map(np.array, zip(*found, strict=True)))

    @cached_property
    def influence(self) -> list[tuple[str, float]]:
        """Each column, and the standard deviation of its part of the score: the largest first."""
        found, start = [], 0
        for term in self.model.encoding.terms:
            own = slice(start, start := start + term.width)
            coef, mean = self.model.coef[:, own], self.columns.mean[own]
            # One-hot features exclude each other. Any others are taken to be uncorrelated.
            one_hot = isinstance(term, Categories | Bins)
            variance = coef**2 @ mean - (coef @ mean) ** 2 if one_hot else coef**2 @ self.columns.variance[own]
            found.append((term.name, math.sqrt(max(variance.mean(), 0.0))))
        return sorted(found, key=lambda each: -each[1])


def _mean(values: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    mean = float(shares @ values)
    return mean, float(np.linalg.norm(shares * (values - mean)))
