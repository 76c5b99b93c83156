"""Choosing the sizes of a term's variance components, by the marginal likelihood.

The data inform each coefficient through a score u and a precision q, which are taken to be independent of the others'.
At the joint posterior's own u and q, one step is the update of Wood and Fasiolo (2017), A generalized Fellner-Schall
method for smoothing parameter optimization, and it has the same fixed points.
"""

from typing import NamedTuple

import numpy as np

#: A component that would add this many degrees of freedom is as good as absent, but can still come back.
LEAST_FREEDOM = 1e-4
#: No component is held more loosely than this beside the data, which leaves the factorisation half of its digits.
MOST_FREEDOM = 1e9
#: Each component is judged as if so many more copies of its best measured feature had shown nothing. Without that,
#: one in three would be kept on noise alone.
PRIOR_COPIES = 1.0


class Likelihood(NamedTuple):
    """A row for each score and a column for each feature."""

    squared_score: np.ndarray
    precision: np.ndarray

    def evidence(self, variances: np.ndarray) -> float:
        """The log of the ratio of marginal likelihoods, with these variances and with none."""
        signal = self.precision * variances
        return float((self.squared_score * variances / (1 + signal) - np.log1p(signal)).sum()) / 2

    def improved(self, components: np.ndarray, sizes: np.ndarray, steps: int) -> np.ndarray:
        information = components @ self.precision.mean(axis=0)
        informed = information > 0
        information = np.where(informed, information, 1.0)
        strongest = (components * self.precision.mean(axis=0)).max(axis=1, initial=0.0)
        for _ in range(steps):
            shrinking = 1 / (1 + self.precision * (sizes @ components))
            seen = components @ (self.squared_score * shrinking**2).sum(axis=0)
            expected = components @ (self.precision * shrinking).sum(axis=0)
            expected += PRIOR_COPIES * strongest / (1 + sizes * strongest)
            better = (sizes * seen / np.where(informed, expected, 1.0)).clip(
                LEAST_FREEDOM / information, MOST_FREEDOM / information
            )
            sizes = np.where(informed, better, sizes)
        return sizes
