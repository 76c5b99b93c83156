"""Which rows are set aside as they are read, before anything is learned from them."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from talweg.errors import InputError


@dataclass(frozen=True)
class Split:
    fraction: float
    seed: int

    @classmethod
    def asked(cls, fraction: Any, seed: int) -> "Split | None":
        if fraction is None:
            return None
        if not (isinstance(fraction, Real) and 1e-9 <= float(fraction) < 1):
            raise InputError(f"--holdout takes a share of the rows between 0 and 1, such as 0.2, not {fraction!r}")
        return cls(float(fraction), int(seed))

    def holds(self, rows: np.ndarray) -> np.ndarray:
        """Of these rising row numbers, one at random in each stretch of 1/fraction: sorted rows are covered evenly.

        A row's lot depends on its number alone, and not on how the table is cut into batches.
        """
        share = min(self.fraction, 1 - self.fraction)
        stretch = ((rows - 1) * share).astype(np.intp)
        start, stop, first = np.ceil(stretch / share), np.ceil((stretch + 1) / share), int(stretch[0])
        lots = np.random.Generator(np.random.PCG64(self.seed).advance(first)).random(stretch[-1] - first + 1)
        picked = rows - 1 == start + np.floor(lots[stretch - first] * (stop - start))
        return picked if share == self.fraction else ~picked
