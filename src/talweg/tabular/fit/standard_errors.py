"""Standard errors of a table's coefficients: whether they are valid and worth their cost, and working them out."""

from dataclasses import replace
from functools import partial

import numpy as np

from talweg.compiler.clock import working_time
from talweg.errors import InputError, Option
from talweg.glm.certificate.projection import MAX_COEFFICIENTS
from talweg.glm.diagnostics import inference
from talweg.glm.fit import Solution, retry_on_worker_loss, tasks
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.options import FitOptions
from talweg.tabular.features.spec import requested_loss
from talweg.tabular.fit.preparing import PreparedTable
from talweg.tabular.model.intervals import KINDS, NO_LIKELIHOOD, Errors
from talweg.wording import progress

#: The nanoseconds that a penalised fit spends on errors unasked: a second, and a share of the reading of each cell.
BASE_ALLOWANCE = 1e9
ALLOWANCE_PER_CELL = 10.0
#: A penalty makes the residual degrees of freedom fractional. Below this they round to none.
MIN_FREEDOM = 0.5


def check_errors_option(options: FitOptions) -> None:
    """Raise `InputError` before any row is read, if standard errors of the kind asked for cannot be had."""
    errors = options.validation.errors
    if errors not in (None, *KINDS, "none"):
        raise InputError(Option("errors"), f" must be model, robust or none, not {errors!r}")
    if errors == "model":
        loss = requested_loss(options.model, options.columns)
        # A non-smooth loss has errors of neither kind, which the model itself says.
        only_robust = loss is not None and loss.smooth and loss.likelihood_family is None
        if only_robust or options.model.class_weight is not None or options.validation.weight_kind == "survey":
            raise InputError(NO_LIKELIHOOD)


def with_errors(
    prepared: PreparedTable, solution: Solution, kind: str | None, at_any_cost: bool = False
) -> tuple[Solution, Errors]:
    """Work out the standard errors of a solution, where they are valid.

    Parameters
    ----------
    prepared : PreparedTable
    solution : Solution
    kind : {"model", "robust", "none"} or None
        What the user asked for. With None, a penalised fit has errors only if they are cheap.
    at_any_cost : bool
        Whether to have them with None even if they are not cheap.

    Returns
    -------
    solution : Solution
        Polished by Newton steps, if errors were worked out.
    errors : Errors
        The errors, or the reason why there are none.
    """
    if reason := _reason_to_omit(prepared, solution, kind):
        return solution, Errors(reason)
    try:
        return retry_on_worker_loss(partial(_compute, prepared, solution, kind, at_any_cost))
    except KeyboardInterrupt:  # as in the fit itself, the work so far is kept
        return solution, Errors("working them out was interrupted")


def _reason_to_omit(prepared: PreparedTable, solution: Solution, kind: str | None) -> str | None:
    """The model keeps the reason and shows it in Python and on the command line, so it spells no option."""
    settings, loss, result = prepared.settings, prepared.loss, solution.result
    coefficients = solution.coef.size + solution.intercept.size
    if kind == "none":
        return "none were asked for"
    if not loss.smooth:
        return f"the {loss.name} loss has a kink, so there is no curvature to take them from"
    if settings.l1_ratio and settings.alpha != 0:
        return "an L1 penalty picks features by these same rows, so errors from the curvature would be too small"
    if coefficients > MAX_COEFFICIENTS:
        return f"the model has {coefficients:,} coefficients, and they are worked out for up to {MAX_COEFFICIENTS:,}"
    if result.status == "separable":
        return "the classes are separable, so the coefficients have no finite best values"
    if not result.converged:
        return "they hold at the optimum, and the fit is not proved to have reached it"
    if settings.optimizer != "auto" and not kind:
        return (
            f"they need Newton steps, which would move {result.method}'s own result. "
            "To take those, set the errors option to model or robust"
        )
    return None


def _compute(
    prepared: PreparedTable, solution: Solution, kind: str | None, at_any_cost: bool
) -> tuple[Solution, Errors]:
    began = working_time()
    target, profile, result = prepared.target, prepared.profile, solution.result
    settings, loss = prepared.settings_of(result), prepared.loss
    roles = target.roles
    likelihood = (
        loss.likelihood_family is not None and prepared.encoder.factors is None and roles.weight_kind != "survey"
    )
    why_not_robust = ""
    if roles.has_counts and not settings.total_count:
        why_not_robust = "counts cannot be told apart from class weights or an exposure. Give each copy its own row"
        if not likelihood:
            return solution, Errors(why_not_robust)
    required = kind or at_any_cost or settings.alpha == 0
    allowance = BASE_ALLOWANCE + ALLOWANCE_PER_CELL * profile.rows * len(profile.columns)

    def express(stack: np.ndarray) -> np.ndarray:
        """A stack of the solver's coefficients, in the table's own units."""
        flat = stack.reshape(-1, stack.shape[-1]) * target.scale
        return np.column_stack(prepared.encoding.in_own_units(flat[:, :-1], flat[:, -1])).reshape(stack.shape)

    # There is one problem, or one for each class against the rest.
    sources = tasks(prepared.rows, loss, target.labels)
    starts = np.split(np.column_stack([solution.coef, solution.intercept]), len(sources))
    found = []
    passes = 0.0
    for rows, W in zip(sources, starts, strict=True):
        oracle = Oracle(problem_of(rows(), loss, settings))
        if not (required or len(sources) * inference.cost(oracle) <= allowance):
            advice = "To have them, set the errors option to model or robust"
            return solution, Errors(f"they would slow a fit of this size. {advice}")
        progress.info("working out standard errors")
        found.append(inference.infer(oracle, W, express, likelihood, settings.total_count))
        passes += oracle.passes
    freedom = (profile.weight if roles.has_counts else profile.rows) - max(each.freedom for each in found)
    if freedom < MIN_FREEDOM:
        why_not_robust = "the coefficients are as many as the rows, so no row is left to measure the noise"
        # Counts of events or of successes have a known variance, so one row for each coefficient is enough.
        if not (
            likelihood
            and loss.likelihood_family
            and not loss.likelihood_family.estimates_dispersion
            and not loss.classifies
        ):
            return solution, Errors(why_not_robust)

    W = np.vstack([each.point.W for each in found])
    objective = sum(each.point.objective for each in found)
    result = replace(  # the objective has only fallen, so the gap that was proved still holds
        result,
        objective=objective,
        message=result.message.replace(f"{result.objective:.8g}", f"{objective:.8g}", 1),
        passes=result.passes + passes,
        seconds=result.seconds + working_time() - began,
    )
    errors = _errors(prepared, found, kind, freedom)
    if why_not_robust:
        errors = replace(errors, preferred="model", robust=np.empty(0), why_not_robust=why_not_robust)
    return Solution(W[:, :-1].copy(), W[:, -1].copy(), result), errors


def _errors(prepared: PreparedTable, found: list[inference.Inference], kind: str | None, freedom: float) -> Errors:
    """The covariances of all the problems, with the model-based one scaled by the weights and the dispersion."""
    target, profile, family, first = prepared.target, prepared.profile, prepared.loss.likelihood_family, found[0]
    # Classes that were fitted against the rest have a variance each, and no covariance.
    robust = first.robust if len(found) == 1 else np.hstack([each.robust for each in found]) * np.eye(len(found))
    if family is None or first.model is None or len(found) > 1:
        return Errors(preferred="robust", robust=robust, freedom=freedom)
    total_weight = profile.weighted_exposure if target.fits_rate else profile.weight
    model = first.model / total_weight
    dispersion = None
    if not target.labels and freedom >= MIN_FREEDOM:
        standardised_dispersion = total_weight * first.pearson / freedom
        if family.estimates_dispersion:
            model = model * standardised_dispersion
        dispersion = standardised_dispersion * target.scale**2
    return Errors(preferred=kind or "model", model=model, robust=robust, dispersion=dispersion, freedom=freedom)
