"""Where a command's result goes: files that are checked beforehand, and JSON."""

import glob
import json
import math
import os
from typing import Any

from talweg.errors import InputError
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
    files = (file for each in map(os.path.expanduser, inputs) for file in [each, *glob.glob(each, recursive=True)])
    if os.path.exists(output) and any(os.path.exists(each) and os.path.samefile(each, output) for each in files):
        raise InputError(f"{flag} would overwrite {output}, which this command reads")


def to_json(values: dict[str, Any]) -> str:
    """JSON has no infinity or NaN, so a gap that was not proved, or an error that is not known, is null."""
    return json.dumps(_finite(values))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
