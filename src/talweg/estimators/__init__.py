"""The scikit-learn estimators, on arrays, Dask arrays and PyTorch tensors."""

from talweg.estimators.linear import LinearClassifier, LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor"]
