"""The running mean of a parameter's iterates. A coordinate that the user edits begins its mean again."""

from typing import Any

import torch
from torch import Tensor

from talweg.maths.averaging import Average
from talweg.torch.edits import edit_of, keeping_edits
from talweg.torch.vectors import real, working_type


def start_mean(parameter: Tensor, state: dict[str, Any]) -> None:
    """The key "weight" holds, for each coordinate, the share of all the weight so far that its mean covers."""
    w = real(parameter.detach())
    w = w.to(working_type(w), copy=True)
    state.update(averaged=0, mean=w, weight=torch.ones_like(w))


def restart_edited(parameter: Tensor, state: dict[str, Any]) -> None:
    edit = edit_of(parameter, state)
    state["mean"] = keeping_edits(state.get("mean", edit), parameter, state)
    state["weight"] = (edit == 0) * (state["weight"].to(edit) if "weight" in state else torch.ones_like(edit))


def update_mean(averaging: Average, parameter: Tensor, state: dict[str, Any]) -> None:
    """Take in the iterate from which a step is about to start."""
    count = state.get("averaged", 0)
    before, total = averaging.total(count), averaging.total(count + 1)
    w = keeping_edits(state.get("answer", real(parameter)), parameter, state)
    if before:
        restart_edited(parameter, state)
        share = 1 - before / total
        state["weight"] = state["weight"] + share * (1 - state["weight"])
        state["mean"] = state["mean"].lerp(w, share / state["weight"])
    else:
        state.update(mean=w, weight=torch.ones_like(w))
    state["averaged"] = count + 1


def result_of(averaging: Average | None, parameter: Tensor, state: dict[str, Any]) -> Tensor | None:
    """The method's answer for this parameter, or None if the parameter holds it."""
    has_mean = averaging and averaging.total(state.get("averaged", 0))
    result = state["mean"] if has_mean else state.get("answer")
    return None if result is None else keeping_edits(result, parameter, state)
