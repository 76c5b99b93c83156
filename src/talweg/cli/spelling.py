"""How the command spells an option that a message names: as the flag that a user would type."""

import shlex
from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

from talweg.errors import NEXT_LINE, InputError, Option, worded

if TYPE_CHECKING:
    from logging import LogRecord

#: The options whose flags have other names, since Python's follow scikit-learn.
FLAG_NAMES = {"n_jobs": "threads"}


def flag_name(name: str) -> str:
    """The flag for a keyword argument, such as `--l1-ratio` for `l1_ratio`."""
    return "--" + FLAG_NAMES.get(name, name).replace("_", "-")


def as_flag(option: Option) -> str:
    """The option as it is typed in a shell, such as `--no-header` or `--categorical 'zip code'`."""
    flag, value = flag_name(option.name), option.value
    if value is None or value is True:
        return flag
    if value is False:
        return flag_name(f"no_{option.name}")
    if isinstance(value, Mapping):
        return " ".join(_with_value(flag, f"{key}={each}") for key, each in value.items())
    if isinstance(value, list | tuple):
        return _with_value(flag, ",".join(map(str, value)))
    return _with_value(flag, value)


def _with_value(flag: str, value: Any) -> str:
    text = shlex.quote(str(value))
    # After a space, a value that starts with a dash would be taken for another flag.
    return f"{flag}={text}" if str(value).startswith("-") else f"{flag} {text}"


def error_text(error: InputError) -> str:
    """The error's message, with its options as flags."""
    return worded(error.message, as_flag)


def error_lines(error: InputError) -> list[str]:
    """As `error_text`, in lines where the message lists several problems."""
    runs = groupby(error.message, key=lambda piece: piece == NEXT_LINE)
    return [worded(tuple(pieces), as_flag) for is_break, pieces in runs if not is_break]


def record_text(record: "LogRecord") -> str:
    """The record's message, with the options and errors among its arguments spelled for the command."""
    if not (record.args and isinstance(record.args, tuple)):
        return record.getMessage()
    return str(record.msg) % tuple(map(_respelled, record.args))


def _respelled(argument: Any) -> Any:
    if isinstance(argument, Option):
        return as_flag(argument)
    return error_text(argument) if isinstance(argument, InputError) else argument
