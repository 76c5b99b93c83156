"""A table model's part of the model file."""

import math
import os
from dataclasses import asdict, dataclass, replace

import numpy as np

from talweg.saving import container
from talweg.saving.rebuilding import rebuild
from talweg.solvers.result import Progress, Result
from talweg.tables.encoding import Encoding
from talweg.tables.target import Target
from talweg.tables.training import Training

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


def write_model(
    path: str | os.PathLike[str],
    encoding: Encoding,
    target: Target,
    coef: np.ndarray,
    intercept: np.ndarray,
    result: Result,
    training: Training,
) -> None:
    trace = np.array(result.trace, float).reshape(-1, len(Progress._fields))
    arrays = dict(zip(ARRAYS, (coef, intercept, trace), strict=True))
    described = asdict(Description(encoding, target, replace(result, trace=()), training))
    for name in ("objective", "gap"):  # JSON has no infinity
        if not math.isfinite(described["result"][name]):
            described["result"][name] = "inf"
    container.write(path, KIND, described, arrays)


def read_model(saved: container.Saved) -> tuple[Encoding, Target, np.ndarray, np.ndarray, Result, Training]:
    arrays = saved.arrays
    with container.damage_reported(saved.name):
        model = rebuild(Description, saved.described, "model", arrays)
        _check_arrays(model, arrays)
        trace = tuple(Progress(int(epoch), *rest) for epoch, *rest in arrays["trace"].tolist())
    result = replace(model.result, trace=trace)
    return model.encoding, model.target, arrays["coef"], arrays["intercept"], result, model.training


def _check_arrays(model: Description, arrays: dict[str, np.ndarray]) -> None:
    if absent := set(ARRAYS) - arrays.keys():
        raise ValueError(f"it has no {min(absent)}")
    outputs = model.target.outputs
    shapes = (outputs, model.encoding.width), (outputs,), (*arrays["trace"].shape[:1], len(Progress._fields))
    for key, shape in zip(ARRAYS, shapes, strict=True):
        if arrays[key].shape != shape or arrays[key].dtype != np.float64:
            raise ValueError(f"{key} should be float64 of shape {shape}")
    if not (np.isfinite(arrays["coef"]).all() and np.isfinite(arrays["intercept"]).all()):
        raise ValueError("its coefficients are not all finite")
