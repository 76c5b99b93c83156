"""The negative binomial deviance, for counts that vary more than Poisson's."""

import math
from numbers import Real

from talweg.errors import InputError, Option
from talweg.inputs import LARGEST
from talweg.maths.elementary import Value, exp, log, log1p, maximum, where
from talweg.maths.losses.base import Family
from talweg.maths.losses.deviance import Deviance, count_conjugate, logistic_shares, mixture_remainder


class NegativeBinomial(Deviance):
    """Half the deviance for the variance μ + μ²/θ, with μ = eᶻ: y log(y/μ) − (y + θ) log((y + θ)/(μ + θ)).

    Parameters
    ----------
    theta : float
        The shape θ, above zero. It is given, not estimated. As it grows, the loss tends to Poisson's.

    Examples
    --------
    >>> from talweg import LinearRegressor
    >>> model = LinearRegressor(NegativeBinomial(theta=2.0), alpha=0).fit([[0], [0], [1], [1]], [0, 2, 1, 5])
    >>> model.predict([[0], [1]]).round(6).tolist()
    [1.0, 3.0]

    References
    ----------
    McCullagh and Nelder (1989), Generalized linear models.
    """

    name = "negative_binomial"
    likelihood_family = Family("negative binomial", canonical=False, estimates_dispersion=False)
    theta: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.theta, Real) and 1 / LARGEST < float(self.theta) < LARGEST):
            raise InputError(Option("theta"), f" must be a positive, finite number, not {self.theta!r}")

    def value(self, y: Value, z: Value) -> Value:
        count = where(y > 0, y, 1.0)
        t, p, q = z - log(count), count / (count + self.theta), self.theta / (count + self.theta)
        log_odds = z - math.log(self.theta)
        at_zero = maximum(log_odds, 0.0) + log1p(exp(-abs(log_odds)))
        return (y + self.theta) * where(y > 0, mixture_remainder(t, p, q), at_zero)

    def slope(self, y: Value, z: Value) -> Value:
        mean_share, theta_share = logistic_shares(z - math.log(self.theta))
        return self.theta * mean_share - y * theta_share

    def curvature(self, y: Value, z: Value) -> Value:
        mean_share, theta_share = logistic_shares(z - math.log(self.theta))
        return (y + self.theta) * mean_share * theta_share

    def conjugate(self, y: Value, theta: Value) -> Value:
        """As for every loss, the argument `theta` is the dual variable. The shape is `self.theta`."""
        shape = self.theta
        return count_conjugate(y, theta) + (shape - theta) * log1p(where(theta < shape, -theta / shape, 0.0))

    def domain(self, y: Value) -> tuple[Value, Value]:
        return -y, self.theta
