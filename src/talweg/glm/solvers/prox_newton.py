"""The automatic solver: proximal Newton steps on a sampled Hessian, with full gradients.

Under a smooth penalty, a Hessian serves several steps as the preconditioner of L-BFGS. A loss with a kink is smoothed,
with decreasing width.

Lee, Sun and Saunders (2014), Proximal Newton-type methods for minimizing composite functions; Roosta-Khorasani and
Mahoney (2019), Sub-sampled Newton methods.
"""

import math
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import numpy as np

from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.model import NewtonStep, QuadraticModel
from talweg.glm.quadratic.sampled_hessian import MIN_CURVATURE, SampledHessian
from talweg.glm.result import Status
from talweg.glm.solvers.line_search import line_search
from talweg.maths.elementary import EPSILON
from talweg.maths.lbfgs import ConjugateMemory
from talweg.maths.penalties.base import Penalty

#: L-BFGS keeps this many pairs: fewer under a limit on memory, of which they may take a fiftieth.
MIN_PAIRS, MAX_PAIRS = 3, 20
#: Pairs beyond this many save few steps, so they are kept only if a pass costs this much for each of their entries.
USEFUL_PAIRS, PAIR_COST = 5, 40.0
#: The size of a partial preconditioner is fitted to so many steps. Each costs a solve, and later ones save no steps.
MAX_RESCALINGS = 3
#: L-BFGS gives way to Newton steps by conjugate gradients after this many steps.
MAX_LBFGS_STEPS = 60
#: If the gradient alone would prove a gap within this multiple of the goal, a few more L-BFGS steps cost less than
#: solving the Newton equations for the certificate.
NEAR_PROOF = 100
#: A step that predicted less than this multiple of the goal may well have been the last.
LAST_STEP = 300
#: Balancing the intercept adds about this share of the most that it could to the gap. It was 1/5 to 1/200 in trials.
BALANCING_SHARE = 1 / 15
#: The share of the first slope that a whole step may leave: less for a Newton step than for one of L-BFGS.
NEWTON_SLACK, LBFGS_SLACK = 0.5, 0.9
#: A Newton step that is cut below the first of these lengths shows a misleading model, and one above the second a
#: good one.
POOR_LENGTH, GOOD_LENGTH = 0.2, 0.9
#: Damping starts at the first of these, moves by the factor, and is dropped below the last.
FIRST_DAMPING, DAMPING_FACTOR, MIN_DAMPING = 0.01, 10, 1e-9
#: Where rounding matters, it is what cuts short a step that predicts less than this share of F. Damping cannot help.
UNSEEN = 1e-7
#: A loss whose curvature jumps is smoothed from this width, a third of the margin. Each later width is this share.
FIRST_WIDTH, NARROWING = 0.3, 1 / 4
#: Convergence is slow while each predicted decrease is above this share of the one before.
SLOW = 0.02
#: A Hessian serves for its own cost and this many passes more.
PATIENCE_PASSES = 6
#: Once F has fallen by this share, the rows' curvature has changed. A whole Hessian then serves for only the first of
#: these multiples of its cost, and a two-level one for the second.
MOVED, EXPLICIT_WAIT, COARSE_WAIT = 0.002, 1 / 2, 2
#: The factor by which the floor on the curvature falls after a whole step that it held back, and its lowest value.
FLOOR_DECAY, MIN_FLOOR = 1e-4, 1e-60
#: Down an exponential tail, each Newton step predicts 1/e of the last. A wild value can hide the rest of its column
#: until its row is far down, so such steps count as progress until they predict only this share of F.
TAIL_DEPTH = 1e-30
#: With the whole Hessian at hand, L-BFGS gives way to Newton steps after this many, as it creeps down such a tail.
MAX_EXPLICIT_LBFGS_STEPS = 20
#: The classes' intercepts sum to zero, unless their scores would then share so large a part that it costs digits.
MAX_SHARED_SCORE = 1e4
#: The fit has stalled after this many steps in a row without progress, and a relative fall below this is none.
MAX_FAILURES, MIN_PROGRESS = 3, 1e-14


class StoppingRule(Protocol):
    """What one use of the solver asks of it."""

    #: Whether every step must be checked against the rows, because the last unchecked one did not serve.
    checked: bool

    def observe(self, point: Point) -> Status | None:
        """See each iterate, before any work is done on it, and perhaps end the run."""

    def goal(self, point: Point) -> float:
        """A step that predicts less than this is solved closely enough for the certificate."""

    def is_met(self, solver: "ProxNewton", step: NewtonStep, last: bool) -> bool:
        """Whether to stop at the solver's point, given the step from it. If `last`, it stops in any case."""

    def needs_precision(self, point: Point, stalled: bool) -> bool:
        """Whether to go on with compensated sums, after `is_met` has said no."""

    def smoothing_tolerance(self, point: Point) -> float:
        """How far the smoothed objective may be from the true one."""


@dataclass
class HessianInUse:
    hessian: SampledHessian
    #: The work done, and the objective reached, when it was formed.
    work: float
    value: float
    #: Whether it is left from another penalty. No proof is wanted there, so a whole one may serve several steps.
    inherited: bool = False
    #: The multiple of its inverse that L-BFGS starts from, and how often that has been fitted to a step.
    scale: float = 1.0
    rescalings: int = 0


class ProxNewton:
    def __init__(self, oracle: Oracle, point: Point) -> None:
        self.oracle, self.point = oracle, point
        self.costs = CostModel(oracle)
        by_time = max(USEFUL_PAIRS, self.costs.pass_cost / (PAIR_COST * point.W.size))
        by_memory = max(MIN_PAIRS, oracle.problem.rows.memory / 50 / (2 * point.W.nbytes))
        self.lbfgs = ConjugateMemory(int(min(MAX_PAIRS, by_time, by_memory)))
        self.in_use: HessianInUse | None = None
        #: The width of the loss's smoothing, and how far its curvature leans to a parabola's.
        self.width = self.damping = 0.0
        #: What each step that was taken under this penalty predicted, and the length of the last.
        self.decreases: list[float] = []
        self.length = 1.0
        #: Whether the point is near enough, and steps are taken only to make the proof easy.
        self.awaits_proof = False
        #: The least curvature that a column is given, as a share of the usual.
        self.floor = MIN_CURVATURE
        if not oracle.problem.loss.smooth:  # the loss alone is no width at all if a warm start meets every row
            self._smooth_to(point.objective)

    @property
    def hessian(self) -> SampledHessian:
        assert self.in_use
        return self.in_use.hessian

    def run(self, rule: StoppingRule, max_steps: int) -> Status:
        """Step until the rule is met, nothing helps, or so many steps have been taken."""
        failures, lowest, least = 0, math.inf, math.inf
        for taken in count():
            if status := rule.observe(self.point):
                return status
            stalled = failures >= MAX_FAILURES
            last = stalled or taken >= max_steps
            step = self._next_step(rule.goal(self.point), rule.checked)
            if rule.is_met(self, step, last):
                return "converged"
            if not self.oracle.precise and rule.needs_precision(self.point, stalled):
                self._use_compensated_sums()
                failures, lowest = 0, math.inf
                continue
            if last:
                break
            width = self.width
            self._take(step)
            value, error = self.point.value, self.point.smoothing_error
            # Progress is a lower value or, once rounding hides that, a step that predicts much less than any since.
            fell, shrank = value < lowest - MIN_PROGRESS * abs(value), step.predicted_decrease < least / 4
            failures = 0 if fell or (shrank and self.length > 0) or self._is_passing_a_wild_value else failures + 1
            least = step.predicted_decrease if fell else min(least, step.predicted_decrease)
            too_wide = step.predicted_decrease <= error and error > rule.smoothing_tolerance(self.point)
            if self.width == width and too_wide:
                self._smooth_to(NARROWING * width)
            lowest = min(lowest, value) if self.width == width else math.inf
        return "stalled" if stalled else "max_epochs"

    def set_penalty(self, penalty: Penalty) -> None:
        """Go on from the same point, and with the same Hessian, under another penalty. No row is read."""
        oracle, before = self.oracle.with_penalty(penalty), self.point
        assert before is self.oracle.latest and oracle.latest
        self.oracle, self.point = oracle, oracle.latest
        self.lbfgs.clear()
        self.decreases, self.awaits_proof = [], False
        self.costs.restart(oracle, self.costs.spent - (self.in_use.work if self.in_use else 0.0))
        if self.in_use:
            self.hessian.attach(oracle)
            value = self.in_use.value + self.point.value - before.value
            self.in_use = HessianInUse(self.hessian, 0.0, value, inherited=True)

    def gradient_gap(self) -> float:
        """About the gap that the certificate would find with no Newton step, from the gradient alone."""
        problem, point = self.oracle.problem, self.point
        if not (problem.penalty.strongly_convex and self._uses_lbfgs):
            return math.inf
        gap = 1.05 * problem.penalty.fenchel_young_gap(point.W, self.hessian.centred(point.gradient))  # a margin
        if problem.intercept:  # balancing it shifts each column's sum by up to its spread times the imbalance
            spread = (self.oracle.stats.variance / problem.penalty.l2[:-1]).sum()
            gap += BALANCING_SHARE * (point.gradient[:, -1] ** 2).sum() * spread
        return gap

    @property
    def _uses_lbfgs(self) -> bool:
        smooth = self.oracle.problem.penalty.smooth and not (self.width or self.damping)
        cheap_newton = self.in_use and self.hessian.explicit and self.hessian.share > 1 / 2
        return smooth and len(self.decreases) < (MAX_EXPLICIT_LBFGS_STEPS if cheap_newton else MAX_LBFGS_STEPS)

    @property
    def _is_passing_a_wild_value(self) -> bool:
        """Whether steps go down an exponential tail, or grow as the floor on the curvature falls."""
        if self.length < GOOD_LENGTH or len(self.decreases) < 2:
            return False
        before, last = self.decreases[-2:]
        if self.hessian.floored and self.floor > MIN_FLOOR:
            return last > before / 4
        on_a_tail = self.oracle.problem.loss.link != "identity" and before / 4 < last < 0.9 * before
        return on_a_tail and last > TAIL_DEPTH * abs(self.point.value)

    def _next_step(self, goal: float, checked: bool) -> NewtonStep:
        if self._needs_new_hessian(goal):
            if (
                not checked
                and self._may_be_done(goal)
                and (step := self._step(goal, checked)).predicted_decrease <= goal
            ):
                return step
            self._form_hessian()
        elif not (self._uses_lbfgs or self.hessian.explicit):
            self.hessian.use_all_rows()
        return self._step(goal, checked)

    def _may_be_done(self, goal: float) -> bool:
        """Whether the point is so near the last that the Hessian in hand may give the proof."""
        if self.width or self.damping or not self.decreases or not self.in_use or self.length < GOOD_LENGTH:
            return False
        serves = self._uses_lbfgs or (self.hessian.explicit and self.hessian.plan.request.wide)
        return serves and self.decreases[-1] <= LAST_STEP * goal

    def _step(self, goal: float, checked: bool) -> NewtonStep:
        if not self._uses_lbfgs:
            return QuadraticModel(self.hessian, self.point, goal).minimum(checked or self.length < 1)
        hessian, step = self.hessian, self._lbfgs_step()
        self.awaits_proof = step.predicted_decrease <= goal and not checked
        if step.predicted_decrease > goal:
            return step
        gap = self.gradient_gap()
        if gap <= goal:
            return step
        if not checked and hessian.can_prove:
            expected = step.predicted_decrease * max(1.0, hessian.proof_inflation)
            if expected <= goal:
                return NewtonStep(-hessian.solve(self.oracle.smooth_gradient(self.point)), step.predicted_decrease)
            return NewtonStep(step.change, expected)
        if hessian.explicit or checked or gap > NEAR_PROOF * goal:
            return QuadraticModel(hessian, self.point, goal).minimum(checked)
        return NewtonStep(step.change, gap)

    def _lbfgs_step(self) -> NewtonStep:
        in_use, gradient = self.in_use, self.oracle.smooth_gradient(self.point)
        assert in_use
        if len(self.lbfgs) and in_use.rescalings < MAX_RESCALINGS and not in_use.hessian.explicit:
            in_use.scale = self.lbfgs.fitted_scale(in_use.hessian.solve, gradient.shape)
            in_use.rescalings += 1
        change = self.lbfgs.solve(lambda G: in_use.hessian.solve(G, in_use.scale), -gradient)
        return NewtonStep(change, -float(np.vdot(gradient, change)) / 2)

    def _take(self, step: NewtonStep) -> None:
        """Move along the step, and adapt the smoothing or the damping if the model proved misleading."""
        oracle, before, change = self.oracle, self.point, step.change
        loss, penalty = oracle.problem.loss, oracle.problem.penalty
        newton = self.hessian.explicit or not self._uses_lbfgs
        if len(change) > 1:
            _remove_shared_part(oracle, before.W, change)
        self.decreases.append(step.predicted_decrease)
        slack = NEWTON_SLACK if newton else LBFGS_SLACK
        self.point, self.length = line_search(oracle, before, change, self.damping, slack)
        if self.length < POOR_LENGTH:
            self.floor = min(self.floor / FLOOR_DECAY**2, MIN_CURVATURE)
        elif self.hessian.floored and self.length >= GOOD_LENGTH:
            self.floor = max(FLOOR_DECAY * self.floor, MIN_FLOOR)
        if penalty.smooth:
            moved = self.point.W - before.W
            self.lbfgs.add(moved, oracle.with_ridge(self.point.gradient - before.gradient, moved))
        misled = newton and self.length < POOR_LENGTH and not self.width
        if misled and loss.smoothed(FIRST_WIDTH) != loss:
            if step.predicted_decrease > EPSILON * abs(before.value):  # or else it was rounding that cut it short
                self._smooth_to(FIRST_WIDTH)
        elif misled and loss.outputs == 1 and not (oracle.precise and step.predicted_decrease < UNSEEN * before.value):
            self.damping = min(1.0, max(DAMPING_FACTOR * self.damping, FIRST_DAMPING))
            self.point = oracle.evaluate(self.point.W, self.point.loss, self.damping)
        elif self.length >= GOOD_LENGTH:
            self.damping = self.damping / DAMPING_FACTOR if self.damping > MIN_DAMPING else 0.0

    def _use_compensated_sums(self) -> None:
        self.oracle.precise, self.damping = True, 0.0
        self.point = self.oracle.evaluate(self.point.W, self.point.loss)
        self.lbfgs.clear()
        self.in_use = None

    def _smooth_to(self, width: float) -> None:
        self.width = width
        self.point = self.oracle.evaluate(self.point.W, self.oracle.problem.loss.smoothed(width))

    def _needs_new_hessian(self, goal: float) -> bool:
        """Whether convergence is slow, and the Hessian has been used for long enough to repay a new one.

        It never does when the steps still to come, at the rate of the last few, would cost less.
        """
        in_use, costs = self.in_use, self.costs
        if in_use is None or self.width or self.damping:
            return True
        hessian = in_use.hessian
        if hessian.explicit and not self._uses_lbfgs and not (in_use.inherited and hessian.plan.request.wide):
            return True
        cost = hessian.plan.cost
        # A partial factorisation grows into about half of what it is allowed.
        next_cost = cost if hessian.explicit or hessian.coarse else max(cost, costs.next_extra / 2)
        if self._uses_lbfgs and (self.awaits_proof or self._steps_left(goal) * costs.pass_cost < next_cost):
            return False
        slow = len(self.decreases) > 1 and self.decreases[-1] > SLOW * self.decreases[-2]
        wait = cost + PATIENCE_PASSES * costs.pass_cost
        if self._has_moved and (hessian.explicit or hessian.coarse):
            wait = min(wait, cost * (EXPLICIT_WAIT if hessian.explicit else COARSE_WAIT))
        return slow and costs.spent - in_use.work >= wait

    @property
    def _has_moved(self) -> bool:
        """Whether the rows' curvature has changed much since the Hessian in use was formed."""
        return self.in_use is not None and self.in_use.value - self.point.value > MOVED * abs(self.point.value)

    def _steps_left(self, goal: float) -> float:
        """At the linear rate of the last three steps."""
        recent = self.decreases[-4:]
        if len(recent) < 4 or not (goal > 0 and 0 < recent[-1] < recent[0]):
            return math.inf
        return 3 * math.log(recent[-1] / goal) / math.log(recent[0] / recent[-1])

    def _form_hessian(self) -> None:
        inherited = bool(self.in_use and self.in_use.inherited)
        directions = self.hessian.coarse.directions if self.in_use and self.hessian.coarse else None
        hessian = SampledHessian.drawn(self.oracle, self.costs.plan(self.point), self.floor, directions)
        if not (hessian.class_mass.any() or self.damping or self.width):  # every row is on a straight part of the loss
            self.damping = 1.0
            self.point = self.oracle.evaluate(self.point.W, self.point.loss, self.damping)
            hessian = SampledHessian.drawn(self.oracle, hessian.plan, self.floor)
        if hessian.explicit or (hessian.coarse and self._has_moved):  # it knows more than the pairs do
            self.lbfgs.clear()
        self.in_use = HessianInUse(hessian, self.costs.spent, self.point.value, inherited)


def _remove_shared_part(oracle: Oracle, W: np.ndarray, change: np.ndarray) -> None:
    """Softmax ignores a shift of all the classes, so only the penalty may choose one, and rounding must not."""
    penalty = oracle.problem.penalty
    end = change + W * ((penalty.l1 > 0) | (penalty.l2 > 0))
    # Under a quadratic term the best shift leaves a mean of zero. Under a norm, the classes cannot all have one sign.
    shared = end.mean(axis=0)
    if penalty.has_norm:
        shared = np.where(penalty.l1 == 0, shared, np.clip(0.0, end.min(axis=0), end.max(axis=0)))
    change -= np.where(np.isinf(penalty.low) & np.isinf(penalty.high), shared, 0.0) if penalty.bounds else shared
    if oracle.problem.intercept:
        mean = (W + change).mean(axis=0)
        shared_score = float(mean @ oracle.centre + mean[-1])
        if abs(shared_score) > MAX_SHARED_SCORE:
            change[:, -1] -= shared_score
