"""Losses by the names that users give."""

from talweg.errors import InputError
from talweg.maths.losses import builtin as losses
from talweg.maths.losses.base import Loss
from talweg.maths.losses.softmax import Softmax

CLASSIFICATION = ("logistic", "hinge", "squared_hinge")
REGRESSION = ("squared", "poisson", "gamma", "tweedie", "huber", "quantile")


def classification_loss(loss: str | Loss, classes: int) -> Loss:
    """The loss for this many classes. One with a single output is fitted one class against the rest."""
    match loss:
        case Loss():
            return loss
        case "logistic":
            return losses.Logistic() if classes == 2 else Softmax(classes)
        case "hinge":
            return losses.Hinge()
        case "squared_hinge":
            return losses.SquaredHinge()
    raise InputError(f"loss {loss!r} is not a loss for classes; choose from {', '.join(CLASSIFICATION)}")


def regression_loss(loss: str | Loss, power: float = 1.5, quantile: float = 0.5, delta: float = 1.0) -> Loss:
    if loss == "tweedie" and power in (1, 2):
        loss = "poisson" if power == 1 else "gamma"
    match loss:
        case Loss():
            return loss
        case "squared":
            return losses.Squared()
        case "poisson":
            return losses.Poisson()
        case "gamma":
            return losses.Gamma()
        case "tweedie":
            return losses.Tweedie(power)
        case "huber":
            return losses.Huber(delta)
        case "quantile":
            return losses.Quantile(quantile=quantile)
    raise InputError(f"loss {loss!r} is not a loss for numbers; choose from {', '.join(REGRESSION)}")
