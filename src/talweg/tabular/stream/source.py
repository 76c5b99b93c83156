"""What a stream notices of one source as its rows pass: how it is spelled, and whether it ends in a row of totals."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from talweg.errors import InputError
from talweg.io.arrays import TEXT
from talweg.io.cells import MISSING, Cells, NotANumber, category_key
from talweg.io.notation.labels import are_labels, lettered_codes, may_be_label
from talweg.io.notation.numbers import number_form
from talweg.io.streaming import SourceStart
from talweg.io.table import Batch
from talweg.tabular.features.profiles import PLACEHOLDER, day_number_remarks, near_duplicate_remarks
from talweg.tabular.reading.evidence import SpellingEvidence
from talweg.tabular.reading.problems import with_other_problems
from talweg.tabular.reading.speller import Speller
from talweg.tabular.reading.totals import LastRow
from talweg.tabular.stream.columns import CHECKED_CELLS, Column
from talweg.tabular.stream.plan import Plan
from talweg.wording import notes


class SourceWatch:
    """Follows one file or pipe.

    Parameters
    ----------
    start : SourceStart
    plan : Plan
        It has what the model remembers of earlier sources.
    """

    def __init__(self, start: SourceStart, plan: Plan) -> None:
        self.start = start
        self.speller = Speller(start.table, {}, plan.date_format, plan.reading, plan.roles.target)
        if start.table.options.decimal and not plan.reading.respells(plan.roles.target):
            self.speller.target = None
        #: None once the target has held a word.
        self._last_row: LastRow | None = None if plan.sparse else LastRow()
        self._target = plan.roles.target
        self._remembered = plan.reading
        self._remarks: list[str] = []
        self._met: set[str] = set()
        #: The columns of numbers that the model had before this source.
        self._known: list[str] = []

    def spelled(self, batch: Batch, plan: Plan, columns: Mapping[str, Column], has_classes: bool) -> tuple[Batch, Plan]:
        """The batch with its spellings, and the plan with those and with any new columns of labels."""
        if plan.sparse:
            return batch, plan
        new = [name for name in batch.records.schema.names if name not in self._met]
        self._met.update(new)
        for name in new:
            if name in columns:
                if (holds := columns[name].holds) in ("numbers", "dates"):
                    self.speller.evidence[name] = SpellingEvidence(holds)
                    self._known.append(name)
            elif name in (*plan.ignored, *plan.categorical, *plan.text) or (
                name == self._target and has_classes and not plan.reading.respells(name)
            ):
                continue
            elif name not in (*plan.roles.names[1:], *plan.logs) and _holds_labels(batch[name]):
                plan = replace(plan, categorical=(*plan.categorical, name))
            else:
                self.speller.evidence[name] = SpellingEvidence()
        before = self.speller.spellings
        batch = self.speller.spelled(batch, self._read_again if self.start.again else None)
        if self.speller.spellings is not before:
            self.speller.check()
            plan = replace(plan, reading=self.speller.reading())
        for name in new:
            if name not in (*columns, *plan.ignored, *plan.text):
                self._remarks += _remarks_on(batch[name])
        return batch, plan

    def with_other_problems(self, error: InputError, plan: Plan) -> InputError:
        """For a file, an error about one line or cell becomes one about them all."""
        if not self.start.again or error.source != self.start.table.source:
            return error
        try:
            table = self.start.again()
        except InputError:
            return error
        names = [name for name in dict.fromkeys([self._target, *self.speller.evidence]) if table.match(name)]
        kinds = {name: "" for name in names if name in self.speller.evidence}
        speller = Speller(table, kinds, plan.date_format, self._remembered)
        return with_other_problems(error, table, names, speller, self._target if self._target in names else None)

    def _read_again(self, names: list[str]) -> Iterator[Batch]:
        assert self.start.again
        with contextlib.suppress(InputError):  # the stream itself will come to any bad line
            table = self.start.again()
            yield from table.without_bad_rows().batches([name for name in names if table.match(name)])

    def total(self, batch: Batch) -> tuple[int, InputError] | None:
        """Take in the next rows. If the last that has a target would be a total at the end, its place and the error."""
        if self._last_row is None:
            return None
        cells = batch[self._target]
        try:
            y = cells.numbers()
        except InputError:
            self._last_row = None
            return None
        present = np.flatnonzero(~np.isnan(y))
        if not len(present):
            return None
        self._last_row.add(y[present], replace(cells, rows=cells.rows[present]))
        error = self._last_row.total
        return (int(present[-1]), error) if error else None

    def warn(self) -> None:
        """Note what the user should know of the whole source."""
        self.speller.warn(self._known)
        for remark in self._remarks:
            notes.warning("%s", remark)
        self.start.table.warn()


def _remarks_on(cells: Cells) -> list[str]:
    """What a user may not have meant by a new column, as far as its first cells show."""
    if not (cells.typed_as_numbers or cells.kind in (TEXT, pa.string())):
        return []
    cells = replace(cells, array=cells.array[:CHECKED_CELLS])
    try:
        values = cells.numbers()
    except NotANumber:
        return near_duplicate_remarks(cells.name, dict.fromkeys(map(category_key, cells.categories()[1])))
    return day_number_remarks(cells.name, np.fmin.reduce(values), np.fmax.reduce(values))


def _holds_labels(cells: Cells) -> bool:
    """Whether a column's first cells are bands or codes, though some look like numbers."""
    if cells.kind not in (TEXT, pa.string()):
        return False
    texts = set(replace(cells, array=cells.array[:CHECKED_CELLS]).categories()[1]) - MISSING
    if any(map(number_form, codes := lettered_codes(texts))) and not any(map(number_form, texts - codes)):
        return True
    if not any(map(may_be_label, texts)):
        return False
    with contextlib.suppress(NotANumber):
        cells.numbers()
        return False
    return are_labels([text for text in texts if not PLACEHOLDER.fullmatch(text)])
