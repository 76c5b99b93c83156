"""Pictures of runs beside their theory. Each function draws on `ax`, or on a new figure, and returns the axes."""

from talweg.plot.curves import convergence, learning_curve, regret
from talweg.plot.surfaces import landscape, trajectory

__all__ = ["convergence", "landscape", "learning_curve", "regret", "trajectory"]
