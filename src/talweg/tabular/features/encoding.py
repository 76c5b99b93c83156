"""Columns as features: each term's side by side, and after them the interactions'."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from talweg.blocks.matrix import Csr, Matrix
from talweg.io.sparse.entries import Entries, side_by_side
from talweg.io.table import Batch
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.hashed import Hashed, check_keys
from talweg.tabular.features.interactions import Interaction
from talweg.tabular.features.surfaces import PairTable
from talweg.tabular.features.terms import Categories, Encoded, Note, Numbers, Slot, Term, as_entries
from talweg.wording import product_label

#: Rows are stored densely while they have at most this many features for each that can be non-zero. Up to
#: there, skipping the zeros saves less than reading an index for each value costs.
DENSE_RATIO = 3

Column = Numbers | Curve | Categories | Bins | Dates | Hashed
#: For a column's name and one of its notes, the number of cells.
Unseen = Counter[tuple[str, Note]]


@dataclass(frozen=True)
class Encoding:
    """How a table's rows become the rows of a design matrix. `encoding[name]` gives a column's term.

    Parameters
    ----------
    columns : tuple of Term
        A term for each column. Those that are hashed come last.
    interactions : tuple of Interaction
        Products of pairs of those terms.
    surfaces : tuple of PairTable
        Grids over pairs of them.
    """

    columns: tuple[Column, ...]
    interactions: tuple[Interaction, ...] = ()
    surfaces: tuple[PairTable, ...] = ()

    def __post_init__(self) -> None:
        hashed = [isinstance(column, Hashed) for column in self.columns]
        if hashed != sorted(hashed) or len(self._places) != len(hashed):
            raise ValueError("the columns are repeated or out of order")
        for each in self.interactions:
            if not {each.left, each.right} <= self._places.keys():
                raise ValueError(f"the interaction {each.name!r} is of a column that is not there")
            check_keys(each.name, each.keys, max(1, self[each.left].width * self[each.right].width))
        for side in (side for surface in self.surfaces for side in surface.sides):
            if side.column not in self._places:
                raise ValueError(f"a pair has the column {side.column!r}, which is not there")
            side.check(self[side.column])

    def __getitem__(self, name: str) -> Term:
        return self.columns[self._places[name]]

    @property
    def terms(self) -> list[Column | Interaction | PairTable]:
        return [*self.columns, *self.interactions, *self.surfaces]

    @property
    def spans(self) -> list[slice]:
        """The features of each term."""
        return [slice(start, stop) for start, stop in pairwise(self.starts)]

    @property
    def paired(self) -> set[str]:
        """The columns that `products` needs."""
        factors = {name for each in self.interactions for name in (each.left, each.right)}
        return factors | {side.column for surface in self.surfaces for side in surface.sides}

    @cached_property
    def by_name(self) -> dict[str, Term]:
        """The term of each column."""
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> list[str]:
        """The table's columns that it reads."""
        return [name for column in self.columns for name in column.reads]

    @property
    def width(self) -> int:
        """The number of features."""
        return self.starts[-1]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {column.name: i for i, column in enumerate(self.columns)}

    @cached_property
    def starts(self) -> list[int]:
        """The first feature of each term, and then the width."""
        return [0, *accumulate(term.width for term in self.terms)]

    def label(self, feature: int) -> str:
        """The name of a feature, for people."""
        place = bisect_right(self.starts, feature) - 1
        feature -= self.starts[place]
        if place < len(self.columns):
            return self.columns[place].label(feature)
        if (place := place - len(self.columns)) >= len(self.interactions):
            return self.surfaces[place - len(self.interactions)].label(self.by_name, feature)
        each = self.interactions[place]
        left, right = divmod(int(each.keys[feature]), self[each.right].width)
        return product_label(self[each.left].label(left), self[each.right].label(right))

    def in_own_units(self, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Express a model on numbers that are neither centred nor scaled.

        Parameters
        ----------
        coef : ndarray of shape (outputs, width)
            The coefficients of the encoded features.
        intercept : ndarray of shape (outputs,)
            The intercepts that go with them.

        Returns
        -------
        coef, intercept : ndarray
            They give the same scores from the raw features.
        """
        centres, scales = self._units()
        own = coef.copy()
        own[:, : len(scales)] /= scales
        intercept = intercept - own[:, : len(scales)] @ centres
        for start, a, b in self._factors():
            product = own[:, start : start + len(a)]
            product /= scales[a] * scales[b]
            # (x − c)(y − d) = xy − dx − cy + cd
            np.subtract.at(own.T, a, (product * centres[b]).T)
            np.subtract.at(own.T, b, (product * centres[a]).T)
            intercept = intercept + product @ (centres[a] * centres[b])
        return own, intercept

    def raw_map(self) -> tuple[np.ndarray, ...]:
        """The matrix that turns features and a closing 1 into raw ones: its entries, their rows and their columns."""
        centres, scales = self._units()
        one = self.width  # the place of the closing 1
        plain = np.arange(len(scales))
        # Each block is (values, rows, columns). A raw feature is scale × feature + centre.
        blocks: list[tuple[Any, Any, Any]] = [(scales, plain, plain), (centres, plain, one), ([1.0], one, one)]
        for start, a, b in self._factors():
            row = start + np.arange(len(a))
            blocks += [
                (scales[a] * scales[b], row, row),
                (centres[a] * centres[b], row, one),
                (scales[a] * centres[b], row, a),
                (centres[a] * scales[b], row, b),
            ]
        values, rows, columns = zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
        return np.concatenate(values), np.concatenate(rows), np.concatenate(columns)

    def feature_scales(self) -> np.ndarray:
        """What `in_own_units` divides each coefficient by, where there are no interactions."""
        scales = self._units()[1]
        return np.pad(scales, (0, self.width - len(scales)), constant_values=1.0)

    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        centres, scales = zip(*(column.units() for column in self.columns), strict=True)
        return np.concatenate(centres), np.concatenate(scales)

    def _factors(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each interaction: its first feature, and the two features that each of its own is the product of."""
        for each, start in zip(self.interactions, self.starts[len(self.columns) :], strict=False):
            a, b = np.divmod(each.keys.astype(np.intp), max(self[each.right].width, 1))
            yield start, a + self.starts[self._places[each.left]], b + self.starts[self._places[each.right]]

    def encode(self, batch: Batch, unseen: Unseen) -> Matrix:
        """Turn rows into features.

        Parameters
        ----------
        batch : Batch
            It has the columns in `names`.
        unseen : Counter
            Gains, for each column and note, the number of cells of a kind that training never saw.

        Returns
        -------
        ndarray or Csr
            Of shape (rows, width).
        """
        rows = len(batch)
        slots: list[Slot] = []
        keyed: list[Entries] = []
        encoded: dict[str, Encoded] = {}
        for column, start in zip(self.columns, self.starts, strict=False):
            features, notes = column.encode(batch)
            encoded[column.name] = features
            for note, count in notes.items():
                unseen[column.name, note] += count
            if isinstance(features, Entries):
                keyed.append(features)
            else:
                slots += [Slot(start + feature, value) for feature, value in features]
        keyed += self.products(batch, encoded)
        if not keyed and self.width <= DENSE_RATIO * len(slots):
            return self._dense(slots, rows)
        return self._sparse(slots, keyed, rows)

    def products(self, batch: Batch, encoded: Mapping[str, Encoded]) -> Iterator[Entries]:
        """The features of each interaction and each surface, from those of the columns."""
        for each in self.interactions:
            factors = {name: as_entries(encoded[name], len(batch)) for name in (each.left, each.right)}
            yield each.encode(factors[each.left], factors[each.right], self[each.right].width)
        for surface in self.surfaces:
            yield surface.encode(self.by_name, batch, encoded)

    def remarks(self, unseen: Unseen) -> list[str]:
        """What became of the cells that `encode` counted in `unseen`."""
        return [self[name].remark(note, count) for (name, note), count in unseen.items() if count]

    def _dense(self, slots: list[Slot], rows: int) -> np.ndarray:
        transposed = np.zeros((self.width, rows))  # so that each feature is written in one run
        for feature, value in slots:
            if isinstance(feature, int):
                transposed[feature] = value
            else:
                stored = np.flatnonzero(value)
                transposed[feature[stored], stored] = value[stored]
        return np.ascontiguousarray(transposed.T)

    def _sparse(self, slots: list[Slot], keyed: list[Entries], rows: int) -> Csr:
        """The slots are those of the first terms, and each later term has its entries in `keyed`."""
        keyed_starts = self.starts[len(self.starts) - 1 - len(keyed) :]
        parts = keyed
        widths = np.diff(keyed_starts).tolist()
        if slots:
            parts = [as_entries(slots, rows), *keyed]
            widths = [keyed_starts[0], *widths]
        whole = side_by_side(parts, widths)
        return Csr(whole.values, whole.keys, whole.ends, (rows, self.width))
