"""Which named methods make sense for which linear models."""

from talweg.errors import InputError
from talweg.glm.problem import Problem
from talweg.glm.quadratic.spectrum import is_quadratic
from talweg.maths.methods.rule import Method
from talweg.maths.methods.variance_reduced import SDCA


def check_pairing(method: Method, problem: Problem, batch_size: int | None) -> None:
    if objection := _objection(method, problem, batch_size):
        raise InputError(f"{method.name} {objection}")
    method.check_size(problem.shape[0] * (problem.rows.columns + problem.intercept))


def _objection(method: Method, problem: Problem, batch_size: int | None) -> str | None:
    loss = problem.loss
    if not (loss.smooth or method.takes_kinks):
        return f'needs a smooth loss, and the {loss.name} loss has a kink: use subgradient, sgd, adagrad or "auto"'
    if method.needs == "fisher" and loss.link == "identity" and not is_quadratic(problem):
        return f"needs a loss that is a likelihood, and the {loss.name} loss is not: use newton"
    if method.needs == "rows" and batch_size not in (None, 1):
        return f"takes one row a step, not batch_size={batch_size}"
    if method.needs == "hessian" and batch_size is not None and batch_size < problem.rows.count:
        return f"takes all the rows in each step, not batch_size={batch_size}: use natural-gradient for batches"
    if isinstance(method, SDCA):
        if not problem.penalty.has_l2:
            return "needs an L2 penalty: set alpha above 0 and l1_ratio below 1, or use saga"
        if problem.intercept:
            return (
                "cannot fit an intercept, which the model of a table or a file always has: use saga, "
                "or give arrays to LinearClassifier or LinearRegressor with fit_intercept=False"
            )
        if loss.outputs > 1:
            return "takes one score a row, and the logistic loss has one for each of these classes: use saga"
    return None
