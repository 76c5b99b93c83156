"""A path on data in memory, which reads all the columns only once for several alphas.

A batch of alphas is fitted on a working set. One matrix product then gives every column's gradient at all of them,
which both proves the fits and, extrapolated, chooses the next working set. If a column was wrongly left out, the batch
is taken up again from the first fit that missed it.
"""

from collections.abc import Iterator

import numpy as np

from talweg.glm.paths.certificate import Gradients, RowPass, proved_gaps
from talweg.glm.paths.columns import Columns, Targets
from talweg.glm.paths.entering import Entering
from talweg.glm.paths.inner_products import InnerProducts
from talweg.glm.paths.models import SPARSE_COST
from talweg.glm.paths.newton import TrialFit, WorkingSetNewton
from talweg.glm.paths.warm_starts import extrapolation
from talweg.glm.quadratic.working_set import strongest
from talweg.inputs import LARGEST
from talweg.maths.losses.base import Loss
from talweg.maths.losses.squared import Squared
from talweg.maths.penalties.base import Penalty

#: A batch has at most so many alphas, spans at most this ratio, and keeps no more than so many slopes or gradients.
MAX_BATCH, MIN_RATIO, MAX_NUMBERS = 16, 0.6, 1 << 24
#: A column is in the working set if its gradient is expected to reach this share of what it takes to enter.
EXPECTED = 0.75
#: The working set may have so many columns, or this multiple of those in use.
MIN_WORKING, GROWTH = 2000, 8
#: Inner products cost about as much as a pass for each so many columns, and save a few passes for each alpha.
COLUMNS_PER_ALPHA = 10
#: The intercept of the null model is found to this tolerance, so that the largest alpha has all its digits.
EXACT = 1e-14


def suits_inner_products(columns: Columns, loss: Loss, points: int) -> bool:
    rows, count = columns.rows, columns.count
    return type(loss) is Squared and rows > 2 * count and rows * count**2 <= COLUMNS_PER_ALPHA * points * columns.stored


class ScreenedPath:
    """`points` is how many alphas there will be."""

    def __init__(
        self, columns: Columns, targets: Targets, unit: Penalty, intercept: bool, tol: float, points: int
    ) -> None:
        self.entering, self.loss, self.tol = Entering(unit), targets.loss, tol
        X, threads, self.count, start = columns.X, columns.threads, columns.count, 0.0
        self.measurer: InnerProducts | RowPass
        #: How often all of X has been read, and what one read costs.
        self.reads, self.read_cost = 1, max(columns.stored, 1) * (SPARSE_COST if columns.sparse else 1)
        if suits_inner_products(columns, self.loss, points):
            self.measurer = InnerProducts(
                X.tocsr() if columns.sparse else X, targets, self.entering, intercept, threads
            )
            #: Whether X may hold a value that is no usable number. The path cannot then be followed.
            self.is_suspect = not (self.measurer.norms < LARGEST / columns.rows).all()
            if self.is_suspect:
                return
            (columns, targets), intercept = self.measurer.compressed(threads), False
        else:
            self.measurer = RowPass(columns, targets, self.entering, intercept)
            self.is_suspect = not (columns.norms < LARGEST).all()
            start = targets.constant() if intercept else 0.0
        self.batch = max(1, min(MAX_BATCH, MAX_NUMBERS // max(columns.rows, self.count)))
        self.solver = WorkingSetNewton(columns, targets, self.entering, intercept, tol)
        self.solver.set_working(np.zeros(self.count, bool), np.zeros(self.count))
        #: The latest two fits, with their gradients. The first is that of the intercept alone.
        self.recent = [self.solver.solve(1.0, np.empty(0), start, 1.0, EXACT)]
        self.gradients = [self._measure(self.recent)[1].v[0]]
        self.recent[0] = self.recent[0]._replace(alpha=self.entering.largest_alpha(0.0, self.gradients[0]))

    @property
    def passes(self) -> float:
        """About the work so far, in reads of X."""
        return self.reads + self.solver.work / self.read_cost

    @property
    def largest_alpha(self) -> float | None:
        """The least that leaves the intercept alone, if any does."""
        return None if self.entering.always.any() else self.recent[0].alpha

    def begin_at(self, alpha: float, W: np.ndarray) -> None:
        """Start from these coefficients, with the intercept last, which are the optimum at this alpha."""
        self.solver.set_working(W[:-1] != 0, np.zeros(self.count))
        intercept = float(W[-1]) if self.solver.intercept else 0.0
        self.recent = [TrialFit(alpha, self.solver.working, W[self.solver.working], intercept)]
        self.gradients = [self._measure(self.recent)[1].v[0]]

    def follow(self, alphas: list[float]) -> Iterator[tuple[TrialFit, float, float]]:
        """Each fit, with its objective and its gap, which may be above the tolerance."""
        done, again = 0, list[TrialFit]()
        missed = np.zeros(self.count)
        while done < len(alphas):
            batch = [alpha for alpha in alphas[done : done + self.batch] if alpha >= MIN_RATIO * alphas[done]]
            self._choose_working_set(batch, missed, bool(again))
            fits = self._solve(batch, again)
            reported, gradients = self._measure(fits)
            proofs, again = proved_gaps(self.entering, self.loss, reported, gradients), []
            for k, (objective, gap) in enumerate(proofs):
                if not gap <= self.tol * abs(objective) and self._misses(fits[k], gradients.v[k]):
                    again, missed = fits[k:], self._shares(fits[k:], gradients.v[k:])
                    break
                if fits[k].alpha < self.recent[-1].alpha:
                    self.recent, self.gradients = [self.recent[-1], fits[k]], [self.gradients[-1], gradients.v[k]]
                done += 1
                yield reported[k], objective, gap
                if not fits[k].settled:
                    break

    def _measure(self, fits: list[TrialFit]) -> tuple[list[TrialFit], Gradients]:
        if isinstance(self.measurer, InnerProducts):
            fits = [fit._replace(intercept=self.measurer.best_intercept(fit)) for fit in fits]
        else:
            self.reads += 1
        return fits, self.measurer.measure(fits)

    def _choose_working_set(self, batch: list[float], missed: np.ndarray, is_repeat: bool) -> None:
        last, v = self.recent[-1], self.gradients[-1]
        entry_alphas = self.entering.alphas(v)
        shares = entry_alphas / batch[0]
        if len(self.recent) > 1:
            reach = (batch[-1] - last.alpha) / (last.alpha - self.recent[0].alpha)
            v = v + reach * (v - self.gradients[0])
        shares = np.maximum(shares, self.entering.alphas(v) / batch[-1])
        wanted, most = self.entering.always.copy(), max(MIN_WORKING, GROWTH * int(np.count_nonzero(last.w)))
        wanted[last.columns[last.w != 0]] = True
        wanted[strongest(shares, EXPECTED, most)] = True
        if is_repeat:
            wanted[self.solver.working] = True
            wanted[strongest(np.where(wanted, 0.0, missed), (1 + EXPECTED) / 2, most)] = True
        self.solver.set_working(wanted, entry_alphas)

    def _solve(self, batch: list[float], again: list[TrialFit]) -> list[TrialFit]:
        """As far as the first that fails. `again` are earlier attempts at the first few."""
        working, unit = self.solver.working, self.entering.unit
        known = [fit._replace(columns=working, w=fit.on(working, self.count)) for fit in self.recent]
        first = len(known)
        for k, alpha in enumerate(batch):
            last = known[-1]
            w, intercept = last.w, last.intercept
            if k < len(again):
                w, intercept = again[k].on(working, self.count), again[k].intercept
            elif len(known) > 1:
                reach = extrapolation(self.loss, known[-2].alpha, last.alpha, alpha)
                w, intercept = w + reach * (w - known[-2].w), intercept + reach * (intercept - known[-2].intercept)
                w = self.entering.without_reversals(w, last.w, working)
            if unit.bounds:
                w = np.clip(w, unit.low[working], unit.high[working])
            known.append(self.solver.solve(alpha, w, intercept, last.alpha))
            if not known[-1].settled:
                break
        return known[first:]

    def _misses(self, fit: TrialFit, v: np.ndarray) -> bool:
        alphas = self.entering.alphas(v)
        alphas[fit.columns] = 0.0
        return bool((alphas > fit.alpha).any())

    def _shares(self, fits: list[TrialFit], V: np.ndarray) -> np.ndarray:
        """How near each column came to entering, at the first of these fits or the last."""
        return np.fmax(self.entering.alphas(V[0]) / fits[0].alpha, self.entering.alphas(V[-1]) / fits[-1].alpha)
