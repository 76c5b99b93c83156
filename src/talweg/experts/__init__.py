"""Prediction with expert advice: do nearly as well as the best expert, whatever the losses turn out to be."""

from talweg.experts.forecaster import Forecaster
from talweg.experts.learners import FixedShare, Hedge, WeightedMajority

__all__ = ["FixedShare", "Forecaster", "Hedge", "WeightedMajority"]
