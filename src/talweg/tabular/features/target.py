"""The columns that are not features: the target, and any weight, exposure and offset."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import Cells, category_key
from talweg.io.table import Batch
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import LOSSES, classification_loss, loss_names, regression_loss
from talweg.wording import listed, quoted

Label = bool | int | float | str

#: The loss that each of these options is the parameter of.
LOSS_OPTIONS = {"power": "tweedie", "quantile": "quantile", "delta": "huber"}


@dataclass(frozen=True)
class Roles:
    """The names of those columns."""

    target: str
    weight: str | None = None
    exposure: str | None = None
    offset: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.target, self.weight, self.exposure, self.offset) if name is not None]

    def weights(self, batch: Batch) -> np.ndarray:
        present = self.weight is not None and self.weight in batch
        return _required(batch, self.weight if present else None, 1.0, "a weight", least=0.0)

    def exposures(self, batch: Batch) -> np.ndarray:
        return _required(batch, self.exposure, 1.0, "an exposure", least=0.0)

    def offsets(self, batch: Batch) -> np.ndarray:
        return _required(batch, self.offset, 0.0, "an offset")

    def usable(self, batch: Batch) -> tuple[Batch, int]:
        """The rows that have a target and count for something, and how many had no target."""
        missing = batch[self.target].missing()
        batch = batch.where(~missing)
        if len(batch):
            batch = batch.where(self.weights(batch) > 0)
        if len(batch) and self.exposure is not None:
            idle = self.exposures(batch) == 0
            if idle.any():
                wrong = idle & (batch[self.target].numbers() != 0)
                _refuse(batch[self.exposure], wrong, "an exposure must be above zero unless the target is zero")
                batch = batch.where(~idle)
        return batch, int(missing.sum())


class Observed(NamedTuple):
    """Targets as the loss takes them, which are class codes or amounts per exposure, and their weights."""

    y: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Target:
    """What is predicted, and under which loss."""

    roles: Roles
    loss: str
    #: The classes in the order of their codes. There are none for a regression.
    labels: tuple[Label, ...] = ()
    power: float = 1.5
    quantile: float = 0.5
    #: In units of `scale`.
    delta: float = 1.0
    #: The solver fits (y − centre)/scale.
    centre: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        self.loss_in_units(1.0)
        if (self.loss in loss_names(classifies=True)) != (len(self._codes) == len(self.labels) >= 2):
            raise ValueError(f"loss {self.loss!r} does not go with the labels {listed(self.labels)}")
        if not (math.isfinite(self.centre) and 0 < self.scale < math.inf):
            raise ValueError("the target has an impossible centre or scale")

    @property
    def outputs(self) -> int:
        """Scores per row."""
        return len(self.labels) if len(self.labels) > 2 else 1

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category_key(str(label)): code for code, label in enumerate(self.labels)}

    def loss_in_units(self, scale: float) -> Loss:
        """The loss, for a target whose standard deviation is `scale`."""
        if self.labels:
            return classification_loss(self.loss, len(self.labels))
        return regression_loss(self.loss, power=self.power, quantile=self.quantile, delta=self.delta * scale)

    def code(self, label: object) -> int | None:
        return self._codes.get(category_key(str(label).strip()))

    def label(self, name: object, option: str) -> Label:
        """The label that a user's spelling stands for."""
        code = self.code(name)
        if code is None:
            raise InputError(f"{option}: {quoted(name)} is not among the labels {listed(self.labels)}")
        return self.labels[code]

    def observe(self, batch: Batch, relabel: Mapping[str, Label] | None = None) -> Observed:
        """For rows that are `usable`. The keys of `relabel` are category keys."""
        cells, weight = batch[self.roles.target], self.roles.weights(batch)
        if self.labels:
            return Observed(self._class_codes(cells, relabel or {}), weight)
        y = cells.numbers()
        if refusal := self.loss_in_units(1.0).invalid_targets(y):
            _refuse(cells, refusal[0], f"under {self.loss} loss a target must be {refusal[1]}")
        exposure = self.roles.exposures(batch)
        return Observed(y / exposure, weight * exposure)

    def _class_codes(self, cells: Cells, relabel: Mapping[str, Label]) -> np.ndarray:
        positions, texts = cells.categories()
        codes = [self.code(relabel.get(category_key(text), text)) for text in texts]
        if None in codes:
            first = codes.index(None)
            raise InputError(
                f"{cells.place(int((positions == first).argmax()))}: the model has no label "
                f"{quoted(texts[first])}. The data has {listed(sorted(texts))}, and the model has "
                f"{listed(self.labels)}. Match them with --relabel OLD=NEW"
            )
        return np.array(codes, float)[positions]


def loss_shape(loss: str | None, exposure: str | None, **shape: float | None) -> dict[str, Any]:
    """The loss's own parameters that were given, checked before any reading."""
    if loss not in (None, *LOSSES):
        raise InputError(f"loss {loss!r} is not known; choose from {', '.join(LOSSES)}")
    for option, value in shape.items():
        if value is not None and loss != LOSS_OPTIONS[option]:
            raise InputError(f"--{option} needs --loss {LOSS_OPTIONS[option]}")
    if exposure is not None and loss not in ("poisson", "gamma", "tweedie"):
        raise InputError(
            "--exposure needs --loss poisson for counts, gamma for amounts above zero, or tweedie for those with zeros"
        )
    given = {option: value for option, value in shape.items() if value is not None}
    for option, value in given.items():
        if not isinstance(value, Real):
            raise InputError(f"{option} must be a number, not {value!r}")
        given[option] = float(value)
    if loss in loss_names(classifies=False):
        regression_loss(loss, **given)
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
        if exact and all(abs(label) < 2**63 for label in labels):
            return tuple(sorted(labels))
    return tuple(sorted(texts))


def _required(batch: Batch, name: str | None, default: float, what: str, least: float = -math.inf) -> np.ndarray:
    if name is None:
        return np.full(len(batch), default)
    values = batch[name].numbers()
    _refuse(batch[name], np.isnan(values), f"{what} must be a number")
    _refuse(batch[name], values < least, f"{what} must be zero or more")
    return values


def _refuse(cells: Cells, wrong: np.ndarray, rule: str) -> None:
    if wrong.any():
        index = int(wrong.argmax())
        raise InputError(f"{cells.place(index)}: {rule}, not {quoted(cells.text()[index].as_py())}")
