"""Steps of a method that sees a parameter group as one vector: Nesterov's, heavy ball, searches and learned rates."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from talweg.maths.methods.learned_rate import LearnedRate
from talweg.maths.methods.rule import Method
from talweg.maths.objective import Objective
from talweg.torch.arrays import as_array
from talweg.torch.method_state import from_saved, to_saved
from talweg.torch.vectors import gradient_of, joined, parts, real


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
        for tensor, values, moving in zip(self.tensors, parts(w.tensor, self.tensors), self.moving, strict=True):
            if moving:
                tensor.copy_(values)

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


def step_vector(method: Method, group: dict[str, Any], states: Any, reevaluate: Callable[[], Any], loss: Any) -> None:
    """The vector is every parameter that has ever had a gradient. When one joins, the memory starts afresh."""
    parameters = [each for each in group["params"] if each.grad is not None or "step" in states.get(each, ())]
    objective = GroupObjective(parameters, float(group["weight_decay"]), reevaluate, loss)
    own = [states[each] for each in parameters]
    w = here = objective.here
    rate = float(group["lr"])
    if all("step" in state for state in own):
        if "answer" in own[0]:  # the parameters hold the lookahead point, and not the iterate
            w = here.wrap(joined([state["answer"] for state in own]).to(here.tensor))
        memory = from_saved(method, own[0]["memory"], here)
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
    for state, answer in zip(own, parts(here.beside(w), objective.tensors), strict=True):
        state.pop("memory", None)
        state.pop("answer", None)
        state["step"] = k
        if w is not query_point:
            state["answer"] = answer
    own[0]["memory"] = to_saved(memory, query_point)
    if isinstance(method, LearnedRate):
        group["lr"] = float(memory.rate)
