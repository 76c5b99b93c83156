"""Iterate averaging."""

from dataclasses import dataclass

import numpy as np

from talweg.maths.elementary import Value
from talweg.maths.schedules import check_range


@dataclass(frozen=True)
class Average:
    """w̄ = Σcₖwₖ/Σcₖ, over the points wₖ from which the steps k = 1, 2, ... set out.

    cₖ = (k − skip)^power after the first `skip` steps, and zero until then.

    >>> Average(power=1, skip=1).weight(np.arange(1, 5))
    array([0., 1., 2., 3.])

    Polyak and Juditsky (1992), Acceleration of stochastic approximation by averaging.
    """

    power: float = 0.0
    skip: int = 0

    def __post_init__(self) -> None:
        check_range(self, "power", 0, 10, "[]")
        check_range(self, "skip", 0, ends="[)")

    def weight(self, k: Value) -> Value:
        return (k > self.skip) * abs(k - self.skip) ** float(self.power)


def blend(mean: np.ndarray, total: float, w: np.ndarray, weight: float) -> tuple[np.ndarray, float]:
    """A weighted mean and its total weight, after one more point."""
    return (mean + weight / (total + weight) * (w - mean) if total else w), total + weight
