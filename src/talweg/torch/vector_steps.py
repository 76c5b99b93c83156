"""Steps of a method that sees a parameter group as one vector: Nesterov's, heavy ball, searches and learned rates."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from talweg.maths.methods.full_gradient import HeavyBall, Nesterov
from talweg.maths.methods.learned_rate import LearnedRate
from talweg.maths.methods.rule import Method
from talweg.maths.objective import Objective
from talweg.torch.arrays import as_array
from talweg.torch.edits import edit_of
from talweg.torch.method_state import from_saved, to_saved
from talweg.torch.vectors import gradient_of, joined, parts, real, working_type


class PointValues(NamedTuple):
    """What one call of the closure gave."""

    point: Any
    loss: Any
    gradient: Any


class GroupObjective(Objective):
    """The loss as a function of one group. Any point but the present one costs a call of the closure."""

    def __init__(
        self, parameters: Sequence[Tensor], weight_decay: float, reevaluate: Callable[[], Any], loss: Any
    ) -> None:
        self.parameters = parameters
        self.weight_decay = weight_decay
        self.reevaluate = reevaluate
        self.tensors = [real(each) for each in parameters]
        #: A parameter with no gradient in this step stays where it is.
        self.moving = [each.grad is not None for each in parameters]
        self.here = as_array(joined(self.tensors))
        self.epsilon = max(torch.finfo(each.dtype).eps for each in self.tensors)
        self.first = self.latest = self._read(self.here, loss)

    def value(self, w: Any) -> float:
        loss = float(self._evaluated(w).loss)
        return loss + self.weight_decay * float(np.vdot(w, w)) / 2 if self.weight_decay else loss

    def gradient(self, w: Any) -> Any:
        return self._evaluated(w).gradient

    def place(self, w: Any) -> None:
        """Write a point into the parameters."""
        values = parts(w.tensor, self.tensors)
        if any(self.moving):
            torch._foreach_copy_(list(compress(self.tensors, self.moving)), list(compress(values, self.moving)))

    def _evaluated(self, w: Any) -> PointValues:
        if w is self.first.point:
            return self.first
        if w is not self.latest.point:
            self.place(w)
            self.latest = self._read(w, self.reevaluate())
        return self.latest

    def _read(self, w: Any, loss: Any) -> PointValues:
        gradients = [gradient_of(each) for each in self.parameters]
        if self.weight_decay:
            triples = zip(gradients, self.tensors, self.moving, strict=True)
            gradients = [g.add(tensor, alpha=self.weight_decay) if moving else g for g, tensor, moving in triples]
        return PointValues(w, loss, w.wrap(joined(gradients)))


def step_vector(
    method: Method, group: dict[str, Any], states: Any, rate: float, reevaluate: Callable[[], Any], loss: Any
) -> None:
    """The vector is every parameter that has ever had a gradient. When one joins, the memory starts afresh."""
    parameters = [each for each in group["params"] if each.grad is not None or states.get(each, {}).get("step")]
    objective = GroupObjective(parameters, float(group["weight_decay"]), reevaluate, loss)
    own = [states[each] for each in parameters]
    w = here = objective.here
    if all(state.get("step") for state in own):
        memory = from_saved(method, own[0]["memory"], here)
        if isinstance(method, HeavyBall | Nesterov):
            # The last iterate moves with the user's edits, so that the velocity stays as it was, as in PyTorch's SGD.
            edit = here.wrap(joined(list(map(edit_of, parameters, own))).to(here.tensor))
            if isinstance(method, HeavyBall):
                memory = memory + edit
            elif "answer" in own[0]:  # the parameters hold the lookahead point, and not the iterate
                w = here.wrap(joined([state["answer"] for state in own]).to(here.tensor)) + edit
        k = own[0]["step"] + 1
    else:
        memory = method.start(here)
        k = 1
    if isinstance(method, LearnedRate):  # `lr` is the present rate, so that a scheduler may change it too
        if memory:
            memory = memory._replace(rate=rate)
            rate = group["first_lr"]
        else:
            group["first_lr"] = rate
    query_point = here
    try:
        w, memory = method.advance(objective, w, memory, rate, k)
        query_point = method.query_point(w, memory)
    finally:  # a closure that fails must not leave the parameters at a trial point
        objective.place(query_point)
    answers = parts(here.beside(w), objective.tensors)
    for state, answer, tensor, moving in zip(own, answers, objective.tensors, objective.moving, strict=True):
        state.pop("memory", None)
        state["step"] = k
        if isinstance(method, Nesterov):
            state["answer"] = answer if moving and w is not query_point else tensor.to(working_type(tensor), copy=True)
    own[0]["memory"] = to_saved(memory, query_point)
    if isinstance(method, LearnedRate):
        group["lr"] = float(memory.rate)


class FlatObjective(Objective):
    """Zero everywhere."""

    def value(self, w: Any) -> float:
        return 0.0

    def gradient(self, w: Any) -> Any:
        return np.zeros_like(w)


def start_vector(method: Method, parameters: Sequence[Tensor], states: Any) -> None:
    """The state before the first step, with the keys and shapes of any later one."""
    tensors = [real(each) for each in parameters]
    here = as_array(joined(tensors))
    memory = method.start(here)
    if isinstance(method, LearnedRate):  # its first step makes its memory
        memory = method.advance(FlatObjective(), here, memory, 1.0, 1)[1]
    for parameter, answer in zip(parameters, parts(here.tensor, tensors), strict=True):
        states[parameter].update({"answer": answer} if isinstance(method, Nesterov) else {}, step=0)
    states[parameters[0]]["memory"] = to_saved(memory, here)
