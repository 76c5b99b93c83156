"""The command line. Nothing heavy is imported until the arguments have been parsed."""

import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from talweg.cli.options import parser
from talweg.cli.process import Termination, flush_or_discard, handling, prepare_streams
from talweg.cli.spelling import error_lines
from talweg.cli.status import BAD_INPUT, INTERRUPTED, PIPE_CLOSED, TERMINATED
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
    prepare_streams()
    try:
        arguments = vars(parser().parse_args(argv))
    except SystemExit as stop:
        status = int(stop.code or 0)
    else:
        termination = Termination()
        with handling(signal.SIGTERM, termination):
            status = _run(arguments.pop("command"), arguments)
        status = TERMINATED if termination.requested else status
    flush_or_discard(sys.stdout)
    flush_or_discard(sys.stderr)
    return status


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
        return PIPE_CLOSED
    except InputError as error:
        say(*error_lines(error.prefixed("error: ")))
    except ModuleNotFoundError as error:
        say(f"error: {error}")
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        advice = ". Give --memory with a size well below what is free"
        say("error: out of memory" + advice * (name in ("fit", "explain", "compare")))
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    return BAD_INPUT
