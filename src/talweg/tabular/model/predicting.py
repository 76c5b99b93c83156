"""Predicting and evaluating tables, for any model that can score a batch of rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from talweg.errors import InputError, Option
from talweg.glm.predict import class_probabilities
from talweg.io.cells import category_key
from talweg.io.margins.above import are_positional
from talweg.io.options import ReadOptions, UndecodedOptions
from talweg.io.origin import NoFile
from talweg.io.sources import open_table
from talweg.io.table import Batch, Table, folded
from talweg.io.workbook import SeveralSheets
from talweg.tabular.deploy.sparse_rows import RowsInMemory, are_rows
from talweg.tabular.features.spec import checked_date_format
from talweg.tabular.features.target import Label, Target
from talweg.tabular.model import metrics
from talweg.tabular.reading.problems import with_other_problems
from talweg.tabular.reading.speller import Speller
from talweg.tabular.reading.totals import LastRow
from talweg.wording import counted, listed, notes, quoted


class Predictor:
    """A subclass gives `_inputs`, `_holdings` and `_scored`, and has these attributes."""

    if TYPE_CHECKING:

        @property
        def classes(self) -> tuple[Label, ...]: ...
        @property
        def target(self) -> Target: ...
        @property
        def training(self) -> Any:
            """How the first source was read: its `layout`, `sparse`, `columns`, `positional`, `na` and `reading`."""

    def predict(
        self, data: Any, *, per_exposure: bool = False, threshold: float | None = None, **reader: Any
    ) -> np.ndarray:
        """Predict each row of a table.

        Parameters
        ----------
        data : path, list of paths or data frame
            The table. Its columns are matched by name. A model of LIBSVM or Vowpal Wabbit text also takes a list of
            rows, each as for `predict_one`.
        per_exposure : bool
            For a model with an exposure, give the rate alone and not rate × exposure.
        threshold : float, optional
            Of two classes, predict the second where its probability is above this, whatever the fit was given.
        **reader
            The reader options of `talweg.fit`, and its `date_format`.

        Returns
        -------
        ndarray
            A label or a number for each row.

        Notes
        -----
        Extra columns are passed over, and a name that differs only in letter case matches if there is no exact one. An
        absent column, or a word where training had numbers, is an error. These are handled, and are counted in warnings
        on the logger `talweg.notes`:

        - A category that training did not see sets no feature.
        - A category in a new spelling, such as `1` for `01` or `true`, is the one category of that value, unless the
          column is hashed.
        - A month, weekday or hour that training did not see becomes the nearest that it did.
        - A year outside training's extends the trend. But if training spanned twelve months or less, a date takes the
          same month within that period, or else its nearer end.
        - A time in another zone is moved to training's zone, if training had just one.
        - A missing number, where training had none, gets the training mean.
        """
        self.target.with_threshold(threshold)  # a bad one is refused before any reading
        table = self.open(data, **reader)
        scored = self.scored(table, per_exposure=per_exposure)
        values = np.concatenate([self.predictions(batch, scores, per_exposure, threshold) for batch, scores in scored])
        return np.array(self.classes)[values] if self.classes else values

    def predict_proba(self, data: Any, **reader: Any) -> np.ndarray:
        """The probability of each class, for a model whose loss gives probabilities.

        Parameters
        ----------
        data, **reader
            As for `predict`.

        Returns
        -------
        ndarray
            A row for each row and a column for each of `classes`.
        """
        if self.target.is_proportion:
            raise InputError("the target is a proportion and has no classes: predict gives the probability of success")
        if not self.target.predicts_probabilities:
            raise InputError(f"only logistic loss gives probabilities, and this model has {self.target.loss.name}")
        table = self.open(data, **reader)
        return np.concatenate([self.probabilities(scores) for _, scores in self.scored(table)])

    def predict_one(self, row: Any, *, per_exposure: bool = False) -> Any:
        """Predict one row, as `predict` would.

        Parameters
        ----------
        row : dict
            The value of each column, with None for a missing one. For a model of LIBSVM text it has the value of each
            index, and for Vowpal Wabbit text the features of each namespace. Those two also take a line of the text.
        per_exposure : bool
            As for `predict`.

        Returns
        -------
        label or float

        Notes
        -----
        The first call prepares the model, and no call reports unseen values. A row goes through `predict`, and takes
        milliseconds, if it has a value such as "1.200,5" that must be interpreted, if a column of text is in a product,
        or if the model is a stream's. A row of LIBSVM text is like `{3: 0.5}`, and one of Vowpal Wabbit text is like
        `{"user": {"age": 31}, "words": ["red", "car"]}`.
        """
        found = self._row_scores(row, per_exposure)
        if found is None:
            return self.predict(self._table_of(row), per_exposure=per_exposure).item()
        (scores, exposure), target = found, self.target
        if target.labels:
            return target.labels[target.predicted_classes(scores).item()]
        with np.errstate(over="ignore"):
            return target.loss.mean(scores[0]).item() * exposure

    def predict_proba_one(self, row: Any) -> dict[Label, float]:
        """The probability of each class for one row, as `predict_proba` would give them.

        Parameters
        ----------
        row : dict
            As for `predict_one`.

        Returns
        -------
        dict
            By label.
        """
        found = self._row_scores(row, False) if self.target.predicts_probabilities else None
        chances = self.predict_proba(self._table_of(row)) if found is None else self.probabilities(found[0])
        return dict(zip(self.classes, chances[0].tolist(), strict=True))

    def _row_scores(self, row: Any, per_exposure: bool) -> tuple[np.ndarray, float] | None:
        """One row's scores and exposure, if there is a quicker way to them than through a table."""
        return None

    def _table_of(self, row: Any) -> Any:
        if self.training.sparse:
            return RowsInMemory([row], ReadOptions(format=self.training.sparse))
        if not hasattr(row, "items"):
            raise InputError(f"a row is a dict with a value for each column, not {type(row).__name__}")
        needed = {folded(name) for name in (*self._inputs, *self.target.roles.names)}
        return {name: [value] for name, value in row.items() if folded(str(name)) in needed} or dict.fromkeys(row, (0,))

    def evaluate(
        self, data: Any, *, relabel: Mapping[Any, Any] | None = None, threshold: float | None = None, **reader: Any
    ) -> dict[str, float]:
        """Measure the model on a table that has the target. Rows without a target are skipped.

        Parameters
        ----------
        data, threshold, **reader
            As for `predict`.
        relabel : mapping, optional
            From labels in the data to labels of the model.

        Returns
        -------
        dict of str to float
            `rows` and the mean `loss`, with `accuracy`, `auc`, `rmse`, `mae` and `deviance` where they apply.

        Notes
        -----
        The measures are `rows` and the mean `loss`, in your units and without the penalty or class weights. Classes
        also have `accuracy`, and two have `auc`. Numbers have `rmse` and `mae`, and under a binomial loss or a log link
        the mean `deviance`. Means are weighted if the data has the model's weight column. An unknown label is an error.
        """
        target = self.target.with_threshold(threshold)
        if relabel and not self.classes:
            raise InputError(Option("relabel"), " is for classes, and this model predicts numbers")
        labels = {
            category_key(str(old).strip()): target.label(new, Option("relabel")) for old, new in (relabel or {}).items()
        }
        table = self.open(data, **reader)
        parts, last_row = [], LastRow()
        for batch, scores in self._naming_problems(
            table, target.roles.names, self._scored(self._usable_batches(table))
        ):
            if target.exposure_is_offset:
                scores = scores + np.log(target.roles.exposures(batch))[:, None]
            y, weight = target.observe(batch, labels)
            if not self.classes:
                last_row.add(batch[target.roles.target].numbers(), batch[target.roles.target])
            parts.append((y, weight, target.exposure_factors(batch), scores))
        if last_row.total:
            notes.warning("%s", last_row.total)
        if not parts:
            raise InputError(f"{table.source} has no rows with a target and a weight above zero")
        y, weight, exposure, scores = map(np.concatenate, zip(*parts, strict=True))
        parts.clear()
        if self.classes:
            return metrics.for_classes(target, y, scores, weight)
        return metrics.for_numbers(target.loss_in_own_units, y, scores[:, 0], weight, exposure)

    def _usable_batches(self, table: Table) -> Iterator[Batch]:
        """The rows that can be evaluated. Unlike the other roles' columns, the weight's may be absent."""
        roles = self.target.roles
        names = roles.names
        if roles.weight is not None and names.count(roles.weight) == 1 and not table.match(roles.weight):
            notes.warning("there is no weight column %s, so all rows count alike", quoted(roles.weight))
            names.remove(roles.weight)
        skipped = 0
        for batch in self._batches(table, [*names, *self._inputs]):
            usable, without_target = roles.usable(batch)
            skipped += without_target
            if len(usable):
                yield usable
        if skipped:
            notes.warning("skipped %s without a target", counted(skipped, "row"))

    # The steps of a prediction, for callers that write each batch as it comes.

    def open(self, data: Any, **reader: Any) -> Table:
        """The table, to be read with the format and the missing marks that the model was fitted with."""
        options = (ReadOptions if self.training.decodes_extensions else UndecodedOptions).given(**reader)
        checked_date_format(options.date_format)
        sparse = self.training.sparse
        if sparse and options.format not in (None, sparse):
            raise InputError(f"the model was fitted on {self.training.layout} text, and reads no other format")
        options = replace(options, na=(*self.training.na, *options.na), format=sparse or options.format)
        if isinstance(data, RowsInMemory):
            return data
        if sparse and are_rows(data, sparse):
            return RowsInMemory(data, options)
        try:
            table = self._open_alike(data, options)
        except NoFile as error:
            if len(self._inputs) != 1 or sparse:
                raise
            example = f"{{{quoted(self._inputs[0])}: [...]}}"
            raise error.suffixed(f". To give the cells themselves in Python, write {example}") from None
        if table.positional and self.training.positional:
            self._check_positions(table)
        return table

    def _open_alike(self, data: Any, options: ReadOptions) -> Table:
        """Where a workbook has several sheets with data, the one of the same name as in training is read."""
        try:
            return open_table(data, options, self._inputs)
        except SeveralSheets as error:
            sheet = self.training.reading.sheet
            if sheet is None:
                raise
            try:
                table = open_table(data, replace(options, sheet=sheet), self._inputs)
            except InputError:
                raise error from None
            notes.warning("reading the sheet %s, as in training. For another, give %s", quoted(sheet), Option("sheet"))
            return table

    def _check_positions(self, table: Table) -> None:
        """Positions can be trusted if the columns are as many as in training, or if only a last target is gone."""
        # Columns from the names of folders have no position.
        trained = tuple(name for name in self.training.columns if are_positional([name]))
        width = sum(are_positional([name]) for name in table.names)
        if width != len(trained) and trained[width:] != (self.target.roles.target,):
            raise InputError(
                f"{table.source} has {counted(width, 'column')} and no header, and the model was fitted on "
                f"{len(trained)}. Say which is which with ",
                Option("names"),
                f", using c1 to c{len(trained)}",
                source=table.source,
            )

    def scored(
        self, table: Table, keep: Sequence[str] = (), per_exposure: bool = False
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Each batch, with the columns to `keep` among its own, and its scores. Those leave out any exposure."""
        roles = self.target.roles
        if per_exposure and roles.exposure is None:
            raise InputError(Option("per_exposure"), " needs a model that was fitted with ", Option("exposure"))
        if roles.exposure and not per_exposure and not table.match(roles.exposure):
            raise InputError(
                f"{table.source} has no column {quoted(roles.exposure)}, the exposure. For the rate alone, give ",
                Option("per_exposure", True),
                ". ",
                *table.advice(roles.exposure),
                f"Its columns are {listed(table.names, 20)}",
                source=table.source,
                column=roles.exposure,
            )
        needed = [name for name in (roles.offset, None if per_exposure else roles.exposure) if name]
        return self._naming_problems(table, needed, self._scored(self._batches(table, [*self._inputs, *needed], keep)))

    def _naming_problems(self, table: Table, roles: Sequence[str], scored: Iterator[Any]) -> Iterator[Any]:
        """An error about one line or cell of the table becomes one about them all."""
        try:
            yield from scored
        except InputError as error:
            names = [name for name in (*self._inputs, *roles) if table.match(name)]
            raise with_other_problems(error, table, names, self._speller(table, names)) from None

    def _batches(self, table: Table, names: Sequence[str], keep: Sequence[str] = ()) -> Iterator[Batch]:
        """The rows, each column spelled as its cells show, or else as it was in training."""
        for part in table.by_separator():
            speller = self._speller(part, names)
            for batch in speller.batches(part, [*names, *keep]):
                speller.check()
                yield batch
            speller.warn(names)
            part.warn()

    def _speller(self, table: Table, names: Sequence[str]) -> Speller:
        roles, reading = self.target.roles, self.training.reading
        kinds, date_format = self._holdings
        kinds = {} if table.sparse else dict.fromkeys(roles.names, "numbers") | kinds
        if any(isinstance(label, str | bool) for label in self.classes) and not reading.respells(roles.target):
            kinds.pop(roles.target, None)
        kinds = {name: kinds[name] for name in names if name in kinds}
        return Speller(table, kinds, table.options.date_format or date_format, reading, roles.target)

    def predictions(
        self, batch: Batch, scores: np.ndarray, per_exposure: bool = False, threshold: float | None = None
    ) -> np.ndarray:
        """Numbers, or positions in `classes`. Under a log link, an offset of log(exposure) is a factor too."""
        if self.classes:
            return self.target.with_threshold(threshold).predicted_classes(scores)
        with np.errstate(over="ignore"):
            rates = self.target.loss.mean(scores[:, 0])
        return rates if per_exposure else rates * self.target.roles.exposures(batch)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """A column for each of `classes`."""
        return class_probabilities(self.target.loss, scores)

    @property
    def _inputs(self) -> Sequence[str]:
        """The columns that the features are made from."""
        raise NotImplementedError

    @property
    def _holdings(self) -> tuple[dict[str, str], str | None]:
        """Which of those hold "numbers" and which "dates", and the layout of dates that the user gave."""
        raise NotImplementedError

    def _scored(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, np.ndarray]]:
        """The rows with their scores, which include the offset column."""
        raise NotImplementedError
