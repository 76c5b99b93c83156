"""A table's columns as the covariates of an additive model: numbers as they are, and categories as codes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from talweg.blocks.coded import CodedMatrix, code_type
from talweg.blocks.matrix import Csr
from talweg.errors import InputError, Option
from talweg.glm.additive.covariates import Covariate, raw_matrix
from talweg.glm.additive.limits import check_size
from talweg.io.sparse.entries import Entries, side_by_side
from talweg.io.table import Batch
from talweg.tabular.additive.request import DIRECTIONS, AdditiveRequest
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.dates import MISSING_LEVEL, PARTS, Dates
from talweg.tabular.features.encoding import Column, Encoding
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.surfaces import indicated, numbers_of
from talweg.tabular.features.terms import Encoded, Numbers
from talweg.wording import quoted


class ColumnPart(NamedTuple):
    """One covariate, and where it comes from. Dates make several, and any other column makes one."""

    column: Column
    covariate: Covariate
    #: The column's features that it stands for: a category's levels, or the one feature that is its number.
    features: range
    #: The slot of the encoded column that holds them.
    slot: int = 0

    def read(self, batch: Batch, encoded: Encoded) -> np.ndarray:
        """Its numbers or its codes."""
        if isinstance(self.column, Numbers | Bins):
            values = numbers_of(self.column, batch)
            if isinstance(self.column, Numbers) and self.covariate.kind == "linear":
                return (values - self.column.mean) / self.column.scale
            return values
        if self.covariate.ordered and not self.slot:  # the year of a date
            assert isinstance(encoded, list)
            return encoded[0].value
        codes = indicated(encoded, self.slot, len(batch)) - self.features.start
        if self.covariate.ordered:  # whether a date is missing
            return (codes == 0).astype(float)
        levels = len(self.features)
        return np.where((codes >= 0) & (codes < levels), codes, levels).astype(code_type(levels + 1))


@dataclass(frozen=True)
class AdditiveColumns:
    """The input of an additive model. `additive_columns` makes it."""

    parts: tuple[ColumnPart, ...]
    #: The most pairs to find, and those that are always in, as places among the parts.
    pairs: int | None
    named: tuple[tuple[int, int], ...]

    @property
    def covariates(self) -> list[Covariate]:
        return [part.covariate for part in self.parts]

    def encode(self, batch: Batch) -> CodedMatrix:
        """The rows as the fit takes them."""
        columns = {part.column.name: part.column for part in self.parts if not isinstance(part.column, Numbers | Bins)}
        encoded = {name: column.encode(batch)[0] for name, column in columns.items()}
        numbers, codes, levels, words, widths = [], [], [], [], []
        for part in self.parts:
            own = encoded.get(part.column.name, [])
            if part.covariate.kind == "text":
                assert isinstance(own, Entries)
                words.append(own)
                widths.append(part.column.width)
            elif part.covariate.ordered:
                numbers.append(part.read(batch, own))
            else:
                codes.append(part.read(batch, own))
                levels.append(part.covariate.levels)
        text = None
        if words:
            whole = side_by_side(words, widths)
            text = Csr(whole.values, whole.keys, whole.ends, (len(batch), sum(widths)))
        return raw_matrix(len(batch), numbers, codes, levels, text)


def additive_columns(encoding: Encoding, request: AdditiveRequest) -> AdditiveColumns:
    """Decide how each column enters an additive model.

    Parameters
    ----------
    encoding : Encoding
        The columns as a penalised linear model would have them.
    request : AdditiveRequest

    Returns
    -------
    AdditiveColumns

    Raises
    ------
    InputError
        If an option does not suit what its column turned out to hold.
    """
    for name, option in (*request.monotone.items(), *((name, "linear") for name in sorted(request.linear))):
        column = encoding.by_name.get(name)
        if not isinstance(column, Numbers | Bins):
            holds = "no values" if column is None else "dates" if isinstance(column, Dates) else "categories"
            raise InputError(Option(option), f" needs numbers, and column {quoted(name)} holds {holds}")
    parts: list[ColumnPart] = []
    for column in encoding.columns:
        for kind, features, slot in _kinds(column, column.name in request.linear):
            ordered = kind not in ("category", "text")
            source = sum(each.covariate.ordered if ordered else each.covariate.kind == "category" for each in parts)
            direction = DIRECTIONS.get(request.monotone.get(column.name, ""), 0)
            edges = np.array(column.edges) if isinstance(column, Bins) else None
            covariate = Covariate(kind, source, 0 if ordered else len(features), direction, edges)  # type: ignore[arg-type]
            parts.append(ColumnPart(column, covariate, features, slot))
    named = [pair for left, right in request.named for pair in product(_sides(parts, left), _sides(parts, right))]
    check_size(named_pairs=len(named))
    return AdditiveColumns(tuple(parts), request.pairs, tuple(named))


def _kinds(column: Column, straight: bool) -> Iterator[tuple[str, range, int]]:
    """The kind of each of a column's covariates, with its features and its slot."""
    if isinstance(column, Dates):
        yield "linear", range(1), 0
        for slot, levels in enumerate(PARTS.values(), 1):
            if own := [feature for feature, level in enumerate(column.levels, 1) if level in levels]:
                yield "category", range(own[0], own[-1] + 1), slot
        if MISSING_LEVEL in column.levels:
            yield "linear", range(column.width - 1, column.width), len(PARTS)
    elif isinstance(column, Numbers):
        yield "linear" if straight else "curve", range(1), 0
    elif isinstance(column, Bins):
        yield "bins", range(column.width), 0
    else:
        yield "text" if isinstance(column, Hashed) and column.unit == "words" else "category", range(column.width), 0


def _sides(parts: list[ColumnPart], name: str) -> list[int]:
    """The parts that stand for a column in a named pair. For dates they are the month, the weekday and the hour."""
    own = [j for j, part in enumerate(parts) if part.column.name == name]
    if not own:
        raise InputError(Option("interact"), f": column {quoted(name)} has no values")
    return [j for j in own if not (isinstance(parts[j].column, Dates) and parts[j].covariate.ordered)]
