"""Standard errors of a table's coefficients: whether they are valid and worth their cost, and working them out."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.glm.certificate.unpenalised import MAX_COEFFICIENTS
from talweg.glm.diagnostics import inference
from talweg.glm.fit import Solution, problem_of, retry_on_worker_loss, tasks
from talweg.tabular.fit.preparing import Prepared
from talweg.tabular.model.intervals import KINDS, NO_LIKELIHOOD, Errors
from talweg.wording import progress

#: Nanoseconds that a penalised fit spends on errors unasked: a moment, and a share of the reading of each cell.
MOMENT, PER_CELL = 1e9, 10.0


def check_request(errors: Any, loss: str | None, class_weight: Any) -> None:
    if errors not in (None, *KINDS, "none"):
        raise InputError(f"errors must be model, robust or none, not {errors!r}")
    if errors == "model" and (loss in ("huber", "squared_hinge") or class_weight is not None):
        raise InputError(NO_LIKELIHOOD)


def with_errors(
    prepared: Prepared, solution: Solution, asked: str | None, eager: bool = False
) -> tuple[Solution, Errors]:
    """The solution, polished if errors could be had. Unless `asked` for or `eager`, they are had only if cheap."""
    if reason := _objection(prepared, solution, asked):
        return solution, Errors(reason)
    try:
        return retry_on_worker_loss(partial(_worked_out, prepared, solution, asked, eager))
    except KeyboardInterrupt:  # as in the fit itself, the work so far is kept
        return solution, Errors("working them out was interrupted")


def _objection(prepared: Prepared, solution: Solution, asked: str | None) -> str:
    settings, target, result = prepared.settings, prepared.target, solution.result
    if asked == "none":
        return "none were asked for"
    if not prepared.loss.smooth:
        return f"the {target.loss.name} loss has a corner, so there is no curvature to take them from"
    if settings.l1_ratio and settings.alpha != 0:
        return "an L1 penalty picks features by these same rows, so errors from the curvature would be too small"
    if (count := solution.coef.size + len(solution.coef)) > MAX_COEFFICIENTS:
        return f"the model has {count:,} coefficients, and they are worked out for up to {MAX_COEFFICIENTS:,}"
    if result.status == "separable":
        return "the classes are separable, so the coefficients have no finite best values"
    if not result.converged:
        return "they hold at the optimum, and the fit is not proved to have reached it"
    if settings.optimizer != "auto" and not asked:
        return f"they need Newton steps, which would move {result.method}'s own result. To take those, give --errors"
    return ""


def _worked_out(prepared: Prepared, solution: Solution, asked: str | None, eager: bool) -> tuple[Solution, Errors]:
    target, census, result = prepared.target, prepared.census, solution.result
    settings, loss = prepared.settings_of(result), prepared.loss
    likelihood = loss.family is not None and prepared.recipe.factors is None
    sources, found, passes, began = tasks(prepared.rows, loss, target.labels), [], 0.0, time.perf_counter()
    allowance = MOMENT + PER_CELL * census.rows * len(census.surveys)

    def express(stack: np.ndarray) -> np.ndarray:
        flat = stack.reshape(-1, stack.shape[-1]) * target.scale
        return np.column_stack(prepared.encoding.in_own_units(flat[:, :-1], flat[:, -1])).reshape(stack.shape)

    for rows, W in zip(sources, np.split(np.column_stack(solution[:2]), len(sources)), strict=True):
        problem = problem_of(rows(), loss, settings)
        if not (asked or eager or settings.alpha == 0 or len(sources) * inference.cost(problem) <= allowance):
            return solution, Errors("they would slow a fit of this size. To have them, give --errors model or robust")
        progress.info("working out standard errors")
        found.append(inference.infer(problem, W, express, likelihood))
        passes += problem.passes
    freedom = census.rows - max(each.freedom for each in found)
    if freedom < 0.5:
        return solution, Errors("the coefficients are as many as the rows, so no row is left to measure the noise")
    W, objective = np.vstack([each.point.W for each in found]), sum(each.point.objective for each in found)
    # The objective has only fallen, so the gap that was proved still holds.
    message = result.message.replace(f"{result.objective:.8g}", f"{objective:.8g}", 1)
    passes, seconds = result.passes + passes, result.seconds + time.perf_counter() - began
    result = replace(result, objective=objective, message=message, passes=passes, seconds=seconds)
    robust = found[0].robust if len(found) == 1 else np.hstack([each.robust for each in found]) * np.eye(len(found))
    errors = Errors("", "robust", robust=robust, freedom=freedom)
    if (model := found[0].model) is not None:
        mass = census.mass if target.fits_rate else census.weight
        dispersion = None if target.labels else mass * found[0].pearson / freedom
        model = model / mass * (dispersion if loss.family and loss.family.estimates_dispersion else 1.0)
        dispersion = dispersion and dispersion * target.scale**2
        errors = replace(errors, preferred=asked or "model", model=model, dispersion=dispersion)
    return Solution(W[:, :-1].copy(), W[:, -1].copy(), result), errors
