"""Where the automatic solver begins."""

import math
from dataclasses import replace

import numpy as np

from talweg.errors import InputError
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.cost_model import column_relevance
from talweg.glm.solvers.prox_newton import ProxNewton
from talweg.glm.solvers.stopping import EstimatedStop

#: A pilot sample has this many rows for each variable, this many in all, and this share of the rows, whichever is most.
ROWS_PER_VARIABLE, MIN_ROWS, MIN_SHARE = 30, 2000, 1 / 32
#: Its few steps would save nothing if it held more than this share of the rows.
MAX_SHARE, MAX_STEPS = 1 / 6, 8
#: The shares of the way from the null model at which a poor start is tried.
RETREATS = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 0.0)


def first_point(oracle: Oracle, W: np.ndarray | None) -> Point:
    """W, or else a small sample's solution, drawn back towards the null model if it does worse than that."""
    problem, null = oracle.problem, oracle.null_model()
    if W is None:
        W = _from_sample(oracle, null)
    else:  # what a constant column adds belongs in the intercept
        surplus = np.where(oracle.movable, 0.0, W - null)
        W = np.where(oracle.movable, W, null)
        W[:, -1] += surplus @ oracle.centre
    null_objective = oracle.value_only(null).objective
    oracle.start_line()
    point = oracle.evaluate(W)
    if point.objective <= null_objective or W is null:
        return point
    for t in RETREATS:
        between = problem.penalty.moved(null, t * (W - null))
        if oracle.along(t, problem.loss)[0] + problem.penalty.value(between) <= null_objective:
            break
    return oracle.evaluate(between)


def _from_sample(oracle: Oracle, W: np.ndarray) -> np.ndarray:
    """On tall data, a few steps on a small sample get as close as its noise allows for a fraction of a pass."""
    problem = oracle.problem
    # A rare level is held by its ridge, and so counts for less than a variable.
    variables = len(W) * (1 + int(column_relevance(oracle).sum())) if problem.rows.coded else W.size
    count = max(ROWS_PER_VARIABLE * variables, W.size, MIN_ROWS, int(MIN_SHARE * problem.rows.count))
    if count > MAX_SHARE * problem.rows.count:
        return W
    sample = problem.rows.sample(count, problem.seed)
    pilot = Oracle(replace(problem, rows=sample), oracle.stats)
    try:
        solver = ProxNewton(pilot, pilot.evaluate(W))
    except InputError:  # the pass over all the rows will name the place by its proper number
        return W
    # A sample's optimum is off by about this share of the objective, so closer steps would only fit its noise.
    noise = variables / (2 * sample.count)
    solver.run(EstimatedStop(of_objective=noise, of_largest=0.0, smoothing=math.inf), MAX_STEPS)
    oracle.passes += pilot.passes * sample.count / problem.rows.count
    return solver.point.W
