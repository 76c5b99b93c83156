"""Runs a method that the user named, exactly as published, and has the certificate judge where it gets to."""

import math
from dataclasses import replace

import numpy as np

from talweg.glm.certificate.gap_checker import BLOW_UP, GapChecker
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.problem import Point, Problem
from talweg.glm.quadratic.spectrum import is_quadratic, spectrum
from talweg.glm.result import Status
from talweg.glm.settings import Settings
from talweg.glm.solvers.epochs import CorrectedEpochs, DualEpochs, Epochs, GeneralEpochs, RuleEpochs
from talweg.glm.solvers.geometry import row_geometry
from talweg.glm.solvers.pairing import check_pairing
from talweg.maths.elementary import EPSILON
from talweg.maths.line_search import ROUNDING
from talweg.maths.methods.full_gradient import HeavyBall
from talweg.maths.methods.rule import Geometry, Method, Rule
from talweg.maths.methods.variance_reduced import SDCA

#: For methods that take many steps in an epoch, and for those that take one.
DEFAULT_EPOCHS, DEFAULT_STEPS = 100, 1000
#: Epochs at a constant rate after which an objective that is stuck, or far above its start, ends the fit.
PATIENCE = 10
#: Under a log link, an automatic rate starts from the constant model if zero is this many times worse.
FAR_OFF = 10


def run_named(monitor: Monitor, method: Method, W: np.ndarray, settings: Settings) -> tuple[Status, str]:
    """Returns how it ended, and advice for the message."""
    problem, count = monitor.problem, monitor.problem.rows.count
    check_pairing(method, problem, settings.batch_size)
    batch = min(settings.batch_size or method.batch or count, count)
    most = settings.max_epochs or (DEFAULT_EPOCHS if batch < count else DEFAULT_STEPS)
    automatic = method.rate is None and not isinstance(method, SDCA)
    start = best = problem.evaluate(W) if automatic else problem.glance(W)
    if automatic and problem.loss.link == "log" and not W.any():
        # Zero predicts 1. Where that is far from the targets, its curvature says nothing of the rest of the way.
        level = problem.evaluate(problem.constant_model())
        if start.objective > FAR_OFF * level.objective:
            W, start, best = level.W, level, level
    monitor.record(start)
    # A given rate needs no constants, and Newton's methods measure the curvature for themselves.
    geometry = Geometry(math.inf, 0.0, 1.0, 1.0, W.size, math.ceil(count / batch), noisy=batch < count)
    if automatic and method.needs not in ("hessian", "fisher"):
        geometry = _measure(problem, start, batch, most)
    epochs = _kind(method, settings)(problem, method.tuned(geometry), batch, settings.shuffle)
    epochs.restart(W)
    # Polyak's tuning overshoots by design. Elsewhere a rise above the start shows that our rate was too bold.
    overshoots = isinstance(method, HeavyBall) and geometry.quadratic
    ceiling = start.objective + abs(start.objective) * (BLOW_UP / 2 if overshoots else ROUNDING)
    referee = GapChecker(monitor)
    for monitor.epoch in range(1, most + 1):
        W = epochs.run(monitor.epoch)
        if automatic or epochs.pace.watches:
            point = problem.at(W)
            epochs.pace.observe(point.objective)
            best = min(best, point, key=lambda each: each.objective)
            if automatic and point.objective > ceiling:
                epochs.pace.scale /= 4
                epochs.restart(W := best.W)
            elif automatic and method.needs == "fisher" and point is best:
                epochs.pace.scale = min(2 * epochs.pace.scale, 1.0)  # near the optimum its own scale is right
        recent = [each.objective for each in monitor.trace[-PATIENCE:]]
        settled = monitor.tol > 0 and len(recent) == PATIENCE and not callable(epochs.method.rate)
        stalled = (
            settled and batch == count and np.ptp(recent) <= 8 * EPSILON * abs(recent[0]) and epochs.pace.scale == 1
        )
        status = referee.after_epoch(W, stalled or monitor.epoch == most, epochs.proposal)
        # Where the slope is bounded, too high a rate does not blow up: it thrashes far above the start.
        if settled and not (status or is_quadratic(problem)) and min(recent) > start.objective + abs(start.objective):
            monitor.record(referee.best)
            status = "diverged"
        if status == "diverged":
            return status, _advice(epochs.method, _measure(problem, start, batch, most))
        if status or stalled:
            return status or "stalled", ""
    return "max_epochs", ' or use optimizer="auto"'


def _kind(method: Method, settings: Settings) -> type[Epochs]:
    if method.needs == "rows":
        return DualEpochs if isinstance(method, SDCA) else CorrectedEpochs
    return RuleEpochs if isinstance(method, Rule) and (settings.batch_size or method.batch) else GeneralEpochs


def _measure(problem: Problem, start: Point, batch: int, epochs: int) -> Geometry:
    start = problem.visit(start)
    geometry = row_geometry(problem, start, batch)
    geometry = replace(geometry, horizon=epochs * geometry.epoch, bounded=problem.loss.most_curvature < math.inf)
    if batch < problem.rows.count:
        return geometry
    smoothness, convexity, _ = spectrum(problem, start)
    geometry = replace(geometry, smoothness=smoothness or 1.0, strong_convexity=convexity)
    if problem.loss.smooth:
        geometry = replace(geometry, gradient=float(np.linalg.norm(problem.smooth_gradient(start))) or 1.0)
    return replace(geometry, noisy=False, quadratic=is_quadratic(problem))


def _advice(method: Method, geometry: Geometry) -> str:
    if math.isinf(geometry.smoothness):
        return "Lower the rate, or let rate=None choose one."
    advice = f"Lower the rate: {geometry.safe_rate:.3g} is safe for plain steps, and rate=None chooses one."
    if not geometry.noisy and (edge := method.stable_rate(geometry.smoothness)):
        advice += f" Above {edge:.3g}, {method.name} is unstable here."
    return advice
