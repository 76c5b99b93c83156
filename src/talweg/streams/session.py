"""One run of a stream: from its first row or a saved model, through checkpoints, to its end."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from talweg.errors import InputError
from talweg.incremental.learner import Scores
from talweg.incremental.recipe import Recipe
from talweg.incremental.summary import standing
from talweg.maths.named_losses import CLASSIFICATION, classification_loss, regression_loss
from talweg.streams.chunks import Pipe
from talweg.streams.model import Prepared, Progress, StreamModel, portions
from talweg.streams.plan import Plan, check_loss, chosen_loss, planned
from talweg.streams.reading import Start
from talweg.tables.arrays import TEXT
from talweg.tables.origin import Origin
from talweg.tables.table import Batch
from talweg.wording import counted, listed, notes, progress, quoted

#: Bytes at the start of a file by which it is known again.
FINGERPRINT = 2**16


class Session:
    def __init__(self, model: StreamModel | None, options: dict[str, Any], sources: Sequence[Origin]) -> None:
        """`options` are those that shape the model. The delay may differ from a saved model's."""
        self.model, self.options, self.plan = model, options, model and model.plan
        files = () if any(isinstance(each, Pipe) for each in sources) else tuple(each.path for each in sources)
        size = sum(map(os.path.getsize, files))
        self.here = Progress(files=files, size=size, checksum=_checksum(files, size))
        #: Rows of these sources that have been taken, and how many of them an earlier run took.
        self.position, self.seen = 0, self._seen(model.progress) if model else 0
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
            passed = min(max(self.seen - self.position, 0), len(item))
            self.position += passed
            batch = self._named(item.between(passed, len(item)) if passed else item)
            if not (len(batch) and (model := self.model or self._first_model(batch, answer is not None))):
                self.position += len(batch)
                continue
            for rest in portions(model.plan, batch):
                while len(rest):
                    room = min(every - model.progress.rows % every, len(rest))
                    ready, fault = _longest(model, rest if room == len(rest) else rest.between(0, room))
                    if ready:
                        scores = model.learn(ready, self.options.get("delay", 0))
                        self.position += len(ready.batch)
                        if answer:
                            answer(model, ready.batch, scores)
                    if fault:
                        raise fault
                    if not model.progress.rows % every:
                        yield
                    rest = rest.between(room, len(rest))
            progress.info("%s: %s", counted(model.progress.rows, "row"), standing(model.learner))

    def save(self, path: str, finished: bool = False) -> None:
        assert self.model
        position = max(self.position, self.seen)
        self.model.progress = replace(self.here, rows=self.model.progress.rows, position=position, finished=finished)
        self.model.save(path)

    def _seen(self, last: Progress) -> int:
        """Files that a run did not finish, or that have grown since, are taken up where it stopped."""
        here = self.here
        if not here.files or last.files != here.files[: len(last.files)] or not last.files:
            return 0
        if here.size < last.size or _checksum(here.files, last.size) != last.checksum:
            return 0
        if last.finished and here.size == last.size:
            notes.warning("the model has read all of this before, so this is another pass")
            return 0
        notes.warning("passing over the %s of this that the model has read", counted(last.position, "row"))
        return last.position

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
        model.progress = Progress(rows=self.position)
        model.labels.declare(classes, model.learner)
        return model


def recipe_for(loss: str, options: dict[str, Any], sparse: bool = False) -> Recipe:
    def given(*names: str) -> dict[str, Any]:
        return {name: options[name] for name in names if name in options}

    classify = loss in CLASSIFICATION
    chosen = classification_loss(loss, 2) if classify else regression_loss(loss, **given("power", "quantile", "delta"))
    peaks = sparse and options.get("optimizer", "auto") != "auto"
    return Recipe(chosen, classify, peaks=peaks, **given("optimizer", "alpha", "l1_ratio"))


def _longest(model: StreamModel, batch: Batch) -> tuple[Prepared | None, InputError | None]:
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


def _checksum(files: Sequence[str], size: int) -> int:
    if not files:
        return 0
    with open(files[0], "rb") as file:
        return zlib.crc32(file.read(min(size, FINGERPRINT)))
