"""From a batch of a table's rows to the arrays that a solver takes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.blocks.pieces import RowChunk
from talweg.glm.checks import check_targets
from talweg.inputs import LARGEST
from talweg.io.table import Batch
from talweg.tabular.additive.columns import AdditiveColumns
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Target


@dataclass(frozen=True)
class RowEncoder:
    """Everything that was learned about a table which its rows need in order to become arrays."""

    encoding: Encoding
    target: Target
    #: What the weights of each class's rows are multiplied by, if there are class weights.
    factors: np.ndarray | None
    has_offset: bool
    #: For an additive model, what takes the place of the encoding's features.
    additive: AdditiveColumns | None = None

    def encode(self, batch: Batch, X: Any = None) -> RowChunk:
        """The features, unless they are given, and the standardised targets, weights and offsets of usable rows."""
        target = self.target
        y, weight = target.observe(batch)
        check_targets(y, weight, target.loss, intercept=False)
        if self.factors is not None:
            weight = weight * self.factors[y.astype(np.intp)]
        offset = target.offsets(batch)[:, None] / target.scale if self.has_offset else None
        y = (y - target.centre) / target.scale
        if (
            target.loss.has_linear_tails
        ):  # a wild target is not in the scale, and at the limit it pulls just as it would beyond
            y = y.clip(-LARGEST / 2, LARGEST / 2)
        if X is None:
            X = self.additive.encode(batch) if self.additive else self.encoding.encode(batch, Counter())
        return RowChunk(X, y, weight, offset)
