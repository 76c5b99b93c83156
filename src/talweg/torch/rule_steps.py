"""Steps of a rule, which treats each coordinate alone and so lets tensors be grouped as suits the device."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from talweg.errors import InputError
from talweg.maths.elementary import Value
from talweg.maths.methods.rule import Rule, State
from talweg.maths.methods.sgd import SGD
from talweg.torch import fused
from talweg.torch.arrays import as_array
from talweg.torch.foreach import ForeachStep, UnsupportedError
from talweg.torch.tracing import traced
from talweg.torch.vectors import joined, parts, real, working_type

#: For each parameter, g, w and the slots.
Items = Sequence[Sequence[Tensor]]
#: Maps the values of an item to those of all but g.
Move = Callable[..., State]
#: Tensors are joined until they hold this many numbers, which saves calls on an accelerator and bounds temporaries.
MAX_JOINED = 1 << 22
#: The same for a multi-tensor step, which has about one temporary where a joined step has a dozen.
MAX_LISTED = 1 << 26


def step_rule(rule: Rule, parameters: Sequence[Tensor], states: Any, rate: float, weight_decay: float) -> None:
    """Step together the parameters that share a backend, a device, a type and a step number."""
    rule = rule.simplest()
    names = [f"slot{n}" for n in range(rule.slots)]
    batches = defaultdict(list)
    for w in parameters:
        g = w.grad
        if g is None:
            continue
        state = states[w]
        backend: Callable[[Move, Items], None]
        if fused.fits(w, g):
            backend = fused.step
        elif g.is_sparse and not (isinstance(rule, SGD) or g.is_complex()):
            # SGD moves every coordinate under momentum, as PyTorch's does. Other rules move the rows that are there.
            backend = _step_rows
        else:
            backend = _step_lists
            w, g = real(w), real(g if g.layout is torch.strided else g.to_dense())
        item = [g, w]
        for name in names:
            slot = state.get(name)
            if not (backend is fused.step and slot is not None and fused.fits(w, slot)):
                slot = state[name] = _slot_for(w, slot, backend is fused.step)
            item.append(slot)
        batches[backend, w.device, (w.dtype, g.dtype), state.get("step", 0) + 1].append((state, item))
    for (backend, _, _, k), members in batches.items():
        backend(partial(_move, rule, rate, float(k), weight_decay), [item for _, item in members])
        for state, _ in members:
            state["step"] = k


def start_rule(rule: Rule, parameters: Sequence[Tensor], states: Any) -> None:
    """The state before the first step, with the keys and shapes of any later one."""
    for w in parameters:
        states[w].update({f"slot{n}": _slot_for(real(w), None, False) for n in range(rule.simplest().slots)}, step=0)


def _slot_for(w: Tensor, slot: Tensor | None, reorder: bool) -> Tensor:
    """A slot follows its parameter to another device, type or layout."""
    if slot is None:
        return torch.zeros_like(w, dtype=working_type(w))
    if slot.shape != w.shape:
        raise InputError(f"a parameter has the shape {tuple(w.shape)}, but its state has {tuple(slot.shape)}")
    if reorder:
        return torch.empty_like(w).copy_(slot)
    dtype = working_type(w)
    return slot if slot.dtype is dtype and slot.device == w.device else slot.to(w.device, dtype)


def _move(rule: Rule, rate: float, k: float, weight_decay: float, g: Value, w: Value, *state: Value) -> State:
    w, state = rule.step(w, g + weight_decay * w if weight_decay else g, state, rate, k)
    return w, *state


def _moved(move: Move, tensors: Sequence[Tensor]) -> list[Tensor]:
    arrays = [as_array(each) for each in tensors]
    return [arrays[0].beside(each).expand(tensors[0].shape) for each in move(*arrays)]


def _step_lists(move: Move, items: Items) -> None:
    try:
        plan = ForeachStep(traced(move, len(items[0])))
    except UnsupportedError:
        _step_joined(move, items)
        return
    for g, w, *slots in _batches(items, MAX_LISTED):
        weights = _widened(w)
        plan.run([_widened(g), weights, *slots])
        if weights is not w:
            torch._foreach_copy_(w, weights)


def _widened(tensors: list[Tensor]) -> list[Tensor]:
    """The list itself, or a copy in float32 if it is in half precision."""
    dtype = working_type(tensors[0])
    if tensors[0].dtype is dtype:
        return tensors
    copies = [torch.empty_like(each, dtype=dtype) for each in tensors]
    torch._foreach_copy_(copies, tensors)
    return copies


def _step_joined(move: Move, items: Items) -> None:
    """For a rule that has no multi-tensor form, the tensors are copied into one vector and back."""
    for columns in _batches(items, MAX_JOINED):
        moved = _moved(move, [joined(column) for column in columns])
        for column, vector in zip(columns[1:], moved, strict=True):
            torch._foreach_copy_(column, parts(vector, column))


def _batches(items: Items, limit: int) -> Iterator[list[list[Tensor]]]:
    """Lists of g, of w and of each slot, cut where they have reached so many numbers."""
    first = size = 0
    for n, item in enumerate(items, 1):
        size += item[0].numel()
        if size >= limit or n == len(items):
            yield [list(column) for column in zip(*items[first:n], strict=True)]
            first, size = n, 0


def _step_rows(move: Move, items: Items) -> None:
    for g, *tensors in items:
        g = g.coalesce()
        index = tuple(g.indices())
        dtype = working_type(g)
        present = [each.to(dtype) for each in (g.values(), *(tensor[index] for tensor in tensors))]
        for tensor, rows in zip(tensors, _moved(move, present), strict=True):
            tensor[index] = rows.to(tensor.dtype)
