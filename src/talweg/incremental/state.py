"""All that a learner holds, laid out for the kernel.

A column of the data has a slot, and a slot has two coordinates: 2 × slot for its value, and the next for its
presence. The first coordinate of slot 0 is the intercept. A lane is one of the learners that are mixed.
"""

from typing import Any, NamedTuple

import numpy as np

#: Every class has a coefficient for each feature, and more labels than this are most likely amounts.
MAX_CLASSES = 1000
#: How a score stands to the target.
IDENTITY, LOG, LOGIT, MARGIN = range(4)

SETTINGS = (
    "adaptive",  # whether columns, targets and rates are scaled by what has been seen
    "linear",  # whether the scores must be linear in the columns
    "centring",  # one if columns are centred; else zero
    "peaks",  # whether a column is only divided by its largest size so far, which is kept as its mean
    "intercept",
    "link",
    "degree",  # the slope of the loss grows as this power of the target's unit
    "delta",  # the Huber loss's, in standard deviations of the target; zero if it is fixed
    "l1",
    "l2",
    "own_units",  # whether the penalty is on the loss in the target's own unit
    "own_columns",  # whether it is on the coefficients of the columns as given
)
#: What changes from row to row. Sums are weighted.
PROGRESS = (
    "steps",
    "weight",
    "classes",  # how many are known
    "shifted",  # whether any row has had an offset
    "exposure",  # the weight behind the next two
    "mean",
    "squares",  # of the target's deviations
    "length",  # the mean squared length of a standardised row
    "typical",  # the recent size of the loss
    "commons",  # how many columns are common
    "head",  # the predictions that await labels are numbered from here
    "tail",  # to here
    "wary",  # until this step, labels are taken to be late
    "scored",  # the weight behind the next three
    "loss",
    "error",  # mistakes, or absolute errors
    "square_error",
)
HEADER = np.dtype([(name, np.float64) for name in SETTINGS + PROGRESS], align=True)

#: Of a column's values other than zero: their count, mean and sum of squared deviations. Then the step at which it
#: last moved, and whether it is common. A kernel marks a common column that it has met in the row by a 2 there.
COLUMN = np.dtype([(name, np.float64) for name in ("count", "mean", "squares", "moved", "common")], align=True)
#: The rows of `LearnerState.lanes`.
SHARE, PRIOR, RATE, FADE = range(4)
#: A line of `LearnerState.issued` has the step at which it was made, the mixed scores, and then the lanes' scores.
STAMP = 0
#: In place of that step, for a line that a new class has made useless.
VOID = -1.0


class LearnerState(NamedTuple):
    header: np.ndarray
    columns: np.ndarray
    #: The slots of the common columns.
    commons: np.ndarray
    #: By coordinate, score and lane.
    W: np.ndarray
    #: The rule's, as arrays shaped like W.
    memory: Any
    lanes: np.ndarray
    #: The weight of each class's rows.
    counts: np.ndarray
    #: A ring of predictions that await their labels, and the ticket of each, which is zero once it is used.
    issued: np.ndarray
    tickets: np.ndarray
    #: The settings of the loss.
    shape: np.ndarray
    #: Room for one row's coordinates, for their values and scales, and for numbers by score and lane.
    places: np.ndarray
    inputs: np.ndarray
    work: np.ndarray


class SparseRows(NamedTuple):
    """Row i has the entries from ends[i] to ends[i + 1]. A value of zero or NaN is no entry."""

    ends: np.ndarray
    #: As uint32.
    slots: np.ndarray
    values: np.ndarray
    #: For each row its target, its weight, and any offsets. A row of weight zero is only predicted.
    responses: np.ndarray

    def between(self, start: int, stop: int) -> "SparseRows":
        first, last = self.ends[start], self.ends[stop]
        ends = self.ends[start : stop + 1] - first
        return SparseRows(ends, self.slots[first:last], self.values[first:last], self.responses[start:stop])

    def then(self, other: "SparseRows") -> "SparseRows":
        ends = np.concatenate([self.ends, other.ends[1:] + self.ends[-1]])
        width = max(self.responses.shape[1], other.responses.shape[1])
        responses = [np.pad(each.responses, ((0, 0), (0, width - each.responses.shape[1]))) for each in (self, other)]
        return SparseRows(
            ends, np.append(self.slots, other.slots), np.append(self.values, other.values), np.vstack(responses)
        )
