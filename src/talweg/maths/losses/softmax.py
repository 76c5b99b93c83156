"""Softmax cross-entropy, the one loss that couples several scores of a row."""

import math
from dataclasses import field
from typing import Any

import numpy as np

from talweg.compiler.jit import formula
from talweg.maths.elementary import Value, exp, log1p, maximum, xlogx
from talweg.maths.losses.base import INTERNAL, Family, Loss

#: Of two classes or more.
BINOMIAL = Family("logistic", canonical=True, estimates_dispersion=False)


class Softmax(Loss):
    """log Σₖ exp(zₖ) − z_y, for classes coded 0, 1, 2, ... Arrays have a row per row and a column per class.

    Its curvature is kept as the probabilities p, which stand for the matrix diag(p) − ppᵀ.
    """

    name = "logistic"
    classifies = True
    likelihood_family = BINOMIAL
    floor = 0.0
    link = "logit"
    most_curvature = 0.5
    classes: int = field(default=3, metadata=INTERNAL)

    @property
    def outputs(self) -> int:
        return self.classes

    def value(self, y: Value, z: Value) -> Value:
        own = self.own(y)
        margins = z - z[own][:, None]
        top = margins.max(axis=1, keepdims=True)
        odds = np.exp(margins - top)
        odds[own] = np.expm1(-top[:, 0])  # less one, which in a confident row would swamp the others
        return top + np.log1p(odds.sum(axis=1, keepdims=True))

    def slope(self, y: Value, z: Value) -> Value:
        slope, own = self.mean(z), self.own(y)
        slope[own] = 0.0
        slope[own] = -slope.sum(axis=1)  # not p − 1, which in a confident row is all rounding
        return slope

    def curvature(self, y: Value, z: Value) -> Value:
        return self.mean(z)

    def mean(self, z: Value) -> Value:
        odds = np.exp(z - z.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def conjugate(self, y: Value, theta: Value) -> Value:
        wrong = -theta[self.own(y)][:, None]
        others = xlogx(maximum(theta, 0.0)).sum(axis=1, keepdims=True)
        return others + (1 - wrong) * np.log1p(np.where(wrong < 1, -wrong, 0.0))

    def feasible(self, y: Value, theta: Value) -> Value:
        """The domain is where θ plus the row's own unit vector is a probability distribution."""
        theta = np.maximum(theta, 0.0)
        theta[self.own(y)] = 0.0
        wrong = theta.sum(axis=1)
        theta /= np.maximum(wrong, 1.0)[:, None]
        theta[self.own(y)] = -np.minimum(wrong, 1.0)
        return theta

    def outside_domain(self, y: Value, theta: Value) -> Value:
        # The other classes imply the own class's θ, which in a confident row is all rounding.
        outside = super().outside_domain(y, theta)
        outside[self.own(y)] = False
        return outside

    def constant(self, mean: float) -> float:
        return math.log(mean)

    def own(self, y: Value) -> tuple[np.ndarray, np.ndarray]:
        """The index of each row's own class."""
        return np.arange(len(y), like=y), y.ravel().astype(np.intp)


@formula
def softmax_rows(rows: int, classes: int, y: Any, z: Any, value: Any, slope: Any, probability: Any) -> None:
    """Fill in the value, slopes and probabilities of some rows, given as flat pointers."""
    for i in range(rows):
        top = z[i * classes]
        for k in range(i * classes, (i + 1) * classes):
            top = maximum(z[k], top)
        for k in range(i * classes, (i + 1) * classes):
            probability[k] = z[k] - top
    for k in range(rows * classes):
        probability[k] = exp(probability[k])
    for i in range(rows):
        own = i * classes + int(y[i])
        others = 0.0  # summed apart from the row's own class, which would swamp them
        for k in range(i * classes, (i + 1) * classes):
            others += 0.0 if k == own else probability[k]
        total = others + probability[own]
        if probability[own] > 1e-300:
            value[i] = log1p(others / probability[own])
        else:
            top = z[own]
            for k in range(i * classes, (i + 1) * classes):
                top = maximum(z[k], top)
            value[i] = top - z[own] + log1p(total - 1.0)
        for k in range(i * classes, (i + 1) * classes):
            probability[k] *= 1 / total
            slope[k] = probability[k]
        slope[own] = -others / total
