"""Steps of a method that keeps a square matrix, with a matrix for each block of a parameter."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from talweg.maths.methods.rule import Method
from talweg.maths.objective import Objective
from talweg.torch.arrays import DeviceArray
from talweg.torch.chance import borrowed
from talweg.torch.memories import kept, recalled
from talweg.torch.vectors import gradient_of, real


class BlockObjective(Objective):
    """What is known of one block at the present point. `scores` has a row for each draw."""

    def __init__(self, g: Tensor, scores: Tensor) -> None:
        self.g, self.scores = g, scores

    def gradient(self, w: Any) -> Any:
        return DeviceArray(self.g)

    def fisher(self, w: Any) -> Any:
        return DeviceArray(self.scores.T @ self.scores / len(self.scores))


def draw_scores(prediction: Any, parameters: Sequence[Tensor], draws: int, seed: int) -> list[Tensor]:
    """For each parameter, rows s whose E[ssᵀ] is the mean Fisher matrix of a batch.

    Targets drawn from the model give the examples independent scores with mean zero. So their sum over √n has that
    outer product, and takes one backward pass where the separate scores would take n.
    """
    with borrowed(parameters) as generators:
        generators.rewind(seed)
        targets = prediction.sample((draws,))
    rows = []
    for target in targets:
        likelihood = prediction.log_prob(target)
        total = likelihood.sum() / math.sqrt(likelihood.numel())
        rows.append(torch.autograd.grad(total, parameters, retain_graph=True, materialize_grads=True))
    return [torch.stack([real(each.to_dense()).ravel() for each in column]) for column in zip(*rows, strict=True)]


def step_blocks(method: Method, group: dict[str, Any], states: Any, scores: dict[Tensor, list[Tensor]]) -> None:
    """In float64 whatever the parameters are, since an inverse root magnifies rounding."""
    for parameter in group["params"]:
        if parameter.grad is None or not parameter.numel():
            continue
        tensor, state = real(parameter), states[parameter]
        device = "cpu" if tensor.is_mps else tensor.device  # which has no float64
        w, g = (each.to(device).double().ravel() for each in (tensor, gradient_of(parameter)))
        drawn = torch.cat(scores.get(parameter, [w[None][:0]])).to(device).double()
        size, k = group["block_size"] or len(w), state.get("step", 0) + 1
        g = g + group["weight_decay"] * w
        moved, memories = [], []
        for n, first in enumerate(range(0, len(w), size)):
            block = slice(first, first + size)
            here: Any = DeviceArray(w[block])
            memory = recalled(method, state["memory"][n], here) if k > 1 else method.start(here)
            after, memory = method.advance(
                BlockObjective(g[block], drawn[:, block]), here, memory, float(group["lr"]), k
            )
            moved.append(here.beside(after))
            memories.append(kept(memory))
        tensor.copy_(torch.cat(moved).view(tensor.shape).to(tensor.dtype))
        state.update(step=k, memory=memories)
