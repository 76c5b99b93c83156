"""The scikit-learn estimators, on arrays, Dask arrays and PyTorch tensors."""

from talweg.estimators.classifier import LinearClassifier
from talweg.estimators.regressor import LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor"]
