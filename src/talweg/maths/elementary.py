"""Elementary functions that take a scalar inside a kernel, and an array outside.

Losses and rules are written with these and with operators, never with `if` on a value. The same lines then
serve NumPy and compile to vector instructions, which calls into the C library's exp and log would prevent.
"""

import math
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import bits_to_float, float_to_bits, select, truncate
from talweg.compiler.jit import compiled_as, formula

#: A float inside a kernel, an array of floats outside.
Value = Any

#: The relative spacing of floats.
EPSILON = float(np.finfo(np.float64).eps)

# ln 2 in two parts. The first has 32 significant bits, so its product with any exponent is exact.
LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
LN2_LOW = 1.9082149292705877e-10


def where(condition: Value, yes: Value, no: Value) -> Value:
    """Choose between two values without a branch. Both are evaluated.

    Parameters
    ----------
    condition : bool or ndarray
        Which to choose.
    yes, no : float or ndarray
        The values for a true and for a false condition.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return np.where(condition, yes, no)


def sqrt(x: Value) -> Value:
    """√x

    Parameters
    ----------
    x : float or ndarray
        The argument.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return np.sqrt(x)


def exp(x: Value) -> Value:
    """eˣ

    Parameters
    ----------
    x : float or ndarray
        The argument.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return np.exp(x)


def log(x: Value) -> Value:
    """ln x

    Parameters
    ----------
    x : float or ndarray
        The argument.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return np.log(x)


def log1p(x: Value) -> Value:
    """ln(1 + x), which stays accurate for small x.

    Parameters
    ----------
    x : float or ndarray
        The argument.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return np.log1p(x)


@formula
def maximum(a: Value, b: Value) -> Value:
    """The larger of the two; NaN if `a` is.

    Parameters
    ----------
    a, b : float or ndarray
        The values to compare.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return where(a < b, b, a)


@formula
def minimum(a: Value, b: Value) -> Value:
    """The smaller of the two; NaN if `a` is.

    Parameters
    ----------
    a, b : float or ndarray
        The values to compare.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return where(a > b, b, a)


@formula
def clip(x: Value, low: Value, high: Value) -> Value:
    """The number nearest to x in [low, high].

    Parameters
    ----------
    x : float or ndarray
        The argument.
    low, high : float or ndarray
        The ends of the interval.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return minimum(maximum(x, low), high)


@formula
def sign(x: Value) -> Value:
    """−1, 0 or 1, as x is negative, zero or positive. NaN stays NaN.

    Parameters
    ----------
    x : float or ndarray
        The argument.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return where(x > 0, 1.0, where(x < 0, -1.0, x))


@formula
def soft_threshold(x: Value, threshold: Value) -> Value:
    return x - clip(x, -threshold, threshold)


@formula
def xlogx(x: Value) -> Value:
    """x ln x, with its limit of 0 at x = 0.

    Parameters
    ----------
    x : float or ndarray
        The argument.

    Returns
    -------
    float or ndarray
        The result, elementwise.
    """
    return x * log(where(x == 0, 1.0, x))


@compiled_as(where)
def _where(condition: Any, yes: Any, no: Any) -> Any:
    return lambda condition, yes, no: select(condition, yes, no)


@compiled_as(sqrt)
def _sqrt(x: Any) -> Any:
    return lambda x: math.sqrt(x)


@compiled_as(exp)
def _exp(x: Any) -> Any:
    def body(x: float) -> float:
        # eˣ = 2ᵏeʳ with |r| ≤ ln(2)/2, where Taylor's series to r¹³ is exact to rounding.
        x = select(x < -746.0, -746.0, select(x > 710.0, 710.0, x))  # beyond these, eˣ is 0 or infinity
        k = np.floor(x * (1 / math.log(2)) + 0.5)
        r = (x - k * LN2_HIGH) - k * LN2_LOW
        r2 = r * r
        r4 = r2 * r2
        low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
        middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
        high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
        series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
        # Two factors, so that overflow and underflow happen in the multiplication.
        whole = truncate(k)
        half = whole >> 1
        return series * bits_to_float((half + 1023) << 52) * bits_to_float((whole - half + 1023) << 52)

    return body


@compiled_as(log)
def _log(x: Any) -> Any:
    def body(x: float) -> float:
        # x = 2ᵏm with m in [√½, √2), and ln m = 2 artanh((m − 1)/(m + 1)), summed to the 21st power.
        # 0x3FF0... is the bits of 1, 0x3FE6... of √½, and 0x4330... of 2⁵², whose low bits can hold an integer.
        tiny = x < 2.0**-1000  # a subnormal number has no exponent to read, so it is scaled up first
        bits = float_to_bits(select(tiny, x * 2.0**100, x))
        shifted = bits + (0x3FF0000000000000 - 0x3FE6A09E667F3BCD)
        m = bits_to_float((shifted & 0x000FFFFFFFFFFFFF) + 0x3FE6A09E667F3BCD)
        k = bits_to_float((shifted >> 52) | 0x4330000000000000) - (2.0**52 + select(tiny, 1123.0, 1023.0))
        s = (m - 1.0) / (m + 1.0)
        t = s * s
        t2 = t * t
        t4 = t2 * t2
        low = (2 / 3 + t * (2 / 5)) + t2 * (2 / 7 + t * (2 / 9))
        middle = (2 / 11 + t * (2 / 13)) + t2 * (2 / 15 + t * (2 / 17))
        tail = low + t4 * (middle + t4 * (2 / 19 + t * (2 / 21)))
        result = k * LN2_HIGH + (2.0 * s + (s * t * tail + k * LN2_LOW))
        return select(x > 0, select(x < math.inf, result, x), select(x == 0, -math.inf, math.nan))

    return body


@compiled_as(log1p)
def _log1p(x: Any) -> Any:
    def body(x: float) -> float:
        rounded = 1.0 + x
        lost = x - (rounded - 1.0)  # matters only while x is small, and there d ln(1 + x) ≈ dx (1 − x)
        return log(rounded) + select(abs(x) < 0.5, lost * (1.0 - x), 0.0)

    return body
