"""Pictures of terms, of paths, and of runs beside their theory. Each function returns the axes that it drew on."""

from talweg.plot.coefficients import path
from talweg.plot.curves import convergence, learning_curve, regret
from talweg.plot.effects import term, terms
from talweg.plot.surfaces import landscape, trajectory

__all__ = ["convergence", "landscape", "learning_curve", "path", "regret", "term", "terms", "trajectory"]
