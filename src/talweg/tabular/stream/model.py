"""A stream's model: a learner, and all that is needed to turn more rows into its own."""

import math
import os
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.threads import in_background
from talweg.errors import InputError, Option
from talweg.incremental.config import LearnerConfig
from talweg.incremental.labels import Labels
from talweg.incremental.learner import OnlineLearner, Scores, learner_arrays, learner_from
from talweg.incremental.memory import COPIES_TO_SAVE, check_room, has_room
from talweg.incremental.state import SparseRows
from talweg.incremental.summary import measures, summarise
from talweg.inputs import LARGEST
from talweg.io.cells import category_key
from talweg.io.sparse.entries import Entries, side_by_side
from talweg.io.sparse.keys import ABSENT, KeyTable
from talweg.io.table import Batch
from talweg.saving import container, serialiser
from talweg.tabular.features.target import Label, Observed, Target, typed_labels
from talweg.tabular.stream.columns import Column, parts, with_transforms
from talweg.tabular.stream.plan import Plan
from talweg.tabular.stream.position import ReadPosition
from talweg.tabular.stream.start import FittedStart
from talweg.wording import counted, listed, quoted

KIND = "stream"
#: Only so many features keep a name for the summary, of at most so many characters, which bounds their memory.
MAX_NAMES, MAX_NAME_LENGTH = 100_000, 100
#: The columns of a learner's responses.
Y, WEIGHT, OFFSET = range(3)
#: So many scores are held at a time. With many classes, a whole batch's could take gigabytes.
SCORES_AT_ONCE = 2**20
#: So many entries take a few milliseconds to learn from, which is worth another thread.
BACKGROUND_ENTRIES = 2**16
#: A fit's level counts for at most so many rows, so that a few new ones do not move it and a drift soon does.
TRUSTED_ROWS = 1000


@dataclass(frozen=True)
class StreamDescription:
    """The JSON of a stream's model file."""

    learner: LearnerConfig
    options: dict[str, Any]
    plan: Plan
    columns: tuple[Column, ...]
    labels: tuple[str, ...]
    two_classes: bool
    rows: int
    position: ReadPosition
    skipped: int = 0
    start: FittedStart | None = None


class PreparedBatch(NamedTuple):
    """A batch that has passed every check, and what it would add to the model."""

    batch: Batch
    parts: list[Entries]
    #: Each row's target, weight and offset. A row that is not to be learned from has no weight.
    responses: np.ndarray
    columns: dict[str, Column]
    labels: Labels

    def between(self, start: int, stop: int) -> "PreparedBatch":
        """The rows from `start` up to `stop`, with the columns and the labels of them all."""
        if stop - start == len(self.batch):
            return self
        found = [each.rows(start, stop) for each in self.parts]
        return self._replace(batch=self.batch.between(start, stop), parts=found, responses=self.responses[start:stop])


class StreamModel:
    """A learner of a table's rows. Its features are known by their keys, which are numbered as rows bring them.

    Parameters
    ----------
    plan : Plan
        What is made of the columns.
    config : LearnerConfig
        The loss, the method and the penalty.
    options : dict
        The command's options, which a resumed run must agree with.
    two_classes : bool
        Whether the loss was a guess that there are two classes, which a third value proves wrong.
    """

    #: How many of `rows_read` were bad, and were passed over. Older pickles lack it.
    skipped = 0
    #: The fit that it went on from, if any, whose scores are offsets to the learner's.
    start: FittedStart | None = None
    #: The rows that another thread is learning from.
    _learning: Future[None] | None = None

    def __init__(self, plan: Plan, config: LearnerConfig, options: dict[str, Any], two_classes: bool) -> None:
        self.plan = plan
        self.options = options
        self.two_classes = two_classes
        self.learner = OnlineLearner(config)
        self.labels = Labels()
        #: The rows of all runs, with those that had no target.
        self.rows_read = 0
        #: Where the last run stopped.
        self.position = ReadPosition()
        self.columns: dict[str, Column] = {}
        #: The features' keys, and the names of the first of them. Feature j has the learner's slot j + 1.
        self.keys = KeyTable()
        self.names: list[str] = []

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "bookmark" in state:  # its name in the first release
            state["position"] = state.pop("bookmark")
        vars(self).update(state)
        self.columns = with_transforms(self.plan, self.columns)

    def __repr__(self) -> str:
        rows = counted(int(self.learner["steps"]), "row")
        return (
            f"<talweg stream model of {quoted(self.plan.roles.target)}: {self.learner.config.loss.name} loss, {rows}>"
        )

    @property
    def measures(self) -> dict[str, float]:
        """The progressive `loss`, with `accuracy` or with `rmse` and `mae`."""
        return measures(self.learner)

    def summary(self) -> str:
        """What it has learned from, how well it has predicted, and the largest effects."""
        read = f"{counted(self.rows_read, 'row')} ({self.plan.layout})"
        facts = [("Target", self.plan.roles.target), ("Read", read)]
        facts += [("Spelling", "; ".join(spelled))] if (spelled := self.plan.reading.described()) else []
        if self.start:
            facts += [("Start", f"a fit of {counted(self.start.rows, 'row')}; the effects below are the changes since")]
        facts += [("Skipped", counted(self.skipped, "bad line"))] if self.skipped else []
        return summarise(self.learner, self.labels, self._slot_name, facts)

    def _slot_name(self, slot: int) -> str:
        return self.names[slot - 1] if slot <= len(self.names) else f"feature {slot}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all of its state, for `talweg.load` and for `talweg stream` to resume from.

        Parameters
        ----------
        path : str or path
            An earlier file of this name stays intact until the new one is complete.
        """
        description = StreamDescription(
            learner=self.learner.config,
            options=self.options,
            plan=self.plan,
            columns=tuple(self.columns[name] for name in sorted(self.columns)),
            labels=tuple(self.labels.codes),
            two_classes=self.two_classes,
            rows=self.rows_read,
            position=self.position,
            skipped=self.skipped,
            start=self.start,
        )
        lines = "\n".join([*self.names, ""]).encode(errors="replace")
        arrays = learner_arrays(self.learner) | {"keys": self.keys.keys, "names": np.frombuffer(lines, np.uint8)}
        serialiser.save(path, KIND, description, arrays)

    def prepare(self, batch: Batch, after: PreparedBatch | None = None) -> PreparedBatch:
        """Check and encode a batch, and change nothing. An error about the batch as a whole names its last row.

        It may come `after` one that has not been learned from yet.
        """
        roles = self.plan.roles
        columns = dict(after.columns if after else self.columns)
        labels = Labels(after.labels.codes if after else self.labels.codes)
        responses = self._responses(batch, labels)
        if self.start:
            responses = self.with_start(batch, responses)
        elif len(labels.codes) > 2 and (responses[:, OFFSET].any() or self.learner["shifted"]):
            raise batch[roles.target].error(
                -1, f"an offset or base needs two classes, and there are {len(labels.codes)}"
            )
        found = parts(self.plan, columns, batch, learning=True)
        if self.plan.pairs and any((np.abs(each.values) > LARGEST).any() for each in found):
            raise batch[roles.target].error(-1, Option("interact"), f" makes a product above {LARGEST:g}, the limit")
        return PreparedBatch(batch, found, responses, columns, labels)

    def with_start(self, batch: Batch, responses: np.ndarray) -> np.ndarray:
        """The responses with an offset for each score, which includes the score of the fit that it went on from."""
        assert self.start
        scores = self.start.scores(batch)
        if scores.shape[1] > 1 and responses[:, OFFSET].any():
            raise batch[self.plan.roles.target].error(-1, "an offset or base needs two classes")
        return np.column_stack([responses[:, :OFFSET], responses[:, OFFSET:] + scores])

    def check_fits(self, ready: PreparedBatch, delay: int) -> None:
        """Raise `InputError` if learning from the batch would make the model too large to save."""
        learner, classes = self.learner, len(ready.labels.codes)
        waiting = min(delay, len(ready.batch) + learner.waiting)
        most = self.keys.count + 1 + sum(len(each.keys) for each in ready.parts)
        if not has_room(learner, most, classes, waiting, COPIES_TO_SAVE):  # else there is no need to count
            self.finish_learning()
            new = KeyTable()
            for each in ready.parts:
                new.add(each.keys[self.keys.find(each.keys) == ABSENT])
            check_room(learner, learner.slots + new.count, classes, waiting, COPIES_TO_SAVE)

    def learn(self, ready: PreparedBatch, delay: int) -> list[Scores]:
        """Predict each row and learn from the one `delay` rows before it. Returns what was predicted."""
        rows = self._accepted(ready)
        scores = list(self.learner.run(rows, delay))
        self.rows_read += len(ready.responses)
        return scores

    def start_learning(self, ready: PreparedBatch, delay: int, then: Callable[[int], None]) -> None:
        """As `learn`, but on another thread if that pays, so that the next batch can be prepared meanwhile.

        `then` is told how many rows have been read. Call `finish_learning` before any other use of the learner.
        """
        # Delayed rows and offsets leave marks on the learner which the checks of the next batch read.
        if (
            delay
            or self.start
            or ready.responses[:, OFFSET].any()
            or sum(len(x.keys) for x in ready.parts) < BACKGROUND_ENTRIES
        ):
            self.learn(ready, delay)
            then(self.rows_read)
            return
        rows = self._accepted(ready)
        self.rows_read = rows_read = self.rows_read + len(ready.responses)

        def learn() -> None:
            list(self.learner.run(rows))
            then(rows_read)

        self._learning = in_background(learn)

    def finish_learning(self) -> None:
        """Wait for `start_learning`, and raise any error that it met."""
        if learning := vars(self).pop("_learning", None):
            learning.result()

    def _accepted(self, ready: PreparedBatch) -> SparseRows:
        """Take in the batch's columns, labels and keys, and have the learner free and with room for them."""
        self.columns, self.labels = ready.columns, ready.labels
        rows = self._rows(ready.parts, ready.responses, add=True)
        self.finish_learning()
        self.learner.reserve(self.keys.count + 1)
        if self.start:
            self.learner.trust_offsets(ready.responses, min(self.start.rows, TRUSTED_ROWS))
        return rows

    def _responses(self, batch: Batch, labels: Labels) -> np.ndarray:
        """Any new classes are added to `labels`."""
        roles, classify = self.plan.roles, self.learner.config.classify
        responses = np.zeros((len(batch), 3))
        usable, _ = roles.usable(batch)
        if len(usable):
            places = slice(None) if len(usable) == len(batch) else batch.rows.searchsorted(usable.rows)
            observed = self._observe_classes(usable, labels) if classify else self.target.observe(usable)
            responses[places, Y] = observed.y
            responses[places, WEIGHT] = observed.weight
        responses[:, OFFSET] = roles.offsets(batch) if classify else self.target.offsets(batch)
        return responses

    def _observe_classes(self, batch: Batch, labels: Labels) -> Observed:
        cells = batch[self.plan.roles.target]
        positions, texts = cells.categories()
        if self.start and None in (known := list(map(self.start.target.code, texts))):
            new = known.index(None)
            message = f"{quoted(texts[new])} is not among the fitted model's classes, {listed(self.classes)}"
            raise cells.error(int((positions == new).argmax()), message)
        if self.two_classes and self.options.get("skip_bad_lines") and len(labels.codes) < 2:
            cells.numbers()  # a stray word must not become the second class, and so make the true one bad
        spellings = {category_key(label): label for label in labels.codes}
        texts = [spellings.setdefault(category_key(text), text) for text in texts]  # a class keeps its first spelling
        if self.two_classes and len(spellings) > 2:
            raise cells.error(
                -1,
                f"the target began as two classes, and now has {listed(list(spellings.values()))}. Start again with ",
                Option("loss", "squared"),
                " for amounts, or with ",
                Option("loss", "logistic"),
                " for more classes",
            )
        labels.add(texts)
        class_weight = self.options.get("class_weight") or {}
        codes = np.array([labels.codes[text] for text in texts], float)
        factors = np.array([class_weight.get(category_key(text), 1.0) for text in texts])
        return Observed(codes[positions], factors[positions] * self.plan.roles.weights(batch))

    def _rows(self, found: list[Entries], responses: np.ndarray, add: bool) -> SparseRows:
        """The rows by the learner's slots. A new key gets a slot if `add`, and otherwise slot 0, which is ignored."""
        if not found:
            return SparseRows(np.zeros(len(responses) + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0), responses)
        whole = side_by_side(found, [0] * len(found))
        slots = self.keys.find(whole.keys)
        slots += np.uint32(1)  # the mark of an absent key wraps round to zero
        if add and not slots.all():
            absent = np.flatnonzero(slots == 0)
            keys = whole.keys[absent]
            first = self.keys.add(keys)
            self._add_names(found, whole, absent[first[: MAX_NAMES - len(self.names)]])
            slots[absent] = self.keys.find(keys) + np.uint32(1)
        return SparseRows(whole.ends, slots, whole.values, responses)

    def _add_names(self, found: list[Entries], whole: Entries, places: np.ndarray) -> None:
        """Name the entries at these places in `whole`, each of whose rows joins the same row of all parts."""
        if not len(places):
            return
        names = np.empty(len(places), object)
        rows = whole.ends.searchsorted(places, "right") - 1
        within = places - whole.ends[rows]
        for part in found:
            lengths = part.ends[rows + 1] - part.ends[rows]
            own = (within >= 0) & (within < lengths)
            if own.any() and part.spell:
                names[own] = part.spell(part.ends[rows[own]] + within[own])
            within -= lengths
        self.names += [name[:MAX_NAME_LENGTH].replace("\n", " ") for name in names.tolist()]

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels that it has learned of, in the order of `predict_proba`'s columns. Empty for a regression."""
        if self.start:
            return self.start.target.labels
        return typed_labels(list(self.labels.codes)[: int(self.learner["classes"])], False)

    @property
    def threshold(self) -> float | None:
        """As in `Target`. Only a fit can have given it one."""
        return self.start.target.threshold if self.start else None

    @property
    def target(self) -> Target:
        """As a fit would have it. A loss whose parameter is in standard deviations has the scale seen so far."""
        loss, learner = self.learner.config.loss, self.learner
        if learner.config.classify and len(self.classes) < 2:
            raise InputError(f"the model has learned of {listed(self.classes) or 'no class'}, and it takes two classes")
        scale = math.sqrt(learner["squares"] / (learner["exposure"] or 1.0)) if learner["delta"] else 1.0
        return Target(self.plan.roles, loss, self.classes, scale=scale or 1.0, threshold=self.threshold)


def read_model(file: container.ModelFile, model_class: type[StreamModel] = StreamModel) -> StreamModel:
    """The model in a file of this `KIND`, as an object of the given class."""
    description = serialiser.restore(StreamDescription, file)
    with container.damage_reported(file.name):
        model = model_class(description.plan, description.learner, description.options, description.two_classes)
        model.learner = learner_from(description.learner, file.arrays, len(description.labels))
        model.labels = Labels(description.labels)
        model.rows_read = description.rows
        model.position = description.position
        model.skipped = description.skipped
        model.start = description.start
        model.columns = with_transforms(model.plan, {column.name: column for column in description.columns})
        model.keys = KeyTable(file.arrays["keys"])
        model.names = file.arrays["names"].tobytes().decode().split("\n")[:-1]
        if model.keys.count + 1 != model.learner.slots:
            raise ValueError("its keys do not match its features")
    return model
