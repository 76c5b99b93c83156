"""Products of two columns' features. Only the products that occur in training become features."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from talweg.errors import InputError
from talweg.io.limits import MAX_COEFFICIENTS
from talweg.io.sparse.entries import Entries, crossed
from talweg.io.sparse.keys import KeyTable
from talweg.io.table import Batch
from talweg.tabular.features.hashed import Keyed, stretches
from talweg.tabular.features.terms import Term, as_entries
from talweg.wording import quoted


@dataclass(frozen=True, eq=False)
class Interaction(Keyed):
    left: str
    right: str
    #: For each feature, rising: its left factor × the right term's width + its right factor.
    keys: np.ndarray
    kind: Literal["interaction"] = "interaction"

    @property
    def name(self) -> str:
        return f"{self.left}:{self.right}"

    def encode(self, left: Entries, right: Entries, right_width: int) -> Entries:
        return self.numbered(_products(left, right, right_width))[0]


class Products:
    """The products that occur."""

    def __init__(self, left: Term, right: Term) -> None:
        self.left, self.right, self.table = left, right, KeyTable()
        self._check(left.width * right.width, 2**32)

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        factors = {term.name: as_entries(term.encode(batch)[0], len(batch)) for term in (self.left, self.right)}
        for run in stretches(factors[self.left.name], factors[self.right.name]):
            some = {name: entries.rows(*run) for name, entries in factors.items()}
            self.table.add(_products(some[self.left.name], some[self.right.name], self.right.width).keys)
            self._check(self.table.count, MAX_COEFFICIENTS)

    def merge(self, other: Self) -> None:
        self.table.add(other.table.keys)

    def term(self) -> Interaction:
        return Interaction(self.left.name, self.right.name, np.sort(self.table.keys))

    def _check(self, count: int, limit: int) -> None:
        if count > limit:
            raise InputError(
                f"--interact: columns {quoted(self.left.name)} and {quoted(self.right.name)} have over {limit:,} "
                "products, the limit. Lower --hash-bits and --max-categories"
            )


def _products(left: Entries, right: Entries, right_width: int) -> Entries:
    return crossed(left, right, lambda first, second: first * np.uint32(right_width) + second)
