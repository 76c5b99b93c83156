"""What a report on a fit rests on: scored rows, and the statistics of them that it shows."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from talweg.glm.column_stats import column_stats
from talweg.glm.fit import Refit, retry_on_worker_loss
from talweg.reports.validation import as_fitted, cross_validated
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.fit.scored import Scored
from talweg.tabular.model import metrics
from talweg.tabular.model.table_model import TableModel
from talweg.tabular.model.term_fits import by_importance

Basis = Literal["held out", "cross-validated", "fitted"]
#: With fewer rows than this, a fifth of them says nothing.
MIN_ROWS_TO_REFIT = 10
#: Only a model whose objective is within this share of the optimum is taken to be the optimum's.
MAX_RELATIVE_GAP = 1e-3
#: A bin of a calibration curve has about this many rows or more, so that its mean is roughly normal. Deciles are usual.
ROWS_PER_BIN, MIN_BINS, MAX_BINS = 30, 2, 10


class Estimate(NamedTuple):
    value: float
    #: Its standard error.
    error: float


class CalibrationBins(NamedTuple):
    """Rows in rising order of a prediction, in bins of equal weight. Each array has an entry for each bin."""

    predicted: np.ndarray
    observed: np.ndarray
    #: The standard error of `observed`.
    error: np.ndarray
    #: The 5th, 50th and 95th percentiles of observed − predicted.
    residual_percentiles: np.ndarray


class Evidence:
    """A model's scores on the fairest rows that can be had: held out, or else cross-validated, or else its own.

    Parameters
    ----------
    prepared
        The table that the model was fitted on, while its rows are still there.
    model : TableModel
        The model.
    held_out : Scored or None
        Any rows that were held out, as the model scores them.
    solved : Refit
        The problem whose solution the model is.
    """

    def __init__(self, prepared: PreparedTable, model: TableModel, held_out: Scored | None, solved: Refit) -> None:
        target, settings = model.target, solved.settings
        self.model, self.loss = model, target.loss_in_own_units
        self.fitted = retry_on_worker_loss(lambda: as_fitted(prepared, solved))
        if not model.is_additive:
            self.columns = retry_on_worker_loss(lambda: column_stats(prepared.rows(None)))
        self.class_weights, result = prepared.encoder.factors, model.result
        self.optimal = result.converged and (
            (settings.tol or 0) <= MAX_RELATIVE_GAP or result.gap <= MAX_RELATIVE_GAP * result.objective
        )
        self.basis: Basis = "held out"
        if not (held_out and len(held_out.known(target).y)):
            # A refit would reach the optimum, so it says nothing of a model that stopped short.
            size = settings.total_count or model.training.rows
            refit = self.optimal and size >= max(MIN_ROWS_TO_REFIT, 2 * len(model.classes))
            self.basis = "cross-validated" if refit else "fitted"
            held_out = retry_on_worker_loss(lambda: cross_validated(prepared, solved)) if refit else self.fitted
        self.measures = {each.name: each for each in held_out.compared(target)}
        if target.fits_rate and self.basis != "held out":  # they would be errors of rates, and not of amounts
            del self.measures["rmse"], self.measures["mae"]
        self.rows = held_out.known(target)
        #: Each row's share of the weight.
        self.shares = self.rows.weight / self.rows.weight.sum()
        #: How many independent rows each stands for.
        self.counts = np.ones(len(self.shares))
        if settings.total_count or (target.roles.has_counts and self.basis == "held out"):
            self.counts = np.rint(self.rows.weight / self.rows.exposure)

    def mean(self, values: np.ndarray) -> Estimate:
        """The weighted mean of a value for each of `rows`."""
        return _mean(values, self.shares, self.counts)

    @cached_property
    def gain(self) -> Estimate:
        """The share of the null model's loss that this one removes. The null model reads no feature."""
        return self._gain(self.rows, self.counts)

    @cached_property
    def fitted_gain(self) -> float:
        """The same share, on the rows that the model learned from."""
        return self._gain(self.fitted, np.ones(len(self.fitted.y))).value

    def _gain(self, rows: Scored, counts: np.ndarray) -> Estimate:
        """Class weights count, since they say which loss the user wants."""
        if self.class_weights is not None:
            rows = rows._replace(weight=rows.weight * self.class_weights[rows.y.astype(np.intp)])
        shares = rows.weight / rows.weight.sum()
        losses = metrics.row_losses(self.loss, rows.y, rows.scores)
        null_losses = metrics.row_losses(self.loss, rows.y, rows.guessed(self.model.target).scores)
        null_loss = shares @ null_losses
        ratio = (shares @ losses) / null_loss
        if not 0 <= ratio < math.inf:
            return Estimate(-1.0, 0.0)
        # The standard error of a ratio of two means, by the delta method.
        return Estimate(float(1 - ratio), _mean(losses - ratio * null_losses, shares, counts).error / null_loss)

    @cached_property
    def residual_correlations(self) -> tuple[float, float]:
        """How far the fitted rows' residuals repeat, up to one: from each row to the next, and among rows of one score.

        Both are near zero for independent rows. In a table that is sorted by its target the first says nothing.
        """
        y, weight, scores = self.fitted.y, self.fitted.weight, self.fitted.scores
        residuals = self.loss.slope(metrics.row_targets(self.loss, y, scores), scores)
        residuals = (residuals - np.average(residuals, axis=0, weights=weight)) * np.sqrt(weight)[:, None]
        squares = (residuals**2).sum(axis=1)
        total = squares.sum() or 1.0

        steps = np.diff(y)
        is_sorted = (steps >= 0).all() or (steps <= 0).all() or np.count_nonzero(steps) < len(self.model.classes)
        serial = 0.0 if is_sorted else np.vdot(residuals[1:], residuals[:-1]) / total

        _, group, sizes = np.unique(scores[:, 0], return_inverse=True, return_counts=True)
        cross_products = sum(np.bincount(group, each) ** 2 for each in residuals.T) - np.bincount(group, squares)
        return serial, (cross_products / sizes).sum() / total

    @cached_property
    def calibration(self) -> CalibrationBins:
        """For classes, of the probability of the second or of the likeliest. Without probabilities, of the score."""
        rows, model = self.rows, self.model
        are_probabilities = model.target.predicts_probabilities
        if len(model.classes) > 2:
            predicted = (model.probabilities(rows.scores) if are_probabilities else rows.scores).max(axis=1)
            observed = (model.target.predicted_classes(rows.scores) == rows.y).astype(float)
        else:
            predicted, observed = self.loss.mean(rows.scores[:, 0]), rows.y
        bins = []
        for index in _quantile_bins(predicted, self.shares):
            shares = self.shares[index] / self.shares[index].sum()
            prediction = shares @ predicted[index]
            outcome, error = _mean(observed[index], shares, self.counts[index])
            if are_probabilities:  # a bin in which every row agrees is not thereby known exactly
                error = max(
                    error, math.sqrt(abs(prediction * (1 - prediction)) * (shares @ (shares / self.counts[index])))
                )
            residuals = observed[index] - predicted[index]
            rising = np.argsort(residuals)
            percentiles = np.interp([0.05, 0.5, 0.95], shares[rising].cumsum(), residuals[rising])
            bins.append((prediction, outcome, error, percentiles))
        return CalibrationBins(*map(np.array, zip(*bins, strict=True)))

    @cached_property
    def influence(self) -> list[tuple[str, float]]:
        """Each column, and the standard deviation of its part of the score: the largest first."""
        return [(name, fit.importance or 0.0) for name, fit in by_importance(self.model.fits)]


def _quantile_bins(values: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """The rows of each bin. Rows with one value stay together, since their order may well be that of the target."""
    count = int(np.clip(len(values) // ROWS_PER_BIN, MIN_BINS, MAX_BINS))
    order = np.argsort(values, kind="stable")
    ranked = values[order]
    share_before = shares[order].cumsum() - shares[order]
    bin_numbers = (count * share_before[np.searchsorted(ranked, ranked)]).astype(np.intp)
    return np.split(order, np.flatnonzero(np.diff(bin_numbers)) + 1)


def _mean(values: np.ndarray, shares: np.ndarray, counts: np.ndarray) -> Estimate:
    mean = float(shares @ values)
    return Estimate(mean, float(np.linalg.norm(shares * (values - mean) / np.sqrt(counts))))
