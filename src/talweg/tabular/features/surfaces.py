"""A pair of columns whose joint effect is a table, with a feature for each cell of a grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from talweg.io.sparse.entries import Entries
from talweg.io.table import Batch
from talweg.tabular.features.bins import Bins, range_label
from talweg.tabular.features.curves import Curve, check_rising
from talweg.tabular.features.dates import DATE_PARTS, Dates
from talweg.tabular.features.description import transformed, untransformed
from talweg.tabular.features.terms import Encoded, Numbers, Term, as_entries, one_hot
from talweg.wording import category_label, product_label, quoted


@dataclass(frozen=True, eq=False)
class Ranges:
    """One side of a grid, which cuts a column of numbers. Its last cell is for a missing one.

    Parameters
    ----------
    column : str
    edges : ndarray
        The highest number of each range but the top one, after the column's transform.
    """

    column: str
    edges: np.ndarray
    kind: Literal["ranges"] = "ranges"

    @property
    def name(self) -> str:
        return self.column

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def check(self, term: Term) -> None:
        check_rising(self.column, self.edges)
        if not isinstance(term, Numbers | Curve | Bins):
            raise ValueError(f"a pair cuts column {quoted(self.column)}, which holds no numbers")

    def cells(self, term: Term, batch: Batch, encoded: Encoded) -> np.ndarray:
        values = numbers_of(term, batch)
        return np.where(np.isnan(values), self.size - 1, np.searchsorted(self.edges, values))

    def label(self, term: Term, cell: int) -> str:
        edges = untransformed(self.edges, getattr(term, "transform", "none"))
        return range_label(self.column, edges.tolist(), cell, digits=6)


@dataclass(frozen=True, eq=False)
class Groups:
    """One side of a grid, which groups a column's categories. Its last cell is for a row that has none of them.

    Parameters
    ----------
    column : str
    groups : ndarray of int32
        The cell of each of the column's features, or −1 for the last. Rare categories share one.
    part : int
        For dates, the place of the part in `DATE_PARTS`.
    """

    column: str
    groups: np.ndarray
    part: int = 0
    kind: Literal["groups"] = "groups"

    @property
    def name(self) -> str:
        return f"{self.column} {DATE_PARTS[self.part]}" if self.part else self.column

    @property
    def size(self) -> int:
        return int(self.groups.max()) + 2

    def check(self, term: Term) -> None:
        has_part = 0 < self.part < len(DATE_PARTS) if isinstance(term, Dates) else self.part == 0
        fits = self.groups.dtype == np.int32 and self.groups.shape == (term.width,) and term.width
        if not (has_part and fits and self.groups.min() >= -1):
            raise ValueError(f"the groups of a pair do not match the categories of column {quoted(self.column)}")

    def cells(self, term: Term, batch: Batch, encoded: Encoded) -> np.ndarray:
        cells = np.append(self.groups, -1)[indicated(encoded, self.part, len(batch))]
        return np.where(cells < 0, self.size - 1, cells)

    def label(self, term: Term, cell: int) -> str:
        members = np.flatnonzero(self.groups == cell)
        if len(members) == 1:
            return term.label(int(members[0]))
        return category_label(self.name, "(other)" if len(members) else "(unknown)")


@dataclass(frozen=True, eq=False)
class PairTable:
    """An indicator for each cell of a grid, row by row.

    Parameters
    ----------
    first, second : Ranges or Groups
        Its sides.
    """

    first: Ranges | Groups
    second: Ranges | Groups

    @property
    def name(self) -> str:
        return product_label(self.first.name, self.second.name)

    @property
    def width(self) -> int:
        return self.first.size * self.second.size

    @property
    def sides(self) -> tuple[Ranges | Groups, Ranges | Groups]:
        return self.first, self.second

    def encode(self, terms: Mapping[str, Term], batch: Batch, encoded: Mapping[str, Encoded]) -> Entries:
        """Its features, given the terms of the columns and theirs."""
        first, second = (side.cells(terms[side.column], batch, encoded[side.column]) for side in self.sides)
        return as_entries([one_hot(first * self.second.size + second)], len(batch))

    def label(self, terms: Mapping[str, Term], feature: int) -> str:
        cells = divmod(feature, self.second.size)
        return product_label(*(side.label(terms[side.column], i) for side, i in zip(self.sides, cells, strict=True)))


def numbers_of(term: Term, batch: Batch) -> np.ndarray:
    """The numbers that a term reads from a batch, after any transform, with NaN for a missing one."""
    if isinstance(term, Bins):
        return term.numbers(batch)
    assert isinstance(term, Numbers | Curve)
    return transformed(batch[term.name], term.transform)


def indicated(encoded: Encoded, slot: int, rows: int) -> np.ndarray:
    """The feature that each of so many rows sets in one slot of a term's indicators, or −1 if it sets none."""
    found = np.full(rows, -1, np.intp)
    if isinstance(encoded, Entries):
        found[np.diff(encoded.ends) > 0] = encoded.keys
    elif encoded:
        np.copyto(found, encoded[slot].feature, where=encoded[slot].value != 0)
    return found
