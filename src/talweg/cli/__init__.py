"""The command line. Nothing heavy is imported until the arguments have been parsed."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from talweg.cli.messages import reporting, say
from talweg.cli.options import parser
from talweg.cli.spelling import error_text
from talweg.errors import InputError

BAD_INPUT = 2
# What a shell reports for a program ended by Ctrl-C, and by a closed pipe.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = vars(parser().parse_args(argv))
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        gc.disable()  # imports make many objects and no garbage, so spare them every collection, the last included
        command = import_module(f"talweg.cli.commands.{options.pop('command')}")
        gc.freeze()
        gc.enable()
        with reporting():
            status = command.run(**options)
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
