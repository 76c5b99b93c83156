"""What a fit reports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Status = Literal["converged", "max_epochs", "stalled", "diverged", "separable", "unproved", "interrupted"]


class Progress(NamedTuple):
    """The state of a fit after one epoch.

    Attributes
    ----------
    epoch : int
        Counted from 0, which is the start.
    passes, seconds : float
        The work so far, in reads of the whole data and in time.
    objective, gap : float
        As in `Result`, at that epoch.
    """

    epoch: int
    passes: float
    seconds: float
    objective: float
    gap: float


Observer = Callable[[Progress], None]


@dataclass(frozen=True)
class AlphaSearch:
    """How alpha="auto" or alpha="1se" chose."""

    alpha: float
    #: The values tried, falling, and the mean loss on held-out rows at each.
    alphas: tuple[float, ...] = field(repr=False)
    losses: tuple[float, ...] = field(repr=False)
    #: How many fifths of the rows were held out, each in turn.
    folds: int
    #: Its work, which the fit's own does not include.
    passes: float
    seconds: float
    #: Of each of `losses`. Only the one-standard-error rule measures them.
    standard_errors: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Result:
    """How a fit ended, and how close it got."""

    #: F at the coefficients returned.
    objective: float
    #: A proved upper bound on `objective` minus the lowest possible F; infinite where there is no proof.
    gap: float
    #: "converged", "max_epochs", "stalled", "diverged", "separable", "unproved" or "interrupted".
    status: Status
    #: The outcome in a sentence, with what to change if the fit did not converge.
    message: str
    method: str
    #: Why that method was used.
    reason: str
    #: Work done, in reads of the whole data.
    passes: float
    seconds: float
    #: A `Progress` for each epoch.
    trace: tuple[Progress, ...] = field(repr=False)
    #: The `AlphaSearch`, where alpha was "auto".
    search: AlphaSearch | None = field(default=None, repr=False)

    @property
    def converged(self) -> bool:
        return self.status == "converged"
