"""Means and variances of two sets of rows, merged without a second look at the rows."""

from typing import Any


def merged_moments(
    mass_a: float, mean_a: Any, variance_a: Any, mass_b: float, mean_b: Any, variance_b: Any
) -> tuple[Any, Any]:
    """The weighted mean and variance of both sets together, from numbers or from arrays of them.

    Chan, Golub and LeVeque (1979), Updating formulae and a pairwise algorithm for computing sample variances.
    """
    if mass_b > mass_a:  # moving from the heavier mean loses the fewest digits
        return merged_moments(mass_b, mean_b, variance_b, mass_a, mean_a, variance_a)
    share, shift = mass_b / (mass_a + mass_b or 1.0), mean_b - mean_a
    return mean_a + share * shift, (1 - share) * (variance_a + share * shift * shift) + share * variance_b
