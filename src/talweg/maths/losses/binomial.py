"""The binomial deviance, which is the logistic loss of a proportion."""

import numpy as np

from talweg.maths.elementary import Value, exp, log, log1p, maximum, where
from talweg.maths.losses.base import Family, Loss
from talweg.maths.losses.deviance import count_conjugate, logistic_shares, mixture_remainder


class Binomial(Loss):
    """Half the deviance of a share y of successes, with μ = 1/(1 + e⁻ᶻ): y log(y/μ) + (1 − y) log((1 − y)/(1 − μ)).

    A row's weight is its number of trials. The coefficients are those of the logistic loss on a row for each trial.

    Examples
    --------
    >>> from talweg import LinearRegressor
    >>> model = LinearRegressor("binomial", alpha=0).fit([[0], [0], [1]], [0.1, 0.4, 0.6], sample_weight=[20, 10, 5])
    >>> model.predict([[0], [1]]).round(6).tolist()
    [0.2, 0.6]

    References
    ----------
    McCullagh and Nelder (1989), Generalized linear models.
    """

    name = "binomial"
    likelihood_family = Family("binomial", canonical=True, estimates_dispersion=False)
    floor = 0.0
    link = "logit"
    most_curvature = 0.25

    def value(self, y: Value, z: Value) -> Value:
        mixed = y * (1 - y) > 0
        p = where(mixed, y, 0.5)
        unanimous = maximum((1 - 2 * y) * z, 0.0) + log1p(exp(-abs(z)))
        return where(mixed, mixture_remainder(z - log(p / (1 - p)), p, 1 - p), unanimous)

    def slope(self, y: Value, z: Value) -> Value:
        success, failure = logistic_shares(z)
        return (1 - y) * success - y * failure

    def curvature(self, y: Value, z: Value) -> Value:
        success, failure = logistic_shares(z)
        return success * failure

    def conjugate(self, y: Value, theta: Value) -> Value:
        return count_conjugate(y, theta) + count_conjugate(1 - y, -theta)

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -y, 1 - y

    def invalid_targets(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return (y < 0) | (y > 1), "a proportion from 0 to 1"
