"""Whether to trust a fitted model: a few checks in plain words, and the verdict that they add up to."""

import math
import re
from collections.abc import Iterator

import numpy as np

from talweg.reports.document import Check, Grade
from talweg.reports.evidence import Evidence
from talweg.tabular.model import metrics
from talweg.tabular.model.layout import figure
from talweg.wording import counted, listed, quoted

#: Of a featureless model's loss: a model that removes less is weak, and one that removes more is suspect.
WEAK, PERFECT = 0.01, 0.98
#: A model has learned noise if it loses this share of its gain on unseen rows.
LOST = 0.25
#: Miscalibration that matters: in a probability, and as a share of the predictions' own spread.
CHANCE_OFF, AMOUNT_OFF = 0.04, 0.2
#: An area under the ROC curve that is as suspect. A penalty can keep the loss from showing it.
PERFECT_AUC = 0.999
#: Rows whose misses are this much alike are not independent, and at the second figure none is really unseen.
ALIKE, SAME = 0.4, 0.9
FEW_ROWS, FEW_IN_CLASS, MAX_REMARKS = 100, 10, 5


def checks(evidence: Evidence) -> list[Check]:
    """The gravest first."""
    tests = _optimum, _skill, _independence, _data, _noise, _calibration, _classes
    found = [check for test in tests for check in test(evidence)]
    return sorted(found, key=lambda check: ("bad", "warn", "good").index(check.grade))


def verdict(evidence: Evidence, found: list[Check]) -> tuple[Grade, str]:
    grade, finding, _ = found[0]
    return grade, {
        "bad": f"Do not rely on this model: {finding}.",
        "warn": f"Use this model with care: on unseen rows {_headline(evidence)}, but {finding}.",
        "good": f"This model can be trusted on rows like these: on unseen ones {_headline(evidence)}.",
    }[grade]


def _headline(evidence: Evidence) -> str:
    measures, loss = evidence.measures, evidence.model.target.loss
    if (accuracy := measures.get("accuracy")) and accuracy.value > accuracy.guessing + 0.01:
        return f"it is right {accuracy.value:.1%} of the time, against {accuracy.guessing:.1%} for the commonest class"
    if auc := measures.get("auc"):
        return f"it ranks a {quoted(evidence.model.classes[1])} row above one of the others {auc.value:.1%} of the time"
    if "mae" in measures and loss.link == "identity" and loss.predicted_quantile is None:
        error, guessing = figure(measures["mae"].value, 3), figure(measures["mae"].guessing, 3)
        return f"it is off by {error} on average, against {guessing} for a constant guess"
    return f"its loss is {evidence.gain[0]:.1%} lower than that of a constant guess"


def _optimum(evidence: Evidence) -> Iterator[Check]:
    result = evidence.model.result
    detail = f"No other coefficients could lower the objective, {result.objective:.6g}, by more than {result.gap:.1e}."
    if evidence.optimal:
        yield Check("good", "the fit is proved to have reached the optimum", detail)
    elif result.converged:
        yield Check("warn", "the fit may have stopped well short of the optimum", f"{detail} Give a lower --tol.")
    else:
        yield Check("bad", "the fit is not proved to have reached an optimum", result.message)


def _skill(evidence: Evidence) -> Iterator[Check]:
    (gain, error), count = evidence.gain, round(1 / (evidence.shares @ evidence.shares))
    if evidence.basis == "fitted":
        remedy = "There are too few rows to set any aside." if evidence.optimal else "Give --holdout 0.2."
        yield Check("bad", "it has not been tested on unseen rows", f"The measures below flatter it. {remedy}")
        return
    loss = "loss" if evidence.factors is None else "class-weighted loss"
    detail = f"It removes {gain:.1%} (± {2 * error:.1%}) of the {loss} of a model that reads no column."
    if not gain > 2 * error:
        detail = detail if gain > 0 else "Its loss is above that of a model that reads no column."
        yield Check(
            "bad", "on unseen rows it is not clearly better than a constant guess", detail + _try_auto(evidence)
        )
    elif gain < WEAK:
        yield Check("warn", "it is only slightly better than a constant guess", detail)
    elif _nearly_perfect(evidence):
        advice = f"Make sure that no column gives the answer away, starting with {quoted(evidence.influence[0][0])}."
        yield Check("warn", "it is so nearly perfect that a column may give the answer away", f"{detail} {advice}")
    else:
        yield Check("good", "on unseen rows it is clearly better than a constant guess", detail)
    if count < FEW_ROWS:
        rows = counted(count, "row") + ", in effect, as the weights are so uneven" * (count < len(evidence.shares) / 2)
        yield Check("warn", f"it was tested on only {rows}", "Other rows could give other measures.")


def _nearly_perfect(evidence: Evidence) -> bool:
    auc, accuracy = map(evidence.measures.get, ("auc", "accuracy"))
    unerring = accuracy and 1 - accuracy.value < (1 - PERFECT) * (1 - accuracy.guessing)
    return bool(evidence.gain[0] > PERFECT or unerring or (auc and auc.value > PERFECT_AUC))


def _independence(evidence: Evidence) -> Iterator[Check]:
    """A test on rows drawn at random is too easy if each has a near twin among those learned from."""
    if len(evidence.fitted.y) < FEW_ROWS:
        return
    neighbours, copies = evidence.likeness
    if not max(neighbours, copies) > ALIKE:
        return
    if copies > ALIKE:
        finding, advice = "many rows repeat others", "Remove the copies, or keep them all on one side of a split"
    else:
        finding = "neighbouring rows miss alike, as in a time series"
        advice = (
            f"Their misses have a correlation of {neighbours:.2f}. Unless that comes of sorting by the target, "
            "fit on the earlier rows or on some groups"
        )
    detail = f"{advice}, and test on the rest with talweg evaluate. Standard errors are likely to be too small as well."
    alike = copies if evidence.model.classes else max(neighbours, copies)  # classes often come in harmless runs
    # The misses of an all but exact fit are the penalty's doing, and say little of the rows.
    grade: Grade = "bad" if alike > SAME and evidence.fitted_gain <= PERFECT else "warn"
    yield Check(grade, f"{finding}, so the test may flatter it", detail)


def _noise(evidence: Evidence) -> Iterator[Check]:
    (gain, error), fitted = evidence.gain, evidence.fitted_gain
    if evidence.basis == "fitted" or fitted <= 0:
        return
    unseen = f"{gain:.1%}" if gain > 0 else "none"
    detail = f"It removes {fitted:.1%} of that loss on the rows that it learned from, and {unseen} on others."
    if fitted - gain > max(LOST * fitted, 2 * error):
        yield Check("warn", "much of what it learned is noise", detail + _try_auto(evidence))
    elif gain > 2 * error:
        yield Check("good", "most of what it learned carries over to unseen rows", detail)


def _try_auto(evidence: Evidence) -> str:
    return " More rows or better columns would help." if evidence.model.result.search else " Try --alpha auto."


def _calibration(evidence: Evidence) -> Iterator[Check]:
    target, (predicted, observed, error, _) = evidence.model.target, evidence.groups
    if evidence.basis == "fitted":
        return
    if (quantile := target.loss.predicted_quantile) is not None:
        below, noise = evidence.mean((evidence.rows.y <= evidence.rows.scores[:, 0]).astype(float))
        wrong = abs(below - quantile) > max(CHANCE_OFF, 3 * noise)
        finding = f"{below:.0%} of targets are at or below their prediction, where {quantile:.0%} were asked for"
        yield Check("warn" if wrong else "good", finding)
    elif target.predicts_probabilities or (target.loss.family and not target.labels):  # it predicts a mean
        # What is left of the groups' misses once their own noise is taken out.
        misses = (observed - predicted) ** 2
        excess, chance = math.sqrt(max(np.mean(misses - error**2), 0.0)), math.sqrt(np.mean(error**2))
        worst, what = int(misses.argmax()), "probabilities" if target.labels else "predictions"
        detail = (
            f"The widest miss is among rows where it predicts about {figure(predicted[worst], 3)}: "
            f"the outcome there averages {figure(observed[worst], 3)}."
        )
        if excess <= (CHANCE_OFF if target.labels else AMOUNT_OFF * predicted.std()):
            yield Check("good", f"its {what} are close to the outcomes on average, as far as these rows show", detail)
        elif excess > 1.2 * chance:
            cause = "Class weights do that." if evidence.model.training.class_weight else "--bins or --log may help."
            yield Check("warn", f"its {what} are too high or too low over part of their range", f"{detail} {cause}")


def _classes(evidence: Evidence) -> Iterator[Check]:
    labels, rows = evidence.model.classes, evidence.rows
    if not labels:
        return
    counts = np.bincount(rows.y.astype(np.intp), minlength=len(labels))
    if rare := [label for label, count in zip(labels, counts, strict=True) if count < FEW_IN_CLASS]:
        yield Check("warn", f"too few rows of {listed(rare, 5)} were scored to judge it on them")
    right = np.bincount(rows.y.astype(np.intp), metrics.best_class(rows.scores) == rows.y, len(labels))
    if missed := [labels[k] for k in np.flatnonzero(right < 0.1 * counts) if labels[k] not in rare]:
        advice = "Rank rows by their scores or probabilities, or fit with --class-weight balanced."
        yield Check("warn", f"it hardly ever predicts {listed(missed, 5)}", advice)


def _data(evidence: Evidence) -> Iterator[Check]:
    """A column that is empty or constant does no harm."""
    remarks = [
        each for each in evidence.model.training.remarks if not each.endswith(("left out.", "coefficient is 0."))
    ]
    for remark in remarks[:MAX_REMARKS]:
        finding, advice = remark.rsplit(". ", 1) if re.search(r"\. Consider [^.]+\.$", remark) else (remark[:-1], "")
        yield Check("warn", finding[0].lower() + finding[1:], advice)
