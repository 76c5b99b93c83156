"""What an online learner is asked to do, checked once for every front end."""

import math
from dataclasses import dataclass
from functools import cached_property

from talweg.errors import InputError, Option
from talweg.glm.settings import Settings
from talweg.incremental.ensemble import BASE_LEARNERS, AdaGradEnsemble
from talweg.incremental.state import IDENTITY, LOG, LOGIT, MARGIN
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import is_builtin
from talweg.maths.methods.averaged import Averaged
from talweg.maths.methods.named import METHODS, method_named
from talweg.maths.methods.rule import Geometry, Method, Rule
from talweg.maths.schedules import Plateau

#: An automatic rate starts to fall after about this many rows.
SETTLING_ROWS = 100
#: A named rule is tuned for rows whose squared norm is up to twice the typical one,
ROW_SQUARE_NORM = 2.0
#: for a standardised loss with no bound on its curvature as if it had this one,
MAX_CURVATURE = 2.0
#: and for gradients of this norm and an optimum at this distance. In standard units both are a little over one.
GRADIENT_NORM, DISTANCE = 2.0, 1.25


@dataclass(frozen=True)
class LearnerConfig:
    """The settings of an online learner. Files and pickles hold its fields by these names.

    Parameters
    ----------
    loss : Loss
        For classes, the loss that two of them would have.
    classify : bool
        Whether the targets are classes.
    optimizer : str or Method
        "auto" for the ensemble, or a rule that takes one row at a time.
    alpha, l1_ratio : float
        The elastic net.
    linear : bool
        As the estimators need it: scores linear in the columns, and the penalty and the loss's parameters in the data's
        own units.
    intercept : bool
        Whether there is one.
    standardize : bool
        Whether the penalty is on standardised coefficients.
    peaks : bool
        Max-abs scaling, for speed on sparse text: only divide each column by its largest size so far.
    """

    loss: Loss
    classify: bool
    optimizer: str | Method = "auto"
    alpha: float = 0.0
    l1_ratio: float = 0.0
    linear: bool = False
    intercept: bool = True
    standardize: bool = True
    peaks: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.alpha, str):
            raise InputError(
                Option("alpha"), f" must be a number on a stream, not {self.alpha!r}: choosing it takes many passes"
            )
        Settings(  # it checks the options that a stream shares with a fit
            self.alpha,
            self.l1_ratio,
            fit_intercept=self.intercept,
            standardize=self.standardize,
            optimizer=self.optimizer,
        )
        if self.loss.outputs > 1:
            advice = Option("loss", "logistic")
            raise InputError(
                "on a stream the number of classes may grow: give ", advice, f" and not {type(self.loss).__name__}"
            )
        if self.loss.link == "logit" and not self.loss.classifies and is_builtin(self.loss):
            raise InputError(
                f"the {self.loss.name} loss cannot learn row by row. Give each row's successes and failures as two "
                "weighted rows, under ",
                Option("loss", "logistic"),
            )
        if self.method and not _is_row_by_row(self.method):
            usable = ", ".join(name for name, kind in METHODS.items() if _is_row_by_row(kind()))
            raise InputError(
                Option("optimizer"),
                f" {self.method.name} needs many rows at once, so it cannot learn row by row. "
                f"Choose from auto, {usable}, or give a Rule of your own",
            )
        if isinstance(self.rule.rate, Plateau):
            raise InputError("Plateau watches the objective between epochs, and a stream has none")

    @cached_property
    def method(self) -> Method | None:
        """The method that was named, or None for the ensemble."""
        return method_named(self.optimizer)

    @property
    def adaptive(self) -> bool:
        """Whether rows and targets are standardised. A rate that is given is for them as they are."""
        return self.method is None or self.method.rate is None

    @cached_property
    def rule(self) -> Rule:
        """An adaptive learner shows its rule a problem of unit size, so the rule's theory needs no look at the rows."""
        if self.method is None:
            return AdaGradEnsemble(1.0, epsilon=0.0)
        smoothness = ROW_SQUARE_NORM * min(self.loss.most_curvature, MAX_CURVATURE) if self.loss.smooth else math.inf
        method = self.method.tuned(Geometry(smoothness, 0.0, GRADIENT_NORM, DISTANCE, 1, SETTLING_ROWS))
        assert isinstance(method, Rule)
        rule = method.simplest()
        return Averaged(rule.rate, inner=rule, weights=method.averaging) if method.averaging else rule

    @property
    def base_learners(self) -> tuple[tuple[float, float], ...]:
        """For each, the factor on the rule's rate and the forgetting factor."""
        return ((1.0, 1.0),) if self.method else BASE_LEARNERS

    def loss_for(self, classes: int) -> Loss:
        """The loss once so many classes are known."""
        return self.loss.for_classes(classes)

    def settings(self) -> dict[str, float]:
        """The fixed fields of the kernel's header, as `state.SETTINGS` names and explains them."""
        loss = self.loss
        link = LOG if loss.link == "log" else IDENTITY
        if self.classify:
            link = LOGIT if loss.link == "logit" else MARGIN
        if link != LOG:
            slope_power = 1.0 if loss.smooth else 0.0  # a residual, or only its sign
        else:
            slope_power = 0.0 if loss.variance_power is None else 2 - loss.variance_power
        delta_index, delta = _parameter_in_target_units(loss) if self.adaptive and not self.linear else (0, 0.0)
        return {
            "adaptive": self.adaptive,
            "linear": self.linear,
            "centring": self.intercept and not self.peaks,
            "max_abs": self.peaks,
            "intercept": self.intercept,
            "link": link,
            "slope_power": slope_power,
            "by_curvature": self.adaptive and link == LOG and loss.variance_power is None,
            "delta": delta,
            "delta_index": delta_index,
            "l1": self.alpha * self.l1_ratio,
            "l2": self.alpha * (1 - self.l1_ratio),
            "raw_target": self.linear,
            "raw_columns": not self.standardize,
        }


def _parameter_in_target_units(loss: Loss) -> tuple[int, float]:
    """The place and value of the setting that `rescaled` changes, or zeros. A user's own loss is taken as it is."""
    if is_builtin(loss):
        for index, (value, rescaled) in enumerate(zip(loss.twin(), loss.rescaled(2.0).twin(), strict=True)):
            if value != rescaled:
                return index, value
    return 0, 0.0


def _is_row_by_row(method: Method) -> bool:
    return isinstance(method, Rule) and method.batch == 1
