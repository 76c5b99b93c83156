"""Which rows are set aside as they are read, before anything is learned from them."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from talweg.errors import InputError, Option

#: Less would hold out no row of any table, and makes strata too long to number exactly.
MIN_FRACTION = 1e-9


@dataclass(frozen=True)
class Split:
    """A choice of rows to hold out, stratified by their position.

    Parameters
    ----------
    fraction : float
        The share of the rows to hold out.
    seed : int
        The same seed chooses the same rows.
    """

    fraction: float
    seed: int

    @classmethod
    def from_fraction(cls, fraction: Any, seed: int) -> "Split | None":
        """The split for a fraction as the user gave it, or None for None."""
        if fraction is None:
            return None
        if not (isinstance(fraction, Real) and MIN_FRACTION <= float(fraction) < 1):
            raise InputError(
                Option("holdout"), f" takes a share of the rows between 0 and 1, such as 0.2, not {fraction!r}"
            )
        return cls(float(fraction), int(seed))

    def is_held_out(self, rows: np.ndarray) -> np.ndarray:
        """Choose one row at random from each run of 1/fraction, so that sorted rows are covered evenly.

        Parameters
        ----------
        rows : ndarray of int
            Rising row numbers, counted from 1.

        Returns
        -------
        ndarray of bool
            Whether each is held out. That depends on its number alone, and not on how the table is cut into batches.
        """
        share = min(self.fraction, 1 - self.fraction)  # above a half, it is the rows to keep that are drawn
        stratum = ((rows - 1) * share).astype(np.intp)
        start, stop = np.ceil(stratum / share), np.ceil((stratum + 1) / share)
        first = int(stratum[0])
        generator = np.random.Generator(np.random.PCG64(self.seed).advance(first))
        draws = generator.random(stratum[-1] - first + 1)
        picked = rows - 1 == start + np.floor(draws[stratum - first] * (stop - start))
        return picked if share == self.fraction else ~picked

    def copies_held_out(self, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Choose among rows that each stand for several: one copy as `is_held_out` does, and the others at random.

        Parameters
        ----------
        rows : ndarray of int
            Rising row numbers, counted from 1.
        counts : ndarray
            The copies of each, one or more.

        Returns
        -------
        ndarray
            How many of each row's copies are held out.
        """
        from scipy.stats import binom  # slow to import, and most fits never need it

        generator = np.random.Generator(np.random.PCG64(self.seed).jumped().advance(int(rows[0])))
        draws = generator.random(rows[-1] - rows[0] + 1)[rows - rows[0]]
        held, several = self.is_held_out(rows).astype(float), counts > 1
        held[several] += binom.ppf(draws[several], counts[several] - 1, self.fraction).clip(min=0)
        return held
