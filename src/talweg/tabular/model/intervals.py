"""What a model keeps of its standard errors, and the confidence intervals that follow."""

import math
from dataclasses import dataclass, field
from numbers import Real
from statistics import NormalDist

import numpy as np

from talweg.errors import InputError, Option

KINDS = ("model", "robust")
NO_LIKELIHOOD = "model-based errors need a loss that is a likelihood, with no class or survey weights: use robust"


@dataclass(frozen=True)
class Errors:
    """The covariances behind a model's standard errors, of each kind that it has."""

    #: Why there are none, if that is so.
    omitted: str = ""
    #: The kind that a summary shows unless asked.
    preferred: str = "model"
    #: For each feature and then the intercept, the covariance among its scores in the table's own units. NaN
    #: where the rows do not determine the coefficient. Empty if there is none of the kind. An additive model
    #: has only the variances, so its array has two dimensions.
    model: np.ndarray = field(default_factory=lambda: np.empty(0))
    robust: np.ndarray = field(default_factory=lambda: np.empty(0))
    #: Pearson's, for numbers under a likelihood. A family with a fixed variance takes it to be one all the same.
    dispersion: float | None = None
    #: The residual degrees of freedom: the rows, less the number of coefficients that they determine.
    freedom: float = 0.0
    #: Why there are no robust ones, if there are model-based ones alone.
    why_not_robust: str = ""

    def covariance(self, kind: str | None) -> tuple[str, np.ndarray]:
        """The kind, which by default is the preferred one, and its covariances. Raises `InputError` if it has none."""
        kind = kind or self.preferred
        if kind not in KINDS:
            raise InputError(Option("errors"), f" must be model or robust, not {kind!r}")
        if self.omitted:
            raise InputError(f"the model has no standard errors: {self.omitted}")
        covariance = self.model if kind == "model" else self.robust
        if not covariance.size:
            raise InputError(NO_LIKELIHOOD if kind == "model" else f"there are no robust errors: {self.why_not_robust}")
        return kind, covariance


def intervals(
    estimate: np.ndarray, error: np.ndarray, level: float, degrees_of_freedom: float, p_values: bool, ratios: bool
) -> dict[str, np.ndarray]:
    """Wald intervals and tests.

    Parameters
    ----------
    estimate, error : ndarray
        Coefficients and their standard errors.
    level : float
        The confidence level, between 0 and 1.
    degrees_of_freedom : float
        Of Student's t distribution, or infinity for the normal distribution.
    p_values : bool
        Whether to add the two-sided `p` of a test that the coefficient is zero.
    ratios : bool
        Whether to add the exponentials `exp`, `exp_low` and `exp_high`.

    Returns
    -------
    dict of str to ndarray
        `estimate`, `error`, `low`, `high` and any that were added.
    """
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(Option("level"), f" must lie between 0 and 1, such as 0.95, not {level!r}")
    tail = (1 - level) / 2
    with np.errstate(all="ignore"):
        statistic = np.abs(estimate / error)
        if math.isinf(degrees_of_freedom):
            critical_value = -NormalDist().inv_cdf(tail)
            p = np.vectorize(math.erfc, otypes=[float])(statistic / math.sqrt(2))
        else:
            from scipy.special import stdtr, stdtrit  # slow to import, and most fits never need it

            critical_value = -stdtrit(degrees_of_freedom, tail)
            p = 2 * stdtr(degrees_of_freedom, -statistic)
        low, high = estimate - critical_value * error, estimate + critical_value * error
        columns = {"estimate": estimate, "error": error, "low": low, "high": high}
        if p_values:
            columns["p"] = p
        if ratios:
            columns |= {"exp": np.exp(estimate), "exp_low": np.exp(low), "exp_high": np.exp(high)}
    return columns
