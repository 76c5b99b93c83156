"""What both parsers share: reading a number, passing over blanks, and reporting a bad line.

The text is behind a pointer and ends in a line feed, so no loop needs to check for its end. Throughout,
`chars` is that pointer and `p` is a position in it.
"""

import math
import re
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import bit_count, fused, pointer
from talweg.compiler.jit import formula, kernel
from talweg.inputs import LARGEST
from talweg.io.fast_csv.bitmaps import LANES, bytes_equal

TAB, LINE_FEED, RETURN, SPACE, HASH, QUOTE, PLUS, MINUS, POINT, ZERO, COLON, BAR = b"\t\n\r #'+-.0:|"
LOWER_E = ord("e")
#: The bit that turns an ASCII capital into its small letter.
LOWER_CASE = 32
#: As much of a word as a message shows.
MAX_QUOTED_BYTES = 60

#: Any number of this many digits fits a signed 64-bit integer.
MAX_DIGITS = 18
MIN_FULL_MANTISSA = 10 ** (MAX_DIGITS - 1)
#: An exponent with more digits than this is a mistake, and could wrap around.
MAX_EXPONENT_DIGITS = 9
#: A float64 holds every whole number below the first, and every power of ten up to the second, exactly.
MAX_EXACT_INTEGER = 2**53
MAX_EXACT_POWER = 22
#: Any number of this many digits is below both.
MAX_EXACT_DIGITS = 15
#: Below the lowest, a power of ten is zero as a float. The highest is safely past `LARGEST`.
MIN_POWER = -323
MAX_POWER = 120


def _power_of_ten(k: int) -> tuple[float, float]:
    """The nearest float, and what that leaves out. Python rounds a quotient of integers correctly."""
    top, bottom = 10 ** max(k, 0), 10 ** max(-k, 0)
    float_top, float_bottom = (top / bottom).as_integer_ratio()
    return top / bottom, (top * float_bottom - float_top * bottom) / (bottom * float_bottom)


TENS, REMAINDERS = np.transpose([_power_of_ten(k) for k in range(MIN_POWER, MAX_POWER + 1)]).copy()


class Malformed(Exception):
    """A line that cannot be read.

    Parameters
    ----------
    line : int
        Counted from 0 at the start of the text that was parsed.
    problem : str
        What is wrong with it.
    """

    def __init__(self, line: int, problem: str) -> None:
        self.line = line
        self.problem = problem


def word_at(text: bytes, start: int) -> str:
    """The word that a message quotes."""
    return re.split(rb"[ \t\r\n]", text[start : start + MAX_QUOTED_BYTES])[0].decode(errors="replace")


def shrunk(array: np.ndarray, length: int) -> np.ndarray:
    """Give back the room that a parser did not fill, without a copy."""
    array.resize(length, refcheck=False)
    return array


@formula
def is_blank(c: int) -> bool:
    return (c == SPACE) | (c == TAB)


@formula
def ends_line(c: int) -> bool:
    return (c == LINE_FEED) | (c == RETURN)


@formula
def skip_blanks(chars: Any, p: int) -> int:
    while is_blank(chars[p]):
        p += 1
    return p


@formula
def next_line(chars: Any, p: int) -> int:
    while not ends_line(chars[p]):
        p += 1
    return p + 2 if chars[p] == RETURN and chars[p + 1] == LINE_FEED else p + 1


@formula
def read_digits(chars: Any, p: int, whole: int) -> tuple[int, int]:
    """`whole` with the digits from p appended, and where they end. Past 18 digits it wraps around."""
    while np.uint8(chars[p] - ZERO) < 10:  # bytes below the digits wrap around, so one comparison is enough
        whole = 10 * whole + (np.int64(chars[p]) - ZERO)  # type: ignore[assignment]
        p += 1
    return whole, p


@formula
def read_number(chars: Any, p: int) -> tuple[float, int]:
    """The decimal number at p and where it ends; NaN if there is none, or if it is out of range."""
    negative = chars[p] == MINUS
    start = p + (negative | (chars[p] == PLUS))
    whole, p = read_digits(chars, start, 0)
    digits = p - start
    exponent = 0
    if chars[p] == POINT:
        whole, end = read_digits(chars, p + 1, whole)
        digits = end - start - 1
        exponent = p + 1 - end
        p = end
    if 0 < digits <= MAX_EXACT_DIGITS and chars[p] <= SPACE:  # the usual case, which needs none of the tests below
        value = whole / TENS[np.uint64(-exponent - MIN_POWER)]
        return -value if negative else value, p
    if digits > MAX_DIGITS:
        whole, exponent = _leading_digits(chars, start, p)
    if (chars[p] | LOWER_CASE) == LOWER_E:
        negative_power = chars[p + 1] == MINUS
        start = p + 1 + (negative_power | (chars[p + 1] == PLUS))
        power, p = read_digits(chars, start, 0)
        if not 0 < p - start <= MAX_EXPONENT_DIGITS:
            digits = 0
        exponent += -power if negative_power else power
    if digits == 0:
        return math.nan, p
    # A whole number and a power of ten that are both exact give a correctly rounded quotient.
    exact = whole < MAX_EXACT_INTEGER and -MAX_EXACT_POWER <= exponent <= 0
    value = whole / TENS[-exponent - MIN_POWER] if exact else _scaled(whole, exponent)
    return -value if negative else value, p


@formula
def _leading_digits(chars: Any, start: int, end: int) -> tuple[int, int]:
    """The first 18 significant digits, and the power of ten that they are short of."""
    whole = exponent = 0
    in_fraction = False
    for p in range(start, end):
        if chars[p] == POINT:
            in_fraction = True
        elif whole < MIN_FULL_MANTISSA:
            whole = 10 * whole + (np.int64(chars[p]) - ZERO)  # type: ignore[assignment]
            if in_fraction:
                exponent -= 1
        elif not in_fraction:
            exponent += 1
    return whole, exponent


@formula
def _scaled(whole: int, exponent: int) -> float:
    """whole × 10^exponent, worked in twice the precision and rounded once."""
    if whole == 0 or exponent < MIN_POWER:
        return 0.0
    if exponent > MAX_POWER:
        return math.nan
    high = float(whole)
    ten = TENS[exponent - MIN_POWER]
    product = fused(high, ten, 0.0)
    rest = fused(high, ten, -product) + (high * REMAINDERS[exponent - MIN_POWER] + (whole - int(high)) * ten)
    return product + rest if product <= LARGEST else math.nan


@kernel
def count_separators(text: np.ndarray) -> tuple[int, int, int]:
    """The line feeds and carriage returns, which bound the rows, and the blanks, one of which precedes each entry."""
    chars, whole = pointer(text, 0), len(text) & -LANES
    feeds = returns = blanks = 0
    for p in range(0, whole, LANES):
        feeds += bit_count(bytes_equal(chars, p, LINE_FEED))
        returns += bit_count(bytes_equal(chars, p, RETURN))
        blanks += bit_count(bytes_equal(chars, p, SPACE) | bytes_equal(chars, p, TAB))
    for p in range(whole, len(text)):
        feeds += chars[p] == LINE_FEED
        returns += chars[p] == RETURN
        blanks += is_blank(chars[p])
    return feeds, returns, blanks
