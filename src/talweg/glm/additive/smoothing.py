"""Fits some terms and their penalties together: steps on the coefficients, and updates of the variances, in turn."""

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.additive.design import Design, DesignRows, PlacedRows, Smooth
from talweg.glm.additive.evidence import Support, savage_dickey, support
from talweg.glm.additive.posterior import Curvature, Posterior, measured
from talweg.glm.additive.variances import Likelihood
from talweg.glm.noise import noise_sums
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.glm.solvers.line_search import line_search
from talweg.glm.solvers.prox_newton import LBFGS_SLACK, MAX_PAIRS, ProxNewton
from talweg.glm.solvers.stopping import EstimatedStop
from talweg.maths.constraints import Box
from talweg.maths.lbfgs import LBFGSMemory
from talweg.maths.losses.base import Loss
from talweg.maths.penalties.elastic_net import ElasticNet

#: Each component starts at this share of the variance of a row's noise, on the scale of the scores.
FIRST_SHARE = 0.003
#: Updates of the variances for each factorisation. More would overshoot where terms can stand in for each other.
INNER_STEPS = 3
#: A component that is this small beside the noise can do no harm by fading, so it may do so by this many more updates.
SLIGHT, SLIGHT_STEPS = 100.0, 10
#: An update that lowers the log of the marginal likelihood by this much is halved, with so many rounds to spare.
OVERSHOT, MAX_RETREATS = 3.0, 3
#: The variances have settled once an update would raise the log of the marginal likelihood by less than the first of
#: these, plus the second for each degree of freedom.
SETTLED, SETTLED_PER_FREEDOM = 0.2, 0.005
#: Between updates, coefficients are found to within this much of the log posterior, in at most so many steps.
CLOSE, MAX_STEPS = 0.1, 8
#: The curvature is measured again once the scores have moved by about the square root of this.
MOVED = 0.1
#: The noise counts as at least this share of that about a constant, or else an exact fit would have no penalty.
LEAST_NOISE = 1e-10
#: Even a constant target has this much, whose square is still a float.
TINY_NOISE = 1e-150
#: The residual degrees of freedom count as at least this share of the rows, since early fits may have too many.
MIN_RESIDUAL_SHARE = 0.1
#: Under a link, the variance of the score that one row suggests is taken to be that of the log odds of a fair coin.
LINKED_VARIANCE = 4.0
#: Under a link, a component's variance stays below this, which matters only where classes are separable.
MAX_LINKED_VARIANCE = 100.0
#: A kink is smoothed over this multiple of the median loss, and a robust loss leans this far towards a parabola.
KINK_WIDTH, ROBUST_DAMPING = 1.0, 0.1
#: A standardised target pulls on a robust fit no harder beyond this, where its loss would drown the others in rounding.
FARTHEST = 1e7


class Laplace(NamedTuple):
    """The parts of Laplace's approximation, under some sizes of the variances."""

    objective: float
    log_volume_ratio: float
    sizes: list[Any]

    def log_evidence(self, noise: float) -> float:
        return -self.objective / noise - self.log_volume_ratio / 2


class Smoother:
    """Call `use` with some terms, and then `settle`.

    Parameters
    ----------
    placed : PlacedRows
        The rows to fit.
    loss : Loss
        Its kinks are smoothed.
    total_count : float, optional
        The sum of the weights, if each is a count of identical rows.
    """

    def __init__(self, placed: PlacedRows, loss: Loss, total_count: float | None) -> None:
        self.placed, self.loss, self.total_count = placed, loss, total_count
        self.damping = ROBUST_DAMPING if loss.has_linear_tails else 0.0
        self.design = Design([])
        #: The terms when they last settled, each with its features and sizes then.
        self.settled: list[tuple[Smooth, np.ndarray, np.ndarray | None]] = []
        self._attach(passes=0.0)
        start = self.oracle.null_model()
        if loss.has_linear_tails:  # a wild target moves the mean anywhere
            start[:, -1] = self.rows.total(_typical_target)
        self.point = self.oracle.evaluate(start, None, self.damping)
        #: The variance of a gradient over its curvature, which turns the objective into a log likelihood.
        self.noise = self.least_noise = self.freedom = 0.0
        self._resmooth()
        self._measure_noise()
        self.least_noise = LEAST_NOISE * self.noise
        self.curvature: Curvature | None = None
        self.posterior: Posterior

    @property
    def observations(self) -> float:
        """The number of rows, with each counted as often as its weight says if that is a count."""
        return self.total_count or self.placed.rows.count

    def use(self, terms: list[Smooth], placed: PlacedRows | None = None) -> None:
        """Go on with these terms, from the coefficients so far, and perhaps on more rows."""
        if placed and placed is not self.placed:
            share = self.placed.rows.count / placed.rows.count
            self.placed, self.least_noise = placed, share * self.least_noise
            self.total_count, self.curvature = self.total_count and self.total_count / share, None
        for term in terms:
            if term.sizes is None:
                term.sizes = np.full(len(term.components), FIRST_SHARE * self.score_variance)
        earlier, self.design = self.design, Design(terms)
        self._attach(self.oracle.passes)
        self.point = self.oracle.evaluate(self.design.carried(self.point.W, earlier), self.point.loss, self.damping)
        self._measure_noise()

    def settle(self, rounds: int, tolerance: float = 1.0) -> None:
        """Update the variances at most so often. The coefficients and `posterior` then belong to the last of them."""
        self._iterate(rounds, tolerance)
        self.settled = [(term, term.active, term.sizes) for term in self.design.terms]

    def _iterate(self, rounds: int, tolerance: float) -> None:
        steps, earlier = INNER_STEPS, None
        for done in range(rounds + 1 + MAX_RETREATS):
            self._factorise()
            self.descend(CLOSE * self.noise, MAX_STEPS)
            self.freedom = float(self.posterior.freedom().sum())
            terms, now = self.design.terms, self._laplace()
            fell = earlier and earlier.log_evidence(self.noise) - now.log_evidence(self.noise) > OVERSHOT
            if earlier and fell and self.loss.smooth and done < rounds + MAX_RETREATS:
                steps = 1
                for term, old, new in zip(terms, earlier.sizes, now.sizes, strict=True):
                    term.sizes = np.sqrt(old * new)
                continue
            if done >= rounds:
                return
            earlier, before = now, self.noise
            sizes, gain = self._improved_sizes(steps)
            self._measure_noise()
            gain += self.freedom * math.log(self.noise / before) ** 2
            if gain < tolerance * (SETTLED + SETTLED_PER_FREEDOM * self.freedom) and not self._has_moved():
                self.noise = before
                return
            for term, each in zip(terms, sizes, strict=True):
                term.sizes = each

    def _improved_sizes(self, steps: int) -> tuple[list[np.ndarray], float]:
        """For each term, and what they are expected to add to the log of the marginal likelihood."""
        likelihood, found, gain = self.posterior.likelihood(self._mode()), [], 0.0
        for term, span in zip(self.design.terms, self.design.spans, strict=True):
            assert term.sizes is not None
            own, components = Likelihood(*(each[:, span] for each in likelihood)), term.components
            sizes = own.improved(components, term.sizes, steps)
            if (slight := self.precision * sizes * components.sum(axis=1) < SLIGHT).any():
                sizes = np.where(slight, np.minimum(sizes, own.improved(components, sizes, SLIGHT_STEPS)), sizes)
            found.append(sizes if self.loss.link == "identity" else np.minimum(sizes, MAX_LINKED_VARIANCE))
            gain += own.evidence(found[-1] @ components) - own.evidence(term.variances)
        return found, gain

    def _laplace(self) -> Laplace:
        return Laplace(self.point.value, self.posterior.log_volume_ratio(), [term.sizes for term in self.design.terms])

    def descend(self, goal: float, max_steps: int) -> None:
        """Step until the objective is thought to be within the goal of its least."""
        oracle, penalty = self.oracle, self.oracle.problem.penalty
        if penalty.bounds:
            self.point = oracle.evaluate(self.point.W, self.point.loss)
            solver = ProxNewton(oracle, self.point)
            solver.run(EstimatedStop(goal / (abs(self.point.objective) or 1.0), 0.0, math.inf), max_steps)
            self.point = oracle.evaluate(solver.point.W, self.point.loss, self.damping)
            self._factorise()
            return
        memory = LBFGSMemory(MAX_PAIRS)
        for _ in range(max_steps):
            before, gradient = self.point, oracle.smooth_gradient(self.point)
            change = -memory.solve(self.posterior.solve, gradient)
            if not -np.vdot(gradient, change) / 2 > goal:
                return
            self.point, length = line_search(oracle, before, change, self.damping, LBFGS_SLACK)
            if not length:
                return
            memory.add(self.point.W - before.W, oracle.smooth_gradient(self.point) - gradient)

    def log_evidence(self, noise: float) -> float:
        """Laplace's approximation to the log of the marginal likelihood under this noise, up to a constant."""
        return self._laplace().log_evidence(noise)

    def joint_evidence(self, terms: list[Smooth]) -> float:
        """For having these terms, none of them wide, against having none of them."""
        spans = [span for term, span in zip(self.design.terms, self.design.spans, strict=True) if term in terms]
        return savage_dickey(self.posterior, np.r_[*spans], self._mode()).evidence

    def supports(self) -> dict[Smooth, Support]:
        terms, mode = zip(self.design.terms, self.design.spans, strict=True), self._mode()
        return {term: support(self.posterior, term, span, mode) for term, span in terms}

    @property
    def precision(self) -> float:
        """With which the rows would measure a feature of unit variance, if it were the only one."""
        assert self.curvature
        return float(self.curvature.diagonal[:, -1].mean() / self.noise)

    def _mode(self) -> np.ndarray:
        """After one more Newton step. What is left of the last is small, but not beside a prior that is nearly zero."""
        return self.point.W - self.posterior.solve(self.oracle.smooth_gradient(self.point))

    def _attach(self, passes: float) -> None:
        self.rows = DesignRows(self.placed, self.design, FARTHEST if self.loss.has_linear_tails else math.inf)
        zeros = np.zeros(self.design.columns + 1)
        self.oracle = Oracle(Problem(self.rows, self.loss, ElasticNet(zeros, zeros), intercept=True))
        self.oracle.passes = passes

    def _has_moved(self) -> bool:
        if self.curvature is None:
            return True
        if self.loss.constant_curvature:
            return False
        moved = self.rows.total(_squared_move) / max(self.curvature.diagonal[:, -1].sum(), 1e-300)
        return moved > MOVED * (self.score_variance if self.loss.link == "identity" else 1.0)

    def _factorise(self) -> None:
        design = self.design
        if self._has_moved():
            self._resmooth()
            self.curvature = measured(self.rows, design, None, even=not self.loss.smooth)
            self.rows.each(_keep_scores)
        assert self.curvature
        if self.curvature.design is not design:
            self.curvature = measured(self.rows, design, self.curvature)
        l2 = self.noise / design.gathered([term.variances for term in design.terms], 1.0)
        l2[-1] = 0.0
        bounded = design.gathered([term.basis.bounded[term.active] for term in design.terms], 0.0) > 0
        bounds = Box(np.where(bounded, 0.0, -math.inf), np.full(len(l2), math.inf)) if bounded.any() else None
        self.oracle = self.oracle.with_penalty(ElasticNet(np.zeros(len(l2)), l2, bounds))
        assert self.oracle.latest
        self.point = self.oracle.latest
        self.posterior = Posterior(self.curvature, l2, self.noise, ~bounded | (self.point.W > 0))

    def _resmooth(self) -> None:
        if not self.loss.smooth:
            width = KINK_WIDTH * self.rows.total(_typical_loss, self.loss) or self.point.objective
            self.point = self.oracle.evaluate(self.point.W, self.loss.smoothed(width), self.damping)

    def _measure_noise(self) -> None:
        """From the slopes, which allows for any dispersion and any unit of weight. Classes have theirs by theory."""
        curvature, squares, modelled, weights = self.rows.total(noise_sums, self.total_count)
        curvature = max(curvature, 1e-300)
        noise = modelled if self.loss.classifies else squares / max(1 - self.freedom * weights, MIN_RESIDUAL_SHARE)
        self.noise = max(noise / curvature, self.least_noise, TINY_NOISE)
        #: Of the score that one row alone would suggest.
        self.score_variance = self.noise / weights / curvature if self.loss.link == "identity" else LINKED_VARIANCE


def _keep_scores(block: Block) -> None:
    block.workspace.measured_scores = block.workspace.scores.copy()


def _squared_move(block: Block) -> float:
    workspace = block.workspace
    return float(
        np.vdot(workspace.measured_curvature, np.nan_to_num(workspace.scores - workspace.measured_scores) ** 2)
    )


def _typical_loss(block: Block, loss: Loss) -> float:
    return _part_of_median(block, loss.value(block.y[:, None], block.workspace.scores))


def _typical_target(block: Block) -> float:
    return _part_of_median(block, block.y - block.offset[:, 0] if len(block.offset) else block.y)


def _part_of_median(block: Block, values: Any) -> float:
    """The block's part of a mean of medians, which wild targets do not move."""
    live = block.weight > 0
    return float(block.weight.sum() * np.median(values[live])) if live.any() else 0.0
