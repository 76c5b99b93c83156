"""What a report on a fit rests on: scored rows, and the statistics of them that it shows."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from talweg.glm.column_stats import column_stats
from talweg.glm.fit import Refit, retry_on_worker_loss
from talweg.glm.selection.folds import FOLDS
from talweg.reports.columns import MAX_CHECKED, ColumnReader, checkable_columns, role_columns
from talweg.reports.outcomes import Comparer, outcomes_of
from talweg.reports.validation import as_fitted, cross_validated, held_out
from talweg.tabular.features.holdout import LaterPeriod, NamedValues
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
#: With fewer groups than this, their sums say too little of their own variance, and the rows are taken one by one.
MIN_GROUPS = 30


class Estimate(NamedTuple):
    value: float
    #: Its standard error.
    error: float


class Evidence:
    """A model's scores on the fairest rows that can be had: held out, or else cross-validated, or else its own.

    Parameters
    ----------
    prepared
        The table that the model was fitted on, while its rows are still there. They may be used up.
    model : TableModel
        The model.
    solved : Refit
        The problem whose solution the model is.
    """

    def __init__(self, prepared: PreparedTable, model: TableModel, solved: Refit) -> None:
        target, settings = model.target, solved.settings
        self.model, self.loss = model, target.loss_in_own_units
        self.fitted = retry_on_worker_loss(lambda: as_fitted(prepared, solved))
        if not model.is_additive:
            self.columns = retry_on_worker_loss(lambda: column_stats(prepared.rows(None)))
        self.class_weights, result = prepared.encoder.factors, model.result
        self.optimal = result.converged and (
            (settings.tol or 0) <= MAX_RELATIVE_GAP or result.gap <= MAX_RELATIVE_GAP * result.objective
        )
        checkable = checkable_columns(model)
        reader, unseen = ColumnReader([*checkable[:MAX_CHECKED], *role_columns(model)]), None
        self.unchecked = len(checkable[MAX_CHECKED:])
        self.basis: Basis = "held out" if model.training.held_out else "cross-validated"
        size = settings.total_count or model.training.rows
        if model.training.held_out:
            unseen = held_out(prepared, model, reader)
        elif self.optimal and size >= max(MIN_ROWS_TO_REFIT, 2 * len(model.classes)):
            # A refit would reach the optimum, so it says nothing of a model that stopped short.
            unseen = cross_validated(prepared, reader)
        if not (unseen and len(unseen.known(target).y)):
            self.basis, unseen = "fitted", None
        self.measures = {each.name: each for each in (unseen or self.fitted).compared(target)}
        if target.fits_rate and not unseen:  # they would be errors of rates, and not of amounts
            del self.measures["rmse"], self.measures["mae"]
        self.rows = (unseen or self.fitted).known(target)
        #: Each row's share of the weight.
        self.shares = self.rows.weight / self.rows.weight.sum()
        #: How many independent rows each stands for.
        self.counts = np.ones(len(self.shares))
        if settings.total_count or (target.roles.has_counts and unseen):
            self.counts = np.rint(self.rows.weight / self.rows.exposure)
        #: Of unseen rows, their values in each checked feature, and in any exposure or offset.
        values = list(zip(reader.columns, self.rows.details.T, strict=False))
        self.values = {column: each for column, each in values if column.role == "feature"}
        self.role_values = {column: each for column, each in values if column.role != "feature"}
        #: Their groups, if they were split by many.
        self.groups = None
        #: Whether chance chose the unseen rows, and not the user.
        self.is_drawn = not isinstance(prepared.profile.spec.split, LaterPeriod | NamedValues)
        if unseen and model.training.split_by:
            draws, groups = np.unique(self.rows.details[:, -1], return_inverse=True)
            self.groups = groups if len(draws) >= MIN_GROUPS else None
        #: Noise in the training rows adds to a band's miss, by about the ratio of the rows on the two sides.
        self._inflation = 1 + (model.training.held_out / model.training.rows or 1 / (FOLDS - 1))

    @cached_property
    def comparers(self) -> list[Comparer]:
        """One for each quantity that the model predicts."""
        return self._comparers(self.rows)

    @cached_property
    def weighted_comparers(self) -> list[Comparer]:
        """The same with any class weights, under which alone the model's probabilities are meant to hold."""
        return self.comparers if self.class_weights is None else self._comparers(self._weighted(self.rows))

    def _comparers(self, rows: Scored) -> list[Comparer]:
        found = outcomes_of(rows, self.model.target)
        return [Comparer(each, self.counts, self.groups, self._inflation) for each in found]

    def _weighted(self, rows: Scored) -> Scored:
        if self.class_weights is None:
            return rows
        return rows._replace(weight=rows.weight * self.class_weights[rows.y.astype(np.intp)])

    @cached_property
    def gain(self) -> Estimate:
        """The share of the null model's loss that this one removes. The null model reads no feature."""
        return self._gain(self.rows, self.counts, self.groups)

    @cached_property
    def fitted_gain(self) -> float:
        """The same share, on the rows that the model learned from."""
        return self._gain(self.fitted, np.ones(len(self.fitted.y)), None).value

    def _gain(self, rows: Scored, counts: np.ndarray, groups: np.ndarray | None) -> Estimate:
        """Class weights count, since they say which loss the user wants."""
        rows = self._weighted(rows)
        shares = rows.weight / rows.weight.sum()
        losses = metrics.row_losses(self.loss, rows.y, rows.scores)
        null_losses = metrics.row_losses(self.loss, rows.y, rows.guessed(self.model.target).scores)
        null_loss = shares @ null_losses
        ratio = (shares @ losses) / null_loss
        if not 0 <= ratio < math.inf:
            return Estimate(-1.0, 0.0)
        # The standard error of a ratio of two means, by the delta method.
        return Estimate(
            float(1 - ratio), _standard_error(losses - ratio * null_losses, shares, counts, groups) / null_loss
        )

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
    def influence(self) -> list[tuple[str, float]]:
        """Each column, and the standard deviation of its part of the score: the largest first."""
        return [(name, fit.importance or 0.0) for name, fit in by_importance(self.model.fits)]


def _standard_error(values: np.ndarray, shares: np.ndarray, counts: np.ndarray, groups: np.ndarray | None) -> float:
    """Of a weighted mean. The rows of a group may be alike."""
    deviations = shares * (values - shares @ values)
    by_group = 0.0 if groups is None else np.linalg.norm(np.bincount(groups, deviations))
    return float(max(np.linalg.norm(deviations / np.sqrt(counts)), by_group))
