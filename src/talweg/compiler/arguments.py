"""The types of a kernel's arguments, told without Numba."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def describe(value: Any) -> str:
    """Values with one description run the same machine code."""
    if isinstance(value, np.ndarray):
        layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
        element = value.dtype.descr if value.dtype.names else value.dtype.str
        return f"{element}[{value.ndim}{layout}{'w' * value.flags.writeable}]"
    if isinstance(value, tuple):
        name = f"{type(value).__module__}.{type(value).__qualname__}" if hasattr(value, "_fields") else ""
        return f"{name}({', '.join(map(describe, value))})"
    if type(value) is int:
        return np.dtype(np.int64).str
    if isinstance(value, bool | int | float | np.bool_ | np.integer | np.floating):
        return np.asarray(value).dtype.str
    if value is None:
        return "None"
    raise TypeError(f"a kernel takes arrays, real numbers, None and tuples of them, not {type(value).__name__}")


def guards(value: Any) -> Iterator[Any]:
    """The classes and dtypes that a kernel's entry compares its arguments with, in the order in which it reads them."""
    yield type(value)
    if isinstance(value, np.ndarray):
        yield value.dtype
    elif isinstance(value, tuple):
        for item in value:
            yield from guards(item)


def named_tuples(value: Any) -> list[type]:
    """The classes of the named tuples in a value. Their source shapes the code too."""
    return [each for each in guards(value) if hasattr(each, "_fields")]
