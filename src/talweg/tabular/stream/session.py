"""One run of a stream: from its first row or a saved model, through checkpoints, to its end."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from talweg.errors import NEXT_LINE, InputError, Option
from talweg.incremental.learner import Scores
from talweg.incremental.summary import format_measures
from talweg.io.arrays import TEXT
from talweg.io.origin import Origin, Pipe
from talweg.io.streaming import SourceStart, StreamItem, UnreadableRows
from talweg.io.table import Batch
from talweg.maths.losses.registry import make_loss
from talweg.tabular.features.spec import LOSS_FOR_CLASSES, MAX_LISTED_COLUMNS, checked_date_format
from talweg.tabular.reading.speller import TwoReadings
from talweg.tabular.stream.columns import portions
from talweg.tabular.stream.journal import Journal
from talweg.tabular.stream.model import SCORES_AT_ONCE, PreparedBatch, StreamModel
from talweg.tabular.stream.options import StreamOptions
from talweg.tabular.stream.plan import LossChoice, Plan, choose_loss, make_plan
from talweg.tabular.stream.position import PositionTracker, rows_read
from talweg.tabular.stream.screening import Faults, bad_rows, stray_words, valid_prefix
from talweg.tabular.stream.source import SourceWatch
from talweg.wording import counted, listed, notes, progress, quoted

#: So many skipped lines get a note each. After them, only each power of ten does.
NOTED_SKIPS = 10


class PredictionSink(Protocol):
    """Where a stream's predictions go."""

    #: How many rows it has delivered.
    rows: int

    def write(self, model: StreamModel, batch: Batch, good: np.ndarray, scores: list[Scores]) -> None:
        """Take some rows, and what the model predicted for the `good` ones before it learned from them."""

    def sync(self, model: StreamModel) -> None:
        """Make the rows so far as lasting as a saved model is."""


class Session:
    """Feeds the rows of some sources to a model, which it makes at the first target unless one is given.

    Parameters
    ----------
    model : StreamModel or None
        A saved model to resume.
    options : StreamOptions
        With a saved model they include its own, of which only those in `MAY_CHANGE` may differ.
    sources : sequence of Origin
        The files or pipes that this run reads.
    sink : PredictionSink, optional
        Takes the predictions.
    rewinds : bool
        Whether to keep what `rewind` needs.
    """

    def __init__(
        self,
        model: StreamModel | None,
        options: StreamOptions,
        sources: Sequence[Origin],
        sink: PredictionSink | None = None,
        rewinds: bool = False,
    ) -> None:
        self.model = model
        self.options = options
        self.sink = sink
        self.plan = model.plan if model else None
        piped = any(isinstance(each, Pipe) for each in sources)
        #: The rows of these sources that have been taken.
        self.tracker = PositionTracker("" if piped else os.path.realpath(sources[0].path))
        #: How many rows at their start an earlier run took.
        self.already_read = 0
        self.has_rows = False
        if model:
            model.options = dict(options.given)
            self.plan = model.plan = replace(model.plan, date_format=checked_date_format(options.columns.date_format))
        self._wants_classes = bool(options.online.classes or (options.loss and options.loss.classifies))
        #: About the source that is being read: the plan's names for its columns, and whether it is a pipe.
        self._renamed: dict[str, str] = {}
        self._is_pipe = False
        self._watch: SourceWatch | None = None
        #: Its rows from a last one that may be a total, their faults, and the error for that one.
        self._total: tuple[Batch, Faults, InputError] | None = None
        self._rewinds = rewinds and sink is not None
        self._journal: Journal | None = None
        #: The rows that have been given to the sink.
        self._answered = 0
        #: Rows that were skipped before there was a model, and the number of this run's skipped rows.
        self._early: list[Batch] = []
        self._skips = 0

    def run(self, items: Iterator[StreamItem], every: int) -> Iterator[None]:
        """Predict each row, and then learn from it.

        Parameters
        ----------
        items : iterator
            What a `StreamReader` gives.
        every : int
            It pauses after each so many rows of the model's life.

        Yields
        ------
        None
            At each pause, when the model's state is whole and can be saved.
        """
        faults: Faults = {}
        try:
            for item in items:
                if isinstance(item, SourceStart):
                    yield from self._end_source(every)
                    self._begin_source(item)
                elif isinstance(item, UnreadableRows):
                    faults = dict(item.errors)
                else:
                    yield from self._receive(item, faults, every)
                    faults = {}
            yield from self._end_source(every)
        except InputError as error:
            # An error without a line is about the whole stream, but for a list in JSON, which names only its column.
            is_of_one_line = error.line or (error.column and self.plan and self.plan.omits_missing)
            if self.options.skip_bad_lines or not is_of_one_line:
                raise
            whole = self._watch.with_other_problems(error, self.plan) if self._watch and self.plan else error
            if isinstance(error, TwoReadings):
                raise whole from None
            between = NEXT_LINE if NEXT_LINE in whole.message else ". "
            raise whole.suffixed(between, "To pass over such lines, give ", Option("skip_bad_lines", True)) from None
        finally:
            if self.model:
                self.model.finish_learning()
        if self.sink and self.model:
            self.sink.sync(self.model)

    def rewind(self) -> bool:
        """Take back the rows whose predictions were not delivered. Returns whether the model can then be saved."""
        assert self.model
        if self.sink:
            with contextlib.suppress(InputError, OSError):  # whatever it could not do shows in its count
                self.sink.sync(self.model)
        lost = self._answered - self.sink.rows if self.sink else 0
        if not lost:
            return True
        journal = self._journal
        if journal is None or (kept := self.model.rows_read - lost - journal.start) < 0:
            return False
        self.sink, self.model, self._rewinds = None, None, False  # frees the model before its copy is made
        self.model, self.tracker = model, _ = journal.restored()
        for batch, good in journal.batches(kept):
            self._take(model, batch, good, model.prepare(batch.where(good)) if good.any() else None)
        model.finish_learning()
        return True

    def find_position(self, items: Iterable[StreamItem]) -> None:
        """Look through the files for the rows that the model last read, so that `run` skips them."""
        assert self.model
        if self.tracker.path:
            batches = (item for item in items if isinstance(item, Batch))
            self.already_read = rows_read(self.model.position, self.tracker.path, batches)
        if self.already_read:
            notes.warning("passing over the %s of this that the model has read", counted(self.already_read, "row"))
        else:
            notes.warning("taking all of this as new, after the model's %s", counted(self.model.rows_read, "row"))

    def save(self, path: str, finished: bool) -> None:
        """Write a checkpoint, which holds the position reached if any row was new. The predictions go first."""
        assert self.model
        if self.sink:
            self.sink.sync(self.model)
        if self.tracker.rows > self.already_read:
            self.model.position = replace(self.tracker.position(), unfinished=not finished)
        self.model.save(path)

    def _receive(self, batch: Batch, faults: Faults, every: int) -> Iterator[None]:
        """A last row that is the sum of those above it waits, until it is known whether another row follows."""
        assert self.plan
        assert self._watch
        model = self.model
        batch, self.plan = self._watch.spelled(
            self._with_planned_names(batch),
            self.plan,
            model.columns if model else {},
            model.learner.config.classify if model else self._wants_classes,
        )
        if model:
            model.plan = self.plan
        parts = [self._total[:2]] if self._total else []
        self._total = None
        if total := self._watch.total(batch):
            place, error = total
            self._total = batch.between(place, len(batch)), faults, error
            batch = batch.between(0, place)
        for part, its_faults in (*parts, (batch, faults)):
            if len(part) and (unread := self._skip_already_read(part)):
                yield from self._read(unread, its_faults, every)

    def _end_source(self, every: int) -> Iterator[None]:
        if self._total:
            (rows, faults, error), self._total = self._total, None
            if unread := self._skip_already_read(rows):
                yield from self._read(unread, {**faults, int(rows.rows[0]): error}, every)
        if self._watch:
            self._watch.warn()

    def _skip_already_read(self, batch: Batch) -> Batch | None:
        """The rows that no earlier run took, or None if it took them all."""
        skipped = min(self.already_read - self.tracker.rows, len(batch))
        if skipped <= 0:
            return batch
        self.tracker.add(batch.between(0, skipped))
        return batch.between(skipped, len(batch)) if skipped < len(batch) else None

    def _read(self, batch: Batch, faults: Faults, every: int) -> Iterator[None]:
        """Take a batch of new rows, among which the reader has found these `faults`."""
        self.has_rows = True
        stop = None
        if self.options.skip_bad_lines:
            faults = self._stray_words(batch) | faults
        elif not (good := _good(batch, faults)).all():
            stop = faults[int(batch.rows[good.argmin()])]
            batch = batch.between(0, int(good.argmin()))
        if model := self.model or self._model_for(batch, faults):
            for portion in portions(model.plan, batch) if len(batch) else ():
                yield from self._learn(model, portion, faults, every)
        if stop:
            raise stop

    def _stray_words(self, batch: Batch) -> Faults:
        """The cells that would give a new column the wrong type, or the target the wrong loss."""
        plan = self.plan
        assert plan
        settled = {*plan.roles.names, *plan.ignored, *plan.text, *(self.model.columns if self.model else ())}
        if not (self.model or self.options.loss or self.options.online.classes):
            settled.remove(plan.roles.target)
        new = (field.name for field in batch.records.schema if not pa.types.is_nested(field.type))
        names = [name for name in new if name not in settled and name not in plan.categorical and not plan.sparse]
        return {row: error for name in names for row, error in stray_words(batch[name]).items()}

    def _model_for(self, batch: Batch, faults: Faults) -> StreamModel | None:
        """The first model, if the batch has a target to choose its loss by. Otherwise the batch is dealt with here."""
        good = _good(batch, faults)
        model = self._first_model(batch.where(good), predicting=self.sink is not None) if good.any() else None
        if model:
            model.skipped = self._skips - sum(map(len, self._early))
            for each in self._early:
                self._take(model, each, np.zeros(len(each), bool), None)
            self._early.clear()
        elif len(batch):
            self._note_skips(batch, good, faults)
            if self.sink:  # they are all bad, and each is owed its empty prediction
                self._early.append(batch)
            else:
                self.tracker.add(batch)
        return model

    def _learn(self, model: StreamModel, batch: Batch, faults: Faults, every: int) -> Iterator[None]:
        """The rows before an error are learned from before it is raised."""
        while len(batch):
            count = min(every - model.rows_read % every, len(batch))
            rows = batch if count == len(batch) else batch.between(0, count)
            good, ready, error = self._screened(model, rows, faults)
            if ready:
                model.check_fits(ready, self.options.online.delay)
            if len(good):
                rows = rows.between(0, len(good)) if error else rows
                self._note_skips(rows, good, faults)
                self._take(model, rows, good, ready)
            if error:
                raise error
            if model.rows_read % every == 0:
                model.finish_learning()
                yield
            batch = batch.between(count, len(batch))

    def _screened(
        self, model: StreamModel, batch: Batch, faults: Faults
    ) -> tuple[np.ndarray, PreparedBatch | None, InputError | None]:
        """Which rows are good, up to any error that stops the stream; those rows; and the error. Adds to `faults`."""
        good = _good(batch, faults)
        if self.options.skip_bad_lines and good.any():
            try:
                return good, model.prepare(batch.where(good)), None
            except InputError:
                faults |= bad_rows(model, batch.where(good))
                good = _good(batch, faults)
        if not good.any():
            return good, None, None
        ready, error = valid_prefix(model, batch.where(good))
        if error:
            good = good[: np.flatnonzero(good)[len(ready.batch) if ready else 0]]
        return good, ready, error

    def _take(self, model: StreamModel, batch: Batch, good: np.ndarray, ready: PreparedBatch | None) -> None:
        """Learn from the good rows, which are `ready`, count the others, and answer them all."""
        is_delivered = self.sink is not None and self.sink.rows == self._answered
        if self._rewinds and is_delivered and (self._journal is None or self._journal.is_full):
            self._journal = None  # the old copy goes before the new one is made
            self._journal = Journal(model, self.tracker)
        good_above = np.arange(len(good) + 1) if good.all() else np.append(0, good.cumsum())
        step = SCORES_AT_ONCE // max(len(ready.labels.codes) if ready else 0, 1)
        for start in range(0, len(batch), step):
            stop = min(start + step, len(batch))
            rows = batch if stop - start == len(batch) else batch.between(start, stop)
            first, last = good_above[[start, stop]].tolist()
            scores = self._scores(model, ready.between(first, last)) if ready and last > first else []
            model.rows_read += len(rows) - (last - first)
            model.skipped += len(rows) - (last - first)
            self.tracker.add(rows)
            if self.sink:
                if self._journal:
                    self._journal.add(rows, good[start:stop])
                self._answered += len(rows)
                self.sink.write(model, rows, good[start:stop], scores)

    def _scores(self, model: StreamModel, ready: PreparedBatch) -> list[Scores]:
        """Learn from some rows. If nobody wants their predictions, nobody waits for them."""

        def show_progress(rows: int) -> None:
            progress.info("%s: %s", counted(rows, "row"), format_measures(model.learner))

        if self.sink is None:
            model.start_learning(ready, self.options.online.delay, show_progress)
            return []
        scores = model.learn(ready, self.options.online.delay)
        show_progress(model.rows_read)
        return scores

    def _note_skips(self, batch: Batch, good: np.ndarray, faults: Faults) -> None:
        for row in batch.rows[~good].tolist():
            self._skips += 1
            if self._skips <= NOTED_SKIPS:
                notes.warning("skipped %s", faults[row])
            elif str(self._skips).rstrip("0") == "1":
                notes.warning("skipped %s so far, the last at %s", counted(self._skips, "bad line"), faults[row])

    def _begin_source(self, start: SourceStart) -> None:
        """Match a source's columns to the plan's."""
        table = start.table
        self.plan = plan = self.plan or make_plan(table, start.is_pipe, self.options.columns)
        self._is_pipe = start.is_pipe
        self._watch = SourceWatch(start, plan)
        self._renamed = {}
        if plan.sparse != table.sparse:
            raise InputError(f"{table.source} is read as {table.layout}, and the stream began as {plan.layout}")
        if table.sparse:
            return
        if table.positional and not plan.omits_missing:
            if len(table.names) != len(plan.columns):
                raise InputError(
                    f"{table.source} has {counted(len(table.names), 'column')} and no header, and the stream began "
                    f"with {listed(plan.columns, MAX_LISTED_COLUMNS)}. Say which is which with ",
                    Option("names"),
                )
            self._renamed = dict(zip(table.names, plan.columns, strict=True))
            if not plan.positional:
                notes.warning("%s has no header, so its columns are taken in the order of the first", table.source)
        elif not table.omits_missing:
            features = self.model.columns if self.model and not plan.omits_missing else ()
            wanted = [*plan.roles.names, *features]
            self._renamed = {table.find(name, taken=wanted): name for name in wanted}

    def _with_planned_names(self, batch: Batch) -> Batch:
        """With the plan's names for its columns, and with empty cells for any role that it lacks."""
        assert self.plan
        records = batch.records
        if self._renamed:
            records = records.rename_columns([self._renamed.get(name, name) for name in records.schema.names])
        for name in set(self.plan.roles.names).difference(records.schema.names):
            records = records.append_column(name, pa.nulls(len(batch), TEXT))
        return replace(batch, records=records)

    def _first_model(self, batch: Batch, predicting: bool) -> StreamModel | None:
        """None while there has been no target to choose a loss by."""
        plan, options = self.plan, self.options
        assert plan
        loss, two_classes = options.loss, False
        if loss is None:
            choice = self._choose_loss(plan, batch, predicting)
            if choice is None:
                return None
            loss, two_classes = make_loss(choice.name), choice.assumes_two_classes
        for name, value in (("classes", options.online.classes), ("class_weight", options.model.class_weight)):
            if value and not loss.classifies:
                raise InputError(Option(name), f" needs a loss for classes, but the loss is {quoted(loss.name)}")
        config = options.learner_config(loss, sparse=bool(plan.sparse))
        self.model = model = StreamModel(plan, config, dict(options.given), two_classes)
        model.rows_read = self.tracker.rows
        model.labels.declare(options.online.classes, model.learner)
        return model

    def _choose_loss(self, plan: Plan, batch: Batch, predicting: bool) -> LossChoice | None:
        if self.options.online.classes:
            choice = LossChoice(LOSS_FOR_CLASSES, ("because classes were given",))
        elif not batch[plan.roles.target].missing().all():
            choice = choose_loss(plan, batch, self._is_pipe)
        elif predicting:
            raise InputError(f"{batch.source} starts without a target to choose the loss by: give ", Option("loss"))
        else:
            return None
        # Each piece of the reason is an argument of its own, so that the command can respell any option.
        template = "predicting %s with %s loss, " + "%s" * len(choice.why)
        notes.warning(template, quoted(plan.roles.target), choice.name, *choice.why)
        return choice


def _good(batch: Batch, faults: Faults) -> np.ndarray:
    """Whether each row has no fault."""
    return ~np.isin(batch.rows, list(faults)) if faults else np.ones(len(batch), bool)
