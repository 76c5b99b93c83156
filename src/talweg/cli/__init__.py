"""The command line. Nothing heavy is imported until the arguments have been parsed."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from talweg.cli.options import parser
from talweg.cli.spelling import error_text
from talweg.cli.status import BAD_INPUT, INTERRUPTED, PIPE_CLOSED
from talweg.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program's name. By default they are the process's own.

    Returns
    -------
    int
        The exit status.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = vars(parser().parse_args(argv))
    except SystemExit as stop:
        return int(stop.code or 0)
    return _run(arguments.pop("command"), arguments)


def _run(name: str, arguments: dict[str, Any]) -> int:
    """Run the command, and turn each failure that is not a bug into one line and a status."""
    from talweg.cli.messages import reporting, say  # it loads logging, which --help can do without

    try:
        gc.disable()  # imports make many objects and no garbage, so spare them every collection, the last included
        command = import_module(f"talweg.cli.commands.{name}")
        gc.freeze()
        gc.enable()
        with reporting():
            status = command.run(**arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python flushes again on exit
        return PIPE_CLOSED
    except InputError as error:
        say(f"error: {error_text(error)}")
    except ModuleNotFoundError as error:
        say(f"error: {error}")
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        say("error: out of memory. Give --memory with a size well below what is free")
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    return BAD_INPUT
