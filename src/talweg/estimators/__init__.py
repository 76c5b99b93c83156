"""The scikit-learn estimators, on arrays, Dask arrays and PyTorch tensors.

Cross-validation hands an offset to `fit` alone, and scores without it. To score with it, set
`sklearn.set_config(enable_metadata_routing=True)`, call `set_fit_request(offset=True).set_score_request(offset=True)`,
and leave the search's `scoring` unset.

A class whose rows all have weight zero stays in `classes_`, as voting and bagging need. With an intercept it is never
predicted. The logistic objective then has no minimum, so `gap` bounds the distance to its infimum, and a fit with an
offset may stall.

`partial_fit` gives the same model wherever the batches are cut. After `fit` it goes on from the fitted coefficients,
and with an automatic rate it penalises only the change from them. It refuses changed settings,
`class_weight="balanced"`, `penalty_factor`, `bounds` and `groups`. In `fit`, those three may be a dict or a pandas
Series, which is matched by label to the columns or groups.

Dask collections are not optimised one by one, so that X and y stay paired: give `columns=` to `read_parquet` to read
less. A lazy prediction keeps the model as it was at the call. After three lost workers with no epoch gained between
them, a fit raises `ConnectionError`.
"""

from talweg.errors import subclass_scikit_learns_warning
from talweg.estimators.classifier import LinearClassifier
from talweg.estimators.regressor import LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor"]

subclass_scikit_learns_warning()
