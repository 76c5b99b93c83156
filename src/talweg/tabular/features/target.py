"""The columns that are not features: the target, and any weight, exposure and offset."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from talweg.errors import InputError, Option
from talweg.io.arrays import from_numpy, to_numpy
from talweg.io.cells import Cells, category_key
from talweg.io.table import Batch
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import LOSS_OF_OPTION, LOSSES, is_builtin, loss_class, make_loss
from talweg.options import WEIGHT_KINDS
from talweg.wording import listed, quoted

Label = bool | int | float | str

#: Labels become a NumPy array, whose integers have 64 bits.
MAX_NUMERIC_LABEL = 2**63
#: Past this, a float cannot tell one count from the next.
MAX_COUNT = 2**53
#: Where a holdout has divided the copies of rows, the column of the counts that are left to one side.
DIVIDED_COUNTS = "\0counts"


@dataclass(frozen=True)
class Roles:
    """The names of the target, weight, exposure and offset columns, and what the user said that a weight is."""

    target: str
    weight: str | None = None
    exposure: str | None = None
    offset: str | None = None
    #: One of `WEIGHT_KINDS`.
    weight_kind: str | None = None

    def with_weight_kind(self, kind: str | None) -> "Roles":
        """These roles with the kind of weight that the user gave, once it is checked."""
        if kind not in (None, *WEIGHT_KINDS):
            raise InputError(Option("weight_kind"), f" must be one of {', '.join(WEIGHT_KINDS)}, not {kind!r}")
        if kind and self.weight is None:
            raise InputError(Option("weight_kind"), " needs a column of weights: name it with ", Option("weight"))
        return replace(self, weight_kind=kind)

    @property
    def has_counts(self) -> bool:
        """Whether a row of weight w stands for w identical rows."""
        return self.weight_kind == "counts"

    def weighs_exposure(self, loss: Loss) -> bool:
        """Whether there is an exposure that this loss takes as a weight on the rate, and not as an offset.

        Poisson's can do either, and robust errors need the solver's weights to be the counts, if there are any.
        """
        is_offset = loss.variance_power is None or (loss.variance_power == 1 and self.has_counts)
        return self.exposure is not None and not is_offset

    @property
    def names(self) -> list[str]:
        return [name for name in (self.target, self.weight, self.exposure, self.offset) if name is not None]

    def weights(self, batch: Batch) -> np.ndarray:
        """Each row's weight, which is one if the batch has no such column."""
        if self.has_counts and DIVIDED_COUNTS in batch:
            return own_numbers(batch, DIVIDED_COUNTS)
        name = self.weight if self.weight is not None and self.weight in batch else None
        weights = _required(batch, name, 1.0, "a weight", minimum=0.0)
        if self.has_counts and name is not None:
            wrong = (weights != np.rint(weights)) | (weights > MAX_COUNT)
            _check_cells(batch[name], wrong, f"a count must be a whole number up to {MAX_COUNT:.0e}")
        return weights

    def exposures(self, batch: Batch) -> np.ndarray:
        """Each row's exposure, or ones."""
        return _required(batch, self.exposure, 1.0, "an exposure", minimum=0.0)

    def offsets(self, batch: Batch) -> np.ndarray:
        """The offset column, or zeros."""
        return _required(batch, self.offset, 0.0, "an offset")

    def usable(self, batch: Batch) -> tuple[Batch, int]:
        """The rows that have a target and count for something, and how many had no target."""
        missing = batch[self.target].missing()
        batch = batch.where(~missing)
        if len(batch) and self.weight is not None:
            batch = batch.where(self.weights(batch) > 0)
        if len(batch) and self.exposure is not None:
            unexposed = self.exposures(batch) == 0
            if unexposed.any():
                wrong = unexposed & (batch[self.target].numbers() != 0)
                _check_cells(batch[self.exposure], wrong, "an exposure must be above zero unless the target is zero")
                batch = batch.where(~unexposed)
        return batch, int(missing.sum())


class Observed(NamedTuple):
    """Targets as the loss takes them, which are class codes, amounts or rates, and their weights."""

    y: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Target:
    """What is predicted, and under which loss.

    A row's prediction is `loss.mean(score + offsets(batch)) * exposure_factors(batch)`. An exposure enters by one of
    those two. If the variance is a power of the mean, the rate y/exposure is fitted with the exposure as its weight.
    Otherwise the target cannot be rescaled, and log(exposure) is an offset.

    Parameters
    ----------
    roles : Roles
        The columns that are not features.
    loss : Loss
        As the solver takes it, for the target (y − centre)/scale. For classes it becomes the loss for that many.
    labels : tuple
        The classes in the order of their codes. There are none for a regression.
    centre, scale : float
        What the target was standardised by.
    threshold : float, optional
        Of two classes, the second is predicted where its probability is above this. By default the likelier one is.
    """

    roles: Roles
    loss: Loss
    labels: tuple[Label, ...] = ()
    centre: float = 0.0
    scale: float = 1.0
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.labels:
            object.__setattr__(self, "loss", self.loss.for_classes(len(self.labels)))
            suits = len(self._codes) == len(self.labels) >= 2 and (self.loss.classifies or not is_builtin(self.loss))
        else:
            suits = not self.loss.classifies
        if not suits:
            raise ValueError(f"loss {self.loss.name!r} does not go with the labels {listed(self.labels)}")
        if not (math.isfinite(self.centre) and 0 < self.scale < math.inf):
            raise ValueError("the target has an impossible centre or scale")
        if self.threshold is not None and not (self._takes_threshold and 0 < self.threshold < 1):
            raise ValueError("the target has an impossible threshold")

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state["loss"], str):  # the first release kept a name, beside every loss's parameter
            parameters = {option: state.pop(option, None) for option in LOSS_OF_OPTION}
            state["loss"] = make_loss(state["loss"], **parameters).for_classes(len(state["labels"]))
        vars(self).update(state)

    @property
    def outputs(self) -> int:
        """Scores per row."""
        return len(self.labels) if len(self.labels) > 2 else 1

    @property
    def loss_in_own_units(self) -> Loss:
        """The loss of targets and scores that are not standardised."""
        return self.loss.rescaled(self.scale)

    @property
    def predicts_probabilities(self) -> bool:
        return bool(self.labels) and self.loss.predicts_probabilities

    @property
    def _takes_threshold(self) -> bool:
        return len(self.labels) == 2 and self.predicts_probabilities

    def with_threshold(self, threshold: float | None) -> "Target":
        """This target with the threshold that the user gave, once it is checked. None changes nothing."""
        if checked_threshold(threshold) is None:
            return self
        if not self._takes_threshold:
            has = f"{len(self.labels):,} classes" if self.labels else "no classes"
            raise InputError(
                Option("threshold"),
                f" is for two classes under logistic loss, and this model has {has} under {self.loss.name} loss",
            )
        return replace(self, threshold=checked_threshold(threshold))

    def predicted_classes(self, scores: np.ndarray) -> np.ndarray:
        """The code of each row's predicted class. Two classes have a single score, which is for the second."""
        if scores.shape[1] > 1:
            return scores.argmax(axis=1)
        second = scores[:, 0] > 0 if self.threshold is None else self.loss.mean(scores[:, 0]) > self.threshold
        return second.astype(np.intp)

    @property
    def is_proportion(self) -> bool:
        return not self.labels and self.loss.link == "logit"

    @property
    def fits_rate(self) -> bool:
        """Whether there is an exposure, and it is a weight on the rate."""
        return self.roles.weighs_exposure(self.loss)

    @property
    def exposure_is_offset(self) -> bool:
        """Whether there is an exposure, and its logarithm is added to the score."""
        return self.roles.exposure is not None and not self.fits_rate

    def offsets(self, batch: Batch) -> np.ndarray:
        """The offset column, plus log(exposure) where that is an offset."""
        offsets = self.roles.offsets(batch)
        if not self.exposure_is_offset:
            return offsets
        exposures = self.roles.exposures(batch)
        return offsets + np.log(np.where(exposures > 0, exposures, 1.0))

    def exposure_factors(self, batch: Batch) -> np.ndarray:
        """The part of each exposure that `offsets` leaves out. No finite offset can stand for an exposure of zero."""
        exposures = self.roles.exposures(batch)
        return np.sign(exposures) if self.exposure_is_offset else exposures

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category_key(str(label)): code for code, label in enumerate(self.labels)}

    def code(self, label: object) -> int | None:
        """The position in `labels` of any spelling of a label, or None."""
        return self._codes.get(category_key(str(label).strip()))

    def label(self, name: object, option: str | Option) -> Label:
        """The label that a user's spelling stands for. An error blames the `option` that gave it."""
        code = self.code(name)
        if code is None:
            raise InputError(option, f": {quoted(name)} is not among the labels {listed(self.labels)}")
        return self.labels[code]

    def observe(self, batch: Batch, relabel: Mapping[str, Label] | None = None) -> Observed:
        """The targets and weights of rows that are `usable`. The keys of `relabel` are category keys."""
        cells, weight = batch[self.roles.target], self.roles.weights(batch)
        if self.labels:
            return Observed(self._class_codes(cells, relabel or {}), weight)
        y = cells.numbers()
        if invalid := self.loss.invalid_targets(y):
            wrong, requirement = invalid
            _check_cells(cells, wrong, f"under {self.loss.name} loss a target must be {requirement}")
        factors = self.exposure_factors(batch)
        return Observed(y / factors, weight * factors)

    def _class_codes(self, cells: Cells, relabel: Mapping[str, Label]) -> np.ndarray:
        positions, texts = cells.categories()
        codes = [self.code(relabel.get(category_key(text), text)) for text in texts]
        if None in codes:
            first = codes.index(None)
            raise cells.error(
                int((positions == first).argmax()),
                f"the model has no label {quoted(texts[first])}. The data has {listed(sorted(texts))}, "
                f"and the model has {listed(self.labels)}. Match them with ",
                Option("relabel", {"OLD": "NEW"}),
            )
        return np.array(codes, float)[positions]


def with_counts(batch: Batch, counts: np.ndarray) -> Batch:
    """The rows whose count is above zero, with these counts in place of their own."""
    columns, names = [*batch.records.columns, from_numpy(counts)], [*batch.records.schema.names, DIVIDED_COUNTS]
    return replace(batch, records=pa.RecordBatch.from_arrays(columns, names)).where(counts > 0)


def own_numbers(batch: Batch, name: str) -> np.ndarray:
    """A column that was added to the table's own. It may have been coded since, and no mark makes a cell missing."""
    cells = batch[name]
    return to_numpy(cells.array.dictionary)[cells.codes] if cells.is_coded else to_numpy(cells.array)


def checked_threshold(threshold: Any) -> float | None:
    """A threshold as the user gave it, which can be checked so far before any reading."""
    if threshold is not None and not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
        raise InputError(Option("threshold"), f" takes a probability between 0 and 1, such as 0.3, not {threshold!r}")
    return None if threshold is None else float(threshold)


def loss_shape(loss: str | Loss | None, exposure: str | None, **shape: float | None) -> dict[str, Any]:
    """The loss's own parameters that were given, checked before any reading."""
    if isinstance(loss, str):
        loss_class(loss)
    given: dict[str, Any] = {}
    for option, value in shape.items():
        if value is None:
            continue
        if loss != LOSS_OF_OPTION[option]:
            raise InputError(Option(option), " needs ", Option("loss", LOSS_OF_OPTION[option]))
        if not isinstance(value, Real):
            raise InputError(Option(option), f" must be a number, not {value!r}")
        given[option] = float(value)
    link = None if loss is None else make_loss(loss, **given).link
    if exposure is not None and link != "log":
        names = ", ".join(name for name in LOSSES if loss_class(name).link == "log")
        raise InputError(Option("exposure"), " needs ", Option("loss"), f" to have a log link: choose from {names}")
    return given


def typed_labels(texts: Sequence[str], boolean: bool) -> tuple[Label, ...]:
    """Labels in order: as truth values or numbers where that loses nothing, and otherwise as text."""
    keys = list(map(category_key, texts))
    readers: list[Callable[[str], float]] = [lambda key: key == "true"] if boolean else [int, float]
    for read in readers:
        try:
            labels = [read(key) for key in keys]
        except ValueError:
            continue
        exact = [category_key(str(label)) for label in labels] == keys
        if exact and all(abs(label) < MAX_NUMERIC_LABEL for label in labels):
            return tuple(sorted(labels))
    return tuple(sorted(texts))


def _required(batch: Batch, name: str | None, default: float, what: str, minimum: float = -math.inf) -> np.ndarray:
    if name is None:
        return np.full(len(batch), default)
    values = batch[name].numbers()
    _check_cells(batch[name], np.isnan(values), f"{what} must be a number")
    _check_cells(batch[name], values < minimum, f"{what} must be zero or more")
    return values


def _check_cells(cells: Cells, wrong: np.ndarray, rule: str) -> None:
    """Raise an error that names the first wrong cell, if there is one."""
    if wrong.any():
        index = int(wrong.argmax())
        raise cells.error(index, f"{rule}, not {quoted(cells.text()[index].as_py())}")
