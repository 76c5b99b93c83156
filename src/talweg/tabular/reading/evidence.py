"""What the cells of one column show of how it is spelled."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from talweg.io.arrays import TEXT, from_numpy, is_coded, text_view
from talweg.io.cells import MISSING, Cells
from talweg.io.notation.dates import read_iso, split_clock, written_day
from talweg.io.notation.labels import lettered_codes
from talweg.io.notation.numbers import NUMBER, forms_of, is_currency, number_form, shapes_of

#: So many of its first distinct values show whether a column holds numbers, dates or words.
SAMPLED_VALUES = 32
#: If so many at the start are plain numbers, that is what it holds.
GLANCED_VALUES = 8
PLAIN_NUMBER = re.compile(NUMBER)
#: The bytes of plain numbers, but for the point, and of the usual marks of a missing cell.
PLAIN_BYTES = b"0123456789+-eE NAa/nul?"
#: More text than this is searched only for a point or a comma, which takes no time.
SEARCHED_BYTES = 2**14
#: A point that no grouping of thousands could have put there.
DECIMAL_POINT = re.compile(r"-?(?:0?\.\d+|\d{4,}\.\d+|\d+\.(?:\d\d?|\d{4,}))")

Holds = Literal["", "numbers", "dates", "words"]


class Doubt(NamedTuple):
    """The first cell of a column that has two readings."""

    text: str
    source: str
    row: int


class SpellingEvidence:
    """Looks at a column's cells for as long as they may say something new.

    Parameters
    ----------
    holds : {"", "numbers", "dates", "words"}
        What the column is known to hold. Otherwise its first values decide, and may show that it holds words.
    """

    def __init__(self, holds: Holds = "") -> None:
        self.holds = holds
        #: For each decimal mark, or each order of day and month, how many values can be read in that way alone.
        self.proofs: Counter[str] = Counter()
        #: How many numbers have each unit. The empty one is for none, and does not count zeros.
        self.units: Counter[str] = Counter()
        self.doubt: Doubt | None = None
        #: A cell that is neither a plain number nor a date in ISO 8601.
        self.example = ""
        #: The most digits of any number, other than zero, that has neither point nor comma, as 950 beside 1.200.
        self.whole_digits = 0
        #: The first and the last numbers of dates like 24/12/31, or None once one of them cannot start with its year.
        self.ends: tuple[set[int], set[int]] | None = (set(), set())

    @property
    def proven(self) -> str:
        """The decimal mark or the order that the most values call for, if any does."""
        if len(self.proofs) < 2:
            return next(iter(self.proofs), "")
        return max(sorted(self.proofs, reverse=True), key=self.proofs.__getitem__, default="")

    @property
    def unit(self) -> str:
        """The commonest. A currency may be left out of any number of cells."""
        if len(self.units) < 2:
            return next(iter(self.units), "")
        units = [each for each in sorted(self.units) if each or not any(map(is_currency, self.units))]
        return max(units, key=self.units.__getitem__, default="")

    @property
    def may_start_with_year(self) -> bool:
        """Whether dates like 24/12/31 vary more in their last number than in their first, as days do and years not."""
        return self.ends is not None and len(self.ends[1]) > max(len(self.ends[0]), 3) and self.proven != "mdy"

    def is_plain(self, array: pa.Array) -> bool:
        """Whether a glance shows that a column of a batch has nothing to add. It is all that a clean file costs."""
        if self.holds in ("words", "dates"):
            return self.holds == "words" or bool(self.proofs)
        values = array.dictionary if is_coded(array.type) else array
        if values.type != TEXT or not len(values):
            return values.type != pa.string()
        if not (self.units or self.proofs):
            self._add_plain([each for each in values[:GLANCED_VALUES].to_pylist() if each and each not in MISSING])
        if not self.units:
            return False
        chars = text_view(values)[1]
        if self.proofs and (self.example or len(chars) > SEARCHED_BYTES):
            return True
        text = chars.tobytes()
        if len(text) > SEARCHED_BYTES:
            return b"." not in text and b"," not in text
        return not text.translate(None, PLAIN_BYTES + b"." if self.proofs else PLAIN_BYTES)

    def _add_plain(self, sample: list[str]) -> None:
        if not sample or not all(map(PLAIN_NUMBER.match, sample)):
            return
        self.holds = "numbers"
        if points := sum(map(bool, map(DECIMAL_POINT.fullmatch, sample))):
            self.proofs["."] += points
        if nonzero := list(filter(float, sample)):
            self.units[""] += len(nonzero)
            self._add_whole(each for each in nonzero if "." not in each)

    def _add_whole(self, numbers: Iterable[str]) -> None:
        self.whole_digits = max([self.whole_digits, *(sum(map(str.isdigit, each)) for each in numbers)])

    def add(self, cells: Cells, date_format: str | None) -> None:
        """Take in some cells of text. Dates say nothing if the user gave their layout."""
        distinct = replace(cells, array=cells.array.dictionary) if cells.is_coded else cells
        self.holds = self.holds or _kind_of(_sample(distinct))
        if self.holds == "dates" and not date_format:
            self._add_dates(cells, distinct)
        elif self.holds == "numbers":
            self._add_numbers(cells, distinct)

    def _add_numbers(self, cells: Cells, distinct: Cells) -> None:
        text = distinct.present()
        codes, shapes = shapes_of(text)
        counts = np.bincount(codes)
        for place, (shape, form) in forms_of(shapes).items():
            if form.unit or not form.is_zero:
                self.units[form.unit] += int(counts[place])
            if not (form.is_marked or form.is_zero):
                self._add_whole([shape])
            if len(form.plain) == 1:
                self.proofs[next(iter(form.plain))] += int(counts[place])
            elif form.is_marked and not self.doubt:
                self.doubt = _doubt(cells, text, int((codes == place).argmax()))
            shown = number_form(self.example)  # an example with a point or a comma is the better one
            if not PLAIN_NUMBER.match(shape) and not (shown and shown.is_marked):
                self.example = text[int((codes == place).argmax())].as_py()

    def _add_dates(self, cells: Cells, distinct: Cells) -> None:
        text = distinct.present()
        if _are_all_iso(text):
            return
        first_with_day: dict[str, int] = {}
        texts = text.to_pylist()
        for place, each in enumerate(texts):
            first_with_day.setdefault(split_clock(each)[0], place)
        for day_text, place in first_with_day.items():
            written = written_day(day_text)
            if written is None or read_iso(texts[place]):
                continue
            self.example = self.example or texts[place]
            if not (written.dmy and written.mdy):
                self.proofs["dmy" if written.dmy else "mdy"] += 1
            elif written.dmy != written.mdy and not self.doubt:
                self.doubt = _doubt(cells, text, place)
            if written.ends is None:
                self.ends = None
            elif self.ends:
                self.ends[0].add(written.ends[0])
                self.ends[1].add(written.ends[1])
        if self.may_start_with_year and not self.doubt:
            self.doubt = _doubt(cells, text, texts.index(self.example) if self.example in texts else 0)

    def merge(self, later: Self) -> None:
        """Take in the evidence of the rows that follow."""
        self.holds = self.holds or later.holds
        if later.holds != self.holds:
            return
        self.proofs += later.proofs
        self.units += later.units
        self.doubt = self.doubt or later.doubt
        self.example = self.example or later.example
        self.whole_digits = max(self.whole_digits, later.whole_digits)
        self.ends = self.ends and later.ends and (self.ends[0] | later.ends[0], self.ends[1] | later.ends[1])


def _sample(distinct: Cells) -> list[str]:
    """The first values that are not missing."""
    texts = replace(distinct, array=distinct.array[:SAMPLED_VALUES]).present().to_pylist()
    if not any(texts) and len(distinct.array) > SAMPLED_VALUES:
        present = distinct.present()
        texts = present.filter(from_numpy(np.diff(text_view(present)[0]) > 0))[:SAMPLED_VALUES].to_pylist()
    return list(filter(None, texts))


def _kind_of(sample: list[str]) -> Holds:
    """Placeholders such as a dash have no say."""
    sample = [each for each in sample if re.search(r"\w", each) or number_form(each)]
    if not sample:
        return ""
    codes = lettered_codes(sample)
    numbers = sum(bool(PLAIN_NUMBER.match(each) or number_form(each)) for each in sample if each not in codes)
    if 2 * numbers >= len(sample):
        return "numbers"
    dates = sum(bool(written_day(split_clock(each)[0])) for each in sample)
    return "dates" if 2 * dates >= len(sample) else "words"


def _are_all_iso(text: pa.Array) -> bool:
    """Whether every cell is empty or has a hyphen after its year, which is found without parsing any."""
    offsets, chars = text_view(text)
    lengths = np.diff(offsets)
    starts = offsets[:-1][lengths >= len("2024-01-31")]
    is_iso = (chars[starts + 4] == ord("-")) & (chars[starts + 7] == ord("-"))
    return len(starts) == np.count_nonzero(lengths) and bool(is_iso.all())


def _doubt(cells: Cells, values: pa.Array, place: int) -> Doubt:
    row = int((cells.codes == place).argmax()) if cells.is_coded else place
    return Doubt(values[place].as_py(), cells.source, int(cells.rows[row]))
