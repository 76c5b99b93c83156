"""The optimisation methods, to pass as `optimizer=`."""

from talweg.maths.methods.adaptive import AdaGrad, Adam
from talweg.maths.methods.rule import Rule
from talweg.maths.methods.sgd import SGD

__all__ = ["SGD", "AdaGrad", "Adam", "Rule"]
