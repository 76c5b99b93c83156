"""The model file: safetensors arrays, with everything else as JSON in the metadata."""

import json
import math
import os
import zlib
from dataclasses import asdict, dataclass, is_dataclass, replace
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import safetensors
import safetensors.numpy

from talweg import __version__
from talweg.errors import InputError
from talweg.solvers.result import Progress, Result
from talweg.tables.atomic import replacing
from talweg.tables.encoding import Encoding
from talweg.tables.target import Target
from talweg.tables.training import Training
from talweg.tables.wording import quoted

FORMAT_VERSION = 1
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
    arrays = dict(zip(ARRAYS, map(np.ascontiguousarray, (coef, intercept, trace)), strict=True))
    described = asdict(Description(encoding, target, replace(result, trace=()), training))
    for name in ("objective", "gap"):  # JSON has no infinity
        if not math.isfinite(described["result"][name]):
            described["result"][name] = "inf"

    def set_aside(array: np.ndarray) -> str:
        arrays[name := f"part{len(arrays) - len(ARRAYS)}"] = array
        return name

    metadata = {
        "format": "talweg",
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "model": json.dumps(described, allow_nan=False, default=set_aside),
        "checksum": _checksum(arrays),
    }
    try:
        content = safetensors.numpy.save(arrays, metadata)
    except safetensors.SafetensorError as error:
        raise InputError(f"the model's categories do not fit in a model file's 100 MB: {error}") from None
    with replacing(path) as stream:
        stream.write(content)


def read_model(
    path: str | os.PathLike[str],
) -> tuple[Encoding, Target, np.ndarray, np.ndarray, Result, Training]:
    name = _regular_file(path)
    try:
        with safetensors.safe_open(name, framework="np") as file:
            metadata = file.metadata() or {}
            _check_format(name, metadata)
            arrays = {key: file.get_tensor(key) for key in {*ARRAYS, *file.keys()}}
    except (safetensors.SafetensorError, TypeError) as error:
        with open(name, "rb") as stream:
            start = stream.read(24)
        if not b'{"__metadata__":'.startswith(start[8:]):
            raise InputError(f"{name} is not a Talweg model") from None
        raise InputError(f"{name} is cut short or damaged ({error}). Copy or fit the model again") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error}") from None
    try:
        model = _rebuild(Description, json.loads(metadata.get("model", "")), "model", arrays)
        _check_arrays(model, arrays, metadata.get("checksum"))
        trace = tuple(Progress(int(epoch), *rest) for epoch, *rest in arrays["trace"].tolist())
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is damaged: {error}. Copy or fit the model again") from None
    result = replace(model.result, trace=trace)
    return model.encoding, model.target, arrays["coef"], arrays["intercept"], result, model.training


def _regular_file(path: str | os.PathLike[str]) -> str:
    name = os.path.expanduser(path)
    if not os.path.exists(name):
        raise InputError(f"{name}: no such file")
    if not os.path.isfile(name):
        raise InputError(f"{name} is {'a folder' if os.path.isdir(name) else 'a pipe or device'}, not a file")
    return name


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return f"{zlib.crc32(b''.join(arrays[key].tobytes() for key in sorted(arrays))):08x}"


def _check_format(name: str, metadata: dict[str, str]) -> None:
    if metadata.get("format") != "talweg":
        raise InputError(f"{name} is a safetensors file, but not a Talweg model")
    version = metadata.get("format_version", "")
    if version != str(FORMAT_VERSION):
        if version.isdecimal() and float(version) > FORMAT_VERSION:
            raise InputError(
                f"{name} is in a newer format, version {version}, and Talweg {__version__} reads version "
                f"{FORMAT_VERSION}. Upgrade Talweg"
            )
        raise InputError(f"{name} is damaged: its format version is {quoted(version)}")


def _check_arrays(model: Description, arrays: dict[str, np.ndarray], checksum: str | None) -> None:
    outputs = model.target.outputs
    shapes = (outputs, model.encoding.width), (outputs,), (*arrays["trace"].shape[:1], len(Progress._fields))
    for key, shape in zip(ARRAYS, shapes, strict=True):
        if arrays[key].shape != shape or arrays[key].dtype != np.float64:
            raise ValueError(f"{key} should be float64 of shape {shape}")
    if not (np.isfinite(arrays["coef"]).all() and np.isfinite(arrays["intercept"]).all()):
        raise ValueError("its coefficients are not all finite")
    if checksum != _checksum(arrays):
        raise ValueError("its arrays do not match their checksum")


def _rebuild(kind: Any, value: Any, place: str, arrays: dict[str, np.ndarray]) -> Any:
    """A value of the annotated type from its JSON. The types come from this package, never from the file."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if type(value) in parts:
            return value
        for part in filter(is_dataclass, parts):
            if isinstance(value, dict) and value.get("kind") == getattr(part, "kind", None):
                return _rebuild(part, value, place, arrays)
    elif origin is tuple and isinstance(value, list):
        if parts[0] is str and set(map(type, value)) <= {str}:
            return tuple(value)
        return tuple(_rebuild(parts[0], each, f"{place}[{i}]", arrays) for i, each in enumerate(value))
    elif isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        if absent := hints.keys() - value.keys():
            raise ValueError(f"{place} has no {min(absent)}")
        return kind(**{key: _rebuild(hint, value[key], f"{place}.{key}", arrays) for key, hint in hints.items()})
    elif kind is np.ndarray and isinstance(value, str) and value in arrays:
        return arrays[value]
    elif kind is float and (type(value) in (int, float) or value == "inf"):
        return float(value)
    elif type(value) is kind or (origin is Literal and value in parts):
        return value
    raise ValueError(f"{place} is not of the right kind")
