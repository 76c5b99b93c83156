"""How large an online model may grow. Every feature has coefficients for every class, so it can grow very fast."""

import sys
from functools import cache

from talweg.blocks.limits import available_memory
from talweg.errors import InputError, Message, Option
from talweg.incremental.learner import OnlineLearner
from talweg.incremental.state import COLUMN, MIXED
from talweg.wording import counted

#: Memory must hold a model so many times, since it is copied to larger arrays as it grows.
COPIES_TO_GROW = 3
#: And so many if it is also to be saved, which takes three more.
COPIES_TO_SAVE = 6
FLOAT_BYTES = 8


@cache
def usable_memory() -> float:
    """The bytes of the machine or the container, or the limit that `ulimit` sets if that is lower."""
    limits = [available_memory()]
    if sys.platform != "win32":
        import resource

        soft = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        limits += (limit for limit in soft if limit != resource.RLIM_INFINITY)
    return min(limits)


def model_bytes(learner: OnlineLearner, slots: int, classes: int, waiting: int = 0) -> int:
    """What a learner would take with so many slots and classes, and so many predictions that await their labels."""
    outputs = classes if classes > 2 else 1
    scores = outputs * len(learner.config.base_learners)
    per_slot = COLUMN.itemsize + 2 * scores * (1 + len(learner.state.rule_state)) * FLOAT_BYTES
    return slots * per_slot + waiting * (MIXED + outputs + scores) * FLOAT_BYTES


def has_room(learner: OnlineLearner, slots: int, classes: int, waiting: int = 0, copies: int = COPIES_TO_GROW) -> bool:
    """Whether memory holds `copies` of a learner of that size."""
    return copies * model_bytes(learner, slots, classes, waiting) <= usable_memory()


def check_room(
    learner: OnlineLearner,
    slots: int,
    classes: int,
    waiting: int = 0,
    copies: int = COPIES_TO_GROW,
    hashes: bool = True,
) -> None:
    """Raise `InputError` if a learner would grow past its share of the memory.

    Parameters
    ----------
    learner : OnlineLearner
    slots, classes, waiting : int
        The slots, classes and delayed rows that it would have.
    copies : int
        How many times the memory must hold it.
    hashes : bool
        Whether the caller has the option `hash_bits`.
    """
    grows = slots > learner.slots or classes > learner["classes"] or waiting > learner.waiting
    if not grows or has_room(learner, slots, classes, waiting, copies):
        return
    sizes = [counted(slots - 1, "feature")]
    sizes += [f"{classes:,} classes"] * (classes > 2) + [counted(waiting, "delayed row")] * (waiting > 0)
    advice: Message = ("fewer features",)
    if model_bytes(learner, 0, classes, waiting) > model_bytes(learner, slots, classes):
        advice = ("a shorter ", Option("delay"))
    elif hashes:
        advice = ("a low ", Option("hash_bits"))
    if learner.config.method is None:
        advice += (", or with ", Option("optimizer", "adagrad"), ", which takes as little as an eighth")
    raise InputError(
        f"a model of {' and '.join(sizes)} would take {model_bytes(learner, slots, classes, waiting) / 1e6:,.0f} MB, "
        f"and the limit is 1/{copies} of the memory, {usable_memory() / copies / 1e6:,.0f} MB. Start again with ",
        *advice,
    )
