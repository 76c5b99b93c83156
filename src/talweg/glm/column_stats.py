"""What the columns look like."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block, Rows
from talweg.kernels.moments import column_moments


class ColumnStats(NamedTuple):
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


@dataclass
class Moments:
    """What `column_moments` finds, in a form that adds up over blocks."""

    mass: float
    count: int
    mean: np.ndarray
    variance: np.ndarray
    nonzero: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        light, heavy = sorted((self, other), key=lambda each: each.mass)
        mass = heavy.mass + light.mass
        share, shift = light.mass / (mass or 1.0), light.mean - heavy.mean
        with np.errstate(all="ignore"):
            variance = (1 - share) * (heavy.variance + share * shift**2) + share * light.variance
        return Moments(
            mass, self.count + other.count, heavy.mean + share * shift, variance, self.nonzero + other.nonzero
        )


def survey(rows: Rows, share: float = 1.0) -> ColumnStats:
    """Weighted moments from a share of the rows. A column is called constant only on the word of them all."""
    moments = rows.total(_moments, share)
    if not moments.mass:
        return survey(rows)
    with np.errstate(all="ignore"):
        if not (moments.variance + moments.mean**2 < 1e200).all():
            rows.check_finite()
    found = ColumnStats(moments.mean, moments.variance, moments.nonzero / moments.count)
    return survey(rows) if share < 1 and found.constant.any() else found


def _moments(block: Block, share: float) -> Moments:
    return Moments(*column_moments(block, share))
