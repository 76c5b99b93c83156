"""What every model file shares: safetensors arrays, with everything else as JSON in the metadata."""

import contextlib
import json
import os
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from talweg.errors import InputError
from talweg.saving.atomic import replacing
from talweg.version import __version__
from talweg.wording import quoted

FORMAT_VERSION = 1


class Saved(NamedTuple):
    name: str
    #: Which sort of model it holds.
    kind: str
    described: Any
    arrays: dict[str, np.ndarray]


def write(path: str | os.PathLike[str], kind: str, described: Any, arrays: dict[str, np.ndarray]) -> None:
    """An array inside `described` is stored with the others, and its name takes its place."""
    named, arrays = len(arrays), {key: np.ascontiguousarray(array) for key, array in arrays.items()}

    def set_aside(array: np.ndarray) -> str:
        arrays[name := f"part{len(arrays) - named}"] = np.ascontiguousarray(array)
        return name

    metadata = {
        "format": "talweg",
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "kind": kind,
        "model": json.dumps(described, allow_nan=False, default=set_aside),
        "checksum": _checksum(arrays),
    }
    try:
        content = safetensors.numpy.save(arrays, metadata)
    except safetensors.SafetensorError as error:
        raise InputError(f"the model's categories do not fit in a model file's 100 MB: {error}") from None
    with replacing(path) as stream:
        stream.write(content)


def read(path: str | os.PathLike[str]) -> Saved:
    name = _regular_file(path)
    try:
        with safetensors.safe_open(name, framework="np") as file:
            metadata = file.metadata() or {}
            _check_format(name, metadata)
            arrays = {key: file.get_tensor(key) for key in list(file.keys())}
    except (safetensors.SafetensorError, TypeError) as error:
        with open(name, "rb") as stream:
            start = stream.read(24)
        if not b'{"__metadata__":'.startswith(start[8:]):
            raise InputError(f"{name} is not a Talweg model") from None
        raise InputError(f"{name} is cut short or damaged ({error}). Copy or fit the model again") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error}") from None
    with damage_reported(name):
        if metadata.get("checksum") != _checksum(arrays):
            raise ValueError("its arrays do not match their checksum")
        return Saved(name, metadata.get("kind", ""), json.loads(metadata.get("model", "")), arrays)


@contextlib.contextmanager
def damage_reported(name: str) -> Iterator[None]:
    """Turn a complaint about a file's contents into advice."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{name} is damaged: it has no {error}. Copy or fit the model again") from None
    except (ValueError, OverflowError, RecursionError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{name} is damaged: {error}. Copy or fit the model again") from None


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
