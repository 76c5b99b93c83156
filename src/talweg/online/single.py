"""One dict at a time, where the cost is Python's and not the arithmetic's."""

import math
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from talweg.incremental import steps
from talweg.incremental.learner import AWAITED, RATES, OnlineLearner
from talweg.incremental.state import SparseRows
from talweg.inputs import LARGEST
from talweg.online.features import Features

ASK = steps.PREDICT + steps.ISSUE


class Single:
    """A row's worth of buffers, bound to the kernel. While dicts keep the same keys, only the values are copied."""

    def __init__(self, learner: OnlineLearner, features: Features) -> None:
        self.learner, self.features, self.room = learner, features, 0
        #: The keys whose slots are in the buffer, and the ticket's part that stands for them.
        self.keys: list[Any] | None = None
        self.ticket = 0
        self._make_room(64)

    def turn(self, x: Mapping[Any, Any], y: float, weight: float, learning: bool) -> list[float]:
        """Learn from a row, or predict it. Returns the scores that were last predicted."""
        try:
            if [*x] != self.keys:
                self._lay_out(x, learning)
            self.pack(self.numbers, 0, y, weight, *x.values())
        except (struct.error, TypeError, AttributeError, OverflowError, ValueError):
            self._spell_out(x, y, weight, learning)
        while True:
            if self.state is not self.learner.state or not self.left:
                self._bind()
            if learning:
                why = self.run(1, 2, 0, steps.LEARN, self.ticket)[0]
                self.left -= 1
            else:
                why = self.run(0, 1, 0, ASK, self.ticket)[0]
            if why == steps.DONE:
                return self.scores
            if why == steps.DIVERGED:
                raise self.learner.diverged()
            if why == steps.NEW_CLASS:
                self.learner.add_class()
            else:
                self.features.entries(x)  # names the value that is too large

    def _lay_out(self, x: Mapping[Any, Any], learning: bool) -> None:
        """For any row that `pack` would take, so that its ticket does not depend on the row before."""
        if self.features.pairs or any(map(LARGEST.__lt__, map(math.fabs, x.values()))):
            raise TypeError
        self.keys = [*x] if self._place([*x], learning) else None

    def _spell_out(self, x: Mapping[Any, Any], y: float, weight: float, learning: bool) -> None:
        names, values = self.features.entries(x)
        self.keys = None
        self._place(names, learning)
        self.pack(self.numbers, 0, y, weight, *values)

    def _place(self, names: list[Any], learning: bool) -> bool:
        """Returns whether every name has a slot."""
        slots, digest = self.features.find(names, learning)
        self.ticket = digest << 2
        if len(slots) > self.room:
            self._make_room(2 * len(slots))
        if len(self.features.names) > self.learner.slots:
            self.learner.reserve(len(self.features.names), self.room)
        self.rows.ends[1] = len(slots)
        struct.pack_into(f"{len(slots)}I", self.rows.slots.data, 0, *slots)
        self.pack: Callable[..., None] = struct.Struct(f"{2 + len(slots)}d").pack_into
        return 0 not in slots

    def _make_room(self, room: int) -> None:
        numbers = np.zeros(2 + room)
        self.rows = SparseRows(np.zeros(2, np.int64), np.zeros(room, np.uint32), numbers[2:], numbers[None, :2])
        self.numbers, self.room, self.left = numbers.data, room, 0
        self.state: Any = None

    def _bind(self) -> None:
        self.learner.reserve(0, self.room)
        self.learner.await_up_to(AWAITED)
        out = np.zeros((1, self.learner.outputs))
        self.state, self.left, self.run = self.learner.state, RATES, self.learner.bound(self.rows, out, RATES)
        self.scores: Any = out[0].data
