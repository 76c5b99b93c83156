"""Proximal Newton steps on a working set of columns, for one alpha after another.

Only the columns that are in use, or that the strong rule expects to be, take steps. The rest of the working set is
checked once those have settled. A Hessian is kept, from one alpha to the next too, until its slow convergence has cost
as much as a new one.
"""

import math
from typing import NamedTuple

import numpy as np

from talweg.glm.paths.columns import Columns, Evaluation, Targets
from talweg.glm.paths.entering import Entering, strong_rule
from talweg.glm.paths.models import ColumnModel, FactoredModel, MatrixModel, factor_cost, matrix_cost, pass_cost
from talweg.glm.quadratic.working_set import NEARLY_VIOLATING, strongest
from talweg.kernels.paths.progress import LEVERAGE, expected_gap, penalty_value

#: The share of the tolerance that is aimed for. The rest is left for the certificate's rounding terms.
AIM = 0.6
#: Once alpha falls below this share of the last, the strong rule lets in mostly columns that stay at zero.
#: Only sparse ones are cheap enough to take anyway.
COARSE = 0.8
#: A fit has failed after so many steps, or so many in a row on a new Hessian that bring it no closer.
MAX_STEPS, MAX_FAILURES = 100, 4
#: A step is halved at most so often. A rise in F below this share of it is rounding.
MAX_HALVINGS, UNSEEN = 20, 1e-13
#: Convergence is slow while a step leaves more than this share of the gap.
SLOW = 0.02
#: The model of a loss that is not quadratic is minimised only until this share of its error is left.
FORCING = 0.01
#: The largest Hessian that is formed. It and its factor then take 250 MB.
MAX_MATRIX = 3000
#: A Hessian of sparse columns is given up once it costs as much as the sweeps of so many steps.
STEPS_PER_MATRIX = 4
#: What Python costs in each step, and a row's loss, in products of stored numbers.
STEP_COST, ROW_COST = 300_000, 20
#: A loss with straight parts is lent this share of a parabola's curvature there.
DAMPING = 1e-3


class TrialFit(NamedTuple):
    """A fit that is not yet proved."""

    alpha: float
    #: The coefficients that may differ from zero, and their columns.
    columns: np.ndarray
    w: np.ndarray
    intercept: float
    #: Whether the solver expects it to be proved.
    settled: bool = True

    def on(self, columns: np.ndarray, count: int) -> np.ndarray:
        """Its coefficients of these columns, out of so many."""
        if columns is self.columns:
            return self.w
        whole = np.zeros(count)
        whole[self.columns] = self.w
        return whole[columns]

    def whole(self, count: int) -> np.ndarray:
        """A row of coefficients for so many columns, with the intercept last."""
        W = np.zeros((1, count + 1))
        W[0, self.columns], W[0, -1] = self.w, self.intercept
        return W


class Iterate(NamedTuple):
    #: The coefficients of the moving columns.
    x: np.ndarray
    intercept: float
    loss: Evaluation
    objective: float


class WorkingSetNewton:
    def __init__(self, columns: Columns, targets: Targets, entering: Entering, intercept: bool, tol: float) -> None:
        self.columns, self.targets, self.entering, self.intercept, self.tol = columns, targets, entering, intercept, tol
        loss = targets.loss
        self.quadratic = loss.constant_curvature
        self.damping = DAMPING if loss.link == "identity" and not self.quadratic else 0.0
        #: The working set, and the alpha at which each of its columns would enter, as last seen.
        self.working, self.entry_alphas = np.empty(0, np.intp), np.empty(0)
        #: The places in the working set of the columns that take steps, in the model's order.
        self.moving = np.empty(0, np.intp)
        self._describe_moving()
        self.model: ColumnModel | None = None
        #: The work done since the model was made, and how many sweeps over the columns a step last took.
        self.spent, self.sweeps = 0.0, 0.0 if columns.sparse else math.inf
        #: The products of stored numbers in all the steps so far.
        self.work = 0.0

    def set_working(self, wanted: np.ndarray, entry_alphas: np.ndarray) -> None:
        """Given a mask of all the columns, and their entry alphas. The moving columns stay in any case."""
        moving = self.working[self.moving]
        wanted[moving] = True
        self.working = np.flatnonzero(wanted)
        self.moving, self.entry_alphas = np.searchsorted(self.working, moving), entry_alphas[self.working]
        self.always = self.entering.always[self.working]
        self.columns.load(self.working)

    def solve(self, alpha: float, w: np.ndarray, intercept: float, last_alpha: float, tol: float = 0.0) -> TrialFit:
        """From the coefficients w of the working set. `last_alpha` is that of the fit before."""
        self._join(self._waiting(self.always | (w != 0)))
        if self.columns.sparse or alpha >= COARSE * last_alpha:
            self._admit(strong_rule(alpha, last_alpha), w)
        now = self._evaluate(alpha, w[self.moving], intercept)
        tol, last_gap, failures, fresh, length, settled = tol or self.tol, math.inf, 0, False, 1.0, False
        for _ in range(MAX_STEPS):
            if not math.isfinite(now.objective):
                break
            gradient = self.columns.products(self.slots, now.loss.slopes[None])[:, 0]
            gap, goal = self._expected_gap(alpha, now, gradient), AIM * tol * abs(now.objective)
            failures = failures + fresh if gap > last_gap / 2 and length * gap < 1e-3 * abs(now.objective) else 0
            settled = gap <= goal
            if settled or failures >= MAX_FAILURES:
                if not self._admit_violators(alpha, now, gradient):
                    break
                now = now._replace(x=np.concatenate([now.x, np.zeros(len(self.moving) - len(now.x))]))
                last_gap, failures, settled = math.inf, 0, False
                continue
            kept = self._renew_model(alpha, now, slow=gap > SLOW * last_gap, misled=length < 1 or gap > last_gap)
            fresh = kept is not None or self.quadratic
            if kept is not None:
                now, gradient = now._replace(x=now.x[kept]), gradient[kept]
            share = max(goal / gap / 2, 1e-6 if self.quadratic else FORCING)
            now, length = self._step(alpha, now, gradient, share)
            last_gap = gap
        w = np.zeros(len(self.working))
        w[self.moving] = now.x
        return TrialFit(alpha, self.working, w, now.intercept, settled)

    def _evaluate(self, alpha: float, x: np.ndarray, intercept: float) -> Iterate:
        scores = self.targets.scores(self.columns.combination(self.slots, x), intercept)
        loss = self.targets.evaluate(scores, self.damping)
        return Iterate(x, intercept, loss, loss.value + alpha * penalty_value(self.terms, x))

    def _expected_gap(self, alpha: float, now: Iterate, gradient: np.ndarray) -> float:
        loss, height = now.loss, now.objective - self.targets.loss.floor
        cut = 2 * abs(loss.imbalance) / loss.mass if self.intercept and loss.mass else 0.0
        cut *= LEVERAGE if self.entering.has_unpenalised else 1
        gap = expected_gap(self.terms, alpha, now.x, gradient, self.norms, cut * loss.length, loss.length, height)
        return gap + cut * height

    def _step(self, alpha: float, now: Iterate, gradient: np.ndarray, share: float) -> tuple[Iterate, float]:
        """The next iterate, and the share of the Newton step that it took."""
        model = self.model
        assert model
        shift = -now.loss.imbalance / model.total if self.intercept else 0.0
        x = now.x
        if len(x):
            x = model.minimum(self.terms, alpha, x, gradient - model.means * now.loss.imbalance, share)
            shift -= float(model.means @ (x - now.x))
        self.work += model.work + 2 * self.pass_cost
        self.spent += model.work + 2 * self.pass_cost + ROW_COST * self.columns.rows + STEP_COST
        if type(model) is ColumnModel and self.columns.sparse:
            self.sweeps = (self.sweeps + model.sweeps) / 2
        for halvings in range(MAX_HALVINGS):
            there = self._evaluate(alpha, x, now.intercept + shift)
            if there.objective <= now.objective + UNSEEN * abs(now.objective):
                return there, 0.5**halvings
            x, shift = (now.x + x) / 2, shift / 2
        return now, 0.0

    def _renew_model(self, alpha: float, now: Iterate, slow: bool, misled: bool) -> np.ndarray | None:
        """Make a new model if that pays, on the moving columns that are still needed. Returns a mask of those."""
        model, kind = self.model, self._suitable_model()
        if type(model) is kind and not (misled and not self.quadratic):
            only_ridge_is_old = self.quadratic and slow and self.terms.l2.any()
            if only_ridge_is_old and isinstance(model, FactoredModel) and model.alpha != alpha:
                if misled or self.spent >= factor_cost(model.count):
                    model.factor(self.terms, alpha, now.x)
                    self.spent = 0.0
                return None
            cost = self.pass_cost if kind is ColumnModel else matrix_cost(self.columns, self.slots)
            if self.spent < cost:
                return None
            if (self.quadratic or not slow) and 3 * np.count_nonzero(self._needed(alpha, now)) >= 2 * len(now.x):
                return None
        kept = self._needed(alpha, now)
        self.moving = self.moving[kept]
        self._describe_moving()
        omega = now.loss.curvatures if now.loss.curvature > 0 else np.array(self.targets.weight)
        self.model, self.spent = self._suitable_model()(self.columns, omega, self.intercept), 0.0
        if len(self.slots):
            self.model.extend(self.slots, self.terms)
        return kept

    def _suitable_model(self) -> type[ColumnModel]:
        """Sparse columns are often nearly orthogonal, and get a matrix only if sweeping them has proved slow."""
        of_matrix = matrix_cost(self.columns, self.slots) / (1 if type(self.model) is ColumnModel else STEPS_PER_MATRIX)
        if len(self.slots) > MAX_MATRIX or self.sweeps * (2 * self.pass_cost + STEP_COST / 10) <= of_matrix:
            return ColumnModel
        if not self.entering.grouped:
            return FactoredModel
        return MatrixModel if len(self.slots) ** 2 <= 2 * self.pass_cost else ColumnModel

    def _needed(self, alpha: float, now: Iterate) -> np.ndarray:
        needed = (
            (now.x != 0) | self.always[self.moving] | (self.entry_alphas[self.moving] > NEARLY_VIOLATING**2 * alpha)
        )
        if self.entering.grouped and len(needed):
            edges = self.terms.edges
            needed = np.repeat(np.logical_or.reduceat(needed, edges[:-1]), np.diff(edges))
        return needed

    def _admit_violators(self, alpha: float, now: Iterate, gradient: np.ndarray) -> bool:
        """Whether the rest of the working set has any."""
        waiting = self._waiting(np.ones(len(self.working), bool))
        v = np.empty(len(self.working))
        v[self.moving] = gradient
        v[waiting] = self.columns.products(self.columns.slots[self.working[waiting]], now.loss.slopes[None])[:, 0]
        self.entry_alphas = self.entering.alphas(v, self.working)
        if not (self.entry_alphas[waiting] > alpha).any():
            return False
        self._admit(NEARLY_VIOLATING * alpha, now.x)
        return True

    def _admit(self, least: float, w: np.ndarray) -> None:
        alphas = self.entry_alphas.copy()
        alphas[self.moving] = 0.0
        self._join(strongest(alphas, least, int(np.count_nonzero(w))))

    def _waiting(self, mask: np.ndarray) -> np.ndarray:
        """The places in the mask, which is overwritten, that are not moving."""
        mask[self.moving] = False
        return mask.nonzero()[0]

    def _join(self, places: np.ndarray) -> None:
        if not len(places):
            return
        if self.entering.grouped:
            group = self.entering.group[self.working]
            places = np.flatnonzero(np.isin(group, group[places]))
            places = places[np.argsort(group[places], kind="stable")]
        self.moving = np.concatenate([self.moving, places])
        self._describe_moving()
        if type(self.model) is self._suitable_model():
            assert self.model
            new = self.working[places]
            self.model.extend(self.columns.slots[new], self.entering.terms(new))
        else:
            self.model = None

    def _describe_moving(self) -> None:
        moving = self.working[self.moving]
        self.slots, self.terms = self.columns.slots[moving], self.entering.terms(moving)
        self.norms = self.columns.norms[moving]
        self.pass_cost = pass_cost(self.columns, self.slots)
