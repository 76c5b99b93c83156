"""A column of numbers cut at its quantiles or at given edges, for an effect that is not linear."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa

from talweg.io.arrays import TEXT, from_numpy, to_numpy
from talweg.io.table import Batch
from talweg.tabular.features.terms import Encoded, Note, Notes, Term, one_hot
from talweg.wording import quoted


@dataclass(frozen=True)
class Bins(Term):
    """An indicator for each range of a column of numbers.

    Parameters
    ----------
    name : str
        The column.
    edges : tuple of float
        Each is the largest number of its bin. The last bin has no end.
    missing : bool
        Whether there is a feature for a missing cell, after the others.
    against_first : bool
        Whether the first bin has no feature, so that the others are measured against it.
    as_written : bool
        Whether a number in single precision is taken as the decimal that it prints as. See `decimal_numbers`.
    """

    edges: tuple[float, ...]
    missing: bool
    against_first: bool
    kind: Literal["bins"] = "bins"
    as_written: bool = False

    def __post_init__(self) -> None:
        if not all(low < high for low, high in pairwise((-math.inf, *self.edges, math.inf))):
            raise ValueError(f"the bins of column {quoted(self.name)} are out of order")

    @property
    def width(self) -> int:
        return len(self.edges) + 1 + int(self.missing) - int(self.against_first)

    def label(self, feature: int) -> str:
        return range_label(self.name, self.edges, feature + int(self.against_first))

    def numbers(self, batch: Batch) -> np.ndarray:
        """The numbers that are compared with the edges."""
        return decimal_numbers(self.name, batch) if self.as_written else batch[self.name].numbers()

    def encode(self, batch: Batch) -> tuple[Encoded, Notes]:
        values = self.numbers(batch)
        missing = np.isnan(values)
        missing_bin = len(self.edges) + 1 if self.missing else -1
        places = np.where(missing, missing_bin, np.searchsorted(self.edges, values))
        slots = [one_hot(places - int(self.against_first))] if self.width else []
        return slots, {} if self.missing else {Note("missing cell", "went in no bin"): int(missing.sum())}


def range_label(name: str, edges: Sequence[float], place: int, digits: int = 10) -> str:
    """The name of one of the ranges that these edges cut a column into. The place after the last is for a gap."""
    if place > len(edges):
        return f"{name} is missing"
    if not edges:
        return name
    if place == len(edges):
        return f"{name} > {edges[-1]:.{digits}g}"
    upper = f"{name} <= {edges[place]:.{digits}g}"
    return f"{edges[place - 1]:.{digits}g} < {upper}" if place else upper


def decimal_numbers(name: str, batch: Batch) -> np.ndarray:
    """A column's numbers, with those in single precision read as the decimals that they print as.

    Many cells lie exactly on an edge, and 0.1 in single precision is just above the 0.1 of a text file.
    """
    cells = batch[name]
    values = cells.numbers()
    if cells.kind != pa.float32():
        return values
    return to_numpy(from_numpy(values).cast(pa.float32()).cast(TEXT).cast(pa.float64()))
