"""Minimising any function, and finding the root of a noisy one."""

from talweg.optimize.minimization import minimize
from talweg.optimize.root_finding import find_root
from talweg.optimize.scipy_adapter import scipy_method

__all__ = ["find_root", "minimize", "scipy_method"]
