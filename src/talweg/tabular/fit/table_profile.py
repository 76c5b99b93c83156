"""What the one reading of the source finds out, and the compact batches that it leaves for later passes."""

import contextlib
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa

from talweg.blocks.threads import shared_out
from talweg.io.arrays import TEXT, from_numpy, mostly_repeats
from talweg.io.cells import NotANumber
from talweg.io.table import Batch
from talweg.tabular.features.dates import are_digit_dates
from talweg.tabular.features.hashed import Vocabulary
from talweg.tabular.features.holdout import GROUP_DRAWS
from talweg.tabular.features.profiles import ColumnProfile
from talweg.tabular.features.spec import FeatureSpec
from talweg.tabular.features.target import DIVIDED_COUNTS
from talweg.tabular.reading.speller import Speller
from talweg.tabular.reading.totals import LastRow


class TableProfile:
    """Counts of a table's rows, and a profile of each column.

    Parameters
    ----------
    spec : FeatureSpec
    keep_text : frozenset of str
        The columns that keep their text even where it is numbers.
    speller : Speller
        Finds how the columns are spelled, from the batches that it is given.
    """

    def __init__(self, spec: FeatureSpec, keep_text: frozenset[str], speller: Speller) -> None:
        self.spec = spec
        self.keep_text = keep_text
        self.speller = speller
        #: Rows read, rows that had no target, and usable rows.
        self.read = self.unlabelled = self.usable = 0
        #: Lines among the rows that were passed over as comments.
        self.comments = 0
        #: Rows held out, and rows to fit. One that stands for several may be in both.
        self.held_out = self.rows = 0
        #: Whether every weight is a whole number.
        self.whole_weights = True
        #: Over the rows to fit: the sum of the weights, and that of the weights times the exposures.
        self.weight = self.weighted_exposure = 0.0
        self.any_offset = self.boolean_target = False
        self.columns = {name: ColumnProfile(name, name in spec.declared) for name in (spec.roles.target, *spec.columns)}
        self.vocabularies = [Vocabulary(hashing) for hashing in spec.hashings]
        self.last_row = LastRow()
        #: The columns in which some text was replaced by its numbers.
        self.converted: set[str] = set()

    def split(self, batch: Batch) -> tuple[Batch, Batch | None]:
        """Count a batch as it was read, and return the usable rows that are to be fitted and any that are held out."""
        split, roles = self.spec.split, self.spec.roles
        self.read += len(batch)
        batch, unlabelled = roles.usable(batch)
        self.unlabelled += unlabelled
        self.usable += len(batch)
        if self.spec.grouping and len(batch):
            batch = self.spec.grouping.with_draws(batch)
        if not (split and len(batch)):
            return self._without_grouping(batch), None
        with contextlib.suppress(NotANumber):  # a row of totals is the sum of both kinds
            self.last_row.add(batch[roles.target].numbers(), batch[roles.target])
        training, held_out = split.divide(batch, roles)
        self.held_out += len(held_out)
        return self._without_grouping(training), self._without_names(held_out) if len(held_out) else None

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
            self.last_row.add(y, target)
        for vocabulary in self.vocabularies:
            vocabulary.add(batch, weight, threads)

        arrays = {name: batch[name].array for name in (*roles.names, DIVIDED_COUNTS, GROUP_DRAWS) if name in batch}
        if y is not None and (spec.parses_target or target.spelling.example) and not target.is_coded:
            arrays[roles.target] = from_numpy(y)
        columns = shared_out(lambda name: self._add_column(batch, name, unequal), spec.columns, threads)
        arrays |= dict(zip(spec.columns, columns, strict=True))
        return self._without_names(replace(batch, records=pa.RecordBatch.from_pydict(arrays)))

    def _without_grouping(self, batch: Batch) -> Batch:
        """Without the column that the rows were split by, unless it has a role too."""
        grouping = self.spec.grouping
        if not grouping or grouping.column in self.spec.roles.names:
            return batch
        return replace(batch, records=batch.records.drop_columns([grouping.column]))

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
        if name in self.spec.words:  # whole cells of free text seldom repeat
            return cells.array
        if numbers is None or name in self.keep_text:
            return cells.array.dictionary_encode() if mostly_repeats(cells.array) else cells.array
        self.converted.add(name)
        return from_numpy(numbers)

    def merge(self, later: Self) -> None:
        """Take in the profile of the rows that follow these."""
        self.speller.merge(later.speller)
        self.read += later.read
        self.comments += later.comments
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
        """The columns that began as numbers and turned out to hold words, whose text must be read again."""
        names = (name for name in self.spec.columns if name in self.converted)
        return frozenset(name for name in names if not self.columns[name].numeric)
