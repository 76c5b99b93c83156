"""The fit of an additive model to prepared rows."""

from dataclasses import replace

import numpy as np

from talweg.glm.additive.fit import fit_additive
from talweg.tabular.additive.tables import as_tables
from talweg.tabular.fit.estimate import Estimated, show_progress
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.model.intervals import Errors
from talweg.tabular.model.term_fits import TermFits


def estimate_additive(prepared: PreparedTable, errors: str | None) -> Estimated:
    """Fit the model, and write it in the table's own terms. The parameters are those of `fit_prepared`."""
    target, columns, scale = prepared.target, prepared.encoder.additive, prepared.target.scale
    assert columns
    found = fit_additive(
        prepared.rows,
        columns.covariates,
        prepared.loss,
        prepared.settings,
        target.labels,
        pairs=columns.pairs,
        named=columns.named,
        observer=show_progress,
    )
    encoding, effects, fits = as_tables(columns.parts, found.shapes)
    coef = np.vstack([each.coef for each in effects]).T.copy() * scale
    intercept = (found.intercept + sum(each.constant for each in effects)) * scale + target.centre
    directions = {part.column.name: part.covariate.direction for part in columns.parts}
    term_fits = TermFits(
        additive=True,
        fits=tuple(
            replace(each, importance=(each.importance or 0.0) * scale, mean=tuple(mean * scale for mean in each.mean))
            for each in fits
        ),
        shares=np.concatenate([each.shares for each in effects]),
        increasing=tuple(name for name, direction in directions.items() if direction > 0),
        decreasing=tuple(name for name, direction in directions.items() if direction < 0),
    )
    if errors == "none":
        bands = Errors("none were asked for")
    elif np.isnan(found.intercept_errors).all():
        bands = Errors(f"the {prepared.loss.name} loss has no likelihood to take them from")
    else:
        deviations = np.vstack([*(each.errors for each in effects), found.intercept_errors]) * scale
        deviations[:-1] /= encoding.feature_scales()[:, None]
        if (np.abs(encoding.in_own_units(coef, intercept)[1] - intercept) > 0).any():
            deviations[-1] = np.nan  # a straight line moves the intercept to where its column is zero
        rows = prepared.settings.total_count or prepared.profile.rows
        bands = Errors(model=deviations**2, freedom=max(rows - 1 - sum(each.edf for each in fits), 1.0))
    return Estimated(encoding, coef, intercept, found.result, bands, term_fits, found.refit)
