"""Checks of plain arrays, counts and settings, which name the entry at fault."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from talweg.errors import InputError, Option

#: Squares of numbers below this, and sums of them, still fit a float.
LARGEST = 1e100


def numbers(name: str, values: Any, allow_complex: bool = False) -> np.ndarray:
    """Check an array of data, whose entries must be smaller in size than `LARGEST`.

    Parameters
    ----------
    name : str
        What an error calls it.
    values : array_like
        Dense, with nothing masked.
    allow_complex : bool, optional
        Whether complex numbers are accepted.

    Returns
    -------
    ndarray
        C-ordered float64 or complex128, which may be the caller's own array.
    """
    need = f"{name} must be a dense array of {'real or complex' if allow_complex else 'real'} numbers"
    if hasattr(values, "mask") and np.ma.is_masked(values):  # np.ma is slow to load
        raise InputError(f"{need}, with none masked")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in ("biufOc" if allow_complex else "biufO"):
            raise TypeError(f"it holds {array.dtype}")
        array = np.asarray(array, complex if array.dtype.kind == "c" else float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{need}: {error}") from None
    parts = array.reshape(-1).view(float)  # the extremes need no temporary array, and NaN fails both comparisons
    if parts.size and not (parts.min() > -LARGEST and parts.max() < LARGEST):
        check_entries(name, array, ~(np.abs(array) < LARGEST), f"finite, and smaller in size than {LARGEST:g}")
    return array


def check_entries(name: str, array: np.ndarray, bad: np.ndarray, need: str) -> None:
    """Raise an error that names the first bad entry of an array, if it has one.

    Parameters
    ----------
    name : str
        What the error calls the array.
    array : ndarray
        A number, a vector or a matrix.
    bad : ndarray of bool
        Which entries are bad.
    need : str
        What follows "must be" in the error.
    """
    if not bad.any():
        return
    place = np.unravel_index(bad.argmax(), bad.shape)
    shown = f"{array[place]:g}".replace("nan", "NaN").replace("inf", "infinity")
    if not place:
        raise InputError(f"{name} is {shown}; it must be {need}")
    where = ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), place, strict=False))
    raise InputError(f"{name} holds {shown} in {where} (counting from 0); each must be {need}")


def check_count(name: str | Option, value: Any, least: int, most: int) -> int:
    """Check a setting that is a whole number.

    Parameters
    ----------
    name : str or Option
        What an error calls it.
    value : object
        What the user gave.
    least, most : int
        The smallest and the largest that are allowed.

    Returns
    -------
    int
    """
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(name, f" must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def check_range(owner: Any, name: str, low: float, high: float = math.inf, ends: str = "()") -> None:
    """Check that a setting is a number in an interval.

    Parameters
    ----------
    owner : object
        What has the setting as an attribute.
    name : str
        The attribute.
    low, high : float
        The ends of the interval.
    ends : {"()", "[)", "(]", "[]"}, optional
        Whether each end is allowed, written as in mathematics.
    """
    value = getattr(owner, name)
    number = float(value) if isinstance(value, Real) else math.nan
    if not (low < number < high or (number == low and "[" in ends) or (number == high and "]" in ends)):
        raise InputError(
            f"{name} of {type(owner).__name__} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}"
        )


def finite_array(name: str, values: Any, allow_complex: bool = False) -> np.ndarray:
    """Check an array whose entries may have any finite size.

    Parameters
    ----------
    name, values, allow_complex
        As for `numbers`.

    Returns
    -------
    ndarray
    """
    try:
        return np.asarray_chkfinite(values, dtype=complex if allow_complex and np.iscomplexobj(values) else float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a finite number or a dense array of them") from None


def generator(random_state: Any) -> "np.random.Generator":  # quoted, as np.random is slow to load
    """Make the random generator for a `random_state` setting.

    Parameters
    ----------
    random_state : int, Generator or None
        Whatever `numpy.random.default_rng` takes.

    Returns
    -------
    numpy.random.Generator
    """
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"random_state must be a whole number, zero or more, not {random_state!r}") from None
