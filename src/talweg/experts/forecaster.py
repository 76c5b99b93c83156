"""One forecast from the predictions of many experts."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.experts.learners import Hedge
from talweg.inputs import numbers
from talweg.kernels import callbacks
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import regression_loss

LOSSES = ("squared", "huber", "quantile")


@dataclass(frozen=True)
class Forecasts:
    """A row for each round of a run. Totals include the rounds before the run."""

    rounds: np.ndarray
    #: Both as they were in the round, before its outcome was seen.
    weights: np.ndarray
    forecast: np.ndarray
    loss: np.ndarray
    regret: np.ndarray
    bound: np.ndarray


class Forecaster:
    """A weighted mean of experts' predictions, which does nearly as well as the best fixed weights in hindsight.

    `experts` is their number, or a new `Hedge` or `FixedShare` to set the weights. That learner is given each
    prediction's loss along the tangent at the forecast. A convex loss lies above its tangent, so the learner's `bound`
    holds against every weighted mean, and not only against each expert.

    >>> f = Forecaster(2)
    >>> _ = f.run([[9, 13]] * 500, [10] * 500)
    >>> f.weights.round(2), round(f.predict([19, 23]))
    (array([0.75, 0.25]), 20)

    Cesa-Bianchi and Lugosi (2006), Prediction, learning, and games, section 2.5.
    """

    def __init__(
        self, experts: int | Hedge, loss: str | Loss = "squared", *, quantile: float = 0.5, delta: float = 1.0
    ) -> None:
        if not (isinstance(experts, int | np.integer) or (isinstance(experts, Hedge) and not experts.rounds)):
            raise InputError(f"experts must be a whole number, or a Hedge or FixedShare not yet used, not {experts!r}")
        if not (loss.link == "identity" if isinstance(loss, Loss) else loss in LOSSES):
            raise InputError(f"loss must be {', '.join(LOSSES)} or your own Loss of a prediction, not {loss!r}")
        self._learner = deepcopy(experts) if isinstance(experts, Hedge) else Hedge(int(experts))
        self._loss = regression_loss(loss, quantile=quantile, delta=delta)
        #: The total loss of the forecasts, and how far it exceeds that of each expert.
        self.loss, self._excess = 0.0, np.zeros(self._learner.n_experts)

    @property
    def weights(self) -> np.ndarray:
        return self._learner.probabilities

    @property
    def rounds(self) -> int:
        return self._learner.rounds

    @property
    def regret(self) -> float:
        """`loss` less that of the best expert in hindsight. It is negative where the mean beats them all."""
        return float(self._excess.max())

    @property
    def bound(self) -> float:
        """What `regret` is proved not to exceed."""
        return self._learner.bound

    def predict(self, predictions: Any) -> Any:
        """The forecast from a prediction by each expert, or from each row of them. Nothing is learned."""
        rows = self._learner._rows("predictions", predictions)
        forecasts = np.clip(rows @ self.weights, rows.min(axis=1), rows.max(axis=1))
        return float(forecasts[0]) if np.shape(predictions) == rows.shape[1:] else forecasts

    def update(self, predictions: Any, outcomes: Any) -> None:
        """Learn from the predictions and the outcome of one round, or of many."""
        self.run(predictions, outcomes)

    def run(self, predictions: Any, outcomes: Any) -> Forecasts:
        """Forecast each round and then learn from it, with a record of every round."""
        learner = self._learner
        rows, y = learner._rows("predictions", predictions), np.atleast_1d(numbers("outcomes", outcomes))
        if y.shape != rows.shape[:1]:
            raise InputError(f"outcomes must hold a number for each of {len(rows)} rounds; its shape is {y.shape}")
        played, tally, forecast = learner._play(rows, True, callbacks.slopes(self._loss), y)
        own = self._loss.value(y, forecast)
        loss = np.append(self.loss, own).cumsum()
        excess = np.vstack([self._excess, own[:, None] - self._loss.value(y[:, None], rows)]).cumsum(axis=0)
        self.loss, self._excess = float(loss[-1]), excess[-1].copy()
        regret = excess[1:].max(axis=1)
        return Forecasts(tally.rounds.astype(int), played, forecast, loss[1:], regret, learner._bound(tally))
