"""A learner in words."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from talweg.incremental.labels import Labels
from talweg.incremental.learner import OnlineLearner
from talweg.wording import counted, listed, printable, shortened

SHOWN = 10


def measures(learner: OnlineLearner) -> dict[str, float]:
    """Weighted means over the predictions that were made before their labels were seen."""
    loss, error, square = (
        learner[name] / (learner["scored"] or math.nan) for name in ("loss", "error", "square_error")
    )
    errors = {"accuracy": 1 - error} if learner.config.classify else {"rmse": math.sqrt(square), "mae": error}
    return {"loss": loss, **errors}


def format_measures(learner: OnlineLearner) -> str:
    found = (f"{name} {value:.6g}" for name, value in measures(learner).items())
    return ", ".join(found) if learner["scored"] else "nothing scored yet"


def method_name(learner: OnlineLearner) -> str:
    return learner.config.method.name if learner.config.method else "auto"


def summarise(
    learner: OnlineLearner, labels: Labels, name: Callable[[int], str], facts: Sequence[tuple[str, str]] = ()
) -> str:
    """`name` gives that of a slot."""
    config = learner.config
    method = f"a mix of {len(config.lanes)} AdaGrad learners"
    if config.method:
        method = f"{config.method.name}, at {'an automatic rate' if config.adaptive else 'the given rate'}"
    waiting = np.count_nonzero(learner.delayed.responses[:, 1]) if learner.delayed else 0
    learned = counted(int(learner["steps"]), "row") + (f"; {waiting:,} more await their turn" if waiting else "")
    lines = [
        *facts,
        ("Learned from", learned),
        ("Features", f"{learner.slots - 1:,}"),
        ("Loss", config.loss.name + (f", for the classes {listed(labels.sorted)}" if labels.codes else "")),
        ("Penalty", f"alpha {config.alpha:g}, l1_ratio {config.l1_ratio:g}" if config.alpha else "none"),
        ("Method", method),
        ("Progressive", format_measures(learner)),
    ]
    text = [f"{title:<14}{printable(value)}" for title, value in lines]
    return "\n".join(text + _effects(learner, labels, name))


def _effects(learner: OnlineLearner, labels: Labels, name: Callable[[int], str]) -> list[str]:
    """The features that move a score most, by the standard deviation of what they add to it."""
    _, slope, jump = learner.coefficients()
    c, size = learner.state.columns[: learner.slots], np.abs(slope)
    if learner.config.adaptive:
        often, present = c["count"] / max(learner["steps"], 1), jump + slope * c["mean"]
        spread = c["squares"] / np.maximum(c["count"], 1)
        size = np.sqrt(often * (slope**2 * spread + np.maximum(1 - often, 0) * present**2))
        slope = np.where(spread > 0, slope, present / np.where(c["mean"], c["mean"], 1.0))
    best = size.argmax(axis=0)
    slots = [j for j in np.argsort(-size.max(axis=0), kind="stable")[:SHOWN].tolist() if size[best[j], j] > 0]
    names = [shortened(printable(name(j)), 50) for j in slots]
    arrived, toward = list(labels.codes), ""
    if len(size) == 1 and len(arrived) > 1:  # the direction must not depend on which class came first
        higher = Labels(arrived[:2]).sorted[1]
        slope, toward = slope if higher == arrived[1] else -slope, f", toward {printable(str(higher))}"
    lines = ["", f"Largest effects now, on the score for each unit{toward}:"] * bool(slots)
    for j, shown in zip(slots, names, strict=True):
        which = f"  for {printable(str(arrived[best[j]]))}" if len(size) > 1 else ""
        lines.append(f"  {shown:<{max(map(len, names))}}  {slope[best[j], j]:>+11.4g}{which}")
    return lines
