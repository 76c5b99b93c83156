"""Watches one fit, whatever its solver: keeps the best bound and the trace, and says how it ended."""

import math

import numpy as np

from talweg.blocks.rows import Block
from talweg.compiler.clock import working_time
from talweg.glm.certificate import dual_candidates
from talweg.glm.certificate.dual_candidates import DualCandidate
from talweg.glm.certificate.duality import lower_bound
from talweg.glm.certificate.projection import projected_bound
from talweg.glm.certificate.stiff_columns import rounding_cost
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.model import NewtonStep
from talweg.glm.quadratic.sampled_hessian import SampledHessian
from talweg.glm.result import Observer, Progress, Result, Status
from talweg.glm.rounding import rows_error
from talweg.maths.elementary import EPSILON
from talweg.maths.losses.base import Loss

#: The least relative gap that is asked for, since the bound's own allowance for rounding is nearly that.
MIN_TOL = 32 * EPSILON
#: The relative error of a score, which is a sum of many rounded products.
SCORE_ROUNDING = 128 * EPSILON
#: Under a link or for classes, no more than this share of the objective or the targets' size is put down to rounding.
MAX_NOISE = 1e-10
#: The share of the rows that is first offered to balance the intercept. Reading them is the whole cost of the bound.
BALANCING_SHARE = 1 / 16
#: Plain sums give way to compensated ones when their rounding may make up this share of the gap.
ROUNDING_SHARE = 0.1


def default_tol(loss: Loss) -> float:
    """Near a kink each further digit costs as much as all those before it."""
    return 1e-6 if loss.smooth else 1e-4


class Monitor:
    def __init__(self, oracle: Oracle, tol: float | None, observer: Observer | None = None) -> None:
        self.oracle, self.observer = oracle, observer
        problem = oracle.problem
        self.tol = default_tol(problem.loss) if tol is None else tol
        self.began = working_time()
        self.epoch = 0
        self.trace: list[Progress] = []
        #: The point that the fit would return if it ended now.
        self.point: Point | None = None
        #: No F is lower than this.
        self.bound = -math.inf if problem.penalty.absent else problem.loss.floor
        #: A gap this small is rounding, at the coefficients where it was measured and nowhere else.
        self.noise = 0.0
        self.noise_at: np.ndarray | None = None
        #: Why the last attempt at a bound gave none, if that is so.
        self.obstacle = ""

    def continue_from(self, earlier: "Monitor") -> None:
        """Count an earlier attempt's time, epochs and passes. Its bound is not trusted."""
        self.began, self.epoch, self.trace = earlier.began, earlier.epoch, earlier.trace
        self.oracle.passes += earlier.oracle.passes

    def goal(self, point: Point) -> float:
        """The gap at which the point counts as converged."""
        noise = self.noise if point.W is self.noise_at else 0.0
        return max(max(self.tol, MIN_TOL) * abs(point.objective), noise)

    def gap(self, point: Point) -> float:
        return max(float(point.objective - self.bound), 0.0) + point.rounding.objective

    def converged(self, point: Point) -> bool:
        return self.gap(point) <= self.goal(point) < math.inf

    def record(self, point: Point) -> None:
        """Note the point reached after `epoch` epochs. A second call in one epoch replaces the first."""
        self.point = point
        if self.trace and self.trace[-1].epoch == self.epoch:
            self.trace.pop()
        seconds = working_time() - self.began
        self.trace.append(Progress(self.epoch, self.oracle.passes, seconds, point.objective, self.gap(point)))
        if self.observer:
            self.observer(self.trace[-1])

    def update_bound(self, point: Point, candidate: DualCandidate, target: np.ndarray | None = None) -> bool:
        """Raise the bound by a dual candidate if it can, and say whether the point has now converged.

        `target` is where the solver expects the optimum, if not at the point.
        """
        oracle, penalty = self.oracle, self.oracle.problem.penalty
        if not (penalty.unpenalised & np.isinf(penalty.high - penalty.low)).any():
            self.bound = max(self.bound, lower_bound(oracle, point, candidate))
        # With no penalty at all, the projection is the exact Newton step, on which no candidate can improve.
        starts: list[DualCandidate | None] = [candidate] if penalty.penalises else [None]
        if point.rounding.precise and penalty.penalises and oracle.problem.loss.smooth:
            starts.append(None)  # the candidate itself may be mostly rounding
        attempts = [(start, point.W if target is None else target) for start in starts]
        if point.rounding.precise and target is not None and len(target) > 1 and penalty.has_norm:
            attempts.append((starts[-1], point.W))  # rounding may have shifted the target along what all classes share
        for start, optimum in attempts if penalty.unpenalised.any() or point.rounding.precise else ():
            if not self.converged(point):
                bound, obstacle = projected_bound(oracle, point, start, optimum)
                self.bound, self.obstacle = max(self.bound, bound), obstacle if penalty.unpenalised.any() else ""
        return self.converged(point)

    def update_from_slopes(self, point: Point) -> bool:
        """By θ = loss′(z). It costs next to nothing, and is tight only on well-scaled columns."""
        problem, bound_before = self.oracle.problem, self.bound
        penalty = problem.penalty
        if penalty.strongly_convex:
            estimate = penalty.fenchel_young_gap(point.W, self.oracle.centred(point.gradient))
            if estimate > 2 * self.gap(point):  # it could not improve on the bound in hand
                return self.converged(point)
        converged = self.update_bound(point, dual_candidates.slopes(BALANCING_SHARE * problem.intercept))
        unbalanced = self.bound == bound_before and problem.intercept and not penalty.unpenalised.any()
        if unbalanced and not converged:
            return self.update_bound(point, dual_candidates.slopes(1.0))
        return converged

    def update_from_step(self, point: Point, hessian: SampledHessian, step: NewtonStep) -> bool:
        """By the slopes expected after a Newton step, which near the optimum gives the true error."""
        self.oracle.passes += hessian.share
        target = self.oracle.problem.penalty.moved(point.W, step.change)
        return self.update_bound(point, dual_candidates.linearised(hessian, step.change), target)

    def is_limited_by_rounding(self, point: Point, gap: float) -> bool:
        """Whether compensated sums would help to prove a gap of this size, and are not yet in use."""
        return not self.oracle.precise and rounding_cost(self.oracle, point) > ROUNDING_SHARE * gap

    def at_rounding_level(self, point: Point) -> bool:
        """Whether the gap is within what the rounding of the scores does to F. For use when steps fail."""
        rows, loss = self.oracle.problem.rows, self.oracle.problem.loss
        noise = rows.total(rows_error, loss, 0.0, SCORE_ROUNDING)
        if point.rounding.precise:  # the bound allows for this error twice, and for a few short formulas
            noise = max(noise, 4 * point.rounding.objective)
        if loss.link != "identity" or loss.classifies:  # there a score has a natural size, and a vast one is no excuse
            size = 1.0 if loss.link == "identity" else rows.total(_mean_target)  # a margin is one
            noise = min(noise, MAX_NOISE * max(abs(point.objective), size))
        self.noise = noise if math.isfinite(noise) else 0.0
        self.noise_at = point.W
        if not (loss.classifies and loss.link == "logit") and point.objective - loss.floor <= self.noise:
            self.bound = max(self.bound, loss.floor)  # an exact fit needs no other proof
        return self.converged(point)

    def result(self, status: Status, method: str, reason: str, advice: str = "") -> Result:
        point = self.point
        assert point is not None
        if status in ("max_epochs", "stalled") and self.converged(point):
            status = "converged"
        elif status == "stalled" and (math.isinf(self.bound) or self._has_only_the_floor):
            status = "unproved"
        return Result(
            objective=point.objective,
            gap=self.gap(point),
            status=status,
            message=self._message(point, status, advice),
            method=method,
            reason=reason,
            passes=self.oracle.passes,
            seconds=working_time() - self.began,
            trace=tuple(self.trace),
        )

    @property
    def _has_only_the_floor(self) -> bool:
        return bool(self.obstacle) and self.bound == self.oracle.problem.loss.floor

    def _message(self, point: Point, status: Status, advice: str) -> str:
        gap, penalty = self.gap(point), self.oracle.problem.penalty
        remedy = "Give every column a penalty_factor above 0" if penalty.penalises else "Set alpha above 0"
        proved = proof_in_words(point.objective, gap)
        if self._has_only_the_floor and status != "converged":
            proved = f"nothing useful is proved, as {self.obstacle}. {remedy}"
        elif math.isinf(gap) and not penalty.unpenalised.any():
            proved = "nothing is proved, as the loss has no finite conjugate here"
        elif math.isinf(gap):
            proved = f"nothing is proved, as {self.obstacle or 'there is no penalty'}. {remedy}"
        if status == "converged" and gap > max(self.tol, MIN_TOL) * abs(point.objective) > 0:
            proved += ", which is the level of rounding"
        wanted = f"tol={self.tol:g} asks for {self.tol * abs(point.objective):.1e}"
        return {
            "converged": f"Converged: {proved}.",
            "max_epochs": f"Stopped at max_epochs={self.epoch}: {proved}. To get closer, raise max_epochs{advice}.",
            "stalled": f"No further step helps: {proved}, and {wanted}. Raise tol or alpha.",
            "unproved": f"No further step helps, but {proved}.",
            "separable": f"The classes are separable, so no finite optimum exists. {remedy}.",
            "diverged": f"Diverged in epoch {self.epoch}, so an earlier model is kept. {advice}",
            "interrupted": f"Interrupted in epoch {self.epoch}: {proved}.",
        }[status]


def proof_in_words(objective: float, gap: float) -> str:
    return f"the objective {objective:.8g} is proved to be within {gap:.1e} of the optimum"


def _mean_target(block: Block) -> float:
    return float(block.weight @ abs(block.y))
