"""A model's whole prediction as formulas: the scores, the link, the exposure and the class."""

import numpy as np

from talweg.errors import InputError, Option
from talweg.maths.losses.base import Loss
from talweg.maths.losses.softmax import Softmax
from talweg.tabular.deploy.formula import Node, Operand, apply, greatest, total, where
from talweg.tabular.deploy.parts import Reading, TermFormulas, TermPart, entry
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.tabular.features.hashed import Hashed
from talweg.wording import quoted


def check_exportable(card: Scorecard) -> None:
    """Raise an error that names what no export can hold."""
    if card.sparse:
        title = "LIBSVM" if card.sparse == "libsvm" else "Vowpal Wabbit"
        raise InputError(f"a model of {title} text cannot be exported, since its features are not columns")
    for term in card.encoding.columns:
        if isinstance(term, Hashed):
            is_text = term.unit == "words"
            raise InputError(
                f"column {quoted(term.name)} cannot be exported, since its {term.unit} are hashed. Fit again with ",
                *(() if is_text else ("a higher ", Option("max_categories"), ", or with ")),
                Option("ignore", term.name),
                column=term.name,
            )
    loss = card.target.loss
    if type(loss).mean not in (Loss.mean, Softmax.mean):
        raise InputError(f"loss {quoted(loss.name)} cannot be exported, since it has a link of its own")


def output_formulas(reading: Reading) -> dict[str, Node]:
    """By name, the columns that `talweg predict` writes."""
    card, target = reading.card, reading.card.target
    roles = target.roles
    parts = [part for term in TermFormulas(reading).by_term() for part in term]
    offset = [reading.required(roles.offset)] if roles.offset else []
    exposure = reading.exposure(roles.exposure) if roles.exposure else None
    scores = [
        total([intercept, *_effects(parts, effects), *offset])
        for intercept, effects in zip(card.intercept.tolist(), card.effects.T, strict=True)
    ]
    guard = total(reading.refusals or [0])
    if not target.labels:
        mean = _mean(scores[0], target.loss.link)
        return {"prediction": (mean * exposure if exposure else mean) + guard}
    if len(scores) == 1:
        chances = [_logistic(0.0 - scores[0]), _logistic(scores[0])]
        best = where(scores[0] > 0 if target.threshold is None else chances[1] > target.threshold, 1, 0)
    else:
        top = greatest(scores)
        odds = [apply("exp", score - top) for score in scores]
        whole = total(odds)
        chances, best = [each / whole for each in odds], apply("place", top, *scores)
    outputs = {"prediction": apply("label", best + guard, data=target.labels)}
    if target.predicts_probabilities:
        outputs |= {f"p_{label}": chance + guard for label, chance in zip(target.labels, chances, strict=True)}
    return outputs


def _effects(parts: list[TermPart], effects: np.ndarray) -> list[Operand]:
    tables = ((part, effects[part.features]) for part in parts)
    found = ((entry(table, part.place), part.value) for part, table in tables if table.any())
    return [effect * value if value else effect for effect, value in found]


def _mean(score: Node, link: str) -> Node:
    return _logistic(score) if link == "logit" else apply("exp", score) if link == "log" else score


def _logistic(score: Node) -> Node:
    odds = apply("exp", 0.0 - apply("absolute", score))
    return where(score < 0, odds, 1.0) / (odds + 1.0)
