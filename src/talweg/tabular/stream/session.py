"""One run of a stream: from its first row or a saved model, through checkpoints, to its end."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from talweg.errors import InputError, Option
from talweg.incremental.learner import Scores
from talweg.incremental.summary import format_measures
from talweg.io.arrays import TEXT
from talweg.io.origin import Origin, Pipe
from talweg.io.streaming import SourceStart
from talweg.io.table import Batch
from talweg.maths.losses.registry import make_loss
from talweg.tabular.features.spec import LOSS_FOR_CLASSES, MAX_LISTED_COLUMNS
from talweg.tabular.stream.model import PreparedBatch, StreamModel, portions
from talweg.tabular.stream.options import StreamOptions
from talweg.tabular.stream.plan import LossChoice, Plan, choose_loss, make_plan
from talweg.tabular.stream.position import PositionTracker, rows_read
from talweg.wording import counted, listed, notes, progress, quoted

#: Takes the model, some rows, and what it predicted for them before it learned from them.
PredictionSink = Callable[[StreamModel, Batch, list[Scores]], None]


class Session:
    """Feeds the rows of some sources to a model, which it makes at the first target unless one is given.

    Parameters
    ----------
    model : StreamModel or None
        A saved model to resume.
    options : StreamOptions
        With a saved model they include its own. Only the delay may differ from what it had.
    sources : sequence of Origin
        The files or pipes that this run reads.
    """

    def __init__(self, model: StreamModel | None, options: StreamOptions, sources: Sequence[Origin]) -> None:
        self.model = model
        self.options = options
        self.plan = model.plan if model else None
        piped = any(isinstance(each, Pipe) for each in sources)
        #: The rows of these sources that have been taken.
        self.tracker = PositionTracker("" if piped else os.path.realpath(sources[0].path))
        #: How many rows at their start an earlier run took.
        self.already_read = 0
        if model:
            model.options = dict(options.given)
        #: About the source that is being read: the plan's names for its columns, and whether it is a pipe.
        self._renamed: dict[str, str] = {}
        self._is_pipe = False

    def run(self, items: Iterator[SourceStart | Batch], sink: PredictionSink | None, every: int) -> Iterator[None]:
        """Predict each row, and then learn from it.

        Parameters
        ----------
        items : iterator of SourceStart or Batch
            The start of each source, followed by its batches.
        sink : callable or None
            Takes the predictions.
        every : int
            It pauses after each so many rows of the model's life.

        Yields
        ------
        None
            At each pause, when the model's state is whole and can be saved.
        """
        for item in items:
            if isinstance(item, SourceStart):
                self._begin_source(item)
                continue
            unread = self._skip_already_read(item)
            if unread is None:
                continue
            batch = self._with_planned_names(unread)
            model = self.model or self._first_model(batch, predicting=sink is not None)
            if model is None:
                self.tracker.add(batch)
                continue
            for portion in portions(model.plan, batch):
                yield from self._learn(model, portion, sink, every)
            progress.info("%s: %s", counted(model.rows_read, "row"), format_measures(model.learner))

    def find_position(self, items: Iterable[SourceStart | Batch]) -> None:
        """Look through the files for the rows that the model last read, so that `run` skips them."""
        assert self.model
        if self.tracker.path:
            batches = (item for item in items if isinstance(item, Batch))
            self.already_read = rows_read(self.model.position, self.tracker.path, batches)
        if self.already_read:
            notes.warning("passing over the %s of this that the model has read", counted(self.already_read, "row"))
        else:
            notes.warning("taking all of this as new, after the model's %s", counted(self.model.rows_read, "row"))

    def save(self, path: str) -> None:
        """Write a checkpoint, which holds the position reached if any row was new."""
        assert self.model
        if self.tracker.rows > self.already_read:
            self.model.position = self.tracker.position()
        self.model.save(path)

    def _skip_already_read(self, batch: Batch) -> Batch | None:
        """The rows that no earlier run took, or None if it took them all."""
        skipped = min(self.already_read - self.tracker.rows, len(batch))
        if skipped <= 0:
            return batch
        self.tracker.add(batch.between(0, skipped))
        return batch.between(skipped, len(batch)) if skipped < len(batch) else None

    def _learn(self, model: StreamModel, batch: Batch, sink: PredictionSink | None, every: int) -> Iterator[None]:
        """The rows before a bad one are learned from before its error is raised."""
        while len(batch):
            count = min(every - model.rows_read % every, len(batch))
            valid, error = _valid_prefix(model, batch if count == len(batch) else batch.between(0, count))
            if valid:
                scores = model.learn(valid, self.options.online.delay)
                self.tracker.add(valid.batch)
                if sink:
                    sink(model, valid.batch, scores)
            if error:
                raise error
            if model.rows_read % every == 0:
                yield
            batch = batch.between(count, len(batch))

    def _begin_source(self, start: SourceStart) -> None:
        """Match a source's columns to the plan's."""
        table = start.table
        self.plan = plan = self.plan or make_plan(table, start.is_pipe, self.options.columns)
        self._is_pipe = start.is_pipe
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


def _valid_prefix(model: StreamModel, batch: Batch) -> tuple[PreparedBatch | None, InputError | None]:
    """The rows up to the first bad one, which bisection finds, and what is wrong with that one."""
    try:
        return model.prepare(batch), None
    except InputError as error:
        first_error = error
    valid = None
    good, bad = 0, len(batch)  # the lengths of a prefix that is known to be valid, and of one that is known not to be
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            valid = model.prepare(batch.between(0, middle))
            good = middle
        except InputError as error:
            first_error = error
            bad = middle
    return valid, first_error
