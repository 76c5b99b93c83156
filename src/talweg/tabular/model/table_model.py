"""A fitted model that reads tables."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from talweg.io.options import as_strings
from talweg.io.table import Batch
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.encoding import Unseen
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.terms import Categories
from talweg.tabular.model.contributions import Explainer
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.model.model_file import write_model
from talweg.tabular.model.predicting import Predictor
from talweg.tabular.model.scoring import scored_batches
from talweg.tabular.model.summary import summarise
from talweg.tabular.model.term_effects import term_effects
from talweg.tabular.model.term_fits import by_importance, term_names
from talweg.wording import counted, notes, quoted

#: Each model's scorer of one row, with an exposure and without. They are kept apart so that a model can be pickled.
_ROW_SCORERS: tuple[WeakKeyDictionary[Any, Any], ...] = WeakKeyDictionary(), WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class TableModel(FittedTable, Predictor):
    """What `talweg.fit` and `talweg.load` return.

    Methods that take `data` take paths or a data frame, and the reader options of `talweg.fit`.
    Columns are matched by name.

    Attributes
    ----------
    result : Result
        How close the fit got to the optimum, and by what work.
    """

    def __repr__(self) -> str:
        size = counted(len(self.fits), "additive term") if self.is_additive else counted(self.encoding.width, "feature")
        target = self.target
        return f"<talweg model of {quoted(target.roles.target)}: {target.loss.name} loss, {size}, {self.result.status}>"

    @property
    def coefficients(self) -> dict[str, Any]:
        """By feature name, in the table's own units. With three or more classes each is a dict by label."""
        return self._by_name(self.estimates().T.tolist())

    @property
    def terms(self) -> dict[str, dict[str, Any]]:
        """A dict of `kind`, `edf`, `importance`, `penalty` and `p_value` for each term, the most important first.

        `kind` is "curve", "linear", "bins", "category", "dates", "text", "pair", or "features" for sparse text.
        `edf` is the effective degrees of freedom, and for a linear model the number of free coefficients.
        `importance` is the standard deviation of the term's part of the score over the training rows. It is None in a
        file from before terms were measured.
        `penalty` is alpha, or in an additive model the ridge that the term's own penalty amounts to. That is infinite
        for a term that was left out.
        `p_value` is approximate, and for there being no such term. It is None for a pair that was searched for, and
        for a linear model with a penalty.
        """
        shown = ("kind", "edf", "importance", "penalty", "p_value")
        return {name: {key: getattr(fit, key) for key in shown} for name, fit in by_importance(self.fits)}

    def effects(self, term: str, level: float = 0.95) -> dict[str, Any]:
        """One term's centred effect on the score, with its confidence band.

        Parameters
        ----------
        term : str
            A key of `terms`.
        level : float
            The confidence level, between 0 and 1.

        Returns
        -------
        dict
            `label` names each knot, level or cell, and `share` is its share of the training weight. `effect`, `low`
            and `high` have an entry for each, and with three or more classes a column for each class. The band is NaN
            where there is none. A number also has `at`, its value at each entry, and a pair has its grid's `shape`.
        """
        return term_effects(self, term, level)

    def contributions(self, data: Any, **reader: Any) -> dict[str, np.ndarray]:
        """Each term's part of each row's score, measured from the term's mean over the training rows.

        Parameters
        ----------
        data, **reader
            As for `predict`.

        Returns
        -------
        dict of str to ndarray
            "(intercept)", the keys of `terms`, and "(offset)" if there is an offset column. They sum to the score,
            which with an exposure is that of the rate. With three or more classes each has a column for each class.
        """
        explainer = Explainer(self)
        step = explainer.most_rows
        scored = self.scored(self.open(data, **reader), per_exposure=self.target.roles.exposure is not None)
        pieces = (batch.between(start, start + step) for batch, _ in scored for start in range(0, len(batch), step))
        parts = np.concatenate(list(map(explainer.parts, pieces)), axis=1)
        return dict(zip(explainer.names, parts[:, :, 0] if len(self.coef) == 1 else parts, strict=True))

    @property
    def dispersion(self) -> float | None:
        """Pearson's estimate, which under squared loss is the residual variance. It comes with the errors."""
        return self.errors.dispersion

    @property
    def holdout(self) -> dict[str, float] | None:
        """What `evaluate` gives on the rows that were held out, if any were."""
        measures = {each.name: each.value for each in self.training.test}
        return measures | {"rows": int(measures["rows"])} if measures else None

    def intervals(self, errors: str | None = None, level: float = 0.95, against: Any = None) -> dict[str, Any]:
        """Standard errors and confidence intervals of the coefficients.

        Parameters
        ----------
        errors : {"model", "robust"}, optional
            The kind of standard errors. The default is the kind that the summary shows.
        level : float
            The confidence level, between 0 and 1.
        against : label, optional
            With three or more classes, give each class's difference from this one.

        Returns
        -------
        dict
            Like `coefficients`, with a dict in place of each number: `estimate`, its standard `error`, `low` and
            `high`. With no penalty there is `p` too, and under a log or logit link `exp`, `exp_low` and `exp_high`.

        Raises
        ------
        InputError
            If the model has no errors of this kind. The message gives the reason.

        Notes
        -----
        With H the Hessian of the loss, A = H plus the penalty's, and g a row's weighted gradient, the model-based
        covariance is A⁻¹HA⁻¹ × dispersion/Σweights, and the robust one is A⁻¹(Σggᵀ)A⁻¹. The dispersion is Pearson's, or
        1 under "logistic", "binomial", "poisson" and "negative_binomial". Robust errors are too small for a category
        with few rows. Intervals use Student's t for model-based errors under squared loss, and otherwise the normal
        law.

        "huber", "squared_hinge", class weights and survey weights have only robust errors, and additive models have
        only model-based ones. In statsmodels, "precision" weights are `var_weights` and "counts" are `freq_weights`.
        Survey weights allow for no strata or clusters.

        There are no errors under "hinge", "quantile" or an L1 penalty, with over 2,000 coefficients, or if the fit did
        not converge. A fit by a named optimizer, and a penalised one that they would slow, has them only if it was
        given `errors`. A constant column, and at alpha 0 columns that repeat each other, get NaN.
        """
        columns = self.interval_columns(errors, level, against)
        values = np.array(list(columns.values())).T.tolist()
        return self._by_name([[dict(zip(columns, each, strict=True)) for each in scores] for scores in values])

    def summary(self, errors: str | None = None, level: float = 0.95, against: Any = None, full: bool = False) -> str:
        """How well it predicts, how close the result is, what was read and chosen, and the coefficients.

        Parameters
        ----------
        errors, level, against
            As for `intervals`.
        full : bool
            Whether to show every coefficient, and not only the strongest.

        Returns
        -------
        str
            Lines for a terminal.
        """
        if errors is not None or against is not None:
            self.errors.covariance(errors)  # raises if there are none, which the summary would merely mention
        return summarise(self, errors, level, against, full)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `talweg.load`.

        Parameters
        ----------
        path : str or path
            An earlier file of this name stays intact until the new one is complete.

        Raises
        ------
        InputError
            If the model has a loss of your own, which only `pickle` can store.
        """
        write_model(path, self)

    def export(
        self, path: str | os.PathLike[str], *, dialect: str | None = None, table: str | None = None, keep: Any = ()
    ) -> None:
        """Write the model for use without Talweg, with all that it does to the columns.

        Parameters
        ----------
        path : str or path
            A name that ends in .sql gets one SELECT, .onnx an ONNX graph, and .csv a rating table. An earlier export
            of this name stays intact until the new one is complete.
        dialect : {"sqlite", "duckdb", "postgres"}, optional
            For SQL. The default is "sqlite".
        table : str, optional
            For SQL, the table to read, such as "policies" or "sales.policies". The default is "data".
        keep : str or list of str
            For SQL, columns to copy to the output, such as a key.

        Raises
        ------
        InputError
            If the model has something that no export can hold, such as hashed text, or the file is a model or data.
        ModuleNotFoundError
            If SQL lacks the extra `sql`, or ONNX the extra `onnx`.

        Notes
        -----
        A rating table has these kinds of line, besides `base`, `level`, `missing`, `unseen`, `knot`, `up to`, `above`
        and `slope`. With three or more classes, each line is repeated for each `class`.

        - `log knot`, `log slope`, `log1p knot` and `log1p slope` apply to the logarithms of the number and the level,
          or of one plus each.
        - `year slope`, `month`, `weekday` and `hour` apply to those parts of a date. `year and month` replaces the
          first two if training spanned less than a year, and a year that is not listed takes the nearest.
        - `other` stands, in a pair, for the categories that the pair does not list. A combination that is not listed
          has no effect.
        - `offset` and `exposure` name a column that is added to the score, or that multiplies the prediction.

        In SQL, a word among numbers gives NULL in SQLite and an error elsewhere. The database must be in UTF-8. A
        statement may need up to 1,600 columns in PostgreSQL and 2,000 in SQLite, of which a line takes one and a curve
        three. An ONNX graph is of opset 20, and a row that `predict` refuses stops its run.

        An export differs from `predict` in these ways. A duration must be given in seconds. A float32 that is a
        category or lies on a bin's edge must be converted through text, since 0.3 would become 0.30000001. A time with
        an offset is moved to training's zone by that zone's rules on the day of the export, and if training had no zone
        it is read by its own clock. A category that is a date or a number of over 15 digits is known only in its usual
        spellings, and a category's accents must be all composed or all apart.
        """
        from talweg.tabular.deploy.exporting import export  # a plain fit need not load it

        export(self._scorecard(), os.fspath(path), self.training.source, dialect, table, as_strings(keep))

    def _scorecard(self) -> Scorecard:
        training, names = self.training, term_names(self.encoding)
        return Scorecard(
            self.encoding, self.target, self.coef, self.intercept, names, training.na, training.reading, training.sparse
        )

    def _row_scores(self, row: Any, per_exposure: bool) -> tuple[np.ndarray, float] | None:
        scorers = _ROW_SCORERS[bool(per_exposure)]
        if (scorer := scorers.get(self)) is None:
            from talweg.tabular.deploy.one_row import row_scorer

            scorer = scorers[self] = row_scorer(self._scorecard(), per_exposure)
        return scorer(row)

    def _by_name(self, values: list[list[Any]]) -> dict[str, Any]:
        """From a list for each feature and then the intercept, with an entry for each score."""
        width = self.encoding.width
        found: dict[str, Any] = {}
        for feature in (width, *range(width)):
            name, scores = self.feature_name(feature), values[feature]
            while name in found:  # a column can be named like another column's feature
                name += "'"
            found[name] = scores[0] if len(scores) == 1 else dict(zip(self.classes, scores, strict=True))
        return found

    @property
    def _inputs(self) -> Sequence[str]:
        return self.encoding.names

    @property
    def _holdings(self) -> tuple[dict[str, str], str | None]:
        dates = [term for term in self.encoding.columns if isinstance(term, Dates)]
        numbers = [term.name for term in self.encoding.columns if not isinstance(term, Categories | Dates | Hashed)]
        kinds = dict.fromkeys(numbers, "numbers") | {term.name: "dates" for term in dates}
        return kinds, dates[0].format if dates else None

    def _scored(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, np.ndarray]]:
        unseen: Unseen = Counter()
        for batch, scores in scored_batches(self.encoding, self.coef, self.intercept, batches, unseen):
            yield batch, scores + self.target.roles.offsets(batch)[:, None]
        for remark in self.encoding.remarks(unseen):
            notes.warning("%s", remark)
