"""The default threshold of Huber's loss, where a table has far-out targets.

Each pulls on the fit with the force of the threshold. A lower one that the other rows' residuals still stay within
weakens that pull, and leaves their loss as it was.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.fit import RowSource, fit_rows, retry_on_worker_loss
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.glm.settings import Settings
from talweg.maths.losses.base import Loss
from talweg.tabular.fit.units import TargetUnits
from talweg.wording import progress

#: Far-out targets with less of the weight move a score by under this share of a standard deviation as it is. It is
#: also the share that the other rows may have beyond a threshold.
NEGLIGIBLE_SHARE = 0.002
#: Each halving costs a fit, and these leave a thirty-second of the pull.
MAX_HALVINGS = 5


def with_lowest_threshold(loss: Loss, rows: RowSource, units: TargetUnits, settings: Settings) -> Loss:
    """The loss with its threshold halved for as long as only far-out targets lie beyond it.

    Parameters
    ----------
    loss : Loss
        Any loss. Only one that is robust and smooth has a threshold.
    rows : callable
        Gives the encoded rows.
    units : TargetUnits
    settings : Settings
        Of the fit that is to follow. Only their penalty is used, or the default one if it is yet to be chosen.

    Returns
    -------
    Loss
    """
    if not (loss.has_linear_tails and loss.smooth) or units.wild_share < NEGLIGIBLE_SHARE:
        return loss
    alpha = Settings.alpha if settings.chooses_alpha else settings.alpha
    settings = replace(settings, alpha=alpha, optimizer="auto", tol=None, max_epochs=None)

    def shares_beyond(trial: Loss, W: np.ndarray) -> tuple[float, float]:
        oracle = Oracle(problem_of(rows(None), trial, settings))
        oracle.evaluate(W)
        return oracle.problem.rows.total(_shares_beyond, *units.tame_range)

    W = None
    for _ in range(MAX_HALVINGS):
        progress.info("choosing delta")
        trial = loss.rescaled(0.5)
        coef, intercept, result = fit_rows(rows, trial, settings, start=W)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        W = np.column_stack([coef, intercept])
        tame, wild = retry_on_worker_loss(partial(shares_beyond, trial, W))
        if not result.converged or tame > NEGLIGIBLE_SHARE or wild < NEGLIGIBLE_SHARE:
            break
        loss = trial
    return loss


def _shares_beyond(block: Block, low: float, high: float) -> tuple[float, float]:
    """The weight where the loss is straight, of the targets from `low` to `high` and of the others."""
    beyond = block.weight * (block.workspace.curvature[:, 0] == 0)
    is_tame = (block.y >= low) & (block.y <= high)
    return float(beyond @ is_tame), float(beyond @ ~is_tame)
