"""What a fit of a table found. The summary, the report and the model file are all made from this."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.errors import InputError, Option
from talweg.glm.result import Result
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Label, Target
from talweg.tabular.model.intervals import Errors, intervals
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
    """

    encoding: Encoding
    target: Target
    coef: np.ndarray
    intercept: np.ndarray
    result: Result
    training: Training
    errors: Errors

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
        variance = np.einsum("ak,jkl,al->aj", contrasts, covariance, contrasts, optimize=True)
        # Student's t is exact for least squares with a constant variance. All else is asymptotic, and so normal.
        exact = kind == "model" and self.target.loss.constant_curvature
        return intervals(
            estimate=contrasts @ self.estimates(),
            error=np.sqrt(np.maximum(variance, 0.0)),
            level=level,
            degrees_of_freedom=self.errors.freedom if exact else math.inf,
            p_values=not self.training.alpha,
            ratios=self.link != "identity",
        )

    def _contrasts(self, against: Any) -> np.ndarray:
        """The matrix from the scores to each one's difference from the score of the class `against`, if any."""
        identity = np.eye(len(self.coef))
        if against is None:
            return identity
        if self.target.loss.outputs == 1:
            raise InputError(Option("against"), " is for logistic loss with three or more classes")
        reference = self.classes.index(self.target.label(against, Option("against")))
        return identity - identity[reference]
