"""Adaptive filters, for real and complex signals."""

from talweg.filters.analysis import analyze
from talweg.filters.lms import LMS, NLMS
from talweg.filters.rls import RLS

__all__ = ["LMS", "NLMS", "RLS", "analyze"]
