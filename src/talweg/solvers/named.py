"""Runs a method that the user named, exactly as published, and has the certificate judge where it gets to."""

import math

import numpy as np

from talweg.data.blocks import Block
from talweg.data.sweep import Sweeper, feed
from talweg.maths.methods.rule import Rule
from talweg.solvers.geometry import row_geometry
from talweg.solvers.monitor import Monitor
from talweg.solvers.referee import Referee
from talweg.solvers.result import Status
from talweg.solvers.settings import Settings

DEFAULT_EPOCHS = 100


def run_rule(monitor: Monitor, rule: Rule, W: np.ndarray, settings: Settings) -> tuple[Status, str]:
    """Sweep the rows with the rule. Returns how it ended, and advice for the message."""
    problem, batch = monitor.problem, settings.batch_size or 1
    rows, epochs = problem.rows, settings.max_epochs or DEFAULT_EPOCHS
    start = problem.evaluate(W)
    monitor.record(start)
    rate = rule.rate or rule.automatic_rate(row_geometry(problem, start, batch))
    lightest, heaviest = zip(*rows.each(_weight_range), strict=True)
    boost = 0.0 if min(lightest) == max(heaviest) else float(rows.count)
    sweeper, referee = Sweeper(rule, W, problem.penalty, problem.intercept, batch), Referee(monitor)
    for monitor.epoch in range(1, epochs + 1):
        for block, order in rows.sweep((problem.seed, monitor.epoch) if settings.shuffle else None, batch):
            count = math.ceil(len(order) / batch)
            rates = np.empty(count)
            rates[:] = rate(sweeper.steps + np.arange(1.0, count + 1)) if callable(rate) else rate
            sweeper.run(block, feed(block, order, problem.loss, boost), rates)
        problem.passes += 1
        status = referee.after_epoch(sweeper.W.copy(), monitor.epoch == epochs)
        if status == "diverged":
            safe = 1 / row_geometry(problem, start, batch).smoothness
            return status, f"Lower the rate: {safe:.3g} is safe for plain steps, and rate=None chooses one."
        if status:
            return status, ""
    return "max_epochs", ' or use optimizer="auto"'


def _weight_range(block: Block) -> tuple[float, float]:
    return block.weight.min(), block.weight.max()
