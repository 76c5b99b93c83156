"""Which features leave a fit without a penalty no finite optimum."""

from dataclasses import replace

import numpy as np

from talweg.blocks.matrix import Csr, take_rows
from talweg.blocks.rows import Block
from talweg.glm.certificate.unpenalised import MAX_COEFFICIENTS
from talweg.glm.fit import retry_on_worker_loss
from talweg.glm.result import Result
from talweg.tabular.fit.preparing import Prepared
from talweg.wording import listed


def with_cause(prepared: Prepared, result: Result) -> Result:
    """The result, with its message naming any features that separate the rows by themselves."""
    target, loss, encoding = prepared.target, prepared.loss, prepared.encoding
    suspect = prepared.settings.alpha == 0 and result.status in ("unproved", "separable", "max_epochs")
    if not suspect or loss.link not in ("logit", "log") or encoding.width * target.outputs > MAX_COEFFICIENTS:
        return result
    count = len(target.labels) or 2
    ranges = np.array(retry_on_worker_loss(lambda: prepared.rows(None).each(_ranges, count, bool(target.labels))))
    low, high, found = ranges[:, :, 0].min(axis=0), ranges[:, :, 1].max(axis=0), np.zeros(encoding.width, bool)
    for k in range(count):  # each group in turn, with all the others at or above it, or at or below it
        found |= (high[k] <= np.delete(low, k, 0).min(axis=0)) | (low[k] >= np.delete(high, k, 0).max(axis=0))
    found &= low.min(axis=0) < high.max(axis=0)
    if not target.labels:  # a positive target resists a move either way
        found &= low[1] == high[1]
    if not found.any():
        return result
    names = listed([encoding.label(j) for j in np.flatnonzero(found).tolist()], 6)
    cause = (
        f"These features rule out {'a class' if target.labels else 'a target above zero'} on some rows, as a rare "
        f"category often does, so their coefficients grow without limit: {names}. "
        "To fit with no penalty, merge such categories with others or leave the column out."
    )
    return replace(result, message=f"{result.message} {cause}")


def _ranges(block: Block, count: int, classes: bool) -> np.ndarray:
    """Each feature's least and greatest value in each class, or among the zero targets and the rest."""
    group, width = block.y if classes else block.y > 0, block.X.shape[1]
    ranges = np.tile([[np.inf], [-np.inf]], (count, 1, width))
    for k, (low, high) in enumerate(ranges):
        X = take_rows(block.X, np.flatnonzero((group == k) & (block.weight > 0)))
        if isinstance(X, Csr):
            columns = X.indices.astype(np.intp)
            ranges[k][:, np.bincount(columns, minlength=width) < X.shape[0]] = 0.0
            np.minimum.at(low, columns, X.data)
            np.maximum.at(high, columns, X.data)
        else:
            ranges[k] = X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)
    return ranges
