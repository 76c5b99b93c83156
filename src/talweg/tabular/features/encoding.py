"""Columns as features: each term's side by side, and after them the interactions'."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from talweg.blocks.matrix import Csr, Matrix
from talweg.io.sparse.entries import Entries, side_by_side
from talweg.io.table import Batch
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.hashed import Hashed, check_keys
from talweg.tabular.features.interactions import Interaction
from talweg.tabular.features.terms import Categories, Encoded, Numbers, Slot, Term, as_entries

#: Rows are stored densely while they have at most this many features for each that can be non-zero.
DENSE_RATIO = 3

Column = Numbers | Categories | Bins | Dates | Hashed


@dataclass(frozen=True)
class Encoding:
    #: Those that are hashed come last.
    columns: tuple[Column, ...]
    interactions: tuple[Interaction, ...] = ()

    def __post_init__(self) -> None:
        hashed = [isinstance(column, Hashed) for column in self.columns]
        if hashed != sorted(hashed) or len(self._places) != len(hashed):
            raise ValueError("the columns are repeated or out of order")
        for each in self.interactions:
            if not {each.left, each.right} <= self._places.keys():
                raise ValueError(f"the interaction {each.name!r} is of a column that is not there")
            check_keys(each.name, each.keys, max(1, self[each.left].width * self[each.right].width))

    def __getitem__(self, name: str) -> Term:
        return self.columns[self._places[name]]

    @property
    def terms(self) -> list[Column | Interaction]:
        return [*self.columns, *self.interactions]

    @property
    def names(self) -> list[str]:
        """The table's columns that it reads."""
        return [name for column in self.columns for name in column.reads]

    @property
    def width(self) -> int:
        return self._starts[-1]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {column.name: i for i, column in enumerate(self.columns)}

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(term.width for term in self.terms)]

    def label(self, feature: int) -> str:
        place = bisect_right(self._starts, feature) - 1
        feature -= self._starts[place]
        if place < len(self.columns):
            return self.columns[place].label(feature)
        each = self.interactions[place - len(self.columns)]
        left, right = divmod(int(each.keys[feature]), self[each.right].width)
        return f"{self[each.left].label(left)} × {self[each.right].label(right)}"

    def in_own_units(self, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same model, on numbers that are neither centred nor scaled."""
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
        (centres, scales), one = self._units(), self.width
        plain = np.arange(len(scales))
        entries: list[tuple[Any, Any, Any]] = [(scales, plain, plain), (centres, plain, one), ([1.0], one, one)]
        for start, a, b in self._factors():
            row = start + np.arange(len(a))
            entries += [(scales[a] * scales[b], row, row), (centres[a] * centres[b], row, one)]
            entries += [(scales[a] * centres[b], row, a), (centres[a] * scales[b], row, b)]
        return tuple(map(np.concatenate, zip(*(np.broadcast_arrays(*each) for each in entries), strict=True)))

    def _units(self) -> tuple[np.ndarray, ...]:
        return tuple(map(np.concatenate, zip(*(column.units() for column in self.columns), strict=True)))

    def _factors(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each interaction: its first feature, and the two features that each of its own is the product of."""
        for each, start in zip(self.interactions, self._starts[len(self.columns) :], strict=False):
            a, b = np.divmod(each.keys.astype(np.intp), max(self[each.right].width, 1))
            yield start, a + self._starts[self._places[each.left]], b + self._starts[self._places[each.right]]

    def encode(self, batch: Batch, unseen: Counter[str]) -> Matrix:
        """The rows as features. `unseen` counts, by column, the cells of a kind that training never saw."""
        rows, slots, keyed, encoded = len(batch), [], [], dict[str, Encoded]()
        for column, start in zip(self.columns, self._starts, strict=False):
            found, strange = column.encode(batch)
            encoded[column.name] = found
            unseen[column.name] += strange
            if isinstance(found, Entries):
                keyed.append(found)
            else:
                slots += [Slot(start + feature, value) for feature, value in found]
        for each in self.interactions:
            factors = {name: as_entries(encoded[name], rows) for name in (each.left, each.right)}
            keyed.append(each.encode(factors[each.left], factors[each.right], self[each.right].width))
        if not keyed and self.width <= DENSE_RATIO * len(slots):
            transposed = np.zeros((self.width, rows))
            for feature, value in slots:
                if isinstance(feature, int):
                    transposed[feature] = value
                else:
                    transposed[feature[value], np.flatnonzero(value)] = 1.0
            return np.ascontiguousarray(transposed.T)
        plain = len(self._starts) - 1 - len(keyed)
        widths = np.diff(self._starts[plain:]).tolist()
        if slots:
            keyed, widths = [as_entries(slots, rows), *keyed], [self._starts[plain], *widths]
        whole = side_by_side(keyed, widths)
        return Csr(whole.values, whole.keys, whole.ends, (rows, self.width))

    def remarks(self, unseen: Counter[str]) -> list[str]:
        return [column.remark(unseen[column.name]) for column in self.columns if unseen[column.name]]
