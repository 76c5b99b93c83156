"""Taking back rows that were learned from, when their predictions could not be written."""

import pickle
from collections.abc import Iterator

import numpy as np

from talweg.io.table import Batch
from talweg.tabular.stream.model import StreamModel
from talweg.tabular.stream.position import PositionTracker

#: A small model is copied once for so many bytes of rows, which take under a second to learn from again.
MIN_JOURNAL_BYTES = 2**25
#: About what the objects around a batch take. A slow pipe has a batch for each row.
BATCH_OVERHEAD_BYTES = 2**14


class Journal:
    """A copy of a model, and the rows that it has taken since. Learning has no inverse, but it can be repeated.

    A new copy is due when the rows outweigh the last, so copying costs no more than reading does.

    Parameters
    ----------
    model : StreamModel
    tracker : PositionTracker
        The rows that the model has taken in this run.
    """

    def __init__(self, model: StreamModel, tracker: PositionTracker) -> None:
        self._model = pickle.dumps(model, pickle.HIGHEST_PROTOCOL)
        self._tracker = tracker.copy()
        #: The model's `rows_read` when it was copied.
        self.start = model.rows_read
        self._batches: list[tuple[Batch, np.ndarray]] = []
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        """Whether it is time for a new one."""
        return self._bytes > max(len(self._model), MIN_JOURNAL_BYTES)

    def add(self, batch: Batch, good: np.ndarray) -> None:
        """Record the next rows, and which of them were not skipped."""
        self._batches.append((batch, good))
        self._bytes += batch.nbytes + BATCH_OVERHEAD_BYTES

    def restored(self) -> tuple[StreamModel, PositionTracker]:
        """The model and the tracker as they were given."""
        return pickle.loads(self._model), self._tracker.copy()

    def batches(self, rows: int) -> Iterator[tuple[Batch, np.ndarray]]:
        """So many of the rows from the start, as they were recorded."""
        for batch, good in self._batches:
            if count := min(rows, len(batch)):
                yield batch.between(0, count), good[:count]
            rows -= count
