"""What recent steps have shown of the curvature, as corrections to an approximate inverse (L-BFGS)."""

from collections import deque

import numpy as np

from talweg.glm.quadratic.curvature import Inverse


class LBFGSMemory:
    def __init__(self, most: int) -> None:
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=most)

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        """Note a step, and the change in the gradient across it."""
        if (bend := float(np.vdot(step, change))) > 0:
            self.pairs.append((step, change, bend))

    def solve(self, inverse: Inverse, gradient: np.ndarray, rescale: bool) -> np.ndarray:
        """The corrected inverse times the gradient. `rescale` first fits the inverse's size to the last step."""
        vector, shares = gradient.copy(), []
        for step, change, bend in reversed(self.pairs):
            shares.append(np.vdot(step, vector) / bend)
            vector -= shares[-1] * change
        vector = inverse(vector)
        if rescale and self.pairs:
            _, change, bend = self.pairs[-1]
            vector *= bend / max(np.vdot(change, inverse(change)), 1e-300)
        for step, change, bend in self.pairs:
            vector += (shares.pop() - np.vdot(change, vector) / bend) * step
        return vector
