"""Checks of the numbers that come with each row. The features are checked by the first pass that reads them."""

from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.maths.loss import Loss

LARGEST = 1e100


def check_weight(weight: Any, count: int, name: str = "sample_weight") -> np.ndarray | None:
    if weight is None:
        return None
    weight = _numbers(weight, name, (count,))
    _refuse(name, weight, weight < 0, "zero or more")
    if not weight.any():
        raise InputError(f"every {name} is zero, so there is nothing to fit: one weight must be above zero")
    return weight


def check_offset(offset: Any, count: int, scores: int) -> np.ndarray | None:
    """A row of offsets per row. With more than two classes there is one for each class."""
    if offset is None:
        return None
    return _numbers(offset, "offset", (count,) if scores == 1 else (count, scores)).reshape(count, scores)


def check_targets(y: np.ndarray, weight: np.ndarray | None, loss: Loss, intercept: bool) -> None:
    y = _numbers(y, "y", (len(y),))
    if refusal := loss.refuses(y):
        _refuse("y", y, refusal[0], f"{refusal[1]} under the {loss.name} loss")
    if loss.link == "log" and intercept and not (y if weight is None else y * weight).any():
        raise InputError(f"every target is zero, so the {loss.name} loss has no finite intercept")


def _numbers(values: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if array.ndim == 0:
        array = np.full(shape, array)
    if array.shape != shape:
        raise InputError(f"{name} has the shape {array.shape}, and must have the shape {shape}")
    if array.size and not max(-array.min(), array.max()) < LARGEST:
        _refuse(name, array, ~(np.abs(array) < LARGEST), f"a number smaller in size than {LARGEST:g}")
    return array


def _refuse(name: str, values: np.ndarray, bad: np.ndarray, need: str) -> None:
    if bad.any():
        place = np.unravel_index(bad.argmax(), bad.shape)
        shown = f"{values[place]:g}".replace("nan", "NaN").replace("inf", "infinity")
        raise InputError(f"{name} holds {shown} in row {place[0]} (counting from 0); each must be {need}")
