"""What the columns look like."""

from typing import NamedTuple

import numpy as np

from talweg.data.blocks import Rows
from talweg.data.moments import column_moments


class Survey(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    #: The share of rows in which the column is not zero.
    density: np.ndarray

    @property
    def size(self) -> np.ndarray:
        """Each column's root mean square, and the intercept's."""
        return np.sqrt(np.append(self.variance + self.mean**2, 1.0))

    @property
    def constant(self) -> np.ndarray:
        """The columns that only repeat the intercept."""
        return (self.variance == 0) & (self.mean != 0)


def survey(rows: Rows, share: float = 1.0) -> Survey:
    """Weighted moments from a share of the rows. A column is called constant only on the word of them all."""
    masses, counts, means, variances, nonzeros = map(np.array, zip(*rows.each(column_moments, share), strict=True))
    if not masses.any():
        return survey(rows)
    with np.errstate(all="ignore"):
        masses, origin = masses / masses.sum(), means[masses.argmax()]
        mean = origin + masses @ (means - origin)
        variance = masses @ (variances + (means - mean) ** 2)
        if not (variance + mean**2 < 1e200).all():
            rows.refuse_extremes()
    found = Survey(mean, variance, nonzeros.sum(axis=0) / counts.sum())
    return survey(rows) if share < 1 and found.constant.any() else found
