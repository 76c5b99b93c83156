"""One forecast from the predictions of many experts."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.blocks.matrix import read_only
from talweg.errors import InputError
from talweg.experts.learners import Hedge
from talweg.experts.rounds import Tangents, Totals, add_regret
from talweg.inputs import numbers
from talweg.kernels import callbacks
from talweg.maths.elementary import Value
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import is_builtin, loss_class, loss_names, regression_loss


@dataclass(frozen=True)
class Forecasts:
    """A row for each round of a run. Totals include the rounds before the run.

    Parameters
    ----------
    rounds : ndarray
        How many rounds had been played when this one ended.
    weights, forecast : ndarray
        As they were in the round, before its outcome was seen.
    loss, regret, bound : ndarray
        The forecaster's own, after the round.
    """

    rounds: np.ndarray
    weights: np.ndarray
    forecast: np.ndarray
    loss: np.ndarray
    regret: np.ndarray
    bound: np.ndarray


class Forecaster:
    """A weighted mean of experts' predictions, which does nearly as well as the best fixed weights in hindsight.

    Its learner is given each prediction's loss along the tangent at the forecast. A convex loss lies above its tangent,
    so `bound` holds against every weighted mean, and not only against each expert.

    Parameters
    ----------
    experts : int, Hedge or FixedShare
        Their number, or an unused learner to set the weights, which is copied.
    loss : str or Loss
        "squared", "huber", "quantile", or any convex loss of the prediction itself.
    quantile : float
        For "quantile", the one to forecast.
    delta : float
        For "huber", the error at which the loss turns linear.

    Attributes
    ----------
    loss : float
        The total loss of its forecasts so far.

    Examples
    --------
    >>> f = Forecaster(2)
    >>> _ = f.run([[9, 13]] * 500, [10] * 500)
    >>> f.weights.round(2), round(f.predict([19, 23]))
    (array([0.75, 0.25]), 20)

    References
    ----------
    Cesa-Bianchi and Lugosi (2006), Prediction, learning, and games, section 2.5.
    """

    def __init__(
        self, experts: int | Hedge, loss: str | Loss = "squared", *, quantile: float = 0.5, delta: float = 1.0
    ) -> None:
        if not (isinstance(experts, int | np.integer) or (isinstance(experts, Hedge) and not experts.rounds)):
            raise InputError(f"experts must be a whole number, or a Hedge or FixedShare not yet used, not {experts!r}")
        usable = [name for name in loss_names(classifies=False) if loss_class(name).link == "identity"]
        if not (loss.link == "identity" if isinstance(loss, Loss) else loss in usable):
            raise InputError(f"loss must be {', '.join(usable)} or your own Loss of a prediction, not {loss!r}")
        self._learner = deepcopy(experts) if isinstance(experts, Hedge) else Hedge(int(experts))
        self._loss = regression_loss(loss, quantile=quantile, delta=delta)
        #: The total loss of the forecasts, and how far it exceeds that of each expert.
        self.loss = 0.0
        self._excess = np.zeros(self._learner.n_experts)

    @property
    def weights(self) -> np.ndarray:
        """The weight of each expert in the next forecast."""
        return self._learner.probabilities

    @property
    def rounds(self) -> int:
        """The number of rounds that it has learned from."""
        return self._learner.rounds

    @property
    def regret(self) -> float:
        """`loss` less that of the best expert in hindsight. It is negative where the mean beats them all."""
        return float(self._excess.max())

    @property
    def bound(self) -> float:
        """What `regret` is proved not to exceed."""
        return float(self._bound(self._learner._totals))

    def predict(self, predictions: Any) -> Any:
        """Forecast without learning.

        Parameters
        ----------
        predictions : array of shape (n_experts,) or (rounds, n_experts)
            The prediction of each expert.

        Returns
        -------
        float or ndarray
            The forecast, or one for each row.
        """
        rows = self._learner._rows("predictions", predictions)
        forecasts = np.clip(rows @ self.weights, rows.min(axis=1), rows.max(axis=1))
        return float(forecasts[0]) if np.shape(predictions) == rows.shape[1:] else forecasts

    def update(self, predictions: Any, outcomes: Any) -> None:
        """Learn from one round, or from many.

        Parameters
        ----------
        predictions : array of shape (n_experts,) or (rounds, n_experts)
            The prediction of each expert.
        outcomes : float or array of shape (rounds,)
            What happened.
        """
        self.run(predictions, outcomes)

    def run(self, predictions: Any, outcomes: Any) -> Forecasts:
        """Forecast each round and then learn from it.

        Parameters
        ----------
        predictions : array of shape (n_experts,) or (rounds, n_experts)
            The prediction of each expert.
        outcomes : float or array of shape (rounds,)
            What happened.

        Returns
        -------
        Forecasts
            A row for each round.
        """
        rows = read_only(self._learner._rows("predictions", predictions))
        y = np.array(numbers("outcomes", outcomes), ndmin=1)
        if y.shape != rows.shape[:1]:
            raise InputError(f"outcomes must hold a number for each of {len(rows)} rounds; its shape is {y.shape}")
        address, settings = callbacks.slopes(self._loss)
        sign_only = not self._loss.smooth and is_builtin(self._loss)
        forecast, slopes, regret = np.empty_like(y), np.empty_like(y), np.empty_like(y)
        tangents = Tangents(address, settings, sign_only, y, forecast, slopes, np.empty(2))
        weights, totals = self._learner._play(rows, tangents=tangents)

        own = np.asarray(self._loss.value(y, forecast), float)
        of_experts = np.asarray(self._loss.value(y[:, None], rows), float)
        excess = self._excess.copy()
        add_regret(excess, rows, tangents, own, of_experts, regret)
        loss = np.append(self.loss, own).cumsum()
        self.loss = float(loss[-1])
        self._excess = excess
        return Forecasts(totals.rounds.astype(int), weights, forecast, loss[1:], regret, self._bound(totals))

    def _bound(self, totals: Totals) -> Value:
        """The learner's bound, and what rounding the forecasts has cost.

        At exact weighted means the learner's own tangent loss would be zero. It is negative where they rounded for the
        worse, which counts when the experts differ only in their last digits.
        """
        return self._learner._bound(totals) + np.maximum(-totals.loss, 0.0)
