"""One term's effect on the score at each of its knots, levels or cells, centred and with a confidence band."""

import math
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.description import untransformed
from talweg.tabular.features.surfaces import PairTable
from talweg.tabular.features.terms import Numbers
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.model.intervals import intervals
from talweg.wording import listed, quoted

#: A straight line is given at so many standard deviations from its column's mean.
LINE_POINTS = np.arange(-2.0, 3.0)


def term_effects(model: FittedTable, name: str, level: float) -> dict[str, Any]:
    """What `TableModel.effects` gives."""
    if name not in model.fits:
        raise InputError(f"the model has no term {quoted(name)}. It has {listed(list(model.fits))}")
    place = list(model.fits).index(name)
    term, span, mean = model.encoding.terms[place], model.encoding.spans[place], np.array(model.fits[name].mean)
    labels = [model.encoding.label(feature) for feature in range(span.start, span.stop)]
    effect, error = model.coef[:, span].T, _errors(model)[span]
    shares = model.term_fits.shares[span] if model.term_fits.shares.size else np.full(term.width, math.nan)
    extra: dict[str, Any] = {}
    if isinstance(term, Numbers):
        at = untransformed(term.mean + term.scale * LINE_POINTS, term.transform)
        labels = [*(f"{term.name} at {each:.10g}" for each in at), *labels[1:]]
        effect = np.vstack([np.outer(LINE_POINTS, effect[0]), effect[1:]])
        error = np.vstack([np.outer(abs(LINE_POINTS), error[0]), error[1:]])
        shares = np.append(np.full(len(at), math.nan), shares[1:])
        extra["at"] = np.pad(at, (0, term.width - 1), constant_values=math.nan)
    elif isinstance(term, Curve):
        extra["at"] = np.pad(
            untransformed(term.knots, term.transform), (0, bool(term.missing)), constant_values=math.nan
        )
    elif isinstance(term, PairTable):
        extra["shape"] = term.first.size, term.second.size
    if isinstance(term, Dates):  # a row has one of each part, so no single feature carries the mean
        labels[0] += ", for each year"
        effect, error = (np.vstack([each[0] / term.scale, each[1:]]) for each in (effect, error))
        shares = np.append(math.nan, shares[1:])
    elif model.fits[name].kind not in ("text", "features"):
        effect = effect - mean
    band = intervals(effect, error, level, math.inf, p_values=False, ratios=False)
    columns = {"effect": effect, "low": band["low"], "high": band["high"]}
    if len(model.coef) == 1:
        columns = {key: each[:, 0] for key, each in columns.items()}
    return {"label": labels, **extra, "share": shares, **columns}


def _errors(model: FittedTable) -> np.ndarray:
    """Of `coef`, with a row for each feature. Those of a linear model's products are in other units, so it has none."""
    if model.errors.omitted or model.encoding.interactions:
        return np.full(model.coef.T.shape, math.nan)
    covariance = model.errors.covariance(None)[1]
    variance = covariance if model.is_additive else covariance.diagonal(axis1=1, axis2=2)
    return np.sqrt(np.maximum(variance[:-1], 0.0)) * model.encoding.feature_scales()[:, None]
