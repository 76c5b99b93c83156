"""A loss as machine code that kernels call by address.

Kernels are then compiled once per layout and losses once each, not once per pair. A user's own loss costs one
small compilation and runs through the very same kernels as the built-in ones.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from talweg.compiler.deferred import types
from talweg.compiler.intrinsics import advanced, twin_reader, use_widest_vectors
from talweg.compiler.jit import callback
from talweg.maths.losses.base import Loss, damped
from talweg.maths.losses.softmax import Softmax, softmax_rows

#: The address of the code, and the settings to pass to it as its first argument.
Callback = tuple[int, np.ndarray]


def derivatives(loss: Loss, damping: float = 0.0) -> Callback:
    """f(settings, count, y, z, value, slope, curvature) fills in the last three for `count` rows.

    With `damping`, the curvature is `damped`.
    """
    return _compiled(_derivatives, loss.Twin), np.array([*loss.twin(), damping])


def slopes(loss: Loss) -> Callback:
    """f(settings, y, z, slope) for one row, all by pointer. `slope` has room for 2 × outputs + 1 numbers."""
    return _compiled(_slopes, loss.Twin), np.array(loss.twin())


def dual_steps(loss: Loss) -> Callback:
    """f(settings, y, z, q, theta) replaces the number behind the pointer `theta` by `Loss.dual_step`."""
    return _compiled(_dual_step, loss.Twin), np.array(loss.twin())


@cache
def _compiled(make: Callable[[Any], tuple[Any, Any]], twin: Any) -> int:
    return callback(make, twin.original)


def _signature(*scalars: Any, pointers: int) -> Any:
    """The settings, then the scalars, then so many pointers to numbers."""
    numbers = types.CPointer(types.float64)
    return types.void(numbers, *scalars, *[numbers] * pointers)


def _derivatives(kind: Any) -> tuple[Any, Any]:
    read, last, floor = twin_reader(kind.Twin), len(kind.Twin._fields), kind.floor

    def scalar(settings: Any, count: int, y: Any, z: Any, value: Any, slope: Any, curvature: Any) -> None:
        use_widest_vectors()
        loss, damping = read(settings), settings[last]
        for i in range(count):
            target, score = y[i], z[i]
            f, g, h = loss.value(target, score), loss.slope(target, score), loss.curvature(target, score)
            value[i], slope[i], curvature[i] = f, g, h
        if damping > 0:
            for i in range(count):
                curvature[i] = damped(value[i] - floor, slope[i], curvature[i], damping)

    def coupled(settings: Any, count: int, y: Any, z: Any, value: Any, slope: Any, curvature: Any) -> None:
        softmax_rows(count, int(settings[0]), y, z, value, slope, curvature)

    return coupled if kind is Softmax else scalar, _signature(types.intp, pointers=5)


def _slopes(kind: Any) -> tuple[Any, Any]:
    read = twin_reader(kind.Twin)

    def scalar(settings: Any, y: Any, z: Any, slope: Any) -> None:
        slope[0] = read(settings).slope(y[0], z[0])

    def coupled(settings: Any, y: Any, z: Any, slope: Any) -> None:
        classes = int(settings[0])
        softmax_rows(1, classes, y, z, advanced(slope, 2 * classes), slope, advanced(slope, classes))

    return coupled if kind is Softmax else scalar, _signature(pointers=3)


def _dual_step(kind: Any) -> tuple[Any, Any]:
    read = twin_reader(kind.Twin)

    def scalar(settings: Any, y: float, z: float, q: float, theta: Any) -> None:
        theta[0] = read(settings).dual_step(y, z, theta[0], q)

    return scalar, _signature(*[types.float64] * 3, pointers=1)
