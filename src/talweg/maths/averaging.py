"""Iterate averaging."""

from talweg.compiler.component import Component
from talweg.inputs import check_range


class Average(Component):
    """w̄ = Σcₖwₖ/Σcₖ, over the points wₖ from which the steps k = 1, 2, ... set out.

    Parameters
    ----------
    weighted : bool, default False
        Whether cₖ = k − skip, which favours the later points. Otherwise cₖ = 1.
    skip : int, default 0
        The number of first steps whose cₖ is zero.

    Examples
    --------
    >>> [Average(weighted=True, skip=1).total(k) for k in range(1, 5)]
    [0.0, 1.0, 3.0, 6.0]

    References
    ----------
    Polyak and Juditsky (1992), Acceleration of stochastic approximation by averaging.
    """

    weighted: bool = False
    skip: int = 0

    def __post_init__(self) -> None:
        check_range(self, "skip", 0, ends="[)")

    def total(self, k: float) -> float:
        """c₁ + ... + cₖ"""
        count = float(max(k - self.skip, 0.0))
        return count * (count + 1) / 2 if self.weighted else count
