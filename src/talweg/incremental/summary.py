"""An online learner in words."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from talweg.incremental.labels import Labels
from talweg.incremental.learner import OnlineLearner
from talweg.incremental.state import ROW_WEIGHT
from talweg.wording import counted, listed, printable, shortened

#: With so many effects, and names this long, a summary fits a terminal of 24 lines by 80.
MAX_EFFECTS, MAX_NAME_LENGTH = 10, 50


def measures(learner: OnlineLearner) -> dict[str, float]:
    """Weighted means over the predictions that were made before their labels were seen. NaN until there is one."""
    weight = learner["scored"] or math.nan
    loss, error = learner["loss"] / weight, learner["error"] / weight
    if learner.config.classify:
        return {"loss": loss, "accuracy": 1 - error}
    return {"loss": loss, "rmse": math.sqrt(learner["square_error"] / weight), "mae": error}


def format_measures(learner: OnlineLearner) -> str:
    """`measures` on one line."""
    if not learner["scored"]:
        return "nothing scored yet"
    return ", ".join(f"{name} {value:.6g}" for name, value in measures(learner).items())


def method_name(learner: OnlineLearner) -> str:
    """The value of `optimizer` that names its method."""
    return learner.config.method.name if learner.config.method else "auto"


def summarise(
    learner: OnlineLearner, labels: Labels, name: Callable[[int], str], heading: Sequence[tuple[str, str]] = ()
) -> str:
    """What a learner has learned from, how well it has predicted, and its largest effects.

    Parameters
    ----------
    learner : OnlineLearner
        The learner.
    labels : Labels
        Its classes, if it has any.
    name : callable
        Gives the name of the feature in a slot.
    heading : sequence of (str, str)
        Titles and values to show first.

    Returns
    -------
    str
        Lines that are safe to print.
    """
    config = learner.config
    if config.method:
        method = f"{config.method.name}, at {'an automatic rate' if config.adaptive else 'the given rate'}"
    else:
        method = f"a mix of {len(config.base_learners)} AdaGrad learners"
    loss = config.loss.name
    for parameter, value in config.loss.parameters.items():  # one that has its loss's name need not repeat it
        loss += f" at {value:g}" if parameter == config.loss.name else f" with {parameter} {value:g}"
    learned = counted(int(learner["steps"]), "row")
    waiting = np.count_nonzero(learner.delayed.responses[:, ROW_WEIGHT]) if learner.delayed else 0
    if waiting:
        learned += f"; {waiting:,} more await their turn"
    lines = [
        *heading,
        ("Learned from", learned),
        ("Features", f"{learner.slots - 1:,}"),
        ("Loss", loss + (f", for the classes {listed(labels.sorted)}" if labels.codes else "")),
        ("Penalty", f"alpha {config.alpha:g}, l1_ratio {config.l1_ratio:g}" if config.alpha else "none"),
        ("Method", method),
        ("Progressive", format_measures(learner)),
    ]
    text = [f"{title:<14}{printable(value)}" for title, value in lines]
    return "\n".join(text + _effect_lines(learner, labels, name))


def _effects(learner: OnlineLearner) -> tuple[np.ndarray, np.ndarray]:
    """By score and slot: the effect of a unit, and the standard deviation of what the feature adds to the score."""
    _, slope, presence = learner.coefficients()
    if not learner.config.adaptive:  # no moments were kept
        return slope, np.abs(slope)
    columns = learner.state.columns[: learner.slots]
    mean = columns["mean"]
    density = columns["count"] / max(learner["steps"], 1)
    variance = columns["squares"] / np.maximum(columns["count"], 1)
    at_mean = presence + slope * mean
    size = np.sqrt(density * (slope**2 * variance + np.maximum(1 - density, 0) * at_mean**2))
    # A feature with only one value besides zero acts through its presence alone.
    return np.where(variance > 0, slope, at_mean / np.where(mean, mean, 1.0)), size


def _effect_lines(learner: OnlineLearner, labels: Labels, name: Callable[[int], str]) -> list[str]:
    """The features that move a score most."""
    effect, size = _effects(learner)
    largest, score_of = size.max(axis=0), size.argmax(axis=0)
    slots = [slot for slot in np.argsort(-largest, kind="stable")[:MAX_EFFECTS].tolist() if largest[slot] > 0]
    if not slots:
        return []
    classes = list(labels.codes)
    toward = ""
    if learner.outputs == 1 and len(classes) > 1:  # the direction must not depend on which class came first
        higher = Labels(classes[:2]).sorted[1]
        if higher != classes[1]:
            effect = -effect
        toward = f", toward {printable(str(higher))}"
    names = [shortened(printable(name(slot)), MAX_NAME_LENGTH) for slot in slots]
    width = max(map(len, names))
    lines = ["", f"Largest effects now, on the score for each unit{toward}:"]
    for slot, shown in zip(slots, names, strict=True):
        which = f"  for {printable(str(classes[score_of[slot]]))}" if learner.outputs > 1 else ""
        lines.append(f"  {shown:<{width}}  {effect[score_of[slot], slot]:>+11.4g}{which}")
    return lines
