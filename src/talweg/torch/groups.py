"""A method's settings as the keys of a parameter group, under the names that PyTorch's schedulers look for."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from torch import Tensor

from talweg.errors import InputError
from talweg.legacy import moved_names
from talweg.maths.methods.rule import Method, Rule
from talweg.maths.schedules import Pace, Plateau, Schedule
from talweg.torch.vectors import real

__getattr__ = moved_names(__name__)

Group = dict[str, Any]

#: Settings that a group knows by another name.
RENAMED = {"rate": "lr", "epsilon": "eps", "beta1": "betas", "beta2": "betas"}
#: Keys that the optimizer itself writes, so that no setting of a rule may have their names.
RESERVED = {"params", "lr", "lr_scale", "lr_is_nominal", "method", "steps", "block_size"}
#: Keys that would change the steps of some optimizer. Any other key is the user's own note.
OPTIMIZER_KEYS = {
    *RENAMED,
    *("eps", "betas", "momentum", "nesterov", "amsgrad", "decay", "damping", "restart", "average", "search"),
    *("dampening", "maximize", "lr_decay", "initial_accumulator_value", "decoupled_weight_decay", "block_size"),
}


def plain(value: Any) -> Any:
    """A checkpoint with a NumPy scalar in it cannot be loaded with `weights_only`."""
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def settings_of(method: Method) -> Group:
    """The method's settings as keys of a group, but for the rate and those that are objects."""
    names = [field.name for field in fields(method) if field.name not in ("rate", "average", "search")]
    taken = RESERVED.intersection(names)
    if taken and isinstance(method, Rule):
        raise InputError(f"{type(method).__name__} has a setting {taken.pop()!r}, a key of the optimizer's: rename it")
    settings = {name: plain(getattr(method, name)) for name in names}
    if "epsilon" in settings:
        settings["eps"] = settings.pop("epsilon")
    if {"beta1", "beta2"} <= settings.keys():
        settings["betas"] = settings.pop("beta1"), settings.pop("beta2")
    return settings


def method_of(method: Method, group: Group) -> Method:
    """The method with the group's present settings, which are checked."""
    for name in ("lr", "weight_decay"):
        if not (isinstance(group[name], Real | Tensor) and 0 <= float(group[name]) < math.inf):
            raise InputError(f"{name} must be a finite number, zero or more, not {group[name]!r}")
    known = {field.name for field in fields(method)}
    settings = {name: group[name] for name in known & group.keys()}
    if "epsilon" in known:
        settings["epsilon"] = group["eps"]
    if {"beta1", "beta2"} <= known:
        settings["beta1"], settings["beta2"] = group["betas"]
    return replace(method, **settings)


def check_keys(method: Method, given: Group, defaults: Group) -> None:
    """Refuse what would otherwise be ignored in silence."""
    name = type(method).__name__
    ignored = (given.keys() & OPTIMIZER_KEYS) - defaults.keys()
    if ignored:
        key = min(ignored)
        advice = f"write {RENAMED[key]!r}" if RENAMED.get(key) in defaults else f"it takes {', '.join(defaults)}"
        raise InputError(f"a parameter group has the key {key!r}, which {name} would ignore: {advice}")
    if "steps" in given and "total_steps" in defaults:
        raise InputError("a group's key 'steps' counts the steps taken: give its planned length as 'total_steps'")
    if "weight_decay" in given and defaults.get("decay") and "decay" not in given:
        raise InputError(
            f"a parameter group sets weight_decay, an L2 penalty, and would still shrink by {name}'s "
            f"decay={defaults['decay']}: for AdamW's weight decay, set the key 'decay'"
        )
    if given.get("lr", defaults["lr"]) is None:
        raise InputError(
            f"{name} has no automatic rate for a PyTorch model: write {name}(rate=...), give each group an 'lr', "
            "or leave the rule out"
        )


def check_blocks(method: Method, group: Group) -> None:
    """Raise an `InputError` unless every block is small enough for the method's square matrix."""
    size = group["block_size"]
    limit = method.max_dimensions
    if not (size is None or (isinstance(size, Integral) and 0 < int(size) <= limit)):
        raise InputError(f"block_size must be None or a whole number from 1 to {limit:,}, not {size!r}")
    for parameter in group["params"]:
        if size is None and parameter.requires_grad and real(parameter).numel() > limit:
            raise InputError(
                f"{method.name} keeps a square matrix for each block of at most {limit:,} numbers, and a parameter has "
                f"the shape {tuple(parameter.shape)}: cut it up with block_size=, such as the length of its rows"
            )


class ScheduledGroup(dict[str, Any]):
    """A group whose `lr` follows a schedule, until one of PyTorch's schedulers takes that key over.

    Some schedulers multiply `lr` and others overwrite it, so it cannot hold the schedule's factor as well. Each
    begins with `setdefault("initial_lr", ...)`, and from then on `lr` stands in for the schedule's nominal rate.
    """

    def __init__(self, group: Group, scheduler: "GroupScheduler") -> None:
        super().__init__(group)
        self.scheduler = scheduler

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key == "initial_lr" and not self["lr_is_nominal"]:
            self.scheduler.hand_over(self)
            default = self["lr"]
        return super().setdefault(key, default)


class GroupScheduler:
    """Keeps each group's rate at a multiple of a schedule. Whoever else sets `lr` changes the multiple."""

    def __init__(self, schedule: Callable[[np.ndarray], np.ndarray]) -> None:
        self.pace = Pace(schedule)
        nominal = schedule
        while isinstance(nominal, Schedule):
            if isinstance(nominal, Plateau):
                raise InputError("an optimizer does not see the loss that Plateau watches: use ReduceLROnPlateau")
            nominal = nominal.rate  # type: ignore[assignment]
        #: The rate that a group's own `lr` stands in for.
        self.nominal = self.pace.at(1) if callable(nominal) else float(nominal)

    def begin(self, group: Group, done: int) -> None:
        scale = float(group["lr"]) / self.nominal if self.nominal else 1.0
        group.update(lr_scale=scale, lr=scale * self.pace.at(done + 1), lr_is_nominal=False)

    def watched(self, group: Group) -> Group:
        """The group, ready for a scheduler. One that had a scheduler in the first release goes on as it was."""
        if "initial_lr" in group and "lr_is_nominal" not in group:
            return group
        return ScheduledGroup({"lr_is_nominal": False} | group, self)

    def hand_over(self, group: Group) -> None:
        if float(group["lr"]) == group["lr_scale"] * self.pace.at(group["steps"] + 1):  # nobody else has set it
            group["lr"] = group["lr_scale"] * (self.nominal or 1.0)
        group["lr_is_nominal"] = True

    def rate(self, group: Group) -> float:
        """The rate of the group's next step."""
        factor = self.pace.at(group["steps"] + 1) / (self.nominal or 1.0) if group.get("lr_is_nominal") else 1.0
        return factor * float(group["lr"])

    def advance(self, group: Group, done: int) -> None:
        if group.get("lr_is_nominal"):
            return
        last = self.pace.at(done)
        if last and float(group["lr"]) != group["lr_scale"] * last:  # someone else has set it
            group["lr_scale"] = float(group["lr"]) / last
        group["lr"] = group["lr_scale"] * self.pace.at(done + 1)
