"""The sizes past which an additive model is refused. This module is light, so that the refusal is quick."""

from talweg.errors import InputError, Option

#: A Hessian takes time in proportion to the square of the number of terms, and its factorisation to the cube.
MAX_COVARIATES, MAX_COLUMN_PAIRS, MAX_CLASSES = 300, 50, 30


def check_size(covariates: int = 0, classes: int = 0, named_pairs: int = 0) -> None:
    """Raise `InputError` if an additive model with so many of these would be past a limit."""
    for what, count, limit in (
        ("columns", covariates, MAX_COVARIATES),
        ("classes", classes, MAX_CLASSES),
        ("named pairs", named_pairs, MAX_COLUMN_PAIRS),
    ):
        if count > limit:
            message = f"the additive model takes at most {limit} {what}, and there are {count:,}: use fewer, or "
            raise InputError(message, Option("model", "linear"))
