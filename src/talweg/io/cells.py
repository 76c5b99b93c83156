"""Reading the cells of a column as numbers, as categories or as missing values."""

import contextlib
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.errors import InputError, Message, Option
from talweg.inputs import LARGEST
from talweg.io.arrays import TEXT, from_numpy, from_strings, in_order_of_use, is_coded, text_scalar, to_numpy
from talweg.io.notation.numbers import NUMBER, OTHER_MARK, UNREADABLE, number_form, read_number, read_numbers
from talweg.io.notation.spelling import PLAIN, Spelling
from talweg.io.options import ReadOptions
from talweg.wording import quoted, shortened

#: The marks of a missing cell that need no option.
MISSING = frozenset(
    spelling for mark in ("", "NA", "N/A", "NaN", "null", "?") for spelling in (mark, mark.lower(), mark.upper())
)
WHOLE_NUMBER = re.compile(r"\+?(-?[0-9]+)(?:\.0+)?")
#: How Arrow and Python write a zero with more than six decimal places.
DECIMAL_ZERO = re.compile(r"-?0E-[0-9]+")
#: A time of day, perhaps with its date. Arrow writes as many decimals of a second as the column's unit has.
PADDED_TIME = re.compile(r"((?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d)(\.\d+)")
#: A word this near the top of a column of numbers may be a second line of headings, such as one of units.
HEADING_ROWS = 3
#: A cast that fails still visits every cell, slowly, so a long column is first tried on a few of them.
TRIAL_CELLS = 64
MAX_CELLS_WITHOUT_TRIAL = 1024
MARK_NAMES = {".": "point", ",": "comma"}


class NotANumber(InputError):
    """A cell that had to be a number is something else."""


def unusable_type(source: str, name: str, kind: pa.DataType) -> InputError:
    """The error for a column of lists, structures or other values that cannot become features.

    Parameters
    ----------
    source, name : str
        The names of the table and of the column.
    kind : pyarrow.DataType
        The column's type.

    Returns
    -------
    InputError
    """
    return InputError(
        f"{source}, column {quoted(name)}: values of type {kind} are neither numbers nor categories. ",
        "Convert the column, or leave it out with ",
        Option("ignore", name),
        source=source,
        column=name,
    )


def category_key(text: str) -> str:
    """As `hashed_spelling`, without the zeros that a column's type adds: 0E-10 is 0, and 12:30:00.0 is 12:30:00."""
    if DECIMAL_ZERO.fullmatch(text):
        return "0"
    if "." in text and (time := PADDED_TIME.fullmatch(text)):
        return time[1] + time[2].rstrip("0").rstrip(".")
    return hashed_spelling(text)


def hashed_spelling(text: str) -> str:
    """The canonical spelling of a category that is hashed. Saved models depend on it.

    Parameters
    ----------
    text : str
        A cell, without the blanks around it.

    Returns
    -------
    str
        The same for the spellings that programs give one value: 7 and 7.0, True and TRUE, é composed or not.
    """
    if text.isascii() and text[:1] not in "+-0123456789TF":  # as most categories are
        return text
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    return unicodedata.normalize("NFC", text)


@dataclass(frozen=True)
class Cells:
    """One column of one batch, and where it came from.

    Parameters
    ----------
    array : pyarrow.Array
        The cells, as text or in the source's own type. If they are coded, each distinct value is read only once.
    name, source : str
        The names of the column and of its table.
    rows : ndarray of int
        Each cell's row, counted from 1 below any header.
    options : ReadOptions
        They give the decimal mark and the user's marks of a missing cell.
    unit : {"row", "line"}
        What `rows` counts.
    spelling : Spelling
        How the column writes its numbers or its dates.
    """

    array: pa.Array
    name: str
    source: str
    rows: np.ndarray
    options: ReadOptions
    unit: str = "row"
    spelling: Spelling = PLAIN

    @property
    def is_coded(self) -> bool:
        return is_coded(self.array.type)

    @property
    def kind(self) -> pa.DataType:
        """The type of the cells, whether or not they are coded."""
        return self.array.type.value_type if self.is_coded else self.array.type

    @property
    def typed_as_numbers(self) -> bool:
        kind = self.kind
        return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)

    @property
    def typed_as_categories(self) -> bool:
        return pa.types.is_dictionary(self.kind)

    @property
    def codes(self) -> np.ndarray:
        """Of coded cells, each one's position in the dictionary."""
        return to_numpy(self.array.indices)

    def dictionary_numbers(self) -> np.ndarray:
        """Of coded cells, the number that each code stands for. A value that no cell has may be out of range."""
        values = self._dictionary._unchecked_numbers()
        if (np.abs(values) > LARGEST).any():
            self._check_numbers(values.take(self.codes))
        return values

    @property
    def _dictionary(self) -> "Cells":
        """It has no places to name in an error."""
        return replace(self, array=self.array.dictionary)

    def place(self, index: int) -> str:
        """Where a cell is, in words."""
        return f"{self.source}, {self.unit} {self.rows[index]:,}, column {quoted(self.name)}"

    def error(self, index: int, *problem: str | Option, kind: type[InputError] = InputError) -> InputError:
        """An error that names the place of a cell, in its message and in its fields."""
        line = int(self.rows[index])
        return kind(f"{self.place(index)}: ", *problem, source=self.source, line=line, column=self.name)

    def verbatim(self) -> pa.Array:
        """The cells as text, with a null as the empty text."""
        try:
            array = self.array
            if pa.types.is_dictionary(array.type):
                array = array.dictionary.cast(TEXT).take(array.indices)
            array = array.cast(TEXT)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise unusable_type(self.source, self.name, self.kind) from None
        return pc.coalesce(array, text_scalar("")) if array.null_count else array

    def text(self) -> pa.Array:
        """The cells as text, without the blanks around them."""
        return pc.utf8_trim_whitespace(self.verbatim())

    def present(self) -> pa.Array:
        """The trimmed text, which is empty where a cell is marked as missing."""
        text = self.text()
        return pc.if_else(self._is_missing_mark(text), text_scalar(""), text)

    def missing(self) -> np.ndarray:
        """Whether each cell is missing."""
        if self.is_coded:
            missing = self._dictionary.missing()
            return missing.take(self.codes) if missing.any() else np.zeros(len(self.array), bool)
        if self.typed_as_numbers or self.options.na:
            return np.isnan(self._unchecked_numbers())
        return to_numpy(self._is_missing_mark(self.text()))

    def numbers(self) -> np.ndarray:
        """The cells as float64, with NaN where they are missing. Any other cell raises `NotANumber`."""
        if self.is_coded:
            return self.dictionary_numbers().take(self.codes)
        return self._check_numbers(self._unchecked_numbers())

    def _check_numbers(self, values: np.ndarray) -> np.ndarray:
        wrong = np.abs(values) > LARGEST
        if wrong.any():
            index = int(wrong.argmax())
            raise self.error(index, *self.why_not_a_number(index), kind=NotANumber)
        return values

    def categories(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's position in a list of texts, and that list. Texts may repeat. The user's marks become empty."""
        is_ready = pa.types.is_dictionary(self.array.type) or self.kind in (TEXT, pa.float64())
        positions, distinct = in_order_of_use(self.array if is_ready else self.verbatim())
        texts = replace(self, array=distinct).text().to_pylist()
        # Arrow gives a long code an exponent, which a whole number lacks.
        if self.kind == pa.float64() or (self.typed_as_categories and pa.types.is_floating(distinct.type)):
            texts = [f"{float(text):.0f}" if "e+" in text and float(text).is_integer() else text for text in texts]
        if self.spelling.respells:
            values = (read_number(text, self._decimal) for text in texts)
            texts = [text if value is None else f"{value:.15g}" for text, value in zip(texts, values, strict=True)]
        if self.options.na:
            marks = set(map(category_key, self.options.na))
            texts = ["" if category_key(text) in marks else text for text in texts]
        return positions, texts

    def _is_missing_mark(self, text: pa.Array) -> pa.Array:
        return pc.is_in(text, value_set=_missing_marks(self.options.na))

    def _unchecked_numbers(self) -> np.ndarray:
        """Numbers, with NaN for a missing cell and a number out of range for one that cannot be read."""
        if self.array.type == pa.float64():
            values = to_numpy(self.array)
        elif pa.types.is_decimal(self.array.type):  # Arrow's own cast is not always to the nearest float
            values = to_numpy(self.array.cast(TEXT).cast(pa.float64()))
        elif self.typed_as_numbers:
            values = to_numpy(self.array.cast(pa.float64(), safe=False))
        else:
            values = self._parsed_text()
        marks = numeric_marks(self.options.na, self._decimal, self.spelling.unit)
        if not marks:
            return values
        if self.array.type in (pa.float16(), pa.float32()):  # a mark such as -999.9 must be rounded as the cells were
            marks = to_numpy(from_numpy(np.array(marks)).cast(self.array.type, safe=False)).tolist()
        return np.where(np.isin(values, marks), np.nan, values)

    @property
    def _decimal(self) -> str:
        return self.options.decimal or self.spelling.decimal or "."

    def _parsed_text(self) -> np.ndarray:
        if self._decimal == "." and not self.spelling.example:
            values = _cast_to_float(self.array)
            if values is None:
                text = self.text()
                values = _cast_to_float(pc.if_else(self._is_missing_mark(text), pa.nulls(1, TEXT)[0], text))
            if values is not None:
                return values
        text = self.verbatim()
        values = read_numbers(text, self._decimal, self.spelling.unit)
        if (unread := values == UNREADABLE).any():
            words = pc.utf8_trim_whitespace(text.filter(from_numpy(unread)))
            is_mark = pc.is_in(pc.utf8_lower(words), value_set=from_strings([each.lower() for each in self.options.na]))
            values[unread] = np.where(to_numpy(pc.or_(self._is_missing_mark(words), is_mark)), np.nan, UNREADABLE)
        return values

    def unreadable(self) -> np.ndarray:
        """Whether each cell is neither a number nor missing."""
        if self.is_coded:
            return self._dictionary.unreadable().take(self.codes)
        return np.abs(self._unchecked_numbers()) > LARGEST

    def why_not_a_number(self, index: int) -> Message:
        """What is wrong with a cell that is `unreadable`, and what to do about it."""
        text = replace(self, array=self.array.slice(index, 1)).text()[0].as_py()
        shown, form, decimal = quoted(text), number_form(text), self._decimal
        if form and decimal not in form.plain and not self.typed_as_numbers:
            own, usual = MARK_NAMES[OTHER_MARK[decimal]], MARK_NAMES[decimal]
            if self.options.decimal:
                return f"{shown} has a {own}, but ", Option("decimal"), f" says that the decimal mark is a {usual}"
            return f"{shown} has a decimal {own}, and other cells have a {usual}. Mend it, or check ", Option("decimal")
        if form and form.unit != self.spelling.unit and (form.unit or abs(read_number(text, decimal) or 0) <= LARGEST):
            own, usual = (quoted(unit) if unit else "no unit" for unit in (form.unit, self.spelling.unit))
            return (f"{shown} has {own}, and other cells have {usual}. Give all the numbers in the same units",)
        if form or re.fullmatch(r"[+-]?(?i:inf|infinity)", text):
            return (f"{shown} is out of range: numbers must be finite and within ±{LARGEST:g}",)
        if re.search(r"\d", text) and not text.startswith("#"):  # #DIV/0! is a spreadsheet's missing value
            return (f"{shown} is not a plain number such as -1234.5, nor one with known separators and units",)
        advice: Message = (
            f"{shown} is not a number. If it marks a missing value, give ",
            Option("na", shortened(text)),
        )
        if self.rows[index] <= HEADING_ROWS and not self.typed_as_numbers:
            advice += ("; if the row is a heading, see ", Option("header"), " and ", Option("skip"))
        return advice


@lru_cache(maxsize=8)
def _missing_marks(extra: tuple[str, ...]) -> pa.Array:
    return from_strings([*MISSING, *extra])


@lru_cache(maxsize=64)
def numeric_marks(marks: tuple[str, ...], decimal: str, unit: str) -> list[float]:
    """The values of the user's marks, which may be written plainly or as the column writes its numbers."""
    values = [float(mark) for mark in marks if re.match(NUMBER + "|^-?[iI]nf$", mark)]
    for mark in marks:
        value = read_number(mark, decimal)
        value = read_number(mark, OTHER_MARK[decimal]) if value is None else value
        if value is not None:
            values.append(value / 100 if unit == "%" and "%" not in mark else value)
    return values


def _cast_to_float(text: pa.Array) -> np.ndarray | None:
    """The numbers, if the cells are text and hold nothing else."""
    with contextlib.suppress(pa.ArrowInvalid):
        if text.type == TEXT:
            if len(text) > MAX_CELLS_WITHOUT_TRIAL:
                text.slice(0, TRIAL_CELLS).cast(pa.float64())
            return to_numpy(text.cast(pa.float64()))
    return None
