"""The state behind the estimators' `partial_fit`."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.glm.checks import check_offset, check_weight
from talweg.glm.fit import Solution, linear_scores
from talweg.glm.result import Progress, Result
from talweg.incremental.arrays import as_rows, checked_amounts, checked_matrix, checked_weights
from talweg.incremental.config import LearnerConfig
from talweg.incremental.labels import Labels, check_no_missing
from talweg.incremental.learner import OnlineLearner
from talweg.incremental.summary import measures, method_name
from talweg.maths.penalty import Penalty
from talweg.wording import counted, listed


class PartialFit:
    """Column j has slot j + 1. After a full fit, an adaptive learner learns only what that fit leaves."""

    def __init__(self, config: LearnerConfig, width: int, start: tuple[Any, Any, Any] | None) -> None:
        """`start` has the coefficients, intercepts and classes of that fit."""
        self.learner, self.labels, self.width = OnlineLearner(config), Labels(), width
        self.learner.reserve(width + 1)
        #: A row for each score, with the intercept last.
        self.base: np.ndarray | None = None
        if start:
            self.labels.declare(start[2], self.learner)
            W = np.column_stack([np.atleast_2d(start[0]), np.atleast_1d(start[1])])
            if config.adaptive:
                self.base = W
                self.learner.start_slowly()
            else:
                self.learner.state.W[: 2 * width + 2 : 2, :, 0] = np.roll(W, 1, axis=1).T

    def learn(self, X: Any, y: np.ndarray, weight: Any, offset: Any, classes: Any, factors: Any) -> Solution:
        began, learner = time.perf_counter(), self.learner
        X, weight, labels = checked_matrix(X), checked_weights(weight, len(y)), Labels(self.labels.codes)
        if learner.config.classify:
            weight = weight * _class_factors(factors, y)
            if classes is not None:
                check_no_missing(classes)
                labels.add(np.unique(classes).tolist())
            declared, y = list(labels.codes), labels.encode(y, weight)
            if len({isinstance(label, str) for label in labels.codes}) > 1:
                raise InputError(f"the labels must be all text or all numbers, not {listed(list(labels.codes))}")
        else:
            declared, y = [], checked_amounts(y, learner.config.loss)
        offset = check_offset(offset, len(y), len(labels.codes) if len(labels.codes) > 2 else 1)
        if offset is not None or self.base is not None:  # an offset needs its class from the start
            declared = list(labels.codes)
        self.labels.declare(declared, learner)
        self.labels = labels
        offsets = np.zeros((len(y), 0)) if offset is None else self._by_code(offset)
        if self.base is not None:
            base = self._grown(self.base)
            offsets = linear_scores(X, base[:, :-1], base[:, -1]) + (0.0 if offset is None else offsets)
        for rows in as_rows(X, np.column_stack([y, weight, offsets]), lambda columns: columns.astype(np.uint32) + 1):
            list(learner.run(rows))
        return self._solution(time.perf_counter() - began)

    def _order(self) -> list[int]:
        return [self.labels.codes[label] for label in self.labels.sorted]

    def _by_code(self, offset: np.ndarray) -> np.ndarray:
        order = self._order()
        return offset[:, np.argsort(order)] if len(order) > 2 else -offset if order == [1, 0] else offset

    def _grown(self, W: np.ndarray) -> np.ndarray:
        """With a row for each class that has come since."""
        W = self.learner.both_sides(W, 0) if len(W) == 1 < self.learner.outputs else W
        return np.pad(W, ((0, self.learner.outputs - len(W)), (0, 0)))

    def _solution(self, seconds: float) -> Solution:
        learner, order = self.learner, self._order()
        intercept, coef, _ = learner.coefficients()
        W = np.column_stack([coef[:, 1:], intercept]) + (0.0 if self.base is None else self._grown(self.base))
        if not np.isfinite(W).all():
            raise learner.diverged()
        if learner.config.classify and len(order) < 2:
            W[:, :-1], W[:, -1] = 0.0, -1.0
        W = W[order] if len(order) > 2 else -W if order == [1, 0] else W
        config, rows = learner.config, counted(int(learner["steps"]), "row")
        objective = measures(learner)["loss"]
        if not config.standardize:
            objective += Penalty.elastic_net(config.alpha, config.l1_ratio, np.ones(self.width)).value(W)
        message = f"partial_fit has learned from {rows}, once each, which proves nothing. For a certificate, call fit."
        method = method_name(learner) if config.method else "a mix of AdaGrad learners"
        trace = (Progress(1, 1.0, seconds, objective, math.inf),)
        result = Result(
            objective, math.inf, "unproved", message, method, "partial_fit goes row by row", 1.0, seconds, trace
        )
        return Solution(W[:, :-1].copy(), W[:, -1].copy(), result)


def _class_factors(spec: Any, y: np.ndarray) -> Any:
    if spec is None:
        return 1.0
    if not isinstance(spec, Mapping):
        raise InputError(f"partial_fit needs class_weight as a weight for each label, not {spec!r}")
    check_weight([*spec.values(), 1.0], len(spec) + 1, "class_weight")
    return np.array([spec.get(label, 1.0) for label in y.tolist()], float)
