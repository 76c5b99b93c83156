"""Which named methods can solve which linear models."""

from talweg.errors import InputError, Message, Option
from talweg.glm.problem import Problem
from talweg.glm.solvers.epochs import GeneralEpochs, epochs_class
from talweg.maths.methods.rule import Method
from talweg.maths.methods.variance_reduced import SDCA


def check_pairing(method: Method, problem: Problem, batch_size: int | None) -> None:
    """Refuse a method that cannot honour the loss or an option, naming both."""
    objection = _objection(method, problem, batch_size)
    if objection:
        raise InputError(f"{method.name} ", *objection)
    method.check_size(problem.shape[0] * (problem.rows.columns + problem.intercept))


def _objection(method: Method, problem: Problem, batch_size: int | None) -> Message:
    loss = problem.loss
    if not (loss.smooth or method.takes_kinks):
        return (f'needs a smooth loss, and the {loss.name} loss has a kink: use subgradient, sgd, adagrad or "auto"',)
    if method.needs == "fisher" and loss.link == "identity" and not loss.likelihood_family:
        return (f"needs a loss that is a likelihood, and the {loss.name} loss is not: use newton",)
    if method.needs == "rows" and batch_size not in (None, 1):
        return "takes one row a step, not ", Option("batch_size", batch_size)
    if method.needs == "hessian" and batch_size is not None and batch_size < problem.rows.count:
        return (
            "takes all the rows in each step, not ",
            Option("batch_size", batch_size),
            ": use natural-gradient for batches",
        )
    if not problem.penalty.separable and epochs_class(method, batch_size) is not GeneralEpochs:
        return (
            "moves one coefficient at a time, so it cannot honour ",
            Option("groups"),
            ': use nesterov, newton or "auto"',
        )
    return _objection_to_sdca(problem) if isinstance(method, SDCA) else ()


def _objection_to_sdca(problem: Problem) -> Message:
    if not problem.penalty.l2.any():
        return (
            "needs an L2 penalty: set ",
            Option("alpha"),
            " above 0 and ",
            Option("l1_ratio"),
            " below 1, or use saga",
        )
    if not problem.penalty.strongly_convex:
        return (
            "needs an L2 penalty on every column, so it cannot honour a zero in ",
            Option("penalty_factor"),
            ": use saga",
        )
    if problem.intercept:
        return (
            "cannot fit an intercept, which the model of a table or a file always has: use saga, "
            "or give arrays to LinearClassifier or LinearRegressor with fit_intercept=False",
        )
    if problem.loss.outputs > 1:
        return ("takes one score a row, and the logistic loss has one for each of these classes: use saga",)
    return ()
