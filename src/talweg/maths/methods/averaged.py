"""Iterate averaging as a rule around a rule, so that kernels need know nothing of it."""

from typing import Any

from talweg.maths.averaging import Average
from talweg.maths.elementary import Value
from talweg.maths.methods.rule import Rule, State
from talweg.maths.methods.sgd import Plain


class Averaged(Rule):
    """Remembers Σcₖwₖ and the Σcₖ that it covers, so a coordinate that sat still catches up in one step."""

    inner: Rule = Plain()
    weights: Average = Average()

    @property
    def slots(self) -> int:  # type: ignore[override]
        return 2 + self.inner.slots

    def twin(self) -> Any:
        return super().twin()._replace(inner=self.inner.twin(), weights=self.weights.twin())

    def step(self, w: Value, g: Value, state: State, rate: float, k: float) -> tuple[Value, State]:
        total = self.weights.total(k)
        moved, rest = self.inner.step(w, g, state[2:], rate, k)
        return moved, (state[0] + (total - state[1]) * w, total) + rest  # noqa: RUF005 (kernels cannot unpack)

    def stride(self, state: State, rate: float, k: float) -> Value:
        return self.inner.stride(state[2:], rate, k)

    def mean_after(self, w: Value, state: State, k: float) -> Value:
        """The mean after k steps, or w itself while they are all skipped."""
        total = self.weights.total(k)
        return (state[0] + (total - state[1]) * w) / total if total else w
