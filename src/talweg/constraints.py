"""Convex sets, to pass to `minimize` as `domain=`."""

from talweg.maths.constraints import Box, Constraint, L1Ball, L2Ball, Simplex

__all__ = ["Box", "Constraint", "L1Ball", "L2Ball", "Simplex"]
