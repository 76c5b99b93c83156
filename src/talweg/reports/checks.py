"""Whether to trust a fitted model: a few checks in plain words, and the verdict that they add up to."""

import re
from collections.abc import Iterator

import numpy as np

from talweg.reports.document import Check, Grade, Verdict
from talweg.reports.evidence import Evidence
from talweg.reports.fit_checks import advice, fit_checks
from talweg.reports.leaks import find_leaks
from talweg.reports.misfit import Misfits
from talweg.tabular.model.layout import figure
from talweg.tabular.model.summary import GIVEN
from talweg.wording import counted, listed, quoted

#: Shares of the null model's loss: a model that removes less is weak, and one that removes more suggests a leak.
WEAK_GAIN, SUSPECT_GAIN = 0.01, 0.98
#: An area under the ROC curve that is as suspect. A penalty can keep the loss from showing it.
SUSPECT_AUC = 0.999
#: A model is overfitted if it loses this share of its gain on unseen rows.
OVERFIT_SHARE = 0.25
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
OPTIMUM_ANSWERS = {
    "good": "Yes, with proof. That says only that no other coefficients do better on the training rows.",
    "warn": "Only to within a loose tolerance.",
    "bad": "That is not proved.",
}


def judge(evidence: Evidence, misfits: Misfits) -> tuple[Verdict, list[Check]]:
    """The verdict, and every check that applies, the gravest first."""
    optimum, leaks, fit = _optimum(evidence), list(_leaks(evidence)), list(fit_checks(evidence, misfits))
    doubts = [check for test in (_skill, _independence, _data, _overfitting) for check in test(evidence)]
    others = _gravest_first([*leaks, *doubts, *fit, *_classes(evidence)])
    found = _gravest_first([optimum, *others])
    grade, finding, _ = found[0]
    if grade == "bad":
        sentence = f"Do not rely on this model: {finding}."
    elif grade == "warn":
        sentence = f"Use this model with care: on unseen rows {_headline(evidence)}, but {finding}."
    else:
        sentence = f"This model can be trusted on rows like these: on unseen ones {_headline(evidence)}."
    answers = [
        ("Was the optimum reached?", OPTIMUM_ANSWERS[optimum.grade]),
        ("Does the model fit?", _fits(evidence, misfits, fit)),
    ]
    if leaks:
        answers.append(("Does a column leak?", f"Perhaps: {leaks[0].finding}."))
    return Verdict(sentence, grade, answers), found


def _gravest_first(found: list[Check]) -> list[Check]:
    return sorted(found, key=lambda check: GRAVEST_FIRST.index(check.grade))


def _fits(evidence: Evidence, misfits: Misfits, fit: list[Check]) -> str:
    if evidence.basis == "fitted":
        return "That is not known, as no unseen rows were scored."
    if not evidence.comparers:
        return "That is not known, as its scores could not be compared with the outcomes."
    if faults := [check.finding for check in fit if check.grade != "good"]:
        return f"No: {', and '.join(faults)}. {advice(evidence, misfits)}".strip()
    if not evidence.gain.value > 2 * evidence.gain.error:
        return "No misfit shows, but it is not clearly better than a constant guess."
    if not misfits.by_column:
        return "No misfit shows overall, but it has no column of numbers or categories to be checked by."
    return "Yes, as far as the unseen rows show."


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


def _optimum(evidence: Evidence) -> Check:
    result = evidence.model.result
    detail = f"No other coefficients could lower the objective, {result.objective:.6g}, by more than {result.gap:.1e}."
    detail += GIVEN if evidence.model.is_additive else ""
    if evidence.optimal:
        return Check("good", "the fit is proved to have reached the optimum", detail)
    if result.converged:
        return Check("warn", "the fit may have stopped well short of the optimum", f"{detail} Give a lower tol.")
    return Check("bad", "the fit is not proved to have reached an optimum", result.message)


def _leaks(evidence: Evidence) -> Iterator[Check]:
    if leaks := find_leaks(evidence):
        finding = f"{listed([leak.column for leak in leaks], MAX_SHOWN)} may give the answer away, in part or whole"
        reasons = " ".join(leak.reason for leak in leaks[:MAX_SHOWN])
        yield Check("warn", finding, f"{reasons} Ignore any column that is known only once the outcome is.")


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
        remedy = f"Make sure that no column gives the answer away, starting with {quoted(evidence.influence[0][0])}."
        yield Check("warn", "it is so nearly perfect that a column may give the answer away", f"{detail} {remedy}")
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
    if len(evidence.fitted.y) < MIN_ROWS or _keeps_rows_together(evidence):
        return
    serial, duplicate = evidence.residual_correlations
    if not max(serial, duplicate) > DEPENDENT:
        return
    if duplicate > DEPENDENT:
        finding = "many rows repeat others"
        remedy = "Remove the copies, or name a column that they share as split_by"
    else:
        finding = "neighbouring rows miss alike, as in a time series"
        remedy = (
            f"Their misses have a correlation of {serial:.2f}. Unless that comes of sorting by the target, "
            "name the column of the time or the group as split_by, and hold out a later period or some groups"
        )
    detail = f"{remedy}. Standard errors are likely to be too small as well."
    correlation = duplicate if evidence.model.classes else max(serial, duplicate)  # classes often come in harmless runs
    # The residuals of an all but exact fit are the penalty's doing, and say little of the rows.
    grade: Grade = "bad" if correlation > DUPLICATED and evidence.fitted_gain <= SUSPECT_GAIN else "warn"
    yield Check(grade, f"{finding}, so the test may flatter it", detail)


def _keeps_rows_together(evidence: Evidence) -> bool:
    """Whether the user's column divided the rows. A draw of its values does not, if most rows have their own."""
    training, groups = evidence.model.training, evidence.groups
    if not training.split_by or evidence.basis == "fitted":
        return False
    return groups is None or 2 * groups.max() < len(groups) or not evidence.is_drawn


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
        remedy = "Rank rows by their scores or probabilities, set a threshold, or fit with balanced class weights."
        yield Check("warn", f"it hardly ever predicts {listed(missed, MAX_SHOWN)}", remedy)


def _data(evidence: Evidence) -> Iterator[Check]:
    """A column that is empty or constant does no harm."""
    remarks = [
        each for each in evidence.model.training.remarks if not each.endswith(("left out.", "coefficient is 0."))
    ]
    for remark in remarks[:MAX_SHOWN]:
        finding, remedy = remark.rsplit(". ", 1) if re.search(r"\. Consider [^.]+\.$", remark) else (remark[:-1], "")
        yield Check("warn", finding[0].lower() + finding[1:], remedy)
