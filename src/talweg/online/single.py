"""One dict at a time, where the cost is Python's and not the arithmetic's."""

import math
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from talweg.incremental import steps
from talweg.incremental.learner import OnlineLearner
from talweg.incremental.memory import check_room
from talweg.incremental.state import SparseRows
from talweg.inputs import LARGEST
from talweg.online.features import FeatureIndex

#: Predictions that can await their labels. Each takes under a hundred bytes for two classes.
MAX_PENDING = 4096
#: Binding the kernel works out the rates of this many steps, over which its cost is spread.
STEPS_PER_BINDING = 4096
#: Room for the features of most dicts. It grows on demand.
INITIAL_CAPACITY = 64
PREDICT_AND_KEEP = steps.PREDICT | steps.KEEP


class RowBuffer:
    """Buffers for one row, bound to the kernel. While dicts keep the same keys, only the values are copied.

    Parameters
    ----------
    learner : OnlineLearner
        The learner to run.
    features : FeatureIndex
        The slots of the names.
    """

    def __init__(self, learner: OnlineLearner, features: FeatureIndex) -> None:
        self.learner = learner
        self.features = features
        #: The keys of the dict whose slots are in the buffer, and a hash of them for the pending predictions.
        self.names: list[Any] | None = None
        self.key = 0
        self._allocate(INITIAL_CAPACITY)

    def process(self, x: Mapping[Any, Any], y: float, weight: float, learning: bool) -> list[float]:
        """Learn from a row, or predict it. Returns the scores that were last predicted."""
        try:
            if [*x] != self.names:
                self._prepare_numeric(x, learning)
            self.pack(self.numbers, 0, y, weight, *x.values())
        except (struct.error, TypeError, AttributeError, OverflowError, ValueError):
            self._fill_general(x, y, weight, learning)
        while True:
            if self.state is not self.learner.state or not self.steps_left:
                self._bind()
            # The kernel's event 0 predicts the row, and its event 1 learns from it.
            if learning:
                reason = self.run(1, 2, 0, steps.LEARN, self.key)[0]
                self.steps_left -= 1
            else:
                reason = self.run(0, 1, 0, PREDICT_AND_KEEP, self.key)[0]
            if reason == steps.DONE:
                return self.scores
            if reason == steps.DIVERGED:
                raise self.learner.diverged()
            if reason == steps.NEW_CLASS:
                self.learner.add_class()
            else:
                self.features.entries(x)  # raises, and names the value that is too large

    def unbind(self) -> None:
        """Call this when the learner takes steps by another way, since the bound rates are then out of date."""
        self.steps_left = 0

    def _prepare_numeric(self, x: Mapping[Any, Any], learning: bool) -> None:
        """Set the slots for a dict of plain numbers, and raise TypeError for any other.

        It takes any row that `pack` would take, so that a row's key does not depend on the row before.
        """
        if self.features.pairs or any(map(LARGEST.__lt__, map(math.fabs, x.values()))):
            raise TypeError
        self.names = [*x] if self._set_slots([*x], learning) else None

    def _fill_general(self, x: Mapping[Any, Any], y: float, weight: float, learning: bool) -> None:
        """The slow way, for rows with text, missing values or products, which also words every error."""
        names, values = self.features.entries(x)
        self.names = None
        self._set_slots(names, learning)
        self.pack(self.numbers, 0, y, weight, *values)

    def _set_slots(self, names: list[Any], learning: bool) -> bool:
        """Returns whether every name has a slot."""
        slots, digest = self.features.find(names, add=False)
        if learning and 0 in slots:
            check_room(self.learner, self.features.slots_with(names), int(self.learner["classes"]))
            slots, digest = self.features.find(names, add=True)
        self.key = digest << 2  # never IN_ORDER_KEY
        if len(slots) > self.capacity:
            self._allocate(2 * len(slots))
        if len(self.features.names) > self.learner.slots:
            self.learner.reserve(len(self.features.names), self.capacity)
        self.rows.ends[1] = len(slots)
        struct.pack_into(f"{len(slots)}I", self.rows.slots.data, 0, *slots)
        self.pack: Callable[..., None] = struct.Struct(f"{2 + len(slots)}d").pack_into
        return 0 not in slots

    def _allocate(self, capacity: int) -> None:
        """The target, the weight and the values lie in one array, so that one call of `pack` writes them all."""
        numbers = np.zeros(2 + capacity)
        self.rows = SparseRows(np.zeros(2, np.int64), np.zeros(capacity, np.uint32), numbers[2:], numbers[None, :2])
        self.numbers = numbers.data
        self.capacity = capacity
        self.steps_left = 0
        self.state: Any = None

    def _bind(self) -> None:
        self.learner.reserve(0, self.capacity)
        self.learner.reserve_pending(MAX_PENDING)
        out = np.zeros((1, self.learner.outputs))
        self.run = self.learner.bind(self.rows, out, STEPS_PER_BINDING)
        self.state = self.learner.state
        self.steps_left = STEPS_PER_BINDING
        self.scores: Any = out[0].data
