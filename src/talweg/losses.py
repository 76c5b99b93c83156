"""What a loss of your own is made from. The built-in losses are chosen by name."""

from talweg.maths.elementary import clip, exp, log, log1p, maximum, minimum, sign, sqrt, where, xlogx
from talweg.maths.losses.base import Loss

__all__ = ["Loss", "clip", "exp", "log", "log1p", "maximum", "minimum", "sign", "sqrt", "where", "xlogx"]
