"""What a model keeps of its standard errors, and the confidence intervals that follow."""

import math
from dataclasses import dataclass, field
from numbers import Real
from statistics import NormalDist

import numpy as np

from talweg.errors import InputError

KINDS = ("model", "robust")
NO_LIKELIHOOD = "model-based errors need a loss that is a likelihood, with no class weights: use robust"


@dataclass(frozen=True)
class Errors:
    #: Why there are none, if that is so.
    omitted: str = ""
    #: The kind that a summary shows unless asked.
    preferred: str = "model"
    #: For each feature and then the intercept, the covariance among its scores in the table's own units. NaN
    #: where the rows do not determine the coefficient. Empty if there is none of the kind.
    model: np.ndarray = field(default_factory=lambda: np.empty(0))
    robust: np.ndarray = field(default_factory=lambda: np.empty(0))
    #: Pearson's, for numbers under a likelihood. Poisson's model-based errors take it to be one all the same.
    dispersion: float | None = None
    #: The rows, less the number of coefficients that they determine.
    freedom: float = 0.0

    def covariance(self, kind: str | None) -> tuple[str, np.ndarray]:
        if (kind := kind or self.preferred) not in KINDS:
            raise InputError(f"errors must be model or robust, not {kind!r}")
        if self.omitted:
            raise InputError(f"the model has no standard errors: {self.omitted}")
        if not getattr(self, kind).size:
            raise InputError(NO_LIKELIHOOD)
        return kind, getattr(self, kind)


def intervals(
    estimate: np.ndarray, error: np.ndarray, level: float, freedom: float, tests: bool, ratios: bool
) -> dict[str, np.ndarray]:
    """Columns of a table of coefficients: by Student's t, or with infinite `freedom` by the normal law."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    with np.errstate(all="ignore"):
        size = np.abs(estimate / error)
        if math.isinf(freedom):
            reach, p = -NormalDist().inv_cdf((1 - level) / 2), np.vectorize(math.erfc)(size / math.sqrt(2))
        else:
            from scipy.special import stdtr, stdtrit  # slow to import, and most fits never need it

            reach, p = -stdtrit(freedom, (1 - level) / 2), 2 * stdtr(freedom, -size)
        columns = {"estimate": estimate, "error": error, "low": estimate - reach * error}
        columns["high"] = estimate + reach * error
        if tests:
            columns["p"] = p
        if ratios:
            columns |= {"exp": np.exp(estimate), "exp_low": np.exp(columns["low"]), "exp_high": np.exp(columns["high"])}
    return columns
