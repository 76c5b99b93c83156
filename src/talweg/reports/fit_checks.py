"""The checks of whether a model fits, in plain words, and what to do if it does not."""

from collections.abc import Iterator

from talweg.reports.document import Check
from talweg.reports.evidence import Evidence
from talweg.reports.misfit import Examined, Misfits
from talweg.tabular.model.layout import figure
from talweg.wording import counted, listed, quoted, shortened

#: So many columns or pairs are named, and so many have their widest miss told.
MAX_NAMED, MAX_TOLD = 6, 3
#: For an exposure and an offset, what the model assumes, and how a copy of the column can be fitted.
ASSUMED = {
    "exposure": ("the target is in proportion to the exposure", ", with log"),
    "offset": ("the offset adds to the score as it stands", ""),
}


def fit_checks(evidence: Evidence, misfits: Misfits) -> Iterator[Check]:
    """By column and by pair, by any exposure or offset, and then by the size of the prediction."""
    if evidence.basis == "fitted":
        return
    if not evidence.comparers:
        yield Check("warn", "whether it fits could not be checked", "Logistic loss gives probabilities, which can be.")
        return
    yield from _by_column(evidence, misfits)
    yield from (_by_role(each) for each in misfits.by_role if each.misfits)
    if not evidence.model.classes or evidence.model.target.predicts_probabilities:
        yield _calibration(evidence, misfits)


def advice(evidence: Evidence, misfits: Misfits) -> str:
    """What would mend the columns and pairs that misfit, in sentences."""
    model, found = evidence.model, list(misfits)
    if not found:
        return ""
    pairs = [each.columns for each in found if len(each.columns) == 2]
    numbers = [each for each in found if each.columns[0].holds == "numbers"]
    drift = "" if evidence.is_drawn else " The held-out rows may also just differ from the others."
    if not model.is_additive and (pairs or numbers):
        return f'Try the additive model, which fits curves and pairs: --model additive, or model="additive".{drift}'
    if pairs:
        names = ":".join(column.name for column in pairs[0])
        if not any(
            {side.column for side in each.sides} == {column.name for column in pairs[0]}
            for each in model.encoding.surfaces
        ):
            return f"Try adding the pair, with interact {quoted(names)}.{drift}"
    if any(each.columns[0].holds == "dates" for each in found):
        return f"A date is fitted by its year, month, weekday and hour alone, so try a column that counts days.{drift}"
    if not model.is_additive:
        return (
            f"The penalty may hold the categories back: try alpha auto.{drift}"
            if model.training.alpha
            else drift.strip()
        )
    return f"Look at any bins, straight lines, directions or limit on pairs that were asked for.{drift}"


def widest_miss(examined: Examined) -> str:
    """The band that surely misses by most, as a sentence."""
    comparison, outcomes, band = examined.comparison, examined.outcomes, examined.comparison.worst
    assert band is not None
    actual, expected = comparison.actual[band], comparison.expected[band]
    subjects = [quoted(column.name) for column in examined.columns] or ["the prediction"]
    names = map(shortened, examined.names_of(band))
    where = " and ".join(f"{subject} is {name}" for subject, name in zip(subjects, names, strict=True))
    ratio = f", or {actual / expected:.2f} times as much" if outcomes.is_rate else ""
    # Enough to show the miss to two digits, or nearly.
    digits = next((n for n in range(3, 12) if abs(actual - expected) * 10**n > 30 * abs(expected)), 3)
    told = f"{figure(actual, digits)} against an expected {figure(expected, digits)}"
    return f"Where {where}, {outcomes.name} is {told}{ratio}."


def _by_column(evidence: Evidence, misfits: Misfits) -> Iterator[Check]:
    if found := list(misfits):
        names = [" with ".join(quoted(column.name) for column in each.columns) for each in found]
        more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
        finding = f"it is too high or too low for some values of {', '.join(names[:MAX_NAMED])}{more}"
        yield Check("warn", finding, " ".join([*map(widest_miss, found[:MAX_TOLD]), advice(evidence, misfits)]))
    elif misfits.by_column:
        detail = f"It was checked in bands of {counted(len(misfits.by_column), 'column')}, and of pairs of them."
        if evidence.unchecked:
            detail += f" The {evidence.unchecked:,} least important were not checked."
        if slight := [each.columns[0].name for each in misfits.by_column if each.significant]:
            detail += f" Misses that are real but too small to matter remain by {listed(slight, MAX_NAMED)}."
        yield Check("good", "actual and expected agree across the columns, as far as these rows show", detail)


def _by_role(examined: Examined) -> Check:
    (column,) = examined.columns
    assumption, how = ASSUMED[column.role]
    detail = (
        f"{widest_miss(examined)} The model assumes that {assumption}. If the column is known before the outcome, "
        f"try a copy of it as a feature too{how}."
    )
    return Check(
        "warn", f"it is too high or too low for some values of the {column.role} {quoted(column.name)}", detail
    )


def _calibration(evidence: Evidence, misfits: Misfits) -> Check:
    model, worst = evidence.model, max(misfits.by_prediction, key=lambda each: each.gravity)
    what = "probabilities" if model.classes else "predictions"
    if not worst.misfits:
        return Check("good", f"its {what} are borne out, from the lowest to the highest, as far as these rows show")
    if model.training.class_weight:
        cause = "Class weights do that. A threshold moves the decision and leaves the probabilities true."
    elif not evidence.is_drawn:
        cause = "The held-out rows may differ from the others."
    elif model.is_additive:
        cause = "Another loss, or more pairs, may suit the target."
    else:
        cause = "Another loss or alpha auto may help" + ("." if model.training.sparse else ", or the additive model.")
    return Check(
        "warn", f"its {what} are too high or too low over part of their range", f"{widest_miss(worst)} {cause}"
    )
