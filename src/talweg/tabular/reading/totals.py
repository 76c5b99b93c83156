"""A spreadsheet's last row of totals, which would outweigh all the others and make two classes look like amounts."""

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import Cells

#: Among fewer numbers than this, one may well be the sum of the others by chance.
MIN_SUMMED = 5
#: How far a total may be from the sum, relatively, since a spreadsheet may have rounded each cell.
TOTAL_TOLERANCE = 1e-4


class LastRow:
    """The last target, beside those above it."""

    def __init__(self) -> None:
        self.last = self.sum = self.largest = 0.0
        self.nonzero = 0
        #: The error for the last target, should it be a total. It is None while there is no target.
        self._error: InputError | None = None

    def add(self, y: np.ndarray, cells: Cells) -> None:
        """Take in the next targets, none of them missing. The last is that of the last of the `cells`."""
        later, above = LastRow(), y[:-1]
        later.last, later.sum = float(y[-1]), float(above.sum())
        later.largest, later.nonzero = float(np.abs(above).max(initial=0.0)), int(np.count_nonzero(above))
        later._error = cells.error(
            -1,
            f"{later.last:.10g} is the sum of the rows above it. "
            "Remove this row of totals, or if it is data, move it off the end",
        )
        self.merge(later)

    def merge(self, later: "LastRow") -> None:
        """Take in the rows that follow these."""
        if later._error:
            self.sum += self.last + later.sum
            self.largest = max(self.largest, abs(self.last), later.largest)
            self.nonzero += int(self.last != 0) + later.nonzero
            self.last, self._error = later.last, later._error

    @property
    def total(self) -> InputError | None:
        """The error, if the last target stands out from the others and is their sum."""
        stands_out = self.nonzero >= MIN_SUMMED and abs(self.last) > 2 * self.largest
        return self._error if stands_out and abs(self.last - self.sum) <= TOTAL_TOLERANCE * abs(self.last) else None
