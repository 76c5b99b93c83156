"""A fit's model as the start of a stream. It stays as it is, and the stream learns what it leaves."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from talweg.glm.predict import linear_scores
from talweg.io.arrays import TEXT
from talweg.io.table import Batch
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Target


@dataclass(frozen=True, eq=False)
class FittedStart:
    """What a stream keeps of the fit that it went on from. The first four are as in `FittedTable`."""

    encoding: Encoding
    target: Target
    coef: np.ndarray
    intercept: np.ndarray
    #: The rows that it was fitted on.
    rows: int

    def __post_init__(self) -> None:
        outputs = self.target.outputs
        if (self.coef.shape, self.intercept.shape) != ((outputs, self.encoding.width), (outputs,)):
            raise ValueError("the coefficients of the fit that it started from have the wrong shape")

    def scores(self, batch: Batch) -> np.ndarray:
        """A row of scores for each row, without offsets. A key that these rows of JSON lack is missing."""
        records = batch.records
        for name in set(self.encoding.names).difference(records.schema.names):
            records = records.append_column(name, pa.nulls(len(batch), TEXT))
        X = self.encoding.encode(replace(batch, records=records), Counter())
        return linear_scores(X, self.coef, self.intercept)
