"""The names by which a file refers to a loss, a method or a schedule. Nothing else is ever built from a file.

These names are part of the format. A class may be renamed or moved, and its name here stays.
"""

from dataclasses import fields
from typing import Any

from talweg.maths import schedules
from talweg.maths.averaging import Average
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import LOSSES, loss_class
from talweg.maths.methods.named import METHODS
from talweg.maths.methods.rule import Method
from talweg.saving.container import UnknownNameError

ComponentValue = Loss | Method | schedules.Schedule | Average
#: What a file calls the components of each base class.
KINDS: dict[type, str] = {Loss: "loss", Method: "method", schedules.Schedule: "schedule", Average: "averaging"}
#: The classes by kind and name. Losses are in their own registry, which imports each when it is asked for.
CLASSES: dict[str, dict[str, Any]] = {
    "method": METHODS,
    "schedule": {
        "constant": schedules.Constant,
        "power": schedules.Power,
        "inverse": schedules.Inverse,
        "step": schedules.Step,
        "exponential": schedules.Exponential,
        "cosine": schedules.Cosine,
        "warmup": schedules.Warmup,
        "plateau": schedules.Plateau,
    },
    "averaging": {"iterates": Average},
}


def identify(component: ComponentValue) -> tuple[str, str, dict[str, Any]]:
    """The kind, name and parameters from which `construct` makes this component again.

    Raises `ValueError` for a component of the user's own, even if it inherits a built-in one's name.
    """
    kind = next(kind for base, kind in KINDS.items() if isinstance(component, base))
    if isinstance(component, Loss):
        if component.name in LOSSES and _is_remade(component):
            return kind, component.name, component.parameters
    else:
        for name, built_in in CLASSES[kind].items():
            if type(component) is built_in:
                return kind, name, {field.name: getattr(component, field.name) for field in fields(component)}
    raise ValueError(f"a model file holds no code, and {component!r} is not a built-in {kind}")


def construct(kind: str, name: str, parameters: dict[str, Any]) -> ComponentValue:
    """The built-in component of this kind and name. A parameter that is absent takes its default."""
    if name not in (LOSSES if kind == "loss" else CLASSES[kind]):
        raise UnknownNameError(f"the {kind} {name!r} is not known")
    built_in = loss_class(name) if kind == "loss" else CLASSES[kind][name]
    if unknown := parameters.keys() - {field.name for field in fields(built_in)}:
        raise UnknownNameError(f"the parameter {min(unknown)!r} of the {kind} {name!r} is not known")
    return built_in.from_options(**parameters) if kind == "loss" else built_in(**parameters)


def _is_remade(loss: Loss) -> bool:
    """A loss with several outputs is stored as its two-class form, and a model's labels say how many there are."""
    built_in = loss_class(loss.name)
    if type(loss) is built_in:
        return built_in(**loss.parameters) == loss
    return loss.outputs > 1 and built_in().for_classes(loss.outputs) == loss
