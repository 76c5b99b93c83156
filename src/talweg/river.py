"""The online models as River estimators, for River's pipelines and evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

from talweg import online
from talweg.extras import extra
from talweg.maths.losses.base import Loss
from talweg.maths.methods.rule import Method

__all__ = ["Classifier", "Regressor"]

base = extra("river", "river.base")


def _frame_like(X: Any, columns: Mapping[Any, Any]) -> Any:
    """A frame of the same library as X, with its index. Only pandas takes names that are not text."""
    if hasattr(X, "iloc"):
        return type(X)(columns, index=X.index)
    named = {str(name): values for name, values in columns.items()}
    return X.from_pydict(named) if hasattr(X, "from_pydict") else type(X)(named)


def _series_like(X: Any, values: Any, name: Any) -> Any:
    """A column of the same library as X, with its index."""
    if hasattr(X, "iloc"):
        return _frame_like(X, {"": values})[""].rename(name)
    name = "" if name is None else str(name)
    return _frame_like(X, {name: values})[name]


class Classifier(base.MiniBatchClassifier):  # type: ignore[name-defined]
    """A River classifier around `talweg.online.Classifier`, which is kept as `model`.

    Parameters
    ----------
    loss, optimizer, alpha, l1_ratio, interact, hash_bits, classes
        As for `talweg.online.Classifier`.
    """

    #: The name of the last series of labels. River's own models give it to their predictions.
    _y_name = None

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
            The row's weight, zero or more.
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

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from each row in turn, as `learn_one` would.

        Parameters
        ----------
        X : pandas, Polars or Arrow table
            The rows. Columns may come and go between calls.
        y : series
            Their labels, by position.
        w : float or series
            The rows' weights, zero or more.
        """
        self.model.learn_many(X, y, w)
        self._y_name = getattr(y, "name", None)

    def predict_many(self, X: Any) -> Any:
        """Predict each row's label.

        Parameters
        ----------
        X : pandas, Polars or Arrow table
            The rows.

        Returns
        -------
        series
            Of the same library, and with the same index.
        """
        return _series_like(X, self.model.predict_many(X), self._y_name)

    def predict_proba_many(self, X: Any) -> Any:
        """The probabilities of each row's classes.

        Parameters
        ----------
        X : pandas, Polars or Arrow table
            The rows.

        Returns
        -------
        table
            Of the same library, and with the same index. It has a column for each class that has been learned of.
        """
        return _frame_like(X, self.model.predict_proba_many(X))


class Regressor(base.MiniBatchRegressor):  # type: ignore[name-defined]
    """A River regressor around `talweg.online.Regressor`, which is kept as `model`.

    Parameters
    ----------
    loss, optimizer, alpha, l1_ratio, interact, hash_bits, power, quantile, delta, theta
        As for `talweg.online.Regressor`.
    """

    #: For pickles from before this option.
    theta = 1.0
    #: As in `Classifier`.
    _y_name = None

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
            The row's weight, zero or more.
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

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from each row in turn, as `learn_one` would.

        Parameters
        ----------
        X : pandas, Polars or Arrow table
            The rows. Columns may come and go between calls.
        y : series
            Their targets, by position.
        w : float or series
            The rows' weights, zero or more.
        """
        self.model.learn_many(X, y, w)
        self._y_name = getattr(y, "name", None)

    def predict_many(self, X: Any) -> Any:
        """Predict each row's target.

        Parameters
        ----------
        X : pandas, Polars or Arrow table
            The rows.

        Returns
        -------
        series
            Of the same library, and with the same index.
        """
        return _series_like(X, self.model.predict_many(X), self._y_name)
