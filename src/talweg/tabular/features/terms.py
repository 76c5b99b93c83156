"""What every kind of column has in common once it is part of a model, and the two plainest kinds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import MISSING, Cells, category_key
from talweg.io.sparse.entries import Entries
from talweg.io.table import Batch
from talweg.wording import counted, quoted

Transform = Literal["none", "log", "log1p"]


class Slot(NamedTuple):
    """At most one entry for each row: which of a term's features, and its value. Zero is no entry."""

    feature: np.ndarray | int
    value: np.ndarray


#: Slots in the order of their features, or tidy entries whose keys number the term's features.
Encoded = list[Slot] | Entries


@dataclass(frozen=True, eq=False)
class Term:
    """The features that one column makes."""

    name: str

    @property
    def width(self) -> int:
        raise NotImplementedError

    @property
    def reads(self) -> list[str]:
        """The columns that it needs."""
        return [self.name]

    def label(self, feature: int) -> str:
        raise NotImplementedError

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """A feature's value is (x − centre)/scale, where x is in the user's units. The centres and the scales."""
        return np.zeros(self.width), np.ones(self.width)

    def encode(self, batch: Batch) -> tuple[Encoded, int]:
        """The features, and how many cells are of a kind that training never saw."""
        raise NotImplementedError

    def remark(self, unseen: int) -> str:
        return (
            f"column {quoted(self.name)}: {counted(unseen, 'row')} had a category that training did not see, "
            "treated as no category"
        )


@dataclass(frozen=True)
class Scaled(Term):
    """A term whose first feature is a standardised number."""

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
    #: Cells that were missing in training. With any, the column has an indicator as its second feature.
    missing: int
    transform: Transform = "none"
    kind: Literal["numbers"] = "numbers"

    @property
    def width(self) -> int:
        return 2 if self.missing else 1

    def label(self, feature: int) -> str:
        shape = "{} is missing" if feature else {"none": "{}", "log": "log({})", "log1p": "log(1 + {})"}[self.transform]
        return shape.format(self.name)

    def encode(self, batch: Batch) -> tuple[Encoded, int]:
        first, missing = self.standardised(transformed(batch[self.name], self.transform))
        return [first, Slot(1, missing)][: self.width], 0 if self.missing else int(missing.sum())

    def remark(self, unseen: int) -> str:
        return f"column {quoted(self.name)}: {counted(unseen, 'missing cell')} got the training mean"


def transformed(cells: Cells, transform: Transform) -> np.ndarray:
    values = cells.numbers()
    if transform == "none":
        return values
    if (wrong := values <= 0 if transform == "log" else values < 0).any():
        need = "above zero, as they were in training" if transform == "log" else "of zero or more"
        raise InputError(f"{cells.place(int(wrong.argmax()))}: --log needs numbers {need}, not {values[wrong][0]:g}")
    return np.log(values) if transform == "log" else np.log1p(values)


@dataclass(frozen=True)
class Categories(Term):
    #: The categories that have a feature each.
    levels: tuple[str, ...]
    #: The category that has none, and that the others are measured against.
    reference: str | None
    #: The category that stands in for a mark of a missing cell which training did not see.
    blank: str | None
    kind: Literal["categories"] = "categories"

    def __post_init__(self) -> None:
        distinct = len(self._codes) == self.width + (self.reference is not None)
        if not distinct or self.blank not in (None, self.reference, *self.levels):
            raise ValueError(f"the categories of column {quoted(self.name)} contradict each other")

    @property
    def width(self) -> int:
        return len(self.levels)

    @cached_property
    def _codes(self) -> dict[str, int]:
        """A feature's position, or −1 for the reference."""
        reference = {} if self.reference is None else {category_key(self.reference): -1}
        return {category_key(level): i for i, level in enumerate(self.levels)} | reference

    def label(self, feature: int) -> str:
        return category_label(self.name, self.levels[feature])

    def encode(self, batch: Batch) -> tuple[Encoded, int]:
        positions, texts = batch[self.name].categories()
        unseen = -2
        blank = unseen if self.blank is None else self._codes[category_key(self.blank)]
        known = self._codes  # most texts are their own key, which is quicker to find out than to work out
        lookup = [
            known[text] if text in known else known.get(category_key(text), blank if text in MISSING else unseen)
            for text in texts
        ]
        codes = np.array(lookup)[positions]
        return [one_hot(codes)] if self.levels else [], int((codes == unseen).sum())


def category_label(name: str, level: str) -> str:
    return f"{name}={level}" if level else f"{name} is missing"


def one_hot(features: np.ndarray) -> Slot:
    """A row whose feature is below zero has none."""
    return Slot(np.maximum(features, 0), features >= 0)


def as_entries(encoded: Encoded, rows: int) -> Entries:
    if isinstance(encoded, Entries):
        return encoded
    features, values = np.empty((len(encoded), rows), np.uint32), np.empty((len(encoded), rows))
    for i, slot in enumerate(encoded):
        features[i], values[i] = slot
    stored = values.T != 0
    return Entries(np.concatenate([[0], stored.sum(axis=1).cumsum()]), features.T[stored], values.T[stored])
