"""The Hessian of F, from all rows or a sample: its product with a vector, and a preconditioner for it.

Its variables are centred: the intercept is the score at the rows' mean, which uncouples it from the rest.
`centred` and `uncentred` translate, so the rows themselves are never centred or scaled.
"""

from typing import NamedTuple, Self

import numpy as np

from talweg.blocks.memory import MemoryRows
from talweg.blocks.rows import Block
from talweg.blocks.workspace import SampleName
from talweg.glm.oracle import Oracle
from talweg.glm.quadratic.cholesky import PartialCholesky
from talweg.glm.quadratic.coarse_space import CoarseSpace, Directions, principal_directions
from talweg.glm.quadratic.hessians import flattened, hessian_blocks, shared_curvature, uncentred, weighted_own_curvature
from talweg.glm.quadratic.routines import blas
from talweg.glm.quadratic.sampling import draw_sample, keep_all
from talweg.kernels import compensated, passes
from talweg.kernels.gram import GramRequest, gram
from talweg.maths.elementary import Value
from talweg.maths.lbfgs import Operator

#: Curvature below this share of a column's own is lost in the rounding of the sums.
ROUNDING_RIDGE = 1e-14
#: A column that shows less than this share of the usual curvature is given that much, which keeps steps finite.
#: The solver lowers it while whole steps succeed, as the usual may be due to one wild value that no longer counts.
MIN_CURVATURE = 1e-12
#: A centre that is off by the square root of this many deviations has cost six digits, so later sums use a better one.
FAR_CENTRE = 1e6
#: A sample stands for the whole Hessian in products only if it has this many rows for each variable.
ROWS_PER_VARIABLE = 10
#: Classes whose total curvatures are within this ratio share a factorisation.
CLASS_RATIO = 8
#: In a proof the sample's rows stand in for the others, so the gap is about this multiple of the error over their
#: share: a little less than one as they are drawn by curvature, and more if the step is only the preconditioner's.
EXPLICIT_INFLATION, PARTIAL_INFLATION = 0.7, 1.2


class HessianPlan(NamedTuple):
    """How much of the Hessian to form."""

    rows: int
    request: GramRequest
    #: Whether to form a block for each pair of classes, or one block for all classes to share.
    coupled: bool
    #: Whether the sample should seek out the rows that lie far from the rest.
    by_leverage: bool
    #: Roughly, in nanoseconds.
    cost: float
    #: Whether the pivots' centred products with the other columns are taken for zero, and so are not formed.
    block_diagonal: bool = False
    #: On how many principal directions a block is formed for each pair of classes, beside the one that they share.
    coarse_rank: int = 0


class SampledHessian:
    """At the oracle's latest point, from the `count` rows that each block's workspace keeps under `name`."""

    def __init__(
        self,
        oracle: Oracle,
        plan: HessianPlan,
        name: SampleName,
        count: int,
        floor: float = MIN_CURVATURE,
    ) -> None:
        problem = oracle.problem
        K, p = problem.shape
        self.plan, self.name, self.pivots, self.floor = plan, name, plan.request.pivots, floor
        #: The variables that the formed part covers.
        self.columns = np.arange(p) if plan.request.wide else self.pivots
        #: Whether `matrix` is there to use.
        self.explicit = len(self.columns) == len(self.pivots) and (K == 1 or plan.coupled)
        #: The sample's share of all the rows.
        self.share = count / problem.rows.count
        rows = problem.rows
        # Coded rows have many small blocks, and each would pay for a whole matrix.
        total = rows.total_on_sample if isinstance(rows, MemoryRows) and rows.coded else rows.total
        self.cross, sums, self.diagonal, self.class_mass = total(_form, name, plan)
        oracle.passes += self.share * (K * (K - 1) / 2 if plan.coupled else 1)
        #: Whether the sample, enough for the formed part, is too small for products.
        self.too_few = not self.explicit and plan.rows < min(problem.rows.count, ROWS_PER_VARIABLE * K * p)
        #: Whether `inverse` and `ridged_times` agree exactly in the pivots' rows.
        self.consistent = not self.too_few and (K == 1 or plan.coupled) and not plan.block_diagonal
        self.centre = plan.request.centre.copy()
        if problem.intercept:
            self._finish_centring(sums, oracle.rough_centre)
        self.coarse: CoarseSpace | None = None
        self.attach(oracle)

    @classmethod
    def drawn(
        cls, oracle: Oracle, plan: HessianPlan, floor: float = MIN_CURVATURE, directions: Directions | None = None
    ) -> Self:
        """From a new sample. A coarse space keeps the `directions` of an earlier one, if they are enough."""
        hessian = cls(oracle, plan, "sample", draw_sample(oracle, plan.rows, plan.by_leverage), floor)
        if plan.coarse_rank and hessian.class_mass.all():
            if directions is None or len(directions.basis) <= plan.coarse_rank:
                directions = principal_directions(oracle, "sample", plan.coarse_rank, hessian.centre, hessian.diagonal)
            if directions is not None:
                hessian.coarse = CoarseSpace(oracle, "sample", directions, hessian.centre, hessian.class_mass)
        return hessian

    @property
    def can_prove(self) -> bool:
        """Whether a step of `inverse` is worth offering to the certificate unchecked.

        It clears the gradient in the pivots, and a check would cost as much as the attempt.
        """
        if self.explicit:
            return not self.oracle.precise
        return (
            len(self.class_mass) == 1 and self.share < 1 / 2 and not (self.plan.block_diagonal or self.oracle.precise)
        )

    @property
    def proof_inflation(self) -> float:
        """About the gap that such a step proves, over the error."""
        return (EXPLICIT_INFLATION if self.explicit else PARTIAL_INFLATION) / self.share

    def attach(self, oracle: Oracle) -> None:
        """Serve this oracle, whose penalty may differ from the one that the rows were read under."""
        self.oracle = oracle
        self._smooth_inverse: Operator | None = None
        least = self.floor * self.class_mass.mean() * np.append(oracle.stats.variance, 1.0)[self.columns]
        #: What is added to the diagonal: the penalty's curvature, and a trace against flat directions.
        self.ridge = oracle.problem.penalty.l2.copy()
        l2 = self.ridge[self.columns]
        floored = np.where(self.diagonal < least, np.maximum(l2, least), l2)
        #: Whether the floor decides the step in some column.
        self.floored = bool((floored > l2).any())
        self.ridge[self.columns] = floored + ROUNDING_RIDGE * self.diagonal
        #: The same in products. Compensated ones resolve twice the digits of the formed part.
        self.product_ridge = self.ridge
        if oracle.precise:
            self.product_ridge = self.ridge.copy()
            self.product_ridge[self.columns] = floored + ROUNDING_RIDGE**2 * self.diagonal

    def centred(self, G: np.ndarray) -> np.ndarray:
        """A gradient, in the centred variables."""
        shift = G[:, -1:] * self.centre
        return np.subtract(G, shift, out=shift)

    def uncentred(self, V: np.ndarray) -> np.ndarray:
        """A step in the centred variables, in the user's."""
        return uncentred(V, self.centre)

    def times(self, V: np.ndarray) -> np.ndarray:
        """The Hessian of the loss on the sample, times V. This reads the rows."""
        if self.too_few:
            self.use_all_rows()
        oracle, rows = self.oracle, self.oracle.problem.rows
        if oracle.precise:
            oracle.passes += 2 * self.share
            return self.centred(rows.total(_precise_product, self.name, self.uncentred(V)).rounded())
        oracle.passes += self.share
        return self.centred(rows.total(_product, self.name, self.uncentred(V)))

    def ridged_times(self, V: np.ndarray) -> np.ndarray:
        return self.times(V) + self.product_ridge * V

    def use_all_rows(self) -> None:
        """Let products use every row, at the latest point. The formed part stays, as a preconditioner."""
        rows = self.oracle.problem.rows
        self.share = rows.total(keep_all, self.name) / rows.count
        self.too_few = self.consistent = False

    def matrix(self) -> np.ndarray:
        """The Hessian of the loss among `columns`, one class after another."""
        return flattened(self.cross)

    def inverse(self) -> Operator:
        """An approximate inverse of `ridged_times`, for a smooth penalty. It is exact if `explicit`."""
        if self._smooth_inverse is None:
            self._smooth_inverse = self._factorised(None, 0.0)
        return self._smooth_inverse

    def solve(self, G: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """A multiple of `inverse`, in the user's variables."""
        V = self.inverse()(self.centred(G))
        V[:, -1] -= V @ self.centre
        V *= scale
        return V

    def inverse_among(self, free: np.ndarray, added: Value = 0.0) -> Operator:
        """The same among the free entries of W alone, with more `added` to the diagonal."""
        return self._factorised(free, added)

    def _factorised(self, free: np.ndarray | None, added: Value) -> Operator:
        problem = self.oracle.problem
        K, p = problem.shape
        ridge = np.broadcast_to(self.ridge + added, (K, p))
        masks = np.broadcast_to(self.oracle.movable if free is None else free, (K, p))

        def unshared(V: np.ndarray) -> np.ndarray:
            """Softmax ignores what all classes have in common, so under a smooth penalty that part belongs at zero."""
            return V - V.mean(axis=0) if K > 1 and free is None else V

        if self.plan.coupled:
            matrix = self.matrix()
            whole = PartialCholesky(matrix, matrix.diagonal(), np.arange(K * p), ridge.ravel(), masks.ravel())
            return lambda G: unshared(whole.solve(G.reshape(1, -1)).reshape(K, p))
        # Each class has the shared block times its own size. One with no curvature left must not divide by zero.
        sizes = np.maximum(self.class_mass / (self.class_mass.mean() or 1.0), 1e-6) if K > 1 else np.ones(1)
        kinds = np.round(np.log(sizes) / np.log(CLASS_RATIO)) if free is None else np.arange(K)
        # Columns share a large mean direction, which the intercept's pivot captures even if there is no intercept.
        borrows_intercept = not problem.intercept and len(self.pivots) < len(self.columns)
        solvers = []
        for kind in sorted(set(kinds.tolist())):
            classes = np.flatnonzero(kinds == kind)
            size, mask = sizes[classes].mean(), masks[classes[0]].copy()
            mask[-1] |= borrows_intercept
            factor = PartialCholesky(self.cross[0, 0], self.diagonal, self.pivots, ridge[classes[0]] / size, mask)
            solvers.append((classes, size, factor.holding_last() if borrows_intercept else factor.solve))

        def solve(G: np.ndarray) -> np.ndarray:
            if len(solvers) == 1:
                _, size, solver = solvers[0]
                return solver(G) if size == 1 else solver(G) / size
            out = np.empty(G.shape)
            for classes, size, solver in solvers:
                out[classes] = solver(G[classes]) / size
            return out

        if self.coarse and free is None:
            corrected = self.coarse.inverse(solve, self.ridge, problem.intercept)
            return lambda G: unshared(corrected(G))
        return lambda G: unshared(solve(G))

    def _finish_centring(self, sums: np.ndarray, rough_centre: np.ndarray) -> None:
        """Move the centre from the request's rough one to the curvature-weighted mean."""
        cross, own = self.cross, np.arange(len(self.cross))
        mass = sums[..., -1].copy()
        shift = sums[own, own].sum(axis=0) / (mass.trace() or 1.0)
        shift[-1] = 0.0
        at = self.pivots if len(self.columns) > len(self.pivots) else slice(None)
        if len(own) > 1:
            cross -= shift[:, None] * sums[..., None, :] + (sums - mass[..., None] * shift)[..., None] * shift
        else:  # there the second term is rounding, but for the intercept's own row
            of_rows = shift[at] if self.plan.block_diagonal else shift
            block = blas.dger(-1.0, sums[0, 0, at], of_rows, a=cross[0, 0].T, overwrite_a=1).T
            block[-1, :-1] = block[:-1, -1] = 0.0
            self.cross = block[None, None]
        self.diagonal = np.maximum(self.diagonal - shift * sums[0, 0], 0.0)
        self.centre[self.columns] += shift
        far = self.columns[shift * sums[0, 0] > FAR_CENTRE * self.diagonal]
        rough_centre[far] = self.centre[far]


def _product(block: Block, name: SampleName, V: np.ndarray) -> np.ndarray:
    index, omega = getattr(block.workspace, name)
    return passes.curvature_product(block.X, index, omega, V)


def _precise_product(block: Block, name: SampleName, V: np.ndarray) -> compensated.DoubleDouble:
    index, omega = getattr(block.workspace, name)
    change = compensated.scores(block.X, index, V, block.offset[:0])
    return compensated.weighted_sum(block.X, index, passes.slope_change(omega, change))


def _form(block: Block, name: SampleName, plan: HessianPlan) -> tuple[np.ndarray, ...]:
    """The Gram blocks by pair of classes, their intercept's column, the first's diagonal, and each class's mass."""
    index, omega = getattr(block.workspace, name)
    request = plan.request
    own = weighted_own_curvature(omega)
    if plan.coupled:
        blocks = hessian_blocks(block.X, index, omega, request)
        return blocks, blocks[..., -1].copy(), blocks[0, 0].diagonal().copy(), own.sum(axis=0)
    shared = shared_curvature(own)
    if plan.block_diagonal:
        cross, _ = gram(block.X, index, shared, request._replace(wide=False))
        border, diagonal = gram(block.X, index, shared, request._replace(pivots=request.pivots[-1:]))
    else:
        cross, diagonal = gram(block.X, index, shared, request)
        border = cross
    return cross[None, None], border[None, None, :, -1].copy(), diagonal, own.sum(axis=0)
