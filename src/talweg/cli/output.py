"""Where a command's result goes: files that are checked beforehand, and JSON."""

import json
import math
import os
import stat
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from talweg.errors import InputError
from talweg.io.origin import stream_origins
from talweg.saving.atomic import check_writable


def check_output(output: str, *inputs: str, flag: str = "-o") -> None:
    """Find out before the work, and not after it, that its result has nowhere to go.

    Parameters
    ----------
    output : str
        The file to be written.
    *inputs : str
        The files and patterns that the command reads, none of which may be overwritten.
    flag : str
        The flag that named the output, for messages.
    """
    output = os.path.expanduser(output)
    if os.path.isdir(output) or not output:
        raise InputError(f"{flag} needs the name of a file, and {output or '.'} is a folder")
    check_writable(output)
    if os.path.isfile(output) and _is_read(os.stat(output), inputs):
        raise InputError(f"{flag} would overwrite {output}, which this command reads")


def check_standard_output(*inputs: str) -> None:
    """Refuse to add to a file that the command reads, as `>> data.csv` would."""
    found = _regular_file(sys.stdout)
    if found and found.st_size and _is_read(found, inputs):
        raise InputError("standard output goes to a file that this command reads")


def same_file(first: str, second: str) -> bool:
    """Whether two paths lead to one place, where there need be no file yet."""
    first, second = (os.path.realpath(os.path.expanduser(path)) for path in (first, second))
    return first == second or (os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second))


def _is_read(file: os.stat_result, inputs: Sequence[str]) -> bool:
    sources = stream_origins(inputs)
    found = (_regular_file(sys.stdin) if each.path == "-" else os.stat(each.path) for each in sources)
    return any(each and os.path.samestat(each, file) for each in found)


def _regular_file(stream: TextIO) -> os.stat_result | None:
    """The file behind a standard stream, if it was redirected to one."""
    try:
        found = os.fstat(stream.fileno())
    except (OSError, AttributeError):  # a caller has put an object of its own in the stream's place
        return None
    return found if stat.S_ISREG(found.st_mode) else None


def to_json(values: dict[str, Any]) -> str:
    """JSON has no infinity or NaN, so a gap that was not proved, or an error that is not known, is null."""
    return json.dumps(_finite(values))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
