"""The general solver on a copy of the columns that the strong rule keeps, for losses and penalties of any kind.

The dual point that proves the fit on those columns is then offered to the certificate of the whole problem.
"""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from talweg.blocks.column_subset import take_columns
from talweg.blocks.memory import MemoryRows
from talweg.blocks.rows import Block, Rows
from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.paths.entering import Entering, strong_rule
from talweg.glm.paths.warm_starts import WarmStarts, solved
from talweg.glm.problem import Point
from talweg.glm.quadratic.working_set import strongest
from talweg.glm.result import Result
from talweg.glm.settings import Settings
from talweg.kernels import passes

#: A copy saves too little if it has more than this share of the columns.
MAX_SHARE = 0.6
#: The copy's fit is proved to this share of the tolerance, since the other columns add their rounding.
AIM = 0.9


class DualKeeper(Monitor):
    """A monitor that keeps the θ of its best bound, for rows in memory."""

    theta: np.ndarray | None = None

    def update_bound(self, point: Point, candidate: DualCandidate, target: np.ndarray | None = None) -> bool:
        before, theta = self.bound, np.concatenate(self.oracle.problem.rows.each(_theta_of, candidate))
        converged = super().update_bound(point, candidate, target)
        if self.bound > before:
            self.theta = theta
        return converged


class SubsetStarts(WarmStarts):
    """The rows must be in memory."""

    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle)
        self.entering = Entering(self.unit)

    def _solved(self, alpha: float, monitor: Monitor, settings: Settings, start: np.ndarray | None) -> Result:
        oracle, entering = self.oracle, self.entering
        if not (alpha and self.unit.has_norm):
            return solved(monitor, settings, start)
        W = oracle.null_model() if start is None else self.unit.project(start)
        v = (oracle.latest or oracle.evaluate(W)).gradient
        wanted = entering.whole_groups(entering.always | W[:, :-1].any(axis=0))
        least = strong_rule(alpha, self.recent[-1][0] if self.recent else alpha)
        for attempt in count():
            alphas = np.max([entering.alphas(each[:-1]) for each in oracle.centred(v)], axis=0)
            alphas[wanted] = 0.0
            if attempt and not (alphas > alpha).any():
                break
            wanted[strongest(alphas, least, int(wanted.sum()))] = True
            if not 0 < wanted.mean() <= MAX_SHARE:
                break
            W, theta = self._fit_on(np.flatnonzero(wanted), W, replace(settings, tol=AIM * monitor.tol))
            if theta is None:
                break
            point = oracle.evaluate(W)
            if monitor.update_bound(point, partial(_towards, theta)):
                monitor.record(point)
                return monitor.result("converged", "", "")
            v = oracle.problem.rows.total(_column_sums, theta)
        return solved(monitor, settings, W)

    def _fit_on(self, columns: np.ndarray, W: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray | None]:
        """All the coefficients, and the θ that proves them on these columns, if one does."""
        problem, kept = self.oracle.problem, np.append(columns, -1)
        part = replace(problem, rows=_with_columns(problem.rows, columns), penalty=problem.penalty.restricted(columns))
        monitor = DualKeeper(Oracle(part), settings.tol)
        converged = solved(monitor, settings, np.ascontiguousarray(W[:, kept])).converged
        assert monitor.point
        W = np.zeros(W.shape)
        W[:, kept] = monitor.point.W
        return W, monitor.theta if converged else None


def _with_columns(rows: Rows, columns: np.ndarray) -> Rows:
    """Unlike a `ColumnSubset`, the copy can be swept, which dual ascent needs."""
    assert isinstance(rows, MemoryRows)
    whole = rows.whole
    offset = whole.offset if len(whole.offset) else None
    return MemoryRows(take_columns(whole.X, columns), whole.y, whole.weight, offset, rows.threads)


def _theta_of(block: Block, candidate: DualCandidate) -> np.ndarray:
    index, change = candidate(block)
    theta = block.workspace.slopes.copy()
    theta[index] += change
    return np.where(block.weight[:, None] > 0, theta, 0.0)


def _towards(theta: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    return block.every, theta[block.first : block.first + len(block)] - block.workspace.slopes


def _column_sums(block: Block, theta: np.ndarray) -> np.ndarray:
    weighted = block.weight[:, None] * theta[block.first : block.first + len(block)]
    return passes.weighted_sum(block.X, block.every, weighted)
