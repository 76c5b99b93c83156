"""All that an online learner holds, laid out for the kernel.

A feature has a slot, and a slot has two coordinates: 2 × slot for its value, and the next for the indicator of its
presence. The first coordinate of slot 0 is the intercept. The default method is an ensemble of base learners, each
with its own coefficients. A named rule is an ensemble of one.
"""

from typing import Any, NamedTuple

import numpy as np

from talweg.compiler.jit import formula

#: Every class has a coefficient for each feature, and more labels than this are most likely amounts.
MAX_CLASSES = 1000
#: The link between score and target. The last two are for classes, which kernels test as `link >= LOGIT`.
IDENTITY, LOG, LOGIT, MARGIN = range(4)

#: The fields of the header that the configuration fixes. They are not stored. Flags are one or zero.
SETTINGS = (
    "adaptive",  # whether features, targets and rates are scaled by what has been seen
    "linear",  # whether the scores must be linear in the features
    "centring",  # whether features are centred
    "max_abs",  # whether a feature is only divided by its largest size so far, which is kept as its mean
    "intercept",
    "link",
    "slope_power",  # the slope of the loss grows as this power of the target's scale
    "by_curvature",  # whether no power describes that growth, so that the loss's curvature is evaluated instead
    "delta",  # a parameter of the loss, such as Huber's, in standard deviations of the target; zero if there is none
    "delta_index",  # its place among the settings of the loss
    "l1",
    "l2",
    "raw_target",  # whether the penalty is added to the loss in the target's own unit
    "raw_columns",  # whether it is on the coefficients of the features as given
)
#: The fields that change from row to row. Files hold them in this order, without their names. Sums are weighted.
PROGRESS = (
    "steps",
    "weight",
    "classes",  # how many are known
    "shifted",  # whether any row has had an offset
    "exposure",  # the weight behind the next two
    "mean",  # of the target, or under a log link of the target per unit of exposure
    "squares",  # of its deviations
    "square_norm",  # the mean of ‖x‖² over the standardised rows
    "recent_loss",  # a moving average of the size of the loss
    "n_centred",  # how many features are centred
    "head",  # the pending predictions are numbered from here
    "tail",  # to here
    "late_until",  # until this step, labels are taken to be delayed
    "scored",  # the weight behind the next three
    "loss",
    "error",  # mistakes, or absolute errors
    "square_error",
)
HEADER = np.dtype([(name, np.float64) for name in SETTINGS + PROGRESS], align=True)

#: Of a feature's values other than zero: their count, mean and sum of squared deviations. Then the step at which it
#: was last penalised, and whether it is centred.
COLUMN = np.dtype([(name, np.float64) for name in ("count", "mean", "squares", "last_step", "centred")], align=True)
#: The rows of `LearnerState.ensemble`: a base learner's weight in the mixture, its prior weight, its rate and its
#: forgetting factor.
WEIGHT, PRIOR, RATE, FORGETTING = range(4)
#: A *prediction record* holds the step at which it was made, the mixed scores, and then the base learners' scores.
MADE_AT, MIXED = 0, 1
#: In place of that step, for a record that has become useless, as a new class makes it.
STALE = -1.0
#: The columns of `SparseRows.responses`. There may be an offset for each score, or none.
TARGET, ROW_WEIGHT, OFFSETS = range(3)
#: The shape of `LearnerState.staged`. The entries are a whole number of vectors, and few enough to stay in the cache.
STAGED_FIELDS, STAGED_ENTRIES = 7, 96


class LearnerState(NamedTuple):
    """The arrays that the kernel reads and writes."""

    header: np.ndarray
    columns: np.ndarray
    centred_slots: np.ndarray
    #: By coordinate, score and base learner. There may be room for more coordinates and scores, which holds zeros.
    coef: np.ndarray
    #: A tuple of arrays shaped like `coef`.
    rule_state: Any
    ensemble: np.ndarray
    #: The weight of each class's rows. It has at least two entries, and otherwise no spare ones.
    class_totals: np.ndarray
    #: A ring buffer of the prediction records that await their labels, and the key of each, which is zero once used.
    pending: np.ndarray
    pending_keys: np.ndarray
    #: The first argument of the loss's callback.
    loss_settings: np.ndarray
    #: Room for some entries on their way to being standardised: their slots, and their numbers by field.
    staged_slots: np.ndarray
    staged: np.ndarray
    #: Room for one row's coordinates, for the value and inverse scale of each, and for numbers by score and learner.
    coordinates: np.ndarray
    inputs: np.ndarray
    inverse_scales: np.ndarray
    scratch: np.ndarray


@formula
def score_count(class_totals: np.ndarray) -> int:
    """Scores per row. A number has one, and two classes share one."""
    return len(class_totals) if len(class_totals) > 2 else 1


class SparseRows(NamedTuple):
    """Rows in CSR form: row i has the entries from ends[i] to ends[i + 1]. A value of zero or NaN is no entry."""

    ends: np.ndarray
    #: As uint32.
    slots: np.ndarray
    values: np.ndarray
    #: For each row its target, its weight, and any offsets. A row of weight zero is only predicted.
    responses: np.ndarray

    def between(self, start: int, stop: int) -> "SparseRows":
        """The rows from `start` up to `stop`."""
        first, last = self.ends[start], self.ends[stop]
        ends = self.ends[start : stop + 1] - first
        return SparseRows(ends, self.slots[first:last], self.values[first:last], self.responses[start:stop])

    def followed_by(self, other: "SparseRows") -> "SparseRows":
        """Both sets of rows. Those without offsets get zeros if the others have some."""
        ends = np.concatenate([self.ends, other.ends[1:] + self.ends[-1]])
        both = self.responses, other.responses
        width = max(each.shape[1] for each in both)
        responses = np.vstack([np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in both])
        return SparseRows(ends, np.append(self.slots, other.slots), np.append(self.values, other.values), responses)
