"""What the one reading of the source finds out, and the compact batches that it leaves for later passes."""

import contextlib
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa

from talweg.blocks.threads import in_parallel
from talweg.errors import InputError
from talweg.io.arrays import TEXT, from_numpy
from talweg.io.cells import NotANumber
from talweg.io.table import Batch
from talweg.tabular.features.dates import in_digits
from talweg.tabular.features.hashed import Vocabulary
from talweg.tabular.features.profiles import ColumnProfile
from talweg.tabular.features.spec import FeatureSpec


class LastRow:
    """A spreadsheet's row of totals would outweigh all the others, and make two classes look like amounts."""

    def __init__(self, above: np.ndarray, last: float = 0.0, place: str = "") -> None:
        self.last, self.place = last, place
        self.sum, self.largest = float(above.sum()), float(np.abs(above).max(initial=0.0))
        self.nonzero = int(np.count_nonzero(above))

    def merge(self, other: "LastRow") -> None:
        if other.place:
            self.sum += self.last + other.sum
            self.largest = max(self.largest, abs(self.last), other.largest)
            self.nonzero += bool(self.last) + other.nonzero
            self.last, self.place = other.last, other.place

    def refuse_total(self) -> None:
        stands_out = self.nonzero >= 5 and abs(self.last) > 2 * self.largest
        if stands_out and abs(self.last - self.sum) <= 1e-4 * abs(self.last):
            raise InputError(
                f"{self.place}: {self.last:.10g} is the sum of the rows above it. "
                "Remove this row of totals, or if it is data, move it off the end"
            )


class TableProfile:
    def __init__(self, request: FeatureSpec, spelled: frozenset[str]) -> None:
        """The columns that are `spelled` keep their text even where it is numbers."""
        self.request, self.spelled = request, spelled
        #: Rows read, rows that had no target, rows held out, and rows to fit.
        self.read = self.unlabelled = self.held = self.rows = 0
        #: Of the rows to fit: their weight, and their weight times their exposure.
        self.weight = self.mass = 0.0
        self.any_offset = self.boolean_target = False
        names = (request.roles.target, *request.columns)
        self.surveys = {name: ColumnProfile(name, name in request.declared) for name in names}
        self.vocabularies = [Vocabulary(hashing) for hashing in request.hashings]
        self.last_row = LastRow(np.empty(0))
        #: The columns in which some text was replaced by its numbers.
        self.converted: set[str] = set()

    def divide(self, batch: Batch) -> tuple[Batch, Batch | None]:
        """The usable rows that are to be fitted, and any that are held out."""
        split, roles = self.request.split, self.request.roles
        self.read += len(batch)
        batch, unlabelled = roles.usable(batch)
        self.unlabelled += unlabelled
        if not (split and len(batch)):
            return batch, None
        with contextlib.suppress(NotANumber):  # a row of totals is the sum of both kinds
            self._note_last(batch[roles.target].numbers(), batch)
        held = split.holds(batch.rows)
        self.held += int(held.sum())
        return batch.where(~held), self._light(batch.where(held)) if held.any() else None

    def take(self, batch: Batch, threads: int) -> Batch:
        """Rows to be fitted, with numbers parsed and categories numbered."""
        request, roles = self.request, self.request.roles
        weight, target = roles.weights(batch), batch[roles.target]
        self.rows, self.weight = self.rows + len(batch), self.weight + float(weight.sum())
        self.mass += float((weight if roles.exposure is None else weight * roles.exposures(batch)).sum())
        self.any_offset |= bool(roles.offsets(batch).any())
        self.boolean_target |= pa.types.is_boolean(target.array.type)
        if (y := self.surveys[roles.target].add(target, weight)) is not None and not request.split:
            self._note_last(y, batch)
        for vocabulary in self.vocabularies:
            vocabulary.add(batch, weight)
        columns = {name: batch[name].array for name in roles.names}
        shares = [request.columns[i::threads] for i in range(min(threads, len(request.columns)))]
        for part in in_parallel(lambda names: {n: self._compact(batch, n, weight) for n in names}, shares, threads):
            columns |= part
        return self._light(replace(batch, records=pa.RecordBatch.from_pydict(columns)))

    def _note_last(self, y: np.ndarray, batch: Batch) -> None:
        self.last_row.merge(LastRow(y[:-1], y[-1], batch[self.request.roles.target].place(-1)))

    def _light(self, batch: Batch) -> Batch:
        """Without the parts of sparse text that only a vocabulary reads."""
        crossing = any(hashing.unit == "namespaces" for hashing in self.request.hashings)
        entries = batch.entries and replace(
            batch.entries, spell=None, spaces=batch.entries.spaces if crossing else None
        )
        return replace(batch, entries=entries)

    def _compact(self, batch: Batch, name: str, weight: np.ndarray) -> pa.Array:
        cells, survey, layout = batch[name], self.surveys[name], self.request.date_format
        if layout and survey.numeric and not survey.present and in_digits(cells, layout):
            survey.fault = NotANumber(f"{cells.place(0)} holds dates")
        numbers = survey.add(cells, weight)
        if cells.array.type not in (TEXT, pa.string()):
            return cells.array
        if numbers is None or name in self.spelled:
            return cells.array.dictionary_encode()
        self.converted.add(name)
        return from_numpy(numbers)

    def merge(self, other: Self) -> None:
        for count in ("read", "unlabelled", "held", "rows", "weight", "mass"):
            setattr(self, count, getattr(self, count) + getattr(other, count))
        self.any_offset |= other.any_offset
        self.boolean_target |= other.boolean_target
        self.converted |= other.converted
        self.last_row.merge(other.last_row)
        for name, survey in self.surveys.items():
            survey.merge(other.surveys[name])
        for vocabulary, theirs in zip(self.vocabularies, other.vocabularies, strict=True):
            vocabulary.merge(theirs)

    def misread(self) -> frozenset[str]:
        """The columns that began as numbers and turned out to be categories, whose text must be read again."""
        names = [name for name in self.request.columns if name in self.converted and not self.surveys[name].numeric]
        for survey in map(self.surveys.__getitem__, names):
            if not survey.declared and 2 * survey.present >= self.rows - survey.missing:
                raise survey.refusal()
        return frozenset(names)
