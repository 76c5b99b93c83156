"""A column of numbers cut at its quantiles, for an effect that is not linear."""

import math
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
        place = feature + int(self.against_first)
        edges = self.edges
        if place > len(edges):
            return f"{self.name} is missing"
        if not edges:
            return self.name
        if place == len(edges):
            return f"{self.name} > {edges[-1]:.10g}"
        upper = f"{self.name} <= {edges[place]:.10g}"
        return f"{edges[place - 1]:.10g} < {upper}" if place else upper

    def encode(self, batch: Batch) -> tuple[Encoded, Notes]:
        values = decimal_numbers(self.name, batch) if self.as_written else batch[self.name].numbers()
        missing = np.isnan(values)
        missing_bin = len(self.edges) + 1 if self.missing else -1
        places = np.where(missing, missing_bin, np.searchsorted(self.edges, values))
        slots = [one_hot(places - int(self.against_first))] if self.width else []
        return slots, {} if self.missing else {Note("missing cell", "went in no bin"): int(missing.sum())}


def decimal_numbers(name: str, batch: Batch) -> np.ndarray:
    """A column's numbers, with those in single precision read as the decimals that they print as.

    Many cells lie exactly on an edge, and 0.1 in single precision is just above the 0.1 of a text file.
    """
    cells = batch[name]
    values = cells.numbers()
    if cells.kind != pa.float32():
        return values
    return to_numpy(from_numpy(values).cast(pa.float32()).cast(TEXT).cast(pa.float64()))
