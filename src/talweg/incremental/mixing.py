"""Exponential weights over the base learners, with a fixed share so that the mixture can follow a change of leader."""

import math
from typing import Any

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import loop
from talweg.incremental.ensemble import learner_count, load, store, total
from talweg.incremental.state import LOGIT, PRIOR, WEIGHT, LearnerState
from talweg.maths.elementary import minimum

#: Labels that are this many rows late halve η, since the weights cannot answer to them until several have piled up.
HALVING_DELAY = 5.0
#: The most that one row takes from the logarithm of a weight, so that an outlier cannot write a learner off.
MAX_LOG_DROP = 5.0
#: The recent loss is a mean over about a hundred rows, the memory of the base learners that forget.
RECENT_LOSS_RATE = 0.01
#: No row counts for more than this many times that mean, so that one outlier cannot stall the mixture.
MAX_LOSS_RATIO = 10
#: (1 − x/64)⁶⁴ is as good as exp(−x) for x up to MAX_LOG_DROP, and takes only six squarings.
SQUARINGS = 6


@loop
def update_mixture(s: LearnerState, rule: Any, losses: Any, mixed_loss: float, weight: float, delay: float) -> None:
    """Multiply each base learner's weight by exp(−η × its loss), then hand a share 1/t back to the prior.

    η is half that of Bayes' rule: for classes under log loss, and for numbers under Gaussian errors of recent size.
    """
    h = s.header[0]
    dispersion = 1.0
    if h.link < LOGIT:
        size = minimum(abs(mixed_loss), MAX_LOSS_RATIO * h.recent_loss) if h.recent_loss else abs(mixed_loss)
        h.recent_loss += (size - h.recent_loss) * max(1 / h.steps, RECENT_LOSS_RATE)
        dispersion = 2 * h.recent_loss
    least = losses[0]
    for m in range(learner_count(rule)):
        least = min(least, losses[m])
    if not (dispersion > 0 and abs(least) < math.inf):
        return
    rate = weight / (2 * dispersion * (1 + delay * (1 / HALVING_DELAY)))
    factor = 1 - minimum(rate * (load(rule, losses, 0) - least), MAX_LOG_DROP) * (1 / 2**SQUARINGS)
    for _ in range(SQUARINGS):
        factor = factor * factor
    ensemble = pointer(s.ensemble, 0)
    weights = load(rule, ensemble, WEIGHT) * factor
    share = 1 / (h.steps + 1)
    store(ensemble, WEIGHT, weights * ((1 - share) / total(weights)) + load(rule, ensemble, PRIOR) * share)
