"""Methods by the names that users give."""

from talweg.errors import InputError
from talweg.maths.methods.adaptive import AdaGrad, Adam
from talweg.maths.methods.full_gradient import GradientDescent, HeavyBall, Nesterov
from talweg.maths.methods.full_matrix import FullAdaGrad, NaturalGradient, Newton
from talweg.maths.methods.learned_rate import Hypergradient, NewtonRate
from talweg.maths.methods.rate_free import RateFree
from talweg.maths.methods.rule import Method
from talweg.maths.methods.sgd import SGD, AveragedSGD, Subgradient
from talweg.maths.methods.variance_reduced import SAGA, SDCA, SVRG

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        *(GradientDescent, HeavyBall, Nesterov, Subgradient, Newton),
        *(SGD, AveragedSGD, Hypergradient, NewtonRate, AdaGrad, FullAdaGrad, Adam, RateFree, NaturalGradient),
        *(SAGA, SVRG, SDCA),
    )
}


def method_named(optimizer: str | Method) -> Method | None:
    """The method that an `optimizer` argument asks for, or None for "auto"."""
    if isinstance(optimizer, Method):
        return optimizer
    if isinstance(optimizer, type) and issubclass(optimizer, Method):
        raise InputError(f"optimizer must be an object and not its class: write {optimizer.__name__}()")
    if isinstance(optimizer, str):
        if optimizer == "auto":
            return None
        if method := METHODS.get(optimizer.lower().replace("_", "-")):
            return method()
    raise InputError(
        f"optimizer {optimizer!r} is not known; choose from auto, {', '.join(METHODS)}, "
        "or pass an object from talweg.optim"
    )
