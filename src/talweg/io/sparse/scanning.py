"""What both parsers share: reading a number, passing over blanks, and reporting a fault.

The text is behind a pointer and ends in a line feed, so no loop needs to check for its end.
"""

import math
import re
from fractions import Fraction
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import fused, pointer
from talweg.compiler.jit import formula, kernel
from talweg.inputs import LARGEST

TAB, LINE_FEED, RETURN, SPACE, HASH, QUOTE, PLUS, MINUS, POINT, ZERO, COLON, BAR = b"\t\n\r #'+-.0:|"
LOWER_E, LOWER_CASE = ord("e"), 32

LOWEST, HIGHEST = -323, 120
_POWERS = [Fraction(10) ** k for k in range(LOWEST, HIGHEST + 1)]
#: Each power of ten as the nearest float, and what that leaves out.
TENS = np.array([float(power) for power in _POWERS])
REMAINDERS = np.array([float(power - Fraction(float(power))) for power in _POWERS])


class Malformed(Exception):
    """A line that cannot be read. Lines count from 0 at the start of the text that was parsed."""

    def __init__(self, line: int, complaint: str) -> None:
        self.line, self.complaint = line, complaint


def word_at(text: bytes, start: int) -> str:
    """The word that a complaint quotes."""
    return re.split(rb"[ \t\r\n]", text[start : start + 60])[0].decode(errors="replace")


def trimmed(array: np.ndarray, length: int) -> np.ndarray:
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
def past_blanks(t: Any, p: int) -> int:
    while is_blank(t[p]):
        p += 1
    return p


@formula
def next_line(t: Any, p: int) -> int:
    while not ends_line(t[p]):
        p += 1
    return p + 2 if t[p] == RETURN and t[p + 1] == LINE_FEED else p + 1


@formula
def read_digits(t: Any, p: int, whole: int) -> tuple[int, int]:
    """`whole` with the digits from p appended, and where they end. Past 18 digits it wraps around."""
    while np.uint8(t[p] - ZERO) < 10:
        whole = 10 * whole + (np.int64(t[p]) - ZERO)  # type: ignore[assignment]
        p += 1
    return whole, p


@formula
def read_number(t: Any, p: int) -> tuple[float, int]:
    """The decimal number at p and where it ends; NaN if there is none, or if it is out of range."""
    negative = t[p] == MINUS
    start = p + (negative | (t[p] == PLUS))
    whole, p = read_digits(t, start, 0)
    digits, exponent = p - start, 0
    if t[p] == POINT:
        whole, end = read_digits(t, p + 1, whole)
        digits, exponent, p = end - start - 1, p + 1 - end, end
    if digits > 18:
        whole, exponent = _leading_digits(t, start, p)
    if (t[p] | LOWER_CASE) == LOWER_E:
        falling = t[p + 1] == MINUS
        start = p + 1 + (falling | (t[p + 1] == PLUS))
        power, p = read_digits(t, start, 0)
        if not 0 < p - start < 10:
            digits = 0
        exponent += -power if falling else power
    if digits == 0:
        return math.nan, p
    # A whole number and a power of ten that are both exact give a correctly rounded quotient.
    exact = whole < 2**53 and -22 <= exponent <= 0
    value = whole / TENS[-exponent - LOWEST] if exact else _scaled(whole, exponent)
    return -value if negative else value, p


@formula
def _leading_digits(t: Any, start: int, end: int) -> tuple[int, int]:
    """The first 18 significant digits, and the power of ten that they are short of."""
    whole, exponent, fraction = 0, 0, 0
    for p in range(start, end):
        if t[p] == POINT:
            fraction = 1
        elif whole < 10**17:
            whole, exponent = 10 * whole + (np.int64(t[p]) - ZERO), exponent - fraction  # type: ignore[assignment]
        else:
            exponent += 1 - fraction
    return whole, exponent


@formula
def _scaled(whole: int, exponent: int) -> float:
    """whole × 10^exponent, worked in twice the precision and rounded once."""
    if whole == 0 or exponent < LOWEST:
        return 0.0
    if exponent > HIGHEST:
        return math.nan
    high, ten = float(whole), TENS[exponent - LOWEST]
    product = fused(high, ten, 0.0)
    rest = fused(high, ten, -product) + (high * REMAINDERS[exponent - LOWEST] + (whole - int(high)) * ten)
    return product + rest if product <= LARGEST else math.nan


@kernel
def line_ends(text: np.ndarray) -> tuple[int, int]:
    """How many line feeds and how many carriage returns there are. Together they bound the rows."""
    t, feeds, returns = pointer(text, 0), np.uint32(0), np.uint32(0)
    for p in range(len(text)):
        feeds, returns = np.uint32(feeds + (t[p] == LINE_FEED)), np.uint32(returns + (t[p] == RETURN))
    return feeds, returns  # type: ignore[return-value]
