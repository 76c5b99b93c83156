"""The scikit-learn estimators, on arrays, Dask arrays and PyTorch tensors."""

from talweg.errors import subclass_scikit_learns_warning
from talweg.estimators.classifier import LinearClassifier
from talweg.estimators.regressor import LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor"]

subclass_scikit_learns_warning()
