"""From each older format of the model file to the next.

A migration edits parsed JSON and arrays in place. It uses nothing else of Talweg, and spells out every name that it
needs, so that it goes on meaning the same however the classes change.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Json = dict[str, Any]
Migration = Callable[[str, Json, dict[str, np.ndarray]], None]

#: Format 1 named components by their Python classes. These are their kinds and names in format 2.
FORMAT_1_CLASSES = {
    "Logistic": ("loss", "logistic"),
    "Hinge": ("loss", "hinge"),
    "SquaredHinge": ("loss", "squared_hinge"),
    "Squared": ("loss", "squared"),
    "Poisson": ("loss", "poisson"),
    "Gamma": ("loss", "gamma"),
    "Tweedie": ("loss", "tweedie"),
    "Huber": ("loss", "huber"),
    "Quantile": ("loss", "quantile"),
    # Only a method that learns row by row could be in a file.
    "SGD": ("method", "sgd"),
    "AveragedSGD": ("method", "averaged-sgd"),
    "AdaGrad": ("method", "adagrad"),
    "Adam": ("method", "adam"),
    "Constant": ("schedule", "constant"),
    "Power": ("schedule", "power"),
    "Inverse": ("schedule", "inverse"),
    "Step": ("schedule", "step"),
    "Exponential": ("schedule", "exponential"),
    "Cosine": ("schedule", "cosine"),
    "Warmup": ("schedule", "warmup"),
    "Average": ("averaging", "iterates"),
}
#: A table's target held the parameters of all these losses, whichever it had.
FORMAT_1_LOSS_PARAMETERS = {"tweedie": "power", "quantile": "quantile", "huber": "delta"}


def from_format_1(kind: str, model: Json, arrays: dict[str, np.ndarray]) -> None:
    """Name components by kind and name, tag infinite numbers, and rename a few members."""
    if kind == "table":
        _gather_loss(model["target"])
        _tag_infinities(model["result"], "objective", "gap")
        for measure in model["training"]["test"]:
            measure["baseline"] = measure.pop("guessing")
            _tag_infinities(measure, "value", "baseline")
    elif kind in ("online", "stream"):
        model["learner"] = _members(model.pop("recipe"))
        if kind == "stream":
            model["position"] = model.pop("bookmark")


def _gather_loss(target: Json) -> None:
    name, parameters = target["loss"], {}
    for owner, parameter in FORMAT_1_LOSS_PARAMETERS.items():
        value = target.pop(parameter)
        if owner == name:
            parameters[parameter] = value
    target["loss"] = {"kind": "loss", "name": name, "parameters": parameters}


def _tag_infinities(parent: Json, *members: str) -> None:
    for member in members:
        if parent[member] == "inf":
            parent[member] = {"float": "inf"}


def _members(value: Json) -> Json:
    """The fields of an object that named its class as `type`, with any components among them renamed."""
    return {key: _component(each) if isinstance(each, dict) else each for key, each in value.items() if key != "type"}


def _component(value: Json) -> Json:
    kind, name = FORMAT_1_CLASSES[value["type"]]
    parameters = _members(value)
    if parameters.get("smoothing") == 0:  # a batch solver's own setting, which is no parameter of the loss
        del parameters["smoothing"]
    return {"kind": kind, "name": name, "parameters": parameters}


#: The migration from format 1 to format 2, then from 2 to 3, and so on.
MIGRATIONS: tuple[Migration, ...] = (from_format_1,)
#: The format that is written.
FORMAT_VERSION = len(MIGRATIONS) + 1


def migrate(version: int, kind: str, model: Json, arrays: dict[str, np.ndarray]) -> None:
    """Bring the contents of a file of this format version up to the present one, in place."""
    for migration in MIGRATIONS[version - 1 :]:
        migration(kind, model, arrays)
