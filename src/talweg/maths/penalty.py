"""The elastic-net penalty Σⱼ l1ⱼ|wⱼ| + l2ⱼwⱼ²/2. The intercept comes last, and both its factors are zero."""

from typing import NamedTuple

import numpy as np

from talweg.maths.elementary import soft_threshold


class Penalty(NamedTuple):
    l1: np.ndarray
    l2: np.ndarray

    @classmethod
    def elastic_net(cls, alpha: float, l1_ratio: float, scale: np.ndarray) -> "Penalty":
        """The penalty on the coefficients of columns divided by `scale`."""
        scale = np.append(scale, 0.0)
        return cls(alpha * l1_ratio * scale, alpha * (1 - l1_ratio) * scale**2)

    @property
    def has_l1(self) -> bool:
        return bool(self.l1[0] > 0)

    @property
    def has_l2(self) -> bool:
        return bool(self.l2[0] > 0)

    def value(self, W: np.ndarray) -> float:
        return float(np.vdot(W, self.l2 * W) / 2 + (np.abs(W) @ self.l1).sum())

    def reach(self, v: np.ndarray) -> float:
        """The largest factor, up to one, that keeps the conjugate finite at −v."""
        return 1.0 if self.has_l2 else 1 / max(1.0, float((np.abs(v[:, :-1]) / self.l1[:-1]).max()))

    def misfit(self, W: np.ndarray, v: np.ndarray) -> float:
        """P(w) + P*(−v) + w·v, which is zero exactly when −v is a subgradient at w. It needs `reach` 1.

        Written as a sum of terms that are never negative, it loses nothing to cancellation.
        """
        w, v, l1, l2 = W[:, :-1], v[:, :-1], self.l1[:-1], self.l2[:-1]
        excess = soft_threshold(v, l1) if self.has_l1 else v
        kinked = (l1 * np.abs(w) + w * (v - excess)).sum() if self.has_l1 else 0.0
        return float(kinked + (((l2 * w + excess) ** 2 / l2).sum() / 2 if self.has_l2 else 0.0))
