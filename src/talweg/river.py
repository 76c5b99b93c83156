"""The online models as River estimators, for River's pipelines and evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

from talweg import online
from talweg.extras import extra
from talweg.maths.losses.base import Loss
from talweg.maths.methods.rule import Method

__all__ = ["Classifier", "Regressor"]

base = extra("river", "river.base")


class Classifier(base.Classifier):  # type: ignore[name-defined]
    """A River classifier around `talweg.online.Classifier`, which is kept as `model`.

    Parameters
    ----------
    loss, optimizer, alpha, l1_ratio, interact, hash_bits, classes
        As for `talweg.online.Classifier`.
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        optimizer: str | Method = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        interact: str | Sequence[Any] | None = None,
        hash_bits: int | None = None,
        classes: Sequence[Any] | None = None,
    ) -> None:
        # River reads the parameters back from attributes of the same names.
        self.loss = loss
        self.optimizer = optimizer
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.interact = interact
        self.hash_bits = hash_bits
        self.classes = classes
        self.model = online.Classifier(
            loss,
            optimizer=optimizer,
            alpha=alpha,
            l1_ratio=l1_ratio,
            interact=interact,
            hash_bits=hash_bits,
            classes=classes,
        )

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from one row.

        Parameters
        ----------
        x : dict
            Its features. Text is a category, and None or NaN is missing.
        y : hashable
            Its label.
        w : float
            Its weight, zero or more.
        """
        self.model.learn_one(x, y, w)

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """The probabilities of one row's classes. A hinge loss gives all to the best class.

        Parameters
        ----------
        x : dict
            Its features.

        Returns
        -------
        dict
            By label, for the classes that it has learned of.
        """
        return self.model.predict_proba_one(x)


class Regressor(base.Regressor):  # type: ignore[name-defined]
    """A River regressor around `talweg.online.Regressor`, which is kept as `model`.

    Parameters
    ----------
    loss, optimizer, alpha, l1_ratio, interact, hash_bits, power, quantile, delta, theta
        As for `talweg.online.Regressor`.
    """

    #: For pickles from before this option.
    theta = 1.0

    def __init__(
        self,
        loss: str | Loss = "squared",
        optimizer: str | Method = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        interact: str | Sequence[Any] | None = None,
        hash_bits: int | None = None,
        power: float = 1.5,
        quantile: float = 0.5,
        delta: float = 1.0,
        theta: float = 1.0,
    ) -> None:
        self.loss = loss
        self.optimizer = optimizer
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.interact = interact
        self.hash_bits = hash_bits
        self.power = power
        self.quantile = quantile
        self.delta = delta
        self.theta = theta
        self.model = online.Regressor(
            loss,
            optimizer=optimizer,
            alpha=alpha,
            l1_ratio=l1_ratio,
            interact=interact,
            hash_bits=hash_bits,
            power=power,
            quantile=quantile,
            delta=delta,
            theta=theta,
        )

    def learn_one(self, x: Mapping[Any, Any], y: float, w: float = 1.0) -> None:
        """Learn from one row.

        Parameters
        ----------
        x : dict
            Its features. Text is a category, and None or NaN is missing.
        y : float
            Its target.
        w : float
            Its weight, zero or more.
        """
        self.model.learn_one(x, y, w)

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """Predict one row's target.

        Parameters
        ----------
        x : dict
            Its features.

        Returns
        -------
        float
            The prediction, in the target's own unit.
        """
        return self.model.predict_one(x)
