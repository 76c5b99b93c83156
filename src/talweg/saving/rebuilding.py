"""Typed values from a model file's JSON."""

from dataclasses import is_dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np


def rebuild(kind: Any, value: Any, place: str, arrays: dict[str, np.ndarray]) -> Any:
    """A value of the annotated type from its JSON. The types come from this package, never from the file."""
    origin, parts = get_origin(kind), get_args(kind)
    if is_dataclass(value):
        return value
    if origin in (Union, UnionType):
        if type(value) in parts:
            return value
        for part in filter(is_dataclass, parts):
            if isinstance(value, dict) and value.get("kind") == getattr(part, "kind", None):
                return rebuild(part, value, place, arrays)
    elif origin is tuple and isinstance(value, list):
        if parts[0] is str and set(map(type, value)) <= {str}:
            return tuple(value)
        return tuple(rebuild(parts[0], each, f"{place}[{i}]", arrays) for i, each in enumerate(value))
    elif isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        if absent := hints.keys() - value.keys():
            raise ValueError(f"{place} has no {min(absent)}")
        return kind(**{key: rebuild(hint, value[key], f"{place}.{key}", arrays) for key, hint in hints.items()})
    elif kind is np.ndarray and isinstance(value, str) and value in arrays:
        return arrays[value]
    elif kind is float and (type(value) in (int, float) or value == "inf"):
        return float(value)
    elif type(value) is kind or (origin is Literal and value in parts):
        return value
    raise ValueError(f"{place} is not of the right kind")
