"""Steps of a method that keeps a square matrix, with a matrix for each block of a parameter."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from talweg.blocks.threads import serial_blas
from talweg.maths.methods.rule import Method
from talweg.maths.objective import Objective
from talweg.torch.method_state import from_saved, to_saved
from talweg.torch.random_state import preserved_generators
from talweg.torch.vectors import gradient_of, real


class BlockObjective(Objective):
    """What is known of one block at the present point. `scores` has a row for each draw."""

    def __init__(self, g: np.ndarray, scores: np.ndarray) -> None:
        self.g = g
        self.scores = scores

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self.g

    def fisher(self, w: np.ndarray) -> np.ndarray:
        return self.scores.T @ self.scores / len(self.scores)


def draw_scores(prediction: Any, parameters: Sequence[Tensor], draws: int, seed: int) -> list[Tensor]:
    """For each parameter, rows s whose E[ssᵀ] is the mean Fisher matrix of a batch.

    Targets drawn from the model give the examples independent scores with mean zero. So their sum over √n has that
    outer product, and takes one backward pass where the separate scores would take n.
    """
    with preserved_generators(parameters) as generators:
        generators.restore(seed)
        targets = prediction.sample((draws,))
    rows = []
    for target in targets:
        likelihood = prediction.log_prob(target)
        total = likelihood.sum() / math.sqrt(likelihood.numel())
        rows.append(torch.autograd.grad(total, parameters, retain_graph=True, materialize_grads=True))
    return [torch.stack([real(each.to_dense()).ravel() for each in column]) for column in zip(*rows, strict=True)]


@serial_blas()
def step_blocks(
    method: Method, group: dict[str, Any], states: Any, rate: float, scores: dict[Tensor, list[Tensor]]
) -> None:
    """In float64, since an inverse root magnifies rounding. On the host, since each block would wait for a device."""
    for parameter in group["params"]:
        unobserved = method.needs == "fisher" and parameter not in scores  # frozen, with an old gradient
        if parameter.grad is None or unobserved or not parameter.numel():
            continue
        tensor = real(parameter)
        state = states[parameter]
        drawn = scores.get(parameter, [])
        rows = torch.vstack([tensor.ravel(), gradient_of(parameter).ravel(), *drawn]).cpu().double().numpy()
        w = rows[0]
        g = rows[1] + float(group["weight_decay"]) * w
        size = group["block_size"] or len(w)
        k = state.get("step", 0) + 1
        memories = []
        saved = from_saved(method, state["memory"], w) if k > 1 else None
        for n, first in enumerate(range(0, len(w), size)):
            block = slice(first, first + size)
            memory = saved[n] if saved else method.start(w[block])
            objective = BlockObjective(g[block], rows[2:, block])
            w[block], memory = method.advance(objective, w[block], memory, rate, k)
            memories.append(memory)
        tensor.copy_(torch.from_numpy(w).view(tensor.shape).to(tensor.dtype))
        state.update(step=k, memory=to_saved(tuple(memories)))


def start_blocks(method: Method, group: dict[str, Any], parameters: Sequence[Tensor], states: Any) -> None:
    """The state before the first step, with the keys and shapes of any later one."""
    for parameter in parameters:
        w = np.zeros(real(parameter).numel())
        size = group["block_size"] or max(len(w), 1)
        memories = tuple(method.start(w[first : first + size]) for first in range(0, len(w), size))
        states[parameter].update(step=0, memory=to_saved(memories))
