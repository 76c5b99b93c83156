"""What a fit of a table found. The summary, the report and the model file are all made from this."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg.errors import InputError, Option
from talweg.glm.result import Result
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Label, Target
from talweg.tabular.model.intervals import Errors, intervals
from talweg.tabular.model.term_fits import NO_TERM_FITS, TermFit, TermFits, combined_p_value, linear_fits, term_names
from talweg.tabular.model.training import Training

#: The name of the intercept among the features' names.
INTERCEPT = "(intercept)"


@dataclass(frozen=True, eq=False, repr=False)
class FittedTable:
    """The data of a `TableModel`, without the methods that read, describe or save anything.

    Parameters
    ----------
    encoding : Encoding
        How columns become features.
    target : Target
        What is predicted, and under which loss.
    coef : ndarray of shape (scores, features)
        From the encoding's features to scores in the target's own units.
    intercept : ndarray of shape (scores,)
        The scores where every feature is zero.
    result : Result
        How close the solver got.
    training : Training
        What was read and asked.
    errors : Errors
        The covariances of the coefficients, or why there are none.
    term_fits : TermFits
        The statistics of each term.
    """

    encoding: Encoding
    target: Target
    coef: np.ndarray
    intercept: np.ndarray
    result: Result
    training: Training
    errors: Errors
    term_fits: TermFits = NO_TERM_FITS

    @property
    def is_additive(self) -> bool:
        """Whether it was fitted with model="additive"."""
        return self.term_fits.additive

    @cached_property
    def fits(self) -> dict[str, TermFit]:
        """The statistics of each of the encoding's terms, by its name."""
        found = self.term_fits.fits or linear_fits(self.encoding, self.coef, self.training.alpha or 0.0, None).fits
        if self.training.alpha == 0 and not self.errors.omitted:
            p = self.interval_columns(None, 0.95, None)["p"]
            p_values = (combined_p_value(p[:, span].ravel().tolist()) for span in self.encoding.spans)
            found = tuple(replace(fit, p_value=each) for fit, each in zip(found, p_values, strict=True))
        return dict(zip(term_names(self.encoding), found, strict=True))

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels, in the order of `predict_proba`'s columns. Empty for a regression."""
        return self.target.labels

    @property
    def link(self) -> str:
        """How a score stands to the prediction: "identity", "log" or "logit"."""
        return self.target.loss.link

    def feature_name(self, feature: int) -> str:
        """The name of a column of `estimates`."""
        return self.encoding.label(feature) if feature < self.encoding.width else INTERCEPT

    def estimates(self) -> np.ndarray:
        """The coefficients in the table's own units, with a row for each score and the intercept last."""
        return np.column_stack(self.encoding.in_own_units(self.coef, self.intercept))

    def interval_columns(self, errors: str | None, level: float, against: Any) -> dict[str, np.ndarray]:
        """What `TableModel.intervals` gives, as arrays that are laid out like `estimates`."""
        kind, covariance = self.errors.covariance(errors)
        contrasts = self._contrasts(against)
        variance = covariance.T
        if not self.is_additive:
            variance = np.einsum("ak,jkl,al->aj", contrasts, covariance, contrasts, optimize=True)
        # Student's t is exact for least squares with a constant variance. All else is asymptotic, and so normal.
        exact = kind == "model" and self.target.loss.constant_curvature
        return intervals(
            estimate=contrasts @ self.estimates(),
            error=np.sqrt(np.maximum(variance, 0.0)),
            level=level,
            degrees_of_freedom=self.errors.freedom if exact else math.inf,
            p_values=self.training.alpha == 0,
            ratios=self.link != "identity",
        )

    def _contrasts(self, against: Any) -> np.ndarray:
        """The matrix from the scores to each one's difference from the score of the class `against`, if any."""
        identity = np.eye(len(self.coef))
        if against is None:
            return identity
        if self.target.loss.outputs == 1 or self.is_additive:
            raise InputError(Option("against"), " is for a linear model of three or more classes, under logistic loss")
        reference = self.classes.index(self.target.label(against, Option("against")))
        return identity - identity[reference]
