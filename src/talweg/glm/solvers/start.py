"""Where the automatic solver begins."""

import math
from dataclasses import replace

import numpy as np

from talweg.errors import InputError
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point
from talweg.glm.quadratic.cost_model import column_relevance
from talweg.glm.solvers.prox_newton import GOOD_LENGTH, ProxNewton
from talweg.glm.solvers.stopping import EstimatedStop

#: A pilot sample has this many rows for each variable, this many in all, and this share of the rows, whichever is most.
ROWS_PER_VARIABLE, MIN_ROWS, MIN_SHARE = 30, 2000, 1 / 32
#: Its few steps would save nothing if it held more than this share of the rows.
MAX_SHARE, MAX_STEPS = 1 / 6, 8
#: Nor would they on fewer products than this in a pass, where the calls of a step take as long as its arithmetic.
MIN_STORED = 1_000_000
#: A step that predicts less than this multiple of the sample's noise is the last, and is taken without a check.
LAST_STEP = 3
#: If all the rows give the sample's objective to within this share, the sample has not misled.
AGREEMENT = 0.15
#: The shares of the way from the null model at which a poor start is tried.
RETREATS = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 0.0)


def first_point(oracle: Oracle, W: np.ndarray | None) -> Point:
    """W, or else a small sample's solution, drawn back towards the null model if it does worse than that."""
    problem, null = oracle.problem, oracle.null_model()
    if W is None:
        W, expected = _from_sample(oracle, null)
        if W is not null and abs((point := oracle.evaluate(W)).objective - expected) < AGREEMENT * expected:
            return point
    else:  # what a constant column adds belongs in the intercept
        surplus = np.where(oracle.movable, 0.0, W - null)
        W = np.where(oracle.movable, W, null)
        W[:, -1] += surplus @ oracle.centre
    if W is null and math.isfinite((point := oracle.evaluate(W)).objective):
        return point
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


def _from_sample(oracle: Oracle, W: np.ndarray) -> tuple[np.ndarray, float]:
    """On tall data, a few steps on a small sample get as close as its noise allows for a fraction of a pass.

    Returns the coefficients, and about the objective that they reach on the sample.
    """
    problem = oracle.problem
    # A rare level is held by its ridge, and so counts for less than a variable.
    variables = len(W) * (1 + int(column_relevance(oracle).sum())) if problem.rows.coded else W.size
    count = max(ROWS_PER_VARIABLE * variables, W.size, MIN_ROWS, int(MIN_SHARE * problem.rows.count))
    if count > MAX_SHARE * problem.rows.count or problem.rows.stored * len(W) < MIN_STORED:
        return W, math.nan
    sample = problem.rows.sample(count, problem.seed)
    pilot = Oracle(replace(problem, rows=sample), oracle.stats)
    try:
        solver = ProxNewton(pilot, pilot.evaluate(W))
    except InputError:  # the pass over all the rows will name the place by its proper number
        return W, math.nan
    # A sample's optimum is off by about this share of the objective, so closer steps would only fit its noise.
    noise = variables / (2 * sample.count)
    rule = EstimatedStop(of_objective=LAST_STEP * noise, of_largest=0.0, smoothing=math.inf)
    solver.run(rule, MAX_STEPS)
    oracle.passes += pilot.passes * sample.count / problem.rows.count
    W = solver.point.W
    if rule.last_step and solver.length >= GOOD_LENGTH and problem.loss.smooth:
        W = problem.penalty.moved(W, rule.last_step.change)
    return W, solver.point.objective
