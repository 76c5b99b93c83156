"""The fit of a linear model to prepared rows."""

from functools import partial

import numpy as np

from talweg.glm.column_stats import ColumnStats, column_stats
from talweg.glm.fit import Refit, retry_on_worker_loss
from talweg.glm.result import Result
from talweg.glm.selection.penalty_cost import shrinkage_cost
from talweg.glm.settings import Settings
from talweg.tabular.fit.estimate import Estimated, show_progress
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.fit.separation import explain_separation
from talweg.tabular.fit.standard_errors import with_errors
from talweg.tabular.fit.tame_rows import solve_table
from talweg.tabular.model.term_fits import linear_fits

#: The terms are measured on at most about so many rows, which gives their importance to three digits.
MEASURED_ROWS = 300_000
#: The default penalty is remarked on if it is estimated to cost this share of the objective.
NOTABLE_COST = 0.02
COSTLY_PENALTY = (
    "The default penalty shrinks this model so much that a weaker one would probably predict better. "
    'Consider --alpha auto, or alpha="auto" in Python.'
)


def estimate_linear(prepared: PreparedTable, errors: str | None, at_any_cost: bool) -> Estimated:
    """Fit and measure the model. The parameters are those of `fit_prepared`."""
    target = prepared.target
    solution = solve_table(prepared, show_progress)
    solution, standard_errors = with_errors(prepared, solution, errors, at_any_cost)
    result = explain_separation(prepared, solution.result)
    refit = Refit(prepared.rows, prepared.settings_of(result), np.column_stack([solution.coef, solution.intercept]))
    stats, is_costly = None, False
    if result.status not in ("interrupted", "diverged"):
        stats, is_costly = retry_on_worker_loss(partial(_measure, prepared, refit, result))
    coef, intercept = solution.coef * target.scale, solution.intercept * target.scale + target.centre
    fits = linear_fits(prepared.encoding, coef, float(refit.settings.alpha), stats)
    remarks = (COSTLY_PENALTY,) if is_costly else ()
    return Estimated(prepared.encoding, coef, intercept, result, standard_errors, fits, refit, remarks)


def _measure(prepared: PreparedTable, refit: Refit, result: Result) -> tuple[ColumnStats, bool]:
    """The features' statistics, and whether the default penalty is far too strong."""
    rows, settings, loss = prepared.rows(None), prepared.settings, prepared.loss
    stats = column_stats(rows, MEASURED_ROWS / rows.count)
    is_default = settings.alpha == Settings.alpha and not settings.l1_ratio
    if not (is_default and result.converged and loss.smooth and loss.outputs == len(refit.W)):
        return stats, False
    return stats, shrinkage_cost(rows, loss, settings, refit.W, stats) > NOTABLE_COST * result.objective
