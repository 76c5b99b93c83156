"""Each column's weighted mean, variance and density."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.blocks.rows import Block, Rows
from talweg.inputs import LARGEST
from talweg.kernels.moments import column_moments
from talweg.maths.moments import merged_moments


class ColumnStats(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    #: The share of rows in which the column is not zero.
    density: np.ndarray

    @property
    def root_mean_square(self) -> np.ndarray:
        """Of each column, and of the intercept's."""
        return np.sqrt(np.append(self.variance + self.mean**2, 1.0))

    @property
    def constant(self) -> np.ndarray:
        """The columns that only repeat the intercept."""
        return (self.variance == 0) & (self.mean != 0)


@dataclass
class BlockMoments:
    """What `column_moments` finds, in a form that adds up over blocks."""

    mass: float
    count: int
    mean: np.ndarray
    variance: np.ndarray
    nonzero: np.ndarray

    def __add__(self, other: "BlockMoments") -> "BlockMoments":
        with np.errstate(all="ignore"):
            mean, variance = merged_moments(self.mass, self.mean, self.variance, other.mass, other.mean, other.variance)
        return BlockMoments(
            self.mass + other.mass, self.count + other.count, mean, variance, self.nonzero + other.nonzero
        )


def column_stats(rows: Rows, share: float = 1.0) -> ColumnStats:
    """From a share of the rows. All of them are read before any column is called constant."""
    moments = rows.total(_moments, share)
    if not moments.mass:
        return column_stats(rows)
    with np.errstate(all="ignore"):
        if not (moments.variance + moments.mean**2 < LARGEST**2).all():
            rows.check_finite()
    stats = ColumnStats(moments.mean, moments.variance, moments.nonzero / moments.count)
    return column_stats(rows) if share < 1 and stats.constant.any() else stats


def _moments(block: Block, share: float) -> BlockMoments:
    return BlockMoments(*column_moments(block, share))
