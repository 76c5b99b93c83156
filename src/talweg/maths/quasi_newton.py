"""A quadratic model of any smooth function, learned from its gradients, and the model's step within a box.

Vectors are flat. Given the first diagonal, only the constant one that competes with it depends on any unit.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from talweg.maths.lbfgs import LBFGSMemory

#: The least and the greatest move of each coordinate.
Room = tuple[np.ndarray, np.ndarray]

#: So many earlier steps are made conjugate to the latest. More gain nothing on the CUTEst problems.
MAX_CONJUGATE = 5
#: Two pairs belong to one quadratic if (s₁ᵀy₂ − s₂ᵀy₁)² is within this share of the product of their curvatures.
MAX_ASYMMETRY = 0.3
#: A step that keeps less than this share of its curvature once it is made conjugate is mostly error.
MIN_NEW_SHARE = 1e-4
#: A coordinate with less than this fraction of an even share in a pair says little about its own curvature.
SMALL_SHARE = 0.1
#: With up to this many variables, the pairs soon mend a poor diagonal, and the learned one is always used.
ALWAYS_LEARNED = 20
#: With more, it must fit a fifth better than the fixed one over about ten steps, since it was fitted to their like.
MIN_ADVANTAGE, ADVANTAGE_RATE = 0.2, 0.1
#: The log of the largest ratio of misfits, which stands for one that overflows.
MAX_GAIN = 700.0
#: With bounds and up to this many variables, the model is formed as a matrix, which takes a millisecond or two.
MAX_DENSE = 200
#: The faces of the box on which one quadratic is minimised. The first few find nearly all of its decrease.
MAX_FACES = 30
#: The shares of a move that are tried, longest first, when it leaves the box.
SHORTER = 0.5 ** np.arange(20)


class BlockMemory(LBFGSMemory):
    """Keeps the secant equations of several recent steps at once, where they agree on one quadratic.

    A BFGS update spoils the equations before it unless their steps are conjugate, which takes exact line searches.
    So the recent pairs are made conjugate instead, newest first. Schnabel (1983), Quasi-Newton methods using multiple
    secant equations.
    """

    def updates(self) -> tuple[np.ndarray, np.ndarray]:
        """Every pair twice, since the second round mends much of what the first has spoiled."""
        pairs, _ = super().updates()
        recent = self.order[: -MAX_CONJUGATE - 2 : -1][: self.steps.shape[1]]
        products = self.products[recent][:, recent]
        curvatures, asymmetry = products.diagonal().copy(), np.zeros(len(recent))
        of_steps = pairs[::-1][: len(recent)].copy()
        of_changes = of_steps.copy()
        count = 0
        for k in range(len(recent)):  # Gaussian elimination
            pivot = products[k, k]
            if not (pivot > MIN_NEW_SHARE * curvatures[k] and asymmetry[k] <= MAX_ASYMMETRY * pivot):
                break
            count, older = k + 1, slice(k + 1, None)
            down, across = products[older, k] / pivot, products[k, older] / pivot
            asymmetry[older] += (down - across) ** 2 * pivot
            of_steps[older] -= down[:, None] * of_steps[k]
            of_changes[older] -= across[:, None] * of_changes[k]
            products[older, older] -= down[:, None] * products[k, older]
        steps, changes = ([pairs[:-1], each[:count][::-1]] for each in (of_steps, of_changes))
        return np.concatenate(2 * steps), np.concatenate(2 * changes)


class QuasiNewtonModel:
    """BFGS updates of a diagonal Hessian. The diagonal learns from each step too, and the updates start from it anew.

    Where many variables are alike and coupled, as on a grid, a learned diagonal is mostly noise. So it is used only
    while it foretells the steps' gradient changes better than a fixed one, which is constant unless it was measured.

    Gilbert and Lemaréchal (1989), Some numerical experiments with variable-storage quasi-Newton algorithms.
    """

    def __init__(self, diagonal: np.ndarray, pairs: int) -> None:
        self.memory = BlockMemory(pairs)
        self.measured: np.ndarray | None = None
        self.restart(diagonal)

    def restart(self, diagonal: np.ndarray) -> None:
        self.memory.clear()
        self.diagonal = self.learned = diagonal
        #: The recent mean of log(misfit of the fixed diagonal / misfit of the learned one).
        self.advantage = 0.0

    def drop_pairs(self) -> None:
        self.memory = BlockMemory(self.memory.size)

    def adopt(self, diagonal: np.ndarray, steps: np.ndarray, changes: np.ndarray) -> None:
        """Take a measured diagonal where it is positive, and conjugate pairs if there is room for them all."""
        self.diagonal = self.learned = self.measured = np.where(diagonal > 0, diagonal, self.diagonal)
        if len(steps) <= self.memory.size:
            self.memory.clear()
            for step, change in zip(steps, changes, strict=True):
                self.memory.add(step, change)

    def length(self, step: np.ndarray) -> float:
        """In the norm of the diagonal, which no unit of a variable changes."""
        return math.sqrt(np.einsum("i,i,i", step, step, self.diagonal))

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Each entry of the learned diagonal moves halfway, on a log scale, to the |yⱼ/sⱼ| that it would have alone."""
        curvature = step @ change
        if not 0 < curvature < math.inf:
            return
        # A coordinate that a bound held says nothing of its curvature.
        moved_change = change if step.all() else change * (step != 0)
        # Without a matrix, the pairs have to describe the face of the box themselves.
        self.memory.add(step, change if len(step) <= MAX_DENSE else moved_change)
        if self.measured is None:
            fixed, fixed_seen, fixed_expected = np.ones(1), moved_change @ moved_change, step @ step
        else:
            fixed = self.measured
            fixed_seen, fixed_expected = (each.sum() for each in _shares(fixed, step, moved_change))
        seen, expected = _shares(self.learned, step, moved_change)
        total_seen, total_expected = seen.sum(), expected.sum()
        if not (0 < total_seen < math.inf and 0 < total_expected < math.inf):
            return
        # A diagonal's misfit is (yᵀD⁻¹y)(sᵀDs), which is least when y is a multiple of Ds.
        gain = np.log(fixed_seen / total_seen * (fixed_expected / total_expected))
        self.advantage += ADVANTAGE_RATE * ((gain if np.isfinite(gain) else MAX_GAIN) - self.advantage)
        seen += SMALL_SHARE / len(step) * total_seen
        expected += SMALL_SHARE / len(step) * total_expected
        seen /= expected
        seen *= total_expected / total_seen
        self.learned = np.multiply(self.learned, np.sqrt(np.sqrt(seen, out=seen), out=seen), out=expected)
        # Either takes the customary size, at which yᵀD⁻¹y = sᵀy.
        self.learned *= moved_change @ np.divide(moved_change, self.learned, out=seen) / curvature
        if len(step) <= ALWAYS_LEARNED or self.advantage > MIN_ADVANTAGE:
            self.diagonal = self.learned
        else:
            self.diagonal = np.broadcast_to(fixed * (fixed_seen / curvature), step.shape)

    def step(self, gradient: np.ndarray, room: Room | None) -> np.ndarray:
        """The step to the model's least value, or near it. Rounding aside, it leads downhill or is zero."""
        if room is None:
            return -self.memory.solve(lambda vector: vector / self.diagonal, gradient)
        if len(gradient) <= MAX_DENSE:
            step = least_in_box(self.matrix(), gradient, room)
            if step @ gradient < 0:
                return step
        return self.projected_step(gradient, room)

    def projected_step(self, gradient: np.ndarray, room: Room) -> np.ndarray:
        """The coordinates that the diagonal alone would take to a bound go there, and the pairs move the others.

        Bertsekas (1982), Projected Newton methods for optimization problems with simple constraints.
        """
        move = -gradient / self.diagonal
        plain = np.clip(move, *room)
        free = (plain == move) & (room[0] < room[1])
        move = self.memory.solve(lambda vector: free * vector / self.diagonal, free * gradient)
        move = np.where(free, -move, plain)
        for _ in SHORTER:
            step = np.clip(move, *room)
            if step @ gradient <= move @ gradient / 2 < 0:
                return step
            move /= 2
        return plain

    def matrix(self) -> np.ndarray:
        matrix, memory = np.diag(self.diagonal).T, self.memory
        if count := len(memory):
            of_steps, of_changes = memory.updates()
            for s, y in zip(of_steps @ memory.steps[:count], of_changes @ memory.changes[:count], strict=True):
                predicted = matrix.dot(s)
                matrix = blas.dger(-1 / predicted.dot(s), predicted, predicted, a=matrix, overwrite_a=True)
                matrix = blas.dger(1 / y.dot(s), y, y, a=matrix, overwrite_a=True)
        return matrix


def _shares(diagonal: np.ndarray, step: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each coordinate's terms in yᵀD⁻¹y and in sᵀDs."""
    seen, expected = change / diagonal, step * diagonal
    seen *= change
    expected *= step
    return seen, expected


def least_in_box(matrix: np.ndarray, gradient: np.ndarray, room: Room) -> np.ndarray:
    """The d that minimises gᵀd + dᵀBd/2 within `room`, by Newton steps on faces. NaN unless B is positive definite."""
    low, high = room
    step, slope = np.zeros(len(gradient)), gradient
    held = ((low == 0) & (slope >= 0)) | ((high == 0) & (slope <= 0))
    for _ in range(MAX_FACES):
        move, free = np.zeros(len(gradient)), np.flatnonzero(~held)
        if len(free):
            _, move[free], failed = lapack.dposv(matrix[free][:, free], -slope[free])
            if failed:
                return np.full_like(step, math.nan)
        moved = step + move
        if inside := ((low <= moved) & (moved <= high)).all():
            step = moved
        else:
            step = _lowest_projection(matrix, step, move, slope, room)
        slope = gradient + matrix @ step
        at_low, at_high = step <= low, step >= high
        if inside:  # variables are released only from the minimum of a face
            pressed = (at_low & (slope >= 0)) | (at_high & (slope <= 0))
            if not (held & ~pressed).any():
                break
            held = pressed
        else:
            held = held | (at_low & (move < 0)) | (at_high & (move > 0))
    return step


def _lowest_projection(
    matrix: np.ndarray, step: np.ndarray, move: np.ndarray, slope: np.ndarray, room: Room
) -> np.ndarray:
    """The lowest of a few points on the projected path, one of which is where it first meets a bound."""
    edge = np.where(move < 0, *room)
    reach = np.divide(edge - step, move, out=np.full_like(step, math.inf), where=move != 0)
    lengths = np.append(SHORTER[reach.min() < SHORTER], reach.min())[:, None]
    trials = np.where(reach <= lengths, edge, step + lengths * move)
    changes = trials - step
    return trials[np.argmin(np.einsum("ij,ij->i", changes @ matrix / 2 + slope, changes))]
