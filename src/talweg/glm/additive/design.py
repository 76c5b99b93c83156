"""The terms of an additive model, and the rows as their features."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.coded import CodedMatrix, Coding, basis_of, code_type, coding_of, filled_basis
from talweg.blocks.matrix import read_only, stored
from talweg.blocks.rows import Block, Rows
from talweg.blocks.workspace import Allocated
from talweg.errors import InputError, Option
from talweg.glm.additive.axes import LookupAxis
from talweg.glm.additive.bases import Basis
from talweg.glm.additive.covariates import Covariate


class PairGrid(NamedTuple):
    """A pair of covariates, and for each the cell of every place on its own axis."""

    first: int
    second: int
    first_cells: np.ndarray
    second_cells: np.ndarray

    def codes(self, block: Block) -> np.ndarray:
        places, width = block.workspace.places, int(self.second_cells[-1]) + 1
        kind = code_type((int(self.first_cells[-1]) + 1) * width)
        rows = (self.first_cells * width).astype(kind).take(places[self.first])
        return rows + self.second_cells.astype(kind).take(places[self.second])


@dataclass(eq=False)
class Smooth:
    """A term while it is fitted. Its coefficients are taken to be independent, and normal about zero."""

    covariates: tuple[int, ...]
    #: Text has none.
    axes: tuple[LookupAxis, ...]
    #: Categories and text have an empty table, since each level or word is a feature.
    basis: Basis
    #: The features of the basis that are in the model.
    active: np.ndarray
    #: The size of each component of the variance, once it has been guessed.
    sizes: np.ndarray | None = None
    grid: PairGrid | None = None
    #: Whether it was searched for.
    found: bool = False
    #: Whether it has too many features for their covariances to be formed.
    wide: bool = False

    @property
    def components(self) -> np.ndarray:
        return self.basis.components[:, self.active]

    @property
    def variances(self) -> np.ndarray:
        assert self.sizes is not None
        return self.sizes @ self.components

    @property
    def table(self) -> np.ndarray | None:
        return self.basis.table.take(self.active, axis=1) if len(self.basis.table) else None


class Design:
    """Some terms side by side. Any text must come first, and then all of it must be there."""

    def __init__(self, terms: Sequence[Smooth]) -> None:
        self.terms = list(terms)
        self.active = [term.active for term in terms]
        ends = [0, *accumulate(map(len, self.active))]
        self.spans = [slice(a, b) for a, b in pairwise(ends)]
        self.columns = max(ends[-1], 1)  # solvers want a column, even if it is empty
        bases = []
        for term, span in zip(terms, self.spans, strict=True):
            if (table := term.table) is not None:
                bases.append(filled_basis(table, span.start))
            elif term.axes:
                bases.append(basis_of(term.axes[0].size, term.active, np.arange(span.start, span.stop)))
        sources = [None if term.grid else term.covariates[0] for term in terms if term.axes]
        self.view = View(coding_of(self.columns, [], bases), sources, any(not term.axes for term in terms))

    def gathered(self, parts: Sequence[np.ndarray], fill: float) -> np.ndarray:
        """A number for each column and the intercept, from one for each feature of each term."""
        whole = np.concatenate([*parts, []])
        return np.append(whole, np.full(self.columns + 1 - len(whole), fill))

    def shared_columns(self, earlier: "Design") -> tuple[np.ndarray, np.ndarray]:
        """The features that are in both designs: their columns in the earlier one, and in this."""
        shared = [np.empty((2, 0), np.intp)]
        for term, active, span in zip(earlier.terms, earlier.active, earlier.spans, strict=True):
            if term in self.terms:
                now = self.terms.index(term)
                _, old, new = np.intersect1d(active, self.active[now], assume_unique=True, return_indices=True)
                shared.append(np.array([span.start + old, self.spans[now].start + new]))
        old, new = np.hstack(shared)
        return old, new

    def carried(self, W: np.ndarray, earlier: "Design") -> np.ndarray:
        """An earlier design's coefficients, in the places of this one."""
        V, (old, new) = np.zeros((len(W), self.columns + 1)), self.shared_columns(earlier)
        V[:, new], V[:, -1] = W[:, old], W[:, -1]
        return V


class View(NamedTuple):
    """How a block as it was read becomes a block of features."""

    coding: Coding
    #: For each coded term its covariate, or None for the next pair.
    sources: list[int | None]
    text: bool
    #: Targets are brought within this of zero.
    limit: float = math.inf

    def of(self, block: Block) -> Block:
        raw: Any = block.X
        places, cells = block.workspace.places, iter(block.workspace.cells)
        codes = tuple(next(cells) if source is None else places[source] for source in self.sources)
        rest = raw.rest._replace(shape=(len(block), self.coding.columns)) if self.text else None
        y = block.y if math.isinf(self.limit) else read_only(block.y.clip(-self.limit, self.limit))
        return replace(block, y=y, X=CodedMatrix(self.coding, len(block), (), codes, rest))  # type: ignore[arg-type]


class PlacedRows:
    """Rows as they were read, each with its place on every axis in its workspace."""

    def __init__(self, rows: Rows, covariates: Sequence[Covariate], axes: Sequence[LookupAxis | None]) -> None:
        self.rows, self.covariates, self.axes = rows, covariates, axes
        self.text_entries = rows.total(_place, covariates, axes)

    def sample(self, count: int, seed: int) -> "PlacedRows":
        return PlacedRows(self.rows.sample(count, seed), self.covariates, self.axes)


class DesignRows:
    """`Rows` whose columns are a design's features. Only the latest on the same rows may be used."""

    sparse, sweeps, prefetches = True, False, False

    def __init__(self, placed: PlacedRows, design: Design, limit: float = math.inf) -> None:
        self.placed, self.rows, self.design, self.view = placed, placed.rows, design, design.view._replace(limit=limit)
        self.count, self.columns, terms = self.rows.count, design.columns, len(self.view.sources)
        self.memory = self.rows.memory
        self.stored = self.count * terms + placed.text_entries * self.view.text
        self.coded = 0 if self.view.text else terms
        self.rows.each(_find_cells, [term.grid for term in design.terms if term.grid])

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.rows.each(_on_features, self.view, function, arguments)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.rows.total(_on_features, self.view, function, arguments)

    def sweep(self, seed: tuple[int, ...] | None, batch: int = 1) -> Iterator[tuple[Block, np.ndarray]]:
        raise InputError("the additive model has its own solver, so leave ", Option("optimizer"), " out")

    def sample(self, count: int, seed: int) -> Rows:
        return DesignRows(self.placed.sample(count, seed), self.design, self.view.limit)

    def allocate(self, name: Allocated, width: int) -> None:
        self.rows.allocate(name, width)

    def check_finite(self) -> None:
        """Features come from tables of finite numbers."""


def _place(block: Block, covariates: Sequence[Covariate], axes: Sequence[LookupAxis | None]) -> int:
    X: Any = block.X

    def places(covariate: Covariate, axis: LookupAxis | None) -> np.ndarray:
        if axis is None:
            return np.empty(0, np.uint8)
        return axis.places(covariate.read(X)) if covariate.ordered else covariate.read(X)

    block.workspace.places = tuple(read_only(places(*each)) for each in zip(covariates, axes, strict=True))
    return stored(X.rest) if X.rest else 0


def _find_cells(block: Block, grids: list[PairGrid]) -> None:
    block.workspace.cells = tuple(grid.codes(block) for grid in grids)


def _on_features(block: Block, view: View, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(view.of(block), *arguments)
