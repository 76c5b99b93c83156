"""What every kind of column has in common once it is part of a model, and the two plainest kinds."""

import contextlib
import math
import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from talweg.io.cells import MISSING, NUMBER, category_key
from talweg.io.sparse.entries import Entries
from talweg.io.table import Batch
from talweg.tabular.features.description import TermDescription, Transform, transformed
from talweg.wording import category_label, counted, quoted

#: The codes of categories that have no feature. `one_hot` gives no entry for a code below zero.
REFERENCE_CODE = -1
UNSEEN_CODE = -2
NO_CATEGORY = "had a category that training did not see, treated as no category"


class Slot(NamedTuple):
    """At most one entry for each row: which of a term's features, and its value. Zero is no entry."""

    feature: np.ndarray | int
    value: np.ndarray


#: Slots in the order of their features, or canonical entries whose keys number the term's features.
Encoded = list[Slot] | Entries


class Note(NamedTuple):
    """What became of cells that training never saw the like of. It follows their count, as in "3 rows had ..."."""

    noun: str
    outcome: str


#: How many cells each note is true of.
Notes = dict[Note, int]


@dataclass(frozen=True, eq=False)
class Term:
    """The features that one column makes. A subclass defines `width`, `label` and `encode`.

    Parameters
    ----------
    name : str
        The column.
    """

    name: str

    @property
    def width(self) -> int:
        """The number of features."""
        raise NotImplementedError

    @property
    def reads(self) -> list[str]:
        """The columns that it needs."""
        return [self.name]

    def label(self, feature: int) -> str:
        """The name of one of its features, for people."""
        raise NotImplementedError

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """A feature's value is (x − centre)/scale, where x is in the user's units. The centres and the scales."""
        return np.zeros(self.width), np.ones(self.width)

    def encode(self, batch: Batch) -> tuple[Encoded, Notes]:
        """The features, and notes on the cells that are of a kind that training never saw."""
        raise NotImplementedError

    def remark(self, note: Note, count: int) -> str:
        """One of its notes as a sentence."""
        place = f"column {quoted(self.name)}: " if self.reads else ""
        return f"{place}{counted(count, note.noun)} {note.outcome}"


@dataclass(frozen=True)
class Scaled(Term):
    """A term whose first feature is a standardised number.

    Parameters
    ----------
    name : str
        The column.
    mean, scale : float
        The feature is (number − mean) / scale.
    """

    mean: float
    scale: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.scale < math.inf):
            raise ValueError(f"column {quoted(self.name)} has an impossible mean or scale")

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        centres, scales = super().units()
        centres[0], scales[0] = self.mean, self.scale
        return centres, scales

    def standardised(self, values: np.ndarray) -> tuple[Slot, np.ndarray]:
        """The first feature, in which a missing cell has the mean, and which cells those are."""
        values = (values - self.mean) / self.scale
        missing = np.isnan(values)
        values[missing] = 0.0
        return Slot(0, values), missing


@dataclass(frozen=True)
class Numbers(Scaled):
    """A column of numbers.

    Parameters
    ----------
    name : str
        The column.
    mean, scale : float
        Of the transformed numbers.
    missing : int
        Cells that were missing in training. With any, the column has an indicator as its second feature.
    transform : {"none", "log", "log1p"}
        What is applied to the numbers first.
    """

    missing: int
    transform: Transform = "none"
    kind: Literal["numbers"] = "numbers"

    @property
    def width(self) -> int:
        return 2 if self.missing else 1

    @property
    def description(self) -> TermDescription:
        return TermDescription(self.name, "numbers", self.transform)

    def label(self, feature: int) -> str:
        return category_label(self.name, "") if feature else self.description.number_label

    def encode(self, batch: Batch) -> tuple[Encoded, Notes]:
        first, missing = self.standardised(transformed(batch[self.name], self.transform))
        if self.missing:
            return [first, Slot(1, missing)], {}
        return [first], {Note("missing cell", "got the training mean"): int(missing.sum())}


@dataclass(frozen=True)
class Categories(Term):
    """A column of categories, with an indicator for each.

    Parameters
    ----------
    name : str
        The column.
    levels : tuple of str
        The categories that have a feature each.
    reference : str or None
        The category that has none, and that the others are measured against.
    blank : str or None
        The category that stands in for a mark of a missing cell which training did not see.
    by_value : bool
        Whether a spelling that training did not see, such as 01 or 1.50, takes the one category of the same value.
    """

    levels: tuple[str, ...]
    reference: str | None
    blank: str | None
    kind: Literal["categories"] = "categories"
    by_value: bool = False

    def __post_init__(self) -> None:
        distinct = len(self._codes) == self.width + int(self.reference is not None)
        if not distinct or self.blank not in (None, self.reference, *self.levels):
            raise ValueError(f"the categories of column {quoted(self.name)} contradict each other")

    @property
    def width(self) -> int:
        return len(self.levels)

    @cached_property
    def _codes(self) -> dict[str, int]:
        """By its `category_key`, each category's feature."""
        reference = {} if self.reference is None else {category_key(self.reference): REFERENCE_CODE}
        return {category_key(level): i for i, level in enumerate(self.levels)} | reference

    @cached_property
    def _codes_by_value(self) -> dict[object, int]:
        """Where training told two spellings of a value apart, a third is neither."""
        values = [_value_of(key) for key in self._codes]
        repeats = Counter(values)
        pairs = zip(values, self._codes.values(), strict=True)
        return {value: code for value, code in pairs if value is not None and repeats[value] == 1}

    @property
    def description(self) -> TermDescription:
        return TermDescription(self.name, "categories")

    def label(self, feature: int) -> str:
        return category_label(self.name, self.levels[feature])

    def feature_of(self, text: str) -> int:
        """The feature of one trimmed cell, or −1 if it has none."""
        code = self._code_by_key(text)
        return max(self._code_by_value(text) if code == UNSEEN_CODE and self.by_value else code, -1)

    def _code_by_key(self, text: str) -> int:
        code = self._codes.get(category_key(text), UNSEEN_CODE)
        is_blank = code == UNSEEN_CODE and text in MISSING
        return self._codes[category_key(self.blank)] if is_blank and self.blank is not None else code

    def _code_by_value(self, text: str) -> int:
        return self._codes_by_value.get(_value_of(category_key(text)), UNSEEN_CODE)

    def encode(self, batch: Batch) -> tuple[Encoded, Notes]:
        positions, texts = batch[self.name].categories()
        known = self._codes  # most texts are their own key, which is quicker to find out than to work out
        codes = np.array([known[text] if text in known else self._code_by_key(text) for text in texts])
        is_new = codes == UNSEEN_CODE
        if self.by_value:
            for i in np.flatnonzero(is_new):
                codes[i] = self._code_by_value(texts[i])
        codes = codes[positions]
        unseen = int((codes == UNSEEN_CODE).sum())
        respelled = int(is_new[positions].sum()) - unseen if is_new.any() else 0
        return [one_hot(codes)] if self.levels else [], {
            Note("row", NO_CATEGORY): unseen,
            Note("row", "had a spelling that training did not see, and got the category of the same value"): respelled,
        }


def _value_of(key: str) -> Decimal | datetime | None:
    """What a category key spells, if it is a number, a truth value or a date in ISO 8601."""
    if key in ("true", "false"):
        return Decimal(key == "true")
    with contextlib.suppress(ValueError, ArithmeticError):
        return Decimal(key) if re.match(NUMBER, key) else datetime.fromisoformat(key)
    return None


def one_hot(features: np.ndarray) -> Slot:
    """An indicator of each row's feature. A row whose feature is below zero has none."""
    return Slot(np.maximum(features, 0), features >= 0)


def as_entries(encoded: Encoded, rows: int) -> Entries:
    """Give a term's features as sparse rows.

    Parameters
    ----------
    encoded : list of Slot, or Entries
        What `Term.encode` gave.
    rows : int
        The number of rows.

    Returns
    -------
    Entries
    """
    if isinstance(encoded, Entries):
        return encoded
    features, values = np.empty((len(encoded), rows), np.uint32), np.empty((len(encoded), rows))
    for i, slot in enumerate(encoded):
        features[i], values[i] = slot
    stored = values.T != 0
    return Entries(np.concatenate([[0], stored.sum(axis=1).cumsum()]), features.T[stored], values.T[stored])
