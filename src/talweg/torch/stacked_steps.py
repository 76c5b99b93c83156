"""Steps of the rate-free method, which sees each parameter as a matrix. Matrices of one shape make a stack."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from talweg.blocks.threads import serial_blas
from talweg.errors import InputError
from talweg.maths.methods.rate_free import PER_MATRIX, Clock, RateFree
from talweg.torch.groups import Group
from talweg.torch.vectors import gradient_of, real, working_type

State = dict[str, Any]

#: The most numbers in a stack. Stacking saves calls and costs a copy, which pays far longer on an accelerator.
MAX_STACKED_ON_CPU, MAX_STACKED = 1 << 16, 1 << 23
#: Up to this many numbers, a step's time goes into calls, and NumPy's cost a fraction of PyTorch's.
MAX_IN_NUMPY = 1 << 15
#: What a state has for each weight. The rounding error is kept only in half precision.
PER_WEIGHT = ("start", "origin", "momentum", "square", "rounding")
#: What `average` keeps in the same state.
AVERAGE_KEYS = ("mean", "weight", "left")
#: A factor `lr` this small was most likely meant as a rate.
SUSPECT_LR = 0.01


class Stack:
    """The states of several parameters, joined so that each state's tensors are views of the stack's."""

    def __init__(self, states: Sequence[State]) -> None:
        names = [name for name, each in states[0].items() if torch.is_tensor(each) and name not in AVERAGE_KEYS]
        self.memory = {name: _joined([state[name] for state in states]).contiguous() for name in names}
        self.views = {name: stack.split(1) for name, stack in self.memory.items()}
        for name, views in self.views.items():
            for state, view in zip(states, views, strict=True):
                state[name] = view

    def holds(self, states: Sequence[State]) -> bool:
        """It no longer does once a checkpoint is loaded, or the model has moved to another device or type."""
        return all(
            state.get(name) is view
            for name, views in self.views.items()
            for state, view in zip(states, views, strict=True)
        )


#: The stacks of a group's last step, by their parameters' identities and type.
Stacks = dict[tuple[Any, ...], Stack]


def step_stacks(method: RateFree, group: Group, states: Any, rate: float, stacks: Stacks) -> None:
    """Step together the parameters that share a shape, a device, a type and a step number."""
    run, weight_decay = group["steps"] + 1, float(group["weight_decay"])
    alike, last = defaultdict(list), dict(stacks)
    stacks.clear()
    for parameter in group["params"]:
        if parameter.grad is None or not parameter.numel():
            continue
        state = states[parameter]
        _prepare(method, parameter, state, run)
        if "visits" in state:
            _step_rows(method, parameter, state, run, rate, weight_decay)
        else:
            kind = parameter.dtype, frozenset(state)
            alike[state["square"].shape, parameter.device, state["step"], kind].append(parameter)
    for (shape, device, done, kind), members in alike.items():
        count = max(1, (MAX_STACKED_ON_CPU if device.type == "cpu" else MAX_STACKED) // shape.numel())
        clock = Clock(run, done + 1, done + 1)
        for first in range(0, len(members), count):
            parameters = members[first : first + count]
            own, key = [states[each] for each in parameters], (*map(id, parameters), kind)
            stack = last.pop(key, None)
            stacks[key] = stack = stack if stack and stack.holds(own) else Stack(own)
            _step_stack(method, parameters, stack.memory, clock, rate, weight_decay)
            for state in own:
                state["step"] = clock.tensor


def start_stacks(method: RateFree, parameters: Sequence[Tensor], states: Any) -> None:
    """The state before the first step, with the keys and shapes of any later one."""
    for parameter in parameters:
        if parameter.numel():
            _prepare(method, parameter, states[parameter], 1)


def mean_rate(parameters: Sequence[Tensor], states: Any) -> float:
    """The geometric mean of the last step's rate over these parameters' weights. It is zero before the first step."""
    rates = [(float(states[each]["rate"]), each.numel()) for each in parameters if "rate" in states.get(each, ())]
    if not (rates and all(rate for rate, _ in rates)):
        return 0.0
    return math.exp(sum(count * math.log(rate) for rate, count in rates) / sum(count for _, count in rates))


def warn_if_lr_is_a_rate(groups: Sequence[Group]) -> None:
    """A scheduler keeps the highest `lr` that it will set under a key of its own."""
    highest = max(float(group.get("max_lr") or group.get("initial_lr") or group["lr"]) for group in groups)
    if 0 < highest <= SUSPECT_LR:
        warnings.warn(
            f"lr is a factor on the rate that this optimizer chooses, so lr={highest:g} trains {1 / highest:.0f} times "
            'too slowly: leave it at 1, or name a rule that takes a rate, as in Optimizer(params, "adam", lr=...)',
            stacklevel=2,
        )


def _matrix_shape(parameter: Tensor) -> tuple[int, int]:
    """A row for each output of a layer. A vector is one column, and leading axes that only broadcast are dropped."""
    shape = parameter.shape
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    count = real(parameter).numel()
    return (shape[0], count // shape[0]) if len(shape) > 1 else (count, 1)


def _prepare(method: RateFree, parameter: Tensor, state: State, run: int) -> None:
    """Make the state, or let it follow its parameter to another device or type."""
    w, g = real(parameter), parameter.grad
    dtype = working_type(w)
    if "square" not in state:
        matrix = w.to(dtype).reshape(1, *_matrix_shape(parameter))
        vector = parameter.ndim < 2
        by_rows = g is not None and g.is_sparse and g.sparse_dim() == 1 and matrix.shape[1] == len(parameter)
        state.update(method.first_memory(torch, matrix, whiten=not (vector or by_rows), vector=vector), step=0)
        if by_rows:
            state["visits"] = torch.zeros_like(matrix[:, :, :1])
    square = state["square"]
    if square.numel() != w.numel():
        raise InputError(f"a parameter has the shape {tuple(w.shape)}, but its state has {tuple(square.shape[1:])}")
    if square.device != w.device or square.dtype is not dtype:
        state.update({name: each.to(w.device, dtype) for name, each in state.items() if torch.is_tensor(each)})
    if w.dtype is dtype:
        state.pop("rounding", None)
    elif "rounding" not in state:
        state["rounding"] = torch.zeros_like(state["square"])
    planned = method.is_planned(run)
    if state.get("planned", planned) != planned:
        state["momentum"].zero_()
    state["planned"] = planned


def _step_stack(
    method: RateFree, parameters: Sequence[Tensor], memory: State, clock: Clock, rate: float, weight_decay: float
) -> None:
    weights, shape = [real(each) for each in parameters], (1, *memory["square"].shape[1:])
    w = _joined([each.reshape(shape) for each in weights])
    g = _joined([gradient_of(each).reshape(shape) for each in parameters])
    w = _moved(method, w, g, memory, clock, rate, weight_decay)
    torch._foreach_copy_(weights, [new.view(old.shape) for new, old in zip(w.unbind(), weights, strict=True)])


def _step_rows(method: RateFree, parameter: Tensor, state: State, run: int, rate: float, weight_decay: float) -> None:
    """Only the rows that are in the gradient are read or moved, and each counts its own steps."""
    g: Any = parameter.grad
    g = g.coalesce() if g.is_sparse and g.sparse_dim() == 1 else g.to_dense().to_sparse(1)
    rows = g.indices()[0]
    if not len(rows):
        return
    by_row = {name: state[name][:, rows] for name in (*PER_WEIGHT, "visits") if name in state}
    by_row["visits"] += 1
    weights, shape = real(parameter), by_row["square"].shape
    clock = Clock(run, state["step"] + 1, by_row["visits"])
    memory = {name: state[name] for name in PER_MATRIX} | by_row
    w = _moved(method, weights[rows].reshape(shape), real(g.values()).reshape(shape), memory, clock, rate, weight_decay)
    weights[rows] = w.reshape(-1, *weights.shape[1:])
    for name, each in by_row.items():
        state[name][:, rows] = each
    state["step"] = clock.tensor


def _moved(
    method: RateFree, w: Tensor, g: Tensor, memory: State, clock: Clock, rate: float, weight_decay: float
) -> Tensor:
    """In half precision, what rounding takes from a weight is added to its next step, so that small steps add up."""
    stored, dtype = w.dtype, working_type(w)
    if stored is not dtype:
        w, g = w + memory["rounding"], g.to(dtype)
    if w.is_cpu and type(w) is type(g) is Tensor and w.numel() <= MAX_IN_NUMPY:
        arrays = {name: each.numpy() for name, each in memory.items()}
        clock = clock._replace(row=arrays.get("visits", clock.row))
        with serial_blas(), np.errstate(all="ignore"):  # PyTorch does not warn of overflow
            # Copies, because PyTorch can never again resize memory that NumPy has seen.
            step = method.propose(np, w.clone().numpy(), g.clone().numpy(), arrays, clock, rate, weight_decay).step
            move = torch.from_numpy(method.follow(step, arrays, clock))
    else:
        kind = w.device.type
        with torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext():
            move = method.follow(method.propose(torch, w, g, memory, clock, rate, weight_decay).step, memory, clock)
    if "left_basis" in memory or "right_basis" in memory:  # rotated steps would revive weights that a mask has pruned
        move *= torch.logical_or(w, g)
    w = move.add_(w).contiguous()
    if stored is dtype:
        return w
    rounded = w.to(stored)
    torch.sub(w, rounded, out=memory["rounding"])
    return rounded


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat(tensors) if len(tensors) > 1 else tensors[0]
