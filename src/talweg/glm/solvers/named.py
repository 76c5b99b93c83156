"""Runs a method that the user named, exactly as published, and has the certificate bound its gap."""

import math
from dataclasses import replace

import numpy as np

from talweg.glm.certificate.gap_checker import BLOW_UP, GapChecker
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.problem import Point
from talweg.glm.quadratic.spectrum import spectrum
from talweg.glm.result import Status
from talweg.glm.settings import Settings
from talweg.glm.solvers.epochs import epochs_class
from talweg.glm.solvers.geometry import row_geometry
from talweg.glm.solvers.pairing import check_pairing
from talweg.maths.elementary import EPSILON
from talweg.maths.line_search import ROUNDING
from talweg.maths.methods.full_gradient import HeavyBall
from talweg.maths.methods.rule import Geometry, Method
from talweg.maths.methods.variance_reduced import SDCA

#: For methods that take many steps in an epoch, and for those that take one.
DEFAULT_EPOCHS, DEFAULT_STEPS = 100, 1000
#: Epochs at a constant rate after which an objective that is stuck, or far above its start, ends the fit.
PATIENCE = 10
#: Under a log link, an automatic rate starts from the null model if zero is this many times worse.
FAR_OFF = 10
#: An automatic rate that takes the objective above its start is divided by this.
BACK_OFF = 4


class NamedRun:
    def __init__(self, monitor: Monitor, method: Method, W: np.ndarray | None, settings: Settings) -> None:
        self.monitor, self.oracle, self.method = monitor, monitor.oracle, method
        problem = self.oracle.problem
        count = problem.rows.count
        check_pairing(method, problem, settings.batch_size)
        self.batch = min(settings.batch_size or method.batch or count, count)
        self.full_batch = self.batch == count
        self.max_epochs = settings.max_epochs or (DEFAULT_STEPS if self.full_batch else DEFAULT_EPOCHS)
        #: Whether the rate is ours to choose, and so to change.
        self.automatic = method.rate is None and not isinstance(method, SDCA)
        self.start = self.best = self._first_point(W)
        monitor.record(self.start)
        # A given rate needs no constants, and Newton's methods measure the curvature for themselves.
        if self.automatic and method.needs not in ("hessian", "fisher"):
            geometry = self._measure_geometry()
        else:
            steps = math.ceil(count / self.batch)
            geometry = Geometry(math.inf, 0.0, 1.0, 1.0, self.start.W.size, steps, noisy=not self.full_batch)
        kind = epochs_class(method, settings.batch_size)
        self.epochs = kind(self.oracle, method.tuned(geometry), self.batch, settings.shuffle)
        # Polyak's tuning overshoots by design. Elsewhere a rise above the start shows that our rate was too bold.
        overshoots = isinstance(method, HeavyBall) and geometry.quadratic
        self.ceiling = self.start.objective + abs(self.start.objective) * (BLOW_UP / 2 if overshoots else ROUNDING)

    def run(self) -> tuple[Status, str]:
        """Returns how it ended, and advice for the message."""
        monitor, epochs = self.monitor, self.epochs
        epochs.restart(self.start.W)
        checker = GapChecker(monitor)
        for epoch in range(1, self.max_epochs + 1):
            monitor.epoch = epoch
            W = epochs.run(epoch)
            if self.automatic or epochs.pace.watches:
                W = self._adapt_rate(W)
            recent = self._recent_objectives()
            stalled = self._is_stuck(recent)
            status = checker.after_epoch(W, stalled or epoch == self.max_epochs, epochs.dual_candidate)
            if not status and self._is_thrashing(recent):
                monitor.record(checker.best)
                status = "diverged"
            if status == "diverged":
                return status, self._rate_advice()
            if status or stalled:
                return status or "stalled", ""
        return "max_epochs", ' or use optimizer="auto"'

    def _first_point(self, W: np.ndarray | None) -> Point:
        oracle, problem = self.oracle, self.oracle.problem
        cold = W is None or not W.any()
        if W is None:
            W = problem.penalty.project(np.zeros(problem.shape))
        if not self.automatic:
            return oracle.value_only(W)
        start = oracle.evaluate(W)
        if cold and problem.loss.link == "log":
            # Zero predicts 1. Where that is far from the targets, its curvature says nothing of the rest of the way.
            null = oracle.evaluate(oracle.null_model())
            if start.objective > FAR_OFF * null.objective:
                return null
        return start

    def _adapt_rate(self, W: np.ndarray) -> np.ndarray:
        """The coefficients to go on from, which are the best so far if an automatic rate has proved too high."""
        point, pace = self.oracle.at(W), self.epochs.pace
        pace.observe(point.objective)
        self.best = min(self.best, point, key=lambda each: each.objective)
        if self.automatic and point.objective > self.ceiling:
            pace.scale /= BACK_OFF
            self.epochs.restart(self.best.W)
            return self.best.W
        if self.automatic and self.method.needs == "fisher" and point is self.best:
            pace.scale = min(2 * pace.scale, 1.0)  # near the optimum its own scale is right
        return W

    def _recent_objectives(self) -> list[float]:
        """Those of the last `PATIENCE` epochs, or none if they say nothing of the epochs to come."""
        trace = self.monitor.trace
        if self.monitor.tol == 0 or len(trace) < PATIENCE or callable(self.epochs.method.rate):
            return []
        return [each.objective for each in trace[-PATIENCE:]]

    def _is_stuck(self, recent: list[float]) -> bool:
        steady = bool(recent) and self.full_batch and self.epochs.pace.scale == 1
        return steady and max(recent) - min(recent) <= 8 * EPSILON * abs(recent[0])

    def _is_thrashing(self, recent: list[float]) -> bool:
        """Where the slope is bounded, too high a rate does not blow up, but stays far above the start."""
        start = self.start.objective
        return bool(recent) and not self.oracle.problem.loss.constant_curvature and min(recent) > start + abs(start)

    def _measure_geometry(self) -> Geometry:
        oracle, loss = self.oracle, self.oracle.problem.loss
        start = oracle.restore(self.start)
        geometry = row_geometry(oracle, self.batch)
        geometry = replace(geometry, horizon=self.max_epochs * geometry.epoch, bounded=loss.most_curvature < math.inf)
        if not self.full_batch:
            return geometry
        smoothness, convexity, _ = spectrum(oracle, start)
        geometry = replace(geometry, smoothness=smoothness or 1.0, strong_convexity=convexity)
        if loss.smooth:
            geometry = replace(geometry, gradient=float(np.linalg.norm(oracle.smooth_gradient(start))) or 1.0)
        return replace(geometry, noisy=False, quadratic=loss.constant_curvature)

    def _rate_advice(self) -> str:
        method, geometry = self.epochs.method, self._measure_geometry()
        if math.isinf(geometry.smoothness):
            return "Lower the rate, or let rate=None choose one."
        advice = f"Lower the rate: {geometry.safe_rate:.3g} is safe for plain steps, and rate=None chooses one."
        limit = None if geometry.noisy else method.stable_rate(geometry.smoothness)
        if limit:
            advice += f" Above {limit:.3g}, {method.name} is unstable here."
        return advice
