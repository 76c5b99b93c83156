"""The least alpha at which every penalised coefficient is zero, or as near zero as its bounds allow."""

from dataclasses import replace

import numpy as np

from talweg.glm.certificate.monitor import Monitor, default_tol
from talweg.glm.oracle import Oracle
from talweg.glm.paths.entering import Entering
from talweg.glm.paths.warm_starts import solved
from talweg.glm.settings import Settings
from talweg.glm.solvers.prox_newton import ProxNewton
from talweg.glm.solvers.stopping import POLISHED, EstimatedStop
from talweg.maths.constraints import Box
from talweg.maths.penalties.base import Penalty
from talweg.maths.penalties.elastic_net import ElasticNet

#: The share of the null model's loss that may go to the smoothing of a kink, well below the tolerance of the fits.
SMOOTHING = 1e-7
#: No fit takes more steps than this, in case the columns without a penalty separate the classes.
MAX_STEPS = 200
#: At a kink, alpha falls by this factor until the null model is beaten, and then rises to its limit in a few rounds.
FALL, MAX_ROUNDS = 0.25, 20
#: If it is not beaten by this share of the first guess, it is taken to be the best at any alpha.
LEAST = 1e-4


def null_fit(oracle: Oracle) -> tuple[float, np.ndarray]:
    """That alpha, and the best coefficients there. The oracle's problem has the penalty of alpha = 1, with a norm."""
    problem, unit = oracle.problem, oracle.problem.penalty
    nearest, none = unit.project(np.zeros(len(unit.l1))), np.zeros(len(unit.l1))
    box = Box(np.where(unit.l1 > 0, nearest, unit.low), np.where(unit.l1 > 0, nearest, unit.high))
    held = _under(oracle, ElasticNet(none, none, box))
    solver = ProxNewton(held, held.evaluate(held.null_model()))
    solver.run(EstimatedStop(of_objective=POLISHED, of_largest=0.0, smoothing=SMOOTHING), MAX_STEPS)
    point, entering = solver.point, Entering(unit)
    alpha = max(entering.largest_alpha(nearest[:-1], v[:-1]) for v in held.centred(point.gradient))
    if not (problem.loss.smooth or nearest.any()):
        alpha = _at_a_kink(oracle, alpha, point.W, point.objective)
    return alpha, point.W


def _at_a_kink(oracle: Oracle, guess: float, null: np.ndarray, null_loss: float) -> float:
    """Rows on a kink have many slopes, so no one gradient gives the answer.

    It is the largest (null loss − loss(w))/N(w), to which each fit's own ratio rises (Dinkelbach, 1967).
    """
    loss, unit = oracle.problem.loss, oracle.problem.penalty
    norm, tol = replace(unit, l2=np.zeros(len(unit.l2))), default_tol(loss) / 100
    alpha, found = FALL * guess, 0.0
    for _ in range(MAX_ROUNDS if guess > 0 else 0):
        monitor = Monitor(_under(oracle, norm.scaled(alpha)), tol)
        solved(monitor, Settings(max_epochs=MAX_STEPS), null)
        point = monitor.point
        assert point
        gain = null_loss - point.objective
        if gain > tol * null_loss and norm.norm(point.W) > 0:
            found = alpha = alpha + gain / norm.norm(point.W)
        elif found or alpha < LEAST * guess:
            break
        else:
            alpha *= FALL
    return found or guess


def _under(oracle: Oracle, penalty: Penalty) -> Oracle:
    return Oracle(replace(oracle.problem, penalty=penalty), oracle.stats)
