"""An additive model's terms and effects as tables of text, for the summary and the report."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from talweg.tabular.model.effects import MAX_CLASSES_SHOWN, CoefficientTable
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.model.layout import figure
from talweg.tabular.model.term_effects import term_effects
from talweg.tabular.model.term_fits import by_importance
from talweg.wording import counted, listed, quoted

#: So many terms are listed, and so many have some of their effects shown, which keeps a summary to two screens.
MAX_TERMS_SHOWN, MAX_TERMS_DETAILED = 20, 5
#: A curve is shown at these quantiles of its column.
QUANTILES = (0.05, 0.5, 0.95)
#: A smaller p-value says no more, given that it is approximate.
LEAST_P_VALUE = 1e-6


def count_terms(model: FittedTable) -> str:
    """How many terms the model has, and which columns it left out."""
    fits = model.fits
    pairs = [fit for fit in fits.values() if fit.kind == "pair"]
    unused = [name for name, fit in fits.items() if not fit.importance and fit.kind != "pair"]
    text = f"{counted(len(fits) - len(pairs) - len(unused), 'column')} and {counted(len(pairs), 'pair')}"
    text += f", with {figure(sum(fit.edf for fit in fits.values()), 3)} effective degrees of freedom"
    return text + (f". These showed no effect and were left out: {listed(unused)}" if unused else "")


def additive_tables(model: FittedTable, level: float, full: bool) -> Iterator[CoefficientTable]:
    """A table of the terms, and one of the columns' effects.

    Parameters
    ----------
    model : FittedTable
        An additive one.
    level : float
        Of the confidence bands.
    full : bool
        Whether to have every term, and every knot and level of each column.

    Yields
    ------
    CoefficientTable
    """
    terms = [(name, fit) for name, fit in by_importance(model.fits) if fit.importance or full]
    shown = terms if full else terms[:MAX_TERMS_SHOWN]
    if not terms:
        return
    title = "Terms" + (f": the {len(shown)} most important" if len(shown) < len(terms) else ", most important first")
    rows = [
        [name, fit.kind, f"{fit.edf:,.1f}", figure(fit.importance or 0.0, 3), _p_value(fit.p_value)]
        for name, fit in shown
    ]
    yield CoefficientTable(title, [["", "kind", "edf", "importance", "p"], *rows])

    columns = [name for name, fit in terms if fit.kind != "pair"]
    rows = [_headings(model, level)]
    for name in columns if full else columns[:MAX_TERMS_DETAILED]:
        effects = term_effects(model, name, level)
        rows += [_row(model, effects, i) for i in (range(len(effects["label"])) if full else _telling(effects))]
    yield CoefficientTable(_effects_title(model, full), rows)


def _p_value(p: float | None) -> str:
    return "-" if p is None else f"<{LEAST_P_VALUE:g}" if p < LEAST_P_VALUE else figure(p, 2)


def _effects_title(model: FittedTable, full: bool) -> str:
    title = "Effects against the average" if full else "Some effects of the leading columns, against the average"
    if len(model.classes) == 2:
        return f"{title}, towards {quoted(model.classes[1])}"
    if len(model.classes) > MAX_CLASSES_SHOWN:
        return f"{title}, for the first {MAX_CLASSES_SHOWN} classes"
    return f"{title}, on the log scale" if model.link == "log" else title


def _headings(model: FittedTable, level: float) -> list[str]:
    if len(model.coef) > 1:
        return ["", *map(str, model.classes[:MAX_CLASSES_SHOWN])]
    ratio = {"log": ["ratio"], "logit": ["odds ratio"]}.get(model.link, [])
    return ["", "effect", f"{50 * (1 - level):.6g}%", f"{50 * (1 + level):.6g}%", *ratio]


def _row(model: FittedTable, effects: dict[str, Any], i: int) -> list[str]:
    """With several classes, each effect is followed by the half-width of its band."""
    effect, low, high = (effects[key][i] for key in ("effect", "low", "high"))
    if len(model.coef) > 1:
        pairs = zip(effect[:MAX_CLASSES_SHOWN], (high - low) / 2, strict=False)
        cells = [figure(each, 3) + (f" ± {figure(half, 2)}" if math.isfinite(half) else "") for each, half in pairs]
    else:
        with np.errstate(over="ignore"):
            values = [effect, low, high, *([] if model.link == "identity" else [np.exp(effect)])]
        cells = [figure(each) if math.isfinite(each) else "-" for each in values]
    return [effects["label"][i], *cells]


def _telling(effects: dict[str, Any]) -> list[int]:
    """A number's low, middle and high values, or else the levels with the lowest and the highest effect."""
    if "at" not in effects:
        first_score = effects["effect"].reshape(len(effects["label"]), -1)[:, 0]
        return list(dict.fromkeys([int(first_score.argmin()), int(first_score.argmax())]))
    present = np.isfinite(effects["at"])
    below = np.nan_to_num(effects["share"][present], nan=1.0).cumsum()
    return np.unique(np.searchsorted(below, below[-1] * np.array(QUANTILES))).tolist()
