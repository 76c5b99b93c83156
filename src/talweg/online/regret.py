"""Regret: a learner's total loss, less that of the best fixed model in hindsight."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.blocks.matrix import Csr, Matrix
from talweg.errors import InputError
from talweg.glm.fit import Solution, fit_linear
from talweg.glm.predict import linear_scores
from talweg.glm.result import Result
from talweg.glm.settings import Settings
from talweg.incremental.arrays import checked_amounts, checked_matrix
from talweg.inputs import LARGEST, check_range
from talweg.maths.bounds import online_gradient_regret_bound
from talweg.maths.constraints import L2Ball
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import classification_loss, make_loss, regression_loss
from talweg.online.models import Classifier, OnlineModel

#: The penalty of the fixed model, on standardised columns, where one with none has no proof.
SMALL_RIDGE = 1e-8
#: The penalty that keeps the fixed model inside a ball is found to this relative error. The loss is then off by less.
RIDGE_TOLERANCE = 1e-6
#: A gradient may exceed its stated bound by this part, which is rounding.
NORM_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Regret:
    """A learner's losses beside those of the one fixed model that is best over all the rounds.

    Parameters
    ----------
    loss, best_loss : ndarray of shape (rounds,)
        The learner's total up to each round, and the fixed model's.
    bound : ndarray of shape (rounds,)
        The regret that theory allows up to each round. It is infinite where theory says nothing.
    coef, intercept : ndarray
        The fixed model, with a row for each score.
    result : Result
        The batch solver's result for it.
    """

    loss: np.ndarray = field(repr=False)
    best_loss: np.ndarray = field(repr=False)
    bound: np.ndarray = field(repr=False)
    coef: np.ndarray
    intercept: np.ndarray
    result: Result = field(repr=False)

    @property
    def regret(self) -> np.ndarray:
        """`loss` less `best_loss`, up to each round."""
        return self.loss - self.best_loss


class GradientDescent:
    """Projected online gradient descent: w ← Π(w − ηₜg) at ηₜ = D/(G√t), on a ball of diameter D.

    The regret against any w in the ball is at most 1.5 DG√T. There is no intercept: add a column of ones.

    Parameters
    ----------
    loss : str or Loss
        Two classes are coded 0 and 1.
    radius : float
        The radius of the ball that Π projects onto, which is centred at zero.
    lipschitz : float, optional
        G, a bound on ‖g‖. By default G is the largest ‖g‖ so far.

    Examples
    --------
    >>> GradientDescent(radius=1.0).progressive([[1.0], [1.0], [1.0]], [0.5, 0.5, 0.5]).round(2).tolist()
    [0.0, 1.0, -0.41]

    References
    ----------
    Zinkevich (2003), Online convex programming and generalized infinitesimal gradient ascent.
    """

    def __init__(self, loss: str | Loss = "squared", *, radius: float, lipschitz: float | None = None) -> None:
        self._classify = make_loss(loss).classifies
        self.loss = classification_loss(loss, 2) if self._classify else regression_loss(loss)
        self.radius = radius
        self.lipschitz = lipschitz
        self._ball = L2Ball(radius)
        if lipschitz is not None:
            check_range(self, "lipschitz", 0)
        self.weights: np.ndarray | None = None
        self.rounds = 0
        self._largest = 0.0

    def progressive(self, X: Any, y: Any) -> np.ndarray:
        """Score each row in turn, then learn from it.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, columns)
            The rows, in order.
        y : array of shape (rows,)
            Their targets.

        Returns
        -------
        ndarray of shape (rows,)
            The score of each row before it was learned from.
        """
        X, y = self._checked(X, y)
        scores, _ = self._run(X, y)
        return scores

    def _checked(self, X: Any, y: Any) -> tuple[Matrix, np.ndarray]:
        X = checked_matrix(X)
        y = checked_amounts(y, self.loss)
        width = X.shape[1] if self.weights is None else len(self.weights)
        if X.shape != (len(y), width):
            raise InputError(f"X has the shape {X.shape}, and must have the shape {(len(y), width)}")
        if self._classify and not np.isin(y, (0, 1)).all():
            other = y[~np.isin(y, (0, 1))][0]
            raise InputError(f"under the {self.loss.name} loss y must hold 0 and 1, not {other:g}")
        return X, y

    def _run(self, X: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores, and the bound after each round."""
        w = np.zeros(X.shape[1]) if self.weights is None else self.weights.copy()
        scores, lipschitz = np.empty(len(y)), np.empty(len(y))
        largest = self._largest
        diameter = 2 * self.radius
        for i, target in enumerate(y):
            columns, x = _row(X, i)
            scores[i] = x @ w[columns]
            gradient = float(self.loss.slope(target, scores[i])) * x.astype(float)
            largest = max(largest, math.sqrt(gradient @ gradient))
            if self.lipschitz and largest > self.lipschitz * (1 + NORM_TOLERANCE):
                raise InputError(
                    f"the gradient of row {i} has the length {largest:g}, above lipschitz={self.lipschitz:g}"
                )
            lipschitz[i] = self.lipschitz or largest
            if lipschitz[i]:
                w[columns] -= diameter / (lipschitz[i] * math.sqrt(self.rounds + i + 1)) * gradient
                w = self._ball.project(w)
        rounds = self.rounds + np.arange(1, len(y) + 1)
        self.weights = w
        self.rounds += len(y)
        self._largest = largest
        return scores, online_gradient_regret_bound(rounds, lipschitz, diameter)  # type: ignore[arg-type]


def _row(X: Matrix, i: int) -> tuple[Any, np.ndarray]:
    """An index of the columns that row i has, and its values."""
    if isinstance(X, Csr):
        span = slice(X.indptr[i], X.indptr[i + 1])
        return X.indices[span], X.data[span]
    return slice(None), X[i]


def regret(learner: Any, X: Any, y: Any, *, loss: str | Loss | None = None, delay: int = 0) -> Regret:
    """Run a learner over the rows, which trains it, and compare it with the best fixed linear model of them.

    Parameters
    ----------
    learner : Classifier, Regressor, GradientDescent or array
        An array holds the scores that any other learner gave the rows, each before it saw the target.
    X : array or sparse matrix of shape (rows, columns)
        The rows, in order.
    y : array of shape (rows,)
        Their targets or labels.
    loss : str or Loss, optional
        The loss of an array of scores. A learner has its own.
    delay : int
        By how many rows the targets are late, for a Classifier or a Regressor.

    Returns
    -------
    Regret
        The totals up to each round, and the fixed model.

    Examples
    --------
    >>> from talweg.online import Regressor
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> found = regret(Regressor(), X, X @ [1.0, -2.0])
    >>> found.coef.round(6).tolist(), found.regret.shape
    ([[1.0, -2.0]], (500,))
    """
    if isinstance(learner, OnlineModel | GradientDescent) == (loss is not None):
        raise InputError("give either a learner, which has its own loss, or an array of scores with loss=")
    if delay and not isinstance(learner, OnlineModel):
        raise InputError("delay needs a Classifier or a Regressor")
    matrix = checked_matrix(X)
    count = matrix.shape[0]
    if not count:
        raise InputError("X has no rows")
    if isinstance(learner, GradientDescent):
        matrix, y = learner._checked(X, y)
        return _within_ball(learner, matrix, y)
    labels: list[Any] = []
    if loss is None:
        chosen, scores, y, labels = _progressive_scores(learner, X, y, delay)
    elif make_loss(loss).classifies:
        distinct, y = np.unique(y, return_inverse=True)
        labels = distinct.tolist()
        chosen = classification_loss(loss, len(labels))
        scores = learner
    else:
        chosen = regression_loss(loss)
        scores = learner
    y = checked_amounts(y, chosen)
    shape = count, len(labels) if len(labels) > 2 else 1
    allowed = [shape] if len(labels) > 2 else [shape, (count,)]
    if len(y) != count or np.shape(scores) not in allowed:
        raise InputError(f"for these rows y must have the shape {(count,)}, and the scores the shape {shape}")
    if len(labels) == 1:
        raise InputError(f"a fixed model needs two classes or more, but y has only {labels}")
    best = fit_linear(matrix, y, chosen, Settings(alpha=0.0), labels=labels)
    if not best.result.converged:
        best = fit_linear(matrix, y, chosen, Settings(alpha=SMALL_RIDGE, standardize=True), labels=labels)
    return _compare(chosen, matrix, y, np.reshape(scores, shape), np.full(len(y), math.inf), best)


def _progressive_scores(
    model: OnlineModel, X: Any, y: Any, delay: int
) -> tuple[Loss, np.ndarray, np.ndarray, list[Any]]:
    """Run a model over the rows. Returns its loss, its scores, the targets or their codes, and the sorted labels."""
    learner, labels = model._learner, model._labels
    y = np.asarray(y)
    loss = learner.config.loss
    if not isinstance(model, Classifier):
        if learner["delta"]:  # the learner's follows the running deviation, but regret needs one loss for all rounds
            loss = loss.rescaled(float(checked_amounts(y, loss).std()) or 1.0)
        return loss, np.vstack([piece.values for piece in model._progressive(X, y, None, delay)]), y, []
    distinct, codes = np.unique(y, return_inverse=True)
    classes = distinct.tolist()
    absent = labels.codes.keys() - set(classes)
    if absent:
        raise InputError(f"the learner knows the class {absent.pop()!r}, which y lacks, so no fixed model is best")
    labels.declare(classes, learner)  # a class that cannot be predicted would have an infinite loss
    scores = np.vstack([labels.scores(learner, piece) for piece in model._progressive(X, y, None, delay)])
    if len(classes) <= 2:  # back to one score, of which under the logit link each class has half
        scores = scores[:, -1:] * (2 if loss.link == "logit" else 1)
    return learner.config.loss_for(len(classes)), scores, codes, classes


def _within_ball(learner: GradientDescent, X: Matrix, y: np.ndarray) -> Regret:
    """The best model in a ball is the ridge model whose penalty just keeps it inside."""
    scores, bounds = learner._run(X, y)
    loss, radius = learner.loss, learner.radius

    def ridge(alpha: float) -> tuple[Solution, bool]:
        found = fit_linear(X, y, loss, Settings(alpha=alpha, fit_intercept=False))
        return found, bool(np.linalg.norm(found.coef) <= radius)

    # At any alpha, alpha‖w‖²/2 is at most the mean loss of w = 0 above the floor, so at `high` the model is inside.
    height = float(np.mean(loss.value(y, np.zeros(len(y))))) - max(loss.floor, -LARGEST)
    high = 2 * height / radius**2 or 1.0
    low = SMALL_RIDGE * high
    best, inside = ridge(low)
    if not inside:
        best, _ = ridge(high)
        while high > low * (1 + RIDGE_TOLERANCE):
            middle = math.sqrt(low * high)
            found, inside = ridge(middle)
            if inside:
                high = middle
                best = found
            else:
                low = middle
    return _compare(loss, X, y, scores[:, None], bounds, best)


def _compare(loss: Loss, X: Matrix, y: np.ndarray, scores: np.ndarray, bounds: np.ndarray, best: Solution) -> Regret:
    targets = y[:, None]
    if scores.shape[1] > loss.outputs:  # each class against the rest
        targets = (targets == np.arange(scores.shape[1])).astype(float)

    def cumulative_loss(z: np.ndarray) -> np.ndarray:
        return loss.value(targets, z).sum(axis=1).cumsum()

    best_loss = cumulative_loss(linear_scores(X, best.coef, best.intercept))
    return Regret(cumulative_loss(scores), best_loss, bounds, best.coef, best.intercept, best.result)
