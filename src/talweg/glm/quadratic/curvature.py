"""The Hessian of F, from all rows or a sample: its product with a vector, and a quick approximate inverse.

Its variables are centred: the intercept is the score at the rows' mean, which uncouples it from the rest.
`inward` and `outward` translate, so the rows themselves are never centred or scaled.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from talweg.blocks.random import draw, key_of
from talweg.blocks.rows import Block
from talweg.glm.problem import Problem
from talweg.glm.quadratic.cholesky import PartialCholesky
from talweg.glm.quadratic.hessians import by_pairs_of_classes
from talweg.kernels import passes
from talweg.kernels.gram import GramRequest, gram
from talweg.kernels.moments import row_squares

Inverse = Callable[[np.ndarray], np.ndarray]
#: Curvature below this share of a column's own is lost in the rounding of the sums.
TRACE = 1e-14


class HessianPlan(NamedTuple):
    """How much of the Hessian to form."""

    rows: int
    request: GramRequest
    #: Whether to form a block for each pair of classes, or one block for all classes to share.
    coupled: bool
    #: Whether the sample should seek out the rows that lie far from the rest.
    by_reach: bool
    #: Roughly, in nanoseconds.
    cost: float


class SampledHessian:
    """The curvature at the problem's latest point. The sample stays beside the rows, under `name`."""

    def __init__(self, problem: Problem, plan: HessianPlan, name: str = "sample") -> None:
        self.problem, self.plan, self.name = problem, plan, name
        K, p = problem.shape
        self.pivots = plan.request.pivots
        #: The variables that the formed part covers.
        self.columns = np.arange(p) if plan.request.wide else self.pivots
        #: Whether `matrix` is there to use.
        self.explicit = len(self.columns) == len(self.pivots) and (K == 1 or plan.coupled)
        self.share = self._draw() / problem.rows.count
        self.cross, self.diagonal, self.class_mass = problem.rows.total(_form, name, plan.request, plan.coupled)
        problem.passes += self.share * (K * (K - 1) / 2 if plan.coupled else 1)
        #: Whether the sample, enough for the formed part, is too small to stand for the whole Hessian.
        self.too_few = not self.explicit and plan.rows < min(problem.rows.count, 10 * K * p)
        #: Whether `inverse` and `ridged_times` agree exactly in the pivots' rows.
        self.consistent = not self.too_few and (K == 1 or plan.coupled)
        self.centre = plan.request.centre.copy()
        if problem.intercept:
            self._finish_centring()
        self.set_ridge()

    def set_ridge(self) -> None:
        """Take up the problem's penalty, which may have changed since the rows were read."""
        problem = self.problem
        vars(self).pop("_usual_inverse", None)
        # A trace of curvature keeps steps finite where the sample shows none, and along collinear columns.
        least = 1e-12 * self.class_mass.mean() * np.append(problem.survey.variance, 1.0)
        self.ridge = problem.penalty.l2.copy()
        self.ridge[self.columns] += np.maximum(least - self.ridge, 0.0)[self.columns] * (
            self.diagonal < least[self.columns]
        )
        self.ridge[self.columns] += TRACE * self.diagonal

    def inward(self, G: np.ndarray) -> np.ndarray:
        """A gradient, in the centred variables."""
        return G - G[:, -1:] * self.centre

    def outward(self, V: np.ndarray) -> np.ndarray:
        """A step in the centred variables, in the user's."""
        V = V.copy()
        V[:, -1] -= V @ self.centre
        return V

    def times(self, V: np.ndarray) -> np.ndarray:
        """The Hessian of the loss on the sample, times V. This reads the rows."""
        problem = self.problem
        if self.too_few:
            self.renew()
        problem.passes += self.share
        product = problem.rows.total(_product, self.name, self.outward(V))
        return self.inward(product)

    def renew(self) -> None:
        """Let products use every row, at the latest point. The formed part stays, as a preconditioner."""
        self.share = self.problem.rows.total(_keep_all, self.name) / self.problem.rows.count
        self.too_few = self.consistent = False

    def ridged_times(self, V: np.ndarray) -> np.ndarray:
        return self.times(V) + self.ridge * V

    def matrix(self) -> np.ndarray:
        """The Hessian of the loss among `columns`, one class after another."""
        K, _, count, _ = self.cross.shape
        return self.cross.transpose(0, 2, 1, 3).reshape(K * count, K * count)

    def inverse(self, free: np.ndarray | None = None) -> Inverse:
        """An approximate inverse of `ridged_times` among the free variables; exact if `explicit`."""
        return self._usual_inverse if free is None else self._factorised(free)

    @cached_property
    def _usual_inverse(self) -> Inverse:
        return self._factorised(None)

    def _factorised(self, free: np.ndarray | None) -> Inverse:
        K, p = self.problem.shape
        if self.plan.coupled:
            matrix = self.matrix()
            mask = np.broadcast_to(self.problem.free if free is None else free, (K, p)).ravel()
            whole = PartialCholesky(matrix, matrix.diagonal(), np.arange(K * p), np.tile(self.ridge, K), mask)
            return lambda G: whole.solve(G.reshape(1, -1)).reshape(K, p)
        # Classes of like curvature share one factor, unless each has its own free variables.
        sizes = np.maximum(self.class_mass / (self.class_mass.mean() or 1.0), 1e-6) if K > 1 else np.ones(1)
        kinds = np.round(np.log(sizes) / np.log(8)) if free is None else np.arange(K)
        # Columns share a large mean direction, which the intercept's pivot captures even if there is no intercept.
        borrow = not self.problem.intercept and len(self.pivots) < len(self.columns)
        solvers = []
        for group in (np.flatnonzero(kinds == kind) for kind in sorted(set(kinds.tolist()))):
            size, mask = sizes[group].mean(), (self.problem.free if free is None else free[group[0]]).copy()
            mask[-1] |= borrow
            factor = PartialCholesky(self.cross[0, 0], self.diagonal, self.pivots, self.ridge / size, mask)
            solvers.append((group, size, factor.holding_last() if borrow else factor.solve))

        def solve(G: np.ndarray) -> np.ndarray:
            out = np.empty(G.shape)
            for group, size, solver in solvers:
                out[group] = solver(G[group]) / size
            # Softmax ignores what all classes have in common, so under L2 alone that part belongs at zero.
            return out - out.mean(axis=0) if K > 1 and free is None else out

        return solve

    def _draw(self) -> int:
        """Sample the rows, half evenly and half by curvature × distance from the crowd. Returns how many."""
        problem, wanted = self.problem, self.plan.rows
        rows = problem.rows
        if wanted >= rows.count:
            return rows.total(_keep_all, self.name)
        if self.plan.by_reach:
            spread = problem.survey.variance + problem.penalty.l2[:-1]
            scale = 1 / np.maximum(spread, 1e-30 * (spread.max() or 1.0))
            problem.passes += rows.total(_measure_reach, problem.survey.mean * problem.intercept, scale) / rows.count
        importance = rows.total(_importance)
        key = key_of((problem.seed, int(1000 * problem.passes)))
        return rows.total(_keep_some, self.name, wanted / 2 / (importance or 1.0), wanted / 2 / rows.count, key)

    def _finish_centring(self) -> None:
        """Move the centre from the request's rough one to the curvature-weighted mean."""
        cross, own = self.cross, np.arange(len(self.cross))
        sums = cross[..., -1].copy()  # each column against the intercept's
        mass = sums[..., -1].copy()
        shift = sums[own, own].sum(axis=0) / (mass.trace() or 1.0)
        shift[-1] = 0.0
        at = self.pivots if len(self.columns) > len(self.pivots) else slice(None)
        rest = sums - mass[..., None] * shift
        cross -= shift[:, None] * sums[..., None, at]
        if len(own) > 1:
            cross -= rest[..., None] * shift[at]
        else:  # the rest is rounding, but for the intercept's own row
            cross[0, 0, -1, :-1] = cross[0, 0, :-1, -1] = 0.0
        self.diagonal = np.maximum(self.diagonal - shift * sums[0, 0], 0.0)
        self.centre[self.columns] += shift


def _keep_all(block: Block, name: str) -> int:
    omega = block.weight[:, None] * block.state["curvature"]
    live = omega[:, 0] > 0 if omega.shape[1] == 1 else block.weight > 0
    block.state[name] = (block.every, omega) if live.all() else (block.every[live], omega[live])
    return len(block.state[name][0])


def _measure_reach(block: Block, centre: np.ndarray, scale: np.ndarray) -> int:
    """Keep weight × squared distance from the centre, once. Returns how many rows that read."""
    if "reach" in block.state:
        return 0
    # Past the cap a row is certain to be kept, and must not crowd out the others.
    block.state["reach"] = block.weight * np.minimum(1 + row_squares(block.X, centre, scale), 300.0 * len(scale))
    return len(block)


def _importance(block: Block) -> float:
    h = block.state["curvature"]
    h = h[:, 0] if h.shape[1] == 1 else np.einsum("ik,ik->i", h, 1 - h)
    importance = block.state["importance"] = h * block.state.get("reach", block.weight)
    if np.isnan(summed := importance.sum()):  # a row of no weight may have overflowed
        summed = np.nan_to_num(importance, copy=False).sum()
    return float(summed)


def _keep_some(block: Block, name: str, scale: float, least: float, key: np.uint64) -> int:
    index, chance = draw(block.state.pop("importance"), scale, least, key, block.first)
    block.state[name] = index, (block.weight[index] / chance)[:, None] * block.state["curvature"][index]
    return len(index)


def _product(block: Block, name: str, V: np.ndarray) -> np.ndarray:
    index, omega = block.state[name]
    return passes.curvature_product(block.X, index, omega, V)


def _form(block: Block, name: str, request: GramRequest, coupled: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Gram blocks by pair of classes, the first one's diagonal, and each class's total curvature."""
    index, omega = block.state[name]
    K = omega.shape[1]
    own = omega
    if K > 1:
        chance = omega / omega.sum(axis=1, keepdims=True)
        own = omega * (1 - chance)
    if not coupled:
        cross, diagonal = gram(block.X, index, own[:, 0] if K == 1 else own.sum(axis=1) / (K - 1), request)
        return cross[None, None], diagonal, own.sum(axis=0)
    blocks = np.zeros((K, K, len(request.pivots), len(request.pivots)))
    by_pairs_of_classes(
        blocks.swapaxes(1, 2), lambda a, b: -gram(block.X, index, omega[:, b] * chance[:, a], request)[0]
    )
    return blocks, blocks[0, 0].diagonal().copy(), own.sum(axis=0)
