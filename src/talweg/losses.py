"""What a loss of your own is made from, and `NegativeBinomial`. Every built-in loss can be chosen by name."""

from talweg.maths.elementary import clip, exp, log, log1p, maximum, minimum, sign, sqrt, where, xlogx
from talweg.maths.losses.base import Loss
from talweg.maths.losses.negative_binomial import NegativeBinomial

__all__ = [
    "Loss",
    "NegativeBinomial",
    "clip",
    "exp",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "sign",
    "sqrt",
    "where",
    "xlogx",
]
