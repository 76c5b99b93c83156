"""Products of two columns' features. Only the products that occur in training become features."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from talweg.errors import InputError, Option
from talweg.io.limits import MAX_COEFFICIENTS
from talweg.io.sparse.entries import Entries, crossed
from talweg.io.sparse.keys import KeyTable
from talweg.io.table import Batch
from talweg.tabular.features.hashed import Keyed, row_runs
from talweg.tabular.features.terms import Term, as_entries
from talweg.wording import quoted

#: A product's key numbers it among all that are possible, in 32 bits.
MAX_POSSIBLE_PRODUCTS = 2**32


@dataclass(frozen=True, eq=False)
class Interaction(Keyed):
    """The products of two terms' features.

    Parameters
    ----------
    left, right : str
        The names of the terms.
    keys : ndarray of uint32
        For each feature, rising: its left factor × the right term's width + its right factor.
    """

    left: str
    right: str
    keys: np.ndarray
    kind: Literal["interaction"] = "interaction"

    @property
    def name(self) -> str:
        return f"{self.left}:{self.right}"

    def encode(self, left: Entries, right: Entries, right_width: int) -> Entries:
        """Its features, from those of its two terms."""
        return self.numbered(_products(left, right, right_width))[0]


class Products:
    """Collects the products that occur.

    Parameters
    ----------
    left, right : Term
        The terms to multiply, which may be the same.
    """

    def __init__(self, left: Term, right: Term) -> None:
        self.left = left
        self.right = right
        self.table = KeyTable()
        self._check_count(left.width * right.width, MAX_POSSIBLE_PRODUCTS)

    def add(self, batch: Batch, weight: np.ndarray) -> None:
        # By name, so that a term times itself is one object on both sides, and has each pair once.
        factors = {term.name: as_entries(term.encode(batch)[0], len(batch)) for term in (self.left, self.right)}
        for start, stop in row_runs(factors[self.left.name], factors[self.right.name]):
            some = {name: entries.rows(start, stop) for name, entries in factors.items()}
            self.table.add(_products(some[self.left.name], some[self.right.name], self.right.width).keys)
            self._check_count(self.table.count, MAX_COEFFICIENTS)

    def merge(self, other: Self) -> None:
        self.table.add(other.table.keys)

    def term(self) -> Interaction:
        return Interaction(self.left.name, self.right.name, np.sort(self.table.keys))

    def _check_count(self, count: int, limit: int) -> None:
        if count > limit:
            raise InputError(
                Option("interact"),
                f": columns {quoted(self.left.name)} and {quoted(self.right.name)} have over {limit:,} "
                "products, the limit. Lower ",
                Option("hash_bits"),
                " and ",
                Option("max_categories"),
            )


def _products(left: Entries, right: Entries, right_width: int) -> Entries:
    return crossed(left, right, lambda first, second: first * np.uint32(right_width) + second)
