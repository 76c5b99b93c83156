"""A user's formula on arrays, with the meaning that it has on numbers inside a kernel.

There `w -= step` only rebinds a name. On a plain array it would change every other name for w, and the caller's own.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np


class Rebinding:
    """Mixed into an array, it lets `x += 1` make a new one."""

    def _declined(self, other: Any) -> Any:
        return NotImplemented  # Python then falls back on x = x + other

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _declined
    __iand__ = __ior__ = __ixor__ = _declined


class RebindingArray(Rebinding, np.ndarray):
    """The view of an array that a user's formula is given."""

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _viewed(super().__array_function__(function, types, arguments, options), True)


def rebinding(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a formula so that its augmented assignments leave the caller's arrays alone."""

    @wraps(formula)
    def on_arrays(*arguments: Any, **named: Any) -> Any:
        if any(isinstance(each, Rebinding) for each in arguments):  # one formula is calling another
            return formula(*arguments, **named)
        return _viewed(formula(*_viewed(arguments, True), **named), False)

    on_arrays.as_written = formula  # type: ignore[attr-defined]
    return on_arrays


def as_written(formula: Any) -> Any:
    """What kernels compile."""
    return getattr(formula, "as_written", formula)


def _viewed(value: Any, rebinds: bool) -> Any:
    """Another kind of array takes part by having a method `viewed`."""
    if type(value) is tuple:
        return tuple(_viewed(each, rebinds) for each in value)
    if type(value) in (np.ndarray, RebindingArray):
        return value.view(RebindingArray if rebinds else np.ndarray)
    return value.viewed(rebinds) if hasattr(type(value), "viewed") else value
