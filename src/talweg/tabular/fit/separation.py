"""Quasi-complete separation: the features that leave a fit without a penalty no finite optimum."""

from dataclasses import replace

import numpy as np

from talweg.blocks.coded import by_rows
from talweg.blocks.matrix import Csr, take_rows
from talweg.blocks.rows import Block
from talweg.glm.certificate.projection import MAX_COEFFICIENTS
from talweg.glm.fit import retry_on_worker_loss
from talweg.glm.result import Result
from talweg.tabular.features.target import Target
from talweg.tabular.fit.preparing import PreparedTable
from talweg.wording import listed

#: Enough features to show the pattern, and few enough for one line of a message.
MAX_NAMED = 6


def explain_separation(prepared: PreparedTable, result: Result) -> Result:
    """The result, with its message naming any features that separate the rows by themselves."""
    target, encoding = prepared.target, prepared.encoding
    suspect = prepared.settings.alpha == 0 and result.status in ("unproved", "separable", "max_epochs")
    if not suspect or prepared.loss.link == "identity" or encoding.width * target.outputs > MAX_COEFFICIENTS:
        return result
    features = _separating_features(prepared)
    if not features:
        return result
    names = listed([encoding.label(j) for j in features], MAX_NAMED)
    outcome = "a class" if target.labels else "a target above zero"
    if target.is_proportion:
        outcome = "success or failure"
    cause = (
        f"These features rule out {outcome} on some rows, as a rare "
        f"category often does, so their coefficients grow without limit: {names}. "
        "To fit with no penalty, merge such categories with others or leave the column out."
    )
    return replace(result, message=f"{result.message} {cause}")


def _separating_features(prepared: PreparedTable) -> list[int]:
    """The rows are grouped by class, by having failures or successes, or into zero targets and positive ones."""
    target = prepared.target
    groups = len(target.labels) or 2
    ranges = np.array(retry_on_worker_loss(lambda: prepared.rows(None).each(_ranges, groups, target)))
    low, high = ranges[:, :, 0].min(axis=0), ranges[:, :, 1].max(axis=0)  # by group and feature
    separates = np.zeros(prepared.encoding.width, bool)
    for k in range(groups):
        others_are_above = high[k] <= np.delete(low, k, axis=0).min(axis=0)
        others_are_below = low[k] >= np.delete(high, k, axis=0).max(axis=0)
        separates |= others_are_above | others_are_below
    separates &= low.min(axis=0) < high.max(axis=0)  # a constant feature separates nothing
    if target.loss.link == "log":  # a positive target resists a move either way
        separates &= low[1] == high[1]
    return np.flatnonzero(separates).tolist()


def _ranges(block: Block, groups: int, target: Target) -> np.ndarray:
    """For each group, the least and the greatest value of each feature."""
    group = block.y if target.labels else block.y > 0
    width = block.X.shape[1]
    ranges = np.tile([[np.inf], [-np.inf]], (groups, 1, width))
    for k, (low, high) in enumerate(ranges):
        members = block.y < 1 if target.is_proportion and k == 0 else group == k
        X = take_rows(*by_rows(block.X, np.flatnonzero(members & (block.weight > 0))))
        if isinstance(X, Csr):
            columns = X.indices.astype(np.intp)
            has_zero = np.bincount(columns, minlength=width) < X.shape[0]
            low[has_zero] = high[has_zero] = 0.0
            np.minimum.at(low, columns, X.data)
            np.maximum.at(high, columns, X.data)
        else:
            low[:] = X.min(axis=0, initial=np.inf)
            high[:] = X.max(axis=0, initial=-np.inf)
    return ranges
