"""Columns as features: standardised numbers, indicators of missing cells, and one-hot categories."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from talweg.data.matrix import Csr
from talweg.errors import InputError
from talweg.tables.cells import MISSING, Cells, category_key
from talweg.tables.survey import Survey
from talweg.tables.table import Batch
from talweg.tables.wording import counted, listed, quoted

#: Rows are stored densely while they have at most this many features for each that can be non-zero.
DENSE_RATIO = 3


class Feature(NamedTuple):
    """Its value is (x − centre)/scale, where x is in the user's units."""

    name: str
    centre: float = 0.0
    scale: float = 1.0


class Slot(NamedTuple):
    """At most one entry for each row: which of a column's features, and its value. Zero is no entry."""

    feature: np.ndarray | int
    value: np.ndarray


@dataclass(frozen=True)
class Numbers:
    name: str
    mean: float
    scale: float
    #: Cells that were missing in training. With any, the column has an indicator as its second feature.
    missing: int
    kind: Literal["numbers"] = "numbers"

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.scale < math.inf):
            raise ValueError(f"column {quoted(self.name)} has an impossible mean or scale")

    @property
    def width(self) -> int:
        return 2 if self.missing else 1

    def features(self) -> list[Feature]:
        return [Feature(self.name, self.mean, self.scale), Feature(f"{self.name} is missing")][: self.width]

    def encode(self, cells: Cells) -> tuple[list[Slot], int]:
        """The slots, and how many cells are of a kind that training never saw."""
        values = (cells.numbers() - self.mean) / self.scale
        missing = np.isnan(values)
        values[missing] = 0.0
        return [Slot(0, values), Slot(1, missing)][: self.width], 0 if self.missing else int(missing.sum())

    def remark(self, unseen: int) -> str:
        return f"column {quoted(self.name)}: {counted(unseen, 'missing cell')} got the training mean"


@dataclass(frozen=True)
class Categories:
    name: str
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

    def features(self) -> list[Feature]:
        return [Feature(f"{self.name}={level}" if level else f"{self.name} is missing") for level in self.levels]

    def encode(self, cells: Cells) -> tuple[list[Slot], int]:
        positions, texts = cells.categories()
        unseen = -2
        blank = unseen if self.blank is None else self._codes[category_key(self.blank)]
        lookup = [self._codes.get(category_key(text), blank if text in MISSING else unseen) for text in texts]
        codes = np.array(lookup)[positions]
        slots = [Slot(np.maximum(codes, 0), codes >= 0)] if self.levels else []
        return slots, int((codes == unseen).sum())

    def remark(self, unseen: int) -> str:
        return (
            f"column {quoted(self.name)}: {counted(unseen, 'row')} had a category that training did not see, "
            "treated as no category"
        )


@dataclass(frozen=True)
class Encoding:
    columns: tuple[Numbers | Categories, ...]

    @classmethod
    def learn(cls, surveys: Iterable[Survey], references: Mapping[str, str], penalised: bool) -> "Encoding":
        """Without a penalty every column of categories needs a reference, or the optimum is not unique."""
        columns: list[Numbers | Categories] = []
        for survey in surveys:
            if not survey.numeric:
                columns.append(_categories(survey, references.get(survey.name), penalised))
            elif survey.missing < survey.rows:
                columns.append(Numbers(survey.name, survey.moments.mean, survey.scale, survey.missing))
        return cls(tuple(columns))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    def features(self) -> list[Feature]:
        return [feature for column in self.columns for feature in column.features()]

    def encode(self, batch: Batch, unseen: Counter[str]) -> np.ndarray | Csr:
        """The rows as features. `unseen` counts, by column, the cells of a kind that training never saw."""
        rows = len(batch)
        filled = sum(c.width if isinstance(c, Numbers) else min(c.width, 1) for c in self.columns)
        if self.width <= DENSE_RATIO * filled:
            transposed = np.zeros((self.width, rows))
            for feature, value in self._slots(batch, unseen):
                transposed[feature, slice(None) if isinstance(feature, int) else np.arange(rows)] = value
            return np.ascontiguousarray(transposed.T)
        features, values = np.empty((filled, rows), np.int32), np.empty((filled, rows))
        for i, slot in enumerate(self._slots(batch, unseen)):
            features[i], values[i] = slot
        stored = values.T != 0
        ends = np.concatenate([[0], stored.sum(axis=1).cumsum()])
        return Csr(values.T[stored], features.T[stored], ends.astype(np.int32), (rows, self.width))

    def remarks(self, unseen: Counter[str]) -> list[str]:
        return [column.remark(unseen[column.name]) for column in self.columns if unseen[column.name]]

    def _slots(self, batch: Batch, unseen: Counter[str]) -> Iterator[Slot]:
        start = 0
        for column in self.columns:
            slots, strange = column.encode(batch[column.name])
            unseen[column.name] += strange
            yield from (Slot(start + feature, value) for feature, value in slots)
            start += column.width


def stack(blocks: Sequence[np.ndarray | Csr]) -> np.ndarray | Csr:
    """Encoded batches as one matrix."""
    sparse = [block for block in blocks if isinstance(block, Csr)]
    if not sparse:
        return np.concatenate([np.asarray(block) for block in blocks])
    ends = np.concatenate([[0], *(np.diff(block.indptr) for block in sparse)]).cumsum()
    index = np.int32 if ends[-1] < 2**31 else np.int64
    data = np.concatenate([block.data for block in sparse])
    indices = np.concatenate([block.indices for block in sparse], dtype=index)
    return Csr(data, indices, ends.astype(index), (len(ends) - 1, sparse[0].shape[1]))


def _categories(survey: Survey, wanted: str | None, penalised: bool) -> Categories:
    levels = sorted(survey.levels)
    weight = survey.levels.__getitem__
    reference = None if penalised else max(levels, key=weight)
    if wanted is not None:
        reference = next((each for each in levels if category_key(each) == category_key(wanted)), None)
        if reference is None:
            raise InputError(
                f"--reference: column {quoted(survey.name)} has no category {quoted(wanted)}. It has {listed(levels)}"
            )
    blank = max((level for level in levels if level in MISSING), key=weight, default=None)
    return Categories(survey.name, tuple(level for level in levels if level != reference), reference, blank)
