"""The state behind the estimators' `partial_fit`."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from talweg.compiler.clock import working_time
from talweg.errors import InputError
from talweg.glm.checks import check_offset, check_weight
from talweg.glm.fit import Solution
from talweg.glm.predict import linear_scores
from talweg.glm.result import Progress, Result
from talweg.incremental.arrays import as_rows, checked_amounts, checked_matrix, checked_weights
from talweg.incremental.config import LearnerConfig
from talweg.incremental.labels import Labels, check_no_missing
from talweg.incremental.learner import OnlineLearner
from talweg.incremental.memory import check_room
from talweg.incremental.summary import measures, method_name
from talweg.maths.penalties.options import make_penalty
from talweg.wording import counted, listed


class PartialFit:
    """An online learner for the columns of an array, of which column j has slot j + 1.

    Parameters
    ----------
    config : LearnerConfig
        The estimator's settings.
    width : int
        The number of columns.
    start : tuple or None
        The coefficients, intercepts and classes of an earlier full fit. An adaptive learner fits only what that leaves.
    """

    def __init__(self, config: LearnerConfig, width: int, start: tuple[Any, Any, Any] | None) -> None:
        self.learner = OnlineLearner(config)
        self.labels = Labels()
        self.width = width
        check_room(self.learner, width + 1, len(start[2]) if start else 0, hashes=False)
        self.learner.reserve(width + 1)
        #: The full fit, with a row for each score and the intercept last.
        self.base: np.ndarray | None = None
        if start:
            coef, intercept, classes = start
            self.labels.declare(classes, self.learner)
            W = np.column_stack([np.atleast_2d(coef), np.atleast_1d(intercept)])
            if config.adaptive:
                self.base = W
                self.learner.favour_slowest()
            else:
                values = slice(0, 2 * (width + 1), 2)  # the first coordinate of each slot, from the intercept's on
                self.learner.state.coef[values, : self.learner.outputs, 0] = np.roll(W, 1, axis=1).T

    def learn(self, X: Any, y: np.ndarray, weight: Any, offset: Any, classes: Any, class_weight: Any) -> Solution:
        """Make one pass over a batch. One that is refused changes nothing.

        Parameters
        ----------
        X, y, weight, offset, classes
            As `partial_fit` was given them.
        class_weight : mapping or None
            A factor on the weight of each label's rows.

        Returns
        -------
        Solution
            The model so far, with classes in sorted order.
        """
        began = working_time()
        learner = self.learner
        X = checked_matrix(X)
        weight = checked_weights(weight, len(y))
        labels = Labels(self.labels.codes)
        declared = []
        if learner.config.classify:
            weight = weight * _class_factors(class_weight, y)
            if classes is not None:
                check_no_missing(classes)
                labels.add(np.unique(classes).tolist())
            declared = list(labels.codes)
            y = labels.encode(y, weight)
            if len({isinstance(label, str) for label in labels.codes}) > 1:
                raise InputError(f"the labels must be all text or all numbers, not {listed(list(labels.codes))}")
        else:
            y = checked_amounts(y, learner.config.loss)
        offset = check_offset(offset, len(y), len(labels.codes) if len(labels.codes) > 2 else 1)
        if offset is not None or self.base is not None:  # an offset needs its class from the start
            declared = list(labels.codes)
        check_room(learner, learner.slots, len(labels.codes), hashes=False)
        self.labels.declare(declared, learner)
        self.labels = labels
        offsets = np.zeros((len(y), 0)) if offset is None else self._by_code(offset)
        if self.base is not None:
            base = self._grown(self.base)
            offsets = linear_scores(X, base[:, :-1], base[:, -1]) + (0.0 if offset is None else offsets)
        for rows in as_rows(X, np.column_stack([y, weight, offsets]), lambda columns: columns.astype(np.uint32) + 1):
            deque(learner.run(rows), maxlen=0)  # the predictions are not wanted
        return self._solution(working_time() - began)

    def _order(self) -> list[int]:
        """The codes of the sorted labels."""
        return [self.labels.codes[label] for label in self.labels.sorted]

    def _by_code(self, offset: np.ndarray) -> np.ndarray:
        """Offsets for sorted classes, as offsets for their codes."""
        order = self._order()
        if len(order) > 2:
            return offset[:, np.argsort(order)]
        return -offset if order == [1, 0] else offset

    def _grown(self, W: np.ndarray) -> np.ndarray:
        """With a row for each class that has come since."""
        if len(W) == 1 and self.learner.outputs > 1:
            W = self.learner.both_sides(W, 0)
        return np.pad(W, ((0, self.learner.outputs - len(W)), (0, 0)))

    def _solution(self, seconds: float) -> Solution:
        learner, config = self.learner, self.learner.config
        order = self._order()
        intercept, coef, _ = learner.coefficients()
        W = np.column_stack([coef[:, 1:], intercept]) + (0.0 if self.base is None else self._grown(self.base))
        if not np.isfinite(W).all():
            raise learner.diverged()
        if config.classify and len(order) < 2:  # any negative score predicts the only class
            W[:, :-1] = 0.0
            W[:, -1] = -1.0
        if len(order) > 2:
            W = W[order]
        elif order == [1, 0]:
            W = -W
        rows = counted(int(learner["steps"]), "row")
        objective = measures(learner)["loss"]
        if not config.standardize:
            objective += make_penalty(config.alpha, config.l1_ratio, np.ones(self.width)).value(W)
        message = f"partial_fit has learned from {rows}, once each, which proves nothing. For a certificate, call fit."
        method = method_name(learner) if config.method else "a mix of AdaGrad learners"
        trace = (Progress(1, 1.0, seconds, objective, math.inf),)
        result = Result(
            objective, math.inf, "unproved", message, method, "partial_fit goes row by row", 1.0, seconds, trace
        )
        return Solution(W[:, :-1].copy(), W[:, -1].copy(), result)


def _class_factors(class_weight: Any, y: np.ndarray) -> Any:
    if class_weight is None:
        return 1.0
    if not isinstance(class_weight, Mapping):
        raise InputError(f"partial_fit needs class_weight as a weight for each label, not {class_weight!r}")
    factors = [*class_weight.values(), 1.0]  # the last is for the labels that it leaves out
    check_weight(factors, len(factors), "class_weight")
    return np.array([class_weight.get(label, 1.0) for label in y.tolist()], float)
