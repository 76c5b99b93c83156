"""Methods by the names that users give."""

from talweg.errors import InputError
from talweg.maths.methods.adaptive import AdaGrad, Adam
from talweg.maths.methods.rule import Method
from talweg.maths.methods.sgd import SGD

METHODS: dict[str, type[Method]] = {method.name: method for method in (SGD, AdaGrad, Adam)}


def method_named(optimizer: str | Method) -> Method | None:
    """The method that an `optimizer` argument asks for, or None for "auto"."""
    if isinstance(optimizer, Method):
        return optimizer
    if optimizer == "auto":
        return None
    if isinstance(optimizer, str) and optimizer in METHODS:
        return METHODS[optimizer]()
    raise InputError(
        f"optimizer {optimizer!r} is not known; choose from auto, {', '.join(METHODS)}, "
        "or pass an object from talweg.optim"
    )
