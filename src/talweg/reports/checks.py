"""Whether to trust a fitted model: a few checks in plain words, and the verdict that they add up to."""

import math
import re
from collections.abc import Iterator

import numpy as np

from talweg.reports.document import Check, Grade
from talweg.reports.evidence import Evidence
from talweg.tabular.model.layout import figure
from talweg.wording import counted, listed, quoted

#: Shares of the null model's loss: a model that removes less is weak, and one that removes more suggests a leak.
WEAK_GAIN, SUSPECT_GAIN = 0.01, 0.98
#: An area under the ROC curve that is as suspect. A penalty can keep the loss from showing it.
SUSPECT_AUC = 0.999
#: A model is overfitted if it loses this share of its gain on unseen rows.
OVERFIT_SHARE = 0.25
#: Miscalibration that matters: in a probability, and as a share of the predictions' own standard deviation.
MAX_PROBABILITY_BIAS, MAX_RELATIVE_BIAS = 0.04, 0.2
#: Miscalibration is reported only if it is this many times the groups' own noise.
BIAS_TO_NOISE = 1.2
#: Rows whose residuals correlate this much are not independent, and at the second figure none is really unseen.
DEPENDENT, DUPLICATED = 0.4, 0.9
#: With fewer rows than these, in all or in one class, a measure is mostly noise.
MIN_ROWS, MIN_CLASS_ROWS = 100, 10
#: A class with a lower recall is all but ignored.
MIN_RECALL = 0.1
#: The accuracy heads the verdict only if it beats the commonest class by this much.
MIN_ACCURACY_GAIN = 0.01
#: How many remarks on columns, or labels in one check, are shown.
MAX_SHOWN = 5
GRAVEST_FIRST = ("bad", "warn", "good")


def checks(evidence: Evidence) -> list[Check]:
    """Every check that applies, the gravest first."""
    tests = _optimum, _skill, _independence, _data, _overfitting, _calibration, _classes
    found = [check for test in tests for check in test(evidence)]
    return sorted(found, key=lambda check: GRAVEST_FIRST.index(check.grade))


def verdict(evidence: Evidence, found: list[Check]) -> tuple[Grade, str]:
    """The grade of the gravest check, and a sentence that sums the checks up."""
    grade, finding, _ = found[0]
    if grade == "bad":
        return grade, f"Do not rely on this model: {finding}."
    if grade == "warn":
        return grade, f"Use this model with care: on unseen rows {_headline(evidence)}, but {finding}."
    return grade, f"This model can be trusted on rows like these: on unseen ones {_headline(evidence)}."


def _headline(evidence: Evidence) -> str:
    """The measure that says most to a reader, as a clause."""
    loss = evidence.model.target.loss
    accuracy, auc, mae = map(evidence.measures.get, ("accuracy", "auc", "mae"))
    if accuracy and accuracy.value > accuracy.baseline + MIN_ACCURACY_GAIN:
        return f"it is right {accuracy.value:.1%} of the time, against {accuracy.baseline:.1%} for the commonest class"
    if auc:
        return f"it ranks a {quoted(evidence.model.classes[1])} row above one of the others {auc.value:.1%} of the time"
    if mae and loss.link == "identity" and loss.predicted_quantile is None:
        return f"it is off by {figure(mae.value, 3)} on average, against {figure(mae.baseline, 3)} for a constant guess"
    return f"its loss is {evidence.gain.value:.1%} lower than that of a constant guess"


def _optimum(evidence: Evidence) -> Iterator[Check]:
    result = evidence.model.result
    detail = f"No other coefficients could lower the objective, {result.objective:.6g}, by more than {result.gap:.1e}."
    if evidence.optimal:
        yield Check("good", "the fit is proved to have reached the optimum", detail)
    elif result.converged:
        yield Check("warn", "the fit may have stopped well short of the optimum", f"{detail} Give a lower tol.")
    else:
        yield Check("bad", "the fit is not proved to have reached an optimum", result.message)


def _skill(evidence: Evidence) -> Iterator[Check]:
    """Whether it beats the null model on unseen rows, by more than two standard errors."""
    if evidence.basis == "fitted":
        remedy = "There are too few rows to set any aside." if evidence.optimal else "Fit with a holdout of 0.2."
        yield Check("bad", "it has not been tested on unseen rows", f"The measures below flatter it. {remedy}")
        return
    gain, error = evidence.gain
    loss = "loss" if evidence.class_weights is None else "class-weighted loss"
    detail = f"It removes {gain:.1%} (± {2 * error:.1%}) of the {loss} of a model that reads no column."
    if not gain > 2 * error:
        if not gain > 0:
            detail = "Its loss is above that of a model that reads no column."
        yield Check("bad", "on unseen rows it is not clearly better than a constant guess", detail + _remedy(evidence))
    elif gain < WEAK_GAIN:
        yield Check("warn", "it is only slightly better than a constant guess", detail)
    elif _nearly_perfect(evidence):
        advice = f"Make sure that no column gives the answer away, starting with {quoted(evidence.influence[0][0])}."
        yield Check("warn", "it is so nearly perfect that a column may give the answer away", f"{detail} {advice}")
    else:
        yield Check("good", "on unseen rows it is clearly better than a constant guess", detail)
    effective_rows = round(1 / (evidence.shares @ (evidence.shares / evidence.counts)))  # Kish's formula
    if effective_rows < MIN_ROWS:
        finding = f"it was tested on only {counted(effective_rows, 'row')}"
        if effective_rows < evidence.counts.sum() / 2:
            finding += ", in effect, as the weights are so uneven"
        yield Check("warn", finding, "Other rows could give other measures.")


def _nearly_perfect(evidence: Evidence) -> bool:
    auc, accuracy = map(evidence.measures.get, ("auc", "accuracy"))
    unerring = accuracy and 1 - accuracy.value < (1 - SUSPECT_GAIN) * (1 - accuracy.baseline)
    return bool(evidence.gain.value > SUSPECT_GAIN or unerring or (auc and auc.value > SUSPECT_AUC))


def _independence(evidence: Evidence) -> Iterator[Check]:
    """A test on rows drawn at random is too easy if each has a near duplicate among the training rows."""
    if len(evidence.fitted.y) < MIN_ROWS:
        return
    serial, duplicate = evidence.residual_correlations
    if not max(serial, duplicate) > DEPENDENT:
        return
    if duplicate > DEPENDENT:
        finding = "many rows repeat others"
        advice = "Remove the copies, or keep them all on one side of a split"
    else:
        finding = "neighbouring rows miss alike, as in a time series"
        advice = (
            f"Their misses have a correlation of {serial:.2f}. Unless that comes of sorting by the target, "
            "fit on the earlier rows or on some groups"
        )
    detail = f"{advice}, and evaluate the model on the rest. Standard errors are likely to be too small as well."
    correlation = duplicate if evidence.model.classes else max(serial, duplicate)  # classes often come in harmless runs
    # The residuals of an all but exact fit are the penalty's doing, and say little of the rows.
    grade: Grade = "bad" if correlation > DUPLICATED and evidence.fitted_gain <= SUSPECT_GAIN else "warn"
    yield Check(grade, f"{finding}, so the test may flatter it", detail)


def _overfitting(evidence: Evidence) -> Iterator[Check]:
    fitted = evidence.fitted_gain
    if evidence.basis == "fitted" or fitted <= 0:
        return
    gain, error = evidence.gain
    unseen = f"{gain:.1%}" if gain > 0 else "none"
    detail = f"It removes {fitted:.1%} of that loss on the rows that it learned from, and {unseen} on others."
    if fitted - gain > max(OVERFIT_SHARE * fitted, 2 * error):
        yield Check("warn", "much of what it learned is noise", detail + _remedy(evidence))
    elif gain > 2 * error:
        yield Check("good", "most of what it learned carries over to unseen rows", detail)


def _remedy(evidence: Evidence) -> str:
    chose_penalty = evidence.model.result.search or evidence.model.is_additive
    return " More rows or better columns would help." if chose_penalty else " Try alpha auto."


def _calibration(evidence: Evidence) -> Iterator[Check]:
    """Only a quantile or a mean can be checked, and a loss is known to estimate the mean if it is a likelihood."""
    target = evidence.model.target
    if evidence.basis == "fitted":
        return
    if target.loss.predicted_quantile is not None:
        yield _coverage(evidence, target.loss.predicted_quantile)
    elif target.predicts_probabilities or (target.loss.likelihood_family and not target.labels):
        yield from _bias(evidence)


def _coverage(evidence: Evidence, quantile: float) -> Check:
    rows = evidence.rows
    below, error = evidence.mean((rows.y <= evidence.loss.mean(rows.scores[:, 0])).astype(float))
    wrong = abs(below - quantile) > max(MAX_PROBABILITY_BIAS, 3 * error)  # three standard errors are seldom chance
    finding = f"{below:.0%} of targets are at or below their prediction, where {quantile:.0%} were asked for"
    return Check("warn" if wrong else "good", finding)


def _bias(evidence: Evidence) -> Iterator[Check]:
    model, bins = evidence.model, evidence.calibration
    squared_misses = (bins.observed - bins.predicted) ** 2
    # What is left of the bins' misses once their own noise is taken out.
    bias = math.sqrt(max(np.mean(squared_misses - bins.error**2), 0.0))
    noise = math.sqrt(np.mean(bins.error**2))
    worst = int(squared_misses.argmax())
    what = "probabilities" if model.classes else "predictions"
    detail = (
        f"The widest miss is among rows where it predicts about {figure(bins.predicted[worst], 3)}: "
        f"the outcome there averages {figure(bins.observed[worst], 3)}."
    )
    if bias <= (MAX_PROBABILITY_BIAS if model.classes else MAX_RELATIVE_BIAS * bins.predicted.std()):
        yield Check("good", f"its {what} are close to the outcomes on average, as far as these rows show", detail)
    elif bias > BIAS_TO_NOISE * noise:
        cause = "Class weights do that." if model.training.class_weight else "The options bins and log may help."
        yield Check("warn", f"its {what} are too high or too low over part of their range", f"{detail} {cause}")


def _classes(evidence: Evidence) -> Iterator[Check]:
    labels, rows = evidence.model.classes, evidence.rows
    if not labels:
        return
    codes = rows.y.astype(np.intp)
    counts = np.bincount(codes, evidence.counts, len(labels))
    if rare := [label for label, count in zip(labels, counts, strict=True) if count < MIN_CLASS_ROWS]:
        yield Check("warn", f"too few rows of {listed(rare, MAX_SHOWN)} were scored to judge it on them")
    predicted = evidence.model.target.predicted_classes(rows.scores)
    right = np.bincount(codes, evidence.counts * (predicted == codes), len(labels))
    if missed := [labels[k] for k in np.flatnonzero(right < MIN_RECALL * counts) if labels[k] not in rare]:
        advice = "Rank rows by their scores or probabilities, set a threshold, or fit with balanced class weights."
        yield Check("warn", f"it hardly ever predicts {listed(missed, MAX_SHOWN)}", advice)


def _data(evidence: Evidence) -> Iterator[Check]:
    """A column that is empty or constant does no harm."""
    remarks = [
        each for each in evidence.model.training.remarks if not each.endswith(("left out.", "coefficient is 0."))
    ]
    for remark in remarks[:MAX_SHOWN]:
        finding, advice = remark.rsplit(". ", 1) if re.search(r"\. Consider [^.]+\.$", remark) else (remark[:-1], "")
        yield Check("warn", finding[0].lower() + finding[1:], advice)
