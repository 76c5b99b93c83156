"""From a user's options to a penalty."""

import math
from typing import Any

import numpy as np

from talweg.errors import InputError, Option
from talweg.inputs import LARGEST, numbers
from talweg.maths.constraints import Box
from talweg.maths.penalties.base import Penalty
from talweg.maths.penalties.elastic_net import ElasticNet
from talweg.maths.penalties.group_lasso import GroupLasso


def make_penalty(
    alpha: float,
    l1_ratio: float,
    scale: np.ndarray,
    penalty_factor: Any = None,
    bounds: Any = None,
    groups: Any = None,
) -> Penalty:
    """alpha Σ_g f_g (ρ √|g| ‖u_g‖₂ + (1 − ρ)/2 ‖u_g‖²), where u = scale ∘ w, for low ≤ w ≤ high.

    Parameters
    ----------
    alpha : float
        The strength of the whole penalty.
    l1_ratio : float
        ρ, from 0 to 1.
    scale : ndarray
        A positive number for each column. The penalty is on the coefficients of the columns divided by it.
    penalty_factor : array-like, optional
        f, a number for each group in the order of the sorted labels.
    bounds : tuple, optional
        (low, high), each a number or a number for each column.
    groups : array-like, optional
        A label for each column. By default each column is a group of its own.
    """
    columns = len(scale)
    codes = np.arange(columns) if groups is None else _group_codes(groups, columns)
    count = int(codes.max(initial=-1)) + 1
    strength = alpha if penalty_factor is None else alpha * _factors(penalty_factor, count, groups is not None)[codes]
    l1 = np.append(strength * l1_ratio * scale, 0.0)
    l2 = np.append(strength * (1 - l1_ratio) * scale**2, 0.0)
    box = None if bounds is None else _box(bounds, columns)
    if count < columns and l1.any():
        return GroupLasso(l1, l2, box, groups=np.append(codes, count))
    return ElasticNet(l1, l2, box)


def _group_codes(groups: Any, columns: int) -> np.ndarray:
    """Each column's place among the sorted labels."""
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (columns,) or any(np.ndim(label) for label in labels if not isinstance(label, int | str)):
        found = f"{len(labels)} entries" if labels.ndim else repr(groups)
        raise InputError(
            Option("groups"), f" must have one number or text for each of the {columns} columns, not {found}"
        )
    try:
        if any(label is None or label != label for label in labels):
            raise TypeError("a label is missing")
        places = {label: place for place, label in enumerate(sorted(set(labels)))}
    except TypeError as error:
        raise InputError(Option("groups"), f" must be all numbers or all text, with none missing: {error}") from None
    return np.array([places[label] for label in labels], dtype=np.intp)


def _factors(penalty_factor: Any, count: int, grouped: bool) -> np.ndarray:
    option, unit = Option("penalty_factor"), "group" if grouped else "column"
    factors = numbers("penalty_factor", penalty_factor)
    if factors.shape != (count,):
        found = f"{len(factors)}" if factors.ndim == 1 else f"the shape {factors.shape}"
        raise InputError(option, f" must have one number for each of the {count} {unit}s, and has {found}")
    if (factors < 0).any():
        place = int(np.argmax(factors < 0))
        raise InputError(
            option, f" must be zero or more, and is {factors[place]:g} for {unit} {place} (counting from 0)"
        )
    return factors


def _box(bounds: Any, columns: int) -> Box | None:
    option, form = Option("bounds"), f" must be (low, high), each a number or one for each of the {columns} columns"
    ends = bounds
    if hasattr(bounds, "lb"):  # SciPy's Bounds
        ends = bounds.lb, bounds.ub
    elif isinstance(bounds, Box):
        ends = bounds.low, bounds.high
    elif not (isinstance(bounds, tuple | list | np.ndarray) and np.iterable(bounds) and len(bounds) == 2):
        raise InputError(option, f"{form}. It is not a pair of ends, but this {type(bounds).__name__}")
    elif columns == 2 and _looks_like_pairs(bounds):
        raise InputError(option, f"{form}. These could also be a pair for each column: give two arrays")
    try:
        low, high = ends
        low, high = _end(low, -math.inf, columns, ends is not bounds), _end(high, math.inf, columns, ends is not bounds)
    except (TypeError, ValueError) as error:
        raise InputError(option, f"{form}: {error}") from None
    if (empty := ~((low <= high) & (low < LARGEST) & (high > -LARGEST))).any():
        j = int(np.argmax(empty))
        raise InputError(
            option,
            f" leave no usable value for column {j} (counting from 0): low is {low[j]:g} and high is {high[j]:g}",
        )
    # No coefficient is so large, so such an end is as good as infinite.
    low, high = np.where(low > -LARGEST, low, -math.inf), np.where(high < LARGEST, high, math.inf)
    if np.isinf(low).all() and np.isinf(high).all():
        return None
    return Box(np.append(low, -math.inf), np.append(high, math.inf))


def _looks_like_pairs(bounds: Any) -> bool:
    """Whether two sequences of two are more likely SciPy's (low, high) for each of two columns."""
    if not all(isinstance(end, tuple | list) and len(end) == 2 for end in bounds):
        return False
    first, second = bounds
    is_list_of_tuples = isinstance(bounds, list) and isinstance(first, tuple)
    return is_list_of_tuples or None in (*first, *second) or list(first) == list(second)


def _end(values: Any, infinite: float, columns: int, broadcasts: bool) -> np.ndarray:
    """None is an infinite end, as in SciPy."""
    end = np.asarray(values)
    if end.dtype == object:
        end = np.array([infinite if each is None else each for each in end.ravel()]).reshape(end.shape)
    if end.dtype.kind not in "biuf":
        raise TypeError(f"it holds {values!r}")
    if end.shape not in ((), (columns,)) and not (broadcasts and end.size == 1):
        raise ValueError(f"one end has the shape {end.shape}")
    return np.broadcast_to(end.astype(np.float64), columns)
