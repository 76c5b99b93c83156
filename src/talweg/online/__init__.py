"""Models that learn from one row at a time, with no scaling and no rate. docs/streams.md describes them."""

from talweg.online.models import Classifier, Regressor
from talweg.online.regret import GradientDescent, Regret, regret

__all__ = ["Classifier", "GradientDescent", "Regressor", "Regret", "regret"]
