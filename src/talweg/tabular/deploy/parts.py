"""What each kind of term makes of a row, as formulas. SQL, ONNX and the scorer of one row all come from here.

A row sets a few of a term's features, and a `TermPart` is one of them. Its score is the sum of value × coefficient.
"""

import sys
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from talweg.inputs import LARGEST
from talweg.tabular.deploy.calendar import calendar_tables
from talweg.tabular.deploy.formula import (
    MISSING_NUMBER,
    Node,
    apply,
    equal,
    filled,
    find,
    is_missing,
    refusal,
    steps,
    take,
    where,
)
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.description import Transform
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.interactions import Interaction
from talweg.tabular.features.surfaces import Groups, PairTable, Ranges
from talweg.tabular.features.terms import Categories, Numbers, Term
from talweg.wording import quoted

#: A table of all the products of two parts is written out while it has at most this many entries for each that
#: occurred in training. Past that, a search among those is the shorter.
MAX_SPARSITY = 4
#: However few occurred. It is room for a month by an hour.
MIN_TABLE = 1024


class TermPart(NamedTuple):
    """At most one of a term's features for each row."""

    #: The features that it can be, with −1 for none.
    features: np.ndarray
    #: The row's place among those. None if there is only one.
    place: Node | None = None
    #: The feature's value. None for an indicator.
    value: Node | None = None


class Calendar(NamedTuple):
    """A date's parts. The last three count from 0, and are 12, 7 and 24 for a missing date."""

    year: Node
    month: Node
    weekday: Node
    hour: Node


class Reading:
    """How cells enter a formula. A subclass reads them as its engine holds them."""

    def __init__(self, card: Scorecard) -> None:
        self.card = card
        #: Those of every formula that has been made from this reading.
        self.refusals: list[Node] = []

    def number(self, name: str, as_written: bool = False) -> Node:
        """A column's number. `as_written` is as for `Bins`."""
        raise NotImplementedError

    def category(self, term: Categories | Hashed) -> Node:
        """One more than the feature of a column's category, or 0 if it has none."""
        raise NotImplementedError

    def date(self, term: Dates) -> Calendar:
        """The parts of a column's date, by training's clock."""
        raise NotImplementedError

    def refuse(self, wrong: Node, name: str, rule: str) -> None:
        """Give no answer for a row whose cell in this column is wrong."""
        self.refusals.append(refusal(wrong, f"column {quoted(name)} {rule}"))

    def required(self, name: str) -> Node:
        """An offset or an exposure, which cannot be missing."""
        number = self.number(name)
        self.refuse(is_missing(number), name, "must have a number in every row")
        return number

    def exposure(self, name: str) -> Node:
        """The factor on a row's rate."""
        number = self.required(name)
        self.refuse(number < 0, name, "must be zero or more")
        return number


class TermFormulas:
    """The parts of a model's terms.

    Parameters
    ----------
    reading : Reading
        Of the model's columns. Words and sparse text have no parts, since a row has any number of them.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.encoding = reading.card.encoding
        self._numbers: dict[str, Node] = {}
        self._columns = {term.name: self._column(term) for term in self.encoding.columns}

    def by_term(self) -> Iterator[list[TermPart]]:
        """For each of the encoding's terms, its parts, whose features are numbered among the whole model's."""
        for term, start in zip(self.encoding.terms, self.encoding.starts, strict=False):
            if isinstance(term, Interaction):
                pairs = product(self._columns[term.left], self._columns[term.right])
                parts = [_product(left, right, term.keys, self.encoding[term.right].width) for left, right in pairs]
            elif isinstance(term, PairTable):
                first, second = map(self._cell, term.sides)
                parts = [TermPart(np.arange(term.width), first * term.second.size + second)]
            else:
                parts = self._columns[term.name]
            used = (part for part in parts if (part.features >= 0).any())
            yield [part._replace(features=np.where(part.features < 0, -1, part.features + start)) for part in used]

    def _column(self, term: Term) -> list[TermPart]:
        if isinstance(term, Dates):
            return _date(term, self.reading.date(term))
        if isinstance(term, Hashed) and term.unit != "categories":
            return []
        if isinstance(term, Categories | Hashed):
            return [TermPart(np.arange(-1, term.width), self.reading.category(term))]
        assert isinstance(term, Numbers | Curve | Bins)
        number = self._numbers[term.name] = self.reading.number(term.name, isinstance(term, Bins) and term.as_written)
        if isinstance(term, Bins):
            return [TermPart(bin_features(term), steps(number, term.edges))]
        number = self._transformed(term.name, number, term.transform)
        if isinstance(term, Curve):
            return _curve(term, number)
        line = TermPart(np.array([0]), value=filled((number - term.mean) / term.scale, 0.0))
        return [line, TermPart(np.array([1]), value=where(is_missing(number), 1.0, 0.0))][: term.width]

    def _transformed(self, name: str, number: Node, transform: Transform) -> Node:
        if transform == "none":
            return number
        wrong = (number < 0) | equal(number, 0) if transform == "log" else number < 0
        self.reading.refuse(wrong, name, "must be above zero" if transform == "log" else "must be zero or more")
        number = where(wrong, MISSING_NUMBER, number)
        if transform == "log":
            return apply("log", number)
        shifted = number + 1.0  # few engines have log1p, so what this sum rounds away is put back
        return apply("log", shifted) + (number - (shifted - 1.0)) / shifted

    def _cell(self, side: Ranges | Groups) -> Node:
        if isinstance(side, Ranges):
            return steps(self._numbers[side.column], raw_edges(side.edges, self.encoding[side.column]))
        part = self._columns[side.column][side.part]
        assert part.place
        return take(group_cells(side, part.features), part.place)


def bin_features(term: Bins) -> np.ndarray:
    """The feature of each bin and then of a missing cell, with −1 for none."""
    features = np.arange(len(term.edges) + 2) - int(term.against_first)
    return features if term.missing else np.append(features[:-1], -1)


def group_cells(side: Groups, features: np.ndarray) -> np.ndarray:
    """The cell of a grid's side that each of a column's features is in. The feature −1 is none."""
    cells = np.append(side.groups, -1)[features]
    return np.where(cells < 0, side.size - 1, cells)


def raw_edges(edges: np.ndarray, term: Term) -> np.ndarray:
    """For each edge, the largest number that the term's transform does not put above it.

    Many cells lie exactly on an edge, and an engine's logarithm may round them to its other side.
    """
    if not isinstance(term, Numbers | Curve) or term.transform == "none":
        return edges
    function = np.log if term.transform == "log" else np.log1p
    # Positive floats are in the order of their bits.
    low, high = np.zeros(len(edges), np.int64), np.full(len(edges), LARGEST * 2).view(np.int64)
    while (high - low > 1).any():
        middle = low + (high - low + 1) // 2
        is_within = function(middle.view(float)) <= edges
        low, high = np.where(is_within, middle, low), np.where(is_within, high, middle)
    return np.where(low > 0, low.view(float), np.where(edges < 0, -1.0, 0.0))


def _curve(term: Curve, number: Node) -> list[TermPart]:
    """A row is below the first knot, between two, above the last, or missing."""
    knots, last = term.knots, len(term.knots) - 1
    place = steps(number, knots)
    lower = np.array([0, *range(last), last, last + 1 if term.missing else -1])
    upper = np.array([-1, *range(1, last + 1), -1, -1])
    start, slope = np.pad(knots[:-1], (1, 2)), np.pad(1 / np.diff(knots), (1, 2))
    share = filled((number - take(start, place)) * take(slope, place), 0.0)
    return [TermPart(lower, place, 1.0 - share), TermPart(upper, place, share)]


def _date(term: Dates, when: Calendar) -> list[TermPart]:
    tables = calendar_tables(term)
    month, trend = when.month, filled((when.year - term.mean) / term.scale, 0.0)
    if years := tables.years:
        year = where(when.year < years[0], years[0], where(when.year > years[-1], years[-1], when.year))
        month = filled((year - years[0]) * 12 + when.month, 12 * len(years))
        trend = take(tables.trend, month)
    return [
        TermPart(np.array([0]), value=trend),
        TermPart(tables.months, month),
        TermPart(tables.weekdays, when.weekday),
        TermPart(tables.hours, when.hour),
    ]


def _product(left: TermPart, right: TermPart, keys: np.ndarray, right_width: int) -> TermPart:
    """`keys` are as in `Interaction`."""
    value = left.value * right.value if left.value and right.value else left.value or right.value
    if len(left.features) * len(right.features) > max(MAX_SPARSITY * len(keys), MIN_TABLE):
        # No feature on either side makes the key negative.
        factors = (np.where(part.features < 0, -(2**32), part.features) for part in (left, right))
        first, second = map(entry, factors, (left.place, right.place))
        places = dict(zip(keys.tolist(), range(1, len(keys) + 1), strict=True))
        return TermPart(np.arange(-1, len(keys)), find(first * float(right_width) + second, places, 0), value)
    a, b = left.features[:, None], right.features[None, :]
    features = product_features(keys, a, b, right_width)
    place = left.place * b.size + right.place if left.place and right.place else left.place or right.place
    return TermPart(features.ravel(), place, value)


def product_features(keys: np.ndarray, left: np.ndarray, right: np.ndarray, right_width: int) -> np.ndarray:
    """The feature of an interaction for features of its two terms, or −1 where it has none."""
    wanted = np.where((left < 0) | (right < 0), -1, left * right_width + right)
    known = np.append(keys.astype(np.int64), sys.maxsize)
    places = known.searchsorted(wanted)
    return np.where(known[places] == wanted, places, -1)


def entry(table: np.ndarray, place: Node | None) -> Node:
    """A row's entry in a table that has one for each of a part's features."""
    return take(table, place) if place else Node("constant", data=table.item())
