"""A learner as JSON and arrays. Loading checks all that the kernel would otherwise take on trust."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.incremental.labels import MAX_CLASSES, plain
from talweg.incremental.learner import Learner
from talweg.incremental.recipe import Recipe
from talweg.incremental.state import PROGRESS, Rows
from talweg.maths import schedules
from talweg.maths.averaging import Average
from talweg.maths.losses.registry import LOSSES, loss_class
from talweg.maths.methods.named import METHODS

#: The settings that a file may name. Nothing else is ever built from one.
_SCHEDULES = "Constant Power Inverse Step Exponential Cosine Warmup"
KNOWN: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Recipe, Average, *METHODS.values()),
        *map(loss_class, LOSSES),
        *(getattr(schedules, name) for name in _SCHEDULES.split()),
    )
}


def described(value: Any) -> Any:
    """Settings, names or labels as JSON."""
    value = plain(value)
    if isinstance(value, tuple | list):
        return list(map(described, value))
    if is_dataclass(value) and KNOWN.get(name := type(value).__name__) is type(value):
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


def learner_arrays(learner: Learner) -> dict[str, np.ndarray]:
    s, slots, awaited = learner.state, learner.slots, learner.awaited()
    progress = s.header.copy()
    progress["head"], progress["tail"] = 0, len(awaited)
    arrays = {
        "progress": np.array([progress[name][0] for name in PROGRESS]),
        "columns": s.columns[:slots].view(np.float64).reshape(slots, -1),
        "commons": s.commons[: int(learner["commons"])],
        "lanes": s.lanes,
        "counts": s.counts,
        "weights": s.W[: 2 * slots],
        **{f"memory{k}": each[: 2 * slots] for k, each in enumerate(s.memory)},
        "issued": s.issued[awaited],
        "tickets": s.tickets[awaited],
    }
    return arrays | {f"backlog_{name}": each for name, each in zip(Rows._fields, learner.backlog or (), strict=False)}


def learner_from(recipe: Recipe, arrays: dict[str, np.ndarray], labels: int) -> Learner:
    """`labels` is how many classes have codes."""
    learner, progress = Learner(recipe), dict(zip(PROGRESS, arrays["progress"].tolist(), strict=True))
    slots, commons, awaited = len(arrays["columns"]), arrays["commons"], len(arrays["tickets"])
    counted = progress["commons"], progress["head"], progress["tail"]
    _require(counted == (len(commons), 0, awaited) and 0 <= progress["steps"] < 2**53, "counts of rows")
    _require(0 <= progress["classes"] <= labels <= MAX_CLASSES, "classes")
    for _ in range(int(progress["classes"])):
        learner.add_class()
    _require(arrays["weights"].shape == (2 * slots, *learner.state.W.shape[1:]), "coefficients")
    common = arrays["columns"][:, -1]
    _require(np.array_equal(np.flatnonzero(common), np.sort(commons)), "common columns")
    learner.reserve(slots)
    learner.await_up_to(awaited)
    s = learner.state
    for name, value in progress.items():
        s.header[name] = value
    places = learner_arrays(learner) | {"issued": s.issued[:awaited], "tickets": s.tickets[:awaited]}
    for name, place in places.items():
        _require((arrays[name].shape, arrays[name].dtype) == (place.shape, place.dtype), name)
        place[...] = arrays[name]
    if "backlog_ends" in arrays:
        learner.backlog = ends, used, values, facts = Rows(*(arrays[f"backlog_{name}"].copy() for name in Rows._fields))
        kinds = [(each.dtype, each.ndim) for each in learner.backlog]
        _require(kinds == [(np.int64, 1), (np.uint32, 1), (np.float64, 1), (np.float64, 2)], "waiting rows")
        rising = len(ends) == len(facts) + 1 and ends[0] == 0 and (np.diff(ends) >= 0).all()
        coded = not recipe.classify or np.isin(facts[facts[:, 1] != 0, 0], np.arange(labels)).all()
        inside = ends[-1] == len(used) == len(values) and (used < slots).all() and facts.shape[1] >= 2
        _require(bool(rising and coded and inside and np.isfinite(facts).all()), "waiting rows")
    return learner


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} do not fit the rest")
