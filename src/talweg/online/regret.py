"""Regret: a learner's total loss, less that of the best fixed model in hindsight."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.blocks.matrix import Csr, Matrix
from talweg.errors import InputError
from talweg.glm.fit import Solution, fit_linear, linear_scores
from talweg.glm.result import Result
from talweg.glm.settings import Settings
from talweg.incremental.arrays import checked_amounts, checked_matrix
from talweg.inputs import check_range
from talweg.maths.bounds import online_gradient_regret_bound
from talweg.maths.constraints import L2Ball
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import classification_loss, loss_names, regression_loss
from talweg.maths.losses.softmax import Softmax
from talweg.online.models import Classifier, OnlineModel

#: The penalty of the fixed model, on standardised columns, where one with none has no proof.
SLIGHT = 1e-8


@dataclass(frozen=True)
class Regret:
    """The arrays have an entry for each round. Each round is compared with the one model that is best over all."""

    #: The learner's total up to that round, and the fixed model's.
    loss: np.ndarray = field(repr=False)
    best_loss: np.ndarray = field(repr=False)
    #: What theory promises up to that round; infinite where it promises nothing.
    bound: np.ndarray = field(repr=False)
    #: The fixed model, with a row for each score, and the batch solver's result for it.
    coef: np.ndarray
    intercept: np.ndarray
    result: Result = field(repr=False)

    @property
    def regret(self) -> np.ndarray:
        """Up to each round."""
        return self.loss - self.best_loss


class GradientDescent:
    """w ← Π(w − ηₜg) at ηₜ = D/(G√t), where Π projects onto the ball of this `radius` and D is its diameter.

    G is `lipschitz`, a bound on ‖g‖, or else the largest ‖g‖ so far. Either way the regret against any w in the ball
    is at most 1.5 DG√T. There is no intercept: add a column of ones. Two classes are coded 0 and 1.

    >>> GradientDescent(radius=1.0).progressive([[1.0], [1.0], [1.0]], [0.5, 0.5, 0.5]).round(2).tolist()
    [0.0, 1.0, -0.41]

    Zinkevich (2003), Online convex programming and generalized infinitesimal gradient ascent.
    """

    def __init__(self, loss: str | Loss = "squared", *, radius: float, lipschitz: float | None = None) -> None:
        self._classify = getattr(loss, "name", loss) in loss_names(classifies=True)
        self.loss = classification_loss(loss, 2) if self._classify else regression_loss(loss)
        self.radius, self.lipschitz, self._ball = radius, lipschitz, L2Ball(radius)
        if lipschitz is not None:
            check_range(self, "lipschitz", 0)
        self.weights: np.ndarray | None = None
        self.rounds, self._largest = 0, 0.0

    def progressive(self, X: Any, y: Any) -> np.ndarray:
        """Score each row in turn, then learn from it. Returns the scores."""
        return self._play(*self._checked(X, y))[0]

    def _checked(self, X: Any, y: Any) -> tuple[Matrix, np.ndarray]:
        X, y = checked_matrix(X), checked_amounts(y, self.loss)
        width = X.shape[1] if self.weights is None else len(self.weights)
        if X.shape != (len(y), width):
            raise InputError(f"X has the shape {X.shape}, and must have the shape {(len(y), width)}")
        if self._classify and not np.isin(y, (0, 1)).all():
            raise InputError(f"under the {self.loss.name} loss y must hold 0 and 1, not {y[y * (1 - y) != 0][0]:g}")
        return X, y

    def _play(self, X: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores, and the bound after each round."""
        w = np.zeros(X.shape[1]) if self.weights is None else self.weights.copy()
        scores, sizes, largest = np.empty(len(y)), np.empty(len(y)), self._largest
        for i, target in enumerate(y):
            span = slice(*X.indptr[i : i + 2]) if isinstance(X, Csr) else slice(None)
            where, x = (X.indices[span], X.data[span]) if isinstance(X, Csr) else (span, X[i])
            scores[i] = x @ w[where]
            g = float(self.loss.slope(target, scores[i])) * x.astype(float)
            largest = max(largest, math.sqrt(g @ g))
            if self.lipschitz and largest > self.lipschitz * (1 + 1e-12):
                raise InputError(
                    f"the gradient of row {i} has the length {largest:g}, above lipschitz={self.lipschitz:g}"
                )
            sizes[i] = self.lipschitz or largest
            if sizes[i]:
                w[where] -= 2 * self.radius / (sizes[i] * math.sqrt(self.rounds + i + 1)) * g
                w = self._ball.project(w)
        rounds = self.rounds + np.arange(1, len(y) + 1)
        self.weights, self.rounds, self._largest = w, self.rounds + len(y), largest
        return scores, online_gradient_regret_bound(rounds, sizes, 2 * self.radius)  # type: ignore[arg-type]


def regret(learner: Any, X: Any, y: Any, *, loss: str | Loss | None = None, delay: int = 0) -> Regret:
    """Run a learner over the rows, which trains it, and compare it with the best fixed linear model of them.

    `learner` is one of this module's. Or it is an array of the scores that any other learner issued, with their `loss`.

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
    if not (matrix := checked_matrix(X)).shape[0]:
        raise InputError("X has no rows")
    if isinstance(learner, GradientDescent):
        return _within_ball(learner, *learner._checked(X, y))
    labels: list[Any] = []
    if isinstance(learner, OnlineModel):
        chosen, scores, y, labels = _played(learner, X, y, delay)
    elif getattr(loss, "name", loss) in loss_names(classifies=True):
        found, y = np.unique(y, return_inverse=True)
        chosen, scores, labels = classification_loss(loss or "", len(found)), learner, found.tolist()
    else:
        chosen, scores = regression_loss(loss or ""), learner
    y, shape = checked_amounts(y, chosen), (matrix.shape[0], len(labels) if len(labels) > 2 else 1)
    if len(y) != shape[0] or np.shape(scores) not in (shape, shape[:1] if shape[1] == 1 else None):
        raise InputError(f"for these rows y must have the shape {shape[:1]}, and the scores the shape {shape}")
    if len(labels) == 1:
        raise InputError(f"a fixed model needs two classes or more, but y has only {labels}")
    best = fit_linear(matrix, y, chosen, Settings(alpha=0.0), labels=labels)
    if not best.result.converged:
        best = fit_linear(matrix, y, chosen, Settings(alpha=SLIGHT, standardize=True), labels=labels)
    return _compared(chosen, matrix, y, np.reshape(scores, shape), np.full(len(y), math.inf), best)


def _played(model: OnlineModel, X: Any, y: Any, delay: int) -> tuple[Loss, np.ndarray, np.ndarray, list[Any]]:
    """Its classes are declared first, since a class that cannot be predicted has an infinite loss."""
    learner, labels, y = model._learner, model._labels, np.asarray(y)
    if not isinstance(model, Classifier):
        loss = learner.config.loss
        if learner["delta"]:  # a loss must stay the same from round to round
            loss = regression_loss("huber", delta=learner["delta"] * (float(checked_amounts(y, loss).std()) or 1.0))
        return loss, np.vstack([piece.values for piece in model._progressive(X, y, None, delay)]), y, []
    found, codes = np.unique(y, return_inverse=True)
    if absent := labels.codes.keys() - set(found.tolist()):
        raise InputError(f"the learner knows the class {absent.pop()!r}, which y lacks, so no fixed model is best")
    labels.declare(found.tolist(), learner)
    scores = np.vstack([labels.scores(learner, piece) for piece in model._progressive(X, y, None, delay)])
    if len(found) <= 2:
        scores = scores[:, -1:] * (2 if learner.config.loss.link == "logit" else 1)
    return learner.config.loss_for(len(found)), scores, codes, found.tolist()


def _within_ball(learner: GradientDescent, X: Matrix, y: np.ndarray) -> Regret:
    """The best model in a ball is the ridge model whose penalty just keeps it inside."""
    scores, bounds = learner._play(X, y)
    loss, radius = learner.loss, learner.radius

    def ridge(alpha: float) -> tuple[Solution, bool]:
        found = fit_linear(X, y, loss, Settings(alpha=alpha, fit_intercept=False))
        return found, bool(np.linalg.norm(found.coef) <= radius)

    # At any alpha, alpha‖w‖²/2 is at most the mean loss of w = 0.
    high = 2 * (float(np.mean(loss.value(y, np.zeros(len(y))))) - max(loss.floor, -1e100)) / radius**2 or 1.0
    low = SLIGHT * high
    best, inside = ridge(low)
    if not inside:
        best = ridge(high)[0]
        while high > low * (1 + 1e-6):
            found, inside = ridge(middle := math.sqrt(low * high))
            low, high, best = (low, middle, found) if inside else (middle, high, best)
    return _compared(loss, X, y, scores[:, None], bounds, best)


def _compared(loss: Loss, X: Matrix, y: np.ndarray, scores: np.ndarray, bounds: np.ndarray, best: Solution) -> Regret:
    against_the_rest = scores.shape[1] > 1 and not isinstance(loss, Softmax)
    targets = 1.0 * (y[:, None] == np.arange(scores.shape[1])) if against_the_rest else y[:, None]
    losses = (
        loss.value(targets, z).sum(axis=1).cumsum() for z in (scores, linear_scores(X, best.coef, best.intercept))
    )
    return Regret(next(losses), next(losses), bounds, *best)
