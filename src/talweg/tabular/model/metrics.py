"""How well scores match targets. Every mean is weighted."""

import numpy as np

from talweg.blocks.rows import Block
from talweg.maths.losses.base import Loss
from talweg.tabular.features.target import Target


def row_targets(loss: Loss, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """As the loss takes them beside these scores: a column for each class, if they are fitted against the rest."""
    against_the_rest = scores.shape[1] > loss.outputs
    return (y[:, None] == np.arange(scores.shape[1])).astype(float) if against_the_rest else y[:, None]


def row_losses(loss: Loss, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each row's loss, summed over the classes if they are fitted against the rest."""
    runs = (slice(start, start + Block.batch_rows) for start in range(0, max(len(y), 1), Block.batch_rows))
    return np.concatenate([loss.value(row_targets(loss, y[run], scores[run]), scores[run]).sum(axis=1) for run in runs])


def for_classes(target: Target, y: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> dict[str, float]:
    """`rows`, `loss` and `accuracy`, with `auc` if there are two classes and both occur. `y` holds class codes."""
    found = {
        "rows": len(y),
        "loss": float(np.average(row_losses(target.loss, y, scores), weights=weight)),
        "accuracy": float(np.average(target.predicted_classes(scores) == y, weights=weight)),
    }
    if scores.shape[1] == 1 and y.min() < y.max():
        found["auc"] = area_under_roc(y, scores[:, 0], weight)
    return found


def for_numbers(
    loss: Loss, rate: np.ndarray, scores: np.ndarray, weight: np.ndarray, exposure: np.ndarray
) -> dict[str, float]:
    """The measures of a regression.

    Parameters
    ----------
    loss : Loss
        The loss in the target's own units.
    rate : ndarray
        The targets over `exposure`.
    scores : ndarray
        A score for each row, with any offset.
    weight : ndarray
        The rows' weights times `exposure`.
    exposure : ndarray
        Ones, unless the model fits a rate.

    Returns
    -------
    dict of str to float
        `rows` and `loss`, the `rmse` and `mae` of whole targets, and the `deviance` of a likelihood with a link.
    """
    with np.errstate(over="ignore"):
        error = (loss.mean(scores) - rate) * exposure
        found = {
            "rows": len(rate),
            "loss": float(np.average(loss.value(rate, scores), weights=weight)),
            "rmse": float(np.sqrt(np.average(error**2, weights=weight / exposure))),
            "mae": float(np.average(np.abs(error), weights=weight / exposure)),
        }
    if loss.link != "identity" and loss.likelihood_family:  # such a loss is half the deviance
        found["deviance"] = 2 * found["loss"]
    return found


def area_under_roc(y: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> float:
    """The probability that a positive row outscores a negative one, with a tie counting half."""
    if (weight == weight[0]).all() and np.isin(y, (0, 1)).all():  # sorting is several times as fast as ranking
        high, low = np.sort(scores[y == 1]), np.sort(scores[y == 0])
        return float((low.searchsorted(high, "left") + low.searchsorted(high, "right")).mean() / (2 * len(low)))
    _, rank = np.unique(scores, return_inverse=True)
    positive, negative = np.bincount(rank, weight * y), np.bincount(rank, weight * (1 - y))
    return float(positive @ (negative.cumsum() - negative / 2) / positive.sum() / negative.sum())
