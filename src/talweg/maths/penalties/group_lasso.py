"""The group lasso, which keeps or drops the coefficients of a group of columns together."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from talweg.compiler.intrinsics import bits_to_float, float_to_bits
from talweg.compiler.jit import formula, kernel
from talweg.maths.elementary import Value, clip
from talweg.maths.penalties.base import DUAL_MARGIN, Face, Penalty

#: The range that is searched for τ. Its ends stand for zero and infinity, and leave room for products with them.
MIN_TAU, MAX_TAU = 1e-140, 1e140


@dataclass(frozen=True, eq=False)
class GroupLasso(Penalty):
    """N(w) = Σ_g ‖m_g ∘ w_g‖₂, where mⱼ = l1ⱼ√|g| for the group g of column j.

    Away from zero, the gradient of a group's norm is τm²w with τ = 1/‖m ∘ w‖. So both the proximal point and the
    conjugate are known once each group's τ is, and that is the root of a rising function.

    Yuan and Lin (2006), Model selection and estimation in regression with grouped variables.
    """

    #: Each column's group, numbered from zero with none left out. The intercept has a group of its own.
    groups: np.ndarray = field(kw_only=True)

    @cached_property
    def weights(self) -> np.ndarray:
        """m"""
        return self.l1 * np.sqrt(np.bincount(self.groups))[self.groups]

    def group_sums(self, A: np.ndarray) -> np.ndarray:
        """A column for each group."""
        order, edges = self._layout
        return np.add.reduceat(A.take(order, axis=1), edges[:-1], axis=1)

    def lengths(self, W: np.ndarray) -> np.ndarray:
        """Each group's term of N."""
        return np.sqrt(self.group_sums((self.weights * W) ** 2))

    def restricted(self, columns: np.ndarray) -> Self:
        groups = np.unique(self.groups[np.append(columns, -1)], return_inverse=True)[1]
        return replace(super().restricted(columns), groups=groups)

    def norm_increase(self, W: np.ndarray, V: np.ndarray) -> float:
        both = self.lengths(W) + self.lengths(V)
        squares = self.group_sums(self.weights**2 * (V - W) * (V + W))
        return float((squares / np.where(both > 0, both, 1.0)).sum())

    def norm_gradient(self, W: np.ndarray) -> np.ndarray:
        return self._tau_at(W) * self.weights**2 * W

    def dual_norm(self, A: np.ndarray) -> np.ndarray:
        return np.sqrt(self.group_sums((A * self._inverse_weights) ** 2))[:, self.groups]

    def prox(self, W: np.ndarray, step: Value) -> np.ndarray:
        tau = self._solve_for_tau(W, step, 1.0, 1.0)
        return self.project(np.where(tau < MAX_TAU, W / (1 + step * tau * self.weights**2), 0.0))

    def dual_part(self, A: np.ndarray, margin: np.ndarray | None) -> np.ndarray:
        radius: Value = 1 - DUAL_MARGIN / 4
        if margin is not None:
            radius = radius - np.sqrt(self.group_sums((margin * self._inverse_weights) ** 2))
        stiffness = self._solve_for_tau(A, 1.0, self.l2, radius) * self.weights**2
        with np.errstate(invalid="ignore"):
            return np.where(stiffness > 0, _subgradient(A, 1.0, self.l2, self.low, self.high, stiffness), 0.0)

    def face(self, W: np.ndarray, slope: np.ndarray, release: bool) -> Face:
        """A group at zero is held even with `release`, since N is not smooth along any plane that leaves it."""
        stiffness = self._tau_at(W) * self.weights**2
        gradient = stiffness * W
        free = ((stiffness > 0) | (self.l1 == 0)) & self._leaves_bound(W, slope + gradient, release)
        radial = gradient * np.sqrt(self._tau_at(W))
        return GroupFace(free, gradient, self.low, self.high, self, stiffness, radial)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns in the order of their groups, and where each group starts and the last one ends."""
        return np.argsort(self.groups, kind="stable"), np.append(0, np.bincount(self.groups).cumsum())

    @cached_property
    def _inverse_weights(self) -> np.ndarray:
        return 1 / np.where(self.weights > 0, self.weights, np.inf)

    def _tau_at(self, W: np.ndarray) -> np.ndarray:
        """For each entry. It is zero in a group whose term is."""
        lengths = self.lengths(W)
        return 1 / np.where(lengths > 0, lengths, np.inf)[:, self.groups]

    def _solve_for_tau(self, C: np.ndarray, a: Value, b: Value, radius: Value) -> np.ndarray:
        """For each entry, the largest τ of its group that keeps `_subgradient` within this radius of the dual ball."""
        order, edges = self._layout
        terms = np.stack(np.broadcast_arrays(C, a, b, self.low, self.high, self.weights), axis=-1)
        tau = np.empty((len(C), len(edges) - 1))
        _bisect_tau(np.ascontiguousarray(terms[:, order]), edges, np.full(tau.shape, radius), tau)
        return tau[:, self.groups]


@dataclass(frozen=True, eq=False)
class GroupFace(Face):
    """The groups that are not zero. Within each, the Hessian of N is diag(stiffness) − radial radialᵀ."""

    penalty: GroupLasso
    stiffness: np.ndarray
    radial: np.ndarray

    def project(self, W: np.ndarray) -> np.ndarray:
        """A group that has turned to point away from where it was stops at zero, as a lasso coefficient does."""
        penalty, W = self.penalty, super().project(W)
        reversed_ = (penalty.group_sums(self.gradient * W) < 0)[:, penalty.groups]
        return super().project(np.where(reversed_ & self.free, 0.0, W))

    def hessian_times(self, V: np.ndarray) -> np.ndarray:
        return self.stiffness * V - self.radial * self.penalty.group_sums(self.radial * V)[:, self.penalty.groups]

    def hessian_diagonal(self) -> np.ndarray:
        return np.maximum(self.stiffness - self.radial**2, 0.0)

    def hessian(self, index: np.ndarray) -> np.ndarray:
        score, column = np.divmod(index, self.radial.shape[1])
        group, radial = self.penalty.groups[column], self.radial.take(index)
        matrix = -np.outer(radial, radial) * ((group[:, None] == group) & (score[:, None] == score))
        np.fill_diagonal(matrix, self.hessian_diagonal().take(index))
        return matrix


@formula
def _subgradient(c: Value, a: Value, b: Value, low: Value, high: Value, stiffness: Value) -> Value:
    """stiffness × x at x = c/(a × stiffness + b), held within its bounds. The stiffness is τm².

    That x is the proximal point for c = w, a = step and b = 1, and the conjugate's maximiser for a = 1 and b = l2.
    """
    return clip(c * (stiffness / (a * stiffness + b)), stiffness * low, stiffness * high)


@formula
def _squared_dual_norm(terms: np.ndarray, score: int, first: int, stop: int, tau: float) -> float:
    total = 0.0
    for j in range(first, stop):
        c, a, b = terms[score, j, 0], terms[score, j, 1], terms[score, j, 2]
        low, high, weight = terms[score, j, 3], terms[score, j, 4], terms[score, j, 5]
        total += (_subgradient(c, a, b, low, high, tau * weight * weight) / weight) ** 2
    return total


@kernel
def _bisect_tau(terms: np.ndarray, edges: np.ndarray, radii: np.ndarray, tau: np.ndarray) -> None:
    """Halving the range of a float's bits ends within 64 steps. τ is zero where even the least is too large."""
    for score in range(tau.shape[0]):
        for group in range(tau.shape[1]):
            first, stop, limit = edges[group], edges[group + 1], max(radii[score, group], 0.0) ** 2
            if terms[score, first, 5] == 0 or not _squared_dual_norm(terms, score, first, stop, MIN_TAU) <= limit:
                tau[score, group] = 0.0
            elif _squared_dual_norm(terms, score, first, stop, MAX_TAU) <= limit:
                tau[score, group] = MAX_TAU
            else:
                inside, outside = float_to_bits(MIN_TAU), float_to_bits(MAX_TAU)
                while outside - inside > 1:
                    middle = inside + (outside - inside) // 2
                    if _squared_dual_norm(terms, score, first, stop, bits_to_float(middle)) <= limit:
                        inside = middle
                    else:
                        outside = middle
                tau[score, group] = bits_to_float(inside)
