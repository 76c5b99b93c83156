"""Options with an entry for each column or group, given as a dict or a pandas Series, are matched by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from talweg.errors import InputError, Option


def in_column_order(penalty_factor: Any, bounds: Any, groups: Any, names: np.ndarray | None) -> dict[str, Any]:
    """The three options as `Settings` takes them. `names` are the columns', if X has any."""
    columns = None if names is None else names.tolist()
    groups = _ordered("groups", groups, columns)
    if isinstance(bounds, tuple | list):
        kind = tuple if isinstance(bounds, tuple) else list
        bounds = kind(_ordered("bounds", end, columns) for end in bounds) if len(bounds) == 2 else bounds
    labels: list[Any] | None = columns
    if groups is not None and hasattr(penalty_factor, "keys"):
        try:
            labels = sorted(set(groups))
        except TypeError:  # the groups are refused later, with the reason
            labels = None
    return {"penalty_factor": _ordered("penalty_factor", penalty_factor, labels), "bounds": bounds, "groups": groups}


def _ordered(option: str, values: Any, labels: list[Any] | None) -> Any:
    if not hasattr(values, "keys"):
        return values
    keys = list(values.keys())
    places = list(range(len(keys)))
    for order in labels, places:
        if order is not None and len(keys) == len(order) and set(keys) == set(order):
            return [values[key] for key in order]
    if labels is None and not isinstance(values, Mapping):  # X has no names that could be in another order
        return values
    expected = "the columns of X have no names" if labels is None else f"they must be {_few(labels)}"
    raise InputError(Option(option), f" has the labels {_few(keys)}, but {expected}")


def _few(labels: list[Any]) -> str:
    return ", ".join(map(repr, labels[:8])) + (", ..." if len(labels) > 8 else "")
