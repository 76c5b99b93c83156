"""The bytes of a model file: safetensors arrays, of which one holds JSON, under a checksum of the whole file.

The JSON is the uint8 array `description`, because safetensors limits a header to 100 MB. In it, an array is its name,
such as "part0", and a number that is not finite is like {"float": "inf"}. A loss, method or schedule is like {"kind":
"loss", "name": "huber", "parameters": {"delta": 0.6}}.

The metadata's keys are sorted, so a model always saves to the same bytes. `kind` is "table", "online" or "stream".
`checksum` is the CRC-32 of the whole file in eight hexadecimal digits, computed with 00000000 in their place.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from talweg.errors import InputError
from talweg.saving.atomic import replacing
from talweg.saving.migrations import FORMAT_VERSION, migrate
from talweg.version import __version__
from talweg.wording import quoted

#: A safetensors file starts with the length of its header, in so many bytes.
LENGTH_BYTES = 8
#: No version of safetensors reads a longer header, though some write one.
MAX_HEADER_BYTES = 100_000_000
#: How the header of a file with metadata starts.
HEADER_START = b'{"__metadata__":'
#: The array that holds the description, as JSON. In the header its size would be limited.
DESCRIPTION = "description"
#: What stands in the checksum's place while it is computed.
BLANK_CHECKSUM = "00000000"
#: The header's keys are sorted, so the checksum comes first and its digits always start here.
CHECKSUM_START = LENGTH_BYTES + len(HEADER_START + b'{"checksum":"')
CHECKSUM_END = CHECKSUM_START + len(BLANK_CHECKSUM)


class ModelFile(NamedTuple):
    """What a model file holds, in the present format whichever it was written in."""

    #: The path, for messages.
    name: str
    #: Which sort of model it holds.
    kind: str
    #: All but the arrays, as parsed JSON.
    description: Any
    arrays: dict[str, np.ndarray]


class UnknownNameError(ValueError):
    """A file names a field or a component that this version lacks, as one from a later version may."""


def write(path: str | os.PathLike[str], kind: str, description: Any, arrays: dict[str, np.ndarray]) -> None:
    """Write a model file atomically. The same contents give the same bytes.

    Parameters
    ----------
    path : str or path
        Where to write it.
    kind : str
        Which sort of model it holds.
    description : object
        Anything that is strict JSON.
    arrays : dict of str to ndarray
        The arrays, by name.
    """
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    tensors[DESCRIPTION] = np.frombuffer(_canonical_json(description), np.uint8)
    metadata = {
        "checksum": BLANK_CHECKSUM,
        "format": "talweg",
        "format_version": str(FORMAT_VERSION),
        "kind": kind,
        "written_by": __version__,
    }
    try:
        content = memoryview(safetensors.numpy.save(tensors, metadata))
    except safetensors.SafetensorError as error:
        raise InputError(f"the model cannot be saved: {error}") from None
    length = int.from_bytes(content[:LENGTH_BYTES], "little")
    if length > MAX_HEADER_BYTES:
        raise InputError(f"the model cannot be saved: its {len(tensors):,} arrays are too many for one file")
    # safetensors writes the metadata in an order that changes from call to call.
    head, body = bytearray(content[: LENGTH_BYTES + length]), content[LENGTH_BYTES + length :]
    head[LENGTH_BYTES:] = _canonical_json(json.loads(head[LENGTH_BYTES:])).ljust(length)
    head[CHECKSUM_START:CHECKSUM_END] = _checksum(head, body).encode()
    with replacing(path) as stream:
        stream.write(head)
        stream.write(body)


def read(path: str | os.PathLike[str]) -> ModelFile:
    """Read a model file of this format or any earlier one.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    ModelFile
        Its contents, checked against its checksum and migrated to the present format.
    """
    name = _regular_file(path)
    try:
        with open(name, "rb") as stream:  # just once, since a running stream may replace the file at any moment
            metadata = _read_metadata(name, stream)
            version = _format_version(name, metadata)
            stream.seek(0)
            content = stream.read()
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error}") from None
    if version > 1 and metadata.get("checksum") != _checksum(content):
        raise _cut_short(name, "it does not match its checksum")
    with damage_reported(name):
        try:
            arrays = safetensors.numpy.load(content)
        except safetensors.SafetensorError as error:
            raise _cut_short(name, str(error)) from None
        text = arrays.pop(DESCRIPTION).tobytes() if version > 1 else _format_1_description(metadata, arrays)
        description = json.loads(text)
        migrate(version, metadata["kind"], description, arrays)
        return ModelFile(name, metadata["kind"], description, arrays)


@contextlib.contextmanager
def damage_reported(name: str) -> Iterator[None]:
    """Turn any complaint about a file's contents into an `InputError` that names the file and says what to do."""
    try:
        yield
    except UnknownNameError as error:
        message = f"{name} is from a newer version, or damaged: {error}. Upgrade Talweg from {__version__}"
        raise InputError(message, source=name) from None
    except KeyError as error:
        raise _damaged(name, f"it has no {error}") from None
    except (ValueError, OverflowError, RecursionError, TypeError, IndexError, AttributeError) as error:
        if isinstance(error, InputError) and error.source == name:
            raise
        raise _damaged(name, str(error)) from None


def _damaged(name: str, cause: str) -> InputError:
    return InputError(f"{name} is damaged: {cause}. Copy or fit the model again", source=name)


def _cut_short(name: str, cause: str) -> InputError:
    return InputError(f"{name} is cut short or damaged ({cause}). Copy or fit the model again", source=name)


def _canonical_json(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False, sort_keys=True, separators=(",", ":")).encode()


def _checksum(content: bytes | bytearray, rest: bytes | memoryview = b"") -> str:
    """CRC-32 of a whole file, with its own digits blank. It detects every flipped bit and every short burst."""
    view = memoryview(content)
    start = zlib.crc32(bytes(view[:CHECKSUM_START]) + BLANK_CHECKSUM.encode())
    return f"{zlib.crc32(rest, zlib.crc32(view[CHECKSUM_END:], start)):08x}"


def _format_1_description(metadata: dict[str, str], arrays: dict[str, np.ndarray]) -> str:
    """Format 1 kept its JSON in the metadata, and its checksum covered only the arrays."""
    checksum = 0
    for key in sorted(arrays):
        checksum = zlib.crc32(arrays[key].tobytes(), checksum)
    if metadata.get("checksum") != f"{checksum:08x}":
        raise ValueError("its arrays do not match their checksum")
    return metadata["model"]


def _regular_file(path: str | os.PathLike[str]) -> str:
    name = os.path.expanduser(path)
    if not os.path.exists(name):
        raise InputError(f"{name}: no such file")
    if not os.path.isfile(name):
        raise InputError(f"{name} is {'a folder' if os.path.isdir(name) else 'a pipe or device'}, not a file")
    return name


def _read_metadata(name: str, stream: BinaryIO) -> dict[str, str]:
    """Only the header is read, so that a large file of another sort is refused at once."""
    length = int.from_bytes(stream.read(LENGTH_BYTES), "little")
    if not HEADER_START.startswith(stream.read(len(HEADER_START))):
        raise InputError(f"{name} is not a Talweg model", source=name)
    stream.seek(LENGTH_BYTES)
    try:
        return dict(json.loads(stream.read(min(length, MAX_HEADER_BYTES)))["__metadata__"])
    except (ValueError, TypeError, RecursionError):
        raise _cut_short(name, "its header cannot be read") from None


def _format_version(name: str, metadata: dict[str, str]) -> int:
    if metadata.get("format") != "talweg":
        raise InputError(f"{name} is a safetensors file, but not a Talweg model", source=name)
    version = str(metadata.get("format_version", ""))
    if version in map(str, range(1, FORMAT_VERSION + 1)):
        return int(version)
    if version.isdecimal() and float(version) > FORMAT_VERSION:  # `int` refuses thousands of digits
        raise InputError(
            f"{name} is in a newer format, version {version}, and Talweg {__version__} reads up to version "
            f"{FORMAT_VERSION}. Upgrade Talweg",
            source=name,
        )
    raise _damaged(name, f"its format version is {quoted(version)}")
