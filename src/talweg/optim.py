"""The optimisation methods, to pass as `optimizer=`, and what a method of your own is made from."""

from talweg.maths.averaging import Average
from talweg.maths.elementary import clip, exp, log, maximum, minimum, sign, sqrt, where
from talweg.maths.line_search import Armijo, Bisection, GoldenSection
from talweg.maths.methods.adaptive import AdaGrad, Adam
from talweg.maths.methods.full_gradient import GradientDescent, HeavyBall, Nesterov
from talweg.maths.methods.full_matrix import FullAdaGrad, NaturalGradient, Newton
from talweg.maths.methods.learned_rate import Hypergradient, NewtonRate
from talweg.maths.methods.rule import Rule
from talweg.maths.methods.sgd import SGD, AveragedSGD, Subgradient
from talweg.maths.methods.variance_reduced import SAGA, SDCA, SVRG

__all__ = [
    "SAGA",
    "SDCA",
    "SGD",
    "SVRG",
    "AdaGrad",
    "Adam",
    "Armijo",
    "Average",
    "AveragedSGD",
    "Bisection",
    "FullAdaGrad",
    "GoldenSection",
    "GradientDescent",
    "HeavyBall",
    "Hypergradient",
    "NaturalGradient",
    "Nesterov",
    "Newton",
    "NewtonRate",
    "Rule",
    "Subgradient",
    "clip",
    "exp",
    "log",
    "maximum",
    "minimum",
    "sign",
    "sqrt",
    "where",
]
