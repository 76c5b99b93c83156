"""Steps of a method that sees a parameter group as one vector: Nesterov's, heavy ball, searches and learned rates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from talweg.maths.methods.learned_rate import LearnedRate
from talweg.maths.methods.rule import Method
from talweg.maths.objective import Objective
from talweg.torch.arrays import as_array
from talweg.torch.memories import kept, recalled
from talweg.torch.vectors import gradient_of, joined, parts, real


class GroupObjective(Objective):
    """The loss as a function of one group. Any point but the present one costs a call of the closure."""

    def __init__(self, parameters: Sequence[Tensor], weight_decay: float, again: Callable[[], Any], loss: Any) -> None:
        self.parameters, self.weight_decay, self.again = parameters, weight_decay, again
        self.tensors = [real(each) for each in parameters]
        #: A parameter with no gradient in this step stays where it is.
        self.moving = [each.grad is not None for each in parameters]
        self.here = as_array(joined(self.tensors))
        self.epsilon = max(torch.finfo(each.dtype).eps for each in self.tensors)
        self.seen = [self._read(self.here, loss)]

    def value(self, w: Any) -> float:
        loss = float(self._recall(w)[1])
        return loss + self.weight_decay * float(np.vdot(w, w)) / 2 if self.weight_decay else loss

    def gradient(self, w: Any) -> Any:
        return self._recall(w)[2]

    def place(self, w: Any) -> None:
        for tensor, values, moving in zip(self.tensors, parts(w.tensor, self.tensors), self.moving, strict=True):
            if moving:
                tensor.copy_(values)

    def _recall(self, w: Any) -> tuple[Any, Any, Any]:
        if found := next((each for each in self.seen if each[0] is w), None):
            return found
        self.place(w)
        self.seen[1:] = [self._read(w, self.again())]
        return self.seen[1]

    def _read(self, w: Any, loss: Any) -> tuple[Any, Any, Any]:
        gradients = [gradient_of(each) for each in self.parameters]
        if self.weight_decay:
            triples = zip(gradients, self.tensors, self.moving, strict=True)
            gradients = [g.add(tensor, alpha=self.weight_decay) if moving else g for g, tensor, moving in triples]
        return w, loss, w.wrap(joined(gradients))


def step_whole(method: Method, group: dict[str, Any], states: Any, again: Callable[[], Any], loss: Any) -> None:
    """The vector is every parameter that has ever had a gradient. When one joins, the memory starts afresh."""
    parameters = [each for each in group["params"] if each.grad is not None or "step" in states.get(each, ())]
    objective = GroupObjective(parameters, float(group["weight_decay"]), again, loss)
    own, here, rate = [states[each] for each in parameters], objective.here, float(group["lr"])
    if all("step" in state for state in own):
        w = here.wrap(joined([state["answer"] for state in own]).to(here.tensor)) if "answer" in own[0] else here
        memory, k = recalled(method, own[0]["memory"], here), own[0]["step"] + 1
    else:
        w, memory, k = here, method.start(here), 1
    if isinstance(method, LearnedRate):  # `lr` is the present rate, so that a scheduler may change it too
        if memory:
            memory = memory._replace(rate=rate)
        rate = group["first_lr"] = group["first_lr"] if memory else rate
    query_point = here
    try:
        w, memory = method.advance(objective, w, memory, rate, k)
        query_point = method.query_point(w, memory)
    finally:  # a closure that fails must not leave the parameters at a trial point
        objective.place(query_point)
    for state, answer in zip(own, parts(here.beside(w), objective.tensors), strict=True):
        state.pop("memory", None), state.pop("answer", None)
        state.update({"step": k} if w is query_point else {"step": k, "answer": answer})
    own[0]["memory"] = kept(memory, query_point)
    if isinstance(method, LearnedRate):
        group["lr"] = float(memory.rate)
