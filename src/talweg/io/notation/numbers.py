"""Numbers with separators, currencies, percent signs and accountants' negatives.

A column may have millions of distinct amounts, but it has few shapes, such as `($9,999.99)`. Each shape is parsed once,
and says which bytes of its cells make the plain number. Arrow then converts those, so the rounding is the usual one.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.io.arrays import TEXT, from_numpy, in_order_of_use, text_view, to_numpy

NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
#: Stands in for a cell that is not a number. It is above `LARGEST`, so one range check finds both kinds of bad cell.
UNREADABLE = 1e308
OTHER_MARK = {".": ",", ",": "."}
#: Besides a point or a comma, these group thousands: spaces of four widths, and the Swiss apostrophes.
GROUPING = " \u00a0\u202f\u2009'’"
MINUS = "-−–"
#: Currencies that are written in letters. Those with a sign of their own are known from Unicode.
CURRENCY_NAMES = re.compile(
    r"USD|EUR|GBP|CHF|JPY|CNY|RMB|CAD|AUD|NZD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|TRY|INR|BRL|MXN|ARS|CLP|COP|ZAR"
    r"|HKD|SGD|KRW|TWD|THB|IDR|MYR|PHP|ILS|AED|SAR|NGN|KES|RM|TL|KSh|(?:[kK]r|S?Fr|Rs|Rp)\.?|zł|Kč|Ft|lei"
    r"|(?:руб|грн|лв)\.?|円|元"
)
#: Any other word may be a multiplier, as in 5k, or part of a label, as in 4G.
MEASURES = re.compile(r"[mk]?g|lbs?|oz|[mck]?m[²³]?|mi|ft|m?[lL]|m?s|min|h|[kM]?Wh?|[kMG]?Hz|°[CF]?|km/h|mph|[kKMGT]B")
#: Digits, with what stands before and after them. Arrow's engine and Python's both read this.
OUTLINE = f"^([^0-9]{{0,16}}?)([.,]?[0-9](?:[0-9.,{GROUPING}]*[0-9])?[.]?)([eE][+-]?[0-9]+)?([^0-9]{{0,16}})$"
#: How an accounting format shows zero: a dash beside the currency.
DASH = f"^([^0-9{MINUS}]{{0,8}})[{MINUS}]([^0-9{MINUS}]{{0,8}})$"
#: Letters on both sides of the digits, or a single one before them, as in N14AB and B12.
CODE = r"^\pL[^0-9]*[0-9].*\pL$|^[A-Z][0-9]"
DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}([{other}{GROUPING}])[0-9]{{3}}(?:\1[0-9]{{3}})*"
        rf"|[1-9][0-9]?(?:[{other}][0-9]{{2}})+[{other}][0-9]{{3}})"  # India's lakhs and crores
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, other in OTHER_MARK.items()
}
ZERO, NINE = b"09"


class NumberForm(NamedTuple):
    """What the cells of one shape have in common."""

    unit: str
    sign: int
    #: For each decimal mark under which it is a number, its bytes as a plain one, with zero bytes for those to drop.
    plain: dict[str, bytes]
    #: Whether it has a point or a comma, and so depends on the decimal mark.
    is_marked: bool
    is_zero: bool


def is_currency(unit: str) -> bool:
    """Whether this is a sign such as € or US$, or a name such as CHF."""
    sign = re.fullmatch(r"[A-Z]{0,2}(\W)", unit)
    return bool(CURRENCY_NAMES.fullmatch(unit) or (sign and unicodedata.category(sign[1]) == "Sc"))


@lru_cache(maxsize=4096)
def number_form(text: str) -> NumberForm | None:
    """Parse a cell, or the shape of one.

    Parameters
    ----------
    text : str
        It may have blanks around it.

    Returns
    -------
    NumberForm or None
        None unless it is a number under some decimal mark.
    """
    if dash := re.match(DASH, text):
        unit = (dash[1] + dash[2]).strip()
        return NumberForm(unit, 1, dict.fromkeys(".,", _dropped(text)), False, True) if is_currency(unit) else None
    parts = re.fullmatch(OUTLINE, text)
    if not parts:
        return None
    before, digits, exponent, after = parts.groups("")
    if digits[0] == "." and before[-1:].isalpha():  # the stop of Rs.500 is no decimal mark
        before, digits = before + ".", digits[1:]
    signed = _sign_and_unit("".join(before.split()), "".join(after.split()))
    if not signed:
        return None
    plain = {
        mark: _dropped(before) + b"".join(_plain(each, mark) for each in digits) + exponent.encode() + _dropped(after)
        for mark, pattern in DIGITS.items()
        if pattern.fullmatch(digits)
    }
    if not plain:
        return None
    return NumberForm(signed[1], signed[0], plain, "." in digits or "," in digits, not digits.strip("0.,"))


def _sign_and_unit(before: str, after: str) -> tuple[int, str] | None:
    sign = -1
    if "(" in before and ")" in after:
        before, after = before.replace("(", "", 1), after.replace(")", "", 1)
    elif minus := re.search(f"[{MINUS}]", before):
        before = before.replace(minus[0], "", 1)
    elif minus := re.search(f"[{MINUS}]", after):
        after = after.replace(minus[0], "", 1)
    else:
        sign, before = 1, before.replace("+", "", 1)
    unit = before + after
    is_known = not unit or unit == "%" or is_currency(unit) or (not before and MEASURES.fullmatch(unit))
    return (sign, unit) if is_known and not (before and after) else None


def _plain(character: str, decimal: str) -> bytes:
    return character.encode() if character.isdigit() else b"." if character == decimal else _dropped(character)


def _dropped(text: str) -> bytes:
    return bytes(len(text.encode()))


def read_number(text: str, decimal: str) -> float | None:
    """One cell's value under this decimal mark, whatever its unit, or None. A percentage is in hundredths."""
    form = number_form(text)
    if form is None or decimal not in form.plain:
        return None
    return form.sign * float(form.plain[decimal].replace(b"\0", b"") or 0) / (100 if form.unit == "%" else 1)


def shapes_of(text: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Group cells by their shapes.

    Parameters
    ----------
    text : pyarrow.Array
        Of type `TEXT`, without nulls.

    Returns
    -------
    codes : ndarray of int
        Each cell's position among the shapes.
    shapes : pyarrow.Array
        Cells in which every digit is 9, but for a zero at the start of a run of digits, since 0.125 is not 125.
    """
    offsets, chars = text_view(text)
    digits = chars - np.uint8(ZERO)
    is_digit = digits < 10
    follows_digit = np.empty(len(chars) + 1, bool)
    follows_digit[1:] = is_digit
    follows_digit[offsets] = False
    is_digit &= (digits > 0) | follows_digit[:-1]
    shaped = chars + (np.uint8(NINE) - chars) * is_digit.view(np.uint8)
    return in_order_of_use(_text(offsets, shaped))


def forms_of(shapes: pa.Array) -> dict[int, tuple[str, NumberForm]]:
    """By their positions, the shapes that are numbers, and their forms. Words, which may be many, take no time."""
    possible = pc.and_not(pc.match_substring_regex(shapes, f"{OUTLINE}|{DASH}"), pc.match_substring_regex(shapes, CODE))
    texts = zip(np.flatnonzero(to_numpy(possible)).tolist(), shapes.filter(possible).to_pylist(), strict=True)
    return {place: (shape, form) for place, shape in texts if (form := number_form(shape))}


def read_numbers(text: pa.Array, decimal: str, unit: str) -> np.ndarray:
    """Read a column of numbers, however they are formatted.

    Parameters
    ----------
    text : pyarrow.Array
        Of type `TEXT`, without nulls.
    decimal : {".", ","}
        The decimal mark.
    unit : str
        What stands beside each number. A currency may be left out, and so may the unit of a zero.

    Returns
    -------
    ndarray
        With `UNREADABLE` for any other cell. Percentages are in hundredths.
    """
    codes, shapes = shapes_of(text)
    starts, _ = text_view(shapes)
    changes = text_view(shapes)[1].copy()  # what to xor each cell's bytes with. So far, it would drop them all
    lengths, signs = np.zeros(len(shapes), np.int64), np.zeros(len(shapes))
    for place, (_, form) in forms_of(shapes).items():
        if decimal in form.plain and (form.unit == unit or (not form.unit and (form.is_zero or is_currency(unit)))):
            plain = np.frombuffer(form.plain[decimal], np.uint8)
            changes[starts[place] : starts[place + 1]] ^= plain
            lengths[place], signs[place] = np.count_nonzero(plain), form.sign
    values = np.where(signs, 0.0, UNREADABLE).take(codes)
    has_digits = lengths.take(codes) > 0
    if not has_digits.all():
        text, codes = text.filter(from_numpy(has_digits)), codes[has_digits]
    if len(codes):
        changed = text_view(text)[1] ^ text_view(_text(starts, changes).take(from_numpy(codes)))[1]
        offsets = np.append(0, lengths.take(codes).cumsum())
        kept = pc.filter(from_numpy(changed), from_numpy(changed != 0))
        found = to_numpy(_text(offsets, to_numpy(kept)).cast(pa.float64())) * signs.take(codes)
        values[has_digits] = found / 100 if unit == "%" else found
    return values


def _text(offsets: np.ndarray, chars: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(chars)])
