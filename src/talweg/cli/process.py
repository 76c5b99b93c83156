"""The command as a process: standard streams that may be closed, and the signals that end it."""

import contextlib
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TextIO


def prepare_streams() -> None:
    """Give each standard stream that was closed a stand-in. Standard output becomes a pipe that nobody reads."""
    if sys.stdin is None:
        sys.stdin = open(os.devnull)  # noqa: SIM115
    if sys.stdout is None:
        reading, writing = os.pipe()
        os.dup2(writing, reading)  # closes the only reader, and keeps its number from going to a file
        os.close(writing)
        sys.stdout = open(reading, "w")  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def flush_or_discard(stream: TextIO) -> None:
    """Drop what cannot be written, or Python would try again on exit, complain, and change the status."""
    try:
        stream.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


@contextlib.contextmanager
def handling(number: int, handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Handle a signal for as long as the context lasts. Only the main thread is sent any."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


class Termination:
    """A handler that makes SIGTERM act as Ctrl-C does, so that drafts and temporary files are removed."""

    def __init__(self) -> None:
        self.requested = False

    def __call__(self, number: int, frame: Any) -> None:
        self.requested = True
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise KeyboardInterrupt
