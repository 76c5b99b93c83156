"""What a fit reports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Status = Literal["converged", "max_epochs", "stalled", "diverged", "separable", "unproved", "interrupted"]


class Progress(NamedTuple):
    """The state of a fit after one epoch."""

    epoch: int
    passes: float
    seconds: float
    objective: float
    gap: float


Observer = Callable[[Progress], None]


@dataclass(frozen=True)
class Result:
    #: F at the coefficients returned.
    objective: float
    #: A proved upper bound on `objective` minus the lowest possible F; infinite where there is no proof.
    gap: float
    status: Status
    #: The outcome in a sentence, with what to change if the fit did not converge.
    message: str
    method: str
    #: Why that method was used.
    reason: str
    #: Work done, in reads of the whole data.
    passes: float
    seconds: float
    trace: tuple[Progress, ...] = field(repr=False)

    @property
    def converged(self) -> bool:
        return self.status == "converged"
