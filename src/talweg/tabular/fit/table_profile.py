"""What the one reading of the source finds out, and the compact batches that it leaves for later passes."""

import contextlib
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa

from talweg.blocks.threads import shared_out
from talweg.errors import InputError
from talweg.io.arrays import TEXT, from_numpy
from talweg.io.cells import NotANumber
from talweg.io.table import Batch
from talweg.tabular.features.dates import are_digit_dates
from talweg.tabular.features.hashed import Vocabulary
from talweg.tabular.features.profiles import ColumnProfile
from talweg.tabular.features.spec import FeatureSpec
from talweg.tabular.features.target import DIVIDED_COUNTS, with_counts

#: Among fewer numbers than this, one may well be the sum of the others by chance.
MIN_SUMMED = 5
#: How far a total may be from the sum, relatively, since a spreadsheet may have rounded each cell.
TOTAL_TOLERANCE = 1e-4


class LastRow:
    """The last target, beside those above it.

    A spreadsheet's row of totals would outweigh all the others, and make two classes look like amounts.
    """

    def __init__(self, above: np.ndarray, last: float = 0.0, place: str = "") -> None:
        self.last = last
        #: Where the last target is, in words. It is empty while there is none.
        self.place = place
        self.sum = float(above.sum())
        self.largest = float(np.abs(above).max(initial=0.0))
        self.nonzero = int(np.count_nonzero(above))

    def merge(self, later: "LastRow") -> None:
        """Take in the rows that follow these."""
        if later.place:
            self.sum += self.last + later.sum
            self.largest = max(self.largest, abs(self.last), later.largest)
            self.nonzero += int(self.last != 0) + later.nonzero
            self.last, self.place = later.last, later.place

    def check_not_total(self) -> None:
        """Raise `InputError` if the last target stands out from the others and is their sum."""
        stands_out = self.nonzero >= MIN_SUMMED and abs(self.last) > 2 * self.largest
        if stands_out and abs(self.last - self.sum) <= TOTAL_TOLERANCE * abs(self.last):
            raise InputError(
                f"{self.place}: {self.last:.10g} is the sum of the rows above it. "
                "Remove this row of totals, or if it is data, move it off the end"
            )


class TableProfile:
    """Counts of a table's rows, and a profile of each column.

    Parameters
    ----------
    spec : FeatureSpec
    keep_text : frozenset of str
        The columns that keep their text even where it is numbers.
    """

    def __init__(self, spec: FeatureSpec, keep_text: frozenset[str]) -> None:
        self.spec = spec
        self.keep_text = keep_text
        #: Rows read, rows that had no target, and usable rows.
        self.read = self.unlabelled = self.usable = 0
        #: Rows held out, and rows to fit. One that stands for several may be in both.
        self.held_out = self.rows = 0
        #: Whether every weight is a whole number.
        self.whole_weights = True
        #: Over the rows to fit: the sum of the weights, and that of the weights times the exposures.
        self.weight = self.weighted_exposure = 0.0
        self.any_offset = self.boolean_target = False
        self.columns = {name: ColumnProfile(name, name in spec.declared) for name in (spec.roles.target, *spec.columns)}
        self.vocabularies = [Vocabulary(hashing) for hashing in spec.hashings]
        self.last_row = LastRow(np.empty(0))
        #: The columns in which some text was replaced by its numbers.
        self.converted: set[str] = set()

    def split(self, batch: Batch) -> tuple[Batch, Batch | None]:
        """Count a batch as it was read, and return the usable rows that are to be fitted and any that are held out."""
        split, roles = self.spec.split, self.spec.roles
        self.read += len(batch)
        batch, unlabelled = roles.usable(batch)
        self.unlabelled += unlabelled
        self.usable += len(batch)
        if not (split and len(batch)):
            return batch, None
        with contextlib.suppress(NotANumber):  # a row of totals is the sum of both kinds
            self._note_last_row(batch[roles.target].numbers(), batch)
        if roles.has_counts:
            counts = roles.weights(batch)
            held = split.copies_held_out(batch.rows, counts)
            training, held_out = with_counts(batch, counts - held), with_counts(batch, held)
        else:
            is_held_out = split.is_held_out(batch.rows)
            training, held_out = batch.where(~is_held_out), batch.where(is_held_out)
        self.held_out += len(held_out)
        return training, self._without_names(held_out) if len(held_out) else None

    def add(self, batch: Batch, threads: int) -> Batch:
        """Profile rows that are to be fitted, and return them with the numbers of uncoded columns parsed."""
        spec, roles = self.spec, self.spec.roles
        weight, target = roles.weights(batch), batch[roles.target]
        self.rows += len(batch)
        self.weight += float(weight.sum())
        self.whole_weights &= roles.weight is None or bool((weight == np.rint(weight)).all())
        self.weighted_exposure += float((weight if roles.exposure is None else weight * roles.exposures(batch)).sum())
        self.any_offset |= bool(roles.offsets(batch).any())
        self.boolean_target |= pa.types.is_boolean(target.kind)
        unequal = None if roles.weight is None else weight
        y = self.columns[roles.target].add(target, unequal)
        if target.is_coded and self.columns[roles.target].numeric:
            y = target.numbers()
        if y is not None and not spec.split:
            self._note_last_row(y, batch)
        for vocabulary in self.vocabularies:
            vocabulary.add(batch, weight)

        arrays = {name: batch[name].array for name in (*roles.names, DIVIDED_COUNTS) if name in batch}
        if y is not None and spec.parses_target and not target.is_coded:
            arrays[roles.target] = from_numpy(y)
        columns = shared_out(lambda name: self._add_column(batch, name, unequal), spec.columns, threads)
        arrays |= dict(zip(spec.columns, columns, strict=True))
        return self._without_names(replace(batch, records=pa.RecordBatch.from_pydict(arrays)))

    def _note_last_row(self, y: np.ndarray, batch: Batch) -> None:
        self.last_row.merge(LastRow(y[:-1], y[-1], batch[self.spec.roles.target].place(-1)))

    def _without_names(self, batch: Batch) -> Batch:
        """Without the parts of sparse text that only a vocabulary reads."""
        if not batch.entries:
            return batch
        crosses_namespaces = any(hashing.unit == "namespaces" for hashing in self.spec.hashings)
        spaces = batch.entries.spaces if crosses_namespaces else None
        return replace(batch, entries=replace(batch.entries, spell=None, spaces=spaces))

    def _add_column(self, batch: Batch, name: str, weight: np.ndarray | None) -> pa.Array:
        """Profile one column, and return it in its most compact form."""
        cells, column, layout = batch[name], self.columns[name], self.spec.date_format
        if layout and column.numeric and not column.present and are_digit_dates(cells, layout):
            column.error = cells.error(0, "the column holds dates", kind=NotANumber)
        numbers = column.add(cells, weight)
        if cells.array.type not in (TEXT, pa.string()):
            return cells.array
        if numbers is None or name in self.keep_text:
            return cells.array.dictionary_encode()
        self.converted.add(name)
        return from_numpy(numbers)

    def merge(self, later: Self) -> None:
        """Take in the profile of the rows that follow these."""
        self.read += later.read
        self.unlabelled += later.unlabelled
        self.usable += later.usable
        self.whole_weights &= later.whole_weights
        self.held_out += later.held_out
        self.rows += later.rows
        self.weight += later.weight
        self.weighted_exposure += later.weighted_exposure
        self.any_offset |= later.any_offset
        self.boolean_target |= later.boolean_target
        self.converted |= later.converted
        self.last_row.merge(later.last_row)
        for name, column in self.columns.items():
            column.merge(later.columns[name])
        for vocabulary, theirs in zip(self.vocabularies, later.vocabularies, strict=True):
            vocabulary.merge(theirs)

    def misread(self) -> frozenset[str]:
        """The columns that began as numbers and turned out to be categories, whose text must be read again.

        One that is at least half numbers is more likely to hold a stray word, and raises `InputError`.
        """
        names = [name for name in self.spec.columns if name in self.converted and not self.columns[name].numeric]
        for name in names:
            column = self.columns[name]
            if not column.declared and 2 * column.present >= self.rows - column.missing:
                raise column.mostly_numbers_error()
        return frozenset(names)
