"""The elastic net, whose norm is the weighted L1 norm. Ridge and the lasso are its two ends."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from talweg.maths.elementary import Value, soft_threshold
from talweg.maths.penalties.base import Face, Penalty


@dataclass(frozen=True, eq=False)
class ElasticNet(Penalty):
    """N(w) = Σⱼ l1ⱼ|wⱼ|

    Zou and Hastie (2005), Regularization and variable selection via the elastic net.
    """

    separable = True

    def norm(self, W: np.ndarray) -> float:
        return float((np.abs(W) @ self.l1).sum()) if self.has_norm else 0.0

    def norm_increase(self, W: np.ndarray, V: np.ndarray) -> float:
        return float(((np.abs(V) - np.abs(W)) @ self.l1).sum()) if self.has_norm else 0.0

    def norm_gradient(self, W: np.ndarray) -> np.ndarray:
        return self.l1 * np.sign(W)

    def dual_norm(self, A: np.ndarray) -> np.ndarray:
        return np.abs(A) / self._l1_or_infinity

    def prox(self, W: np.ndarray, step: Value) -> np.ndarray:
        return self.project(soft_threshold(W, step * self.l1))

    def dual_part(self, A: np.ndarray, margin: np.ndarray | None) -> np.ndarray:
        radius = self.l1 if margin is None else self.l1 - margin
        Z = np.clip(A, -radius, radius)
        if self.bounds:  # bounds that exclude zero settle the sign
            Z = np.where(self.low > 0, radius, np.where(self.high < 0, -radius, Z))
        return Z

    def face(self, W: np.ndarray, slope: np.ndarray, release: bool) -> Face:
        """Each free variable keeps its sign. One that is released from zero takes the sign that leads downhill."""
        kinked = self.l1 > 0
        positive = np.where(W == 0, slope < 0, W > 0)
        gradient = np.where(positive, self.l1, -self.l1)
        free = ~kinked | (W != 0)
        if release:
            free |= np.abs(slope) > self.l1
        if self.bounds:
            free &= self._leaves_bound(W, slope + gradient, release)
        low = np.where(kinked & positive, np.maximum(self.low, 0.0), self.low)
        high = np.where(kinked & ~positive, np.minimum(self.high, 0.0), self.high)
        return Face(free, gradient * free, low, high)

    @cached_property
    def _l1_or_infinity(self) -> np.ndarray:
        return np.where(self.l1 > 0, self.l1, np.inf)
