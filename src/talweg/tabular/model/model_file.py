"""A table model's part of the model file."""

import os
from dataclasses import asdict, dataclass, replace
from math import isfinite

import numpy as np

from talweg.errors import InputError
from talweg.glm.result import Progress, Result
from talweg.maths.losses.registry import LOSS_OF_OPTION, is_builtin, make_loss
from talweg.saving import container
from talweg.saving.rebuilding import rebuild
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.target import Target
from talweg.tabular.model.intervals import Errors
from talweg.tabular.model.training import Training

KIND = "table"
ARRAYS = ("coef", "intercept", "trace")


@dataclass(frozen=True)
class Description:
    """The JSON part."""

    encoding: Encoding
    target: Target
    #: Without its trace, which is one of the arrays.
    result: Result
    training: Training
    errors: Errors


def write_model(
    path: str | os.PathLike[str],
    encoding: Encoding,
    target: Target,
    coef: np.ndarray,
    intercept: np.ndarray,
    result: Result,
    training: Training,
    errors: Errors,
) -> None:
    trace = np.array(result.trace, float).reshape(-1, len(Progress._fields))
    arrays = dict(zip(ARRAYS, (coef, intercept, trace), strict=True))
    described = asdict(Description(encoding, target, replace(result, trace=()), training, errors))
    if not is_builtin(make_loss(target.loss.name) if target.loss.outputs > 1 else target.loss):
        raise InputError("a model file cannot hold a loss of your own: use pickle")
    described["target"] |= {"loss": target.loss.name, **target.loss.parameters}
    for part in (described["result"], *described["training"]["test"]):  # JSON has no infinity
        part.update({name: "inf" for name, value in part.items() if isinstance(value, float) and not isfinite(value)})
    container.write(path, KIND, described, arrays)


def read_model(saved: container.Saved) -> tuple[Encoding, Target, np.ndarray, np.ndarray, Result, Training, Errors]:
    arrays = saved.arrays
    with container.damage_reported(saved.name):
        target = saved.described["target"]
        target["loss"] = make_loss(target["loss"], **{option: target.get(option) for option in LOSS_OF_OPTION})
        model = rebuild(Description, saved.described, "model", arrays)
        _check_arrays(model, arrays)
        trace = tuple(Progress(int(epoch), *rest) for epoch, *rest in arrays["trace"].tolist())
    result = replace(model.result, trace=trace)
    return model.encoding, model.target, arrays["coef"], arrays["intercept"], result, model.training, model.errors


def _check_arrays(model: Description, arrays: dict[str, np.ndarray]) -> None:
    if absent := set(ARRAYS) - arrays.keys():
        raise ValueError(f"it has no {min(absent)}")
    outputs = model.target.outputs
    shapes = (outputs, model.encoding.width), (outputs,), (*arrays["trace"].shape[:1], len(Progress._fields))
    for key, shape in zip(ARRAYS, shapes, strict=True):
        if arrays[key].shape != shape or arrays[key].dtype != np.float64:
            raise ValueError(f"{key} should be float64 of shape {shape}")
    errors, shape = model.errors, (model.encoding.width + 1, outputs, outputs)
    kept = [each for each in (errors.robust, errors.model) if each.size]
    if any(each.shape != shape or each.dtype != np.float64 for each in kept) or not (errors.omitted or kept):
        raise ValueError(f"its covariances should be float64 of shape {shape}")
    if not (np.isfinite(arrays["coef"]).all() and np.isfinite(arrays["intercept"]).all()):
        raise ValueError("its coefficients are not all finite")
