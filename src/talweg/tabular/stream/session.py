"""One run of a stream: from its first row or a saved model, through checkpoints, to its end."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from talweg.errors import InputError
from talweg.incremental.config import LearnerConfig
from talweg.incremental.learner import Scores
from talweg.incremental.summary import format_measures
from talweg.io.arrays import TEXT
from talweg.io.origin import Origin, Pipe
from talweg.io.streaming import Start
from talweg.io.table import Batch
from talweg.maths.losses.registry import classification_loss, loss_names, regression_loss
from talweg.tabular.stream.model import PreparedBatch, StreamModel, portions
from talweg.tabular.stream.plan import Plan, check_loss, chosen_loss, planned
from talweg.tabular.stream.position import PositionTracker, rows_read
from talweg.wording import counted, listed, notes, progress, quoted


class Session:
    def __init__(self, model: StreamModel | None, options: dict[str, Any], sources: Sequence[Origin]) -> None:
        """`options` are those that shape the model. The delay may differ from a saved model's."""
        self.model, self.options, self.plan = model, options, model and model.plan
        piped = any(isinstance(each, Pipe) for each in sources)
        #: The rows of these sources that have been taken, and how many of them an earlier run took.
        self.trail, self.seen = PositionTracker("" if piped else os.path.realpath(sources[0].path)), 0
        if model:
            model.options = options
        self._renamed: dict[str, str] = {}
        self._is_pipe = False

    def run(
        self,
        items: Iterator[Start | Batch],
        answer: Callable[[StreamModel, Batch, list[Scores]], None] | None,
        every: int,
    ) -> Iterator[None]:
        """Predict and learn, and pause after each `every` rows of the model's life. Its state is then whole."""
        for item in items:
            if isinstance(item, Start):
                self._begin(item)
                continue
            if passed := min(max(self.seen - self.trail.rows, 0), len(item)):
                self.trail.add(item.between(0, passed))
                if passed == len(item):
                    continue
            batch = self._named(item.between(passed, len(item)) if passed else item)
            if not (model := self.model or self._first_model(batch, answer is not None)):
                self.trail.add(batch)
                continue
            for rest in portions(model.plan, batch):
                while len(rest):
                    room = min(every - model.rows_read % every, len(rest))
                    ready, fault = _longest(model, rest if room == len(rest) else rest.between(0, room))
                    if ready:
                        scores = model.learn(ready, self.options.get("delay", 0))
                        self.trail.add(ready.batch)
                        if answer:
                            answer(model, ready.batch, scores)
                    if fault:
                        raise fault
                    if not model.rows_read % every:
                        yield
                    rest = rest.between(room, len(rest))
            progress.info("%s: %s", counted(model.rows_read, "row"), format_measures(model.learner))

    def find_place(self, items: Iterable[Start | Batch]) -> None:
        """Look through the files for the rows that the model last read, so that `run` passes over them."""
        assert self.model
        if self.trail.path:
            batches = (item for item in items if isinstance(item, Batch))
            self.seen = rows_read(self.model.position, self.trail.path, batches)
        if self.seen:
            notes.warning("passing over the %s of this that the model has read", counted(self.seen, "row"))
        else:
            notes.warning("taking all of this as new, after the model's %s", counted(self.model.rows_read, "row"))

    def save(self, path: str) -> None:
        assert self.model
        if self.trail.rows > self.seen:
            self.model.position = self.trail.position()
        self.model.save(path)

    def _begin(self, start: Start) -> None:
        """Match a source's columns to the plan's."""
        table, self._is_pipe = start.table, start.is_pipe
        self.plan = plan = self.plan or planned(table, start.is_pipe, self.options)
        self._renamed = {}
        if plan.sparse != table.sparse:
            raise InputError(f"{table.source} is read as {table.layout}, and the stream began as {plan.layout}")
        if table.sparse:
            return
        if table.positional and not plan.omits_missing:
            if len(table.names) != len(plan.columns):
                raise InputError(
                    f"{table.source} has {counted(len(table.names), 'column')} and no header, and the stream began "
                    f"with {listed(plan.columns, 20)}. Say which is which with --names"
                )
            self._renamed = dict(zip(table.names, plan.columns, strict=True))
            if not plan.positional:
                notes.warning("%s has no header, so its columns are taken in the order of the first", table.source)
        elif not table.omits_missing:
            wanted = [*plan.roles.names, *(self.model.columns if self.model and not plan.omits_missing else ())]
            self._renamed = {table.find(name, taken=wanted): name for name in wanted}

    def _named(self, batch: Batch) -> Batch:
        assert self.plan
        records = batch.records
        if self._renamed:
            records = records.rename_columns([self._renamed.get(name, name) for name in records.schema.names])
        for name in set(self.plan.roles.names).difference(records.schema.names):
            records = records.append_column(name, pa.nulls(len(batch), TEXT))
        return replace(batch, records=records)

    def _first_model(self, batch: Batch, answering: bool) -> StreamModel | None:
        """None while there has been no target to choose a loss by."""
        plan, options = self.plan, self.options
        assert isinstance(plan, Plan)
        loss, guessed, classes = options.get("loss"), False, options.get("classes", ())
        if loss is None:
            if not classes and batch[plan.roles.target].missing().all():
                if answering:
                    raise InputError(f"{batch.source} starts without a target to choose the loss by: give --loss")
                return None
            loss, why, guessed = chosen_loss(plan, batch, self._is_pipe, classes)
            notes.warning("predicting %s with %s loss, %s", quoted(plan.roles.target), loss, why)
        check_loss(loss, options)
        self.model = model = StreamModel(plan, recipe_for(loss, options, bool(plan.sparse)), options, guessed)
        model.rows_read = self.trail.rows
        model.labels.declare(classes, model.learner)
        return model


def recipe_for(loss: str, options: dict[str, Any], sparse: bool = False) -> LearnerConfig:
    def given(*names: str) -> dict[str, Any]:
        return {name: options[name] for name in names if name in options}

    classify = loss in loss_names(classifies=True)
    chosen = classification_loss(loss, 2) if classify else regression_loss(loss, **given("power", "quantile", "delta"))
    peaks = sparse and options.get("optimizer", "auto") != "auto"
    return LearnerConfig(chosen, classify, peaks=peaks, **given("optimizer", "alpha", "l1_ratio"))


def _longest(model: StreamModel, batch: Batch) -> tuple[PreparedBatch | None, InputError | None]:
    """The rows up to the first bad one, and what is wrong with that one."""
    try:
        return model.prepare(batch), None
    except InputError as error:
        fault = error
    ready, good, bad = None, 0, len(batch)
    while bad - good > 1:
        try:
            ready, good = model.prepare(batch.between(0, (good + bad) // 2)), (good + bad) // 2
        except InputError as error:
            fault, bad = error, (good + bad) // 2
    return ready, fault
