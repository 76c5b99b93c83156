"""Changes that the user makes to the parameters between steps, by pruning, clamping or loading weights.

A method that remembers points would take such a change for a step of its own. So each step notes where it left the
parameters, under the key "left", and whatever differs from that later is an edit.
"""

from typing import Any

import torch
from torch import Tensor

from talweg.maths.methods.full_gradient import HeavyBall, Nesterov
from talweg.maths.methods.rule import Method
from talweg.torch.vectors import real, working_type


def remembers_points(method: Method) -> bool:
    return bool(method.averaging) or isinstance(method, HeavyBall | Nesterov)


def note_position(parameter: Tensor, state: dict[str, Any]) -> None:
    state["left"] = real(parameter.detach()).clone()


def edit_of(parameter: Tensor, state: dict[str, Any]) -> Tensor:
    """How far each coordinate has been moved since the last step. State from the first release shows no edit."""
    now = real(parameter.detach())
    return now.to(working_type(now)) - state.get("left", now).to(now).to(working_type(now))


def keeping_edits(remembered: Tensor, parameter: Tensor, state: dict[str, Any]) -> Tensor:
    """A remembered point, with the parameter's own value wherever that has been edited."""
    edit = edit_of(parameter, state)
    return torch.where(edit == 0, remembered.to(edit), real(parameter.detach()).to(edit))
