"""From the evidence of all the columns, and what a model remembers, to each column's spelling."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from talweg.errors import InputError, Message, Option
from talweg.io.notation.dates import read_date, split_clock
from talweg.io.notation.numbers import OTHER_MARK, is_currency, read_number
from talweg.io.notation.spelling import PLAIN, Spelling
from talweg.io.table import Batch, Table
from talweg.tabular.reading.evidence import SpellingEvidence
from talweg.wording import notes, quoted

#: For each column to look at, what it is known to hold: "numbers", "dates", or nothing.
Kinds = Mapping[str, Any]
ORDERS = {"dmy": "the day first", "mdy": "the month first"}


class TwoReadings(InputError):
    """Nothing in a table says which of two things its cells mean."""


@dataclass(frozen=True)
class TableSpelling:
    """How a model's table was spelled, so that the next one can be read alike.

    Parameters
    ----------
    separator : str
        That of delimited text, and otherwise the empty text.
    columns : tuple of Spelling
        Of the columns that showed anything.
    sheet : str or None
        The sheet of a workbook.
    """

    separator: str = ""
    columns: tuple[Spelling, ...] = ()
    sheet: str | None = None

    def respells(self, name: str) -> bool:
        """Whether this column's labels were numbers that are not written plainly."""
        return any(each.respells for each in self.columns if each.column == name)

    def described(self) -> list[str]:
        """For a summary, the columns that were not plain, each with a cell and what that was taken for."""
        return [f"{quoted(each.column)} has {_described(each)}" for each in self.columns if each.example]


class Speller:
    """Gives each batch of a table the spellings of its columns.

    A column's own values decide. If they all have two readings, the model's memory does, and then the other columns.
    A choice stands once it has been used, so that a later cell which contradicts it is an error.

    Parameters
    ----------
    table : Table
        It gives the separator and the user's decimal mark.
    kinds : mapping
        The columns to look at.
    date_format : str or None
        The user's layout of dates, which leaves nothing to decide about them.
    remembered : TableSpelling, optional
        How the model's own table was spelled.
    target : str, optional
        The column whose numbers may become classes.
    """

    def __init__(
        self,
        table: Table,
        kinds: Kinds,
        date_format: str | None,
        remembered: TableSpelling | None = None,
        target: str | None = None,
    ) -> None:
        self.separator, self.sheet = table.sep, table.sheet
        self.decimal = table.options.decimal
        #: Whether this is for a model of the first release, which took every plain number as it stood.
        self.trusts_points = not table.options.decodes_extensions
        self.date_format = date_format
        #: With a decimal mark from the user, a fit keeps its labels as they are written, as it always has.
        self.target = None if self.decimal and not remembered else target
        self.remembered = {each.column: each for each in remembered.columns} if remembered else {}
        self._has_model = remembered is not None and remembered != TableSpelling()
        self.is_alike = remembered is not None and remembered.separator == self.separator
        self.evidence = {name: SpellingEvidence(holds) for name, holds in kinds.items()}
        #: What the batches have been given. It is replaced and never changed, since they share it.
        self.spellings: dict[str, Spelling] = {}
        #: The columns whose two readings nothing decides between. They are read in one of them, for the time being.
        self.undecided: list[str] = []
        #: Whether the spellings were decided by an earlier reading of all the rows.
        self.is_final = False
        self._has_looked_ahead = False
        #: The columns that had percentages in training, and those of them that now have plain numbers above 1.
        self._percentages = [name for name, each in self.remembered.items() if each.unit == "%"]
        self._unscaled: list[str] = []
        #: The columns in which numbers without a unit have been read, so that only a currency may follow.
        self._bare: set[str] = set()
        self._used: list[dict[str, Spelling]] = []

    def fresh(self) -> Self:
        """A copy for one piece of the table. This one must have read nothing, or have been settled."""
        piece = copy(self)
        piece.undecided, piece._unscaled, piece._bare, piece._used = [], [], set(), []
        if not self.is_final:
            piece.evidence = {name: SpellingEvidence(each.holds) for name, each in self.evidence.items()}
        return piece

    def batches(self, table: Table, names: Sequence[str]) -> Iterator[Batch]:
        """The table's batches with their spellings. The caller must `check` that those were not guesses."""
        for batch in table.batches(names):
            yield self.spelled(batch, table.batches)

    def spelled(self, batch: Batch, read: Callable[[list[str]], Iterable[Batch]] | None = None) -> Batch:
        """The batch with its spellings. Where it leaves a doubt, `read` gives the table's rows to look for a proof."""
        if not self.is_final and (changed := self._add(batch)):
            if read and not self._has_looked_ahead and any(map(self._is_open, self._in_doubt())):
                self._look_ahead(read)
                changed = list(self.evidence)
            self._decide(changed)
        batch = replace(batch, spellings=self.spellings) if self.spellings else batch
        for name in self._percentages:
            if name in batch and name not in self._unscaled and batch[name].spelling.unit != "%":
                with contextlib.suppress(InputError):
                    self._unscaled += [name] if (np.abs(batch[name].numbers()) > 1).any() else []
        return batch

    def _add(self, batch: Batch) -> list[str]:
        """Returns the columns that may have shown something new."""
        changed = []
        for name, array in zip(batch.records.schema.names, batch.records.columns, strict=True):
            if evidence := self.evidence.get(name):
                was_empty = not evidence.units
                if not evidence.is_plain(array):
                    evidence.add(batch[name], self.date_format)
                elif not (was_empty and evidence.units):
                    continue
                changed.append(name)
        return changed

    def _in_doubt(self) -> list[str]:
        return [name for name, each in self.evidence.items() if each.doubt and not self._in_use(name)]

    def _is_open(self, name: str) -> bool:
        """Whether later rows are worth a look: nothing decides, or a point is only assumed to be decimal."""
        choice = self._choice(name)
        is_given = self.decimal or self.trusts_points or self.remembered.get(name, PLAIN).decimal
        is_doubtful = self.separator == ";" or self.evidence[name].whole_digits > 0
        is_assumed = choice == "." and is_doubtful and not (is_given or self._shown_by_others("numbers"))
        return choice is None or is_assumed

    def _in_use(self, name: str) -> str:
        used = self.spellings.get(name, PLAIN)
        return used.decimal or used.order

    def _look_ahead(self, read: Callable[[list[str]], Iterable[Batch]]) -> None:
        for batch in read(list(self.evidence)):
            self._add(batch)
            if not any(map(self._is_open, self._in_doubt())):
                return
        self._has_looked_ahead = True

    def _decide(self, names: Iterable[str]) -> None:
        found = {}
        for name in names:
            evidence, before = self.evidence[name], self.spellings.get(name, PLAIN)
            choice: Any = self._in_use(name) or self._choice(name)
            if choice is None:
                self.undecided.append(name)
                choice = "dmy" if evidence.holds == "dates" else "."
            example = evidence.example or (evidence.doubt.text if evidence.doubt and choice == "," else "")
            if evidence.holds == "dates":
                spelling = Spelling(name, order=choice, example=example)
            else:
                unit = before.unit or evidence.unit
                unit = "" if name in self._bare and not is_currency(unit) else unit
                if evidence.units and not unit:
                    self._bare.add(name)
                spelling = Spelling(name, choice, unit, example=example, respells=bool(example) and name == self.target)
            if spelling != before and (choice or example or spelling.unit):
                found[name] = spelling
        if found:
            self.spellings = self.spellings | found

    def _choice(self, name: str) -> str | None:
        """The decimal mark or the order. It is empty if no cell depends on it, and None if nothing decides."""
        evidence, before = self.evidence[name], self.remembered.get(name, PLAIN)
        if evidence.holds == "dates":
            if evidence.may_start_with_year and not before.order:
                return None
            if evidence.proofs or not evidence.doubt:
                return evidence.proven or (before.order if evidence.example else "")
            return self._recalled(before.order) or self._shown_by_others("dates")
        if not (evidence.proofs or evidence.doubt):
            return ""
        return self.decimal or evidence.proven or self._likely_mark(evidence, before)

    def _likely_mark(self, evidence: SpellingEvidence, before: Spelling) -> str | None:
        """For a column whose only marks are like those of 1.200 or of 1,200."""
        assert evidence.doubt
        is_plain, has_point = not evidence.example, "." in evidence.doubt.text
        if is_plain and self.trusts_points:
            return "."
        if (self.is_alike or (before.example and not is_plain)) and self._recalled(before.decimal):
            return before.decimal
        others, has_whole = self._shown_by_others("numbers"), evidence.whole_digits > 0
        # A workbook's own numbers say nothing of its text, and 950 beside 1.200 speaks against a decimal point.
        has_hundreds = evidence.whole_digits == len("950")
        is_telling = self.sheet is None and not (has_point and has_hundreds and self.separator == ";")
        if others == "," or (others and is_telling):
            return others
        is_like_thousands = has_whole or any(each.example for each in self.evidence.values())
        is_like_thousands |= self._has_model
        if is_plain and not (self.separator == ";" and is_like_thousands):
            return "."
        is_american = has_whole and self.separator == "," and evidence.unit != "%"
        if not has_point and (evidence.unit in ("$", "£", "¥") or is_american):
            return "."
        return None

    def _recalled(self, choice: str) -> str:
        """What the model remembers, unless some column of this table is spelled otherwise than it was then."""
        for name, before in self.remembered.items():
            now = self.evidence[name].proven if name in self.evidence else ""
            then = before.decimal or before.order
            if now and then and now != then and (now in ORDERS) == (choice in ORDERS):
                return ""
        return choice

    def _shown_by_others(self, holds: str) -> str | None:
        shown = {each.proven for each in self.evidence.values() if each.holds == holds and each.proofs}
        return shown.pop() if len(shown) == 1 else None

    def merge(self, later: Self) -> None:
        """Take in what was found in the rows that follow, which were read apart from these."""
        if self.is_final:
            return
        for name, evidence in self.evidence.items():
            evidence.merge(later.evidence[name])
        self._used += [later.spellings]

    def settle(self) -> bool:
        """Decide anew from all the evidence. Returns whether some rows were read otherwise, and must be read again."""
        used, self.spellings, self.undecided = self._used or [self.spellings], {}, []
        self._bare.clear()
        self._decide(self.evidence)
        self.is_final = True
        for name, final in self.spellings.items():
            for each in (spellings.get(name, PLAIN) for spellings in used):
                if each.decimal not in ("", final.decimal) or each.order not in ("", final.order):
                    return True
            has_two_units = len(self.evidence[name].units) > 1
            if has_two_units and any(each.get(name, PLAIN).unit != final.unit for each in used):
                return True
        return False

    def reading(self) -> TableSpelling:
        """What a model is to remember: these spellings, and those that it had for the other columns."""
        columns = self.remembered | {name: _with_memory(each, self.remembered) for name, each in self.spellings.items()}
        return TableSpelling(self.separator, tuple(columns.values()), self.sheet)

    def problems(self) -> list[InputError]:
        """An error for each column that has two readings, or another unit than the model's table had."""
        found: list[InputError] = [self._two_readings(name) for name in self.undecided]
        for name, before in self.remembered.items():
            now = self.spellings.get(name, PLAIN)
            if before.unit and now.unit not in ("", before.unit):
                problem = f"column {quoted(name)} has {quoted(now.example)}, and training had {quoted(before.example)}"
                found.append(InputError(f"{problem}. Give its numbers in the same unit", column=name))
        return found

    def check(self) -> None:
        """Raise the first of the `problems`."""
        if problems := self.problems():
            raise problems[0]

    def _two_readings(self, name: str) -> TwoReadings:
        evidence = self.evidence[name]
        assert evidence.doubt
        text, source, row = evidence.doubt
        problem = _two_dates(text, evidence) if evidence.holds == "dates" else _two_numbers(text)
        place = f"{source}, row {row:,}, column {quoted(name)}: "
        return TwoReadings(place, *problem, source=source, line=row, column=name)

    def remarks(self) -> list[str]:
        """The columns in which a point, as in 1.200, was given a meaning that is only the likelier of the two."""
        found = []
        for name, each in self.evidence.items():
            if not each.doubt or each.proofs or each.example or self.decimal or self.trusts_points:
                continue
            used, before = self._in_use(name), self.remembered.get(name, PLAIN).decimal
            is_alone = not self._shown_by_others("numbers")
            if used == ".":
                is_doubtful = before != "." and (
                    each.whole_digits > 0 or (is_alone and (before == "," or self.separator == ";"))
                )
            else:
                is_doubtful = is_alone and self.separator in ("", ",")
            if is_doubtful:
                text = each.doubt.text
                found.append(
                    f"Column {quoted(name)} has {quoted(text)}, which was read as {read_number(text, used):.15g}. "
                    f'If it means {read_number(text, OTHER_MARK[used]):.15g}, consider the "decimal" option.'
                )
        return found

    def warn(self, known: Iterable[str]) -> None:
        """Note what may have been read otherwise than a model's `known` columns were."""
        for remark in self.remarks():
            notes.warning("%s", remark)
        for name in self._unscaled:
            notes.warning("column %s had percentages in training, so 0.05 counts as 5%% and 5 as 500%%", quoted(name))
        for name in known:
            if self.spellings.get(name, PLAIN).unit == "%" and name not in self._percentages:
                notes.warning("column %s had no percentages in training, and 5%% counts as 0.05", quoted(name))


def _with_memory(now: Spelling, remembered: Mapping[str, Spelling]) -> Spelling:
    before = remembered.get(now.column, PLAIN)
    return Spelling(
        now.column,
        now.decimal or before.decimal,
        now.unit or before.unit,
        now.order or before.order,
        now.example or before.example,
        now.respells or before.respells,
    )


def _described(spelling: Spelling) -> str:
    text = spelling.example
    if when := read_date(text, spelling.order):
        shown = f"{when:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return f"{quoted(text)} for {shown}" + (f", with {ORDERS[spelling.order]}" if spelling.order else "")
    value = read_number(text, spelling.decimal or ".")
    mark = ", with a decimal comma" if spelling.decimal == "," else ""
    return quoted(text) + ("" if value is None else f" for {value:.15g}") + mark


def _two_numbers(text: str) -> Message:
    point, comma = (f"{read_number(text, mark):.15g}" for mark in ".,")
    return (
        f"{quoted(text)} may be {point} or {comma}, and no other cell says which. For {point} give ",
        Option("decimal", "."),
        f" and for {comma} give ",
        Option("decimal", ","),
    )


def _two_dates(text: str, evidence: SpellingEvidence) -> Message:
    day_text = split_clock(text)[0].strip(" ,T-")
    mark = re.split(r"\d+", day_text)[1]
    year = "%Y" if day_text[-4:].isdigit() else "%y"
    day_first = Option("date_format", mark.join(["%d", "%m", year]))
    if evidence.may_start_with_year:
        year_first = Option("date_format", mark.join([year, "%m", "%d"]))
        return f"{quoted(text)} may have its year first or last. Give ", year_first, " or ", day_first
    dmy, mdy = (f"{when.day} {when:%B %Y}" for order in ORDERS if (when := read_date(day_text, order)))
    return (
        f"{quoted(text)} may be {dmy} or {mdy}, and no day in the column is above 12. For the day first give ",
        day_first,
        " and for the month first give ",
        Option("date_format", mark.join(["%m", "%d", year])),
    )
