"""What the two estimators share: their options, and the way from those to a fit."""

import sys
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self, cast

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from talweg.blocks.cluster import is_dask
from talweg.errors import InputError, Option
from talweg.estimators.dask_arrays import predicted_with
from talweg.estimators.labelled import in_column_order
from talweg.estimators.tensors import as_rows, on_device, on_host
from talweg.glm.checks import check_offset
from talweg.glm.fit import Solution, warn_unless_converged
from talweg.glm.predict import linear_scores
from talweg.glm.result import Progress
from talweg.glm.settings import Settings
from talweg.incremental.config import LearnerConfig
from talweg.incremental.labels import check_no_missing
from talweg.incremental.partial import PartialFit
from talweg.maths.losses.base import Loss
from talweg.maths.methods.rule import Method

#: Given the loss and the settings, and by keyword the labels, a start and an observer.
Fit = Callable[..., Solution]

#: The part of each estimator's docstring that describes the fields of `LinearModel`.
SHARED_PARAMETERS = """alpha : float, "auto" or "1se"
        The strength of the penalty. "auto" takes the value with the lowest cross-validated loss, and "1se" the
        strongest whose loss is within one standard error of that.
    l1_ratio : float
        The penalty's share of lasso, from 0 for ridge to 1.
    penalty_factor : array-like, optional
        A multiplier of alpha, zero or more, for each group in the order of the sorted labels, or else for each column.
    bounds : tuple, optional
        (low, high) for the coefficients, each a number or one for each column, in the columns' own units.
    groups : array-like, optional
        A label for each column. The lasso keeps or drops the columns of a group together.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalised or bounded.
    standardize : bool
        Whether the penalty is on the coefficients of standardised columns. `coef_` is in the columns' units either way.
    optimizer : str or a method from talweg.optim
        "auto", or a method that is run as published.
    tol : float, optional
        The relative gap to prove. The default is 1e-6, or 1e-4 for a loss with a kink. With 0, every epoch runs.
    max_epochs : int, optional
        The most epochs to run.
    batch_size : int, optional
        The rows in each step of a named method.
    shuffle : bool
        Whether a named method visits the rows in a new order in each epoch.
    warm_start : bool
        Whether `fit` starts from the last fit's coefficients.
    n_jobs : int, optional
        The number of threads, or -1 for one for each core.
    random_state : int, RandomState or None
        The seed of all sampling and shuffling.
    verbose : bool
        Whether to print each epoch to standard error."""


def with_shared_parameters(kind: Any) -> Any:
    kind.__doc__ = kind.__doc__ and kind.__doc__.replace("{shared}", SHARED_PARAMETERS)
    return kind


# A dataclass keeps its defaults on the class, where a pickle from before an option existed finds them.
@dataclass(eq=False, repr=False)
class LinearModel(BaseEstimator):
    loss: str | Loss
    _: KW_ONLY
    alpha: float | str = Settings.alpha
    l1_ratio: float = Settings.l1_ratio
    penalty_factor: Any = None
    bounds: Any = None
    groups: Any = None
    fit_intercept: bool = Settings.fit_intercept
    standardize: bool = Settings.standardize
    optimizer: str | Method = Settings.optimizer
    tol: float | None = Settings.tol
    max_epochs: int | None = Settings.max_epochs
    batch_size: int | None = Settings.batch_size
    shuffle: bool = Settings.shuffle
    warm_start: bool = False
    n_jobs: int | None = Settings.n_jobs
    random_state: Any = Settings.random_state
    verbose: bool = False

    @property
    def penalty(self) -> str:
        """scikit-learn's name for `l1_ratio`. Under "l1", `SelectFromModel` keeps the columns that the fit keeps."""
        return vars(self).get("penalty", "l1" if self.l1_ratio == 1 else "l2" if self.l1_ratio == 0 else "elasticnet")

    @penalty.setter
    def penalty(self, value: Any) -> None:
        self.__dict__["penalty"] = value  # a subclass may have an option of this name

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR array with a row for each score, which is smaller where L1 has left few columns.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        self.coef_: Any = scipy.sparse.csr_array(self._coef_rows())
        return self

    def densify(self) -> Self:
        """Store `coef_` as `fit` does, after `sparsify`.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        self.coef_ = self._coef_rows() if is_classifier(self) else self._coef_rows()[0]
        return self

    def _coef_rows(self) -> np.ndarray:
        return np.atleast_2d(self.coef_.toarray() if scipy.sparse.issparse(self.coef_) else self.coef_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")  # a fit that was refused may have left n_features_in_

    def _features(self, X: Any, reset: bool) -> Any:
        # Values are checked by the first pass that reads them, which also names the row and column.
        options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
        X = as_rows(X)
        return validate_data(self, X, reset=reset, skip_check_array=on_device(X) or _is_ready(X), **options)

    def _training_data(self, X: Any, y: Any, reset: bool = True) -> tuple[Any, np.ndarray]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        X, column = self._features(X, reset), column_or_1d(y, warn=True)
        check_consistent_length(X, column)
        if is_classifier(self):
            check_no_missing(y)
        return X, column

    def _settings(self) -> Settings:
        only_for_tables = ("total_count", "folds")
        names = [field.name for field in fields(Settings) if field.name not in only_for_tables]
        asked = {name: getattr(self, name) for name in names}
        asked["random_state"] = seed_of(self.random_state)
        columns = getattr(self, "feature_names_in_", None)
        return Settings(**asked | in_column_order(self.penalty_factor, self.bounds, self.groups, columns))

    def _starting_intercept(self, weighted: np.ndarray | None) -> Any:
        """The last fit's intercept, as a start for rows in which these classes have weight."""
        return self.intercept_

    def _solve(
        self, fit: Fit, loss: Loss, classes: np.ndarray | None = None, weighted: np.ndarray | None = None
    ) -> Self:
        """Call it straight from the public `fit`, so that a warning points to the user's line."""
        settings, labels = self._settings(), [] if classes is None else classes.tolist()
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            start = np.column_stack([self._coef_rows(), np.atleast_1d(self._starting_intercept(weighted))])
            if start.shape != (len(labels) if len(labels) > 2 else 1, self.n_features_in_ + 1):
                raise InputError(Option("warm_start"), " needs the same columns and number of classes as the last fit")
        self._keep(fit(loss, settings, labels=labels, start=start, observer=_print_progress if self.verbose else None))
        self.alpha_ = self.result_.search.alpha if self.result_.search else float(self.alpha)
        self.n_iter_ = max(entry.epoch for entry in self.result_.trace)
        self._fitted_loss = loss
        self._partial: PartialFit | None = None
        if classes is not None:
            self.classes_, self._weighted = classes, weighted
        if self.result_.status == "interrupted":  # the work so far stays on the estimator
            raise KeyboardInterrupt
        warn_unless_converged(self.result_, settings, stacklevel=4)
        return self

    def _keep(self, solution: Solution) -> None:
        classifies = is_classifier(self)
        self.coef_ = solution.coef if classifies else solution.coef[0]
        self.intercept_ = solution.intercept if classifies else float(solution.intercept[0])
        self.result_ = solution.result

    def _partial_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        """A batch for `partial_fit`, once the options are known to suit it."""
        if self.batch_size not in (None, 1):
            raise InputError(f"partial_fit steps after each row, so batch_size cannot be {self.batch_size!r}")
        for name in ("penalty_factor", "bounds", "groups"):
            if getattr(self, name) is not None:
                raise InputError("partial_fit cannot honour ", Option(name), ": use fit, with warm_start to go on")
        if is_dask(X) or on_device(as_rows(X)):
            raise InputError("partial_fit takes rows in this process's memory: give it one block at a time")
        return self._training_data(X, on_host(y), reset=not hasattr(self, "coef_"))

    def _partial_pass(
        self, X: Any, y: np.ndarray, loss: Loss, weight: Any, offset: Any, classes: Any = None, intercept: Any = None
    ) -> Self:
        """One pass over a batch from `_partial_data`. A batch that is refused changes nothing.

        Given an `intercept`, the learner begins again from it and the present coefficients.
        """
        classify = is_classifier(self)
        config = LearnerConfig(
            loss,
            classify,
            self.optimizer,
            cast(float, self.alpha),  # "auto" is refused there
            self.l1_ratio,
            linear=True,
            intercept=self.fit_intercept,
            standardize=self.standardize,
        )
        state = getattr(self, "_partial", None)
        if state and state.learner.config != config:
            raise InputError("the settings have changed since partial_fit began: clone the estimator, or call fit")
        if not hasattr(self, "coef_"):
            state = state or PartialFit(config, X.shape[1], None)
        elif not state or intercept is not None:
            start = self._coef_rows(), self.intercept_ if intercept is None else intercept
            state = PartialFit(config, X.shape[1], (*start, getattr(self, "classes_", ())))
        factors = getattr(self, "class_weight", None)
        solution = state.learn(X, y, on_host(weight), on_host(offset), on_host(classes), factors)
        self._keep(solution)
        self._partial = state
        self.alpha_, self.n_iter_ = float(self.alpha), 1
        self._fitted_loss = loss.for_classes(len(solution.coef))
        if classify:
            self.classes_ = np.array(state.labels.sorted, object if y.dtype == object else None)
        return self

    def _scores(self, X: Any, offset: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        X = self._features(X, reset=False)
        coef = self._coef_rows()
        if coef.shape[1:] != X.shape[1:]:  # after a fit that was refused, or an edit; kernels check no bounds
            raise InputError(f"X has {X.shape[1]} columns, but coef_ has the shape {np.shape(self.coef_)}: fit again")
        scores = linear_scores(X, coef, np.atleast_1d(self.intercept_))
        return scores if offset is None else scores + check_offset(offset, *scores.shape)


class ScoreMixin:
    """scikit-learn's metrics read only what is on the host, and its `score` knows of no offset."""

    def score(self: Any, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor, or its D² under `scoring="d2"`.

        Parameters
        ----------
        X, y, sample_weight, offset
            As in `fit`.

        Returns
        -------
        float
        """
        y, sample_weight, offset = map(on_host, (y, sample_weight, offset))
        if is_dask(X):  # computed together, since a chunk may come out differently each time
            predicted, y, sample_weight, offset = predicted_with(self, X, y, sample_weight, offset)
        else:
            predicted = self.predict(as_rows(X)) if offset is None else self.predict(as_rows(X), offset)
        return float(self._measure(y, predicted, sample_weight, offset))


def seed_of(random_state: Any) -> Any:
    """A seed drawn from None or a RandomState, as in scikit-learn. Anything else is left for `Settings` to check."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return random_state


def _is_ready(X: Any) -> bool:
    """Whether `check_array` would return X as it is, which takes it as long as a small fit's pass."""
    plain = type(X) in (np.ndarray, scipy.sparse.csr_matrix, scipy.sparse.csr_array)
    return plain and X.ndim == 2 and min(X.shape) > 0 and X.dtype in (np.float64, np.float32)


def _print_progress(now: Progress) -> None:
    line = f"epoch {now.epoch}: objective {now.objective:.10g}, gap {now.gap:.1e}, {now.passes:.1f} passes"
    print(line, file=sys.stderr)
