"""A fitted model that reads tables."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.glm.fit import linear_scores
from talweg.glm.result import Result
from talweg.io.table import Batch
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Label, Target
from talweg.tabular.model.intervals import Errors, intervals
from talweg.tabular.model.model_file import write_model
from talweg.tabular.model.predicting import Predictor
from talweg.tabular.model.summary import summarise
from talweg.tabular.model.training import Training
from talweg.wording import counted, notes, quoted


@dataclass(frozen=True, eq=False, repr=False)
class TableModel(Predictor):
    """What `talweg.fit` and `talweg.load` return.

    Methods that take `data` take paths or a data frame, and the reader options of `talweg.fit`.
    Columns are matched by name.
    """

    encoding: Encoding
    target: Target
    #: From the encoding's features to scores, a row for each score.
    coef: np.ndarray
    intercept: np.ndarray
    result: Result
    training: Training
    errors: Errors

    def __repr__(self) -> str:
        return (
            f"<talweg model of {quoted(self.target.roles.target)}: {self.target.loss.name} loss, "
            f"{counted(self.encoding.width, 'feature')}, {self.result.status}>"
        )

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels, in the order of `predict_proba`'s columns. Empty for a regression."""
        return self.target.labels

    @property
    def coefficients(self) -> dict[str, Any]:
        """By feature name, in the table's own units. With three or more classes each is a dict by label."""
        values = np.column_stack(self.encoding.in_own_units(self.coef, self.intercept))
        return self._by_name(values.T.tolist())

    @property
    def dispersion(self) -> float | None:
        """Pearson's estimate, which under squared loss is the residual variance. It comes with the errors."""
        return self.errors.dispersion

    @property
    def holdout(self) -> dict[str, float] | None:
        """What `evaluate` gives on the rows that were held out, if any were."""
        test = self.training.test
        return {each.name: int(each.value) if each.name == "rows" else each.value for each in test} or None

    @property
    def link(self) -> str:
        return self.target.loss.link

    def intervals(self, errors: str | None = None, level: float = 0.95, against: Any = None) -> dict[str, Any]:
        """Like `coefficients`, with a dict in place of each number: `estimate`, its standard `error`, `low` and `high`.

        With no penalty there is `p` too, and under a log or logit link `exp`, `exp_low` and `exp_high`. `errors` is
        "model" or "robust". With three or more classes, `against` gives each one's difference from that class.
        Raises `InputError`, with the reason, if the model has no errors.
        """
        columns = self.interval_columns(errors, level, against)
        values = np.array(list(columns.values())).T.tolist()
        return self._by_name([[dict(zip(columns, each, strict=True)) for each in scores] for scores in values])

    def summary(self, errors: str | None = None, level: float = 0.95, against: Any = None, full: bool = False) -> str:
        """What was read and chosen, how close the result is, and the strongest coefficients, or if `full` all."""
        if errors is not None or against is not None:
            self.errors.covariance(errors)
        return summarise(self, errors, level, against, full)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. An earlier file of that name stays intact until the new one is complete."""
        write_model(
            path, self.encoding, self.target, self.coef, self.intercept, self.result, self.training, self.errors
        )

    def interval_columns(self, errors: str | None, level: float, against: Any) -> dict[str, np.ndarray]:
        """`intervals` as arrays, with a row for each score and the intercept last."""
        kind, covariance = self.errors.covariance(errors)
        contrasts = np.eye(len(self.coef))
        if against is not None:
            if self.target.loss.outputs == 1:
                raise InputError("--against is for logistic loss with three or more classes")
            contrasts -= contrasts[self.classes.index(self.target.label(against, "--against"))].copy()
        estimate = contrasts @ np.column_stack(self.encoding.in_own_units(self.coef, self.intercept))
        error = np.sqrt(np.maximum(np.einsum("ak,jkl,al->aj", contrasts, covariance, contrasts, optimize=True), 0.0))
        freedom = self.errors.freedom if kind == "model" and self.target.loss.quadratic else math.inf
        return intervals(estimate, error, level, freedom, not self.training.alpha, self.link != "identity")

    def _by_name(self, values: list[list[Any]]) -> dict[str, Any]:
        """From a list for each feature and then the intercept, with an entry for each score."""
        names = ["(intercept)", *map(self.encoding.label, range(self.encoding.width))]
        found: dict[str, Any] = {}
        for name, scores in zip(names, [values[-1], *values[:-1]], strict=True):
            while name in found:  # a column can be named like another column's feature
                name += "'"
            found[name] = scores[0] if len(scores) == 1 else dict(zip(self.classes, scores, strict=True))
        return found

    @property
    def _inputs(self) -> Sequence[str]:
        return self.encoding.names

    def _scored(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, np.ndarray]]:
        unseen: Counter[str] = Counter()
        for batch in batches:
            scores = linear_scores(self.encoding.encode(batch, unseen), self.coef, self.intercept)
            yield batch, scores + self.target.roles.offsets(batch)[:, None]
        for remark in self.encoding.remarks(unseen):
            notes.warning("%s", remark)
