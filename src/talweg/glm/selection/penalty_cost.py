"""What a fixed ridge costs on unseen rows, beside the best one. It takes no second fit, so it is only an estimate."""

import numpy as np

from talweg.blocks.rows import Rows
from talweg.glm.column_stats import ColumnStats
from talweg.glm.noise import noise_sums
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.glm.settings import Settings
from talweg.maths.losses.base import Loss

#: So many rows give the mean curvature and the noise to a few per cent.
SAMPLE_ROWS = 5000
#: The weaker ridges that are compared with the given one, as its multiples.
WEAKER = 10.0 ** -np.arange(0.5, 4.5, 0.5)


def shrinkage_cost(rows: Rows, loss: Loss, settings: Settings, W: np.ndarray, stats: ColumnStats) -> float:
    """How much lower the loss on unseen rows would be under a weaker ridge.

    This is Stein's unbiased estimate of the risk, with the columns taken to be uncorrelated.

    Parameters
    ----------
    rows : Rows
    loss : Loss
        A smooth one.
    settings : Settings
        Of the fit, which had a ridge alone.
    W : ndarray
        Its optimum, with the intercepts last.
    stats : ColumnStats
        Of these rows.

    Returns
    -------
    float
        Zero if no weaker ridge would do better.
    """
    sample = rows.sample(SAMPLE_ROWS, settings.random_state) if rows.count > SAMPLE_ROWS else rows
    problem = problem_of(sample, loss, settings)
    Oracle(problem).evaluate(W)
    curvature, squared_slopes, *_ = sample.total(noise_sums, None) / len(W)
    seen = stats.variance > 0
    if not (curvature > 0 and seen.any()):
        return 0.0
    hessian, ridge = curvature * stats.variance[seen], problem.penalty.l2[:-1][seen]
    # For each column: twice what its unpenalised coefficient takes off the loss, and how much of that is noise.
    gain = ((W[:, :-1][:, seen] * (hessian + ridge)) ** 2).sum(axis=0) / hessian
    noise = len(W) * squared_slopes / curvature * sample.count / (settings.total_count or rows.count)

    def risk(factor: float) -> float:
        kept = hessian / (hessian + factor * ridge)
        return float(((1 - kept) ** 2 * (gain - noise) + kept**2 * noise).sum()) / 2

    return max(risk(1.0) - min(map(risk, WEAKER)), 0.0)
