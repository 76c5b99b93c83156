"""The least alpha at which every penalised coefficient is zero, or as near zero as its bounds allow."""

from dataclasses import replace

import numpy as np

from talweg.glm.certificate.monitor import Monitor, default_tol
from talweg.glm.oracle import Oracle
from talweg.glm.paths.entering import Entering
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import solve
from talweg.maths.constraints import Box
from talweg.maths.penalties.base import Penalty
from talweg.maths.penalties.elastic_net import ElasticNet

#: The null model's gradient has about half the digits of its objective, which is found to this tolerance.
SMOOTH_TOL, KINKED_TOL = 1e-14, 1e-7
#: The null model takes no more epochs than this, in case its own columns separate the classes.
MAX_EPOCHS = 200
#: At a kink, alpha falls by this factor until the null model is beaten, and then rises to its limit in a few rounds.
FALL, MAX_ROUNDS = 0.25, 20
#: If it is not beaten by this share of the first guess, it is taken to be the best at any alpha.
LEAST = 1e-4


def null_fit(oracle: Oracle) -> tuple[float, np.ndarray]:
    """That alpha, and the best coefficients there. The oracle's problem has the penalty of alpha = 1, with a norm."""
    problem, unit = oracle.problem, oracle.problem.penalty
    nearest, none = unit.project(np.zeros(len(unit.l1))), np.zeros(len(unit.l1))
    box = Box(np.where(unit.l1 > 0, nearest, unit.low), np.where(unit.l1 > 0, nearest, unit.high))
    tol = SMOOTH_TOL if problem.loss.smooth else KINKED_TOL
    monitor = _fitted(oracle, ElasticNet(none, none, box), tol, oracle.null_model())
    assert monitor.point
    W, entering = monitor.point.W, Entering(unit)
    gradient = monitor.oracle.centred(monitor.point.gradient)
    alpha = max(entering.largest_alpha(nearest[:-1], v[:-1]) for v in gradient)
    return alpha if problem.loss.smooth or nearest.any() else _at_a_kink(oracle, alpha, W, monitor.point.objective), W


def _at_a_kink(oracle: Oracle, guess: float, null: np.ndarray, null_loss: float) -> float:
    """Rows on a kink have many slopes, so no one gradient gives the answer.

    It is the largest (null loss − loss(w))/N(w), to which each fit's own ratio rises (Dinkelbach, 1967).
    """
    loss, unit = oracle.problem.loss, oracle.problem.penalty
    norm, tol = replace(unit, l2=np.zeros(len(unit.l2))), default_tol(loss) / 100
    alpha, found = FALL * guess, 0.0
    for _ in range(MAX_ROUNDS if guess > 0 else 0):
        point = _fitted(oracle, norm.scaled(alpha), tol, null).point
        assert point
        gain = null_loss - point.objective
        if gain > tol * null_loss and norm.norm(point.W) > 0:
            found = alpha = alpha + gain / norm.norm(point.W)
        elif found or alpha < LEAST * guess:
            break
        else:
            alpha *= FALL
    return found or guess


def _fitted(oracle: Oracle, penalty: Penalty, tol: float, start: np.ndarray) -> Monitor:
    monitor = Monitor(Oracle(replace(oracle.problem, penalty=penalty), oracle.stats), tol)
    if solve(monitor, Settings(max_epochs=MAX_EPOCHS), start).status == "interrupted":
        raise KeyboardInterrupt
    return monitor
