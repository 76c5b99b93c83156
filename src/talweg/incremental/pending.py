"""Predictions that await their labels, in a ring buffer.

A base learner that adapts fast looks good on a delayed label if it predicts afresh, having seen the labels just
before. So each is scored on what it predicted when the row came, which is kept under a key until the label arrives.
"""

from typing import Any

from talweg.compiler.jit import loop
from talweg.incremental.state import MADE_AT, STALE, LearnerState

#: The key of every row of an array, whose labels come in order. A single row's key is a hash of its content.
IN_ORDER_KEY = 1
#: For this many steps after a delayed label, a row with no pending prediction is not scored. Its label was probably
#: delayed too, and a fresh prediction would flatter the fast learners.
LATE_STEPS = 1000


@loop
def push_pending(s: LearnerState, key: int, record: Any) -> None:
    """Keep a prediction record. Asking twice about a row keeps one, and a full buffer drops its oldest."""
    h = s.header[0]
    size = len(s.pending_keys)
    last = int(h.tail - 1) % size
    if key != IN_ORDER_KEY and h.tail > h.head and s.pending_keys[last] == key:  # noqa: SIM102
        if s.pending[last, MADE_AT] == h.steps > 0:
            return
    at = int(h.tail) % size
    s.pending_keys[at] = key
    h.tail += 1
    h.head = max(h.head, h.tail - size)
    for q in range(s.pending.shape[1]):
        s.pending[at, q] = record[q]


@loop
def disregard_pending(s: LearnerState) -> None:
    """Have the rows that await their labels learned from, but not scored."""
    h = s.header[0]
    for number in range(int(h.head), int(h.tail)):
        s.pending[number % len(s.pending_keys), MADE_AT] = STALE
    h.late_until = max(h.late_until, h.steps + h.tail - h.head)


@loop
def pop_pending(s: LearnerState, key: int, record: Any) -> bool:
    """Replace a fresh `record` by the oldest that has this key, if any. Returns whether it is then fair to score."""
    h = s.header[0]
    size = len(s.pending_keys)
    at = int(h.head) % size if h.head else 0  # the usual case spares a division
    found = False
    for _ in range(int(h.tail - h.head)):
        if s.pending_keys[at] == key:
            found = True
            break
        at = at + 1 if at + 1 < size else 0
    if not found:
        return h.steps >= h.late_until
    s.pending_keys[at] = 0
    usable = s.pending[at, MADE_AT] != STALE
    if usable:
        for q in range(s.pending.shape[1]):
            record[q] = s.pending[at, q]
    if record[MADE_AT] < h.steps:
        h.late_until = h.steps + LATE_STEPS
    # A label that comes at once shows that the older predictions will get none.
    drop_older = usable and key != IN_ORDER_KEY and record[MADE_AT] == h.steps
    while h.head < h.tail:
        oldest = int(h.head) % size
        if s.pending_keys[oldest] != 0 and not (drop_older and s.pending[oldest, MADE_AT] < h.steps):
            break
        h.head += 1
    if h.head == h.tail:
        h.head = h.tail = 0.0
    return usable or h.steps >= h.late_until
