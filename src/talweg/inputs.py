"""Checks of plain arrays, counts and settings, which name the entry at fault."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from talweg.errors import InputError

#: Squares of numbers below this, and sums of them, still fit a float.
LARGEST = 1e100


def numbers(name: str, values: Any, allow_complex: bool = False) -> np.ndarray:
    """The values as a C-ordered float64 or complex128 array, which may be the caller's own."""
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
    parts = array.reshape(-1).view(float)
    if parts.size and not (parts.min() > -LARGEST and parts.max() < LARGEST):
        refuse(name, array, ~(np.abs(array) < LARGEST), f"finite, and smaller in size than {LARGEST:g}")
    return array


def refuse(name: str, array: np.ndarray, bad: np.ndarray, need: str) -> None:
    """Name the first entry that is bad, if any is."""
    if bad.any():
        place = np.unravel_index(bad.argmax(), bad.shape)
        shown = f"{array[place]:g}".replace("nan", "NaN").replace("inf", "infinity")
        where = ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), place, strict=False))
        found = f"holds {shown} in {where} (counting from 0); each" if place else f"is {shown}; it"
        raise InputError(f"{name} {found} must be {need}")


def check_count(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def check_range(owner: Any, name: str, low: float, high: float = math.inf, ends: str = "()") -> None:
    """Refuse a setting outside an interval, whose `ends` are written as in mathematics."""
    value = getattr(owner, name)
    number = float(value) if isinstance(value, Real) else math.nan
    if not (low < number < high or (number == low and "[" in ends) or (number == high and "]" in ends)):
        raise InputError(
            f"{name} of {type(owner).__name__} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}"
        )


def finite_array(name: str, values: Any, allow_complex: bool = False) -> np.ndarray:
    """As `numbers`, for mathematics that takes any finite size."""
    try:
        return np.asarray_chkfinite(values, dtype=complex if allow_complex and np.iscomplexobj(values) else float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a finite number or a dense array of them") from None


def generator(random_state: Any) -> "np.random.Generator":  # quoted, as np.random is slow to load
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"random_state must be a whole number, zero or more, not {random_state!r}") from None
