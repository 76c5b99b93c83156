import json
import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pytest

from talweg import InputError, optim, schedules
from talweg.maths.losses.base import Loss
from talweg.maths.losses.registry import LOSSES, make_loss
from talweg.maths.methods.rule import Method
from talweg.saving import container, serialiser


@dataclass(frozen=True)
class Before:
    names: tuple[Hashable, ...]
    value: float


@dataclass(frozen=True)
class After(Before):
    """`Before`, as a later version has it."""

    loss: Loss | None = None
    optimizer: str | Method = "auto"


def saved(value, tmp_path):
    serialiser.save(tmp_path / "model", "test", value, {})
    return container.read(tmp_path / "model")


def test_a_new_field_takes_its_default_in_an_old_file(tmp_path):
    assert serialiser.restore(After, saved(Before(("a",), 1.5), tmp_path)) == After(("a",), 1.5, None, "auto")


def test_a_field_or_component_of_a_later_version_asks_for_an_upgrade(tmp_path):
    file = saved(After((), 1.0, make_loss("huber")), tmp_path)
    with pytest.raises(InputError, match=r"field 'loss'.*Upgrade"):
        serialiser.restore(Before, file)
    file.description["loss"]["parameters"]["width"] = 2
    with pytest.raises(InputError, match=r"parameter 'width'.*Upgrade"):
        serialiser.restore(After, file)
    file.description["loss"]["name"] = "cauchy"
    with pytest.raises(InputError, match=r"loss 'cauchy'.*Upgrade"):
        serialiser.restore(After, file)


@pytest.mark.parametrize("value", [0.1, 3, 5e-324, math.inf, -math.inf, math.nan])
def test_numbers_and_names_come_back_exactly(value, tmp_path):
    original = Before(("inf", 1, 1.0, True, None, ("=", ("a", 2), "é\n\udc80")), value)
    assert repr(serialiser.restore(Before, saved(original, tmp_path))) == repr(original)


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_stored_by_its_name_and_parameters(name, tmp_path):
    parameters = {option: 1.1 * default for option, default in make_loss(name).parameters.items()}
    original = After((), 0.0, make_loss(name, **parameters))
    file = saved(original, tmp_path)
    assert file.description["loss"] == {"kind": "loss", "name": name, "parameters": parameters}
    assert serialiser.restore(After, file) == original


@pytest.mark.parametrize(
    "rate",
    [
        np.float32(0.5),
        schedules.Constant(0.1),
        schedules.Power(0.1, 0.75),
        schedules.Inverse(0.1, 3),
        schedules.Step(0.1, 10),
        schedules.Exponential(0.1, 0.9),
        schedules.Warmup(schedules.Cosine(0.1, 40), 5),
    ],
)
def test_a_method_is_stored_without_the_name_of_any_class(rate, tmp_path):
    original = After((), 0.0, optimizer=optim.Adam(rate, average=optim.Average(skip=2)))
    file = saved(original, tmp_path)
    assert json.dumps(file.description).islower()
    assert serialiser.restore(After, file) == original


class OwnSchedule(schedules.Constant):
    pass


@pytest.mark.parametrize(
    "value",
    [
        Before((frozenset("a"),), 1.0),
        Before((math.inf,), 1.0),
        Before((Before((), 1.0),), 1.0),
        Before((), "1.0"),
        After((), 1.0, optimizer=optim.SGD(OwnSchedule(0.1))),
    ],
)
def test_what_could_not_be_read_back_is_not_written(value, tmp_path):
    with pytest.raises(InputError, match=r"cannot be saved.*use pickle"):
        saved(value, tmp_path)
    assert not list(tmp_path.iterdir())
