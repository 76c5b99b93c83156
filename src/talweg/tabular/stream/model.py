"""A stream's model: a learner, and all that is needed to turn more rows into its own."""

import math
import os
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.incremental.config import LearnerConfig
from talweg.incremental.labels import Labels
from talweg.incremental.learner import OnlineLearner, Scores, learner_arrays, learner_from
from talweg.incremental.saving import described, rebuilt
from talweg.incremental.state import SparseRows
from talweg.incremental.summary import measures, summarise
from talweg.inputs import LARGEST
from talweg.io.cells import category_key
from talweg.io.sparse.entries import Entries, side_by_side
from talweg.io.sparse.keys import KeyTable
from talweg.io.table import Batch
from talweg.saving import container
from talweg.saving.rebuilding import rebuild
from talweg.tabular.features.target import Label, Target, typed_labels
from talweg.tabular.stream.columns import Column, parts
from talweg.tabular.stream.plan import Plan
from talweg.tabular.stream.position import ReadPosition
from talweg.wording import counted, listed, quoted

KIND = "stream"
#: The features that keep their names, for the summary.
MAX_NAMES = 100_000


@dataclass(frozen=True)
class Description:
    plan: Plan
    columns: tuple[Column, ...]
    labels: tuple[str, ...]
    two_classes: bool
    rows: int
    bookmark: ReadPosition


class Prepared(NamedTuple):
    """A batch that has passed every check, and what it would add to the model."""

    batch: Batch
    parts: list[Entries]
    facts: np.ndarray
    columns: dict[str, Column]
    labels: Labels


class StreamModel:
    """Its features are known by their keys, which are numbered in the order in which rows bring them."""

    def __init__(self, plan: Plan, recipe: LearnerConfig, options: dict[str, Any], two_classes: bool) -> None:
        """`options` are the command's. With `two_classes` the loss was a guess, which a third value proves wrong."""
        self.plan, self.options, self.two_classes = plan, options, two_classes
        self.learner, self.labels = OnlineLearner(recipe), Labels()
        #: The rows of all runs, with those that had no target, and where the last run stopped.
        self.rows_read, self.bookmark = 0, ReadPosition()
        self.columns: dict[str, Column] = {}
        self.keys, self.names = KeyTable(), list[str]()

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
        names = self.names
        return summarise(
            self.learner, self.labels, lambda j: names[j - 1] if j <= len(names) else f"feature {j}", facts
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all of its state. An earlier file of that name stays intact until the new one is complete."""
        columns = tuple(self.columns[name] for name in sorted(self.columns))
        own = Description(self.plan, columns, tuple(self.labels.codes), self.two_classes, self.rows_read, self.bookmark)
        whole = asdict(own) | {"recipe": described(self.learner.config), "options": self.options}
        names = np.frombuffer("".join(name + "\n" for name in self.names).encode(errors="replace"), np.uint8)
        container.write(path, KIND, whole, learner_arrays(self.learner) | {"keys": self.keys.keys, "names": names})

    def prepare(self, batch: Batch) -> Prepared:
        """Changes nothing. A fault of the batch as a whole is laid to its last row."""
        roles, columns, labels = self.plan.roles, dict(self.columns), Labels(self.labels.codes)
        facts, usable = np.zeros((len(batch), 3)), roles.usable(batch)[0]
        if len(usable):
            places = batch.rows.searchsorted(usable.rows)
            observed = self._classes(usable, labels) if self.learner.config.classify else self.target.observe(usable)
            facts[places, 0], facts[places, 1] = observed
        facts[:, 2] = roles.offsets(batch) if self.learner.config.classify else self.target.offsets(batch)
        if len(labels.codes) > 2 and (facts[:, 2].any() or self.learner["shifted"]):
            place = batch[roles.target].place(-1)
            raise InputError(f"{place}: an offset or base needs two classes, and there are {len(labels.codes)}")
        found = parts(self.plan, columns, batch, learning=True)
        if self.plan.pairs and any((np.abs(each.values) > LARGEST).any() for each in found):
            raise InputError(
                f"{batch[roles.target].place(-1)}: --interact makes a product above {LARGEST:g}, the limit"
            )
        return Prepared(batch, found, facts, columns, labels)

    def learn(self, ready: Prepared, delay: int) -> list[Scores]:
        """Returns what was predicted for each row."""
        self.columns, self.labels = ready.columns, ready.labels
        scores = list(self.learner.run(self._rows(ready.parts, ready.facts, add=True), delay))
        self.rows_read += len(ready.facts)
        return scores

    def _classes(self, batch: Batch, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        cells, factors = batch[self.plan.roles.target], self.options.get("class_weight") or {}
        positions, texts = cells.categories()
        spelled = {category_key(label): label for label in labels.codes}
        texts = [spelled.setdefault(category_key(text), text) for text in texts]
        if self.two_classes and len(spelled) > 2:
            raise InputError(
                f"{cells.place(-1)}: the target began as two classes, and now has {listed(list(spelled.values()))}. "
                "Start again with --loss squared for amounts, or with --loss logistic for more classes"
            )
        labels.add(texts)
        codes, weights = np.array([(labels.codes[text], factors.get(category_key(text), 1.0)) for text in texts]).T
        return codes[positions], weights[positions] * self.plan.roles.weights(batch)

    def _rows(self, found: list[Entries], facts: np.ndarray, add: bool) -> SparseRows:
        if not found:
            return SparseRows(np.zeros(len(facts) + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0), facts)
        whole = side_by_side(found, [0] * len(found))
        slots = self.keys.find(whole.keys)
        slots += np.uint32(1)  # an absent key becomes slot 0
        if add and not slots.all():
            keys = whole.keys[absent := np.flatnonzero(slots == 0)]
            first = self.keys.add(keys)
            self._name(found, whole, absent[first[: MAX_NAMES - len(self.names)]])
            slots[absent] = self.keys.find(keys) + np.uint32(1)
            self.learner.reserve(self.keys.count + 1)
        return SparseRows(whole.ends, slots, whole.values, facts)

    def _name(self, found: list[Entries], whole: Entries, places: np.ndarray) -> None:
        rows, names = whole.ends.searchsorted(places, "right") - 1, np.empty(len(places), object)
        within = places - whole.ends[rows]
        for part in found if len(places) else ():
            lengths = part.ends[rows + 1] - part.ends[rows]
            if (own := (within >= 0) & (within < lengths)).any() and part.spell:
                names[own] = part.spell(part.ends[rows[own]] + within[own])
            within -= lengths
        self.names += [name[:100].replace("\n", " ") for name in names.tolist()]

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels that it has learned of, in the order of `predict_proba`'s columns. Empty for a regression."""
        return typed_labels(list(self.labels.codes)[: int(self.learner["classes"])], False)

    @property
    def target(self) -> Target:
        loss, learner = self.learner.config.loss, self.learner
        if learner.config.classify and len(self.classes) < 2:
            raise InputError(f"the model has learned of {listed(self.classes) or 'no class'}, and it takes two classes")
        scale = math.sqrt(learner["squares"] / (learner["exposure"] or 1.0)) if learner["delta"] else 1.0
        return Target(self.plan.roles, loss, self.classes, scale=scale or 1.0)


def portions(plan: Plan, batch: Batch) -> list[Batch]:
    """The products of a whole batch could take gigabytes."""
    step = 256 if plan.pairs and (plan.sparse or plan.text) else len(batch)
    return [batch] if step >= len(batch) else [batch.between(i, i + step) for i in range(0, len(batch), step)]


def read_model(saved: container.Saved, kind: type[StreamModel] = StreamModel) -> StreamModel:
    with container.damage_reported(saved.name):
        own, recipe = rebuild(Description, saved.described, "model", {}), rebuilt(saved.described["recipe"])
        model = kind(own.plan, recipe, dict(saved.described["options"]), own.two_classes)
        model.learner = learner_from(recipe, saved.arrays, len(own.labels))
        model.labels, model.rows_read, model.bookmark = Labels(own.labels), own.rows, own.bookmark
        model.columns = {column.name: column for column in own.columns}
        model.keys = KeyTable(saved.arrays["keys"])
        model.names = saved.arrays["names"].tobytes().decode().split("\n")[:-1]
        if model.keys.count + 1 != model.learner.slots:
            raise ValueError("its keys do not match its features")
    return model
