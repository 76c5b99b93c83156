"""What the cells of a column say: numbers, categories, or nothing."""

import contextlib
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.errors import InputError, Option
from talweg.inputs import LARGEST
from talweg.io.arrays import TEXT, from_numpy, from_strings, text_scalar, to_numpy
from talweg.io.options import ReadOptions
from talweg.wording import quoted

MISSING = frozenset(
    spelling for mark in ("", "NA", "N/A", "NaN", "null", "?") for spelling in (mark, mark.lower(), mark.upper())
)
NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
WHOLE = re.compile(r"\+?(-?[0-9]+)(?:\.0+)?")


class NotANumber(InputError):
    """A cell that had to be a number is something else."""


def unusable_type(source: str, name: str, kind: pa.DataType) -> InputError:
    return InputError(
        f"{source}, column {quoted(name)}: values of type {kind} are neither numbers nor categories. "
        "Convert the column, or leave it out with --ignore"
    )


def category_key(text: str) -> str:
    """The same for spellings that programs give one value: 7 and 7.0, True and TRUE, é whole or in parts."""
    if whole := WHOLE.fullmatch(text):
        return whole[1]
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else unicodedata.normalize("NFC", text)


@dataclass(frozen=True)
class Cells:
    """One column of one batch, and where it came from."""

    array: pa.Array
    name: str
    source: str
    #: Each cell's row, counted from 1 below any header.
    rows: np.ndarray
    options: ReadOptions
    #: What `rows` counts.
    unit: str = "row"

    @property
    def typed_as_numbers(self) -> bool:
        kind = self.array.type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)

    @property
    def typed_as_categories(self) -> bool:
        return pa.types.is_dictionary(self.array.type)

    def place(self, index: int) -> str:
        return f"{self.source}, {self.unit} {self.rows[index]:,}, column {quoted(self.name)}"

    def error(self, index: int, *problem: str | Option, kind: type[InputError] = InputError) -> InputError:
        """An error that names the place of a cell, in its message and in its fields."""
        return kind(
            f"{self.place(index)}: ", *problem, source=self.source, line=int(self.rows[index]), column=self.name
        )

    def verbatim(self) -> pa.Array:
        """The cells as text, with a null as the empty text."""
        try:
            array = self.array
            if self.typed_as_categories:
                array = array.dictionary.cast(TEXT).take(array.indices)
            array = array.cast(TEXT)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise unusable_type(self.source, self.name, self.array.type) from None
        return pc.coalesce(array, text_scalar("")) if array.null_count else array

    def text(self) -> pa.Array:
        return pc.utf8_trim_whitespace(self.verbatim())

    def present(self) -> pa.Array:
        """The trimmed text, which is empty where a cell is marked as missing."""
        text = self.text()
        return pc.if_else(self._marked(text), text_scalar(""), text)

    def missing(self) -> np.ndarray:
        if self.typed_as_numbers or self.options.na:
            return np.isnan(self._values())
        return to_numpy(self._marked(self.text()))

    def numbers(self) -> np.ndarray:
        """The cells as float64, with NaN where they are missing."""
        values = self._values()
        if (wrong := np.abs(values) > LARGEST).any():
            index = int(wrong.argmax())
            raise NotANumber(f"{self.place(index)}: {self._complaint(index)}")
        return values

    def categories(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's position in a list of texts, and that list. Texts may repeat. The user's marks become empty."""
        array = self.array
        if self.typed_as_categories:  # only the entries in use
            encoded = array.indices.dictionary_encode("encode")
            distinct = array.dictionary.take(encoded.dictionary)
        else:
            encoded = (array if array.type in (TEXT, pa.float64()) else self.verbatim()).dictionary_encode("encode")
            distinct = encoded.dictionary
        texts = replace(self, array=distinct).text().to_pylist()
        if pa.types.is_floating(distinct.type):  # Arrow gives a long code an exponent, which a whole number lacks
            texts = [f"{float(text):.0f}" if "e+" in text and float(text).is_integer() else text for text in texts]
        if self.options.na:
            marks = set(map(category_key, self.options.na))
            texts = ["" if category_key(text) in marks else text for text in texts]
        return to_numpy(encoded.indices), texts

    def _marked(self, text: pa.Array) -> pa.Array:
        return pc.is_in(text, value_set=_marks(self.options.na))

    def _values(self) -> np.ndarray:
        """Numbers, with NaN for a missing cell and a number out of range for one that cannot be read."""
        if self.array.type == pa.float64():
            values = to_numpy(self.array)
        elif self.typed_as_numbers:
            values = to_numpy(self.array.cast(pa.float64(), safe=False))
        elif self.options.decimal == "." and (plain := _plain(self.array)) is not None:
            values = plain
        else:
            text = self.text()
            marked = self._marked(text)
            if self.options.decimal == ",":  # a point then groups thousands, or the option is wrong
                text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
            values = _parse(pc.if_else(marked, pa.nulls(1, TEXT)[0], text))
        marks = [float(mark) for mark in self.options.na if re.match(NUMBER + "|^-?[iI]nf$", mark)]
        if marks and self.array.type == pa.float32():
            marks = to_numpy(from_numpy(np.array(marks)).cast(pa.float32(), safe=False)).tolist()
        return np.where(np.isin(values, marks), np.nan, values) if marks else values

    def _complaint(self, index: int) -> str:
        text = self.text()[index].as_py()
        shown = quoted(text)
        if self.options.decimal == "," and re.fullmatch(r"[+-]?[\d,]*\.[\d.,]*", text):
            return f"{shown} has a point, but --decimal says that the decimal mark is a comma"
        if re.match(NUMBER + r"|^[+-]?(?i:inf|infinity)$", text):
            return f"{shown} is out of range: numbers must be finite and within ±{LARGEST:g}"
        if re.fullmatch(r"[+-]?\d*,\d+([eE][+-]?\d+)?", text):
            return (
                f"{shown} is not a number. If the comma is a decimal mark, give --decimal ','; "
                "if it groups thousands, remove it"
            )
        if re.search(r"\d", text) and not text.startswith("#"):  # #DIV/0! is a spreadsheet's missing value
            return (
                f"{shown} is not a plain number such as -1234.5. "
                "Remove units, signs of currency and thousands separators"
            )
        advice = f"{shown} is not a number. If it marks a missing value, give --na {shown}"
        if self.rows[index] <= 3 and not self.typed_as_numbers:
            advice += "; if the row is a heading, see --header and --skip"
        return advice


@lru_cache(maxsize=8)
def _marks(extra: tuple[str, ...]) -> pa.Array:
    return from_strings([*MISSING, *extra])


def _plain(text: pa.Array) -> np.ndarray | None:
    """The numbers, if the cells are text and hold nothing else."""
    with contextlib.suppress(pa.ArrowInvalid):
        if text.type == TEXT:
            if len(text) > 1024:
                text.slice(0, 64).cast(pa.float64())  # a cast that fails still visits every cell, slowly
            return to_numpy(text.cast(pa.float64()))
    return None


def _parse(text: pa.Array) -> np.ndarray:
    if (plain := _plain(text)) is not None:
        return plain
    numeric = pc.match_substring_regex(text, NUMBER)
    return to_numpy(pc.if_else(numeric, text, text_scalar("1e308")).cast(pa.float64()))
