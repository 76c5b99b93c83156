"""A learner's settings as JSON."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

from talweg.errors import InputError
from talweg.incremental.config import LearnerConfig
from talweg.incremental.labels import plain
from talweg.legacy import moved_names
from talweg.maths import schedules
from talweg.maths.averaging import Average
from talweg.maths.losses.registry import LOSSES, loss_class
from talweg.maths.methods.named import METHODS

#: The settings that a file may name. Nothing else is ever built from one.
_SCHEDULES = "Constant Power Inverse Step Exponential Cosine Warmup"
KNOWN: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Average, *METHODS.values()),
        *map(loss_class, LOSSES),
        *(getattr(schedules, name) for name in _SCHEDULES.split()),
    )
}
KNOWN["Recipe"] = LearnerConfig
_STORED_NAMES = {kind: name for name, kind in KNOWN.items()}
__getattr__ = moved_names(__name__)


def described(value: Any) -> Any:
    """Settings, names or labels as JSON."""
    value = plain(value)
    if isinstance(value, tuple | list):
        return list(map(described, value))
    if is_dataclass(value) and (name := _STORED_NAMES.get(type(value))):
        return {"type": name, **{field.name: described(getattr(value, field.name)) for field in fields(value)}}
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise InputError(
        f"a model file holds only finite numbers, text and Talweg's own settings, not {value!r}: use pickle"
    )


def rebuilt(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(rebuilt, value))
    if isinstance(value, dict):
        return KNOWN[value["type"]](**{name: rebuilt(each) for name, each in value.items() if name != "type"})
    return value
