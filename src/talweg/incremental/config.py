"""What a learner is asked to do, checked once for every front end."""

import math
from dataclasses import dataclass
from functools import cached_property

from talweg.errors import InputError
from talweg.glm.settings import Settings
from talweg.incremental.ensemble import LANES, AdaGradEnsemble
from talweg.incremental.state import IDENTITY, LOG, LOGIT, MARGIN
from talweg.maths.losses.base import Loss
from talweg.maths.losses.deviance import Gamma
from talweg.maths.losses.squared import Huber
from talweg.maths.methods.averaged import Averaged
from talweg.maths.methods.named import METHODS, method_named
from talweg.maths.methods.rule import Geometry, Method, Rule
from talweg.maths.schedules import Plateau

#: An automatic rate starts to fall after about this many rows.
SETTLING = 100


@dataclass(frozen=True)
class LearnerConfig:
    #: For classes, the loss that two of them would have.
    loss: Loss
    classify: bool
    optimizer: str | Method = "auto"
    alpha: float = 0.0
    l1_ratio: float = 0.0
    #: As the estimators need it: scores linear in the columns, and the penalty and `delta` in the data's own units.
    linear: bool = False
    intercept: bool = True
    standardize: bool = True
    #: For speed on sparse text: only divide each column by its largest size so far.
    peaks: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.alpha, str):
            raise InputError(f"alpha must be a number on a stream, not {self.alpha!r}: choosing it takes many passes")
        Settings(
            self.alpha,
            self.l1_ratio,
            fit_intercept=self.intercept,
            standardize=self.standardize,
            optimizer=self.optimizer,
        )
        if self.loss.outputs > 1:
            raise InputError('on a stream the number of classes may grow: give loss="logistic" and not Softmax')
        if self.method and not _is_row_by_row(self.method):
            usable = ", ".join(name for name, kind in METHODS.items() if _is_row_by_row(kind()))
            raise InputError(
                f"optimizer {self.method.name} needs many rows at once, so it cannot learn row by row. "
                f"Choose from auto, {usable}, or give a Rule of your own"
            )
        if isinstance(self.rule.rate, Plateau):
            raise InputError("Plateau watches the objective between epochs, and a stream has none")

    @cached_property
    def method(self) -> Method | None:
        return method_named(self.optimizer)

    @property
    def adaptive(self) -> bool:
        """A rate that is given is for the columns as they are."""
        return self.method is None or self.method.rate is None

    @cached_property
    def rule(self) -> Rule:
        """An adaptive learner shows its rule a problem of unit size, so the rule's theory needs no look at the rows."""
        if self.method is None:
            return AdaGradEnsemble(1.0, epsilon=0.0)
        smoothness = 2 * min(self.loss.most_curvature, 2.0) if self.loss.smooth else math.inf
        method = self.method.tuned(Geometry(smoothness, 0.0, 2.0, 1.25, 1, SETTLING))
        assert isinstance(method, Rule)
        rule = method.simplest()
        return Averaged(rule.rate, inner=rule, weights=method.averaging) if method.averaging else rule

    @property
    def lanes(self) -> tuple[tuple[float, float], ...]:
        return ((1.0, 1.0),) if self.method else LANES

    def loss_for(self, classes: int) -> Loss:
        return self.loss.for_classes(classes)

    def settings(self) -> dict[str, float]:
        """As `state.SETTINGS` names them."""
        loss = self.loss
        link = {"logit": LOGIT}.get(loss.link, MARGIN) if self.classify else {"log": LOG}.get(loss.link, IDENTITY)
        power = 2.0 if isinstance(loss, Gamma) else getattr(loss, "power", 1.0)
        return {
            "adaptive": self.adaptive,
            "linear": self.linear,
            "centring": self.intercept and not self.peaks,
            "peaks": self.peaks,
            "intercept": self.intercept,
            "link": link,
            "degree": 2 - power if link == LOG else loss.smooth,
            "delta": loss.delta if type(loss) is Huber and self.adaptive and not self.linear else 0.0,
            "l1": self.alpha * self.l1_ratio,
            "l2": self.alpha * (1 - self.l1_ratio),
            "own_units": self.linear,
            "own_columns": not self.standardize,
        }


def _is_row_by_row(method: Method) -> bool:
    return isinstance(method, Rule) and method.batch == 1
