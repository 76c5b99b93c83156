"""The path on a fold's training rows. Its fits are only as close as the comparison of held-out losses needs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from talweg.blocks.matrix import Csr
from talweg.blocks.memory import MemoryRows
from talweg.glm.oracle import Oracle
from talweg.glm.paths.choice import ProvedFit, follow, screened_path
from talweg.glm.paths.columns import Columns, Targets
from talweg.glm.paths.newton import TrialFit
from talweg.glm.paths.screened import GROWTH, ScreenedPath, suits_inner_products
from talweg.glm.paths.warm_starts import WarmStarts
from talweg.glm.problem import Problem
from talweg.glm.selection.folds import ENOUGH_ROWS, TrainingFold
from talweg.glm.solvers.stopping import EstimatedStop

#: A fit by the general solver ends when its next step predicts this share of its largest.
CLOSE = 0.03
#: With a kink, a fit ends within this share of its objective.
ROUGH = 0.02
#: Under a norm alone, a relative gap is about the share of alpha by which a gradient may be off. This is a small part
#: of the step between two alphas.
LOOSE = 0.01
#: Screening was measured to pay from about so many columns for each row. With groups it pays at any shape, for least
#: squares or up to so many stored numbers.
WIDE_DENSE, WIDE_SPARSE, MAX_GROUPED = 1, 5, 2_000_000
#: The most numbers that the screened solver may come to copy, which take about a gigabyte.
MAX_COPY = 10**8
#: A ridge lets more columns into use than there are rows, and factoring their Hessian costs their cube. So many more
#: keep that cost small. Least squares keeps its factor from step to step, and affords the second number.
MAX_SURPLUS, MAX_SQUARES_SURPLUS = 200, 1000


class FoldFit(NamedTuple):
    W: np.ndarray
    objective: float
    #: Whether the rows' workspaces hold its scores.
    is_scored: bool


def shared_columns(problem: Problem) -> Columns | None:
    """The matrix that the screened paths of all the folds read, if the rows are a plain one in memory."""
    rows = problem.rows
    if not (isinstance(rows, MemoryRows) and problem.penalty.has_norm):
        return None
    X = rows.whole.X
    return Columns(X, rows.threads) if isinstance(X, np.ndarray | Csr) else None


class FoldPath:
    """The oracle has the training rows, and the penalty of alpha = 1."""

    def __init__(self, oracle: Oracle, columns: Columns | None, informative_rows: float) -> None:
        self.general, self.columns = WarmStarts(oracle), columns
        # A tenth of one row's share of the objective is too little to see. A few rows afford a closer fit.
        self.unseen = min(0.1 / informative_rows, 1e-5)
        self.close = CLOSE if informative_rows > ENOUGH_ROWS else CLOSE / 10
        self.screened: ScreenedPath | None = None

    @property
    def passes(self) -> float:
        return self.general.oracle.passes + (self.screened.passes if self.screened else 0.0)

    def follow(self, training: TrainingFold, alphas: list[float]) -> Iterator[FoldFit]:
        problem = self.general.oracle.problem
        if self.columns and _screening_pays(problem, self.columns, len(alphas)):
            rows, unit = training.whole, problem.penalty
            targets = Targets(problem.loss, rows.y, rows.weight, rows.offset[:, 0] if len(rows.offset) else None)
            tol = self.unseen if unit.l2.any() else LOOSE  # with a ridge, the gap may be no more than the error
            self.screened = screened_path(self.columns, targets, unit, problem.intercept, tol, len(alphas))
        for point in follow(self.screened, alphas, self._in_general, self._has_outgrown_screening):
            if isinstance(point, ProvedFit):
                yield FoldFit(point.fit.whole(problem.rows.columns), point.objective, False)
            else:
                yield point

    def _has_outgrown_screening(self, fit: TrialFit) -> bool:
        assert self.columns
        problem, used = self.general.oracle.problem, int(np.count_nonzero(np.append(fit.w, fit.intercept)))
        most = MAX_SQUARES_SURPLUS if problem.loss.constant_curvature else MAX_SURPLUS
        surplus = used - self.columns.rows if problem.penalty.separable else 0
        return surplus > most or self.columns.copied > MAX_COPY

    def _in_general(self, alpha: float, start: np.ndarray | None) -> FoldFit:
        rule = EstimatedStop(of_objective=self.unseen, of_largest=self.close, smoothing=ROUGH)
        point = self.general.rough(alpha, rule, start)
        return FoldFit(point.W, point.objective, True)


def _screening_pays(problem: Problem, columns: Columns, points: int) -> bool:
    """The general solver samples its Hessians, so on many rows a rough fit takes it only a few passes.

    It is the slower one when its time goes on the columns, or on the model of a group lasso.
    """
    rows, stored = columns.rows, columns.stored
    if suits_inner_products(columns, problem.loss, points):
        return True
    if (stored if columns.sparse else min(stored, GROWTH * rows * rows)) > MAX_COPY:
        return False
    if not problem.penalty.separable and (problem.loss.constant_curvature or stored <= MAX_GROUPED):
        return True
    return columns.count >= (WIDE_SPARSE if columns.sparse else WIDE_DENSE) * rows
