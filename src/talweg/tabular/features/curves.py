"""A column of numbers whose effect is a curve: straight between its knots, and level beyond them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from talweg.io.table import Batch
from talweg.tabular.features.description import Transform, transformed, untransformed
from talweg.tabular.features.terms import Encoded, Note, Notes, Slot, Term
from talweg.wording import category_label, quoted

#: A knot is named with at least the digits that people read, and at most all that a float has.
MIN_DIGITS, MAX_DIGITS = 6, 17
#: Any new sample has a few values just past the ends of the old one, so only this share of the range is remarked on.
FAR_BEYOND = 0.5
BEYOND = Note("row", "had a value far beyond those of training, and got the effect at the nearer end")
NO_VALUE = Note("missing cell", "got the column's average effect")


@dataclass(frozen=True, eq=False)
class Curve(Term):
    """A hat function for each knot, so that a coefficient is the curve's height at its knot.

    Parameters
    ----------
    name : str
        The column.
    knots : ndarray
        Rising, and transformed.
    missing : int
        Cells that were missing in training. With any, the last feature is their indicator.
    transform : {"none", "log", "log1p"}
        What is applied to the numbers first.
    """

    knots: np.ndarray
    missing: int
    transform: Transform = "none"
    kind: Literal["curve"] = "curve"

    def __post_init__(self) -> None:
        check_rising(self.name, self.knots)
        if not len(self.knots):
            raise ValueError(f"the curve of column {quoted(self.name)} has no knot")

    @property
    def width(self) -> int:
        return len(self.knots) + bool(self.missing)

    def label(self, feature: int) -> str:
        if feature == len(self.knots):
            return category_label(self.name, "")
        return f"{self.name} at {self._spelled_knots[feature]}"

    @cached_property
    def _spelled_knots(self) -> list[str]:
        """With the fewest digits that tell them apart."""
        for digits in range(MIN_DIGITS, MAX_DIGITS + 1):
            spelled = [f"{each:.{digits}g}" for each in untransformed(self.knots, self.transform)]
            if len(set(spelled)) == len(spelled):
                break
        return spelled

    def encode(self, batch: Batch) -> tuple[Encoded, Notes]:
        values, knots = transformed(batch[self.name], self.transform), self.knots
        missing = np.isnan(values)
        position = np.interp(np.where(missing, knots[0], values), knots, np.arange(len(knots)))
        below = position.astype(np.intp)
        share = position - below
        upper = Slot(np.minimum(below + 1, len(knots) - 1), share)
        margin = FAR_BEYOND * (knots[-1] - knots[0])
        notes = {BEYOND: int(((values < knots[0] - margin) | (values > knots[-1] + margin)).sum())}
        if self.missing:
            return [Slot(np.where(missing, len(knots), below), 1 - share), upper], notes
        return [Slot(below, (1 - share) * ~missing), upper], notes | {NO_VALUE: int(missing.sum())}


def check_rising(name: str, points: np.ndarray) -> None:
    """Raise `ValueError` unless the stored knots or edges of the term `name` are finite and in order."""
    if points.dtype != np.float64 or points.ndim != 1 or not (np.isfinite(points).all() and all(np.diff(points) > 0)):
        raise ValueError(f"the knots or edges of {quoted(name)} are out of order")
