"""Minimising any function, and finding the root of a noisy one."""

from talweg.optimize.front_end import find_root, minimize, scipy_method

__all__ = ["find_root", "minimize", "scipy_method"]
