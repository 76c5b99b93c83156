"""Prediction with expert advice: do nearly as well as the best expert, whatever the losses turn out to be.

For T rounds, n experts and losses in [0, 1], AdaHedge's bound is at most √(T ln n) + (4/3) ln n + 2, and is far less
when one expert stands out. Any cutting of the rounds into calls gives the same bits. Experts are known by position, so
pandas input whose names or order differ from the first call's is refused.
"""

from talweg.experts.forecaster import Forecaster
from talweg.experts.learners import FixedShare, Hedge, WeightedMajority

__all__ = ["FixedShare", "Forecaster", "Hedge", "WeightedMajority"]
