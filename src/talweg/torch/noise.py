"""Warns once when a method that is meant for exact gradients is given mini-batches.

An optimizer is not told how its gradients were made, so there are two tests. Neither changes a step.

1. A method that compares values often starts a step at a point that it tried in the last one. Full batches give the
   same loss there and mini-batches do not, which settles the question either way.
2. Otherwise the gradients must tell. Exact ones point along or against those of the last few steps, and noise does not.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from talweg.maths.methods.full_gradient import Nesterov
from talweg.maths.methods.rule import Method
from talweg.torch.vectors import gradient_of, joined, real

#: Two losses at one point that differ by this share are not the same sum in another order.
LOSS_TOLERANCE = 1e-4
#: So many equal losses show a full batch. One could be chance, since a new classifier has the same loss on any batch.
REPEATS = 3
#: Coordinates of each gradient that are kept, which measure a cosine to about 0.02.
SAMPLE = 4096
#: Gradients are compared after this many steps, which is also how seldom the host waits for the device.
WINDOW = 25
#: Each gradient is compared with those of so many earlier steps. An exact search zigzags, which shows only at two.
LAGS = 3
#: On small networks the best mean cosine is above 0.7 with full batches, and below 0.45 with 32 rows.
MIN_COSINE = 0.5
#: Exact gradients look like noise once they have shrunk to this share of their first size, because of rounding.
CONVERGED = 1e-3
#: They also do at a ReLU's kinks, where a search soon ends up. So it is watched for fewer steps than a fixed rate.
SEARCH_STEPS, FIXED_RATE_STEPS = 50, 500


def weakness_of(method: Method) -> str | None:
    """Why the method trains badly on mini-batches, if it does."""
    if method.compares_values:
        return "fits its rate to each batch, so that the rate can collapse or blow up"
    if isinstance(method, Nesterov) and method.momentum is None and not method.restart:
        return "raises its momentum towards 1, which piles up the noise (a constant momentum=0.9 does not)"
    return None


class NoiseWatch:
    """Looks at the first steps of a run. It is not saved, so a resumed run is not watched again."""

    def __init__(self, method: Method, parameters: Sequence[Tensor]) -> None:
        self.method = method
        self.parameters = [each for each in parameters if each.requires_grad or each.grad is not None]
        self.steps_left = SEARCH_STEPS if method.compares_values else FIXED_RATE_STEPS
        #: The losses of the last step, by a checksum of the point.
        self.losses: dict[float, float] = {}
        self.repeats = 0
        self.samples: list[Tensor] = []
        self.first_size = 0.0

    def begin_step(self, loss: Any, evaluate: Callable[[], Any]) -> Callable[[], Any]:
        """Look at a step's loss and gradients. Returns `evaluate`, made to note the losses at its trial points."""
        if self.steps_left <= 0 or not self.parameters:
            return evaluate
        self.steps_left -= 1
        if self.method.compares_values:
            self._compare_losses(float(loss))
        self._compare_gradients()

        def noted() -> Any:
            loss = evaluate()
            self.losses[self._checksum()] = float(loss)
            return loss

        return noted

    def _checksum(self) -> float:
        return float(joined([real(each) for each in self.parameters]).cpu().double().norm())

    def _compare_losses(self, loss: float) -> None:
        before = self.losses.get(self._checksum())
        self.losses = {}
        if before is None:
            return
        self.repeats += 1
        if abs(loss - before) > LOSS_TOLERANCE * abs(before):
            self._warn("the loss at the same weights changes from step to step")
        elif self.repeats == REPEATS:
            self.steps_left = 0

    def _compare_gradients(self) -> None:
        stride = sum(each.numel() for each in self.parameters) // SAMPLE | 1  # odd, so as not to follow one column
        self.samples.append(joined([gradient_of(each).reshape(-1)[::stride] for each in self.parameters]))
        if len(self.samples) < WINDOW:
            return
        gradients = torch.stack([each.cpu().double() for each in self.samples])
        self.samples = []
        sizes = gradients.norm(dim=1)
        self.first_size = self.first_size or float(sizes.max())
        if sizes.min() > CONVERGED * self.first_size:
            units = gradients / sizes[:, None]
            cosines = [(units[lag:] * units[:-lag]).sum(1).mean().abs() for lag in range(1, LAGS + 1)]
            if max(cosines) < MIN_COSINE:
                self._warn("successive gradients are nearly unrelated")

    def _warn(self, evidence: str) -> None:
        self.steps_left, self.samples = 0, []
        warnings.warn(
            f"{self.method.name} as set up here is meant for exact gradients, but {evidence}, as with mini-batches or "
            f"dropout. It {weakness_of(self.method)}. Use optim.Adam or optim.SGD(momentum=0.9) instead, or give it "
            "all the data in each step.",
            stacklevel=2,
        )
