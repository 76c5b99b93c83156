"""What a penalty is, and what solvers and the certificate ask of it.

    P(W) = N(W) + Σⱼ l2ⱼwⱼ²/2   for low ≤ w ≤ high,

where N is a norm, or a sum of norms, that each kind of penalty defines. W has a row for each score, and each row is
penalised alike. Arrays have the intercept last, and it is neither penalised nor bounded.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from talweg.maths.constraints import Box
from talweg.maths.elementary import EPSILON, Value

#: A dual point is scaled this much further than it must be, so that rounding cannot leave it outside the dual ball.
DUAL_MARGIN = 1e-13


@dataclass(frozen=True, eq=False)
class Face:
    """The part of the space around a point in which N is smooth and no new bound is met. On this one N is linear."""

    #: The variables that may move. The others are held at a kink or at a bound.
    free: np.ndarray
    #: Of N.
    gradient: np.ndarray
    #: How far each variable may go.
    low: np.ndarray
    high: np.ndarray

    def project(self, W: np.ndarray) -> np.ndarray:
        """The point, with each variable that has left the face stopped at its edge."""
        return np.clip(W, self.low, self.high)

    def hessian_times(self, V: np.ndarray) -> Value:
        """The Hessian of N, times V."""
        return 0.0

    def hessian_diagonal(self) -> Value:
        return 0.0

    def hessian(self, index: np.ndarray) -> Value:
        """The Hessian of N among these entries of the flattened W."""
        return 0.0


@dataclass(frozen=True, eq=False)
class Penalty(ABC):
    """A subclass defines N through the abstract methods. N must be proportional to `l1`, and ignore its zeros."""

    #: Whether N is Σⱼ l1ⱼ|wⱼ|, which compiled loops can apply to one coefficient at a time.
    separable: ClassVar[bool] = False

    #: The strength of N on each column.
    l1: np.ndarray
    l2: np.ndarray
    #: None if every coefficient may take any value.
    bounds: Box | None = None

    @abstractmethod
    def norm_increase(self, W: np.ndarray, V: np.ndarray) -> float:
        """N(V) − N(W), with all its digits even when V is close to W."""

    @abstractmethod
    def norm_gradient(self, W: np.ndarray) -> np.ndarray:
        """A subgradient of N, which is zero at a kink."""

    @abstractmethod
    def dual_norm(self, A: np.ndarray) -> np.ndarray:
        """For each entry, the dual norm of its part of A. Above one, that part leaves zero. Zero where `l1` is."""

    @abstractmethod
    def prox(self, W: np.ndarray, step: Value) -> np.ndarray:
        """The X within the bounds that minimises N(X) + Σ(X − W)²/(2 step), for one step or one for each entry."""

    @abstractmethod
    def dual_part(self, A: np.ndarray, margin: np.ndarray | None) -> np.ndarray:
        """A Z with Z·X ≤ N(X) for every X, which stays so if each entry is changed by up to its `margin`.

        Any such Z gives a true gap. The best is the subgradient of N at the X that maximises A·X − P(X).
        """

    @abstractmethod
    def face(self, W: np.ndarray, slope: np.ndarray, release: bool) -> Face:
        """The face at W. With `release`, variables that the smooth part's `slope` pulls off an edge are free."""

    @cached_property
    def has_norm(self) -> bool:
        return bool(self.l1.any())

    @cached_property
    def smooth(self) -> bool:
        """Whether there is only the quadratic term."""
        return not self.has_norm and self.bounds is None

    @cached_property
    def strongly_convex(self) -> bool:
        """Whether every column has a quadratic term."""
        return bool(self.l2[:-1].all())

    @cached_property
    def unpenalised(self) -> np.ndarray:
        """The columns that have neither term, though they may have bounds. The intercept is not among them."""
        return np.append((self.l1 == 0)[:-1] & (self.l2 == 0)[:-1], False)

    @cached_property
    def penalises(self) -> bool:
        """Whether any column has either term."""
        return not self.unpenalised[:-1].all()

    @property
    def absent(self) -> bool:
        """Whether it leaves the loss as it is."""
        return not self.penalises and self.bounds is None

    @cached_property
    def low(self) -> np.ndarray:
        return np.broadcast_to(self.bounds.low if self.bounds else -math.inf, self.l1.shape)

    @cached_property
    def high(self) -> np.ndarray:
        return np.broadcast_to(self.bounds.high if self.bounds else math.inf, self.l1.shape)

    def scaled(self, factor: float) -> Self:
        return replace(self, l1=factor * self.l1, l2=factor * self.l2)

    def restricted(self, columns: np.ndarray) -> Self:
        """The penalty of these columns and the intercept. N must not tie them to the others."""
        kept = np.append(columns, -1)
        bounds = Box(self.low[kept], self.high[kept]) if self.bounds else None
        return replace(self, l1=self.l1[kept], l2=self.l2[kept], bounds=bounds)

    def norm(self, W: np.ndarray) -> float:
        return self.norm_increase(np.zeros_like(W), W) if self.has_norm else 0.0

    def value(self, W: np.ndarray) -> float:
        """P(W), for a W within the bounds."""
        return float(np.vdot(W, self.l2 * W)) / 2 + self.norm(W)

    def project(self, W: np.ndarray) -> np.ndarray:
        """The nearest point within the bounds: W itself, if there are none."""
        return self.bounds.project(W) if self.bounds else W

    def moved(self, W: np.ndarray, change: np.ndarray) -> np.ndarray:
        """W + change within the bounds. A change that was meant to reach one lands on it, despite rounding."""
        there = W + change
        if self.bounds:
            rounding = 2 * EPSILON * np.abs(change)
            there = np.where(there - rounding <= self.low, self.low, there)
            there = np.where(there + rounding >= self.high, self.high, there)
        return there

    def room(self, W: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """How far each entry is from its bound on the side to which `direction` points."""
        return np.where(direction > 0, self.high - W, W - self.low)

    def dual_scale(self, W: np.ndarray, v: np.ndarray, error: np.ndarray | None = None) -> float:
        """The largest factor, up to one, that brings −v inside the dual ball of N where no quadratic term helps.

        It holds for every v within `error`.
        """
        if self.strongly_convex or not self.has_norm:
            return 1.0
        size = np.abs(v)
        if self.bounds:
            # Where a bound is close, paying for the way to it costs less than scaling the whole dual point.
            blocked = self.room(W, -v) <= self.norm(W) / np.where(self.l1 > 0, self.l1, math.inf)
            size = np.where(blocked, 0.0, size)
        norms = (
            self.dual_norm(size) if error is None else self.dual_norm(size) + self.dual_norm(self._margin(W, v, error))
        )
        worst = float((norms * (self.l2 == 0)).max()) * (1 + DUAL_MARGIN)
        return 1 / worst if worst > 1 else 1.0

    def fenchel_young_gap(self, W: np.ndarray, v: np.ndarray, error: np.ndarray | None = None) -> float:
        """An upper bound on P(W) + P*(−v) + W·v, which is zero exactly when −v is a subgradient at W.

        It holds for every v within `error`. It is infinite if the conjugate is, and it ignores the intercept. The
        terms are never negative, so nothing is lost to cancellation.
        """
        gap, pull = 0.0, -v
        if self.has_norm:
            margin = None if error is None else self._margin(W, v, error)
            if margin is not None and not self.dual_norm(margin).max() <= 1:
                return math.inf
            Z = self.dual_part(pull, margin)
            gap, pull = max(self.norm(W) - float(np.vdot(Z, W)), 0.0), pull - Z
            if error is not None and margin is not None:
                gap, error = gap + float(np.vdot(np.abs(W), margin)), error - margin
        pull = pull - self.l2 * W
        if error is None:
            return gap + float(self._best_gain(W, pull).sum())
        return gap + float(np.maximum(self._best_gain(W, pull - error), self._best_gain(W, pull + error)).sum())

    def _margin(self, W: np.ndarray, v: np.ndarray, error: np.ndarray) -> np.ndarray:
        """The part of the error that the norm must absorb, since neither a quadratic term nor a bound does."""
        absorbed = (self.l2 > 0) | (self.l1 == 0)
        if self.bounds:  # no entry of a subgradient exceeds l1 × √(size of its group)
            absorbed = absorbed | ((self.room(W, -v) == 0) & (np.abs(v) - error > self.l1 * math.sqrt(len(self.l1))))
        return np.where(absorbed, 0.0, error)

    def _best_gain(self, W: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """For each coefficient, the largest pull × d − l2 × d²/2 over the moves d that the bounds allow."""
        pull, l2 = pull[:, :-1], self.l2[:-1]
        if self.strongly_convex and not self.bounds:
            return pull * pull / (2 * l2)
        size = np.abs(pull)
        with np.errstate(all="ignore"):
            move = size / l2
            if self.bounds:
                move = np.minimum(move, self.room(W, np.pad(pull, ((0, 0), (0, 1))))[:, :-1])
            return np.where(size == 0, 0.0, np.where(np.isinf(move), math.inf, move * (size - l2 * move / 2)))

    def _leaves_bound(self, W: np.ndarray, slope: np.ndarray, release: bool) -> np.ndarray:
        """The variables that no bound holds, given the slope of the whole objective."""
        inside = (self.low < W) & (self.high > W)
        return inside | (release & (slope != 0) & (self.room(W, -slope) > 0))
