"""Exponential weights over the lanes, judged on their predictions as they were issued.

A lane that adapts fast looks good on a late label if it is asked afresh, having seen the labels just before it. So
each prediction waits in a ring, under a ticket, until its label comes.
"""

import math
from typing import Any

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import loop
from talweg.incremental.ensemble import lane_count, load, store, total
from talweg.incremental.state import LOGIT, PRIOR, SHARE, STAMP, VOID, LearnerState
from talweg.maths.elementary import minimum

#: The ticket of every row of an array. Their labels come in order.
IN_TURN = 1
#: For this many steps after a late label, a row with no issued prediction says nothing of the lanes.
WARY = 1000
#: Labels that are this many rows late halve η.
LATE = 5.0
#: The most that one row takes from the logarithm of a share.
MOST = 5.0


@loop
def issue(s: LearnerState, ticket: int, line: Any) -> None:
    """Keep a line of predictions. Asking twice about a row keeps one, and a full ring forgets its oldest."""
    h, size = s.header[0], len(s.tickets)
    last, at = int(h.tail - 1) % size, int(h.tail) % size
    if ticket != IN_TURN and h.tail > h.head and s.tickets[last] == ticket and s.issued[last, STAMP] == h.steps > 0:
        return
    s.tickets[at], h.tail = ticket, h.tail + 1
    h.head = max(h.head, h.tail - size)
    for q in range(s.issued.shape[1]):
        s.issued[at, q] = line[q]


@loop
def redeem(s: LearnerState, ticket: int, line: Any) -> bool:
    """Replace `line` by the oldest that has this ticket, if any. Returns whether it is then fit to judge by."""
    h, size = s.header[0], len(s.tickets)
    at, found = int(h.head) % size if h.head else 0, False
    for _ in range(int(h.tail - h.head)):
        if s.tickets[at] == ticket:
            found = True
            break
        at = at + 1 if at + 1 < size else 0
    if not found:
        return h.steps >= h.wary
    s.tickets[at], usable = 0, s.issued[at, STAMP] != VOID
    for q in range(s.issued.shape[1] if usable else 0):
        line[q] = s.issued[at, q]
    if line[STAMP] < h.steps:
        h.wary = h.steps + WARY
    while h.head < h.tail and (
        s.tickets[int(h.head) % size] == 0 or (usable and ticket != IN_TURN and _passed(s, line))
    ):
        h.head += 1
    if h.head == h.tail:
        h.head = h.tail = 0.0
    return usable or h.steps >= h.wary


@loop
def _passed(s: LearnerState, line: Any) -> bool:
    """A label that comes at once shows that the older predictions will get none."""
    h = s.header[0]
    return s.issued[int(h.head) % len(s.tickets), STAMP] < line[STAMP] == h.steps


@loop
def reweigh(s: LearnerState, rule: Any, losses: Any, mixed: float, weight: float, lag: float) -> None:
    """Multiply each lane's share by exp(−η × its loss), then hand a part 1/t of the whole back to the prior.

    η is half that of Bayes' rule: for classes under log loss, and for numbers under Gaussian errors of recent size.
    """
    h, lanes = s.header[0], pointer(s.lanes, 0)
    unit = 1.0
    if h.link < LOGIT:
        size = minimum(abs(mixed), 10 * h.typical) if h.typical else abs(mixed)
        h.typical += (size - h.typical) * max(1 / h.steps, 0.01)
        unit = 2 * h.typical
    least = losses[0]
    for m in range(lane_count(rule)):
        least = min(least, losses[m])
    if not (unit > 0 and abs(least) < math.inf):
        return
    rate = weight / (2 * unit * (1 + lag * (1 / LATE)))
    # (1 − x/64)⁶⁴ is as good as exp(−x) here, and takes six products.
    factor = 1 - minimum(rate * (load(rule, losses, 0) - least), MOST) * (1 / 64)
    for _ in range(6):
        factor = factor * factor
    share, returned = load(rule, lanes, SHARE) * factor, 1 / (h.steps + 1)
    store(lanes, SHARE, share * ((1 - returned) / total(share)) + load(rule, lanes, PRIOR) * returned)
