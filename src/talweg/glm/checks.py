"""Checks of the numbers that come with each row. The features are checked by the first pass that reads them."""

from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.inputs import check_entries, numbers
from talweg.maths.losses.base import Loss


def check_weight(weight: Any, count: int, name: str = "sample_weight") -> np.ndarray | None:
    if weight is None:
        return None
    weight = _numbers(weight, name, (count,))
    check_entries(name, weight, weight < 0, "zero or more")
    if not weight.any():
        raise InputError(f"every {name} is zero, so there is nothing to fit: one weight must be above zero")
    return weight


def check_offset(offset: Any, count: int, scores: int) -> np.ndarray | None:
    """A row of offsets per row. With more than two classes there is one for each class."""
    if offset is None:
        return None
    return _numbers(offset, "offset", (count,) if scores == 1 else (count, scores)).reshape(count, scores)


def check_targets(y: np.ndarray, weight: np.ndarray | None, loss: Loss, intercept: bool) -> np.ndarray:
    """The targets as floats."""
    y = _numbers(y, "y", (len(y),))
    if invalid := loss.invalid_targets(y):
        wrong, need = invalid
        check_entries("y", y, wrong, f"{need} under the {loss.name} loss")
    if intercept and loss.link != "identity" and not loss.classifies:
        live = y if weight is None or weight.min() > 0 else y[weight > 0]
        check_finite_intercept(loss, live.min(), live.max())
    return y


def check_finite_intercept(loss: Loss, low: float, high: float) -> None:
    """Raise `InputError` if targets from `low` to `high` are all at an end that the loss's link never reaches."""
    if loss.link != "identity" and low == high == 0:
        raise InputError(f"every target is zero, so the {loss.name} loss has no finite intercept")
    if loss.link == "logit" and low == high == 1:
        raise InputError(f"every target is one, so the {loss.name} loss has no finite intercept")


def _numbers(values: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    array = numbers(name, values)
    if array.ndim == 0:
        array = np.full(shape, array)
    if array.shape != shape:
        raise InputError(f"{name} has the shape {array.shape}, and must have the shape {shape}")
    return array
