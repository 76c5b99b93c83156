"""The built-in losses, by the names that users give. A loss is imported when it is first asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from talweg.errors import InputError, Option

if TYPE_CHECKING:
    from talweg.maths.losses.base import Loss


class Registered(NamedTuple):
    """What the command must know of a loss before it loads the compiler."""

    #: Its module in this package, and its class.
    home: str
    #: The name and the help of the option that sets its parameter, if it has one.
    option: str | None = None
    help: str = ""


LOSSES = {
    "logistic": Registered("logistic.Logistic"),
    "hinge": Registered("piecewise_linear.Hinge"),
    "squared_hinge": Registered("squared_hinge.SquaredHinge"),
    "squared": Registered("squared.Squared"),
    "binomial": Registered("binomial.Binomial"),
    "poisson": Registered("deviance.Poisson"),
    "gamma": Registered("deviance.Gamma"),
    "tweedie": Registered("deviance.Tweedie", "power", "the variance is mean^POWER, from 1 to 2 (default 1.5)"),
    "negative_binomial": Registered(
        "negative_binomial.NegativeBinomial", "theta", "the variance is mean + mean^2/THETA (default 1)"
    ),
    "huber": Registered("squared.Huber", "delta", "where the loss turns linear, in standard deviations (default 1)"),
    "quantile": Registered("piecewise_linear.Quantile", "quantile", "the quantile to predict (default 0.5)"),
}

#: The loss that each of these options is the parameter of.
LOSS_OF_OPTION = {entry.option: name for name, entry in LOSSES.items() if entry.option}


def loss_class(name: str) -> "type[Loss]":
    """The class of a built-in loss."""
    if not (isinstance(name, str) and name in LOSSES):
        raise InputError(Option("loss"), f" {name!r} is not known; choose from {', '.join(LOSSES)}")
    module, _, kind = LOSSES[name].home.partition(".")
    return getattr(import_module(f"{__package__}.{module}"), kind)


def loss_names(classifies: bool) -> tuple[str, ...]:
    """The built-in losses for classes, or those for numbers."""
    return tuple(name for name in LOSSES if loss_class(name).classifies == classifies)


def is_builtin(loss: "Loss") -> bool:
    """Whether `make_loss(loss.name, **loss.parameters)` makes it again, so that a file can hold it."""
    return loss.name in LOSSES and type(loss) is loss_class(loss.name)


def make_loss(loss: "str | Loss", **options: float | None) -> "Loss":
    """A loss object as it is, or the loss of this name. It takes its own option and ignores the others and None."""
    from talweg.maths.losses.base import Loss

    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, type) and issubclass(loss, Loss):
        raise InputError(Option("loss"), f" must be an object and not its class: write {loss.__name__}()")
    kind, own = loss_class(loss), LOSSES[loss].option
    return kind.from_options(**{name: value for name, value in options.items() if name == own and value is not None})


def classification_loss(loss: "str | Loss", classes: int) -> "Loss":
    """The loss for this many classes. One with a single output is fitted one class against the rest."""
    return _for_task(loss, classifies=True).for_classes(classes)


def regression_loss(loss: "str | Loss", **options: float | None) -> "Loss":
    """As `make_loss`, for targets that are numbers."""
    return _for_task(loss, classifies=False, **options)


def _for_task(loss: "str | Loss", classifies: bool, **options: float | None) -> "Loss":
    if not isinstance(loss, str) or loss in LOSSES:
        made = make_loss(loss, **options)
        if made.classifies == classifies or not is_builtin(made):
            return made
        loss = made.name
    task, names = "classes" if classifies else "numbers", ", ".join(loss_names(classifies))
    raise InputError(Option("loss"), f" {loss!r} is not a loss for {task}; choose from {names}")
