"""Rates that change with the step number, to pass as a method's `rate`."""

from talweg.maths.schedules import Constant, Cosine, Exponential, Inverse, Plateau, Power, Step, Warmup

__all__ = ["Constant", "Cosine", "Exponential", "Inverse", "Plateau", "Power", "Step", "Warmup"]
