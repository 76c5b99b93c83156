"""Watches one fit, whatever its solver: keeps the best bound and the trace, and says how it ended."""

import math
import time

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.certificate import dual_candidates
from talweg.glm.certificate.duality import lower_bound
from talweg.glm.certificate.unpenalised import unpenalised_bound
from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic.curvature import SampledHessian
from talweg.glm.quadratic.model import NewtonStep
from talweg.glm.result import Observer, Progress, Result, Status
from talweg.maths.elementary import EPSILON


class Monitor:
    def __init__(self, problem: Problem, tol: float | None, observer: Observer | None = None) -> None:
        self.problem, self.observer = problem, observer
        self.tol = (1e-6 if problem.loss.smooth else 1e-4) if tol is None else tol
        self.began = time.perf_counter()
        self.epoch = 0
        self.trace: list[Progress] = []
        #: The point that the fit would return if it ended now.
        self.point: Point | None = None
        #: No F is lower than this.
        self.bound = problem.loss.floor if problem.penalised else -math.inf
        #: A gap this small is rounding, at the coefficients where it was measured and nowhere else.
        self.noise = 0.0
        self.noise_at: np.ndarray | None = None
        #: Why nothing could be proved, if that is so.
        self.obstacle = ""

    def goal(self, point: Point) -> float:
        """The gap at which the point counts as converged."""
        noise = self.noise if point.W is self.noise_at else 0.0
        return max(self.tol * abs(point.objective), 32 * EPSILON * abs(point.objective), noise)

    def gap(self, point: Point) -> float:
        return max(float(point.objective - self.bound), 0.0)

    def converged(self, point: Point) -> bool:
        return self.gap(point) <= self.goal(point) < math.inf

    def record(self, point: Point) -> None:
        """Note the point reached after `epoch` epochs. A second call in one epoch replaces the first."""
        self.point = point
        if self.trace and self.trace[-1].epoch == self.epoch:
            self.trace.pop()
        seconds = time.perf_counter() - self.began
        self.trace.append(Progress(self.epoch, self.problem.passes, seconds, point.objective, self.gap(point)))
        if self.observer:
            self.observer(self.trace[-1])

    def judge(self, point: Point, proposal: dual_candidates.DualCandidate) -> bool:
        """Put a proposal to the certificate, and say whether the point has now converged."""
        problem = self.problem
        if problem.penalised:
            bound = lower_bound(problem, point, proposal)
        else:
            bound, self.obstacle = unpenalised_bound(problem, point)
        self.bound = max(self.bound, bound)
        return self.converged(point)

    def judge_slopes(self, point: Point) -> bool:
        """Judge by θ = loss′(z). It costs next to nothing, and is tight only on well-scaled columns."""
        problem, before = self.problem, self.bound
        if problem.penalty.has_l2:
            centred = point.gradient - point.gradient[:, -1:] * np.append(problem.survey.mean * problem.intercept, 0.0)
            if problem.penalty.misfit(point.W, centred) > 2 * self.gap(point):
                return self.converged(point)  # it could not improve on the bound in hand
        converged = self.judge(point, dual_candidates.slopes(1 / 16))
        if self.bound == before and self.problem.penalised and self.problem.intercept and not converged:
            return self.judge(point, dual_candidates.slopes(1.0))  # the few rows could not balance the intercept
        return converged

    def judge_step(self, point: Point, curvature: SampledHessian, step: NewtonStep) -> bool:
        """Judge by the slopes expected after a Newton step, which near the optimum gives the true error."""
        self.problem.passes += curvature.share
        return self.judge(point, dual_candidates.linearised(curvature, step.change))

    def at_rounding_level(self, point: Point) -> bool:
        """Whether the gap is within what the rounding of the scores does to F. For use when steps fail."""
        problem, loss = self.problem, self.problem.loss
        self.noise, self.noise_at = problem.rows.total(_rounding, float(loss.link != "identity")), point.W
        if not math.isfinite(self.noise):
            self.noise = 0.0
        if loss.link != "logit" and point.objective - loss.floor <= self.noise:
            self.bound = max(self.bound, loss.floor)  # an exact fit needs no other proof
        return self.converged(point)

    def separated(self) -> bool:
        """Whether, with no penalty, the latest point puts every row in its own class."""
        problem = self.problem
        return problem.loss.link == "logit" and not problem.penalised and not problem.rows.total(_doubtful)

    def result(self, status: Status, method: str, reason: str, detail: str = "") -> Result:
        point = self.point
        assert point is not None
        if status in ("max_epochs", "stalled") and self.converged(point):
            status = "converged"
        elif status == "stalled" and math.isinf(self.bound):
            status = "unproved"
        message, seconds = self._message(point, status, detail), time.perf_counter() - self.began
        facts = method, reason, self.problem.passes, seconds, tuple(self.trace)
        return Result(point.objective, self.gap(point), status, message, *facts)

    def _message(self, point: Point, status: Status, detail: str) -> str:
        gap = self.gap(point)
        proved = f"the objective {point.objective:.8g} is proved to be within {gap:.1e} of the optimum"
        if math.isinf(gap) and self.problem.penalised:
            proved = "nothing is proved, as the loss has no finite conjugate here"
        elif math.isinf(gap):
            proved = f"nothing is proved, as {self.obstacle or 'there is no penalty'}. Set alpha above 0"
        wanted = f"tol={self.tol:g} asks for {self.tol * abs(point.objective):.1e}"
        return {
            "converged": f"Converged: {proved}.",
            "max_epochs": f"Stopped at max_epochs={self.epoch}: {proved}. To get closer, raise max_epochs{detail}.",
            "stalled": f"No further step helps: {proved}, and {wanted}. Raise tol or alpha.",
            "unproved": f"No further step helps, but {proved}.",
            "separable": "The classes are separable, so no finite optimum exists. Set alpha above 0.",
            "diverged": f"Diverged in epoch {self.epoch}, so an earlier model is kept. {detail}",
            "interrupted": f"Interrupted in epoch {self.epoch}: {proved}.",
        }[status]


def _rounding(block: Block, least: float) -> float:
    """Each score has an error of its own size: a huge one, far down a flat tail, says nothing of the others."""
    live, state = block.weight > 0, block.state
    error = 128 * EPSILON * np.maximum(np.abs(state["scores"][live]), least)
    each = np.abs(state["slopes"][live]) * error + state["curvature"][live] * error**2
    return float((block.weight[live] @ each).sum())


def _doubtful(block: Block) -> int:
    """Rows whose own class has no more than an even chance. With offsets, separation proves nothing."""
    doubtful = (np.abs(block.state["slopes"]) >= 0.5).any(axis=1) & (block.weight > 0)
    return int(np.count_nonzero(doubtful)) + len(block.offset)
