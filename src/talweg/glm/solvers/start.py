"""Where the automatic solver begins."""

import numpy as np

from talweg.errors import InputError
from talweg.glm.problem import Point, Problem
from talweg.glm.solvers.prox_newton import ProxNewton


def first_point(problem: Problem, W: np.ndarray | None) -> Point:
    """W, or else a small sample's solution, drawn back towards the constant model if it does worse than that."""
    constant = problem.constant_model()
    if W is None:
        W = _from_sample(problem, constant)
    else:
        W, idle = W.copy(), ~problem.free[:-1]  # a constant column's coefficient belongs in the intercept
        W[:, -1] += W[:, :-1] @ (problem.survey.mean * idle)
        W[:, :-1] *= ~idle
    level = problem.glance(constant).objective
    problem.start_line()
    point = problem.evaluate(W)
    if point.objective <= level or W is constant:
        return point
    for t in (*0.5 ** np.arange(1, 6), 0.0):
        between = constant + t * (W - constant)
        if problem.along(t, problem.loss)[0] + problem.penalty.value(between) <= level:
            break
    return problem.evaluate(between)


def _from_sample(problem: Problem, W: np.ndarray) -> np.ndarray:
    """On tall data, a few steps on a small sample get as close as its noise allows for a fraction of a pass."""
    variables = problem.shape[0] * problem.shape[1]
    count = max(30 * variables, 2000, problem.rows.count // 32)
    if 6 * count > problem.rows.count:
        return W
    sample = problem.rows.sample(count, problem.seed)
    pilot = Problem(sample, problem.loss, problem.penalty, problem.intercept, problem.seed)
    pilot.survey = problem.survey
    try:
        descent = ProxNewton(pilot, pilot.evaluate(W))
    except InputError:  # the pass over all the rows will name the place by its proper number
        return W
    for _ in range(8):
        step = descent.propose(0.0)
        if not step.promise > 0.5 * variables / sample.count * descent.point.objective or not descent.take(step):
            break
    problem.passes += pilot.passes * sample.count / problem.rows.count
    return descent.point.W
